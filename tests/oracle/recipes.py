"""Tables that ordinary use leaves behind. Each recipe fills the table that it is given."""

import random
from collections.abc import Iterable

from oracle.node import Node
from oracle.samples import INDEXABLE, NATIVE, VOIDABLE, pick
from oracle.values import literal, quote_name

DAY = 86_400
SMALL_CHUNKS = "compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 4}"


def write(node: Node, table: str, *statements: str | Iterable[str]) -> None:
    """Writes one SSTable. In the statements, $t stands for the table."""
    for group in statements:
        texts = [group] if isinstance(group, str) else group
        node.cql(text.replace("$t", f"ks.{table}") for text in texts)
    node.flush(table)


def create(node: Node, table: str, definition: str, indexes: Iterable[str], *options: str) -> None:
    node.create_table(table, definition, *options)
    for target in indexes:
        node.create_index(table, target)


def people(node: Node, table: str, count: int = 3000) -> None:
    """One row a partition. Some have age and gender in different SSTables."""
    generator = random.Random(1)
    definition = "id int PRIMARY KEY, age int, gender text, email text, city text, score double"
    create(node, table, definition, ["age", "gender", "email", "city"], SMALL_CHUNKS)
    cities = ["Lagos", "Lima", "Lisbon", "Mumbai", "Osaka", "Oslo", "Perth", "Quito", "Toronto"]

    def insert(id: int) -> str:
        return (
            f"INSERT INTO $t (id, age, gender, email, city, score) VALUES ({id}, "
            f"{generator.randint(1, 90)}, '{generator.choice(['female', 'male'])}', "
            f"'user{id}@example.com', '{generator.choice(cities)}', {generator.randrange(400) / 4})"
        )

    write(node, table, map(insert, range(0, count, 2)))
    write(node, table, map(insert, range(1, count, 2)))
    ages = {id: generator.randint(1, 90) for id in range(3, count, 20)}
    write(node, table, (f"UPDATE $t SET age = {age} WHERE id = {id}" for id, age in ages.items()))
    # No index finds anything in this SSTable.
    write(
        node,
        table,
        (f"DELETE FROM $t WHERE id = {id}" for id in range(5, count, 50)),
        (f"DELETE gender FROM $t WHERE id = {id}" for id in range(6, count, 50)),
        (f"UPDATE $t SET score = -1 WHERE id = {id}" for id in range(8, count, 50)),
    )


def few_people(node: Node, table: str) -> None:
    people(node, table, 500)


def wide(node: Node, table: str) -> None:
    """Row indexes, range tombstones, a composite key, static columns and DESC clustering."""
    generator = random.Random(2)
    create(
        node,
        table,
        "site text, day int, vt int, tt int, owner text static, a int, b int, note text, "
        "PRIMARY KEY ((site, day), vt, tt)",
        ["day", "vt", "tt", "owner", "a", "b"],
        "CLUSTERING ORDER BY (vt ASC, tt DESC)",
        SMALL_CHUNKS,
    )

    def key(p: int) -> str:
        return f"site = 's{p % 5}' AND day = {p}"

    def rows(p: int, times: Iterable[int], columns: str = "ab") -> Iterable[str]:
        for t in times:
            cells = ", ".join(f"{c} = {generator.randrange(60)}" for c in columns)
            yield (
                f"UPDATE $t SET {cells}, note = '{'n' * generator.randrange(60)}' "
                f"WHERE {key(p)} AND vt = {t // 10} AND tt = {t % 10}"
            )

    sizes = {p: 400 if p < 2 else 60 if p < 5 else generator.randrange(4) for p in range(40)}
    write(
        node,
        table,
        *(rows(p, range(0, size, 2)) for p, size in sizes.items()),
        (f"UPDATE $t SET owner = 'o{p % 7}' WHERE {key(p)}" for p in range(0, 44, 2)),
    )
    write(
        node,
        table,
        f"DELETE FROM $t WHERE {key(0)} AND vt > 5 AND vt <= 30",
        f"DELETE FROM $t WHERE {key(1)} AND vt = 3 AND tt >= 2 AND tt < 7",
        f"DELETE FROM $t WHERE {key(1)} AND vt >= 35",
        f"DELETE FROM $t WHERE {key(2)}",
        *(rows(p, range(1, size, 2)) for p, size in sizes.items()),
    )
    write(
        node,
        table,
        f"DELETE FROM $t WHERE {key(0)} AND vt >= 20 AND vt < 25",
        f"DELETE FROM $t WHERE {key(0)} AND vt >= 25 AND vt < 28",
        f"DELETE FROM $t WHERE {key(3)} AND vt < 2",
        f"DELETE FROM $t WHERE {key(1)} AND vt = 10 AND tt = 4",
        f"DELETE owner FROM $t WHERE {key(4)}",
        f"DELETE FROM $t WHERE {key(6)}",
        "INSERT INTO $t (site, day, vt, tt) VALUES ('bare', 50, 1, 1)",
        rows(0, range(0, 400, 7), "a"),
        rows(1, range(0, 400, 9), "b"),
    )


def large_partition(node: Node, table: str) -> None:
    """A range tombstone that spans many blocks hides rows of an older SSTable."""
    definition = "k int, c int, s int static, a int, padding text, PRIMARY KEY (k, c)"
    create(node, table, definition, ["a"], SMALL_CHUNKS)
    insert = "INSERT INTO $t (k, c, a, padding) VALUES (1, {0}, {1}, '{2}')"

    def rows(numbers: Iterable[int]) -> Iterable[str]:
        return (insert.format(c, c % 2000, "p" * 200) for c in numbers)

    write(node, table, rows(range(8000)), "UPDATE $t SET s = 5 WHERE k = 1")
    write(
        node,
        table,
        "DELETE FROM $t WHERE k = 1 AND c >= 1000 AND c < 5000",
        rows(range(1001, 5000, 3)),
    )


def _random_rows(node: Node, table: str, keys: Iterable[int], seed: int) -> Iterable[str]:
    generator = random.Random(seed)
    types = {name: type for name, type in node.describe(table).types.items() if name != "k"}
    for k in keys:
        chosen = {name: type for name, type in types.items() if generator.random() < 0.85}
        values = ", ".join(literal(type, pick(type, generator)) for type in chosen.values())
        yield f"INSERT INTO $t (k, {', '.join(map(quote_name, chosen))}) VALUES ({k}, {values})"


def _samples_and_voids(kinds: Iterable[str], node: Node, table: str) -> Iterable[str]:
    types = node.describe(table).types
    for kind in kinds:
        texts = [literal(types[f"c_{kind}"], value) for value in NATIVE[kind]]
        for k, text in enumerate(texts):
            yield f"UPDATE $t SET c_{kind} = {text} WHERE k = {100 + k}"
        if kind in VOIDABLE:
            yield f"UPDATE $t SET c_{kind} = blobAs{kind}(0x) WHERE k = 200"


def create_user_types(node: Node) -> None:
    node.cql("CREATE TYPE IF NOT EXISTS ks.point (x int, label text)")
    node.cql("CREATE TYPE IF NOT EXISTS ks.route (start frozen<point>, stops frozen<list<date>>)")


def types(node: Node, table: str) -> None:
    """Every type, with collections and UDTs changed element by element. No index."""
    create_user_types(node)
    node.create_table(
        table,
        "k int PRIMARY KEY, "
        + "".join(f"c_{kind} {kind}, " for kind in NATIVE)
        + 'l list<int>, s set<text>, m map<text, double>, "Mixed Case" text, '
        "fl frozen<list<text>>, fs frozen<set<uuid>>, fm frozen<map<int, blob>>, "
        "t tuple<int, text, decimal>, u point, fu frozen<route>, ld list<duration>, "
        "nested map<date, frozen<list<frozen<tuple<bigint, frozen<set<inet>>>>>>>, "
        "by_point map<frozen<point>, timestamp>, vf vector<float, 3>, vt vector<text, 2>",
    )
    write(node, table, _random_rows(node, table, range(30), 3))
    write(node, table, _random_rows(node, table, range(25, 35), 4))
    write(
        node,
        table,
        _samples_and_voids(NATIVE, node, table),
        (f"UPDATE $t SET l = l + [{k}], s = s - {{'a', ''}} WHERE k = {k}" for k in range(15)),
        (f"UPDATE $t SET l = [-{k}] + l, m['a'] = {k}.5 WHERE k = {k}" for k in range(10, 20)),
        (f"UPDATE $t SET u.x = {k}, s = s + {{'new'}} WHERE k = {k}" for k in range(20, 28)),
        (f"DELETE u.label, m['A'], l FROM $t WHERE k = {k}" for k in range(0, 30, 4)),
        "DELETE u.x, u.label FROM $t WHERE k = 1",
        "INSERT INTO $t (k) VALUES (300)",
    )


def indexed(node: Node, table: str) -> None:
    """Every indexable type and target, analyzers, and a vector and a legacy index."""
    create_user_types(node)
    create(
        node,
        table,
        "k int PRIMARY KEY, "
        + "".join(f"c_{kind} {kind}, " for kind in INDEXABLE)
        + "l list<int>, s set<text>, m map<text, int>, mb map<bigint, decimal>, "
        "fl frozen<list<text>>, fm frozen<map<int, double>>, t tuple<int, text>, u frozen<point>, "
        "lower text, nfc text, folded text, every text, v vector<float, 2>, legacy int",
        [
            *(f"c_{kind}" for kind in INDEXABLE),
            *["l", "s", "keys(m)", "values(m)", "entries(m)", "entries(mb)"],
            *["full(fl)", "full(fm)", "t", "u", "v"],
        ],
    )
    node.create_index(table, "lower", case_sensitive="false")
    node.create_index(table, "nfc", normalize="true")
    node.create_index(table, "folded", ascii="true")
    node.create_index(table, "every", case_sensitive="false", normalize="true", ascii="true")
    node.cql(f"CREATE INDEX {table}_legacy ON ks.{table} (legacy)")
    node.await_indexes(table)
    write(node, table, _random_rows(node, table, range(60), 5))
    node.compact(table)
    write(
        node,
        table,
        _random_rows(node, table, range(50, 70), 6),
        _samples_and_voids(INDEXABLE, node, table),
    )


def _clustered(node: Node, table: str, order: str) -> None:
    generator = random.Random(7)
    columns = {f"c_{kind}": kind for kind in INDEXABLE} | {"c_frozen": "frozen<list<int>>"}
    names = ", ".join(columns)
    create(
        node,
        table,
        f"k int, {', '.join(map(' '.join, columns.items()))}, v int, PRIMARY KEY (k, {names})",
        [*(f"c_{kind}" for kind in INDEXABLE), "full(c_frozen)", "v"],
        f"CLUSTERING ORDER BY ({', '.join(f'{name} {order}' for name in columns)})",
    )
    types = [type for name, type in node.describe(table).types.items() if name in columns]
    rows = [", ".join(literal(type, pick(type, generator)) for type in types) for _ in range(90)]
    write(
        node,
        table,
        (
            f"INSERT INTO $t (k, {names}, v) VALUES ({min(n, 60)}, {row}, {n % 5})"
            for n, row in enumerate(rows)
        ),
    )


def ascending(node: Node, table: str) -> None:
    """An indexed clustering column of every type."""
    _clustered(node, table, "ASC")


def descending(node: Node, table: str) -> None:
    _clustered(node, table, "DESC")


def segments(node: Node, table: str) -> None:
    """Many segments, cut inside partitions and collections."""
    create(
        node,
        table,
        "k int, c int, n int, word text, tags set<int>, PRIMARY KEY (k, c)",
        ["n", "word", "tags"],
    )
    write(
        node,
        table,
        (
            f"INSERT INTO $t (k, c, n, word, tags) VALUES ({i // 7}, {i % 7}, {i * 37 % 1000}, "
            f"'w{i % 41}', {{{i % 13}, {20 + i % 5}}})"
            for i in range(1500)
        ),
    )
    with node.small_segments(170):
        node.compact(table)


def deep_tree(node: Node, table: str) -> None:
    """One segment whose tree has several levels, and whose postings have many blocks."""
    create(node, table, "k int PRIMARY KEY, l list<int>, w set<text>", ["l", "w"])
    write(
        node,
        table,
        (
            f"INSERT INTO $t (k, l, w) VALUES ({k}, {[k * 7 % 500 + j * j for j in range(30)]}, "
            f"{{'all', 'w{k % 300}'}})"
            for k in range(400)
        ),
    )


def empty_indexes(node: Node, table: str) -> None:
    """An index with no term, and an SSTable with no live row."""
    create(
        node, table, "k int PRIMARY KEY, a int, never int, unused text", ["a", "never", "unused"]
    )
    write(node, table, (f"INSERT INTO $t (k, a) VALUES ({k}, {k % 5})" for k in range(50)))
    write(node, table, (f"DELETE FROM $t WHERE k = {k}" for k in range(0, 50, 4)))


def dropped(node: Node, table: str) -> None:
    """`gone` is dropped; `back` and `tags` are dropped and added again."""
    create(node, table, "k int PRIMARY KEY, a int, gone text, back int, tags set<int>", ["a"])
    insert = "INSERT INTO $t (k, a, gone, back, tags) VALUES ({0}, {1}, 'g', {0}, {{1, 2}})"
    write(
        node,
        table,
        (insert.format(k, k % 3) for k in range(20)),
        "UPDATE $t SET gone = 'the only cell' WHERE k = 50",
    )
    node.advance(10)
    node.cql(f"ALTER TABLE ks.{table} DROP (gone, back, tags)")
    node.advance(10)
    node.cql(f"ALTER TABLE ks.{table} ADD (back int, tags set<int>, added text)")
    node.create_index(table, "back")
    update = "UPDATE $t SET back = -{0}, tags = tags + {{3}}, added = 'new' WHERE k = {0}"
    write(node, table, (update.format(k) for k in range(15, 25)))


def ttls(node: Node, table: str) -> None:
    """Expired and expiring rows and cells, and timestamp ties. Every index is sound."""
    create(node, table, "k int PRIMARY KEY, a int, b text, s set<int>", ["a", "b"])
    lives = [0, 1000, DAY, 400 * DAY]
    write(
        node,
        table,
        (
            f"INSERT INTO $t (k, a, b, s) VALUES ({k}, {k % 10}, 'b{k % 7}', {{1}}) "
            f"USING TTL {lives[k % 4]}"
            for k in range(200)
        ),
        (
            f"UPDATE $t USING TIMESTAMP 5 SET a = 2, b = 'tie' WHERE k = {k}"
            for k in range(300, 305)
        ),
    )
    write(
        node,
        table,
        (
            f"UPDATE $t USING TTL 1000 SET a = 77, s = s + {{2}} WHERE k = {k}"
            for k in range(0, 60, 3)
        ),
        (f"DELETE FROM $t WHERE k = {k}" for k in range(100, 120)),
        "UPDATE $t USING TIMESTAMP 5 SET a = 1, b = 'tied' WHERE k = 300",
        "UPDATE $t USING TIMESTAMP 5 SET a = -1 WHERE k = 301",
        "DELETE a FROM $t USING TIMESTAMP 5 WHERE k = 302",
        "DELETE FROM $t USING TIMESTAMP 5 WHERE k = 303",
        f"UPDATE $t USING TIMESTAMP 5 AND TTL {DAY} SET a = 1 WHERE k = 304",
    )
    node.advance(2000)


def overlapping_batch(node: Node, table: str, batch: int) -> None:
    """One more SSTable, for a table made by `create_plain`."""
    insert = "INSERT INTO $t (k, a, b) VALUES ({}, {}, '{}')"
    keys = range(batch * 80, batch * 80 + 120)
    write(node, table, (insert.format(k, (k + batch) % 25, f"value {k % 9} " * 8) for k in keys))


def create_plain(node: Node, table: str) -> None:
    create(node, table, "k int PRIMARY KEY, a int, b text", ["a", "b"])


def codecs(node: Node, table: str) -> None:
    """One SSTable for each codec, one whose chunks are stored raw, and one with no codec."""
    create_plain(node, table)
    names = ("LZ4", "Zstd", "Snappy", "Deflate", "Noop")
    settings = [f"'class': '{name}Compressor', 'chunk_length_in_kb': 4" for name in names]
    settings += [settings[0] + ", 'min_compress_ratio': 50", "'enabled': false"]
    for batch, setting in enumerate(settings):
        node.cql(f"ALTER TABLE ks.{table} WITH compression = {{{setting}}}")
        overlapping_batch(node, table, batch)


def counters(node: Node, table: str) -> None:
    node.create_table(table, "k int PRIMARY KEY, n counter")
    for _ in range(2):
        write(node, table, (f"UPDATE $t SET n = n + {k} WHERE k = {k}" for k in range(5)))


def replica(node: Node, table: str, number: int) -> None:
    """Replica 1, 2 or 3. Key 1000 has a = 1 on the first alone, and b = 2 on the second alone."""
    create(
        node,
        table,
        "k int PRIMARY KEY, a int, b int, origin text",
        ["a", "b"],
        "ID = 5a1383f0-c7d3-11ef-b7c7-599431396e73",
    )
    insert = "INSERT INTO $t (k, a, b, origin) VALUES ({}, {}, {}, '{}') USING TIMESTAMP {}"
    own = ["a = 1", "b = 2", "origin = null"][number - 1]
    missed = range(number, 300, 10)
    write(
        node,
        table,
        (insert.format(k, k % 5, k % 7, "all", 1) for k in range(300) if k not in missed),
    )
    write(
        node,
        table,
        (
            insert.format(k, 10 + number, number, f"node{number}", 10 + number)
            for k in range(0, 300, 9 + number)
        ),
        (f"DELETE FROM $t USING TIMESTAMP 20 WHERE k = {k}" for k in range(4 + number, 300, 30)),
        f"UPDATE $t USING TIMESTAMP 30 SET {own} WHERE k = 1000",
    )
