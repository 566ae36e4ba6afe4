"""A node's data directory, made of the committed snapshots."""

import json
import shutil
from pathlib import Path

from oracle.truth import iso_time, load
from sources.sidecar import table_id

# No cell of these fixtures expires, so a snapshot of them may state any time.
MONDAY = {"people": "people", "replicas": "replicas/node1"}
TUESDAY = {"people": "people", "people_da": "people_da", "replicas": "replicas/node2"}
WEDNESDAY = {"people": "people", "replicas": "replicas/node3"}
_DAYS = {"monday": MONDAY, "tuesday": TUESDAY, "wednesday": WEDNESDAY}
_MONDAY_NOON = 1736164800  # 2025-01-06


def take_snapshots(data: Path, *days: str) -> Path:
    for day in days:
        for table, fixture in _DAYS[day].items():
            folder = load(fixture).folder
            snapshot = data / "ks" / f"{table}-{table_id(folder)}" / "snapshots" / day
            manifest = shutil.copytree(folder, snapshot) / "manifest.json"
            time = iso_time(_MONDAY_NOON + 86400 * list(_DAYS).index(day))
            manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"created_at": time}))
    return data
