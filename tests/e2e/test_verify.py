"""`verify` says what it checked, and what it did not."""

import json
import shutil

import pytest

from oracle.truth import FIXTURES, load
from sources.snapshots import PEOPLE, as_json


def test_what_is_skipped_is_listed(saiplan):
    indexes = json.loads(saiplan.output("describe", FIXTURES / "indexed", "--format", "json"))
    others = {
        index["name"]: index["kind"] for index in indexes["indexes"] if index["kind"] != "sai"
    }
    assert set(others.values()) == {"vector", "other"}
    report = json.loads(saiplan.run("verify", FIXTURES / "indexed", "--format", "json").stdout)
    assert {skipped["index"] for skipped in report["skipped"]} == others.keys()
    assert {f["checked"] for f in report["findings"] if f["index"] in others} == {"checksums"}
    text = saiplan.run("verify", FIXTURES / "indexed").stdout
    assert all(f"Skipped {name}: " in text for name in others) and "all sound" not in text


def test_a_table_without_indexes_is_not_called_sound(saiplan):
    text = saiplan.output("verify", FIXTURES / "cassandra_4")
    assert "has no other index" in text and "sound" not in text


@pytest.fixture(scope="module")
def vectors(oracle):
    """A flushed vector index, and one of several segments."""
    oracle.create_table("vectors", "k int PRIMARY KEY, v vector<float, 2>")
    oracle.create_index("vectors", "v")
    for start in (0, 50, 100):
        keys = range(start, start + 50)
        oracle.cql(f"INSERT INTO ks.vectors (k, v) VALUES ({k}, [{k}, 1])" for k in keys)
        oracle.flush("vectors")
        if start == 50:
            with oracle.small_segments(20):
                oracle.compact("vectors")
    return oracle.snapshot("vectors")


@pytest.mark.parametrize("part", ["Meta", "TermsData", "PostingLists", "CompressedVectors"])
def test_the_checksums_of_a_vector_index_are_verified(saiplan, vectors, tmp_path, part):
    assert "only its checksums" in saiplan.output("verify", vectors)
    for number, file in enumerate(vectors.glob(f"*+vectors_v+{part}.db")):
        folder = shutil.copytree(vectors, tmp_path / str(number))
        stored = bytearray(file.read_bytes())
        stored[-17] ^= 1
        (folder / file.name).write_bytes(stored)
        result = saiplan.run("verify", folder)
        assert result.returncode == 1 and f"{file.name} has a checksum mismatch" in result.stdout
    assert number == 1


@pytest.mark.parametrize("plus", [" ", "_", "%2B"])
def test_names_that_lost_their_plus_signs(saiplan, tmp_path, plus):
    for file in PEOPLE.iterdir():
        shutil.copy(file, tmp_path / file.name.replace("+", plus))
    result = saiplan.run("verify", tmp_path)
    assert result.returncode == 1 and "put the + signs back" in result.stdout
    assert not any(word in result.stdout for word in ("rebuild", "DataStax", "loses", "sound"))
    assert saiplan.scan(tmp_path, where="age = 40") == as_json(load("people").rows, age=40)
    assert (
        "changed the +"
        in saiplan.warnings("scan", tmp_path, "--where", "age = 40")["index_missing"]
    )
