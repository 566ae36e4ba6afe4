"""Times saiplan beside Cassandra's own classes and cqlite."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from bench import peers, report, stopping, width
from bench.ours import Ours
from bench.tables import (
    ROOT,
    SHAPES,
    USUAL,
    BenchTable,
    cassandra,
    filter_text,
    filters,
    write_missing,
)
from oracle.truth import snapshot_time

MEASURES = ("plan", "first", "scan", "filtered", "cores", "parquet", "width")
_PARQUET_SHAPES = ("small_narrow", "small_wide")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=SHAPES, default=list(USUAL))
    parser.add_argument("--measures", nargs="*", choices=[*MEASURES, "stopping"], default=MEASURES)
    parser.add_argument("--seed", type=int, default=1, help="of the tables and filters")
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    parser.add_argument(
        "--reuse-peers",
        action="store_true",
        help="for tuning: take the peers' times from an earlier run, if there was one",
    )
    parser.add_argument("--no-peers", action="store_true", help="time saiplan alone")
    return parser.parse_args()


def time_peers(
    tables: list[BenchTable], measures: list[str], reuse: bool
) -> dict[str, report.Results]:
    def saved(table: BenchTable) -> Path:
        return table.root / f"{table.name}.peers.json"

    def keep(table: BenchTable, series: str, timings: list[peers.Timing]) -> None:
        found[table.name][series] = [timing | {"is_peer": True} for timing in timings]
        earlier = json.loads(saved(table).read_text()) if saved(table).exists() else {}
        saved(table).write_text(json.dumps(earlier | found[table.name]))

    def lacking(series: str, *needed_for: str) -> list[BenchTable]:
        if not set(needed_for) & set(measures):
            return []
        is_export = series == "cqlite_export"
        fitting = [t for t in tables if (t.shape_name in _PARQUET_SHAPES) == is_export]
        return [table for table in fitting if series not in found[table.name]]

    found = {
        table.name: json.loads(saved(table).read_text()) if reuse and saved(table).exists() else {}
        for table in tables
    }
    plans, scans = lacking("cassandra_plan", "plan", "first"), lacking("cassandra_scan", "scan")
    if plans or scans:
        with cassandra(tables[0].root) as node:
            for table in dict.fromkeys(plans + scans):
                print(f"timing Cassandra on {table.name}", flush=True)
                table.load(node)
                if table in plans:
                    timings = peers.cassandra_plans(node, table, filters(table.seed))
                    keep(table, "cassandra_plan", timings)
                if table in scans:
                    now = snapshot_time(table.sources[0])
                    keep(table, "cassandra_scan", [peers.cassandra_scan(node, table.name, now)])
    for table in lacking("cqlite_export", "parquet"):
        with tempfile.TemporaryDirectory(dir=table.root) as scratch:
            keep(table, "cqlite_export", [peers.cqlite_export(table, Path(scratch))])
    return found


def time_ours(table: BenchTable, measures: list[str], scratch: Path) -> report.Results:
    ours = Ours(table, scratch)
    if table.shape_name in _PARQUET_SHAPES:
        return {"parquet_export": [ours.parquet_export()]} if "parquet" in measures else {}
    texts = [filter_text(tests) for tests in filters(table.seed)]
    results: report.Results = {"filters": texts}
    if "plan" in measures:
        results["served_plan"] = ours.served_plans(texts)
    if "first" in measures:
        results["first_plan"] = ours.time("first_plan", texts, threads=os.cpu_count(), seconds=0)
    if "scan" in measures or "cores" in measures:
        results["full_scan"] = ours.time("scan", [""])
    if "cores" in measures:
        results["full_scan_2_threads"] = ours.time("scan", [""], threads=2)
        results["plan_1_thread"] = ours.time("plan", texts, seconds=0.1)
        results["plan_2_threads"] = ours.time("plan", texts, seconds=0.1, threads=2)
    if "filtered" in measures:
        results["filtered_scan"] = ours.time("scan", texts)
        results["unpruned_scan"] = ours.time("unpruned_scan", texts)
    counted = results.get("filtered_scan") or ours.time("scan", texts, runs=1, seconds=0, threads=2)
    return results | {"shares": [timing["rows"] / table.shape.rows for timing in counted]}


def main() -> int:
    arguments = parse_arguments()
    root = ROOT.resolve()
    shapes = [*arguments.tables, *(_PARQUET_SHAPES if "parquet" in arguments.measures else ())]
    tables = [BenchTable(root, shape, arguments.seed) for shape in dict.fromkeys(shapes)]
    write_missing(tables)
    if not arguments.measures:
        return 0

    results = time_peers(
        tables, [] if arguments.no_peers else arguments.measures, arguments.reuse_peers
    )
    for table in tables:
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            results[table.name] |= time_ours(table, arguments.measures, Path(scratch))
            report.print_table(table.name, results[table.name])
            if "width" in arguments.measures and table is tables[0]:
                results[table.name]["features"] = width.time_features(table, Path(scratch))
                report.print_features(table.name, results[table.name]["features"])
            if "stopping" in arguments.measures:
                results[table.name]["stopping"] = stopping.time_stopping(table, Path(scratch))
                report.print_stopping(table.name, results[table.name]["stopping"])
        if table.shape_name in arguments.tables[1:] and table.shape_name not in USUAL:
            first = tables[0].name
            report.print_growth(table.name, results[table.name], first, results[first])

    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "results.json").write_text(json.dumps(results, indent=1))
    (arguments.output / "planning.svg").write_text(report.plot(results))
    print(f"\nwrote results.json and planning.svg in {arguments.output}")
    faults = [f"{name}: {text}" for name in results for text in report.disagreements(results[name])]
    for fault in faults:
        print(f"the two sides disagree: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
