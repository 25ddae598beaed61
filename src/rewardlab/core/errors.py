"""Errors that the user gets to read, worded to fit one line."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from pathlib import Path

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_VERSION = re.compile(r"-v\d+$")  # which unrelated Gymnasium ids share
_SHORT = 5  # letters; two slips in such a name make another word
_MOST_LISTED = 20
_BINARY_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods", ".numbers"), "a spreadsheet"),
    **dict.fromkeys((".parquet", ".pq"), "a Parquet file"),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zip"), "a compressed file"),
}
_SNIFFED_BYTES = 4096
_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|\0?([\t-~]\0){8}")  # with a byte order mark, or without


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


def unknown(kind: str, name: str, valid: Iterable[str], advice: str = "") -> InputError:
    """Return the error for a name that is not valid.

    It offers the name that was probably meant. Failing that, it gives `advice`, or the valid names.
    """
    names = list(dict.fromkeys(valid))
    if meant := _probably_meant(name, names):
        advice = f"did you mean {meant!r}?"
    elif names and not advice:
        names.sort(key=lambda option: -_likeness(name, option))
        more = f", and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
        advice = f"the choices are {', '.join(names[:_MOST_LISTED])}{more}"
    return InputError(f"unknown {kind} {name!r}" + (f"; {advice}" if advice else ""))


def _probably_meant(name: str, valid: Iterable[str]) -> str | None:
    """Return the valid name of which this one is a misspelling, another version or a part."""
    stem = _VERSION.sub("", name.lower())
    most_slips = 1 if len(stem) <= _SHORT else 2

    def is_close(option: str) -> bool:
        other = _VERSION.sub("", option.lower())
        is_part = re.search(rf"(^|[-_/]){re.escape(stem)}($|[-_.])", other)
        same = sum(block.size for block in SequenceMatcher(None, other, stem).get_matching_blocks())
        slips = max(len(stem), len(other)) - same
        return bool(is_part) or (slips <= most_slips and slips < same)

    return max(
        filter(is_close, valid), key=lambda option: (_likeness(name, option), option), default=None
    )


def _likeness(name: str, other: str) -> float:
    return SequenceMatcher(None, other.lower(), name.lower()).ratio()


def read_text(path: Path, max_megabytes: int, if_binary: str = "give a text file") -> str:
    """Return the text of a file that the user wrote. `if_binary` is the advice if it has none."""
    limit = max_megabytes * 1_000_000
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if binary := _binary_format(path.suffix.lower(), content[:_SNIFFED_BYTES]):
        raise InputError(f"{binary} cannot be read; {if_binary}")
    if len(content) > limit:
        raise InputError(f"the file is over the limit of {max_megabytes} MB")
    with suppress(UnicodeDecodeError):
        if not _UTF_16.match(content):
            return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    raise InputError("the file is not UTF-8 text; save it as UTF-8")


def _binary_format(suffix: str, start: bytes) -> str | None:
    """Describe a file that is not text in any encoding."""
    is_binary = start.count(b"\0") > 1 and not _UTF_16.match(start)  # one may be a stray
    return _BINARY_FORMATS.get(suffix, "binary data" if is_binary else None)
