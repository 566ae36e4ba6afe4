"""The wheel with the engine, installed into a new virtual environment outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
from zipfile import ZipFile

import pytest

from harness.guides import OLDEST_IN_LISBON, ROWS, follow, printed_by
from sources.sidecar import table_id
from sources.snapshots import PEOPLE
from support.paths import DIST, ROOT
from support.wheel import BUILD_ENVIRONMENT, OFFLINE_PIP, OLDEST_PYTHON, Installation, engine_wheel


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    venv = tmp_path_factory.mktemp("a user's home") / "venv"
    variables = {"PATH": os.defpath, **OFFLINE_PIP}
    subprocess.run([OLDEST_PYTHON, "-m", "venv", "--without-pip", venv], check=True, env=variables)
    pip = [OLDEST_PYTHON, "-m", "pip", "--python", venv / "bin" / "python"]
    subprocess.run(
        [*pip, "install", "--quiet", engine_wheel(), "duckdb"], check=True, env=variables
    )
    return Installation(venv)


def test_reads_with_nothing_but_itself(installed):
    installed.check()


def test_runs_the_first_example_of_the_manual(installed):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert f" {len(OLDEST_IN_LISBON)} " in installed.python(example[1]).splitlines()[-3]


def test_runs_the_first_examples_of_the_readme(installed):
    readme = (ROOT / "README.md").read_text()
    sample = shlex.quote(str(installed.engine / "share" / "saiplan" / "people"))
    command = re.search(r"^saiplan sql .*", readme, re.MULTILINE)[0]
    printed = installed.run(command.replace("tests/fixtures/people", sample))
    assert printed.splitlines()[2].strip() == str(len(OLDEST_IN_LISBON))
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    printed = installed.python(f"import duckdb, saiplan\n{example}")
    assert f" {len(OLDEST_IN_LISBON)} " in printed.splitlines()[-3]


def test_the_command_acts_as_if_started_directly(installed):
    sample = shlex.quote(str(installed.engine / "share" / "saiplan" / "people"))
    script = f"""
        {{ {{saiplan}} scan {sample} --format json 2>&3 || echo $? >&3; }} 3>outcome | head -1
        cat outcome
        {{saiplan}} scan nowhere 2>&1 || echo $?
    """
    direct = shlex.quote(str(installed.engine / "bin" / "saiplan"))
    outputs = [installed.run(script.replace("{saiplan}", each)) for each in ("saiplan", direct)]
    assert outputs[0] == outputs[1] and ROWS[0]["email"] in outputs[0] and "nowhere" in outputs[0]


def test_is_small_enough_and_needs_no_more_than_its_tag_says(installed):
    assert engine_wheel().stat().st_size <= 100_000_000
    binaries = [*installed.engine.glob("bin/*"), *installed.engine.glob("lib/*")]
    [readelf] = BUILD_ENVIRONMENT.glob("bin/*-linux-gnu-readelf")
    needs = subprocess.check_output([readelf, "--dynamic", *binaries], text=True)
    of_the_host = set(re.findall(r"Shared library: \[(.*)]", needs)) - {b.name for b in binaries}
    assert all(re.match(r"ld-linux|lib(c|m|dl|rt|pthread|resolv|util)\.so", n) for n in of_the_host)
    versions = subprocess.check_output([readelf, "--version-info", *binaries], text=True)
    newest = max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", versions)))
    assert newest <= int(re.search(r"manylinux_2_(\d+)", engine_wheel().name)[1])


def test_has_the_licence_of_each_library(installed):
    folder = installed.engine / "share" / "saiplan" / "licences"
    packages = [line.split()[0] for line in (folder / "LIBRARIES").read_text().splitlines()]
    assert {"libarrow", "libgrpc", "openssl", "gmp", "rocksdb"} <= set(packages)
    assert [name for name in packages if not any((folder / name).glob("*"))] == []


def test_other_platforms_get_the_client_and_no_command():
    [wheel] = DIST.glob("saiplan-*-none-any.whl")
    with ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "saiplan/client.py" in names
    assert not [name for name in names if "saiplan_engine" in name or "entry_points" in name]


def test_query_from_python(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "dist").symlink_to(DIST)
    table = tmp_path / "data" / "ks" / f"people-{table_id(PEOPLE)}"
    shutil.copytree(PEOPLE, table / "snapshots" / "nightly")
    variables = {"PATH": f"{OLDEST_PYTHON.parent}:{os.defpath}", "DATA": tmp_path / "data"}
    steps = follow("query-from-python.md", tmp_path, variables | OFFLINE_PIP | {"PYTHONPATH": ""})
    first = [{"id": row["id"], "city": row["city"]} for row in ROWS[:2]]
    assert printed_by(steps, "client.ls") == [["ks.people ['nightly']", str(first)]]
