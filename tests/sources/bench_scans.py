"""Times scans of a benchmark table from a slow bucket, beside the disk and curl."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pyarrow import flight

from bench.tables import ROOT, BenchTable, filter_text, filters, write_missing
from harness import rpc
from harness.command import BINARY, Saiplan
from sources.bench import CONNECTIONS, seconds
from sources.slow_bucket import Link, slow_bucket
from sources.stores import BUCKET

CONNECTION_RATE = 90e6
CURL_PIECE = 6 << 20


def curl(table: BenchTable, url: str) -> None:
    """Fetches each Data.db in pieces, as many at once as saiplan may."""
    command: list[object] = ["curl", "--parallel", "--parallel-immediate"]
    command += ["--parallel-max", CONNECTIONS, "--no-progress-meter"]
    for file in table.folder.glob("*-Data.db"):
        for start in range(0, file.stat().st_size, CURL_PIECE):
            command += ["-sSf", "--noproxy", "*", "-r", f"{start}-{start + CURL_PIECE - 1}"]
            command += [f"{url}/{file.name}", "--next"]
    seconds(command[:-1])


def scan(scratch: Path, options: list[str], source: str, is_first: bool = False) -> None:
    with tempfile.TemporaryDirectory(dir=scratch) as own:
        cache = Path(own) if is_first else scratch
        output = ["--output", Path(own, "out")] if "parquet" in options else []
        seconds([BINARY, "scan", source, "--cache-dir", cache / "cache", *options, *output])


def through_flight(address: str, source: str) -> None:
    """Reads one split after another."""
    with flight.connect(f"grpc://{address}") as client:
        for ticket in rpc.tickets(client, sources=[source]):
            for _ in client.do_get(ticket):
                pass


def measure(link: Link, runs: int, work: Callable[[], None]) -> str:
    """The median time, with the requests and bytes that the bucket saw in the last run."""
    times = []
    for _ in range(runs):
        link.requests, start = [], time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    megabytes = sum(size for _, size in link.requests) / 1e6
    seen = f", {len(link.requests)} requests, {megabytes:.1f} MB" if link.requests else ""
    return f"{statistics.median(times):.2f} s{seen}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default="narrow_big")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--latency", type=float, default=30, help="in milliseconds")
    parser.add_argument("--total-rate", type=float, default=float("inf"), help="in MB a second")
    parser.add_argument("--only", default="", help="the rows whose names have this text")
    given = parser.parse_args()
    table = BenchTable(ROOT.resolve(), given.table, given.seed)
    write_missing([table])
    local, remote = str(table.folder), f"s3://{BUCKET}/{table.name}"
    where = [["--format", "arrow", "--where", filter_text(each)] for each in filters(given.seed)]
    link = Link()
    with tempfile.TemporaryDirectory() as folder, slow_bucket(table.root, link) as s3:
        os.environ.update(s3.environment)
        command = partial(scan, Path(folder))
        cache = ["--cache-dir", Path(folder, "cache")]
        for source in (local, remote):
            Saiplan().output("warm", source, *cache)
        with Saiplan().serve("--allow", local, "--allow", remote, *cache) as server:
            key = ["--format", "json", "--where", "id = 1234"]
            rows: dict[str, Callable[[str], None]] = {
                **{
                    f"all rows as {format}": partial(command, ["--format", format])
                    for format in ("arrow", "json", "parquet")
                },
                "all rows through Flight": partial(through_flight, server.address),
                "0.5% of rows": partial(command, where[4]),
                "0.1% of rows": partial(command, where[3]),
                "0.001% of rows": partial(command, where[0]),
                "one key, empty cache": partial(command, key, is_first=True),
            }
            slow = (given.latency / 1000, CONNECTION_RATE, given.total_rate * 1e6)
            print("| work | disk | no delay | slow link |")
            for name, work in rows.items():
                if given.only not in name:
                    continue
                cells = [measure(link, given.runs, partial(work, local))]
                for speeds in [(0.0, float("inf"), float("inf")), slow]:
                    link.latency, link.connection_rate, link.total_rate = speeds
                    cells.append(measure(link, given.runs, partial(work, remote)))
                print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if not given.only:
            url = f"http://127.0.0.1:{s3.port}/{BUCKET}/{table.name}"
            print(f"| curl | | | {measure(link, given.runs, partial(curl, table, url))} |")


if __name__ == "__main__":
    main()
