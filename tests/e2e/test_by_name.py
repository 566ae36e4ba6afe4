"""Tables found by name in data directories, buckets, backups and clusters, and `ls`."""

import json
import shutil
from contextlib import closing
from datetime import datetime

import grpc
import pytest

from harness import rpc
from harness.api import AS_JSON, Api, json_rows
from oracle.truth import fixtures_like, load
from sources.estate import NAMES, VIEW, exact
from sources.link import Link
from sources.sidecar import table_id
from sources.slow_bucket import slow_bucket
from sources.snapshots import REPLICAS, cluster_backup, repeat_sstable
from sources.stores import BUCKET

SHOP = [name for name in NAMES if name.startswith("shop.")]


@pytest.fixture(params=["estate", "old_estate"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Serves `tmp_path`, and gives the link that counts its requests."""
    link = Link()
    with slow_bucket(tmp_path, link) as s3:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        yield link


def ls(saiplan, *arguments):
    return json.loads(saiplan.output("ls", *arguments, "--format", "json"))["tables"]


def listed(saiplan, *arguments):
    """The keyspace, table and name of each complete snapshot."""
    tables = ls(saiplan, *arguments)
    return sorted(
        (t["keyspace"], t["table"], s["name"])
        for t in tables
        for s in t["snapshots"]
        if s["complete"]
    )


def taken(estate, names=NAMES, snapshots=None):
    """What `listed` should give."""
    return sorted(
        (*exact(name), snapshot)
        for snapshot in snapshots or estate.rows
        for name in estate.rows[snapshot]
        if name in names
    )


def read(api, **fields):
    return json_rows(api.read(api.plan(None, read=AS_JSON, **{"sources": []} | fields)))


def remove_an_sstable(estate, name, snapshot):
    next(f for folder in estate.folders(name, snapshot) for f in folder.glob("*-Data.db")).unlink()


def test_ls_gives_each_snapshots_time_and_size(saiplan, either):
    assert listed(saiplan, *either.sources()) == taken(either)
    (orders,) = ls(saiplan, *either.sources(), "--table", "orders")
    assert [s["name"] for s in orders["snapshots"]] == ["monday", "tuesday", "afternoon"]
    times = [datetime.fromisoformat(s["time"]) for s in orders["snapshots"]]
    assert times == sorted(set(times))
    for snapshot in orders["snapshots"]:
        folders = either.folders("shop.orders", snapshot["name"])
        files = [file for folder in folders for file in folder.glob("*-Data.db")]
        assert snapshot["bytes"] == sum(file.stat().st_size for file in files)
        assert folders[0].parents[1].name == f"orders-{orders['id']}"


def test_ls_is_narrowed_by_its_options_and_its_source(saiplan, estate):
    every = estate.sources()
    assert listed(saiplan, *every, "--keyspace", "shop") == taken(estate, SHOP)
    assert listed(saiplan, *(f"{data}/shop" for data in every)) == taken(estate, SHOP)
    two = ['"Archive"."Old"', 'shop."Orders"']
    assert listed(saiplan, *every, "--table", two[0], "--table", '"Orders"') == taken(estate, two)
    assert listed(saiplan, *estate.sources("monday")) == taken(estate, snapshots=["monday"])
    own = listed(saiplan, *every, "--keyspace", "system_schema")
    assert own == [("system_schema", "tables", "tuesday")]


def test_ls_prints_a_line_for_each_snapshot(saiplan, estate):
    head, _, *lines = saiplan.output("ls", *estate.sources(), "--keyspace", "hr").splitlines()
    assert head.split() == ["table", "snapshot", "time", "size", "complete"]
    assert [line.split()[:2] for line in lines] == [["hr.salaries", d] for d in estate.rows][:2]


def test_each_table_is_read_by_name(api, either):
    for snapshot, tables in either.rows.items():
        for name, rows in tables.items():
            assert read(api, sources=either.sources(snapshot), table=name) == rows, name


def test_a_keyspaces_folder_may_have_any_name(saiplan, old_estate, tmp_path):
    copy = shutil.copytree(old_estate.directories[0] / "shop", tmp_path / "copy")
    assert listed(saiplan, copy) == taken(old_estate, SHOP)
    for name in ("orders", "ORDERS", "shop.orders"):
        rows = saiplan.scan(f"{copy}?snapshot=monday", "--table", name)
        assert rows == old_estate.rows["monday"]["shop.orders"]


def test_latest_is_the_newest_that_holds_what_is_asked_for(saiplan, either):
    latest = either.sources("latest")
    for name, snapshot in [("shop.orders", "afternoon"), ("shop.visits", "tuesday")]:
        assert saiplan.scan(*latest, "--table", name) == either.rows[snapshot][name]
    assert listed(saiplan, *latest) == taken(either, snapshots=["tuesday"])


def test_latest_passes_over_a_snapshot_of_one_table_among_copied_snapshots(
    saiplan, estate, tmp_path
):
    copy = estate.copy(tmp_path)
    for live in tmp_path.glob("*/*/*/*.*"):
        live.unlink()
    assert listed(saiplan, *copy.sources("latest")) == taken(copy, snapshots=["tuesday"])


def test_latest_passes_over_a_half_copied_snapshot(saiplan, either, tmp_path):
    copy = either.copy(tmp_path)
    remove_an_sstable(copy, "hr.salaries", "tuesday")
    (salaries,) = ls(saiplan, *copy.sources(), "--keyspace", "hr")
    problems = {s["name"]: s["problem"] for s in salaries["snapshots"] if not s["complete"]}
    assert list(problems) == ["tuesday"] and "Data.db" in problems["tuesday"]
    table = ("--table", "hr.salaries")
    assert saiplan.scan(*copy.sources("latest"), *table) == copy.rows["monday"]["hr.salaries"]
    assert "Data.db" in saiplan.run("scan", *copy.sources("tuesday"), *table).stderr
    assert listed(saiplan, *copy.sources("latest")) == taken(copy, snapshots=["monday"])


@pytest.mark.parametrize("part", ["Index.db", "Statistics.db", "CompressionInfo.db"])
def test_latest_passes_over_a_half_copied_sstable(saiplan, estate, tmp_path, part):
    copy = estate.copy(tmp_path)
    next(tmp_path.glob(f"*/hr/*/snapshots/tuesday/*-{part}")).unlink()
    rows = saiplan.scan(*copy.sources("latest"), "--table", "hr.salaries")
    assert rows == copy.rows["monday"]["hr.salaries"]


def test_one_of_two_data_directories_is_not_complete(saiplan, estate):
    for data in estate.directories:
        assert listed(saiplan, data, "--table", "shop.orders") == []
        saiplan.error(rpc.NOT_FOUND, "scan", f"{data}?snapshot=latest", "--table", "shop.orders")


@pytest.mark.parametrize("other", ["", "tuesday"])
def test_data_directories_that_name_different_snapshots_are_refused(saiplan, estate, other):
    for ours in (0, 1):
        sources = estate.sources("monday")[ours], estate.sources(other)[1 - ours]
        result = saiplan.run("scan", *sources, "--table", "shop.orders")
        assert result.returncode > 0 and not result.stdout and "same snapshot" in result.stderr


@pytest.mark.parametrize(
    ("snapshot", "table", "code", "right"),
    [
        ("friday", "shop.orders", rpc.NOT_FOUND, ["afternoon", "monday", "tuesday"]),
        ("afternoon", "shop.visits", rpc.NOT_FOUND, ["monday", "tuesday"]),
        ("", "shop.orders", rpc.INVALID_ARGUMENT, ["?snapshot=latest", "monday"]),
        ("monday", "shop.order", rpc.NOT_FOUND, SHOP),
        ("monday", "store.orders", rpc.NOT_FOUND, ["shop", "hr"]),
        ("monday", "", rpc.INVALID_ARGUMENT, ["--table", *NAMES]),
    ],
)
def test_a_wrong_name_lists_the_right_ones(saiplan, estate, snapshot, table, code, right):
    option = ["--table", table] if table else []
    message = saiplan.error(code, "scan", *estate.sources(snapshot), *option)
    assert all(name in message for name in right), message


def test_a_table_that_was_made_again_is_two_tables(saiplan, either):
    tables = ls(saiplan, *either.sources(), "--table", "remade")
    assert len({table["id"] for table in tables}) == 2
    assert sorted([s["name"] for s in t["snapshots"]] for t in tables) == [["monday"], ["tuesday"]]
    rows = saiplan.scan(*either.sources("latest"), "--table", "remade")
    assert rows == either.rows["tuesday"]["shop.remade"]


def test_two_tables_of_one_name_in_one_snapshot_are_never_merged(saiplan, either, tmp_path):
    copy = either.copy(tmp_path)
    for folder in copy.folders("shop.remade", "monday"):
        folder.rename(folder.with_name("tuesday"))
    result = saiplan.run("scan", *copy.sources("tuesday"), "--table", "remade", "--format", "json")
    if "created_at" in next(tmp_path.rglob("manifest.json")).read_text():
        assert result.stdout.splitlines() == copy.rows["tuesday"]["shop.remade"]
    else:
        assert result.returncode == rpc.FAILED_PRECONDITION and "both hold" in result.stderr


def test_sstableloaders_layout(saiplan, old_estate, tmp_path):
    names, schema, root = ["shop.orders", "shop.visits"], tmp_path / "shop.cql", tmp_path / "load"
    folders = [old_estate.folders(name, "tuesday")[0] for name in names]
    schema.write_text("\n".join((folder / "schema.cql").read_text() for folder in folders))
    for name, folder in zip(names, folders, strict=True):
        others = shutil.ignore_patterns("schema.cql", "manifest.json")
        shutil.copytree(folder, root.joinpath(*exact(name)), ignore=others)
    assert [(t["keyspace"], t["table"]) for t in ls(saiplan, root)] == [*map(exact, names)]
    rows = old_estate.rows["tuesday"]["shop.visits"]
    assert saiplan.scan(root / "shop" / "visits", "--schema", schema) == rows
    for source in (root, root / "shop"):
        assert saiplan.scan(source, "--schema", schema, "--table", "shop.visits") == rows

    loose = (root / "shop" / "visits").rename(tmp_path / "files")
    assert "--table" in saiplan.error(rpc.INVALID_ARGUMENT, "scan", loose, "--schema", schema)
    assert saiplan.scan(loose, "--schema", schema, "--table", "visits") == rows


@pytest.mark.parametrize("name", [n for n in fixtures_like("view_") if not n.endswith("_base")])
def test_a_view_with_no_base_table_beside_it(saiplan, tmp_path, name):
    truth = load(name)
    alone = shutil.copytree(truth.folder, tmp_path / "apart" / "alone")
    result = saiplan.run("scan", alone, "--now", truth.now_text, "--format", "json")
    if result.returncode == 0:
        assert result.stdout.splitlines() == [row.json for row in truth.rows]
    else:
        assert "--schema" in result.stderr and not result.stdout


@pytest.mark.parametrize("name", ["view_me", "view_nb"])
def test_a_view_finds_its_base_table_in_the_data_directory(saiplan, tmp_path, name):
    view = load(f"{name}_same_key")
    for truth in (view, load(f"{name}_base")):
        table = tmp_path / "ks" / f"{truth.table.name}-{table_id(truth.folder)}"
        shutil.copytree(truth.folder, table / "snapshots" / "nightly")
    options = ("--table", view.table.name, "--now", view.now_text)
    assert saiplan.scan(f"{tmp_path}?snapshot=latest", *options) == [row.json for row in view.rows]


def test_a_copy_in_a_bucket_is_listed_without_its_sstables(saiplan, either, tmp_path, bucket):
    sources = [f"s3://{BUCKET}/{data.name}" for data in either.copy(tmp_path).directories]
    assert listed(saiplan, *sources) == taken(either)
    assert {request.file for request in bucket.take()} <= {"", "manifest.json", "schema.cql"}
    for name, snapshot in [("shop.orders", "afternoon"), (VIEW, "tuesday")]:
        rows = saiplan.scan(*(f"{s}?snapshot=latest" for s in sources), "--table", name)
        assert rows == either.rows[snapshot][name]


@pytest.mark.parametrize(
    ("pattern", "names", "snapshots"),
    [
        ("shop", SHOP, None),
        ("shop/orders-*", ["shop.orders"], None),
        ("shop/orders-*/snapshots/monday", ["shop.orders"], ["monday"]),
    ],
)
def test_a_grant_hides_all_that_lies_outside_it(saiplan, old_estate, pattern, names, snapshots):
    (data,) = old_estate.directories
    allowed = taken(old_estate, names, snapshots)
    secrets = {word for each in taken(old_estate) for word in each}.difference(*allowed)
    with saiplan.serve("--allow", next(data.glob(pattern))) as server:
        through = ("--server", server.address)
        assert listed(saiplan, data, *through) == allowed
        rows = saiplan.scan(f"{data}?snapshot=latest", "--table", "shop.orders", *through)
        assert rows == old_estate.rows["monday" if snapshots else "afternoon"]["shop.orders"]

        def refusal(command, snapshot, table):
            source = f"{data}?snapshot={snapshot}"
            result = saiplan.run(command, source, "--table", table, *through)
            assert result.returncode in (rpc.NOT_FOUND, rpc.PERMISSION_DENIED) and not result.stdout
            return result.stderr.replace(str(data), "DATA").replace(table, "TABLE")

        for command in ("ls", "scan"):
            unknown = refusal(command, "monday", "xy.unknown")
            assert refusal(command, "monday", "hr.salaries") == unknown
            told = unknown + refusal(command, "friday", "shop.orders")
            assert not [word for word in secrets if word in told], told


def test_one_pin_reads_every_table_from_one_snapshot(api, estate, tmp_path):
    copy = estate.copy(tmp_path)
    tuesday = [folder for name in NAMES for folder in copy.folders(name, "tuesday")]
    for folder in tuesday:
        folder.rename(folder.parents[1] / "aside")
    (pinned,) = api.stream("Pin", sources=copy.sources("latest"), tables=["shop.*", "salaries"])
    names = ["hr.salaries", *SHOP]
    assert [(t.keyspace, t.table, t.error) for t in pinned.tables] == [
        (*exact(name), "") for name in names
    ]
    assert all(source.endswith("?snapshot=monday") for source in pinned.sources)

    for folder in tuesday:
        (folder.parents[1] / "aside").rename(folder)
    for name in names:
        assert read(api, pin=pinned.pin, table=name) == copy.rows["monday"][name]
    for name in ("", '"Archive"."Old"'):
        with pytest.raises(grpc.RpcError, match=r"hr\.salaries"):
            read(api, pin=pinned.pin, table=name)

    api.stream("Release", pin=pinned.pin)
    assert read(api, pin=pinned.pin, table=VIEW) == copy.rows["monday"][VIEW]


def test_a_pin_keeps_a_tables_failure_and_grants_nothing(saiplan, api, estate, tmp_path):
    copy = estate.copy(tmp_path)
    remove_an_sstable(copy, "shop.visits", "monday")
    (pinned,) = api.stream("Pin", sources=copy.sources("monday"), tables=["*"])
    assert [table.table for table in pinned.tables if table.error] == ["visits"]
    with pytest.raises(grpc.RpcError, match=r"Data\.db"):
        read(api, pin=pinned.pin, table="visits")

    grants = [word for data in copy.directories for word in ("--allow", data / "shop")]
    with saiplan.serve(*grants) as server, closing(Api(server.address)) as narrow:
        assert read(narrow, pin=pinned.pin, table="orders") == copy.rows["monday"]["shop.orders"]
        with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
            read(narrow, pin=pinned.pin, table="salaries")


def test_a_pins_sources_can_be_given_again(saiplan, old_estate, monkeypatch):
    (data,) = old_estate.directories
    monkeypatch.chdir(data.parent)
    with saiplan.serve("--allow", data) as server, closing(Api(server.address)) as api:
        (pinned,) = api.stream("Pin", sources=[f"{data.name}?snapshot=latest"], tables=["hr.*"])
        rows = read(api, sources=pinned.sources, table="salaries")
    assert rows == old_estate.rows["tuesday"]["hr.salaries"]


def test_a_cluster_is_listed_pinned_and_released(saiplan, estate, tmp_path):
    with estate.sidecar("tuesday", tmp_path) as sidecar:
        tables = ls(saiplan, sidecar.cluster)
        assert [(t["keyspace"], t["table"]) for t in tables] == [*map(exact, NAMES)]
        assert sidecar.snapshots() == set()
        message = saiplan.error(rpc.NOT_FOUND, "scan", sidecar.cluster, "--table", "order")
        assert "shop.orders" in message

        with (
            saiplan.serve("--allow", f"{sidecar.cluster}/shop") as server,
            closing(Api(server.address)) as api,
        ):
            tables = ls(saiplan, sidecar.cluster, "--server", server.address)
            assert [(t["keyspace"], t["table"]) for t in tables] == [*map(exact, SHOP)]
            (pinned,) = api.stream("Pin", sources=[sidecar.cluster], tables=["*"])
            made = sorted(p.parents[1].name[:-33] for p in tmp_path.glob("**/snapshots/*"))
            assert made == [exact(name)[1] for name in SHOP]
            for name in SHOP:
                assert read(api, pin=pinned.pin, table=name) == estate.rows["tuesday"][name]
            api.stream("Release", pin=pinned.pin)
            assert sidecar.snapshots() == set()


def back_up(root, name, day, snapshots, nodes=None):
    """Of a ring with so many nodes, of which the first have these snapshots."""
    tokens = {f"db{n}.example": [n] for n in range(nodes or len(snapshots))}
    finished = dict(zip(tokens, snapshots, strict=False))
    cluster_backup(root, name, finished, tokens, finished=1735776000 + 86400 * day)
    return f"medusa+file://{root}"


def test_the_latest_backup_is_the_newest_that_every_node_finished(saiplan, tmp_path):
    back_up(tmp_path, "z-oldest", 0, REPLICAS)
    back_up(tmp_path, "m-newer", 1, REPLICAS)
    prefix = back_up(tmp_path, "unfinished", 2, REPLICAS[:2], nodes=3)
    (table,) = ls(saiplan, prefix)
    assert [(s["name"], s["complete"]) for s in table["snapshots"]] == [
        ("z-oldest", True),
        ("m-newer", True),
        ("unfinished", False),
    ]
    assert "db2.example" in table["snapshots"][2]["problem"]
    size = sum(file.stat().st_size for folder in REPLICAS for file in folder.glob("*-Data.db"))
    assert table["snapshots"][0]["bytes"] == size
    assert listed(saiplan, f"{prefix}?backup=latest") == [("ks", "replicas", "m-newer")]
    rows = saiplan.scan(f"{prefix}?backup=latest", "--table", "ks.replicas")
    assert rows and rows == saiplan.scan(f"{prefix}?backup=m-newer&table=ks.replicas")
    assert "m-newer, unfinished" in saiplan.error(rpc.NOT_FOUND, "ls", f"{prefix}?backup=x")

    with saiplan.serve("--allow", f"{prefix}?backup=z-oldest") as server:
        through = ("--server", server.address)
        for source in (prefix, f"{prefix}?backup=latest"):
            assert listed(saiplan, source, *through) == [("ks", "replicas", "z-oldest")]
        message = saiplan.error(rpc.PERMISSION_DENIED, "ls", f"{prefix}?backup=x", *through)
        assert "m-newer" not in message


def test_a_table_that_a_backup_left_out_is_not_empty(saiplan, tmp_path):
    """Medusa's manifest has an entry for an empty table, and its schema has every table."""
    for day, name in enumerate(["whole", "partial"]):
        prefix = back_up(tmp_path, name, day, REPLICAS)
    for manifest in tmp_path.glob("index/backup_index/partial/manifest_*"):
        other = {"keyspace": "ks", "columnfamily": f"other-{'0' * 32}", "objects": []}
        manifest.write_text(json.dumps([other]))
    assert listed(saiplan, prefix) == [("ks", "replicas", "whole")]
    saiplan.error(rpc.NOT_FOUND, "scan", f"{prefix}?backup=partial", "--table", "ks.replicas")
    rows = saiplan.scan(f"{prefix}?backup=latest", "--table", "ks.replicas")
    assert rows == saiplan.scan(f"{prefix}?backup=whole", "--table", "ks.replicas")


def test_ls_of_backups_costs_requests_by_backups_and_nodes(saiplan, tmp_path, bucket):
    def requests(backups, nodes, sstables):
        name = f"{backups}-{nodes}-{sstables}"
        snapshot = repeat_sstable(REPLICAS[0], sstables, tmp_path / "snapshots" / name)
        for day in range(backups):
            back_up(tmp_path / name, f"day{day}", day, [snapshot] * nodes)
        assert len(listed(saiplan, f"medusa+s3://{BUCKET}/{name}")) == backups
        made = bucket.take()
        assert not any(request.file.endswith(".db") for request in made)
        assert len(made) <= 2 + backups * (3 + nodes)
        return len(made)

    assert requests(2, 2, 1) == requests(2, 2, 20) < requests(6, 2, 1) < requests(6, 5, 1)
