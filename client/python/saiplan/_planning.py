"""Plans one slice of the ring on each server."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from saiplan._servers import PLANNER, Failover, Servers, host
from saiplan.errors import Error
from saiplan.results import Split
from saiplan.v1 import planner_pb2 as api

_MIN_TOKEN = -(2**63)
_RING_WIDTH = 2**64 - 1


def plan(
    servers: Servers, request: api.PlanRequest
) -> tuple[api.PlanHeader, list[Split], list[api.PlanTotals]]:
    """The header with all slices' warnings, the splits in token order, and each slice's totals."""
    slices = list(_slices(request, len(servers.addresses)))
    calls = [Failover(servers, first) for first in range(len(slices))]
    with ThreadPoolExecutor(len(slices)) as threads:
        try:
            streams = list(threads.map(_plan_slice, calls, slices))
        finally:
            for call in calls:
                call.stop()
    splits = [
        Split(_reader(split, servers.addresses, planner), split)
        for planner, stream in enumerate(streams)
        for split in _whole_splits(stream)
    ]
    header = streams[0][0].header
    for stream in streams[1:]:
        header.warnings.extend(w for w in stream[0].header.warnings if w not in header.warnings)
    return header, splits, [stream[-1].totals for stream in streams]


def _slices(request: api.PlanRequest, servers: int) -> Iterator[api.PlanRequest]:
    count = min(request.split_count or servers, servers)
    for i in range(count):
        part = api.PlanRequest()
        part.CopyFrom(request)
        part.slice.start = _MIN_TOKEN + _RING_WIDTH * i // count
        part.slice.end = _MIN_TOKEN + _RING_WIDTH * (i + 1) // count
        if request.split_count:
            part.split_count = (request.split_count + i) // count
        yield part


def _plan_slice(call: Failover, request: api.PlanRequest) -> list[api.PlanResponse]:
    stream = call.collect(PLANNER + "Plan", request, api.PlanResponse)
    if not stream or not stream[-1].HasField("totals"):
        raise Error("The plan ended early", "INTERNAL")
    return stream


def _whole_splits(stream: list[api.PlanResponse]) -> Iterator[api.Split]:
    messages = (response.split for response in stream if response.HasField("split"))
    for _, parts in groupby(messages, lambda split: split.index):
        whole = api.Split()
        handle = b""
        sstables: dict[str, api.SSTableRanges] = {}
        for part in parts:
            handle += part.handle
            for ranges in part.sstables:
                sstables.setdefault(ranges.location, api.SSTableRanges()).MergeFrom(ranges)
            part.ClearField("sstables")
            whole.MergeFrom(part)
        whole.handle = handle
        whole.continued = False
        whole.sstables.extend(sstables.values())
        yield whole


def _reader(split: api.Split, addresses: list[str], planner: int) -> int:
    """A server beside one of the split's replicas, else the planner, which has the files cached."""
    replicas = {host(replica) for replica in split.replicas}
    order = [(planner + i) % len(addresses) for i in range(len(addresses))]
    return next((i for i in order if host(addresses[i]) in replicas), planner)
