"""Enumerates what formulas remember within an episode, as one automaton beside the task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rewardlab.core.errors import NoModel
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import Reads, reads_of
from rewardlab.rewards.term import Term
from rewardlab.rewards.tree import Apply
from rewardlab.tasks.model import Model
from rewardlab.tasks.task import Task

_MOST_MEMORIES = 4096
_MOST_ENTRIES = 2_000_000
_CONTENT = np.uint16  # which holds any state of a call, as memories are fewer
# A call of an operator that remembers, with the gamma of any potential inside it.
Cell = tuple[Apply, float]


def _cell(call: Apply, gamma: float) -> Cell:
    return call, gamma if Reads.DISCOUNT in reads_of(call) else 1.0


def cells_of(formulas: Iterable[tuple[Formula, float]]) -> tuple[Cell, ...]:
    """Return the distinct cells of these formulas, each of which is given with its gamma."""
    found = (
        _cell(call, gamma)
        for formula, gamma in formulas
        for term in formula.terms
        for call in term.memories
    )
    return tuple(dict.fromkeys(found))


def term_state(term: Term, gamma: float, cells: Sequence[Cell], contents: np.ndarray) -> np.ndarray:
    """Return a term's own state, out of the contents [step, cell] of all."""
    return contents[:, [cells.index(_cell(call, gamma)) for call in term.memories]].T


@dataclass(frozen=True)
class Automaton:
    cells: tuple[Cell, ...]
    contents: np.ndarray  # [memory, cell], the state of that call
    following: np.ndarray  # [memory, kind], the memory after such a step


def build_automaton(task: Task, model: Model, cells: tuple[Cell, ...]) -> Automaton:
    """Find every memory by running the operators' own code on each kind of step.

    If a call reads the clock, the memory also counts time for as long as that matters.
    """
    duration = model.graph.duration
    if not cells:
        return Automaton(cells, np.zeros((1, 0)), np.zeros((1, len(duration)), np.int32))
    terms = [Term("", call, task) for call, _ in cells]
    num_times = task.max_steps if any(Reads.CLOCK in term.reads for term in terms) else 1
    numbers = {(0,) * len(cells): 0}
    tables: list[np.ndarray] = []  # for each memory, the next [time, kind]
    last_change = 0
    while len(tables) < len(numbers):
        if (
            len(numbers) > _MOST_MEMORIES
            or len(numbers) * num_times * len(duration) > _MOST_ENTRIES
        ):
            named = (call.label if call.machine else f"{call.operation}()" for call, _ in cells)
            raise NoModel(
                f"tracking {' and '.join(dict.fromkeys(named))} takes too many combinations of "
                "stages"
            )
        clock, kinds = np.divmod(np.arange(num_times * len(duration)), len(duration))
        contents = np.tile(np.array(list(numbers)[len(tables)], _CONTENT), (len(kinds), 1))
        after = contents.copy()
        timed, timeless = (model.steps(kinds, clock, limited) for limited in (True, False))
        for column, (term, (_, gamma)) in enumerate(zip(terms, cells, strict=True)):
            batch = timed if Reads.CLOCK in term.reads else timeless
            state = term_state(term, gamma, cells, contents)
            _, (*_, outermost) = term(batch, RewardContext(gamma, "bootstrap"), state)
            after[:, column] = np.where(batch.ended[:, 0], after[:, column], outermost)
        distinct, which = np.unique(after, axis=0, return_inverse=True)
        known = [numbers.setdefault(tuple(row), len(numbers)) for row in distinct.tolist()]
        table = np.array(known)[which].reshape(num_times, -1)
        tables.append(table)
        changes = (table[1:] != table[:-1]) & ~timed.ended.reshape(table.shape)[1:]
        last_change = max([last_change, *np.flatnonzero(changes.any(axis=1)) + 1])
    span = last_change + 1
    next_time = np.minimum(np.arange(span)[:, None] + duration, last_change)
    following = np.array(tables)[:, :span] * span + next_time
    contents = np.repeat(np.array(list(numbers), _CONTENT), span, axis=0)
    return Automaton(cells, contents, following.reshape(len(contents), -1).astype(np.int32))
