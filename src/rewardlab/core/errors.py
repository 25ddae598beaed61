"""Errors that the user gets to read, worded to fit one line."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with status 2."""


class Undecided(Exception):
    """The audit cannot answer. The message says why."""


class NoModel(Undecided):
    """The task cannot be enumerated, so only a search can say anything. The message says why."""


class CannotResume(Exception):
    """Users' code keeps something that a checkpoint lacks, so the run must start again."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from error.__cause__


def printable(text: str) -> str:
    """Spell out the control characters in a user's text, so that no terminal obeys them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def cause_of(error: BaseException) -> str:
    """Return why a run failed, on one line."""
    if isinstance(error, InputError):
        return str(error)
    return " ".join(f"{type(error).__name__}: {error}".split())


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """Return the error for a misspelt name, with the nearest valid one."""
    spellings = {option.lower(): option for option in valid}
    message = f"unknown {kind} {name!r}"
    close = get_close_matches(name.lower(), spellings, n=1)
    if close:
        return InputError(f"{message}; did you mean {spellings[close[0]]!r}?")
    nearest = get_close_matches(name.lower(), spellings, n=20, cutoff=0)
    shown = nearest if len(spellings) <= 20 else nearest[:3]
    return InputError(
        f"{message}; the nearest names are {', '.join(spellings[key] for key in shown)}"
    )


def read_text(path: Path, max_megabytes: int) -> str:
    """Return the text of a file that the user wrote."""
    if path.suffix.lower() in _SPREADSHEETS:
        raise InputError("a spreadsheet cannot be read; save it as CSV (UTF-8)")
    try:
        if path.stat().st_size > max_megabytes * 1_000_000:
            raise InputError(f"the file is over the limit of {max_megabytes} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
