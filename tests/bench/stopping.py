"""Times how long a server works on past a deadline, on usual requests and those at its limits."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from pyarrow import flight

from bench.peers import Timing
from bench.tables import BenchTable
from harness.api import Api, serialize
from harness.command import Saiplan
from oracle.truth import FIXTURES

_DEADLINES = 16  # For each request, spread evenly over the time that it takes.
_LONGEST_SECONDS = 3.0
_DENSE = "age > 30 AND gender = 'female'"

Request = tuple[str, bytes]  # A method's path, and its message.


def _planner(method: str, **fields: object) -> Request:
    return f"/saiplan.v1.Planner/{method}", serialize(method, **fields)


def _flight(method: str, message: flight.Ticket | flight.FlightDescriptor) -> Request:
    return f"/arrow.flight.protocol.FlightService/{method}", message.serialize()


def _filters(seed: int) -> dict[str, str]:
    generator = random.Random(seed)

    def joined(joint: str, template: str, count: int, below: int = 1 << 24) -> str:
        numbers = generator.sample(range(below), count)
        return joint.join(template.format(n, n % 100) for n in numbers)

    return {
        "35% of rows": _DENSE,
        "999,000 keys": "id IN (" + joined(",", "{}", 999_000) + ")",
        "999,000 numbers": "account IN (" + joined(",", "{}", 999_000) + ")",
        "999,000 texts": "city IN (" + joined(",", "'{:028}'", 999_000) + ")",
        "a chain of 333,000": joined(" OR ", "account = {}", 333_000),
        "10,000 index lookups": joined(" OR ", "(account = {} AND age > {})", 5_000, 100_000),
        "10,000 patterns": joined(" OR ", "payload LIKE '%{}x%y'", 10_000),
    }


def _requests(api: Api, table: BenchTable) -> Iterator[tuple[str, Request]]:
    source = {"sources": [str(table.folder)]}
    dense = source | {"filter": _DENSE}
    yield "PlanKeys", _planner("PlanKeys", plan=dense)
    yield "ListValues", _planner("ListValues", **source, column="account")
    yield "ListValues, all distinct", _planner("ListValues", **source, column="score", exact=True)
    yield "Plan, one split", _planner("Plan", **dense, split_count=1)
    yield "Plan, ranges capped", _planner("Plan", **dense, split_count=1, max_ranges=100_000)
    yield "Plan, 1,000,000 splits", _planner("Plan", **dense, split_count=1_000_000)
    for name, text in _filters(table.seed).items():
        yield f"Plan, {name}", _planner("Plan", **source, filter=text)
        for split in api.plan(table.folder, text, split_count=1, handles_only=True).messages:
            yield f"DoGet, {name}", _flight("DoGet", flight.Ticket(split.handle))
    literals = [{"integer": n * 7919 % 999_007} for n in range(999_000)]
    tree = source | {
        "expression": {"op": "OP_IN", "selector": {"column": "account"}, "literals": literals}
    }
    yield "Plan, 999,000 numbers in a tree", _planner("Plan", **tree)
    command = flight.FlightDescriptor.for_command(json.dumps(tree))
    yield "GetFlightInfo, the same in JSON", _flight("GetFlightInfo", command)


@contextmanager
def _new_server(table: BenchTable, scratch: Path) -> Iterator[Api]:
    settings = ["--allow", table.folder, "--allow", FIXTURES, "--requests", 1]
    with (
        tempfile.TemporaryDirectory(dir=scratch) as cache,
        Saiplan().serve(*settings, "--queue-timeout", "10m", "--cache-dir", cache) as server,
        closing(Api(server.address, ("grpc.max_receive_message_length", -1))) as api,
    ):
        _wait_for_turn(api)
        yield api


def _wait_for_turn(api: Api) -> None:
    api.stream("DescribeTable", sources=[str(FIXTURES / "people")])


def _seconds_busy(api: Api, request: Request, deadline: float) -> float:
    start = time.perf_counter()
    api.drain(*request, deadline)
    _wait_for_turn(api)
    return time.perf_counter() - start


def _sweep(seconds_busy: Callable[[float], float]) -> Timing:
    whole = min(seconds_busy(_LONGEST_SECONDS), _LONGEST_SECONDS)
    deadlines = [whole * (n + 0.5) / _DEADLINES for n in range(_DEADLINES)]
    return {"runs": [max(seconds_busy(deadline) - deadline, 0) for deadline in deadlines]}


def time_stopping(table: BenchTable, scratch: Path) -> dict[str, Timing]:
    """From each deadline until a server that runs one request at a time has answered another."""

    def first_plan(deadline: float) -> float:
        request = _planner("Plan", sources=[str(table.folder)], filter=_DENSE)
        with _new_server(table, scratch) as api:
            return _seconds_busy(api, request, deadline)

    timings = {"Plan, on a new server": _sweep(first_plan)}
    with _new_server(table, scratch) as api:
        for name, request in _requests(api, table):
            timings[name] = _sweep(partial(_seconds_busy, api, request))
    return timings
