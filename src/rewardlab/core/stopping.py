"""Turns Ctrl-C and SIGTERM into one exception, under which everything that is open gets closed."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType

_SIGNALS = [
    signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_DEFAULT_HANDLERS = (signal.SIG_DFL, signal.default_int_handler)
# A signal often comes twice, as when it is sent to a process and then to its group.
_SECONDS_OF_REPEATS = 2.0


@dataclass
class _Stop:
    signal_number: int | None = None
    asked_at: float = 0.0
    is_deferred: bool = False
    is_forced: bool = False  # by another Ctrl-C, from a user who will not wait for the cleanup
    protections: int = 0


_stop = _Stop()


@contextmanager
def stopping_cleanly(then_exits: bool = False) -> Iterator[None]:
    """Raise KeyboardInterrupt in this block, once, if the process is asked to stop.

    A program's own handlers stay. With `then_exits`, a signal that would have ended the process
    still does, after the block has unwound.
    """
    global _stop
    usual = {number: signal.getsignal(number) for number in _SIGNALS}
    is_outermost = _on_signal not in usual.values()
    if not (is_outermost and _is_main_thread()):
        yield
        return
    try:
        with ExitStack() as handlers:
            for number, handler in usual.items():
                if handler in _DEFAULT_HANDLERS:
                    handlers.callback(signal.signal, number, handler)
                    signal.signal(number, _on_signal)
            yield
    finally:
        received, _stop = _stop.signal_number, _Stop()
        if then_exits and received and usual[signal.Signals(received)] == signal.SIG_DFL:
            signal.raise_signal(received)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defer a stop to the end of this block, in which something is half opened or half closed."""
    if not _is_main_thread():
        yield
        return
    stop = _stop
    stop.protections += 1
    try:
        yield
    finally:
        stop.protections -= 1
        if stop.is_deferred and not stop.protections:
            stop.is_deferred = False
            raise KeyboardInterrupt


def check_not_stopped() -> None:
    """Raise the stop again, as a bare `except` in a user's code may have swallowed it."""
    if _stop.signal_number:
        raise KeyboardInterrupt


def is_forced() -> bool:
    return _stop.is_forced


def _on_signal(number: int, frame: FrameType | None) -> None:
    if _stop.signal_number is None:
        _stop.signal_number, _stop.asked_at = number, time.monotonic()
        _stop.is_deferred = _stop.protections > 0
        if not _stop.is_deferred:
            raise KeyboardInterrupt
    elif time.monotonic() - _stop.asked_at > _SECONDS_OF_REPEATS:
        _stop.is_forced = True
        raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _restore_defaults() -> None:
    """An environment's forked subprocess must end when the environment terminates it."""
    for number in _SIGNALS:
        if signal.getsignal(number) is _on_signal:
            default = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
            signal.signal(number, default)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_defaults)
