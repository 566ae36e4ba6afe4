"""Rows, as JSON, Arrow and Parquet, against the node's own."""

import subprocess

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.api import AS_JSON, json_rows
from harness.arrow_values import comparable, rows_of
from harness.replicas import token_map
from oracle import recipes
from oracle.truth import FIXTURES, fixture_names, iso_time, load
from oracle.values import Type, decode

NAMES = [name for name in fixture_names() if name != "counters"]


def scan_arrow(saiplan, *arguments):
    command = [saiplan.binary, "scan", *map(str, arguments), "--format", "arrow"]
    table = pa.ipc.open_stream(subprocess.check_output(command)).read_all()
    table.validate(full=True)
    return table


def typed(truth):
    return [{name: comparable(row[name]) for name in truth.table.types} for row in truth.typed_rows]


@pytest.mark.parametrize("name", NAMES)
def test_json_is_what_select_json_prints(saiplan, name):
    truth = load(name)
    assert saiplan.scan(truth.folder) == [row.json for row in truth.rows]


@pytest.mark.parametrize("name", NAMES)
def test_arrow_holds_the_typed_values(saiplan, api, name):
    truth = load(name)
    if name == "hazard_numbers":
        options = {"big_numbers_as_text": True, "inets_as_binary": True, "uuids_as_text": True}
        table = api.read(api.plan(truth.folder, read=options))
    else:
        table = scan_arrow(saiplan, truth.folder)
    assert table.column_names == list(truth.table.types)
    assert rows_of(table, truth.table.types) == typed(truth)


@pytest.mark.parametrize("name", ["people", "wide_da", "types_nb", "indexed", "descending"])
def test_duckdb_reads_the_parquet_back(saiplan, tmp_path, name):
    truth = load(name)
    output = tmp_path / "export"
    saiplan.output("scan", truth.folder, "--splits", 3, "--format", "parquet", "--output", output)
    files = sorted(map(str, output.glob("*.parquet")))
    assert len(files) == 3
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        table = database.read_parquet(files).to_arrow_table()
    types = {n: Type("bigint") if t.kind == "time" else t for n, t in truth.table.types.items()}
    assert rows_of(pq.read_table(files), types) == typed(truth)
    assert rows_of(table, types) == typed(truth)


@pytest.mark.parametrize(
    ("flags", "uuid", "time"),
    [
        ([], pa.string(), pa.int64()),
        (["--native-types"], pa.uuid(), pa.time64("ns")),
        (["--native-types", "--uuids-as-text"], pa.string(), pa.time64("ns")),
    ],
)
def test_parquet_has_its_own_uuid_and_time_only_on_request(saiplan, tmp_path, flags, uuid, time):
    truth = load("types_nb")
    saiplan.output("scan", truth.folder, "--format", "parquet", "--output", tmp_path, *flags)
    table = pq.read_table(tmp_path)
    assert [table[name].type for name in ("c_uuid", "c_timeuuid", "c_time")] == [uuid, uuid, time]
    assert table["c_time"].cast(pa.int64()).to_pylist() == [r["c_time"] for r in truth.typed_rows]
    uuids = rows_of(table, {"c_uuid": Type("uuid")})
    assert uuids == [{"c_uuid": row["c_uuid"]} for row in truth.typed_rows]


@pytest.mark.parametrize("column", ["v", "d"])
def test_a_number_that_does_not_fit_is_an_error_that_names_the_way_out(saiplan, tmp_path, column):
    options = ["--columns", column, "--format", "arrow", "--output", tmp_path / "out"]
    result = saiplan.run("scan", load("hazard_numbers").folder, *options)
    assert result.returncode > 0
    assert column in result.stderr.replace('"', " ").replace(":", " ").split()
    assert "big-numbers-as-text" in result.stderr.replace("_", "-")


@pytest.mark.parametrize("name", ["wide_nb", "ttls_oa", "types_da", "dropped"])
def test_projection_keeps_every_row(api, name):
    truth = load(name)
    full = api.read(api.plan(truth.folder, read=AS_JSON))
    for column in truth.table.types:
        one = api.read(api.plan(truth.folder, read=AS_JSON | {"columns": [column]}))
        assert one.to_pydict() == full.select([column]).to_pydict()
    assert api.count(api.plan(truth.folder, read={"no_columns": True})) == len(truth.rows)


@pytest.mark.parametrize("limit", [0, 1, 700, 10**6])
def test_limit(saiplan, limit):
    people = load("people")
    found = saiplan.scan(people.folder, "--splits", 9, "--limit", limit)
    assert found == [row.json for row in people.rows[:limit]]


@pytest.mark.parametrize("name", ["ttls_nb", "ttls_oa", "ttls_da"])
@pytest.mark.parametrize("days", [-0.02, 0, 2, 500])
def test_ttls_and_write_times_at_a_reference_time(saiplan, oracle, name, days):
    truth = load(name)
    now = truth.now + int(days * recipes.DAY)
    table = oracle.load_schema(truth.folder)
    files = {truth.folder / file: None for file in truth.partitions}
    options = ["--now", iso_time(now)]
    assert saiplan.scan(truth.folder, *options) == [r.json for r in oracle.scan(table, files, now)]

    columns = "k,writetime(a),ttl(a),ttl(b)"
    expected = oracle.select(table, f"SELECT {columns} FROM ks.{table}", files, now)
    found = scan_arrow(saiplan, truth.folder, "--columns", columns, *options).to_pylist()
    numbers = [[decode(Type("bigint"), value) for value in row] for row in expected]
    assert [list(row.values()) for row in found] == numbers


def test_a_cell_dies_in_the_second_that_its_ttl_ends(saiplan, oracle):
    oracle.create_table("edge", "k int PRIMARY KEY, a int")
    written = oracle.advance()
    oracle.cql("INSERT INTO ks.edge (k, a) VALUES (1, 1) USING TTL 1000", written)
    folder = oracle.snapshot("edge")
    for now, count in ((written + 999, 1), (written + 1000, 0)):
        assert len(oracle.rows("edge", now)) == count
        assert len(saiplan.scan(folder, "--now", iso_time(now))) == count


@pytest.mark.parametrize("name", ["wide_nb", "wide_da", "people_oa"])
def test_a_read_resumes_after_any_row(api, name):
    truth = load(name)
    (split,) = api.plan(truth.folder, split_count=1, read=AS_JSON).messages
    for n in range(0, len(truth.rows), 23):
        key = [truth.typed_rows[n][c] for c in truth.table.names("partition_key", "clustering")]
        after = {"literals": [repr(value) for value in key if value is not None]}
        rest = api.get_ticket(split.handle, resume_after=after).read_all()
        assert json_rows(rest) == [row.json for row in truth.rows[n + 1 :]]


@pytest.mark.parametrize(
    ("name", "key"),
    [("people", "AAA="), ("hazard_decimal_keys", "AAAB" * 22_000)],
    ids=["short", "long"],
)
def test_a_malformed_key_to_resume_after_is_refused(api, name, key):
    (split,) = api.plan(FIXTURES / name, split_count=1).messages
    with pytest.raises(pa.ArrowInvalid, match="resume_after does not fit"):
        api.get_ticket(split.handle, resume_after={"partition_key": key}).read_all()


def test_replicas_are_reconciled_as_cassandra_does(saiplan, oracle, tmp_path):
    replicas = [load(f"replicas/node{n}") for n in (1, 2, 3)]
    ring = tmp_path / "ring.json"
    ring.write_text(token_map([replica.folder for replica in replicas]))
    files = {r.folder / file: None for r in replicas for file in r.partitions}
    merged = oracle.scan(oracle.load_schema(replicas[0].folder), files, replicas[2].now)
    options = [*(r.folder for r in replicas), "--token-map", ring, "--consistency", "ALL"]
    assert saiplan.scan(*options) == [row.json for row in merged]
    wanted = [row.json for row in merged if '"a": 1, "b": 2,' in row.json]
    assert any('"k": 1000' in line for line in wanted)
    assert saiplan.scan(*options, where="a = 1 AND b = 2") == wanted


HUGE = "vector<vector<float, 1048576>, 1048576>"


@pytest.mark.parametrize("type_", [HUGE, f"list<frozen<tuple<int, {HUGE}>>>"])
def test_a_vector_that_no_memory_holds_is_refused(saiplan, tmp_path, type_):
    schema = (FIXTURES / "people" / "schema.cql").read_text()
    (tmp_path / "schema.cql").write_text(schema.replace("age int,", f"age int, v {type_},"))
    arguments = ["--schema", tmp_path / "schema.cql", "--format", "arrow"]
    result = saiplan.run("scan", FIXTURES / "people", *arguments)
    assert "with column v, the vectors of a row are past the limit" in result.stderr


def test_null_vectors_in_collections_count_towards_a_batch(api, oracle):
    oracle.cql("CREATE TYPE ks.grows (a int)")
    oracle.create_table("swells", "k int PRIMARY KEY, l frozen<list<grows>>")
    insert = "INSERT INTO ks.swells (k, l) VALUES ({}, [{}])".format
    oracle.cql(insert(k, ", ".join(["{a: 1}"] * 10)) for k in range(40))
    oracle.cql(insert(40, ", ".join(["{a: 1}"] * 1000)))
    oracle.flush("swells")
    oracle.cql("ALTER TYPE ks.grows ADD v vector<float, 8192>")
    oracle.cql(insert(41, "{a: 1}"))
    folder = oracle.snapshot("swells")
    [split] = api.plan(folder, "k < 40", split_count=1).messages
    batches = api.get(split.handle).read_all().to_batches()
    assert sum(map(len, batches)) == 40 and max(batch.nbytes for batch in batches) < 5 << 20
    with pytest.raises(pa.ArrowException, match="past the limit"):
        api.read(api.plan(folder, "k = 40"))
    assert len(api.read(api.plan(folder, "k = 40", read={"portable_types": True}))) == 1


def test_a_column_repeated_past_the_size_of_a_row_is_refused(api):
    plan = api.plan(FIXTURES / "hazard_oversized_term", read={"columns": ["t"] * 10_000})
    with pytest.raises(pa.ArrowException, match="repeated columns"):
        api.read(plan)


def test_a_ttl_does_not_wrap_long_before_its_write(saiplan):
    early = (FIXTURES / "ttls_oa", "--now", "1950-01-01T00:00:00Z")
    assert saiplan.scan(*early, where="ttl(a) > 0") and not saiplan.scan(*early, where="ttl(a) < 0")


def test_a_counter_table_is_read_right_or_refused_by_name(saiplan):
    result = saiplan.run("scan", FIXTURES / "counters", "--format", "json")
    if result.returncode == 0:
        assert result.stdout.splitlines() == [row.json for row in load("counters").rows]
    else:
        assert "counter" in result.stderr.replace("counters", "") and result.stdout == ""


def test_a_materialized_view_is_read_right_or_refused_by_name(saiplan, oracle):
    oracle.create_table("viewed", "k int PRIMARY KEY, a int")
    oracle.cql(
        "CREATE MATERIALIZED VIEW ks.by_a AS SELECT * FROM ks.viewed "
        "WHERE a IS NOT NULL AND k IS NOT NULL PRIMARY KEY (a, k)"
    )
    for a in (1, 2):
        oracle.cql(f"INSERT INTO ks.viewed (k, a) VALUES (1, {a})")
        oracle.flush("by_a")
    result = saiplan.run("scan", oracle.snapshot("by_a"), "--format", "json")
    if result.returncode == 0:
        assert result.stdout.splitlines() == ['{"a": 2, "k": 1}']
    else:
        assert "view" in result.stderr.lower().replace("viewed", "") and result.stdout == ""
