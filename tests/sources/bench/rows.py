"""What is measured, and the targets."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

from bench.tables import SHAPES, BenchTable, filter_text, filters
from sources.bench import curl
from sources.bench.places import Place, evict
from sources.bench.readers import FORMATS, Readers
from sources.bench.report import Figure, Report, count, megabytes, seconds, share
from sources.link import CONNECTION_RATE, Exchange, Link, round_trips

_MIB = 1 << 20
_SCAN_FACTOR, _SCAN_SLACK = 1.3, 0.3  # Of a full scan's seconds with no delay.
_SCAN_REQUEST_BYTES = 4 * _MIB
_REQUESTS_PER_SSTABLE = 4  # Allowed on top of each count of requests.
_RARE_SHARE, _RARE_ROUND_TRIPS = 0.01, 8
_THIN_LINK_SHARE = 0.5
_KEY_BYTES, _KEY_GROWTH = 2e6, 1.25
_FIRST_PLAN_SHARE = 0.05
_FIRST_PLAN_CURL_FACTOR, _MANY_SSTABLES = 2, 100

_FILTERS = {"0.001%": 0, "0.1%": 3, "0.5%": 4, "5%": 7, "35%": 9}  # In bench.tables.filters.
_CLIENT_FILTER = "0.5%"
_KEY_NUMBER = 123

Opener = Callable[[BenchTable], AbstractContextManager[tuple[Place, Readers]]]


@dataclass(frozen=True)
class Speed:
    latency: float
    total_rate: float
    request_rate: float

    @property
    def is_thin(self) -> bool:
        """Such a link is held to the bytes that it skips, and not to times or requests."""
        return self.total_rate < math.inf

    def __str__(self) -> str:
        total = f", {self.total_rate / 1e6:g} MB/s in all" if self.is_thin else ""
        return f"{self.latency * 1000:g} ms{total}"

    @contextmanager
    def slowing(self, link: Link) -> Iterator[None]:
        link.latency, link.connection_rate = self.latency, CONNECTION_RATE
        link.total_rate, link.request_rate = self.total_rate, self.request_rate
        try:
            yield
        finally:
            link.latency = 0
            link.connection_rate = link.total_rate = link.request_rate = math.inf


@dataclass(frozen=True)
class Run:
    seconds: float
    exchanges: list[Exchange]
    rows: object

    @property
    def sent(self) -> int:
        return sum(each.sent for each in self.exchanges)


@dataclass(frozen=True)
class Choice:
    """Of rows, and how often to run each."""

    only: list[str]
    runs: int
    clients: list[str]

    def wants(self, name: str) -> bool:
        return any(text in name for text in self.only)

    def measure(
        self, link: Link, work: Callable[[], object], before: Callable[[], object] = lambda: None
    ) -> Run:
        """The run of the median time."""
        runs = []
        for _ in range(self.runs):
            before()
            link.take()
            start = time.perf_counter()
            rows = work()
            runs.append(Run(time.perf_counter() - start, link.take(), rows))
        return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _filters(table: BenchTable) -> dict[str, str]:
    return {label: filter_text(filters(table.seed)[n]) for label, n in _FILTERS.items()}


def _name(label: str, way: str) -> str:
    return f"{label} of rows, {way}" if label else f"all rows, {way}"


class RemoteRows:
    """The rows of one table in one store. The link has no delay except within `_slowly`."""

    COLUMNS = ("no delay", "link", "requests", "round trips", "MB", "of Data.db", "throttled")

    def __init__(
        self, choice: Choice, report: Report, link: Link, place: Place, readers: Readers
    ) -> None:
        self._choice, self._report, self._link = choice, report, link
        self._place, self._readers = place, readers
        self._undelayed: dict[tuple[str, str], Run] = {}

    def measure(self, speed: Speed, open_other: Opener) -> None:
        ways = [*FORMATS, *self._choice.clients]
        for way in ways:
            self._scan(speed, way, "")
        self._curl_scan(speed)
        for label in _FILTERS:
            self._scan(speed, "arrow", label)
        for way in self._choice.clients:
            self._scan(speed, way, _CLIENT_FILTER)
        self._one_key(speed, open_other)
        self._first_plan(speed, "first plan, empty cache", _filters(self._place.table)["0.1%"])
        if self._place.table.shape.orders:
            self._first_plan(speed, "first plan on a mostly null column", "coupon = 'SAVE7'")

    def _slowly(self, speed: Speed, work: Callable[[], object]) -> Run:
        with speed.slowing(self._link):
            return self._choice.measure(self._link, work)

    def _with_no_delay(self, way: str, where: str) -> Run:
        if (way, where) not in self._undelayed:
            self._readers.prepare(way)
            work = partial(self._readers.read, way, where)
            self._undelayed[way, where] = self._choice.measure(self._link, work)
        return self._undelayed[way, where]

    def _print(
        self,
        name: str,
        run: Run,
        undelayed: Run | None = None,
        place: Place | None = None,
        **most: float,
    ) -> None:
        data = sum(each.sent for each in run.exchanges if each.is_data)
        cells: list[Figure | str] = [
            seconds(undelayed.seconds) if undelayed else "",
            seconds(run.seconds, most.get("seconds")),
            count(len(run.exchanges), most.get("requests")),
            count(round_trips(run.exchanges), most.get("round_trips")),
            megabytes(run.sent, most.get("sent")),
            share(data / (place or self._place).data_bytes, most.get("data_share")),
            count(sum(each.status in (429, 503) for each in run.exchanges)),
        ]
        self._report.row(name, *cells)

    def _scan(self, speed: Speed, way: str, label: str) -> None:
        name, place = _name(label, way), self._place
        if not self._choice.wants(name):
            return
        where = _filters(place.table)[label] if label else ""
        undelayed = self._with_no_delay(way, where)
        most = {}
        if not speed.is_thin:
            most["seconds"] = _SCAN_FACTOR * self._with_no_delay(way, "").seconds + _SCAN_SLACK
            requests = place.data_bytes // (_MIB if label else _SCAN_REQUEST_BYTES)
            most["requests"] = requests + _REQUESTS_PER_SSTABLE * place.sstables
        elif label == "0.1%" and place.table.shape.rows_per_partition == 1:
            most["data_share"] = _THIN_LINK_SHARE
        if label == "0.001%":
            most["data_share"] = _RARE_SHARE
            if not speed.is_thin:
                most["round_trips"] = _RARE_ROUND_TRIPS
        run = self._slowly(speed, partial(self._readers.read, way, where))
        assert run.rows == undelayed.rows, f"{name}: {run.rows} rows, and {undelayed.rows} before"
        self._print(name, run, undelayed, None, **most)

    def _curl_scan(self, speed: Speed) -> None:
        if self._choice.wants(name := _name("", "curl")):
            pieces = curl.whole_data_files(self._with_no_delay("arrow", "").exchanges)
            work = partial(curl.fetch, self._place.origin, pieces)
            self._print(name, self._slowly(speed, work), self._choice.measure(self._link, work))

    def _one_key(self, speed: Speed, open_other: Opener) -> None:
        if not self._choice.wants(name := "one key, empty cache"):
            return

        def look_up(table: BenchTable, readers: Readers) -> Run:
            where = f"id = {table.key(_KEY_NUMBER)}"
            return self._slowly(speed, partial(readers.with_empty_cache, "scan", where))

        table = self._place.table
        run = look_up(table, self._readers)
        self._print(name, run, sent=_KEY_BYTES)
        if f"{table.shape_name}_tenth" in SHAPES:
            tenth = BenchTable(table.root, f"{table.shape_name}_tenth", table.seed)
            with open_other(tenth) as (place, readers):
                small = look_up(tenth, readers)
            self._print("one key, in a tenth of the table", small, place=place)
            growth = Figure(run.sent / small.sent, "{:.2f} times", _KEY_GROWTH)
            self._report.row("one key, whole table to tenth", "", "", "", "", growth, "", "")

    def _first_plan(self, speed: Speed, name: str, where: str) -> None:
        if not self._choice.wants(name):
            return
        place = self._place
        run = self._slowly(speed, partial(self._readers.with_empty_cache, "plan", where))
        beside = self._slowly(
            speed, partial(curl.fetch, place.origin, curl.downloads(run.exchanges))
        )
        most = {}
        if place.table.shape.orders:
            most["data_share"] = _FIRST_PLAN_SHARE
        if place.sstables >= _MANY_SSTABLES:
            most["seconds"] = _FIRST_PLAN_CURL_FACTOR * beside.seconds
        self._print(name, run, None, None, **most)
        self._print("curl, fetching the same bytes", beside)


DISK_COLUMNS = ("warm", "cold")


def measure_disk(choice: Choice, report: Report, place: Place, readers: Readers) -> None:
    """On a cold disk, neither the table nor saiplan's cache is in the page cache."""
    wheres = {"": "", **_filters(place.table)}
    wanted = [label for label in wheres if choice.wants(_name(label, "arrow"))]
    if not wanted:
        return
    readers.prepare("arrow")
    most = None
    for label in dict.fromkeys(["", *wanted]):
        work = partial(readers.read, "arrow", wheres[label])
        cold = choice.measure(Link(), work, partial(evict, place.table.folder, readers.cache))
        warm = choice.measure(Link(), work)
        report.row(_name(label, "arrow"), seconds(warm.seconds), seconds(cold.seconds, most))
        most = most or cold.seconds
