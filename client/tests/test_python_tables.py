"""Many tables by name, and the kinds of table and column that differ from the ordinary."""

import os
import shutil
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pytest

import saiplan
from oracle.truth import load
from saiplan._servers import Failover
from sources.sidecar import table_id
from support.answers import as_rows, true_rows

PEOPLE, WIDE = load("people"), load("wide_nb")


@pytest.fixture
def client(server):
    with saiplan.connect(server) as connected:
        yield connected


@pytest.fixture
def data(tmp_path):
    """A data directory with a snapshot `nightly` of two tables, and a broken `older` of one."""
    for truth, tag in [(PEOPLE, "nightly"), (WIDE, "nightly"), (PEOPLE, "older")]:
        table = tmp_path / "data" / "ks" / f"{truth.folder.name}-{table_id(truth.folder)}"
        snapshot = shutil.copytree(truth.folder, table / "snapshots" / tag)
    next(snapshot.glob("*-Data.db")).unlink()
    return tmp_path / "data"


def test_ls(client, data):
    people, wide = listing = client.ls(data)
    assert [people.name, wide.name] == ["ks.people", "ks.wide_nb"]
    assert {each.name: each.complete for each in people.snapshots} == {
        "nightly": True,
        "older": False,
    }
    [nightly] = client.ls(f"{data}?snapshot=nightly", "ks.people")[0].snapshots
    assert nightly.time.replace(microsecond=0) == datetime(2025, 1, 1, 0, 33, 25, tzinfo=UTC)
    assert nightly.bytes == sum(map(os.path.getsize, PEOPLE.folder.glob("*-Data.db")))
    assert [table.table for table in client.ls(data, table="wide_nb")] == ["wide_nb"]
    assert len(repr(listing).splitlines()) == 4 and ">ks.wide_nb<" in listing._repr_html_()


def test_a_listing_shows_names_as_text():
    snapshot = saiplan.Snapshot("<b>\x1b[2J", None, 0, True, "")
    listing = saiplan.Listing([saiplan.Table("Shop", "orders", "", [snapshot])])
    assert listing[0].name == '"Shop".orders'
    assert "\x1b" not in repr(listing) and "<b>" not in listing._repr_html_()


@pytest.mark.parametrize("pinned", [False, True])
def test_every_method_takes_a_table(client, data, pinned):
    source = f"{data}?snapshot=nightly"
    source = client.pin(source, tables="ks.*") if pinned else source
    for truth in (PEOPLE, WIDE):
        name = truth.folder.name
        table = {"table": f"ks.{name}"}
        assert client.describe(source, **table).table == name
        assert client.explain(source, **table).header.table == name
        assert client.plan(source, **table).header.table == name
        assert client.scan(source, **table).read_all().num_rows == len(truth.rows)
        assert client.dataset(source, **table).count_rows() == len(truth.rows)
    cities = client.values(source, "city", table="people", exact=True)
    assert {city.value for city in cities} == {row["city"] for row in PEOPLE.typed_rows} - {None}


def test_a_pin_of_many_tables(client, data):
    with client.pin(f"{data}?snapshot=nightly", tables=["people", "ks.wide_nb"]) as pin:
        assert [(t.name, t.error) for t in pin.tables] == [("ks.people", ""), ("ks.wide_nb", "")]
        people, wide = (client.dataset(pin, table=table.name) for table in pin.tables)
        counts = duckdb.sql("SELECT (SELECT count(*) FROM people), (SELECT count(*) FROM wide)")
        assert counts.fetchall() == [(people.count_rows(), wide.count_rows())]
        with pytest.raises(saiplan.Error, match="wide_nb"):
            client.scan(pin)
        with pytest.raises(TypeError, match="consistency"):
            client.scan(pin, table="people", consistency="ONE")
    with pytest.raises(ValueError, match="only one"):
        client.pin(data, table="people", tables="*")


def test_counters(client):
    truth = load("counters_nb")
    types = truth.table.types
    rows = client.scan(truth.folder).read_all().select(list(types))
    assert as_rows((row.values() for row in rows.to_pylist()), types) == true_rows(truth)
    name = next(column.name for column in truth.table.columns if column.type == "counter")
    expected = Counter(row[name] for row in truth.typed_rows if (row[name] or 0) > 0)
    counters = client.dataset(truth.folder)
    assert (
        Counter(
            n for (n,) in duckdb.sql(f"SELECT {name} FROM counters WHERE {name} > 0").fetchall()
        )
        == expected
    )
    assert Counter(counters.to_polars().filter(pl.col(name) > 0).collect()[name]) == expected
    assert expected


def test_derived_columns(client):
    truth = load("types_nb")
    columns = ["*", "u.x", "maxwritetime(l)", "CAST(c_int AS text)", "CAST(c_decimal AS text)"]
    options = {"columns": columns, "portable_types": True, "uuids_as_text": True}
    rows = client.scan(truth.folder, **options).read_all()
    assert rows.column_names[-2:] == ["u.x", "maxwritetime(l)"]
    assert rows["u.x"].to_pylist() == [row["u"] and row["u"][0] for row in truth.typed_rows]
    decimals = [text and Decimal(text) for text in rows["c_decimal"].to_pylist()]
    assert decimals == [row["c_decimal"] for row in truth.typed_rows]

    types = client.dataset(truth.folder, **options)
    assert types.schema.names == rows.column_names
    where = {"c_int > '2'": pl.col("c_int") > "2", '"u.x" > 0': pl.col("u.x") > 0}
    for sql, expression in where.items():
        expected = (
            pl.DataFrame(rows.select(["k", "c_int", "u.x"])).filter(expression)["k"].to_list()
        )
        assert [k for (k,) in duckdb.sql(f"SELECT k FROM types WHERE {sql}").fetchall()] == expected
        assert types.to_polars().filter(expression).select("k").collect()["k"].to_list() == expected
        assert expected


def test_resumes_after_a_row_whose_clustering_ends_in_nulls(client, server, monkeypatch):
    """Every batch is one row, and the stream is broken after each."""
    truth = load("compact_composite_nb")
    whole = client.scan(truth.folder).read_all()
    assert len(whole) == len(truth.rows) and whole[truth.table.names("clustering")[-1]].null_count
    stream, tickets = Failover.stream_bytes, []

    def broken(call, method, request):
        if not method.endswith("DoGet"):
            yield from stream(call, method, request)
            return
        tickets.append(request.ticket)
        for number, message in enumerate(stream(call, method, request)):
            if number == 2:  # After the schema and one batch.
                raise saiplan.Unavailable("broken", "UNAVAILABLE")
            yield message

    monkeypatch.setattr(Failover, "stream_bytes", broken)
    with saiplan.connect([server, server]) as failing:
        assert failing.scan(truth.folder, batch_rows=1, splits=1).read_all().equals(whole)
    assert any(b"nullClustering" in ticket for ticket in tickets)
