"""The ways to read a table: the command, Flight, and the clients."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from pyarrow import flight

from harness import rpc
from harness.command import BINARY, Saiplan
from oracle import jvm
from sources.bench.places import Place

FORMATS = ("arrow", "json", "csv", "parquet", "table")
ENGINES = ("spark", "flink")

_CHECKOUT = Path(__file__).resolve().parents[3]
_CLIENTS = _CHECKOUT / "build" / "clients"
_RELEASES = {"spark": "spark-3.*[0-9]", "flink": "flink-2.*[0-9]"}


class Readers:
    """Starts each server and client when it is first needed, and stops it with `stack`."""

    def __init__(self, place: Place, scratch: Path, stack: ExitStack) -> None:
        self._place, self._scratch, self._stack = place, scratch, stack
        self._clients: dict[str, subprocess.Popen[bytes]] = {}
        self._warmed: set[str] = set()
        self.cache = scratch / "cache"

    def prepare(self, way: str) -> None:
        """Fills the cache, and has a server or client read the table once."""
        if not self._warmed:
            self._command("warm", self.cache)
        if way not in self._warmed and way not in FORMATS:
            self.read(way)
        self._warmed.add(way)

    def read(self, way: str, where: str = "") -> int | None:
        """Gives the number of rows, unless they went to the command's output."""
        if way == "flight":
            return self._through_flight(where)
        if way not in FORMATS:
            return self._through_client(way, where)
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            options = ["--format", way, "--bypass-result-cache"]
            options += ["--output", f"{folder}/rows"] if way == "parquet" else []
            self._command("scan", self.cache, *options, *(["--where", where] if where else []))
        return None

    def with_empty_cache(self, command: str, where: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as cache:
            output = self._command(command, Path(cache), "--where", where, is_kept=True)
        assert output, f"no row has {where}"

    def _command(self, name: str, cache: Path, *options: str, is_kept: bool = False) -> bytes:
        place = self._place
        command = [str(BINARY), name, *place.sources, "--cache-dir", str(cache), *options]
        if place.token_map:
            command += ["--token-map", str(place.token_map), "--consistency", "LOCAL_QUORUM"]
        if is_kept and name == "scan":
            command += ["--format", "json"]
        output = subprocess.PIPE if is_kept else subprocess.DEVNULL
        return subprocess.run(command, check=True, stdout=output).stdout

    @cached_property
    def _server(self) -> str:
        # A cache of its own, as only one process at a time may write a cache's database.
        cache = self._scratch / "server-cache"
        self._command("warm", cache)
        allowed = [f"--allow={source.partition('?')[0]}" for source in self._place.sources]
        return self._stack.enter_context(Saiplan().serve(*allowed, "--cache-dir", cache)).address

    def _through_flight(self, where: str) -> int:
        """Reads one split after another."""
        ring = self._place.token_map
        request = {"sources": self._place.sources, "filter": where, "bypass_result_cache": True}
        with flight.connect(f"grpc://{self._server}") as client:
            tickets = rpc.tickets(client, **request, token_map=ring.read_text() if ring else "")
            return sum(chunk.data.num_rows for each in tickets for chunk in client.do_get(each))

    def _through_client(self, way: str, where: str) -> int:
        """Each runs in client/tests/benchmark.py, in the clients' own Python environment."""
        log = self._scratch / f"{way}.log"
        if way not in self._clients:
            command = [_CLIENTS / "venv/bin/python", _CHECKOUT / "client/tests/benchmark.py"]
            options = ["--reader", way]
            if way in ENGINES:
                releases = sorted(_CLIENTS.glob(_RELEASES[way]))
                assert releases, f"{way} is missing: make bench-sources fetches it"
                options += [f"--{way}", releases[-1].name.partition("-")[2]]
            with log.open("wb") as errors:
                self._clients[way] = self._stack.enter_context(
                    subprocess.Popen(
                        [*map(str, command), *options],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=errors,
                        env=os.environ | {"PYTHONPATH": str(_CHECKOUT / "tests")},
                    )
                )
        place = self._place
        request = {"sources": place.sources, "token_map_file": place.token_map, "where": where}
        return int(jvm.call(self._clients[way], log, server=self._server, **request))
