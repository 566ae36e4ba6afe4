"""Builds saiplan with small changes to its source, and runs the differential test on each build.

The test must fail for each broken soundness rule, and pass where only the thresholds differ.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from differential.releases import both_series
from differential.run import check, kept_scenarios, serving
from differential.scenario import Scenario

_ROOT = Path(__file__).resolve().parents[2]


class Edit(NamedTuple):
    file: str
    pattern: str
    replacement: str


def _before(file: str, text: str, inserted: str) -> Edit:
    return Edit(file, rf"(?={re.escape(text)})", inserted + "\n")


def _thresholds(**values: object) -> Edit:
    fields = ", ".join(f".{name} = {value}" for name, value in values.items())
    return Edit(
        "server/service.cc", r"(?<=\.has_background = long_lived)", f", .thresholds = {{{fields}}}"
    )


def _no_hits_on(test: str) -> Edit:
    return _before(
        "planner/index/lookup_results.cc",
        "if (outcome.ok() || IsInterruption(outcome))",
        f"if (absl::{test}(outcome)) return Edit(leaf, sstable) = {{}}, absl::OkStatus();",
    )


# As the command plans, which has no background to make them in.
_NO_LINKS = _thresholds(links_rows="false")

BROKEN: dict[str, Edit | list[Edit]] = {
    "1: AND within each SSTable": _before(
        "planner/match/candidates.cc",
        "RETURN_IF_ERROR(OpenRowKeys());",
        """if (out_.root.op == Condition::Op::kAnd && leaves_.size() == 2)
           for (size_t i : sstables_) {
             auto& first = const_cast<LookupResult&>(out_.results.At(leaves_[0], i)).rows;
             const auto& second = out_.results.At(leaves_[1], i).rows;
             if (first && second && !out_.results.HasWholeSSTables(leaves_[1]) &&
                 out_.query.leaves[leaves_[0]].is_by_row ==
                     out_.query.leaves[leaves_[1]].is_by_row)
               first = std::make_shared<const IdSet>(first->Intersect(*second));
           }""",
    ),
    "2: SSTables with no hit are not read": _before(
        "planner/splits/ranges.cc",
        "if (ranges.byte_ranges.empty()) continue;",
        """if (const Condition& root = candidates_.root; root.op == Condition::Op::kLeaf &&
               candidates_.query.leaves[root.leaf].index != nullptr) {
             const LookupResult& result = candidates_.results.At(root.leaf, ranges.sstable);
             if (!result.is_all && result.count == 0) continue;
           }""",
    ),
    "3: a missing index has no hits": _no_hits_on("IsNotFound"),
    "4: a leaf with no index has no hits": _before(
        "planner/query/query.cc",
        'return Everything(predicate, "no_index"',
        "return {Condition::Op::kNone};",
    ),
    "5: != is the complement of =": _before(
        "planner/index/lookup_results.cc",
        "result.count = result.matches.Count();",
        """if (const auto& sides = leaf.probe.ranges; sides.size() == 2) {
             const auto equal = result.index->Find({{*sides[0].high, sides[1].low}});
             const IdSet matched = *result.index->Decode(*equal);
             result.matches = {};
             for (uint32_t row = 0; row < result.index->row_count(); ++row)
               if (!matched.Contains(row)) result.matches.rows.push_back(row);
           }""",
    ),
    "6: values that an index omits are forgotten": Edit(
        "planner/index/lookup_results.cc", r"omission\.MayBeIn\(leaf\.probe\.ranges\)", "false"
    ),
    "7: a damaged index has no hits": _no_hits_on("IsDataLoss"),
    "8: an index is believed at any reference time": _before(
        "planner/index/sstable_index.cc",
        "const int64_t now = ",
        "reference_time = std::max(reference_time, *table_->snapshot().created_at);",
    ),
    "9: with no links, rows are matched by row id across SSTables": [
        _NO_LINKS,
        Edit(
            "planner/match/row_matcher.cc",
            r"cursor\.Find\(clustering_, other\.begin, other\.end\)",
            "std::optional<uint64_t>(row - piece.begin + other.begin)",
        ),
    ],
    "9: a row's other versions are not linked": Edit(
        "planner/match/row_links.cc", r"versions_\.size\(\) > 1", "false"
    ),
    "3: row ids that have drifted are believed": [
        _thresholds(small_table_bytes=0, one_read_bytes=0),
        Edit("planner/index/sstable_index.cc", r"is_cleared = evidence->Clears.*;", ""),
    ],
}

# Small tables then take the paths of large ones, with none of the checks that small ones get.
_AS_LARGE = {"small_table_bytes": 0, "one_read_bytes": 0}
_SMALL_SHARDS = _AS_LARGE | {"shard_entries": 8}
_SEEKS = {"least_sought_partitions": 0, "entries_per_seek": 0, "seeks_when_warm": "true"}
IN_A_BUCKET = "bucket, by pages"
SOUND = {
    "no links": _NO_LINKS,
    "shards": _thresholds(**_SMALL_SHARDS, postings_per_seed=0),
    "transient": _thresholds(**_SMALL_SHARDS, bytes_per_slot=10**12, postings_per_seed=0),
    "seeks": _thresholds(**_AS_LARGE, **_SEEKS, shard_entries=8, postings_per_seed=0),
    IN_A_BUCKET: _thresholds(
        **_AS_LARGE, least_paged_bytes=0, page_bytes=256, largest_unpaged_bytes=0
    ),
}


@contextmanager
def built(tree: Path, edits: list[Edit]) -> Iterator[Path]:
    """Gives the binary. Only what the edits touch is compiled again."""
    originals = {tree / edit.file: (tree / edit.file).read_text() for edit in edits}
    try:
        for file, pattern, replacement in edits:
            text, count = re.subn(pattern, replacement, (tree / file).read_text())
            assert count == 1, f"{file} has {count} matches of {pattern}"
            (tree / file).write_text(text)
        make = subprocess.run(["make", "-C", tree], capture_output=True, text=True)
        assert make.returncode == 0, make.stdout[-4000:] + make.stderr
        yield tree / "build" / "saiplan"
    finally:
        for path, text in originals.items():
            path.write_text(text)


def first_failure(
    binary: Path, folder: Path, tables: list[Scenario], filters: int, name: str
) -> str | None:
    with serving(binary, folder, from_bucket=name == IN_A_BUCKET) as api:
        for scenario in tables:
            try:
                # A broken rule must show as a wrong answer, and not only as a wide plan.
                check(api, scenario, filters, tight=name in SOUND)
            except AssertionError as error:
                return f"seed {scenario.seed}: {str(error)[:100]}"
    return None


def damage_failure(binary: Path) -> str | None:
    command = [sys.executable, "-m", "pytest", "-q", "-m", "long", "-k", "test_every_byte"]
    environment = os.environ | {"SAIPLAN_BINARY": str(binary)}
    result = subprocess.run([*command, "tests/e2e/test_damage.py"], cwd=_ROOT, env=environment)
    return "a damaged primary index" if result.returncode else None


def main() -> int:
    parser = argparse.ArgumentParser(prog="differential.variants", description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="of the variants' names")
    parser.add_argument("--schemas", type=int, default=200)
    parser.add_argument("--filters", type=int, default=100, help="for each table")
    parser.add_argument("--folder", type=Path, default=Path("build/differential"))
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    tables = list(kept_scenarios(both_series(arguments.schemas), folder, reuse=True))
    tree = _ROOT / "build" / "variant"
    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(_ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "target"))

    surprises = []
    for name, edits in (SOUND | BROKEN).items():
        if not name.startswith(tuple(arguments.prefixes)):
            continue
        with built(tree, [edits] if isinstance(edits, Edit) else edits) as binary:
            failure = first_failure(binary, folder, tables, arguments.filters, name)
            if name in SOUND and not failure:
                failure = damage_failure(binary)
        print(f"{name}: {f'fails at {failure}' if failure else 'passes'}", flush=True)
        if (failure is None) != (name in SOUND):
            surprises.append(name)
    print(f"not as expected: {surprises}" if surprises else "all as expected")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
