"""A folder served as a read-only S3 bucket over a Link. It costs little processor time."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import md5
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from sources.link import Exchange, Extent, Link
from sources.stores import BUCKET, S3, QuietHandler, http_server

_PAGE_KEYS = 1000
_ERRORS = {
    404: ("NoSuchKey", "The specified key does not exist."),
    412: ("PreconditionFailed", "At least one of the pre-conditions you specified did not hold"),
    416: ("InvalidRange", "The requested range is not satisfiable"),
    429: ("TooManyRequests", "Too Many Requests"),
    503: ("SlowDown", "Please reduce your request rate."),
}

_Answer = tuple[int, dict[str, str], bytes | Extent]  # Status, headers and body.


def _etag(key: str, stat: os.stat_result) -> str:
    """As of an upload in parts, which is no hash of the bytes."""
    return f'"{md5(f"{key} {stat.st_size} {stat.st_mtime_ns}".encode()).hexdigest()}-1"'


def _error(status: int) -> _Answer:
    code, message = _ERRORS[status]
    return status, {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


def _keys(root: Path, folder: str, is_recursive: bool) -> Iterator[str]:
    """A folder's key ends in a slash."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(root / folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield folder + entry.name
            elif is_recursive:
                yield from _keys(root, f"{folder}{entry.name}/", True)
            else:
                yield f"{folder}{entry.name}/"


def _listing(root: Path, query: Mapping[str, str]) -> _Answer:
    """A page of ListObjectsV2."""
    prefix = query.get("prefix", "")
    after = query.get("continuation-token", query.get("start-after", ""))
    every = _keys(root, prefix[: prefix.rfind("/") + 1], "delimiter" not in query)
    keys = sorted(key for key in every if key.startswith(prefix) and key > after)
    page = keys[: min(int(query.get("max-keys", _PAGE_KEYS)), _PAGE_KEYS)]
    parts = [f"<IsTruncated>{str(page != keys).lower()}</IsTruncated>"]
    parts.append(f"<KeyCount>{len(page)}</KeyCount>")
    if page and page != keys:
        parts.append(f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>")
    for key in page:
        if key.endswith("/"):
            parts.append(f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>")
            continue
        stat = os.stat(f"{root}/{key}")
        parts.append(
            f"<Contents><Key>{escape(key)}</Key><Size>{stat.st_size}</Size>"
            f"<ETag>{_etag(key, stat)}</ETag>"
            "<LastModified>2025-01-01T00:00:00.000Z</LastModified></Contents>"
        )
    return 200, {}, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode()


def _object(root: Path, key: str, wanted: str | None, if_match: str | None) -> _Answer:
    path = root / key
    if not path.is_file():
        return _error(404)
    stat = path.stat()
    size = stat.st_size
    headers = {"ETag": _etag(key, stat), "Last-Modified": "Wed, 01 Jan 2025 00:00:00 GMT"}
    if if_match and if_match.strip('"') != headers["ETag"].strip('"'):
        return _error(412)
    match = re.fullmatch(r"bytes=(\d*)-(\d*)", wanted or "")
    if not match or not any(match.groups()):
        return 200, headers, Extent(path, 0, size)
    start = int(match[1]) if match[1] else max(0, size - int(match[2]))
    end = min(int(match[2]) + 1, size) if all(match.groups()) else size
    if start >= end:
        return _error(416)
    headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    return 206, headers, Extent(path, start, end)


@contextmanager
def slow_bucket(root: Path, link: Link) -> Iterator[S3]:
    """Each folder in `root` is s3://BUCKET/NAME. Of what it gives, use `environment` and `port`."""

    class Handler(QuietHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            key = unquote(url.path).removeprefix(f"/{BUCKET}").lstrip("/")
            exchange = Exchange(self.command, self.path, key.rpartition("/")[2])
            if refusal := link.receive(exchange, self.connection):
                answer = _error(refusal)
            elif key:
                answer = _object(root, key, self.headers["Range"], self.headers["If-Match"])
            else:
                answer = _listing(root, dict(parse_qsl(url.query)))
            exchange.status, headers, body = answer
            lines = [f"HTTP/1.1 {exchange.status} {HTTPStatus(exchange.status).phrase}"]
            lines += [f"{name}: {value}" for name, value in headers.items()]
            head = "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode()
            link.answer(exchange, self.connection, head, b"" if self.command == "HEAD" else body)

        do_HEAD = do_GET

    with http_server(Handler) as port:
        yield S3(port, port)
