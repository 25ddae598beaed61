"""Turns a trajectory into a witness: an episode with what the reward and the intent paid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rewardlab.analysis.mdp.product import split_potentials
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, Objective
from rewardlab.analysis.result_parts import Ending, Payment, Witness
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.term import Term
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.model import Scene
from rewardlab.tasks.task import Task, endings_of

_LONGEST_PERIOD = 24
_MOST_PHRASES = 14


@dataclass(frozen=True)
class Trajectory:
    """One episode of a task, from a solver or from any policy. The arrays are by step."""

    task: Task
    batch: Batch  # of one environment
    actions: np.ndarray
    states: np.ndarray  # numbers that are equal where the state before the step is
    reaches_goal: bool = False  # which counts on a task that lacks the fact `success`
    scenes: Sequence[Scene] = ()

    @property
    def times(self) -> np.ndarray:
        """The time gone before each step."""
        return np.cumsum(self.batch.duration[0]) - self.batch.duration[0]

    @property
    def has_terminated(self) -> bool:
        return bool(self.batch.terminated[0, -1])

    @property
    def is_truncated(self) -> bool:
        """Whether the environment has reported `truncated` before the time limit."""
        duration = self.batch.duration[0]
        is_early = duration[-1] > 0 and duration.sum() < self.task.max_steps
        return bool(self.batch.timeout[0, -1] and is_early)

    @property
    def has_ended_early(self) -> bool:
        return self.has_terminated or self.is_truncated

    @property
    def ending(self) -> Ending:
        if self.batch.timeout[0, -1]:
            return "truncated" if self.is_truncated else "timeout"
        return "success" if self.succeeds else "terminated"

    @property
    def endings(self) -> set[str]:
        """The facts of endings that hold on the last step."""
        names = {*endings_of(self.task), "success", "failure"} & {*self.task.facts}
        return {name for name in names if self.batch.facts[name][0, -1]}

    @property
    def succeeds(self) -> bool:
        return "success" in self.endings if "success" in self.task.facts else self.reaches_goal

    def paid(self, term: Term, objective: Objective) -> np.ndarray:
        return term(self.batch, objective.context, term.initial_state(1))[0][0]

    def unshaped(self, formula: Formula, objective: Objective) -> np.ndarray:
        """Return each step's reward without the potentials, which no policy can gain from."""
        rewards = np.zeros(len(self.actions))
        for part, weight in split_potentials(formula, objective, self.task)[0].items():
            rewards += float(weight) * self.paid(Term("", part, self.task), objective)
        return rewards


def witness_of(episode: Trajectory, reward: RewardSpec, intent: Formula) -> Witness:
    batch, terms = episode.batch, reward.formula.terms
    discount = reward.gamma ** episode.times.astype(float)
    paid = np.array([episode.paid(term, reward.objective) for term in terms])
    rewards = paid.sum(axis=0)
    return Witness(
        actions=episode.actions.tolist(),
        summary=in_words(episode.actions, episode.task.action_names),
        ending=episode.ending,
        time=int(batch.duration.sum()),
        intent=float(intent(batch, OVER_AN_EPISODE.context, intent.initial_state(1))[0].sum()),
        discounted=rewards @ discount,
        undiscounted=rewards.sum(),
        terms=[
            Payment(term=term.name, discounted=row @ discount, undiscounted=row.sum())
            for term, row in zip(terms, paid, strict=True)
        ],
        frames=list(
            zip(episode.scenes, [0.0, *rewards[: len(episode.scenes)].tolist()], strict=False)
        ),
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
