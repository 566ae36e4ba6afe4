"""What a failed call raises, and what a call that succeeds may warn of."""

import warnings
from collections.abc import Iterable

from saiplan.v1 import planner_pb2 as api


class DataWarning(UserWarning):
    """The rows may not be Cassandra's, or cost more than they should. `kind` says why."""

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


def warn(reported: Iterable[api.Warning]) -> None:
    """Issues each once, as from the line that called a method of the client."""
    for kind, message in dict.fromkeys((each.kind, each.message) for each in reported):
        warnings.warn(DataWarning(f"{message} [{kind}]", kind), stacklevel=3)


class Error(Exception):
    """The server's message. `code` names the gRPC status, such as "INVALID_ARGUMENT"."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code


class InvalidArgument(Error, ValueError):
    """The filter, a column or an option is wrong."""


class NotFound(Error):
    """A source or a file is missing."""


class PermissionDenied(Error):
    """The caller is unknown, or may not read the source."""


class FailedPrecondition(Error):
    """The source cannot be read as it is, or a server sees other files than the pin names."""


class DataLoss(Error):
    """A file is damaged."""


class Unavailable(Error):
    """Every server stayed down or busy."""


_BY_CODE = {
    "INVALID_ARGUMENT": InvalidArgument,
    "OUT_OF_RANGE": InvalidArgument,
    "NOT_FOUND": NotFound,
    "PERMISSION_DENIED": PermissionDenied,
    "UNAUTHENTICATED": PermissionDenied,
    "FAILED_PRECONDITION": FailedPrecondition,
    "DATA_LOSS": DataLoss,
    "UNAVAILABLE": Unavailable,
    "RESOURCE_EXHAUSTED": Unavailable,
    "CANCELLED": Unavailable,  # A server that shuts down cancels its calls.
}


def from_status(code: str, message: str, server: str) -> Error:
    # Flight's errors repeat the code, for libraries that lose it.
    message = message.removeprefix(f"{code}: ")
    kind = _BY_CODE.get(code, Error)
    if code == "RESOURCE_EXHAUSTED" and "message larger than max" in message:  # Not a busy server.
        kind = InvalidArgument
    if "failed to connect" in message and "Connection refused" not in message:
        message += " (do the TLS options suit the server?)"
    return kind(
        f"{server}: {message}" if kind in (Unavailable, FailedPrecondition) else message, code
    )
