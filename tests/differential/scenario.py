"""The life of one random table, all of it a function of a seed."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from differential.schema import Index, Schema
from differential.writes import SHORT_TTLS, Writer
from harness.replicas import link_sstables
from model.candidates import Stray, Version
from oracle.jvm import NEWEST
from oracle.node import Format, Node
from oracle.truth import Truth
from oracle.values import Type, decode, literal

Stage = tuple[str, Format]  # A release, and the format that it writes.

# A seed's remainder picks the release and format that its table starts on.
_ORIGINS: list[Stage] = [
    (NEWEST, "nb"),
    (NEWEST, "oa"),
    (NEWEST, "da"),
    ("5.0.4", "nb"),
    (NEWEST, "nb"),
    (NEWEST, "da"),
    ("5.0.0", "oa"),
    ("5.0.4", "da"),
    ("5.0.0", "nb"),
    ("4.1.10", "nb"),
]


class Scenario:
    """Call `begin` on the first release of `path`, `go_on` on each later one, then `finish`.

    Call `prepare_upgrade` before each upgrade.
    """

    kind = "plain"
    _writer_class = Writer

    def __init__(self, seed: int, folder: Path) -> None:
        self.seed = seed
        self.functions: dict[str, Type] = {}
        self.derived: dict[str, Type] = {}  # See Judge.
        self.truth: Truth
        self.replicas: list[Path] = []
        self.strays: list[Stray] = []
        self._table = f"t{seed}"
        self._folder = folder / self._table / "snapshot"
        self._random = random.Random(seed)
        self.path = self._choose_path()
        self._schema = self._make_schema()
        self._writer = self._writer_class(self._table, self._schema, self._random)
        release = self.path[0][0]
        for column in self._schema.clustering:
            if release == "5.0.0" and column.type.kind == "udt":
                column.descending = False  # That release takes no literal for it.
        self._is_upgraded = self._choose_upgrade()
        # Otherwise its indexes are as sound as those of a table in ordinary use.
        self.is_hazardous = release != NEWEST or self._random.random() < 0.5
        self._writer.writes_oversized = self.is_hazardous and self._random.random() < 0.3
        self._writer.writes_voids = release == NEWEST and self._random.random() < 0.3
        self._writer.writes_doomed = self.is_hazardous and self._random.random() < 0.25
        if self.kind != "plain":  # Their keys or their options forbid these.
            self._writer.writes_oversized = self._writer.writes_voids = False
            self._writer.writes_doomed = False
        self._unbuilt = list(self._schema.indexes)
        self._random.shuffle(self._unbuilt)
        self._built: dict[str, Index] = {}  # By name.
        self._dropped: list[Index] = []  # Until the upgrade is over.
        self._reindexed: set[str] = set()  # Data.db files whose rows a build has numbered again.

    def _choose_path(self) -> tuple[Stage, ...]:
        release, format = origin = _ORIGINS[self.seed % len(_ORIGINS)]
        return (origin,) if release == NEWEST else (origin, (NEWEST, format))

    def _choose_upgrade(self) -> bool:
        return len(self.path) > 1 and self._random.random() < 0.5

    def _make_schema(self) -> Schema:
        return Schema(self._random)

    @property
    def _read_table(self) -> str:
        """The table that the snapshot is of."""
        return self._table

    def _create(self, node: Node) -> None:
        node.cql("CREATE TYPE IF NOT EXISTS ks.pair (x int, label text)")
        node.create_table(self._table, self._schema.definition(), *self._schema.options())

    def begin(self, node: Node) -> None:
        self._create(node)
        if self._writer.writes_doomed:
            node.cql(f"ALTER TABLE ks.{self._table} ADD doomed int")
        count = len(self._unbuilt)
        self._build(node, self._random.randint(0, count) if self.is_hazardous else count)
        self._live(node, self._random.randint(1, 5))
        if not self._is_upgraded:
            self._record(node)

    def prepare_upgrade(self, node: Node) -> None:
        """Drops the indexes that a later release cannot start on: see `hazards.descending_bigint`.

        A table that is not upgraded has its snapshot by now, with those files in it.
        """
        if node.release not in ("5.0.0", "5.0.1", "5.0.2"):
            return
        fatal = [c.name for c in self._schema.clustering if c.descending and c.cql == "bigint"]
        for name, index in self._built.items():
            if index.target in fatal:
                node.cql(f"DROP INDEX ks.{name}")
                self._dropped.append(index)

    def go_on(self, node: Node) -> None:
        if self._is_upgraded:
            for index in self._dropped:
                self._create_index(node, index)
            node.advance(2 * max(SHORT_TTLS))  # Whatever other tables did to the clock.
            self._live(node, self._random.randint(0, 2))
            self._build(node, len(self._unbuilt))

    def finish(self, node: Node) -> None:
        if self._is_upgraded:
            self._record(node)
        self.truth.partitions = node.partitions(self._table, self._folder)
        self._examine(node)

    def _examine(self, node: Node) -> None:
        if not all(row.json for row in self.truth.rows):
            self.truth.rows = node.printed(self.truth.table, self.truth.rows)
        self.strays = [
            stray for name in self.truth.partitions for stray in self._strays(node, name)
        ]
        index_files = sorted(self._folder.glob("*-SAI+*"))
        if self.is_hazardous and index_files and self._random.random() < 0.3:
            self._spoil(self._random.choice(index_files))
        self._share_out()

    def _share_out(self) -> None:
        files = list(self.truth.partitions)
        if len(files) > 1 and self._random.random() < 0.25:  # Replicas that missed most writes.
            count = min(len(files), 3)
            self.replicas = [self._folder.with_name(f"node{n}") for n in range(count)]
            for n, replica in enumerate(self.replicas):
                link_sstables(self._folder, files[n::count], replica)

    def versions(self) -> list[Version]:
        key = self._schema.key

        def spell(values: list[Any]) -> str:
            return ", ".join(map(literal, (column.type for column in key), values))

        tokens = {
            spell(
                [decode(c.type, part) for c, part in zip(key, _split(p.key, len(key)), strict=True)]
            ): p.token
            for partitions in self.truth.partitions.values()
            for p in partitions
        }
        keyed = ((spell([cells[c.name] for c in key]), cells) for cells in self._writer.history)
        return [Version(tokens[text], cells) for text, cells in keyed if text in tokens]

    def _strays(self, node: Node, data_file: str) -> Iterator[Stray]:
        """Drift runs to an SSTable's end. It loses no row if each value that it moved has expired.

        Such an index is still believed, and its last postings name the wrong rows.
        """
        if data_file not in self._reindexed:
            return
        table = self.truth.table
        tokens = frozenset(p.token for p in self.truth.partitions[data_file])
        stored, live = (
            node.scan(self._table, {self._folder / data_file: None}, now)
            for now in (1, self.truth.now)
        )
        for n, column in enumerate(table.columns):
            by_row = column.role in ("clustering", "regular")
            key = len(table.names("partition_key", *["clustering"] * by_row))
            kept = {(row.values[:key], row.values[n]) for row in live}
            for row in reversed([row for row in stored if row.values[n] is not None]):
                if (row.values[:key], row.values[n]) in kept:
                    break
                if (value := table.typed(row)[column.name]) is not None:
                    yield Stray(column.name, value, tokens)

    def _spoil(self, path: Path) -> None:
        stored = bytearray(path.read_bytes())
        path.unlink()
        if stored and self._random.random() < 0.5:
            stored[len(stored) // 2] ^= 0x10
            path.write_bytes(stored)

    def _build(self, node: Node, count: int) -> None:
        if node.version < (5,):
            return
        for index in self._unbuilt[:count]:
            self._create_index(node, index)
        del self._unbuilt[:count]

    def _create_index(self, node: Node, index: Index) -> None:
        self._built[node.create_index(self._table, index.target, **index.options)] = index
        self._reindexed.update(node.data_files(self._table))

    def _live(self, node: Node, flushes: int) -> None:
        for _ in range(flushes):
            count = self._random.choice((3, 30, 60, 120)) * (3 if self._schema.is_wide else 1)
            self._write(node, count)
            self._maybe_wait(node)
            node.flush(self._table)
            self._maybe_wait(node)
            self._maintain(node)

    def _write(self, node: Node, count: int) -> None:
        node.cql([self._writer.statement() for _ in range(count)], node.advance())

    def _maintain(self, node: Node) -> None:
        if node.version < (5,):
            return
        with node.small_segments(self._random.choice((0, 7, 40))):
            roll = self._random.random()
            if roll < 0.2:
                self._compact(node)
            elif roll < 0.5:
                self._build(node, 1)
            elif roll < 0.65 and self.is_hazardous and self._built:
                node.rebuild_index(self._table, self._random.choice(list(self._built)))
                self._reindexed.update(node.data_files(self._table))

    def _maybe_wait(self, node: Node) -> None:
        node.advance(self._random.choice((0, 0, 1000)))

    def _compact(self, node: Node) -> None:
        """Of all earlier cells, only the survivors can be in an index now."""
        node.compact(self._table)
        table = node.describe(self._table)
        keys = table.names("partition_key", "clustering")
        history = [{name: cells.get(name) for name in keys} for cells in self._writer.history]
        survivors = node.unprinted_rows(self._table, now=1)
        self._writer.history = history + [table.typed(row) for row in survivors]

    def _record(self, node: Node) -> None:
        if self._writer.writes_doomed:
            node.cql(f"ALTER TABLE ks.{self._table} DROP doomed")
        self._build(node, len(self._unbuilt))
        name = self._read_table
        node.snapshot(name, self._folder)
        now = node.time_of(self._folder) + self._random.choice((0, 0, 0, 1000))
        # Read as of a time before a view withdrew a row, Cassandra shows that row again.
        if self.is_hazardous and self._random.random() < 0.2 and self.kind != "view":
            now -= 2200
        table = node.describe(name)
        rows = node.rows(name, now) if node.version >= (5,) else node.unprinted_rows(name, now)
        self.truth = Truth(self._folder, table, now, rows, {})
        for column in self._schema.having("static", "regular"):
            if column.cql == "counter" or column.name not in table.names("static", "regular"):
                continue
            if not column.type.parts:
                self.functions[f"writetime({column.name})"] = Type("bigint")
                self.functions[f"ttl({column.name})"] = Type("int")
            if node.version >= (5,):
                self.derived[f"maxwritetime({column.name})"] = Type("bigint")
        functions = self.functions | self.derived
        # Cassandra omits a partition whose only cells are static ones that were not selected.
        found = node.cql(f"SELECT {', '.join([*functions, *table.types])} FROM ks.{name}", now)
        for typed, row in zip(self.truth.typed_rows, found, strict=True):
            for (function, type), value in zip(functions.items(), row, strict=False):
                typed[function] = decode(type, value)
            # 3.0.14 gives a null cell the times of the cell in the row before.
            for cell, value in zip(table.types, row[len(functions) :], strict=True):
                if value is None and node.version <= (3, 0, 14):
                    typed |= dict.fromkeys([f"writetime({cell})", f"ttl({cell})"])


def _split(key: bytes, count: int) -> list[bytes]:
    """Each part of a composite key has its length before it, and a zero after."""
    if count == 1:
        return [key]
    parts = []
    while key:
        end = 2 + int.from_bytes(key[:2])
        parts.append(key[2:end])
        key = key[end + 1 :]
    return parts
