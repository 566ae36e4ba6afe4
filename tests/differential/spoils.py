"""Copies of a table whose files do not belong together. None may give wrong rows unannounced."""

import json
import os
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import count
from pathlib import Path
from typing import Any

import grpc

from harness.judge import Judge
from harness.replicas import link_sstables, token_map
from oracle.truth import Truth

Place = tuple[str, str]  # The names of a Data.db and of an index.

_FILTERS = 10  # For each copy that can be read.
_MISPLACEMENTS = 4  # Of each kind.
# Any other code means a fault in the request, or in the server.
_REFUSALS = (
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DATA_LOSS,
)


class Outcome(Enum):
    RIGHT_ROWS = "the right rows"
    ERROR = "an error"
    WARNING = "a warning"


@dataclass
class Copy:
    kind: str
    folders: list[Path]
    accepted: tuple[Outcome, ...]
    culprit: str  # What was spoiled. An error must name it.
    request: dict[str, Any] = field(default_factory=dict)
    column: str | None = None  # The one that filters should test.


class Spoiler:
    """Copies are hard links, so a file is unlinked before anything takes its place."""

    def __init__(self, truth: Truth, generator: random.Random, folder: Path) -> None:
        self._truth = truth
        self._random = generator
        self._folders = (folder / f"copy{n}" for n in count())
        self._data_files = sorted(truth.partitions)
        self._schema = (truth.folder / "schema.cql").read_text()
        self._columns = dict(  # By the name of the index.
            re.findall(r"INDEX IF NOT EXISTS (\w+) ON \S+ \((?:\w+\()?(\w+)\)", self._schema)
        )

    def copies(self) -> Iterator[Copy]:
        """Each kind that the table lends itself to."""
        if not self._data_files:
            return
        yield from self._empty_nodes()
        yield from self._misplaced_indexes()
        yield self._unlisted_sstable()
        yield self._missing_sstable()
        yield from self._stale_schemas()

    def _link(self, data_files: Sequence[str] | None = None) -> Path:
        folder = next(self._folders)
        names = self._data_files if data_files is None else data_files
        link_sstables(self._truth.folder, names, folder)
        return folder

    def _empty_nodes(self) -> Iterator[Copy]:
        def with_empty_node(kind: str, shares: list[list[str]], level: str, to: Outcome) -> Copy:
            empty = next(self._folders)
            empty.mkdir()
            if self._random.random() < 0.5:  # The copy broke off a little later.
                (empty / "schema.cql").write_text(self._schema)
            folders = [self._link(share) for share in shares]
            folders.insert(self._random.randint(0, len(folders)), empty)
            request = {"token_map": token_map(folders), "consistency": f"CONSISTENCY_{level}"}
            return Copy(kind, folders, (to,), empty.name, request)

        halves = [self._data_files[0::2], self._data_files[1::2]]
        shares, level = self._random.choice([([self._data_files], "ONE"), (halves, "QUORUM")])
        yield with_empty_node("an empty node to spare", shares, level, Outcome.RIGHT_ROWS)
        level = self._random.choice(["QUORUM", "ALL"])
        yield with_empty_node("an empty node that is needed", halves[1:], level, Outcome.ERROR)

    def _misplaced_indexes(self) -> Iterator[Copy]:
        every = [(name, index) for name in self._data_files for index in self._columns]
        built = [place for place in every if _index_files(self._truth.folder, *place)]
        pairs = [(source, target) for source in built for target in built if source != target]
        across_sstables = [(source, target) for source, target in pairs if source[1] == target[1]]
        across_indexes = [(source, target) for source, target in pairs if source[0] == target[0]]
        for kind, choices, is_whole in (
            ("another SSTable's index", across_sstables, True),
            ("some files of another SSTable's index", across_sstables, False),
            ("another index's files", across_indexes, True),
        ):
            weights = [10 if self._is_plausible(*pair) else 1 for pair in choices]
            for pair in self._random.choices(choices, weights, k=_MISPLACEMENTS) if choices else ():
                yield self._misplace(kind, *pair, is_whole)

    def _is_plausible(self, source: Place, target: Place) -> bool:
        """Terms of another type, or row ids past the end, give an index away at once."""
        types, partitions = self._truth.table.types, self._truth.partitions
        is_alike = types[self._columns[source[1]]] == types[self._columns[target[1]]]
        return is_alike and len(partitions[source[0]]) <= len(partitions[target[0]])

    def _misplace(self, kind: str, source: Place, target: Place, is_whole: bool) -> Copy:
        folder = self._link()
        files = _index_files(folder, *source)
        if not is_whole:
            files = self._random.sample(files, self._random.randint(1, max(1, len(files) - 1)))
        elif self._random.random() < 0.5:  # Otherwise those that the source lacks stay.
            for path in _index_files(folder, *target):
                path.unlink()
        for path in files:
            misplaced = folder / path.name.replace(_prefix(*source), _prefix(*target))
            misplaced.unlink(missing_ok=True)
            os.link(path, misplaced)
        accepted = (Outcome.RIGHT_ROWS, Outcome.ERROR)
        culprit = target[0].removesuffix("Data.db")
        return Copy(kind, [folder], accepted, culprit, column=self._columns[target[1]])

    def _unlisted_sstable(self) -> Copy:
        folder, extra = self._link(), self._random.choice(self._data_files)
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["files"].remove(extra)
        _replace(folder / "manifest.json", json.dumps(manifest))
        return Copy("an SSTable that is not listed", [folder], (Outcome.ERROR,), extra)

    def _missing_sstable(self) -> Copy:
        folder, missing = self._link(), self._random.choice(self._data_files)
        for path in folder.glob(self._random.choice([missing, missing.replace("Data.db", "*")])):
            path.unlink()
        return Copy("a missing SSTable", [folder], (Outcome.ERROR,), missing)

    def _stale_schemas(self) -> Iterator[Copy]:
        stored = [
            name
            for name in self._truth.table.names("static", "regular")
            if any(row[name] is not None for row in self._truth.typed_rows)
        ]
        if "COMPACT STORAGE" in self._schema or "MATERIALIZED VIEW" in self._schema:
            return  # Without a column, such a text would describe another layout.
        for has_id in (True, False) if stored else ():
            column = self._random.choice(stored)
            text = re.sub(
                rf"(?m)^(    {column} |CREATE CUSTOM .*\({column}\)).*\n?", "", self._schema
            )
            text = re.sub(rf",\n\t{column} .*(?<![,)])", "", text)  # As Cassandra 3 lays it out.
            if has_id:
                kind, accepted = "a stale schema", [Outcome.ERROR]
            else:  # Such a text would not list a drop, so the column may well have been dropped.
                kind, accepted = "a stale schema with no ID", [Outcome.ERROR, Outcome.WARNING]
                text = re.sub(r"WITH ID = \S+\s+AND", "WITH", text)
            copy = Copy(kind, [self._link()], tuple(accepted), column)
            if self._random.random() < 0.5:
                copy.kind += " in the request"
                copy.request["schema"] = text
            else:
                copy.kind += " in schema.cql"
                _replace(copy.folders[0] / "schema.cql", text)
            yield copy


def _prefix(data_file: str, index: str) -> str:
    return f"{data_file.removesuffix('Data.db')}SAI+aa+{index}+"


def _index_files(folder: Path, data_file: str, index: str) -> list[Path]:
    return sorted(folder.glob(_prefix(data_file, index) + "*"))


def _replace(path: Path, text: str) -> None:
    path.unlink()
    path.write_text(text)


def _outcome(judge: Judge, copy: Copy, generator: random.Random) -> Outcome:
    request = {"sources": list(map(str, copy.folders)), **copy.request}
    try:
        if Outcome.RIGHT_ROWS not in copy.accepted:
            warnings = judge.warnings(request)
            named = [w.kind for w in warnings if copy.culprit in w.message]
            assert "unknown_column" in named, f"it is planned, with the warnings {warnings}"
            return Outcome.WARNING
        filters = [*judge.random_filters(generator, _FILTERS)]
        if copy.column:
            filters[2:] = judge.random_leaves(generator, _FILTERS - 2, [copy.column])
        for filter in filters:
            judge.check_copy(request, filter)
    except grpc.RpcError as error:
        is_refusal = error.code() in _REFUSALS and copy.culprit in error.details()
        assert is_refusal, f"{error.code().name}: {error.details()}"
        return Outcome.ERROR
    return Outcome.RIGHT_ROWS


def check_copy(judge: Judge, copy: Copy, generator: random.Random) -> None:
    try:
        outcome = _outcome(judge, copy, generator)
        assert outcome in copy.accepted, f"it gives {outcome.value}"
    except Exception as error:
        error.add_note(f"a copy with {copy.kind}: {copy.culprit} {copy.column or ''}")
        raise
    judge.tally[f"copies with {copy.kind}: {outcome.value}"] += 1


def check_spoiled_copies(judge: Judge, truth: Truth, seed: int) -> None:
    # A generator of its own leaves the table and its other filters as the seed makes them.
    generator = random.Random(f"spoils {seed}")
    with tempfile.TemporaryDirectory(dir=truth.folder.parent) as folder:
        for copy in Spoiler(truth, generator, Path(folder)).copies():
            check_copy(judge, copy, generator)
    # A dead server also answers UNAVAILABLE, and a copy must leave nothing wrong in the caches.
    for filter in judge.random_filters(generator, _FILTERS):
        judge.check_copy({"sources": [str(truth.folder)]}, filter)
