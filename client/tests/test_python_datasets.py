"""Datasets in DuckDB, Polars and PyArrow. Truth is each one's own answer on a copy of the rows."""

import gc
import os
import random
from collections import Counter
from datetime import UTC, datetime
from functools import reduce
from operator import or_

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import saiplan
from harness.rpc import eventually
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from support.frame_filters import FrameFilters

PEOPLE = load("people")
SEED = int(os.environ.get("SEED", 1))
FILTERS = int(os.environ.get("FILTERS", 120))
OPTIONS = {"uuids_as_text": True, "portable_types": True, "times_as_integers": True}


@pytest.fixture(scope="module")
def client(server):
    with saiplan.connect(server) as connected:
        yield connected


@pytest.fixture
def people(client):
    with client.dataset(PEOPLE.folder) as dataset:
        yield dataset


@pytest.fixture
def database():
    with duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'Asia/Kolkata'")
        yield connection


def both_ways(client, truth):
    """A dataset, and a plain scan of its rows. Left out are the columns that Arrow cannot hold."""
    columns = {}
    for name in truth.table.types:
        try:
            rows = client.scan(truth.folder, columns=f'"{name}"', **OPTIONS).read_all()
        except saiplan.InvalidArgument as error:
            assert error.code == "OUT_OF_RANGE"
        else:
            columns[name] = rows[name]
    spellings = [f'"{name}"' for name in columns]
    return client.dataset(truth.folder, columns=spellings, **OPTIONS), pa.table(columns)


def register(database, dataset, rows):
    database.register("pushed", dataset)
    database.register("copied", rows)
    database.execute("CREATE TABLE plain AS SELECT * FROM copied")


def key_of(truth):
    return truth.table.names("partition_key", "clustering")


def printed(names, prefix=""):
    """As text, since Python holds neither every date nor two NaNs that are equal."""
    return ", ".join(f'{prefix}"{name}"::VARCHAR' for name in names)


class Tally:
    """Counts the queries that ran, and those of them that planned only a part of the table."""

    def __init__(self, dataset):
        dataset.count_rows()
        self._dataset, self._whole = dataset, dataset.last_scan.partitions
        self.ran = self.pruned = 0

    def count(self):
        self.ran += 1
        scan, self._dataset.last_scan = self._dataset.last_scan, None
        self.pruned += scan is not None and scan.partitions < self._whole


UNINDEXED = ["types_nb", "legacy_types"]
TABLES = ["people", "indexed", "wide_nb", "descending", "hazard_numbers", *UNINDEXED]


@pytest.mark.filterwarnings("ignore::saiplan.DataWarning")
@pytest.mark.parametrize("name", TABLES)
def test_random_filters_in_duckdb(client, database, name):
    truth = load(name)
    dataset, rows = both_ways(client, truth)
    register(database, dataset, rows)
    filters, tally = FrameFilters(truth, rows.column_names, SEED), Tally(dataset)
    for _ in range(FILTERS):
        query = f"SELECT {printed(key_of(truth))} FROM {{}} WHERE {filters.duckdb()}"
        if all(word in query for word in ("'nan'", "c_float", "c_double")):
            continue  # DuckDB does not say which of them is <= NaN.
        try:
            expected = database.sql(query.format("plain")).fetchall()
        except (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.BinderException):
            continue
        assert database.sql(query.format("pushed")).fetchall() == expected, query
        tally.count()
    assert tally.ran > FILTERS * 0.6
    assert name in UNINDEXED or tally.pruned > tally.ran * 0.1


@pytest.mark.filterwarnings("ignore::saiplan.DataWarning", "ignore:Comparisons with None")
@pytest.mark.parametrize("name", TABLES)
def test_random_filters_in_polars(client, name):
    truth = load(name)
    dataset, rows = both_ways(client, truth)
    pushed, plain = dataset.to_polars(), pl.DataFrame(rows).lazy()
    filters, tally = FrameFilters(truth, rows.column_names, SEED), Tally(dataset)
    for _ in range(FILTERS):
        try:
            filter = filters.polars()
            expected = plain.filter(filter).select(key_of(truth)).collect()
        except (pl.exceptions.PolarsError, OverflowError, TypeError, ValueError, RuntimeError):
            continue
        assert pushed.filter(filter).select(key_of(truth)).collect().equals(expected), str(filter)
        tally.count()
    assert tally.ran > FILTERS * 0.5
    assert name in UNINDEXED or tally.pruned > tally.ran * 0.1


@pytest.mark.filterwarnings("ignore::saiplan.DataWarning")
@pytest.mark.parametrize("name", ["people", "indexed"])
def test_random_joins_in_duckdb(client, database, name):
    truth, chance = load(name), random.Random(SEED)
    dataset, rows = both_ways(client, truth)
    register(database, dataset, rows)
    filters, tally = FrameFilters(truth, rows.column_names, SEED), Tally(dataset)
    keys = f"{printed(key_of(truth), 'a.')}, {printed(key_of(truth), 'b.')}"
    for _ in range(FILTERS // 2):
        column, kind = chance.choice(list(filters.types)), chance.choice(["", "", "RIGHT"])
        few = f"SELECT * FROM plain WHERE {filters.duckdb()} LIMIT {chance.choice([1, 3, 8])}"
        try:
            database.execute(f"CREATE OR REPLACE TABLE b AS {few}")
        except (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.BinderException):
            continue
        query = f'SELECT {keys} FROM {{}} a {kind} JOIN b ON a."{column}" = b."{column}"'
        # DuckDB takes an Arrow table to have one row, and would rather send its keys to `b`.
        database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        results = [Counter(database.sql(query.format(t)).fetchall()) for t in ("pushed", "plain")]
        assert results[0] == results[1], (query, few)
        tally.count()
    assert tally.pruned > tally.ran * 0.25


@pytest.mark.filterwarnings("ignore::saiplan.DataWarning")
def test_random_joins_in_polars(client):
    dataset, rows = both_ways(client, PEOPLE)
    filters, tally = FrameFilters(PEOPLE, rows.column_names, SEED), Tally(dataset)
    chance = random.Random(SEED)
    for _ in range(FILTERS // 3):
        on, how = chance.choice(["id", "email"]), chance.choice(["inner", "left", "semi", "anti"])

        def join(frame, left, right, on=on, how=how):
            return frame.join(frame.filter(right), on, how).filter(left).sort("id").collect()

        try:
            sides = filters.polars(), filters.polars()
            expected = join(pl.DataFrame(rows).lazy(), *sides)
        except (pl.exceptions.PolarsError, OverflowError, TypeError, ValueError, RuntimeError):
            continue
        assert join(dataset.to_polars(), *sides).equals(expected), (on, how, *map(str, sides))
        tally.count()
    assert tally.pruned > tally.ran * 0.1


@pytest.mark.parametrize(
    "where",
    [
        "c_double > 0",
        "c_double >= 'inf'",
        "c_double <= 'nan'",
        "c_float BETWEEN 0 AND 'nan'",
        "c_double IN (0, 7, 'nan')",
        "c_double IN ('-0.0', 7, 9)",
        "c_timestamp >= TIMESTAMPTZ '1970-01-01 00:00:00.0005+00'",
        "c_timestamp < TIMESTAMPTZ '1970-01-01 00:00:00.0005+00'",
        "c_uuid > '8'",
        "c_timeuuid < '8'",
        "c_inet > '2'",
        "c_text = ''",
        "c_blob = ''",
        "c_ascii < 'é'",
        "\"Mixed Case\" > 'a'",
        "u.x > 0",
        "c_duration.months < 1",
    ],
)
def test_duckdb_keeps_its_own_comparisons(client, database, where):
    register(database, *both_ways(client, load("types_nb")))
    expected = database.sql(f"SELECT k FROM plain WHERE {where}").fetchall()
    assert expected and database.sql(f"SELECT k FROM pushed WHERE {where}").fetchall() == expected


def test_an_ipv6_address_that_maps_an_ipv4_one_is_found_by_its_text(client, database):
    register(database, *both_ways(client, load("hazard_numbers")))
    (text,) = database.sql("SELECT i FROM plain WHERE i LIKE '::ffff:%'").fetchone()
    assert database.sql(f"SELECT i FROM pushed WHERE i = '{text}'").fetchall() == [(text,)]


def test_duckdb_is_refused_rather_than_misread(client, database):
    database.register("types", client.dataset(load("types_nb").folder))
    with pytest.raises(Exception, match="IS NOT NULL"):
        database.sql("SELECT c_double FROM types WHERE c_float <= 'nan'").fetchall()


@pytest.mark.filterwarnings("ignore::saiplan.DataWarning")
def test_each_type_prunes(client, database):
    truth = load("indexed")
    dataset, rows = both_ways(client, truth)
    register(database, dataset, rows)
    indexed = {
        index.column for index in client.describe(truth.folder).indexes if index.kind == "sai"
    }
    names = indexed & set(FrameFilters(truth, rows.column_names, SEED).types)
    assert {truth.table.types[name].kind for name in names} >= {"uuid", "inet", "decimal", "date"}
    in_duckdb, in_polars, frame = Tally(dataset), Tally(dataset), pl.DataFrame(rows)
    for name in sorted(names):
        value = frame[name].drop_nulls().head(1)
        found = dataset.to_polars().filter(pl.col(name).is_in(value.implode())).collect()
        assert len(found) == (frame[name] == value).sum()
        in_polars.count()
        database.execute(f'SET VARIABLE v = (SELECT min("{name}") FROM plain)')
        database.sql(f"SELECT count(*) FROM pushed WHERE \"{name}\" = getvariable('v')").fetchall()
        in_duckdb.count()
        assert in_duckdb.pruned == in_polars.pruned == in_polars.ran, name


def test_duckdb_finds_it_by_name_and_reads_it_many_times(people):
    assert people.last_scan is None
    query = "SELECT count(*) FROM people a JOIN people b USING (id) WHERE a.age = 42 AND b.age = 42"
    expected = sum(row["age"] == 42 for row in PEOPLE.typed_rows)
    for _ in range(2):
        assert duckdb.sql(query).fetchall() == [(expected,)]
        assert expected <= people.last_scan.partitions < 3 * expected
    assert duckdb.sql("SELECT count(*) FROM people").fetchall() == [(len(PEOPLE.rows),)]


def test_duckdb_sends_the_keys_of_a_join(client, people):
    few = client.dataset(PEOPLE.folder)
    query = (
        "SELECT people.id FROM people JOIN few USING (id) WHERE few.email = 'user77@example.com'"
    )
    assert duckdb.sql(query).fetchall() == [(77,)]
    assert people.last_scan.partitions == few.last_scan.partitions == 1


def test_duckdb_keeps_nulls_in_its_top_rows(client, database):
    register(database, *both_ways(client, load("types_nb")))
    query = "SELECT k, c_double::VARCHAR FROM {} ORDER BY k LIMIT 100"
    expected = database.sql(query.format("plain")).fetchall()
    assert database.sql(query.format("pushed")).fetchall() == expected
    assert None in dict(expected).values()


def test_columns_that_a_query_leaves_out_are_not_read(client):
    types = client.dataset(load("types_nb").folder, decimal_scale=0)
    keys = [row["k"] for row in load("types_nb").typed_rows]
    assert [k for (k,) in duckdb.sql("SELECT k FROM types").fetchall()] == keys
    assert types.to_polars().select("k").collect()["k"].to_list() == keys
    with pytest.raises(duckdb.Error, match="c_decimal"):
        duckdb.sql("SELECT c_decimal FROM types").fetchall()
    with pytest.raises(Exception, match="c_decimal"):
        types.to_polars().select("c_decimal").collect()


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize(
    "query",
    [
        lambda frame: frame.head(7),
        lambda frame: frame.head(0),
        lambda frame: frame.head(500).filter(pl.col("age") > 80),
        lambda frame: frame.filter(pl.col("age") > 80).head(7),
        lambda frame: frame.filter(pl.col("age") > 999),
        lambda frame: frame.filter((pl.col("age") & 1) == 1, ~pl.col("age") < -50),
        lambda frame: frame.filter(pl.col("age") > pl.col("score")).select("email"),
        lambda frame: frame.filter(pl.col("age").cast(pl.Int8, strict=False).is_null()),
        lambda frame: frame.filter(pl.col("id").cast(pl.Int8, strict=False).is_null()),
        lambda frame: frame.filter(pl.col("id").is_in(list(range(0, 60_000, 3)))),
        lambda frame: frame.with_row_index().filter(pl.col("age") == 42),
        lambda frame: frame.select(pl.len()),
    ],
)
def test_polars_queries(client, people, query, engine):
    expected = query(pl.DataFrame(client.scan(PEOPLE.folder)).lazy()).collect()
    assert query(people.to_polars()).collect(engine=engine).equals(expected)


def test_polars_pushes_times_of_any_zone(client):
    dataset, rows = both_ways(client, load("indexed"))
    name = next(field.name for field in rows.schema if pa.types.is_timestamp(field.type))
    tally = Tally(dataset)
    for time in (datetime(2024, 1, 1, tzinfo=UTC), pl.datetime(2024, 1, 1, time_zone="UTC")):
        found = dataset.to_polars().filter(pl.col(name) > time).select(name).collect()
        assert found.equals(pl.DataFrame(rows).filter(pl.col(name) > time).select(name))
        tally.count()
    assert tally.pruned == 2


def test_pyarrow_methods(client, people):
    rows = client.scan(PEOPLE.folder).read_all()
    assert people.to_table().equals(rows) and people.head(5).equals(rows.slice(0, 5))
    for filter in (
        pc.field("age") > 80,
        ~pc.field("city").isin(["Lisbon"]),
        pc.field("city").isin(["Lisbon", None]),
        pc.scalar(True) & (pc.scalar(80) < pc.field("age")),
        ~pc.if_else(
            pc.field("age").is_valid(), pc.field("age").isin([42]), pa.scalar(None, pa.bool_())
        ),
        pc.match_substring(pc.field("email"), "77"),
    ):
        expected = rows.filter(filter).select(["id", "score"])
        assert people.to_table(["id", "score"], filter).equals(expected)
        assert people.scanner(["id", "score"], filter).head(3).equals(expected.slice(0, 3))
        assert people.count_rows(filter) == len(expected)
    assert people.count_rows() == len(rows)
    with pytest.raises(OSError, match="to_table"):
        ds.Scanner.from_dataset(people).to_table()


def test_a_filter_past_the_limits_is_left_to_the_caller(client, people):
    rows = client.scan(PEOPLE.folder).read_all()
    deep = pc.field("age") == 42
    for n in range(100):
        deep = (deep | (pc.field("id") == n)) & (pc.field("age") != n + 50)
    for filter in (deep, (pc.field("age") == 42) & (pc.field("city") != "x" * (33 << 20))):
        assert 0 < people.count_rows(filter) == len(rows.filter(filter))


def test_a_long_chain_prunes_in_polars(people):
    tally, ages = Tally(people), range(-150, 20)
    found = people.to_polars().filter(reduce(or_, (pl.col("age") == n for n in ages))).collect()
    tally.count()
    assert tally.pruned and len(found) == sum(row["age"] in ages for row in PEOPLE.typed_rows) > 0


def test_its_own_filter_and_columns(client):
    columns = ["id", "writetime(age)", "lower(city)"]
    old = client.dataset(PEOPLE.folder, "age > 80", columns=columns)
    expected = client.scan(PEOPLE.folder, "age > 80 AND lower(city) = 'lisbon'", columns=columns)
    found = duckdb.sql("FROM old WHERE \"lower(city)\" = 'lisbon'").to_arrow_table()
    assert old.schema.names == columns
    assert len(found) and found.to_pylist() == expected.read_all().to_pylist()
    with pytest.raises(saiplan.InvalidArgument, match="gender"):
        client.dataset(PEOPLE.folder, columns=["gendr"])


def test_shows_its_schema_as_text(client):
    dataset = client.dataset(PEOPLE.folder, "city != '<script>\x1b'")
    page = dataset._repr_html_()
    assert all(f">{column.name}<" in page for column in PEOPLE.table.columns)
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert "\x1b" not in repr(dataset) and repr(dataset).splitlines()[2].split()[:2] == [
        "id",
        "int",
    ]


def test_its_pin_lasts_as_long_as_it_is_used(serve, tmp_path):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        client = saiplan.connect(serve("--allow", sidecar.source()).address)
        frame = client.dataset(sidecar.source()).to_polars()
        gc.collect()
        assert [len(frame.collect()) for _ in range(2)] == [len(PEOPLE.rows)] * 2
        assert len(sidecar.snapshots()) == 1
        del frame
        gc.collect()
        eventually(lambda: not sidecar.snapshots())

        dataset = client.dataset(sidecar.source())
        client.close()
        assert not sidecar.snapshots()
        with pytest.raises(saiplan.Error, match="closed"):
            dataset.to_table()
