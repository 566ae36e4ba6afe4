"""The data directories of a real node that has several keyspaces, and a history."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from oracle.node import KEEP_SSTABLES, Node
from sources.sidecar import Sidecar, SidecarNode

TABLES = {
    '"Archive"."Old"': "k int PRIMARY KEY, v text",
    "hr.salaries": "k int PRIMARY KEY, v text",
    'shop."Orders"': "k int PRIMARY KEY, v text",
    "shop.empty": "k int PRIMARY KEY, v text",
    "shop.orders": "k int PRIMARY KEY, customer int, v text",
    "shop.remade": "k int PRIMARY KEY, v text",
    "shop.visits": "k int PRIMARY KEY, n counter",
}
VIEW = "shop.by_customer"
NAMES = sorted([*TABLES, VIEW], key=lambda name: name.replace('"', ""))


def exact(name: str) -> tuple[str, str]:
    """The keyspace and the table, with no quotes."""
    keyspace, table = name.replace('"', "").split(".")
    return keyspace, table


@dataclass
class Estate:
    """`monday` and `tuesday` are snapshots of every table, and `afternoon`, the newest, of one.

    Between the first two, shop.remade was dropped and made again.
    """

    directories: list[Path]
    rows: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # By snapshot and table.

    def sources(self, snapshot: str = "") -> list[str]:
        return [f"{d}?snapshot={snapshot}" if snapshot else str(d) for d in self.directories]

    def folders(self, name: str, snapshot: str) -> list[Path]:
        pattern = "{}/{}-*/snapshots/".format(*exact(name)) + snapshot
        return [folder for data in self.directories for folder in data.glob(pattern)]

    def copy(self, target: Path) -> Self:
        """Of hard links, so replace a file in place of changing it."""
        copies = [target / data.name for data in self.directories]
        for data, copy in zip(self.directories, copies, strict=True):
            ignore = shutil.ignore_patterns("system*")
            shutil.copytree(data, copy, copy_function=os.link, ignore=ignore)
        return type(self)(copies, self.rows)

    def sidecar(self, snapshot: str, home: Path) -> Sidecar:
        """Of one node, whose live tables are as in that snapshot."""
        first, *others = lives = [home / "live" / name for name in self.rows[snapshot]]
        for live in lives:
            for folder in self.folders(live.name, snapshot):
                shutil.copytree(folder, live, dirs_exist_ok=True)
        sidecar = Sidecar(home / "nodes", [SidecarNode("127.0.0.1", first)])
        for live in others:
            sidecar.add_table(live)
        return sidecar


def create(node: Node) -> None:
    replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
    for keyspace in sorted({name.split(".")[0] for name in TABLES}):
        node.cql(f"CREATE KEYSPACE {keyspace} WITH replication = {replication}")
    node.cql(f"CREATE TABLE {t} ({columns}) WITH {KEEP_SSTABLES}" for t, columns in TABLES.items())
    node.cql(
        f"CREATE MATERIALIZED VIEW {VIEW} AS SELECT * FROM shop.orders "
        "WHERE customer IS NOT NULL AND k IS NOT NULL PRIMARY KEY (customer, k)"
    )


def write(node: Node, day: str, keys: range) -> None:
    node.advance(3600)
    for name in TABLES.keys() - {"shop.empty", "shop.visits"}:
        node.cql(f"INSERT INTO {name} (k, v) VALUES ({k}, '{name} on {day}')" for k in keys)
    node.cql(f"UPDATE shop.orders SET customer = {(k + len(day)) % 3} WHERE k = {k}" for k in keys)
    node.cql(f"UPDATE shop.visits SET n = n + {k} WHERE k = {k}" for k in keys)


def remake(node: Node) -> None:
    node.cql(["DROP TABLE shop.remade", f"CREATE TABLE shop.remade ({TABLES['shop.remade']})"])


def select(node: Node, names: Iterable[str]) -> dict[str, list[str]]:
    return {n: [text.decode() for (text,) in node.cql(f"SELECT JSON * FROM {n}")] for n in names}


def make(home: Path, release: str, directories: int) -> Estate:
    estate = Estate([home / f"data{n}" for n in range(directories)])
    settings = {"data_file_directories": [*map(str, estate.directories)]}
    with Node(home, release, settings=settings) as node:

        def take_snapshot(tag: str, names: list[str]) -> None:
            for keyspace, table in map(exact, names):
                node.call("snapshot", keyspace=keyspace, table=table, tag=tag)
            estate.rows[tag] = select(node, names)

        create(node)
        write(node, "monday", range(20))
        take_snapshot("monday", NAMES)
        remake(node)
        write(node, "tuesday", range(10, 40))
        take_snapshot("tuesday", NAMES)
        node.call("snapshot", keyspace="system_schema", table="tables", tag="tuesday")
        write(node, "afternoon", range(35, 50))
        take_snapshot("afternoon", ["shop.orders"])
    return estate
