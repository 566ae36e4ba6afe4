"""curl, as the measure of what a link can do."""

import subprocess
from collections.abc import Iterable

from sources.link import Exchange

_CONNECTIONS = 64
_PIECE = 6 << 20

Piece = tuple[str, int, int]  # A request's target, and bytes [start, end).


def whole_data_files(scan: Iterable[Exchange]) -> list[Piece]:
    """All that a scan read of each Data.db, cut anew into pieces that suit curl."""
    spans: dict[str, list[list[int]]] = {}
    for target, start, end in sorted(downloads(each for each in scan if each.is_data)):
        joined = spans.setdefault(target, [[start, end]])
        if start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return [
        (target, offset, min(offset + _PIECE, end))
        for target, joined in spans.items()
        for start, end in joined
        for offset in range(start, end, _PIECE)
    ]


def downloads(exchanges: Iterable[Exchange]) -> list[Piece]:
    """Each once, without the reads of a checksum that tell a file's identity."""
    found = {(each.target, *each.range) for each in exchanges if each.range and each.sent > 8}
    return sorted(found)


def fetch(origin: str, pieces: Iterable[Piece]) -> None:
    listing = "next\n".join(
        f'url="{origin}{target}"\nrange={start}-{end - 1}\nnoproxy="*"\nfail\ngloboff\nretry=8\n'
        for target, start, end in pieces
    )
    command = ["curl", "--no-progress-meter", "--parallel", "--parallel-immediate"]
    command += ["--parallel-max", str(_CONNECTIONS), "--fail-early", "--config", "-"]
    done = subprocess.run(
        command, input=listing, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert done.returncode == 0, done.stderr[-2000:]
