"""Backward induction over one episode, within a given set of policies.

With r units of time left, Q(s, a) = E[pay + gamma^duration * V(s', r - duration)], and V is 0 after
termination or with no time left. A state is looked at again only while something that it depends on
is changing, so a task whose values settle costs about one visit to each transition.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import SECOND, Budget
from rewardlab.analysis.mdp.reward_table import (
    ROUNDING,
    RewardArrays,
    RewardTable,
    exact_probabilities,
)
from rewardlab.analysis.solvers.backups import (
    DISCOUNT,
    SIZE,
    UNEQUAL,
    VALUE,
    BackupInputs,
    back_up_best,
    back_up_exactly,
    back_up_mean,
)
from rewardlab.analysis.solvers.optimal_actions import OptimalActions, PolicySet
from rewardlab.core.errors import Undecided
from rewardlab.core.kernels import kernel
from rewardlab.tasks.model import Graph

_BEST, _MEAN, _EXACT = range(3)
_MOST_VALUES = 30_000_000
_MOST_CHANGES = 64_000_000
_COST_OF_A_TIME_STEP = 30
_COST_WHEN_SCATTERED = 3


class _Agenda(NamedTuple):
    """The states that must be looked at again."""

    everyone: np.ndarray  # the states in order
    num_within: np.ndarray  # [steps], how many of them can be reached in that many
    all_due_until: np.ndarray  # [1]
    due: np.ndarray
    num_due: np.ndarray  # [1]
    due_until: np.ndarray  # [state], 0 if it is not in `due`
    changed: np.ndarray
    owner: np.ndarray
    first_predecessor: np.ndarray
    predecessors: np.ndarray


class _Sweep(NamedTuple):
    mode: int
    slack: float
    pay: RewardArrays
    inputs: BackupInputs
    agenda: _Agenda
    returns: np.ndarray
    given: OptimalActions
    made: OptimalActions


class Solution(NamedTuple):
    value: float
    error: float
    policies: PolicySet  # every one that is best, as far as floats can tell
    start_values: np.ndarray  # [start], of which `value` is the mean
    start_errors: np.ndarray

    def __neg__(self) -> "Solution":
        return self._replace(value=0.0 - self.value, start_values=0.0 - self.start_values)


@kernel
def _wake(agenda: _Agenda, states: np.ndarray, until: int) -> None:
    for state in states:
        if agenda.due_until[state] == 0:
            agenda.due[agenda.num_due[0]] = state
            agenda.num_due[0] += 1
        agenda.due_until[state] = until


@kernel
def _keep_due(agenda: _Agenda, left: int, reachable: int) -> None:
    kept = 0
    for state in agenda.due[: agenda.num_due[0]]:
        if agenda.due_until[state] >= left and state < reachable:
            agenda.due[kept] = state
            kept += 1
        else:
            agenda.due_until[state] = 0
    agenda.num_due[0] = kept


@kernel
def _spread_changes(
    agenda: _Agenda, values: np.ndarray, states: np.ndarray, left: int, reachable: int
) -> None:
    """Put on the agenda whatever a changed value can affect.

    A new value must reach every row of the ring, and every state that reads one of those.
    """
    now, until = left % len(values), left + len(values) - 1
    new, old, num_changed = values[now], values[now - 1], 0
    for state in states:
        if new[state, VALUE] != old[state, VALUE] or new[state, SIZE] != old[state, SIZE]:
            agenda.changed[num_changed] = state
            num_changed += 1
            if num_changed > reachable // 8:
                agenda.all_due_until[0] = max(agenda.all_due_until[0], until)
                return
    _wake(agenda, agenda.changed[:num_changed], until)
    for state in agenda.changed[:num_changed]:
        first, last = agenda.first_predecessor[state], agenda.first_predecessor[state + 1]
        _wake(agenda, agenda.predecessors[first:last], until)


@kernel
def _set_terms(terms: np.ndarray, pay: RewardArrays, duration: np.ndarray, left: int) -> None:
    row = min(left, len(pay.values)) - 1
    for kind in range(len(duration)):
        is_paid = pay.timed or duration[kind] <= left
        terms[kind, VALUE] = pay.values[row, kind] * is_paid
        terms[kind, SIZE] = pay.sizes[row, kind] * is_paid
        terms[kind, DISCOUNT] = pay.discount[kind] * (duration[kind] < left)


@kernel
def _advance(graph: Graph, sweep: _Sweep, left: int) -> tuple[int, float]:
    """Go back in time for a while, so that the caller can stop. Returns how far, and the work."""
    inputs, agenda, given, made = sweep.inputs, sweep.agenda, sweep.given, sweep.made
    horizon, ring, work = len(given.first_change) - 2, len(inputs.values), 0.0
    outcomes_per_state = len(graph.target) / len(agenda.everyone)
    while left < horizon and work < SECOND / 4:
        num_changes = made.first_change[left + 1]
        if num_changes + len(made.opening) > len(made.changes):
            break
        left += 1
        if left <= max(ring, len(sweep.pay.values)):
            _set_terms(inputs.terms, sweep.pay, graph.duration, left)
        for choice in given.changes[given.first_change[left] : given.first_change[left + 1]]:
            inputs.allowed[choice] ^= True
            if left > agenda.all_due_until[0]:
                _wake(agenda, agenda.owner[choice : choice + 1], left + ring)
        reachable = agenda.num_within[min(horizon - left, len(agenda.num_within) - 1)]
        _keep_due(agenda, left, reachable)
        states, now = agenda.due[: agenda.num_due[0]], left % ring
        if left <= agenda.all_due_until[0]:
            states = agenda.everyone[:reachable]
        if sweep.mode == _BEST:
            changes = made.changes[num_changes:]
            num_changes += back_up_best(
                graph, inputs, now, states, sweep.slack, sweep.returns, made.opening, changes
            )
        elif sweep.mode == _MEAN:
            back_up_mean(graph, inputs, now, states)
        else:
            back_up_exactly(graph, inputs, now, states)
        made.first_change[left + 1] = num_changes
        _spread_changes(agenda, inputs.values, states, left, reachable)
        cost = 1 if len(states) == reachable else _COST_WHEN_SCATTERED
        work += _COST_OF_A_TIME_STEP + cost * len(states) * outcomes_per_state
    return left, work


def _run(
    policies: PolicySet, graph: Graph, pay: RewardArrays, mode: int, budget: Budget
) -> tuple[np.ndarray, float, OptimalActions]:
    """Return the values [state, VALUE or SIZE] at time 0, their slack, and the best choices."""
    space, given = policies
    horizon, num_states = given.horizon, space.num_states
    lag = np.minimum(graph.duration, horizon).astype(np.uint32)
    ring = int(lag.max()) + 1
    if ring * num_states > _MOST_VALUES:
        raise Undecided(
            "the number of states times the longest step's duration is over the limit of "
            f"{_MOST_VALUES:,}; measure durations in a larger unit"
        )
    all_due_until = max(ring, len(pay.values))
    num_within = np.cumsum(np.bincount(space.depth))
    certain = num_within[np.clip(horizon - np.arange(1, all_due_until + 1), 0, len(num_within) - 1)]
    budget.require(certain.sum() / num_states * space.num_outcomes)

    # Numba tests every signed index for being negative, which would be much of the time.
    unsigned = ("first_choice", "first_outcome", "kind")
    graph = graph._replace(**{name: getattr(graph, name).view(np.uint32) for name in unsigned})
    values = np.zeros((ring, num_states + 1, 2))
    agenda = _Agenda(
        everyone=np.arange(num_states, dtype=np.uint32),
        num_within=num_within,
        all_due_until=np.array([all_due_until]),
        due=np.zeros(num_states, np.uint32),
        num_due=np.zeros(1, np.int64),
        due_until=np.zeros(num_states, np.int32),
        changed=np.zeros(num_states, np.int32),
        owner=space.owner,
        first_predecessor=space.predecessors.indptr.astype(np.int32, copy=False),
        predecessors=space.predecessors.indices.astype(np.int32, copy=False),
    )
    room = min(space.num_choices * horizon, _MOST_CHANGES) + space.num_choices
    made = OptimalActions.constant(given.closing, horizon)._replace(
        opening=given.closing.copy(), changes=np.empty(room, np.int32)
    )
    inputs = BackupInputs(np.zeros((len(lag), 3)), lag, values, given.closing.copy())
    returns = np.zeros((int(np.diff(graph.first_choice).max()), 2))
    sweep = _Sweep(mode, ROUNDING * (horizon + 8), pay, inputs, agenda, returns, given, made)

    left, spent = 0, 0.0
    while left < horizon:
        before, (left, work) = left, _advance(graph, sweep, left)
        if not work:
            raise Undecided(
                "the best action changes too often over an episode for the solver to store; "
                "lower --max-steps"
            )
        budget.spend(work)
        spent += work
        if spent > budget.limit / 8:  # by now, values that were going to settle mostly have
            budget.require(work / (left - before) * (horizon - left))
    made = made._replace(changes=made.changes[: made.first_change[-1]].copy())
    return values[horizon % ring], sweep.slack, made


def best_within(given: PolicySet, table: RewardTable, budget: Budget) -> Solution:
    space = given.space
    values, slack, actions = _run(given, space.graph, table.pay, _BEST, budget)
    value = space.at_start(values[:, VALUE]) + table.offset
    error = slack * (space.at_start(values[:, SIZE]) + abs(table.offset))
    start_values = values[space.starts, VALUE] + table.offset
    start_errors = slack * (values[space.starts, SIZE] + abs(table.offset))
    return Solution(value, error, PolicySet(space, actions), start_values, start_errors)


def mean_within(given: PolicySet, table: RewardTable, budget: Budget) -> float:
    """Evaluate the policy that takes each allowed action equally often.

    The allowed actions must not vary with the time.
    """
    space = given.space
    copies = space.graph.copies * given.actions.opening.astype(float)
    chances = copies / space.over_choices(np.add, copies)[space.owner]
    graph = space.graph._replace(probability=space.graph.probability * space.spread(chances))
    values, _, _ = _run(given, graph, table.pay, _MEAN, budget)
    return space.at_start(values[:, VALUE]) + table.offset


def all_equal_within(given: PolicySet, table: RewardTable, budget: Budget) -> bool:
    """Tell whether all these policies earn exactly the same."""
    space = given.space
    graph = space.graph._replace(probability=exact_probabilities(space).astype(float))
    values, _, _ = _run(given, graph, table.exact(), _EXACT, budget)
    return bool((values[space.starts, VALUE] != UNEQUAL).all())
