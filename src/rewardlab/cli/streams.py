"""Keeps standard output for a command's answer."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

_STDOUT, _STDERR = 1, 2


@contextmanager
def prints_aside() -> Iterator[None]:
    """Send what users' code prints, from Python or C, to standard error and not into the JSON."""
    sys.stdout.flush()
    original = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(original, _STDOUT)
        os.close(original)


def close_stdout() -> None:
    """Discard whatever is printed after the answer, so that it cannot change the status."""
    with suppress(OSError):
        sys.stdout.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
