"""What both connectors promise in SQL, with no server."""

import os
import re
import signal
from collections import Counter
from decimal import Decimal

import pytest

import saiplan
from oracle.truth import load
from support import processes
from support.answers import as_rows, true_rows
from support.engine_filters import EngineFilters
from support.estate import MONDAY, TUESDAY, take_snapshots
from support.sql import FlinkSql, SparkSql

PEOPLE = load("people")
WOMEN = "age > 30 AND gender = 'female'"
WOMEN_ROWS = true_rows(PEOPLE, lambda row: (row["age"] or 0) > 30 and row["gender"] == "female")


@pytest.fixture(params=["spark", "flink"])
def sql(request):
    return {"spark": SparkSql, "flink": FlinkSql}[request.param](
        request.getfixturevalue(request.param)
    )


def read(sql, truth, where="TRUE", **options):
    sql.table("t", truth.table, **{"source": truth.folder} | options)
    return as_rows(sql.rows(f"SELECT * FROM t WHERE {where}"), truth.table.types)


def test_each_jvm_has_one_engine_from_the_jar_and_replaces_it(sql, user_cache):
    relative = os.path.relpath(PEOPLE.folder)
    assert read(sql, PEOPLE, WOMEN, source=relative, splits=8) == WOMEN_ROWS
    engines = processes.engines_under(sql.pid)
    assert len(engines) == len(set(map(processes.parent, engines))) > 0
    for pid in engines:
        outside = {f for f in processes.code_files(pid) if not f.is_relative_to(user_cache)}
        assert all(file.is_relative_to("/usr") or file.parts[1][:3] == "lib" for file in outside)
        if processes.is_executor(processes.parent(pid)):
            assert processes.command(pid)[2:] == ["--threads", "1", "--memory", "256MiB"]
        os.kill(pid, signal.SIGKILL)
    assert read(sql, PEOPLE, WOMEN) == WOMEN_ROWS


def test_workers_plan_slices_of_the_ring(sql):
    truth = load("wide_da")
    assert read(sql, truth, plan_on_workers=True) == true_rows(truth)
    assert read(sql, PEOPLE, WOMEN, plan_on_workers=True, splits=5) == WOMEN_ROWS
    assert sql.rows("SELECT COUNT(*) FROM t WHERE age > 999") == [[0]]
    assert len(sql.rows("SELECT id FROM t LIMIT 7")) == 7


def test_a_catalog_gives_every_table_from_one_snapshot(sql, tmp_path):
    data = take_snapshots(tmp_path, "monday", "tuesday")
    name = sql.catalog(source=f"{data}?snapshot=latest")
    sql.rows(f"SELECT id FROM {name}.ks.people WHERE id = 1")
    take_snapshots(data, "wednesday")
    assert sql.rows(f"SHOW DATABASES IN {name}") == [["ks"]]
    tables = sql.rows(f"SHOW TABLES IN {name}.ks")
    assert [row[sql.name == "spark"] for row in tables] == list(TUESDAY)
    described = [(row[0], row[1].lower()) for row in sql.rows(f"DESCRIBE {name}.ks.replicas")]
    assert described == [("k", "int"), ("a", "int"), ("b", "int"), ("origin", "string")]

    replicas, ids = load(TUESDAY["replicas"]), {row["id"] for row in PEOPLE.typed_rows}
    joined = sql.rows(f"SELECT r.* FROM {name}.ks.replicas r JOIN {name}.ks.people p ON k = id")
    assert as_rows(joined, replicas.table.types) == true_rows(replicas, lambda r: r["k"] in ids)
    with pytest.raises(Exception, match=r"(?s)nobody.*(not|cannot be) found"):
        sql.rows(f"SELECT * FROM {name}.ks.nobody")
    with pytest.raises(Exception, match="can only be read"):
        sql.rows(f"DROP TABLE {name}.ks.people")


def test_picks_a_table_of_a_data_directory_or_of_a_pin(sql, server, tmp_path):
    source = f"{take_snapshots(tmp_path, 'monday', 'tuesday')}?snapshot=monday"
    truth = load(MONDAY["replicas"])
    assert read(sql, truth, source=source, table="ks.replicas") == true_rows(truth)
    with saiplan.connect(server) as client, client.pin(source) as pin:
        sql.table("t", truth.table, pin=pin.text, table="replicas")
        assert as_rows(sql.rows("SELECT * FROM t"), truth.table.types) == true_rows(truth)


def test_reads_parts_and_casts_of_columns(sql):
    truth = load("indexed")
    columns = "*, m['it''s'], CAST(c_varint AS text), CAST(c_decimal AS decimal(38, 21))"
    declared = {
        "k": "INT",
        "m['it''s']": "INT",
        "c_varint": "STRING",
        "c_decimal": "DECIMAL(38, 21)",
        "u.label": "STRING",
        "writetime(l)": "ARRAY<BIGINT>",
        "maxwritetime(l)": "BIGINT",
    }
    types = ", ".join(f"`{name}` {type}" for name, type in declared.items())
    sql.table("t", types, source=truth.folder, columns=columns)
    select = f"SELECT {', '.join(f'`{name}`' for name in declared)} FROM t"
    rows = {row[0]: row for row in sql.rows(select)}
    assert len(rows) == len(truth.rows)
    for row in truth.typed_rows:
        _, element, varint, decimal, label, times, newest = rows[row["k"]]
        assert element == dict(row["m"] or ()).get("it's")
        assert varint == (None if row["c_varint"] is None else str(row["c_varint"]))
        assert (decimal if decimal is None else Decimal(decimal)) == row["c_decimal"]
        assert label == (row["u"] and row["u"][1])
        assert len(times or ()) == len(row["l"] or ()) and newest == max(times or [None])
    in_order_of_text = sorted(k for k, row in rows.items() if (row[2] or "9") < "2")
    assert (
        sorted(k for (k,) in sql.rows("SELECT k FROM t WHERE c_varint < '2'")) == in_order_of_text
    )


def test_pushes_a_filter_on_a_field_of_a_user_type(sql):
    truth = load("indexed")
    sql.table("t", truth.table, source=truth.folder)
    query = "SELECT k FROM t WHERE t.u.x > 0"
    expected = [row["k"] for row in truth.typed_rows if row["u"] and (row["u"][0] or 0) > 0]
    assert sorted(k for (k,) in sql.rows(query)) == sorted(expected) != []
    plan = sql.plan(query)
    assert re.search(r"(PushedFilters: |filter=)\[.*u\W+x", plan)
    assert not re.search(r"Filter \(.*> 0|where=", plan)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 12))]
)
def test_random_joins_give_the_same_rows_with_pushdown_off(sql, seed):
    truth = load("indexed")
    maker = EngineFilters(sql.name, truth, seed)
    joins = [maker.join("t", "k") for _ in range(8 if sql.name == "spark" else 4)]
    query = "\nUNION ALL ".join(f"SELECT {n} AS n, pair FROM ({j}) j" for n, j in enumerate(joins))
    rows = {}
    for pushdown in (True, False):
        sql.table("t", truth.table, source=truth.folder, pushdown=pushdown, splits=1)
        rows[pushdown] = Counter(map(tuple, sql.rows(query)))
    assert rows[True] == rows[False] != Counter(), query
