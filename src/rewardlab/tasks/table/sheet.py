"""Rows and numbers out of a CSV file, as spreadsheets and people save it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

from rewardlab.core.errors import InputError

NOTE_COLUMNS = ("note", "notes", "comment", "comments", "remark", "remarks")
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 100
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?%?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
# One comma or point could be a decimal mark; two, or a space, cannot.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3}){2,}|(\.\d{3}){2,}|([\s'\u2019]\d{3})+)")
# With both marks, such as 1,200.5 or 1.200,5, the last one is the decimal mark.
_THOUSANDS_AND_DECIMALS = re.compile(
    r"([-+]?[1-9]\d{0,2}([,.\s'\u2019])\d{3}(?:\2\d{3})*)(?!\2)([,.])(\d+)"
)
_PANDAS_INDEX = re.compile(r"(unnamed:_\d+(\.\d+)?)?")


@dataclass
class Sheet:
    separator: str
    lines: list[int]  # the line of the file on which each row ends
    columns: dict[str, list[str]]
    text_columns: Collection[str]

    def only(self, row: int) -> "Sheet":
        columns = {name: [cells[row]] for name, cells in self.columns.items()}
        return replace(self, lines=[self.lines[row]], columns=columns)

    def without(self, row: int) -> "Sheet":
        columns = {name: cells[:row] + cells[row + 1 :] for name, cells in self.columns.items()}
        return replace(self, lines=self.lines[:row] + self.lines[row + 1 :], columns=columns)

    def numbers(self, column: str, default: float) -> list[float]:
        """Return a column as numbers, with `default` for empty cells or a missing column."""
        if column not in self.columns:
            return [default] * len(self.lines)
        known = {"": default}
        for line, cell in zip(self.lines, self.columns[column], strict=True):
            if cell not in known:
                try:
                    known[cell] = self._number(cell)
                except InputError as error:
                    raise InputError(f"line {line}, column {column!r}: {error}") from None
        return [known[cell] for cell in self.columns[column]]

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the file's unambiguous numbers use, if they agree."""
        marks = {
            max(",.", key=cell.rfind)
            for name, cells in self.columns.items()
            if name not in self.text_columns
            for cell in set(cells)
            if _THOUSANDS_AND_DECIMALS.fullmatch(cell)
            or (
                _COMMA_NUMBER.fullmatch(cell.replace(".", ","))
                and not _MAYBE_THOUSANDS.fullmatch(cell)
            )
        }
        if not marks and self.separator != ";":
            return "."
        return marks.pop() if len(marks) == 1 else None

    def _number(self, cell: str) -> float:
        text = cell.lower().replace("\N{MINUS SIGN}", "-")
        if text in _WORDS:
            return _WORDS[text]
        if _THOUSANDS.fullmatch(text):
            return float(re.sub(r"[^-\d]", "", text))
        if match := _THOUSANDS_AND_DECIMALS.fullmatch(text):
            return float(f"{match[1].replace(match[2], '')}.{match[4]}")
        if _MAYBE_THOUSANDS.fullmatch(text) and (self._decimal_mark or "?") not in text:
            whole, rest = re.split("[,.]", text)
            raise InputError(f"{cell!r} is ambiguous; write {whole}{rest} or {whole}.{rest}0")
        if _COMMA_NUMBER.fullmatch(text):
            text = text.replace(",", ".")
        numerator, slash, denominator = text.replace("%", "/100").partition("/")
        try:
            value = float(numerator) / float(denominator) if slash else float(text)
        except (ValueError, ZeroDivisionError):
            raise InputError(f"{cell!r:.40} is not a number") from None
        if not math.isfinite(value):
            raise InputError(f"{cell!r:.40} is not finite")
        return value


def read_sheet(text: str, required: Collection[str], max_rows: int) -> Sheet:
    """Read the rows under the first line that names the `required` columns, which hold text."""
    separator, header_line, header = _find_header(text, required)
    # pandas writes its index first, with no name.
    first = next(index for index, name in enumerate(header) if not _PANDAS_INDEX.fullmatch(name))
    named = [(index, name) for index, name in enumerate(header) if name and index >= first]
    columns: dict[str, list[str]] = {}
    for _, name in named:
        if name in columns:
            raise InputError(f"line {header_line}: two columns are named {name!r}")
        columns[name] = []
    lines: list[int] = []
    for line, cells in _rows(text, separator, skip=header_line):
        if not any(cells[first:]) or cells == ["```"]:  # as when it was copied from a README
            continue
        if len(lines) == max_rows:
            raise InputError(f"the table is over the limit of {max_rows:,} rows")
        if separator == "," and len(cells) > len(header):
            _check_not_split(cells, line, is_over=any(cells[len(header) :]))
        cells += [""] * (len(header) - len(cells))
        if sum(map(bool, cells[first:])) > sum(bool(cells[index]) for index, _ in named):
            raise InputError(f"line {line}: there is a value in a column with no name")
        lines.append(line)
        for index, name in named:
            columns[name].append(cells[index])
    if not lines:
        raise InputError(f"there are no rows under the header on line {header_line}")
    return Sheet(separator, lines, columns, required)


def _check_not_split(cells: list[str], line: int, is_over: bool) -> None:
    """Refuse a row in which a number was split at its comma.

    In a row with too many cells, an unquoted 1,200.5 would shift the rest to other columns.
    """
    for number in map(",".join, pairwise(cells[3:])):
        if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3}(\.\d+)?|\.\d{3},\d+)", number) and (
            is_over or "." in number
        ):
            raise InputError(
                f"line {line} has more cells than the header; if {number} is one number, "
                "put it in quotes or leave out the thousands separator"
            )


def _rows(text: str, separator: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield skip + reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"line {skip + reader.line_num}: {error}") from None


def _find_header(text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
    missing = list(required)
    for number, line in enumerate(text.split("\n", _LINES_BEFORE_HEADER)[:-1] or [text], 1):
        for separator in _SEPARATORS:
            for _, cells in _rows(line, separator):
                names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
                absent = [name for name in required if name not in names]
                if not absent:
                    return separator, number, names
                missing = min(missing, absent, key=len)
    raise InputError(f"no header line names the columns {', '.join(missing)}")
