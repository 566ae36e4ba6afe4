"""A stand-in for Cassandra Sidecar that answers as a real one of early 2025 does, quirks included.

Each node has a loopback address of its own, and all share one port.
"""

import copy
import json
import re
import shutil
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from sources.link import Exchange, Extent, Link

MIN_TOKEN, MAX_TOKEN = -(2**63), 2**63 - 1
STOCK_COMPONENTS = r"[a-zA-Z0-9_-]+(.db|TOC.txt)"
SAI_COMPONENTS = r"[a-zA-Z0-9_+-]+(.db|TOC.txt)"
ALL_COMPONENTS = SAI_COMPONENTS + "|schema.cql|manifest.json"
PERMISSIONS = frozenset(
    [f"SNAPSHOT:{action}" for action in ("CREATE", "READ", "DELETE", "STREAM")]
    + ["SCHEMA:READ", "TOPOLOGY:READ"]
)

_NAME = re.compile(r"CREATE (?:TABLE|MATERIALIZED VIEW) (\S+)\.(\S+)")

Fault = Literal["429", "503", "reset", "stall", "short", "lost answer"]


@dataclass
class Request:
    node: str
    method: str
    path: str
    query: dict[str, str]
    range: str | None
    arrived: float = field(default_factory=time.monotonic)
    fault: Fault | None = None
    status: int = 0
    sent: int = 0  # Bytes of a component.

    @property
    def component(self) -> str:
        return self.path.partition("/components/")[2]

    @property
    def is_download(self) -> bool:
        """Whether it got more of an SSTable's file than the checksum that ends it."""
        return self.sent > 8 and self.component.endswith(".db")

    @property
    def permission(self) -> str | None:
        if self.component:
            return "SNAPSHOT:STREAM"
        if "/snapshots/" in self.path:
            return "SNAPSHOT:" + {"PUT": "CREATE", "GET": "READ"}.get(self.method, self.method)
        leaf = self.path.rpartition("/")[2]
        return {"schema": "SCHEMA:READ", "token-range-replicas": "TOPOLOGY:READ"}.get(leaf)


@dataclass
class SidecarNode:
    address: str
    live: Path  # What a new snapshot holds.
    datacenter: str = "dc1"
    status: str = "Up"
    data_directories: int = 1
    manifest_directory: int = 0  # Which of them gets a new snapshot's manifest and schema.


class _Refusal(Exception):
    def __init__(self, status: int, message: str = "") -> None:
        self.status, self.message = status, message


class Sidecar:
    """`placement` maps each token to the replicas of the range that ends there."""

    def __init__(
        self,
        home: Path,
        nodes: Sequence[SidecarNode],
        placement: Mapping[int, Sequence[str]] | None = None,
        tls: ssl.SSLContext | None = None,
        link: Link | None = None,
    ) -> None:
        self.home, self.tls = home, tls
        self.link = link or Link()  # All nodes share it.
        self.nodes = {node.address: node for node in nodes}
        self.placement = dict(placement or {0: list(self.nodes)})
        self._describe(nodes[0].live)
        self._others: list[Sidecar] = []
        self.partitioner = "org.apache.cassandra.dht.Murmur3Partitioner"
        self.components = ALL_COMPONENTS
        self.permissions = PERMISSIONS
        self.wants_certificate = False  # As with access control on, and client_auth: REQUEST.
        self.clears_quoted_names = True  # As from 0.3.0.
        self.token: str | None = None
        self.latency = 0.0
        self.fault: Callable[[Request], Fault | None] = lambda _: None
        self.requests: list[Request] = []
        self.connections = 0
        self.closing = threading.Event()
        self._listings: dict[tuple[str, str], list[dict[str, Any]]] = {}
        self._servers: dict[str, _Server] = {}
        self.port = 0
        for address in self.nodes:
            server = self._servers[address] = _Server(self, address)
            self.port = server.server_address[1]
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        for address in list(self._servers):
            self.stop(address)

    def _describe(self, snapshot: Path) -> None:
        self.schema = driver_schema(snapshot, len(self.nodes))
        keyspace, table = _NAME.findall(self.schema)[0]
        self.keyspace: str = keyspace.strip('"')
        self.table: str = table.strip('"')
        self.table_id = table_id(snapshot)

    def add_table(self, live: Path) -> "Sidecar":
        """Every node serves this table too. Take its snapshots through the result."""
        other = copy.copy(self)
        other.nodes = {address: replace(node, live=live) for address, node in self.nodes.items()}
        other._others, other._listings = [], {}
        other._describe(live)
        self._others.append(other)
        return other

    def stop(self, address: str) -> None:
        self._servers.pop(address).stop()

    @property
    def cluster(self) -> str:
        """The source that names no keyspace."""
        return f"{'sidecars' if self.tls else 'sidecar'}://{next(iter(self.nodes))}:{self.port}"

    def source(self, snapshot: str = "") -> str:
        url = f"{self.cluster}/{self.keyspace}/{self.table}"
        return f"{url}?snapshot={snapshot}" if snapshot else url

    def data_directory(self, address: str, index: int = 0) -> Path:
        return self.home / address / f"data{index}"

    def folder(self, address: str, snapshot: str, index: int = 0) -> Path:
        table = (
            self.data_directory(address, index) / self.keyspace / f"{self.table}-{self.table_id}"
        )
        return table / "snapshots" / snapshot

    def snapshots(self) -> set[tuple[str, str]]:
        """The address and name of each."""
        found = self.home.glob("*/*/*/*/snapshots/*")
        return {(path.relative_to(self.home).parts[0], path.name) for path in found}

    def take_snapshot(self, name: str, *addresses: str) -> str:
        for address in addresses or self.nodes:
            node = self.nodes[address]
            for file in node.live.iterdir():
                generation = re.match(r"\w\w-(\d+)-", file.name)
                index = int(generation[1]) if generation else node.manifest_directory
                index %= node.data_directories
                self.folder(address, name, index).mkdir(parents=True, exist_ok=True)
                if file.is_file():
                    shutil.copy(file, self.folder(address, name, index))
        return self.source(name)

    def lend_snapshot(self, name: str) -> str:
        """Serves each node's live folder itself as a snapshot, which spares the copy."""
        for address, node in self.nodes.items():
            self.folder(address, name).parent.mkdir(parents=True, exist_ok=True)
            self.folder(address, name).symlink_to(node.live.resolve())
        return self.source(name)

    def clear_snapshot(self, name: str, *addresses: str) -> None:
        for address in addresses or self.nodes:
            for index in range(self.nodes[address].data_directories):
                shutil.rmtree(self.folder(address, name, index), ignore_errors=True)

    def downloads(self) -> list[Request]:
        """The requests for components since the last call."""
        requests, self.requests = self.requests, []
        return [request for request in requests if request.component]

    def answer(self, request: Request) -> Any:
        """JSON, nothing, or the path of a component."""
        every = [self, *self._others]
        match route := request.path.split("/")[3:]:
            case ["cassandra", "schema"]:
                return {"schema": _joined(each._visible_schema() for each in every)}
            case ["keyspaces", keyspace, *rest]:
                own = [each for each in every if each.keyspace == keyspace.strip('"')]
                if own and rest == ["schema"] and _folded(keyspace) == own[0].keyspace:
                    schema = _joined(each._visible_schema() for each in own)
                    return {"keyspace": own[0].keyspace, "schema": schema}
                table = "".join(rest[1:2]).strip('"').partition("-")[0]
                every = [each for each in own if each.table == table] or own or every
        return every[0]._answer(request, route)

    def _answer(self, request: Request, route: list[str]) -> Any:
        node = self.nodes[request.node]
        match route:
            case ["cassandra", "settings"]:
                return {"partitioner": self.partitioner, "datacenter": node.datacenter}
            case ["keyspaces", keyspace, "tables", table, "snapshots", name, "components", file]:
                return self._component(request, keyspace, table, name, file)
            case ["keyspaces", keyspace, *_] if _unquoted(keyspace) != self.keyspace:
                raise _Refusal(404, f"Keyspace '{keyspace}' does not exist.")
            case ["keyspaces", _, "token-range-replicas"]:
                return self._ring()
            case ["keyspaces", keyspace, "tables", table, "snapshots", name]:
                if _unquoted(table) != self.table:
                    raise _Refusal(404, f"Table '{table}' does not exist.")
                if request.method == "DELETE" and not self._driver_knows(keyspace, table):
                    raise _Refusal(404, f"Table {table} was not found for keyspace {keyspace}")
                return self._snapshot(request, node, name)
        raise _Refusal(404)

    def _visible_schema(self) -> str:
        """Its driver leaves out each table that has a vector."""
        statements = self.schema.split(";\n")
        if not any("vector<" in statement for statement in statements):
            return self.schema
        return ";\n".join(s for s in statements if f"ks.{self.table} " not in s)

    def _driver_knows(self, keyspace: str, table: str) -> bool:
        if not self.clears_quoted_names:
            keyspace, table = keyspace.strip('"'), table.strip('"')
        is_found = (_folded(keyspace), _folded(table)) == (self.keyspace, self.table)
        return is_found and "vector<" not in self.schema

    def _component(self, request: Request, keyspace: str, table: str, name: str, file: str) -> Path:
        bare = re.sub(r"-[0-9a-f]{32}$", "", table)
        for part in (keyspace, bare):  # Here not even quotes let a leading digit pass.
            _unquoted(part.strip('"'))
        if (keyspace, table) != (self.keyspace, self.table) and bare == table:
            raise _Refusal(404, "keyspace/table combination not found")
        index = int(request.query.get("dataDirectoryIndex", 0))
        if index >= self.nodes[request.node].data_directories:
            raise _Refusal(400, f"Invalid data directory index: {index}")
        if not re.fullmatch(self.components, file):
            raise _Refusal(400, f"Invalid component name: {file}")
        path = self.folder(request.node, name, index) / file
        if table not in (self.table, f"{self.table}-{self.table_id}") or not path.is_file():
            raise _Refusal(404, "The requested file does not exist")
        return path

    def _ring(self) -> Any:
        tokens = sorted(self.placement)
        ranges = []
        for start, end in zip([MIN_TOKEN, *tokens], [*tokens, MAX_TOKEN], strict=True):
            replicas: dict[str, list[str]] = {}
            for address in self.placement.get(end, self.placement[tokens[0]]):
                replicas.setdefault(self.nodes[address].datacenter, []).append(f"{address}:7000")
            ranges.append({"start": str(start), "end": str(end), "replicasByDatacenter": replicas})
        metadata = {
            f"{address}:7000": {
                "state": "Normal",
                "status": node.status,
                "fqdn": address,
                "address": address,
                "port": 7000,
                "datacenter": node.datacenter,
            }
            for address, node in self.nodes.items()
        }
        return {"readReplicas": ranges, "writeReplicas": ranges, "replicaMetadata": metadata}

    def _snapshot(self, request: Request, node: SidecarNode, name: str) -> Any:
        folders = [self.folder(node.address, name, i) for i in range(node.data_directories)]
        if request.method == "PUT":
            if any(folder.exists() for folder in folders):
                raise _Refusal(409, f"Snapshot {name} already exists.")
            self.take_snapshot(name, node.address)
            return {"result": "Success"}
        if request.method == "DELETE":
            self.clear_snapshot(name, node.address)
            return None
        if (node.address, name) not in self._listings:  # Even an empty one is kept for good.
            self._listings[node.address, name] = [
                {
                    "size": file.stat().st_size,
                    "host": node.address,
                    "port": self.port,
                    "dataDirIndex": index,
                    "snapshotName": name,
                    "keySpaceName": self.keyspace,
                    "tableName": f"{self.table}-{self.table_id}",
                    "fileName": file.name,
                }
                for index, folder in enumerate(folders)
                for file in folder.glob("*")
            ]
        if not self._listings[node.address, name]:
            raise _Refusal(404, f"Snapshot '{name}' not found")
        return {"snapshotFilesInfo": self._listings[node.address, name]}


def _joined(schemas: Iterable[str]) -> str:
    """Defines each keyspace once."""
    return "\n\n".join(dict.fromkeys(part for text in schemas for part in text.split("\n\n", 1)))


def _unquoted(name: str) -> str:
    if not re.fullmatch(r'[a-zA-Z]\w*|"\w+"', name):
        raise _Refusal(400, f"Invalid characters in name: {name}")
    return name.strip('"')


def _folded(name: str) -> str:
    return name.strip('"') if name.startswith('"') else name.lower()


def table_id(snapshot: Path) -> str:
    """As in the name of the table's folder."""
    (found,) = re.findall(r"WITH ID = (\S+)", (snapshot / "schema.cql").read_text())
    return str(found).replace("-", "")


def driver_schema(snapshot: Path, replicas: int) -> str:
    """A snapshot's schema as a driver exports it: with the keyspace, and with no id or drops."""
    text = (snapshot / "schema.cql").read_text().replace("IF NOT EXISTS ", "")
    strategy = "org.apache.cassandra.locator.NetworkTopologyStrategy"
    name, _ = _NAME.findall(text)[0]
    keyspace = f"CREATE KEYSPACE {name} WITH REPLICATION = {{ 'class' : '{strategy}', 'dc1': "
    table = re.sub(r"ID = \S+\s+AND | USING TIMESTAMP \d+", "", text)
    return f"{keyspace}'{replicas}' }} AND DURABLE_WRITES = true;\n\n{table}"


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, sidecar: Sidecar, address: str) -> None:
        self.sidecar, self.address = sidecar, address
        self._open: set[socket.socket] = set()
        super().__init__((address, sidecar.port), _Handler)

    def server_bind(self) -> None:  # The base class would look the address up in DNS.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.sidecar.connections += 1
        with suppress(OSError):
            if self.sidecar.tls:
                request = self.sidecar.tls.wrap_socket(request, server_side=True)
            self._open.add(request)
            with request:
                super().finish_request(request, client_address)
        self._open.discard(request)

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server
    exchange: Exchange

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        sidecar, url = self.server.sidecar, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        request = Request(
            self.server.address, self.command, unquote(url.path), query, self.headers["Range"]
        )
        sidecar.requests.append(request)
        request.fault = sidecar.fault(request)
        self.exchange = Exchange(self.command, self.path, request.component)
        throttled = sidecar.link.receive(self.exchange, self.connection)
        time.sleep(sidecar.latency)
        try:
            if throttled:
                raise _Refusal(throttled, "Cassandra service is unavailable")
            self._admit(request)
            answer = sidecar.answer(request)
            if isinstance(answer, Path):
                self._send_component(request, answer)
            else:
                self._send(request, 200, json.dumps(answer).encode() if answer else b"")
        except _Refusal as refusal:
            status = refusal.status
            body = {"status": HTTPStatus(status).phrase, "code": status, "message": refusal.message}
            if status == 429:
                self._send(request, status, b"", {"Retry-After": "1"})
            else:
                bare = {"status": body["status"]}
                self._send(request, status, json.dumps(body if refusal.message else bare).encode())

    do_PUT = do_DELETE = do_GET

    def _admit(self, request: Request) -> None:
        sidecar = self.server.sidecar
        if self.headers["Host"].rpartition(":")[0] != request.node:
            raise _Refusal(421, "Instance with host address not found")
        if sidecar.token and self.headers["Authorization"] != f"Bearer {sidecar.token}":
            raise _Refusal(401, f"Unauthorized: {self.headers['Authorization']}")
        if sidecar.wants_certificate and not (sidecar.tls and self.connection.getpeercert()):
            raise _Refusal(500)
        if request.permission and request.permission not in sidecar.permissions:
            raise _Refusal(403)
        if request.fault in ("429", "503"):
            raise _Refusal(int(request.fault), "Cassandra service is unavailable")

    def _send_component(self, request: Request, path: Path) -> None:
        size = path.stat().st_size
        match = re.fullmatch(r"bytes=(\d*)-(\d*)", request.range or "bytes=0-")
        if not match or not any(match.groups()):
            raise _Refusal(416)
        first = int(match[1]) if match[1] else max(0, size - int(match[2]))
        last = min(int(match[2]), size - 1) if match[1] and match[2] else size - 1
        if first > last:  # As for every empty file.
            raise _Refusal(416)
        body = Extent(path, first, last + 1)
        headers = {"Accept-Ranges": "bytes"}
        if len(body) < size:  # The total is the range's length, not the file's.
            headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
        self._send(request, 206 if len(body) < size else 200, body, headers)

    def _send(
        self,
        request: Request,
        status: int,
        body: bytes | Extent,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        request.status = self.exchange.status = status
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", f"Content-Length: {len(body)}"]
        lines += [f"{name}: {value}" for name, value in (headers or {}).items()]
        head = "".join(f"{line}\r\n" for line in [*lines, ""]).encode()
        if request.fault in ("short", "stall"):
            half = len(body) // 2
            body = body[:half] if isinstance(body, bytes) else replace(body, end=body.start + half)
        elif request.fault in ("reset", "lost answer"):
            head = body = b""
        if request.component and status < 300:
            request.sent = len(body)
        self.server.sidecar.link.answer(self.exchange, self.connection, head, body)
        if request.fault == "stall":
            self.server.sidecar.closing.wait()
        if request.fault == "reset":
            linger = struct.pack("ii", 1, 0)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.close_connection = request.fault not in (None, "429", "503")
