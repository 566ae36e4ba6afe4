"""A Cassandra node on loopback, driven over standard input and output."""

import json
import re
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from oracle import jvm
from oracle.truth import KEYSPACE, Column, Partition, Row, Table, Truth, exact_json, snapshot_time
from oracle.values import decode, parse_type, quote_name

Format = Literal["ma", "mb", "mc", "md", "me", "na", "nb", "oa", "da", "pa", "ea"]
ByteRanges = Sequence[Sequence[int]]

EPOCH = 1_735_689_600  # 2025-01-01T00:00:00Z, where a new node's clock starts.
QUICK_JVM = ("-Xmx1g", "-Xms512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
KEEP_SSTABLES = "compaction = {'class': 'SizeTieredCompactionStrategy', 'enabled': false}"

_BTI = ("da", "ea")
_COMPATIBILITY_MODES = {"nb": "CASSANDRA_4", "oa": "CASSANDRA_5"}  # Of 6.0.
_SETTINGS_SINCE = {"flush_compression": (4, 0), "enable_drop_compact_storage": (3, 0, 25)}
_PATIENCE_SECONDS = 120
_SCHEMA_TYPES = {"position": "int", "field_names": "list<text>", "field_types": "list<text>"}
_ROLES = ("partition_key", "clustering", "static", "regular")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class Node:
    """Tables are named without their keyspace, which is `ks`; CQL text must name it.

    Before 5.0 a release has one format, and `format` changes nothing.
    """

    def __init__(
        self,
        home: Path,
        release: str = jvm.NEWEST,
        format: Format = "nb",
        *,
        uuid_names: bool = False,
        settings: Mapping[str, Any] | None = None,
        jvm_options: Sequence[str] = QUICK_JVM,
        clock: int = EPOCH,
    ) -> None:
        self.home = home.resolve()
        self._settings = dict(settings or {})
        self._jvm_options = list(jvm_options)
        (self._port,) = free_ports(1)
        self._start(release, format, uuid_names, clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def version(self) -> tuple[int, ...]:
        return jvm.version(self.release)

    def _configuration(self, uuid_names: bool) -> dict[str, Any]:
        seeds = [{"seeds": "127.0.0.1" if self.version < (4,) else f"127.0.0.1:{self._port}"}]
        configuration: dict[str, Any] = {
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "commitlog_sync": "periodic",
            "endpoint_snitch": "SimpleSnitch",
            "seed_provider": [
                {
                    "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
                    "parameters": seeds,
                }
            ],
            "listen_address": "127.0.0.1",
            "rpc_address": "127.0.0.1",
            "storage_port": self._port,
            "start_native_transport": False,
            "num_tokens": 1,
            "auto_snapshot": False,
        }
        if self.version < (4, 1):
            configuration |= {
                "commitlog_sync_period_in_ms": 10_000,
                "column_index_size_in_kb": 1,
                "counter_cache_size_in_mb": 0,
                **({"start_rpc": False} if self.version < (4,) else {}),
                **({"enable_materialized_views": True} if self.version >= (4,) else {}),
            }
        else:
            configuration |= {
                "commitlog_sync_period": "10s",
                "column_index_size": "1KiB",
                "counter_cache_size": "0MiB",
                "materialized_views_enabled": True,
                "uuid_sstable_identifiers_enabled": uuid_names,
            }
        if self.version >= (5,):
            is_current = self.format == "oa" and self.version < (6,)
            mode = "NONE" if is_current else _COMPATIBILITY_MODES.get(self.format, "NONE")
            configuration["storage_compatibility_mode"] = mode
            configuration["sstable"] = {"selected_format": "bti" if self.format in _BTI else "big"}
        # Cassandra refuses a setting that it does not know, and an upgrade keeps the settings.
        unknown = [name for name, since in _SETTINGS_SINCE.items() if self.version < since]
        return configuration | {k: v for k, v in self._settings.items() if k not in unknown}

    def _start(self, release: str, format: Format, uuid_names: bool, clock: int) -> None:
        self.release, self.format = release, format
        self.home.mkdir(parents=True, exist_ok=True)
        configuration = self.home / "cassandra.yaml"
        configuration.write_text(json.dumps(self._configuration(uuid_names)))
        properties = {
            "cassandra.config": configuration.as_uri(),
            "cassandra.storagedir": self.home,
            "cassandra-foreground": "true",
            "cassandra.skip_wait_for_gossip_to_settle": 0,
            "cassandra.ring_delay_ms": 0,
            "cassandra.shutdown_announce_in_ms": 0,
            "cassandra.unsafesystem": "true",
            "cassandra.test.flush_local_schema_changes": "false",
            "oracle.clock": clock,
            "user.language": "en",
            "user.timezone": "UTC",
            "file.encoding": "UTF-8",
        }
        if self.version >= (4, 1):  # Before that, the property means another clock.
            properties["cassandra.clock"] = "saiplan.oracle.TestClock"
        options = [f"-D{name}={value}" for name, value in properties.items()] + self._jvm_options
        with open(self.home / "node.log", "ab") as log:
            self._process = subprocess.Popen(
                jvm.driver_command(release, options),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.home,
            )
        self.cql(
            f"CREATE KEYSPACE IF NOT EXISTS {KEYSPACE} WITH durable_writes = false AND "
            "replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
        )

    def stop(self, drain: bool = False) -> None:
        """Without `drain`, the node's data cannot be started again."""
        if drain:
            self.call("drain")
        self._process.communicate()

    def restart(
        self, release: str | None = None, format: Format | None = None, *, uuid_names: bool = False
    ) -> None:
        """Starts another release or format on the same data. The clock goes on."""
        clock = self.advance(60)
        self.stop(drain=True)
        earlier = self.version
        self._start(release or self.release, format or self.format, uuid_names, clock + 60)
        if earlier < (6,) <= self.version:
            self.call("initialize_cms")

    def call(self, command: str, **arguments: Any) -> Any:
        request = {"command": command, "keyspace": KEYSPACE, **arguments}
        return jvm.call(self._process, self.home / "node.log", **request)

    # Writing.

    def advance(self, seconds: int = 0) -> int:
        """Moves the clock ahead, and returns its time."""
        return int(self.call("clock", seconds=seconds))

    def cql(self, statements: str | Iterable[str], now: int | None = None) -> list[list[Any]]:
        """Runs statements, at the time `now` if given. Returns the last one's serialized rows."""
        batch = [statements] if isinstance(statements, str) else list(statements)
        return _from_hex(self.call("cql", statements=batch, now=now))

    def create_table(self, table: str, definition: str, *options: str) -> None:
        """The table is compacted only on request."""
        every = " AND ".join([*options, KEEP_SSTABLES])
        self.cql(f"CREATE TABLE {KEYSPACE}.{table} ({definition}) WITH {every}")

    def create_index(self, table: str, target: str, **options: str) -> str:
        """Builds an SAI index on a column or on keys(c) and the like, and returns its name."""
        name = table + "_" + re.sub(r"\W+", "_", target).strip("_").lower()
        suffix = f" WITH OPTIONS = {options}" if options else ""
        self.cql(f"CREATE CUSTOM INDEX {name} ON {KEYSPACE}.{table} ({target}) USING 'sai'{suffix}")
        self.await_indexes(table)
        return name

    def await_indexes(self, table: str) -> None:
        self.call("await_indexes", table=table)

    def create_legacy_index(self, table: str, column: str) -> None:
        name = f"{table}_{column}"
        self.cql(f"CREATE INDEX {name} ON {KEYSPACE}.{table} ({column})")
        self._await_row(f"system.\"IndexInfo\" WHERE table_name = '{KEYSPACE}'", "index_name", name)

    def create_view(self, view: str, select: str, *options: str) -> None:
        """`select` runs from SELECT to the primary key. Waits until the view is built."""
        every = " AND ".join([*options, KEEP_SSTABLES])
        self.cql(f"CREATE MATERIALIZED VIEW {KEYSPACE}.{view} AS {select} WITH {every}")
        self._await_row(f"system.built_views WHERE keyspace_name = '{KEYSPACE}'", "view_name", view)

    def _await_row(self, source: str, column: str, name: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while [name.encode()] not in self.cql(f"SELECT {column} FROM {source}"):
            assert time.monotonic() < deadline, f"{name} is not built"
            time.sleep(0.01)

    def count_as(self, replica: int) -> None:
        """Later increments go to the counter shard of that replica, as if it had led them."""
        self.call("counter_id", number=replica)

    def train_dictionary(self, table: str) -> None:
        """Later SSTables use a Zstd dictionary that is trained on the present ones."""
        self.call("train", table=table)

    def rebuild_index(self, table: str, index: str) -> None:
        self.call("rebuild", table=table, index=index)

    def select_format(self, format: Format) -> None:
        """Switches between BIG and BTI while the node runs; to or from nb it restarts."""
        if format == self.format:
            return
        if "nb" in (format, self.format):
            self.restart(format=format)
        else:
            self.call("select_format", format="bti" if format in _BTI else "big")
            self.format = format

    def flush(self, table: str) -> None:
        self.call("flush", table=table)

    def compact(self, table: str) -> None:
        self.call("compact", table=table)

    @contextmanager
    def small_segments(self, rows: int) -> Iterator[None]:
        """Compactions and index builds within it start a new SAI segment after so many rows."""
        self.call("segment_rows", rows=rows)
        try:
            yield
        finally:
            self.call("segment_rows", rows=0)

    def snapshot(self, table: str, copy_to: Path | None = None, tag: str | None = None) -> Path:
        """Flushes, takes a snapshot, and returns its folder or that of the copy."""
        tag = tag or uuid.uuid4().hex
        self.call("snapshot", table=table, tag=tag)
        (folder,) = self.home.glob(f"data/{KEYSPACE}/{table}-*/snapshots/{tag}")
        return shutil.copytree(folder, copy_to) if copy_to else folder

    def data_files(self, table: str) -> list[str]:
        """The names of those in the table's live folder."""
        return sorted(p.name for p in self.home.glob(f"data/{KEYSPACE}/{table}-*/*-Data.db"))

    # True answers.

    def describe(self, table: str) -> Table:
        # In early releases of 3.0, SELECT JSON of a list spoils the memtable that holds it.
        def select(columns: str, source: str, where: str = "") -> list[dict[str, Any]]:
            query = f"SELECT {columns} FROM system_schema.{source}"
            rows = self.cql(f"{query} WHERE keyspace_name = '{KEYSPACE}' {where}")
            names = columns.split(", ")
            types = [parse_type(_SCHEMA_TYPES.get(name, "text"), {}) for name in names]
            return [dict(zip(names, map(decode, types, row), strict=True)) for row in rows]

        of_table = f"AND table_name = '{table}'"
        found = select("column_name, type, kind, position, clustering_order", "columns", of_table)
        by_name = {
            c["column_name"]: Column(
                c["column_name"], c["type"], c["kind"], c["clustering_order"] == "desc"
            )
            for c in found
        }
        keys = sorted(
            (c for c in found if c["position"] >= 0),
            key=lambda c: (_ROLES.index(c["kind"]), c["position"]),
        )
        columns = [by_name.pop(c["column_name"]) for c in keys]
        user_types = {
            t["type_name"]: list(zip(t["field_names"], t["field_types"], strict=True))
            for t in select("type_name, field_names, field_types", "types")
        }
        columns += sorted(by_name.values(), key=lambda c: (_ROLES.index(c.role), c.name.encode()))
        # A compact table has hidden columns, and may store its regular ones as static ones.
        shown = self.call("columns", table=table) if columns else []
        if not any(c.role == "clustering" and c.name in shown for c in columns):
            columns = [replace(c, role="regular") if c.role == "static" else c for c in columns]
        return Table(table, [c for c in columns if c.name in shown], user_types)

    def rows(self, table: str, now: int | None = None, where: str = "") -> list[Row]:
        """What SELECT gives at the time `now`, in token and clustering order."""
        now = self.advance() if now is None else now
        suffix = f" WHERE {where}" if where else ""
        described = self.describe(table)
        values, as_json = described.selects()
        found = self.cql(values + suffix, now)
        if described.unprintable:
            return _rows(described, found, self._json_by_column(described, found, suffix, now))
        return _rows(described, found, self.cql(as_json + suffix, now))

    def unprinted_rows(self, table: str, now: int) -> list[Row]:
        """Like `rows`, with no JSON. Old releases print some values otherwise, or not at all."""
        found = self.cql(self.describe(table).selects()[0], now)
        return [
            Row(int.from_bytes(token, signed=True), tuple(cells), "") for token, *cells in found
        ]

    def printed(self, table: Table, rows: Sequence[Row]) -> list[Row]:
        """Gives rows of any release the JSON of this one, which must be 5.0 or later."""
        texts: list[dict[bytes | None, str]] = []
        for n, column in enumerate(table.columns):
            values = list({value for row in rows if (value := row.values[n]) is not None})
            hexes = [value.hex() for value in values]
            reply = self.call("json", type=column.type, values=hexes) if values else []
            texts.append({None: "null", **dict(zip(values, reply, strict=True))})

        def as_json(row: Row) -> str:
            cells = zip(table.columns, texts, row.values, strict=True)
            entries = ", ".join(f'"{column.name}": {text[value]}' for column, text, value in cells)
            return exact_json(table, row.values, f"{{{entries}}}")

        return [row._replace(json=as_json(row)) for row in rows]

    def _json_by_column(
        self, table: Table, values: list[list[Any]], suffix: str, now: int
    ) -> list[list[bytes]]:
        """Stands in for a SELECT JSON that would throw. Unprintable values are given as blobs."""
        entries = []
        for n, (name, type) in enumerate(table.types.items(), start=1):
            if name in table.unprintable:
                decoded = (decode(type, row[n]) for row in values)
                texts = [json.dumps(v, default=lambda blob: f"0x{blob.hex()}") for v in decoded]
            else:
                select = f"SELECT toJson({quote_name(name)}) FROM {KEYSPACE}.{table.name}{suffix}"
                texts = [text.decode() for (text,) in self.cql(select, now)]
            entries.append([f'"{name}": {text}' for text in texts])
        return [[f"{{{', '.join(row)}}}".encode()] for row in zip(*entries, strict=True)]

    def record(self, table: str, copy_to: Path | None = None) -> Truth:
        """Takes a snapshot, with the true answers for it."""
        folder = self.snapshot(table, copy_to)
        now = self.time_of(folder)
        rows = self.rows(table, now)
        is_newest = self.release == jvm.NEWEST
        partitions = self.partitions(table, folder) if is_newest else self.live_partitions(table)
        return Truth(folder, self.describe(table), now, rows, partitions)

    def time_of(self, snapshot: Path) -> int:
        """The time of a snapshot that was just taken. Manifests before 4.1 do not give it."""
        return self.advance() if self.version < (4, 1) else snapshot_time(snapshot)

    def live_partitions(self, table: str) -> dict[str, list[Partition]]:
        """Like `partitions`, for the SSTables in the table's own folder, on any release."""
        files = self.call("live_keys", table=table)
        return {name: _partitions(files[name]) for name in sorted(files)}

    def partitions(self, table: str, folder: Path) -> dict[str, list[Partition]]:
        return {path.name: self.keys(table, path) for path in sorted(folder.glob("*-Data.db"))}

    def load_schema(self, snapshot: Path) -> str:
        """Creates a snapshot's table, without indexes, unless it exists. Returns its name."""
        text = (snapshot / "schema.cql").read_text()
        match = re.search(r"CREATE TABLE IF NOT EXISTS \w+\.(\w+)", text)
        assert match, text
        if not self.describe(match[1]).columns:
            self.cql(s for s in text.split(";\n") if s.strip() and "INDEX IF NOT EXISTS" not in s)
        return match[1]

    def keys(self, table: str, data_file: Path) -> list[Partition]:
        """What keyReader() gives for an SSTable in any folder. Needs the newest release."""
        return _partitions(self.call("keys", table=table, file=str(data_file.resolve())))

    def scan(self, table: str, files: Mapping[Path, ByteRanges | None], now: int) -> list[Row]:
        """Merges byte ranges (None: all) of Data.db files with Cassandra's scanner.

        Needs the newest release.
        """
        described = self.describe(table)
        values, as_json = (self.select(table, text, files, now) for text in described.selects())
        return _rows(described, values, as_json)

    def select(
        self, table: str, select: str, files: Mapping[Path, ByteRanges | None], now: int
    ) -> list[list[Any]]:
        """Like `scan`, for any SELECT with no WHERE; returns serialized rows."""
        named = {str(path.resolve()): ranges for path, ranges in files.items()}
        return _from_hex(self.call("scan", table=table, files=named, now=now, select=select))

    def placement(
        self, nodes: Sequence[Mapping[str, Any]], replication: Mapping[str, Any]
    ) -> dict[int, list[str]]:
        """Maps each token to the names of the replicas of the range that ends there.

        A node has a name, datacenter, rack and tokens. `replication` is as in CREATE KEYSPACE.
        """
        reply = self.call("placement", nodes=nodes, replication=replication)
        return dict(sorted((int(token), names) for token, names in reply.items()))


def _partitions(reply: Mapping[str, Any]) -> list[Partition]:
    ends = [start for _, start, _ in reply["partitions"][1:]] + [reply["length"]]
    return [
        Partition(token, start, end, bytes.fromhex(key))
        for (token, start, key), end in zip(reply["partitions"], ends, strict=True)
    ]


def _from_hex(rows: list[list[str | None]]) -> list[list[Any]]:
    return [[None if value is None else bytes.fromhex(value) for value in row] for row in rows]


def _rows(table: Table, values: list[list[Any]], as_json: list[list[Any]]) -> list[Row]:
    return [
        Row(
            int.from_bytes(token, signed=True),
            tuple(cells),
            exact_json(table, cells, text.decode()),
        )
        for (token, *cells), (text,) in zip(values, as_json, strict=True)
    ]
