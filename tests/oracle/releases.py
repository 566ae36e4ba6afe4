"""Tables that show what differs between the releases' files."""

import random
from collections.abc import Iterable

from oracle.node import Node
from oracle.recipes import DAY, SMALL_CHUNKS, create_user_types, write


def _point(n: int) -> str:
    return f"{{x: {n}, label: 'p{n % 3}'}}"


def _route(n: int) -> str:
    return f"{{start: {_point(n)}, stops: ['2024-01-0{1 + n % 9}']}}"


def _row(k: int, n: int) -> str:
    """The nth row of a partition of `every_feature`."""
    return f"k = {k} AND day = {n // 10} AND name = 'n{n % 10 // 2}' AND at = {_point(n % 2)}"


def every_feature(node: Node, table: str) -> None:
    """All that the rows of a release can hold, in four SSTables. The third is not compressed."""
    generator = random.Random(8)
    is_6 = node.version >= (6,)
    has_open_types = node.version >= (3, 6)
    create_user_types(node)
    node.create_table(
        table,
        "k int, day int, name text, at frozen<point>, owner text static, "
        + (
            "a int CHECK a >= -1 AND a < 1000, note text CHECK LENGTH() < 100, "
            if is_6
            else "a int, note text, "
        )
        + "id timeuuid, l list<int>, tags set<text>, m map<text, int>, trip frozen<route>, "
        "stops list<frozen<point>>, by_point map<frozen<point>, int>, pair tuple<int, text>, "
        f"back int, gone frozen<point>, {'open point, ' if has_open_types else ''}"
        "PRIMARY KEY (k, day, name, at)",
        "CLUSTERING ORDER BY (day DESC, name ASC, at ASC)",
        SMALL_CHUNKS,
    )
    if is_6:
        for target in ("a", "day", "owner", "tags"):
            node.create_index(table, target)

    def rows(k: int, numbers: Iterable[int]) -> Iterable[str]:
        for n in numbers:
            a = generator.randrange(40)
            cells = [f"a = {a}", f"note = '{'n' * generator.randrange(50)}'", f"back = {n}"]
            rare = [
                f"id = {generator.getrandbits(32):08x}-c7d3-11ef-b7c7-599431396e73",
                f"l = [{a}, {n}]",
                f"tags = {{'t{a % 4}', 'all'}}",
                f"m = {{'x': {a}, 'y{n % 2}': 0}}",
                f"trip = {_route(a)}",
                f"stops = [{_point(a)}, {_point(n)}]",
                f"by_point = {{{_point(a % 4)}: {n}}}",
                f"pair = ({a}, 'b')",
                f"gone = {_point(n)}",
                *([f"open = {_point(a)}"] if has_open_types else []),
            ]
            cells += [cell for cell in rare if generator.random() < 0.2]
            ttl = generator.choice([0] * 6 + [1000, 400 * DAY])
            yield f"UPDATE $t USING TTL {ttl} SET {', '.join(cells)} WHERE {_row(k, n)}"

    sizes = {k: 140 if k == 0 else 30 if k < 3 else 3 for k in range(14)}
    tied = "UPDATE $t USING TIMESTAMP 5{} SET {} WHERE {}"
    bare = "INSERT INTO $t (k, day, name, at) VALUES ({}, 1, '', {}) USING TTL {}"
    write(
        node,
        table,
        *(rows(k, range(0, size, 2)) for k, size in sizes.items()),
        (f"UPDATE $t SET owner = 'o{k % 3}' WHERE k = {k}" for k in range(0, 18, 2)),
        (tied.format("", "a = 2, note = 'tie'", _row(20, n)) for n in range(6)),
        f"UPDATE $t SET gone = {_point(1)} WHERE {_row(21, 0)}",
        (bare.format(22 + n, _point(n), ttl) for n, ttl in enumerate((0, 1000, DAY))),
    )
    write(
        node,
        table,
        "DELETE FROM $t WHERE k = 0 AND day > 3 AND day <= 9",
        "DELETE FROM $t WHERE k = 0 AND day = 11 AND name >= 'n1' AND name < 'n3'",
        "DELETE FROM $t WHERE k = 1 AND day >= 2",
        "DELETE FROM $t WHERE k = 3",
        *(rows(k, range(1, size, 2)) for k, size in sizes.items()),
        tied.format("", "a = 1, note = 'tied'", _row(20, 0)),
        tied.format("", "a = -1", _row(20, 1)),
        f"DELETE a FROM $t USING TIMESTAMP 5 WHERE {_row(20, 2)}",
        f"DELETE FROM $t USING TIMESTAMP 5 WHERE {_row(20, 3)}",
        tied.format(f" AND TTL {DAY}", "a = 3", _row(20, 4)),
        tied.format(f" AND TTL {DAY}", "a = 1", _row(20, 5)),
    )
    node.advance(10)
    node.cql(f"ALTER TABLE ks.{table} DROP {column}" for column in ("back", "gone"))
    node.advance(10)
    node.cql(f"ALTER TABLE ks.{table} ADD back int")
    node.cql(f"ALTER TABLE ks.{table} WITH compression = {{'enabled': false}}")
    changes = "l = l + [7], tags = tags - {'all'}, m['z'] = 1, back = -1"
    changes += ", open.label = 'moved'" if has_open_types else ""
    write(
        node,
        table,
        (f"UPDATE $t SET {changes} WHERE {_row(0, n)}" for n in range(0, 140, 4)),
        (f"DELETE m['x'], stops FROM $t WHERE {_row(2, n)}" for n in range(0, 30, 3)),
    )
    node.cql(f"ALTER TABLE ks.{table} WITH {SMALL_CHUNKS}")
    write(
        node,
        table,
        "DELETE FROM $t WHERE k = 0 AND day = 12",
        "DELETE FROM $t WHERE k = 0 AND day = 1 AND name = 'n2'",
        "DELETE FROM $t WHERE k = 0 AND day >= 7 AND day < 9",
        "DELETE FROM $t WHERE k = 2 AND day < 1",
        f"DELETE FROM $t WHERE {_row(0, 21)}",
        "DELETE owner FROM $t WHERE k = 4",
        "DELETE FROM $t WHERE k = 6",
    )
    node.advance(2000)
    if is_6:
        _annotate(node, table)


def _annotate(node: Node, table: str) -> None:
    """Puts into the schema what is new in 6.0."""
    node.cql(
        [
            f"ALTER TABLE ks.{table} ADD required text CHECK NOT NULL",
            f"ALTER TABLE ks.{table} ADD document text CHECK JSON AND OCTET_LENGTH() <= 1000",
            f"ALTER TABLE ks.{table} ADD code text CHECK NOT NULL AND REGEXP() = '[a-z,;)]+'",
            f"COMMENT ON TABLE ks.{table} IS 'it''s a table; (really)'",
            f"COMMENT ON COLUMN ks.{table}.a IS 'a column'",
            "COMMENT ON TYPE ks.point IS 'a type'",
            "COMMENT ON FIELD ks.point.x IS 'a field'",
            f"SECURITY LABEL ON TABLE ks.{table} IS 'internal'",
            f"SECURITY LABEL ON COLUMN ks.{table}.note IS 'personal'",
            "SECURITY LABEL ON TYPE ks.point IS 'public'",
        ]
    )
    cells = "required = 'r', document = '{}', code = 'abc'"
    write(node, table, f"UPDATE $t SET {cells} WHERE {_row(30, 0)}")


def zstd_dictionary(node: Node, table: str) -> None:
    """One SSTable from before any training, then one for each of two dictionaries."""
    node.create_table(
        table,
        "k int PRIMARY KEY, a int, b text",
        "compression = {'class': 'ZstdDictionaryCompressor', 'chunk_length_in_kb': 1, "
        "'training_max_dictionary_size': '2KiB'}",
    )
    node.create_index(table, "a")
    insert = "INSERT INTO $t (k, a, b) VALUES ({0}, {1}, 'order {0} was {2} to depot {1} today')"
    for batch, word in enumerate(("shipped", "returned", "carried")):
        if batch:
            node.train_dictionary(table)
        keys = range(batch * 60, batch * 60 + 300)
        write(node, table, (insert.format(k, (k + batch) % 25, word) for k in keys))


def before_each_upgrade(node: Node, table: str, batch: int) -> None:
    """One more SSTable. Batch 0 creates the table, and batch 1 adds a type that is not frozen."""
    if batch == 0:
        create_user_types(node)
        node.create_table(
            table,
            "k int, at frozen<point>, s frozen<point> static, a int, p frozen<point>, "
            "trip frozen<route>, stops set<frozen<point>>, PRIMARY KEY (k, at)",
        )
    elif batch == 1:
        node.cql(f"ALTER TABLE ks.{table} ADD open point")

    def update(n: int) -> str:
        cells = [f"a = {batch}", f"stops = stops + {{{_point(batch)}}}"]
        cells += [f"p = {_point(n)}", f"trip = {_route(n)}"] if n % 4 >= batch else []
        cells += [f"open.x = {n}" if n % 2 else f"open = {_point(batch)}"] if batch else []
        return f"UPDATE $t SET {', '.join(cells)} WHERE k = {n // 5} AND at = {_point(n % 5)}"

    write(
        node,
        table,
        map(update, range(batch * 15, batch * 15 + 40)),
        (f"UPDATE $t SET s = {_point(batch)} WHERE k = {k}" for k in range(batch, 12, 3)),
        f"DELETE FROM $t WHERE k = {batch} AND at > {_point(2)}",
        f"DELETE p FROM $t WHERE k = {batch + 1} AND at = {_point(0)}",
    )


def old_bounds(node: Node, table: str) -> None:
    """Before md, statistics leave out the open ends of range tombstones (CASSANDRA-14861).

    The second SSTable claims 2 <= c <= 5 and d = 3, yet deletes rows outside both.
    """
    node.create_table(table, "k int, c int, d int, a int, PRIMARY KEY (k, c, d)")
    insert = "INSERT INTO $t (k, c, d, a) VALUES ({}, {}, {}, {})"
    write(
        node,
        table,
        (insert.format(k, n // 5, n % 5, n) for k in range(4) for n in range(50)),
    )
    write(
        node,
        table,
        "DELETE FROM $t WHERE k = 0 AND c > 5",
        "DELETE FROM $t WHERE k = 1 AND c < 2",
        "DELETE FROM $t WHERE k = 2 AND c = 4",
        insert.format(3, 4, 3, -1),
    )
    true = node.rows(table)
    risen = [row for row in node.rows(table, where="k = 0 AND c >= 8") if row not in true]
    print(f"{table}: Cassandra {node.release} finds {len(risen)} deleted rows")
    assert risen, f"{table} does not reproduce its case"


def legacy_index(node: Node, table: str) -> None:
    """Three SSTables, and an index with two. Before CASSANDRA-10968, the manifest lists those."""
    node.create_table(table, "k int PRIMARY KEY, a int")
    for batch in range(3):
        if batch == 2:
            node.create_legacy_index(table, "a")
        keys = range(batch * 10, batch * 10 + 20)
        write(node, table, (f"UPDATE $t SET a = {k % 5 + batch} WHERE k = {k}" for k in keys))
