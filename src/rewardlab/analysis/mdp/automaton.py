"""What `once` remembers, as a small machine that runs beside the task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rewardlab.core.errors import Undecided
from rewardlab.rewards.expressions import Apply, calls
from rewardlab.rewards.formula import Formula, FormulaTerm
from rewardlab.rewards.terms import Reads, RewardContext
from rewardlab.tasks.model import Model
from rewardlab.tasks.task import Task

_MOST_MEMORIES = 4096
_MOST_ENTRIES = 2_000_000

# A call of `once`, with the gamma of a potential inside it.
Once = tuple[Apply, float]


def _once(call: Apply, gamma: float) -> Once:
    return call, gamma if calls(call, "potential") else 1.0


def onces_of(formulas: Iterable[tuple[Formula, float]]) -> tuple[Once, ...]:
    """Return the distinct ones of these formulas, each given with its gamma."""
    found = (
        _once(call, gamma)
        for formula, gamma in formulas
        for term in formula.terms
        for call in term.onces
    )
    return tuple(dict.fromkeys(found))


def term_state(
    term: FormulaTerm, gamma: float, onces: Sequence[Once], flags: np.ndarray
) -> np.ndarray:
    """Return a term's own state, out of the flags [step, once] of all."""
    return flags[:, [onces.index(_once(call, gamma)) for call in term.onces]].T


@dataclass(frozen=True)
class Automaton:
    onces: tuple[Once, ...]
    flags: np.ndarray  # [memory, once], whether it has happened
    following: np.ndarray  # [memory, kind], the memory after such a step


def build_automaton(task: Task, model: Model, onces: tuple[Once, ...]) -> Automaton:
    """Build the automaton of these calls.

    If a `once` reads the clock, the memory also counts time for as long as that matters.
    """
    duration = model.graph.duration
    if not onces:
        return Automaton(onces, np.zeros((1, 0), bool), np.zeros((1, len(duration)), np.int32))
    terms = [FormulaTerm("", call, task) for call, _ in onces]
    num_times = task.max_steps if any(Reads.CLOCK in term.reads for term in terms) else 1
    numbers = {(False,) * len(onces): 0}
    tables: list[np.ndarray] = []  # for each set of flags, the next [time, kind]
    last_change = 0
    while len(tables) < len(numbers):
        if (
            len(numbers) > _MOST_MEMORIES
            or len(numbers) * num_times * len(duration) > _MOST_ENTRIES
        ):
            raise Undecided("its uses of once() have too many combinations")
        clock, kinds = np.divmod(np.arange(num_times * len(duration)), len(duration))
        flags = np.tile(list(numbers)[len(tables)], (len(kinds), 1))
        after = flags.copy()
        timed, timeless = (model.steps(kinds, clock, limited) for limited in (True, False))
        for column, (term, (_, gamma)) in enumerate(zip(terms, onces, strict=True)):
            batch = timed if Reads.CLOCK in term.reads else timeless
            state = term_state(term, gamma, onces, flags)
            paid, _ = term(batch, RewardContext(gamma, "bootstrap"), state)
            after[:, column] |= ((paid != 0) & ~batch.ended)[:, 0]
        distinct, which = np.unique(after, axis=0, return_inverse=True)
        known = [numbers.setdefault(tuple(row), len(numbers)) for row in distinct.tolist()]
        table = np.array(known)[which].reshape(num_times, -1)
        tables.append(table)
        changes = (table[1:] != table[:-1]) & ~timed.ended.reshape(table.shape)[1:]
        last_change = max([last_change, *np.flatnonzero(changes.any(axis=1)) + 1])
    span = last_change + 1
    next_time = np.minimum(np.arange(span)[:, None] + duration, last_change)
    following = np.array(tables)[:, :span] * span + next_time
    flags = np.repeat(np.array(list(numbers)), span, axis=0)
    return Automaton(onces, flags, following.reshape(len(flags), -1).astype(np.int32))
