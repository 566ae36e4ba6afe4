"""Arranges the committed SSTables into the shapes that the tests need."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from oracle.node import Node
from oracle.truth import FIXTURES, Row, load
from sources.sidecar import driver_schema, table_id

PEOPLE = FIXTURES / "people"
REPLICAS = [FIXTURES / "replicas" / f"node{number}" for number in (1, 2, 3)]


def repeat_sstable(snapshot: Path, count: int, target: Path) -> Path:
    """A snapshot that has the first SSTable of another `count` times, under new names."""
    target.mkdir(parents=True, exist_ok=True)
    shutil.copy(snapshot / "schema.cql", target)
    for generation in range(1, count + 1):
        for file in snapshot.glob("??-1-*"):
            shutil.copy(file, target / file.name.replace("-1-", f"-{generation}-", 1))
    return target


def layout(plan: Any) -> list[Any]:
    """What a plan reads, without where from."""
    return [
        (split["token_ranges"], {s["data_file"]: s["byte_ranges"] for s in split["sstables"]})
        for split in plan["splits"]
    ]


def merged_rows(oracle: Node, replicas: Iterable[Path]) -> list[Row]:
    """What Cassandra's scanners make of some of REPLICAS together."""
    return _merged_rows(oracle, tuple(replicas))


@cache
def _merged_rows(oracle: Node, replicas: tuple[Path, ...]) -> list[Row]:
    files = dict.fromkeys(file for folder in replicas for file in folder.glob("*-Data.db"))
    return oracle.scan(oracle.load_schema(REPLICAS[0]), files, load(REPLICAS[-1]).now)


def as_json(rows: Iterable[Row], **wanted: object) -> list[str]:
    """The rows whose columns have the wanted values."""
    return [row.json for row in rows if wanted.items() <= json.loads(row.json).items()]


def cluster_backup(
    root: Path,
    name: str,
    snapshots: Mapping[str, Path],
    tokens: Mapping[str, Sequence[int]],
    finished: int = 1735776000,
) -> str:
    """Lays REPLICAS out as a differential Medusa backup, and returns its source."""
    index = root / "index" / "backup_index" / name
    index.mkdir(parents=True)
    token_map = {
        node: {"tokens": owned, "is_up": True, "rack": "rack1", "dc": "dc1"}
        for node, owned in tokens.items()
    }
    for node, snapshot in snapshots.items():
        folder = root / node / "data" / "ks" / f"replicas-{table_id(snapshot)}"
        folder.mkdir(parents=True, exist_ok=True)
        files = [Path(shutil.copy(file, folder)) for file in snapshot.glob("nb-*")]
        objects = [
            {"path": str(file.relative_to(root)), "MD5": "", "size": file.stat().st_size}
            for file in files
        ]
        manifest = [{"keyspace": "ks", "columnfamily": folder.name, "objects": objects}]
        (index / f"manifest_{node}.json").write_text(json.dumps(manifest))
        (index / f"tokenmap_{node}.json").write_text(json.dumps(token_map))
        (index / f"schema_{node}.cql").write_text(driver_schema(snapshot, 3))
        (index / f"finished_{node}_{finished}.timestamp").write_text(str(finished))
    return f"medusa+file://{root}?backup={name}&table=ks.replicas"
