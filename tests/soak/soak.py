"""Many clients mix all kinds of requests against one small server, and check every answer."""

import argparse
import hashlib
import json
import os
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import pyarrow as pa
from pyarrow import flight

from bench.tables import ROOT, BenchTable, write_missing
from harness import rpc
from harness.api import Api
from harness.command import Saiplan, Server
from harness.plans import check_ranges, planned_tokens
from oracle.truth import FIXTURES, Truth, load
from sources.stores import BUCKET, S3, seaweedfs

MEBIBYTE = 1 << 20
MEMORY = 256 * MEBIBYTE
MEMORY_CAP = MEMORY * 5 // 4
BUCKET_TABLES = 24
# By how much the last third of the run may exceed the middle third.
MEMORY_SLACK = 64 * MEBIBYTE
FILES_SLACK = 32
LARGE_SHARE = 0.2

Large = tuple[
    str, dict[str, Any], str
]  # A method, a request, and the digest of its answer on an idle server.


@dataclass(frozen=True)
class Case:
    truth: Truth
    filter: str
    rows: pa.Table  # Cassandra's.
    tokens: set[int]

    def __str__(self) -> str:
        return f"{self.filter} on {self.truth.folder}"


def make_cases(seed: int) -> list[Case]:
    dice = random.Random(seed)
    cases = []
    tables = {"people": "age", "people_oa": "age", "people_da": "age"}
    tables |= {"wide_nb": "b", "wide_oa": "a", "wide_da": "vt"}
    for name, column in tables.items():
        truth = load(name)
        rows = [json.loads(row.json) for row in truth.rows]
        whole = pa.Table.from_pylist(rows)
        values = [row[column] for row in rows if row[column] is not None]
        for _ in range(30):
            low, high = sorted(dice.sample(values, 2))
            keep = [row[column] is not None and low <= row[column] <= high for row in rows]
            tokens = {row.token for row, kept in zip(truth.rows, keep, strict=True) if kept}
            where = f"{column} BETWEEN {low} AND {high}"
            cases.append(Case(truth, where, whole.filter(keep), tokens))
    return cases


def large_requests(large: Path, in_bucket: list[str]) -> list[tuple[str, dict[str, Any]]]:
    """For tables of the benchmark, whose rows Cassandra has not recorded."""
    dense = "age > 30 AND gender = 'female'"
    local = {"sources": [str(large)]}
    plans = [local | {"filter": f, "split_count": 64} for f in ("", "age > 80", dense, "age = 7")]
    plans += [{"sources": [url], "filter": f"{dense} AND account < 9000"} for url in in_bucket]
    plans += [local | {"filter": dense, "split_count": 20_000, "handles_only": True}]
    values = [{"column": "account"}, {"column": "score", "exact": True}]
    return [("Plan", plan | {"bypass_result_cache": True}) for plan in plans] + [
        ("ListValues", local | each) for each in values
    ]


def upload_tables(s3: S3, folder: Path, scratch: Path) -> list[str]:
    """Each copy's SSTables get other names, so that no two share anything in a cache."""
    urls = []
    for copy in range(BUCKET_TABLES):
        renamed = scratch / f"table{copy}"
        renamed.mkdir()
        (renamed / "schema.cql").symlink_to(folder / "schema.cql")
        for file in folder.glob("*.db"):
            (renamed / file.name.replace("-", f"-{copy + 1}0", 1)).symlink_to(file)
        urls.append(s3.upload(renamed, renamed.name))
    return urls


@contextmanager
def memory_cgroup(limit: int) -> Iterator[Path]:
    """A cgroup inside this process's own, whose members the kernel kills past `limit` bytes."""
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    mount, file = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    group = Path("/sys/fs/cgroup", mount, groups[mount].lstrip("/"), f"saiplan-soak-{os.getpid()}")
    group.mkdir()
    try:
        (group / file).write_text(str(limit))
        yield group
    finally:
        group.rmdir()


class Client:
    def __init__(self, address: str, seed: int) -> None:
        self.api = Api(address)
        self.dice = random.Random(seed)
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        self.flight = flight.connect(f"grpc://{address}", generic_options=own_connection)

    def run(self, cases: list[Case], large: list[Large], stop: threading.Event) -> Counter[str]:
        done: Counter[str] = Counter()
        try:
            while not stop.is_set():
                try:
                    done[self.act(cases, large)] += 1
                except (grpc.RpcError, pa.ArrowException) as error:
                    if "try again" not in str(error):
                        raise
                    done["refused as busy"] += 1
        finally:
            stop.set()
        return done

    def act(self, cases: list[Case], large: list[Large]) -> str:
        if large and self.dice.random() < LARGE_SHARE:
            method, request, answer = self.dice.choice(large)
            assert self.digest(method, request) == answer, f"another answer to {request}"
            return f"large {method}"
        actions: list[Callable[[Case], None]] = [self.plan, self.scan, self.cancel]
        [action] = self.dice.choices(actions, weights=[2, 2, 1])
        action(self.dice.choice(cases))
        return action.__name__

    def digest(self, method: str, request: dict[str, Any]) -> str:
        """Of all values, or of a whole plan and the rows of its first split."""
        digest = hashlib.sha1()
        if method == "ListValues":
            for message in self.api.raw_stream(method, **request):
                digest.update(message)
            return digest.hexdigest()
        splits = [m.split for m in self.api.stream("Plan", **request) if m.HasField("split")]
        ticket = flight.Ticket(splits[0].handle)
        for split in splits:
            # A first plan may cut the ring elsewhere between the same two candidates.
            split.ClearField("slice")
            split.ClearField("handle")
            digest.update(split.SerializeToString())
        for chunk in self.flight.do_get(ticket):
            for column in chunk.data.columns:
                digest.update(column.buffers()[-1])
        return digest.hexdigest()

    def request(self, case: Case) -> dict[str, Any]:
        return {
            "sources": [str(case.truth.folder)],
            "filter": case.filter,
            "split_count": self.dice.randint(1, 4),
            "bypass_result_cache": self.dice.random() < 0.5,
        }

    def plan(self, case: Case) -> None:
        splits = self.api.plan(case.truth.folder, **self.request(case)).splits
        lost = case.tokens - planned_tokens(splits, case.truth)
        assert not lost, f"the plan of {case} lost {lost}"
        check_ranges(splits, case.truth)

    def scan(self, case: Case) -> None:
        rows = rpc.read(self.flight, **self.request(case)).cast(case.rows.schema)
        assert rows.equals(case.rows), f"wrong rows for {case}"

    def cancel(self, case: Case) -> None:
        """Leaves a stream of some megabytes after its first batch."""
        read = {"columns": case.rows.column_names * 40, "batch_rows": 100}
        for ticket in rpc.tickets(self.flight, **self.request(case), read=read)[:1]:
            reader = self.flight.do_get(ticket)
            next(iter(reader), None)
            reader.cancel()


def status(server: Server, field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0])


def watch(server: Server, seconds: int, stop: threading.Event) -> list[tuple[int, int, int]]:
    """Resident bytes without mapped files, open files and threads, 20 times a second."""
    samples = []
    deadline = time.monotonic() + seconds
    try:
        while time.monotonic() < deadline and not stop.wait(0.05):
            files = len(os.listdir(f"/proc/{server.pid}/fd"))
            samples.append((status(server, "RssAnon") << 10, files, status(server, "Threads")))
            assert samples[-1][0] <= MEMORY_CAP, "the server passed its memory cap"
    finally:
        stop.set()
    return samples


def thirds(samples: Sequence[int]) -> list[int]:
    size = len(samples) // 3
    return [statistics.median_low(samples[i * size : (i + 1) * size]) for i in range(3)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-cgroup", action="store_true", help="only watch the memory cap")
    options = parser.parse_args()
    saiplan, cases, stop = Saiplan(), make_cases(options.seed), threading.Event()
    tables = [BenchTable(ROOT.resolve(), n, options.seed) for n in ("narrow_big", "small_narrow")]
    write_missing(tables)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = stack.enter_context(seaweedfs(scratch))
        s3.proxy_port = s3.port  # The proxy would compete with the clients for this process.
        os.environ.update(s3.environment)
        requests = large_requests(tables[0].folder, upload_tables(s3, tables[1].folder, scratch))
        settings = ["--memory", MEMORY, "--allow", FIXTURES, "--allow", tables[0].folder]
        settings += ["--allow", f"s3://{BUCKET}"]
        with saiplan.serve(*settings, "--cache-dir", scratch / "idle") as idle:
            alone = Client(idle.address, options.seed)
            large = [(method, each, alone.digest(method, each)) for method, each in requests]

        group = None if options.no_cgroup else stack.enter_context(memory_cgroup(MEMORY_CAP))
        server = stack.enter_context(
            saiplan.serve(*settings, "--cache-dir", scratch / "cache", cgroup=group)
        )
        pool = stack.enter_context(ThreadPoolExecutor(options.clients))
        clients = [Client(server.address, options.seed + i) for i in range(options.clients)]
        runs = [pool.submit(client.run, cases, large, stop) for client in clients]
        samples = watch(server, options.seconds, stop)
        done = sum((run.result() for run in runs), Counter[str]())
    memory, files, _ = map(thirds, zip(*samples, strict=True))
    peak, _, threads = map(max, zip(*samples, strict=True))
    print(f"{options.clients} clients, {options.seconds} s, none wrong: {dict(done)}")
    print(
        f"resident MiB by thirds: {[each // MEBIBYTE for each in memory]}, peak {peak // MEBIBYTE}"
    )
    print(f"open files by thirds: {files}; at most {threads} threads")
    is_flat = memory[2] <= memory[1] + MEMORY_SLACK and files[2] <= files[1] + FILES_SLACK
    print("flat" if is_flat else "NOT FLAT")
    return 0 if is_flat else 1


if __name__ == "__main__":
    sys.exit(main())
