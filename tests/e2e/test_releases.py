"""The files of each release, against that release's own SELECT."""

import json
import random
import shutil

import pytest

from differential.releases import SECOND_SERIES
from differential.run import check, scenarios
from harness import rpc
from harness.judge import Judge
from model.derived import TimeuuidBound
from oracle import recipes
from oracle.samples import NATIVE
from oracle.truth import RELEASES, fixtures_like, load
from oracle.values import Type, decode

NAMES = fixtures_like(*RELEASES)
VERSIONS = ["ma", "mb", "mc", "md", "me", "na", "pa", "ea"]


def scan(saiplan, truth, folder=None, where=""):
    return saiplan.scan(folder or truth.folder, "--now", truth.now_text, where=where)


def lines(truth):
    return [row.json for row in truth.rows]


@pytest.mark.parametrize(
    ("name", "versions"),
    [*((f"format_{v}", {v}) for v in VERSIONS), ("upgraded", {"mc", "me", "nb", "oa"})],
)
def test_each_version_is_read(saiplan, name, versions):
    truth = load(name)
    assert {data_file[:2] for data_file in truth.partitions} == versions
    assert scan(saiplan, truth) == lines(truth)


@pytest.mark.parametrize("name", NAMES)
def test_random_filters(api, name):
    judge = Judge(api, load(name))
    generator = random.Random(name)
    filters = [*judge.random_leaves(generator, 6), *judge.random_filters(generator, 30)]
    for n, filter in enumerate([*filters, *judge.random_derived_filters(generator, 30)]):
        judge.check(filter, cached=n % 2 == 1, splits=3 if n % 10 == 0 else 1)
    assert judge.tally["filters that match some row"] > 0


@pytest.mark.parametrize(
    ("name", "winners"), [("format_me", [2, 2, None, 3, 2]), ("format_na", [2, -1, None, 3, 1])]
)
def test_ties_are_settled_by_the_rules_of_the_release(saiplan, name, winners):
    """Cassandra 3 compares signed bytes, and does not prefer a cell that expires."""
    found = scan(saiplan, load(name), where="k = 20")
    assert [json.loads(line)["a"] for line in found] == winners


@pytest.mark.parametrize("name", [f"format_{version}" for version in VERSIONS])
def test_a_partition_key_prunes(api, name):
    judge = Judge(api, load(name))
    assert len(judge.check(judge.leaf("k", "IN", 0, 5, 1000))) == 2


@pytest.mark.parametrize("name", ["format_pa", "format_ea", "zstd_dictionary"])
def test_the_indexes_of_cassandra_6_prune(api, name):
    truth = load(name)
    judge = Judge(api, truth)
    assert 0 < len(judge.check(judge.leaf("a", "=", 7))) < len(truth.tokens) / 2


@pytest.mark.parametrize(
    ("column", "op", "value"), [("c", ">=", 8), ("c", "=", 0), ("d", "=", 0), ("d", ">", 3)]
)
def test_wrong_clustering_bounds_bring_back_no_row(api, column, op, value):
    truth = load("hazard_old_bounds")
    judge = Judge(api, truth)
    assert judge.check(judge.leaf(column, op, value)) == set(truth.tokens)


def test_a_manifest_that_lists_the_files_of_a_legacy_index_hides_no_sstable(saiplan):
    truth = load("hazard_legacy_index_manifest")
    listed = json.loads((truth.folder / "manifest.json").read_text())["files"]
    assert set(listed) < set(truth.partitions)
    assert scan(saiplan, truth) == lines(truth)


@pytest.mark.parametrize("name", ["format_mc", "legacy_index_me"])
def test_a_sound_old_manifest_shows_a_missing_sstable(saiplan, tmp_path, name):
    truth = load(name)
    folder = shutil.copytree(truth.folder, tmp_path / name)
    missing = max(truth.partitions)
    for component in folder.glob(missing.replace("Data.db", "*")):
        component.unlink()
    result = saiplan.run("scan", folder, "--format", "json")
    assert result.returncode != 0
    assert missing in result.stderr


@pytest.mark.parametrize(("known", "later"), [("pa", "qa"), ("ea", "fa")])
def test_a_later_version_is_refused(saiplan, tmp_path, known, later):
    folder = shutil.copytree(load(f"format_{known}").folder, tmp_path / "snapshot")
    for component in folder.glob(f"{known}-*"):
        component.rename(folder / (later + component.name.removeprefix(known)))
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace(f'"{known}-', f'"{later}-'))
    assert later in saiplan.error(rpc.UNIMPLEMENTED, "scan", folder, "--format", "json")


def test_the_models_timeuuid_bounds_are_cassandras(oracle):
    bounds = [
        TimeuuidBound.near(value, 1, is_greatest)
        for value in NATIVE["timeuuid"][3:]
        for is_greatest in (False, True)
    ]
    (row,) = oracle.cql(f"SELECT {', '.join(map(str, dict.fromkeys(bounds)))} FROM system.local")
    assert row == [bound.bytes for bound in dict.fromkeys(bounds)]


@pytest.mark.parametrize("name", ["indexed", "ascending"])
def test_timeuuid_bounds_prune(api, name):
    truth = load(name)
    judge = Judge(api, truth)
    bound = TimeuuidBound.near(NATIVE["timeuuid"][-1], 0, is_greatest=False)
    assert 0 < len(judge.check(judge.leaf("c_timeuuid", ">=", bound))) < len(truth.tokens) / 2


def test_fields_and_maxwritetime_in_filters(api, oracle):
    recipes.types(oracle, "derived")
    truth = oracle.record("derived")
    functions = {f"maxwritetime({c})": Type("bigint") for c in ("c_int", "l", "s", "m", "u", "fu")}
    found = oracle.cql(f"SELECT {', '.join(functions)} FROM ks.derived", truth.now)
    for typed, row in zip(truth.typed_rows, found, strict=True):
        typed.update(zip(functions, map(decode, functions.values(), row), strict=True))
    judge = Judge(api, truth, derived=functions)
    for filter in judge.random_derived_filters(random.Random(1), 300):
        judge.check(filter)
    assert judge.tally["filters that match some row"] > 100


# A plain, a counter and a compact table and a view: from 3.11 through its upgrades, and on 6.0.
@pytest.mark.parametrize("seeds", [(0, 20, 30, 40, 50, 70, 80, 90), (1, 21, 31, 41)], ids=str)
def test_random_tables_of_each_kind(api, tmp_path, seeds):
    made = scenarios([SECOND_SERIES + seed for seed in seeds], tmp_path)
    tallies = [check(api, scenario, 60) for scenario in made]
    assert all(tally["filters that match some row"] > 0 for tally in tallies)
