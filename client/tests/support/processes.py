"""The engines that a test's own JVMs have started."""

import re
from contextlib import suppress
from pathlib import Path


def children(pid: int) -> list[int]:
    found: list[int] = []
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            found += map(int, (thread / "children").read_text().split())
    return found


def descendants(pid: int) -> list[int]:
    return [each for child in children(pid) for each in (child, *descendants(child))]


def command(pid: int) -> list[str]:
    """Empty for a process that has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    return []


def engines_under(pid: int) -> list[int]:
    return [each for each in descendants(pid) if command(each)[1:2] == ["engine"]]


def is_executor(pid: int) -> bool:
    return any(word.endswith("ExecutorBackend") for word in command(pid))


def parent(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def code_files(pid: int) -> set[Path]:
    """The program and the libraries that it has loaded."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    return set(map(Path, re.findall(r" r-xp \S+ \S+ \S+ +(/.*)", maps)))
