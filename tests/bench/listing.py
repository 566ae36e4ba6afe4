"""Times `saiplan ls` of a data directory with many tables and snapshots, beside `find`."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.tables import ROOT
from harness.command import BINARY
from oracle.truth import iso_time, load

_FIXTURE = "view_da_base"  # A plain table of three SSTables.
_TABLES_PER_KEYSPACE = 50
_TARGET_SECONDS = 2


def lay_out(tables: int, snapshots: int) -> Path:
    """As on a node, a snapshot has a manifest of its own, and hard links to its table's files."""
    data = ROOT / f"listing-{tables}x{snapshots}"
    if data.exists():
        return data
    unfinished = data.with_suffix(".part")
    shutil.rmtree(unfinished, ignore_errors=True)
    truth = load(_FIXTURE)
    manifest = json.loads((truth.folder / "manifest.json").read_text())
    names = [file.name for file in truth.folder.iterdir() if file.name != "manifest.json"]
    for n in range(tables):
        live = unfinished / f"keyspace{n // _TABLES_PER_KEYSPACE}" / f"table{n}-{n:032x}"
        shutil.copytree(truth.folder, live, ignore=shutil.ignore_patterns("manifest.json"))
        for day in range(snapshots):
            snapshot = live / "snapshots" / f"day{day}"
            snapshot.mkdir(parents=True)
            for name in names:
                os.link(f"{live}/{name}", f"{snapshot}/{name}")
            created = {"created_at": iso_time(truth.now + 86400 * day)}
            (snapshot / "manifest.json").write_text(json.dumps(manifest | created))
        (live / "schema.cql").unlink()
    return unfinished.rename(data)


def measure(name: str, command: list[str], runs: int) -> bytes:
    """Prints the medians after a run that warms the kernel's caches, and gives the output."""
    seconds, busy = [], []
    for _ in range(runs + 1):
        start, before = time.perf_counter(), os.times()
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        seconds.append(time.perf_counter() - start)
        after = os.times()
        used = after.children_user - before.children_user
        busy.append(used + after.children_system - before.children_system)
    medians = "".join(f"{statistics.median(each[1:]):12.2f}" for each in (seconds, busy))
    print(f"{name:<24}{medians}", flush=True)
    return output


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.listing", description=__doc__)
    parser.add_argument("--tables", type=int, default=2000)
    parser.add_argument("--snapshots", type=int, default=30, help="of each table")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    data = str(lay_out(arguments.tables, arguments.snapshots))

    ls = [str(BINARY), "ls", data]
    print(f"{'':<24}{'seconds':>12}{'of CPU':>12}  (target {_TARGET_SECONDS} seconds)")
    output = measure("ls --format json", [*ls, "--format", "json"], arguments.runs)
    others = {
        "ls ?snapshot=latest": [str(BINARY), "ls", f"{data}?snapshot=latest"],
        "find, of the sizes": ["find", data, "-name", "*-Data.db", "-printf", "%s\n"],
    }
    for name, command in others.items():
        measure(name, command, arguments.runs)
    print(f"{os.cpu_count()} cores, at a load of {os.getloadavg()[0]:.1f}")

    complete = sum(s["complete"] for t in json.loads(output)["tables"] for s in t["snapshots"])
    if complete != arguments.tables * arguments.snapshots:
        print(f"saiplan listed only {complete} complete snapshots", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
