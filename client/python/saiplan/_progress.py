"""The progress bar of a scan."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

from saiplan.results import Split

DELAY_SECONDS = 1.0  # A shorter scan shows nothing.


class Progress:
    """Counts the planned bytes that have been read. It is safe for many threads."""

    def __init__(self, splits: Sequence[Split], wanted: bool | None) -> None:
        self._wanted = wanted
        self._total = sum(split.sizes.file_bytes for split in splits)
        self._read: dict[bytes, int] = {}  # By the split's handle.
        self._rows = 0
        self._bar: Any = None
        self._lock = threading.Lock()

    def start(self) -> None:
        on_terminal = sys.stderr is not None and sys.stderr.isatty()
        if self._wanted or (self._wanted is None and on_terminal):
            from tqdm import tqdm

            self._bar = tqdm(
                total=self._total, unit="B", unit_scale=True, delay=DELAY_SECONDS, leave=False
            )

    def advance(self, split: Split, bytes_read: int, rows: int) -> None:
        """`bytes_read` is the split's so far, and starts from zero again after a failover."""
        with self._lock:
            if (bar := self._bar) is None:
                return
            before = self._read.get(split.handle, 0)
            now = self._read[split.handle] = max(before, min(bytes_read, split.sizes.file_bytes))
            self._rows += rows
            bar.set_postfix_str(f"{self._rows:,} rows", refresh=False)
            bar.update(now - before)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            self._bar = None
