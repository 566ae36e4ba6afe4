"""The command's flags, formats and errors, in-process and through a server."""

import json
import re
import shutil
import subprocess
from collections import Counter

import pytest

from harness import rpc
from oracle.truth import load


@pytest.fixture(params=["in-process", "server"])
def via(request, server):
    return ["--server", server.address] if request.param == "server" else []


@pytest.fixture
def people(fixtures):
    return fixtures / "people"


@pytest.fixture
def copy(people, tmp_path):
    return shutil.copytree(people, tmp_path / "people")


def test_json_plan(saiplan, people, via):
    plan = saiplan.plan(people, *via, "--splits", 2, where="age < 25 AND score > 0")
    assert (plan["version"], plan["keyspace"], plan["table"]) == (1, "ks", "people")
    assert [leaf["index"] for leaf in plan["leaves"] if leaf["method"] == "index"] == ["people_age"]
    assert "score" in plan["fallbacks"][0]["leaf"]
    first, second = plan["splits"]
    assert first["slice"][1] == second["slice"][0] and first["replicas"] == []
    sstables = first["sstables"] + second["sstables"]
    assert all(each["location"] == str(people / each["data_file"]) for each in sstables)
    for ranges, size in [("byte_ranges", "data_bytes"), ("file_ranges", "file_bytes")]:
        total = sum(end - start for each in sstables for start, end in each[ranges])
        assert total == plan["totals"]["planned"][size] > 0
    assert saiplan.plan(people, *via, where="age > 999")["splits"] == []


def test_summary_draws_the_ring(saiplan, people, via):
    def ring(*options):
        return re.search(r"Ring +\|(.{64})\|", saiplan.output("plan", people, *via, *options))[1]

    assert ring() == "█" * 64
    assert ring("--slice=-9223372036854775808,-1") == "█" * 32 + "·" * 32
    assert ring("--where", "id = 7").count("·") >= 62


def test_cql_keeps_users_text_in_comments(saiplan, people, tmp_path, via):
    folder = shutil.copytree(people, tmp_path / "x\nDROP TABLE a;")
    where = "age = 42 OR city = 'a\r\nDROP TABLE b; /* '"
    lines = saiplan.output("plan", folder, *via, "--where", where, "--format", "cql").splitlines()
    assert not any("/*" in line for line in lines)
    assert load("people").now_text[:19] in lines[0]
    select = r"SELECT \* FROM ks.people WHERE token\(id\) > (\S+) AND token\(id\) <= (\S+);"
    ranges = [list(re.fullmatch(select, line).groups()) for line in lines if line[:3] != "-- "]
    splits = saiplan.plan(folder, where=where)["splits"]
    assert ranges == [pair for split in splits for pair in split["token_ranges"]] != []


def test_keys(saiplan, people, via):
    options = ("--where", "id IN (1, 2, 3)", "--format", "keys", "--batch-size", 2)
    lines = saiplan.output("plan", people, *via, *options).splitlines()
    batches = [json.loads(line) for line in lines]
    assert [len(batch["tokens"]) for batch in batches] == [2, 1]
    keys = {k: v for b in batches for k, v in zip(b["keys"], b["literals"], strict=True)}
    assert keys == {"00000001": "1", "00000002": "2", "00000003": "3"}


def test_describe_and_values(saiplan, people, via):
    assert re.search(r"id +int +partition key", saiplan.output("describe", people, *via))
    table = json.loads(saiplan.output("describe", people, *via, "--format", "json"))
    assert {each["data_file"] for each in table["sstables"]} == set(load("people").partitions)

    assert "upper bounds" in saiplan.output("values", people, *via, "--column", "city")
    options = ("--column", "city", "--exact", "--format", "json")
    listed = json.loads(saiplan.output("values", people, *via, *options))
    truth = Counter(json.loads(row.json)["city"] for row in load("people").rows)
    assert listed["may_have_nulls"] == (truth.pop(None, 0) > 0)
    assert {value["value"]: value["rows"] for value in listed["values"]} == truth


def test_verify_exits_with_1_if_rows_are_lost(saiplan, fixtures):
    assert "all sound" in saiplan.output("verify", fixtures / "people")
    result = saiplan.run("verify", fixtures / "hazard_late_index", "--format", "json")
    assert result.returncode == 1
    assert any(finding["loses_rows"] for finding in json.loads(result.stdout)["findings"])


def test_warm_fills_the_cache_and_clear_empties_it(saiplan, people, tmp_path):
    def entries(action):
        text = saiplan.output("cache", action, "--cache-dir", tmp_path / "c", "--format", "json")
        return json.loads(text)["files"] + json.loads(text)["values"]

    saiplan.output("warm", people, "--cache-dir", tmp_path / "c")
    assert entries("stats") > 0
    assert entries("clear") == entries("stats") == 0


@pytest.mark.parametrize(
    "now",
    [
        "2030-01-02T00:00:00Z",
        "2030-01-02",
        "2030-01-02 00:00",
        "2030-01-02t01:30:00.000000+01:30",
        "2030-01-01T19:00-0500",
        "20300102T000000Z",
    ],
)
def test_now(saiplan, people, now):
    assert saiplan.plan(people, "--now", now)["reference_time"] == "2030-01-02T00:00:00Z"


def test_files_as_windows_saves_them(saiplan, copy, tmp_path, via):
    expected = saiplan.scan(copy, where="age = 42")
    schema = tmp_path / "described.cql"
    schema.write_text((copy / "schema.cql").read_text(), encoding="utf-8-sig", newline="\r\n")
    (copy / "schema.cql").unlink()
    assert saiplan.scan(copy, *via, "--schema", schema, where="\ufeffAGE =\r\n42\r\n") == expected


def remove(pattern):
    return lambda folder: [file.unlink() for file in folder.glob(pattern)]


def rename(old, new):
    def change(folder):
        (folder / "manifest.json").unlink()
        for file in folder.glob(f"*{old}*"):
            file.rename(file.with_name(file.name.replace(old, new)))

    return change


@pytest.mark.parametrize(
    ("where", "words"),
    [("age > > 3", "7"), ("agee > 3", "age"), ("age = 'old'", "int"), ("age > 3 AND", "end")],
)
def test_bad_filters(saiplan, people, via, where, words):
    result = saiplan.run("plan", people, *via, "--where", where)
    assert (result.returncode, result.stdout) == (rpc.INVALID_ARGUMENT, "")
    assert re.search(rf"\b{words}\b", result.stderr.replace(where, ""))


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (shutil.rmtree, rpc.NOT_FOUND, "people"),
        (remove("schema.cql"), rpc.FAILED_PRECONDITION, "--schema"),
        (remove("*"), rpc.NOT_FOUND, "no SSTables"),
        (remove("nb-2-*"), rpc.FAILED_PRECONDITION, "nb-2-big-Data.db"),
        (remove("nb-2-big-Data.db"), rpc.FAILED_PRECONDITION, "nb-2-big-Data.db"),
        (remove("nb-2-big-Index.db"), rpc.FAILED_PRECONDITION, "Index.db"),
        (rename("nb-2-", "zz-2-"), rpc.UNIMPLEMENTED, "zz"),
        (rename("nb-2-", "la-2-"), rpc.UNIMPLEMENTED, "upgradesstables"),
    ],
)
def test_bad_snapshots(saiplan, copy, via, change, code, words):
    change(copy)
    result = saiplan.run("plan", copy, *via, "--where", "age > 3", "--format", "json")
    assert (result.returncode, result.stdout) == (code, ""), result.stderr
    assert words in result.stderr


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--splits", "0"], 2, "--splits"),
        (["--max-ranges", "-1"], 2, "--max-ranges"),
        (["--format", "xml"], 2, "--format"),
        (["--where", "a", "--where", "b"], 2, "--where"),
        (["--where", "-"], rpc.INVALID_ARGUMENT, "standard input is empty"),
        (["--now", "01/02/2024"], rpc.INVALID_ARGUMENT, "ISO 8601"),
        (["--now", "2024-02-30"], rpc.INVALID_ARGUMENT, "ISO 8601"),
        (["--consistency", "most"], rpc.INVALID_ARGUMENT, "LOCAL_QUORUM"),
        (["--threads", "many"], rpc.INVALID_ARGUMENT, "--threads"),
        (["--schema", "absent.cql"], rpc.NOT_FOUND, "absent.cql"),
        (["--server", "nowhere"], rpc.INVALID_ARGUMENT, "HOST:PORT"),
    ],
)
def test_bad_flags(saiplan, people, options, code, words):
    result = saiplan.run("plan", people, *options)
    assert result.returncode == code and words in result.stderr


def test_help_version_and_completion(saiplan):
    assert re.fullmatch(r"saiplan \d+\.\d+\.\d+\n", saiplan.output("--version"))
    for command in ["plan", "scan", "describe", "values", "verify", "warm", "cache", "serve"]:
        assert f"Examples:\n  saiplan {command} " in saiplan.output(command, "--help")

    def complete(*words):
        probe = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _saiplan; echo "${COMPREPLY[@]}"'
        script = saiplan.output("completion", "bash") + probe
        return subprocess.check_output(["bash", "-c", script, "-", "saiplan", *words], text=True)

    assert complete("des") == "describe\n"
    assert complete("scan", "--lim") == "--limit\n"
    assert complete("scan", "--format", "p") == "parquet\n"


def test_demo_ends_with_the_matching_rows(binary, fixtures):
    script = fixtures.parents[1] / "client" / "demo.sh"
    text = subprocess.check_output([script, binary, fixtures / "people"], text=True)
    rows = [json.loads(row.json) for row in load("people").rows]
    emails = [row["email"] for row in rows if (row["age"], row["city"]) == (42, "Lisbon")]
    assert re.findall(r"\S+@\S+", text) == emails != []
