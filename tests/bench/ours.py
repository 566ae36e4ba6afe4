"""Times saiplan."""

import json
import subprocess
import time
from pathlib import Path

from pyarrow import dataset

from bench.peers import Timing, on_one_core
from bench.tables import BenchTable
from harness.command import BINARY, Saiplan
from harness.replicas import token_map

_TIMER = BINARY.with_name("saiplan_bench")
_MEMORY = 8 << 30  # As Cassandra's heap.


def run_timer(work: str, filters: list[str], **flags: object) -> list[Timing]:
    """See timer.cc."""
    flags |= {"work": work, "memory": _MEMORY}
    command = [str(_TIMER), *(f"--{name}={value}" for name, value in flags.items()), *filters]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


class Ours:
    def __init__(self, table: BenchTable, scratch: Path) -> None:
        self._table = table
        self._scratch = scratch

    def _token_map(self) -> str:
        sources = self._table.sources
        return token_map(sources) if len(sources) > 1 else ""

    def time(self, work: str, filters: list[str], **flags: object) -> list[Timing]:
        sources = ",".join(map(str, self._table.sources))
        flags |= {"sources": sources, "token_map": self._token_map(), "scratch": self._scratch}
        return run_timer(work, filters, **flags)

    def served_plans(self, filters: list[str]) -> list[Timing]:
        cache = ["--cache-dir", self._scratch / "served", "--memory", _MEMORY]
        ring = self._scratch / "token-map.json"
        ring.write_text(self._token_map())
        replicas = ["--token-map", ring, "--consistency", "ALL"] if self._token_map() else []
        Saiplan().output("warm", *self._table.sources, *replicas, *cache)
        with Saiplan().serve("--allow", self._table.folder, *cache) as server:
            return self.time("served_plan", filters, server=server.address, runs=5)

    def parquet_export(self) -> Timing:
        """The whole command on one core, with its start-up and an empty cache."""
        runs = []
        for run in range(3):
            output = self._scratch / f"parquet{run}"
            command = [
                BINARY,
                "scan",
                self._table.folder,
                "--format",
                "parquet",
                "--output",
                output,
            ]
            start = time.perf_counter()
            on_one_core([*command, "--cache-dir", self._scratch / f"export{run}"])
            runs.append(time.perf_counter() - start)
        return {"runs": runs, "rows": dataset.dataset(output).count_rows()}
