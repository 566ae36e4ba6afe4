"""Holds a server's plans and scans of one snapshot to Cassandra's rows and to the model."""

import json
import random
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from harness.api import AS_JSON, Api, Plan, json_rows
from harness.plans import check_ranges, planned_tokens
from harness.replicas import token_map
from model.candidates import Candidates, Stray, Version
from model.derived import field_types, with_fields
from model.filters import Filter, Leaf, Rows, positions
from model.random_filters import DerivedFilterMaker, FilterMaker
from oracle.node import Node
from oracle.truth import Truth
from oracle.values import Type

# Far enough under the 8 KiB limit on terms for the coarse histogram of Statistics.db to show it.
_SMALL_PARTITION_BYTES = 4096


def stored_versions(node: Node, truth: Truth) -> list[Version]:
    """The cells of each SSTable, read alone and before any had expired."""
    table = node.load_schema(truth.folder)
    return [
        Version(row.token, truth.table.typed(row))
        for name in truth.partitions
        for row in node.scan(table, {truth.folder / name: None}, now=1)
    ]


class Judge:
    def __init__(
        self,
        api: Api,
        truth: Truth,
        functions: Mapping[str, Type] | None = None,
        replicas: Sequence[Path] = (),
        derived: Mapping[str, Type] | None = None,
    ) -> None:
        """`functions` are further operands, such as writetime(c), that the typed rows hold.

        `replicas` share out the snapshot's SSTables, and are read in its place.

        `derived` are like `functions`, but only `random_derived_filters` uses them.
        """
        self._options: dict[str, Any] = {"reference_time": {"seconds": truth.now}, "read": AS_JSON}
        self._request = dict(self._options)
        if replicas:
            self._request["sources"] = list(map(str, replicas))
            self._request |= {"token_map": token_map(replicas), "consistency": "CONSISTENCY_ALL"}
        self.tally: Counter[str] = Counter()  # Of what was checked.
        self._api = api
        self._truth = truth
        self._rows = Rows([with_fields(truth.table.types, row) for row in truth.typed_rows])
        # The type `empty`, which DROP COMPACT STORAGE can reveal, has no literal.
        self._operands = {
            **{name: type for name, type in truth.table.types.items() if type.kind != "empty"},
            truth.table.token: Type("bigint"),
            **(functions or {}),
        }
        self._derived = field_types(truth.table.types) | dict(derived or {})
        self._candidates: Candidates | None = None
        self._excuses_fallbacks = False
        plan = self._plan("")
        check_ranges(plan.splits, truth)
        self._all_rows = api.read(plan)
        self._compare(json_rows(self._all_rows), [row.json for row in truth.rows])

    def demand_tightness(
        self, versions: list[Version], strays: Sequence[Stray] = (), excuse_fallbacks: bool = False
    ) -> None:
        """With `excuse_fallbacks`, the SSTables that a plan reports may add their partitions."""
        sizes = (p.end - p.start for file in self._truth.partitions.values() for p in file)
        small = max(sizes, default=0) < _SMALL_PARTITION_BYTES
        schema = (self._truth.folder / "schema.cql").read_text()
        # A partition that holds only deletions has no version, but is read by "everything".
        bare = [Version(token, {}) for token in self._truth.tokens]
        self._candidates = Candidates(self._truth.table, schema, versions + bare, strays, small)
        self._excuses_fallbacks = excuse_fallbacks

    def leaf(self, column: str, op: str, *values: Any) -> Leaf:
        return Leaf(column, (self._operands | self._derived)[column], op, values)

    def random_filters(self, generator: random.Random, count: int) -> Iterator[Filter]:
        maker = FilterMaker(self._operands, self._rows, generator)
        return (maker.filter() for _ in range(count))

    def random_derived_filters(self, generator: random.Random, count: int) -> Iterator[Filter]:
        """These also have the fields of user types, `derived`, minTimeuuid and maxTimeuuid."""
        maker = DerivedFilterMaker(self._operands | self._derived, self._rows, generator)
        return (maker.filter() for _ in range(count))

    def random_leaves(
        self, generator: random.Random, each: int, operands: Sequence[str] = ()
    ) -> Iterator[Filter]:
        maker = FilterMaker(self._operands, self._rows, generator)
        return (maker.leaf(operand) for operand in operands or self._operands for _ in range(each))

    def allowed(self, filter: Filter) -> set[int]:
        assert self._candidates
        return self._candidates.tokens(filter)

    def _plan(self, text: str, **fields: Any) -> Plan:
        return self._api.plan(self._truth.folder, text, **self._request, **fields)

    def check(self, filter: Filter, cached: bool = False, splits: int = 1) -> set[int]:
        """Returns the plan's tokens. With `cached`, the scan plans again from the result cache."""
        try:
            return self._check(filter, cached, splits)
        except Exception as error:
            error.add_note(f"source: {self._truth.folder}\nfilter: {filter.sql()[:2000]!r}")
            raise

    def check_copy(self, request: Mapping[str, Any], filter: Filter) -> None:
        """Demands only the right rows, from the sources that the fields in `request` name."""
        try:
            plan = self._api.plan(self._truth.folder, filter.sql(), **self._options, **request)
            self._check_rows(self._api.read(plan), list(positions(self._rows.evaluate(filter))))
        except Exception as error:
            error.add_note(f"filter: {filter.sql()[:2000]!r}")
            raise

    def warnings(self, request: Mapping[str, Any]) -> list[Any]:
        """Those of an unfiltered plan."""
        return list(self._api.stream("Plan", **self._options, **request)[0].header.warnings)

    def _check(self, filter: Filter, cached: bool, splits: int) -> set[int]:
        text = filter.sql()
        matches = list(positions(self._rows.evaluate(filter)))
        plan = self._plan(text, split_count=splits, bypass_result_cache=not cached)
        planned = planned_tokens(plan.splits, self._truth)
        lost = [self._truth.rows[n] for n in matches if self._truth.rows[n].token not in planned]
        assert not lost, f"the plan loses {len(lost)} rows, such as {lost[0].json[:1000]}"
        check_ranges(plan.splits, self._truth)
        self._check_tightness(filter, plan, planned)
        self._check_rows(self._api.read(plan), matches)

        self.tally.update({f"plans with a fallback: {f.kind}" for f in plan.totals.fallbacks})
        self.tally["filters"] += 1
        self.tally["filters that match some row"] += bool(matches)
        self.tally["plans that leave a partition out"] += len(planned) < len(self._truth.tokens)
        self.tally["plans with slices"] += any(s.slices for m in plan.messages for s in m.sstables)
        self.tally["rows compared"] += len(matches)
        return planned

    def _check_tightness(self, filter: Filter, plan: Plan, planned: set[int]) -> None:
        if not self._candidates:
            return
        reported = {Path(f.sstable).name for f in plan.totals.fallbacks if f.sstable}
        excused = reported if self._excuses_fallbacks else ()
        tokens = (p.token for name in excused for p in self._truth.partitions[name])
        extra = planned - self._candidates.tokens(filter, tokens)
        reasons = {fallback.reason for fallback in plan.totals.fallbacks}
        assert not extra, f"the plan is too wide by {len(extra)} of {len(planned)}: {reasons}"

    def _check_rows(self, found: pa.Table | None, matches: list[int]) -> None:
        # pa.array() would look for pandas on each call.
        buffers = [None, pa.py_buffer(array("q", matches))]
        wanted = pa.Array.from_buffers(pa.int64(), len(matches), buffers)
        if found and self._all_rows and found.equals(self._all_rows.take(wanted)):
            return
        self._compare(json_rows(found), [self._truth.rows[n].json for n in matches])

    def _compare(self, found: list[str], expected: list[str]) -> None:
        # Clusterings of 1.0 and 1.00 are one row, and Cassandra may show either.
        table = self._truth.table
        loose = [c for c in table.names("clustering") if "decimal" in repr(table.types[c])]

        def parse(line: str) -> Any:
            numbers = json.loads(line, parse_float=Decimal)
            return json.loads(line, parse_float=str, parse_int=str) | {c: numbers[c] for c in loose}

        if found == expected or (loose and [*map(parse, found)] == [*map(parse, expected)]):
            return
        missing, extra = list(set(expected) - set(found)), list(set(found) - set(expected))
        raise AssertionError(f"the scan lacks {missing[:2]} and adds {extra[:2]}")
