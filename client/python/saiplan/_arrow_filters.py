"""Reads the PyArrow expressions that DuckDB pushes down.

DuckDB does not test the rows again, and Arrow compares floats otherwise than DuckDB does. So each
filter is made anew with the meaning that it has in SQL: NaN equals itself and is above all other
numbers, and -0.0 equals 0.0.
"""

import ctypes
import struct
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from saiplan._pushdown import MIRRORED, UNKNOWN, Bounds, Columns, all_of, any_of
from saiplan.errors import InvalidArgument
from saiplan.v1.filter_pb2 import Expression

_COMPARISONS = {
    "equal": Expression.OP_EQUAL,
    "not_equal": Expression.OP_NOT_EQUAL,
    "less": Expression.OP_LESS,
    "less_equal": Expression.OP_LESS_OR_EQUAL,
    "greater": Expression.OP_GREATER,
    "greater_equal": Expression.OP_GREATER_OR_EQUAL,
}
_NAMES = {op: name for name, op in _COMPARISONS.items()}
_NAN = pa.scalar(float("nan"))
_MATCH_NULLS = 0  # Arrow's SetLookupOptions::MATCH.


@dataclass
class _Field:
    path: tuple[str, ...]


@dataclass
class _Call:
    function: str
    arguments: list["_Call | _Field | pa.Scalar"]
    options: pa.StructScalar | None = None


class _Unreadable(Exception):
    """The expression holds something that DuckDB never sends."""


def translate(
    filter: pc.Expression, schema: pa.Schema, columns: Columns
) -> tuple[pc.Expression, Bounds, set[str]]:
    """The filter to apply to the rows, what it lets a scan skip, and the columns that it reads."""
    translator = _Translator(schema, columns)
    try:
        return *translator.test(_parse(filter)), translator.used
    except (_Unreadable, RecursionError):
        return filter, UNKNOWN, set(schema.names)


def mended(filter: pc.Expression, read: Iterable[pa.Field]) -> pc.Expression:
    """DuckDB 1 sends `x <= 'NaN'` as a plain TRUE, which would let the nulls of x pass.

    If the filter tests a float, TRUE is taken as the upper end of that test, as it is in a join.
    """
    if not getattr(sys.modules.get("duckdb"), "__version__", "").startswith("1."):
        return filter
    try:
        leaves = list(_leaves(_parse(filter)))
    except (_Unreadable, RecursionError):
        return filter
    floats = list(_floats(read))
    if not floats or any(field in floats for field in leaves if isinstance(field, _Field)):
        return filter
    if not any(leaf is True for leaf in leaves):
        return filter
    if len(floats) > 1:
        advice = "DuckDB does not say which column is <= NaN. Write IS NOT NULL instead."
        raise InvalidArgument(advice, "INVALID_ARGUMENT")
    return filter & pc.field(*floats[0].path).is_valid()


def _leaves(node: _Call | _Field | pa.Scalar) -> Iterator[_Field | bool]:
    """The fields, and the constants that stand as whole tests."""
    if isinstance(node, _Call):
        for argument in node.arguments:
            if node.function == "and_kleene" or not isinstance(argument, pa.Scalar):
                yield from _leaves(argument)
    else:
        yield node if isinstance(node, _Field) else node.as_py()


def _floats(fields: Iterable[pa.Field], path: tuple[str, ...] = ()) -> Iterator[_Field]:
    for field in fields:
        if pa.types.is_floating(field.type):
            yield _Field((*path, field.name))
        elif pa.types.is_struct(field.type):
            yield from _floats(field.type, (*path, field.name))


class _Translator:
    def __init__(self, schema: pa.Schema, columns: Columns) -> None:
        self._schema = schema
        self._columns = columns
        self.used: set[str] = set()

    def test(self, node: _Call | _Field | pa.Scalar) -> tuple[pc.Expression, Bounds]:
        match node:
            case pa.Scalar():
                return pc.scalar(node), UNKNOWN
            case _Field():
                return self._compare(node, "equal", pa.scalar(True))
            case _Call("and_kleene" | "or_kleene" as function, arguments):
                tests, bounds = zip(*map(self.test, arguments), strict=True)
                join = all_of if function == "and_kleene" else any_of
                return _balanced(function, tests), join(bounds)
            case _Call(
                "if_else", [_Call("is_valid") as valid, inner, pa.Scalar(is_valid=False) as null]
            ):
                (known, has_value), (test, bound) = self.test(valid), self.test(inner)
                if_true, if_false = (has_value & bound).if_true, (has_value & ~bound).if_true
                bound = Bounds(if_true, if_false, bound.depth + 1)
                return pc.if_else(known, test, pc.scalar(null)), bound
            case _Call("invert", [argument]):
                test, bound = self.test(argument)
                return ~test, ~bound
            case _Call(function, [_Field() as field, pa.Scalar() as value]) if (
                function in _COMPARISONS
            ):
                return self._compare(field, function, value)
            case _Call(function, [pa.Scalar() as value, _Field() as field]) if (
                function in _COMPARISONS
            ):
                return self._compare(field, _NAMES[MIRRORED[_COMPARISONS[function]]], value)
            case _Call("is_nan", [_Field() as field]):
                column, name, _ = self._read(field)
                return column.is_nan(), self._columns.compare(name, Expression.OP_EQUAL, _NAN)
            case _Call("is_valid", [_Field() as field]):
                column, name, _ = self._read(field)
                return column.is_valid(), ~self._columns.is_null(name)
            case _Call("is_null", [_Field() as field], options) if not (
                options and options["nan_is_null"].as_py()
            ):
                column, name, _ = self._read(field)
                return column.is_null(), self._columns.is_null(name)
            case _Call("is_in", [_Field() as field], options) if (
                options and options["null_matching_behavior"].as_py() == _MATCH_NULLS
            ):
                return self._is_in(field, options["value_set"].values)
        raise _Unreadable

    def _read(self, field: _Field) -> tuple[pc.Expression, str, pa.DataType]:
        """The field, its column's name unless it is nested, and its type."""
        type = pa.struct(self._schema)
        for name in field.path:
            if not pa.types.is_struct(type) or type.get_field_index(name) < 0:
                raise _Unreadable  # Arrow says what is wrong.
            type = type.field(name).type
        self.used.add(field.path[0])
        return pc.field(*field.path), field.path[0] if len(field.path) == 1 else "", type

    def _compare(
        self, field: _Field, function: str, value: pa.Scalar
    ) -> tuple[pc.Expression, Bounds]:
        column, name, type = self._read(field)
        test = getattr(pc, function)(column, pc.scalar(value))
        if pa.types.is_floating(type):
            if pa.types.is_floating(value.type) and pc.is_nan(value).as_py():
                test = getattr(pc, function)(column.is_nan(), pc.scalar(True))
            elif function in ("greater", "greater_equal") and value.is_valid:
                test |= column.is_nan()
            if pa.types.is_integer(value.type):
                value = value.cast(pa.float64(), safe=False)
        return test, self._columns.compare(name, _COMPARISONS[function], value)

    def _is_in(self, field: _Field, values: pa.Array) -> tuple[pc.Expression, Bounds]:
        column, name, type = self._read(field)
        if pa.types.is_floating(type):
            values = pc.add(values.cast(type), pa.scalar(0, type))  # Turns -0.0 into 0.0.
            test = pc.add(column, pa.scalar(0, type)).isin(values)
            if pc.any(pc.is_nan(values)).as_py():
                test |= column.is_nan() & column.is_valid()
        else:
            test = column.isin(values)
        # Arrow's test is never null: of a null, it says whether the values hold one.
        found, null = self._columns.is_in(name, values), self._columns.is_null(name)
        return test, found | null if values.null_count else found & ~null


def _balanced(function: str, tests: tuple[pc.Expression, ...]) -> pc.Expression:
    if len(tests) == 1:
        return tests[0]
    halves = tests[: len(tests) // 2], tests[len(tests) // 2 :]
    return getattr(pc, function)(*(_balanced(function, half) for half in halves))


def _parse(expression: pc.Expression) -> _Call | _Field | pa.Scalar:
    """PyArrow shows an expression's tree only by pickling it, as an Arrow file.

    The file's metadata lists the nodes, parents first, and its columns hold their values.
    """
    try:
        file = pa.ipc.open_file(expression.__reduce__()[1][0])
    except pa.ArrowException:
        raise _Unreadable from None
    values = file.get_batch(0)
    entries = deque(_metadata(file.schema))
    calls = [_Call("", [])]  # Those that have begun and not ended.
    while entries:
        key, text = entries.popleft()
        call = calls[-1]
        if key == "call":
            calls.append(_Call(text, []))
        elif key == "end":
            calls.pop()
            chained = call.function == calls[-1].function and call.function in (
                "and_kleene",
                "or_kleene",
            )
            calls[-1].arguments += call.arguments if chained else [call]
        elif key == "literal":
            call.arguments.append(values.column(int(text))[0])
        elif key == "options":
            call.options = values.column(int(text))[0]
        elif key == "field_ref":
            call.arguments.append(_Field((text,)))
        elif key == "nested_field_ref":
            call.arguments.append(_Field(tuple(entries.popleft()[1] for _ in range(int(text)))))
        else:
            raise _Unreadable
    return calls[0].arguments[0]


_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _metadata(schema: pa.Schema) -> list[tuple[str, str]]:
    """In order and with repeated keys, which only Arrow's C data interface keeps."""
    capsule = schema.__arrow_c_schema__()
    address = _capsule_pointer(capsule, b"arrow_schema")[2]  # After `format` and `name`.

    def take(size: int) -> bytes:
        nonlocal address
        address += size
        return ctypes.string_at(address - size, size)

    def number() -> int:
        return int(struct.unpack("=i", take(4))[0])

    return [(take(number()).decode(), take(number()).decode()) for _ in range(number())]
