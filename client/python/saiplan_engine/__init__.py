"""Holds the programs, in a wheel for Linux.

It stands apart from `saiplan`, so that the command starts without importing gRPC and Arrow.
"""

import os
import signal
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))


def main() -> None:
    """Becomes the `saiplan` command."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = os.path.join(FOLDER, "bin", "saiplan")
    os.execv(program, [program, *sys.argv[1:]])
