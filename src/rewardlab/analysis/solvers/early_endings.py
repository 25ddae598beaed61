"""Rules out the choices that no optimal policy takes, where a reward reads the clock.

Such a reward changes every value at every moment, so backward induction visits each transition once
for each step of the time limit. Yet good episodes are often far shorter than that. So only the
first steps are solved, and an episode that outlasts them is paid more than it could really get. If
no optimal policy takes that offer, none goes on so long in the real task either.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.mdp.reward_table import RewardTable
from rewardlab.analysis.mdp.state_space import StateSpace, index_ranges
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.tasks.model import END

FIRST_HORIZON = 32
LEAST_SAVING = 8  # the time limit over the longest horizon that is tried
_ABOVE_ROUNDING = 1e-9


def choices_in_play(
    space: StateSpace, table: RewardTable, max_steps: int, budget: Budget
) -> np.ndarray | None:
    """Mark every choice that an optimal policy can take, or return None if episodes go on long."""
    if len(table.pay.values) < max_steps or (table.duration != 1).any():
        return None
    goes_on = np.zeros(len(table.duration), bool)
    goes_on[space.graph.kind[space.graph.target != END]] = True
    horizon = FIRST_HORIZON
    while LEAST_SAVING * horizon <= max_steps:
        opening = _with_an_offer(table, goes_on, horizon)
        best = best_within(PolicySet.every(space, horizon), opening, budget)
        taken, last_kinds = _follow(best.policies)
        if not goes_on[last_kinds].any():
            return taken
        horizon *= 2
    return None


def first_steps(table: RewardTable, horizon: int) -> RewardTable:
    """Return the rewards of an episode's first steps, which must last 1 each."""
    return replace(table, parts=[(weight, part[-horizon:]) for weight, part in table.parts])


def _with_an_offer(table: RewardTable, goes_on: np.ndarray, horizon: int) -> RewardTable:
    """Return the rewards of the first steps, with a bound on all the rest added to the last."""
    pay = table.pay
    ceilings = pay.values[:-horizon] + _ABOVE_ROUNDING * pay.sizes[:-horizon]
    endings, others = (ceilings.max(axis=1, where=own, initial=0) for own in (~goes_on, goes_on))
    rest = 0.0
    for ending, other in zip(endings.tolist(), others.tolist(), strict=True):
        rest = max(ending, other + table.gamma * rest)
    offer = np.zeros((horizon, len(goes_on)))
    offer[0] = table.gamma * rest * goes_on
    return replace(table, parts=[*first_steps(table, horizon).parts, (Fraction(1), offer)])


def _follow(policies: PolicySet) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the choices that these policies reach, and the kinds of the last step."""
    space, graph = policies.space, policies.space.graph
    states, taken = space.starts, np.zeros(space.num_choices, bool)
    for allowed in policies.actions.forwards():
        choices = index_ranges(graph.first_choice, states)
        choices = choices[allowed[choices]]
        taken[choices] = True
        outcomes = index_ranges(graph.first_outcome, choices)
        states = np.setdiff1d(graph.target[outcomes], END)
    return taken, graph.kind[outcomes]
