"""ILIKE and lower(), which an index that ignores case prunes."""

import json
import random
import re

import pytest

from harness import rpc
from oracle.node import Node
from oracle.truth import FIXTURES

# Letters that some locale lowers in its own way, or that change their length when lowered.
LETTERS = "iI\u0131İìÌjJįĮkK\u212a\u03c3ςΣéÉa\u0301\u0307ßẞაᲐ"
INDEXES = {
    "lowered": {"case_sensitive": "false"},
    "folded": {"case_sensitive": "false", "normalize": "true", "ascii": "true"},
    "exact": {},
}


@pytest.fixture(scope="module", params=["en", "tr", "lt"])
def names(request, tmp_path_factory):
    """A snapshot from a node of that locale, and its texts by key."""
    generator = random.Random(1)
    texts = ["".join(generator.choices(LETTERS, k=generator.randint(1, 4))) for _ in range(400)]
    texts += ["Alice", "ALICE", "alice", "Bob", "MISSISSIPPI IS IN ILLINOIS", "\u212a" * 3000]
    with Node(tmp_path_factory.mktemp("case")) as node:
        node.create_table("names", "k int PRIMARY KEY, lowered text, folded text, exact text")
        for column, settings in INDEXES.items():
            node.create_index("names", column, **settings)
        node.call("locale", language=request.param)  # The first analyzed value fixes it for good.
        node.cql(
            f"insert into ks.names (k, lowered, folded, exact) values ({k}, '{t}', '{t}', '{t}')"
            for k, t in enumerate(texts)
        )
        node.call("locale", language="en")
        return node.snapshot("names"), texts


@pytest.mark.parametrize("column", INDEXES)
def test_no_row_is_lost(api, names, column):
    folder, texts = names

    def found(where):
        rows = api.read(api.plan(folder, where))
        return sorted(rows["k"].to_pylist()) if rows else []

    def matching(pattern):
        return [k for k, text in enumerate(texts) if re.fullmatch(pattern, text.lower())]

    for text in texts[::4] + texts[-6:]:
        lower, start = text.lower(), text[:2]
        assert found(f"lower({column}) = '{lower}'") == matching(lower), text
        assert found(f"{column} ILIKE '{text}'") == matching(lower), text
        assert found(f"{column} ILIKE '{start}%'") == matching(start.lower() + ".*"), text
    assert found(f"{column} NOT ILIKE '%LI_E'") == matching("(?!.*li.e$).*")
    assert found(f"lower({column}) IN ('alice', 'Bob')") == matching("alice")


def test_only_an_index_that_ignores_case_prunes(saiplan, names):
    folder, _ = names
    for where in ("lower({}) = 'alice'", "{} ILIKE 'ALI%'"):
        pruned = saiplan.plan(folder, where=where.format("lowered"))
        assert pruned["totals"]["planned"]["partitions"] <= 4 and not pruned["warnings"]
        (fallback,) = saiplan.plan(folder, where=where.format("exact"))["fallbacks"]
        assert "does not ignore case" in fallback["reason"]
    long = saiplan.plan(folder, where="lower(lowered) = 'mississippi is in illinois'")
    assert long["totals"]["planned"]["partitions"] <= 2


def test_an_exact_comparison_warns_where_cassandra_would_find_more(saiplan, names):
    folder, _ = names
    assert len(saiplan.scan(folder, where="lowered = 'alice'")) == 1
    for where in ("lowered = 'alice'", "lowered IN ('a', 'b') OR lowered = 'c'"):
        assert "ILIKE" in saiplan.warnings("scan", folder, "--where", where)["exact_comparison"]
    for where in ("exact = 'alice'", "lowered ILIKE 'alice'", "lowered IS NOT NULL"):
        assert saiplan.warnings("scan", folder, "--where", where) == {}


def test_lower_is_a_column_and_needs_text(saiplan):
    people = FIXTURES / "people"
    rows = [json.loads(row) for row in saiplan.scan(people, "--columns", "city,lower(city)")]
    assert rows and all(row["lower(city)"] == (row["city"] and row["city"].lower()) for row in rows)
    for where in ("lower(age) = 1", "age ILIKE '1'", "token(id) ILIKE '1'"):
        assert "text" in saiplan.error(rpc.INVALID_ARGUMENT, "plan", people, "--where", where)
