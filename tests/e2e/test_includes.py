"""Includes run one way: between libraries, between the rooms of one, and between files."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LIBRARIES = re.findall(r"^add_subdirectory\((\w+)\)", (ROOT / "CMakeLists.txt").read_text(), re.M)
INCLUDES = [
    (source.relative_to(ROOT), Path(header))
    for library in LIBRARIES
    for source in (ROOT / library).rglob("*")
    if source.suffix in (".h", ".cc")
    for header in re.findall(r'^#include "(.+)"', source.read_text(), re.M)
    if (ROOT / header).exists()
]
WITH_ROOMS = [pair for pair in INCLUDES if pair[0].parts[0] in ("storage", "table", "planner")]


def cycle(includes, unit):
    graph = {}
    for source, header in includes:
        if unit(source) != unit(header):
            graph.setdefault(unit(source), set()).add(unit(header))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def room(file):
    """A library's own files may lie below its rooms or above them, each by itself."""
    return file.parent if len(file.parts) > 2 else module(file)


def module(file):
    return file.with_suffix("")


def test_a_library_uses_only_those_before_it():
    assert len(INCLUDES) > 500
    floor = LIBRARIES.index
    assert [(a, b) for a, b in INCLUDES if floor(a.parts[0]) < floor(b.parts[0])] == []


@pytest.mark.parametrize("unit", [room, module])
def test_no_include_runs_back_up(unit):
    assert cycle(WITH_ROOMS, unit) is None
    assert cycle([*WITH_ROOMS, (Path("planner/layout/shard.h"), Path("planner/plan.h"))], unit)
