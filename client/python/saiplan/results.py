"""What the client's methods return."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from saiplan._display import html_table, text_table
from saiplan.v1 import planner_pb2 as api


def quoted(name: str) -> str:
    """An exact name as CQL spells it."""
    return '"' + name.replace('"', '""') + '"'


def _table_name(keyspace: str, table: str) -> str:
    plain = re.compile(r"[a-z][a-z0-9_]*").fullmatch
    return ".".join(name if plain(name) else quoted(name) for name in (keyspace, table) if name)


def _pairs(bounds: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(bounds[::2], bounds[1::2], strict=True))


@dataclass(frozen=True)
class Explanation:
    """A plan summed up. It prints as the server's text."""

    summary: str
    header: api.PlanHeader
    totals: api.PlanTotals

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class SSTableRanges:
    data_file: str
    location: str
    message: api.SSTableRanges = field(repr=False)

    @property
    def byte_ranges(self) -> list[tuple[int, int]]:
        """Uncompressed [start, end): exactly the whole partitions in the split's token ranges."""
        return _pairs(self.message.byte_ranges)

    @property
    def file_ranges(self) -> list[tuple[int, int]]:
        """[start, end) of the stored file's chunks that hold them."""
        return _pairs(self.message.file_ranges)


@dataclass(frozen=True)
class Split:
    """What one task reads. Its ranges stay packed in `message` until they are asked for."""

    server: int  # The place, in the client's list, of the server to read it from first.
    message: api.Split = field(repr=False)

    @property
    def handle(self) -> bytes:
        """Also an Arrow Flight ticket."""
        return self.message.handle

    @property
    def sizes(self) -> api.Sizes:
        return self.message.sizes

    @property
    def replicas(self) -> list[str]:
        return list(self.message.replicas)

    @property
    def token_ranges(self) -> list[tuple[int, int]]:
        """The tokens (start, end], in order."""
        return _pairs(self.message.token_ranges)

    @property
    def sstables(self) -> list[SSTableRanges]:
        return [SSTableRanges(s.data_file, s.location, s) for s in self.message.sstables]


@dataclass(frozen=True)
class Value:
    literal: str  # As a filter takes it.
    json: str  # As SELECT JSON prints it, but with strings for NaN and the infinities.
    rows: int

    @property
    def value(self) -> Any:
        return json.loads(self.json)


@dataclass(frozen=True)
class Values:
    """A column's distinct values, ascending."""

    type: str
    exact: bool  # If not, counts are upper bounds, and a value may have been overwritten.
    may_have_nulls: bool
    values: list[Value]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Value]:
        return iter(self.values)


@dataclass(frozen=True)
class Snapshot:
    """A snapshot or a backup of one table."""

    name: str  # Empty for SSTables that lie in the table's own folder.
    time: datetime | None
    bytes: int  # Of its Data.db files, over all nodes.
    complete: bool
    problem: str  # Why it is not known to be complete.


@dataclass(frozen=True)
class Table:
    """One that was dropped and made again is listed twice, with two ids."""

    keyspace: str
    table: str
    id: str
    snapshots: list[Snapshot]  # The oldest first.

    @property
    def name(self) -> str:
        """As `table=` takes it."""
        return _table_name(self.keyspace, self.table)


@dataclass(frozen=True)
class PinnedTable:
    keyspace: str
    table: str
    error: str  # Why it could not be pinned, if so. Reading it then fails in the same way.
    fingerprint: str  # The same in two pins that hold the same files of it, as of the same time.

    @property
    def name(self) -> str:
        """As `table=` takes it."""
        return _table_name(self.keyspace, self.table)


class Listing(list[Table]):
    """Tables in the order of their names. It prints with a line for each snapshot."""

    _HEADINGS = ("table", "snapshot", "time", "bytes", "complete")

    def _lines(self) -> Iterator[tuple[str, ...]]:
        for table in self:
            if not table.snapshots:
                yield table.name, "", "", "", ""
            for each in table.snapshots:
                time = f"{each.time:%Y-%m-%d %H:%M:%SZ}" if each.time else ""
                complete = "yes" if each.complete else f"no: {each.problem}"
                yield table.name, each.name, time, f"{each.bytes:,}", complete

    def __repr__(self) -> str:
        return text_table(self._HEADINGS, self._lines())

    def _repr_html_(self) -> str:
        return html_table(self._HEADINGS, self._lines())
