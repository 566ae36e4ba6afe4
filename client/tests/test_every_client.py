"""What Python, Spark and Flink all promise."""

import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import saiplan
from harness.arrow_values import from_arrow
from harness.rpc import eventually
from harness.tls import Authority
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from support import spark as spark_support
from support.answers import as_rows, true_rows
from support.faults import Relay
from support.flink import create_table

PEOPLE = load("people")
WOMEN = "age > 30 AND gender = 'female'"
TOKEN = "sesame-5f1c9a7e"


def is_woman(row):
    return (row["age"] or 0) > 30 and row["gender"] == "female"


def read_with_python(_, table, where, /, server, source, **options):
    access = {name: options.pop(name) for name in list(options) if name[:3] in ("tls", "tok")}
    if "schema_file" in options:
        options["schema"] = options.pop("schema_file").read_text()
    with saiplan.connect(
        server, retry_seconds=options.pop("retry_seconds", 60), **access
    ) as client:
        rows = client.scan(source, where, **options).read_all()
    columns = ([from_arrow(type, s) for s in rows[name]] for name, type in table.types.items())
    return zip(*columns, strict=True)


def read_with_spark(spark, table, where, /, **options):
    frame = spark_support.load(spark, options | {"portable_types": True})
    return frame.where(where).select(*table.types).collect()


def read_with_flink(flink, table, where, /, **options):
    return flink.sql(create_table("t", table, options), f"SELECT * FROM t WHERE {where}")


READERS = {"python": read_with_python, "spark": read_with_spark, "flink": read_with_flink}


@pytest.fixture(params=READERS)
def read(request):
    engine = None if request.param == "python" else request.getfixturevalue(request.param)

    def rows(truth, where="TRUE", **options):
        options = {"source": truth.folder} | options
        found = READERS[request.param](engine, truth.table, where, **options)
        return as_rows(found, truth.table.types)

    return rows


@pytest.mark.parametrize("name", ["types_nb", "wide_da", "counters_nb"])
def test_gives_the_nodes_rows(read, server, name):
    truth = load(name)
    assert read(truth, server=server) == true_rows(truth)


def test_filters(read, server):
    assert read(PEOPLE, WOMEN, server=server) == true_rows(PEOPLE, is_woman)
    assert read(PEOPLE, "city = 'Atlantis'", server=server) == Counter()


@pytest.mark.filterwarnings("ignore::saiplan.DataWarning")
def test_picks_one_of_a_schemas_tables(read, server, tmp_path):
    only_sstables = shutil.ignore_patterns("schema.cql", "manifest.json")
    folder = shutil.copytree(PEOPLE.folder, tmp_path / "files", ignore=only_sstables)
    schema = tmp_path / "keyspace.cql"
    schema.write_text(
        "\n".join((t.folder / "schema.cql").read_text() for t in (load("wide_nb"), PEOPLE))
    )
    options = {"server": server, "source": folder, "schema_file": schema}
    with pytest.raises(Exception, match="several tables"):
        read(PEOPLE, **options)
    assert read(PEOPLE, table="ks.people", **options) == true_rows(PEOPLE)


@pytest.mark.parametrize("name", ["people", "wide_nb"])
def test_outlives_a_server_killed_in_mid_split(read, server, doomed, name):
    truth, first = load(name), doomed(cut_at=25_000)
    rows = read(truth, server=f"{first.address},{server}", splits=2, batch_rows=7)
    assert first.was_cut
    assert rows == true_rows(truth)


def test_resumes_after_a_row_whose_clustering_ends_in_null(read, server, doomed):
    truth = load("compact_composite_nb")
    options = {"splits": 1, "batch_rows": 1}
    with Relay(server) as relay:
        expected = read(truth, "e IS NULL", server=relay.address, **options)
    assert expected == true_rows(truth, lambda row: row["e"] is None)
    first = doomed(cut_at=relay.answered - 200 * expected.total())  # A batch takes about 500 bytes.
    assert read(truth, "e IS NULL", server=f"{first.address},{server}", **options) == expected
    assert first.was_cut


def test_passes_over_a_server_that_is_down(read, server, doomed):
    first = doomed(cut_at=0)
    assert read(PEOPLE, WOMEN, server=f"{first.address},{server}") == true_rows(PEOPLE, is_woman)


def test_shares_the_work_among_servers(read, server, serve):
    with Relay(server) as first, Relay(serve().address) as second:
        assert read(PEOPLE, server=f"{first.address},{second.address}") == true_rows(PEOPLE)
    assert 0.5 < first.answered / second.answered < 2


@pytest.mark.filterwarnings("ignore:A pin is left")
def test_fails_when_its_last_server_dies(read, doomed):
    only = doomed(cut_at=25_000)
    with pytest.raises(Exception, match=only.address):
        read(PEOPLE, server=only.address, splits=1, batch_rows=7, retry_seconds=0)
    assert only.was_cut


def replacing(folder, other):
    """The second server then sees another folder under the same path."""

    def replace():
        folder.rename(folder.with_name("replaced"))
        shutil.copytree(other, folder, copy_function=shutil.copy)

    return replace


def test_never_mixes_two_folders_of_one_path(read, serve, doomed, tmp_path):
    folder = shutil.copytree(load("replicas/node1").folder, tmp_path / "snapshot")
    first = doomed(cut_at=4_000, then=replacing(folder, load("replicas/node2").folder))
    servers = f"{first.address},{serve().address}"
    with pytest.raises(Exception, match="not those that were pinned"):
        read(load("replicas/node1"), server=servers, source=folder, splits=1, batch_rows=2)
    assert first.was_cut


def test_moves_to_a_server_with_its_own_copy(read, server, doomed, tmp_path):
    folder = shutil.copytree(PEOPLE.folder, tmp_path / "snapshot")
    first = doomed(cut_at=25_000, then=replacing(folder, PEOPLE.folder))
    rows = read(PEOPLE, server=f"{first.address},{server}", source=folder, splits=1, batch_rows=7)
    assert first.was_cut
    assert rows == true_rows(PEOPLE)


def test_tls_and_a_token(read, serve, tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("server")
    (tmp_path / "tokens").write_text(TOKEN)
    flags = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", authority.cert]
    address = serve(*flags, "--token-file", tmp_path / "tokens").address
    cert, key = authority.issue("client")
    options = {"server": address, "retry_seconds": 0, "token": TOKEN}
    options |= {"tls_ca": authority.cert, "tls_cert": cert, "tls_key": key}
    assert read(PEOPLE, WOMEN, **options) == true_rows(PEOPLE, is_woman)

    with pytest.raises(Exception, match="token") as wrong_token:
        read(PEOPLE, **options | {"token": TOKEN + "x"})
    assert TOKEN not in str(wrong_token.value)
    (tmp_path / "other").mkdir()
    with pytest.raises(Exception, match=address):
        read(PEOPLE, **options | {"tls_ca": Authority(tmp_path / "other").cert})


@pytest.mark.long
def test_waits_for_a_busy_server(read, serve, tmp_path):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        address = serve(
            "--allow", sidecar.source(), "--requests", 1, "--queue-timeout", "100ms"
        ).address
        sidecar.fault = lambda _: time.sleep(10 * (len(sidecar.requests) == 1))
        with saiplan.connect(address) as client, ThreadPoolExecutor() as threads:
            threads.submit(client.describe, sidecar.source())  # Holds the only turn.
            eventually(lambda: sidecar.requests)
            assert read(PEOPLE, WOMEN, server=address) == true_rows(PEOPLE, is_woman)


def test_gives_the_servers_message(read, server, tmp_path):
    with pytest.raises(Exception, match="no-such-folder"):
        read(PEOPLE, server=server, source=tmp_path / "no-such-folder")


def test_a_job_reads_one_snapshot_and_clears_it(read, request, serve, tmp_path):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        allow = ("--allow", sidecar.source())
        servers = f"{serve(*allow).address},{serve(*allow).address}"
        rows = read(PEOPLE, WOMEN, server=servers, source=sidecar.source(), splits=4)
        assert rows == true_rows(PEOPLE, is_woman)
        # Flink takes one more while it plans the query, to learn the columns.
        taken = sum(each.method == "PUT" for each in sidecar.requests)
        assert taken == 1 + ("flink" in request.fixturenames)

        def is_cleared():
            if "spark" in request.fixturenames:  # A DataFrame holds its pin while it can run.
                spark_support.collect_garbage(request.getfixturevalue("spark"))
            return not sidecar.snapshots()

        eventually(is_cleared)
