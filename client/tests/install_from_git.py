"""`pip install git+URL` of the last commit. It compiles the engine: `make test-git-install`."""

import os
import shutil
import subprocess

from support.paths import ROOT
from support.wheel import OLDEST_PYTHON, Installation


def test_builds_the_engine_with_only_git_and_a_conda_client(tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    conda = next(name for name in ("micromamba", "mamba", "conda") if shutil.which(name))
    for name in ("git", conda):
        (tools / name).symlink_to(shutil.which(name))
    ours = ("SAIPLAN_", "PYTHONPATH", "JAVA_HOME", "MAKE")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    variables["PATH"] = str(tools)

    venv = tmp_path / "venv"
    subprocess.run([OLDEST_PYTHON, "-m", "venv", venv], check=True, env=variables)
    install = [venv / "bin" / "pip", "install", "--no-cache-dir", f"git+{ROOT.as_uri()}"]
    subprocess.run(install, check=True, env=variables)
    Installation(venv).check()
