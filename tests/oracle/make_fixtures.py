"""Remakes the committed fixtures: `python -m oracle.make_fixtures [--into DIR] [GROUP...]`."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.replicas import link_sstables
from oracle import hazards, kinds, recipes, releases
from oracle.jvm import NEWEST, V3_11, V4_0, V6_0
from oracle.node import Node
from oracle.truth import FIXTURES, Truth

Recipe = Callable[[Node, str], None]

# A flush then uses the table's own codec.
_SETTINGS = {"flush_compression": "table"}
_DROPPABLE = {"enable_drop_compact_storage": True}


class Workshop:
    """Keeps snapshots, each with its truth."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def place(self, name: str) -> Path:
        """Clears the way for a fixture, and returns its folder."""
        folder = self._folder / name
        for old in (folder, folder.with_name(folder.name + ".truth")):
            shutil.rmtree(old, ignore_errors=True)
        return folder

    def make(self, node: Node, table: str, recipe: Recipe) -> None:
        recipe(node, table)
        self.keep(node, table)

    def keep(self, node: Node, table: str, name: str | None = None) -> None:
        node.record(table, self.place(name or table)).save()


def _each_format(shop: Workshop, node: Node, batch: int) -> None:
    for recipe in (recipes.wide, recipes.types, recipes.ttls):
        shop.make(node, f"{recipe.__name__}_{node.format}", recipe)
    recipes.overlapping_batch(node, "mixed", batch)


def ordinary(shop: Workshop, home: Path) -> None:
    with Node(home, settings=_SETTINGS) as node:
        recipes.create_plain(node, "mixed")
        _each_format(shop, node, 0)
        for recipe in (
            recipes.people,
            recipes.indexed,
            recipes.ascending,
            recipes.segments,
            recipes.deep_tree,
            recipes.empty_indexes,
            recipes.dropped,
            recipes.codecs,
            recipes.counters,
        ):
            shop.make(node, recipe.__name__, recipe)
        for number in (1, 2, 3):
            node.cql("DROP TABLE IF EXISTS ks.replicas")
            node.advance(1)
            recipes.replica(node, "replicas", number)
            shop.keep(node, "replicas", f"replicas/node{number}")

        node.restart(format="oa")
        _each_format(shop, node, 1)
        shop.make(node, "people_oa", recipes.few_people)

        node.restart(format="da", uuid_names=True)
        _each_format(shop, node, 2)
        shop.make(node, "people_da", recipes.few_people)
        shop.make(node, "descending", recipes.descending)
        node.select_format("oa")
        recipes.overlapping_batch(node, "mixed", 3)
        shop.keep(node, "mixed")


def hazardous(shop: Workshop, home: Path) -> None:
    def make(node: Node, *several: Recipe) -> None:
        for recipe in several:
            shop.make(node, f"hazard_{recipe.__name__}", recipe)

    with Node(home, "5.0.2") as node:
        make(node, hazards.empty_static_row, hazards.old_empty_text, hazards.static_only)
        shop.make(node, "descending_5_0_2", recipes.descending)
        hazards.before_upgrade(node, "hazard_index_after_upgrade", ["a"])
        hazards.before_upgrade(node, "hazard_rebuild_after_upgrade", ["a", "b"])
        node.restart("5.0.4")
        make(node, hazards.row_tombstone, hazards.false_marker)
        node.restart("5.0.9")
        make(
            node,
            hazards.index_after_upgrade,
            hazards.rebuild_after_upgrade,
            hazards.late_index,
            hazards.late_index_in_one_partition,
            hazards.rebuilt_index,
            hazards.dead_static_row,
            hazards.oversized_term,
            hazards.descending_empty_text,
            hazards.numbers,
            hazards.decimal_keys,
            hazards.grown_user_type,
            hazards.expired_before_flush,
            hazards.turkish_locale,
        )


def without_sai(shop: Workshop, home: Path) -> None:
    with Node(home, "4.1.10") as node:
        node.create_table("cassandra_4", "k int PRIMARY KEY, a int, b text")
        for batch in range(2):
            recipes.overlapping_batch(node, "cassandra_4", batch)
        shop.keep(node, "cassandra_4")


def cassandra_3_0(shop: Workshop, home: Path) -> None:
    """A snapshot has no schema.cql before 3.0.9, so 3.0.14 takes those of ma and mb."""
    for format, release in (("ma", "3.0.6"), ("mb", "3.0.7")):
        with Node(home / format, release) as node:
            table = f"format_{format}"
            releases.every_feature(node, table)
            # Such a release may still show k = 21, whose only cell was dropped.
            ghosts = node.rows(table, where="k = 21")
            rows = [row for row in node.rows(table) if row not in ghosts]
            node.restart("3.0.14")
            assert node.rows(table) == rows, f"the releases disagree about {table}"
            shop.keep(node, table)
    with Node(home / "mc", "3.0.14") as node:
        shop.make(node, "format_mc", releases.every_feature)
        shop.make(node, "hazard_old_bounds", releases.old_bounds)
        shop.make(node, "hazard_legacy_index_manifest", releases.legacy_index)
        _views(shop, node, "mc")


def _views(shop: Workshop, node: Node, format: str) -> None:
    for table in kinds.views(node, f"view_{format}"):
        shop.keep(node, table)


def _each_kind(shop: Workshop, node: Node, format: str) -> None:
    shop.make(node, f"counters_{format}", kinds.counters)
    _views(shop, node, format)
    for recipe in kinds.COMPACT:
        table = f"{recipe.__name__}_{format}"
        shop.make(node, table, recipe)
        kinds.drop_compact_storage(node, table)
        shop.keep(node, table, f"{table}_dropped")


def cassandra_3_11(shop: Workshop, home: Path) -> None:
    with Node(home, V3_11, settings=_DROPPABLE) as node:
        shop.make(node, "format_me", releases.every_feature)
        shop.make(node, "legacy_index_me", releases.legacy_index)
        _each_kind(shop, node, "me")
        for recipe in (
            kinds.legacy_types,
            kinds.custom_type,
            kinds.custom_clustering,
        ):
            shop.make(node, recipe.__name__, recipe)


def cassandra_4_0(shop: Workshop, home: Path) -> None:
    with Node(home, V4_0, settings=_DROPPABLE) as node:
        _each_kind(shop, node, "nb")
        shop.make(node, "legacy_types_nb", kinds.legacy_types)
        shop.make(node, "legacy_composite_key", kinds.legacy_composite_key)


def short_lived_formats(shop: Workshop, home: Path) -> None:
    for format, release in (("md", "3.11.4"), ("na", "4.0-rc1")):
        with Node(home / format, release) as node:
            shop.make(node, f"format_{format}", releases.every_feature)


def cassandra_5_kinds(shop: Workshop, home: Path) -> None:
    with Node(home, format="da") as node:
        _views(shop, node, "da")
        table = "counter_replicas"
        held = kinds.counter_replicas(node, table)
        whole = node.record(table)
        folder = shop.place(table)
        for number, names in enumerate(held, start=1):
            replica = folder / f"node{number}"
            link_sstables(whole.folder, names, replica)
            rows = node.scan(table, {replica / name: None for name in names}, whole.now)
            Truth(replica, whole.table, whole.now, rows, node.partitions(table, replica)).save()
        Truth(folder, whole.table, whole.now, whole.rows, {}).save()


def cassandra_6(shop: Workshop, home: Path) -> None:
    with Node(home, V6_0, "pa", settings=_SETTINGS) as node:
        shop.make(node, "format_pa", releases.every_feature)
        shop.make(node, "zstd_dictionary", releases.zstd_dictionary)
        node.select_format("ea")
        shop.make(node, "format_ea", releases.every_feature)


def upgraded(shop: Workshop, home: Path) -> None:
    with Node(home, "3.0.14") as node:
        releases.before_each_upgrade(node, "upgraded", 0)
        for batch, release in enumerate((V3_11, V4_0, NEWEST), start=1):
            node.restart(release, "oa")
            releases.before_each_upgrade(node, "upgraded", batch)
        shop.keep(node, "upgraded")


_GROUPS = (
    *(ordinary, hazardous, without_sai, cassandra_3_0, cassandra_3_11, cassandra_4_0),
    *(short_lived_formats, cassandra_5_kinds, cassandra_6, upgraded),
)


def main() -> None:
    groups = {group.__name__: group for group in _GROUPS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=FIXTURES)
    parser.add_argument("groups", nargs="*", help=f"among {', '.join(groups)}; all by default")
    arguments = parser.parse_args()
    for name in arguments.groups or groups:
        with tempfile.TemporaryDirectory() as home:
            groups[name](Workshop(arguments.into), Path(home))


if __name__ == "__main__":
    main()
