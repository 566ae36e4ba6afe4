import json
import re
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest

from harness.rpc import eventually
from oracle.jvm import JavaError
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from support.engine_filters import EngineFilters, by_filter, union
from support.estate import take_snapshots
from support.faults import Relay
from support.flink import compile_for_flink, create_table
from support.paths import QUICK_JVM, ROOT
from support.sql import FlinkSql

PEOPLE = load("people")
WOMEN = "age > 30 AND gender = 'female'"
WOMEN_COUNT = sum((r["age"] or 0) > 30 and r["gender"] == "female" for r in PEOPLE.typed_rows)


@pytest.fixture
def query(flink, server):
    def run(truth, statement, columns=None, settings=None, **options):
        options = {"server": server, "source": truth.folder} | options
        table = create_table("t", columns or truth.table, options)
        return flink.sql(table, statement, settings=settings)

    return run


def test_explain_shows_what_was_pushed(query):
    [[plan]] = query(PEOPLE, f"EXPLAIN SELECT id FROM t WHERE {WOMEN} LIMIT 3")
    plan = plan.partition("Optimized Execution Plan")[2]
    assert ">(age, 30)" in plan and "project=[id]" in plan and "limit=[3]" in plan
    assert "where=" not in plan


def test_pushdown_spares_the_network(query, server):
    def received(statement, **options):
        with Relay(server) as relay:
            return len(query(PEOPLE, statement, server=relay.address, **options)), relay.answered

    rows, everything = received(f"SELECT * FROM t WHERE {WOMEN}", pushdown=False)
    assert rows == WOMEN_COUNT
    rows, some = received(f"SELECT id FROM t WHERE {WOMEN}")
    assert rows == WOMEN_COUNT and some < everything / 5
    rows, few = received("SELECT * FROM t LIMIT 100", splits=20)
    assert rows == 100 and few < everything / 3


def test_counts_rows_and_limits_after_a_filter_that_flink_keeps(query):
    assert query(PEOPLE, f"SELECT COUNT(*) FROM t WHERE {WOMEN}") == [[WOMEN_COUNT]]
    assert len(query(PEOPLE, "SELECT id FROM t WHERE MOD(id, 100) = 0 LIMIT 7", splits=1)) == 7


def test_logs_a_warning_once_a_job(flink, query, server, serve, no_manifest):
    servers = f"{server},{serve().address}"
    for source, expected in ((PEOPLE.folder, 0), (no_manifest, 1)):
        for where, count in (("age > 999", 0), (WOMEN, WOMEN_COUNT)):
            start = flink.log.stat().st_size
            select = f"SELECT id FROM t WHERE {where}"
            assert len(query(PEOPLE, select, server=servers, source=source)) == count
            lines = re.findall(r"WARN saiplan\S+ - (.*)", flink.log.read_bytes()[start:].decode())
            assert len(lines) == expected
            assert all(re.fullmatch(r"ks\.people: .*manifest.* \[no_manifest]", s) for s in lines)


def test_reads_an_address_as_bytes_on_request(query):
    truth, columns = load("indexed"), "k INT, c_inet BYTES"
    select = "SELECT k, c_inet FROM t WHERE c_inet = X'c0000207'"
    keys = sorted(row["k"] for row in truth.typed_rows if row["c_inet"] == bytes([192, 0, 2, 7]))
    found = query(truth, select, columns, inets_as_binary=True)
    assert sorted(found) == [[key, "c0000207"] for key in keys] != []
    with pytest.raises(JavaError, match="c_inet is inet, which cannot be read as STRING"):
        query(truth, "SELECT * FROM t", inets_as_binary=True)


def assert_pushdown_changes_nothing(query, filters):
    # Not UTC, so that a timestamp that is taken for local time shows.
    settings = {"table.local-time-zone": "Asia/Kolkata", "parallelism.default": "1"}
    settings["execution.runtime-mode"] = "streaming"  # All scans then start at once.
    on, off = (
        by_filter(
            filters,
            query(
                load("indexed"),
                union("t", "k", filters),
                None,
                settings,
                pushdown=pushdown,
                splits=1,
            ),
        )
        for pushdown in (True, False)
    )
    assert on == off
    assert sum(map(bool, on.values())) > len(filters) / 3


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 20))]
)
def test_random_filters_give_the_same_rows_with_pushdown_off(query, seed):
    maker = EngineFilters("flink", load("indexed"), seed)
    assert_pushdown_changes_nothing(query, [maker.filter() for _ in range(25)])


def test_comparisons_keep_flinks_meaning(query):
    filters = [
        "c_double > 1e308",
        "NOT c_double > 0",
        "c_double = 0",
        "c_float = 0.1",
        "c_float <> 1",
        "c_decimal = 1.000",
        "c_uuid > '7'",
        "c_uuid = '7FFFFFFF-FFFF-4FFF-BFFF-FFFFFFFFFFFF'",
        "c_inet = '::1'",
        "c_timestamp >= TIMESTAMP '1970-01-01 05:30:00.001'",
        "c_timestamp = TO_TIMESTAMP_LTZ(1000, 3)",
        "c_text IN ('a', 'abc')",
        "c_ascii LIKE 'a_c'",
        "c_ascii LIKE 'a%'",
        "NOT c_boolean",
        "u.x > 0 AND u.label < 'a'",
        "u.label IS NULL",
    ]
    assert_pushdown_changes_nothing(query, filters)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("c_bigint INT", "c_bigint is bigint, which cannot be read as INT: declare it as BIGINT"),
        ("c_bigin BIGINT", "has no column 'c_bigin'"),
        ("c_decimal DECIMAL(10, 1)", r"c_decimal does not fit DECIMAL\(10, 1\)"),
        ("c_time TIME(3)", "c_time is finer than Flink's TIME"),
    ],
)
def test_cuts_no_value_to_fit_a_declared_type(query, columns, message):
    with pytest.raises(JavaError, match=message):
        query(load("indexed"), "SELECT * FROM t", columns)


@pytest.mark.parametrize("how", ["fail_over", "rescale"])
def test_a_job_restored_in_mid_split_gives_each_row_once(flink, serve, tmp_path, how):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        server = serve("--allow", sidecar.source()).address
        options = {"server": server, "source": sidecar.source(), "splits": 3, "batch_rows": 97}
        result = flink.call(how, options=options)
        assert 2 * 130 <= result["restored"] < len(PEOPLE.rows) / 2
        assert sorted(result["ids"]) == sorted(row["id"] for row in PEOPLE.typed_rows)
        eventually(lambda: not sidecar.snapshots())


@pytest.mark.parametrize("how", ["fail_over", "rescale"])
def test_a_job_that_its_readers_plan_is_restored_too(flink, how):
    options = {"source": PEOPLE.folder, "plan_on_workers": True, "splits": 6, "batch_rows": 97}
    result = flink.call(how, options=options)
    assert 2 * 130 <= result["restored"] < len(PEOPLE.rows) / 2
    assert sorted(result["ids"]) == sorted(row["id"] for row in PEOPLE.typed_rows)


def test_a_catalog_takes_hints_but_no_times_and_shows_no_token(flink, serve, tmp_path):
    token, data = "sesame-41c0de77", take_snapshots(tmp_path / "data", "monday", "tuesday")
    (tmp_path / "token").write_text(token)
    server, sql = serve("--token-file", tmp_path / "token").address, FlinkSql(flink)
    name = sql.catalog(source=f"{data}?snapshot=latest", server=server, token=token)
    hinted = f"SELECT id FROM {name}.ks.people /*+ OPTIONS('where' = 'id = 1584') */"
    assert sql.rows(hinted) == [[1584]]
    sql.rows(f"USE CATALOG {name}")
    then = "ks.replicas FOR SYSTEM_TIME AS OF TIMESTAMP '2025-01-07 11:00:00'"
    with pytest.raises(Exception, match="create a catalog that names"):
        sql.rows(f"SELECT COUNT(*) FROM {then}")
    with pytest.raises(Exception, match="takes no option 'columns'"):
        sql.rows("SELECT * FROM ks.people /*+ OPTIONS('columns' = 'id') */")
    [[shown]] = sql.rows(f"SHOW CREATE TABLE {name}.ks.people")
    assert "snapshot=tuesday" in shown and token not in shown + sql.plan(hinted)


def test_hides_the_token_from_plans_logs_and_the_ui(flink, query, serve, tmp_path):
    token = "sesame-93aa60e2"
    (tmp_path / "token").write_text(token)
    options = {"server": serve("--token-file", tmp_path / "token").address, "token": token}
    select = "SELECT id FROM t WHERE age = 4711"
    assert query(PEOPLE, select, **options) == []
    [[plan]] = query(PEOPLE, f"EXPLAIN JSON_EXECUTION_PLAN {select}", **options)
    with pytest.raises(JavaError, match="Unknown option") as failure:
        query(PEOPLE, select, colour="red", **options)
    assert token not in str(failure.value)

    def page(path):
        return build_opener(ProxyHandler({})).open(flink.call("address") + path).read().decode()

    job = max(json.loads(page("/jobs/overview"))["jobs"], key=lambda job: job["start-time"])
    pages = "".join(page(f"/jobs/{job['jid']}{part}") for part in ("", "/config", "/exceptions"))
    for text in (plan, pages, flink.log.read_text()):
        assert "4711" in text and token not in text


@pytest.mark.long
def test_example(pytestconfig, server, tmp_path):
    example = ROOT / "client/flink/examples/People.java"
    path = compile_for_flink(pytestconfig.getoption("flink"), [example], tmp_path)
    command = ["java", *QUICK_JVM, "-cp", path, "People", server, PEOPLE.folder]
    assert f" {WOMEN_COUNT} |" in subprocess.check_output(command, text=True)
