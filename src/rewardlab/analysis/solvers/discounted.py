"""Finds the discounted optimum with no deadline, by policy iteration.

Beside each value goes a bound on its error, which grows only with the sizes of what was summed to
get it. So ties are judged on each state's own scale.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.mdp.reward_table import ROUNDING, UNDERFLOW, RewardArrays, RewardTable
from rewardlab.analysis.mdp.state_space import StateSpace
from rewardlab.analysis.solvers.stationary import (
    MOST_IMPROVEMENTS,
    ChoiceOutcomes,
    StationarySolution,
    all_equal,
    exact_pay,
    near_best,
)
from rewardlab.core.errors import Undecided
from rewardlab.core.kernels import inlined, kernel
from rewardlab.tasks.model import END, Graph

_PASSES = 16
_TIE_MARGIN = 4  # what improvement may leave open must count as a tie


@inlined
def _backup(
    graph: Graph, pay: RewardArrays, values: np.ndarray, errors: np.ndarray, choice: int
) -> tuple[float, float]:
    value = error = 0.0
    for outcome in range(graph.first_outcome[choice], graph.first_outcome[choice + 1]):
        kind, target = graph.kind[outcome], graph.target[outcome]
        paid, doubt = pay.values[0, kind], ROUNDING * pay.sizes[0, kind]
        if target != END:
            paid += pay.discount[kind] * values[target]
            doubt += pay.discount[kind] * (errors[target] + ROUNDING * abs(values[target]))
        value += graph.probability[outcome] * paid
        error += graph.probability[outcome] * doubt
    return value, error


@kernel
def _improve(
    graph: Graph, pay: RewardArrays, values: np.ndarray, errors: np.ndarray, policy: np.ndarray
) -> int:
    """Switch to surely better choices. Returns how many passes found one.

    Values are updated in place, far states first, so one pass takes news all the way to the start.
    """
    for count in range(_PASSES):
        switched = False
        for index in range(len(policy)):
            state = index if count % 2 else len(policy) - 1 - index
            value, error = _backup(graph, pay, values, errors, policy[state])
            for choice in range(graph.first_choice[state], graph.first_choice[state + 1]):
                if choice == policy[state]:
                    continue
                other, other_error = _backup(graph, pay, values, errors, choice)
                if other - other_error > value + error + UNDERFLOW:
                    policy[state], value, error, switched = choice, other, other_error, True
            values[state], errors[state] = value, error
        if not switched:
            return count
    return _PASSES


def solve_discounted(space: StateSpace, table: RewardTable, budget: Budget) -> StationarySolution:
    graph, pay, steps = space.graph, table.pay, ChoiceOutcomes.of(space, budget)
    policy = graph.first_choice[:-1].copy()
    _improve(graph, pay, np.zeros(len(policy)), np.zeros(len(policy)), policy)
    for _ in range(MOST_IMPROVEMENTS):
        own = steps.only(policy)
        discount = pay.discount[own.kind]
        total = own.summing(discount)
        paid = own.expected(pay.values[0, own.kind])
        values, sizes = total(paid), total(own.expected(pay.sizes[0, own.kind]))
        residual = paid + own.expected(discount * own.ahead(values)) - values
        errors = np.abs(total(ROUNDING * np.abs(sizes) + np.abs(residual)))
        passes = _improve(graph, pay, values.copy(), errors.copy(), policy)
        budget.spend((2 * passes + 8) * space.num_outcomes)
        if not passes:
            break
    else:
        raise Undecided(
            "policy iteration did not converge; try `--time-limit deadline`, which uses another "
            "solver"
        )

    # Had the cap not been there, no value would be off by more than the largest step in value
    # just under it, summed over all time. Only policies that get there can lose by it.
    twins = np.flatnonzero(graph.probability == 0)
    rise = (values[graph.target[twins]] - values[graph.target[twins - 1]]) / (1 - table.gamma)
    cap_errors = np.full(len(values), rise.max(initial=0))
    if rise.min(initial=0) < 0:
        at_cap = np.isin(np.arange(len(values)), space.source[twins])
        cap_errors -= rise.min() * np.abs(total(at_cap.astype(float)))
    errors = _TIE_MARGIN * errors + cap_errors

    discount = pay.discount[graph.kind]
    returns = steps.expected(pay.values[0, graph.kind] + discount * steps.ahead(values))
    doubts = discount * steps.ahead(errors + _TIE_MARGIN * ROUNDING * np.abs(values))
    doubts = steps.expected(doubts + _TIE_MARGIN * ROUNDING * pay.sizes[0, graph.kind])
    allowed = near_best(space, returns, doubts, np.ones(space.num_choices, bool))
    return StationarySolution(
        value=space.at_start(values) + table.offset,
        error=space.at_start(errors) + ROUNDING * abs(table.offset),
        allowed=allowed,
        ties_are_exact=lambda: (
            not cap_errors[space.starts].any() and _ties_are_exact(space, table, allowed, budget)
        ),
    )


def _ties_are_exact(
    space: StateSpace, table: RewardTable, allowed: np.ndarray, budget: Budget
) -> bool:
    space = space.cut_to(allowed)
    # Where nothing more can be paid, everything ties. That is often most of the task.
    pays = table.pay.sizes[0, space.graph.kind] != 0
    if not pays.any():
        return True
    steps_to_pay = csgraph.dijkstra(
        space.predecessors.T, indices=np.unique(space.source[pays]), unweighted=True, min_only=True
    )
    matters = np.append(np.isfinite(steps_to_pay), False)
    target = np.where(matters[space.graph.target], space.graph.target, END).astype(np.int32)
    shortened = replace(space, graph=space.graph._replace(target=target))
    space = shortened.cut_to(np.ones(space.num_choices, bool))

    paid, discount = exact_pay(table)
    steps = ChoiceOutcomes.exactly(space, budget)
    own = steps.only(space.graph.first_choice[:-1])
    values = own.summing(discount[own.kind])(own.expected(paid[own.kind]))
    returns = steps.expected(paid[steps.kind] + discount[steps.kind] * steps.ahead(values))
    return all_equal(space, returns, np.ones(space.num_choices, bool))
