"""Random counter tables, compact tables and base tables of views, and the writes that they take."""

import random

from differential.schema import Column, Schema
from differential.writes import Writer


def _drop_empty_values(columns: list[Column]) -> None:
    for column in columns:
        column.values = [value for value in column.values if value not in ("", b"")]


class CounterSchema(Schema):
    def _add_cells(self) -> None:
        for n in range(self._random.randint(0, 1) if self.clustering else 0):
            self._add(f"s{n}", "counter", "static")
        for n in range(self._random.randint(1, 3)):
            self._add(f"v{n}", "counter", "regular")
        for column in self.having("static", "regular"):
            column.values = [-100, -1, 0, 1, 2, 7, 2**40, 2**63 - 1]


class CounterWriter(Writer):
    """Counters take no INSERT, no TTL and no timestamp."""

    def statement(self) -> str:
        deletes = self._delete_weight
        weights = {
            self._update: 45,
            self._update_static: 6,
            self._delete_cells: deletes,
            self._delete_row: deletes,
            self._delete_range: deletes / 3,
            self._delete_partition: deletes / (20 if self._schema.is_wide else 2),
        }
        return self._random.choices(list(weights), list(weights.values()))[0]()

    def _timestamp(self) -> str:
        return ""

    def _using(self) -> str:
        return ""

    def _cell(self, column: Column) -> str:
        return f"{column.name} + {self._random.choice(column.values)}"


class CompactSchema(Schema):
    """With clustering columns it is dense, and has one value or none."""

    def _add_cells(self) -> None:
        _drop_empty_values(self.clustering)
        count = self._random.choice((0, 1, 1, 1)) if self.clustering else self._random.randint(1, 4)
        for n in range(count):
            frozen = self._random.random() < 0.2
            self._add(f"v{n}", self._frozen() if frozen else self._native(), "regular")

    def options(self) -> list[str]:
        return ["COMPACT STORAGE", *super().options()]


class CompactWriter(Writer):
    """An INSERT into a compact table must give a value, if the table has any."""

    def _inserts(self, column: Column) -> bool:
        return column.name == "v0" or super()._inserts(column)

    def _update(self) -> str:
        return super()._update() if self._schema.having("regular") else self._insert()

    def _delete_cells(self) -> str:
        return super()._delete_cells() if self._schema.having("regular") else self._delete_row()


class BaseSchema(Schema):
    """The base table of a view. The view's key may take in the column `moved`."""

    def _add_cells(self) -> None:
        self._add("moved", self._native(), "regular")
        for n in range(self._random.randint(1, 4)):
            self._add(f"v{n}", self._cell_type(), "regular")
        # Any of these may be the view's whole partition key.
        _drop_empty_values([*self.key, *self.clustering, self.having("regular")[0]])

    def options(self) -> list[str]:
        """Neither a view nor its base may have gc_grace_seconds = 0."""
        return [option for option in super().options() if "gc_grace" not in option]

    def view(self, base: str, generator: random.Random) -> tuple[str, list[str]]:
        """The SELECT and the options of a random view."""
        key = [column.name for column in self.having("partition_key", "clustering")]
        key += ["moved"] if generator.random() < 0.6 or len(key) == 1 else []
        generator.shuffle(key)
        others = [c.name for c in self.having("regular") if c.name not in key]
        selected = key + [name for name in others if generator.random() < 0.7]
        cut = generator.randint(1, min(2, len(key)))
        parts = [f"({', '.join(key[:cut])})", *key[cut:]]
        present = " AND ".join(f"{name} IS NOT NULL" for name in key)
        order = ", ".join(f"{name} {generator.choice(('ASC', 'DESC'))}" for name in key[cut:])
        select = f"SELECT {', '.join(selected)} FROM ks.{base} WHERE {present}"
        options = [f"CLUSTERING ORDER BY ({order})"] if order else []
        return f"{select} PRIMARY KEY ({', '.join(parts)})", options
