"""Turns the tests of another engine's filter into ours, without ever dropping a row that it keeps.

The other engine's whole filter is always applied afterwards, so ours only has to be no narrower.
"""

import ipaddress
import math
import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from saiplan.v1.filter_pb2 import Expression, Literal, Selector

Op: TypeAlias = "Expression.Op"

MIRRORED = {
    Expression.OP_EQUAL: Expression.OP_EQUAL,
    Expression.OP_NOT_EQUAL: Expression.OP_NOT_EQUAL,
    Expression.OP_LESS: Expression.OP_GREATER,
    Expression.OP_LESS_OR_EQUAL: Expression.OP_GREATER_OR_EQUAL,
    Expression.OP_GREATER: Expression.OP_LESS,
    Expression.OP_GREATER_OR_EQUAL: Expression.OP_LESS_OR_EQUAL,
}
"""The comparison that means the same with its sides swapped."""

_INTEGERS = {"tinyint", "smallint", "int", "bigint", "counter"}
_TEXTS = {"text", "varchar", "ascii"}
# Cassandra orders these by their parts, and other engines by their spelling.
_ORDERED_OTHERWISE = {"uuid", "timeuuid", "inet"}
_MICROS = {"s": 1_000_000, "ms": 1000, "us": 1}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DAY_NANOS = 86_400 * 10**9
_MOST_LEVELS = 80  # Protobuf reads no more than 100.


@dataclass(frozen=True)
class Bounds:
    """Filters that keep every row on which a test is true, and on which it is false.

    None keeps all rows. Both are needed because NOT swaps them.
    """

    if_true: Expression | None = None
    if_false: Expression | None = None
    depth: int = 0  # Of ANDs and ORs.

    def __invert__(self) -> "Bounds":
        return Bounds(self.if_false, self.if_true, self.depth)

    def __and__(self, other: "Bounds") -> "Bounds":
        return all_of([self, other])

    def __or__(self, other: "Bounds") -> "Bounds":
        return any_of([self, other])


UNKNOWN = Bounds()


def all_of(tests: Iterable[Bounds]) -> Bounds:
    parts = [test if test.depth < _MOST_LEVELS else UNKNOWN for test in tests]
    if_true = [part.if_true for part in parts if part.if_true is not None]
    if_false = [part.if_false for part in parts if part.if_false is not None]
    return Bounds(
        Expression(op=Expression.OP_AND, children=if_true) if if_true else None,
        Expression(op=Expression.OP_OR, children=if_false) if len(if_false) == len(parts) else None,
        1 + max(part.depth for part in parts),
    )


def any_of(tests: Iterable[Bounds]) -> Bounds:
    return ~all_of(~test for test in tests)


class Columns:
    """Makes tests of columns. As in SQL, a comparison with a null is neither true nor false."""

    def __init__(self, types: Mapping[str, str]) -> None:
        """`types` has the CQL type of each column that is read as it is stored."""
        self._types = types

    def is_null(self, column: str) -> Bounds:
        return self._test(column, Expression.OP_IS_NULL, []) if column in self._types else UNKNOWN

    def compare(self, column: str, op: Op, value: pa.Scalar) -> Bounds:
        kind = self._types.get(column, "")
        literal = _literal(kind, value)
        by_order = op not in (Expression.OP_EQUAL, Expression.OP_NOT_EQUAL)
        if literal is None or (by_order and kind in _ORDERED_OTHERWISE):
            return UNKNOWN
        if op == Expression.OP_NOT_EQUAL:
            return ~self._test(column, Expression.OP_EQUAL, [literal])
        return self._test(column, op, [literal])

    def is_in(self, column: str, values: pa.Array) -> Bounds:
        """Nulls among `values` are left out."""
        kind = self._types.get(column, "")
        literals = [_literal(kind, value) for value in values if value.is_valid]
        known = [literal for literal in literals if literal is not None]
        if not known or len(known) < len(literals):
            return UNKNOWN
        return self._test(column, Expression.OP_IN, known)

    def starts_with(self, column: str, prefix: pa.Scalar) -> Bounds:
        kind = self._types.get(column, "")
        if kind not in _TEXTS or (literal := _literal(kind, prefix)) is None:
            return UNKNOWN
        pattern = re.sub(r"[\\%_]", r"\\\g<0>", literal.text) + "%"
        return self._test(column, Expression.OP_LIKE, [Literal(text=pattern)])

    def _test(self, column: str, op: Op, literals: Sequence[Literal]) -> Bounds:
        test = Expression(op=op, selector=Selector(column=column), literals=literals)
        if literals and self._types[column] == "inet":  # One address has many spellings.
            return Bounds(test, None)
        return Bounds(test, Expression(op=Expression.OP_NOT, children=[test]))


def _is_text(type: pa.DataType) -> bool:
    return bool(type in (pa.string(), pa.large_string(), pa.string_view()))


def _literal(kind: str, value: pa.Scalar) -> Literal | None:
    """None unless the value compares with a column of this CQL type just as it does in Arrow."""
    type = value.type
    if not value.is_valid:
        return None
    if pa.types.is_boolean(type) and kind == "boolean":
        return Literal(boolean=value.as_py())
    if pa.types.is_integer(type):
        return _from_integer(kind, value.as_py())
    if pa.types.is_decimal(type) and kind in ("varint", "decimal"):
        return Literal(decimal=f"{value.as_py():f}")
    if type in (pa.float32(), pa.float64()):
        real = value.as_py()
        exact = kind == "double" or (kind == "float" and _is_float32(real))  # We would round it.
        return Literal(real=real) if exact else None
    if _is_text(type):
        return _from_text(kind, value.as_py())
    if type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        address = kind == "inet" and len(value.as_py()) in (4, 16)
        return Literal(binary=value.as_py()) if kind == "blob" or address else None
    if type == pa.date32() and kind == "date":
        return Literal(date_days=value.value)
    if type == pa.time64("ns") and kind == "time":
        return _from_integer(kind, value.value)
    if pa.types.is_timestamp(type) and type.tz and type.unit in _MICROS and kind == "timestamp":
        micros = value.value * _MICROS[type.unit]
        return Literal(timestamp_micros=micros) if abs(micros) < 2**63 else None
    return None


def _from_integer(kind: str, number: int) -> Literal | None:
    if kind == "time":
        return Literal(time_nanos=number) if 0 <= number < _DAY_NANOS else None
    return Literal(integer=number) if kind in _INTEGERS and -(2**63) <= number < 2**63 else None


def _from_text(kind: str, text: str) -> Literal | None:
    if kind in _TEXTS:
        fits = kind != "ascii" or text.isascii()
    elif kind in ("uuid", "timeuuid"):  # Only this spelling equals the text that is read.
        fits = bool(_UUID.fullmatch(text)) and (kind == "uuid" or text[14] == "1")
    else:
        fits = kind == "inet" and _is_address(text)
    return Literal(text=text) if fits else None


def _is_float32(real: float) -> bool:
    try:
        return math.isnan(real) or bool(struct.unpack("<f", struct.pack("<f", real))[0] == real)
    except OverflowError:
        return False


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    # A stored IPv6 address reads as ::ffff:a.b.c.d, which in a filter spells the IPv4 one.
    return "%" not in text and not text.startswith("::ffff:")
