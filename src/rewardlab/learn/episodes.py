"""Pays the reward and the intent on a task's steps, and adds them up by episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.errors import at
from rewardlab.core.saved_state import saveable
from rewardlab.learn.curriculum import Pace
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import Formula
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import Task

# The intent is an undiscounted sum over one episode.
_INTENT_CONTEXT = RewardContext(gamma=1.0, time_limit="deadline")
NUM_MEASURES = 4  # length, successes, intent and return


@dataclass(frozen=True)
class Problem:
    task: Task
    reward: Formula
    intent: Formula
    stages: Sequence[Task] = ()  # of a curriculum, before the task itself
    pace: Pace = field(default_factory=Pace)
    metrics: Mapping[str, Formula] = field(default_factory=dict)  # with the constraints' formulas

    @property
    def facts(self) -> frozenset[str]:
        formulas = self.reward, self.intent, *self.metrics.values()
        return frozenset().union(*(each.facts for each in formulas))

    @property
    def term_rows(self) -> slice:
        """The rows of episodes' totals that hold each term's pay. The metrics follow them."""
        return slice(NUM_MEASURES, NUM_MEASURES + len(self.reward.terms))

    @property
    def num_totals(self) -> int:
        return self.term_rows.stop + len(self.metrics)

    def lean(self, task: Task) -> Task:
        return task.for_reading(self.facts)


@saveable
class Score(NamedTuple):
    """Means over whole episodes. `success` is None on a task with no goal."""

    episodes: int
    length: float | None = None
    success: float | None = None
    intent: float | None = None
    return_: float | None = None
    metrics: dict[str, float] | None = None

    @classmethod
    def of(cls, totals: np.ndarray, problem: Problem) -> "Score":
        """Average the totals [measure, episode]."""
        length, successes, intent, paid = totals[:NUM_MEASURES]
        if not len(length):
            return cls(0)
        success = float((successes > 0).mean()) if problem.task.has_goal else None
        means = float(length.mean()), success, float(intent.mean()), float(paid.mean())
        others = totals[problem.term_rows.stop :].mean(axis=1).tolist()
        return cls(len(length), *means, dict(zip(problem.metrics, others, strict=True)) or None)


class EpisodeStats:
    """What each environment's episode has come to so far, carried from one batch to the next."""

    def __init__(
        self, problem: Problem, num_envs: int, rng: np.random.Generator | None = None
    ) -> None:
        """`rng` seeds the reward's curiosity."""
        self._problem = problem
        self._reward_state = problem.reward.initial_state(
            num_envs, int(rng.integers(2**62)) if rng else 0
        )
        self._yardsticks = [("intent", problem.intent), *problem.metrics.items()]
        self._states = [each.initial_state(num_envs) for _, each in self._yardsticks]
        self._carried = np.zeros((problem.num_totals - 1, num_envs))
        self._term_sums: list[np.ndarray] = []

    def state(self) -> tuple[Any, ...]:
        return self._reward_state, self._states, self._carried, self._term_sums

    def restore(self, state: tuple[Any, ...]) -> None:
        self._reward_state, self._states, self._carried, self._term_sums = state

    def abandon_episodes(self) -> None:
        self._reward_state = self._problem.reward.abandoned(self._reward_state)
        for index, (_, formula) in enumerate(self._yardsticks):
            self._states[index] = formula.abandoned(self._states[index])
        self._carried.fill(0)

    def add(self, batch: Batch, context: RewardContext) -> tuple[np.ndarray, np.ndarray]:
        """Return each step's reward, and the totals [measure, episode] of the episodes that ended.

        Each term's pay follows the measures, and then each metric. The episodes are in the order of
        their environments.
        """
        problem, ended = self._problem, batch.ended
        with at("reward"):
            paid, self._reward_state = problem.reward.payments(batch, context, self._reward_state)
        measured = []
        for index, (name, formula) in enumerate(self._yardsticks):
            with at(name):
                values, self._states[index] = formula(batch, _INTENT_CONTEXT, self._states[index])
            measured.append(values)
        rewards = sum(paid, np.zeros(ended.shape))
        successes = batch.facts["success"] != 0 if problem.task.has_goal else np.zeros_like(rewards)
        finished = []
        columns = batch.duration > 0, successes, measured[0], *paid, *measured[1:]
        for index, values in enumerate(columns):
            totals, self._carried[index] = batch.episode_totals(values, self._carried[index])
            finished.append(totals[ended])
        by_term = finished[NUM_MEASURES - 1 :][: len(paid)]
        finished.insert(NUM_MEASURES - 1, sum(by_term, np.zeros(len(finished[0]))))
        return rewards, np.stack(finished)

    def record_terms(self, totals: np.ndarray) -> None:
        self._term_sums.append(
            np.append(totals[self._problem.term_rows].sum(axis=1), totals.shape[1])
        )

    def take_term_returns(self) -> dict[str, float]:
        """Return what each term paid per episode since the last call, if an episode has ended."""
        *sums, episodes = np.sum(self._term_sums, axis=0).tolist() if self._term_sums else [0]
        self._term_sums = []
        term_returns: dict[str, float] = {}
        for term, paid in zip(self._problem.reward.terms, sums, strict=True) if episodes else ():
            term_returns[term.name] = term_returns.get(term.name, 0.0) + paid / episodes
        return term_returns
