"""What is built for others to install."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from oracle.truth import load

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_plans_of_local_files_load_neither_arrow_nor_grpc(binary):
    libraries = run("ldd", binary)
    assert "libprotobuf" in libraries
    assert "libarrow" not in libraries and "libgrpc" not in libraries


@pytest.mark.long
def test_the_tarball_runs_the_demo_by_itself(binary, tmp_path):
    tarball = run(sys.executable, ROOT / "deploy" / "package.py", "--build", binary.parent)
    with tarfile.open(tarball.strip()) as archive:
        archive.extractall(tmp_path, filter="data")
    [home] = tmp_path.iterdir()
    bare = {"env": {"PATH": "/usr/bin:/bin"}, "cwd": "/"}
    for program in (home / "bin").iterdir():
        libraries = run("ldd", program, **bare)
        assert sys.prefix not in libraries and "not found" not in libraries
    assert "@example.com" in run(home / "share" / "saiplan" / "demo.sh", **bare)


@pytest.mark.long
def test_find_package_gives_the_cpp_client(binary, server, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", binary.parent, "--prefix", prefix)
    toolchain = ["--toolchain", ROOT / "cmake" / "conda-toolchain.cmake"]
    example = ["-S", ROOT / "client" / "cpp" / "example", "-B", build, "-G", "Ninja"]
    environment = os.environ | {"CMAKE_PREFIX_PATH": str(prefix)}
    run("cmake", *example, *toolchain, f"-DSAIPLAN_ENV={sys.prefix}", env=environment)
    run("cmake", "--build", build)
    people = load("people")
    text = run(build / "count_rows", server.address, people.folder, "")
    assert text == f"{len(people.rows)} rows in 1 token ranges\n"
