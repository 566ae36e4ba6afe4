"""Snapshot folders as sources: data directories, token maps, replicas and revalidation."""

import json
import os
import random
import shutil
from collections import Counter

import pytest

from harness import rpc
from harness.api import AS_JSON, json_rows
from harness.plans import MAX_TOKEN, MIN_TOKEN
from harness.replicas import link_sstables, token_map
from oracle.truth import load
from sources.sidecar import table_id
from sources.snapshots import PEOPLE, REPLICAS, as_json, layout, merged_rows

SIMPLE = {"class": "SimpleStrategy", "replication_factor": 3}


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_a_table_folder_is_live_and_its_snapshot_is_not(saiplan, oracle):
    oracle.create_table("live_folder", "k int PRIMARY KEY, a int")
    oracle.cql("INSERT INTO ks.live_folder (k, a) VALUES (1, 2)")
    table = oracle.snapshot("live_folder", tag="monday").parents[1]
    refused = saiplan.run("plan", table)
    assert refused.returncode == rpc.FAILED_PRECONDITION
    assert "nodetool snapshot -t saiplan -kt ks.live_folder" in refused.stderr
    assert saiplan.scan(f"{table}?snapshot=monday") == ['{"k": 1, "a": 2}']
    missing = saiplan.run("plan", f"{table}?snapshot=tuesday")
    assert missing.returncode == rpc.NOT_FOUND and "no snapshot 'tuesday'" in missing.stderr


def test_data_directories_make_one_node(saiplan, tmp_path):
    tables = [tmp_path / f"disk{n}" / "ks" / f"people-{table_id(PEOPLE)}" for n in range(3)]
    first = shutil.copytree(PEOPLE, tables[0] / "snapshots" / "s")
    (tables[1] / "snapshots" / "s").mkdir(parents=True)
    tables[2].mkdir(parents=True)
    for file in first.glob("nb-[24]-*"):
        shutil.move(file, tables[1] / "snapshots" / "s")
    sources = [f"{table}?snapshot=s" for table in tables]
    assert saiplan.scan(*sources) == as_json(load("people").rows)
    partial = saiplan.run("plan", sources[0])
    assert partial.returncode == rpc.FAILED_PRECONDITION and "nb-2-big-Data.db" in partial.stderr


def test_several_nodes_need_a_token_map(saiplan):
    result = saiplan.run("plan", *REPLICAS)
    assert result.returncode == rpc.INVALID_ARGUMENT and "--token-map" in result.stderr


@pytest.mark.parametrize(
    "level, count",
    [
        ("ONE", 1),
        ("TWO", 2),
        ("THREE", 3),
        ("ALL", 3),
        ("QUORUM", 2),
        ("LOCAL_ONE", 1),
        ("LOCAL_QUORUM", 2),
        ("EACH_QUORUM", 2),
    ],
)
def test_each_split_gives_the_rows_of_its_replicas(saiplan, oracle, tmp_path, level, count):
    step = 2**64 // 12
    nodes = {
        f"node{n + 1}": {"tokens": [MIN_TOKEN + step * t for t in range(n + 1, 13, 3)], "dc": "d"}
        for n in range(3)
    }
    ring = {"nodes": nodes, "replication": {"class": "NetworkTopologyStrategy", "d": 3}}
    data = [*REPLICAS, "--token-map", write(tmp_path / "map", ring), "--consistency", level]
    expected, load_of = [], Counter()
    for split in saiplan.plan(*data, "--splits", 1)["splits"]:
        start, end = map(int, split["slice"])
        assert len(split["replicas"]) == count
        load_of.update(dict.fromkeys(split["replicas"], (end - start) / 2**64))
        rows = merged_rows(oracle, [REPLICAS[0].with_name(name) for name in split["replicas"]])
        expected += [row for row in rows if start < row.token <= end]
    assert all(abs(load_of[name] - count / 3) < 0.1 for name in nodes)
    assert saiplan.scan(*data) == as_json(expected)
    assert saiplan.scan(*data, where="a = 1 AND b = 2") == as_json(expected, a=1, b=2)


def test_leaves_are_unioned_over_replicas_before_and(saiplan, tmp_path):
    ring = ["--token-map", write(tmp_path / "map", token_map(REPLICAS))]
    row = '{"k": 1000, "a": 1, "b": 2, "origin": null}'
    assert row in saiplan.scan(*REPLICAS[:2], *ring, where="a = 1 AND b = 2")
    for alone in REPLICAS[:2]:
        assert row not in saiplan.scan(alone, where="a = 1 AND b = 2")


def test_too_few_replicas_names_the_range_and_the_nodes(saiplan, tmp_path):
    ring = ["--token-map", write(tmp_path / "map", token_map(REPLICAS))]
    assert "node3" in saiplan.plan(*REPLICAS[:2], *ring)["notes"][0]
    result = saiplan.run("plan", REPLICAS[0], *ring)
    assert result.returncode == rpc.UNAVAILABLE
    assert all(part in result.stderr for part in (f"({MIN_TOKEN}, 0]", "node2", "node3"))


def test_a_node_counts_only_for_the_ranges_that_it_owns(saiplan, tmp_path):
    nodes = {"node1": {"tokens": [0]}, "node2": {"tokens": [MAX_TOKEN]}}
    ring = write(
        tmp_path / "map", {"nodes": nodes, "replication": SIMPLE | {"replication_factor": 1}}
    )
    low, high = (load(folder).rows for folder in REPLICAS[:2])
    expected = [row for row in low if row.token <= 0] + [row for row in high if row.token > 0]
    assert saiplan.scan(*REPLICAS[:2], "--token-map", ring) == as_json(expected)


def test_placement_is_cassandras(api, oracle, tmp_path):
    one = shutil.copytree(REPLICAS[0], tmp_path / "files")
    names = [f"host{n}" for n in range(10)]
    for name in names:
        link_sstables(one, ["nb-1-big-Data.db"], tmp_path / name)
        (tmp_path / name / "manifest.json").unlink()  # With it, they would be known for copies.
    generator = random.Random(4)
    for _ in range(40):
        racks = generator.randint(1, 4)
        nodes = [
            {
                "name": name,
                "datacenter": f"dc{n % 2}",
                "rack": f"rack{generator.randrange(racks)}",
                "tokens": [generator.randint(MIN_TOKEN + 1, MAX_TOKEN) for _ in range(3)],
            }
            for n, name in enumerate(names[: generator.randint(2, 10)])
        ]
        factors = [str(generator.randint(1, 5)) for _ in range(2)]
        replication = {"class": "NetworkTopologyStrategy", "dc0": factors[0], "dc1": factors[1]}
        if generator.random() < 0.2:
            replication = {"class": "SimpleStrategy", "replication_factor": factors[0]}
        placed = oracle.placement(nodes, replication)
        ring = {"nodes": {node.pop("name"): node for node in nodes}, "replication": replication}
        sources = [str(tmp_path / name) for name in ring["nodes"]]
        request = {"token_map": json.dumps(ring), "consistency": "CONSISTENCY_ALL"}
        splits = api.plan(one, sources=sources, split_count=1, **request).messages
        for token, replicas in [*placed.items(), (MAX_TOKEN, placed[min(placed)])]:
            (split,) = (s for s in splits if s.slice.start < token <= s.slice.end)
            assert sorted(split.replicas) == sorted(replicas), ring
        assert {split.slice.end for split in splits} <= {*placed, MAX_TOKEN}


def test_datacenters(saiplan, tmp_path):
    homes = {"node1": "east", "node2": "west", "node3": "west"}
    nodes = {name: {"tokens": [n], "dc": dc} for n, (name, dc) in enumerate(homes.items())}
    ring = {
        "nodes": nodes,
        "replication": {"class": "NetworkTopologyStrategy", "east": 1, "west": 2},
    }
    data = [*REPLICAS, "--token-map", write(tmp_path / "map", ring)]

    def read(*options):
        return {name for s in saiplan.plan(*data, *options)["splits"] for name in s["replicas"]}

    assert read() == {"node1"}
    assert read("--datacenter", "west") == {"node2", "node3"}
    assert read("--datacenter", "west", "--consistency", "QUORUM") == {"node2", "node3"}
    assert read("--consistency", "EACH_QUORUM") == set(homes)
    unknown = saiplan.run("plan", *data, "--datacenter", "north")
    assert unknown.returncode == rpc.INVALID_ARGUMENT and "east, west" in unknown.stderr


def test_a_token_map_as_people_type_it(saiplan, tmp_path):
    typed = """\ufeff{"Replication": {"class": "SimpleStrategy", "replication_factor": "3"},\r
      // From nodetool ring.\r
      "Nodes": {"node1": {"Tokens": "0", "Datacenter": "d"}, "node2": {"tokens": [1], "DC": "d"},\r
                "node3": {"tokens": ["2"], "dc": "d", "sources": "replicas/node3"}}}\r\n\r\n"""
    plans = [
        saiplan.plan(*REPLICAS, "--token-map", write(tmp_path / "map", text))
        for text in (typed, token_map(REPLICAS))
    ]
    assert layout(plans[0]) == layout(plans[1])


@pytest.mark.parametrize(
    "nodes, cause",
    [
        ('"node1": {"tokens": [1], "rak": "a"}', "'rak'"),
        ('"node1": {"tokens": [1]}, "node1": {"tokens": [2]}', "'node1' is given twice"),
        ('"node1": {"tokens": [1]}, "node2": {"tokens": [1]}', "token 1 to both"),
        ('"node1": {"tokens": [9.2e18]}', "not a token"),
        ('"node1": {"tokens": ["170141183460469231731687303715884105727"]}', "Murmur3"),
        ('"node1": {"dc": "d"}', "node 'node1' has no \"tokens\""),
        ('"node1": {"tokens": [1], "rack": "a"}, "n": {"tokens": [2], "rack": "A "}', "rack 'A '"),
        ('"node1": {"tokens": [1], "dc": "a"}, "n": {"tokens": [2]}', "datacenter '', and"),
        ('"node1": {"tokens": []}, "n": {"tokens": [2]}', "no replica of any range"),
        ('"other": {"tokens": [1]}', "to 0 nodes"),
        ('"node1": {"tokens": [1],}', "line 1"),
    ],
)
def test_a_faulty_token_map_is_refused(saiplan, tmp_path, nodes, cause):
    ring = write(tmp_path / "map", f'{{"nodes": {{{nodes}}}, "replication": {json.dumps(SIMPLE)}}}')
    result = saiplan.run("plan", REPLICAS[0], "--token-map", ring)
    assert result.returncode == rpc.INVALID_ARGUMENT and cause in result.stderr


@pytest.mark.parametrize("way", ["in place", "through a link", "replaced", "folder replaced"])
def test_a_server_notices_each_kind_of_change(api, tmp_path, way):
    folder = shutil.copytree(REPLICAS[0], tmp_path / "snapshot")
    links = shutil.copytree(folder, tmp_path / "links", copy_function=os.link)

    def rows():
        return json_rows(api.read(api.plan(folder, "a = 1", read=AS_JSON)))

    for _ in range(4):
        assert rows() == as_json(load(REPLICAS[0]).rows, a=1)
    if way == "folder replaced":
        folder.rename(tmp_path / "old")
    if way == "replaced":
        for file in folder.iterdir():
            file.unlink()
    shutil.copytree(REPLICAS[1], links if way == "through a link" else folder, dirs_exist_ok=True)
    assert rows() == as_json(load(REPLICAS[1]).rows, a=1)


def test_a_pin_holds_to_its_files(server, tmp_path):
    folder = shutil.copytree(REPLICAS[0], tmp_path / "snapshot")
    (pinned,) = rpc.call(server.address, "Pin", {"sources": [folder]})
    pin = {"pin": pinned["pin"]}
    assert rpc.call(server.address, "Plan", pin)[0]["header"]["pin"] == pinned["pin"]
    rpc.call(server.address, "Release", pin)
    assert rpc.grpcurl(server.address, "Plan", pin).code == 0
    shutil.copytree(REPLICAS[1], folder, dirs_exist_ok=True)
    assert rpc.grpcurl(server.address, "Plan", pin).code == rpc.FAILED_PRECONDITION
