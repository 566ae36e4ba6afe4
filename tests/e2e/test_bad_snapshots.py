"""Snapshots that cannot be planned whole are refused, with the cause."""

import shutil

import pytest

from oracle.node import Node
from oracle.truth import load


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(load("mixed").folder, tmp_path / "mixed")


def refusal(saiplan, folder):
    result = saiplan.run("plan", folder, "--where", "a = 1", "--format", "json")
    assert result.returncode > 0 and result.stdout == ""
    return result.stderr


def rename(folder, old, new):
    for path in list(folder.iterdir()):
        path.rename(folder / path.name.replace(old, new))
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        ("schema.cql", "schema"),
        ("nb-1-big-Data.db", "nb-1-big"),
        ("nb-1-big-Index.db", "Index.db"),
        ("da-*-Partitions.db", "Partitions.db"),
        ("oa-2-big-*", "oa-2-big-Data.db"),
    ],
)
def test_a_missing_part(saiplan, copy, pattern, named):
    for path in list(copy.glob(pattern)):
        path.unlink()
    assert named in refusal(saiplan, copy)


def test_a_folder_with_no_sstables(saiplan, tmp_path):
    shutil.copy(load("mixed").folder / "schema.cql", tmp_path)
    assert "no sstable" in refusal(saiplan, tmp_path).lower()


def test_the_snapshot_of_an_empty_table_has_no_rows(saiplan, oracle):
    oracle.create_table("never_written", "k int PRIMARY KEY, a int")
    result = saiplan.run("scan", oracle.snapshot("never_written"), "--format", "json")
    assert result.stdout == ""
    assert result.returncode == 0 or "no sstable" in result.stderr.lower()


@pytest.mark.parametrize(("version", "named"), [("zz", "zz"), ("la", "nodetool upgradesstables")])
def test_another_format_version(saiplan, copy, version, named):
    rename(copy, "nb-1-", f"{version}-1-")
    assert named in refusal(saiplan, copy)


@pytest.mark.parametrize("infix", ["SAI+ca+", "SAI_"])
def test_a_datastax_index_is_named(saiplan, copy, infix):
    rename(copy, "nb-1-big-SAI+aa+", f"nb-1-big-{infix}")
    result = saiplan.run("plan", copy, "--where", "a = 1")
    assert "DataStax" in result.stdout + result.stderr


def test_another_partitioner(saiplan, tmp_path):
    settings = {"partitioner": "org.apache.cassandra.dht.RandomPartitioner"}
    with Node(tmp_path / "node", settings=settings) as node:
        node.create_table("t", "k int PRIMARY KEY, a int")
        node.cql("INSERT INTO ks.t (k, a) VALUES (1, 1)")
        assert "RandomPartitioner" in refusal(saiplan, node.snapshot("t"))


def test_a_described_schema_stands_in_for_the_snapshots(saiplan, oracle, copy, tmp_path):
    expected = saiplan.scan(copy, where="a = 1")
    table = oracle.load_schema(copy)
    (copy / "schema.cql").unlink()
    described = oracle.cql(f"DESCRIBE TABLE ks.{table} WITH INTERNALS")
    schema = tmp_path / "described.cql"
    schema.write_bytes(b"\n\n".join(row[-1] for row in described))
    assert saiplan.scan(copy, "--schema", schema, where="a = 1") == expected != []
