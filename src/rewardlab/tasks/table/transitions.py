"""A table of transitions, checked and numbered."""

import keyword
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from rewardlab.errors import InputError
from rewardlab.tasks.table.sheet import NOTE_COLUMNS, Sheet, read_sheet
from rewardlab.tasks.task import MAX_STEPS_LIMIT

MAX_MEGABYTES = 50
MAX_ROWS = 1_000_000
MAX_ACTIONS = 256
PROBABILITY_TOLERANCE = 1e-6

_NAME_COLUMNS = ("state", "action", "next_state")
_RULE_COLUMNS = ("probability", "done", "duration")
_BUILT_IN_FACTS = ("t", "max_steps", "terminated", "timeout")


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

    @property
    def choice(self) -> np.ndarray:
        """Each row's state and action as one number."""
        return self.state * len(self.actions) + self.action

    def state_facts(self) -> dict[str, np.ndarray]:
        """The value in each state of every fact on which all rows entering a state agree."""
        entered = self.next_state[~self.done]
        found = {}
        for name, column in self.facts.items():
            values = np.zeros(len(self.states))
            values[entered] = column[~self.done]
            if np.array_equal(values[entered], column[~self.done]):
                found[name] = values
        return found


def parse_transitions(text: str) -> Transitions:
    sheet = read_sheet(unicodedata.normalize("NFC", text), _NAME_COLUMNS, MAX_ROWS)
    fact_names = _fact_names(sheet)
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
    # Three times 0.3333333 is meant as thirds, and should favour none of them.
    return replace(transitions, probability=probability / _checked_sums(sheet, transitions))


def _facts(sheet: Sheet, names: list[str]) -> dict[str, np.ndarray]:
    facts = {}
    for name in names:
        with suppress(*[InputError] * (name in NOTE_COLUMNS)):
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
        plain = unicodedata.normalize("NFKC", name).casefold()
        plain = plain[:-1] if plain[-2:-1].isalpha() and plain[-1] == "." else plain
        if (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"line {sheet.lines[cells.index(name)]}: the {column}s {name!r} and {other!r} "
                "differ only in letter case, width or a full stop; spell them alike, or rename one"
            )
    return numbers


def _next_states(sheet: Sheet, states: dict[str, int], done: np.ndarray) -> np.ndarray:
    numbers = []
    folded = {name.casefold(): number for name, number in states.items()}
    rows = zip(sheet.lines, sheet.columns["state"], sheet.columns["next_state"], done, strict=True)
    for line, state, next_state, ends in rows:
        if not ends and next_state.casefold() not in folded:
            close = get_close_matches(next_state, states, n=1)
            hint = f", or did you mean {close[0]!r}?" if close else ""
            raise InputError(
                f"line {line}: continues into the state {next_state!r}, which has no actions; "
                f"give it rows or set done to 1{hint}"
            )
        numbers.append(states[state] if ends else folded[next_state.casefold()])
    return np.array(numbers)


def _fact_names(sheet: Sheet) -> list[str]:
    names = [name for name in sheet.columns if name not in _NAME_COLUMNS + _RULE_COLUMNS]
    absent = [name for name in _RULE_COLUMNS if name not in sheet.columns]
    for name in names:
        # Read as a fact, a misspelt rule would silently give another task.
        for meant in get_close_matches(name, absent, n=1, cutoff=0.85):
            raise InputError(f"is the column {name!r} meant to be {meant!r}? If not, rename it")
        if name in _BUILT_IN_FACTS:
            raise InputError(f"the column {name!r} has the name of a built-in fact; rename it")
        if not name.isidentifier() or keyword.iskeyword(name):
            raise InputError(f"a formula could not name the column {name!r}; rename it")
    return names


def _checked_sums(sheet: Sheet, transitions: Transitions) -> np.ndarray:
    choice = transitions.choice
    totals = np.bincount(choice, transitions.probability)[choice]
    wrong = np.abs(totals - 1) > PROBABILITY_TOLERANCE
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"line {sheet.lines[row]}: the probabilities of {sheet.columns['action'][row]!r} in "
            f"the state {sheet.columns['state'][row]!r} sum to {totals[row]:.7g}, not 1"
        )
    return totals
