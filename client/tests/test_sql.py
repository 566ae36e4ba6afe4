"""`saiplan sql`. Truth is DuckDB's own answer on a copy of the rows."""

import csv
import io
import json
import os
import random
import re
import shutil
from contextlib import suppress

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

import saiplan
from harness import rpc
from harness.command import Saiplan
from oracle.truth import FIXTURES, load
from support.estate import take_snapshots
from support.frame_filters import FrameFilters

SEED = int(os.environ.get("SEED", 1))
FILTERS = int(os.environ.get("FILTERS", 100))
PEOPLE = load("people")
COMMAND = Saiplan()
REFUSALS = (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.BinderException)


@pytest.fixture(autouse=True)
def _cache(user_cache):
    pass


def rows_of(source, statement, *options):
    printed = COMMAND.output("sql", source, "-", "--format", "json", *options, stdin=statement)
    return [tuple(json.loads(line).values()) for line in printed.split("\n")[:-1]]


def explained(source, statement):
    """The words of the plan, without its boxes."""
    return " ".join(re.sub(r"[─-╿]", " ", COMMAND.output("sql", source, statement)).split())


def copy_of(server, truth):
    """A database with the table's rows, and its columns: those that Arrow can hold."""
    columns = {}
    with saiplan.connect(server) as client:
        for name in truth.table.types:
            with suppress(saiplan.InvalidArgument):
                reader = client.scan(truth.folder, columns=f'"{name}"', portable_types=True)
                columns[name] = reader.read_all()[name]
    database = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
    database.register("copied", pa.table(columns))
    database.execute(f"SET TimeZone = 'UTC'; CREATE TABLE {truth.table.name} AS FROM copied")
    return database, list(columns)


def check_all(database, truth, queries):
    """Runs in one statement all the queries that DuckDB takes, and gives how many those are."""
    expected = {}
    for number, query in enumerate(queries):
        with suppress(*REFUSALS):
            expected[number] = sorted(text for (text,) in database.sql(query).fetchall())
    union = " UNION ALL ".join(f"SELECT {n} AS n, * FROM ({queries[n]})" for n in expected)
    found = {number: [] for number in expected}
    for number, text in rows_of(truth.folder, union):
        found[number].append(text)
    for number, rows in expected.items():
        assert sorted(found[number]) == rows, queries[number]
    return len(expected)


def key_of(truth, alias):
    names = truth.table.names("partition_key", "clustering")
    return "concat_ws('|', {})".format(", ".join(f'{alias}."{name}"::VARCHAR' for name in names))


@pytest.mark.parametrize(
    "name", ["people", "indexed", "wide_nb", "descending", "hazard_numbers", "types_nb"]
)
def test_random_filters_and_joins(server, name):
    truth = load(name)
    database, columns = copy_of(server, truth)
    filters, chance = FrameFilters(truth, columns, SEED), random.Random(SEED)

    def test():
        text = filters.duckdb()
        # DuckDB does not say which of the two types is <= NaN.
        return "TRUE" if all(word in text for word in ("'nan'", "c_float", "c_double")) else text

    def join():
        column, kind = chance.choice(list(filters.types)), chance.choice(["", "RIGHT", "LEFT"])
        pair = f"{key_of(truth, 'a')} || '/' || {key_of(truth, 'b')}"
        return (
            f"SELECT count(*) || ':' || coalesce(sum(hash({pair})), 0) FROM {name} a {kind} JOIN "
            f'(FROM {name} WHERE {test()}) b ON a."{column}" = b."{column}"'
        )

    queries = [f"SELECT {key_of(truth, 'a')} FROM {name} a WHERE {test()}" for _ in range(FILTERS)]
    assert check_all(database, truth, queries) > FILTERS * 0.6
    assert check_all(database, truth, [join() for _ in range(FILTERS // 5)]) > FILTERS * 0.1


def test_collections_patterns_and_times_are_tested_as_duckdb_tests_them(server):
    truth = load("types_nb")
    database, _ = copy_of(server, truth)
    tests = [
        *("list_contains(l, 1)", "NOT list_contains(l, 1)", "'new' IN s", "map_contains(m, 'a')"),
        *("m['a'] > 0", "NOT (m['a'] = 1)", "m['a'] IS NULL", "u.x = 23", "s IS NULL"),
        *(r"c_text LIKE '%\%'", "c_text NOT LIKE '_'", "c_text LIKE 'a%'", "c_text ILIKE 'é'"),
        *("contains(c_text, '%')", "suffix(c_ascii, 'b')", "c_time > '00:00:01'", "c_boolean"),
        *(
            "c_uuid > '80000000-0000-0000-0000-000000000000'",
            "c_inet != '::1'",
            "k BETWEEN 3 AND 9",
        ),
        *("c_int NOT IN (0, NULL)", "c_smallint::BIGINT < 100000", "c_bigint::DOUBLE = 0"),
    ]
    queries = [f"SELECT k::VARCHAR FROM types_nb WHERE {test}" for test in tests]
    assert check_all(database, truth, queries) == len(tests)


@pytest.mark.parametrize(
    ("statement", "shown"),
    [
        ("EXPLAIN FROM people WHERE age = 33 OR city = 'Oslo'", "age = 33: people_age"),
        ("EXPLAIN FROM people WHERE id BETWEEN 10 AND 14", "Candidates: 5 partitions"),
        ("EXPLAIN FROM people WHERE score > 1", "score > 1: nothing"),
        ("EXPLAIN SELECT id FROM people LIMIT 3 OFFSET 4", "Limit: 7"),
    ],
)
def test_explain_shows_what_was_pruned(statement, shown):
    assert shown in explained(PEOPLE.folder, statement)


def test_the_keys_of_a_join_prune_its_larger_side(tmp_path):
    source = f"{take_snapshots(tmp_path, 'tuesday')}?snapshot=latest"
    join = "FROM ks.people a JOIN people_da b ON a.id = b.id WHERE b.age = 33"
    keys = {row["id"] for row in load("people_da").typed_rows if row["age"] == 33}
    both = keys & {row["id"] for row in PEOPLE.typed_rows}
    assert len(both) > 1
    assert rows_of(source, f"SELECT a.id {join} ORDER BY 1") == [(key,) for key in sorted(both)]
    plan = explained(source, f"EXPLAIN ANALYZE SELECT a.email {join}")
    assert max(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) partition", plan)) < 20


def test_wider_keys_from_a_file_prune(tmp_path):
    (tmp_path / "keys.csv").write_text(f"id\n7\n42\n{2**32 + 8}\n")
    join = f"SELECT w.id, p.id AS found FROM '{tmp_path}/keys.csv' w LEFT JOIN people p USING (id)"
    assert rows_of(PEOPLE.folder, f"{join} ORDER BY 1") == [(7, 7), (42, 42), (2**32 + 8, None)]
    plan = explained(PEOPLE.folder, f"EXPLAIN ANALYZE {join.replace('LEFT', '')}")
    assert "Candidates: 2 partitions" in plan


def test_a_pipe_is_refused_and_not_read_as_empty():
    result = COMMAND.run("sql", PEOPLE.folder, "FROM read_csv('/dev/stdin')", stdin="1\n2\n")
    assert result.returncode > 0 and "save it to a file" in result.stderr


def test_only_the_tables_that_are_read_choose_the_latest_snapshot(tmp_path):
    data = take_snapshots(tmp_path, "monday", "tuesday")
    shutil.rmtree(next(data.glob("ks/people-*/snapshots/tuesday")))
    source = f"{data}?snapshot=latest"
    count = "SELECT (SELECT count(*) FROM replicas) AS people -- people"
    assert rows_of(source, count) == [(len(load("replicas/node2").rows),)]
    others = "SELECT table_name FROM information_schema.tables WHERE table_name <> 'people'"
    assert sorted(rows_of(source, others)) == [("people_da",), ("replicas",)]


def test_a_pivot_and_an_alias_with_capitals():
    pivot = "PIVOT (SELECT gender FROM people WHERE id = 42) ON upper(gender)"
    (gender,) = [row["gender"] for row in PEOPLE.typed_rows if row["id"] == 42]
    printed = COMMAND.output("sql", PEOPLE.folder, pivot, "--format", "json")
    assert json.loads(printed) == {gender.upper(): 1}


def test_every_table_is_of_one_snapshot(tmp_path):
    data = take_snapshots(tmp_path, "monday", "tuesday", "wednesday")
    tables = rows_of(f"{data}?snapshot=tuesday", "SHOW TABLES")
    assert tables == [("people",), ("people_da",), ("replicas",)]
    count = "SELECT count(*) FROM ks.replicas"
    for day, node in [("monday", "node1"), ("latest", "node3")]:
        assert rows_of(f"{data}?snapshot={day}", count) == [(len(load(f"replicas/{node}").rows),)]
    wrong = COMMAND.error(rpc.INVALID_ARGUMENT, "sql", f"{data}?snapshot=monday", "FROM peple")
    assert '"people"' in wrong


def test_rows_keep_their_order_under_a_limit():
    keys = [(row["id"],) for row in PEOPLE.typed_rows]
    assert rows_of(PEOPLE.folder, "SELECT id FROM people") == keys
    assert rows_of(PEOPLE.folder, "SELECT id FROM people LIMIT 5 OFFSET 2") == keys[2:7]


def test_each_format(tmp_path):
    statement = "SELECT id, '=' || city AS c, 'nan'::DOUBLE AS n FROM people WHERE id = 42"
    (city,) = [row["city"] for row in PEOPLE.typed_rows if row["id"] == 42]
    assert rows_of(PEOPLE.folder, statement) == [(42, f"={city}", "NaN")]
    text = COMMAND.output("sql", PEOPLE.folder, statement, "--format", "csv")
    assert list(csv.reader(io.StringIO(text))) == [["id", "c", "n"], ["42", f"'={city}", "nan"]]
    for name in ("a.parquet", "a.arrow"):
        COMMAND.output("sql", PEOPLE.folder, statement, "--output", tmp_path / name)
    stream = pa.ipc.open_stream(tmp_path / "a.arrow").read_all()
    for table in (stream, parquet.read_table(tmp_path / "a.parquet")):
        assert table.select(["id", "c"]).to_pylist() == [{"id": 42, "c": f"={city}"}]


@pytest.mark.parametrize(
    "statement",
    [
        "INSTALL httpfs",
        "LOAD httpfs",
        "COPY people TO 'x.csv'",
        "EXPLAIN ANALYZE COPY people TO 'x'",
        "CREATE TABLE t AS SELECT 1; FROM t",
    ],
)
def test_only_queries_run(statement):
    assert "--output" in COMMAND.error(rpc.INVALID_ARGUMENT, "sql", PEOPLE.folder, statement)


def test_no_extension_is_loaded_for_a_query():
    statement = "SELECT current_setting('autoinstall_known_extensions') OR "
    statement += "current_setting('autoload_known_extensions')"
    assert rows_of(PEOPLE.folder, statement) == [(False,)]


def test_a_damaged_table_keeps_its_code_and_leaves_no_output(tmp_path):
    copy = shutil.copytree(FIXTURES / "people", tmp_path / "people")
    stored = bytearray((copy / "nb-1-big-Data.db").read_bytes())
    stored[len(stored) // 2] ^= 1
    (copy / "nb-1-big-Data.db").write_bytes(stored)
    output = tmp_path / "rows.csv"
    message = COMMAND.error(rpc.DATA_LOSS, "sql", copy, "FROM people", "--output", output)
    assert "nb-1-big-Data.db" in message and not output.exists()
