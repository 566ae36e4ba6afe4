import os
import re
import subprocess

import pytest

import saiplan
from oracle.node import Node, free_ports
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from support.engine_filters import EngineFilters, by_filter, union
from support.faults import Relay
from support.paths import DOWNLOADS, ROOT
from support.spark import install, spark_jar
from support.spark import load as load_frame

PEOPLE = load("people")
WOMEN = "age > 30 AND gender = 'female'"
WOMEN_COUNT = sum((r["age"] or 0) > 30 and r["gender"] == "female" for r in PEOPLE.typed_rows)

# As Cassandra Analytics' converters have them. It reads no vector.
ANALYTICS_TYPES = {
    **dict.fromkeys(["c_ascii", "c_text", "c_uuid", "c_timeuuid"], "string"),
    **dict.fromkeys(["c_blob", "c_inet"], "binary"),
    **dict.fromkeys(["c_bigint", "c_time"], "bigint"),
    **{f"c_{t}": t for t in ["boolean", "tinyint", "smallint", "int", "float", "double"]},
    **{"c_date": "date", "c_timestamp": "timestamp"},
    **{"c_varint": "decimal(38,0)", "c_decimal": "decimal(38,19)"},
    **{"l": "array<int>", "s": "array<string>", "m": "map<string,double>"},
    **{"t": "struct<0:int,1:string,2:decimal(38,19)>", "u": "struct<x:int,label:string>"},
}


@pytest.fixture
def table(spark, server):
    def frame(truth, **options):
        return load_frame(spark, {"server": server, "source": truth.folder} | options)

    return frame


def explain(frame):
    return frame._jdf.queryExecution().executedPlan().toString()


def scan_of(frame):
    """The scan operator of a query with no exchange."""
    return frame._jdf.queryExecution().executedPlan().collectLeaves().head()


def metric(frame, name):
    return scan_of(frame).metrics().apply(name).value()


@pytest.fixture
def settings(spark):
    changed = []
    yield lambda name, value: (changed.append(name), spark.conf.set(name, value))
    for name in changed:
        spark.conf.unset(name)


def test_tasks_run_in_other_processes(spark, table):
    executors = spark._jsc.sc().statusTracker().getExecutorInfos()
    assert not spark._jsc.sc().isLocal() and len(executors) > 1
    assert table(PEOPLE, splits=4).count() == len(PEOPLE.rows)


def test_types_are_those_of_cassandra_analytics(table):
    truth = load("types_nb")
    frame = table(truth, portable_types=True, inets_as_binary=True)
    assert frame.columns == list(truth.table.types)
    assert ANALYTICS_TYPES.items() <= dict(frame.dtypes).items()
    assert frame.schema["k"].metadata["isPartitionKey"]


@pytest.mark.parametrize(
    ("options", "type", "address"),
    [({}, "string", "'192.0.2.7'"), ({"inets_as_binary": True}, "binary", "X'c0000207'")],
)
def test_finds_an_address(table, options, type, address):
    truth = load("indexed")
    frame = table(truth, **options).where(f"c_inet = {address}").select("k", "c_inet")
    expected = [row["k"] for row in truth.typed_rows if row["c_inet"] == bytes([192, 0, 2, 7])]
    assert [row.k for row in frame.collect()] == expected != []
    assert dict(frame.dtypes)["c_inet"] == type
    assert metric(frame, "numOutputRows") == len(expected)


def test_logs_a_warning_once_for_all_queries(spark_home, table, server, serve, no_manifest):
    log, servers = spark_home / "spark.log", f"{server},{serve().address}"
    for source, expected in ((PEOPLE.folder, 0), (no_manifest, 1)):
        start = log.stat().st_size
        frame = table(PEOPLE, server=servers, source=source)
        assert frame.where("age > 999").count() == 0
        assert frame.where(WOMEN).count() == WOMEN_COUNT
        lines = re.findall(r"WARN Saiplan\w+: (.*)", log.read_bytes()[start:].decode())
        assert len(lines) == expected
        assert all(re.fullmatch(r"ks\.people: .*manifest.* \[no_manifest]", s) for s in lines)


def test_reads_intervals_and_vectors_and_cuts_no_value(table):
    truth = load("types_nb")
    frame = table(truth)
    zero = [row["k"] for row in truth.typed_rows if row["c_duration"] == (0, 0, 0)]
    rows = frame.where(frame["k"].isin(zero)).selectExpr("string(c_duration)").collect()
    assert [text for (text,) in rows] == ["0 seconds"] * len(zero) != []
    vectors = [v and tuple(v) for (v,) in frame.select("vf").collect()]
    assert vectors == [row["vf"] for row in truth.typed_rows]
    with pytest.raises(Exception, match=r"c_duration is finer.*portable_types"):
        frame.selectExpr("string(c_duration)").collect()


def test_reads_a_field_of_a_struct_and_the_token(table):
    truth = load("types_nb")
    rows = table(truth).selectExpr("u.label", "`token(k)`").collect()
    expected = [(r["u"] and r["u"][1], r[truth.table.token]) for r in truth.typed_rows]
    assert list(map(tuple, rows)) == expected


def test_explain_shows_what_was_pushed(table):
    plan = explain(table(PEOPLE).where(WOMEN).select("id").limit(3))
    assert "age > 30" in plan and "gender = 'female'" in plan and "PushedLimit: 3" in plan
    assert "ColumnarToRow" in plan and "Filter (" not in plan and "email" not in plan
    assert "PushedFilters: []" in explain(table(PEOPLE, pushdown=False).where(WOMEN))


def test_limit_comes_after_a_filter_that_spark_keeps(table):
    frame = table(PEOPLE, splits=1)
    assert len(frame.where("age > 30").limit(7).collect()) == 7
    assert len(frame.where("id % 100 = 0").limit(7).collect()) == 7


def test_reports_statistics_metrics_and_locations(table):
    everyone, one = table(PEOPLE), table(PEOPLE).where("email = 'user1584@example.com'")
    rows = [
        f._jdf.queryExecution().optimizedPlan().stats().rowCount().get() for f in (one, everyone)
    ]
    assert 1 <= int(str(rows[0])) < 10 and len(PEOPLE.rows) <= int(str(rows[1])) < 2 * len(
        PEOPLE.rows
    )
    assert [row.id for row in one.collect()] == [1584]
    everyone.collect()
    assert 0 < metric(one, "dataBytesRead") < metric(everyone, "dataBytesRead")
    assert metric(one, "dataBytesSkipped") > metric(everyone, "dataBytesSkipped") == 0
    assert list(scan_of(one).inputPartitions().head().preferredLocations()) == ["127.0.0.1"]


def test_a_join_with_a_small_table_prunes_by_index(spark, table, settings):
    settings("spark.sql.adaptive.enabled", False)
    cities = spark.range(3).selectExpr("id AS n", "array('Lisbon', 'x', 'y')[id] AS city")
    joined = table(PEOPLE).join(cities.where("n < 2").hint("broadcast"), "city").select("id")
    expected = [row["id"] for row in PEOPLE.typed_rows if row["city"] == "Lisbon"]
    assert sorted(row.id for row in joined.collect()) == sorted(expected)
    assert metric(joined, "numOutputRows") == len(expected)
    assert metric(joined, "candidatePartitions") < 2 * len(expected)


def test_a_runtime_filter_reaches_no_other_scan(spark, table):
    people = table(PEOPLE)
    few = spark.range(9).selectExpr("int(id) + 40 AS age", "id AS n").where("n < 2")
    both = people.join(few, "age").select("id").union(people.select("id"))
    assert both.count() == len(PEOPLE.rows) + sum(r["age"] in (40, 41) for r in PEOPLE.typed_rows)


def assert_pushdown_changes_nothing(spark, table, filters):
    rows = {}
    for pushdown in (True, False):
        table(load("indexed"), pushdown=pushdown, splits=1).createOrReplaceTempView("t")
        query = spark.sql(union("t", "k", filters))
        rows[pushdown] = by_filter(filters, query.collect())
        if pushdown:
            plan = explain(query)
    assert rows[True] == rows[False]
    assert sum(map(bool, rows[True].values())) > len(filters) / 3
    return plan


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.long) for n in range(2, 25))]
)
def test_random_filters_give_the_same_rows_with_pushdown_off(spark, table, settings, seed):
    settings("spark.sql.codegen.wholeStage", False)  # Compiling each filter takes the most time.
    maker = EngineFilters("spark", load("indexed"), seed)
    plan = assert_pushdown_changes_nothing(spark, table, [maker.filter() for _ in range(40)])
    assert plan.count("PushedFilters: []") < plan.count("PushedFilters") / 3


def test_comparisons_keep_sparks_meaning(spark, table):
    filters = [
        "c_double > 1e308",
        "c_double = double('NaN')",
        "c_double = -0.0D",
        "NOT c_float < float('NaN')",
        "c_float = 0.1",
        "c_double IN (0D, 2D, 3D, 4D, 5D, 6D, 7D, 8D, 9D, 10D, 11D, 12D)",
        "c_decimal = 1.000",
        "c_decimal > 0.00099999999999999999999",
        "c_varint > 9223372036854775807.5",
        "c_uuid > '7'",
        "c_uuid = '7FFFFFFF-FFFF-4FFF-BFFF-FFFFFFFFFFFF'",
        "c_timeuuid != 'no uuid'",
        "c_timestamp >= timestamp'1970-01-01 00:00:00.000001'",
        "c_timestamp < date'1970-01-01'",
        "c_date < date'1582-10-10'",
        "c_inet > '127'",
        "c_inet = '::1'",
        "c_inet != '::ffff:127.0.0.1'",
        "c_inet IN ('0:0:0:0:0:0:0:1', 'localhost')",
        "c_inet LIKE '192.%'",
        "c_text > '\\uffee'",
        "`lower` = 'a'",
        "c_ascii LIKE '%\\\\%'",
        f"NOT contains(c_text, '{'x' * 5000}')",
        "c_int NOT IN (1, NULL)",
        "NOT c_int <=> 1",
    ]
    if not spark.version.startswith("3."):
        filters += ["c_text COLLATE UTF8_LCASE = 'A'", "c_text < 'B' COLLATE UNICODE_CI"]
    assert_pushdown_changes_nothing(spark, table, filters)


def test_the_driver_gets_no_ranges(spark, server):
    """So its memory cannot grow with them."""
    with saiplan.connect(server) as client:
        assert len(client.plan(PEOPLE.folder, "gender = 'female'").token_ranges) > 500
    received = []
    for where in ("gender = 'female'", "email = 'user1584@example.com'"):
        with Relay(server) as relay:
            options = {"server": relay.address, "source": PEOPLE.folder, "splits": 1}
            assert scan_of(load_frame(spark, options).where(where)).inputPartitions().size() == 1
        received.append(relay.answered)
    assert received[0] - received[1] < 500  # A range takes 16 bytes.


def test_sql_and_load_with_a_path(spark, server):
    options = f"server '{server}', source '{PEOPLE.folder}'"
    spark.sql(f"CREATE OR REPLACE TEMPORARY VIEW people USING saiplan OPTIONS ({options})")
    assert spark.sql(f"SELECT count(*) FROM people WHERE {WOMEN}").first()[0] == WOMEN_COUNT
    frame = spark.read.format("saiplan").option("Server", server).option("where", WOMEN)
    assert frame.load(str(PEOPLE.folder)).count() == WOMEN_COUNT


def test_borrows_a_pin_from_python(spark, server):
    with saiplan.connect(server) as client, client.pin(PEOPLE.folder) as pin:
        assert load_frame(spark, {"server": server, "pin": pin.text}).count() == len(PEOPLE.rows)


def test_hides_the_token_from_plans_logs_and_the_ui(spark, spark_home, serve, tmp_path):
    token = "sesame-0b7d2c41"
    (tmp_path / "token").write_text(token)
    options = {"server": serve("--token-file", tmp_path / "token").address, "token": token}
    options["source"] = PEOPLE.folder
    listed = ", ".join(f"{name} '{value}'" for name, value in options.items())
    spark.sql(f"CREATE OR REPLACE TEMPORARY VIEW guarded USING saiplan OPTIONS ({listed})")
    for frame in (load_frame(spark, options), spark.table("guarded")):
        frame = frame.where("age = 4711")
        assert frame.collect() == []
        assert token not in frame._jdf.queryExecution().toString()
    spark.range(1).collect()  # The end of a job flushes the events, of which the UI is made.
    spark._jsc.sc().listenerBus().waitUntilEmpty()
    events = "".join(p.read_text() for p in spark_home.glob("events/**/[!.]*") if p.is_file())
    for text in (events, (spark_home / "spark.log").read_text()):
        assert "age = 4711" in text and token not in text


@pytest.mark.long
def test_example_runs_on_a_stock_spark_and_releases_its_pin(pytestconfig, serve, tmp_path):
    version = pytestconfig.getoption("spark")
    with Sidecar(tmp_path / "node", [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        command = [tmp_path / "bin/spark-submit", "--conf", "spark.ui.enabled=false"]
        command += ["--jars", spark_jar(version), ROOT / "client/spark/examples/people.py"]
        command += [serve("--allow", sidecar.source()).address, sidecar.source()]
        environment = os.environ | install(version, tmp_path)
        output = subprocess.check_output(command, text=True, env=environment, cwd=tmp_path)
        assert f"{WOMEN_COUNT} women" in output
        assert sidecar.requests and not sidecar.snapshots()


@pytest.mark.long
def test_example_feeds_token_ranges_to_the_connector(pytestconfig, server, tmp_path):
    version, port = pytestconfig.getoption("spark"), free_ports(1)[0]
    if not version.startswith("3.5."):
        pytest.skip("The connector's release 3.5.1 is for Spark 3.5")
    native = {"start_native_transport": True, "native_transport_port": port}
    with Node(tmp_path / "node", settings=native) as node:
        node.create_table("people", "id int PRIMARY KEY, age int")
        node.create_index("people", "age")
        node.cql(f"INSERT INTO ks.people (id, age) VALUES ({n}, {n % 100})" for n in range(500))
        node.flush("people")
        node.cql("UPDATE ks.people SET age = 41 WHERE id = 140")
        settings = {
            "spark.ui.enabled": "false",
            "spark.jars": f"{spark_jar(version)},{next(DOWNLOADS.glob('connector/*.jar'))}",
            "spark.cassandra.connection.host": f"127.0.0.1:{port}",
            "spark.saiplan.server": server,
            "spark.saiplan.source": node.snapshot("people"),
        }
        command = [tmp_path / "bin/spark-shell"]
        command += [f"--conf={name}={value}" for name, value in settings.items()]
        script = (ROOT / "client/spark/examples/connector.scala").read_text()
        environment = os.environ | install(version, tmp_path)
        output = subprocess.check_output(
            command, input=script, text=True, env=environment, cwd=tmp_path
        )
    assert "Aged 40: 40 240 340 440." in output
