"""A lazy table that DuckDB and Polars push their filters and columns down to."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow import fs

from saiplan import _arrow_filters, _cleanup, _planning, _reading
from saiplan._display import html_table, printable, text_table
from saiplan._pushdown import UNKNOWN, Bounds, Columns
from saiplan.errors import Error, InvalidArgument, warn
from saiplan.results import quoted
from saiplan.v1 import planner_pb2 as api

if TYPE_CHECKING:
    from typing import Self

    import polars as pl

    from saiplan.client import Client

# Parts of PyArrow go past `scanner`, straight to a dataset's files. This one, which cannot exist,
# makes them fail and say why. With no file they would find an empty table.
_NO_FILE = "/dev/null/read a saiplan.Dataset with to_table() or scanner()"


class _MendedForDuckDB:
    """DuckDB alone looks `scanner` up on the class, which tells its filters from other callers'."""

    def __init__(self, scanner: Callable[..., Scanner]) -> None:
        self._scanner = scanner

    def __get__(self, dataset: Dataset | None, _: object) -> Callable[..., Scanner]:
        return self._for_duckdb if dataset is None else partial(self._scanner, dataset)

    def _for_duckdb(
        self,
        dataset: Dataset,
        columns: Sequence[str] | None = None,
        filter: pc.Expression | None = None,
    ) -> Scanner:
        if filter is not None:
            read = map(dataset.schema.field, columns or dataset.schema.names)
            filter = _arrow_filters.mended(filter, read)
        return self._scanner(dataset, columns, filter)


class Dataset(ds.FileSystemDataset):  # type: ignore[misc]
    """From `Client.dataset`. Each query reads it anew, from one pin.

    It is a PyArrow dataset because DuckDB pushes down only to those.
    """

    last_scan: api.Sizes | None = None
    """What the latest query planned to read."""

    def __init__(
        self,
        client: Client,
        request: api.PlanRequest,
        parallelism: int,
        progress: bool | None,
        pin: ExitStack,
    ) -> None:
        """Takes over what `pin` holds, unless it fails."""
        self._client = client
        self._request = request
        self._parallelism = parallelism
        self._progress = progress
        self._warned: list[api.Warning] = []

        spellings = list(request.read.columns)
        stored = self._schema_of([])
        self._as_read = self._schema_of(spellings) if spellings else stored
        self._spellings = {name: quoted(name) for name in stored.names}
        for spelling in spellings:
            if spelling.strip() != "*":
                self._spellings[self._schema_of([spelling]).names[0]] = spelling
        self._columns = Columns(
            {field.name: _cql_type(field) for field in stored if _is_kept(field, self._as_read)}
        )

        schema = pa.schema(map(_in_microseconds, self._as_read))
        format, files = ds.IpcFileFormat(), fs.LocalFileSystem()
        super().__init__([format.make_fragment(_NO_FILE, files)], schema, format, files)
        self._release = weakref.finalize(self, _cleanup.soon, pin.pop_all().close, os.getpid())

    def to_polars(self) -> pl.LazyFrame:
        """A LazyFrame whose filters, columns and limits are pushed down."""
        from saiplan import _polars

        return _polars.lazy_frame(self._as_read, self._columns, self._read)

    @_MendedForDuckDB
    def scanner(
        self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None, **_: Any
    ) -> Scanner:
        """What DuckDB calls, and `to_table`, `to_batches`, `head` and `count_rows` too.

        Comparisons mean what they do in SQL, where NaN is above all other numbers.
        """
        if isinstance(columns, str | dict):
            raise TypeError("columns must be a list of names")
        return Scanner(self, self.schema.names if columns is None else list(columns), filter)

    def count_rows(self, filter: pc.Expression | None = None, **_: Any) -> int:
        return self.scanner(filter=filter).count_rows()

    def filter(self, expression: pc.Expression) -> Self:
        raise TypeError("Give `where` to dataset(), or `filter` to to_table() or scanner()")

    def close(self) -> None:
        """Releases its own pin. So does dropping it, or closing its client."""
        if pending := self._release.detach():
            release, owner = pending[2]
            if owner == os.getpid():
                release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("A saiplan.Dataset belongs to its client, and cannot be pickled")

    def __repr__(self) -> str:
        return f"{printable(self._title())}\n{text_table(*self._description())}"

    def _repr_html_(self) -> str:
        return html_table(*self._description(), self._title())

    def _title(self) -> str:
        where = f" WHERE {self._request.filter}" if self._request.filter else ""
        return f"saiplan.Dataset {self._request.table}".strip() + where

    def _description(self) -> tuple[list[str], list[list[str]]]:
        rows = [[field.name, _cql_type(field), str(field.type)] for field in self.schema]
        return ["column", "CQL type", "Arrow type"], rows

    def _request_for(self, spellings: Sequence[str]) -> api.PlanRequest:
        request = api.PlanRequest()
        request.CopyFrom(self._request)
        request.read.columns[:] = spellings
        return request

    def _schema_of(self, spellings: Sequence[str]) -> pa.Schema:
        return _reading.schema(self._client._servers, self._request_for(spellings))

    def _read(self, names: Sequence[str], keep: Bounds, limit: int | None) -> pa.RecordBatchReader:
        """In token order, the rows of which `keep` is true, and maybe others."""
        if not self._release.alive:
            raise Error("The dataset is closed", "CANCELLED")
        schema = pa.schema(self._as_read.field(name) for name in names)
        request = self._request_for([self._spellings[name] for name in names])
        request.read.MergeFrom(api.ReadOptions(no_columns=not names, limit=limit))
        if keep.if_true is not None:
            request.expression.CopyFrom(keep.if_true)
        try:
            header, splits, _ = _planning.plan(self._client._servers, request)
        except InvalidArgument:
            if keep.if_true is None:
                raise
            return self._read(names, UNKNOWN, limit)  # It is past the limits of a filter.
        new = [each for each in header.warnings if each not in self._warned]
        warn(new)
        self._warned += new
        self.last_scan = api.Sizes(
            **{
                field.name: sum(getattr(split.sizes, field.name) for split in splits)
                for field in api.Sizes.DESCRIPTOR.fields
            }
        )
        scan = self._client._scan(splits, schema, self._progress, self._hold)
        return scan.reader(self._parallelism, True, limit)

    def _hold(self) -> None:
        """A scan refers to this method, and so keeps the dataset and its pin alive."""


class Scanner:
    """Some columns and rows of a dataset. Each method reads them anew."""

    def __init__(self, dataset: Dataset, names: list[str], filter: pc.Expression | None) -> None:
        self.dataset_schema = dataset.schema
        self.projected_schema = pa.schema(dataset.schema.field(name) for name in names)
        self._dataset = dataset
        self._filter, self._keep, self._tested = None, UNKNOWN, set[str]()
        if filter is not None:
            translated = _arrow_filters.translate(filter, dataset.schema, dataset._columns)
            self._filter, self._keep, self._tested = translated

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        return self._batches(self.projected_schema.names)

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.projected_schema, self.to_batches())

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(self.to_batches(), self.projected_schema)

    def head(self, num_rows: int) -> pa.Table:
        batches, rows = [], 0
        limit = num_rows if self._filter is None else None
        for batch in self._batches(self.projected_schema.names, limit):
            batches.append(batch)
            if (rows := rows + batch.num_rows) >= num_rows:
                break
        return pa.Table.from_batches(batches, self.projected_schema).slice(0, num_rows)

    def count_rows(self) -> int:
        return sum(batch.num_rows for batch in self._batches([]))

    def _batches(self, names: list[str], limit: int | None = None) -> Iterator[pa.RecordBatch]:
        read = list(dict.fromkeys([*names, *sorted(self._tested)]))
        schema = pa.schema(self.dataset_schema.field(name) for name in read)
        reader = self._dataset._read(read, self._keep, limit)
        return (rows.select(names) for batch in reader for rows in self._passed(batch, schema))

    def _passed(self, batch: pa.RecordBatch, schema: pa.Schema) -> list[pa.RecordBatch]:
        batch = batch if batch.schema == schema else batch.cast(schema)
        if self._filter is None:
            return [batch]
        return list(pa.Table.from_batches([batch]).filter(self._filter).to_batches())


def _cql_type(field: pa.Field) -> str:
    return str((field.metadata or {}).get(b"cql.type", b"").decode())


def _is_kept(stored: pa.Field, schema: pa.Schema) -> bool:
    """Whether the schema has this column, and no CAST has made other values of it."""
    if stored.name not in schema.names:
        return False
    types = (stored.type, schema.field(stored.name).type)
    return types[0] == types[1] or all(map(pa.types.is_decimal, types))


def _in_microseconds(field: pa.Field) -> pa.Field:
    """DuckDB cuts a filter's timestamp to the column's unit, and would then match other rows."""
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.timestamp("us", field.type.tz))
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_in_microseconds, field.type)))
    return field
