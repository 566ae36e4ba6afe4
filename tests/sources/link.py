"""The network between saiplan and a test's server: it delays, paces, refuses and records."""

import math
import os
import random
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

CONNECTION_RATE = 90e6  # Bytes a second, as S3 gives one connection.
REQUEST_RATE = 5500  # GET and HEAD requests a second, as S3 gives one prefix.

_BURST = 256 << 10
_COPIED = 16 << 10  # A body up to this size goes in one write with its head.
_JITTER = 0.2
_SLOW_FACTOR = 5


@dataclass(frozen=True)
class Extent:
    """Bytes [start, end) of a file."""

    path: Path
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start


@dataclass
class Exchange:
    """A request and its answer, as the remote end saw them. Times are of time.monotonic()."""

    method: str
    target: str  # As in the request line.
    file: str  # The name alone; empty for a listing and the like.
    range: tuple[int, int] | None = None  # [start, end) of the file, if bytes of it were served.
    start: float = field(default_factory=time.monotonic)
    end: float = math.inf  # When the last write began, or the client was seen to have left.
    status: int = 0
    sent: int = 0  # Bytes of the body.
    is_abandoned: bool = False  # The client hung up before the answer was whole.

    @property
    def is_data(self) -> bool:
        """Whether it asks for bytes of a Data.db."""
        return self.method == "GET" and self.file.endswith("-Data.db")


Selector = Callable[[Exchange], bool]


def round_trips(exchanges: Iterable[Exchange]) -> int:
    """The longest chain of requests that do not overlap in time."""
    count, free_at = 0, -math.inf
    for exchange in sorted(exchanges, key=lambda each: each.end):
        if exchange.start >= free_at:
            count, free_at = count + 1, exchange.end
    return count


def most_at_once(exchanges: Iterable[Exchange]) -> int:
    steps = sorted(step for each in exchanges for step in [(each.start, 1), (each.end, -1)])
    running = most = 0
    for _, step in steps:
        running += step
        most = max(most, running)
    return most


@dataclass
class _Fault:
    selects: Selector
    first: int  # Of the selected requests, counted from 1.
    last: int
    stall: float = 0.0
    status: int = 0
    seen: int = 0

    def strikes(self, exchange: Exchange) -> bool:
        if not self.selects(exchange):
            return False
        self.seen += 1
        return self.first <= self.seen <= self.last


@dataclass
class Link:
    """With no arguments it only records. Its fields may be changed while it serves."""

    latency: float = 0.0  # Seconds before each answer, give or take a fifth.
    connection_rate: float = math.inf  # Bytes a second.
    total_rate: float = math.inf
    request_rate: float = math.inf  # More requests than this within a second get 503.
    slow_share: float = 0.01  # Of requests, which wait five times the latency.
    requests: list[Exchange] = field(default_factory=list)  # In the order of arrival.

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._random = random.Random(0)
        self._faults: list[_Fault] = []
        self._admitted: deque[float] = deque()
        self._free_at = 0.0

    # For tests.

    def take(self) -> list[Exchange]:
        """The requests since the last call."""
        with self._lock:
            taken, self.requests = self.requests, []
        return taken

    def stall(self, nth: int, seconds: float, only: Selector = lambda _: True) -> None:
        """Holds back the answer to the nth request from now, 1 being the next.

        The stall ends early if the client hangs up.
        """
        with self._lock:
            self._faults.append(_Fault(only, nth, nth, stall=seconds))

    def refuse(
        self, count: int, status: Literal[429, 503] = 503, only: Selector = lambda _: True
    ) -> None:
        """Answers the next `count` requests with this status."""
        with self._lock:
            self._faults.append(_Fault(only, 1, count, status=status))

    # For servers, which call both for each request.

    def receive(self, exchange: Exchange, connection: socket.socket) -> int:
        """Records a request and waits. Gives the status with which to refuse it, or 0."""
        with self._lock:
            self.requests.append(exchange)
            faults = [fault for fault in self._faults if fault.strikes(exchange)]
            refusal = max((fault.status for fault in faults), default=0) or self._admit()
            is_slow = self._random.random() < self.slow_share
            factor = _SLOW_FACTOR if is_slow else self._random.uniform(1 - _JITTER, 1 + _JITTER)
        _sleep_until(exchange.start + self.latency * factor)
        hang_up = select.poll()
        hang_up.register(connection, select.POLLRDHUP)
        if hang_up.poll(1000 * sum(fault.stall for fault in faults)):
            exchange.end, exchange.is_abandoned = time.monotonic(), True
            raise ConnectionAbortedError
        return refusal

    def answer(
        self, exchange: Exchange, connection: socket.socket, head: bytes, body: bytes | Extent
    ) -> None:
        # The record is made before each write, as the client may act on that write at once.
        began = time.monotonic()

        def pace(count: int) -> None:
            due = began + (exchange.sent + count) / self.connection_rate
            with self._lock:
                self._free_at = max(self._free_at, time.monotonic()) + count / self.total_rate
                due = max(due, self._free_at)
            _sleep_until(due)
            exchange.sent += count
            if exchange.sent == len(body):
                exchange.end = time.monotonic()

        try:
            if isinstance(body, bytes):
                pace(len(body))
                connection.sendall(head + body)
                return
            exchange.range = (body.start, body.end)
            with body.path.open("rb", buffering=0) as file:
                if len(body) <= _COPIED:
                    pace(len(body))
                    connection.sendall(head + os.pread(file.fileno(), len(body), body.start))
                    return
                connection.sendall(head)
                for offset in range(body.start, body.end, _BURST):
                    count = min(_BURST, body.end - offset)
                    pace(count)
                    connection.sendfile(file, offset, count)
        except OSError:
            exchange.end, exchange.is_abandoned = time.monotonic(), True
            raise

    def _admit(self) -> int:
        now = time.monotonic()
        while self._admitted and self._admitted[0] <= now - 1:
            self._admitted.popleft()
        if len(self._admitted) >= self.request_rate:
            return 503
        self._admitted.append(now)
        return 0


def _sleep_until(due: float) -> None:
    if (seconds := due - time.monotonic()) > 0:
        time.sleep(seconds)
