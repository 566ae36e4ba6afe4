"""The plain Java client."""

import os
import subprocess

import pytest

from oracle import jvm
from oracle.jvm import JavaError
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sorce": "x"}, "Unknown option 'sorce'"),
        ({"splits": "many"}, "Bad option 'splits': 'many' is not a count"),
        ({"server": "127.0.0.1"}, "HOST:PORT"),
        ({"consistency": "most"}, "not a level"),
        ({"tls_ca": ROOT / "no.pem"}, "Bad option 'tls_ca'"),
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
