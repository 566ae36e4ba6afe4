"""Channels to the servers, and calls that move from one to the next."""

import random
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from saiplan.errors import Unavailable, from_status

PLANNER = "/saiplan.v1.Planner/"
FLIGHT = "/arrow.flight.protocol.FlightService/"

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_MOST_CRASHES = 3  # In one call, with no progress between them.

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.service_config_disable_resolution", 1),
]


def host(address: str) -> str:
    """Of HOST, HOST:PORT or [HOST]:PORT."""
    return re.sub(r"^(?:\[(.*)]|([^:]*))(?::\d+)?$", r"\1\2", address)


def _is_loopback(address: str) -> bool:
    return re.fullmatch(r"localhost|127(\.\d+){3}|::1", host(address)) is not None


def _channel(address: str, credentials: grpc.ChannelCredentials | None) -> grpc.Channel:
    # A proxy would carry a token that was meant for this host beyond it.
    options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not _is_loopback(address)))]
    if credentials:
        return grpc.secure_channel(f"dns:///{address}", credentials, options)
    return grpc.insecure_channel(f"dns:///{address}", options)


class CallFailed(Exception):
    def __init__(self, code: str, message: str) -> None:
        self.code = code  # The name of a gRPC status.
        self.message = message

    @classmethod
    def numbered(cls, code: int, message: str) -> "CallFailed":
        names = (status.name for status in grpc.StatusCode if status.value[0] == code)
        return cls(next(names, "UNKNOWN"), message)


class Call(Protocol):
    def responses(self) -> Generator[memoryview, None, None]:
        """Each view ends where its `obj` does. Raises CallFailed. Closing it ends the call."""

    def cancel(self) -> None:
        """From any thread."""


@dataclass
class _ChannelCall:
    _call: Any

    def responses(self) -> Generator[memoryview, None, None]:
        try:
            yield from (memoryview(message) for message in self._call)
        except grpc.RpcError as error:
            raise CallFailed(error.code().name, error.details() or "") from None
        finally:
            self.cancel()

    def cancel(self) -> None:
        self._call.cancel()


class Servers(ABC):
    """Where calls go. All of them see the same sources."""

    addresses: list[str]  # As errors name them.
    retry_seconds: float
    crashes = 0  # Counted only of a server that this process started.

    @abstractmethod
    def call(self, server: int, method: str, request: bytes) -> Call:
        """Raises ValueError after `close`."""

    @abstractmethod
    def close(self) -> None: ...

    def locate(self, source: str) -> str:
        """A source as the servers must be given it."""
        return source

    def last_crash(self) -> str:
        return ""


class RemoteServers(Servers):
    def __init__(
        self,
        addresses: Sequence[str],
        credentials: grpc.ChannelCredentials | None,
        token: str | None,
        retry_seconds: float,
    ) -> None:
        if not addresses:
            raise ValueError("Give at least one server")
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise ValueError("A token is printable ASCII with no spaces")
        for address in addresses:
            if not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+]):\d{1,5}", address):
                raise ValueError("A server is HOST:PORT, with no scheme, user or path")
            if token and not credentials and not _is_loopback(address):
                raise ValueError(f"A token is sent to {address} only over TLS")
        self.addresses = list(addresses)
        self.retry_seconds = retry_seconds
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._channels = [_channel(address, credentials) for address in addresses]

    def call(self, server: int, method: str, request: bytes) -> Call:
        start: Any = self._channels[server].unary_stream(method)
        return _ChannelCall(start(request, metadata=self._metadata))

    def close(self) -> None:
        for channel in self._channels:
            channel.close()


class Failover:
    """One call's way through the servers. It leaves one that is down or busy for the next.

    Any other refusal is final: a server that sees other files fails the call.
    """

    def __init__(
        self, servers: Servers, first: int = 0, most_seconds: float = float("inf")
    ) -> None:
        self._servers = servers
        self._server = first
        self._patience = min(servers.retry_seconds, most_seconds)
        self._failures = 0
        self._first_failure = 0.0
        self._earlier_crashes = servers.crashes
        self._call: Call | None = None
        self.stopped = threading.Event()

    def run(self, attempt: Callable[[], T]) -> T:
        """Repeats an attempt, which calls `stream`, until it returns or fails for good."""
        count = len(self._servers.addresses)
        while True:
            try:
                return attempt()
            except Unavailable as error:
                if error.code == "RESOURCE_EXHAUSTED":  # The address is right.
                    self._patience = self._servers.retry_seconds
                if self._servers.crashes - self._earlier_crashes >= _MOST_CRASHES:
                    raise Unavailable(self._servers.last_crash(), error.code) from None
                if self._failures == 0:
                    self._first_failure = time.monotonic()
                self._failures += 1
                self._server = (self._server + 1) % count
                rounds, tried = divmod(self._failures, count)
                if tried == 0 and time.monotonic() - self._first_failure >= self._patience:
                    raise
                pause = 0 if tried else min(0.1 * 2 ** min(rounds, 10), 3)
                if self.stopped.wait(pause * random.uniform(0.5, 1)):
                    raise

    def collect(self, method: str, request: Message, response: type[M]) -> list[M]:
        """All the responses of one server."""
        return self.run(lambda: list(self.stream(method, request, response)))

    def stream(self, method: str, request: Message, response: type[M]) -> Generator[M, None, None]:
        with closing(self.stream_bytes(method, request)) as messages:
            for message in messages:
                yield response.FromString(bytes(message))

    def stream_bytes(self, method: str, request: Message) -> Generator[memoryview, None, None]:
        """Calls the current server. On the wire a unary call is a stream of one."""
        call = self._call = self._servers.call(self._server, method, request.SerializeToString())
        if self.stopped.is_set():
            call.cancel()
        try:
            yield from call.responses()
        except CallFailed as failure:
            address = self._servers.addresses[self._server]
            raise from_status(failure.code, failure.message, address) from None

    def progressed(self) -> None:
        """Renews the patience."""
        self._failures = 0
        self._earlier_crashes = self._servers.crashes

    def stop(self) -> None:
        """Ends the call, from any thread."""
        self.stopped.set()
        if self._call is not None:
            self._call.cancel()
