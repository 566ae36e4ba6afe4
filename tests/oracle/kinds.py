"""Counters, materialized views, compact tables, and legacy and custom types."""

import itertools
import random
from collections.abc import Iterable

from oracle.node import Node
from oracle.recipes import DAY, write

_COUNTERS = "k int, c int, total counter static, n counter, m counter, PRIMARY KEY (k, c)"


def _increments(generator: random.Random, count: int, partitions: int = 8) -> Iterable[str]:
    for _ in range(count):
        k, c = generator.randrange(partitions), generator.randrange(5)
        column = generator.choice(["n", "n", "m", "total"])
        where = f"k = {k}" if column == "total" else f"k = {k} AND c = {c}"
        yield f"UPDATE $t SET {column} = {column} + {generator.randint(-20, 100)} WHERE {where}"


def counters(node: Node, table: str) -> None:
    """Shards of three replicas, deletes of every extent, increments after them, and overflow."""
    generator = random.Random(9)
    node.create_table(table, _COUNTERS)
    for replica in (2, 1, 3):
        node.count_as(replica)
        write(
            node,
            table,
            _increments(generator, 70),
            f"UPDATE $t SET n = n + {2**63 - 1}, m = m + 0 WHERE k = 20 AND c = 0",
        )
        if replica == 1:
            node.compact(table)
    write(
        node,
        table,
        (f"DELETE n FROM $t WHERE k = 0 AND c = {c}" for c in range(3)),
        "DELETE total FROM $t WHERE k = 1",
        "DELETE FROM $t WHERE k = 2 AND c = 1",
        "DELETE FROM $t WHERE k = 3 AND c >= 2",
        "DELETE FROM $t WHERE k = 4",
        "DELETE FROM $t WHERE k = 7",
    )
    node.advance(10)
    for replica in (1, 3):
        node.count_as(replica)
        write(node, table, _increments(generator, 40, partitions=6))


def counter_replicas(node: Node, table: str) -> list[list[str]]:
    """Returns the Data.db files of each of three replicas.

    All have an SSTable with old shards of all three. Each then leads two batches of increments, of
    which the next replica gets only the first. Only the third sees the deletes.
    """
    generator = random.Random(10)
    node.create_table(table, _COUNTERS)
    for replica in range(3):
        node.count_as(replica + 1)
        write(node, table, _increments(generator, 60))
    node.compact(table)
    held = [node.data_files(table) for _ in range(3)]

    def send(replicas: Iterable[int], *statements: str | Iterable[str]) -> None:
        before = node.data_files(table)
        write(node, table, *statements)
        for replica in replicas:
            held[replica] += [name for name in node.data_files(table) if name not in before]

    for replica in range(3):
        node.count_as(replica + 1)
        send([replica, (replica + 1) % 3], _increments(generator, 40, partitions=10))
        send([replica], _increments(generator, 40, partitions=12))
    send([2], "DELETE FROM $t WHERE k = 1", "DELETE n FROM $t WHERE k = 2 AND c = 2")
    return held


def views(node: Node, view: str) -> list[str]:
    """Returns the names of two views and their base table.

    `view` has the regular column a in its key. `view`_same_key has only the base table's key, and
    selects neither a nor hidden, whose cells still keep its rows alive.
    """
    generator = random.Random(11)
    base, same_key = f"{view}_base", f"{view}_same_key"
    node.create_table(
        base, "k int, c int, a int, b text, tags set<int>, hidden int, PRIMARY KEY (k, c)"
    )
    source = f"FROM ks.{base} WHERE k IS NOT NULL AND c IS NOT NULL"
    node.create_view(
        view,
        f"SELECT a, k, c, b, tags {source} AND a IS NOT NULL PRIMARY KEY (a, k, c)",
        "CLUSTERING ORDER BY (k DESC, c ASC)",
    )
    node.create_view(same_key, f"SELECT c, k, b, tags {source} PRIMARY KEY (c, k)")

    def flushed(*statements: str | Iterable[str]) -> None:
        write(node, base, *statements)
        node.flush(view)
        node.flush(same_key)

    def update(k: int, timestamp: int, cells: str, ttl: int = 0) -> str:
        using = f"USING TIMESTAMP {timestamp} AND TTL {ttl}"
        return f"UPDATE $t {using} SET {cells} WHERE k = {k} AND c = 0"

    def at_random(timestamp: int) -> str:
        k, c, a = generator.randrange(12), generator.randrange(4), generator.randrange(5)
        where = f"WHERE k = {k} AND c = {c}"
        at = f"USING TIMESTAMP {timestamp - generator.randrange(30)}"
        using = f"{at} AND TTL {generator.choice((0, 0, 0, 1000, DAY))}"
        cell = generator.choice([f"a = {a}", f"b = 'b{a}'", f"hidden = {a}", f"tags = {{{a}}}"])
        statements = {
            f"INSERT INTO $t (k, c, a, b) VALUES ({k}, {c}, {a}, 'new') {using}": 8,
            f"UPDATE $t {using} SET {cell} {where}": 12,
            f"UPDATE $t {using} SET a = {a} {where}": 6,
            f"DELETE {cell.split()[0]} FROM $t {at} {where}": 4,
            f"DELETE FROM $t {at} {where}": 1,
            f"DELETE FROM $t {at} WHERE k = {k}": 0.2,
        }
        return generator.choices(list(statements), list(statements.values()))[0]

    # From 100: b outlives the key that it was under; the key leaves and returns; the key expires
    # before b; the key is deleted; an unselected cell stays, expires or is deleted.
    flushed(
        map(at_random, range(100, 200)),
        (update(k, 10, "a = 1") for k in (100, 101, 103)),
        (update(k, 50, "b = 'late'") for k in range(100, 104)),
        update(102, 10, "a = 1", ttl=1000),
        (update(k, 10, "hidden = 1", ttl=1000 * (k == 105)) for k in range(104, 107)),
        update(107, 10, "a = 1, b = 'early'"),
    )
    flushed(
        map(at_random, range(200, 260)),
        (update(k, 20, "a = 2") for k in (100, 101, 107)),
        update(103, 20, "a = null"),
        update(106, 20, "hidden = null"),
    )
    flushed(map(at_random, range(260, 300)), (update(k, 30, "a = 1") for k in (101, 107)))
    node.advance(2000)
    return [view, same_key, base]


def compact_dense(node: Node, table: str) -> None:
    node.create_table(
        table,
        "k int, c text, v int, PRIMARY KEY (k, c)",
        "COMPACT STORAGE",
        "CLUSTERING ORDER BY (c DESC)",
    )
    insert = "INSERT INTO $t (k, c, v) VALUES ({}, 'c{}', {}) USING TTL {}"
    write(node, table, (insert.format(n // 6, n % 6, n, 1000 * (n % 7 == 0)) for n in range(36)))
    write(
        node,
        table,
        (insert.format(n // 6, n % 6, -n, 0) for n in range(20, 44, 3)),
        "DELETE v FROM $t WHERE k = 0 AND c = 'c1'",
        "DELETE FROM $t WHERE k = 0 AND c = 'c2'",
        "UPDATE $t SET v = null WHERE k = 0 AND c = 'c3'",
        "DELETE FROM $t WHERE k = 1 AND c > 'c2'",
        "DELETE FROM $t WHERE k = 2",
    )
    node.advance(2000)


def compact_keys_only(node: Node, table: str) -> None:
    """Dense, with a hidden value column of the empty type."""
    node.create_table(table, "k int, c int, PRIMARY KEY (k, c)", "COMPACT STORAGE")
    insert = "INSERT INTO $t (k, c) VALUES ({}, {}) USING TTL {}"
    write(node, table, (insert.format(n // 5, n % 5, 1000 * (n % 7 == 0)) for n in range(25)))
    write(
        node,
        table,
        (insert.format(n // 5, n % 5, 0) for n in range(20, 30)),
        "DELETE FROM $t WHERE k = 0 AND c = 2",
        "DELETE FROM $t WHERE k = 1 AND c < 3",
        "DELETE FROM $t WHERE k = 2",
    )
    node.advance(2000)


def compact_composite(node: Node, table: str) -> None:
    """Dense, with rows that leave out their last clustering columns."""
    node.create_table(
        table,
        "k int, c int, d text, e int, v text, PRIMARY KEY (k, c, d, e)",
        "COMPACT STORAGE",
        "CLUSTERING ORDER BY (c ASC, d DESC, e ASC)",
    )

    def inserts(keys: Iterable[int], value: str) -> Iterable[str]:
        for k, c in itertools.product(keys, range(3)):
            for rest in ([], ["''"], ["'d'"], ["'d'", "-1"], ["'e'", "1"])[(k + c) % 2 :]:
                names = ", ".join(["k", "v", "c", "d", "e"][: 3 + len(rest)])
                values = ", ".join([str(k), value, str(c), *rest])
                yield f"INSERT INTO $t ({names}) VALUES ({values})"

    write(node, table, inserts(range(3), "'old'"))
    write(
        node,
        table,
        inserts(range(2, 4), "'new'"),
        "DELETE FROM $t WHERE k = 0 AND c = 1",
        "DELETE FROM $t WHERE k = 0 AND c = 2 AND d = 'd'",
        "DELETE FROM $t WHERE k = 1 AND c = 1 AND d > ''",
        "DELETE FROM $t WHERE k = 1 AND c = 0 AND d = 'e' AND e = 1",
    )


def compact_static(node: Node, table: str) -> None:
    """No clustering, so the columns are stored as static ones."""
    node.create_table(table, "k int PRIMARY KEY, a int, b text, z double", "COMPACT STORAGE")
    insert = "INSERT INTO $t (k, a, b) VALUES ({0}, {0}, '{1}') USING TTL {2}"
    write(node, table, (insert.format(k, "old", 1000 * (k % 7 == 0)) for k in range(20)))
    write(
        node,
        table,
        (f"UPDATE $t SET z = {k}.5, b = 'new' WHERE k = {k}" for k in range(12, 24)),
        "DELETE a FROM $t WHERE k = 1",
        "DELETE a, b FROM $t WHERE k = 2",
        "DELETE FROM $t WHERE k = 3",
    )
    node.advance(2000)


def compact_counter(node: Node, table: str) -> None:
    node.create_table(table, "k int, c int, n counter, PRIMARY KEY (k, c)", "COMPACT STORAGE")
    for replica in (1, 2, 1):
        node.count_as(replica)
        update = "UPDATE $t SET n = n + {} WHERE k = {} AND c = {}"
        write(node, table, (update.format(n, n // 4, n % 4) for n in range(0, 24, replica)))
    write(node, table, "DELETE FROM $t WHERE k = 0 AND c = 1", "DELETE FROM $t WHERE k = 2")


def compact_static_counter(node: Node, table: str) -> None:
    node.create_table(table, "k int PRIMARY KEY, n counter, m counter", "COMPACT STORAGE")
    for replica, column in ((1, "n"), (2, "n"), (2, "m")):
        node.count_as(replica)
        update = f"UPDATE $t SET {column} = {column} + {{0}} WHERE k = {{0}}"
        write(node, table, map(update.format, range(0, 12, replica)))
    write(node, table, "DELETE n FROM $t WHERE k = 2", "DELETE FROM $t WHERE k = 4")


COMPACT = (
    compact_dense,
    compact_keys_only,
    compact_composite,
    compact_static,
    compact_counter,
    compact_static_counter,
)


def drop_compact_storage(node: Node, table: str) -> None:
    """Then deletes a partition and writes a row, using any column that has come out of hiding."""
    node.cql(f"ALTER TABLE ks.{table} DROP COMPACT STORAGE")
    columns = node.describe(table).columns
    samples = {"int": "99", "text": "'later'", "double": "9.5", "blob": "0x99"}
    if any(c.type == "counter" for c in columns):
        key = [c.name for c in columns if c.name in ("k", "c")]
        row = f"UPDATE $t SET n = n + 1 WHERE {' AND '.join(f'{name} = 99' for name in key)}"
    else:
        cells = {c.name: samples[c.type] for c in columns if c.type in samples}
        row = f"INSERT INTO $t ({', '.join(cells)}) VALUES ({', '.join(cells.values())})"
    write(node, table, "DELETE FROM $t WHERE k = 5", row)


_MARSHAL = "org.apache.cassandra.db.marshal."
_DATE, _LEXICAL = f"'{_MARSHAL}DateType'", f"'{_MARSHAL}LexicalUUIDType'"
_COMPOSITE = f"'{_MARSHAL}CompositeType({_MARSHAL}Int32Type,{_MARSHAL}UTF8Type)'"
_DYNAMIC = f"'{_MARSHAL}DynamicCompositeType(i=>{_MARSHAL}Int32Type,s=>{_MARSHAL}UTF8Type)'"
# In each list, the type's order differs from that of its modern twin, or from that of the bytes.
_DATES = ["'-86400000'", "'-1'", "'0'", "'1735689600123'"]
_COMPOSITES = ["'-1:z'", "'1'", "'1:aa'", "'1:b'"]
_UUIDS = [
    "80000000-0000-4000-8000-000000000000",
    "00000001-0000-1000-8000-000000000000",
    "00000001-0000-1000-7000-000000000000",
    "00000000-0001-1000-8000-000000000000",
]
_DYNAMICS = ["'i@-1'", "'i@1:s@b'", "'s@aa'", "'s@b:i@2'"]


def legacy_types(node: Node, table: str) -> None:
    """The three types as key, clustering, value and element, in three overlapping SSTables."""
    generator = random.Random(12)
    types = {"date": _DATE, "composite": _COMPOSITE, "uuid": _LEXICAL}
    samples = {"date": _DATES, "composite": _COMPOSITES, "uuid": _UUIDS}
    node.create_table(
        table,
        "".join(f"k_{n} {t}, c_{n} {t}, v_{n} {t}, s_{n} set<{t}>, " for n, t in types.items())
        + "a int, PRIMARY KEY ((k_date, k_composite, k_uuid), c_date, c_composite, c_uuid)",
    )

    def key(p: int) -> str:
        return " AND ".join(f"k_{name} = {values[p]}" for name, values in samples.items())

    def update(a: int) -> str:
        def each(text: str) -> list[str]:
            return [text.format(name, generator.choice(v)) for name, v in samples.items()]

        cells = ", ".join(each("v_{0} = {1}") + each("s_{0} = s_{0} + {{{1}}}"))
        where = " AND ".join([key(a % 2), *each("c_{0} = {1}")])
        return f"UPDATE $t SET a = {a}, {cells} WHERE {where}"

    for batch in range(3):
        deletes = [f"DELETE FROM $t WHERE {key(1)} AND c_date > {_DATES[3]}"] * (batch == 2)
        write(node, table, deletes, map(update, range(batch * 60, batch * 60 + 60)))


def legacy_composite_key(node: Node, table: str) -> None:
    """One key column whose type looks, in the header, like a key of two columns."""
    node.create_table(table, f"k {_COMPOSITE} PRIMARY KEY, a int")
    for a, keys in enumerate((_COMPOSITES[:3], _COMPOSITES[2:])):
        write(node, table, (f"UPDATE $t SET a = {a} WHERE k = {k}" for k in keys))


def custom_type(node: Node, table: str) -> None:
    node.create_table(table, f"k int PRIMARY KEY, a int, v {_DYNAMIC}")
    for batch in range(2):
        update = "UPDATE $t SET a = {0}, v = {1} WHERE k = {0}"
        keys = range(batch * 5, batch * 5 + 8)
        write(node, table, (update.format(k, _DYNAMICS[(k + batch) % 4]) for k in keys))


def custom_clustering(node: Node, table: str) -> None:
    node.create_table(table, f"k int, c {_DYNAMIC}, a int, PRIMARY KEY (k, c)")
    for a, values in enumerate((_DYNAMICS[:3], _DYNAMICS[1:])):
        write(node, table, (f"UPDATE $t SET a = {a} WHERE k = 1 AND c = {c}" for c in values))
