"""Random writes and deletes, with a record of every cell that they may have put in an index."""

import random
from typing import Any

from differential.schema import Column, Schema
from model.order import sort_key
from oracle.samples import VOIDABLE
from oracle.values import literal

SHORT_TTLS = (500, 2500)
_LONG_TTL = 300_000_000
_OVERSIZED = "x" * 9000

Cells = dict[str, Any]


class Writer:
    def __init__(self, table: str, schema: Schema, generator: random.Random) -> None:
        self.history: list[Cells] = []
        self.writes_oversized = False
        self.writes_voids = False
        self.writes_doomed = False  # To a column that will be dropped.
        self._table = f"ks.{table}"
        self._schema = schema
        self._random = generator
        self._ttl_share = generator.choice((0, 0.1, 0.4))
        self._delete_weight = generator.choice((0, 1, 1, 3))
        self._clock = 100
        self._rows: list[Cells] = []

    def statement(self) -> str:
        self._clock += 1
        deletes = self._delete_weight
        weights = {
            self._insert: 30,
            self._update: 15,
            self._update_static: 4,
            self._change_elements: 6,
            self._update_doomed: 5 * self.writes_doomed,
            self._delete_cells: 2 * deletes,
            self._delete_row: 2 * deletes,
            self._delete_range: deletes / (3 if self._schema.is_wide else 1),
            self._delete_partition: deletes / (20 if self._schema.is_wide else 2),
            self._replace_row: deletes / 2,
        }
        return self._random.choices(list(weights), list(weights.values()))[0]()

    def _row(self) -> Cells:
        """A primary key, often of an earlier write."""
        if self._rows and self._random.random() < 0.45:
            row = self._random.choice(self._rows)
        else:
            columns = self._schema.having("partition_key", "clustering")
            row = {column.name: self._random.choice(column.values) for column in columns}
            self._rows.append(row)
        self.history.append(dict(row))
        return row

    def _where(self, row: Cells, columns: list[Column] | None = None) -> str:
        columns = columns or self._schema.key + self._schema.clustering
        return " AND ".join(f"{c.name} = {literal(c.type, row[c.name])}" for c in columns)

    def _timestamp(self) -> str:
        """Out of order, and sometimes tied."""
        return f"USING TIMESTAMP {(self._clock - self._random.randrange(40)) // 4 * 4}"

    def _using(self) -> str:
        if self._random.random() >= self._ttl_share:
            return self._timestamp()
        return f"{self._timestamp()} AND TTL {self._random.choice((*SHORT_TTLS, _LONG_TTL))}"

    def _cell(self, column: Column) -> str:
        roll = self._random.random()
        if roll < 0.04 and self._delete_weight:
            return "null"
        if roll > 0.98 and self.writes_voids and column.cql in VOIDABLE:
            return f"blobAs{column.cql}(0x)"
        oversized = roll > 0.98 and self.writes_oversized and column.cql in ("text", "ascii")
        value = _OVERSIZED if oversized else self._random.choice(column.values)
        self.history[-1][column.name] = value
        return literal(column.type, value)

    def _some(self, columns: list[Column]) -> list[Column]:
        return self._random.sample(columns, self._random.randint(1, min(2, len(columns))))

    def _inserts(self, column: Column) -> bool:
        return self._random.random() < (0.8 if column.role == "regular" else 0.1)

    def _insert(self, row: Cells | None = None, using: str = "") -> str:
        row = row or self._row()
        cells = {
            c.name: literal(c.type, row[c.name]) for c in self._schema.columns if c.name in row
        }
        for column in self._schema.having("static", "regular"):
            if self._inserts(column):
                cells[column.name] = self._cell(column)
        names, values = ", ".join(cells), ", ".join(cells.values())
        return f"INSERT INTO {self._table} ({names}) VALUES ({values}) {using or self._using()}"

    def _set(self, where: str, columns: list[Column]) -> str:
        cells = ", ".join(f"{column.name} = {self._cell(column)}" for column in columns)
        return f"UPDATE {self._table} {self._using()} SET {cells} WHERE {where}"

    def _update(self) -> str:
        return self._set(self._where(self._row()), self._some(self._schema.having("regular")))

    def _update_doomed(self) -> str:
        where = self._where(self._row())
        return f"UPDATE {self._table} {self._using()} SET doomed = 1 WHERE {where}"

    def _update_static(self) -> str:
        statics = self._schema.having("static")
        if not statics:
            return self._update()
        return self._set(self._where(self._row(), self._schema.key), self._some(statics))

    def _where_for(self, column: Column) -> str:
        return self._where(self._row(), self._schema.key if column.role == "static" else None)

    def _change_elements(self) -> str:
        columns = [c for c in self._schema.columns if c.is_collection or c.cql == "pair"]
        if not columns:
            return self._update()
        column = self._random.choice(columns)
        where, name = self._where_for(column), column.name
        value = self._random.choice(column.values)
        if column.cql == "pair":
            change = f"{name}.label = {literal(column.type.parts[1], value[1])}"
        elif column.type.kind == "set" and self._delete_weight and self._random.random() < 0.4:
            change = f"{name} = {name} - {literal(column.type, value)}"
        else:
            self.history[-1][name] = value
            change = f"{name} = {name} + {literal(column.type, value)}"
        return f"UPDATE {self._table} {self._using()} SET {change} WHERE {where}"

    def _delete(self, where: str, what: str = "") -> str:
        return f"DELETE {what} FROM {self._table} {self._timestamp()} WHERE {where}"

    def _delete_cells(self) -> str:
        column = self._random.choice(self._schema.having("static", "regular"))
        what = column.name
        if column.cql.startswith("map<") and (entries := self._random.choice(column.values)):
            what += f"[{literal(column.type.parts[0], entries[0][0])}]"
        return self._delete(self._where_for(column), what)

    def _delete_row(self) -> str:
        return self._delete(self._where(self._row()))

    def _delete_partition(self) -> str:
        return self._delete(self._where(self._row(), self._schema.key))

    def _delete_range(self) -> str:
        if not self._schema.clustering:
            return self._delete_row()
        depth = self._random.randrange(len(self._schema.clustering))
        column = self._schema.clustering[depth]
        tests = [self._where(self._row(), self._schema.key + self._schema.clustering[:depth])]
        bounds = self._random.choices(column.values, k=2)
        if not column.type.parts:
            bounds.sort(key=lambda value: sort_key(column.type, value))
        for op, bound in zip("><", bounds, strict=True):
            if self._random.random() < 0.85:
                op += self._random.choice(("", "="))
                tests.append(f"{column.name} {op} {literal(column.type, bound)}")
        return self._delete(" AND ".join(tests))

    def _replace_row(self) -> str:
        """A deletion and a newer insert in one mutation."""
        row = self._row()
        insert = self._insert(row, f"USING TIMESTAMP {self._clock + 1}")
        return f"BEGIN UNLOGGED BATCH {self._delete(self._where(row))}; {insert}; APPLY BATCH"
