"""Ranks groups of seeds, with one chance of error for all the differences that a report names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from typing import Any

from rewardlab.study.results.statistics import (
    LEVEL,
    Estimate,
    Sample,
    estimate,
    holm,
    improvement,
    rank_test,
    seeds_needed,
)

_MOST_PAIRED = 20  # groups; among more, only the leader is set against the others


@dataclass(frozen=True)
class PairwiseTest:
    """The test of one pair of groups. `first` is the one that came out ahead."""

    first: str
    second: str
    improvement: Estimate
    p: float
    corrected_p: float = 1.0

    @property
    def differs(self) -> bool:
        return self.corrected_p <= LEVEL

    def to_json(self) -> dict[str, Any]:
        names = {"first": self.first, "second": self.second}
        test = {"p": self.p, "corrected_p": self.corrected_p, "differs": self.differs}
        return names | self.improvement.to_json("probability_of_improvement") | test


@dataclass(frozen=True)
class Ranking:
    """Groups on one measure, of which more is better."""

    scores: dict[str, Estimate]  # interquartile means, the highest first
    comparisons: list[PairwiseTest]
    seeds: int  # the fewest in a group
    seeds_needed: int

    @property
    def leader(self) -> str:
        return next(iter(self.scores))

    @property
    def differences(self) -> list[PairwiseTest]:
        return [each for each in self.comparisons if each.differs]

    @property
    def unbeaten(self) -> list[str]:
        """Those that no other is shown to beat. If none is left, the data do not decide."""
        beaten = {each.second for each in self.differences}
        return [name for name in self.scores if name not in beaten] or list(self.scores)

    @property
    def best(self) -> str | None:
        """The one that is shown to beat every other."""
        wins = [each.first for each in self.differences]
        winners = (name for name in wins if wins.count(name) == len(self.scores) - 1)
        return next(winners, None)

    @property
    def has_too_few_seeds(self) -> bool:
        return len(self.scores) > 1 and self.seeds < self.seeds_needed and not self.differences

    def to_json(self) -> dict[str, Any]:
        return {
            "best": self.best,
            "unbeaten": self.unbeaten,
            "too_few_seeds": self.has_too_few_seeds,
            "seeds_needed": self.seeds_needed,
            "scores": {name: score.to_json("iqm") for name, score in self.scores.items()},
            "comparisons": [each.to_json() for each in self.comparisons],
        }


def rank_groups(entries: Sequence[Mapping[str, Sample]]) -> list[Ranking]:
    """Rank each set of groups.

    Holm's correction covers every pair in all of them, as a leader is picked afterwards.
    """
    family = sum(comb(len(groups), 2) for groups in entries)
    rankings = [_ranking(groups, family) for groups in entries]
    p_values = [each.p for ranking in rankings for each in ranking.comparisons]
    corrected = iter(holm(p_values, family))
    return [
        replace(
            ranking,
            comparisons=[replace(c, corrected_p=next(corrected)) for c in ranking.comparisons],
        )
        for ranking in rankings
    ]


def _ranking(groups: Mapping[str, Sample], family: int) -> Ranking:
    if not groups:
        return Ranking({}, [], 0, 0)
    scores = {name: estimate(sample) for name, sample in groups.items()}
    leader, *rest = ranked = sorted(scores, key=lambda name: -scores[name].value)
    is_small = len(ranked) <= _MOST_PAIRED
    comparisons = []
    for first, second in combinations(ranked, 2) if is_small else ((leader, r) for r in rest):
        chance = improvement(groups[first], groups[second])
        if chance.value < 0.5:
            first, second = second, first
            chance = improvement(groups[first], groups[second])
        p = rank_test(groups[first], groups[second])
        comparisons.append(PairwiseTest(first, second, chance, p))
    return Ranking(
        scores={name: scores[name] for name in ranked},
        comparisons=comparisons,
        seeds=min(len(stratum) for sample in groups.values() for stratum in sample),
        seeds_needed=seeds_needed(family, len(groups[leader])),
    )
