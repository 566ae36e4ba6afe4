"""Reads splits into Arrow batches, several at a time."""

import os
import struct
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from queue import Empty, Full, Queue
from typing import TypeAlias

import pyarrow as pa
from google.protobuf import json_format
from google.protobuf.message import Message

from saiplan import _cleanup
from saiplan._progress import Progress
from saiplan._servers import FLIGHT, Failover, Servers
from saiplan.errors import Error
from saiplan.results import Split
from saiplan.v1 import flight_pb2, planner_pb2
from saiplan.wire.v1 import flight_pb2 as flight

_BATCHES_AHEAD = 32  # Of each split being read.

# None ends a split.
_Item: TypeAlias = pa.RecordBatch | BaseException | None


def schema(servers: Servers, request: planner_pb2.PlanRequest) -> pa.Schema:
    descriptor = flight.Descriptor(type=flight.Descriptor.TYPE_COMMAND, command=_json(request))
    [result] = Failover(servers).collect(FLIGHT + "GetSchema", descriptor, flight.SchemaResult)
    return pa.ipc.read_schema(pa.py_buffer(result.schema))


class Scan:
    """Calls `on_end` once: at the last row, a failure, or the end of its reader or client."""

    def __init__(
        self,
        servers: Servers,
        splits: Sequence[Split],
        schema: pa.Schema,
        progress: Progress,
        on_end: Callable[[], None],
    ) -> None:
        self._servers = servers
        self._splits = iter(splits)
        self._schema = schema
        self._progress = progress
        self._on_end = on_end
        self._process = os.getpid()
        self._calls: set[Failover] = set()
        self._ending = threading.Lock()

    def reader(self, parallelism: int, ordered: bool, limit: int | None) -> pa.RecordBatchReader:
        batches = self._limited(self._batches(parallelism, ordered), limit)
        weakref.finalize(batches, self._dropped)
        return pa.RecordBatchReader.from_batches(self._schema, batches)

    def _limited(
        self, batches: Iterator[pa.RecordBatch], limit: int | None
    ) -> Generator[pa.RecordBatch, None, None]:
        try:
            if limit is None:
                yield from batches
            while limit and (batch := next(batches, None)) is not None:
                rows = min(limit, batch.num_rows)
                limit -= rows
                yield batch.slice(0, rows)
        except GeneratorExit:  # It was dropped.
            raise
        except BaseException:
            self.end()
            raise
        self.end()

    def _dropped(self) -> None:
        if not self._ending.locked():
            _cleanup.soon(self.end, self._process)

    def _batches(self, parallelism: int, ordered: bool) -> Iterator[pa.RecordBatch]:
        shared: Queue[_Item] = Queue(2 * parallelism)
        window: deque[Queue[_Item]] = deque()  # A queue for each split being read.
        self._progress.start()
        while True:
            for split in islice(self._splits, parallelism - len(window)):
                window.append(Queue(_BATCHES_AHEAD) if ordered else shared)
                call = Failover(self._servers, split.server)
                self._calls.add(call)
                arguments = (call, split, window[-1])
                threading.Thread(target=self._fill, args=arguments, daemon=True).start()
            if not window:
                return
            while (item := self._take(window[0])) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
            window.popleft()

    def _take(self, queue: Queue[_Item]) -> _Item:
        while not self._ending.locked():
            with suppress(Empty):
                return queue.get(timeout=0.1)
        raise Error("The client was closed before the scan was read", "CANCELLED")

    def _fill(self, call: Failover, split: Split, queue: Queue[_Item]) -> None:
        ticket = flight_pb2.ReadTicket(handle=split.handle)

        def put(item: _Item) -> None:
            while not call.stopped.is_set():
                with suppress(Full):
                    return queue.put(item, timeout=0.1)

        def read_rest() -> None:
            data = _json(ticket) if ticket.HasField("resume_after") else ticket.handle
            messages = call.stream_bytes(FLIGHT + "DoGet", flight.Ticket(ticket=data))
            for message in islice(messages, 1, None):  # The first is the schema.
                batch, info = _decode(message, self._schema)
                self._progress.advance(split, info.bytes_read, batch.num_rows)
                if batch.num_rows:
                    put(batch)
                    ticket.resume_after.CopyFrom(info.last_key)
                    call.progressed()

        try:
            call.run(read_rest)
            self._progress.advance(split, split.sizes.file_bytes, 0)
            put(None)
        except BaseException as error:  # The consumer raises it.
            put(error)
        finally:
            self._calls.discard(call)

    def end(self) -> None:
        # A forked child has a copy of this object, but the calls and the pin are its parent's.
        if self._process == os.getpid() and self._ending.acquire(blocking=False):
            for call in list(self._calls):
                call.stop()
            self._progress.close()
            self._on_end()


def _json(message: Message) -> bytes:
    return json_format.MessageToJson(message, indent=None).encode()


def _decode(message: memoryview, schema: pa.Schema) -> tuple[pa.RecordBatch, flight_pb2.BatchInfo]:
    """Frames a FlightData as Arrow's IPC format does, in aligned memory that the batch then uses.

    If the message is in such memory already, the frame's start is written just before its body.
    """
    fields = dict(_fields(message))
    nothing = slice(len(message), len(message))
    header = bytes(message[fields[flight.Data.HEADER_FIELD_NUMBER]])
    info = bytes(message[fields.get(flight.Data.APP_METADATA_FIELD_NUMBER, nothing)])
    body = fields.get(flight.Data.BODY_FIELD_NUMBER, nothing)
    header += bytes(-len(header) % 8)
    prefix = struct.pack("<ii", -1, len(header)) + header
    start = body.start - len(prefix)
    memory, size = message.obj, len(message) - start
    if isinstance(memory, pa.Buffer) and start >= 0 and (memory.size - size) % 8 == 0:
        message[start : body.start] = prefix
        framed = memory.slice(memory.size - size)
    else:
        framed = pa.allocate_buffer(len(prefix) + body.stop - body.start)
        writer = pa.FixedSizeBufferWriter(framed)
        writer.write(prefix)
        writer.write(message[body])
    return pa.ipc.read_record_batch(framed, schema), flight_pb2.BatchInfo.FromString(info)


def _fields(message: memoryview) -> Iterator[tuple[int, slice]]:
    """Where each field is, if all have a length. Protobuf's own parser would copy them."""
    place = 0

    def varint() -> int:
        nonlocal place
        number = shift = 0
        while True:
            byte, place = message[place], place + 1
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number

    while place < len(message):
        tag, size = varint(), varint()
        if tag & 7 != 2 or place + size > len(message):
            raise Error("A batch is not a FlightData message", "INTERNAL")
        yield tag >> 3, slice(place, place + size)
        place += size
