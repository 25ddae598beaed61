"""Ranks groups of seeds, with one chance of error for all the differences that a report names."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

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
    is_tested: bool = True  # False if the pair's only test is on the other measure

    @property
    def differs(self) -> bool:
        return self.corrected_p <= LEVEL

    def to_json(self) -> dict[str, Any]:
        names = {"first": self.first, "second": self.second}
        test = {"p": self.p, "corrected_p": self.corrected_p, "differs": self.differs}
        test["tested"] = self.is_tested
        return names | self.improvement.to_json("probability_of_improvement") | test


@dataclass(frozen=True)
class Ranking:
    """Groups on one measure, of which more is better."""

    scores: dict[str, Estimate]  # interquartile means, the highest first
    comparisons: list[PairwiseTest]
    seeds: int  # the fewest in a group
    seeds_needed: int
    barred: Collection[str] = ()  # groups that are compared, but cannot be best

    @property
    def leader(self) -> str:
        return next(iter(self.scores))

    @property
    def differences(self) -> list[PairwiseTest]:
        return [each for each in self.comparisons if each.differs]

    @property
    def unbeaten(self) -> list[str]:
        """Those that no other is shown to beat. If none is left, the data do not decide."""
        beaten = {each.second for each in self.differences if each.first not in self.barred}
        allowed = [name for name in self.scores if name not in self.barred]
        return [name for name in allowed if name not in beaten] or allowed

    @property
    def best(self) -> str | None:
        """The one that is shown to beat every other."""
        wins = [each.first for each in self.differences if each.first not in self.barred]
        winners = (name for name in wins if wins.count(name) == len(self.scores) - 1)
        return next(winners, None)

    @property
    def has_too_few_seeds(self) -> bool:
        return bool(self.comparisons) and self.seeds < self.seeds_needed and not self.differences

    def to_json(self) -> dict[str, Any]:
        return {
            "best": self.best,
            "unbeaten": self.unbeaten,
            "too_few_seeds": self.has_too_few_seeds,
            "seeds_needed": self.seeds_needed,
            "scores": {name: score.to_json("iqm") for name, score in self.scores.items()},
            "comparisons": [each.to_json() for each in self.comparisons],
        }


Groups = Mapping[str, Sample]  # by name


class EndAndSpeed(NamedTuple):
    """The same groups on two measures: where they ended, and how fast they learnt."""

    end: Groups
    speed: Groups
    # Whether two groups tie at the end. It must not look at which group a seed belongs to.
    tie: Callable[[str, str], bool]


def rank_groups(entries: Sequence[Groups]) -> list[Ranking]:
    """Rank each set of groups.

    Holm's correction covers every pair in all of them, as a leader is picked afterwards.
    """
    family = sum(comb(len(groups), 2) for groups in entries)
    return _corrected([_ranking(groups, family) for groups in entries], family)


def rank_against(baseline: str, entries: Sequence[EndAndSpeed]) -> list[Ranking]:
    """Rank each entry on its end and then on its speed, testing only pairs with the baseline.

    If the seeds are too few for two tests of each pair, a pair gets one: on speed if it ties at
    the end, and otherwise on the end. The tie is read from the pair's pooled seeds, which a
    permutation test holds fixed, so that choice leaves the test exact.
    """
    pairs = sum(len(each.end) - 1 for each in entries if baseline in each.end)
    rankings = [
        _ranking(groups, pairs, baseline) for each in entries for groups in (each.end, each.speed)
    ]
    samples = [each.end[baseline] for each in entries if baseline in each.end]
    fewest = min((each.seeds for each in rankings if each.comparisons), default=0)
    if fewest >= seeds_needed(2 * pairs, min(map(len, samples), default=1)):
        return _corrected(rankings, 2 * pairs)
    for index, ranking in enumerate(rankings):
        tie, is_speed = entries[index // 2].tie, index % 2 == 1
        tests = [
            replace(each, is_tested=tie(each.first, each.second) == is_speed)
            for each in ranking.comparisons
        ]
        rankings[index] = replace(ranking, comparisons=tests)
    return _corrected(rankings, pairs)


def _corrected(rankings: Sequence[Ranking], family: int) -> list[Ranking]:
    tests = [each for ranking in rankings for each in ranking.comparisons if each.is_tested]
    p_values = iter(holm([each.p for each in tests], family))

    def corrected(test: PairwiseTest) -> PairwiseTest:
        return replace(test, corrected_p=next(p_values)) if test.is_tested else test

    return [replace(each, comparisons=[*map(corrected, each.comparisons)]) for each in rankings]


def _pairs(ranked: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    if baseline is not None:
        return [(name, baseline) for name in ranked if name != baseline and baseline in ranked]
    if len(ranked) <= _MOST_PAIRED:
        return list(combinations(ranked, 2))
    return [(ranked[0], name) for name in ranked[1:]]


def _ranking(groups: Groups, family: int, baseline: str | None = None) -> Ranking:
    if not groups:
        return Ranking({}, [], 0, 0)
    scores = {name: estimate(sample) for name, sample in groups.items()}
    ranked = sorted(scores, key=lambda name: -scores[name].value)
    comparisons = []
    for first, second in _pairs(ranked, baseline):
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
        seeds_needed=seeds_needed(family, len(groups[ranked[0]])),
    )
