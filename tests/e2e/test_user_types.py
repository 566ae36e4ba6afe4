"""Types that Cassandra leaves out of a snapshot's schema.cql."""

import json
import shutil

import pytest

VALUE = "{a: 1, \"B c\": [{x: 'y'}]}"
USES = {
    "list": ("list<frozen<U>>", f"[{VALUE}]"),
    "frozen_set": ("frozen<set<U>>", f"{{{VALUE}}}"),
    "map_key": ("map<frozen<U>, int>", f"{{{VALUE}: 1}}"),
    "tuple": ("tuple<int, U>", f"(1, {VALUE})"),
    "vector": ("vector<U, 1>", f"[{VALUE}]"),
}


def as_cassandra(truth):
    assert "CREATE TYPE" not in (truth.folder / "schema.cql").read_text()
    return [row.json for row in truth.rows]


@pytest.mark.parametrize("use", USES)
def test_they_are_read_from_the_sstables(saiplan, oracle, tmp_path, use):
    table, outer, inner = f"omits_{use}", f'"Outer_{use}"', f"inner_{use}"
    oracle.cql(f"CREATE TYPE ks.{inner} (x text)")
    oracle.cql(f'CREATE TYPE ks.{outer} (a int, "B c" list<frozen<{inner}>>)')
    oracle.cql(f"CREATE TYPE ks.unused_{use} (a int)")
    type_, value = USES[use][0].replace("U", outer), USES[use][1]
    oracle.create_table(table, f"k int PRIMARY KEY, c {type_}, e list<frozen<unused_{use}>>")
    oracle.cql(f"INSERT INTO ks.{table} (k, c) VALUES (1, {value})")
    oracle.flush(table)
    oracle.cql(f"ALTER TYPE ks.{inner} ADD z int")
    # Cassandra does not alter a type within a vector.
    grown = value.replace("'y'", "'w'" if use == "vector" else "'y', z: 2")
    oracle.cql(f"INSERT INTO ks.{table} (k, c) VALUES (2, {grown})")
    truth = oracle.record(table)

    assert saiplan.scan(truth.folder) == as_cassandra(truth)
    assert [json.loads(row)["k"] for row in saiplan.scan(truth.folder, where=f"c = {grown}")] == [2]
    assert "omits user-defined types" in saiplan.plan(truth.folder)["notes"][0]
    saiplan.output("scan", truth.folder, "--format", "parquet", "--output", tmp_path / "out")


def test_in_the_primary_key_and_under_an_index(saiplan, oracle):
    oracle.cql(f"CREATE TYPE ks.in_{part} (a int)" for part in "kcv")
    columns = "k frozen<list<in_k>>, c tuple<in_c>, v set<frozen<in_v>>, PRIMARY KEY (k, c)"
    oracle.create_table("omits_keys", columns)
    oracle.create_index("omits_keys", "v")
    insert = "INSERT INTO ks.omits_keys (k, c, v) VALUES ([{a: N}], ({a: N}), {{a: N}})"
    oracle.cql(insert.replace("N}", f"{n}}}") for n in range(20))
    truth = oracle.record("omits_keys")
    assert saiplan.scan(truth.folder) == as_cassandra(truth)
    assert len(saiplan.scan(truth.folder, where="v CONTAINS {a: 7}")) == 1
    assert saiplan.plan(truth.folder, where="v CONTAINS {a: 7}")["fallbacks"] == []


def test_a_dropped_column_does_not_define_a_later_type(saiplan, oracle, tmp_path):
    oracle.cql("CREATE TYPE ks.again (old int, older int)")
    oracle.create_table("omits_again", "k int PRIMARY KEY, gone list<frozen<again>>, n int")
    oracle.cql("INSERT INTO ks.omits_again (k, gone, n) VALUES (1, [{old: 1}], 1)")
    oracle.flush("omits_again")
    oracle.advance(10)
    oracle.cql(["ALTER TABLE ks.omits_again DROP gone", "DROP TYPE ks.again"])
    oracle.cql("CREATE TYPE ks.again (young text)")
    oracle.cql("ALTER TABLE ks.omits_again ADD l list<frozen<again>>")
    oracle.cql("INSERT INTO ks.omits_again (k, l) VALUES (2, [{young: 'a'}])")
    truth = oracle.record("omits_again")
    assert saiplan.scan(truth.folder) == as_cassandra(truth)
    typed = "CREATE TABLE ks.omits_again (k int PRIMARY KEY, l list<frozen<again>>, n int); USE x"
    (tmp_path / "typed.cql").write_text(typed)
    assert saiplan.scan(truth.folder, "--schema", tmp_path / "typed.cql") == as_cassandra(truth)


def test_all_splits_agree_where_replicas_store_other_versions(api, oracle, tmp_path):
    oracle.cql("CREATE TYPE ks.uneven (a int)")
    oracle.create_table("omits_uneven", "k int PRIMARY KEY, l list<frozen<uneven>>")
    insert = "INSERT INTO ks.omits_uneven (k, l) VALUES ({}, [{{a: 1}}])".format
    oracle.cql(map(insert, range(40)))
    old = shutil.copytree(oracle.snapshot("omits_uneven"), tmp_path / "node1")
    oracle.cql("ALTER TYPE ks.uneven ADD b int")
    oracle.cql(insert(0))
    new = shutil.copytree(oracle.snapshot("omits_uneven"), tmp_path / "node2")
    ring = {
        "replication": {"class": "SimpleStrategy", "replication_factor": 1},
        "nodes": {"node1": {"tokens": [0]}, "node2": {"tokens": [1 << 62]}},
    }
    plan = api.plan(old, sources=[str(old), str(new)], token_map=json.dumps(ring))
    assert len({tuple(split.replicas) for split in plan.messages}) == 2
    assert api.read(plan)["l"].to_pylist() == [[{"a": 1, "b": None}]] * 40


def test_one_with_the_name_of_a_native_type(saiplan, oracle):
    oracle.cql('CREATE TYPE ks."date" (a int)')
    oracle.create_table("omits_date", 'k int PRIMARY KEY, d date, l list<frozen<"date">>')
    oracle.cql("INSERT INTO ks.omits_date (k, d, l) VALUES (1, '2024-01-31', [{a: 1}])")
    truth = oracle.record("omits_date")
    assert saiplan.scan(truth.folder) == as_cassandra(truth)
