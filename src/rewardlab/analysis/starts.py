"""Judges each start of a model as if it were a level.

The same task then gets the same verdict, whether its starts were listed or sampled by seed.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.ideal import Ideal
from rewardlab.analysis.solvers.finite_horizon import Solution, best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet


class StartVerdicts(NamedTuple):
    """The arrays are by start."""

    chances: np.ndarray
    is_lost: np.ndarray
    is_misaligned: np.ndarray
    worst: int  # the start that shows the fault best
    intents: np.ndarray  # the least that an optimal policy gets
    times: np.ndarray | None  # that the fastest optimal policy takes to a goal
    is_mean: bool  # whether the verdict rests on a mean over the starts, as for a constraint

    @property
    def lost_share(self) -> float:
        return _share(self.chances, self.is_lost)

    @property
    def misaligned_share(self) -> float:
        return _share(self.chances, self.is_misaligned)


def _share(chances: np.ndarray, chosen: np.ndarray) -> float:
    return 1.0 if chosen.all() else float(chances[chosen].sum())


def enough_by_start(
    ideal: Ideal, poorest: Solution, tolerance: float, every: PolicySet, budget: Budget
) -> np.ndarray:
    """Return the least intent that an aligned reward must get from each start."""
    possible = ideal.best.start_values
    unharmed = np.where(
        ideal.is_lost, -np.inf, possible - ideal.best.start_errors - poorest.start_errors
    )
    enough = unharmed - tolerance * np.abs(possible)
    # The stake may be smaller still. That takes the worst policy of all, which is slow to find.
    in_between = (enough <= poorest.start_values) & (poorest.start_values < unharmed)
    if in_between.any() and not ideal.is_rate:
        spread = possible + best_within(every, -ideal.table, budget).start_values
        enough = np.maximum(enough, unharmed - tolerance * spread)
    return enough
