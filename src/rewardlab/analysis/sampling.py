"""Tells what a sample of levels can show about a mean over all levels."""

from collections.abc import Sequence

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.constrained import Cost, best_feasible
from rewardlab.analysis.explain.wording import counted, figure
from rewardlab.analysis.ideal import Ideal
from rewardlab.analysis.options import MAX_LEVELS
from rewardlab.analysis.solvers.finite_horizon import Solution, best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.core.intervals import wilson_interval

# Standard errors, for 99.9%. It is that high because the audit looks again as its sample grows.
_Z = 3.3
_FEW = 10  # levels; the values of fewer say little about the range of all


def sample_interval(values: np.ndarray, counts: Sequence[int]) -> tuple[float, float]:
    """Return a confidence interval for the mean of values that were seen `counts` times each.

    It is Wilson's interval over the values' range, with Korn and Graubard's effective sample size.
    Unlike the normal interval, it holds for a cost that few levels have.
    """
    size, low, high = float(sum(counts)), float(values.min()), float(values.max())
    if is_small := size < _FEW:
        low, high = min(low, 0.0), max(high, 0.0)
    if low == high:
        return low, high
    scaled = (values - low) / (high - low)
    mean = float(np.average(scaled, weights=counts))
    if not is_small:
        size *= mean * (1 - mean) / float(np.average((scaled - mean) ** 2, weights=counts))
    lower, upper = wilson_interval(mean, size, _Z)
    return low + lower * (high - low), low + upper * (high - low)


def is_surely_over(cost: Cost, sums: Solution, counts: Sequence[int]) -> bool:
    return cost.is_over(sample_interval(sums.start_values, counts)[0], sums.error)


def is_surely_kept(cost: Cost, sums: Solution, counts: Sequence[int]) -> bool:
    highest = min(sample_interval(sums.start_values, counts)[1], sums.start_values.max())
    return not cost.is_over(highest, sums.start_errors.max())


def is_ideal_sure(ideal: Ideal, every: PolicySet, counts: Sequence[int], budget: Budget) -> bool:
    """Tell whether the sample proves that the constraints are infeasible, or that none binds."""

    def least(policies: PolicySet, cost: Cost) -> Solution:
        return -best_within(policies, -cost.table, budget)

    if ideal.is_feasible:
        return not ideal.is_priced and all(
            is_surely_kept(cost, least(ideal.best.policies, cost), counts) for cost in ideal.costs
        )
    loosened = []
    for cost in ideal.costs:
        cheapest, dearest = least(every, cost), best_within(every, cost.table, budget)
        if is_surely_over(cost, cheapest, counts):
            return True
        margins = (
            sums.value - sample_interval(sums.start_values, counts)[0]
            for sums in (cheapest, dearest)
        )
        loosened.append(cost._replace(limit=cost.limit + max(margins)))
    return best_feasible(every, ideal.table, loosened, budget) is None


def too_few_levels(question: str, counts: Sequence[int]) -> str:
    size = sum(counts)
    more = "sample more with --levels, or " if size < MAX_LEVELS else ""
    return (
        f"a sample of {counted(size, 'level')} is too small to tell whether {question}; {more}"
        "move the bound"
    )


def doubt_about_cost(cost: Cost, sums: Solution, counts: Sequence[int]) -> str:
    sign, interval = cost.constraint.bound.sign, sample_interval(sums.start_values, counts)
    low, high = (figure(end, 3) for end in sorted(sign * end for end in interval))
    return too_few_levels(
        f"the best policy keeps {cost.constraint.text}, as its mean may be from {low} to {high}",
        counts,
    )
