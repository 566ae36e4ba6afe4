"""The partitions that a filter's indexes allow: the widest that a plan may be."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from model.filters import Filter, Leaf, Not, Rows
from model.order import UNORDERED, sort_key
from oracle.truth import Table
from oracle.values import Type

# Equal values of these types can have different bytes, and a UDT can grow.
_SEVERAL_FORMS = ("decimal", "varint", "float", "double", "udt")
_CUT_SHORT = ("decimal", "varint")
_TEXT = ("text", "ascii")


@dataclass(frozen=True)
class Version:
    """Cells of one row that some index may hold, whatever has hidden them since."""

    token: int
    cells: Mapping[str, Any]  # With the primary key.


@dataclass(frozen=True)
class Stray:
    """A value whose posting may have drifted to another row of its SSTable."""

    column: str
    value: Any
    tokens: frozenset[int]  # Of that SSTable.


class Candidates:
    def __init__(
        self,
        table: Table,
        schema: str,
        versions: Sequence[Version],
        strays: Sequence[Stray],
        small_partitions: bool,
    ) -> None:
        """With `small_partitions`, statistics show that no term was too long to be indexed."""
        self._table = table
        self._columns = {column.name: column for column in table.columns}
        self._strays = strays
        self._small_partitions = small_partitions
        # Maps a column and a target to whether the index is analyzed.
        self._indexes = {
            (column, "" if target == "full" else target): bool(options)
            for target, column, options in re.findall(
                r"CUSTOM INDEX .* \((?:(\w+)\()?(\w+)\)+ USING 'sai'(.*);", schema
            )
        }
        self._rows = Rows([{**v.cells, table.token: v.token} for v in versions])
        self._everything = (1 << len(versions)) - 1
        self._partitions: dict[int, int] = {}
        same_row: dict[Any, int] = {}
        clustering = table.names("clustering")
        for n, version in enumerate(versions):
            key = tuple(sort_key(table.types[c], version.cells.get(c)) for c in clustering)
            same_row[version.token, key] = same_row.get((version.token, key), 0) | 1 << n
            self._partitions[version.token] = self._partitions.get(version.token, 0) | 1 << n
        self._same_row = list(same_row.values())

    def tokens(self, filter: Filter, unindexed: Iterable[int] = ()) -> set[int]:
        """Each leaf also finds the partitions `unindexed`."""
        found = self._find(filter, True, self._whole(unindexed))
        return {token for token, mask in self._partitions.items() if mask & found}

    def _whole(self, tokens: Iterable[int]) -> int:
        return sum(self._partitions.get(token, 0) for token in set(tokens))

    def _find(self, filter: Filter, outcome: bool, given: int) -> int:
        if isinstance(filter, Leaf):
            return self._probe(filter, outcome) | given
        if isinstance(filter, Not):
            return self._find(filter.child, not outcome, given)
        conjunction = (filter.op == "AND") == outcome
        found = self._everything if conjunction else 0
        for child in filter.children:
            hits = self._find(child, outcome, given)
            found = found & hits if conjunction else found | hits
        return found

    def _probe(self, leaf: Leaf, outcome: bool) -> int:
        if leaf.operand == self._table.token:
            return self._rows.evaluate(leaf, outcome)
        holds = self._term_test(leaf, outcome) if leaf.operand in self._columns else None
        if holds is None:
            return self._everything
        hits = self._rows.where(leaf.operand, lambda value: value is not None and holds(value))
        for stray in self._strays:
            if stray.column == leaf.operand and holds(stray.value):
                hits |= self._whole(stray.tokens)
        by_row = self._columns[leaf.operand].role in ("clustering", "regular")
        return sum(m for m in (self._same_row if by_row else self._partitions.values()) if m & hits)

    def _term_test(self, leaf: Leaf, outcome: bool) -> Callable[[Any], bool] | None:
        """Says of a value whether its term may be found; None if the leaf need not prune."""
        type = leaf.value_type
        is_lookup = (outcome and leaf.op in ("=", "IN", "CONTAINS", "CONTAINS KEY")) or (
            not outcome and leaf.op == "!="
        )
        if is_lookup and any(len(repr(value)) > 1000 for value in leaf.values):
            return None

        def exact(value: Any) -> bool:
            return leaf.test(value) is outcome

        analyzed = self._indexes.get((leaf.operand, _target(leaf)))
        if analyzed is None:
            is_whole_key = self._table.names("partition_key") == [leaf.operand]
            return exact if is_whole_key and is_lookup and not _has(type, _SEVERAL_FORMS) else None
        if leaf.op == "IS NULL" and outcome:
            return None
        if _target(leaf) or type.kind in UNORDERED:
            parts = leaf.type if leaf.map_key is not None else type
            prunes = is_lookup and not analyzed and not _has(parts, (*_SEVERAL_FORMS, "vector"))
            return exact if prunes else None
        if type.kind in _TEXT:
            return self._text_test(leaf, outcome, is_lookup, analyzed)
        if type.kind in _CUT_SHORT:
            near = {float(value) for value in leaf.values if value is not None}
            return lambda value: exact(value) or float(value) in near
        if type.kind == "inet":  # An IPv4 address has the term of its IPv6 form.
            return lambda value: exact(value) or value in leaf.values
        return exact

    def _text_test(
        self, leaf: Leaf, outcome: bool, is_lookup: bool, analyzed: bool
    ) -> Callable[[Any], bool] | None:
        if analyzed:
            folded = {_fold(value) for value in leaf.values if value is not None}
            return (lambda value: _fold(value) in folded) if is_lookup else None
        if leaf.op == "LIKE":
            prefix = re.match(r"(?:\\.|[^%_\\])*", leaf.values[0], re.DOTALL)
            if not outcome or not prefix or not prefix[0]:
                return None
            leaf = replace(leaf, values=(prefix[0] + "%",))
        if self._columns[leaf.operand].descending and leaf.test("") is outcome:
            return None
        if not is_lookup and not self._small_partitions:
            return None
        if self._columns[leaf.operand].descending and not is_lookup:
            # Inverted, a text sorts on the other side of those that extend it with a zero byte.
            bounds = [value.removesuffix("%") for value in leaf.values if value is not None]
            return lambda value: (
                leaf.test(value) is outcome
                or any(
                    bound.startswith(value + "\0") or value.startswith(bound + "\0")
                    for bound in bounds
                )
            )
        return lambda value: leaf.test(value) is outcome


def _target(leaf: Leaf) -> str:
    if leaf.map_key is not None:
        return "entries"
    return {"CONTAINS": "values", "CONTAINS KEY": "keys"}.get(leaf.op, "")


def _has(type: Type, kinds: Sequence[str]) -> bool:
    return type.kind in kinds or any(_has(part, kinds) for part in type.parts)


def _fold(text: str) -> bytes:
    """Joins at least the texts that any analyzer does."""
    plain = unicodedata.normalize("NFKD", text.replace("\u0131", "i").casefold())
    return plain.encode("ascii", "ignore")
