"""A folder served as a read-only S3 bucket over a slow link. It costs little processor time."""

import random
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import md5
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from sources.stores import BUCKET, S3, QuietHandler, http_server

_BURST = 256 << 10
_SLOW_SHARE, _SLOW_FACTOR = 0.01, 5


@dataclass
class Link:
    latency: float = 0.0
    connection_rate: float = float("inf")  # Bytes a second.
    total_rate: float = float("inf")
    requests: list[tuple[str, int]] = field(default_factory=list)  # File name, and bytes sent.
    _free_at: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def delay(self) -> None:
        """With jitter, and a slow tail."""
        factor = _SLOW_FACTOR if random.random() < _SLOW_SHARE else random.uniform(0.8, 1.2)
        time.sleep(self.latency * factor)

    def wait_for(self, size: int, due: float) -> None:
        with self._lock:
            self._free_at = max(self._free_at, time.monotonic()) + size / self.total_rate
            due = max(due, self._free_at)
        time.sleep(max(due - time.monotonic(), 0))


def _listing(root: Path, prefix: str) -> bytes:
    files = "".join(
        f"<Contents><Key>{prefix}{file.name}</Key><Size>{file.stat().st_size}</Size>"
        "<LastModified>2025-01-01T00:00:00.000Z</LastModified></Contents>"
        for file in sorted((root / prefix).iterdir())
    )
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{files}</ListBucketResult>".encode()


@contextmanager
def slow_bucket(root: Path, link: Link) -> Iterator[S3]:
    """Each folder in `root` is s3://BUCKET/NAME."""

    class Handler(QuietHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def answer(self, status: int, size: int, **headers: str) -> None:
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(size)}).items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self) -> None:
            link.delay()
            url = urlsplit(self.path)
            if url.query:
                body = _listing(root, parse_qs(url.query)["prefix"][0])
                link.requests.append(("", len(body)))
                self.answer(200, len(body))
                self.wfile.write(body)
                return
            file = root / unquote(url.path).removeprefix(f"/{BUCKET}/")
            size = file.stat().st_size
            # As of an upload in parts, which is no hash of the bytes.
            etag = f'"{md5(str(file).encode()).hexdigest()}-1"'
            wanted = re.findall(r"\d+", self.headers.get("Range", f"0-{size - 1}"))
            start, end = int(wanted[0]), min(int(wanted[1]) + 1, size)
            link.requests.append((file.name, 0 if self.command == "HEAD" else end - start))
            self.answer(206 if "Range" in self.headers else 200, end - start, ETag=etag)
            if self.command == "HEAD":
                return
            began = time.monotonic()
            with file.open("rb") as source:
                for offset in range(start, end, _BURST):
                    count = min(_BURST, end - offset)
                    link.wait_for(count, began + (offset + count - start) / link.connection_rate)
                    self.connection.sendfile(source, offset, count)

        do_HEAD = do_GET

    with http_server(Handler) as port:
        yield S3(port, port)
