"""Object stores, and the backups that the real Medusa makes of a real node."""

import json
import re
import shutil
import threading
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pyarrow import fs, parquet

from harness import rpc
from oracle.node import Node
from oracle.truth import load
from sources import medusa, stores
from sources.snapshots import (
    PEOPLE,
    REPLICAS,
    as_json,
    cluster_backup,
    layout,
    merged_rows,
    repeat_sstable,
)

FILTER = "age > 60 AND gender = 'female'"
COPY = f"s3://{stores.BUCKET}/copies/people"


def test_a_copied_snapshot_is_downloaded_once(saiplan, s3):
    expected = layout(saiplan.plan(PEOPLE, where=FILTER))
    assert layout(saiplan.plan(COPY, where=FILTER)) == expected
    first = Counter(name for name, _ in s3.downloads() if not name.endswith("-Data.db"))
    assert set(first.values()) == {1} and not any("people_city" in name for name in first)
    again = saiplan.plan(COPY + "/", where=FILTER)
    assert layout(again) == expected and again["totals"]["bytes_downloaded"] == 0
    assert s3.downloads() == []
    assert saiplan.scan(COPY, where="age = 33") == as_json(load("people").rows, age=33)


@pytest.mark.parametrize(
    ("refusal", "requests", "code", "cause"),
    [
        ("InvalidObjectState", "GET .*-Data.db", rpc.FAILED_PRECONDITION, "archived"),
        ("ExpiredToken", ".*", rpc.PERMISSION_DENIED, "expired"),
        ("PermanentRedirect", ".*", rpc.FAILED_PRECONDITION, "endpoint"),
        ("RequestTimeTooSkewed", ".*", rpc.FAILED_PRECONDITION, "time"),
    ],
)
def test_what_no_retry_helps_is_not_unavailable(saiplan, s3, refusal, requests, code, cause):
    s3.fault = lambda *request: refusal if re.fullmatch(requests, " ".join(request)) else None
    assert cause in saiplan.error(code, "scan", COPY)


def test_a_customers_key(saiplan, s3, tmp_path):
    key = bytes(range(32))
    source = s3.upload_encrypted(PEOPLE, "sealed/people", key)
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + b64encode(key) + b"\r\n")
    option = ("--sse-c-key", f"s3://{stores.BUCKET}/sealed={tmp_path / 'key'}")
    assert "--sse-c-key" in saiplan.error(rpc.FAILED_PRECONDITION, "scan", source)
    for folder in (source, COPY):
        rows = saiplan.scan(folder, *option, where="age = 33")
        assert rows == as_json(load("people").rows, age=33)
    (tmp_path / "key").write_text("c2hvcnQ=")
    assert "32 bytes" in saiplan.error(rpc.FAILED_PRECONDITION, "scan", source, *option)


def test_a_sas_token_is_sent_and_never_shown(saiplan, tmp_path, monkeypatch):
    targets = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            targets.append(self.path)
            self.send_response(403)
            self.send_header("x-ms-error-code", "AuthenticationFailed")
            self.end_headers()

        do_HEAD = do_GET

    (tmp_path / "sas").write_text("?sv=2022-11-02&sp=rl&sig=fromFile\n")
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", "sv=2022-11-02&sp=rl&sig=fromVariable")
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        for secret, option in [
            ("fromVariable", []),
            ("fromFile", ["--azure-sas-token-file", tmp_path / "sas"]),
        ]:
            source = "abfs://backups@account.dfs.core.windows.net/people"
            refusal = saiplan.error(rpc.PERMISSION_DENIED, "scan", source, *option)
            assert f"sig={secret}" in targets[-1] and secret not in refusal
        server.shutdown()


def test_a_new_copy_pays_for_its_new_sstables(saiplan, s3, tmp_path):
    sizes = []
    for count in (9, 10):
        source = s3.upload(repeat_sstable(PEOPLE, count, tmp_path / "live"), f"day{count}")
        saiplan.plan(source, where=FILTER)
        sizes.append(sum(size for _, size in s3.downloads()))
    assert 0.09 < sizes[1] / sum(sizes) < 0.11


@pytest.mark.parametrize("in_parts", [False, True])
def test_overwritten_objects_are_noticed(saiplan, s3, in_parts):
    for folder in REPLICAS[:2]:
        source = s3.upload(folder, f"changing/{in_parts}", in_parts)
        assert saiplan.scan(source, where="a = 1") == as_json(load(folder).rows, a=1)
    s3.downloads()
    saiplan.plan(source, where="a = 1")
    assert s3.downloads() == []


@pytest.mark.parametrize("fault", ["503", "short"])
def test_faults_cost_only_time(saiplan, s3, fault):
    hit = set()

    def once_each(method, path):
        if method != "GET" or path in hit or not path.endswith(("Index.db", "Lists.db", "Data.db")):
            return None
        hit.add(path)
        return fault

    s3.fault = once_each
    assert saiplan.plan(COPY, where="age = 33")["fallbacks"] == []
    assert saiplan.scan(COPY, where="age = 33") == as_json(load("people").rows, age=33) and hit


def test_mistakes_are_named_and_keys_are_not(saiplan, s3, monkeypatch):
    for source in (f"s3://{stores.BUCKET}/nothing", "s3://no-such-bucket/x"):
        result = saiplan.run("plan", source)
        assert result.returncode == rpc.NOT_FOUND and source in result.stderr
    inline = saiplan.run("plan", COPY.replace("//", "//key:wrong/secret@"))
    assert inline.returncode == rpc.INVALID_ARGUMENT and "secret" not in inline.stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    refused = saiplan.run("plan", COPY)
    assert refused.returncode == rpc.PERMISSION_DENIED and "wrong-secret" not in refused.stderr


def test_a_server_allows_by_prefix(saiplan, s3):
    with saiplan.serve("--allow", f"s3://{stores.BUCKET}/copies") as server:
        for source in (f"s3://{stores.BUCKET}/copies2", "s3://other/copies"):
            reply = rpc.grpcurl(server.address, "Plan", {"sources": [source]})
            assert reply.code == rpc.PERMISSION_DENIED
        assert s3.requests == []
        rpc.call(server.address, "Plan", {"sources": [COPY], "filter": FILTER})


@pytest.mark.long
def test_google_cloud_storage(saiplan, tmp_path, monkeypatch):
    with stores.google_emulator(tmp_path, PEOPLE, "copies/people") as endpoint:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        source = f"gs://{stores.BUCKET}/copies/people"
        plan = saiplan.plan(source, where=FILTER)
        assert layout(plan) == layout(saiplan.plan(PEOPLE, where=FILTER))
        assert saiplan.plan(source, where=FILTER)["totals"]["bytes_downloaded"] == 0
        assert saiplan.scan(source, where="age = 33") == as_json(load("people").rows, age=33)


@dataclass
class Backups:
    folder: Path  # Holds "second" again.
    rows: dict[str, list]  # By the backup's name.


@pytest.fixture(scope="module")
def backups(running_s3, tmp_path_factory):
    """A full backup, a differential one, and another after a compaction and a dropped column."""
    home, folder, rows = tmp_path_factory.mktemp("node"), tmp_path_factory.mktemp("medusa"), {}
    tables = ["ks.t", "system_schema.dropped_columns"]
    insert = "INSERT INTO ks.t (k, a, back) VALUES ({0}, {1}, {0})"
    with Node(home, settings=medusa.node_settings(home)) as node:
        node.create_table("t", "k int PRIMARY KEY, a int, back int")
        node.create_index("t", "a")

        def back_up(name, mode, store):
            rows[name] = node.rows("t")
            medusa.back_up(node, tables, name, mode, store)

        node.cql(insert.format(k, k % 5) for k in range(200))
        back_up("full", "full", medusa.in_s3(running_s3))
        node.cql(f"DELETE FROM ks.t WHERE k = {k}" for k in range(0, 200, 7))
        back_up("first", "differential", medusa.in_s3(running_s3))
        node.cql(insert.format(k, k % 3) for k in range(150, 250))
        node.flush("t")
        node.compact("t")
        for change in ("DROP back", "ADD back int"):
            node.advance(10)
            node.cql(f"ALTER TABLE ks.t {change}")
        node.cql(insert.format(k, 1) for k in range(10))
        back_up("second", "differential", medusa.in_s3(running_s3))
        back_up("on-disk", "differential", medusa.in_folder(folder))
    return Backups(folder / stores.BUCKET / "cluster", rows)


def in_s3(backup, table="ks.t"):
    return f"medusa+s3://{stores.BUCKET}/cluster?backup={backup}&table={table}"


@pytest.mark.parametrize("name", ["full", "first", "second"])
def test_a_backup_gives_the_rows_of_its_day(saiplan, s3, backups, name):
    assert saiplan.scan(in_s3(name)) == as_json(backups.rows[name])
    assert saiplan.scan(in_s3(name), where="a = 1") == as_json(backups.rows[name], a=1)
    s3.downloads()
    plan = saiplan.plan(in_s3(name), where="a = 1")
    assert plan["fallbacks"] == plan["notes"] == [] and s3.downloads() == []
    assert plan["totals"]["planned"]["partitions"] < len(backups.rows[name]) / 2


def test_a_backup_on_disk_with_and_without_its_parts(saiplan, backups, tmp_path):
    root = shutil.copytree(backups.folder, tmp_path / "cluster")
    source = f"medusa+file://{root}?backup=on-disk&table=ks.t"
    assert saiplan.scan(source) == as_json(backups.rows["on-disk"])

    (manifest,) = root.glob("index/backup_index/on-disk/manifest_*")
    tables = [table for table in json.loads(manifest.read_text()) if table["keyspace"] == "ks"]
    manifest.write_text(json.dumps(tables))
    assert "old values" in saiplan.plan(source)["notes"][0]

    data = next(root.glob("*/data/ks/*/*-Data.db"))
    for harm in (lambda: data.write_bytes(b"other"), data.unlink):
        harm()
        result = saiplan.run("plan", source)
        assert result.returncode == rpc.FAILED_PRECONDITION and data.name in result.stderr


def test_an_unknown_backup_or_table_is_named(saiplan, s3, backups):
    for source, cause in [(in_s3("third"), "first, full, second"), (in_s3("full", "ks.u"), "ks.u")]:
        result = saiplan.run("plan", source)
        assert result.returncode in (rpc.NOT_FOUND, rpc.INVALID_ARGUMENT) and cause in result.stderr


def test_a_backup_of_three_replicas(saiplan, oracle, tmp_path):
    nodes = {f"db{n}.example": folder for n, folder in enumerate(REPLICAS)}
    tokens = {name: [(n - 1) * 2**62 + 1] for n, name in enumerate(nodes)}
    whole = cluster_backup(tmp_path, "whole", nodes, tokens)
    rows = saiplan.scan(whole, "--consistency", "ALL", where="a = 1 AND b = 2")
    assert rows == as_json(merged_rows(oracle, REPLICAS), a=1, b=2)

    del nodes["db2.example"]
    unfinished = cluster_backup(tmp_path, "unfinished", nodes, tokens)
    assert saiplan.scan(unfinished) == as_json(merged_rows(oracle, REPLICAS[:2]))
    result = saiplan.run("plan", unfinished, "--consistency", "ALL")
    assert result.returncode == rpc.UNAVAILABLE and "db2.example" in result.stderr


def test_parquet_is_exported_to_a_bucket(saiplan, s3, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3.port}")  # The proxy only reads.
    place = f"{stores.BUCKET}/exports/people"
    export = ("--splits", 3, "--format", "parquet", "--output", f"s3://{place}")
    rows = [json.loads(row.json) for row in load("people").rows]

    def exported():
        listed = s3.files.get_file_info(fs.FileSelector(place, recursive=True))
        marker, *parts = sorted(each.path for each in listed if each.is_file)
        assert marker == f"{place}/_SUCCESS" and all(p.endswith(".parquet") for p in parts)
        return parquet.read_table(parts, filesystem=s3.files).to_pylist()

    saiplan.output("scan", PEOPLE, *export)
    assert exported() == rows
    assert saiplan.run("scan", PEOPLE, *export).returncode == rpc.ALREADY_EXISTS

    damaged = shutil.copytree(PEOPLE, tmp_path / "people")
    with (damaged / "nb-1-big-Data.db").open("r+b") as data:
        data.seek(-200, 2)
        data.write(b"damage")
    assert saiplan.run("scan", damaged, *export, "--overwrite").returncode == rpc.DATA_LOSS
    assert exported() == rows
    saiplan.output("scan", PEOPLE, *export, "--overwrite", "--limit", 3)
    assert exported() == rows[:3]
