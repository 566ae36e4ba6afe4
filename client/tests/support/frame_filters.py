"""Random filters for DuckDB and Polars, rich in the literals on which engines differ."""

import ipaddress
import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any

import polars as pl

from model.filters import COMPARISONS, Filter, Junction, Leaf, Not, Rows
from model.random_filters import FilterMaker
from oracle.truth import Truth


class FrameFilters:
    def __init__(self, truth: Truth, columns: list[str], seed: int) -> None:
        self._random = random.Random(seed)
        types = truth.table.types
        self.types = {
            name: types[name]
            for name in columns
            if not types[name].parts and types[name].kind != "duration"
        }
        self._maker = FilterMaker(self.types, Rows(truth.typed_rows), self._random)

    def duckdb(self) -> str:
        return self._sql(self._maker.filter())

    def polars(self) -> pl.Expr:
        return self._expression(self._maker.filter())

    def _sometimes(self) -> bool:
        return self._random.random() < 0.2

    def _plain(self, kind: str, value: Any) -> Any:
        """As the column is read, or sometimes spelled otherwise or a little off."""
        if value is None:
            return None
        if kind in ("uuid", "timeuuid"):
            return str(value).upper() if self._sometimes() else str(value)
        if kind == "inet":
            address = ipaddress.ip_address(value)
            in_full = ":".join(part.lstrip("0") or "0" for part in address.exploded.split(":"))
            return str(address) if address.version == 4 or self._sometimes() else in_full
        if kind == "timestamp":
            return value * 1000 + self._random.choice((0, 0, 0, 1, -1, 500))
        if kind in ("float", "double") and math.isfinite(value) and self._sometimes():
            return round(value, 1)
        return value

    def _sql(self, filter: Filter) -> str:
        if isinstance(filter, Not):
            return f"NOT ({self._sql(filter.child)})"
        if isinstance(filter, Junction):
            return f" {filter.op} ".join(f"({self._sql(child)})" for child in filter.children)
        name, kind = f'"{filter.operand}"', filter.type.kind
        if kind == "text" and self._sometimes():
            name += " COLLATE NOCASE"
        texts = [self._literal(kind, self._plain(kind, value)) for value in filter.values]
        match filter.op:
            case "IS NULL":
                return f"{name} IS NULL"
            case "IN":
                return f"{name} IN ({', '.join(texts)})"
            case "BETWEEN" | "LIKE":
                return f"{name} {filter.op} {' AND '.join(texts)}"
        sides = (texts[0], name) if self._sometimes() else (name, texts[0])
        return f" {filter.op} ".join(sides)

    def _literal(self, kind: str, value: Any) -> str:
        match kind, value:
            case _, None:
                return "NULL"
            case _, str():
                return f"decode(from_hex('{value.encode().hex()}'))"
            case _, bytes():
                return f"from_hex('{value.hex()}')"
            case "float" | "double", _:
                return f"'{value!r}'::{'DOUBLE' if self._sometimes() else kind}"
            case "date", _:
                return f"(DATE '1970-01-01' + {value})"
            case "timestamp", _:
                return f"make_timestamptz({value})"
            case "boolean", _:
                return str(value)
        return f"{Decimal(value):f}"[:100]

    def _expression(self, filter: Filter) -> pl.Expr:
        if isinstance(filter, Not):
            return ~self._expression(filter.child)
        if isinstance(filter, Junction):
            children = [self._expression(child) for child in filter.children]
            if self._sometimes():
                return (pl.all_horizontal if filter.op == "AND" else pl.any_horizontal)(children)
            return reduce(pl.Expr.and_ if filter.op == "AND" else pl.Expr.or_, children)
        return self._leaf(filter)

    def _leaf(self, leaf: Leaf) -> pl.Expr:
        column, kind = pl.col(leaf.operand), leaf.type.kind
        values = [_python(kind, self._plain(kind, value)) for value in leaf.values]
        match leaf.op:
            case "IS NULL":
                return column.is_not_null() if self._sometimes() else column.is_null()
            case "IN":
                return column.is_in(values, nulls_equal=self._sometimes())
            case "BETWEEN":
                closed: Any = self._random.choice(("both", "left", "right", "none"))
                return column.is_between(pl.lit(values[0]), pl.lit(values[1]), closed)
            case "LIKE":
                return column.str.starts_with(values[0].removesuffix("%"))
            case "=" | "!=" if self._sometimes():
                return (column.eq_missing if leaf.op == "=" else column.ne_missing)(values[0])
        sides = (pl.lit(values[0]), column) if self._sometimes() else (column, pl.lit(values[0]))
        test: pl.Expr = COMPARISONS[leaf.op](*sides)
        return test


def _python(kind: str, value: Any) -> Any:
    """Raises OverflowError for a date that Python cannot hold."""
    if value is not None and kind == "date":
        return date(1970, 1, 1) + timedelta(days=value)
    if value is not None and kind == "timestamp":
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value)
    return value
