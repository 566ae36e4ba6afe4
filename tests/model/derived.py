"""Operands and values that a filter derives: the fields of user types, and bounds of timeuuids."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from oracle.values import Type

_TICKS = 10_000  # In a millisecond. A timeuuid counts them from _GREGORIAN.
_GREGORIAN = datetime(1582, 10, 15)


def fields(name: str, type: Type, value: Any = None) -> Iterator[tuple[str, Type, Any]]:
    """The path, type and value of each field, nested ones too. Those of a null are null."""
    for n, field in enumerate(type.fields):
        found = f"{name}.{field}", type.parts[n], None if value is None else value[n]
        yield found
        yield from fields(*found)


def field_types(types: Mapping[str, Type]) -> dict[str, Type]:
    return {path: part for name, type in types.items() for path, part, _ in fields(name, type)}


def with_fields(types: Mapping[str, Type], row: Mapping[str, Any]) -> dict[str, Any]:
    found = (each for name, type in types.items() for each in fields(name, type, row[name]))
    return {**row, **{path: value for path, _, value in found}}


class TimeuuidBound(UUID):
    """The least or the greatest timeuuid of a millisecond. It prints as the call for it."""

    @classmethod
    def near(cls, value: UUID, milliseconds: int, is_greatest: bool) -> "TimeuuidBound":
        """Of the millisecond that comes so many after that of `value`."""
        ticks = max(0, value.time // _TICKS + milliseconds) * _TICKS + (_TICKS - 1) * is_greatest
        high = (ticks & 0xFFFFFFFF) << 32 | (ticks >> 32 & 0xFFFF) << 16 | 0x1000 | ticks >> 48
        return cls(bytes=high.to_bytes(8) + (b"\x7f" if is_greatest else b"\x80") * 8)

    def __str__(self) -> str:
        time = _GREGORIAN + timedelta(milliseconds=self.time // _TICKS)
        function = "maxTimeuuid" if self.time % _TICKS else "minTimeuuid"
        return f"{function}('{time.isoformat(' ', 'milliseconds')}Z')"
