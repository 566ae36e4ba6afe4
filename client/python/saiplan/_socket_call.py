"""One gRPC call to the local engine, on an HTTP/2 connection of its own.

grpcio would do, but for two things. It copies each batch several times, which costs as much as the
engine's whole scan. And some of its releases hang in a process that forked after using it.
"""

import socket
import struct
import threading
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import hpack
import pyarrow as pa

from saiplan._servers import CallFailed

# The numbers of RFC 9113.
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW_UPDATE, _CONTINUATION = 0, 1, 3, 4, 6, 8, 9
_END_STREAM, _ACK, _END_HEADERS, _PADDED, _PRIORITY = 0x1, 0x1, 0x4, 0x8, 0x20
_INITIAL_WINDOW_SIZE, _MAX_FRAME_SIZE = 4, 5
_FIRST_WINDOW, _LARGEST_WINDOW = 2**16 - 1, 2**31 - 1
_SMALL_FRAME, _LARGEST_FRAME = 2**14, 2**24 - 1
_CONNECTION, _STREAM = 0, 1

_RENEW_AFTER = 2**28  # Bytes received. The windows never close: a full socket slows the engine.


class SocketCall:
    def __init__(self, path: Path, method: str, request: bytes) -> None:
        self._path = path
        self._method = method
        self._unsent = memoryview(struct.pack(">BI", 0, len(request)) + request)
        self._sent = 0
        self._granted = {_CONNECTION: 0, _STREAM: 0}  # By the engine's window updates.
        self._first_stream_window = _FIRST_WINDOW
        self._unrenewed = 0
        self._left_in_frame = 0
        self._decoder = hpack.Decoder(max_header_list_size=_LARGEST_FRAME)
        self._header_block = b""
        self._answer: dict[str, str] = {}  # Headers and trailers.
        self._cancelled = False
        self._lock = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(None)

    def responses(self) -> Generator[memoryview, None, None]:
        """Each ends on a multiple of 8 bytes, so the body of an Arrow batch is aligned."""
        try:
            self._open()
            while self._await_data():
                _, size = struct.unpack(">BI", self._take_data(5))
                yield self._take_data(size)
        except OSError as error:
            raise CallFailed("UNAVAILABLE", error.strerror or str(error)) from None
        finally:
            with self._lock:
                self._socket.close()

    def cancel(self) -> None:
        with self._lock, suppress(OSError):
            self._cancelled = True
            self._socket.shutdown(socket.SHUT_RDWR)

    def _open(self) -> None:
        self._socket.connect(bytes(self._path))
        if self._cancelled:
            raise ConnectionAbortedError("the call was cancelled")
        self._socket.sendall(_PREFACE, socket.MSG_NOSIGNAL)
        limits = (_INITIAL_WINDOW_SIZE, _LARGEST_WINDOW, _MAX_FRAME_SIZE, _LARGEST_FRAME)
        self._send(_SETTINGS, 0, _CONNECTION, struct.pack(">HIHI", *limits))
        self._send(
            _WINDOW_UPDATE, 0, _CONNECTION, struct.pack(">I", _LARGEST_WINDOW - _FIRST_WINDOW)
        )
        headers = {":method": "POST", ":scheme": "http", ":path": self._method}
        headers |= {":authority": "localhost", "te": "trailers", "content-type": "application/grpc"}
        self._send(
            _HEADERS,
            _END_HEADERS,
            _STREAM,
            hpack.Encoder().encode(list(headers.items()), huffman=False),
        )

    def _send(self, type: int, flags: int, stream: int, payload: bytes) -> None:
        frame = struct.pack(">IBI", len(payload) << 8 | type, flags, stream) + payload
        # If the engine has hung up, its last words may still be there to read.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._socket.sendall(frame, socket.MSG_NOSIGNAL)

    def _send_what_fits(self) -> None:
        window = min(
            _FIRST_WINDOW + self._granted[_CONNECTION],
            self._first_stream_window + self._granted[_STREAM],
        )
        while (size := min(len(self._unsent), window - self._sent, _SMALL_FRAME)) > 0:
            piece, self._unsent = self._unsent[:size], self._unsent[size:]
            self._send(_DATA, 0 if self._unsent else _END_STREAM, _STREAM, bytes(piece))
            self._sent += size

    def _await_data(self) -> bool:
        """Handles other frames until there is data to take. False at the end of a good call."""
        while not self._left_in_frame:
            if (status := self._answer.get("grpc-status")) == "0":
                return False
            if status is not None:
                raise CallFailed.numbered(
                    int(status), unquote(self._answer.get("grpc-message", ""))
                )
            self._send_what_fits()
            first, flags, stream = struct.unpack(">IBI", self._receive(9))
            size, type = first >> 8, first & 0xFF
            if type in (_DATA, _HEADERS) and flags & (_PADDED | _PRIORITY):
                raise CallFailed("INTERNAL", "The engine sent a kind of frame that gRPC never does")
            if type == _DATA:
                self._left_in_frame = size
                self._renew_windows(size)
            else:
                self._handle(type, flags, stream, self._receive(size))
        return True

    def _handle(self, type: int, flags: int, stream: int, payload: bytes) -> None:
        if type in (_HEADERS, _CONTINUATION):
            self._header_block += payload
            if flags & _END_HEADERS:
                fields = self._decoder.decode(self._header_block, raw=True)
                self._answer |= {_text(name): _text(value) for name, value in fields}
                self._header_block = b""
        elif type == _SETTINGS and not flags & _ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._first_stream_window = settings.get(
                _INITIAL_WINDOW_SIZE, self._first_stream_window
            )
            self._send(_SETTINGS, _ACK, _CONNECTION, b"")
        elif type == _PING and not flags & _ACK:
            self._send(_PING, _ACK, _CONNECTION, payload)
        elif type == _WINDOW_UPDATE:
            self._granted[stream] += int.from_bytes(payload, "big")
        elif type == _RESET:
            raise ConnectionResetError("it ended the call")

    def _renew_windows(self, received: int) -> None:
        self._unrenewed += received
        if self._unrenewed >= _RENEW_AFTER:
            for stream in (_CONNECTION, _STREAM):
                self._send(_WINDOW_UPDATE, 0, stream, struct.pack(">I", self._unrenewed))
            self._unrenewed = 0

    def _take_data(self, size: int) -> memoryview:
        padding = -size % 8
        rest = message = memoryview(pa.allocate_buffer(padding + size)).cast("B")[padding:]
        while rest:
            if not self._await_data():
                raise CallFailed("INTERNAL", "The engine's answer ended inside a message")
            count = min(len(rest), self._left_in_frame)
            self._fill(rest[:count])
            self._left_in_frame -= count
            rest = rest[count:]
        return message

    def _receive(self, size: int) -> bytes:
        buffer = bytearray(size)
        self._fill(memoryview(buffer))
        return bytes(buffer)

    def _fill(self, buffer: memoryview) -> None:
        while buffer:
            if not (count := self._socket.recv_into(buffer, len(buffer), socket.MSG_WAITALL)):
                raise ConnectionResetError("it closed the connection")
            buffer = buffer[count:]


def _text(field: bytes | str) -> str:
    return field if isinstance(field, str) else field.decode(errors="replace")
