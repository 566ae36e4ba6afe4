"""The scenarios of seeds from SECOND_SERIES on: every release, and every kind of table.

The last digit of such a seed picks the release that its table begins on. The one before picks the
kind: 0 and 1 are plain, 2 counters, 3 a view and 4 compact. 5 to 9 are the same, but upgraded.
"""

import re
import shutil
from pathlib import Path

from differential import kinds
from differential.scenario import Scenario, Stage
from differential.schema import Schema
from differential.writes import SHORT_TTLS
from harness.replicas import link_sstables
from oracle.jvm import NEWEST, V3_0, V3_11, V4_0, V6_0, version
from oracle.node import Node

SECOND_SERIES = 1_000_000

_FROM_4_0: tuple[Stage, ...] = ((V4_0, "nb"), (NEWEST, "oa"))
_PATHS: list[tuple[Stage, ...]] = [
    ((V3_11, "me"), *_FROM_4_0),
    ((V6_0, "pa"),),
    _FROM_4_0,
    ((V3_0, "me"), *_FROM_4_0),
    ((V6_0, "ea"),),
    (("3.0.14", "mc"), (V3_11, "me"), *_FROM_4_0),
    ((V3_11, "me"), *_FROM_4_0),
    ((NEWEST, "da"), (V6_0, "ea")),
    _FROM_4_0,
    ((NEWEST, "nb"), (V6_0, "pa")),
]


class PlainScenario(Scenario):
    """Writes on each release of its path up to a random one, which takes the snapshot."""

    _schema_class = Schema

    def __init__(self, seed: int, folder: Path) -> None:
        super().__init__(seed, folder)
        stages = self.path[1:] if self._is_upgraded else self.path[:1]
        self._last_release = self._random.choice(stages)[0]
        self._is_recorded = False

    def _choose_path(self) -> tuple[Stage, ...]:
        return _PATHS[self.seed % len(_PATHS)]

    def _choose_upgrade(self) -> bool:
        return len(self.path) > 1 and self.seed % 100 >= 50

    def _make_schema(self) -> Schema:
        schema = self._schema_class(self._random, version(self.path[0][0]))
        if self.kind != "plain":
            schema.indexes = []
        return schema

    def begin(self, node: Node) -> None:
        super().begin(node)
        self._is_recorded = not self._is_upgraded

    def go_on(self, node: Node) -> None:
        if self._is_recorded:
            return
        node.advance(2 * max(SHORT_TTLS))
        # At least one SSTable shows which release's rules settle ties.
        self._live(node, self._random.randint(1, 2))
        self._build(node, len(self._unbuilt))
        if node.release == self._last_release != self.path[-1][0]:
            self._record(node)
            self._is_recorded = True

    def finish(self, node: Node) -> None:
        if not self._is_recorded:
            self._record(node)
        self._examine(node)

    def _maintain(self, node: Node) -> None:
        if node.version >= (5,):
            super()._maintain(node)
        elif self._random.random() < 0.2:
            self._compact(node)

    def _record(self, node: Node) -> None:
        super()._record(node)
        self.truth.partitions = node.live_partitions(self._read_table)


class CounterScenario(PlainScenario):
    """Three replicas lead its increments by turns. Each has every SSTable with a chance of half."""

    kind = "counter"
    _schema_class = kinds.CounterSchema
    _writer_class = kinds.CounterWriter

    def _write(self, node: Node, count: int) -> None:
        for _ in range(self._random.randint(1, 3)):
            node.count_as(self._random.randint(1, 3))
            super()._write(node, count)

    def _share_out(self) -> None:
        files = list(self.truth.partitions)
        if len(files) < 2:
            return
        count = min(len(files), 3)
        self.replicas = [self._folder.with_name(f"node{n}") for n in range(count)]
        for n, replica in enumerate(self.replicas):
            held = [f for f in files if f in files[n::count] or self._random.random() < 0.5]
            link_sstables(self._folder, held, replica)
            # Snapshots of the same moment that share files would be refused as copies of one.
            manifest = replica / "manifest.json"
            manifest.write_text(re.sub(r"(\.\d+)?Z", f".00{n}Z", manifest.read_text()))


class CompactScenario(PlainScenario):
    kind = "compact"
    _schema_class = kinds.CompactSchema
    _writer_class = kinds.CompactWriter

    def _record(self, node: Node) -> None:
        if self._random.random() < 0.3 and node.version >= (3, 0, 16):
            node.cql(f"ALTER TABLE ks.{self._table} DROP COMPACT STORAGE")
            self._live(node, self._random.randint(0, 1))
        super()._record(node)


class ViewScenario(PlainScenario):
    kind = "view"
    _schema_class = kinds.BaseSchema

    @property
    def _read_table(self) -> str:
        return f"{self._table}_view"

    def _create(self, node: Node) -> None:
        super()._create(node)
        assert isinstance(self._schema, kinds.BaseSchema)
        select, options = self._schema.view(self._table, self._random)
        node.create_view(self._read_table, select, *options)

    def _write(self, node: Node, count: int) -> None:
        super()._write(node, max(count, 30))  # Fewer may leave the view with no SSTable.
        node.flush(self._read_table)

    def _compact(self, node: Node) -> None:
        node.compact(self._read_table)

    def _record(self, node: Node) -> None:
        """Lays the copy out as a keyspace's folder, since a view needs its base table's schema."""
        keyspace = self._folder.with_name("ks")

        def copy_of(table: str) -> Path:
            (live,) = node.home.glob(f"data/ks/{table}-*")
            return keyspace / live.name / "snapshots" / "both"

        self._folder = copy_of(self._read_table)
        super()._record(node)
        self._base = node.snapshot(self._table, copy_of(self._table))

    def _share_out(self) -> None:
        super()._share_out()
        for replica in self.replicas:
            shutil.copytree(self._base, self._base.with_name(replica.name))


_KINDS = (PlainScenario, PlainScenario, CounterScenario, ViewScenario, CompactScenario)


def scenario_of(seed: int, folder: Path) -> Scenario:
    if seed < SECOND_SERIES:
        return Scenario(seed, folder)
    return _KINDS[seed // len(_PATHS) % len(_KINDS)](seed, folder)


def both_series(count: int) -> list[int]:
    """So many seeds of the first series, and half as many of the second."""
    return [*range(count), *range(SECOND_SERIES, SECOND_SERIES + count // 2)]
