"""Samples episodes of a set of policies from the model, and picks a typical one."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.reward_table import RewardTable
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.tasks.model import END

_MOST_SAMPLES = 40
_MOST_SAMPLED_STEPS = 20_000


class Walk(NamedTuple):
    """One episode through a space. The arrays are by step."""

    start: int
    states: np.ndarray
    actions: np.ndarray
    branches: np.ndarray
    kinds: np.ndarray
    time_left: np.ndarray

    def paid(self, table: RewardTable) -> np.ndarray:
        """Return each step's reward, without potentials."""
        pay = table.pay
        values = pay.values[np.minimum(self.time_left, len(pay.values)) - 1, self.kinds]
        return values * (pay.timed | (table.duration[self.kinds] <= self.time_left))


def sample_walk(policies: PolicySet, rng: np.random.Generator) -> Walk:
    """Sample an episode. Among equal actions the last is taken, which on a grid does nothing."""
    space, actions = policies
    graph, moments = space.graph, actions.forwards()
    start = int(rng.choice(len(space.starts), p=space.start_chances / space.start_chances.sum()))
    state, left, duration, steps = int(space.starts[start]), actions.horizon, 1, []
    while state != END and left > 0:
        allowed = next(islice(moments, duration - 1, None))
        first, last = graph.first_choice[state : state + 2]
        choice = first + np.where(allowed[first:last], graph.action[first:last] + 1.0, 0).argmax()
        outcome, end = graph.first_outcome[choice : choice + 2]
        if end - outcome > 1:
            cumulative = graph.probability[outcome:end].cumsum()
            outcome += cumulative.searchsorted(rng.random() * cumulative[-1], "right")
        steps.append(
            (state, graph.action[choice], graph.branch[outcome], graph.kind[outcome], left)
        )
        duration = int(graph.duration[graph.kind[outcome]])
        state, left = int(graph.target[outcome]), left - duration
    return Walk(start, *np.array(steps, np.int64).T)


def typical_walk(policies: PolicySet, intent: RewardTable, mean: float, below: bool) -> Walk:
    """Sample episodes, and return the one whose intent is nearest to `mean` on the given side."""
    rng, space = np.random.default_rng(0), policies.space
    walks = [sample_walk(policies, rng)]
    while (
        space.has_chance
        and len(walks) < _MOST_SAMPLES
        and sum(len(walk.states) for walk in walks) < _MOST_SAMPLED_STEPS
    ):
        walks.append(sample_walk(policies, rng))

    def remoteness(walk: Walk) -> tuple[bool, float]:
        excess = (walk.paid(intent).sum() + intent.offset - mean) * (1 if below else -1)
        return excess > 1e-9 * abs(mean), abs(excess)

    return min(walks, key=remoteness)
