"""Times Spark through saiplan beside the Spark Cassandra Connector, each client's full read, and
Spark with no server beside Spark through one.

With --reader it instead reads what `make bench-sources` asks for, which that benchmark times.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from threading import Timer
from typing import Any

from pyarrow import flight

import saiplan
from bench.tables import ROOT, SHAPES, USER_TYPES, BenchTable, filter_text, filters, write_missing
from harness import rpc
from harness.command import Saiplan
from oracle.node import Node, free_ports
from oracle.truth import Column, Table
from sources import stores
from support import processes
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


@dataclass(frozen=True)
class Read:
    server: str
    sources: list[str]
    where: str = ""
    token_map_file: str | None = None

    @property
    def options(self) -> dict[str, object]:
        """For Spark and Flink."""
        ring = {"token_map_file": self.token_map_file} if self.token_map_file else {}
        sources = ",".join(self.sources)
        return {"server": self.server, "sources": sources, "bypass_result_cache": True, **ring}

    @property
    def token_map(self) -> str:
        return Path(self.token_map_file).read_text() if self.token_map_file else ""


Reader = Callable[[Read], int]  # Gives the number of rows, having received every column.


def with_python(read: Read) -> int:
    with saiplan.connect(read.server) as client:
        batches = client.scan(
            read.sources, read.where, token_map=read.token_map, bypass_result_cache=True
        )
        return sum(batch.num_rows for batch in batches)


def count(frame: Any) -> int:
    """Has Spark make and count every column of every row."""
    return int(frame._jdf.queryExecution().toRdd().count())


@contextmanager
def spark_reader(version: str, home: Path) -> Iterator[Reader]:
    settings = {"spark.master": f"local[{CORES}]", "spark.driver.memory": "4g"}
    with spark_session(version, home, settings) as spark:
        yield lambda read: count(load(spark, read.options).where(read.where or "true"))


@contextmanager
def flink_reader(version: str, home: Path) -> Iterator[Reader]:
    tables: dict[str, Table] = {}

    def with_flink(read: Read) -> int:
        if read.sources[0] not in tables:
            with saiplan.connect(read.server) as client:
                found = client.describe(read.sources, token_map=read.token_map).columns
            columns = [Column(c.name, c.type, c.role, False) for c in found]
            tables[read.sources[0]] = Table("t", columns, USER_TYPES)
        table = tables[read.sources[0]]
        counts = ", ".join(f"COUNT(`{name}`)" for name in table.names("regular"))
        select = f"SELECT COUNT(*), MAX(id), {counts} FROM t WHERE {read.where or 'TRUE'}"
        return int(cluster.sql(create_table("t", table, read.options), select)[0][0])

    with Flink(version, home, jvm_options=()) as cluster:
        yield with_flink


def answer_reads(reader: Reader) -> None:
    """Takes a Read on each line of the standard input, and answers as oracle.jvm.call expects."""
    for line in sys.stdin:
        print(json.dumps({"result": reader(Read(**json.loads(line)))}), flush=True)


def cpu_seconds(pid: int) -> float:
    """Of a process and its living descendants."""
    process = Path(f"/proc/{pid}")
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    own = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return own + sum(map(cpu_seconds, processes.children(pid)))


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


def compare_without_server(
    version: str, table: BenchTable, scratch: Path
) -> dict[str, dict[str, Timing]]:
    """Two executor processes read a bucket, by their own engines and through a server, in turns."""
    home, cores = scratch / "cluster", max(1, CORES // 2)
    home.mkdir()
    settings = {
        "spark.master": f"local-cluster[2,{cores},4096]",
        "spark.executor.memory": "4g",
        "spark.executor.cores": cores,
        "spark.cores.max": 2 * cores,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
    }
    with stores.seaweedfs(home) as s3:
        source = s3.upload(table.folder, table.name, in_parts=True)
        os.environ.update(s3.environment, XDG_CACHE_HOME=str(home))
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{s3.port}"  # Past the slow proxy.
        flags = ("--allow", source, "--cache-dir", home / "served", "--threads", CORES)
        with Saiplan().serve(*flags) as server, spark_session(version, home, settings) as spark:
            common = {"source": source, "bypass_result_cache": True}
            ways = {"no server": common, "a server": common | {"server": server.address}}

            def run(way: str, where: str) -> int:
                return count(load(spark, ways[way]).where(where))

            results: dict[str, dict[str, Timing]] = {}
            for where in ("true", *(filter_text(filters(table.seed)[n]) for n in _FILTERS)):
                rounds = [{w: measure(partial(run, w, where), 2) for w in ways} for _ in range(4)]
                print(f"\nTwo executors, from a bucket: {where}")
                timings = results[f"bucket: {where}"] = {}
                for way in ways:  # The first round warms up.
                    timings[way] = sorted((r[way] for r in rounds[1:]), key=lambda t: t.seconds)[1]
                    print(f"{way:>14}{timings[way]}{timings[way].rows:10} rows", flush=True)
            return results


def read_whole(version: str, table: BenchTable, server: str, scratch: Path) -> dict[str, Timing]:
    """Each gives the number of rows, having received every column."""
    raw = flight.connect(f"grpc://{server}")

    def read_split(ticket: flight.Ticket) -> int:
        return sum(chunk.data.num_rows for chunk in raw.do_get(ticket))

    def with_flight() -> int:
        with ThreadPoolExecutor(CORES) as threads:
            return sum(threads.map(read_split, rpc.tickets(raw, sources=[table.folder])))

    read = Read(server, [str(table.folder)])
    with_flight()
    timings = {"raw Flight": measure(with_flight), "Python": measure(partial(with_python, read))}
    (scratch / "flink").mkdir()
    with flink_reader(version, scratch / "flink") as with_flink:
        with_flink(read)
        timings["Flink SQL"] = measure(partial(with_flink, read))
    print("\nEvery row and column")
    for way, timing in timings.items():
        print(f"{way:>14}{timing}{timing.rows:10} rows")
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spark", help="the release, as fetched by make")
    parser.add_argument("--flink", help="the release, as fetched by make")
    parser.add_argument("--table", choices=SHAPES, default="narrow_big")
    parser.add_argument("--seed", type=int, default=1, help="of the table and filters")
    parser.add_argument(
        "--measures", nargs="+", choices=("spark", "full", "workers"), default=("spark", "full")
    )
    parser.add_argument("--output", type=Path, default=Path("build/bench/clients.json"))
    parser.add_argument("--reader", choices=("python", "spark", "flink"))
    arguments = parser.parse_args()
    for engine in [arguments.reader] if arguments.reader else ["spark", "flink"]:
        if engine != "python" and not getattr(arguments, engine):
            parser.error(f"--{engine} is required")
    if {"spark", "workers"} <= set(arguments.measures):
        parser.error("`spark` and `workers` each need a process to themselves")
    if arguments.reader == "python":
        answer_reads(with_python)
        return 0
    if arguments.reader:
        start = {"spark": spark_reader, "flink": flink_reader}[arguments.reader]
        with (
            tempfile.TemporaryDirectory() as home,
            start(getattr(arguments, arguments.reader), Path(home)) as reader,
        ):
            answer_reads(reader)
        return 0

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
        if "workers" in arguments.measures:
            results |= compare_without_server(arguments.spark, table, Path(folder))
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
