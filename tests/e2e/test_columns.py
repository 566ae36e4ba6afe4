"""Columns that are computed or taken from a part of a value, against Cassandra's SELECT."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet

from harness import rpc
from harness.api import last_key
from oracle.truth import load
from oracle.values import decode, parse_type

COLUMNS = {
    "v": "int",
    "s": "set<int>",
    "l": "list<text>",
    "m": "map<text, int>",
    "u": "spot",
    "f": "frozen<spot>",
    "fm": "frozen<map<text, int>>",
    "ss": "set<int> static",
    "su": "spot static",
    "sv": "int static",
}
DECIMALS = ["19.99", "0.3333333333333333333333333333333333", "-7", "1E+40", "1E-400"]


@pytest.fixture(scope="module")
def cells(oracle):
    """Elements that were written, given TTLs and deleted one by one, over three SSTables."""
    oracle.cql("CREATE TYPE ks.spot (x int, label text, y int)")
    definition = ", ".join(f"{name} {type}" for name, type in COLUMNS.items())
    oracle.create_table("cells", f"k int, c int, {definition}, PRIMARY KEY (k, c)")

    def write(timestamp, ttl, change, keys):
        update = f"UPDATE ks.cells USING TIMESTAMP {timestamp} AND TTL {ttl} SET {change}"
        oracle.cql(f"{update} WHERE k = {k} AND c = {k % 2}" for k in keys)

    whole = "v = 1, s = {1, 5}, l = ['a', 'b'], m = {'a': 1, 'k''s': 2}, u = {x: 1, y: 2}, "
    whole += "f = {label: 'f'}, fm = {'a': 7}, ss = {4}, su = {label: 's', y: 3}, sv = 2"
    write(1000, 0, whole, range(6))
    oracle.flush("cells")
    added = "s = s + {3}, l = l + ['c'], m['b'] = 5, u.label = 'u', ss = ss + {2}, su.x = 9"
    write(2000, 5000, added, [1, 2, 3, 6])
    write(2500, 10, "s = s + {0, 5}, m['a'] = 8, u.x = 4, su.y = 5, v = 3", [2, 4, 7])
    oracle.flush("cells")
    write(3000, 0, "s = s - {3}, m['b'] = null, u.label = null, ss = ss - {2}", [3])
    write(3000, 700, "s = {9}, u = {y: 1}, f = {x: 2}, su = null, l = null", [5])
    oracle.cql("UPDATE ks.cells USING TIMESTAMP 4000 SET ss = {1, 2}, su.y = 1 WHERE k = 8")
    oracle.cql("INSERT INTO ks.cells (k, c) VALUES (1, 5)")
    oracle.advance(100)
    return oracle.record("cells")


def scan(saiplan, truth, columns, where=""):
    """Each row's values."""
    lines = saiplan.scan(truth.folder, "--columns", columns, where=where)
    return [[*json.loads(line).values()] for line in lines]


def select(oracle, truth, columns):
    rows = oracle.cql(f"SELECT JSON {columns} FROM ks.{truth.table.name}", truth.now)
    return [[*json.loads(text).values()] for (text,) in rows]


def times(oracle, truth, operand):
    """SELECT JSON throws on the nulls in a list of times."""
    function, column = operand.removesuffix(")").split("(")
    type = "int" if function == "ttl" else "bigint"
    is_list = function != "maxwritetime" and not COLUMNS[column].startswith(("int", "frozen"))
    parsed = parse_type(f"list<{type}>" if is_list else type, {})
    rows = oracle.cql(f"SELECT {operand}, v FROM ks.cells", truth.now)
    return json.loads(json.dumps([decode(parsed, value) for value, _ in rows]))


@pytest.mark.parametrize("function", ["writetime", "maxwritetime", "ttl"])
@pytest.mark.parametrize("column", COLUMNS)
def test_the_times_of_cells(saiplan, oracle, cells, function, column):
    operand = f"{function}({column})"
    assert [time for (time,) in scan(saiplan, cells, operand)] == times(oracle, cells, operand)


def test_the_times_of_a_collection_are_an_arrow_list(api, oracle, cells):
    columns = ["writetime(s)", "ttl(u)", "maxwritetime(ss)"]
    table = api.read(api.plan(cells.folder, read={"columns": columns}))
    writetimes, ttls, newest = table.schema.types
    assert (writetimes.value_type, ttls.value_type, newest) == (pa.int64(), pa.int32(), pa.int64())
    assert table.to_pydict() == {column: times(oracle, cells, column) for column in columns}


@pytest.mark.parametrize(
    "part", ["u.x", "u.label", "f.label", "f.y", "su.y", "m['a']", "m['k''s']", "m['z']", "fm['a']"]
)
def test_a_part_of_a_value(saiplan, oracle, cells, part):
    assert scan(saiplan, cells, f"k, c, {part}") == select(oracle, cells, f"k, c, {part}")


@pytest.mark.parametrize(
    ("operand", "least"),
    [("u.y", 1), ("su.x", 0), ("f.x", 0), ("maxwritetime(s)", 1000), ("maxwritetime(su)", 1000)],
)
def test_a_filter_on_a_field_or_the_newest_write(saiplan, oracle, cells, operand, least):
    rows = select(oracle, cells, f"k, c, {operand}")
    wanted = [key for *key, value in rows if value is not None and value > least]
    assert wanted and scan(saiplan, cells, "k, c", f"{operand} > {least}") == wanted
    nulls = [key for *key, value in rows if value is None]
    assert scan(saiplan, cells, "k, c", f"{operand} IS NULL") == nulls


def test_a_star_beside_other_columns(saiplan, oracle, cells):
    every = ", ".join(cells.table.types)
    for columns in ("*, writetime(s)", "u.x, *, m['a'], ttl(v)"):
        assert scan(saiplan, cells, columns) == select(oracle, cells, columns.replace("*", every))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("u.lable", "label"),
        ("v.x", "user type"),
        ("s[1]", "map"),
        ("m[1]", "text"),
        ("maxwritetime(c)", "primary key"),
        ("CAST(v AS decimal(38, 2))", "only a decimal"),
        ("CAST(v AS bigint)", "text"),
    ],
)
def test_a_mistake_is_explained(saiplan, cells, columns, cause):
    assert cause in saiplan.error(rpc.INVALID_ARGUMENT, "scan", cells.folder, "--columns", columns)


def test_a_type_for_one_decimal_column(saiplan, oracle, tmp_path):
    oracle.create_table("amounts", "k int PRIMARY KEY, a decimal, b decimal")
    insert = "INSERT INTO ks.amounts (k, a, b) VALUES ({}, {}, 2.5)"
    oracle.cql(insert.format(k, a) for k, a in enumerate([*DECIMALS, "null"]))
    folder = oracle.snapshot("amounts")
    command = ("scan", folder, "--format", "parquet", "--output", tmp_path / "out", "--overwrite")

    def written(*options):
        saiplan.output(*command, *options)
        return parquet.read_table(tmp_path / "out").sort_by("k")

    assert "CAST" in saiplan.error(rpc.OUT_OF_RANGE, *command)
    table = written("--columns", "*, CAST(a AS text)")
    assert table.schema.names == ["k", "a", "b"]
    assert table.schema.types == [pa.int32(), pa.string(), pa.decimal128(38, 19)]
    assert table["a"].to_pylist() == [*DECIMALS, None]

    scaled = ("--columns", "k, CAST(a AS decimal(38, 34)), CAST(b AS decimal(38, 1))")
    table = written(*scaled, "--where", "k < 3")
    assert table.schema.types[1:] == [pa.decimal128(38, 34), pa.decimal128(38, 1)]
    assert table["a"].to_pylist() == [*map(Decimal, DECIMALS[:3])]
    saiplan.error(rpc.OUT_OF_RANGE, *command, *scaled)
    rounding = ("--columns", "CAST(a AS decimal(38, 1))", "--where", "k = 0")
    saiplan.error(rpc.OUT_OF_RANGE, *command, *rounding)


@pytest.mark.parametrize("name", ["compact_composite_me", "compact_composite_nb_dropped"])
def test_a_read_resumes_after_a_null_clustering_value(api, name):
    truth = load(name)
    options = {"reference_time": {"seconds": truth.now}, "read": {"batch_rows": 1}}
    (split,) = api.plan(truth.folder, split_count=1, **options).messages
    chunks = list(api.get(split.handle))
    rows = [row for chunk in chunks for row in chunk.data.to_pylist()]
    assert len(chunks) == len(rows) == len(truth.rows)
    assert {None, ""} <= {row["d"] for row in rows}
    for n, chunk in enumerate(chunks, start=1):
        rest = api.get_ticket(split.handle, resume_after=last_key(chunk.app_metadata))
        assert rest.read_all().to_pylist() == rows[n:], rows[n - 1]


def test_the_bounds_of_a_timeuuid_prune(saiplan, oracle):
    oracle.create_table("stamped", "k int PRIMARY KEY, id timeuuid")
    oracle.create_index("stamped", "id")
    insert = "INSERT INTO ks.stamped (k, id) VALUES ({}, {}Timeuuid('2024-03-{:02} 00:00+0000'))"
    oracle.cql(insert.format(k, ("min", "max")[k % 2], 1 + k // 2) for k in range(60))
    folder = oracle.snapshot("stamped")
    for low, high in (("min", "max"), ("max", "min")):
        where = f"id > {low}Timeuuid('2024-03-05 00:00+0000') "
        where += f"AND id <= {high}Timeuuid('2024-03-08 00:00+0000')"
        wanted = [row.json for row in oracle.rows("stamped", where=where)]
        assert wanted and saiplan.scan(folder, where=where) == wanted
        assert saiplan.plan(folder, where=where)["totals"]["planned"]["partitions"] < 10
