"""The `saiplan` command, and a running `saiplan serve`."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BINARY = Path(os.environ.get("SAIPLAN_BINARY", Path(__file__).parents[2] / "build" / "saiplan"))

_TIMEOUT_SECONDS = 300  # Only a hang takes this long.


@dataclass(frozen=True)
class Server:
    address: str
    pid: int


class Saiplan:
    def __init__(self, binary: Path = BINARY) -> None:
        self.binary = binary

    def run(self, *arguments: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.binary, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=_TIMEOUT_SECONDS,
        )

    def output(self, *arguments: object, stdin: str = "") -> str:
        """The standard output of a command that must succeed."""
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode == 0, f"{result.args}: {result.returncode}: {result.stderr}"
        return result.stdout

    def warnings(self, *arguments: object) -> dict[str, str]:
        """The messages by kind of a command that must succeed, and give no kind twice."""
        result = self.run(*arguments)
        assert result.returncode == 0, f"{result.args}: {result.returncode}: {result.stderr}"
        found = re.findall(r"^saiplan: warning: (.*) \[(\w+)\]$", result.stderr, re.MULTILINE)
        messages = {kind: message for message, kind in found}
        assert len(messages) == len(result.stderr.splitlines()), result.stderr
        return messages

    def error(self, code: int, *arguments: object) -> str:
        """The message of a command that must fail with this exit code."""
        result = self.run(*arguments)
        assert result.returncode == code, f"{result.args}: {result.returncode}: {result.stderr}"
        return result.stderr

    def plan(self, *arguments: object, where: str = "") -> Any:
        return json.loads(self._filtered("plan", arguments, where))

    def scan(self, *arguments: object, where: str = "") -> list[str]:
        """The rows as lines of JSON."""
        return self._filtered("scan", arguments, where).split("\n")[:-1]

    def _filtered(self, command: str, arguments: tuple[object, ...], where: str) -> str:
        options = ["--where", "-"] if where else []
        return self.output(command, *arguments, *options, "--format", "json", stdin=where)

    @contextmanager
    def serve(self, *arguments: object, cgroup: Path | None = None) -> Iterator[Server]:
        """Runs a server on a free loopback port."""
        command = [str(self.binary), "serve", "--listen", "127.0.0.1:0", *map(str, arguments)]
        if cgroup:
            command = ["sh", "-c", 'echo $$ >"$0"/cgroup.procs && exec "$@"', str(cgroup), *command]
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
        ):
            try:
                assert process.stdout
                ready = process.stdout.readline()
                assert ready.startswith("listening on "), "the server did not start"
                yield Server(ready.split()[-1], process.pid)
            finally:
                if process.poll() is not None:
                    log.seek(0)
                    print(f"the server ended with {process.returncode}: {log.read()[-4000:]}")
                process.terminate()
