"""Cleans up after objects that were dropped and not closed.

The garbage collector may run in any thread, even in the one that gRPC needs to finish a call. So
what it sets off is done in a thread of its own, which Python waits for before it exits.
"""

import os
import threading
from collections.abc import Callable

_running: set[threading.Thread] = set()


def soon(clean_up: Callable[[], object], owner: int) -> None:
    """Does nothing in a forked child of the process `owner`, whose calls and pins they are."""
    if os.getpid() != owner:
        return
    if not threading.main_thread().is_alive():  # Python is exiting, and starts no more threads.
        clean_up()
        return

    def run() -> None:
        try:
            clean_up()
        finally:
            _running.discard(thread)

    thread = threading.Thread(target=run, name="saiplan-cleanup", daemon=False)
    _running.add(thread)
    thread.start()


def wait() -> None:
    for thread in list(_running):
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join()
