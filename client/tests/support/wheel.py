"""A user's installation of the wheel, which has nothing of the checkout or of its environment."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

from harness.guides import OLDEST_IN_LISBON
from support.paths import DIST, DOWNLOADS, ROOT

OLDEST_PYTHON = DOWNLOADS / "oldest-python" / "bin" / "python"
OFFLINE_PIP = {
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": (DOWNLOADS / "wheelhouse").as_uri(),
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_COMPILE": "0",  # pip reads this one backwards: it now compiles nothing.
}
BUILD_ENVIRONMENT = Path(sys.base_prefix)

_QUERY = """
import json, pathlib, saiplan
client = saiplan.local()
rows = client.scan(saiplan.sample(), "city = 'Lisbon' AND age > 87").read_all().to_pylist()
lists = pathlib.Path("/proc/self/task").glob("*/children")
[engine] = [pid for each in lists for pid in each.read_text().split()]
maps = [pathlib.Path(f"/proc/{pid}/maps").read_text() for pid in (engine, "self")]
print(json.dumps([rows, *maps]))
"""


def engine_wheel() -> Path:
    [wheel] = DIST.glob("saiplan-*-manylinux*.whl")
    return wheel


class Installation:
    def __init__(self, venv: Path) -> None:
        self.venv = venv
        [self.engine] = venv.glob("lib/python3.10/site-packages/saiplan_engine")

    def run(self, script: str) -> str:
        """Runs shell commands, with the build's environment hidden if the kernel allows that."""
        hide = f"mount -t tmpfs none {shlex.quote(str(BUILD_ENVIRONMENT))}"
        unshare = ["unshare", "--map-root-user", "--mount"]
        can_hide = subprocess.run([*unshare, "sh", "-c", hide], capture_output=True).returncode == 0
        shell = ["bash", "-euo", "pipefail", "-c"]
        command = [*unshare, *shell, f"{hide}\n{script}"] if can_hide else [*shell, script]
        variables = {"PATH": f"{self.venv}/bin:/usr/bin:/bin", "HOME": str(self.venv.parent)}
        return subprocess.check_output(command, cwd=self.venv.parent, env=variables, text=True)

    def python(self, program: str) -> str:
        return self.run(f"python -c {shlex.quote(program)}")

    def check(self) -> None:
        """The command and local() both read the sample, with no library but the package's own."""
        rows, engine_maps, python_maps = json.loads(self.python(_QUERY))
        assert rows == OLDEST_IN_LISBON
        assert f"{self.engine}/lib/libarrow" in engine_maps and f"{ROOT}/" not in engine_maps
        assert f"{BUILD_ENVIRONMENT}/" not in python_maps
        sample = shlex.quote(str(self.engine / "share" / "saiplan" / "people"))
        where = "city = 'Lisbon' AND age > 87"
        lines = self.run(f'saiplan scan {sample} --where "{where}" --format json').splitlines()
        assert list(map(json.loads, lines)) == OLDEST_IN_LISBON
