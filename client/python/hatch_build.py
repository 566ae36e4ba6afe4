"""Generates the protobuf modules, and puts the engine into the wheel where it can run.

SAIPLAN_WHEEL_ENGINE is `none` for the client alone, or the folder of a finished build. Without it,
the engine is compiled if this machine can compile it.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

OLDEST_GLIBC = (2, 34)  # That of the sysroot in environment.yml.
CHOICE = os.environ.get("SAIPLAN_WHEEL_ENGINE", "")


def why_no_engine(root: Path) -> str | None:
    if CHOICE:
        return "SAIPLAN_WHEEL_ENGINE is none" if CHOICE == "none" else None
    library, version = platform.libc_ver()
    if (sys.platform, platform.machine(), library) != ("linux", "x86_64", "glibc"):
        return "it runs only on Linux for x86-64, with glibc"
    if tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        return f"glibc {version} is too old"
    if not (root / "CMakeLists.txt").exists():
        return "its source is not here"
    if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        return "none of micromamba, mamba and conda is on PATH"
    return None


def run(root: Path, *command: str | Path, tools: Path | None = None) -> None:
    # pip's PYTHONPATH would hide conda's own modules from it.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    folders = [tools, os.environ.get("PATH"), os.defpath]
    variables["PATH"] = os.pathsep.join(str(folder) for folder in folders if folder)
    variables["CCACHE_BASEDIR"] = str(root)
    subprocess.run(command, cwd=root, env=variables, check=True)


def compile_engine(root: Path) -> Path:
    """Does what `make` does, which need not be installed. Returns the build's folder."""
    environment = Path(os.environ.get("SAIPLAN_ENV", root / ".env")).resolve()
    tools, build = environment / "bin", root / "build"
    run(root, "/bin/sh", "cmake/install-environment.sh", environment)
    if not (build / "build.ninja").exists():
        toolchain = ["--toolchain", "cmake/conda-toolchain.cmake", f"-DSAIPLAN_ENV={environment}"]
        run(root, tools / "cmake", "--preset", "release", *toolchain, tools=tools)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    run(root, tools / "cmake", "--build", build, "-j", jobs, "--target", "saiplan", tools=tools)
    return build


def generate_messages(root: Path) -> list[str]:
    """Returns the patterns of the files that it wrote."""
    output = root / "client" / "python"
    folder = root / "proto"
    sources = [*folder.glob("saiplan/v1/*.proto"), folder / "saiplan/wire/v1/flight.proto"]
    arguments = [f"-I{folder}", f"-I{files('grpc_tools') / '_proto'}"]
    arguments += [f"--python_out={output}", f"--pyi_out={output}", *map(str, sources)]
    if protoc.main(["protoc", *arguments]) != 0:
        raise RuntimeError(f"protoc failed on {folder}")
    packages = ("v1", "wire", "wire/v1")
    for package in packages:
        (output / "saiplan" / package / "__init__.py").touch()
    return [f"/client/python/saiplan/{p}/*.{ending}" for p in packages for ending in ("py", "pyi")]


class Command(MetadataHookInterface):
    """The client alone installs no command, which would hide one from elsewhere."""

    def update(self, metadata: dict[str, Any]) -> None:
        with_engine = not why_no_engine(Path(self.root))
        metadata["scripts"] = {"saiplan": "saiplan_engine:main"} if with_engine else {}


class Contents(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        build_data["artifacts"] += generate_messages(root)
        if reason := why_no_engine(root):
            self.app.display_warning(f"This wheel has the client and no engine: {reason}.")
            return
        build = root / CHOICE if CHOICE else compile_engine(root)
        self.scratch = tempfile.TemporaryDirectory()  # It lasts until the wheel is written.
        engine = Path(self.scratch.name, "engine")
        run(root, sys.executable, "deploy/package.py", "--build", build, "--into", engine)
        for folder in (engine, root / "client" / "python" / "saiplan_engine"):
            build_data["force_include"][str(folder)] = "saiplan_engine"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-manylinux_{}_{}_x86_64".format(*OLDEST_GLIBC)
