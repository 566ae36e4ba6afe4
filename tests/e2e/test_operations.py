"""Settings, budgets, draining, metrics and logs."""

import json
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager

import grpc
import pyarrow as pa
import pytest
from pyarrow import flight

from harness import pages, rpc
from harness.rpc import eventually
from harness.tls import Authority
from oracle.truth import load

# Repeated columns make a stream that outgrows every buffer on its way.
BULKY = {"columns": ["email"] * 600, "batch_rows": 50}


class Watched:
    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().split()[-1]
        self.pages = process.stdout.readline().split()[-1]

    def connect(self):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        return flight.connect(f"grpc://{self.address}", generic_options=options)

    def get(self, path):
        return pages.get(self.pages, path)

    def metric(self, name):
        return pages.metric(self.pages, name)


@pytest.fixture
def serve(binary, fixtures, tmp_path):
    @contextmanager
    def run(*options):
        command = [binary, "serve", "--allow", fixtures, "--allow", tmp_path, *map(str, options)]
        command += ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            try:
                yield Watched(process)
            finally:
                process.kill()

    return run


def start_bulky(server, folder):
    client = server.connect()
    [ticket] = rpc.tickets(client, sources=[folder], split_count=1, read=BULKY)
    return client.do_get(ticket)


def count(reader):
    return sum(chunk.data.num_rows for chunk in reader)


def test_flags_beat_variables_which_beat_the_file(saiplan, tmp_path, monkeypatch):
    config = tmp_path / "saiplan.yaml"
    config.write_text("threads: 3\nrequests: 3\nmemory: 1.5 GiB\nallow: [/a, /b]\n")
    monkeypatch.setenv("SAIPLAN_THREADS", "4")
    monkeypatch.setenv("SAIPLAN_REQUESTS", "4")
    text = saiplan.output("serve", "--config", config, "--requests", 5, "--print-config")
    for line in ["threads: 4", "requests: 5", f"memory: {3 << 29}", "allow:\n  - /a\n  - /b"]:
        assert f"{line}\n" in text
    config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.delenv("SAIPLAN_REQUESTS")
    assert saiplan.output("serve", "--config", config, "--print-config") == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("threads: 1\ncache_dirr: /a", r"line 2: unknown key 'cache_dirr'.*cache_dir\b"),
        ("identities: [{name: a, tokenfile: b}]", "token_file"),
        ("identities: [{name: a, token: b}]", "did you mean token_file"),
        ("identities: [{name: a}]", "token_file or a certificate_name"),
        ("identities: [{name: a, token_file: b, allow: []}]", "allow: needs a value"),
        ("token_file:", "token_file: needs one value"),
        ("threads: 1\nthreads: 2", "twice"),
        ("memory: lots", "memory: 'lots' is not a size"),
        ("memory: 512", "memory is 512 B.*at least 64"),
        ("identities: [{name: [a, b], token_file: c}]", "name: needs one value"),
        ("queue_timeout: 5", "such as 500ms"),
        ("allow: [a", "line 1"),
    ],
)
def test_bad_settings(saiplan, tmp_path, text, words):
    (tmp_path / "saiplan.yaml").write_text(text)
    result = saiplan.run("serve", "--config", tmp_path / "saiplan.yaml", "--print-config")
    assert result.returncode == rpc.INVALID_ARGUMENT and re.search(words, result.stderr)


def test_too_little_memory_is_refused(saiplan, fixtures):
    describe = ["describe", fixtures / "people", "--memory"]
    message = saiplan.error(rpc.INVALID_ARGUMENT, *describe, 64)
    assert re.search("memory is 64 B.*at least 16.0 MiB.*bare number is bytes", message)
    saiplan.error(rpc.INVALID_ARGUMENT, *describe, (16 << 20) - 1)
    saiplan.output(*describe, "16MiB")


@pytest.mark.parametrize("name", ["SAIPLAN_TOKENFILE", "saiplan_token_file", "SAIPLAN_TOKEN_FILES"])
def test_a_misspelt_variable_is_an_error(saiplan, monkeypatch, name):
    for injected in ["PORT", "TLS_PORT", "SERVICE_HOST", "PORT_9470_TCP_ADDR"]:
        monkeypatch.setenv(f"SAIPLAN_{injected}", "by Kubernetes")
    saiplan.output("serve", "--print-config")
    monkeypatch.setenv(name, "tokens")
    result = saiplan.run("serve", "--print-config")
    assert result.returncode == rpc.INVALID_ARGUMENT
    assert f"{name}; did you mean SAIPLAN_TOKEN_FILE?" in result.stderr


def test_a_tilde_is_the_home_folder(saiplan, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/a")
    config = tmp_path / "saiplan.yaml"
    config.write_text("cache_dir: ~/c\nidentities: [{name: b, token_file: ~/t, allow: [~/d]}]")
    text = saiplan.output("serve", "--config", config, "--print-config")
    assert all(f"/home/a/{name}\n" in text for name in "ctd")


def test_disk_reads_keep_to_their_rate(saiplan, fixtures):
    plan = ("plan", fixtures / "people", "--where", "age = 40")
    slow = saiplan.run(*plan, "--disk-reads", 1, "--timeout", "1s")
    assert slow.returncode == rpc.DEADLINE_EXCEEDED
    assert saiplan.output(*plan, "--disk-reads", 5000)


def test_a_taken_port_is_an_error(saiplan, server, fixtures):
    result = saiplan.run("serve", "--allow", fixtures, "--listen", server.address)
    assert result.returncode == rpc.UNAVAILABLE and server.address in result.stderr


def test_metrics_and_logs(serve, fixtures):
    source = {"sources": [fixtures / "people"]}
    with serve() as server:
        request = {**source, "filter": "city = 'Secret' OR score = 123456 AND age = 40"}
        totals = rpc.call(server.address, "Plan", request, "-H", "x-request-id: job-7")[-1][
            "totals"
        ]
        assert rpc.grpcurl(server.address, "Plan", {**source, "filter": "age = 'Secret'"}).code
        planned = int(totals["planned"]["sliced_bytes"])
        assert server.metric("planned_bytes_total") == planned
        assert server.metric("skipped_bytes_total") == int(totals["table_data_bytes"]) - planned
        assert server.metric('requests_total{code="INVALID_ARGUMENT",method="Plan"}') == 1
        assert server.metric("request_seconds_count") == 2
        assert server.metric(f'fallbacks_total{{reason="{totals["fallbacks"][0]["kind"]}"}}') == 1

        metrics = server.get("/metrics")[1]
        dashboard = (fixtures.parents[1] / "deploy" / "grafana-dashboard.json").read_text()
        assert all(name in metrics for name in re.findall(r"saiplan_\w+", dashboard))

        server.process.terminate()
        log = server.process.stderr.read()
    assert not re.search(r"Secret|\b123456\b", log + metrics)
    good, bad = (line for line in map(json.loads, log.splitlines()) if line["event"] == "request")
    assert (good["request_id"], good["table"], good["code"]) == ("job-7", "ks.people", "OK")
    assert bad["code"] == "INVALID_ARGUMENT" and len(bad["request_id"]) == 16


def test_a_missing_folder_and_a_spoiled_key_are_reported(serve, tmp_path):
    cert, key = Authority(tmp_path).issue("server")
    with serve("--tls-cert", cert, "--tls-key", key, "--allow", tmp_path / "absent") as server:
        lines = map(json.loads, server.process.stderr)
        assert next(lines).items() >= {("event", "ready"), ("access", "tls")}
        assert next(lines)["event"] == "allowed_folder_unreadable"
        away = key.rename(tmp_path / "away")
        assert next(lines)["event"] == "certificate_unusable"
        eventually(lambda: server.get("/readyz")[0] == 503)
        assert server.get("/livez")[0] == 200
        away.rename(key)
        assert next(lines)["event"] == "certificate_mended"
        eventually(lambda: server.get("/readyz")[0] == 200)


def test_stalled_clients_hold_up_nobody(serve, fixtures):
    people = load("people")
    with serve("--requests", 1, "--queue-timeout", "60s") as server:
        stalled = [start_bulky(server, people.folder) for _ in range(3)]
        assert rpc.read(server.connect(), sources=[people.folder]).num_rows == len(people.rows)
        assert count(stalled[-1]) == len(people.rows)
        with pytest.raises(pa.ArrowException):
            count(stalled[0])


def test_idle_reflection_streams_hold_up_nobody(serve, fixtures):
    list_services, done = b"\x3a\x00", threading.Event()

    def ask_and_stay():
        yield list_services
        done.wait()

    with (
        serve("--requests", 1) as server,
        grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        reflect = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
        try:
            streams = []
            for _ in range(400):  # More than the server has threads.
                streams.append(reflect(ask_and_stay()))
                assert b"saiplan.v1.Planner" in next(streams[-1])
            assert rpc.call(server.address, "DescribeTable", {"sources": [fixtures / "people"]})
            assert streams[0].code() == grpc.StatusCode.CANCELLED
        finally:
            done.set()


def test_past_the_budget_requests_are_refused_until_the_work_stops(serve, binary, fixtures):
    people = fixtures / "people"
    # At a byte a second, no request ends by itself.
    with serve("--requests", 1, "--queue-timeout", "200ms", "--disk-rate", 1) as server:
        with subprocess.Popen([binary, "plan", people, "--server", server.address]) as slow:
            try:
                eventually(lambda: server.metric("requests_running") == 1)
                reply = rpc.grpcurl(server.address, "Plan", {"sources": [people]})
                assert reply.code == rpc.RESOURCE_EXHAUSTED
                assert rpc.call(server.address, "grpc.health.v1.Health/Check", {})
            finally:
                slow.kill()
        eventually(lambda: server.metric('requests_total{code="CANCELLED",method="Explain"}') == 1)

        with pytest.raises(flight.FlightTimedOutError):
            options = flight.FlightCallOptions(timeout=0.5)
            server.connect().get_flight_info(rpc.command(sources=[people]), options)
        eventually(lambda: server.metric("requests_running") == 0)


def test_sigterm_drains(serve, saiplan):
    people = load("people")
    with serve("--drain-timeout", "120s") as server:
        assert server.get("/readyz")[0] == 200
        reader = start_bulky(server, people.folder)
        server.process.terminate()
        eventually(lambda: server.get("/readyz")[0] == 503)
        assert server.get("/livez")[0] == 200
        assert count(reader) == len(people.rows)
        assert server.process.wait(60) == 0


def test_the_drain_has_an_end(serve, fixtures):
    with serve("--drain-timeout", "100ms") as server:
        reader = start_bulky(server, fixtures / "people")
        server.process.terminate()
        assert server.process.wait(60) == 0
        with pytest.raises(pa.ArrowException):
            count(reader)


def test_files_cut_under_a_request_fail_it_or_leave_it_right(serve, tmp_path):
    people = load("people")
    folder = shutil.copytree(people.folder, tmp_path / "people")
    with serve() as server:
        reader = start_bulky(server, folder)
        for file in folder.glob("*.db"):
            file.write_bytes(b"")
        try:
            assert count(reader) == len(people.rows)
        except pa.ArrowException as error:
            assert re.search("DATA_LOSS|UNAVAILABLE|FAILED_PRECONDITION", str(error))
        assert rpc.grpcurl(server.address, "Plan", {"sources": [folder]}).code != 0
        assert rpc.read(server.connect(), sources=[people.folder]).num_rows == len(people.rows)
