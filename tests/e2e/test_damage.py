"""Each component in turn is deleted, cut or changed: the answer is right, or a clear error."""

import os
import random
import shutil

import grpc
import pyarrow as pa
import pytest

from harness.api import AS_JSON, json_rows
from harness.plans import check_ranges, planned_tokens
from oracle.truth import load

# The SSTable to damage, and filters from selective to dense, each with what it means.
OF_WIDE = {
    "a = 7 AND vt > 5": lambda row: row["a"] == 7 and row["vt"] > 5,
    "owner = 'o2' OR day = 9": lambda row: row["owner"] == "o2" or row["day"] == 9,
    "b >= 0 AND tt >= 0": lambda row: row["b"] is not None,
}
OF_PEOPLE = {
    "email = 'user42@example.com'": lambda row: row["id"] == 42,
    "id = 100": lambda row: row["id"] == 100,
    "age > 30 AND gender = 'female'": lambda row: row["age"] > 30 and row["gender"] == "female",
}
OF_PLAIN = {"a = 3": lambda row: row["a"] == 3, "b > 'value 4'": lambda row: row["b"] > "value 4"}
OF_OLD = {
    "k = 10": lambda row: row["k"] == 10,
    "day = 1": lambda row: row["day"] == 1,
}
OF_ORDERS = {"a = 11": lambda row: row["a"] == 11, "k = 110": lambda row: row["k"] == 110}
OF_COUNTERS = {"k = 5": lambda row: row["k"] == 5, "n > 50": lambda row: (row["n"] or 0) > 50}
TARGETS = {
    "wide_nb": (0, OF_WIDE),
    "wide_da": (1, OF_WIDE),
    "people_oa": (0, OF_PEOPLE),
    "people_da": (0, OF_PEOPLE),
    "codecs": (6, OF_PLAIN),
    "format_mc": (2, OF_OLD),
    "format_me": (1, OF_OLD),
    "zstd_dictionary": (1, OF_ORDERS),
    "counters_nb": (1, OF_COUNTERS),
}
CLEAR_CODES = ("DATA_LOSS", "FAILED_PRECONDITION", "NOT_FOUND", "UNIMPLEMENTED", "INVALID_ARGUMENT")
UNCHECKSUMMED = ("Index.db", "Summary.db", "Partitions.db", "Rows.db", "CompressionInfo.db")


def damaged_versions(path, flips):
    stored = path.read_bytes()
    yield "deleted", None
    for size in sorted({0, len(stored) // 2, max(len(stored) - 1, 0)} - {len(stored)}):
        yield f"cut to {size} bytes", stored[:size]
    generator = random.Random(path.name)
    count = flips * (8 if path.name.endswith(UNCHECKSUMMED) else 1)
    for at in sorted(generator.sample(range(len(stored)), min(count, len(stored)))):
        mask = generator.choice((0x01, 0x10, 0x80, 0xFF))
        yield f"byte {at} ^ {mask:#x}", stored[:at] + bytes([stored[at] ^ mask]) + stored[at + 1 :]


def check_answer(api, truth, folder, sstable, where, wanted, is_plan_checked):
    """In a large table only the reader checks offsets, so `is_plan_checked` does not hold."""
    now = {"seconds": truth.now}
    try:
        plan = api.plan(folder, where, read=AS_JSON, reference_time=now, bypass_result_cache=True)
    except grpc.RpcError as error:
        assert error.code().name in CLEAR_CODES and sstable in error.details(), error.details()
        return
    if is_plan_checked:
        assert {row.token for row in wanted} <= planned_tokens(plan.splits, truth), "a row is lost"
        check_ranges(plan.splits, truth)
    try:
        found = json_rows(api.read(plan))
    except (pa.ArrowException, OSError) as error:
        assert sstable in str(error), str(error)
        return
    assert found == [row.json for row in wanted], "the scan is wrong"


def check_damage(api, truth, whole, paths, flips, filters, is_plan_checked=True):
    pairs = list(zip(truth.rows, truth.typed_rows, strict=True))
    answers = {where: [r for r, typed in pairs if holds(typed)] for where, holds in filters.items()}
    faults = []
    assert paths
    for path in sorted(paths):
        sstable = "-".join(path.name.split("-")[:3])
        for n, (what, content) in enumerate(damaged_versions(path, flips)):
            folder = whole.with_name(f"{path.name.replace('+', '_')}.{n}")
            shutil.copytree(
                whole, folder, copy_function=os.link, ignore=lambda *_, p=path: [p.name]
            )
            if content is not None:
                (folder / path.name).write_bytes(content)
            try:
                for where, wanted in answers.items():
                    check_answer(api, truth, folder, sstable, where, wanted, is_plan_checked)
            except AssertionError as fault:
                faults.append(f"{folder}: {what}: {where[:40]!r}: {str(fault)[:160]}")
    assert not faults, f"{len(faults)} faults:\n" + "\n".join(faults)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("flips", [1, pytest.param(60, marks=pytest.mark.long)])
def test_each_component(api, tmp_path, name, flips):
    truth = load(name)
    position, filters = TARGETS[name]
    sstable = list(truth.partitions)[position].removesuffix("Data.db")
    whole = shutil.copytree(truth.folder, tmp_path / "whole")
    paths = list(whole.glob(f"{sstable}*"))
    check_damage(api, truth, whole, paths, flips, filters | {"": lambda _: True})


@pytest.mark.parametrize("name", ["format_mc", "format_me"])
@pytest.mark.parametrize("flips", [40, pytest.param(10**6, marks=pytest.mark.long)])
def test_statistics_that_have_no_checksum(api, tmp_path, name, flips):
    truth = load(name)
    whole = shutil.copytree(truth.folder, tmp_path / "whole")
    paths = list(whole.glob("*-2-big-Statistics.db"))
    check_damage(api, truth, whole, paths, flips, OF_OLD | {"": lambda _: True})


@pytest.mark.parametrize("flips", [6, pytest.param(200, marks=pytest.mark.long)])
def test_the_row_index_of_a_large_partition(api, tmp_path, large_partition, flips):
    whole = shutil.copytree(large_partition.folder, tmp_path / "whole")
    newer = max(large_partition.partitions).removesuffix("Data.db")
    paths = [*whole.glob(f"{newer}Index.db"), *whole.glob(f"{newer}Rows.db")]
    # The first are few enough for their blocks to be checked one by one.
    filters = {
        f"a IN {tuple(values)}": lambda row, values=values: row["a"] in values
        for values in (range(3, 2000, 401), range(0, 2000, 53))
    }
    check_damage(api, large_partition, whole, paths, flips, filters)


@pytest.mark.long
@pytest.mark.parametrize("name", ["people_oa", "people_da"])
@pytest.mark.parametrize("with_sai", [True, False])
def test_every_byte_of_a_primary_index_that_finds_deletions(api, tmp_path, name, with_sai):
    """`make variants` runs this on builds that treat every table as large."""
    truth = load(name)
    whole = shutil.copytree(truth.folder, tmp_path / "whole")
    deleting = list(truth.partitions)[3].removesuffix("Data.db")
    for path in () if with_sai else list(whole.glob(f"{deleting}SAI*")):
        path.unlink()
    paths = [path for suffix in UNCHECKSUMMED[:3] for path in whole.glob(deleting + suffix)]
    deleted, middle = range(5, 500, 50), truth.tokens[len(truth.tokens) // 2]
    filters = {
        f"id IN {(*deleted, 7)}": lambda row: row["id"] in (*deleted, 7),
        f"token(id) > {middle}": lambda row: row[truth.table.token] > middle,
        "age < 40": lambda row: row["age"] < 40,
    }
    check_damage(api, truth, whole, paths, 10**6, filters, is_plan_checked=False)


def test_a_damaged_chunk_names_its_file_and_offset(saiplan, tmp_path):
    copy = shutil.copytree(load("people").folder, tmp_path / "people")
    data = copy / "nb-1-big-Data.db"
    stored = bytearray(data.read_bytes())
    stored[len(stored) // 2] ^= 1
    data.write_bytes(stored)
    result = saiplan.run("scan", copy, "--format", "json")
    assert result.returncode > 0
    assert all(word in result.stderr for word in ("DATA_LOSS", data.name, "offset"))
    assert saiplan.run("verify", copy).returncode > 0
