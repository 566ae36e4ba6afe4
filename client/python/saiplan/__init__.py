"""Plans and reads Cassandra snapshots through saiplan servers.

>>> client = saiplan.connect("HOST:PORT")
>>> client.scan(SOURCE, where="age > 30", columns=["id"]).read_all()
"""

from saiplan.client import Client, DataOptions, Pin, Plan, Source, connect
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
from saiplan.results import Explanation, Split, SSTableRanges, Value, Values

__all__ = [
    "Client",
    "DataLoss",
    "DataOptions",
    "DataWarning",
    "Error",
    "Explanation",
    "FailedPrecondition",
    "InvalidArgument",
    "NotFound",
    "PermissionDenied",
    "Pin",
    "Plan",
    "SSTableRanges",
    "Source",
    "Split",
    "Unavailable",
    "Value",
    "Values",
    "connect",
]
