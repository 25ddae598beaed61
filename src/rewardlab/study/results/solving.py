"""The one rule for "solved", which the report, the outlook and `design` share.

An evaluation solves a task if it comes near the best that is possible. Under chance even an
optimal agent's evaluation can fall short, so "near" allows for the sampling error.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from rewardlab.learn.episodes import Score

SOLVED_SHARE = 0.9  # of the stake
_ALLOWED_ERRORS = 3  # standard errors; an optimal agent falls further short once in 700 times
_DISTINCT_ERRORS = 4  # between random and optimal play, so that each is 2 from their midpoint
_ROUNDING = 1 + 1e-9


class Target(NamedTuple):
    """The best possible mean of one measure over episodes."""

    best: float
    stake: float
    episode_sd: float = 0.0  # of the measure under a near-optimal policy
    best_error: float = 0.0  # the standard error of `best`, if that is a mean over sampled levels
    random: float | None = None  # the random policy's mean

    @classmethod
    def rate(cls, best: float, best_error: float = 0.0, random: float | None = None) -> "Target":
        """Return the target for a measure that is 0 or 1 in each episode."""
        return cls(best, best, math.sqrt(max(best * (1 - best), 0)), best_error, random)

    def error(self, episodes: int) -> float:
        return math.hypot(self.episode_sd / math.sqrt(episodes), self.best_error)

    def is_within_error(self, mean: float, episodes: int) -> bool:
        return self.best - mean <= _ALLOWED_ERRORS * self.error(episodes)

    def is_near(self, mean: float, episodes: int) -> bool:
        tolerance = (1 - SOLVED_SHARE) * (self.stake or self._lead or 0.0) * _ROUNDING
        return self.best - mean <= tolerance or self.is_within_error(mean, episodes)

    def can_tell(self, episodes: int) -> bool:
        """Tell whether this many episodes can separate an optimal agent from a random one."""
        error = self.error(episodes)
        return not error or self._lead is None or self._lead >= _DISTINCT_ERRORS * error

    def is_met(self, mean: float, episodes: int) -> bool:
        """Luck must not carry a random agent, so under chance a mean must be nearer to the best."""
        could_be_luck = (
            self.error(episodes) and self._lead is not None and self.best - mean > self._lead / 2
        )
        return self.is_near(mean, episodes) and not could_be_luck

    @property
    def _lead(self) -> float | None:
        return None if self.random is None else max(self.best - self.random, 0.0)


class SolvedRule(NamedTuple):
    """What an evaluation must reach. At least one of the targets is given."""

    intent: Target | None  # None if the best possible intent is unknown
    success: Target | None  # None if the task has no goal, or the intent does not want it

    @classmethod
    def of(cls, intent: Target, success: float | None) -> "SolvedRule":
        """`success` is how often the intent's best policy succeeds.

        The intent decides, but an agent that seldom succeeds has not solved the task. Half the
        rate is enough, as policies that tie on the intent may succeed less often than that one.
        """
        return cls(intent, Target.rate(success / 2) if success else None)

    def _means(self, score: Score) -> list[tuple[Target, float]]:
        pairs = (self.intent, score.intent), (self.success, score.success)
        return [(target, mean) for target, mean in pairs if target and mean is not None]

    def can_tell(self, episodes: int) -> bool:
        return all(target.can_tell(episodes) for target in self if target)

    def is_near(self, score: Score) -> bool:
        return all(target.is_near(mean, score.episodes) for target, mean in self._means(score))

    def is_met(self, score: Score) -> bool:
        return all(target.is_met(mean, score.episodes) for target, mean in self._means(score))

    def is_solved(self, score: Score) -> bool:
        return self.is_met(score) and self.can_tell(score.episodes)


def pooled(scores: Sequence[Score]) -> Score:
    """Return the means over all the episodes of these scores."""
    if not (ended := [score for score in scores if score.episodes]):
        return Score(0)
    weights = [score.episodes for score in ended]
    columns = zip(*(score[1:-1] for score in ended), strict=True)
    means: list[Any] = [None if None in column else fmean(column, weights) for column in columns]
    return Score(sum(weights), *means)


def episode_sd(curve: Sequence[Score]) -> float:
    """Estimate how much the intent varies between episodes, late in training.

    Only each update's mean is stored. Successive means share nearly the same policy, so their
    difference is sampling error (von Neumann's estimator).
    """
    late = [score for score in curve[len(curve) // 2 :] if score.episodes]
    variances = [
        ((after.intent or 0) - (before.intent or 0)) ** 2
        / (1 / before.episodes + 1 / after.episodes)
        for before, after in pairwise(late)
    ]
    return math.sqrt(fmean(variances)) if variances else 0.0
