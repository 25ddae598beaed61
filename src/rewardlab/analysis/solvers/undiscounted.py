"""Finds the optimum with no discount and no deadline: the gain, and the total reward.

As gamma = exp(-rho) nears 1, a policy's value is gain / rho + bias + rho * y + ... (Puterman,
Markov Decision Processes, chapter 10). Policy iteration on these three terms, in that order, finds
the best gain and then the best bias, however many separate loops the task has. Where the gain is 0
the bias is the total reward.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.mdp.residues import as_objects
from rewardlab.analysis.mdp.reward_table import RewardTable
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
from rewardlab.tasks.model import END

_SLACK = 1e-12
_COST_PER_OUTCOME = 150
GAIN, BIAS, NUM_TERMS = 0, 1, 3


def _anchors(own: ChoiceOutcomes, size: int) -> np.ndarray:
    """Mark one state of each set that the policy never leaves."""
    goes_on = own.target != END
    ends = (own.source[goes_on], own.target[goes_on])
    links = sparse.csr_array((np.ones(len(ends[0]), bool), ends), (size, size))
    _, group = csgraph.connected_components(links, connection="strong")
    leaves = np.append(group, -1)[own.target] != group[own.source]
    groups, first = np.unique(group, return_index=True)
    return np.isin(np.arange(size), first[~np.isin(groups, group[own.source[leaves]])])


def _carried(
    steps: ChoiceOutcomes, terms: Sequence[np.ndarray], time: np.ndarray, first: int
) -> np.ndarray:
    """Return a coefficient of E[exp(rho * time) * value(next state)]. `terms` end with its last."""
    total = steps.ahead(terms[0]) * 0
    for power, term in enumerate(reversed(terms), first):
        product = steps.ahead(term)
        for _ in range(power):
            product = product * time[steps.kind]
        total = total + (product / math.factorial(power) if power > 1 else product)
    return steps.expected(total)


def _series(
    steps: ChoiceOutcomes, policy: np.ndarray, pay: np.ndarray, duration: np.ndarray, sign: int
) -> list[np.ndarray]:
    """Return the three terms [choice] of taking a choice and then following the policy.

    `sign` is -1. With +1 and the sizes of the pay, the results bound everything that was summed.
    """
    own = steps.only(policy)
    is_anchor = _anchors(own, len(policy))
    arrives = np.append(is_anchor, False)[own.target]
    until_anchor = own.summing(1 - arrives.astype(int))
    lap_time = until_anchor(own.expected(duration[own.kind]))
    time = duration * sign

    def split(income: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the long-run rate of an income, and its sum beyond that rate up to an anchor."""
        rate = income * 0
        rate[is_anchor] = until_anchor(income)[is_anchor] / lap_time[is_anchor]
        rate = until_anchor(own.expected(own.ahead(rate)))
        return rate, until_anchor(income + own.expected(time[own.kind] * own.ahead(rate)))

    gain, excess = split(own.expected(pay[own.kind]))
    terms = [gain]
    while len(terms) < NUM_TERMS:
        # Each term is known up to a constant in each loop, which the next one fixes.
        constant, next_excess = split(_carried(own, [*terms, excess], time, first=1))
        terms.append(excess + constant)
        excess = next_excess
    series = [_carried(steps, terms[: order + 1], time, first=0) for order in range(NUM_TERMS)]
    series[BIAS] = series[BIAS] + steps.expected(pay[steps.kind])
    return series


def solve_undiscounted(
    space: StateSpace, table: RewardTable, average: bool, policy: np.ndarray, budget: Budget
) -> StationarySolution:
    """Run policy iteration, starting from `policy`."""
    steps, pay, duration = ChoiceOutcomes.of(space, budget), table.pay, table.duration.astype(float)
    for _ in range(MOST_IMPROVEMENTS):
        budget.spend(_COST_PER_OUTCOME * (space.num_outcomes + 10_000))
        series = _series(steps, policy, pay.values[0], duration, -1)
        errors = [
            _SLACK * np.abs(each) for each in _series(steps, policy, pay.sizes[0], duration, 1)
        ]
        best = [np.ones(space.num_choices, bool)]
        for values, error in zip(series, errors, strict=True):
            best.append(near_best(space, values, error, best[-1]))
        if best[-1][policy].all():
            break
        policy = np.where(best[-1][policy], policy, space.first_of(best[-1]))
    else:
        raise Undecided(
            "policy iteration did not converge; try `--criterion discounted` with gamma below 1"
        )
    _, keeps_gain, conserving, _ = best
    gain, gain_error = series[GAIN], errors[GAIN]

    def solution(term: int, allowed: np.ndarray, caveat: str | None = None) -> StationarySolution:
        value, error = (space.at_start(each[term][policy]) for each in (series, errors))

        def ties_are_exact() -> bool:
            return _ties_are_exact(space, table, allowed, conserving, policy, budget)

        return StationarySolution(value, error, allowed, ties_are_exact, caveat)

    if average:
        # Reward per step is blind to a decision that can be taken only once.
        allowed = conserving | keeps_gain & ~space.repeatable(keeps_gain)
        routines = space.repeatable(conserving)
        missed = routines[space.cut_to(keeps_gain).origin].sum() - (
            routines[space.cut_to(allowed).origin].sum()
        )
        caveat = (
            "reward per step cannot choose between two loops that pay the same, as it ignores "
            "the detour to one of them; try `--criterion discounted`"
        )
        return solution(GAIN, allowed, caveat if missed else None)
    earns, loses = gain > gain_error, gain < -gain_error
    taken = space.cut_to(np.isin(np.arange(space.num_choices), policy)).origin
    if not (earns | loses)[taken].any():
        return solution(BIAS, conserving)
    if loses[policy][space.starts].any():
        return StationarySolution(-math.inf, 0.0, np.ones(space.num_choices, bool), lambda: True)
    # Any policy that can still get to a paying loop has as endless a return as the best.
    allowed = np.where(earns[policy][space.owner], earns, conserving)
    return StationarySolution(math.inf, 0.0, allowed, lambda: True)


def _ties_are_exact(
    whole: StateSpace,
    table: RewardTable,
    allowed: np.ndarray,
    conserving: np.ndarray,
    policy: np.ndarray,
    budget: Budget,
) -> bool:
    space = whole.cut_to(allowed)
    policy = np.flatnonzero(np.isin(space.origin, policy))
    budget.spend(20_000 * space.num_outcomes)
    paid, _ = exact_pay(table)
    series = _series(
        ChoiceOutcomes.exactly(space, budget), policy, paid, as_objects(table.duration), -1
    )
    return all_equal(space, series[GAIN], allowed[space.origin]) and all_equal(
        space, series[BIAS], conserving[space.origin]
    )
