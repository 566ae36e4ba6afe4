"""Times Spark through saiplan beside the Spark Cassandra Connector, and each client's full read."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from threading import Timer
from typing import Any

from pyarrow import flight

import saiplan
from bench.tables import ROOT, SHAPES, BenchTable, filter_text, filters, write_missing
from harness import rpc
from harness.command import Saiplan
from oracle.node import Node, free_ports
from support.flink import Flink, create_table
from support.paths import DOWNLOADS
from support.spark import load, spark_jar, spark_session

CORES = len(os.sched_getaffinity(0))
_FILTERS = (3, 5, 9)  # Of bench.tables.filters: 0.1%, 1% and 35% of rows.
_SECONDS_PER_MEASURE = 5
_LONGEST_RUN_SECONDS = 60
_WARM_UP_SECONDS = 30  # For the compilers of Spark's and Cassandra's JVMs.


@dataclass(frozen=True)
class Timing:
    seconds: float  # The median run.
    cpu_seconds: float  # A run's mean, over all the benchmark's processes.
    rows: int | None  # None if the run was stopped.

    def __str__(self) -> str:
        return f"{self.seconds:8.3f} s ({self.cpu_seconds:6.2f} CPU)"


def cpu_seconds(pid: int) -> float:
    """Of a process and its living descendants."""
    process = Path(f"/proc/{pid}")
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    children = (process / f"task/{pid}/children").read_text().split()
    own = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


def measure(work: Callable[[], int | None], seconds: float = _SECONDS_PER_MEASURE) -> Timing:
    runs: list[float] = []
    cpu = cpu_seconds(os.getpid())
    while sum(runs) < seconds:
        start = time.perf_counter()
        rows = work()
        runs.append(time.perf_counter() - start)
    return Timing(median(runs), (cpu_seconds(os.getpid()) - cpu) / len(runs), rows)


class LiveNode(Node):
    def __init__(self, table: BenchTable, home: Path, port: int) -> None:
        settings: dict[str, object] = {
            "start_native_transport": True,
            "native_transport_port": port,
            "column_index_size": None,
        }
        timeouts = ("read_request", "range_request", "request", "native_transport")
        settings |= {f"{name}_timeout": "120s" for name in timeouts}
        options = ("-Xms4g", "-Xmx4g", "-XX:+UseParallelGC")
        super().__init__(home, format=table.shape.format, settings=settings, jvm_options=options)
        table.load(self)

    def create_index(self, table: str, target: str, **options: str) -> str:
        """The connector knows an SAI index only by this spelling of its class."""
        name = f"{table}_{target}"
        self.cql(
            f"CREATE CUSTOM INDEX {name} ON ks.{table} ({target}) USING 'StorageAttachedIndex'"
        )
        self.await_indexes(table)
        return name


def compare_in_spark(
    version: str, table: BenchTable, server: str, scratch: Path
) -> dict[str, dict[str, Timing]]:
    port = free_ports(1)[0]
    jars = [spark_jar(version), *DOWNLOADS.glob("connector/*.jar")]
    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.jars": ",".join(map(str, jars)),
        "spark.driver.memory": "4g",
        "spark.cassandra.connection.host": "127.0.0.1",
        "spark.cassandra.connection.port": port,
    }
    (scratch / "spark").mkdir()
    with (
        LiveNode(table, scratch / "node", port),
        spark_session(version, scratch / "spark", settings) as spark,
    ):
        ours = {"server": server, "source": table.folder, "bypass_result_cache": True}
        theirs = spark.read.format("org.apache.spark.sql.cassandra")
        ways: dict[str, Callable[[], Any]] = {
            "saiplan": partial(load, spark, ours),
            "no pushdown": partial(load, spark, ours | {"pushdown": False}),
            "connector": theirs.options(keyspace="ks", table=table.name).load,
        }

        def count(frame: Any) -> int:
            return int(frame._jdf.queryExecution().toRdd().count())

        def run(way: str, where: str) -> int | None:
            """Loads the table, and has Spark make and count every column of the matching rows."""
            limit = Timer(_LONGEST_RUN_SECONDS, spark.sparkContext.cancelAllJobs)
            limit.start()
            try:
                return count(ways[way]().where(where))
            except Exception as error:
                if way == "connector" and "cancelled" in str(error):
                    return None
                raise RuntimeError(f"{way} failed: {error}") from None  # While the JVM can tell.
            finally:
                limit.cancel()

        def checksum(way: str, where: str) -> int:
            return int(ways[way]().where(where).selectExpr("bit_xor(xxhash64(*))").first()[0])

        texts = [filter_text(filters(table.seed)[n]) for n in _FILTERS]
        assert len({checksum(way, texts[0]) for way in ways}) == 1, "the ways read different rows"
        for way in ("connector", "saiplan"):
            measure(partial(run, way, texts[0]), _WARM_UP_SECONDS)
        floor = partial(measure, lambda: count(spark.range(0, 4000, 1, CORES).where("id > 5")))
        floor()
        results = {"no source": {"Spark": floor()}}
        print(f"\nSpark's own job of {CORES} tasks, with no source{results['no source']['Spark']}")
        for where in texts:
            plan = ways["connector"]().where(where)._jdf.queryExecution().executedPlan().toString()
            assert "Filter (" not in plan, f"the connector does not push the filter down:\n{plan}"
            print(f"\nSpark: {where}")
            timings = results[where] = {}
            for way in ways:
                timing = timings[way] = measure(partial(run, way, where))
                ratio = timing.seconds / timings["saiplan"].seconds
                outcome = "stopped unfinished"
                if timing.rows is not None:
                    outcome = f"{timing.rows / table.shape.rows:.2%} of rows"
                print(f"{way:>14}{timing}{ratio:8.1f} times, {outcome}", flush=True)
        return results


def read_whole(version: str, table: BenchTable, server: str, scratch: Path) -> dict[str, Timing]:
    """Each gives the number of rows, having received every column."""
    raw = flight.connect(f"grpc://{server}")

    def read_split(ticket: flight.Ticket) -> int:
        return sum(chunk.data.num_rows for chunk in raw.do_get(ticket))

    def with_flight() -> int:
        with ThreadPoolExecutor(CORES) as threads:
            return sum(threads.map(read_split, rpc.tickets(raw, sources=[table.folder])))

    def with_python() -> int:
        with saiplan.connect(server) as client:
            return sum(batch.num_rows for batch in client.scan(table.folder))

    with_flight()
    timings = {"raw Flight": measure(with_flight), "Python": measure(with_python)}

    columns = "id BIGINT, account INT, age INT, city STRING, gender STRING, payload STRING"
    create = create_table(
        "t", f"{columns}, score DOUBLE", {"server": server, "source": table.folder}
    )
    counts = "COUNT(*), MAX(id), " + ", ".join(
        f"COUNT({c.name})"
        for c in saiplan.connect(server).describe(table.folder).columns
        if c.role == "regular"
    )
    (scratch / "flink").mkdir()
    with Flink(version, scratch / "flink", jvm_options=()) as cluster:

        def with_flink() -> int:
            return int(cluster.sql(create, f"SELECT {counts} FROM t")[0][0])

        with_flink()
        timings["Flink SQL"] = measure(with_flink)
    print("\nEvery row and column")
    for way, timing in timings.items():
        print(f"{way:>14}{timing}{timing.rows:10} rows")
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spark", required=True, help="the release, as fetched by make")
    parser.add_argument("--flink", required=True, help="the release, as fetched by make")
    parser.add_argument("--table", choices=SHAPES, default="narrow_big")
    parser.add_argument("--seed", type=int, default=1, help="of the table and filters")
    parser.add_argument(
        "--measures", nargs="+", choices=("spark", "full"), default=("spark", "full")
    )
    parser.add_argument("--output", type=Path, default=Path("build/bench/clients.json"))
    arguments = parser.parse_args()
    table = BenchTable(ROOT.resolve(), arguments.table, arguments.seed)
    write_missing([table])

    results: dict[str, dict[str, Timing]] = {}
    with (
        tempfile.TemporaryDirectory(prefix="clients-", dir=table.root) as folder,
        Saiplan().serve(
            "--allow", table.folder, "--cache-dir", f"{folder}/cache", "--threads", CORES
        ) as server,
    ):
        if "spark" in arguments.measures:
            results |= compare_in_spark(arguments.spark, table, server.address, Path(folder))
        if "full" in arguments.measures:
            results["full"] = read_whole(arguments.flink, table, server.address, Path(folder))

    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(results, default=vars, indent=1))
    faults = [
        name for name, ways in results.items() if len({t.rows for t in ways.values()} - {None}) > 1
    ]
    for name in faults:
        print(f"the ways disagree on {name}: {results[name]}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
