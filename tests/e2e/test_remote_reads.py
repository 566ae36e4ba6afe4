"""What saiplan asks of a bucket or a Sidecar, as the remote end counts it."""

import itertools
import json
import os
import random
import shutil
from collections import Counter
from contextlib import contextmanager

import pytest

from harness import rpc
from oracle import recipes
from oracle.truth import fixture_names, iso_time, load, snapshot_time
from sources.link import Link, most_at_once
from sources.sidecar import Sidecar, SidecarNode
from sources.slow_bucket import slow_bucket
from sources.stores import BUCKET

ROWS = 6000


@pytest.fixture
def link():
    return Link()


@pytest.fixture
def bucket(link, monkeypatch):
    @contextmanager
    def serving(folder):
        with slow_bucket(folder.parent, link) as s3:
            for name, value in s3.environment.items():
                monkeypatch.setenv(name, value)
            yield f"s3://{BUCKET}/{folder.name}"

    return serving


@pytest.fixture(params=["bucket", "sidecar"])
def remote(request, bucket, link, tmp_path):
    @contextmanager
    def through_sidecar(folder):
        with Sidecar(tmp_path, [SidecarNode("127.0.0.1", folder)], link=link) as sidecar:
            yield sidecar.source()

    return bucket if request.param == "bucket" else through_sidecar


def share_of_data(link, folder):
    """Since the last call."""
    stored = sum(file.stat().st_size for file in folder.glob("*-Data.db"))
    return sum(each.sent for each in link.take() if each.is_data) / stored


def fill(node, table, default_ttl, more=""):
    """Leaves 6 MB of rows, with updates and deletes, in the memtable. `b` is mostly null."""
    definition = f"k int, c int, a int, b int, t text, pad blob, {more} PRIMARY KEY (k, c)"
    options = [f"default_time_to_live = {default_ttl}", recipes.SMALL_CHUNKS]
    recipes.create(node, table, definition, ["a", "b", "t"], *options)
    generator = random.Random(1)
    for start in range(0, ROWS, 1000):
        statements = []
        for n in range(start, start + 1000):
            where = f"WHERE k = {n // 10} AND c = {n % 10}"
            pad = generator.randbytes(1000).hex()
            statements.append(f"UPDATE ks.{table} SET a = {n % 50}, t = 'x', pad = 0x{pad} {where}")
            if n % 100 == 1:
                statements.append(f"UPDATE ks.{table} SET b = {n % 3} {where}")
            elif n % 20 == 2:
                statements.append(f"DELETE FROM ks.{table} {where}")
            elif n % 200 == 3:
                statements.append(f"DELETE t FROM ks.{table} {where}")
        node.cql(statements)


def rows_with(rows, column, value):
    found = [row.json for row in rows if json.loads(row.json)[column] == value]
    assert found
    return found


@pytest.fixture(scope="module", params=["flushed", "compacted", "half expired"])
def ttl_table(request, oracle):
    table = f"ttl_{request.param.replace(' ', '_')}"
    fill(oracle, table, 30 * recipes.DAY)
    oracle.flush(table)
    if request.param == "half expired":
        oracle.advance(20 * recipes.DAY)
        again = "UPDATE $t SET a = 7, b = 1 WHERE k = {} AND c = 0"
        recipes.write(oracle, table, map(again.format, range(0, ROWS // 10, 5)))
    if request.param != "flushed":
        oracle.compact(table)
        oracle.advance(10 * recipes.DAY + 30 if request.param == "half expired" else 120)
    folder = oracle.snapshot(table)
    return folder, oracle.rows(table, snapshot_time(folder))


@pytest.mark.parametrize(("column", "value"), [("a", 7), ("b", 1)])
def test_ttls_force_no_pass_over_the_data(saiplan, remote, link, ttl_table, column, value):
    folder, rows = ttl_table
    options = ["--now", iso_time(snapshot_time(folder))]
    with remote(folder) as source:
        assert saiplan.plan(source, *options, where=f"{column} = {value}")["fallbacks"] == []
        assert 0 < share_of_data(link, folder) < 0.05
        found = saiplan.scan(source, *options, where=f"{column} = {value}")
    assert found == rows_with(rows, column, value)


@pytest.mark.parametrize("wrote_it", ["flush", "build"])
def test_a_cell_that_expires_while_the_snapshot_is_taken(
    saiplan, bucket, oracle, tmp_path, wrote_it
):
    """Cassandra notes the time first, so the index can be of later, and lack a row that is live."""
    table = f"slow_snapshot_{wrote_it}"
    fill(oracle, table, 30 * recipes.DAY)
    oracle.cql(f"UPDATE ks.{table} USING TTL 100 SET a = 99 WHERE k = 77 AND c = 99")
    taken = oracle.advance(50)
    if wrote_it == "build":
        oracle.flush(table)
    oracle.advance(100)
    if wrote_it == "build":
        oracle.rebuild_index(table, f"{table}_a")
    folder = oracle.snapshot(table, tmp_path / "copy")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"created_at": iso_time(taken)}))
    with bucket(folder) as source:
        assert saiplan.scan(source, where="a = 99") == rows_with(oracle.rows(table, taken), "a", 99)


@pytest.fixture(scope="module")
def with_static(oracle):
    """A static column leaves no cheaper evidence for a flush's index than all of Data.db."""
    fill(oracle, "one_pass", 0, "s int static,")
    return oracle.snapshot("one_pass")


def test_one_pass_checks_all_of_an_sstables_indexes(saiplan, bucket, link, with_static):
    with bucket(with_static) as source:
        assert saiplan.plan(source, where="b = 1 AND t = 'x'")["fallbacks"] == []
        assert 1 <= share_of_data(link, with_static) < 1.1
        assert saiplan.plan(source, where="a > 7 AND t > 'y'")["fallbacks"] == []
        assert share_of_data(link, with_static) < 0.05


def test_a_damaged_index_fails_that_pass_alone(saiplan, bucket, with_static, tmp_path):
    folder = shutil.copytree(with_static, tmp_path / "copy")
    (file,) = folder.glob("*_t+PostingLists.db")
    file.write_bytes(file.read_bytes()[:-4] + b"????")
    with bucket(folder) as source:
        assert saiplan.plan(source, where="b = 1")["fallbacks"] == []
        fallbacks = saiplan.plan(source, where="t = 'x'")["fallbacks"]
        assert [fallback["kind"] for fallback in fallbacks] == ["index_damaged"]


def test_a_prefix_with_no_objects_is_a_node_that_is_down_or_else_a_mistake(
    saiplan, bucket, fixtures, tmp_path
):
    with bucket(fixtures / "people") as source:
        absent = f"{source}-typo"
        assert absent in saiplan.error(rpc.NOT_FOUND, "scan", source, absent)
        nodes = [{"tokens": [str(n)], "sources": [each]} for n, each in enumerate((source, absent))]
        replication = {"class": "SimpleStrategy", "replication_factor": 2}
        ring = tmp_path / "ring.json"
        ring.write_text(
            json.dumps({"nodes": dict(zip("ab", nodes, strict=True)), "replication": replication})
        )
        scan = ["scan", source, absent, "--token-map", ring, "--consistency"]
        assert absent in saiplan.warnings(*scan, "ONE")["replica_replaced"]
        assert absent in saiplan.error(rpc.UNAVAILABLE, *scan, "ALL")


@pytest.mark.parametrize("name", [n for n in fixture_names() if n.startswith("hazard_")])
def test_hazards_get_the_same_fallbacks_as_on_a_disk(saiplan, bucket, name):
    truth = load(name)
    columns = [c.name for c in truth.table.columns if c.role != "partition_key"]
    where = " OR ".join(f"{column} IS NOT NULL" for column in columns)
    with bucket(truth.folder) as source:
        plans = [saiplan.plan(place, where=where) for place in (truth.folder, source)]
        assert saiplan.scan(source, where=where) == saiplan.scan(truth.folder, where=where)
    local, far = ([(each["leaf"], each["kind"]) for each in plan["fallbacks"]] for plan in plans)
    assert far == local


@pytest.fixture(scope="module")
def plain(oracle):
    fill(oracle, "plain_rows", 0)
    return oracle.snapshot("plain_rows"), oracle.rows("plain_rows")


def test_a_filter_reads_through_gaps_and_its_plan_says_so(saiplan, remote, link, plain):
    folder, rows = plain
    assert len(saiplan.plan(folder, where="a = 7")["splits"][0]["sstables"][0]["file_ranges"]) > 50
    with remote(folder) as source:
        planned = saiplan.plan(source, where="a = 7")["totals"]["planned"]
        link.take()
        assert saiplan.scan(source, where="a = 7") == rows_with(rows, "a", 7)
    asked = [each.sent for each in link.take() if each.is_data and each.sent > 8]
    assert (len(asked), sum(asked)) == (planned["requests"], planned["file_bytes"])
    assert len(asked) <= 2


def test_a_key_costs_no_seek_at_each_range_of_the_ring(saiplan, bucket, link, oracle, tmp_path):
    recipes.create(oracle, "many_keys", "k text PRIMARY KEY, a int", [])
    insert = "INSERT INTO $t (k, a) VALUES ('{0:0>200}', {0})"
    recipes.write(oracle, "many_keys", map(insert.format, range(4000)))
    folder = oracle.snapshot("many_keys", tmp_path / "node")
    with bucket(folder) as source:
        tokens = [str(n << 56) for n in range(-127, 128)]
        nodes = {"a": {"tokens": tokens[::2], "sources": [source]}, "b": {"tokens": tokens[1::2]}}
        nodes["b"]["sources"] = [f"{source}2"]
        oracle.cql("INSERT INTO ks.many_keys (k, a) VALUES ('other', 0)")
        oracle.compact("many_keys")
        oracle.snapshot("many_keys", tmp_path / "node2")
        replication = {"class": "SimpleStrategy", "replication_factor": 1}
        ring = tmp_path / "ring.json"
        ring.write_text(json.dumps({"nodes": nodes, "replication": replication}))
        for a in (7, 8, 9):
            where = f"k = '{a:0>200}'"
            (row,) = saiplan.scan(source, f"{source}2", "--token-map", ring, where=where)
            assert json.loads(row)["a"] == a
            asked = [each.sent for each in link.take() if each.file.endswith("-Index.db")]
            assert sum(asked) < next(folder.glob("*-Index.db")).stat().st_size / 5


def test_an_object_that_is_replaced_during_a_scan(saiplan, bucket, link, plain, tmp_path):
    folder = shutil.copytree(plain[0], tmp_path / "copy")
    (data,) = folder.glob("*-Data.db")

    def replace(each):
        if each.is_data:
            os.utime(data, (0, 0))  # This store's ETag follows the time.
        return False

    link.stall(1, 0, only=replace)
    with bucket(folder) as source:
        refusal = saiplan.error(rpc.FAILED_PRECONDITION, "scan", source)
    assert f"{data.name} was changed" in refusal


def test_a_job_lists_a_bucket_once_and_asks_for_no_heads(saiplan, bucket, link, plain):
    folder, rows = plain
    with bucket(folder) as source, saiplan.serve("--allow", source) as server:
        found = saiplan.scan(source, "--server", server.address, "--splits", 8)
    assert found == [row.json for row in rows]
    assert sum(each.file == "" for each in link.requests) == 1
    assert {each.method for each in link.requests} == {"GET"}


def test_a_download_rate_is_kept_evenly_and_makes_gaps_dear(saiplan, bucket, link, plain):
    folder, rows = plain
    with bucket(folder) as source:
        saiplan.output("warm", source)
        link.take()
        found = saiplan.scan(source, "--download-rate", "1MB", where="a = 7")
    assert found == rows_with(rows, "a", 7)
    assert max(each.sent for each in link.requests) <= 64 << 10
    assert share_of_data(link, folder) < 0.3


def test_a_request_that_stalls_is_sent_again(saiplan, bucket, link, plain):
    folder, rows = plain
    with bucket(folder) as source:
        link.stall(1, 10, only=lambda each: each.is_data)
        assert saiplan.scan(source) == [row.json for row in rows]
    stalled, again = [each for each in link.requests if each.is_data][:2]
    assert stalled.sent == 0
    assert again.range[0] == 0
    assert again.start < stalled.end


def test_sidecar_is_never_asked_twice_or_too_much_at_once(saiplan, link, plain, tmp_path):
    folder, rows = plain
    link.latency = 0.1
    link.stall(1, 3, only=lambda each: each.file.endswith("-Index.db"))
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", folder)], link=link) as sidecar:
        options = ["--splits", 50, "--threads", 50]
        assert saiplan.scan(sidecar.source(), *options) == [row.json for row in rows]
    assert sum(each.file.endswith("-Index.db") for each in link.requests) == 1
    assert 4 < most_at_once(each for each in link.requests if each.sent >= 64 << 10) <= 16


@pytest.mark.parametrize("status", [429, 503])
def test_a_store_that_refuses_gets_fewer_requests_at_once(saiplan, remote, link, plain, status):
    folder, rows = plain
    link.latency = 0.03
    with remote(folder) as source:
        saiplan.output("warm", source)
        link.take()
        seen = itertools.count()  # The first are for the identities of files.
        link.refuse(40, status, only=lambda each: each.is_data and next(seen) > 4)
        found = saiplan.scan(source, "--splits", 60, "--threads", 12)
    assert found == [row.json for row in rows]
    refused = [each for each in link.requests if each.status == status]
    after = [each for each in link.requests if each.start > refused[-1].end]
    assert len(refused) == 40
    assert most_at_once(after[:8]) <= 6


def test_retries_do_not_run_out(saiplan, bucket, link, fixtures):
    """The SDK's own strategy has an allowance of 100 retries, which nothing would refill."""
    tries = Counter()

    def is_third(each):
        tries[each.file] += 1
        return each.is_data and tries[each.file] % 3 == 0

    link.refuse(150, only=is_third)
    with bucket(fixtures / "people") as source:
        found = saiplan.scan(source, "--splits", 150, "--threads", 30)
    assert found == [row.json for row in load("people").rows]
    assert sum(each.status == 503 for each in link.requests) == 150
