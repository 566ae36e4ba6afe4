"""CQL types and values in Python, written from the native protocol's specification.

| type | value |
|---|---|
| date, time, timestamp | days since 1970, nanoseconds since midnight, milliseconds since 1970 |
| inet, blob | bytes |
| duration | (months, days, nanoseconds) |
| list, set, vector, tuple, UDT | a tuple of elements or fields |
| map | a tuple of (key, value) |
| counter, DateType, LexicalUUIDType | as bigint, timestamp and uuid |
| any other class | as blob |

A zero-length value of a type other than text, ascii and blob is None.
"""

import ipaddress
import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

INTEGER_BYTES = {"tinyint": 1, "smallint": 2, "int": 4, "bigint": 8}
_FIXED_BYTES = {"int": 4, "bigint": 8, "float": 4, "double": 8, "boolean": 1, "timestamp": 8}
_FIXED_BYTES |= {"uuid": 16, "timeuuid": 16}
_LEGACY = {"DateType": "timestamp", "LexicalUUIDType": "uuid"}


@dataclass(frozen=True)
class Type:
    kind: str  # A native type's name, or list, set, map, tuple, udt or vector.
    parts: tuple["Type", ...] = ()
    fields: tuple[str, ...] = ()  # Of a UDT.
    dimension: int = 0  # Of a vector.


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def parse_type(text: str, user_types: Mapping[str, Sequence[Sequence[str]]]) -> Type:
    words = re.findall(r"'[^']*'|\w+|[<>,]", text)[::-1]

    def parse() -> Type:
        name = words.pop()
        parts = []
        if words and words[-1] == "<":
            while words.pop() != ">":
                parts.append(parse())
        if name.startswith("'"):
            return Type(_LEGACY.get(name.strip("'").rpartition(".")[2], "blob"))
        if name == "counter":
            return Type("bigint")
        if name == "frozen":
            return parts[0]
        if name == "vector":
            return Type(name, (parts[0],), dimension=int(parts[1].kind))
        if name in user_types:
            types = tuple(parse_type(type, user_types) for _, type in user_types[name])
            return Type("udt", types, tuple(field for field, _ in user_types[name]))
        return Type(name, tuple(parts))

    return parse()


def _sized(data: bytes) -> Iterator[bytes | None]:
    at = 0
    while at < len(data):
        size = int.from_bytes(data[at : at + 4], signed=True)
        yield None if size < 0 else data[at + 4 : at + 4 + size]
        at += 4 + max(size, 0)


def _vint(data: bytes, at: int) -> tuple[int, int]:
    extra = 8 - (data[at] ^ 0xFF).bit_length()
    end = at + 1 + extra
    return int.from_bytes(bytes([data[at] & (0xFF >> extra)]) + data[at + 1 : end]), end


def decode(type: Type, data: bytes | None) -> Any:
    if data is None or (not data and type.kind not in ("text", "ascii", "blob")):
        return None
    match type.kind:
        case "text" | "ascii":
            return data.decode()
        case "blob" | "inet":
            return data
        case "boolean":
            return data != b"\0"
        case "float" | "double":
            return struct.unpack(">f" if type.kind == "float" else ">d", data)[0]
        case "decimal":
            scale, digits = (int.from_bytes(part, signed=True) for part in (data[:4], data[4:]))
            return Decimal(f"{digits}e{-scale}")
        case "date":
            return int.from_bytes(data) - 2**31
        case "uuid" | "timeuuid":
            return UUID(bytes=data)
        case "duration":
            fields, at = [], 0
            while at < len(data):
                zigzag, at = _vint(data, at)
                fields.append((zigzag >> 1) ^ -(zigzag & 1))
            return tuple(fields)
        case "list" | "set":
            return tuple(decode(type.parts[0], part) for part in _sized(data[4:]))
        case "map":
            parts = [decode(type.parts[i % 2], part) for i, part in enumerate(_sized(data[4:]))]
            return tuple(zip(parts[::2], parts[1::2], strict=True))
        case "tuple" | "udt":
            found = _sized(data)
            return tuple(decode(field, next(found, None)) for field in type.parts)
        case "vector":
            elements, at = [], 0
            while at < len(data):
                size = _FIXED_BYTES.get(type.parts[0].kind)
                if size is None:
                    size, at = _vint(data, at)
                elements.append(decode(type.parts[0], data[at : at + size]))
                at += size
            return tuple(elements)
    return int.from_bytes(data, signed=True)


def literal(type: Type, value: Any) -> str:
    """Spells a value as CQL does. Dates must lie in the years 1 to 9999."""
    if value is None:
        return "null"
    match type.kind:
        case "text" | "ascii":
            return "'" + str(value).replace("'", "''") + "'"
        case "blob":
            return f"0x{value.hex()}"
        case "inet":
            return f"'{ipaddress.ip_address(value)}'"
        case "boolean":
            return "true" if value else "false"
        case "float" | "double" if not math.isfinite(value):
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        case "date":
            return f"'{date(1970, 1, 1) + timedelta(days=value)}'"
        case "time":
            seconds, nanos = divmod(value, 10**9)
            return f"'{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{nanos:09}'"
        case "duration":
            months, days, nanos = map(abs, value)
            return f"{'-' if min(value) < 0 else ''}{months}mo{days}d{nanos}ns"
        case "list" | "vector":
            return "[" + ", ".join(literal(type.parts[0], element) for element in value) + "]"
        case "set":
            return "{" + ", ".join(literal(type.parts[0], element) for element in value) + "}"
        case "map":
            keys, values = type.parts
            entries = (f"{literal(keys, k)}: {literal(values, v)}" for k, v in value)
            return "{" + ", ".join(entries) + "}"
        case "tuple":
            return "(" + ", ".join(map(literal, type.parts, value)) + ")"
        case "udt":
            fields = zip(type.fields, map(literal, type.parts, value), strict=True)
            return "{" + ", ".join(f"{name}: {text}" for name, text in fields) + "}"
    return str(value)
