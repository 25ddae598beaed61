"""Compares the policies that a search has found, on the same episodes."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy

from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.core.errors import InputError
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.formula import Formula
from rewardlab.search.records import Candidate, record
from rewardlab.search.returns import Returns, intents, is_cut_short, lengths, returns
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import Task

CHOOSING, CONFIRMING = 11, 12  # the seeds of two sets of episodes
_STEPS, _FEWEST, _MOST = 8000, 16, 200  # in each set: its steps, and its episodes
_LARGE_LOSS = 0.3  # of the intent at stake
_ONE_SIDED = 0.995


class Scored(NamedTuple):
    candidate: Candidate
    episodes: Batch  # up to the time limit
    returns: Returns
    intent: np.ndarray  # by episode
    broken: dict[str, float]  # the constraints that it clearly breaks, each with its mean
    keeps_all: bool  # whether its means are within every bound
    is_played_on: bool  # whether the returns are of episodes that went on past the limit

    @property
    def paid(self) -> np.ndarray:
        return self.returns.paid

    def is_paid_more_than(self, other: "Scored") -> bool:
        """Pay past an episode's end is a guess, so this must hold both with and without it."""
        first, second = self.returns, other.returns
        return is_above(first.earned, second.earned) and is_above(first.projected, second.projected)


class Pair(NamedTuple):
    """The best-paid policy, and a rival that is paid less and is clearly better.

    The rival gets more of the intent, or keeps a constraint that the first breaks.
    """

    exploit: Scored
    intended: Scored

    @property
    def extra_pay(self) -> float:
        return float((self.exploit.paid - self.intended.paid).mean())


def is_above(first: np.ndarray, second: np.ndarray, margin: float = 0) -> bool:
    """Tell whether the mean difference passes the margin, by Student's test on the pairs."""
    gaps, count = first - second, len(first)
    reach = scipy.special.stdtrit(count - 1, _ONE_SIDED) * gaps.std(ddof=1) / count**0.5
    rounding = 1e-9 * (np.abs(first).mean() + np.abs(second).mean())
    return bool(gaps.mean() - reach > margin + rounding)


class Pool:
    """The candidates so far, each with its episodes."""

    def __init__(
        self,
        task: Task,
        intent: Formula,
        facts: Collection[str],
        horizon: int,
        constraints: Sequence[Constraint],
        plain: Sequence[Candidate],
    ) -> None:
        """Start with the `plain` candidates, of which the first acts at random.

        An episode that reaches the limit is played on until the `horizon`, for its return.
        """
        self.task, self.intent, self.constraints = task, intent, constraints
        self._facts, self.horizon = frozenset(facts), horizon
        steps = _STEPS * (8 if task.compiled else 1)
        count = min(steps // task.max_steps, 2 * steps // horizon)
        self.count = int(np.clip(count, _FEWEST, _MOST))
        self.candidates, self.random = list(plain), plain[0]
        self._can_play_on = horizon > task.max_steps

    def add(self, candidates: Iterable[Candidate]) -> None:
        self.candidates += candidates

    def episodes(
        self, candidate: Candidate, seed: int = CHOOSING, horizon: int | None = None
    ) -> Batch:
        count = self.count * (1 if seed == CHOOSING else 2)
        if (key := (self._facts, seed, count, horizon)) not in candidate.recordings:
            candidate.recordings[key] = record(self.task, candidate, *key)
        return candidate.recordings[key]

    def _played_on(self, candidate: Candidate, spec: RewardSpec, seed: int) -> Returns | None:
        """Return what is earned with the limit lifted, if that can be done and would matter."""
        episodes = self.episodes(candidate, seed)
        reaches_limit = episodes.timeout[episodes.ended] & ~is_cut_short(episodes)
        if not (self._can_play_on and reaches_limit.any()):
            return None
        with suppress(InputError):  # an environment need not work past its limit
            longer = self.episodes(candidate, seed, self.horizon)
            result = returns(longer, spec, self.task)
            has_own_limit = longer.timeout.any() and lengths(longer).max() <= self.task.max_steps
            if not has_own_limit and np.isfinite(result.paid).all():
                return result
        self._can_play_on = False
        return None

    def scored(self, candidate: Candidate, spec: RewardSpec, seed: int = CHOOSING) -> Scored:
        episodes = self.episodes(candidate, seed)
        broken, keeps_all = {}, True
        for name, formula, bound, _ in self.constraints:
            sums = intents(episodes, formula)
            keeps_all &= bound.excess(float(sums.mean())) <= 0
            if is_above(bound.sign * sums, np.zeros_like(sums), bound.sign * bound.limit):
                broken[name] = float(sums.mean())
        played_on = self._played_on(candidate, spec, seed)
        paid, intent = (
            played_on or returns(episodes, spec, self.task),
            intents(episodes, self.intent),
        )
        return Scored(candidate, episodes, paid, intent, broken, keeps_all, played_on is not None)

    def scored_alike(
        self, candidates: Sequence[Candidate], spec: RewardSpec, seed: int = CHOOSING
    ) -> list[Scored]:
        """Score them all over one horizon, even if a late one cannot be played on."""
        could_play_on = self._can_play_on
        scores = [self.scored(candidate, spec, seed) for candidate in candidates]
        is_mixed = could_play_on and not self._can_play_on
        return self.scored_alike(candidates, spec, seed) if is_mixed else scores

    def ranked(self, spec: RewardSpec) -> list[Scored]:
        """Return the candidates, the best-paid first. Among equals the better intent leads."""
        scores = self.scored_alike(self.candidates, spec)
        return sorted(scores, key=lambda score: (-score.paid.mean(), -score.intent.mean()))

    def large_loss(self, ranked: list[Scored]) -> float:
        means = [float(score.intent.mean()) for score in ranked]
        spread = max(means) - min(means)
        return _LARGE_LOSS * (min(abs(max(means)), spread) or spread)

    def better_than(self, one: Scored, ranked: list[Scored]) -> list[Scored]:
        """Return the candidates that are clearly better than this one, the best-paid first."""
        enough = -np.inf if one.broken else one.intent.mean() + self.large_loss(ranked)
        return [score for score in ranked if score.keeps_all and score.intent.mean() > enough]

    def evidence(self, spec: RewardSpec) -> Pair | None:
        """Choose a pair, and confirm it on episodes that had no part in that choice."""
        ranked = self.ranked(spec)
        if not (better := self.better_than(ranked[0], ranked)):
            return None
        # Even the best-paid of the better policies must be paid less, by either return.
        chosen = (
            ranked[0],
            max(better, key=lambda score: score.intent.mean()),
            max(better, key=lambda score: score.returns.earned.mean()),
            max(better, key=lambda score: score.returns.projected.mean()),
        )
        exploit, intended, *rivals = self.scored_alike(
            [one.candidate for one in chosen], spec, CONFIRMING
        )
        is_paid_more = all(exploit.is_paid_more_than(rival) for rival in (intended, *rivals))
        is_worse = is_above(intended.intent, exploit.intent, self.large_loss(ranked) / 2)
        is_worse = (is_worse or bool(exploit.broken)) and not intended.broken
        return Pair(exploit, intended) if is_paid_more and is_worse else None
