"""What the client's methods return."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from saiplan.v1 import planner_pb2 as api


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
