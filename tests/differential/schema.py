"""A random table: its columns, the values that they take, and its indexes."""

import random
from dataclasses import dataclass, field
from typing import Any

from oracle.samples import HUGE, INDEXABLE, NATIVE, pick
from oracle.values import Type, parse_type

USER_TYPES = {"pair": [("x", "int"), ("label", "text")]}

_COMMON = ["int", "int", "text", "text", "text", "bigint"]
# A map with both zeros as keys would give m[0] two values.
_MAP_KEYS = [kind for kind in INDEXABLE if kind not in ("float", "double")]
_CODECS = ["LZ4", "LZ4", "Zstd", "Snappy", "Deflate", None]


@dataclass
class Column:
    name: str
    cql: str
    role: str
    type: Type
    values: list[Any]
    descending: bool

    @property
    def is_collection(self) -> bool:
        return self.cql.startswith(("list<", "set<", "map<"))


@dataclass
class Index:
    target: str
    options: dict[str, str] = field(default_factory=dict)


class Schema:
    def __init__(self, generator: random.Random, version: tuple[int, ...] = (5, 0)) -> None:
        """It uses only what that release of Cassandra has."""
        self._version = version
        self._random = generator
        self.columns: list[Column] = []
        # Few and large partitions have row indexes.
        self.is_wide = generator.random() < 0.25
        self._add_keys()
        self._add_cells()
        self.indexes = [
            i for c in self.columns for i in self._indexes(c) if generator.random() < 0.75
        ]

    def having(self, *roles: str) -> list[Column]:
        return [column for column in self.columns if column.role in roles]

    @property
    def key(self) -> list[Column]:
        return self.having("partition_key")

    @property
    def clustering(self) -> list[Column]:
        return self.having("clustering")

    def definition(self) -> str:
        columns = (
            f"{c.name} {c.cql}{' static' if c.role == 'static' else ''}" for c in self.columns
        )
        key = [f"({', '.join(c.name for c in self.key)})", *(c.name for c in self.clustering)]
        return f"{', '.join(columns)}, PRIMARY KEY ({', '.join(key)})"

    def options(self) -> list[str]:
        order = ", ".join(f"{c.name} {'DESC' if c.descending else 'ASC'}" for c in self.clustering)
        codec = self._random.choice(_CODECS)
        codec = "LZ4" if codec == "Zstd" and self._version < (4,) else codec
        compression = f"'class': '{codec}Compressor', 'chunk_length_in_kb': 1"
        return [
            *([f"CLUSTERING ORDER BY ({order})"] if order else []),
            "compression = {" + (compression if codec else "'enabled': false") + "}",
            f"gc_grace_seconds = {self._random.choice((0, 10**8))}",
        ]

    def _add_keys(self) -> None:
        count = self._random.choice((1, 1, 2))
        for n in range(count):
            cql = self._random.choice(_COMMON) if self._random.random() < 0.4 else self._native()
            column = self._add(f"p{n}", cql, "partition_key")
            if cql in _COMMON:
                column.values += [f"k{k}" if cql == "text" else k for k in range(10, 80 // count)]
            if count == 1:
                column.values = [value for value in column.values if value != ""]
            if self.is_wide:
                column.values = column.values[: 4 // count]
        for n in range(self._random.randint(int(self.is_wide), 3)):
            if self.is_wide and n == 0:
                self._add("c0", "int", "clustering").values = list(range(-5, 40))
            else:
                frozen = self._random.random() < 0.1
                self._add(f"c{n}", self._frozen() if frozen else self._native(), "clustering")

    def _add_cells(self) -> None:
        for n in range(self._random.choice((0, 0, 1, 2)) if self.clustering else 0):
            self._add(f"s{n}", self._cell_type(), "static")
        for n in range(self._random.randint(2, 5)):
            self._add(f"v{n}", self._cell_type(), "regular")
        if self.is_wide:
            self._add("padding", "blob", "regular").values = [bytes(150)]
            self._add("serial", "int", "regular").values = list(range(200))

    def _native(self) -> str:
        return self._random.choice(_COMMON if self._random.random() < 0.4 else INDEXABLE)

    def _collection(self) -> str:
        element, key = self._native(), self._random.choice(_MAP_KEYS + _COMMON)
        return self._random.choice(
            [f"list<{element}>", f"set<{element}>", f"map<{key}, {element}>"]
        )

    def _frozen(self) -> str:
        tuple = f"tuple<{self._native()}, {self._native()}>"
        return f"frozen<{self._random.choice([self._collection(), tuple, 'pair'])}>"

    def _cell_type(self) -> str:
        other = self._random.choice(["blob", "duration", "pair"])
        other = other if self._version >= (3, 11) else "blob"
        choices = [self._native(), self._collection(), self._frozen(), other]
        return self._random.choices(choices, (12, 4, 2, 1))[0]

    def _add(self, name: str, cql: str, role: str) -> Column:
        type = parse_type(cql, USER_TYPES)
        if cql in NATIVE:
            samples = NATIVE[cql] + HUGE.get(cql, [])
            values = self._random.sample(samples, min(len(samples), self._random.randint(4, 14)))
        else:
            values = [pick(type, self._random) for _ in range(8)]
        descending = role == "clustering" and self._random.random() < 0.5
        if descending and type.kind == "map":  # Cassandra takes {} for a set there, and fails.
            values = [value for value in values if value]
        self.columns.append(Column(name, cql, role, type, values, descending))
        return self.columns[-1]

    def _indexes(self, column: Column) -> list[Index]:
        if column.cql in ("blob", "duration", "pair") or self.key == [column]:
            return []
        if column.cql.startswith("map<"):
            targets = [f"{target}({column.name})" for target in ("keys", "values", "entries")]
            return [Index(target) for target in targets]
        if column.type.kind in ("list", "set", "map") and not column.is_collection:
            return [Index(f"full({column.name})")]
        index = Index(column.name)
        is_text = column.cql in ("text", "ascii", "set<text>", "list<text>")
        if is_text and column.role in ("static", "regular") and self._random.random() < 0.35:
            settings = [("case_sensitive", "false"), ("normalize", "true"), ("ascii", "true")]
            index.options = dict(self._random.sample(settings, self._random.randint(1, 3)))
        return [index]
