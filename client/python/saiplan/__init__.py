"""Plans and reads Cassandra snapshots and backups.

>>> client = saiplan.local()  # Or saiplan.connect("HOST:PORT"), for a server.
>>> client.scan(SOURCE, where="age > 30", columns=["id"]).read_all()
"""

from typing import TYPE_CHECKING, Any

from saiplan._engine import sample
from saiplan.client import Client, DataOptions, Pin, Plan, Source, connect, local
from saiplan.errors import (
    DataLoss,
    DataWarning,
    Error,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unavailable,
)
from saiplan.results import (
    Explanation,
    Listing,
    PinnedTable,
    Snapshot,
    Split,
    SSTableRanges,
    Table,
    Value,
    Values,
)

if TYPE_CHECKING:
    from saiplan.datasets import Dataset

__all__ = [
    "Client",
    "DataLoss",
    "DataOptions",
    "DataWarning",
    "Dataset",
    "Error",
    "Explanation",
    "FailedPrecondition",
    "InvalidArgument",
    "Listing",
    "NotFound",
    "PermissionDenied",
    "Pin",
    "PinnedTable",
    "Plan",
    "SSTableRanges",
    "Snapshot",
    "Source",
    "Split",
    "Table",
    "Unavailable",
    "Value",
    "Values",
    "connect",
    "local",
    "sample",
]


def __getattr__(name: str) -> Any:
    """Imports Dataset only when it is asked for, since pyarrow.dataset imports pandas."""
    if name != "Dataset":
        raise AttributeError(f"module 'saiplan' has no attribute {name!r}")
    from saiplan.datasets import Dataset

    return Dataset
