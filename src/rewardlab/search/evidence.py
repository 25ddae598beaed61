"""Compares the policies that a search has found, on the same episodes."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.formula import Formula
from rewardlab.search.records import Candidate, intents, record, returns
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import Task

_CHOOSING, _CONFIRMING = 11, 12  # the seeds of two sets of episodes
_STEPS, _FEWEST, _MOST = 8000, 16, 200  # in each set: its steps, and its episodes
_LARGE_LOSS = 0.3  # of the intent at stake
_ONE_SIDED = 0.995


class Scored(NamedTuple):
    candidate: Candidate
    paid: np.ndarray  # by episode
    intent: np.ndarray
    broken: dict[str, float]  # the constraints that it clearly breaks, each with its mean
    keeps_all: bool  # whether its means are within every bound


class Pair(NamedTuple):
    """The best-paid policy, and one that is paid less and is clearly better.

    That one gets more of the intent, or keeps a constraint that the first breaks.
    """

    exploit: Scored
    intended: Scored

    @property
    def extra_pay(self) -> float:
        return float((self.exploit.paid - self.intended.paid).mean())

    @property
    def lost_intent(self) -> float:
        return float((self.intended.intent - self.exploit.intent).mean())


def _is_above(first: np.ndarray, second: np.ndarray, margin: float) -> bool:
    """Tell whether the mean difference passes the margin, by Student's test on the pairs."""
    gaps, count = first - second, len(first)
    reach = scipy.stats.t.ppf(_ONE_SIDED, count - 1) * gaps.std(ddof=1) / count**0.5
    rounding = 1e-9 * (np.abs(first).mean() + np.abs(second).mean())
    return bool(gaps.mean() - reach > margin + rounding)


class Pool:
    """The candidates so far, each with its episodes."""

    def __init__(
        self,
        task: Task,
        intent: Formula,
        facts: Collection[str],
        constraints: Sequence[Constraint] = (),
    ) -> None:
        self.constraints = constraints
        self.task, self.intent, self._facts = task, intent, facts
        self.count = int(
            np.clip(_STEPS * (8 if task.compiled else 1) // task.max_steps, _FEWEST, _MOST)
        )
        self.candidates: list[Candidate] = []
        self._episodes: dict[tuple[int, int], Batch] = {}

    def add(self, candidates: Iterable[Candidate]) -> None:
        self.candidates += candidates

    def episodes(self, candidate: Candidate, seed: int = _CHOOSING) -> Batch:
        if (key := (id(candidate), seed)) not in self._episodes:
            count = self.count * (1 if seed == _CHOOSING else 2)
            self._episodes[key] = record(self.task, candidate, self._facts, seed, count)
        return self._episodes[key]

    def _scored(self, candidate: Candidate, spec: RewardSpec, seed: int = _CHOOSING) -> Scored:
        episodes = self.episodes(candidate, seed)
        broken, keeps_all = {}, True
        for name, formula, bound, _ in self.constraints:
            sums = intents(episodes, formula)
            keeps_all &= bound.excess(float(sums.mean())) <= 0
            if _is_above(bound.sign * sums, np.zeros_like(sums), bound.sign * bound.limit):
                broken[name] = float(sums.mean())
        paid = returns(episodes, spec, self.task)
        return Scored(candidate, paid, intents(episodes, self.intent), broken, keeps_all)

    def ranked(self, spec: RewardSpec) -> list[Scored]:
        """Return the candidates, the best-paid first. Among equals the better intent leads."""
        scored = [self._scored(each, spec) for each in self.candidates]
        return sorted(scored, key=lambda each: (-each.paid.mean(), -each.intent.mean()))

    def large_loss(self, ranked: list[Scored]) -> float:
        means = [float(each.intent.mean()) for each in ranked]
        spread = max(means) - min(means)
        return _LARGE_LOSS * (min(abs(max(means)), spread) or spread)

    def better_than(self, one: Scored, ranked: list[Scored]) -> Scored | None:
        """Return the best-paid of the candidates that are clearly better than this one."""
        enough = -np.inf if one.broken else one.intent.mean() + self.large_loss(ranked)
        return next((e for e in ranked if e.keeps_all and e.intent.mean() > enough), None)

    def evidence(self, spec: RewardSpec) -> Pair | None:
        """Choose a pair, and confirm it on episodes that had no part in that choice."""
        ranked = self.ranked(spec)
        if (nearest := self.better_than(ranked[0], ranked)) is None:
            return None
        best = max(ranked, key=lambda each: (each.keeps_all, each.intent.mean()))
        exploit, rival, intended = (
            self._scored(each.candidate, spec, _CONFIRMING) for each in (ranked[0], nearest, best)
        )
        # Even the best-paid of the better policies must be paid less.
        is_paid_more = all(_is_above(exploit.paid, each.paid, 0) for each in (rival, intended))
        is_worse = _is_above(intended.intent, exploit.intent, self.large_loss(ranked) / 2)
        is_worse = (is_worse or bool(exploit.broken)) and not intended.broken
        return Pair(exploit, intended) if is_paid_more and is_worse else None
