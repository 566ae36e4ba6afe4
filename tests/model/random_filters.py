"""Random filters, whose literals are the table's own values and their neighbours."""

import random
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from model.derived import TimeuuidBound
from model.filters import COMPARISONS, Filter, Junction, Leaf, Not, Rows
from model.order import UNORDERED
from oracle.samples import HUGE, NATIVE
from oracle.values import INTEGER_BYTES, Type

_COLLECTIONS = ("list", "set", "map")


class FilterMaker:
    def __init__(self, operands: Mapping[str, Type], rows: Rows, generator: random.Random) -> None:
        self._operands = operands
        self._random = generator
        self._values = {
            name: [value for value, _ in rows.distinct(name) if value is not None]
            for name in operands
        }
        self._weights = [0.2 if "(" in name else 1 for name in operands]

    def filter(self, depth: int = 2) -> Filter:
        roll = self._random.random()
        if depth == 0 or roll < 0.45:
            return self.leaf(self._random.choices(list(self._operands), self._weights)[0])
        if roll < 0.55:
            return Not(self.filter(depth - 1))
        children = (self.filter(depth - 1) for _ in range(self._random.choice((2, 2, 3))))
        return Junction("AND" if roll < 0.83 else "OR", tuple(children))

    def leaf(self, operand: str) -> Filter:
        leaf = self._positive_leaf(operand)
        return (
            Not(leaf) if self._random.random() < (0.5 if leaf.op == "IS NULL" else 0.15) else leaf
        )

    def _positive_leaf(self, operand: str) -> Leaf:
        type, values = self._operands[operand], self._values[operand]
        roll = self._random.random()
        if roll < 0.08 or (type.kind in UNORDERED and not values):
            return Leaf(operand, type, "IS NULL")
        elements = [e for value in values for e in value] if type.kind in _COLLECTIONS else []
        if elements and roll < 0.75:
            return self._element_leaf(operand, type, elements)
        if type.kind in ("text", "ascii") and roll < 0.28:
            return Leaf(operand, type, "LIKE", (self._pattern(self._value(type, values)),))
        return Leaf(operand, type, *self._comparison(type, values))

    def _element_leaf(self, operand: str, type: Type, elements: list[Any]) -> Leaf:
        if type.kind != "map":
            return Leaf(operand, type, "CONTAINS", (self._value(type.parts[0], elements),))
        key, value = self._random.choice(elements)
        sought, value = self._value(type.parts[0], [key]), self._value(type.parts[1], [value])
        key = key if type.parts[0].kind in INTEGER_BYTES else sought  # m[k] needs a valid key.
        return self._random.choice(
            [
                Leaf(operand, type, "CONTAINS KEY", (sought,)),
                Leaf(operand, type, "CONTAINS", (value,)),
                Leaf(operand, type, "=", (value,), key),
                Leaf(operand, type, *self._comparison(type.parts[1], [value]), key),
            ]
        )

    def _comparison(self, type: Type, values: list[Any]) -> tuple[str, tuple[Any, ...]]:
        ops = ["=", "=", "IN", "!="]
        op = self._random.choice(ops if type.kind in UNORDERED else [*ops, *COMPARISONS, "BETWEEN"])
        count = {"IN": self._random.randint(1, 4), "BETWEEN": 2}.get(op, 1)
        literals = tuple(self._value(type, values) for _ in range(count))
        return op, (*literals, None) if op == "IN" and self._random.random() < 0.05 else literals

    def _value(self, type: Type, values: list[Any]) -> Any:
        roll = self._random.random()
        if type.kind in NATIVE and (roll < 0.15 or not values):
            return self._random.choice(NATIVE[type.kind] + HUGE.get(type.kind, []))
        value = self._random.choice(values)
        if type.kind in INTEGER_BYTES and roll > 0.9:  # Between values, or outside the type.
            return value + self._random.choice((1, -1, Decimal("0.5"), Decimal("-0.5"), 100_000))
        if type.kind == "inet" and len(value) == 16:  # As in CQL, ::ffff:a.b.c.d spells a.b.c.d.
            return value.removeprefix(bytes(10) + b"\xff\xff")
        return value

    def _pattern(self, text: str) -> str:
        def escaped(part: str) -> str:
            return re.sub(r"([%_\\])", r"\\\1", part)

        cut = self._random.randint(0, min(len(text), 8))
        head, tail = escaped(text[:cut]), escaped(text[cut + 1 :][:50])
        return self._random.choice([f"{head}%", f"{head}%", f"%{tail}", f"{head}_{tail}", head])


class DerivedFilterMaker(FilterMaker):
    """Favours fields, maxwritetime and timeuuids, and compares the last with bounds of a time."""

    def __init__(self, operands: Mapping[str, Type], rows: Rows, generator: random.Random) -> None:
        super().__init__(operands, rows, generator)
        self._weights = [
            5 if "." in name or name.startswith("maxwritetime(") or type.kind == "timeuuid" else 1
            for name, type in operands.items()
        ]

    def _value(self, type: Type, values: list[Any]) -> Any:
        value = super()._value(type, values)
        if type.kind != "timeuuid" or self._random.random() < 0.2:
            return value
        shift, is_greatest = self._random.choice((-1, 0, 0, 1)), self._random.random() < 0.5
        return TimeuuidBound.near(value, shift, is_greatest)
