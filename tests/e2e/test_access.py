"""Who may connect, and what each caller may read."""

import shutil

import pytest
from pyarrow import flight

from harness import rpc
from harness.rpc import eventually
from harness.tls import Authority


@pytest.fixture
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


def written(path, text):
    path.write_text(text)
    return path


def test_allow_holds_however_a_path_is_spelled(saiplan, fixtures, tmp_path):
    inside = shutil.copytree(fixtures / "people", tmp_path / "open" / "people")
    outside = shutil.copytree(fixtures / "people", tmp_path / "open-not")
    (inside.parent / "link").symlink_to(outside)
    linked = shutil.copytree(inside, inside.parent / "linked")
    (linked / "nb-1-big-Data.db").unlink()
    (linked / "nb-1-big-Data.db").symlink_to(outside / "nb-1-big-Data.db")
    refused = [outside, inside / "../../open-not", inside.parent / "link", linked, tmp_path / "no"]
    with saiplan.serve("--allow", inside.parent, "--allow", fixtures / "people_da") as server:
        for source in [inside, f"{inside}/../people/", fixtures / "people_da"]:
            assert rpc.call(server.address, "DescribeTable", {"sources": [source]})
        for source in [*refused, f"file://{outside}"]:
            reply = rpc.grpcurl(server.address, "Plan", {"sources": [inside, source]})
            assert reply.code == rpc.PERMISSION_DENIED, source

        pin = saiplan.plan(outside)["pin"]
        for method in ["Plan", "Explain", "DescribeTable", "ListValues"]:
            for request in [{"pin": pin}, {"sources": [outside]}]:
                assert rpc.grpcurl(server.address, method, request).code == rpc.PERMISSION_DENIED


def test_each_token_reads_its_own_sources(saiplan, fixtures, authority, tmp_path):
    cert, key = authority.issue("server")
    first = written(tmp_path / "first", "first-token\r\nfirst-token-next\r\n")
    second = written(tmp_path / "second", "second-token")
    config = f"""
        tls_cert: {cert}
        tls_key: {key}
        identities:
          - {{name: first, token_file: {first}, allow: {fixtures / "people"}}}
          - {{name: second, token_file: {second}, allow: [{fixtures / "people_da"}]}}
    """
    with saiplan.serve("--config", written(tmp_path / "saiplan.yaml", config)) as server:

        def scan(name, *options):
            remote = ("--server", server.address, "--tls-ca", authority.cert)
            return saiplan.run("scan", fixtures / name, *remote, *options).returncode

        assert scan("people", "--token-file", first) == 0
        assert scan("people_da", "--token-file", second) == 0
        assert scan("people", "--token-file", second) == rpc.PERMISSION_DENIED
        assert scan("people") == rpc.UNAUTHENTICATED
        old = written(tmp_path / "old", "first-toke")
        assert scan("people", "--token-file", old) == rpc.UNAUTHENTICATED

        def bearing(token):
            return flight.FlightCallOptions(headers=[(b"authorization", b"Bearer " + token)])

        roots = authority.cert.read_bytes()
        client = flight.connect(f"grpc+tls://{server.address}", tls_root_certs=roots)
        command = rpc.command(sources=[fixtures / "people"])
        ticket = client.get_flight_info(command, bearing(b"first-token")).endpoints[0].ticket
        assert client.do_get(ticket, bearing(b"first-token-next")).read_all().num_rows > 0
        with pytest.raises(flight.FlightUnauthorizedError):
            client.do_get(ticket, bearing(b"second-token")).read_all()
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.do_get(ticket).read_all()

        old.write_text("first-token")
        first.write_text("rotated-token")
        eventually(lambda: scan("people", "--token-file", first) == 0)
        assert scan("people", "--token-file", old) == rpc.UNAUTHENTICATED
        first.unlink()
        old.write_text("rotated-token")
        eventually(lambda: scan("people", "--token-file", old) == rpc.UNAUTHENTICATED)


def test_mutual_tls_and_new_certificates(saiplan, fixtures, authority, tmp_path):
    cert, key = authority.issue("server")
    trusted = shutil.copy(authority.cert, tmp_path / "clients.crt")
    (tmp_path / "next").mkdir()
    successor = Authority(tmp_path / "next")
    config = written(tmp_path / "c.yaml", "identities: [{name: etl, certificate_name: etl}]")
    tls = ("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", trusted)
    with saiplan.serve("--allow", fixtures, "--config", config, *tls) as server:

        def describe(ca=None, pair=None):
            options = ["--server", server.address, *(["--tls-ca", ca.cert] if ca else [])]
            options += ["--client-cert", pair[0], "--client-key", pair[1]] if pair else []
            return saiplan.run("describe", fixtures / "people", *options).returncode

        old, new = authority.issue("etl"), successor.issue("etl")
        assert describe(authority, old) == 0
        assert describe(authority, authority.issue("intern")) == rpc.UNAUTHENTICATED
        assert describe(authority, new) == describe(authority) == describe() == rpc.UNAVAILABLE
        plain = saiplan.run("describe", fixtures / "people", "--server", server.address)
        assert "does the server need TLS" in plain.stderr

        for source, target in zip(
            (*successor.issue("server"), successor.cert), (cert, key, trusted), strict=True
        ):
            shutil.copy(source, target)
        eventually(lambda: describe(successor, new) == 0)
        assert describe(successor, old) == rpc.UNAVAILABLE


def test_unsafe_or_broken_settings_are_refused(saiplan, fixtures, authority, tmp_path):
    cert, key = authority.issue("server")
    token = written(tmp_path / "token", "a-long-token")
    tls = ["--tls-cert", cert, "--tls-key", key]
    # With no --allow, these could not start even if the refusal failed.
    for options in [[], tls, ["--token-file", token]]:
        result = saiplan.run("serve", "--listen", "0.0.0.0:0", *options)
        assert result.returncode == rpc.FAILED_PRECONDITION
        assert "--insecure-open-to-network" in result.stderr
    for options, words in [
        (["--tls-cert", cert], "go together"),
        (["--tls-cert", cert, "--tls-key", authority.key], "not the unencrypted key"),
        ([*tls, "--tls-client-ca", token], "TLS"),
        (["--token-file", written(tmp_path / "empty", "\n")], "no token"),
    ]:
        result = saiplan.run("serve", "--allow", fixtures, *options)
        assert result.returncode != 0 and words in result.stderr, options
    assert "--allow" in saiplan.run("serve").stderr
