"""The life of the engine that saiplan.local() starts."""

import gc
import os
import pty
import signal
import stat
import subprocess
import sys
import termios
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest
import tqdm

import saiplan
from harness.command import BINARY
from harness.rpc import eventually
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode

PEOPLE = load("people")
IDS = [row["id"] for row in PEOPLE.typed_rows]

# What each script starts with.
PRELUDE = f"""
import os, sys, saiplan
client = saiplan.local(program={str(BINARY)!r})
source = {str(PEOPLE.folder)!r}
def count(): return client.scan(source).read_all().num_rows
def say(*words): print(*words, flush=True)
"""


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def client():
    with saiplan.local(program=BINARY) as started:
        yield started


@pytest.fixture
def script(cleanup):
    """Starts Python in a process group of its own, as a shell does."""

    def start(text, **options):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(text)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, process_group=0, **pipes, **options)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    return start


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def engines_of(parent="self"):
    lists = Path(f"/proc/{parent}/task").glob("*/children")
    found = []
    for children in lists:
        with suppress(OSError):
            found += map(int, children.read_text().split())
    return [pid for pid in found if b"\0engine\0" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def listening(pid):
    """The paths of its Unix sockets, and the count of its TCP sockets."""
    held = set()
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            held.add(os.readlink(file))

    def table(name, inode):
        with suppress(FileNotFoundError):
            rows = map(str.split, Path(f"/proc/{pid}/net/{name}").read_text().splitlines()[1:])
            return [row for row in rows if f"socket:[{row[inode]}]" in held]
        return []

    paths = {Path(row[7]) for row in table("unix", 6) if len(row) > 7}
    return paths, len(table("tcp", 9) + table("tcp6", 9))


def ids(client, source=PEOPLE.folder, **options):
    return client.scan(source, columns="id", **options).read_all()["id"].to_pylist()


def test_it_is_private_and_leaves_nothing_behind(client):
    assert ids(client) == IDS
    [engine] = engines_of()
    [socket], ports = listening(engine)
    assert ports == 0 and stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
    client.close()
    assert not is_running(engine) and not socket.parent.exists()
    with pytest.raises(ValueError, match="closed"):
        client.describe(PEOPLE.folder)
    assert not engines_of()


def test_it_lasts_as_long_as_anything_reads_from_it():
    reader = saiplan.local(program=BINARY).scan(PEOPLE.folder, columns="id")
    gc.collect()
    [engine] = engines_of()
    assert reader.read_all()["id"].to_pylist() == IDS
    del reader
    gc.collect()
    eventually(lambda: not is_running(engine))


def test_it_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as thread:
        client = thread.submit(saiplan.local, program=BINARY).result()
    with client:
        before = engines_of()
        assert ids(client) == IDS and len(before) == 1 and engines_of() == before


def test_paths_are_relative_to_the_folder_of_each_call(client, monkeypatch):
    monkeypatch.chdir(PEOPLE.folder.parent)
    assert ids(client, "people") == IDS
    monkeypatch.setenv("HOME", str(PEOPLE.folder.parent))
    monkeypatch.chdir("/")
    assert ids(client, "~/people") == IDS


def test_large_requests_and_answers_and_errors(client):
    wanted = range(0, 300_000, 3)
    where = f"id IN ({', '.join(map(str, wanted))})"
    assert ids(client, where=where) == [id for id in IDS if id in wanted]
    with pytest.raises(saiplan.InvalidArgument, match="larger"):
        client.explain(PEOPLE.folder, " " * (33 << 20))
    with pytest.raises(saiplan.InvalidArgument, match="größe 100%"):
        client.explain(PEOPLE.folder, '"größe 100%" = 1')
    with pytest.raises(saiplan.NotFound):
        client.describe(PEOPLE.folder / "missing")


@pytest.mark.parametrize("name", ["types_nb", "wide_nb", "indexed"])
def test_reads_what_a_server_reads(client, server, name):
    def read(reader):
        rows = reader.scan(load(name).folder, big_numbers_as_text=True).read_all()
        rows.validate()
        stream = pa.BufferOutputStream()  # NaNs are unequal, but their bytes are not.
        with pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write(rows.combine_chunks())
        return len(rows), stream.getvalue()

    with saiplan.connect(server) as remote:
        assert read(client) == read(remote)
    assert read(client)[0] == len(load(name).rows)


def test_a_call_may_bring_more_than_a_window_holds(client, monkeypatch):
    monkeypatch.setattr(saiplan._socket_call, "_LARGEST_WINDOW", 2**16)
    monkeypatch.setattr(saiplan._socket_call, "_RENEW_AFTER", 2**14)
    rows = client.scan(PEOPLE.folder, splits=1).read_all()
    assert rows.nbytes > 2 * 2**16 and rows["id"].to_pylist() == IDS


def test_it_is_replaced_if_its_socket_is_removed(client):
    [engine] = engines_of()
    [socket], _ = listening(engine)
    socket.unlink()
    assert ids(client) == IDS and not is_running(engine)


def test_takes_settings(tmp_path):
    with saiplan.local(program=BINARY, threads=1, memory="256MiB", cache_dir=tmp_path) as client:
        assert ids(client) == IDS
    with pytest.raises(saiplan.Error, match=r"did not start.*memory"):
        saiplan.local(program=BINARY, memory="plenty")
    assert not engines_of()


def test_says_when_there_is_no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(saiplan.Error, match="has no engine"):
        saiplan.local()
    monkeypatch.setenv("PATH", str(BINARY.parent))
    with saiplan.local() as client:
        assert ids(client) == IDS


def test_it_is_started_again_after_a_crash(client):
    with client.pin(PEOPLE.folder) as pin:
        for _ in range(4):
            [engine] = engines_of()
            [socket], _ = listening(engine)
            os.kill(engine, signal.SIGKILL)
            assert ids(client, pin) == IDS
            assert not socket.parent.exists()


def test_a_scan_goes_on_after_a_crash(client):
    # The client holds a few batches, and the engine has to wait with the rest.
    reader = client.scan(PEOPLE.folder, batch_rows=1, splits=1)
    found = reader.read_next_batch()["id"].to_pylist()
    [engine] = engines_of()
    os.kill(engine, signal.SIGKILL)
    assert found + reader.read_all()["id"].to_pylist() == IDS
    assert engines_of() not in ([], [engine])


def test_gives_up_on_an_engine_that_keeps_crashing(tmp_path):
    program = tmp_path / "crashes"
    program.write_text(
        f"#!/bin/sh\necho unix:{tmp_path}/none/socket\necho last words >&2\nkill -9 $$\n"
    )
    program.chmod(0o755)
    with (
        saiplan.local(program=program, retry_seconds=600) as client,
        pytest.raises(saiplan.Unavailable, match=r"keeps crashing.*signal 9.*last words"),
    ):
        client.describe(PEOPLE.folder)


@pytest.mark.parametrize("with_fork", [False, True])
def test_it_dies_with_a_parent_that_is_killed(script, with_fork):
    parent = script(f"""
        say(count())
        if {with_fork} and os.fork(): say("forked")
        sys.stdin.read()
    """)
    assert int(parent.stdout.readline()) == len(IDS)
    assert not with_fork or parent.stdout.readline() == "forked\n"
    [engine] = engines_of(parent.pid)
    [socket], _ = listening(engine)
    parent.kill()
    eventually(lambda: not is_running(engine))
    assert not socket.parent.exists()


def test_a_forked_child_has_an_engine_of_its_own(script, tmp_path):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        parent = script(f"""
            people = client.dataset({sidecar.source()!r})
            say(people.count_rows())
            for close in (True, False):
                if (child := os.fork()) == 0:
                    say(count(), people.count_rows())
                    if close: client.close()
                    sys.exit()
                say(os.waitpid(child, 0)[1])
            say(people.count_rows())
            sys.stdin.read()
        """)
        rows = str(len(IDS))
        lines = [parent.stdout.readline().split() for _ in range(6)]
        assert lines == [[rows], [rows, rows], ["0"], [rows, rows], ["0"], [rows]]
        assert len(sidecar.snapshots()) == 1
        parent.stdin.close()
        assert parent.wait() == 0
        assert not sidecar.snapshots()


def test_a_pool_of_forked_workers_can_share_a_client(script):
    parent = script("""
        import multiprocessing
        def work(_): return count()
        count()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            say(*pool.map(work, range(4)), count())
    """)
    assert parent.communicate(timeout=60)[0].split() == [str(len(IDS))] * 5


def test_ctrl_c_ends_the_call_and_spares_the_engine(script):
    parent = script("""
        try:
            say(count())
            while True: client.scan(source, batch_rows=1).read_all()
        except KeyboardInterrupt:
            say(count())
        sys.stdin.read()
    """)
    assert int(parent.stdout.readline()) == len(IDS)
    before = engines_of(parent.pid)
    os.killpg(parent.pid, signal.SIGINT)
    assert int(parent.stdout.readline()) == len(IDS)
    assert len(before) == 1 and engines_of(parent.pid) == before


def test_progress_shows_only_on_a_terminal(script):
    text = """
        saiplan._progress.DELAY_SECONDS = 0
        for progress in (False, None):
            print("scan", file=sys.stderr, flush=True)
            client.scan(source, progress=progress).read_all()
    """
    assert script(text, stderr=subprocess.PIPE).communicate()[1] == "scan\nscan\n"
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    assert script(text, stderr=terminal).wait() == 0
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        _, turned_off, by_default = shown.read(4096).split(b"scan\r\n")
    assert not turned_off and b"0%|" in by_default


def test_progress_reaches_the_end(client, monkeypatch):
    bars = []
    monkeypatch.setattr(
        tqdm.tqdm, "close", lambda bar: bars.append((bar.n, bar.total, bar.postfix))
    )
    assert ids(client, splits=3, batch_rows=100, progress=True) == IDS
    read, total, rows = bars[0]
    assert read == total > 0 and rows == f"{len(IDS):,} rows"
