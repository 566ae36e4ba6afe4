"""Talks to a server through stock gRPC and Arrow Flight, with none of saiplan's client code."""

import base64
import json
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import grpc
import pyarrow as pa
from google.protobuf import descriptor_pb2, json_format, message_factory
from pyarrow import flight

from harness.plans import Ranges, Split

_PROTO = Path(__file__).parents[2] / "proto"
_DEADLINE_SECONDS = 300
_NO_PROXY = [("grpc.enable_http_proxy", 0)]


@cache
def _messages() -> dict[str, Any]:
    with tempfile.NamedTemporaryFile() as out:
        command = ["protoc", f"-I{_PROTO}", "--include_imports", f"-o{out.name}"]
        subprocess.run([*command, "saiplan/v1/flight.proto"], check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return dict(message_factory.GetMessages(files))


def serialize(method: str, **fields: Any) -> bytes:
    """The request of a method of Planner."""
    return bytes(_messages()[f"saiplan.v1.{method}Request"](**fields).SerializeToString())


def last_key(metadata: pa.Buffer) -> dict[str, Any]:
    """Of a batch that DoGet sent, as JSON for a ticket's `resume_after`."""
    info = _messages()["saiplan.v1.BatchInfo"].FromString(metadata.to_pybytes())
    return dict(json_format.MessageToDict(info.last_key))


def _pairs(flat: Any) -> Ranges:
    numbers = list(flat)
    return list(zip(numbers[::2], numbers[1::2], strict=True))


@dataclass
class Plan:
    splits: list[Split]
    messages: list[Any]  # A whole Split message for each.
    totals: Any


class Api:
    """Keyword arguments are the fields of the request."""

    def __init__(self, address: str, *options: tuple[str, int]) -> None:
        # Otherwise each call starts a thread, which costs more than a small plan does.
        self._channel = grpc.insecure_channel(
            address, [*_NO_PROXY, ("SingleThreadedUnaryStream", 1), *options]
        )
        self._flight = flight.connect(f"grpc://{address}", generic_options=_NO_PROXY)

    def close(self) -> None:
        self._channel.close()
        self._flight.close()

    def raw_stream(self, method: str, **fields: Any) -> Iterable[bytes]:
        call = self._channel.unary_stream(f"/saiplan.v1.Planner/{method}")
        replies: Iterable[bytes] = call(serialize(method, **fields), timeout=_DEADLINE_SECONDS)
        return replies

    def stream(self, method: str, **fields: Any) -> list[Any]:
        response = _messages()[f"saiplan.v1.{method}Response"]
        return [response.FromString(reply) for reply in self.raw_stream(method, **fields)]

    def drain(self, path: str, request: bytes, seconds: float) -> None:
        """Calls any method, and drops its answers until they end or the deadline passes."""
        try:
            for _ in self._channel.unary_stream(path)(request, timeout=seconds):
                pass
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                raise

    def plan(self, source: Path, filter: str = "", **fields: Any) -> Plan:
        fields.setdefault("sources", [str(source)])
        _, *parts, last = self.stream("Plan", filter=filter, **fields)
        assert last.HasField("totals"), "the stream ended early"
        messages: list[Any] = []
        for part in parts:
            if messages and messages[-1].index == part.split.index:
                handle = messages[-1].handle + part.split.handle
                messages[-1].MergeFrom(part.split)
                messages[-1].handle = handle
            else:
                messages.append(part.split)
        splits = [Split(_pairs(message.token_ranges), {}) for message in messages]
        for split, message in zip(splits, messages, strict=True):
            files: dict[tuple[str, str], Ranges] = {}
            for sstable in message.sstables:
                ranges = files.setdefault((sstable.data_file, sstable.location), [])
                ranges += _pairs(sstable.byte_ranges)
            for (name, _), ranges in files.items():
                if split.byte_ranges.get(name) != ranges:  # Replicas may have copies of a file.
                    split.byte_ranges.setdefault(name, []).extend(ranges)
        return Plan(splits, messages, last.totals)

    def get(self, handle: bytes) -> Any:
        options = flight.FlightCallOptions(timeout=_DEADLINE_SECONDS)
        return self._flight.do_get(flight.Ticket(handle), options)

    def get_ticket(self, handle: bytes, **fields: Any) -> Any:
        """Reads with the fields of a ReadTicket."""
        return self.get(
            json.dumps({"handle": base64.b64encode(handle).decode(), **fields}).encode()
        )

    def read(self, plan: Plan) -> pa.Table | None:
        """All rows of a plan; None if it has no split."""
        tables = [self.get(message.handle).read_all() for message in plan.messages]
        return pa.concat_tables(tables) if tables else None

    def count(self, plan: Plan) -> int:
        """Also of rows with no columns, which `read` loses."""
        return sum(chunk.data.num_rows for m in plan.messages for chunk in self.get(m.handle))


AS_JSON = {"rendering": "RENDERING_JSON"}


def json_rows(table: pa.Table | None) -> list[str]:
    """Joins columns that were read AS_JSON into the lines of SELECT JSON."""
    if table is None:
        return []
    names = [json.dumps(n if n == n.lower() else f'"{n}"') for n in table.column_names]
    return [
        "{" + ", ".join(f"{n}: {v or 'null'}" for n, v in zip(names, row, strict=True)) + "}"
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True)
    ]
