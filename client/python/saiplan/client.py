"""The client."""

from __future__ import annotations

import base64
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypedDict
from weakref import WeakSet

import grpc
import pyarrow as pa

from saiplan import _cleanup, _planning, _reading
from saiplan._engine import LocalEngine
from saiplan._progress import Progress
from saiplan._servers import PLANNER, Failover, RemoteServers, Servers
from saiplan.errors import DataWarning, Error, warn
from saiplan.results import Explanation, Listing, PinnedTable, Snapshot, Split, Table, Value, Values
from saiplan.v1 import planner_pb2 as api

if TYPE_CHECKING:
    from typing import Self

    from typing_extensions import Unpack

    from saiplan.datasets import Dataset

# A job's first and last calls wait only briefly for a connection, so a wrong address soon shows.
_BRIEF_SECONDS = 2

_File: TypeAlias = "str | os.PathLike[str]"
Source: TypeAlias = "_File | Sequence[_File] | Pin"
"""A folder or URL as the servers see it, several of them, or a pin."""


class DataOptions(TypedDict, total=False):
    """What says which data a source stands for. A pin has already fixed all but `table`."""

    schema: str  # CQL text, in place of the snapshot's own.
    table: str  # TABLE or KEYSPACE.TABLE, where the source, pin or schema has several.
    datacenter: str
    consistency: str  # Such as "LOCAL_QUORUM", the default.
    token_map: str  # JSON text.
    reference_time: datetime | str  # For TTLs. With no zone it is UTC.
    snapshot_ttl: timedelta


@dataclass(frozen=True)
class Pin:
    """Fixed snapshots, schema, ring and reference time. Leaving a `with` block releases it."""

    sources: list[str]
    value: bytes = field(repr=False)
    _servers: Servers = field(repr=False, compare=False)
    tables: list[PinnedTable] = field(default_factory=list, repr=False)  # Of a pin of many.
    _warnings: Sequence[api.Warning] = field(default=(), repr=False, compare=False)  # Not issued.

    @property
    def text(self) -> str:
        """What Spark's and Flink's option "pin" takes."""
        return base64.b64encode(self.value).decode()

    def release(self) -> None:
        """Clears the snapshots that the pin made. If no server can, it warns: their TTL will."""
        request = api.ReleaseRequest(pin=self.value)
        try:
            call = Failover(self._servers, most_seconds=_BRIEF_SECONDS)
            call.collect(PLANNER + "Release", request, api.ReleaseResponse)
        except (Error, ValueError) as error:  # gRPC's ValueError is for a closed client.
            left = DataWarning(f"A pin is left to its TTL: {error}", "snapshot_left")
            warnings.warn(left, stacklevel=2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


@dataclass(frozen=True)
class Plan:
    """Its files last until `pin` is released."""

    pin: Pin
    header: api.PlanHeader = field(repr=False)
    splits: list[Split]  # In token order.
    totals: list[api.PlanTotals] = field(repr=False)  # Of each server's slice of the ring.

    @property
    def token_ranges(self) -> list[tuple[int, int]]:
        return [pair for split in self.splits for pair in split.token_ranges]


def connect(
    server: str | Sequence[str],
    *,
    tls: bool = False,
    tls_ca: _File | None = None,
    tls_cert: _File | None = None,
    tls_key: _File | None = None,
    token: str | None = None,
    retry_seconds: float = 60,
) -> Client:
    """`server` is HOST:PORT, or several that see the same sources, in a list or between commas.

    The tls_ options are PEM files, and giving any turns TLS on. A call goes on trying the servers
    until none has made progress for `retry_seconds`.
    """
    if (tls_cert is None) != (tls_key is None):
        raise ValueError("tls_cert and tls_key go together")
    pems = [_pem("tls_ca", tls_ca), _pem("tls_key", tls_key), _pem("tls_cert", tls_cert)]
    secure = tls or any(pem is not None for pem in pems)
    credentials = grpc.ssl_channel_credentials(*pems) if secure else None
    listed = server.split(",") if isinstance(server, str) else server
    addresses = [address.strip() for address in listed if address.strip()]
    token = None if token is None else token.strip()
    return Client(RemoteServers(addresses, credentials, token, retry_seconds))


def local(
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    cache_dir: _File | None = None,
    program: _File | None = None,
    retry_seconds: float = 60,
) -> Client:
    """A client with an engine of its own: a child process that reads whatever this user may.

    `memory` is bytes, or a size such as "4GiB". The engine takes its other settings and its cloud
    credentials from the environment. `program` is a `saiplan` command, to use in place of the
    package's. The engine ends with the client or with this process, and is started again if it
    crashes.
    """
    folder = None if cache_dir is None else os.path.abspath(os.path.expanduser(cache_dir))
    settings = {"threads": threads, "memory": memory, "cache-dir": folder}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    return Client(LocalEngine(program, flags, retry_seconds))


def _pem(option: str, path: _File | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        failure = type(error)(error.errno, f"{option} must name a PEM file: {error.strerror}")
    # The first error quotes what was given, which may be the key itself.
    raise failure


class Client:
    """From `local` or `connect`, and safe for many threads. `where` is SQL text, as after WHERE."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._scans: WeakSet[_reading.Scan] = WeakSet()
        self._datasets: WeakSet[Dataset] = WeakSet()

    def ls(self, source: _File | Sequence[_File], table: str | Sequence[str] = ()) -> Listing:
        """The tables of a source, with their snapshots or backups. It opens no SSTable.

        `table` is one or more of TABLE, KEYSPACE.TABLE and KEYSPACE.*. The default is all but
        Cassandra's own keyspaces.
        """
        request = api.ListTablesRequest(sources=self._located(source), tables=_listed(table))
        call = Failover(self._servers, most_seconds=_BRIEF_SECONDS)
        parts = call.collect(PLANNER + "ListTables", request, api.ListTablesResponse)
        warn(each for part in parts for each in part.warnings)
        return Listing(_table(table) for part in parts for table in part.tables)

    def pin(
        self,
        source: _File | Sequence[_File],
        *,
        tables: str | Sequence[str] = (),
        **data: Unpack[DataOptions],
    ) -> Pin:
        """Makes many calls read the same data. The methods that read take it as a source.

        `tables`, each TABLE, KEYSPACE.TABLE, KEYSPACE.* or *, makes one pin for all of them, from
        one snapshot or backup. Later calls then give `table` beside the pin.
        """
        with ExitStack() as on_failure:
            pin = on_failure.enter_context(self._pin(source, data, _listed(tables)))
            warn(pin._warnings)
            on_failure.pop_all()
        return replace(pin, _warnings=())

    def describe(self, source: Source, **data: Unpack[DataOptions]) -> api.DescribeTableResponse:
        """The table's columns, indexes and SSTables."""
        with self._pinned(source, data) as pin:
            request = api.DescribeTableRequest(pin=pin.value, table=data.get("table"))
            call = Failover(self._servers)
            [response] = call.collect(PLANNER + "DescribeTable", request, api.DescribeTableResponse)
        warn([*pin._warnings, *response.warnings])
        return response

    def explain(self, source: Source, where: str = "", **data: Unpack[DataOptions]) -> Explanation:
        """What a filter would read, by which indexes, and why no less."""
        with self._pinned(source, data) as pin:
            request = api.PlanRequest(pin=pin.value, table=data.get("table"), filter=where)
            call = Failover(self._servers)
            [response] = call.collect(PLANNER + "Explain", request, api.ExplainResponse)
        warn([*pin._warnings, *response.header.warnings])
        return Explanation(response.summary, response.header, response.totals)

    def values(
        self, source: Source, column: str, *, exact: bool = False, **data: Unpack[DataOptions]
    ) -> Values:
        """An indexed column's distinct values. `exact` reconciles the rows, which reads them."""
        with self._pinned(source, data) as pin:
            request = api.ListValuesRequest(
                pin=pin.value, table=data.get("table"), column=column, exact=exact
            )
            call = Failover(self._servers)
            parts = call.collect(PLANNER + "ListValues", request, api.ListValuesResponse)
        warn([*pin._warnings, *parts[-1].warnings])
        values = [Value(v.literal, v.json, v.rows) for part in parts for v in part.values]
        return Values(parts[-1].type, parts[-1].exact, parts[-1].may_have_nulls, values)

    def plan(
        self,
        source: Source,
        where: str = "",
        *,
        max_ranges: int = 0,
        splits: int | None = None,
        split_bytes: int | None = None,
        bypass_result_cache: bool = False,
        **data: Unpack[DataOptions],
    ) -> Plan:
        """The token ranges that may match, and the bytes of each Data.db that hold them."""
        with ExitStack() as on_failure:
            pin = on_failure.enter_context(self._pinned(source, data))
            request = _plan_request(pin, data, where, splits, split_bytes, bypass_result_cache)
            request.max_ranges = max_ranges
            plan = Plan(replace(pin, _warnings=()), *_planning.plan(self._servers, request))
            warn([*pin._warnings, *plan.header.warnings])
            on_failure.pop_all()
        return plan

    def scan(
        self,
        source: Source,
        where: str = "",
        *,
        columns: Sequence[str] | None = None,
        limit: int | None = None,
        parallelism: int | None = None,
        ordered: bool = True,
        splits: int | None = None,
        split_bytes: int | None = None,
        bypass_result_cache: bool = False,
        batch_rows: int = 0,
        big_numbers_as_text: bool = False,
        decimal_scale: int | None = None,
        uuids_as_text: bool = False,
        inets_as_binary: bool = False,
        times_as_integers: bool = False,
        portable_types: bool = False,
        progress: bool | None = None,
        **data: Unpack[DataOptions],
    ) -> pa.RecordBatchReader:
        """The matching rows, in token order unless `ordered` is false.

        It plans now, and reads `parallelism` splits at a time once the reader is first used.
        A scan that lasts shows a progress bar if standard error is a terminal, or if `progress`.
        """
        parallelism = self._parallelism(parallelism)
        if limit is not None and limit < 0:
            raise ValueError("limit may not be negative")
        read = api.ReadOptions(
            columns=_listed(columns or ()),
            no_columns=columns is not None and len(columns) == 0,
            limit=limit,
            batch_rows=batch_rows,
            big_numbers_as_text=big_numbers_as_text,
            decimal_scale=decimal_scale,
            uuids_as_text=uuids_as_text,
            inets_as_binary=inets_as_binary,
            times_as_integers=times_as_integers,
            portable_types=portable_types,
        )
        with ExitStack() as on_failure:
            pin = on_failure.enter_context(self._pinned(source, data))
            request = _plan_request(pin, data, where, splits, split_bytes, bypass_result_cache)
            request.read.CopyFrom(read)
            request.handles_only = True
            schema = _reading.schema(self._servers, request)
            header, planned, _ = _planning.plan(self._servers, request)
            warn([*pin._warnings, *header.warnings])
            scan = self._scan(planned, schema, progress, on_failure.pop_all().close)
        return scan.reader(parallelism, ordered, limit)

    def dataset(
        self,
        source: Source,
        where: str = "",
        *,
        columns: Sequence[str] | None = None,
        parallelism: int | None = None,
        big_numbers_as_text: bool = False,
        decimal_scale: int | None = None,
        uuids_as_text: bool = True,
        inets_as_binary: bool = False,
        times_as_integers: bool = False,
        portable_types: bool = True,
        progress: bool | None = None,
        **data: Unpack[DataOptions],
    ) -> Dataset:
        """A table for DuckDB and Polars, which push their filters and columns down to it.

        It pins the source now, and reads rows only when a query runs. Two defaults differ from
        `scan`'s: DuckDB pushes no filter on a UUID down, and Polars has no type for a duration.
        """
        from saiplan.datasets import Dataset

        parallelism = self._parallelism(parallelism)
        if columns is not None and len(columns) == 0:
            raise ValueError("A dataset needs at least one column")
        read = api.ReadOptions(
            columns=_listed(columns or ()),
            big_numbers_as_text=big_numbers_as_text,
            decimal_scale=decimal_scale,
            uuids_as_text=uuids_as_text,
            inets_as_binary=inets_as_binary,
            times_as_integers=times_as_integers,
            portable_types=portable_types,
        )
        with ExitStack() as on_failure:
            pin = on_failure.enter_context(self._pinned(source, data))
            request = api.PlanRequest(
                pin=pin.value, table=data.get("table"), filter=where, read=read, handles_only=True
            )
            warn(pin._warnings)
            dataset = Dataset(self, request, parallelism, progress, on_failure)
        self._datasets.add(dataset)
        return dataset

    def close(self) -> None:
        """Ends the calls in progress, and releases the pins of open scans and datasets."""
        for scan in list(self._scans):
            scan.end()
        for dataset in list(self._datasets):
            dataset.close()
        _cleanup.wait()
        self._servers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<saiplan.Client {','.join(self._servers.addresses)}>"

    def _pinned(self, source: Source, data: DataOptions) -> AbstractContextManager[Pin]:
        """Borrows a pin, or makes one for the block."""
        if not isinstance(source, Pin):
            return self._pin(source, data)
        if fixed := [name for name in data if name != "table"]:
            raise TypeError(f"Give {', '.join(fixed)} to pin(), not beside a pin")
        return nullcontext(source)

    def _pin(
        self, source: _File | Sequence[_File], data: DataOptions, tables: Sequence[str] = ()
    ) -> Pin:
        if tables and data.get("table"):
            raise ValueError("Give only one of table and tables")
        request = _pin_request(self._located(source), data)
        request.tables.extend(tables)
        call = Failover(self._servers, most_seconds=_BRIEF_SECONDS)
        [response] = call.collect(PLANNER + "Pin", request, api.PinResponse)
        pinned = [PinnedTable(t.keyspace, t.table, t.error, t.fingerprint) for t in response.tables]
        return Pin(list(response.sources), response.pin, self._servers, pinned, response.warnings)

    def _located(self, source: _File | Sequence[_File]) -> list[str]:
        sources = [source] if isinstance(source, str | os.PathLike) else source
        return [self._servers.locate(os.fspath(each)) for each in sources]

    def _parallelism(self, asked: int | None) -> int:
        if asked is not None and asked < 1:
            raise ValueError("parallelism must be positive")
        # The one more keeps the cores busy while a finished split waits for its turn.
        return asked or min((os.cpu_count() or 1) + 1, 8) * len(self._servers.addresses)

    def _scan(
        self,
        splits: list[Split],
        schema: pa.Schema,
        progress: bool | None,
        on_end: Callable[[], None],
    ) -> _reading.Scan:
        scan = _reading.Scan(self._servers, splits, schema, Progress(splits, progress), on_end)
        self._scans.add(scan)
        return scan


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _table(table: api.ListTablesResponse.Table) -> Table:
    snapshots = [
        Snapshot(
            each.name,
            each.time.ToDatetime(timezone.utc) if each.HasField("time") else None,
            each.bytes,
            each.complete,
            each.problem,
        )
        for each in table.snapshots
    ]
    return Table(table.keyspace, table.table, table.id, snapshots)


def _pin_request(sources: list[str], data: DataOptions) -> api.PinRequest:
    if unknown := data.keys() - DataOptions.__optional_keys__:
        raise TypeError(f"Unknown option {', '.join(sorted(unknown))}")
    request = api.PinRequest(
        sources=sources,
        schema=data.get("schema"),
        table=data.get("table"),
        datacenter=data.get("datacenter"),
        token_map=data.get("token_map"),
    )
    if level := data.get("consistency"):
        name = f"CONSISTENCY_{level.strip().upper()}"
        if name not in api.Consistency.DESCRIPTOR.values_by_name:
            raise ValueError(f"{level!r} is not a consistency level such as LOCAL_QUORUM")
        request.MergeFrom(api.PinRequest(consistency=name))
    if time := data.get("reference_time"):
        if isinstance(time, str):
            time = datetime.fromisoformat(time.strip().upper().replace("Z", "+00:00"))
        request.reference_time.FromDatetime(time)
    if ttl := data.get("snapshot_ttl"):
        request.snapshot_ttl.FromTimedelta(ttl)
    return request


def _plan_request(
    pin: Pin,
    data: DataOptions,
    where: str,
    splits: int | None,
    split_bytes: int | None,
    bypass_result_cache: bool,
) -> api.PlanRequest:
    if splits is not None and split_bytes is not None:
        raise ValueError("Give only one of splits and split_bytes")
    return api.PlanRequest(
        pin=pin.value,
        table=data.get("table"),
        filter=where,
        split_count=splits,
        split_bytes=split_bytes,
        bypass_result_cache=bypass_result_cache,
    )
