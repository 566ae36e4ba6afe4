"""Times Cassandra's own classes and cqlite."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench.tables import BenchTable, Test
from oracle.node import Node
from oracle.truth import snapshot_time

# A filter's runs go on for this long, so only the slowest, which warm themselves, run once.
_SECONDS_PER_FILTER = 1.5
_MAX_RUNS = 200
_SCAN_RUNS = 3

Timing = dict[str, Any]  # The seconds of each of its `runs`, and what they counted.


def _plan(node: Node, table: BenchTable, tests: list[Test], ways: list[str]) -> Any:
    by_index = [(f"{table.name}_{column}", operator, value) for column, operator, value in tests]
    now = snapshot_time(table.sources[0])
    return node.call("bench_plan", table=table.name, tests=by_index, ways=ways, now=now)


def cassandra_plans(node: Node, table: BenchTable, filters: list[list[Test]]) -> list[Timing]:
    """The filters must go from selective to dense."""
    for tests in filters[:6]:
        _plan(node, table, tests, ["pass", "seeks"])  # Warms the JIT.
    timings = []
    for tests in filters:
        reply = _plan(node, table, tests, ["pass", "seeks"])
        way = "seeks" if "seeks" in reply else "pass"
        runs = [reply["search"] + reply[way]]
        while sum(runs) < _SECONDS_PER_FILTER and len(runs) < _MAX_RUNS:
            reply = _plan(node, table, tests, [way])
            runs.append(reply["search"] + reply[way])
        timings.append(reply | {"runs": runs, "way": way})
    return timings


def cassandra_scan(node: Node, table: str, now: int, runs: int = _SCAN_RUNS) -> Timing:
    replies = [node.call("bench_scan", table=table, now=now) for _ in range(runs)]
    return {"runs": [reply["seconds"] for reply in replies], "rows": replies[0]["rows"]}


def on_one_core(command: list[Any]) -> str:
    core = str(min(os.sched_getaffinity(0)))
    return subprocess.check_output(["taskset", "-c", core, *map(str, command)], text=True)


_CQLITE = """
import json, sys, time, cqlite
data, schema, query, output = sys.argv[1:]
start = time.perf_counter()
with cqlite.open(data, schema=schema) as database:
    rows = database.export_parquet(query, output)
print(json.dumps({"runs": [time.perf_counter() - start], "rows": rows}))
"""


def cqlite_export(table: BenchTable, scratch: Path) -> Timing:
    """cqlite wants a node's data directory, and a schema with no options or indexes."""
    data = scratch / "cqlite"
    live = data / "ks" / f"{table.name}-{'0' * 32}"
    live.mkdir(parents=True)
    for component in table.folder.glob("*-*-*-*"):
        if "-SAI+" not in component.name:
            os.link(component, live / component.name)
    schema = scratch / "cqlite.cql"
    text = (table.folder / "schema.cql").read_text()
    schema.write_text(re.sub(r"\) WITH .*", ");", text, flags=re.DOTALL))
    query = f"SELECT * FROM ks.{table.name}"
    command = [sys.executable, "-c", _CQLITE, data, schema, query, scratch / "cqlite.parquet"]
    timings = [json.loads(on_one_core(command)) for _ in range(2)]
    return {"runs": [timing["runs"][0] for timing in timings], "rows": timings[0]["rows"]}
