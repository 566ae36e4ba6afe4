import os
import re
import shutil
import subprocess

import pytest

import saiplan
from oracle.node import Node, free_ports
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from support.answers import as_rows, true_rows
from support.engine_filters import EngineFilters, by_filter, union
from support.estate import MONDAY, TUESDAY, WEDNESDAY, take_snapshots
from support.faults import Relay
from support.paths import DOWNLOADS, ROOT
from support.spark import install, spark_jar
from support.spark import load as load_frame
from support.sql import SparkSql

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
    frame = table(truth, portable_types=False)
    zero = [row["k"] for row in truth.typed_rows if row["c_duration"] == (0, 0, 0)]
    rows = frame.where(frame["k"].isin(zero)).selectExpr("string(c_duration)").collect()
    assert [text for (text,) in rows] == ["0 seconds"] * len(zero) != []
    vectors = [v and tuple(v) for (v,) in frame.select("vf").collect()]
    assert vectors == [row["vf"] for row in truth.typed_rows]
    with pytest.raises(Exception, match=r"c_duration is finer.*portable_types"):
        frame.selectExpr("string(c_duration)").collect()


def test_python_gets_a_duration_as_a_struct(table):
    truth = load("types_nb")
    assert as_rows(table(truth).collect(), truth.table.types) == true_rows(truth)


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


def rows_scanned(frame):
    """By each scan of a query that has run, without adaptive execution, by its table's name."""
    leaves = frame._jdf.queryExecution().executedPlan().collectLeaves()
    scans = [leaves.apply(n) for n in range(leaves.size())]
    return {
        scan.table().name(): scan.metrics().apply("numOutputRows").value()
        for scan in scans
        if scan.nodeName().startswith("BatchScan")
    }


@pytest.mark.parametrize(
    "query",
    [
        "SELECT p.id FROM p JOIN c ON p.age = c.age WHERE c.email = '{email}'",
        "SELECT p.id FROM c JOIN p ON p.age = c.age WHERE lower(c.email) = '{email}' AND p.id > -1",
        "SELECT id FROM p WHERE age IN (SELECT age FROM c WHERE email = '{email}')",
    ],
)
def test_a_join_prunes_by_a_filter_that_was_taken_over(spark, table, settings, query):
    few = load("people_da")
    table(PEOPLE).createOrReplaceTempView("p")
    table(few).createOrReplaceTempView("c")
    one = next(row for row in few.typed_rows if row["email"] and row["age"])
    expected = sorted(row["id"] for row in PEOPLE.typed_rows if row["age"] == one["age"])
    frame = spark.sql(query.format(**one))
    assert sorted(row.id for row in frame.collect()) == expected != []
    assert "dynamicpruningexpression(age" in explain(frame).partition("Initial Plan")[0]
    settings("spark.sql.adaptive.enabled", False)
    frame = spark.sql(query.format(**one))
    assert len(frame.collect()) == rows_scanned(frame)["ks.people"] == len(expected)


@pytest.mark.parametrize(
    ("where", "count"), [("true", len(PEOPLE.rows)), (WOMEN, WOMEN_COUNT), ("age > 999", 0)]
)
def test_a_count_moves_one_row_for_each_split(table, settings, where, count):
    settings("spark.sql.adaptive.enabled", False)
    frame = table(PEOPLE, splits=3).where(where).selectExpr("count(*)")
    assert frame.collect() == [(count,)]
    assert rows_scanned(frame) == {"ks.people": 3 if count else 1}


def test_hidden_columns_resolve_in_views(spark, server, table):
    options = f"server '{server}', source '{PEOPLE.folder}'"
    spark.sql(f"CREATE OR REPLACE TEMPORARY VIEW declared USING saiplan OPTIONS ({options})")
    frame = table(PEOPLE)
    frame.createOrReplaceTempView("loaded")
    expected = frame.where("id = 1584").select("`writetime(age)`").collect()
    assert expected[0][0] > 0
    for query in (
        "SELECT `writetime(age)` FROM declared WHERE id = 1584",
        "SELECT v.`WRITETIME(age)` FROM loaded v JOIN declared d ON v.id = d.id WHERE d.id = 1584",
        "SELECT (SELECT max(`writetime(age)`) FROM loaded WHERE id = 1584)",
    ):
        assert spark.sql(query).collect() == expected
    assert spark.table("loaded").select("`writetime(age)`").count() == len(PEOPLE.rows)
    assert spark.sql("SELECT * FROM declared WHERE `ttl(age)` IS NULL").columns == frame.columns


def test_create_table(spark, server, tmp_path):
    copy = shutil.copytree(PEOPLE.folder, tmp_path / "people")
    for name, rest in {
        "by_source": f"OPTIONS (server '{server}', source '{copy}')",
        "by_location": f"OPTIONS (server '{server}') LOCATION '{copy}'",
    }.items():
        spark.sql(f"CREATE TABLE {name} USING saiplan {rest}")
        described = [row.col_name for row in spark.sql(f"DESCRIBE {name}").collect()]
        assert described[:6] == list(PEOPLE.table.types)
        frame = spark.sql(f"SELECT id, `writetime(age)` FROM {name} WHERE {WOMEN}")
        assert len(frame.collect()) == WOMEN_COUNT
        assert re.search("PushedFilters: .*female", explain(frame))
        older = spark.read.option("where", "age > 88")
        if spark.version < "4":
            assert older.table(name).count() == older.table(name).where("age > 88").count() > 0
        else:
            with pytest.raises(Exception, match="takes no option 'where'"):
                older.table(name).count()
        # Another session has yet to meet saiplan, as after a restart with a stored catalog.
        first = spark.newSession().sql(f"SELECT id, gender FROM {name} WHERE {WOMEN}").collect()
        assert sorted(first) == sorted((row.id, "female") for row in frame.collect())
        spark.sql(f"DROP TABLE {name}")
        assert (copy / "schema.cql").exists()


@pytest.mark.parametrize(("options", "jobs"), [({}, 1), ({"splits": 4}, 2)])
def test_executors_plan_in_their_tasks_or_in_a_job_before(
    spark, spark_home, no_manifest, options, jobs
):
    log, context = spark_home / "spark.log", spark.sparkContext
    start = log.stat().st_size
    frame = load_frame(spark, {"source": no_manifest, "plan_on_workers": True, **options})
    frame = frame.where("city = 'Lisbon'")
    context.setJobGroup(f"of {jobs}", "")
    rows = len(frame.collect())
    assert rows == sum(row["city"] == "Lisbon" for row in PEOPLE.typed_rows)
    assert rows <= metric(frame, "candidatePartitions") < 2 * rows
    spark._jsc.sc().listenerBus().waitUntilEmpty()
    assert len(context.statusTracker().getJobIdsForGroup(f"of {jobs}")) == jobs
    assert len(re.findall(rb"WARN SaiplanTable: .*no_manifest]", log.read_bytes()[start:])) == 1


def test_a_table_may_declare_some_columns(spark):
    using = f"USING saiplan OPTIONS (source '{PEOPLE.folder}')"
    spark.sql(f"CREATE TABLE declaring (city string, id int) {using}")
    for session in (spark, spark.newSession()):
        assert session.sql("SELECT * FROM declaring WHERE id = 1584").collect() == [
            ("Lisbon", 1584)
        ]
    with pytest.raises(Exception, match="age is int: declare it as INT"):
        spark.read.format("saiplan").schema("age string").load(str(PEOPLE.folder))


def test_a_worker_that_cannot_see_the_source_says_so(spark, tmp_path):
    folder = shutil.copytree(PEOPLE.folder, tmp_path / "people")
    frame = load_frame(spark, {"source": folder, "plan_on_workers": True})
    folder.rename(tmp_path / "elsewhere")
    with pytest.raises(Exception, match=f"{folder}.*This worker cannot see the source"):
        frame.count()


def test_a_catalog_reads_other_versions_and_starts_afresh_on_request(spark, tmp_path):
    data, sql = take_snapshots(tmp_path, "monday", "tuesday"), SparkSql(spark)
    name = sql.catalog(source=f"{data}?snapshot=latest")
    counts = [[[len(load(day["replicas"]).rows)]] for day in (MONDAY, TUESDAY, WEDNESDAY)]
    count = f"SELECT count(*) FROM {name}.KS.Replicas"
    assert sql.rows(f"{count} VERSION AS OF 'monday'") == counts[0] != counts[1]
    assert sql.rows(f"{count} TIMESTAMP AS OF '2025-01-07 11:00:00'") == counts[0]
    with pytest.raises(Exception, match=r"(?s)sunday.*monday"):
        sql.rows(f"{count} VERSION AS OF 'sunday'")
    with pytest.raises(Exception, match="takes no option 'where'"):
        spark.read.option("where", "k = 1").table(f"{name}.ks.replicas").count()
    monday = spark.read.option("versionAsOf", "monday")
    if spark.version < "4":
        with pytest.raises(Exception, match="takes no option 'version"):
            monday.table(f"{name}.ks.replicas").count()
    else:
        assert [[monday.table(f"{name}.ks.replicas").count()]] == counts[0]
    take_snapshots(data, "wednesday")
    assert sql.rows(count) == counts[1]
    sql.rows(f"REFRESH TABLE {name}.ks.people")
    assert sql.rows(count) == counts[2] != counts[1]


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
        "lower(c_text) = 'a'",
        "NOT lower(c_text) IN ('i', 'k', 'abc')",
        "'b' < lower(`lower`)",
        "lower(every) LIKE 'i%'",
        "lower(c_text) = 'é'",
        "lower(c_uuid) = 'a'",
        "u.x > 0 AND u.label < 'a'",
        "u.label IS NULL",
        "t.`0` = 1",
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
