"""Random filters in Spark's and Flink's SQL, rich in the literals on which engines differ."""

import ipaddress
import math
import random
import re
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal

from model.filters import Filter, Junction, Leaf, Not, Rows
from model.random_filters import FilterMaker
from oracle.truth import Truth


class EngineFilters:
    def __init__(self, engine: Literal["spark", "flink"], truth: Truth, seed: int) -> None:
        self._is_spark = engine == "spark"
        self._random = random.Random(seed)
        self.types = {name: type for name, type in truth.table.types.items() if not type.parts}
        self._maker = FilterMaker(self.types, Rows(truth.typed_rows), self._random)

    def filter(self) -> str:
        return self._sql(self._maker.filter())

    def join(self, table: str, key: str) -> str:
        """Joins `table` with itself, and gives one number for each pair of rows."""
        column = self._random.choice([name for name in self.types if name != "c_boolean"])
        small = f"(SELECT {key}, `{column}` AS x FROM {table} WHERE {self.filter()})"
        where = self.filter() if self._random.random() < 0.5 else "TRUE"
        large = f"(SELECT {key}, `{column}` AS x FROM {table} WHERE {where})"
        kind = self._random.choice(["INNER", "INNER", "RIGHT", "LEFT", "IN"])
        if kind == "IN":
            return f"SELECT a.{key} AS pair FROM {large} a WHERE x IN (SELECT x FROM {small} b)"
        pair = f"COALESCE(a.{key}, -1) * 1000 + COALESCE(b.{key}, -1)"
        return f"SELECT {pair} AS pair FROM {large} a {kind} JOIN {small} b ON a.x = b.x"

    def _sql(self, filter: Filter) -> str:
        if isinstance(filter, Not):
            return f"NOT ({self._sql(filter.child)})"
        if isinstance(filter, Junction):
            return f" {filter.op} ".join(f"({self._sql(child)})" for child in filter.children)
        return self._leaf(filter)

    def _leaf(self, leaf: Leaf) -> str:
        name = f"`{leaf.operand}`"
        texts = [self._literal(leaf.type.kind, value) for value in leaf.values]
        match leaf.op:
            case "IS NULL":
                return f"{name} IS NULL"
            case "IN":  # Spark evaluates a list of over ten values in another way.
                if self._sometimes() and leaf.type.kind in ("float", "double"):
                    texts += [self._literal(leaf.type.kind, n + 0.5) for n in range(10)]
                return f"{name} IN ({', '.join(texts)})"
            case "BETWEEN" | "LIKE":
                return f"{name} {leaf.op} {' AND '.join(texts)}"
            case "=" if self._sometimes():
                return f"{name} {'<=>' if self._is_spark else 'IS NOT DISTINCT FROM'} {texts[0]}"
        op = leaf.op.replace("!=", "<>")
        return f"{texts[0]} {op} {name}" if self._sometimes() else f"{name} {op} {texts[0]}"

    def _sometimes(self) -> bool:
        return self._random.random() < 0.2

    def _literal(self, kind: str, value: Any) -> str:
        if value is None:
            return "NULL"
        match kind:
            case "text" | "ascii":
                return self._text(value)
            case "uuid" | "timeuuid":
                return self._text(str(value).upper() if self._sometimes() else str(value))
            case "inet":
                address = ipaddress.ip_address(value)
                in_full = re.sub(r"\b0+(?=\w)", "", address.exploded)  # As Cassandra spells it.
                return self._text(str(address) if self._sometimes() else in_full)
            case "float" | "double" if not (self._is_spark or math.isfinite(value)):
                return "0"  # Flink's planner fails on such a constant.
            case "float" | "double":
                if math.isfinite(value) and abs(value) < 1000 and self._sometimes():
                    return f"{value:.1f}"
                spelled = repr(value).replace("inf", "Infinity").replace("nan", "NaN")
                return f"CAST('{spelled}' AS {'DOUBLE' if self._sometimes() else kind})"
            case "date":
                return f"DATE '{date(1970, 1, 1) + timedelta(days=value)}'"
            case "timestamp" if self._is_spark:
                return f"TIMESTAMP_MICROS({value * 1000 + self._random.choice((0, 0, 1, -1))}L)"
            case "timestamp":
                return f"TO_TIMESTAMP_LTZ({value}, 3)"
            case "boolean":
                return str(value)
        number = f"{Decimal(value):f}"
        return number if len(number) <= 38 else f"{float(value):e}"

    def _text(self, text: str) -> str:
        if self._is_spark:
            return f"CAST(X'{text.encode().hex()}' AS STRING)"
        units = text.encode("utf-16-be")
        return "U&'" + "".join(f"\\{units[n : n + 2].hex()}" for n in range(0, len(units), 2)) + "'"


def union(table: str, key: str, filters: list[str]) -> str:
    """One query that gives the number of each filter beside the key of each row that it passes."""
    return "\nUNION ALL ".join(
        f"SELECT {n} AS n, {key} FROM {table} WHERE {text}" for n, text in enumerate(filters)
    )


def by_filter(filters: list[str], rows: list[Any]) -> dict[str, list[Any]]:
    """Sorts out the rows of `union`."""
    return {text: sorted(key for m, key in rows if m == n) for n, text in enumerate(filters)}
