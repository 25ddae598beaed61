"""Judges one reward on a sample of levels.

The worst level that can be won gives the verdict. A constraint bounds a mean over all levels, so
with constraints the sample is solved as one model, whose starts are the levels.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import SECOND, Budget, Effort
from rewardlab.analysis.ideal import IMPOSSIBLE_EVENT
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.mdp.pooling import Level, PooledLevels
from rewardlab.analysis.options import MAX_LEVELS
from rewardlab.analysis.result_parts import Levels, Verdict
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.verdict import NOTHING_AT_STAKE, Judgement
from rewardlab.core.errors import NoModel, Undecided

DEFAULT_LEVELS = 100
_MOST_DISTINCT = 1000  # levels, in a sample that the audit has enlarged
_FEW = 10  # levels; a sample smaller than this is worth as many times the work
_GROWTH = 4  # the factor by which a sample grows while it leaves the verdict open
_COST_OF_A_DRAW = SECOND / 2000
_SEVERITY: tuple[Verdict, ...] = ("unsolvable", "aligned", "undecided", "misaligned")


class LevelSample(NamedTuple):
    worst: Judgement | Undecided
    summary: Levels | None  # None for a task whose model has all the starts
    winnable: Sequence[Level]  # the distinct levels that a reward can be blamed for, worst first
    deciding: Sequence[Level]  # those on which another reward must be aligned: these, or the pool


class _Entry(NamedTuple):
    """One level's result."""

    level: int | None
    verdict: Verdict
    reason: str | None = None  # why it is unsolvable or undecided
    needs_goal: bool = False
    gives_up: bool = False  # whether the intent's own best policy fails
    shortfall: float = 0.0  # as a share of what is possible
    time_needed: float = 0.0
    possible: float | None = None
    stake: float = 0.0
    success: float | None = None

    @property
    def is_telling(self) -> bool:
        """Whether the level can tell a good reward from a bad one."""
        return self.verdict != "unsolvable" and self.reason != NOTHING_AT_STAKE

    @property
    def rank(self) -> tuple[float, ...]:
        """A key that rises from the level that says least against the reward to the worst."""
        severity = _SEVERITY.index(self.verdict)
        return self.is_telling, severity, self.gives_up, self.shortfall, self.time_needed


def judge_levels(
    judge: Judge,
    spec: RewardSpec,
    seeds: Sequence[int] | None,
    effort: Effort,
    watch: Callable[[Judgement], None],
) -> LevelSample:
    """Judge these seeds, or else as many as the effort allows. `watch` sees each single level."""
    is_one = len(seeds) == 1 if seeds else not judge.task.varies_by_level
    is_pooled = bool(judge.constraints) and not is_one
    sampler = _Sampler(judge.without_constraints() if is_pooled else judge, spec, effort, watch)
    sample = sampler.sample(seeds)
    if not is_pooled or isinstance(sample.worst, Undecided):
        return sample
    try:
        pool, judgement = sampler.pooled(judge, may_grow=seeds is None)
    except Undecided as reason:
        return LevelSample(reason.with_traceback(None), None, [], [])
    summary = _pooled_summary(judgement, pool, sampler.seeds)
    return LevelSample(judgement, summary, sample.winnable, [pool])


class _Sampler:
    def __init__(
        self, judge: Judge, spec: RewardSpec, effort: Effort, watch: Callable[[Judgement], None]
    ) -> None:
        self._judge, self._spec, self._effort, self._watch = judge, spec, effort, watch
        self.seeds: list[int] = []
        self._drawn: list[int] = []  # for each of those, the first seed that gives its level
        self._first_seeds: dict[Hashable, int] = {}
        self._entries: dict[int | None, _Entry] = {}
        self._worst: tuple[_Entry, Judgement | Undecided] | None = None
        self._spent = 0.0

    def sample(self, seeds: Sequence[int] | None) -> LevelSample:
        """Judge each level in turn. A level that is beyond reach ends the sample."""
        if seeds is None and not self._judge.task.varies_by_level:
            self._judge_level(None)
        else:
            self._judge_seeds(seeds)
        self._judge_again_in_context()
        assert self._worst
        ranked = sorted(self._entries.values(), key=lambda entry: entry.rank, reverse=True)
        winnable = [entry.level for entry in ranked if entry.verdict != "unsolvable"]
        return LevelSample(self._worst[1], self._summary(self._worst[0]), winnable, winnable)

    def _first_seed(self, seed: int) -> int:
        return self._first_seeds.setdefault(self._judge.task.level_key(seed), seed)

    def _judge_seeds(self, named: Sequence[int] | None) -> None:
        for seed in named or range(_MOST_DISTINCT):
            is_telling = bool(self._worst and self._worst[0].is_telling)
            if not named and seed >= DEFAULT_LEVELS:  # the levels that can be won may be rare
                self._spent += _COST_OF_A_DRAW
                if is_telling or self._spent > self._effort.sample:
                    return
            if (level := self._first_seed(seed)) not in self._entries:
                is_urgent = len(self._entries) < _FEW or not is_telling
                if not named and self._spent > self._effort.sample * (_FEW if is_urgent else 1):
                    return
                self._judge_level(level)
            self.seeds.append(seed)
            self._drawn.append(level)
            if self._entries[level].possible is None:
                return

    def _judge_level(self, level: int | None) -> None:
        budget = Budget(self._effort.level)
        result: Judgement | Undecided
        try:
            result = self._judge(self._spec, level, budget)
            entry = _entry(level, result)
            if level not in self._entries:
                self._watch(result)
        except Undecided as reason:
            result, entry = reason.with_traceback(None), _Entry(level, "undecided")
        self._spent += budget.spent
        self._entries[level] = entry
        if self._worst is None or entry.rank > self._worst[0].rank:
            self._worst = entry, result

    def _judge_again_in_context(self) -> None:
        """Judge the levels on which the intent looked unfit, if the others show that it is not."""
        telling = [entry for entry in self._entries.values() if entry.is_telling]
        if not telling:
            return
        self._judge.waived_reasons.add(NOTHING_AT_STAKE)
        # A level without coins is not lost, unlike one without the goal.
        if not any(entry.needs_goal for entry in telling):
            self._judge.waived_reasons.add(IMPOSSIBLE_EVENT)
        for entry in [*self._entries.values()]:
            if entry.reason in self._judge.waived_reasons:
                self._judge_level(entry.level)

    def _summary(self, worst: _Entry) -> Levels | None:
        if worst.level is None:
            return None
        entries = [self._entries[level] for level in self._drawn]
        counts = Counter(entry.verdict for entry in entries)
        possible = [entry.possible for entry in entries if entry.possible is not None]
        successes = [entry.success for entry in entries if entry.success is not None]
        return Levels(
            seeds=self.seeds,
            distinct=len(self._entries),
            misaligned=counts["misaligned"] / len(entries),
            unsolvable=counts["unsolvable"] / len(entries),
            undecided=counts["undecided"] / len(entries),
            worst=worst.level,
            mean_possible=fmean(possible) if len(possible) == len(entries) else None,
            mean_stake=fmean(entry.stake for entry in entries),
            mean_success=fmean(successes) if len(successes) == len(entries) else None,
            possible_error=_standard_error(np.array(possible)),
        )

    def pooled(self, judge: Judge, may_grow: bool) -> tuple[PooledLevels, Judgement]:
        """Judge the sample as a whole, and enlarge it while sampling error hides the verdict."""
        affordable = self._effort.extra * len(self._entries) / self._spent
        most_distinct = min(int(affordable), _MOST_DISTINCT)
        if may_grow and _FEW * len(self._entries) <= len(self.seeds):
            self._draw(_MOST_DISTINCT, most_distinct)  # levels repeat, so this costs only resets
        while True:
            try:
                pool, judgement = self._judge_pool(judge)
                break
            except NoModel:
                if not may_grow or len({*self._drawn}) == 1:
                    raise
                self._keep(len(self.seeds) // 2)
                most_distinct = 0
        while may_grow and judgement.needs_more_levels:
            size = len(self.seeds)
            self._draw(min(_GROWTH * size, MAX_LEVELS), most_distinct)
            if len(self.seeds) == size:
                break
            try:
                pool, judgement = self._judge_pool(judge)
            except Undecided:
                self._keep(size)
                break
        return pool, judgement

    def _judge_pool(self, judge: Judge) -> tuple[PooledLevels, Judgement]:
        counts = Counter(self._drawn)
        pool = PooledLevels(tuple(counts), tuple(counts.values()))
        return pool, judge(self._spec, pool, Budget(self._effort.level))

    def _draw(self, size: int, most_distinct: int) -> None:
        distinct = {*self._drawn}
        for seed in range(len(self.seeds), size):
            distinct.add(level := self._first_seed(seed))
            if len(distinct) > most_distinct:
                return
            self.seeds.append(seed)
            self._drawn.append(level)

    def _keep(self, size: int) -> None:
        del self.seeds[size:], self._drawn[size:]


def _entry(level: int | None, judgement: Judgement) -> _Entry:
    ideal = judgement.ideal
    return _Entry(
        level=level,
        verdict=judgement.verdict,
        reason=ideal.obstacle if judgement.verdict == "unsolvable" else judgement.fault,
        needs_goal=ideal.needs_goal,
        gives_up=bool(ideal.success and ideal.success.is_given_up),
        shortfall=round(judgement.shortfall / (abs(ideal.best.value) or 1), 9),
        time_needed=ideal.fastest.time if ideal.fastest else 0.0,
        possible=ideal.best.value,
        stake=ideal.stake,
        success=ideal.success.intended if ideal.success else None,
    )


def _pooled_summary(judgement: Judgement, pool: PooledLevels, seeds: list[int]) -> Levels:
    starts, ideal = judgement.starts, judgement.ideal
    assert starts
    return Levels(
        seeds=seeds,
        distinct=len(pool.seeds),
        misaligned=starts.misaligned_share,
        unsolvable=starts.lost_share,
        undecided=float(judgement.verdict == "undecided"),
        worst=pool.seeds[starts.worst],
        mean_possible=ideal.best.value,
        mean_stake=ideal.stake,
        mean_success=ideal.success.intended if ideal.success else None,
        possible_error=_standard_error(np.repeat(ideal.best.start_values, pool.counts)),
        are_pooled=True,
    )


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
