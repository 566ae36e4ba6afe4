"""Files that do not belong together give the right rows, an error or a warning."""

import json
import re
import shutil
from datetime import UTC, datetime

import pytest
from pyarrow import flight

from harness import rpc
from harness.replicas import token_map
from oracle.node import Node
from oracle.truth import FIXTURES, fixture_names, load
from sources.sidecar import driver_schema, table_id
from sources.snapshots import PEOPLE, REPLICAS, as_json, merged_rows


def copy(folder, target, *without):
    return shutil.copytree(folder, target, ignore=shutil.ignore_patterns(*without))


def move(pattern, source, target):
    target.mkdir(parents=True, exist_ok=True)
    for file in list(source.glob(pattern)):
        shutil.move(file, target)
    return target


def saved(path, text):
    path.write_text(text)
    return path


def describe_keyspace(node, internals=True):
    rows = node.cql("DESCRIBE KEYSPACE ks" + (" WITH INTERNALS" if internals else ""))
    return "\n".join(row[-1].decode() for row in rows)


@pytest.mark.parametrize("name", [n for n in fixture_names() if n != "counters"])
def test_a_clean_snapshot_gives_no_warning(saiplan, name):
    assert saiplan.warnings("scan", FIXTURES / name, "--format", "json") == {}


def test_an_empty_folder_is_a_node_that_is_down(saiplan, oracle, tmp_path):
    folders = [*REPLICAS[:2], tmp_path / "node3"]
    folders[2].mkdir()
    shutil.copy(REPLICAS[2] / "schema.cql", folders[2])
    source = [*folders, "--token-map", saved(tmp_path / "ring.json", token_map(folders))]
    assert saiplan.scan(*source) == as_json(merged_rows(oracle, REPLICAS[:2]))
    assert "node3" in saiplan.warnings("scan", *source)["replica_replaced"]
    refusal = saiplan.error(rpc.UNAVAILABLE, "scan", *source, "--consistency", "ALL")
    assert "no SSTable and no manifest.json" in refusal


def test_an_empty_table_has_no_rows(saiplan, oracle, tmp_path):
    oracle.create_table("nothing", "k int PRIMARY KEY, v int")
    oracle.create_index("nothing", "v")
    folder = oracle.snapshot("nothing")
    assert saiplan.scan(folder) == saiplan.scan(folder, where="v = 1") == []
    assert saiplan.plan(folder, where="k = 1")["splits"] == []
    for command in (["scan"], ["describe"], ["verify"], ["warm"], ["values", "--column", "v"]):
        assert saiplan.warnings(*command, folder) == {}
    assert "0 rows" in saiplan.output("scan", folder, "--output", tmp_path / "out.parquet")
    assert "no SSTables" in saiplan.error(
        rpc.NOT_FOUND, "scan", copy(folder, tmp_path / "bare", "manifest.json")
    )


def test_sstables_that_the_manifest_does_not_list_are_refused(saiplan, tmp_path):
    folder = copy(PEOPLE, tmp_path / "first")
    for file in PEOPLE.glob("nb-2-*"):
        shutil.copy(file, folder / file.name.replace("nb-2-", "nb-9-"))
    assert "nb-9-big-Data.db" in saiplan.error(rpc.FAILED_PRECONDITION, "scan", folder)
    # In another data directory too, which has no manifest of its own.
    second = move("nb-[49]-*", folder, tmp_path / "second")
    assert "nb-9-big-Data.db" in saiplan.error(rpc.FAILED_PRECONDITION, "scan", folder, second)
    move("nb-9-*", second, second / ".legacy_index")
    assert saiplan.scan(second, folder) == as_json(load("people").rows)
    assert saiplan.warnings("scan", second, folder) == {}


def test_without_a_manifest_the_caller_is_told(saiplan, server, api, tmp_path):
    folder = copy(FIXTURES / "ttls_nb", tmp_path / "copy", "manifest.json")
    both = {"no_manifest", "ttl_by_clock"}
    commands = [["scan"], ["describe"], ["values", "--column", "k", "--exact"]]
    commands += [["plan", "--format", format] for format in ("summary", "json", "cql", "keys")]
    for command in commands:
        for through in ([], ["--server", server.address]):
            assert saiplan.warnings(*command, folder, *through).keys() == both, command
    assert (
        saiplan.warnings("verify", folder).keys() == saiplan.warnings("warm", folder).keys() == both
    )
    assert saiplan.warnings("scan", folder, "--now", "2025-01-01").keys() == {"no_manifest"}
    untimed = copy(PEOPLE, tmp_path / "people", "manifest.json")
    assert saiplan.warnings("scan", untimed).keys() == {"no_manifest"}

    header = saiplan.plan(folder)
    assert header["notes"] == [warning["message"] for warning in header["warnings"]]
    command = flight.FlightDescriptor.for_command(json.dumps({"sources": [str(folder)]}))
    with flight.connect(f"grpc://{server.address}") as client:
        metadata = client.get_flight_info(command).schema.metadata
    assert json.loads(metadata[b"saiplan.warnings"]) == header["warnings"]


@pytest.fixture(scope="module")
def twins(oracle):
    """Two SSTables with the same keys and other values, and a third with other keys.

    Each is too large to be checked whole for being small.
    """
    oracle.create_table(
        "twins", "k int PRIMARY KEY, a int, b int, rare int, padding blob", "compression = {}"
    )
    for column in ("a", "b", "rare"):
        oracle.create_index("twins", column)
    padding = "0x" + "ab" * 3900
    for time, keys in enumerate([range(3000), range(3000), range(3000, 6000)]):
        oracle.cql(
            f"INSERT INTO ks.twins (k, a, b, rare, padding) VALUES ({k}, {(k + time) % 50}, "
            f"{k % 7}, {int(k == 1000 * time + 1500)}, {padding})"
            for k in keys
        )
        oracle.flush("twins")
    folder = oracle.snapshot("twins")
    assert sum(file.stat().st_size for file in folder.glob("*-Data.db")) > 32 << 20
    return folder


@pytest.mark.parametrize(
    ("source", "target", "where", "count"),
    [
        ("-1-big-SAI+aa+twins_a+", "-2-big-SAI+aa+twins_a+", "a = 3", 120),
        ("-1-big-SAI+aa+", "-2-big-SAI+aa+", "a = 3", 120),
        ("-2-big-SAI+aa+twins_rare+", "-3-big-SAI+aa+twins_rare+", "rare = 1", 2),
        ("-3-big-SAI+aa+twins_b+", "-3-big-SAI+aa+twins_a+", "a = 3", 120),
    ],
    ids=["same keys", "with shared files", "other keys", "another column"],
)
def test_an_index_under_another_name_is_not_believed(
    saiplan, twins, tmp_path, source, target, where, count
):
    expected = saiplan.scan(twins, "--columns", "k", where=where)
    assert len(expected) == count and saiplan.plan(twins, where=where)["fallbacks"] == []
    folder = shutil.copytree(twins, tmp_path / "copy")
    for file in twins.glob(f"*{source}*"):
        shutil.copy(file, folder / file.name.replace(source, target))
    assert saiplan.scan(folder, "--columns", "k", where=where) == expected
    (fallback,) = saiplan.plan(folder, where=where)["fallbacks"]
    assert target[:7] in fallback["sstable"] and "another SSTable's" in fallback["reason"]


def test_an_empty_index_under_another_name_is_not_believed(saiplan, oracle, twins, tmp_path):
    folder = copy(twins, tmp_path / "copy", "*-3-big-SAI+aa+twins_a+*")
    markers = (FIXTURES / "empty_indexes").glob("*ColumnComplete.db")
    empty = next(marker for marker in markers if marker.read_bytes()[7] == 1)
    shutil.copy(empty, folder / "oa-3-big-SAI+aa+twins_a+ColumnComplete.db")
    assert len(saiplan.scan(folder, "--columns", "k", where="a = 3")) == 120


@pytest.fixture(scope="module", params=["numbers", "uuids"])
def backing_up(request, tmp_path_factory):
    home, uuids = tmp_path_factory.mktemp("backups"), request.param == "uuids"
    with Node(home, uuid_names=uuids, settings={"incremental_backups": True}) as node:
        yield node


def write(node, table, *keys, using=""):
    node.advance(10)
    node.cql([f"INSERT INTO ks.{table} (k, v) VALUES ({k}, 'v') {using}" for k in keys])
    node.flush(table)
    node.advance(10)


def backups_of(snapshot):
    return snapshot.parents[1] / "backups"


def test_incremental_backups_go_on_from_a_snapshot(saiplan, backing_up, tmp_path):
    node = backing_up
    node.create_table("later", "k int PRIMARY KEY, v text")
    node.create_index("later", "v")
    write(node, "later", 1, 2)
    write(node, "later", 3, using="USING TTL 500")
    snapshot = node.snapshot("later")
    both = (snapshot, backups_of(snapshot))
    assert saiplan.scan(*both) == as_json(node.rows("later")) and not saiplan.warnings(
        "scan", *both
    )

    node.advance(1000)
    node.cql("DELETE FROM ks.later WHERE k = 2")
    write(node, "later", 4)
    write(node, "later", 5, using="USING TIMESTAMP 1")  # As a repair would bring it.
    rows = as_json(node.rows("later"))
    assert len(rows) == 3 and saiplan.scan(*both) == saiplan.scan(*both, where="v = 'v'") == rows
    assert saiplan.warnings("scan", *both).keys() == {"no_drop_times"}
    # A copy may have any name.
    assert saiplan.scan(copy(both[1], tmp_path / "newer"), snapshot) == rows

    node.cql(["ALTER TABLE ks.later ADD w int", "INSERT INTO ks.later (k, w) VALUES (6, 6)"])
    node.flush("later")
    assert "column w," in saiplan.error(rpc.FAILED_PRECONDITION, "scan", *both)
    schema = ("--schema", saved(tmp_path / "now.cql", describe_keyspace(node)))
    assert saiplan.scan(*both, *schema) == as_json(node.rows("later"))
    assert saiplan.warnings("scan", *both, *schema) == {}

    write(node, "later", 7, using=f"USING TIMESTAMP {2**62}")
    time = datetime.fromisoformat(saiplan.plan(*both, *schema)["reference_time"])
    assert 0 <= (datetime.now(UTC) - time).total_seconds() < 600
    assert saiplan.warnings("scan", *both, *schema).keys() == {"ttl_by_clock"}


@pytest.mark.parametrize("kept", [(), (3,)], ids=["empty snapshot", "snapshot with rows"])
def test_backups_from_before_the_snapshot_are_skipped(saiplan, backing_up, kept):
    node, table = backing_up, f"truncated{len(kept)}"
    node.create_table(table, "k int PRIMARY KEY, v text")
    write(node, table, 1, 2)
    node.cql(f"TRUNCATE ks.{table}")
    write(node, table, *kept)
    snapshot = node.snapshot(table)
    write(node, table, 4)
    both = (snapshot, backups_of(snapshot))
    assert (
        saiplan.scan(*both) == as_json(node.rows(table)) and len(node.rows(table)) == len(kept) + 1
    )
    oldest = min(file.name for file in both[1].glob("*-Data.db"))
    assert saiplan.warnings("scan", *both)["old_backups"].endswith(f": {oldest}")


def test_a_backup_with_a_low_id_and_later_writes_is_read(saiplan, backing_up, tmp_path):
    node = backing_up
    node.create_table("under_way", "k int PRIMARY KEY, v text")
    write(node, "under_way", 1)
    snapshot = node.snapshot("under_way")
    node.advance(10)
    write(node, "under_way", 2)
    listed = {file.name for file in snapshot.iterdir()}
    backups = tmp_path / "snapshots" / "backups"
    backups.mkdir(parents=True)
    for file in backups_of(snapshot).iterdir():
        if file.name not in listed:
            shutil.copy(file, backups / re.sub(r"-[^-]+-", "-0-", file.name, count=1))
    assert saiplan.scan(snapshot, backups) == as_json(node.rows("under_way"))


def test_a_schema_from_between_a_drop_and_an_add(saiplan, oracle, tmp_path):
    oracle.create_table("again", "k int PRIMARY KEY, v int, w int")
    oracle.cql("ALTER TABLE ks.again DROP w")
    between = ("--schema", saved(tmp_path / "between.cql", describe_keyspace(oracle)))
    oracle.advance(10)
    oracle.cql(
        ["ALTER TABLE ks.again ADD w int", "INSERT INTO ks.again (k, v, w) VALUES (1, 1, 1)"]
    )
    snapshot = oracle.snapshot("again")
    assert "column w," in saiplan.error(rpc.FAILED_PRECONDITION, "scan", snapshot, *between)
    bare = (copy(snapshot, tmp_path / "bare", "schema.cql"), *between, "--table", "ks.again")
    assert "added again" in saiplan.warnings("scan", *bare)["unknown_column"]


def test_nodes_are_held_against_each_other(saiplan, tmp_path):
    folders = [copy(REPLICAS[n], tmp_path / f"node{at}") for at, n in enumerate((0, 1, 1), 1)]
    ring = saved(tmp_path / "ring.json", token_map(folders))
    scan = ("scan", *folders, "--token-map", ring, "--consistency", "ALL")
    assert "copies of one node's snapshot" in saiplan.error(rpc.FAILED_PRECONDITION, *scan)

    shutil.rmtree(folders[2])
    manifest = copy(REPLICAS[2], folders[2]) / "manifest.json"
    assert saiplan.warnings(*scan) == {}
    saved(
        manifest,
        json.dumps(json.loads(manifest.read_text()) | {"created_at": "2020-01-01T00:00:00Z"}),
    )
    assert "node3" in saiplan.warnings(*scan)["snapshots_apart"]

    for file in folders[2].iterdir():
        file.unlink()
    assert "no SSTable" in saiplan.warnings(*scan[:-2])["replica_replaced"]


def test_another_nodes_snapshot_is_not_taken_for_backups(saiplan, tmp_path):
    other = copy(REPLICAS[1], tmp_path / "other", "manifest.json")
    for file in list(other.glob("*-*-*")):
        file.rename(other / file.name.replace("-", "-9", 1))
    assert "token map" in saiplan.error(rpc.FAILED_PRECONDITION, "scan", REPLICAS[0], other)


def test_different_sstables_of_one_name_are_not_one_node(saiplan, tmp_path):
    other = copy(REPLICAS[1], tmp_path / "backups", "manifest.json", "schema.cql")
    assert "--token-map" in saiplan.error(rpc.INVALID_ARGUMENT, "scan", REPLICAS[0], other)


def test_the_schema_of_another_table_is_refused(saiplan, tmp_path):
    def refusal(folder, text):
        schema = saved(tmp_path / "schema.cql", text)
        return saiplan.error(rpc.FAILED_PRECONDITION, "scan", folder, "--schema", schema)

    own = (PEOPLE / "schema.cql").read_text()
    named = copy(PEOPLE, tmp_path / "ks" / f"people-{table_id(PEOPLE)}", "schema.cql")
    other_id = re.sub(r"ID = \w{8}", "ID = 00000000", own)
    for folder in (PEOPLE, named):
        assert "ks.staff" in refusal(folder, own.replace("ks.people", "ks.staff"))
        assert "id 00000000" in refusal(folder, other_id)
    assert "other.people" in refusal(PEOPLE, own.replace("ks.people", "other.people"))
    key = load("people").table.columns[0]
    nameless = copy(PEOPLE, tmp_path / "files", "schema.cql")
    unrelated = f"CREATE TABLE ks.t ({key.name} {key.type} PRIMARY KEY, x int)"
    assert "none that it has" in refusal(nameless, unrelated)


def test_a_stored_column_that_the_schema_lacks(saiplan, tmp_path):
    def without_score(text):
        return saved(tmp_path / "old.cql", re.sub(r"\s+score \w+,|,\s+score \w+", "", text))

    old = without_score((PEOPLE / "schema.cql").read_text())
    assert "column score," in saiplan.error(
        rpc.FAILED_PRECONDITION, "scan", PEOPLE, "--schema", old
    )
    plain = without_score(driver_schema(PEOPLE, 1))
    assert "column score," in saiplan.warnings("scan", PEOPLE, "--schema", plain)["unknown_column"]


def test_any_record_of_a_drop_counts(saiplan, oracle, tmp_path):
    oracle.create_table("redone", "k int PRIMARY KEY, gone int, back text")
    oracle.cql("INSERT INTO ks.redone (k, gone, back) VALUES (1, 1, 'old')")
    oracle.flush("redone")
    readd = ["ALTER TABLE ks.redone DROP back", "ALTER TABLE ks.redone ADD back text"]
    oracle.cql(["ALTER TABLE ks.redone DROP gone", *readd])
    oracle.advance(10)
    oracle.cql("INSERT INTO ks.redone (k, back) VALUES (2, 'newer')")
    truth = oracle.record("redone")
    plain = ("--schema", saved(tmp_path / "plain.cql", describe_keyspace(oracle, internals=False)))
    assert saiplan.scan(truth.folder, *plain) == as_json(truth.rows)
    assert saiplan.warnings("scan", truth.folder, *plain) == {}

    bare = copy(truth.folder, tmp_path / "ks" / "redone", "schema.cql")
    warnings = saiplan.warnings("scan", bare, *plain)
    assert "column gone," in warnings["unknown_column"]
    assert "WITH INTERNALS" in warnings["no_drop_times"]

    # Of two records the later counts, whichever schema holds it.
    oracle.advance(10)
    oracle.cql(readd)
    now = ("--schema", saved(tmp_path / "now.cql", describe_keyspace(oracle)))
    assert saiplan.scan(truth.folder, *now) == as_json(oracle.rows("redone"))
    assert "newer" not in "".join(saiplan.scan(truth.folder, *now))


def test_the_folder_or_the_caller_picks_among_tables(saiplan, tmp_path):
    text = "".join((FIXTURES / name / "schema.cql").read_text() for name in ("people", "codecs"))
    schema, rows = ("--schema", saved(tmp_path / "ks.cql", text)), as_json(load("people").rows)
    for name in ("ks/people", f"copies/people-{table_id(PEOPLE)}"):
        assert saiplan.scan(copy(PEOPLE, tmp_path / name, "schema.cql"), *schema) == rows
    files = copy(PEOPLE, tmp_path / "files", "schema.cql")
    assert "--table" in saiplan.error(rpc.INVALID_ARGUMENT, "scan", files, *schema)
    for name in ("people", "KS.People", '"ks"."people"'):
        assert saiplan.scan(files, *schema, "--table", name) == rows
    assert "ks.people" in saiplan.error(rpc.NOT_FOUND, "scan", PEOPLE, "--table", "codecs")
