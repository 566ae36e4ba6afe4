"""Whole index files that would lose rows. oracle/hazards.py says how each came about."""

import itertools
import json
import os
import shutil
import struct
from decimal import Decimal

import pytest

from harness.plans import planned_tokens, splits_of
from model.filters import COMPARISONS
from oracle import hazards, recipes
from oracle.jvm import NEWEST
from oracle.node import Node
from oracle.truth import fixture_names, iso_time, load
from sources.sidecar import Sidecar, SidecarNode

# In these the index on b has drifted from the shared files, and that on a has not.
DRIFTED = [
    "late_index",
    "rebuilt_index",
    "index_after_upgrade",
    "rebuild_after_upgrade",
    "dead_static_row",
    "empty_static_row",
]
UNSOUND = {
    **{name: {"b"} for name in DRIFTED},
    "late_index_in_one_partition": {"b"},
    "oversized_term": {"t", "full_f", "s"},
    "descending_empty_text": {"c"},
    "row_tombstone": {"a"},
    "static_only": {"q"},
}
NEARLY_ONE = Decimal(f"1.{'0' * 60}1")
CASES = [
    *((name, "b = 4", lambda row: row["b"] == 4) for name in DRIFTED),
    ("late_index_in_one_partition", "b = 390", lambda row: row["b"] == 390),
    ("oversized_term", f"t = '{'x' * 9000}'", lambda row: row["k"] == 1000),
    ("oversized_term", "t LIKE 'x%'", lambda row: row["k"] == 1000),
    ("oversized_term", "t > 'w'", lambda row: row["k"] == 1000),
    ("oversized_term", "t != 'v1' AND a > 500", lambda row: row["k"] == 1000),
    ("oversized_term", "f IS NOT NULL AND a > 500", lambda row: row["k"] == 1000),
    ("oversized_term", f"s CONTAINS '{'x' * 9000}'", lambda row: row["k"] == 1000),
    ("descending_empty_text", "c = ''", lambda row: row["c"] == ""),
    ("descending_empty_text", "c < 'a'", lambda row: row["c"] == ""),
    ("old_empty_text", "t = ''", lambda row: row["t"] == ""),
    ("row_tombstone", "a = 4", lambda row: row["a"] == 4),
    ("static_only", "q = 1", lambda row: row["q"] == 1),
    ("false_marker", "a = 1", lambda row: row["a"] == 1),
    ("turkish_locale", "t = 'TITLE'", lambda row: row["t"] == "TITLE"),
    ("decimal_keys", "k = 128", lambda row: row["k"] == 128),
    ("grown_user_type", "u = {x: 1}", lambda row: row["u"] == (1, None)),
    ("numbers", "v = 1", lambda row: row["v"] == 1),
    ("numbers", "v BETWEEN -1 AND 1", lambda row: row["v"] in (-1, 0, 1)),
    ("numbers", f"v > {10**50}", lambda row: (row["v"] or 0) > 10**50),
    ("numbers", f"d > {NEARLY_ONE}", lambda row: (row["d"] or 0) > NEARLY_ONE),
    ("numbers", "f = 0", lambda row: row["f"] == 0),
    ("numbers", "g = NaN", lambda row: str(row["g"]) == "nan"),
    ("numbers", "f > Infinity", lambda row: str(row["f"]) == "nan"),
    ("numbers", "fd = [1]", lambda row: row["fd"] == (1,)),
    ("numbers", "fg = [0]", lambda row: row["fg"] == (0,)),
]


def copy_with_times(folder, target, newest):
    """A backup keeps no order of modification times, so any file may look the newest."""
    copy = shutil.copytree(folder, target)
    for path in copy.iterdir():
        os.utime(path, (0, 1_700_000_000 + 100 * (newest in path.name)))
    return copy


@pytest.mark.parametrize(
    ("name", "where", "holds"), CASES, ids=[f"{name}: {where[:30]}" for name, where, _ in CASES]
)
def test_no_row_is_lost(saiplan, name, where, holds):
    truth = load(f"hazard_{name}")
    wanted = [
        row.json for row, typed in zip(truth.rows, truth.typed_rows, strict=True) if holds(typed)
    ]
    assert wanted
    for _ in ("first", "from the cached verdict"):
        assert saiplan.scan(truth.folder, where=where) == wanted


@pytest.mark.parametrize("name", DRIFTED)
@pytest.mark.parametrize("newest", ["ColumnComplete", "GroupComplete", "none"])
def test_only_the_index_that_drifted_is_dropped(saiplan, tmp_path, name, newest):
    truth = load(f"hazard_{name}")
    copy = copy_with_times(truth.folder, tmp_path / name, newest)
    drifted = saiplan.plan(copy, where="b = 4")
    assert planned_tokens(splits_of(drifted), truth) >= {
        row[truth.table.token] for row in truth.typed_rows if row["b"] == 4
    }
    assert [fallback["sstable"] != "" for fallback in drifted["fallbacks"]] == [True]
    sound = saiplan.plan(copy, where="a = 3")
    assert sound["fallbacks"] == []
    assert len(planned_tokens(splits_of(sound), truth)) <= 57


def test_an_oversized_term_widens_only_its_own_sstable(saiplan):
    truth = load("hazard_oversized_term")
    planned = planned_tokens(splits_of(saiplan.plan(truth.folder, where="t > 'w'")), truth)
    assert planned <= {p.token for p in truth.partitions["nb-2-big-Data.db"]}


def test_empty_text_widens_only_the_filters_that_it_passes(api, oracle):
    table = "empty_and_static"
    recipes.create(
        oracle,
        table,
        "k int, c text, s int static, PRIMARY KEY (k, c)",
        ["c"],
        "CLUSTERING ORDER BY (c DESC)",
    )
    insert = "INSERT INTO $t (k, c) VALUES ({}, '{}')"
    recipes.write(oracle, table, (insert.format(k, "b" * (k % 2)) for k in range(20)))
    folder = oracle.snapshot(table)
    # The first two look up the same terms.
    for where, count in (("c > 'a'", 10), ("c > 'a' OR c = ''", 20), ("c = ''", 10)):
        assert api.plan(folder, where).totals.planned.partitions == count


def test_a_reference_time_before_the_snapshot(saiplan, oracle):
    oracle.create_table("early", "k int PRIMARY KEY, a int")
    written = oracle.advance()
    insert = "INSERT INTO ks.early (k, a) VALUES ({}, {}) USING TTL {}"
    oracle.cql(insert.format(k, k % 5, 1000 if k % 3 else 0) for k in range(60))
    oracle.flush("early")
    oracle.advance(2000)
    oracle.create_index("early", "a")
    folder = oracle.snapshot("early")
    wanted = [row.json for row in oracle.rows("early", written + 500) if '"a": 4' in row.json]
    assert len(wanted) == 12
    assert saiplan.scan(folder, "--now", iso_time(written + 500), where="a = 4") == wanted


@pytest.mark.parametrize("added_again", [False, True])
def test_an_index_built_after_a_column_was_dropped(saiplan, oracle, tmp_path, added_again):
    table = f"after_drop_{added_again:d}"
    hazards.index_after_drop(oracle, table, added_again)
    truth = oracle.record(table, tmp_path / "snapshot")
    wanted = [row.json for row in truth.rows if '"b": 4' in row.json]
    assert saiplan.scan(truth.folder, where="b = 4") == wanted != []

    # Without its internals, a schema keeps no record of the drop.
    schema = truth.folder / "schema.cql"
    described = oracle.cql(f"DESCRIBE TABLE ks.{table}")
    schema.write_bytes(b"\n\n".join(row[-1] for row in described))
    assert saiplan.scan(truth.folder, where="b = 4") == wanted


@pytest.mark.parametrize("key", ["k, c", "(k, c)"])
def test_deletes_and_nulls_alone_force_no_pass_over_the_data(saiplan, oracle, tmp_path, key):
    table = f"sparse_{len(key)}"
    definition = f"k int, c int, a int, b blob, PRIMARY KEY ({key})"
    recipes.create(oracle, table, definition, ["a"], "compression = {}")
    padding = f"b = 0x{'ab' * 2000}"
    writes = [
        "DELETE FROM $t",
        f"UPDATE $t SET {padding}",
        *[f"UPDATE $t SET a = 1, {padding}"] * 8,
    ]
    recipes.write(oracle, table, (f"{writes[k % 10]} WHERE k = {k} AND c = 0" for k in range(2000)))
    (data,) = oracle.snapshot(table).glob("*-Data.db")
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", data.parent)]) as sidecar:
        assert saiplan.plan(sidecar.source(), where="a = 1")["fallbacks"] == []
    read = sum(request.sent for request in sidecar.requests if request.component == data.name)
    assert 0 < read < data.stat().st_size / 4


def test_indexes_of_an_early_release(saiplan, tmp_path):
    with Node(tmp_path / "node", "5.0.0") as node:
        hazards.descending_bigint(node, "reversed")
        folder, rows = node.snapshot("reversed", tmp_path / "reversed"), node.rows("reversed")
        hazards.drift_of_expired_cells(node, "expired")
        check_drift_of_expired_cells(saiplan, node, "expired")
        with pytest.raises(AssertionError, match=r"(?s)Illegal Capacity.*RangeTermTree"):
            node.restart(NEWEST)
    check_descending_bigint(saiplan, folder, rows)


def check_descending_bigint(saiplan, folder, rows):
    for batch, meta in enumerate(sorted(folder.glob("*+Meta.db"))):
        least, greatest = (struct.pack("<i", 8) + struct.pack(">q", c + batch) for c in (-40, 36))
        assert greatest + least in meta.read_bytes()
    assert batch == 3
    for op, bound in itertools.product(COMPARISONS, (-41, -40, -1, 0, 17, 39, 40)):
        where = f"c {op} {bound}"
        wanted = [row.json for row in rows if COMPARISONS[op](json.loads(row.json)["c"], bound)]
        assert saiplan.scan(folder, where=where) == wanted
        plan = saiplan.plan(folder, where=where)
        assert plan["fallbacks"] == []
        tokens = [row.token for row in rows]
        assert sum(len(split.tokens(tokens)) for split in splits_of(plan)) == len(wanted)
    assert findings(saiplan, folder) == []


def check_drift_of_expired_cells(saiplan, node, table):
    folder = node.snapshot(table)
    rows = node.rows(table, now=1)
    last = rows[-1]
    where = f"b = {json.loads(last.json)['b']}"
    plan = saiplan.plan(folder, where=where)
    planned = [
        token for split in splits_of(plan) for token in split.tokens([r.token for r in rows])
    ]
    assert plan["fallbacks"] == []
    assert len(planned) == 1
    assert planned != [last.token]
    assert saiplan.scan(folder, where=where) == []
    # While the cell was live, the index would have lost its row.
    assert saiplan.scan(folder, "--now", iso_time(node.advance() - 150), where=where) == [last.json]


def findings(saiplan, folder):
    result = saiplan.run("verify", folder, "--format", "json")
    report = json.loads(result.stdout)
    assert report["sound"] == (result.returncode == 0)
    return [finding for finding in report["findings"] if finding["loses_rows"]]


@pytest.mark.parametrize("name", UNSOUND)
def test_verify_names_the_indexes_that_lose_rows(saiplan, name):
    table = f"hazard_{name}"
    found = findings(saiplan, load(table).folder)
    assert {finding["index"] for finding in found} == {f"{table}_{c}" for c in UNSOUND[name]}
    assert all(finding["remedy"] for finding in found)
    if name in DRIFTED:
        assert all("nodetool" in f["remedy"] and table in f["remedy"] for f in found)


# The DESC tables hold an empty text, which is never indexed.
@pytest.mark.parametrize(
    "name", [n for n in fixture_names() if not n.startswith(("hazard_", "descending"))]
)
def test_verify_passes_sound_indexes(saiplan, name):
    assert findings(saiplan, load(name).folder) == []


def test_compaction_mends_a_drifted_index(saiplan, oracle):
    hazards.late_index(oracle, "mended")
    assert findings(saiplan, oracle.snapshot("mended"))
    oracle.compact("mended")
    assert findings(saiplan, oracle.snapshot("mended")) == []
