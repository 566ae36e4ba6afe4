"""A snapshot with the answers that Cassandra gave for it, and the files that keep them."""

import json
import math
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from oracle.values import Type, decode, parse_type, quote_name

KEYSPACE = "ks"
FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
VERSION_1 = FIXTURES / "version_1"
# How the names start of the fixtures that releases.py and kinds.py make. Most manifests among them
# have no time, so a test must give the truth's.
RELEASES = (
    *("format_", "zstd_dictionary", "upgraded"),
    *("legacy_index", "hazard_old_bounds", "hazard_legacy_index"),
)
KINDS = (
    *("counters_", "counter_replicas", "view_", "compact_"),
    *("legacy_types", "legacy_composite", "custom_"),
)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    role: str  # partition_key, clustering, static or regular
    descending: bool = False


class Row(NamedTuple):
    token: int
    values: tuple[bytes | None, ...]  # Serialized, in the order of SELECT *.
    json: str  # What SELECT JSON prints, through `exact_json`.


class Partition(NamedTuple):
    token: int
    start: int  # Uncompressed offsets in Data.db.
    end: int
    key: bytes


@dataclass
class Table:
    name: str
    columns: list[Column]  # In the order of SELECT *.
    user_types: dict[str, list[tuple[str, str]]]

    @cached_property
    def types(self) -> dict[str, Type]:
        return {c.name: parse_type(c.type, self.user_types) for c in self.columns}

    @property
    def unprintable(self) -> list[str]:
        """The columns on which SELECT JSON throws."""
        return [c.name for c in self.columns if "CompositeType" in c.type]

    def names(self, *roles: str) -> list[str]:
        return [c.name for c in self.columns if c.role in roles]

    @property
    def token(self) -> str:
        return f"token({', '.join(map(quote_name, self.names('partition_key')))})"

    def selects(self) -> tuple[str, str]:
        """The statements that give a Row's token and values, and its JSON."""
        columns = ", ".join(quote_name(c.name) for c in self.columns)
        source = f"FROM {KEYSPACE}.{self.name}"
        return f"SELECT {self.token}, {columns} {source}", f"SELECT JSON * {source}"

    def typed(self, row: Row) -> dict[str, Any]:
        pairs = zip(self.types.items(), row.values, strict=True)
        return {name: decode(type, value) for (name, type), value in pairs}


@dataclass
class Truth:
    folder: Path  # The snapshot.
    table: Table
    now: int  # The snapshot's time, at which `rows` hold.
    rows: list[Row]
    partitions: dict[str, list[Partition]]  # By the name of Data.db.

    @property
    def now_text(self) -> str:
        return iso_time(self.now)

    @cached_property
    def typed_rows(self) -> list[dict[str, Any]]:
        """Each also has its token, under the name `table.token`."""
        return [self.table.typed(row) | {self.table.token: row.token} for row in self.rows]

    @cached_property
    def tokens(self) -> list[int]:
        """Of every partition in any SSTable, live or not, in order."""
        return sorted({p.token for partitions in self.partitions.values() for p in partitions})

    def save(self) -> None:
        folder = _truth_folder(self.folder)
        folder.mkdir()
        columns = " ".join(c.type for c in self.table.columns)
        used = self.table.user_types if any(t in columns for t in self.table.user_types) else {}
        description = asdict(self.table) | {"user_types": used, "now": self.now}
        (folder / "table.json").write_text(json.dumps(description, indent=1) + "\n")
        (folder / "rows.jsonl").write_text("".join(f"{row.json}\n" for row in self.rows))
        _write_tsv(
            folder / "values.tsv",
            [[r.token, *("null" if v is None else v.hex() for v in r.values)] for r in self.rows],
        )
        for name, partitions in self.partitions.items():
            lines = [[p.token, p.start, p.end, p.key.hex()] for p in partitions]
            _write_tsv(folder / f"{name}.tsv", lines)


def exact_json(table: Table, values: Sequence[bytes | None], text: str) -> str:
    """Spells out NaN and the infinities, as INSERT JSON takes them. SELECT JSON prints null."""
    if "null" not in text:
        return text
    row = Type("udt", tuple(table.types.values()))
    return _spelled_out(row, tuple(map(decode, row.parts, values)), text)


def _spelled_out(type: Type, value: Any, text: str) -> str:
    leaves = _leaves(type, value)

    def spell(token: re.Match[str]) -> str:
        leaf, part = next(leaves)
        if isinstance(part, float) and not math.isfinite(part):
            return f'"{json.dumps(part)}"'
        if leaf.parts and part is not None:  # A map's key, which is JSON within a string.
            key = json.loads(token[0])
            spelled = _spelled_out(leaf, part, key)
            return token[0] if spelled == key else json.dumps(spelled, ensure_ascii=False)
        return token[0]

    return re.sub(r'"(?:[^"\\]|\\.)*"|[^\s,:\[\]{}]+', spell, text)


def _leaves(type: Type, value: Any) -> Iterator[tuple[Type, Any]]:
    """One for each string, number or word in the JSON of a value."""
    if value is None or not type.parts:
        yield type, value
    elif type.kind == "map":
        for key, element in value:
            yield type.parts[0], key
            yield from _leaves(type.parts[1], element)
    else:
        for part, element in zip(cycle(type.parts), value):
            if type.kind == "udt":
                yield Type("text"), "the field's name"
            yield from _leaves(part, element)


def iso_time(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def snapshot_time(folder: Path) -> int:
    created = json.loads((folder / "manifest.json").read_text())["created_at"]
    return int(datetime.fromisoformat(created).timestamp())


def _snapshots() -> list[str]:
    return sorted(str(p.parent.relative_to(FIXTURES)) for p in FIXTURES.rglob("manifest.json"))


def fixture_names() -> list[str]:
    """The committed snapshots that the newest release can read, each with its time in its manifest.

    Such as "people" and "replicas/node1".
    """
    return [name for name in _snapshots() if not name.startswith(RELEASES + KINDS)]


def fixtures_like(*prefixes: str) -> list[str]:
    """The committed snapshots whose names start so."""
    return [name for name in _snapshots() if name.startswith(prefixes)]


def unpack_version_1(folder: Path) -> Path:
    """Gives the snapshots that VERSION_1's pins name, with their truths.

    They are copies, because a pin refuses the files that `make fixtures` would write.
    """
    shutil.unpack_archive(VERSION_1 / "snapshots.tar.xz", folder, filter="data")
    return folder


def load(name: str | Path) -> Truth:
    """Reads the truth of a committed fixture, or of a saved one at an absolute path."""
    folder = _truth_folder(FIXTURES / name)
    description = json.loads((folder / "table.json").read_text())
    columns = [Column(**column) for column in description["columns"]]
    texts = (folder / "rows.jsonl").read_text().split("\n")[:-1]
    rows = [
        Row(int(token), tuple(None if v == "null" else bytes.fromhex(v) for v in values), text)
        for (token, *values), text in zip(_read_tsv(folder / "values.tsv"), texts, strict=True)
    ]
    partitions = {
        path.stem: [
            Partition(int(token), int(start), int(end), bytes.fromhex(key))
            for token, start, end, key in _read_tsv(path)
        ]
        for path in sorted(folder.glob("*-Data.db.tsv"))
    }
    table = Table(description["name"], columns, description["user_types"])
    rows = [row._replace(json=exact_json(table, row.values, row.json)) for row in rows]
    return Truth(FIXTURES / name, table, description["now"], rows, partitions)


def _truth_folder(snapshot: Path) -> Path:
    return snapshot.with_name(snapshot.name + ".truth")


def _write_tsv(path: Path, lines: list[list[Any]]) -> None:
    path.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))


def _read_tsv(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text().splitlines()]
