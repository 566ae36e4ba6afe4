"""Runs the commands of docs/guides as a reader would, and checks what they print."""

import csv
import json
from pathlib import Path

import pytest
from pyarrow import parquet

from harness.guides import GUIDES, OLDEST_IN_LISBON, ROOT, ROWS, TRUTH, by_id, follow, printed_by
from harness.tls import Authority
from sources import stores
from sources.sidecar import Sidecar, SidecarNode
from sources.snapshots import PEOPLE, as_json, cluster_backup


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with stores.seaweedfs(tmp_path_factory.mktemp("s3")) as running:
        yield running


def upload_medusa_backup(s3, scratch):
    """Three replicas of the demo table, laid out as Medusa does it. Returns the source."""
    tokens = {f"db{number}": [number << 61] for number in (1, 2, 3)}
    cluster_backup(scratch / "cluster", "monday", dict.fromkeys(tokens, PEOPLE), tokens)
    files = s3.files
    for file in filter(Path.is_file, scratch.rglob("*")):
        # cluster_backup names the table `replicas`, and gives its paths no prefix.
        key = str(file.relative_to(scratch)).replace("replicas-", "people-")
        content = file.read_bytes()
        if file.name.startswith("manifest_"):
            content = content.replace(b"replicas-", b"people-")
            content = content.replace(b'"path": "', b'"path": "cluster/')
        with files.open_output_stream(f"{stores.BUCKET}/{key}") as stream:
            stream.write(content)
    return f"medusa+s3://{stores.BUCKET}/cluster?backup=monday&table=ks.people"


def test_query_a_backup(s3, tmp_path, tmp_path_factory):
    sources = {
        "SNAPSHOT": s3.upload(PEOPLE, "copies/people"),
        "BACKUP": upload_medusa_backup(s3, tmp_path_factory.mktemp("medusa")),
    }
    steps = follow("query-a-backup.md", tmp_path, s3.environment | sources)

    table = [line.split() for line in steps[0].printed.splitlines()[2:-2]]
    assert table == [[str(row["id"]), str(row["age"]), row["city"]] for row in OLDEST_IN_LISBON]
    scans = [
        [json.loads(line) for line in lines if not line.startswith("saiplan: warning: ")]
        for lines in printed_by(steps, "--format json")
    ]
    assert scans == [OLDEST_IN_LISBON] * 3


def test_export_a_table(s3, tmp_path):
    lake = f"{stores.BUCKET}/exports/people"
    # The usual endpoint is a proxy that passes on only reads.
    variables = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3.port}", "LAKE": f"s3://{lake}"}
    steps = follow("export-a-table.md", tmp_path, s3.environment | variables)

    assert f"{len(ROWS):,} rows" in steps[0].printed
    with (tmp_path / "lisbon.csv").open(newline="") as file:
        assert list(csv.DictReader(file)) == [
            {name: "" if row[name] is None else str(row[name]) for name in ("id", "age", "email")}
            for row in ROWS
            if row["city"] == "Lisbon"
        ]
    assert by_id(parquet.read_table(tmp_path / "by-city").to_pylist()) == by_id(ROWS)
    assert parquet.read_table(lake, filesystem=s3.files).to_pylist() == ROWS
    assert s3.files.get_file_info(f"{lake}/_SUCCESS").is_file
    replaced = parquet.read_table(tmp_path / "people.parquet").to_pylist()
    assert replaced == [row for row in ROWS if (row["age"] or 0) >= 65]


def test_export_a_keyspace(tmp_path):
    follow("export-a-keyspace.md", tmp_path, {})
    assert parquet.read_table(tmp_path / "lake/ks/people").to_pylist() == ROWS
    found = parquet.read_table(tmp_path / "found/ks/people").to_pylist()
    assert found == [row for row in ROWS if row["id"] == 1584]


def test_ask_in_sql(tmp_path):
    follow("ask-in-sql.md", tmp_path, {})
    with (tmp_path / "ages.csv").open(newline="") as file:
        assert {row["city"]: int(row["oldest"]) for row in csv.DictReader(file)} == {
            city: max(row["age"] or 0 for row in ROWS if row["city"] == city)
            for city in {row["city"] for row in ROWS} - {None}
        }


def test_run_it_beside_a_node(tmp_path, tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("tls"))
    cert, key = authority.issue("server")
    with Sidecar(tmp_path / "node", [SidecarNode("127.0.0.1", PEOPLE)]) as sidecar:
        sidecar.take_snapshot("nightly")  # In place of the guide's `nodetool snapshot`.
        variables = {
            "DATA": sidecar.data_directory("127.0.0.1"),
            "SIDECAR": f"sidecar://127.0.0.1:{sidecar.port}",
            "TLS_CA": authority.cert,
            "TLS_CERT": cert,
            "TLS_KEY": key,
        }
        steps = follow("run-it-beside-a-node.md", tmp_path, variables)

    assert printed_by(steps, "saiplan scan") == [as_json(TRUTH.rows, age=42)] * 4
    assert any(request.method == "PUT" for request in sidecar.requests)
    assert sidecar.snapshots() == {("127.0.0.1", "nightly")}
    assert not any(request.component.endswith("Data.db") for request in sidecar.requests)
    assert "tls+tokens" in (tmp_path / "saiplan.log").read_text()


def test_every_guide_is_run_and_is_linked_from_the_readme():
    tests = "".join(p.read_text() for p in [Path(__file__), *ROOT.glob("client/tests/test_*.py")])
    for guide in GUIDES.glob("*.md"):
        assert f'follow("{guide.name}"' in tests
        assert f"(docs/guides/{guide.name})" in (ROOT / "README.md").read_text()
