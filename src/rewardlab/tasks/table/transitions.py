"""A table of transitions, checked and numbered."""

import keyword
import re
import unicodedata
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.tasks.table.sheet import NOTE_COLUMNS, Sheet, read_sheet
from rewardlab.tasks.task import MAX_STEPS_LIMIT

MAX_MEGABYTES = 50
MAX_ROWS = 1_000_000
MAX_ACTIONS = 256
PROBABILITY_TOLERANCE = 1e-6

_NAME_COLUMNS = ("state", "action", "next_state")
_RULE_COLUMNS = ("probability", "done", "duration")
_BUILT_IN_FACTS = ("t", "max_steps", "terminated", "timeout")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0")


@dataclass(frozen=True)
class Transitions:
    """States and actions are numbered by first appearance, so state 0 is the start."""

    states: list[str]
    actions: list[str]
    # One entry per row. A `done` row's next state is its own.
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    done: np.ndarray
    duration: np.ndarray
    facts: dict[str, np.ndarray]
    at_start: dict[str, float] = field(default_factory=dict)  # the facts that a start row gives

    @property
    def choice(self) -> np.ndarray:
        """Each row's state and action as one number."""
        return self.state * len(self.actions) + self.action

    def state_facts(self) -> dict[str, np.ndarray]:
        """Return the value in each state of every fact on which all rows entering a state agree.

        It is NaN for a start that nothing enters, unless only endings report the fact.
        """
        entered = self.next_state[~self.done]
        found = {}
        for name, column in self.facts.items():
            values = np.zeros(len(self.states))
            values[0] = self.at_start.get(name, np.nan if column[~self.done].any() else 0.0)
            values[entered] = column[~self.done]
            if np.array_equal(values[entered], column[~self.done]):
                found[name] = values
        return found


def parse_transitions(text: str) -> Transitions:
    sheet = read_sheet(unicodedata.normalize("NFC", text), _NAME_COLUMNS, MAX_ROWS)
    fact_names = _fact_names(sheet)
    sheet, start = _without_start_row(sheet)
    states = _numbering(sheet, "state", MAX_ROWS)
    actions = _numbering(sheet, "action", MAX_ACTIONS)
    probability = np.array(sheet.numbers("probability", 1))
    done = np.array(sheet.numbers("done", 0))
    duration = np.array(sheet.numbers("duration", 1))
    _require(sheet, "probability", (probability >= 0) & (probability <= 1), "from 0 to 1")
    _require(sheet, "done", np.isin(done, (0, 1)), "0 or 1")
    whole = (duration % 1 == 0) & (duration >= 1) & (duration <= MAX_STEPS_LIMIT)
    _require(sheet, "duration", whole, f"a whole number from 1 to {MAX_STEPS_LIMIT:,}")
    transitions = Transitions(
        states=list(states),
        actions=list(actions),
        state=np.array([states[name] for name in sheet.columns["state"]]),
        action=np.array([actions[name] for name in sheet.columns["action"]]),
        next_state=_next_states(sheet, states, done),
        probability=probability,
        done=done == 1,
        duration=duration.astype(np.int64),
        facts=_facts(sheet, fact_names),
    )
    if start:
        transitions = _with_start(transitions, start)
    # Three times 0.3333333 is meant as thirds, and should favour none of them.
    return replace(transitions, probability=probability / _checked_sums(sheet, transitions))


def _without_start_row(sheet: Sheet) -> tuple[Sheet, Sheet | None]:
    """Take out the start's own row.

    A row with no state and no action enters the start, and gives its facts.
    """
    names = zip(*(sheet.columns[column] for column in _NAME_COLUMNS), strict=True)
    row = next(
        (n for n, (state, action, to) in enumerate(names) if to and not state + action), None
    )
    if row is None or len(sheet.lines) == 1:
        return sheet, None
    return sheet.without(row), sheet.only(row)


def _with_start(table: Transitions, start: Sheet) -> Transitions:
    is_start = _plain(start.columns["next_state"][0]) == _plain(table.states[0])
    _require(start, "next_state", np.array([is_start]), f"the start, {table.states[0]!r}")
    given = {name: start.numbers(name, 0)[0] for name in table.facts if start.columns[name][0]}
    table = replace(table, at_start=given)
    for name, values in table.state_facts().items():
        same = np.array([given.get(name, values[0]) == values[0] or name not in given])
        _require(start, name, same, f"{values[0]:g}, as on the other rows that enter the start")
    return table


def _plain(name: str) -> str:
    """Drop a name's letter case, and the `.0` that pandas puts on a column with gaps."""
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name.casefold()


def _facts(sheet: Sheet, names: list[str]) -> dict[str, np.ndarray]:
    facts = {}
    for name in names:
        with suppress(InputError) if name in NOTE_COLUMNS else nullcontext():
            facts[name] = np.array(sheet.numbers(name, 0))
    return facts


def _require(sheet: Sheet, column: str, valid: np.ndarray, expected: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        cell = sheet.columns[column][row]
        raise InputError(f"line {sheet.lines[row]}: {column} must be {expected}, not {cell!r}")


def _numbering(sheet: Sheet, column: str, limit: int) -> dict[str, int]:
    cells = sheet.columns[column]
    _require(sheet, column, np.array([bool(cell) for cell in cells]), "a name")
    numbers = {name: number for number, name in enumerate(dict.fromkeys(cells))}
    if len(numbers) > limit:
        raise InputError(f"{len(numbers):,} {column}s are over the limit of {limit:,}")
    spellings: dict[str, str] = {}
    for name in numbers:
        # Taken as written, a slip of the shift key would silently split one state into two.
        plain = _plain(unicodedata.normalize("NFKC", name))
        plain = plain[:-1] if plain[-2:-1].isalpha() and plain[-1] == "." else plain
        if (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"line {sheet.lines[cells.index(name)]}: the {column}s {name!r} and {other!r} "
                "differ only in letter case, width, a full stop or .0; "
                "spell them alike, or rename one"
            )
    return numbers


def _next_states(sheet: Sheet, states: dict[str, int], done: np.ndarray) -> np.ndarray:
    numbers = []
    folded = {_plain(name): number for name, number in states.items()}
    rows = zip(sheet.lines, sheet.columns["state"], sheet.columns["next_state"], done, strict=True)
    for line, state, next_state, ends in rows:
        if not ends and _plain(next_state) not in folded:
            close = get_close_matches(next_state, states, n=1)
            hint = f", or did you mean {close[0]!r}?" if close else ""
            raise InputError(
                f"line {line}: the row leads to the state {next_state!r}, which has no actions; "
                f"give it rows or set done to 1{hint}"
            )
        numbers.append(states[state] if ends else folded[_plain(next_state)])
    return np.array(numbers)


def _fact_names(sheet: Sheet) -> list[str]:
    names = [name for name in sheet.columns if name not in _NAME_COLUMNS + _RULE_COLUMNS]
    absent = [name for name in _RULE_COLUMNS if name not in sheet.columns]
    for name in names:
        # Read as a fact, a misspelt rule would silently give another task.
        if meant := get_close_matches(name, absent, n=1, cutoff=0.85):
            raise InputError(f"is the column {name!r} meant to be {meant[0]!r}? If not, rename it")
        if name in _BUILT_IN_FACTS:
            raise InputError(f"the column {name!r} has the name of a built-in fact; rename it")
        if not name.isidentifier() or keyword.iskeyword(name):
            raise InputError(
                f"the column {name!r} cannot be used as a name in a formula; rename it"
            )
    return names


def _checked_sums(sheet: Sheet, transitions: Transitions) -> np.ndarray:
    _, choice = np.unique(transitions.choice, return_inverse=True)
    totals = np.bincount(choice, transitions.probability)[choice]
    wrong = np.abs(totals - 1) > PROBABILITY_TOLERANCE
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"line {sheet.lines[row]}: the probabilities of {sheet.columns['action'][row]!r} in "
            f"the state {sheet.columns['state'][row]!r} sum to {totals[row]:.7g}, not 1"
        )
    return totals
