"""`export`, and Parquet folders by day and month."""

import json
import re
from datetime import UTC, datetime
from uuid import UUID

import pytest
from pyarrow import parquet

from harness import rpc
from sources.estate import NAMES, VIEW, exact
from sources.stores import BUCKET

SHOP = [name for name in NAMES if name.startswith("shop.")]
NULL = "__HIVE_DEFAULT_PARTITION__"


def export(saiplan, *arguments, code=0):
    """The first word of each table's result in the summary, and the errors."""
    result = saiplan.run("export", *arguments)
    assert result.returncode == code, result.stderr
    lines = re.findall(r"^(\S+) +\d* +(written|skipped|failed)", result.stdout, re.MULTILINE)
    return dict(lines), result.stderr


def exported(output):
    """The rows of each finished table."""
    return {
        (marker.parts[-3], marker.parts[-2]): parquet.read_table(marker.parent).to_pylist()
        for marker in output.glob("*/*/_SUCCESS")
    }


def selected(estate, snapshot, names):
    return {exact(name): [*map(json.loads, estate.rows[snapshot][name])] for name in names}


def stamps(output):
    return {file: file.stat().st_mtime_ns for file in output.rglob("*") if file.is_file()}


@pytest.mark.parametrize("fixture", ["estate", "old_estate"])
def test_every_table_is_written_and_then_skipped(saiplan, request, tmp_path, fixture):
    estate = request.getfixturevalue(fixture)
    results, _ = export(saiplan, *estate.sources("latest"), "--output", tmp_path)
    assert results == dict.fromkeys(NAMES, "written")
    assert exported(tmp_path) == selected(estate, "tuesday", NAMES)
    assert parquet.read_table(tmp_path / "shop" / "empty").column_names == ["k", "v"]

    before = stamps(tmp_path)
    results, _ = export(saiplan, *estate.sources("tuesday"), "--output", tmp_path)
    assert results == dict.fromkeys(NAMES, "skipped") and stamps(tmp_path) == before


def test_a_keyspace_through_a_server(saiplan, server, estate, tmp_path):
    options = ("--keyspace", "shop", "--output", tmp_path, "--server", server.address)
    export(saiplan, *estate.sources("monday"), *options)
    assert exported(tmp_path) == selected(estate, "monday", SHOP)


def test_the_tables_that_a_snapshot_lacks_are_named(saiplan, estate, tmp_path):
    warnings = saiplan.warnings("export", *estate.sources("afternoon"), "--output", tmp_path)
    assert "hr.salaries" in warnings["tables_left_out"]
    assert exported(tmp_path) == selected(estate, "afternoon", ["shop.orders"])


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_failing_table_stops_no_other_and_a_rerun_ends_the_job(
    saiplan, estate, tmp_path, is_missing
):
    copy, output = estate.copy(tmp_path), tmp_path / "lake"
    data = next(f for d in copy.folders("hr.salaries", "monday") for f in d.glob("*-Data.db"))
    whole = data.rename(tmp_path / "whole")
    if not is_missing:
        data.write_bytes(whole.read_bytes()[:-8] + bytes(8))
    command = (*copy.sources("monday"), "--output", output)
    code = rpc.FAILED_PRECONDITION if is_missing else rpc.DATA_LOSS
    results, errors = export(saiplan, *command, code=code)
    others = [name for name in NAMES if name != "hr.salaries"]
    assert results == dict.fromkeys(others, "written") | {"hr.salaries": "failed"}
    assert "hr.salaries" in errors and data.name in errors
    assert exported(output) == selected(estate, "monday", others)
    assert not list(output.glob("hr/*"))

    whole.replace(data)
    results, _ = export(saiplan, *command)
    assert results == dict.fromkeys(others, "skipped") | {"hr.salaries": "written"}
    assert exported(output) == selected(estate, "monday", NAMES)


def test_one_of_two_data_directories_gives_no_half_tables(saiplan, estate, tmp_path):
    for n, source in enumerate(estate.sources("monday")):
        result = saiplan.run("export", source, "--output", tmp_path / str(n))
        whole = selected(estate, "monday", NAMES)
        assert all(rows == whole[name] for name, rows in exported(tmp_path / str(n)).items())
        assert result.returncode > 0


@pytest.mark.parametrize(
    ("snapshot", "where", "options"),
    [
        ("tuesday", "k < 15", []),
        ("monday", "k < 5", []),
        ("monday", "k < 15", ["--partition-by", "customer"]),
        ("monday", "k < 15", ["--now", "2030-01-01T00:00:00Z"]),
    ],
)
def test_a_table_of_other_data_is_neither_skipped_nor_replaced_unasked(
    saiplan, estate, tmp_path, snapshot, where, options
):
    output = ("--output", tmp_path)
    export(saiplan, *estate.sources("monday"), "--where-in", "orders", "k < 15", *output)
    before = stamps(tmp_path)
    command = (*estate.sources(snapshot), "--where-in", "orders", where, *options, *output)
    _, errors = export(saiplan, *command, code=rpc.ALREADY_EXISTS)
    assert "--overwrite" in errors and stamps(tmp_path) == before

    for result in ("written", "skipped"):
        assert export(saiplan, *command, "--overwrite")[0] == {"shop.orders": result}
    every = selected(estate, snapshot, ["shop.orders"])["shop", "orders"]
    rows = {row["k"]: row for row in exported(tmp_path)["shop", "orders"]}
    assert rows == {row["k"]: row for row in every if row["k"] < int(where.split()[-1])}


def test_each_table_has_its_own_filter(saiplan, estate, tmp_path):
    filters = {
        VIEW: ("customer = 1", lambda row: row["customer"] == 1),
        "shop.visits": ("n > 30", lambda row: row["n"] > 30),
        '"Archive"."Old"': ("k < 0", lambda _: False),
    }
    options = [word for name, (text, _) in filters.items() for word in ("--where-in", name, text)]
    options += ["--where-in", "salaries", "wage = 1", "--output", tmp_path]
    _, errors = export(saiplan, *estate.sources("tuesday"), *options, code=rpc.INVALID_ARGUMENT)
    assert "hr.salaries: unknown column wage" in errors
    every = selected(estate, "tuesday", filters)
    assert exported(tmp_path) == {
        exact(name): [*filter(holds, every[exact(name)])] for name, (_, holds) in filters.items()
    }


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--where-in", "order", "k = 1"], rpc.NOT_FOUND, "shop.orders"),
        (["--keyspace", "store"], rpc.NOT_FOUND, "shop"),
        (["--where-in", "orders", "k = 1"] * 2, rpc.INVALID_ARGUMENT, "twice"),
    ],
)
def test_a_mistake_writes_nothing(saiplan, estate, tmp_path, options, code, cause):
    command = ("export", *estate.sources("monday"), *options, "--output", tmp_path)
    assert cause in saiplan.error(code, *command)
    assert stamps(tmp_path) == {}


def test_a_data_directory_is_never_written_to(saiplan, estate, tmp_path):
    copy = estate.copy(tmp_path)
    before = stamps(tmp_path)
    command = ("export", *copy.sources("monday"), "--output", copy.directories[1], "--overwrite")
    saiplan.error(rpc.INVALID_ARGUMENT, *command)
    assert stamps(tmp_path) == before


def test_a_cluster_is_left_with_no_snapshots(saiplan, estate, tmp_path):
    with estate.sidecar("tuesday", tmp_path) as sidecar:
        export(saiplan, sidecar.cluster, "--output", tmp_path / "lake")
        assert sidecar.snapshots() == set()
    assert exported(tmp_path / "lake") == selected(estate, "tuesday", NAMES)


def test_to_a_bucket(saiplan, estate, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3.port}")  # The proxy only reads.
    options = ("--keyspace", "shop", "--output", f"s3://{BUCKET}/lake")

    def in_bucket():
        folders = {exact(name): "/".join([BUCKET, "lake", *exact(name)]) for name in SHOP}
        return {
            name: parquet.read_table(folder, filesystem=s3.files).to_pylist()
            for name, folder in folders.items()
        }

    for result in ("written", "skipped"):
        results, _ = export(saiplan, *estate.sources("monday"), *options)
        assert results == dict.fromkeys(SHOP, result)
    export(saiplan, *estate.sources("tuesday"), *options, code=rpc.ALREADY_EXISTS)
    assert in_bucket() == selected(estate, "monday", SHOP)
    export(saiplan, *estate.sources("tuesday"), *options, "--overwrite")
    assert in_bucket() == selected(estate, "tuesday", SHOP)


MOMENTS = [
    datetime(1900, 2, 28, 12, tzinfo=UTC),
    datetime(1969, 12, 1, tzinfo=UTC),
    datetime(1969, 12, 31, 23, 59, 59, 999000, tzinfo=UTC),
    datetime(1970, 1, 1, tzinfo=UTC),
    datetime(2024, 2, 29, tzinfo=UTC),
    datetime(2024, 2, 29, 23, 59, 59, 999000, tzinfo=UTC),
    datetime(2024, 3, 1, tzinfo=UTC),
    None,
]


def timeuuid(moment):
    ticks = (moment - datetime(1582, 10, 15, tzinfo=UTC)) // datetime.resolution * 10
    fields = (ticks & 0xFFFFFFFF, ticks >> 32 & 0xFFFF, ticks >> 48, 0, 0, 1)
    return UUID(fields=fields, version=1)


@pytest.fixture(scope="module")
def moments(oracle):
    oracle.create_table("moments", "k int PRIMARY KEY, at timestamp, born date, id timeuuid")
    for k, moment in enumerate(MOMENTS):
        row = {"k": k}
        if moment:
            at = moment.isoformat(timespec="milliseconds").replace("+00:00", "+0000")
            row |= {"at": at, "born": str(moment.date()), "id": str(timeuuid(moment))}
        oracle.cql(f"INSERT INTO ks.moments JSON '{json.dumps(row)}'")
    return oracle.snapshot("moments")


@pytest.mark.parametrize("column", ["at", "born", "id"])
@pytest.mark.parametrize(("unit", "format"), [("day", "%Y-%m-%d"), ("month", "%Y-%m")])
def test_a_folder_for_each_day_or_month(
    saiplan, moments, tmp_path, monkeypatch, column, unit, format
):
    monkeypatch.setenv("TZ", "XYZ-14")
    export(saiplan, moments, "--partition-by", f"{unit}({column})", "--output", tmp_path)
    found = {}
    for file in tmp_path.glob("ks/moments/*/*.parquet"):
        table = parquet.ParquetFile(file).read()
        assert table.column_names == ["k", "at", "born", "id"]
        found |= dict.fromkeys(table["k"].to_pylist(), file.parent.name)
    values = [moment.strftime(format) if moment else NULL for moment in MOMENTS]
    assert found == {k: f"{column}_{unit}={value}" for k, value in enumerate(values)}


def test_only_a_time_has_days(saiplan, moments, tmp_path):
    options = ("--format", "parquet", "--partition-by", "day(k)", "--output", tmp_path / "out")
    assert "timestamp" in saiplan.error(rpc.INVALID_ARGUMENT, "scan", moments, *options)
