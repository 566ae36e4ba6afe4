"""Tables whose index files, though whole, would mislead a planner that trusted them.

Where Cassandra's own query loses rows, the recipe checks that it does.
"""

from collections.abc import Iterable

from oracle.jvm import JavaError
from oracle.node import Node
from oracle.recipes import create, write
from oracle.samples import HUGE, NATIVE

_PAIR = "k int PRIMARY KEY, a int, b int"
_WIDE = "k int, c int, s int static, a int, b int, PRIMARY KEY (k, c)"


def _confirm_loss(node: Node, table: str, column: str, value: int | str) -> None:
    described = node.describe(table)
    true = [row for row in node.rows(table) if described.typed(row)[column] == value]
    try:
        found = [row for row in node.rows(table, where=f"{column} = {value!r}") if row in true]
    except JavaError:
        found = []
    print(f"{table}: Cassandra {node.release} finds {len(found)} of {len(true)} rows")
    assert len(found) < len(true), f"{table} does not reproduce its case"


def _pairs(count: int = 400, ttl: int = 0) -> Iterable[str]:
    """Every tenth row has the TTL."""
    insert = "INSERT INTO $t (k, a, b) VALUES ({}, {}, {}) USING TTL {}"
    return (insert.format(k, k % 7, k % 20, ttl if k % 10 == 0 else 0) for k in range(count))


def late_index(node: Node, table: str) -> None:
    """b is indexed after rows expired, so its row ids drift. a is sound."""
    create(node, table, _PAIR, ["a"])
    write(node, table, _pairs(ttl=100))
    node.advance(200)
    node.create_index(table, "b")
    _confirm_loss(node, table, "b", 4)


def late_index_in_one_partition(node: Node, table: str) -> None:
    """The same, but the drift changes no token, only the clustering."""
    create(node, table, "k int, c int, a int, b int, PRIMARY KEY (k, c)", ["a"])
    insert = "INSERT INTO $t (k, c, a, b) VALUES (1, {0}, {0}, {0}) USING TTL {1}"
    write(node, table, (insert.format(c, 100 if c < 150 else 0) for c in range(400)))
    node.advance(200)
    node.create_index(table, "b")
    _confirm_loss(node, table, "b", 390)


def rebuilt_index(node: Node, table: str) -> None:
    """Rebuilding a rewrites the shared files, so b drifts. a is sound."""
    create(node, table, _PAIR, ["a", "b"])
    write(node, table, _pairs(ttl=100))
    node.advance(200)
    node.rebuild_index(table, f"{table}_a")


def drift_of_expired_cells(node: Node, table: str) -> None:
    """Up to 5.0.4 a rebuild numbers empty static rows too. b drifts, but all of b has expired."""
    create(node, table, _WIDE, ["a", "b"])
    expiring = "UPDATE $t USING TTL 100 SET b = {0} WHERE k = {0} AND c = 0"
    lasting = "UPDATE $t SET a = {0} WHERE k = {0} AND c = 0"
    updates = (text.format(k) for k in range(20) for text in (expiring, lasting))
    write(node, table, updates, "UPDATE $t SET s = 1 WHERE k = 0")
    node.rebuild_index(table, f"{table}_a")
    node.advance(200)


def index_after_drop(node: Node, table: str, added_again: bool) -> None:
    """The build of b skips the rows that held only a column since dropped."""
    create(node, table, _PAIR + ", gone int", ["a"])
    live = (insert for k, insert in enumerate(_pairs()) if k % 10)
    write(node, table, live, (f"UPDATE $t SET gone = 1 WHERE k = {k}" for k in range(0, 400, 10)))
    node.advance(10)
    node.cql(f"ALTER TABLE ks.{table} DROP gone")
    if added_again:
        node.cql(f"ALTER TABLE ks.{table} ADD gone int")
    node.create_index(table, "b")
    _confirm_loss(node, table, "b", 4)


def dead_static_row(node: Node, table: str) -> None:
    """A flush numbers a static row of dead cells; the later build of b does not."""
    create(node, table, _WIDE, ["a"])
    write(node, table, _wide_rows(), (f"DELETE s FROM $t WHERE k = {k}" for k in range(0, 200, 5)))
    node.create_index(table, "b")
    _confirm_loss(node, table, "b", 4)


def _wide_rows() -> Iterable[str]:
    insert = "INSERT INTO $t (k, c, a, b) VALUES ({}, {}, {}, {})"
    return (insert.format(n // 2, n % 2, n % 7, n % 20) for n in range(400))


def empty_static_row(node: Node, table: str) -> None:
    """Up to 5.0.4 the later build of b numbers static rows that do not exist."""
    create(node, table, _WIDE, ["a"])
    write(node, table, _wide_rows())
    node.create_index(table, "b")
    _confirm_loss(node, table, "b", 4)


def before_upgrade(node: Node, table: str, indexes: Iterable[str]) -> None:
    """Up to 5.0.4 a row that is only a tombstone has a row id."""
    create(node, table, _PAIR, indexes)
    live = (insert for k, insert in enumerate(_pairs()) if k % 10)
    write(node, table, live, (f"DELETE a FROM $t WHERE k = {k}" for k in range(0, 400, 10)))


def index_after_upgrade(node: Node, table: str) -> None:
    node.create_index(table, "b")
    _confirm_loss(node, table, "b", 4)


def rebuild_after_upgrade(node: Node, table: str) -> None:
    node.rebuild_index(table, f"{table}_a")


def oversized_term(node: Node, table: str) -> None:
    """Key 1000 has values that are too long to be indexed. The first SSTable has none."""
    definition = "k int PRIMARY KEY, t text, f frozen<list<text>>, s set<text>, a int"
    create(node, table, definition, ["t", "full(f)", "s", "a"])
    insert = "INSERT INTO $t (k, t, f, s, a) VALUES ({0}, '{1}', ['{1}'], {{'{1}', 'all'}}, {0})"
    write(node, table, (insert.format(k, f"v{k % 10}") for k in range(100)))
    write(
        node,
        table,
        (insert.format(k, f"v{k % 10}") for k in range(100, 120)),
        insert.format(1000, "x" * 9000),
    )
    _confirm_loss(node, table, "t", "x" * 9000)


def descending_empty_text(node: Node, table: str) -> None:
    definition = "k int, c text, PRIMARY KEY (k, c)"
    create(node, table, definition, ["c"], "CLUSTERING ORDER BY (c DESC)")
    insert = "INSERT INTO $t (k, c) VALUES ({}, '{}')"
    write(node, table, (insert.format(k, ["", "a", "b"][k % 3]) for k in range(60)))
    _confirm_loss(node, table, "c", "")


def descending_bigint(node: Node, table: str) -> None:
    """Up to 5.0.2 Meta has the greatest term as the least, and the least as the greatest.

    The terms themselves ascend. Later releases die on starting over a few such SSTables.
    """
    definition = "k int, c bigint, PRIMARY KEY (k, c)"
    create(node, table, definition, ["c"], "CLUSTERING ORDER BY (c DESC)")
    insert = "INSERT INTO $t (k, c) VALUES ({}, {})"
    for batch in range(4):
        keys = range(20 * batch, 20 * batch + 20)
        write(node, table, (insert.format(k, 4 * (k % 20 - 10) + batch) for k in keys))
        if batch == 0:  # A build writes Meta by other code than a flush does.
            node.compact(table)


def numbers(node: Node, table: str) -> None:
    """Terms that are cut short, and equal values whose bytes differ."""
    create(
        node,
        table,
        "k int PRIMARY KEY, v varint, d decimal, f float, g double, i inet, "
        "fd frozen<list<decimal>>, fg frozen<list<double>>",
        ["v", "d", "f", "g", "i", "full(fd)", "full(fg)"],
    )
    reals = ["0.0", "-0.0", "NaN", "Infinity", "-Infinity", "1.5", "-1.5"]
    values = {
        "v": [
            *NATIVE["varint"],
            *HUGE["varint"],
            "blobAsVarint(0x00000001)",
            "blobAsVarint(0xffffff)",
        ],
        "d": [*NATIVE["decimal"], *HUGE["decimal"]],
        "f": [*reals, "blobAsFloat(0xffc00000)", "blobAsFloat(0x7fc00001)"],
        "g": [*reals, "blobAsDouble(0xfff8000000000000)", "blobAsDouble(0x7ff8000000000001)"],
        "i": ["'192.0.2.7'", "blobAsInet(0x00000000000000000000ffffc0000207)", "'::1'"],
        "fd": ["[1.0]", "[1.00]", "[2]"],
        "fg": ["[0.0]", "[-0.0]", "[1.5]"],
    }
    cells = [f"{column} = {value}" for column, texts in values.items() for value in texts]
    write(node, table, (f"UPDATE $t SET {cell} WHERE k = {k}" for k, cell in enumerate(cells)))


def decimal_keys(node: Node, table: str) -> None:
    """Equal keys with different tokens."""
    node.create_table(table, "k decimal PRIMARY KEY, a int")
    keys = ["128", "128.0", "128.00", "1.28E+2", "7", "0", "0.0"]
    write(node, table, (f"INSERT INTO $t (k, a) VALUES ({k}, {a})" for a, k in enumerate(keys)))


def grown_user_type(node: Node, table: str) -> None:
    """Equal frozen values, written before and after their type gained a field."""
    node.cql("CREATE TYPE ks.grown (x int)")
    create(node, table, "k int PRIMARY KEY, u frozen<grown>", ["u"])
    write(node, table, (f"INSERT INTO $t (k, u) VALUES ({k}, {{x: {k % 3}}})" for k in range(9)))
    node.cql("ALTER TYPE ks.grown ADD y int")
    insert = "INSERT INTO $t (k, u) VALUES ({}, {{x: 1, y: {}}})"
    write(node, table, insert.format(20, "null"), insert.format(21, 5))


def expired_before_flush(node: Node, table: str) -> None:
    """Cells that were live 1,500 seconds before the snapshot, and that no index holds."""
    create(node, table, _PAIR, ["a"])
    write(node, table, _pairs(ttl=1000))
    node.advance(2000)
    node.compact(table)


def turkish_locale(node: Node, table: str) -> None:
    """The node lower-cases I to a dotless i."""
    node.create_table(table, "k int PRIMARY KEY, t text")
    words = ["TITLE", "title", "\u0130z", "\u0131", "other"]
    node.create_index(table, "t", case_sensitive="false")
    node.call("locale", language="tr")  # The node's first analyzed value fixes it for good.
    write(node, table, (f"update $t set t = '{words[k % 5]}' where k = {k}" for k in range(20)))
    node.call("locale", language="en")
    assert any("TITLE" in row.json for row in node.rows(table, where="t = 't\u0131tle'"))


def row_tombstone(node: Node, table: str) -> None:
    """Up to 5.0.4 a flush leaves out a row that came with an older deletion of itself."""
    create(node, table, "k int, c int, a int, PRIMARY KEY (k, c)", ["a"])
    insert = "INSERT INTO $t (k, c, a) VALUES ({0}, 0, {1}) USING TIMESTAMP 2"
    delete = "DELETE FROM $t USING TIMESTAMP 1 WHERE k = {0} AND c = 0"
    both = f"BEGIN UNLOGGED BATCH {delete}; {insert}; APPLY BATCH"
    write(node, table, ((insert if k % 3 else both).format(k, k % 5) for k in range(60)))
    _confirm_loss(node, table, "a", 4)


def static_only(node: Node, table: str) -> None:
    """Up to 5.0.4 an index on part of the partition key overlooks static rows."""
    definition = "p int, q int, c int, s int static, a int, PRIMARY KEY ((p, q), c)"
    create(node, table, definition, ["q", "s", "a"])
    static = "UPDATE $t SET s = {0} WHERE p = {0} AND q = {1}"
    row = "UPDATE $t SET a = {2} WHERE p = {0} AND q = {1} AND c = {2}"
    write(node, table, (static.format(p, p % 4) for p in range(20)))
    write(
        node,
        table,
        (static.format(p, p % 4) for p in range(20, 40)),
        (row.format(p, p % 4, c) for p in range(25, 45) for c in range(2)),
    )
    _confirm_loss(node, table, "q", 1)


def false_marker(node: Node, table: str) -> None:
    """Up to 5.0.4 a flush can mark an index as not empty, and write none of its files."""
    create(node, table, _PAIR, ["a", "b"])
    write(node, table, _pairs(40))
    write(
        node,
        table,
        "UPDATE $t SET a = 1 WHERE k = 100",
        "DELETE FROM $t WHERE k = 100",
        "UPDATE $t SET b = 4 WHERE k = 101",
    )


def old_empty_text(node: Node, table: str) -> None:
    """Up to 5.0.3 the empty string has another key in the trie."""
    create(node, table, "k int PRIMARY KEY, t text", ["t"])
    insert = "INSERT INTO $t (k, t) VALUES ({}, '{}')"
    write(node, table, (insert.format(k, ["", "a", "b"][k % 3]) for k in range(30)))
    node.compact(table)
    write(node, table, (insert.format(k, ["", "a", "b"][k % 3]) for k in range(30, 60)))
