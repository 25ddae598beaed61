"""An episode that shows what a policy does, replayed in the simulator and paid by the formula."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.judge import Judgement
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, RewardTable
from rewardlab.analysis.result_parts import Payment, Witness
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.rewards.formula import Formula
from rewardlab.tasks.model import END

_MOST_SAMPLES = 40
_MOST_SAMPLED_STEPS = 20_000
_LONGEST_PERIOD = 24
_MOST_PHRASES = 14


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


def _walk(policies: PolicySet, rng: np.random.Generator) -> Walk:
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
    walks = [_walk(policies, rng)]
    while (
        space.has_chance
        and len(walks) < _MOST_SAMPLES
        and sum(len(walk.states) for walk in walks) < _MOST_SAMPLED_STEPS
    ):
        walks.append(_walk(policies, rng))

    def remoteness(walk: Walk) -> tuple[bool, float]:
        excess = (walk.paid(intent).sum() + intent.offset - mean) * (1 if below else -1)
        return excess > 1e-9 * abs(mean), abs(excess)

    return min(walks, key=remoteness)


def witness_of(walk: Walk, judgement: Judgement, intent: Formula) -> Witness:
    task, context = judgement.mdp.task, judgement.objective.context
    batch, scenes = judgement.mdp.model.replay(walk.start, walk.actions, walk.branches)
    duration = batch.duration[0]
    discount = context.gamma ** (np.cumsum(duration) - duration).astype(float)
    terms = judgement.formula.terms
    paid = np.array([term(batch, context, term.initial_state(1))[0][0] for term in terms])
    rewards = paid.sum(axis=0)
    wanted = float(intent(batch, OVER_AN_EPISODE.context, intent.initial_state(1))[0].sum())
    if "success" in task.facts:
        won = batch.facts["success"][0, -1] != 0
    else:
        won = walk.paid(judgement.ideal.goal)[-1] > 0
    return Witness(
        actions=walk.actions.tolist(),
        summary=in_words(walk.actions, task.action_names),
        ending="timeout" if batch.timeout[0, -1] else "success" if won else "terminated",
        time=int(duration.sum()),
        intent=wanted,
        discounted=rewards @ discount,
        undiscounted=rewards.sum(),
        terms=[
            Payment(term=term.name, discounted=row @ discount, undiscounted=row.sum())
            for term, row in zip(terms, paid, strict=True)
        ],
        frames=list(zip(scenes, [0.0, *rewards[: len(scenes)].tolist()], strict=False)),
    )


def in_words(actions: np.ndarray, names: Sequence[str]) -> str:
    """Summarise a sequence of actions, as in `left, forward x3, (drop, pickup) x120`."""
    phrases: list[str] = []
    while len(actions) and len(phrases) < _MOST_PHRASES:
        period, laps = 1, 1
        for length in range(1, min(_LONGEST_PERIOD, len(actions) // 2) + 1):
            repeats = np.append(actions[length:] == actions[:-length], False).argmin() // length + 1
            if repeats > 1 and repeats * length > laps * period:
                period, laps = length, int(repeats)
        phrase = f"({in_words(actions[:period], names)})" if period > 1 else names[actions[0]]
        phrases.append(f"{phrase} x{laps}" if laps > 1 else phrase)
        actions = actions[period * laps :]
    return ", ".join(phrases) + (f", and {len(actions):,} more" if len(actions) else "")
