"""Where a benchmark table is read from."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from bench.tables import BenchTable
from sources.link import Link
from sources.sidecar import MIN_TOKEN, Sidecar, SidecarNode
from sources.slow_bucket import slow_bucket
from sources.stores import BUCKET

STORES = ("s3", "sidecar", "replicas", "disk")
_REPLICAS, _QUORUM = 3, 2


@dataclass(frozen=True)
class Place:
    table: BenchTable
    sources: list[str]
    origin: str = ""  # The server's URL, for curl.
    token_map: Path | None = None

    @property
    def _data_files(self) -> list[Path]:
        return list(self.table.folder.glob("*-Data.db"))

    @property
    def data_bytes(self) -> int:
        """Of Data.db, that a full scan must read."""
        size = sum(file.stat().st_size for file in self._data_files)
        return size * (_QUORUM if self.token_map else 1)

    @property
    def sstables(self) -> int:
        return len(self._data_files) * len(self.sources)


@contextmanager
def serve(store: str, table: BenchTable, link: Link, home: Path) -> Iterator[Place]:
    """While it lasts, the environment leads saiplan to its bucket."""
    home.mkdir()
    if store == "disk":
        yield Place(table, [str(table.folder)])
    elif store == "sidecar":
        with Sidecar(home, [SidecarNode("127.0.0.1", table.folder)], link=link) as sidecar:
            yield Place(table, [sidecar.lend_snapshot("s")], f"http://127.0.0.1:{sidecar.port}")
    else:
        nodes = [f"node{n}" for n in range(_REPLICAS if store == "replicas" else 1)]
        for number, node in enumerate(nodes):
            _link_snapshot(table.folder, home / node, timedelta(milliseconds=number))
        sources = [f"s3://{BUCKET}/{node}" for node in nodes]
        ring = _write_token_map(sources, home / "ring.json") if store == "replicas" else None
        with slow_bucket(home, link) as s3:
            origin = s3.environment["AWS_ENDPOINT_URL"]
            with patch.dict(os.environ, s3.environment, AWS_ENDPOINT_URL_S3=origin):
                yield Place(table, sources, origin, ring)


def _link_snapshot(snapshot: Path, target: Path, later: timedelta) -> None:
    """Each node's snapshot has a time of its own, or saiplan refuses them as copies of one."""
    target.mkdir()
    for file in snapshot.iterdir():
        if file.name != "manifest.json":
            (target / file.name).symlink_to(file)
    manifest = json.loads((snapshot / "manifest.json").read_text())
    made = datetime.fromisoformat(manifest["created_at"]) + later
    manifest["created_at"] = made.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    (target / "manifest.json").write_text(json.dumps(manifest))


def _write_token_map(sources: list[str], file: Path) -> Path:
    nodes = {
        source.rpartition("/")[2]: {
            "dc": "dc1",
            "rack": f"rack{n}",
            "tokens": [str(MIN_TOKEN + (n + 1) * (2**64 - 1) // len(sources))],
            "sources": [source],
        }
        for n, source in enumerate(sources)
    }
    replication = {"class": "NetworkTopologyStrategy", "dc1": len(sources)}
    file.write_text(json.dumps({"nodes": nodes, "replication": replication}))
    return file


def evict(*folders: Path) -> None:
    """Drops their files from the page cache."""
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        with file.open("rb", buffering=0) as opened:
            os.fdatasync(opened.fileno())  # Dirty pages would stay.
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
