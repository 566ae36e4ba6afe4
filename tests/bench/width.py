"""Times each feature through the command, beside the library or socket that bounds it."""

import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from bench.ours import Ours
from bench.peers import Timing
from bench.tables import BenchTable
from harness.command import BINARY, Saiplan
from oracle.truth import FIXTURES

_RUNS = 3


def _time(work: Callable[[], object], runs: int = _RUNS) -> Timing:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return {"runs": seconds}


def _send_over_loopback(size: int) -> None:
    block = bytes(1 << 20)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
    ):

        def send() -> None:
            for _ in range(size // len(block)):
                sender.sendall(block)
            sender.shutdown(socket.SHUT_WR)

        thread = threading.Thread(target=send)
        thread.start()
        buffer = bytearray(len(block))
        while receiver.recv_into(buffer):
            pass
        thread.join()


def time_features(table: BenchTable, scratch: Path) -> dict[str, Timing]:
    """Whole commands on one thread with a warm cache; each limit follows what it bounds."""
    settings = ["--threads", "1", "--cache-dir", scratch / "width"]

    def command(*arguments: object, runs: int = _RUNS) -> Timing:
        line = list(map(str, [BINARY, *arguments, *settings]))
        return _time(lambda: subprocess.run(line, stdout=subprocess.DEVNULL, check=True), runs)

    def scan(format: str, *arguments: object) -> Timing:
        return command("scan", table.folder, "--format", format, *arguments)

    dense = [table.folder, "--where", "age > 80"]
    output = scratch / "output"
    Saiplan().output("warm", table.folder, *settings)
    timings = {
        "plan on the demo's table": command(
            "plan", FIXTURES / "people", "--where", "age > 30", runs=20
        ),
        "plan, 20% of rows": command("plan", *dense),
        "plan as JSON": command("plan", *dense, "--format", "json"),
        "plan as key batches": command("plan", *dense, "--format", "keys"),
        "values": command("values", table.folder, "--column", "city"),
        "values --exact": command("values", table.folder, "--column", "city", "--exact"),
        "verify, four indexes": command("verify", table.folder, runs=1),
        "scan as JSON": scan("json"),
        "scan as Arrow": scan("arrow", "--output", output, "--overwrite"),
        "  limit: read, checksum and decompress": Ours(table, scratch).time("decompress", [""])[0],
    }
    rows = pa.ipc.open_stream(pa.memory_map(str(output))).read_all()
    timings["scan as CSV"] = scan("csv")
    if not table.shape.orders:  # Arrow writes no UUID or collection as CSV.
        timings["  limit: Arrow's CSV writer"] = _time(lambda: csv.write_csv(rows, "/dev/null"))
    timings["scan as Parquet"] = scan("parquet", "--output", scratch / "parquet", "--overwrite")
    timings["  limit: Arrow's Parquet writer"] = _time(
        lambda: parquet.write_table(rows, scratch / "alone.parquet")
    )
    with Saiplan().serve("--allow", table.folder, *settings) as server:
        timings["scan through Flight"] = scan("arrow", "--server", server.address)
    timings["  limit: the socket"] = _time(lambda: _send_over_loopback(rows.nbytes))
    return timings
