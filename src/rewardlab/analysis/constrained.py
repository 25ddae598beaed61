"""Finds the most intent that a policy can get while it keeps every constraint.

A constraint at the least that any policy can get only rules out some choices. For the others the
best policy may have to draw lots among a few plain ones. A linear program mixes those found so far,
and its prices say what the next should maximise (Dantzig and Wolfe, 1960).
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy

from rewardlab.analysis.budget import SECOND, Budget
from rewardlab.analysis.mdp.product import ProductMDP
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, RewardTable
from rewardlab.analysis.solvers.finite_horizon import Solution, best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.core.errors import Undecided, at
from rewardlab.rewards.constraints import Constraint

_MOST_ROUNDS = 300
_PRECISION = 1e-9  # of the linear program, as a share of the sizes in it
_COST_OF_A_PROGRAM = SECOND / 300


class Cost(NamedTuple):
    """A constraint on one level, turned so that the table's sum must be at most `limit`."""

    constraint: Constraint
    table: RewardTable
    limit: float

    def is_over(self, value: float, error: float) -> bool:
        return value - error > self.limit + 1e-12 * abs(self.limit)


class Feasible(NamedTuple):
    allowed: PolicySet  # every policy that keeps the constraints is among these
    best: Solution  # if it is a mixture, its policies are the one that it takes most often
    is_mixed: bool
    # Whether a constraint has a price. Each start's value is then its Lagrangian, since the best
    # policy trades cost between the starts.
    is_priced: bool


class _Column(NamedTuple):
    policies: PolicySet
    sums: np.ndarray  # the intent, and then each cost
    errors: np.ndarray
    start_sums: np.ndarray  # [as `sums`, start]


def costs_of(mdp: ProductMDP, constraints: Sequence[Constraint]) -> list[Cost]:
    costs = []
    for each in constraints:
        with at(f"constraint {each.text!r}"):
            table = mdp.reward_table(each.formula, OVER_AN_EPISODE)
        sign, limit = each.bound
        costs.append(Cost(each, table if sign > 0 else -table, sign * limit))
    return costs


def best_feasible(
    allowed: PolicySet, intent: RewardTable, costs: Sequence[Cost], budget: Budget
) -> Feasible | None:
    """Maximise the intent under the constraints. Return None if no policy keeps them all."""
    loose = []
    for cost in costs:
        negated, error, cheapest, *_ = best_within(allowed, -cost.table, budget)
        if cost.is_over(-negated, error):
            return None
        if -negated + error >= cost.limit:
            allowed = cheapest
        else:
            loose.append(cost)
    best = best_within(allowed, intent, budget)
    # A constraint that every best policy keeps must not choose among them.
    at_risk = [c for c in loose if c.is_over(*best_within(best.policies, c.table, budget)[:2])]
    safest = _column(best.policies, intent, at_risk, budget)
    if not any(map(Cost.is_over, at_risk, safest.sums[1:], safest.errors[1:])):
        return Feasible(allowed, best._replace(policies=safest.policies), False, False)
    return _mixture(allowed, intent, loose, _column(best.policies, intent, loose, budget), budget)


def _column(
    policies: PolicySet, intent: RewardTable, costs: Sequence[Cost], budget: Budget
) -> _Column:
    """Make a column of the linear program: policies with equal sums of intent and of each cost."""
    solutions = [best_within(policies, intent, budget)]
    for cost in costs:
        solutions.append(-best_within(solutions[-1].policies, -cost.table, budget))
    sums, errors, narrowed, start_sums, _ = zip(*solutions, strict=True)
    return _Column(narrowed[-1], np.array(sums), np.array(errors), np.array(start_sums))


def _mixture(
    allowed: PolicySet, intent: RewardTable, costs: Sequence[Cost], first: _Column, budget: Budget
) -> Feasible | None:
    tables, limits = [intent, *(each.table for each in costs)], [each.limit for each in costs]
    columns = [first] + [
        _column(best_within(allowed, -cost.table, budget).policies, intent, costs, budget)
        for cost in costs
    ]
    # Each row is measured from the first column, as a share of its range, so units cannot matter.
    sizes = np.ptp([each.sums for each in columns], axis=0)
    sizes[sizes == 0] = [
        float(each.pay.sizes.max()) or 1.0 for each in np.array(tables)[sizes == 0]
    ]
    bounds = (limits - first.sums[1:]) / sizes[1:]
    overshoot = None  # the bounds may be passed by this much, once a mixture is known that does so
    for _ in range(_MOST_ROUNDS):
        budget.spend(_COST_OF_A_PROGRAM)
        rows = np.array([(each.sums - first.sums) / sizes for each in columns]).T
        shares, prices, value = _mix(rows, bounds, overshoot)
        if overshoot is None and -value <= _PRECISION:
            overshoot = max(-value, 0.0)
            continue
        priced = _weighted_sum(tables, prices / sizes)
        column = _column(best_within(allowed, priced, budget).policies, intent, costs, budget)
        if prices @ ((column.sums - first.sums) / sizes) > (prices @ rows).max() + _PRECISION:
            columns.append(column)
        elif overshoot is None:
            return None
        else:
            error = _PRECISION * sizes[0] + max(each.errors[0] for each in columns)
            excesses = column.start_sums - np.append(0.0, limits)[:, None]
            lagrangians = sizes[0] * (prices / sizes) @ excesses
            best = Solution(
                value=float(first.sums[0] + value * sizes[0]),
                error=float(error),
                policies=columns[shares.argmax()].policies,
                start_values=lagrangians,
                start_errors=np.full(len(lagrangians), error),
            )
            return Feasible(allowed, best, bool(shares.max() < 1 - _PRECISION), True)
    raise Undecided(
        "the solver did not find the best mixture of policies that keeps the constraints; audit "
        "with fewer constraints"
    )


def _mix(
    rows: np.ndarray, bounds: np.ndarray, overshoot: float | None
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each column's share, each row's price, and the value.

    With no `overshoot` yet, it maximises minus the amount by which the bounds are passed.
    """
    count, wants_intent = rows.shape[1], overshoot is not None
    found = scipy.optimize.linprog(
        np.append(-rows[0] * wants_intent, not wants_intent),
        A_ub=np.column_stack([rows[1:], -np.ones(len(bounds))]),
        b_ub=bounds,
        A_eq=[[1] * count + [0]],
        b_eq=[1],
        bounds=[(0, None)] * count + [(0, overshoot)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not found.success:
        raise Undecided(
            "rounding error hides whether the constraints can be kept; loosen a bound a little"
        )
    return found.x[:count], np.append(float(wants_intent), found.ineqlin.marginals), -found.fun


def _weighted_sum(tables: Sequence[RewardTable], weights: np.ndarray) -> RewardTable:
    duration, is_timed = tables[0].duration, any(each.timed for each in tables)
    count = max(int(duration.max()) + 1, *(len(each.pay.values) for each in tables))
    left = np.arange(1, count + 1) if is_timed else np.array([np.inf])
    parts = []
    for table, weight in zip(tables, weights.tolist(), strict=True):
        values = table.pay.values[np.minimum(left, len(table.pay.values)).astype(int) - 1]
        parts.append((Fraction(weight), values * (table.timed | (duration <= left[:, None]))))
    return RewardTable(parts, 0.0, 1.0, duration, is_timed)
