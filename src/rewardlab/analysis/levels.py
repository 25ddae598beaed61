"""Judges one reward on a sample of levels, and keeps the worst."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from rewardlab.analysis.budget import Budget, Effort
from rewardlab.analysis.judge import Judge, Judgement
from rewardlab.analysis.result_parts import Levels, Verdict
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.core.errors import Undecided

DEFAULT_LEVELS = 100
_FEW = 10  # levels; a sample smaller than this is worth as many times the work
_SEVERITY: tuple[Verdict, ...] = ("aligned", "undecided", "unsolvable", "misaligned")


class _Entry(NamedTuple):
    """One level's result. Its `rank` rises from the best level to the worst."""

    severity: int
    gives_up: bool  # whether the intent's own best policy fails
    shortfall: float  # as a share of what is possible
    time_needed: float
    level: int | None
    possible: float | None
    stake: float = 0.0
    success: float | None = None

    @property
    def rank(self) -> tuple[float, ...]:
        return self.severity, self.gives_up, self.shortfall, self.time_needed


@dataclass(frozen=True)
class LevelSample:
    worst: Judgement | Undecided
    worst_level: int | None
    entries: Sequence[_Entry]  # one for each seed
    seeds: Sequence[int | None]

    @property
    def winnable(self) -> list[int | None]:
        """The distinct levels that a reward can be blamed for, worst first."""
        ranked = sorted(dict.fromkeys(self.entries), key=lambda entry: entry.rank, reverse=True)
        return [entry.level for entry in ranked if _SEVERITY[entry.severity] != "unsolvable"]

    def levels(self) -> Levels | None:
        if self.worst_level is None:
            return None
        counts = Counter(_SEVERITY[entry.severity] for entry in self.entries)
        possible = [entry.possible for entry in self.entries if entry.possible is not None]
        successes = [entry.success for entry in self.entries if entry.success is not None]
        return Levels(
            seeds=[seed for seed in self.seeds if seed is not None],
            distinct=len(set(self.entries)),
            misaligned=counts["misaligned"] / len(self.entries),
            unsolvable=counts["unsolvable"] / len(self.entries),
            undecided=counts["undecided"] / len(self.entries),
            worst=self.worst_level,
            mean_possible=fmean(possible) if len(possible) == len(self.entries) else None,
            mean_stake=fmean(entry.stake for entry in self.entries),
            mean_success=fmean(successes) if len(successes) == len(self.entries) else None,
            possible_error=stdev(possible) / len(possible) ** 0.5 if len(possible) > 1 else 0.0,
        )


def judge_levels(
    judge: Judge,
    spec: RewardSpec,
    seeds: Sequence[int | None],
    effort: Effort,
    all_of_them: bool,
    watch: Callable[[Judgement], None] = lambda judgement: None,
) -> LevelSample:
    """Judge each level in turn, and show each judgement to `watch`.

    It stops at a level that is beyond reach, and unless `all_of_them`, once the effort is spent.
    """
    known: dict[Hashable, _Entry] = {}
    entries: list[_Entry] = []
    worst: tuple[_Entry, Judgement | Undecided] | None = None
    spent = 0.0
    for seed in seeds:
        key = None if seed is None else judge.task.level_key(seed)
        if key not in known:
            if spent > effort.sample * (_FEW if len(known) < _FEW else 1) and not all_of_them:
                break
            budget = Budget(effort.level)
            found: Judgement | Undecided
            try:
                found = judge(spec, seed, budget)
                known[key] = _entry(found)
                watch(found)
            except Undecided as reason:
                found = reason.with_traceback(None)
                known[key] = _Entry(_SEVERITY.index("undecided"), False, 0.0, 0.0, seed, None)
            spent += budget.spent
            if worst is None or known[key].rank > worst[0].rank:
                worst = known[key], found
        entries.append(known[key])
        if known[key].possible is None:
            break
    assert worst is not None
    return LevelSample(worst[1], worst[0].level, entries, seeds[: len(entries)])


def _entry(judgement: Judgement) -> _Entry:
    ideal = judgement.ideal
    return _Entry(
        severity=_SEVERITY.index(judgement.verdict),
        gives_up=bool(ideal.success and ideal.success.is_given_up),
        shortfall=round(judgement.shortfall / (abs(ideal.best.value) or 1), 9),
        time_needed=ideal.fastest.time if ideal.fastest else 0.0,
        level=judgement.level,
        possible=ideal.best.value,
        stake=ideal.stake,
        success=ideal.success.intended if ideal.success else None,
    )
