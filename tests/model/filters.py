"""Filters as trees, with their SQL text and their three-valued meaning."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from model.order import sort_key
from oracle.values import Type, literal, quote_name

COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Leaf:
    operand: str  # A column, a field such as address.city, or a function such as token(k).
    type: Type  # Of the operand.
    op: str  # One of COMPARISONS, or IN, BETWEEN, IS NULL, LIKE, CONTAINS or CONTAINS KEY.
    values: tuple[Any, ...] = ()
    map_key: Any = None  # If given, the test is of operand[map_key].

    @property
    def value_type(self) -> Type:
        if self.op == "CONTAINS KEY":
            return self.type.parts[0]
        if self.op == "CONTAINS" or self.map_key is not None:
            return self.type.parts[-1]
        return self.type

    def sql(self, negated: bool = False) -> str:
        path = ".".join(map(quote_name, self.operand.split(".")))
        name = self.operand if "(" in self.operand else path
        if self.map_key is not None:
            name += f"[{literal(self.type.parts[0], self.map_key)}]"
        texts = [literal(self.value_type, value) for value in self.values]
        word = "NOT " if negated else ""
        match self.op:
            case "IS NULL":
                return f"{name} IS {word}NULL"
            case "IN":
                return f"{name} {word}IN ({', '.join(texts)})"
            case "BETWEEN" | "LIKE":
                return f"{name} {word}{self.op} {' AND '.join(texts)}"
        return f"{word}{name} {self.op} {texts[0]}"

    @cached_property
    def _keys(self) -> list[Any]:
        return [sort_key(self.value_type, value) for value in self.values]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        wildcards = {"%": ".*", "_": "."}
        parts = re.findall(r"\\.|.", self.values[0], re.DOTALL)
        return re.compile("".join(wildcards.get(p) or re.escape(p[-1]) for p in parts), re.DOTALL)

    def test(self, value: Any) -> bool | None:
        """None is SQL's unknown."""
        if self.map_key is not None:
            keys = self.type.parts[0]
            wanted = sort_key(keys, self.map_key)
            value = next((v for k, v in value or () if sort_key(keys, k) == wanted), None)
        if self.op == "IS NULL":
            return value is None
        if value is None:
            return None
        if self.op == "LIKE":
            return bool(self._pattern.fullmatch(value))
        if self.op.startswith("CONTAINS"):
            if self.type.kind == "map":
                value = [entry[self.op == "CONTAINS"] for entry in value]
            return any(sort_key(self.value_type, element) == self._keys[0] for element in value)
        key = sort_key(self.value_type, value)
        if self.op == "IN":
            return True if key in self._keys else None if None in self._keys else False
        if self.op == "BETWEEN":
            return bool(self._keys[0] <= key <= self._keys[1])
        return bool(COMPARISONS[self.op](key, self._keys[0]))


@dataclass(frozen=True)
class Not:
    child: "Filter"

    def sql(self) -> str:
        if isinstance(self.child, Leaf):
            return self.child.sql(negated=True)
        return f"NOT ({self.child.sql()})"


@dataclass(frozen=True)
class Junction:
    op: str  # AND or OR
    children: tuple["Filter", ...]

    def sql(self) -> str:
        texts = (f"({c.sql()})" if isinstance(c, Junction) else c.sql() for c in self.children)
        return f" {self.op} ".join(texts)


Filter = Leaf | Not | Junction


def every(*children: Filter) -> Junction:
    return Junction("AND", children)


def either(*children: Filter) -> Junction:
    return Junction("OR", children)


def positions(mask: int) -> Iterator[int]:
    return (n for n, bit in enumerate(bin(mask)[:1:-1]) if bit == "1")


class Rows:
    """Rows by column. A set of them is an integer with one bit for each."""

    def __init__(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self._rows = rows
        self._groups: dict[str, list[tuple[Any, int]]] = {}

    def distinct(self, operand: str) -> list[tuple[Any, int]]:
        """Each value, with the rows that have it."""
        if operand not in self._groups:
            groups: dict[str, tuple[Any, int]] = {}
            for n, row in enumerate(self._rows):
                value = row.get(operand)
                _, mask = groups.get(repr(value), (value, 0))
                groups[repr(value)] = value, mask | 1 << n
            self._groups[operand] = list(groups.values())
        return self._groups[operand]

    def where(self, operand: str, holds: Callable[[Any], bool]) -> int:
        return sum(mask for value, mask in self.distinct(operand) if holds(value))

    def evaluate(self, filter: Filter, outcome: bool = True) -> int:
        """The rows for which the filter is true, or those for which it is false."""
        if isinstance(filter, Leaf):
            return self.where(filter.operand, lambda value: filter.test(value) is outcome)
        if isinstance(filter, Not):
            return self.evaluate(filter.child, not outcome)
        join = operator.and_ if (filter.op == "AND") == outcome else operator.or_
        return int(reduce(join, (self.evaluate(child, outcome) for child in filter.children)))
