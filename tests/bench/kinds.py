"""Times full scans of other releases' tables and of other kinds, beside the release's scanners."""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import peers, report
from bench.ours import run_timer
from bench.tables import FULL_JVM, ROOT
from oracle.jvm import NEWEST, V3_11, V4_0, V6_0
from oracle.node import Format, Node

_SSTABLES = 4  # Of new rows. One more overwrites a tenth of them.
_ROWS_PER_PARTITION = 20
_TARGET = 4


@dataclass(frozen=True)
class Kind:
    release: str
    format: Format
    columns: str = "account int, status text, note text, score double"
    cells: str = "account = ?, status = ?, note = ?, score = ?"
    values: tuple[str, ...] = ("int", "word", "text", "double")  # See Fill.java.
    options: tuple[str, ...] = ()


KINDS = {
    "cassandra_3_11": Kind(V3_11, "me"),
    "zstd_dictionary": Kind(
        V6_0, "pa", options=("compression = {'class': 'ZstdDictionaryCompressor'}",)
    ),
    "counters": Kind(NEWEST, "nb", "n counter, m counter", "n = n + ?, m = m + ?", ("bigint",) * 2),
    "view": Kind(NEWEST, "nb"),
    "compact": Kind(V4_0, "nb", "note text", "note = ?", ("text",), ("COMPACT STORAGE",)),
}


def write(node: Node, name: str, rows: int) -> str:
    """Returns the name of the table to scan."""
    kind = KINDS[name]
    table = "scanned"
    written = "base" if name == "view" else table
    node.create_table(written, f"k int, c int, {kind.columns}, PRIMARY KEY (k, c)", *kind.options)
    if name == "view":
        present = "account IS NOT NULL AND k IS NOT NULL AND c IS NOT NULL"
        node.create_view(
            table, f"SELECT * FROM ks.base WHERE {present} PRIMARY KEY (account, k, c)"
        )

    def fill(first: int, step: int) -> None:
        node.call(
            "bench_fill",
            statement=f"UPDATE ks.{written} SET {kind.cells} WHERE k = ? AND c = ?",
            values=[*kind.values, "partition", "row"],
            rows_per_partition=_ROWS_PER_PARTITION,
            first=first,
            end=rows,
            step=step,
        )
        node.flush(table)

    for batch in range(_SSTABLES):
        fill(batch, _SSTABLES)
        if name == "zstd_dictionary" and batch == 0:
            node.train_dictionary(table)
            node.compact(table)  # So that this SSTable has the dictionary too.
    if name == "counters":
        node.count_as(2)
    fill(0, 10)
    return table


def measure(name: str, rows: int, scratch: Path) -> tuple[peers.Timing, peers.Timing]:
    """Cassandra's timing and saiplan's, each on one thread."""
    kind = KINDS[name]
    stock_row_indexes = (
        {"column_index_size_in_kb": 64}
        if kind.release in (V3_11, V4_0)
        else {"column_index_size": None}
    )
    settings = {"flush_compression": "table", **stock_row_indexes}
    with Node(
        scratch / "node", kind.release, kind.format, settings=settings, jvm_options=FULL_JVM
    ) as node:
        table = write(node, name, rows)
        snapshot = node.snapshot(table, scratch / "snapshot")
        # These tables are small, so the JIT needs more runs to warm.
        theirs = peers.cassandra_scan(node, table, node.advance(), runs=9)
    (ours,) = run_timer("scan", [""], sources=snapshot, scratch=scratch)
    return theirs, ours


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.kinds", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--rows", type=int, default=500_000)
    arguments = parser.parse_args()
    ROOT.mkdir(parents=True, exist_ok=True)
    print(f"{'table':<16}{'release':<12}{'rows':>10}{'Cassandra ms':>14}{'saiplan ms':>12}", end="")
    print(f"  ratio (target {_TARGET})", flush=True)
    agree = True
    for name in arguments.tables:
        with tempfile.TemporaryDirectory(dir=ROOT) as scratch:
            theirs, ours = measure(name, arguments.rows, Path(scratch).resolve())
        slow, fast = report.seconds(theirs), report.seconds(ours)
        times = f"{slow * 1e3:14.1f}{fast * 1e3:12.1f}{slow / fast:7.1f}"
        print(f"{name:<16}{KINDS[name].release:<12}{theirs['rows']:>10,}{times}", flush=True)
        if ours["rows"] != theirs["rows"]:
            print(f"the two sides disagree: saiplan read {ours['rows']} rows", file=sys.stderr)
            agree = False
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
