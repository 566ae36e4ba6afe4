"""Times saiplan on S3 and Sidecar over a slow link, beside curl, and on a cold disk.

The targets are those for 30 ms a request, at every latency. The exit code is 1 if one is missed.
"""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.tables import ROOT, SHAPES, USUAL, BenchTable, write_missing
from sources.bench.places import STORES, Place, serve
from sources.bench.readers import ENGINES, Readers
from sources.bench.report import Report
from sources.bench.rows import DISK_COLUMNS, Choice, RemoteRows, Speed, measure_disk
from sources.link import REQUEST_RATE, Link

_THIN_RATE = 20e6


@dataclass(frozen=True)
class Scenario:
    table: str
    store: str
    speeds: list[Speed]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench-sources", description=__doc__)
    add = parser.add_argument
    add(
        "--tables",
        nargs="+",
        choices=[name for name, shape in SHAPES.items() if shape.replicas == 1],
        default=["narrow_big", "orders_big"],
        metavar="TABLE",
        help=f"{', '.join(USUAL)}, flushes_500, or another of bench/tables.py",
    )
    add(
        "--stores",
        nargs="+",
        choices=STORES,
        default=["s3", "sidecar", "disk"],
        help="replicas is three nodes in S3, read at LOCAL_QUORUM",
    )
    add("--latencies", nargs="+", type=float, default=[30], metavar="MS")
    add("--total-rate", type=float, default=math.inf, metavar="MB/S", help="of all connections")
    add("--request-rate", type=float, default=REQUEST_RATE, help="a second; more get 503")
    add(
        "--all",
        action="store_true",
        help="in place of --tables, --stores, --latencies and --total-rate: each usual table, then "
        "2 and 100 ms, 20 MB/s, 500 SSTables and three replicas",
    )
    add("--engines", nargs="+", choices=ENGINES, default=[], help="read through these too")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="the rows with one in their name")
    add("--runs", type=int, default=3, help="of each row, which shows the median one")
    add("--seed", type=int, default=1, help="of the tables and filters")
    return parser.parse_args()


def scenarios(given: argparse.Namespace) -> list[Scenario]:
    if not given.all:
        rates = (given.total_rate * 1e6, given.request_rate)
        speeds = [Speed(latency / 1000, *rates) for latency in given.latencies]
        return [Scenario(table, store, speeds) for table in given.tables for store in given.stores]
    usual = Speed(0.03, math.inf, given.request_rate)
    others = [replace(usual, latency=0.002), replace(usual, latency=0.1)]
    others.append(replace(usual, total_rate=_THIN_RATE))
    return [
        *(
            Scenario(table, store, [usual])
            for table in USUAL
            for store in ("s3", "sidecar", "disk")
        ),
        *(Scenario("narrow_big", store, others) for store in ("s3", "sidecar")),
        *(Scenario("flushes_500", store, [usual]) for store in ("s3", "sidecar")),
        Scenario("narrow_big", "replicas", [usual]),
    ]


@contextmanager
def opened(store: str, link: Link, table: BenchTable) -> Iterator[tuple[Place, Readers]]:
    write_missing([table])
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory("", "sources-", table.root)))
        place = stack.enter_context(serve(store, table, link, scratch / "store"))
        yield place, Readers(place, scratch, stack)


def main() -> int:
    given = parse_arguments()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    choice = Choice(given.only, given.runs, ["flight", "python", *given.engines])
    report = Report()
    for scenario in scenarios(given):
        table, link = BenchTable(ROOT.resolve(), scenario.table, given.seed), Link()
        open_table = partial(opened, scenario.store, link)
        with open_table(table) as (place, readers):
            size = f"{place.sstables} SSTables, {place.data_bytes / 1e6:.0f} MB of Data.db"
            title = f"{table.name} ({size}), {scenario.store}"
            if scenario.store == "disk":
                report.begin(title, DISK_COLUMNS)
                measure_disk(choice, report, place, readers)
                continue
            rows = RemoteRows(choice, report, link, place, readers)
            for speed in scenario.speeds:
                report.begin(f"{title}, {speed}", rows.COLUMNS)
                rows.measure(speed, open_table)
    report.finish()
    return 1 if report.misses else 0


if __name__ == "__main__":
    sys.exit(main())
