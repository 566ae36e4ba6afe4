import os
import subprocess
import sys
import warnings
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import duckdb
import polars
import pyarrow as pa
import pytest

import saiplan
from harness.rpc import eventually
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from support.faults import Relay
from support.paths import DIST, ROOT

PEOPLE = load("people")
IDS = [row["id"] for row in PEOPLE.typed_rows]
OLD_IDS = [row["id"] for row in PEOPLE.typed_rows if (row["age"] or 0) > 80]


@pytest.fixture
def client(server):
    with saiplan.connect([server, server]) as connected:
        yield connected


def test_scan_keeps_token_order_unless_told_not_to(client):
    options = {"columns": ["id"], "splits": 9, "batch_rows": 5, "parallelism": 3}
    reader = client.scan(PEOPLE.folder, **options)
    assert isinstance(reader, pa.RecordBatchReader)
    rows = reader.read_all()
    assert rows.to_pydict() == {"id": IDS}
    assert max(batch.num_rows for batch in rows.to_batches()) == 5
    unordered = client.scan(PEOPLE.folder, ordered=False, **options).read_all()
    assert sorted(unordered["id"].to_pylist()) == sorted(IDS)


@pytest.mark.parametrize("limit", [0, 1, 1000, 10**6])
def test_limit_holds_over_all_splits(client, limit):
    rows = client.scan(PEOPLE.folder, columns="id", limit=limit, splits=9).read_all()
    assert rows["id"].to_pylist() == IDS[:limit]


def test_counts_rows_with_no_column(client):
    assert sum(b.num_rows for b in client.scan(PEOPLE.folder, columns=[])) == len(IDS)


@pytest.mark.parametrize(
    "ids",
    [
        lambda reader: reader.read_pandas()["id"].tolist(),
        lambda reader: polars.DataFrame(reader)["id"].to_list(),
        lambda reader: [id for (id,) in duckdb.from_arrow(reader).select("id").fetchall()],
    ],
    ids=["pandas", "polars", "duckdb"],
)
def test_feeds_data_frames(client, ids):
    assert ids(client.scan(PEOPLE.folder, where="age > 80")) == OLD_IDS


def test_plan_holds_each_match_in_tokens_and_in_bytes(client):
    plan = client.plan(PEOPLE.folder, "age > 80", splits=5)
    assert len(plan.splits) == 5
    assert all(a[1] <= b[0] for a, b in pairwise(plan.token_ranges))
    planned = {t for t in PEOPLE.tokens if any(a < t <= b for a, b in plan.token_ranges)}
    assert {row['token("id")'] for row in PEOPLE.typed_rows if row["id"] in OLD_IDS} <= planned
    assert len(planned) < len(PEOPLE.tokens) / 2
    for name, partitions in PEOPLE.partitions.items():
        files = [f for split in plan.splits for f in split.sstables if f.data_file == name]
        size = sum(end - start for file in files for start, end in file.byte_ranges)
        assert size == sum(p.end - p.start for p in partitions if p.token in planned)


def test_explain_describe_and_values(client):
    explanation = client.explain(PEOPLE.folder, where="age > 30")
    assert [leaf.index for leaf in explanation.totals.leaves] == ["people_age"]
    assert "people_age" in str(explanation)
    table = client.describe(PEOPLE.folder)
    assert {c.name: c.type for c in table.columns} == {c.name: c.type for c in PEOPLE.table.columns}
    cities = Counter(row["city"] for row in PEOPLE.typed_rows if row["city"] is not None)
    assert {v.value: v.rows for v in client.values(PEOPLE.folder, "city", exact=True)} == cities


def test_reference_time_expires_cells(client):
    ttls = load("ttls_nb")
    assert client.scan(ttls.folder).read_all().num_rows == len(ttls.rows)
    later = client.scan(ttls.folder, reference_time="2037-01-01 00:00z").read_all()
    assert later.num_rows < len(ttls.rows)


def test_reads_times_as_integers(client):
    truth = load("types_nb")
    rows = client.scan(truth.folder, columns="c_time", times_as_integers=True).read_all()
    assert rows["c_time"].to_pylist() == [row["c_time"] for row in truth.typed_rows]


@pytest.mark.parametrize("servers", [1, 2])
@pytest.mark.parametrize(
    "call",
    [
        lambda client, source: client.scan(source, splits=6).read_all(),
        lambda client, source: client.scan(source, "age > 999").read_all(),
        lambda client, source: client.plan(source, splits=6),
        lambda client, source: client.explain(source),
        lambda client, source: client.describe(source),
        lambda client, source: client.values(source, "city"),
    ],
    ids=["scan", "no_rows", "plan", "explain", "describe", "values"],
)
def test_warns_once_a_call(server, serve, no_manifest, servers, call):
    addresses = [server, *(serve().address for _ in range(servers - 1))]
    with saiplan.connect(addresses) as client, warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        call(client, PEOPLE.folder)
        assert not issued
        call(client, no_manifest)
    (warning,) = issued
    assert warning.category is saiplan.DataWarning and warning.filename == __file__
    assert warning.message.kind == "no_manifest" and "manifest.json" in str(warning.message)


def test_errors_carry_the_servers_message(client, tmp_path):
    with pytest.raises(saiplan.InvalidArgument, match="gender") as misspelled:
        client.scan(PEOPLE.folder, where="gendr = 'x'")
    assert misspelled.value.code == "INVALID_ARGUMENT"
    with pytest.raises(saiplan.NotFound):
        client.describe(tmp_path / "missing")
    with pytest.raises(saiplan.PermissionDenied):
        client.describe(ROOT / "docs")
    with pytest.raises(saiplan.InvalidArgument, match="c_decimal"):
        client.scan(load("types_nb").folder, decimal_scale=0).read_all()
    with pytest.raises(TypeError, match="colums"):
        client.scan(PEOPLE.folder, colums=["id"])


@pytest.mark.parametrize("address", ["", "127.0.0.1", "grpc://127.0.0.1:1", "unix:/tmp/x"])
def test_refuses_a_malformed_address(address):
    with pytest.raises(ValueError, match="server"):
        saiplan.connect(address)


def test_a_pin_lasts_until_its_owner_is_done(serve, tmp_path):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        client = saiplan.connect(serve("--allow", sidecar.source()).address)
        with client.pin(sidecar.source(), snapshot_ttl=timedelta(minutes=5)) as pin:
            for _ in range(2):
                assert client.scan(pin, "age > 80").read_all()["id"].to_pylist() == OLD_IDS
            assert len(sidecar.snapshots()) == 1
        assert not sidecar.snapshots()

        for batches_read in (0, 1):
            abandoned = client.scan(sidecar.source(), batch_rows=1)
            for _ in range(batches_read):
                abandoned.read_next_batch()
            assert sidecar.snapshots()
            del abandoned
            eventually(lambda: not sidecar.snapshots())


def test_closing_the_client_ends_its_scans(serve, tmp_path):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        with saiplan.connect(serve("--allow", sidecar.source()).address) as client:
            begun, unread = (client.scan(sidecar.source(), batch_rows=1) for _ in range(2))
            begun.read_next_batch()
        assert not sidecar.snapshots()
        for reader in (begun, unread):
            with pytest.raises(saiplan.Error, match="closed"):
                reader.read_all()


def test_does_not_retry_a_request_that_is_too_large(client):
    with pytest.raises(saiplan.InvalidArgument, match="larger"):
        client.explain(PEOPLE.folder, " " * (33 << 20))


def test_a_key_given_as_text_is_not_quoted_back(server):
    with pytest.raises(OSError, match="tls_key must name a PEM file") as failure:
        saiplan.connect(server, tls_cert=__file__, tls_key="-----BEGIN PRIVATE KEY-----\nsesame")
    assert "sesame" not in str(failure.value) and failure.value.__context__ is None


def test_loopback_is_not_reached_through_a_proxy(server, monkeypatch):
    for name in ["no_proxy", "no_grpc_proxy"]:
        monkeypatch.delenv(name, raising=False)
    with Relay(server) as proxy:
        monkeypatch.setenv("grpc_proxy", f"http://{proxy.address}")
        with saiplan.connect(server, retry_seconds=0) as client:
            assert client.describe(PEOPLE.folder).columns
        assert proxy.answered == 0


def run_example(python, server):
    command = [python, ROOT / "client/python/examples/people.py", server, PEOPLE.folder]
    women = [r for r in PEOPLE.typed_rows if (r["age"] or 0) > 30 and r["gender"] == "female"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert (
        f" {len(women)} "
        in subprocess.check_output(command, text=True, env=environment).splitlines()[-3]
    )


def test_example(server):
    run_example(sys.executable, server)


@pytest.mark.long
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installs_with_pip(server, tmp_path, monkeypatch, origin):
    """The client alone. test_python_wheel.py and install_from_git.py try it with the engine."""
    monkeypatch.setenv("SAIPLAN_WHEEL_ENGINE", "none")
    package = next(DIST.glob("*-any.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", package, "duckdb"], check=True)
    run_example(tmp_path / "bin/python", server)
