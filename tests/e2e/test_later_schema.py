"""A schema of a later day than the snapshot, in which an index's name means another index."""

import shutil

import pytest

from harness.plans import splits_of

CHANGES = {
    "lowered": ("", "t", "{'case_sensitive': 'false'}", "t"),
    "exact": ("{'case_sensitive': 'false'}", "t", "", "t"),
    "folded": ("{'ascii': 'true'}", "t", "{'normalize': 'true'}", "t"),
    "moved": ("", "t", "", "u"),
    "keys": ("", "values(m)", "", "keys(m)"),
}
FILTERS = ["t = 'Émile'", "t = 'Word7'", "t > 'Word5'", "u = 'Other7'", "m CONTAINS KEY 7"]
FILTERS += ["t = 'Word7' AND t LIKE 'W%'", "t = 'Word7' AND t > 'A'"]


def create_index(oracle, table, options, target):
    with_options = f" WITH OPTIONS = {options}" if options else ""
    name = f"{table}_{'m' if 'm' in target else 't'}_idx"
    oracle.cql(f"CREATE INDEX {name} ON ks.{table} ({target}) USING 'sai'{with_options}")
    return name


@pytest.mark.parametrize("change", CHANGES)
def test_no_row_is_lost(saiplan, oracle, tmp_path, change):
    table = f"later_{change}"
    oracle.create_table(table, "k int PRIMARY KEY, t text, u text, m map<int, int>")
    name = create_index(oracle, table, *CHANGES[change][:2])
    insert = f"INSERT INTO ks.{table} (k, t, u, m) VALUES"
    oracle.cql(f"{insert} ({k}, 'Word{k}', 'Other{k}', {{{k}: {k + 100}}})" for k in range(40))
    oracle.cql(f"{insert} (40, 'Émile', 'x', {{}})")
    old = shutil.copytree(oracle.snapshot(table), tmp_path / "old")
    oracle.cql(f"DROP INDEX ks.{name}")
    create_index(oracle, table, *CHANGES[change][2:])
    later = ["--schema", oracle.snapshot(table) / "schema.cql"]

    expected = [saiplan.scan(old, where=where) for where in FILTERS]
    assert [len(rows) for rows in expected] == [1, 1, 5, 1, 1, 1, 1]
    assert [saiplan.scan(old, *later, where=where) for where in FILTERS] == expected
    (old / "schema.cql").unlink()
    assert [saiplan.scan(old, *later, where=where) for where in FILTERS] == expected


def test_a_value_whose_term_cannot_be_predicted_is_not_lost(saiplan, oracle, tmp_path):
    table = "later_unpredicted"
    oracle.create_table(table, "k int PRIMARY KEY, t text")
    name = create_index(oracle, table, "", "t")
    oracle.cql(f"INSERT INTO ks.{table} (k, t) VALUES {row}" for row in ["(1, 'b')", "(2, 'Aŋ')"])
    old = shutil.copytree(oracle.snapshot(table), tmp_path / "old")
    (old / "schema.cql").unlink()
    oracle.cql(f"DROP INDEX ks.{name}")
    create_index(oracle, table, "{'case_sensitive': 'false', 'ascii': 'true'}", "t")
    later = ["--schema", oracle.snapshot(table) / "schema.cql"]
    assert saiplan.scan(old, *later, where="t LIKE 'A%'") == ['{"k": 2, "t": "Aŋ"}']


@pytest.mark.parametrize("where", ["city = 'Oslo'", "city > 'Oslo'", "age < 9"])
def test_an_unchanged_index_prunes_as_before(saiplan, fixtures, tmp_path, where):
    copy = shutil.copytree(fixtures / "people", tmp_path / "people")
    schema = (copy / "schema.cql").rename(tmp_path / "schema.cql")
    given = splits_of(saiplan.plan(copy, "--schema", schema, where=where))
    own = splits_of(saiplan.plan(fixtures / "people", where=where))
    assert [split.token_ranges for split in given] == [split.token_ranges for split in own]
