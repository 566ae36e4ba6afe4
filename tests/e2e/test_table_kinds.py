"""Counters, views, compact tables, and legacy and custom types, against Cassandra's SELECT."""

import json
import random
import shutil

import pytest

from harness import rpc
from harness.arrow_values import comparable, rows_of
from harness.judge import Judge
from harness.replicas import token_map
from oracle.truth import FIXTURES, RELEASES, fixtures_like, iso_time, load

KINDS = ["counters", *fixtures_like("counters_", "counter_replicas", "view_", "compact_")]
TYPES = ["legacy_types", "legacy_types_nb", "custom_type"]
REPLICAS = [FIXTURES / "counter_replicas" / f"node{n}" for n in (1, 2, 3)]


def scan(saiplan, truth, *options, where=""):
    return saiplan.scan(truth.folder, "--now", truth.now_text, *options, where=where)


def lines(truth):
    return [row.json for row in truth.rows]


@pytest.mark.parametrize("name", KINDS + TYPES)
def test_json_is_what_select_json_prints(saiplan, name):
    truth = load(name)
    assert scan(saiplan, truth) == lines(truth)


@pytest.mark.parametrize("name", KINDS + TYPES + fixtures_like(*RELEASES))
def test_arrow_holds_the_typed_values(api, name):
    truth = load(name)
    types = truth.table.types
    table = api.read(api.plan(truth.folder, reference_time={"seconds": truth.now}))
    assert table.column_names == list(types)
    assert rows_of(table, types) == [{c: comparable(r[c]) for c in types} for r in truth.typed_rows]


@pytest.mark.parametrize("name", KINDS)
def test_random_filters(api, name):
    judge = Judge(api, load(name))
    generator = random.Random(name)
    filters = [*judge.random_leaves(generator, 5), *judge.random_filters(generator, 20)]
    for n, filter in enumerate(filters):
        judge.check(filter, cached=n % 2 == 1, splits=3 if n % 10 == 0 else 1)
    assert judge.tally["filters that match some row"] > 0


def test_counter_shards_are_merged_across_replicas(saiplan, tmp_path):
    merged = load("counter_replicas")
    assert all(lines(load(replica)) != lines(merged) for replica in REPLICAS)
    # One node wrote all three at one time, which would mark them as copies of each other.
    copies = [shutil.copytree(replica, tmp_path / replica.name) for replica in REPLICAS]
    for n, copy in enumerate(copies):
        manifest = json.loads((copy / "manifest.json").read_text())
        manifest["created_at"] = iso_time(merged.now + n)
        (copy / "manifest.json").write_text(json.dumps(manifest))
    ring = tmp_path / "ring.json"
    ring.write_text(token_map(copies))
    assert saiplan.scan(*copies, "--token-map", ring, "--consistency", "ALL") == lines(merged)


@pytest.mark.parametrize("name", [n for n in fixtures_like("view_") if not n.endswith("_base")])
def test_a_views_rows_do_not_depend_on_the_columns_read(saiplan, name):
    truth = load(name)
    found = scan(saiplan, truth, "--columns", "k,c")
    assert [*map(json.loads, found)] == [{"k": r["k"], "c": r["c"]} for r in truth.typed_rows]


@pytest.mark.parametrize("name", ["view_me", "view_nb", "view_da_same_key"])
def test_a_view_takes_its_types_from_its_base_table(saiplan, tmp_path, name):
    truth, base = load(name), load(name.removesuffix("_same_key") + "_base")
    schema = tmp_path / "keyspace.cql"
    schema.write_text("\n".join((t.folder / "schema.cql").read_text() for t in (base, truth)))
    assert scan(saiplan, truth, "--schema", schema, "--table", f"ks.{name}") == lines(truth)


@pytest.mark.parametrize("name", ["legacy_types", "legacy_types_nb"])
@pytest.mark.parametrize("role", ["k", "c", "v"])
def test_filters_on_legacy_types(api, name, role):
    """Dates compare as times, though DateType stores those before 1970 last."""
    truth = load(name)
    judge = Judge(api, truth)
    for column in (f"{role}_date", f"{role}_composite", f"{role}_uuid"):
        for value in {row[column] for row in truth.typed_rows}:
            for op in ("=", "!=", "<", ">=") if column.endswith("date") else ("=", "!="):
                judge.check(judge.leaf(column, op, value))
    assert judge.tally["filters that match some row"] > 10


def test_a_key_of_one_composite_column_is_given_whole(saiplan):
    """Cassandra's SELECT gives only its first component, which does not identify the row."""
    truth = load("legacy_composite_key")
    keys = {p.token: p.key for partitions in truth.partitions.values() for p in partitions}
    assert [*map(json.loads, scan(saiplan, truth))] == [
        json.loads(row.json) | {"k": f"0x{keys[token].hex()}"}
        for row, token in zip(truth.rows, truth.tokens, strict=True)
    ]


def test_a_custom_type_blocks_no_other_column(saiplan):
    truth = load("custom_type")
    wanted = [
        row.json for row, typed in zip(truth.rows, truth.typed_rows, strict=True) if typed["a"] > 6
    ]
    assert wanted
    assert scan(saiplan, truth, where="a > 6") == wanted


def test_a_custom_type_whose_order_matters_is_refused(saiplan):
    scanning = ["scan", FIXTURES / "custom_clustering", "--format", "json"]
    assert "DynamicCompositeType" in saiplan.error(rpc.UNIMPLEMENTED, *scanning)
