"""The benchmark's tables, which Cassandra writes once and which are kept between runs."""

import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from hashlib import md5
from pathlib import Path
from uuid import UUID

from harness.replicas import link_sstables
from oracle.node import Format, Node

FULL_JVM = ("-Xms2g", "-Xmx8g", "-XX:+UseParallelGC")
ROOT = Path(os.environ.get("SAIPLAN_BENCH_DIR", Path(__file__).parents[2] / "build/bench-data"))

_INDEXED = ("account", "age", "city", "gender")
_ORDERS_COLUMNS = (
    "id uuid, placed timestamp, account int, age int, city text, gender text, coupon text, "
    "status text, total decimal, quantity int, gift boolean, shipped timestamp, note text, "
    "attributes map<text, text>, tags set<text>, address frozen<address>, PRIMARY KEY (id, placed)"
)
USER_TYPES = {"address": [("street", "text"), ("zip", "int"), ("country", "text")]}
_ORDERS_TTL = 10 * 365 * 86_400


@dataclass(frozen=True)
class Shape:
    format: Format = "oa"
    rows: int = 4_000_000
    rows_per_partition: int = 1
    sstables: int = 5
    overwritten: float = 0.1  # The share of rows that are written again in a later SSTable.
    skewed: bool = False
    key_bytes: int = 8  # More makes the key a text.
    codec: str | None = "LZ4"
    replicas: int = 1
    flushed: bool = False  # Each SSTable comes from a memtable.
    orders: bool = False  # Shaped like production; see Orders in BenchTable.java.


_WIDE = Shape(rows_per_partition=400)
_ORDERS = Shape(rows=1_500_000, rows_per_partition=20, overwritten=0.15, orders=True)
USUAL = {
    "narrow_big": Shape(),
    "narrow_bti": Shape(format="da"),
    "wide_big": _WIDE,
    "wide_bti": replace(_WIDE, format="da"),
    "orders_big": _ORDERS,
    "orders_bti": replace(_ORDERS, format="da"),
}
SHAPES = USUAL | {
    "small_narrow": Shape(format="nb", rows=400_000),
    "small_wide": replace(_WIDE, format="nb", rows=400_000),
    "rows_40m": Shape(rows=40_000_000),
    "sstables_50": Shape(sstables=50),
    "sstables_500": Shape(sstables=500),
    "flushes_500": Shape(rows=1_000_000, sstables=500, flushed=True),
    "one_partition": Shape(rows=11_000_000, rows_per_partition=11_000_000),
    "skewed": Shape(skewed=True),
    "long_keys": Shape(key_bytes=100),
    "overwrites": Shape(overwritten=0.9),
    "zstd": Shape(codec="Zstd"),
    "snappy": Shape(codec="Snappy"),
    "deflate": Shape(codec="Deflate"),
    "uncompressed": Shape(codec=None),
    "replicas": Shape(replicas=3),
}
SHAPES |= {f"{name}_tenth": replace(shape, rows=shape.rows // 10) for name, shape in USUAL.items()}

Test = tuple[str, str, int | str]  # Column, operator, value.


def filters(seed: int) -> list[list[Test]]:
    """Ten conjunctions. On uniform values they match the shares of rows given beside them."""
    generator = random.Random(seed)

    def accounts(count: int) -> list[Test]:
        start = generator.randrange(100_000 - count)
        return [("account", ">=", start), ("account", "<", start + count)]

    def city() -> Test:
        return ("city", "=", f"city{generator.randrange(1000):03}")

    return [
        [("account", "=", generator.randrange(100_000))],  # 0.001%
        [city(), ("age", ">", 95)],  # 0.005%
        accounts(10),  # 0.01%
        [city()],  # 0.1%
        [*accounts(1000), ("gender", "=", "female")],  # 0.5%
        [("age", "=", generator.randint(1, 100))],  # 1%
        [("age", "<=", 10), ("gender", "=", "male"), ("account", ">=", 40_000)],  # 3%
        accounts(5000),  # 5%
        [("age", ">", 80)],  # 20%
        [("age", ">", 30), ("gender", "=", "female")],  # 35%
    ]


def filter_text(tests: list[Test]) -> str:
    return " AND ".join(f"{column} {operator} {value!r}" for column, operator, value in tests)


@contextmanager
def cassandra(root: Path, format: Format = "oa") -> Iterator[Node]:
    """A node with a full JIT and stock row indexes, on the tables' file system."""
    with (
        tempfile.TemporaryDirectory(prefix="node-", dir=root) as home,
        Node(
            Path(home), format=format, settings={"column_index_size": None}, jvm_options=FULL_JVM
        ) as node,
    ):
        yield node


@dataclass(frozen=True)
class BenchTable:
    root: Path
    shape_name: str
    seed: int

    @property
    def shape(self) -> Shape:
        return SHAPES[self.shape_name]

    @property
    def name(self) -> str:
        return f"{self.shape_name}_{self.seed}"

    @property
    def folder(self) -> Path:
        return self.root / self.name

    @property
    def sources(self) -> list[Path]:
        """A snapshot for each replica."""
        count = self.shape.replicas
        return [self.folder] if count == 1 else [self.folder / f"node{n}" for n in range(count)]

    def key(self, number: int) -> str:
        """The key of a partition, as a filter gives it."""
        if self.shape.orders:
            return str(UUID(bytes=md5(f"{self.seed}/{number}".encode()).digest(), version=3))
        id = (self.seed << 32) + number
        return str(id) if self.shape.key_bytes == 8 else f"'{id:0{self.shape.key_bytes}}'"

    def _create(self, node: Node) -> Path:
        """Creates the empty table, and returns its live folder."""
        shape = self.shape
        wide = shape.rows_per_partition > 1
        codec = f"'class': '{shape.codec}Compressor'" if shape.codec else "'enabled': false"
        node.cql(f"DROP TABLE IF EXISTS ks.{self.name}")
        options = [f"compression = {{{codec}}}"]
        if shape.orders:
            for name, fields in USER_TYPES.items():
                listed = ", ".join(map(" ".join, fields))
                node.cql(f"CREATE TYPE IF NOT EXISTS ks.{name} ({listed})")
            columns = _ORDERS_COLUMNS
            options += [
                "CLUSTERING ORDER BY (placed DESC)",
                f"default_time_to_live = {_ORDERS_TTL}",
            ]
        else:
            columns = (
                f"id {'bigint' if shape.key_bytes == 8 else 'text'}, {'seq int, ' if wide else ''}"
                "account int, age int, city text, gender text, payload text, score double, "
                f"PRIMARY KEY (id{', seq' if wide else ''})"
            )
        node.create_table(self.name, columns, *options)
        for column in (*_INDEXED, "coupon") if shape.orders else _INDEXED:
            node.create_index(self.name, column)
        return node.snapshot(self.name).parents[1]

    def write(self, node: Node) -> None:
        node.select_format(self.shape.format)
        self._create(node)
        arguments = asdict(self.shape) | {"table": self.name, "seed": self.seed}
        written = [
            node.call("bench_write", replica=replica, **arguments)
            for replica in range(self.shape.replicas)
        ]
        snapshot = node.snapshot(self.name)
        staged = node.home / self.name
        for source, files in zip(self.sources, written, strict=True):
            names = [Path(file).name for file in files]
            link_sstables(snapshot, names, staged / source.relative_to(self.folder))
        staged.rename(self.folder)

    def load(self, node: Node) -> None:
        """Makes the SSTables of all replicas live on a node."""
        live = self._create(node)
        for component in self.folder.rglob("*-*-*-*"):
            os.link(component, live / component.name)
        node.call("bench_adopt", table=self.name, files=[str(f) for f in live.glob("*-*-Data.db")])


def write_missing(tables: list[BenchTable]) -> None:
    missing = [table for table in tables if not table.folder.exists()]
    # A node that has written a later format does not start again to write nb.
    for is_nb in (False, True):
        if not (group := [table for table in missing if (table.shape.format == "nb") == is_nb]):
            continue
        group[0].root.mkdir(parents=True, exist_ok=True)
        with cassandra(group[0].root, group[0].shape.format) as node:
            for table in group:
                print(f"writing {table.folder}", flush=True)
                table.write(node)
