"""The cache, with downloads counted at the remote end."""

import json
import os
import random
import shutil
import stat
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import rpc
from harness.api import Api
from oracle.truth import load
from sources.sidecar import Sidecar, SidecarNode
from sources.snapshots import PEOPLE, REPLICAS, as_json, layout, repeat_sstable

HOST = "127.0.0.1"
FILTER = "age > 60 AND gender = 'female'"


@pytest.fixture
def sidecar(tmp_path):
    with Sidecar(tmp_path, [SidecarNode(HOST, PEOPLE)]) as running:
        running.take_snapshot("s")
        yield running


@pytest.fixture(scope="module")
def expected(saiplan, tmp_path_factory):
    return layout(saiplan.plan(PEOPLE, "--cache-dir", tmp_path_factory.mktemp("c"), where=FILTER))


@pytest.fixture
def plan(saiplan, sidecar, expected):
    """Plans through Sidecar, checks the plan, and gives the files that were downloaded."""

    def run(*options):
        found = saiplan.plan(sidecar.source("s"), *options, where=FILTER)
        assert layout(found) == expected and found["fallbacks"] == []
        requests = sidecar.downloads()
        assert found["totals"]["bytes_downloaded"] == sum(request.sent for request in requests)
        return files_of(requests)

    return run


def files_of(requests):
    """Without Data.db, which plans read to check an index, and the cache does not keep."""
    names = (request.component for request in requests if request.is_download)
    return Counter(name for name in names if not name.endswith("-Data.db"))


def stats(saiplan, *options):
    return json.loads(saiplan.output("cache", "stats", "--format", "json", *options))


def entries(cache_home):
    return [path for path in cache_home.rglob("*") if path.is_file()]


def test_only_the_indexes_of_the_filter_are_fetched_and_only_once(plan):
    first = plan()
    assert set(first.values()) == {1}
    assert {name.split("+")[2] for name in first if name.count("+") == 3} == {
        "people_age",
        "people_gender",
    }
    assert plan() == plan("--bypass-result-cache") == {}


def test_a_restarted_server_downloads_nothing_again(saiplan, sidecar):
    described = sum((PEOPLE / name).stat().st_size for name in ("manifest.json", "schema.cql"))
    for is_first in (True, False):
        with (
            saiplan.serve("--allow", sidecar.source()) as server,
            closing(Api(server.address)) as api,
        ):
            totals = api.plan(sidecar.source(), FILTER).totals
            assert bool(files_of(sidecar.downloads())) == is_first
            assert is_first or (
                totals.cache_hits > 0 and totals.bytes_downloaded < 1000 + described
            )
            api.plan(sidecar.source(), FILTER)
            assert not files_of(sidecar.downloads())


def test_a_new_snapshot_pays_for_its_new_sstables(saiplan, tmp_path):
    live = repeat_sstable(PEOPLE, 18, tmp_path / "live")
    with Sidecar(tmp_path, [SidecarNode(HOST, live)]) as sidecar:
        saiplan.plan(sidecar.source(), where=FILTER)
        first = sum(request.sent for request in sidecar.downloads())
        repeat_sstable(PEOPLE, 20, live)
        saiplan.plan(sidecar.source(), where=FILTER)
        second = sidecar.downloads()
    assert {name.split("-")[1] for name in files_of(second)} == {"19", "20"}
    assert 0.09 < sum(request.sent for request in second) / (first * 20 / 18) < 0.11


def test_twenty_plans_at_once_download_each_file_once(saiplan, sidecar):
    sidecar.latency = 0.02
    with (
        saiplan.serve("--allow", sidecar.source(), "--requests", 20) as server,
        closing(Api(server.address)) as api,
        ThreadPoolExecutor(20) as pool,
    ):
        plans = list(pool.map(lambda _: api.plan(sidecar.source("s"), FILTER), range(20)))
    assert all(plan.splits == plans[0].splits for plan in plans)
    assert set(files_of(sidecar.downloads()).values()) == {1}


def test_commands_at_once_download_each_file_once(saiplan, sidecar, expected):
    sidecar.latency = 0.02
    with ThreadPoolExecutor(6) as pool:
        plans = pool.map(lambda _: saiplan.plan(sidecar.source("s"), where=FILTER), range(6))
        assert all(layout(plan) == expected for plan in plans)
    assert set(files_of(sidecar.downloads()).values()) == {1}


def test_other_files_of_the_same_names_are_noticed(saiplan, tmp_path):
    node = SidecarNode(HOST, REPLICAS[0])
    with Sidecar(tmp_path, [node]) as sidecar:
        for node.live in REPLICAS:
            assert saiplan.scan(sidecar.source(), where="a = 1") == as_json(
                load(node.live).rows, a=1
            )


def test_an_index_rebuilt_under_the_same_name_is_noticed(saiplan, oracle, tmp_path):
    oracle.create_table("rebuilt_cached", "k int PRIMARY KEY, a int, b int")
    oracle.cql(
        f"INSERT INTO ks.rebuilt_cached (k, a, b) VALUES ({k}, {k}, {9 - k})" for k in range(10)
    )
    oracle.flush("rebuilt_cached")
    for column in "ab":
        oracle.cql(f"CREATE CUSTOM INDEX same_name ON ks.rebuilt_cached ({column}) USING 'sai'")
        oracle.await_indexes("rebuilt_cached")
        oracle.snapshot("rebuilt_cached", tmp_path / column)
        oracle.cql("DROP INDEX ks.same_name")
    node = SidecarNode(HOST, tmp_path / "a")
    with Sidecar(tmp_path, [node]) as sidecar:
        assert saiplan.scan(sidecar.source(), where="a = 2") == ['{"k": 2, "a": 2, "b": 7}']
        node.live = tmp_path / "b"
        sidecar.schema = sidecar.schema.replace("(a) USING", "(b) USING")
        sidecar.downloads()
        assert saiplan.plan(sidecar.source(), where="b = 2")["fallbacks"] == []
        again = files_of(sidecar.downloads())
        assert again and all("same_name" in name for name in again)
        assert saiplan.scan(sidecar.source(), where="b = 2") == ['{"k": 7, "a": 7, "b": 2}']


def test_warm_fetches_all_that_plans_need(saiplan, sidecar, plan):
    assert "Warmed 4 SSTables" in saiplan.output("warm", sidecar.source("s"))
    sidecar.downloads()
    assert plan() == {}
    saiplan.plan(sidecar.source("s"), where="city = 'x' OR email = 'y'")
    assert files_of(sidecar.downloads()) == {}


def test_stats_and_clear(saiplan, plan, cache_home):
    first = plan()
    assert stats(saiplan)["files"] >= len(first)
    for path in [cache_home / "saiplan", *(cache_home / "saiplan").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    mine = cache_home / "saiplan" / "saiplan-cache-v1.txt"
    mine.write_text("not saiplan's")
    saiplan.output("cache", "clear")
    assert stats(saiplan)["bytes"] == 0 and entries(cache_home) == [mine]
    assert plan() == first


def test_a_local_plan_keeps_its_results_unless_told_not_to(saiplan):
    saiplan.plan(PEOPLE, "--bypass-result-cache", where=FILTER)
    directories = stats(saiplan)["values"]
    saiplan.plan(PEOPLE, "--bypass-result-cache", where="age < 30")
    assert stats(saiplan)["values"] == directories > 0
    first, second = (saiplan.plan(PEOPLE, where="age < 30")["totals"] for _ in range(2))
    assert stats(saiplan)["values"] > directories
    assert first["cache_misses"] > second["cache_misses"] == 0


def test_the_budget_holds(saiplan, plan):
    for size in ("1KiB", "100KiB"):
        plan("--cache-size", size)
        found = stats(saiplan, "--cache-size", size)
        assert found["bytes"] <= found["max_bytes"]
    assert found["bytes"] > 0


def test_another_version_is_replaced(plan, cache_home):
    first = plan()
    (current,) = (cache_home / "saiplan").iterdir()
    current.rename(current.with_name("saiplan-cache-v999"))
    assert plan() == first and list((cache_home / "saiplan").iterdir()) == [current]


@pytest.mark.parametrize("harm", ["flip", "halve", "empty", "swap", "delete"])
def test_damage_costs_only_time(plan, cache_home, harm):
    plan()
    files = entries(cache_home)
    contents = [file.read_bytes() for file in files]
    for n, (file, content) in enumerate(zip(files, contents, strict=True)):
        half = len(content) // 2
        if harm == "delete":
            file.unlink()
        elif harm == "flip" and content:
            file.write_bytes(content[:half] + bytes([content[half] ^ 1]) + content[half + 1 :])
        else:
            file.write_bytes({"halve": content[:half], "swap": contents[n - 1]}.get(harm, b""))
    assert plan()
    assert plan() == {}


def test_deleting_the_cache_under_a_server(saiplan, sidecar, cache_home):
    with saiplan.serve("--allow", sidecar.source()) as server, closing(Api(server.address)) as api:
        for where in ("age > 60", "gender = 'female'", "city > 'M'"):
            assert (
                api.plan(sidecar.source("s"), where).totals.planned.partitions
                == (saiplan.plan(PEOPLE, where=where)["totals"]["planned"]["partitions"])
            )
            shutil.rmtree(cache_home / "saiplan", ignore_errors=True)


@pytest.mark.parametrize("limit", [0, 5000])
def test_a_disk_that_takes_no_more_costs_only_time(binary, sidecar, plan, expected, limit):
    command = ["prlimit", f"--fsize={limit}", binary, "plan", sidecar.source("s")]
    output = subprocess.check_output([*command, "--where", FILTER, "--format", "json"])
    assert layout(json.loads(output)) == expected
    sidecar.downloads()
    plan()


def test_a_cache_that_cannot_be_made_costs_only_time(saiplan, plan, tmp_path):
    (tmp_path / "file").touch()
    nowhere = ["--cache-dir", tmp_path / "file" / "cache"]
    plan(*nowhere)
    assert "warning: nothing can be cached" in saiplan.run("plan", PEOPLE, *nowhere).stderr
    for command in (["warm", PEOPLE], ["cache", "stats"]):
        assert saiplan.run(*command, *nowhere).returncode == rpc.FAILED_PRECONDITION


@pytest.mark.parametrize("rounds", [6, pytest.param(200, marks=pytest.mark.long)])
def test_kill_9(saiplan, binary, sidecar, cache_home, rounds):
    """Kills fall by turns among the downloads, and among the writes that follow them."""
    generator, people, source = random.Random(rounds), load("people"), sidecar.source("s")
    killed = 0
    for number in range(rounds):
        age = generator.randrange(20, 80)
        where = f"age = {age} AND gender = 'female'"
        if number % 4 < 2:
            saiplan.output("cache", "clear")
        else:
            for file in entries(cache_home):
                if file.parent.name == "files" and generator.random() < 0.5:
                    file.unlink()
        due, left = threading.Event(), [generator.randint(5, 30)]

        def count(request, due=due, left=left, late=number % 2):
            left[0] -= 1
            if "people_gender+Terms" in request.path if late else left[0] <= 0:
                due.set()
            return "stall" if due.is_set() and not late else None

        sidecar.fault = count
        command = [binary, "plan", source, "--where", where]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while not due.wait(0.001) and process.poll() is None:
                pass
            time.sleep(generator.random() * 0.02 * (number % 2))
            process.kill()
        killed += process.returncode == -9
        sidecar.fault = lambda _: None
        plan = saiplan.plan(source, where=where)
        assert plan["fallbacks"] == []
        clean = saiplan.plan(PEOPLE, "--cache-dir", os.devnull, where=where)
        assert layout(plan) == layout(clean)
        assert saiplan.scan(source, where=where) == as_json(people.rows, age=age, gender="female")
    print(f"{killed} of {rounds} commands were still running when killed")
    assert killed > 0


@pytest.mark.parametrize(
    "name, where",
    [
        ("people_da", ""),
        ("people_da", "age = 33"),
        ("people_oa", "email = 'nobody' OR age = 33"),
        ("wide_da", ""),
        ("ttls_da", "a = 3"),
    ],
)
def test_no_format_downloads_anything_twice(saiplan, tmp_path, name, where):
    with Sidecar(tmp_path, [SidecarNode(HOST, load(name).folder)]) as sidecar:
        for is_first in (True, False):
            saiplan.plan(sidecar.source(), where=where)
            assert bool(files_of(sidecar.downloads())) == is_first
