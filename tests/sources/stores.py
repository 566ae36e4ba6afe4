"""Object stores on loopback."""

import http.client
import json
import socket
import subprocess
import sys
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pyarrow import fs

from oracle.node import free_ports

ACCESS_KEY, SECRET_KEY = "saiplan-test", "not-a-real-secret"
BUCKET = "snapshots"

# S3's error codes, with their HTTP status and message.
REFUSALS = {
    "InvalidObjectState": (403, "The operation is not valid for the object's storage class"),
    "ExpiredToken": (400, "The provided token has expired."),
    "PermanentRedirect": (301, "The bucket must be addressed using the specified endpoint."),
    "RequestTimeTooSkewed": (403, "The request time and the current time differ too much."),
}

_BUILD = Path(__file__).resolve().parents[2] / "build"
_START_SECONDS = 180


@contextmanager
def daemon(
    command: Sequence[object], home: Path, probe: Callable[[], object], **options: Any
) -> Iterator[None]:
    """Runs a server, from the moment that `probe` stops raising OSError."""
    log = home / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            list(map(str, command)), cwd=home, stdout=output, stderr=output, **options
        ) as process,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while True:
                with suppress(OSError):
                    probe()
                    break
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            process.kill()


def install(requirement: str) -> Path:
    """Gives a package from PyPI an environment of its own, and returns its folder of commands."""
    home = _BUILD / "tools" / requirement.replace("==", "-")
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        pip = [sys.executable, "-m", "pip", "--python", str(home / "bin" / "python")]
        subprocess.run([*pip, "install", "-q", "--no-compile", requirement], check=True)
        (home / "installed").touch()
    return home / "bin"


def _client(port: int, in_parts: bool = False) -> Any:
    return fs.S3FileSystem(
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        region="us-east-1",
        scheme="http",
        endpoint_override=f"127.0.0.1:{port}",
        allow_bucket_creation=True,
        allow_delayed_open=not in_parts,
        request_timeout=60,
    )


@dataclass
class S3:
    """A real server. saiplan reaches it through a proxy that counts, delays and fails requests."""

    port: int
    proxy_port: int = 0
    latency: float = 0.0
    # "503", "short", or a key of REFUSALS.
    fault: Callable[[str, str], str | None] = lambda method, path: None
    requests: list[tuple[str, str, int]] = field(default_factory=list)  # Method, path and bytes.

    @property
    def environment(self) -> Mapping[str, str]:
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.proxy_port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def files(self) -> Any:
        return _client(self.port, False)

    def upload(self, folder: Path, key: str, in_parts: bool = False) -> str:
        """An object that is uploaded `in_parts` has an ETag that is not its MD5."""
        files = _client(self.port, in_parts)
        for file in folder.iterdir():
            with files.open_output_stream(f"{BUCKET}/{key}/{file.name}") as stream:
                stream.write(file.read_bytes())
        return f"s3://{BUCKET}/{key}"

    def upload_encrypted(self, folder: Path, key: str, customer_key: bytes) -> str:
        """With SSE-C, which pyarrow cannot write."""
        options = {
            "algorithm": "AES256",
            "key": b64encode(customer_key).decode(),
            "key-MD5": b64encode(md5(customer_key).digest()).decode(),
        }
        headers = {f"x-amz-server-side-encryption-customer-{n}": v for n, v in options.items()}
        for file in folder.iterdir():
            with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
                target = f"/{BUCKET}/{key}/{quote(file.name)}"
                connection.request("PUT", target, file.read_bytes(), headers)
                assert connection.getresponse().status == 200
        return f"s3://{BUCKET}/{key}"

    def downloads(self) -> list[tuple[str, int]]:
        """The name and bytes of each object that was read since the last call."""
        requests, self.requests = self.requests, []
        return [
            (unquote(path).rpartition("/")[2], size)
            for method, path, size in requests
            if method == "GET" and "?" not in path
        ]


class QuietHandler(BaseHTTPRequestHandler):
    """Keeps connections open, answers at once, and logs nothing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def http_server(handler: type[QuietHandler]) -> Iterator[int]:
    """Serves on a free loopback port, which it gives."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 512

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def _proxy(s3: S3) -> Iterator[None]:
    class Handler(QuietHandler):
        def handle(self) -> None:
            self.upstream = http.client.HTTPConnection("127.0.0.1", s3.port)
            with suppress(OSError):
                super().handle()
            self.upstream.close()

        def do_GET(self) -> None:
            time.sleep(s3.latency)
            fault = s3.fault(self.command, self.path)
            if fault == "503":
                self.wfile.write(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n")
                return
            if fault in REFUSALS:
                status, message = REFUSALS[fault]
                error = f"<Error><Code>{fault}</Code><Message>{message}</Message></Error>"
                head = f"HTTP/1.1 {status} No\r\nContent-Length: {len(error)}\r\n\r\n"
                self.wfile.write((head + (error if self.command == "GET" else "")).encode())
                return
            self.upstream.request(self.command, self.path, headers=dict(self.headers))
            answer = self.upstream.getresponse()
            body = answer.read()
            headers = dict(answer.getheaders())
            if headers.pop("Transfer-Encoding", None):
                headers["Content-Length"] = str(len(body))
            if fault == "short":
                body, self.close_connection = body[: len(body) // 2], True
            s3.requests.append((self.command, self.path, len(body)))
            lines = [f"HTTP/1.1 {answer.status} {answer.reason}"]
            lines += [f"{name}: {value}" for name, value in headers.items()]
            self.wfile.write("\r\n".join([*lines, "", ""]).encode() + body)

        do_HEAD = do_GET

    with http_server(Handler) as s3.proxy_port:
        yield


@contextmanager
def seaweedfs(home: Path) -> Iterator[S3]:
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    user = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    uploader = {"name": "anonymous", "actions": ["Write"]}  # So that tests need not sign.
    (home / "s3.json").write_text(json.dumps({"identities": [user, uploader]}))
    parts = [
        f"{p}.port{kind}" for p in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    command = ["weed", f"-logdir={home}", "server", f"-dir={home}", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"]
    command += ["-volume.max=100", "-volume.minFreeSpace=0"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    files = _client(ports["s3.port"])

    def probe() -> None:
        files.create_dir(BUCKET)
        with files.open_output_stream(f"{BUCKET}/ready") as stream:
            stream.write(b"yes")

    s3 = S3(ports["s3.port"])
    with daemon(command, home, probe), _proxy(s3):
        yield s3


@contextmanager
def google_emulator(home: Path, folder: Path, key: str) -> Iterator[str]:
    """Serves a copy of `folder` in BUCKET, and gives the endpoint."""
    (port,) = free_ports(1)
    command = [install("gcp-storage-emulator==2026.7.19") / "gcp-storage-emulator", "start"]
    options = ["--host=127.0.0.1", f"--port={port}", "--in-memory", f"--default-bucket={BUCKET}"]

    def probe() -> None:
        socket.create_connection(("127.0.0.1", port)).close()

    with daemon([*command, *options], home, probe):
        for file in folder.iterdir():
            parts = [("application/json", json.dumps({"name": f"{key}/{file.name}"}).encode())]
            parts += [("application/octet-stream", file.read_bytes())]
            body = b"".join(
                f"--part\r\nContent-Type: {kind}\r\n\r\n".encode() + content + b"\r\n"
                for kind, content in parts
            )
            target = f"/upload/storage/v1/b/{BUCKET}/o?uploadType=multipart"
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                headers = {"Content-Type": "multipart/related; boundary=part"}
                connection.request("POST", target, body + b"--part--", headers)
                assert connection.getresponse().status == 200
        yield f"http://127.0.0.1:{port}"
