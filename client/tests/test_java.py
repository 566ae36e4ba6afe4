"""The plain Java client."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.rpc import eventually
from oracle import jvm
from oracle.jvm import JavaError
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from support import processes
from support.estate import MONDAY, take_snapshots
from support.paths import DIST, QUICK_JVM, ROOT

PEOPLE = load("people")
OPTIONS = {"source": PEOPLE.folder, "where": "gender = 'female'"}


def pairs(bounds):
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def partitions(splits):
    """The tokens that the splits name, in their order, after checking their bytes."""
    tokens = []
    for split in splits:
        ranges = pairs(split["token_ranges"])
        held = [t for t in PEOPLE.tokens if any(start < t <= end for start, end in ranges)]
        for name, bounds in split["sstables"]:
            inside = [p for p in PEOPLE.partitions[name] if p.token in held]
            assert sum(b - a for a, b in pairs(bounds)) == sum(p.end - p.start for p in inside)
        tokens += held
    return tokens


@pytest.fixture(scope="module")
def candidates(flink, server):
    tokens = partitions(flink.call("plan", options=OPTIONS | {"server": server}))
    women = {row[PEOPLE.table.token] for row in PEOPLE.typed_rows if row["gender"] == "female"}
    assert women <= set(tokens) < set(PEOPLE.tokens)
    return tokens


@pytest.mark.parametrize("command", ["plan", "ranges"])
def test_a_plan_outlives_its_server(flink, server, doomed, candidates, command):
    first = doomed(cut_at=15_000)
    options = OPTIONS | {"server": f"{first.address},{server}", "splits": 10}
    splits = flink.call(command, options=options)
    assert first.was_cut
    assert partitions(splits) == candidates
    assert [split["index"] for split in splits] == list(range(10))


def test_keys_outlive_their_server(flink, server, doomed, candidates):
    first = doomed(cut_at=8_000)
    keys = flink.call("keys", options=OPTIONS | {"server": f"{first.address},{server}"})
    assert first.was_cut
    key_of = {p.token: p.key.hex() for file in PEOPLE.partitions.values() for p in file}
    assert keys == [key_of[token] for token in candidates]


def test_an_interrupt_ends_planning_and_still_releases_the_pin(flink, serve, tmp_path):
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE.folder)]) as sidecar:
        options = {"server": serve("--allow", sidecar.source()).address, "source": sidecar.source()}
        assert flink.call("interrupt", options=options) == ["CANCELLED", True]
        assert any(request.method == "PUT" for request in sidecar.requests)
        assert not sidecar.snapshots()


def test_reads_text_through_a_pin_in_base64(flink, server):
    cities = flink.call("texts", options={"server": server, "source": PEOPLE.folder})
    assert cities == [row["city"] for row in PEOPLE.typed_rows]


def test_lists_and_pins_many_tables(flink, tmp_path):
    data = take_snapshots(tmp_path, "monday", "tuesday")
    both = ["monday", "tuesday"]
    listed = flink.call("list", options={"source": data})
    assert listed == {"ks.people": both, "ks.people_da": ["tuesday"], "ks.replicas": both}
    pinned = flink.call("pin_all", options={"source": f"{data}?snapshot=monday"})
    assert pinned["sstables"] == {t: len(load(f).partitions) for t, f in MONDAY.items()}


def test_jvms_that_start_together_share_one_unpacked_engine(tmp_path):
    """Each then has an engine of its own, which ends when the JVM is killed."""
    (jar,) = DIST.glob("saiplan-client-*.jar")
    subprocess.run(
        ["javac", "-cp", jar, "-d", tmp_path, ROOT / "client/tests/support/Pins.java"], check=True
    )
    command = [shutil.which("java"), *QUICK_JVM, "-cp", f"{jar}:{tmp_path}", "Pins", PEOPLE.folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def run(count, **variables):
        with ExitStack() as stack:
            jvms = [
                stack.enter_context(subprocess.Popen(command, env=variables, **pipes))
                for _ in range(count)
            ]
            assert [each.stdout.readline() for each in jvms] == ["people\n"] * count
            engines = [pid for each in jvms for pid in processes.engines_under(each.pid)]
            assert len(engines) == count
            (program,) = {Path(processes.command(pid)[0]) for pid in engines}
            for each in jvms:
                each.kill()
        eventually(lambda: not any(map(processes.command, engines)))
        return program

    program = run(3, XDG_CACHE_HOME=tmp_path)
    place = tmp_path / "saiplan-engine"
    assert program.parents[2] == place and place.stat().st_mode & 0o777 == 0o700
    assert len([each for each in place.iterdir() if each.is_dir()]) == 1

    next(program.parents[1].glob("lib/libarrow.*")).unlink()
    assert run(1, XDG_CACHE_HOME=tmp_path) == program

    place.chmod(0o777)
    (tmp_path / "tmp").mkdir()
    command.insert(1, f"-Djava.io.tmpdir={tmp_path / 'tmp'}")
    assert run(1, XDG_CACHE_HOME=tmp_path).is_relative_to(tmp_path / "tmp")

    variables = {"XDG_CACHE_HOME": tmp_path, "SAIPLAN_MEMORY": "plenty"}
    failed = subprocess.run(command, env=variables, input="", capture_output=True, text=True)
    assert re.search("The saiplan engine did not start: .*plenty", failed.stderr)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sorce": "x"}, "Unknown option 'sorce'"),
        ({"splits": "many"}, "Bad option 'splits': 'many' is not a count"),
        ({"server": "127.0.0.1"}, "HOST:PORT"),
        ({"consistency": "most"}, "not a level"),
        ({"tls_ca": ROOT / "no.pem"}, "Bad option 'tls_ca'"),
        ({"plan_on_workers": True}, "only servers plan"),
        ({"where": "gendr = 1"}, "gender.*INVALID_ARGUMENT"),
    ],
)
def test_names_a_bad_option(flink, server, options, message):
    with pytest.raises(JavaError, match=message):
        flink.call("plan", options=OPTIONS | {"server": server} | options)


@pytest.mark.parametrize("name", ["people", pytest.param("people_da", marks=pytest.mark.long)])
def test_example_feeds_cassandras_scanner(server, name):
    truth, examples = load(name), ROOT / "client/java/examples"
    jars = [*map(str, DIST.glob("saiplan-client-*.jar")), *jvm.classpath(jvm.NEWEST)]
    command = ["java", *QUICK_JVM, f"@{examples}/jvm.options", "-cp", os.pathsep.join(jars)]
    command += [examples / "ScanByteRanges.java", server, truth.folder]
    lines = subprocess.check_output(command, text=True).splitlines()
    women = [r for r in truth.typed_rows if (r["age"] or 0) > 30 and r["gender"] == "female"]
    assert [line for line in lines if line.startswith("id ")] == [
        f"id {row['id']}, age {row['age']}" for row in women
    ]
