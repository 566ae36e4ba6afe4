"""Pins, handles, resume keys and plans that the first release made still give Cassandra's rows.

In fixtures/version_1/, CASE.json has the requests to Pin (`data`) and Plan (`request`) with what
that release answered, and CASE.plan.json is what its command printed for them.
"""

import json
from base64 import b64decode, b64encode
from contextlib import closing

import pyarrow as pa
import pytest
from pyarrow import flight

from harness.api import Api
from harness.arrow_values import comparable, rows_of
from oracle.truth import VERSION_1, load, unpack_version_1
from sources import stores

FILTERS = {
    "": lambda row: True,
    "a < 30 AND vt >= 1": lambda row: row["a"] is not None and row["a"] < 30 and row["vt"] >= 1,
}

# Opaque, or about one run.
MAY_DIFFER = {"pin", "handle", "elapsed", "bytes_downloaded", "cache_hits", "cache_misses"}


class Case:
    def __init__(self, name, snapshots):
        stored = json.loads((VERSION_1 / f"{name}.json").read_text())
        self.data, self.request, self.splits = stored["data"], stored["request"], stored["splits"]
        self.pin = b64decode(stored["pin"])
        self.schema = pa.ipc.read_schema(pa.py_buffer(b64decode(stored["arrow_schema"])))
        self.printed = json.loads((VERSION_1 / f"{name}.plan.json").read_text())
        self.truth = load(snapshots / stored["truth"])
        self.types = {column: self.truth.table.types[column] for column in self.schema.names}

    def true_rows(self, start=-(2**63), end=2**63 - 1):
        keep, token = FILTERS[self.request.get("filter", "")], self.truth.table.token
        rows = [
            {name: comparable(row[name]) for name in self.types}
            for row in self.truth.typed_rows
            if start < row[token] <= end and keep(row)
        ]
        assert rows
        return rows

    def rows(self, readers):
        return [row for reader in readers for row in rows_of(reader.read_all(), self.types)]


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    return unpack_version_1(tmp_path_factory.mktemp("snapshots"))


@pytest.fixture(scope="module")
def s3(tmp_path_factory, snapshots):
    with stores.seaweedfs(tmp_path_factory.mktemp("s3")) as running:
        for manifest in snapshots.rglob("manifest.json"):
            running.upload(manifest.parent, str(manifest.parent.relative_to(snapshots)))
        with pytest.MonkeyPatch.context() as patch:
            for name, value in running.environment.items():
                patch.setenv(name, value)
            yield running


@pytest.fixture
def server(saiplan, s3, tmp_path):
    """A new one for each test, so that it knows only what the stored bytes tell it."""
    with saiplan.serve("--allow", f"s3://{stores.BUCKET}", "--cache-dir", tmp_path) as running:
        yield running


@pytest.fixture
def api(server):
    with closing(Api(server.address)) as connection:
        yield connection


@pytest.fixture(params=["folder", "replicas", "filter", "large_pin"])
def case(request, snapshots):
    return Case(request.param, snapshots)


def test_only_the_large_pin_is_compressed(snapshots):
    assert Case("folder", snapshots).pin.startswith(b"P\x01\x00")
    assert Case("large_pin", snapshots).pin.startswith(b"P\x01\x01")


def test_plan_takes_the_pin(api, case):
    plan = api.plan(None, sources=[], pin=case.pin, **case.request)
    assert case.rows(api.get(split.handle) for split in plan.messages) == case.true_rows()


def test_get_flight_info_takes_the_pin(server, case):
    command = json.dumps(case.request | {"pin": b64encode(case.pin).decode()})
    options = [("grpc.enable_http_proxy", 0)]
    with flight.connect(f"grpc://{server.address}", generic_options=options) as client:
        info = client.get_flight_info(flight.FlightDescriptor.for_command(command))
        assert info.schema == case.schema
        assert case.rows(client.do_get(e.ticket) for e in info.endpoints) == case.true_rows()


def test_plan_takes_each_handle(api, case):
    for stored in case.splits:
        (split,) = api.plan(None, sources=[], handle=b64decode(stored["handle"])).messages
        assert [split.slice.start, split.slice.end] == stored["slice"]
        assert list(split.token_ranges) == stored["token_ranges"]
        assert case.rows([api.get(split.handle)]) == case.true_rows(*stored["slice"])


def test_do_get_takes_each_handle_with_its_read_options(api, case):
    rows = []
    for stored in case.splits:
        table = api.get(b64decode(stored["handle"])).read_all()
        assert table.schema == case.schema
        assert max(map(len, table.to_batches())) == case.request["read"]["batch_rows"]
        rows += rows_of(table, case.types)
    assert rows == case.true_rows()


def test_do_get_resumes_after_a_stored_key(api, case):
    for stored in case.splits:
        rest = api.get_ticket(b64decode(stored["handle"]), resume_after=stored["resume_after"])
        assert case.rows([rest]) == case.true_rows(*stored["slice"])[stored["rows_before"] :] != []


def test_do_get_takes_the_handles_of_a_printed_plan(api, case):
    readers = (api.get(b64decode(split["handle"])) for split in case.printed["splits"])
    assert case.rows(readers) == case.true_rows()


def assert_keeps(old, new, path="plan"):
    """Objects may have gained keys."""
    assert type(new) is type(old), path
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), path
        for key in old.keys() - MAY_DIFFER:
            assert_keeps(old[key], new[key], f"{path}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for n, element in enumerate(old):
            assert_keeps(element, new[n], f"{path}[{n}]")
    else:
        assert new == old, path


def test_plan_json_keeps_every_field_and_range(saiplan, s3, case, tmp_path):
    flags = ["--splits", case.request["split_count"]]
    if "max_ranges" in case.request:
        flags += ["--max-ranges", case.request["max_ranges"]]
    if "consistency" in case.data:
        flags += ["--consistency", case.data["consistency"].removeprefix("CONSISTENCY_")]
    for field, flag in (("schema", "--schema"), ("token_map", "--token-map")):
        if field in case.data:
            (tmp_path / field).write_text(case.data[field])
            flags += [flag, tmp_path / field]
    plan = saiplan.plan(*case.data["sources"], *flags, where=case.request.get("filter", ""))
    assert_keeps(case.printed, plan)
