"""Times saiplan.local() as the wheel has it: its start, and a full scan beside the command's."""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from zipfile import ZipFile

import pyarrow as pa

import saiplan
from bench.tables import ROOT, SHAPES, BenchTable, write_missing


def cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(work: Callable[[], None]) -> dict[str, float]:
    start, cpu = time.perf_counter(), cpu_seconds()
    work()
    return {"seconds": time.perf_counter() - start, "CPU seconds": cpu_seconds() - cpu}


def unpack(wheel: Path, folder: Path) -> Path:
    """Returns the command."""
    with ZipFile(wheel) as archive:
        archive.extractall(folder)
    for program in (folder / "saiplan_engine" / "bin").iterdir():
        program.chmod(0o755)
    return folder / "saiplan_engine" / "bin" / "saiplan"


def start_up(program: Path) -> float:
    start = time.perf_counter()
    with saiplan.local(program=program):
        return time.perf_counter() - start


def full_scans(program: Path, table: BenchTable, runs: int) -> dict[str, float]:
    """Each way starts its own process, and takes every row and column as Arrow, in order."""

    def through_local() -> None:
        with saiplan.local(program=program) as client:
            rows = sum(batch.num_rows for batch in client.scan(table.folder, progress=False))
        assert rows > 0

    def command() -> None:
        scan: list[str | Path] = [program, "scan", table.folder, "--format", "arrow"]
        subprocess.run(scan, check=True, stdout=subprocess.DEVNULL)

    def command_into_python() -> None:
        scan: list[str | Path] = [program, "scan", table.folder, "--format", "arrow"]
        with subprocess.Popen(scan, stdout=subprocess.PIPE) as process:
            assert sum(batch.num_rows for batch in pa.ipc.open_stream(process.stdout)) > 0

    ways = {
        "local()": through_local,
        "the command, to /dev/null": command,
        "the command, piped into PyArrow": command_into_python,
    }
    _, *rounds = [{name: measure(way) for name, way in ways.items()} for _ in range(1 + runs)]
    return {
        f"{name}: {unit}": median(each[name][unit] for each in rounds)
        for unit in ("seconds", "CPU seconds")
        for name in ways
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel", type=Path, required=True)
    parser.add_argument("--table", choices=SHAPES, default="narrow_big")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--output", type=Path, default=Path("build/bench/local.json"))
    arguments = parser.parse_args()
    table = BenchTable(ROOT.resolve(), arguments.table, 1)
    write_missing([table])

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        program = unpack(arguments.wheel, Path(scratch, "wheel"))
        figures = {
            "wheel: MB": arguments.wheel.stat().st_size / 1e6,
            "start: seconds": median(start_up(program) for _ in range(3 * arguments.runs)),
            **full_scans(program, table, arguments.runs),
        }
    for name, figure in figures.items():
        print(f"{name:>48} {figure:8.3f}")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
