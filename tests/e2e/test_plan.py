"""Plans of real snapshots: sound, tight, and made of the offsets that Cassandra reads."""

import json
import shutil
from itertools import combinations, pairwise

import pytest

from harness.judge import Judge, stored_versions
from harness.plans import MAX_TOKEN, MIN_TOKEN, check_ranges, joined, planned_tokens, splits_of
from model.filters import Leaf, Not, Rows, either, every, positions
from oracle import recipes
from oracle.truth import load
from oracle.values import Type

PEOPLE = ["people", "people_oa", "people_da"]
WIDE = ["wide_nb", "wide_oa", "wide_da"]


def number(column, op, *values):
    return Leaf(column, Type("int"), op, values)


def text(column, op, *values):
    return Leaf(column, Type("text"), op, values)


WOMEN_OVER_30 = every(number("age", ">", 30), text("gender", "=", "female"))
OF_PEOPLE = [
    WOMEN_OVER_30,
    text("email", "=", "user42@example.com"),
    text("email", "=", "nobody@example.com"),
    number("age", "BETWEEN", 20, 22),
    number("age", "!=", 40),
    either(number("age", "<=", 3), text("city", "IN", "Oslo", "Lima")),
    Not(either(number("age", ">=", 10), text("gender", "=", "male"))),
]
OF_WIDE = [
    number("a", "=", 7),
    every(number("a", "<", 6), number("b", ">", 50)),
    every(number("vt", "<", 40), number("vt", ">", 3), number("tt", "<", 7), number("a", "=", 1)),
    every(text("owner", "=", "o2"), number("b", ">=", 30)),
    either(text("owner", "=", "o0"), number("day", "=", 17)),
]
OF_PLAIN = [number("a", "=", 3), every(number("a", ">", 20), text("b", "=", "value 4 " * 8))]
FILTERS = {
    **dict.fromkeys(PEOPLE, OF_PEOPLE),
    **dict.fromkeys(WIDE, OF_WIDE),
    **dict.fromkeys(["mixed", "codecs"], OF_PLAIN),
    "segments": [number("n", "<", 15), every(text("word", "=", "w7"), number("n", ">", 500))],
}


def matching(truth, rows, filter):
    typed = Rows([truth.table.typed(row) for row in rows])
    return [rows[n] for n in positions(typed.evaluate(filter))]


def check_with_cassandras_scanner(saiplan, oracle, truth, filters):
    table = oracle.load_schema(truth.folder)
    for filter in filters:
        splits = splits_of(saiplan.plan(truth.folder, "--splits", 3, where=filter.sql()))
        check_ranges(splits, truth)
        read = []
        for split in splits:
            files = {truth.folder / name: ranges for name, ranges in split.byte_ranges.items()}
            read += oracle.scan(table, files, truth.now)
        assert matching(truth, read, filter) == matching(truth, truth.rows, filter), filter.sql()


@pytest.mark.parametrize("name", FILTERS)
def test_cassandras_scanner_finds_every_row_in_the_byte_ranges(saiplan, oracle, name):
    check_with_cassandras_scanner(saiplan, oracle, load(name), FILTERS[name])


def test_fresh_snapshots(saiplan, oracle):
    recipes.wide(oracle, "fresh_wide")
    check_with_cassandras_scanner(saiplan, oracle, oracle.record("fresh_wide"), OF_WIDE)
    with oracle.small_segments(100):
        oracle.compact("fresh_wide")
    check_with_cassandras_scanner(saiplan, oracle, oracle.record("fresh_wide"), OF_WIDE)


@pytest.mark.parametrize("name", FILTERS)
def test_the_plan_holds_exactly_what_the_indexes_allow(api, oracle, name):
    truth = load(name)
    judge = Judge(api, truth)
    judge.demand_tightness(stored_versions(oracle, truth))
    for filter in FILTERS[name]:
        planned, allowed = judge.check(filter), judge.allowed(filter)
        assert judge.check(filter, cached=True) == judge.check(filter, cached=True) == planned
        # Two bounds on one column are merged, and then exclude more than each does.
        assert planned == allowed or filter is OF_WIDE[2], filter.sql()


def test_a_row_whose_columns_lie_in_different_sstables(saiplan):
    people = load("people")
    ages_only = {p.token for p in people.partitions["nb-3-big-Data.db"]}
    wanted = {row.token for row in matching(people, people.rows, WOMEN_OVER_30)} & ages_only
    splits = splits_of(saiplan.plan(people.folder, where=WOMEN_OVER_30.sql()))
    assert wanted and wanted <= planned_tokens(splits, people)


def test_a_delete_in_an_sstable_with_no_hit_is_read(saiplan):
    people = load("people")
    where = "email = 'user5@example.com'"
    (split,) = splits_of(saiplan.plan(people.folder, where=where))
    assert set(split.byte_ranges) == {"nb-2-big-Data.db", "nb-4-big-Data.db"}
    assert saiplan.scan(people.folder, where=where) == []


@pytest.mark.parametrize("lost", ["people_age+PostingLists", "people_age+Meta", "RowToToken"])
def test_an_sstable_that_lost_an_index_file_adds_only_its_own_partitions(saiplan, tmp_path, lost):
    people = load("people")
    whole = splits_of(saiplan.plan(people.folder, where="age = 33"))
    copy = shutil.copytree(people.folder, tmp_path / "people")
    (copy / f"nb-3-big-SAI+aa+{lost}.db").unlink()
    plan = saiplan.plan(copy, where="age = 33")
    own = {p.token for p in people.partitions["nb-3-big-Data.db"]}
    assert planned_tokens(splits_of(plan), people) == planned_tokens(whole, people) | own
    (fallback,) = plan["fallbacks"]
    assert fallback["sstable"].endswith("nb-3-big-Data.db")


def test_a_leaf_with_no_index_is_everything_and_says_so(saiplan):
    people = load("people")

    def tokens(where):
        return planned_tokens(splits_of(saiplan.plan(people.folder, where=where)), people)

    assert tokens("age = 33 AND score > 5") == tokens("age = 33") != set(people.tokens)
    assert tokens("age = 33 OR score > 5") == set(people.tokens)
    (fallback,) = saiplan.plan(people.folder, where="age = 33 AND score > 5")["fallbacks"]
    assert "score" in fallback["leaf"]


def test_statistics_prune_by_write_time_and_the_first_clustering_column(saiplan, oracle):
    oracle.create_table("bounded", "k int, c int, d int, a int, PRIMARY KEY (k, c, d)")
    insert = "INSERT INTO $t (k, c, d, a) VALUES ({0}, {0}, {1}, 0) USING TIMESTAMP {0}"
    for start in (0, 10, 20):
        recipes.write(oracle, "bounded", (insert.format(start + n, n * 3 % 10) for n in range(10)))
    truth = oracle.record("bounded")

    def keys(where):
        planned = planned_tokens(splits_of(saiplan.plan(truth.folder, where=where)), truth)
        return {row["k"] for row in truth.typed_rows if row[truth.table.token] in planned}

    assert keys("c BETWEEN 12 AND 19") == keys("writetime(a) = 10") == set(range(10, 20))
    assert keys("c < 3 OR writetime(a) > 19") == {*range(10), *range(20, 30)}
    assert keys("c > 29") == set()
    assert keys("d = 9") == set(range(30))  # No SSTable's first or last row has it.


@pytest.mark.parametrize("name", ["people", "people_da", "mixed"])
@pytest.mark.parametrize("count", [1, 2, 7, 40])
def test_splits_cover_the_ring_once_and_are_balanced(saiplan, name, count):
    truth = load(name)
    splits = splits_of(saiplan.plan(truth.folder, "--splits", count))
    assert len(splits) == count
    assert joined(r for split in splits for r in split.token_ranges) == [(MIN_TOKEN, MAX_TOKEN)]
    check_ranges(splits, truth)
    sizes = [split.size for split in splits]
    assert max(sizes) <= 1.5 * sum(sizes) / count + 1000


def test_neighbouring_candidates_are_one_range(saiplan):
    people = load("people")
    (split,) = splits_of(saiplan.plan(people.folder, "--splits", 1, where="gender = 'male'"))
    held = set(split.tokens(people.tokens))
    runs = sum(b in held and a not in held for a, b in pairwise([None, *people.tokens]))
    assert len(split.token_ranges) == runs


@pytest.mark.parametrize(("name", "where"), [("people", "age < 9"), ("wide_da", "a < 9")])
@pytest.mark.parametrize("cap", [1, 2, 5, 100, 10_000])
def test_max_ranges_reads_the_fewest_bytes(saiplan, name, where, cap):
    truth = load(name)
    sizes = dict.fromkeys(truth.tokens, 0)
    for partition in (p for partitions in truth.partitions.values() for p in partitions):
        sizes[partition.token] += partition.end - partition.start
    candidates = planned_tokens(splits_of(saiplan.plan(truth.folder, where=where)), truth)

    splits = splits_of(saiplan.plan(truth.folder, "--splits", 2, "--max-ranges", cap, where=where))
    check_ranges(splits, truth)
    assert candidates <= planned_tokens(splits, truth)
    for split in splits:
        own = [token for token in split.tokens(truth.tokens) if token in candidates]
        gaps = [sum(n for t, n in sizes.items() if a < t < b) for a, b in pairwise(own)]
        unavoidable = sorted(gaps, reverse=True)[cap - 1 :]
        assert len(split.token_ranges) <= cap
        assert split.size == sum(sizes[token] for token in own) + sum(unavoidable)


@pytest.mark.parametrize("name", ["people", "people_oa", "people_da"])
@pytest.mark.parametrize(
    "where",
    ["", "age > 30", "age = 9 AND city > ''", "id = 1 AND token(id) != 5", "id = 1 AND age > 0"],
)
def test_slices_of_the_ring_also_beyond_every_sstable(api, name, where):
    people = load(name)
    whole = planned_tokens(api.plan(people.folder, where).splits, people)
    first, last = people.tokens[0], people.tokens[-1]
    cuts = [MIN_TOKEN, first - 1, first, people.tokens[100], last - 1, last, MAX_TOKEN]
    for start, end in combinations(cuts, 2):
        part = api.plan(people.folder, where, slice={"start": start, "end": end}).splits
        assert planned_tokens(part, people) == {token for token in whole if start < token <= end}


@pytest.mark.parametrize("name", ["people", "codecs"])
def test_file_ranges_are_all_that_a_scan_needs(saiplan, tmp_path, name):
    truth = load(name)
    where = "id IN (5, 33, 2000)" if name == "people" else "k IN (100, 450, 550)"
    (split,) = saiplan.plan(truth.folder, "--splits", 1, where=where)["splits"]
    needed = {sstable["data_file"]: sstable["file_ranges"] for sstable in split["sstables"]}
    copy = shutil.copytree(truth.folder, tmp_path / name)
    for file in truth.partitions:
        stored = (copy / file).read_bytes()
        kept = bytearray(len(stored))
        for start, end in needed.get(file, []):
            kept[start:end] = stored[start:end]
        (copy / file).write_bytes(kept)
    assert saiplan.scan(copy, where=where) == saiplan.scan(truth.folder, where=where) != []


def test_cql_statements_run_on_the_node(saiplan, oracle):
    oracle.create_table("as_cql", '"Key" int, b text, a int, PRIMARY KEY (("Key", b))')
    oracle.create_index("as_cql", "a")
    insert = "INSERT INTO ks.as_cql (\"Key\", b, a) VALUES ({}, 'b', {})"
    oracle.cql(insert.format(k, k % 10) for k in range(200))
    truth = oracle.record("as_cql")

    def run(*options):
        lines = saiplan.output("plan", truth.folder, *options, "--format", "cql").splitlines()
        comments = "\n".join(line for line in lines if line.startswith("--"))
        assert str(truth.folder) in comments and truth.now_text[:19] in comments
        return [tuple(row) for s in lines if not s.startswith("--") for row in oracle.cql(s)]

    wanted = matching(truth, truth.rows, number("a", "=", 3))
    assert run("--where", "a = 3") == [row.values for row in wanted]
    assert run("--splits", 4) == [row.values for row in truth.rows]


def test_the_server_gives_the_commands_own_plan(saiplan, server):
    folder = load("wide_da").folder
    local = saiplan.plan(folder, "--splits", 3, where="a < 5")
    remote = saiplan.plan(folder, "--splits", 3, "--server", server.address, where="a < 5")
    assert splits_of(remote) == splits_of(local) != []


@pytest.mark.parametrize("name", ["mixed", "codecs", "wide_da", "empty_indexes"])
def test_describe_agrees_with_cassandra(saiplan, name):
    truth = load(name)
    table = json.loads(saiplan.output("describe", truth.folder, "--format", "json"))
    assert [(c["name"], c["type"], c["role"], c["descending"]) for c in table["columns"]] == [
        (c.name, c.type, c.role, c.descending) for c in truth.table.columns
    ]
    assert {
        s["data_file"]: (s["partitions"], s["data_bytes"], s["first_token"], s["last_token"])
        for s in table["sstables"]
    } == {
        file: (len(p), p[-1].end, str(p[0].token), str(p[-1].token))
        for file, p in truth.partitions.items()
    }


def test_an_in_list_of_100000_values(saiplan):
    people = load("people")
    where = f"email IN ({', '.join(repr(f'user{n}@example.com') for n in range(2900, 102_900))})"
    assert saiplan.scan(people.folder, where=where) == saiplan.scan(
        people.folder, where="id >= 2900"
    )
    splits = splits_of(saiplan.plan(people.folder, where=where))
    assert len(planned_tokens(splits, people)) == 100


def test_keys_are_hashed_within_one_budget_for_the_filter(api):
    def product(first):
        sites = ", ".join(f"'s{n}'" for n in range(first, first + 1200))
        return f"(site IN ({sites}) AND day IN ({', '.join(map(str, range(1200)))}))"

    folder = load("wide_oa").folder
    assert not api.plan(folder, product(0)).totals.fallbacks
    assert api.plan(folder, f"{product(0)} OR {product(1)}").totals.fallbacks


def test_a_plan_of_everything_by_seeks_blames_no_index(saiplan, fixtures, tmp_path):
    shutil.copy(fixtures / "deep_tree" / "schema.cql", tmp_path)
    for file in (fixtures / "deep_tree").glob("*-1-*"):
        if "deep_tree_w" in file.name:
            continue
        original = shutil.copy(file, tmp_path)
        for number in range(2, 321):
            (tmp_path / file.name.replace("-1-", f"-{number}-")).hardlink_to(original)
    plan = saiplan.plan(tmp_path, "--splits", 1, where="l CONTAINS 5 OR w CONTAINS 'x'")
    assert {fallback["kind"] for fallback in plan["fallbacks"]} == {"index_missing"}
