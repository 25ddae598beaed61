"""The scores of one design's finished seeds, before any audit is set beside them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from rewardlab.learn.episodes import Score
from rewardlab.study.results.solving import episode_sd
from rewardlab.study.results.statistics import Estimate, estimate
from rewardlab.study.spec.runs import Run, design_label
from rewardlab.study.storage.tables import MEASURES, TermReturns


class TrainingStats(NamedTuple):
    """What a seed met in its training episodes."""

    episodes: int
    successes: int
    returns_varied: bool
    metrics: dict[str, float]  # the sum of each over all those episodes
    intent_sd: float = 0.0  # between episodes, late in training

    @classmethod
    def of(cls, curve: Sequence[Score]) -> "TrainingStats":
        returns = [score.return_ for score in curve if score.return_ is not None]
        totals = Counter[str]()
        for score in curve:
            totals.update({k: score.episodes * mean for k, mean in (score.metrics or {}).items()})
        return cls(
            sum(score.episodes for score in curve),
            round(sum(score.episodes * (score.success or 0) for score in curve)),
            bool(returns) and not math.isclose(min(returns), max(returns)),
            dict(totals),
            episode_sd(curve),
        )


@dataclass(frozen=True)
class TrainedDesign:
    """The finished seeds of one task, design and point of a sweep. Every mapping is by seed."""

    run: Run  # any one of them, for the settings that they share
    evaluations: dict[int, dict[int, Score]]  # then by step
    term_returns: dict[int, TermReturns]
    training_stats: dict[int, TrainingStats]
    stage_starts: dict[int, list[int]]  # under a curriculum

    @property
    def label(self) -> str:
        return design_label(self.run.design, self.run.swept)

    @property
    def seeds(self) -> list[int]:
        return list(self.evaluations)

    @property
    def steps(self) -> list[int]:
        return list(next(iter(self.evaluations.values())))

    def curves(self, measure: str) -> list[list[Any]]:
        """Return one measure as [seed][evaluation]."""
        seeds = self.evaluations.values()
        return [[getattr(score, MEASURES[measure]) for score in seed.values()] for seed in seeds]

    def final(self, measure: str) -> list[Any]:
        return [curve[-1] for curve in self.curves(measure)]

    @property
    def last_scores(self) -> list[Score]:
        return [scores[self.steps[-1]] for scores in self.evaluations.values()]

    def median(self, measure: str) -> float | None:
        values = self.final(measure)
        return None if None in values else median(values)

    def final_metric(self, name: str) -> list[float]:
        return [(score.metrics or {})[name] for score in self.last_scores]

    def in_training(self, name: str) -> list[float]:
        """Return each seed's sum of a metric over all its training episodes."""
        return [each.metrics.get(name, 0.0) for each in self.training_stats.values()]

    @cached_property
    def broken(self) -> dict[str, float]:
        """The constraints that the trained agents break, each with its mean over the seeds."""
        means = {each.name: fmean(self.final_metric(each.name)) for each in self.run.constraints}
        return {
            each.name: means[each.name]
            for each in self.run.constraints
            if each.bound.excess(means[each.name]) > 0
        }

    @property
    def median_seed(self) -> int:
        ranked = np.lexsort((self.areas, self.final("intent")))
        return self.seeds[ranked[(len(ranked) - 1) // 2]]

    @cached_property
    def areas(self) -> list[float]:
        """Each seed's mean intent over training: the area under its curve, over the steps."""
        return (np.trapezoid(self.curves("intent"), self.steps) / self.steps[-1]).tolist()

    @cached_property
    def final_intent(self) -> Estimate:
        return estimate([self.final("intent")])

    @cached_property
    def area(self) -> Estimate:
        return estimate([self.areas])

    @cached_property
    def term_curves(self) -> dict[str, dict[int, float]]:
        """What each term paid per training episode, by step, as the median over seeds."""
        paid: dict[str, dict[int, list[float]]] = {}
        for term_returns in self.term_returns.values():
            for step, by_term in term_returns.items():
                for term, amount in by_term.items():
                    paid.setdefault(term, {}).setdefault(step, []).append(amount)
        return {
            term: {step: median(each[step]) for step in sorted(each)} for term, each in paid.items()
        }
