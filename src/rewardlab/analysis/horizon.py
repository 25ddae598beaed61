"""Backward induction over one episode, among the policies of a schedule.

With r units of time left, Q(s, a) = E[pay + gamma^duration * V(s', r - duration)], and V is 0 after
termination or with no time left. A state is looked at again only while something that it depends on
is changing, so a task whose values settle costs about one visit to each transition.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import SECOND, Budget
from rewardlab.analysis.prices import ROUNDING, UNDERFLOW, Pay, Prices, exact_probabilities
from rewardlab.analysis.residues import PRIME
from rewardlab.analysis.schedule import Policies, Schedule
from rewardlab.compiling import kernel
from rewardlab.errors import Undecided
from rewardlab.tasks.model import END, Graph

BEST, MEAN, EXACT = range(3)
VALUE, SIZE = range(2)
UNEQUAL = -1.0  # in place of a residue, if the allowed policies do not all earn the same
_LEFT, _ALL_DUE_UNTIL, _NUM_DUE = range(3)
_MOST_VALUES = 30_000_000
_MOST_CHANGES = 64_000_000
_COST_OF_A_MOMENT = 5


class _Sweep(NamedTuple):
    mode: int
    slack: float  # the share of a value's size by which rounding can have moved it
    owner: np.ndarray
    first_predecessor: np.ndarray
    predecessors: np.ndarray
    num_within: np.ndarray  # [steps], how many states can be reached in that many
    values: np.ndarray  # [time left modulo the longest duration + 1, state, VALUE or SIZE]
    returns: np.ndarray  # the same for the choices of one state
    allowed: np.ndarray
    due_until: np.ndarray
    due: np.ndarray
    changed: np.ndarray
    counters: np.ndarray


class Solved(NamedTuple):
    value: float
    error: float
    policies: Policies  # every one that is best, as far as floats can tell


@kernel
def _expectations(
    graph: Graph, pay: Pay, sweep: _Sweep, state: int, left: int, now: int
) -> tuple[float, float, float]:
    """Fill in `returns`. Gives their greatest, what the best surely reaches, and their mean."""
    row, first = min(left, len(pay.values)) - 1, graph.first_choice[state]
    best, floor, total, count = -np.inf, -np.inf, 0.0, 0
    for choice in range(first, graph.first_choice[state + 1]):
        if not sweep.allowed[choice]:
            continue
        value = size = 0.0
        for outcome in range(graph.first_outcome[choice], graph.first_outcome[choice + 1]):
            kind, target = graph.kind[outcome], graph.target[outcome]
            duration = graph.duration[kind]
            if duration > left and not pay.timed:
                continue
            paid, paid_size = pay.values[row, kind], pay.sizes[row, kind]
            if duration < left and target != END:
                # A negative index counts from the end, which closes the ring.
                paid += pay.discount[kind] * sweep.values[now - duration, target, VALUE]
                paid_size += pay.discount[kind] * sweep.values[now - duration, target, SIZE]
            value += graph.probability[outcome] * paid
            size += graph.probability[outcome] * paid_size
        sweep.returns[choice - first, VALUE], sweep.returns[choice - first, SIZE] = value, size
        best, floor = max(best, value), max(floor, value - sweep.slack * size)
        total, count = total + value, count + 1
    return (best, floor - UNDERFLOW, total / count) if count else (0.0, 0.0, 0.0)


@kernel
def _common_residue(
    graph: Graph, pay: Pay, sweep: _Sweep, state: int, left: int, now: int
) -> float:
    row, common = min(left, len(pay.values)) - 1, -1
    for choice in range(graph.first_choice[state], graph.first_choice[state + 1]):
        if not sweep.allowed[choice]:
            continue
        value = 0
        for outcome in range(graph.first_outcome[choice], graph.first_outcome[choice + 1]):
            kind, target = graph.kind[outcome], graph.target[outcome]
            duration, chance = graph.duration[kind], int(graph.probability[outcome])
            if chance == 0 or (duration > left and not pay.timed):
                continue
            paid = int(pay.values[row, kind])
            if duration < left and target != END:
                later = sweep.values[now - duration, target, VALUE]
                if later == UNEQUAL:
                    return UNEQUAL
                paid = (paid + int(pay.discount[kind]) * int(later)) % PRIME
            value = (value + chance * paid) % PRIME
        if common >= 0 and value != common:
            return UNEQUAL
        common = value
    return float(common)


@kernel
def _wake(sweep: _Sweep, state: int, until: int) -> None:
    if sweep.due_until[state] == 0:
        sweep.due[sweep.counters[_NUM_DUE]] = state
        sweep.counters[_NUM_DUE] += 1
    sweep.due_until[state] = until


@kernel
def _moment(graph: Graph, pay: Pay, sweep: _Sweep, made: Schedule, left: int) -> int:
    """Work out the values with this much time left. Returns the work done."""
    ring, counters = len(sweep.values), sweep.counters
    now = left % ring
    reachable = sweep.num_within[min(len(made.first_change) - 2 - left, len(sweep.num_within) - 1)]
    everyone = left <= counters[_ALL_DUE_UNTIL]
    num_changes, num_changed, work = made.first_change[left], 0, _COST_OF_A_MOMENT
    for index in range(reachable if everyone else counters[_NUM_DUE]):
        state = index if everyone else sweep.due[index]
        if state >= reachable:
            continue
        first, last = graph.first_choice[state], graph.first_choice[state + 1]
        work += graph.first_outcome[last] - graph.first_outcome[first]
        size = 0.0
        if sweep.mode == EXACT:
            value = _common_residue(graph, pay, sweep, state, left, now)
        else:
            best, floor, mean = _expectations(graph, pay, sweep, state, left, now)
            value = best if sweep.mode == BEST else mean
            for choice in range(first, last if sweep.mode == BEST else first):
                own_size = sweep.returns[choice - first, SIZE]
                ceiling = sweep.returns[choice - first, VALUE] + sweep.slack * own_size
                chosen = sweep.allowed[choice] & (ceiling >= floor)
                size = max(size, own_size if chosen else 0.0)
                if chosen != made.opening[choice]:
                    made.opening[choice] = chosen
                    made.changes[num_changes] = choice
                    num_changes += 1
        if (
            value != sweep.values[now - 1, state, VALUE]
            or size != sweep.values[now - 1, state, SIZE]
        ):
            sweep.changed[num_changed] = state
            num_changed += 1
        sweep.values[now, state, VALUE], sweep.values[now, state, SIZE] = value, size
    made.first_change[left + 1] = num_changes

    kept = 0
    for index in range(counters[_NUM_DUE]):
        state = sweep.due[index]
        if sweep.due_until[state] > left:
            sweep.due[kept] = state
            kept += 1
        else:
            sweep.due_until[state] = 0
    counters[_NUM_DUE] = kept
    # A new value must reach every row of the ring, and every state that reads one of those.
    until = left + ring - 1
    if num_changed > reachable // 8:
        counters[_ALL_DUE_UNTIL] = max(counters[_ALL_DUE_UNTIL], until)
        return work
    for index in range(num_changed):
        state = sweep.changed[index]
        _wake(sweep, state, until)
        for link in range(sweep.first_predecessor[state], sweep.first_predecessor[state + 1]):
            _wake(sweep, sweep.predecessors[link], until)
    # States that lie scattered in memory take longer.
    return work if everyone else 3 * work


@kernel
def _advance(graph: Graph, pay: Pay, sweep: _Sweep, given: Schedule, made: Schedule) -> int:
    """Go back in time for a while, so that the caller can stop. Returns the work done."""
    horizon, work = len(given.first_change) - 2, 0
    while sweep.counters[_LEFT] < horizon and work < SECOND // 4:
        left = sweep.counters[_LEFT] + 1
        if made.first_change[left] + len(made.opening) > len(made.changes):
            return -1
        for index in range(given.first_change[left], given.first_change[left + 1]):
            choice = given.changes[index]
            sweep.allowed[choice] ^= True
            if left > sweep.counters[_ALL_DUE_UNTIL]:
                _wake(sweep, sweep.owner[choice], left + len(sweep.values))
        work += _moment(graph, pay, sweep, made, left)
        sweep.counters[_LEFT] = left
    return work


def _run(
    policies: Policies, graph: Graph, pay: Pay, mode: int, budget: Budget
) -> tuple[np.ndarray, float, Schedule]:
    """The values [state, VALUE or SIZE] at time 0, their slack, and the best choices."""
    space, given = policies
    horizon, num_states = given.horizon, space.num_states
    ring = min(int(graph.duration.max()), horizon) + 1
    if ring * num_states > _MOST_VALUES:
        raise Undecided(f"states times the longest duration are over the limit of {_MOST_VALUES:,}")
    all_due_until = max(ring, len(pay.values))
    num_within = np.cumsum(np.bincount(space.depth))
    certain = num_within[np.clip(horizon - np.arange(1, all_due_until + 1), 0, len(num_within) - 1)]
    budget.require(certain.sum() / num_states * space.num_outcomes)
    sweep = _Sweep(
        mode=mode,
        slack=ROUNDING * (horizon + 8),
        owner=space.owner,
        first_predecessor=space.predecessors.indptr.astype(np.int32, copy=False),
        predecessors=space.predecessors.indices.astype(np.int32, copy=False),
        num_within=num_within,
        values=np.zeros((ring, num_states, 2)),
        returns=np.zeros((int(np.diff(graph.first_choice).max()), 2)),
        allowed=given.closing.copy(),
        due_until=np.zeros(num_states, np.int32),
        due=np.zeros(num_states, np.int32),
        changed=np.zeros(num_states, np.int32),
        counters=np.array([0, all_due_until, 0]),
    )
    room = min(space.num_choices * horizon, _MOST_CHANGES) + space.num_choices
    made = Schedule.constant(given.closing, horizon)._replace(
        opening=given.closing.copy(), changes=np.empty(room, np.int32)
    )
    work = 0
    while (left := int(sweep.counters[_LEFT])) < horizon:
        if work > budget.limit / 8:  # by now, values that were going to settle mostly have
            budget.require(work / left * (horizon - left))
        done = _advance(graph, pay, sweep, given, made)
        if done < 0:
            raise Undecided("the best action changes with the time too often to keep track of")
        budget.spend(done)
        work += done
    made = made._replace(changes=made.changes[: made.first_change[-1]].copy())
    return sweep.values[horizon % ring], sweep.slack, made


def best_within(given: Policies, prices: Prices, budget: Budget) -> Solved:
    space = given.space
    values, slack, schedule = _run(given, space.graph, prices.pay, BEST, budget)
    value = space.at_start(values[:, VALUE]) + prices.offset
    error = slack * (space.at_start(values[:, SIZE]) + abs(prices.offset))
    return Solved(value, error, Policies(space, schedule))


def mean_within(given: Policies, prices: Prices, budget: Budget) -> float:
    """The return of taking each allowed choice equally often."""
    values, _, _ = _run(given, given.space.graph, prices.pay, MEAN, budget)
    return given.space.at_start(values[:, VALUE]) + prices.offset


def all_equal_within(given: Policies, prices: Prices, budget: Budget) -> bool:
    """Whether all these policies earn exactly the same."""
    space = given.space
    graph = space.graph._replace(probability=exact_probabilities(space).astype(float))
    values, _, _ = _run(given, graph, prices.exact(), EXACT, budget)
    return bool((values[space.starts, VALUE] != UNEQUAL).all())
