"""Runs a guide of docs/guides as a reader would.

Every `sh` block of a guide is run, in order and in one shell. A `text` block shows the output of
the `sh` block before it. There, a line of `...` stands for any number of lines.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.command import BINARY
from oracle.node import free_ports
from oracle.truth import load
from sources.snapshots import PEOPLE

ROOT = Path(__file__).resolve().parents[2]
GUIDES = ROOT / "docs" / "guides"
TRUTH = load("people")
ROWS = [json.loads(row.json) for row in TRUTH.rows]
OLDEST_IN_LISBON = [row for row in ROWS if row["city"] == "Lisbon" and (row["age"] or 0) > 87]

_TIMEOUT_SECONDS = 600  # Only a hang takes this long.


@dataclass
class Step:
    commands: str
    shown: str | None = None
    printed: str = ""  # Standard output and standard error, as on a terminal.


def read_steps(markdown: str) -> list[Step]:
    steps = []
    for language, body in re.findall(r"^```(\w*)\n(.*?)^```$", markdown, re.MULTILINE | re.DOTALL):
        if language == "sh":
            steps.append(Step(body))
        else:
            assert language == "text" and steps[-1].shown is None, f"nothing would check {body}"
            steps[-1].shown = body
    return steps


def fits(shown: str, printed: str) -> bool:
    lines = [r"(?:.*\n)*" if s == "..." else re.escape(s) + r" *\n" for s in shown.splitlines()]
    return re.fullmatch("".join(lines), printed) is not None


def follow(
    guide: str,
    home: Path,
    variables: Mapping[str, Any],
    replacements: Iterable[tuple[str, str]] = (),
) -> list[Step]:
    """Runs a guide in `home`, which stands in for the repository, and returns its steps.

    The guide's port is replaced by a free one, and each pair in `replacements` is applied too.
    """
    markdown = (GUIDES / guide).read_text()
    address = f"127.0.0.1:{free_ports(1)[0]}"
    for old, new in [("127.0.0.1:9470", address), *replacements]:
        markdown = markdown.replace(old, new)
    steps = read_steps(markdown)

    shutil.copytree(PEOPLE, home / PEOPLE.relative_to(ROOT))
    (home / "build").mkdir(exist_ok=True)
    (home / "build" / "saiplan").symlink_to(BINARY.resolve())
    outputs = [home / f"step{number}.out" for number in range(len(steps))]
    script = ["set -euo pipefail"]
    for step, output in zip(steps, outputs, strict=True):
        output.touch()
        # A reader waits for a server to say that it is listening.
        wait = f"until grep -q 'listening on' {output.name}; do kill -0 $!; sleep 0.05; done\n"
        commands = step.commands.replace(" &\n", f" &\n{wait}")
        script.append(f"{{\n{commands}}} >>{output.name} 2>&1")

    own = {"XDG_CACHE_HOME": str(home / "cache"), "SAIPLAN_LISTEN": address}
    environment = {**os.environ, **own, **variables}
    command = ["bash", "-c", "\n".join(script)]
    with subprocess.Popen(command, cwd=home, env=environment, start_new_session=True) as shell:
        try:
            code = shell.wait(_TIMEOUT_SECONDS)
        finally:
            with suppress(ProcessLookupError):  # A guide that fails may leave its server running.
                os.killpg(shell.pid, signal.SIGKILL)

    for step, output in zip(steps, outputs, strict=True):
        step.printed = output.read_text()
    assert code == 0, "".join(step.commands + step.printed for step in steps)
    for step in steps:
        assert step.shown is None or fits(step.shown, step.printed), step.commands + step.printed
    return steps


def printed_by(steps: list[Step], words: str) -> list[list[str]]:
    """The lines that each step printed, for the steps with `words` in their commands."""
    return [step.printed.splitlines() for step in steps if words in step.commands]


def by_id(rows: Iterable[Any]) -> list[Any]:
    return sorted(rows, key=lambda row: row["id"])
