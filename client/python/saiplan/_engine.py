"""The engine of `saiplan.local()`: a child process that serves the API on a private socket."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

from saiplan import _cleanup
from saiplan._servers import Call, Servers
from saiplan._socket_call import SocketCall
from saiplan.errors import Error

_EXIT_SECONDS = 5  # An engine that takes longer to end is killed.
_LOG_BYTES = 2000  # Of its standard error, in a message.

_NO_ENGINE = (
    "This installation of saiplan has no engine. The engine runs on Linux for x86-64 with glibc"
    " 2.34 or later: install the wheel for it, or install from the source with micromamba, mamba"
    " or conda on PATH. Elsewhere, use saiplan.connect() and a server."
)


def _packaged() -> Path | None:
    spec = find_spec("saiplan_engine")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    return folder if folder and (folder / "bin").is_dir() else None


def sample() -> Path:
    """A small snapshot of the table ks.people, which comes with the engine."""
    if folder := _packaged():
        return folder / "share" / "saiplan" / "people"
    raise Error(_NO_ENGINE, "UNIMPLEMENTED")


def _program(given: str | os.PathLike[str] | None) -> Path:
    if given is None and (folder := _packaged()):
        return folder / "bin" / "saiplan-full"
    found = shutil.which("saiplan" if given is None else os.fspath(given))
    if found is None:
        raise Error(_NO_ENGINE if given is None else f"{given} is not a program", "UNIMPLEMENTED")
    program = Path(found).resolve()
    full = program.with_name("saiplan-full")  # `saiplan` would only hand over to it.
    return full if program.name == "saiplan" and full.exists() else program


class _Process:
    """One run of the engine."""

    def __init__(self, command: Sequence[str | Path]) -> None:
        with ExitStack() as on_failure:
            self._log = on_failure.enter_context(tempfile.TemporaryFile(buffering=0))
            # In a session of its own, it does not get the Ctrl-C that is meant for one call.
            self._child = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,
            )
            on_failure.callback(self._end)
            assert self._child.stdout
            line = os.fsdecode(self._child.stdout.readline())
            if not line.startswith("unix:/"):
                raise Error(f"The engine did not start: it {self.fate()}", "FAILED_PRECONDITION")
            self.socket = Path(line.removeprefix("unix:").removesuffix("\n"))
            on_failure.pop_all()

    def reachable(self) -> bool:
        """Not if it has ended, or if a cleaner of temporary files has taken its socket."""
        return self._child.poll() is None and self.socket.exists()

    def fate(self) -> str:
        """Waits for its end, and says how that came, with its last words."""
        self._end()
        code = self._child.returncode
        how = (
            f"exited with {code}" if code >= 0 else f"got signal {-code}, {signal.strsignal(-code)}"
        )
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - _LOG_BYTES))
        return f"{how}. {self._log.read().decode(errors='replace')}".strip()

    def stop(self) -> None:
        """Ends the process, and removes what a killed one leaves. Calls fail by themselves."""
        self._child.terminate()  # It looks at its pipe only now and then.
        self._end()
        self._log.close()
        with suppress(OSError):
            self.socket.unlink()
            self.socket.parent.rmdir()

    def close_pipes(self) -> None:
        """The engine ends when the last copy of its standard input is closed."""
        for pipe in (self._child.stdin, self._child.stdout):
            assert pipe
            pipe.close()

    def _end(self) -> None:
        self.close_pipes()
        try:
            self._child.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()


class LocalEngine(Servers):
    def __init__(
        self, program: str | os.PathLike[str] | None, flags: Sequence[str], retry_seconds: float
    ) -> None:
        self.addresses = ["the local engine"]
        self.retry_seconds = retry_seconds
        self._command: list[str | Path] = [_program(program), "engine", *flags]
        self._lock = threading.Lock()
        self._closed = False
        self._process: _Process | None = None
        self._fate = ""
        _engines.add(self)
        self._start()

    def call(self, server: int, method: str, request: bytes) -> Call:
        with self._lock:
            if self._closed:
                raise ValueError("The client is closed")
            if (dead := self._process) and not dead.reachable():
                self._process = None
                self._stop.detach()
                self.crashes += 1
                self._fate = dead.fate()
                dead.stop()
            return SocketCall((self._process or self._start()).socket, method, request)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._stop.detach()
                self._process.stop()
                self._process = None

    def locate(self, source: str) -> str:
        """The engine keeps the working folder that it started in, and this process may not."""
        if not source or re.match(r"[^/]*://|/", source):
            return source
        return os.path.join(os.getcwd(), os.path.expanduser(source))

    def last_crash(self) -> str:
        return f"The engine keeps crashing. The last time it {self._fate}"

    def _start(self) -> _Process:
        self._process = process = _Process(self._command)
        self._stop = weakref.finalize(self, _cleanup.soon, process.stop, os.getpid())
        # At exit the pipe's end stops it, after the finalizers that still need it to release pins.
        self._stop.atexit = False  # type: ignore[misc]
        return process

    def _leave_to_parent(self) -> None:
        """In a forked child, whose next call starts an engine of its own."""
        self._lock = threading.Lock()
        if self._process:
            self._stop.detach()
            self._process.close_pipes()
            self._process = None


_engines: weakref.WeakSet[LocalEngine] = weakref.WeakSet()


def _after_fork() -> None:
    for engine in _engines:
        engine._leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
