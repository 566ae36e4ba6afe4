"""A dataset as a Polars LazyFrame. Polars applies its own filter to whatever rows are read."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from saiplan._pushdown import MIRRORED, UNKNOWN, Bounds, Columns, Op, all_of, any_of
from saiplan.v1.filter_pb2 import Expression

_COMPARISONS = {
    "Eq": Expression.OP_EQUAL,
    "NotEq": Expression.OP_NOT_EQUAL,
    "Lt": Expression.OP_LESS,
    "LtEq": Expression.OP_LESS_OR_EQUAL,
    "Gt": Expression.OP_GREATER,
    "GtEq": Expression.OP_GREATER_OR_EQUAL,
}
# The types in each list hold every value of those before them.
_WIDENINGS = ([pl.Int8, pl.Int16, pl.Int32, pl.Int64], [pl.Float32, pl.Float64])

Read = Callable[[Sequence[str], Bounds, int | None], pa.RecordBatchReader]


def lazy_frame(schema: pa.Schema, columns: Columns, read: Read) -> pl.LazyFrame:
    """`read` takes the columns' names, the rows to keep, and a limit."""
    types = pl.DataFrame(schema.empty_table()).schema

    def frames(
        names: list[str] | None, filter: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names = schema.names if names is None else names
        tested = [] if filter is None else filter.meta.root_names()
        # Polars' limit counts the rows before its filter, so then no row may be skipped.
        bounds = UNKNOWN
        if filter is not None and limit is None:
            bounds = _Translator(types, columns).translate(filter)
        for batch in read(list(dict.fromkeys([*names, *tested])), bounds, limit):
            frame = pl.DataFrame(pa.Table.from_batches([batch]))
            yield (frame if filter is None else frame.filter(filter))[names]

    return register_io_source(frames, schema=types)


class _Translator:
    """Walks an expression beside its JSON form, which alone names the operators.

    That form may change with any release of Polars. What is not recognised is not pushed down.
    """

    def __init__(self, types: pl.Schema, columns: Columns) -> None:
        self._types = types
        self._columns = columns

    def translate(self, filter: pl.Expr) -> Bounds:
        try:
            return self._test(filter, json.loads(filter.meta.serialize(format="json")))
        except (pl.exceptions.PolarsError, RecursionError):
            return UNKNOWN

    def _test(self, expression: pl.Expr, node: Any) -> Bounds:
        if (column := self._column(node)) and self._types[column] == pl.Boolean:
            return self._columns.compare(column, Expression.OP_EQUAL, pa.scalar(True))
        match node:
            case {"BinaryExpr": {"left": left, "op": operator, "right": right}}:
                nodes = [left, right]
            case {"Function": {"input": nodes, "function": operator}}:
                pass
            case _:
                return UNKNOWN
        inputs = list(zip(reversed(expression.meta.pop()), nodes, strict=False))
        # On integers, these operators work bit by bit. None of our tests takes an integer as true.
        match operator:
            case "And" | "LogicalAnd" | {"Boolean": "AllHorizontal"}:
                return all_of([self._test(*each) for each in _chain(operator, inputs)])
            case "Or" | "LogicalOr" | {"Boolean": "AnyHorizontal"}:
                return any_of([self._test(*each) for each in _chain(operator, inputs)])
            case {"Boolean": "Not"}:
                return ~self._test(*inputs[0])
            case str() if operator in _COMPARISONS and not self._column(nodes[0]):
                return self._compare(nodes[1], MIRRORED[_COMPARISONS[operator]], *inputs[0])
            case str() if operator in _COMPARISONS:
                return self._compare(nodes[0], _COMPARISONS[operator], *inputs[1])
        if not nodes or not (column := self._column(nodes[0])):
            return UNKNOWN
        match operator:
            case {"Boolean": "IsNull"}:
                return self._columns.is_null(column)
            case {"Boolean": "IsNotNull"}:
                return ~self._columns.is_null(column)
            case {
                "Boolean": {"IsBetween": {"closed": "Both" | "Left" | "Right" | "None" as closed}}
            }:
                low = _COMPARISONS["GtEq" if closed in ("Both", "Left") else "Gt"]
                high = _COMPARISONS["LtEq" if closed in ("Both", "Right") else "Lt"]
                above = self._compare(nodes[0], low, *inputs[1])
                return above & self._compare(nodes[0], high, *inputs[2])
            case {"Boolean": {"IsIn": {"nulls_equal": False}}}:
                values = _constant(*inputs[1])
                if values is not None and values.dtype == pl.List and not values.has_nulls():
                    elements = values[0]
                    if self._comparable(column, elements):
                        return self._columns.is_in(column, elements.to_arrow())
            case {"StringExpr": "StartsWith"}:
                if (prefix := _constant(*inputs[1])) is not None:
                    return self._columns.starts_with(column, prefix.to_arrow()[0])
        return UNKNOWN

    def _compare(self, column_node: Any, op: Op, expression: pl.Expr, node: Any) -> Bounds:
        column, value = self._column(column_node), _constant(expression, node)
        if not column or value is None or not self._comparable(column, value):
            return UNKNOWN
        return self._columns.compare(column, op, value.to_arrow()[0])

    def _comparable(self, column: str, values: pl.Series) -> bool:
        """Between other types, Polars would first round one side."""
        types = (self._types[column], values.dtype)
        numbers = any(all(type in row for type in types) for row in _WIDENINGS)
        return numbers or types[0] == types[1]

    def _column(self, node: Any) -> str | None:
        """Its name, if the node is a column or a cast of it that changes no value."""
        match node:
            case {"Column": str(name)} if name in self._types:
                return name
            case {"Cast": {"expr": {"Column": str(name)}, "dtype": {"Literal": str(target)}}}:
                for row in _WIDENINGS:
                    for place, type in enumerate(row):
                        if self._types.get(name) == type and target in map(str, row[place:]):
                            return name
        return None


def _chain(operator: Any, inputs: list[tuple[pl.Expr, Any]]) -> Iterator[tuple[pl.Expr, Any]]:
    """Gives a, b and c for the inputs of (a | b) | c."""
    while inputs:
        expression, node = inputs.pop()
        match node:
            case {"BinaryExpr": {"left": left, "op": inner, "right": right}} if inner == operator:
                inputs += zip(expression.meta.pop(), [right, left], strict=True)
            case _:
                yield expression, node


def _constant(expression: pl.Expr, node: Any) -> pl.Series | None:
    """Its one value, if the node is a literal, or a cast or a date that is made of literals."""
    value = pl.select(expression).to_series() if _is_constant(node) else None
    return value if value is not None and len(value) == 1 else None


def _is_constant(node: Any) -> bool:
    match node:
        case {"Literal": _}:
            return True
        case {"Cast": {"expr": inner}} | {"Alias": [inner, _]}:
            return _is_constant(inner)
        case {"Function": {"input": inputs, "function": {"TemporalExpr": _}}}:
            return all(map(_is_constant, inputs))
    return False
