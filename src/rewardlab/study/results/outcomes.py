"""What came of one design. Every score here is from evaluations, never from training episodes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from rewardlab.analysis.results import Audit
from rewardlab.core.settings import identity
from rewardlab.core.usercode import is_reference
from rewardlab.learn.episodes import Score
from rewardlab.rewards.parsing import names_in
from rewardlab.study.results.statistics import Estimate, estimate, lower_median, share
from rewardlab.study.spec.runs import Run, design_label
from rewardlab.study.storage.evidence import Evidence
from rewardlab.study.storage.tables import MEASURES, TermReturns

SOLVED_SUCCESS = 0.9
_FEWEST_TO_SOLVE = 20  # episodes
_ENDINGS = ("success", "failure", "terminated", "timeout", "native")
_RISE = 0.1  # of the larger size


def rises(before: float, after: float) -> bool:
    return after - before > _RISE * max(abs(before), abs(after))


class TrainingStats(NamedTuple):
    """What a seed met in its training episodes."""

    episodes: int
    successes: int
    returns_varied: bool
    metrics: dict[str, float]  # the sum of each over all those episodes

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

    def median(self, measure: str) -> float | None:
        values = self.final(measure)
        return None if None in values else median(values)

    def final_metric(self, name: str) -> list[float]:
        last = (each[self.steps[-1]] for each in self.evaluations.values())
        return [(score.metrics or {})[name] for score in last]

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


@dataclass(frozen=True)
class Outcome(TrainedDesign):
    evidence: Evidence
    possible: float | None  # the best intent, from its own audit or another on its task
    stake: float | None = None  # from the same audit

    @property
    def audit(self) -> Audit:
        return self.evidence.audit

    @property
    def breaks_a_constraint(self) -> bool:
        """Whether its agents do, or its best policy would."""
        return bool(self.broken) or self.audit.finding("violates") is not None

    def is_solved(self, score: Score) -> bool:
        """Tell whether the agent gets most of the intent, and succeeds if the intent wants that."""
        rates, levels = self.audit.success, self.audit.coverage and self.audit.coverage.levels
        if self.audit.verdict == "unsolvable" and (not levels or levels.unsolvable == 1):
            return False
        if (score.success or 0) < SOLVED_SUCCESS and not (rates and rates.is_given_up):
            return False
        if self.possible is None:
            return True
        stake = abs(self.possible) if self.stake is None else self.stake
        return self.possible - (score.intent or 0) <= (1 - SOLVED_SUCCESS) * stake * (1 + 1e-9)

    @property
    def solving_steps(self) -> list[int | None]:
        if self.seeds_solved is None:
            return [None] * len(self.seeds)
        seeds = self.evaluations.values()
        return [next(filter(partial(self._is_solved_from, each), each), None) for each in seeds]

    def _is_solved_from(self, scores: dict[int, Score], step: int) -> bool:
        """A small evaluation can pass by luck, so the next ones must bear it out."""
        pooled: list[Score] = []
        for score in (each for later, each in scores.items() if later >= step):
            pooled.append(score)
            weights = [each.episodes for each in pooled]
            if not self.run.evaluations.budget or sum(weights) >= _FEWEST_TO_SOLVE:
                break
        means = np.average([each[1:-1] for each in pooled], axis=0, weights=weights).tolist()
        is_borne_out = len(pooled) == 1 or self.is_solved(Score(sum(weights), *means))
        return self.is_solved(scores[step]) and is_borne_out

    @cached_property
    def seeds_solved(self) -> int | None:
        """The number of solved seeds.

        It is None with no goal, or if the intent's optimum is unknown.
        """
        if self.median("success") is None or (self.possible is None and self._asks_for_more):
            return None
        return sum(self.is_solved(each[self.steps[-1]]) for each in self.evaluations.values())

    @property
    def _asks_for_more(self) -> bool:
        intent = self.run.intent
        if is_reference(intent.formula):
            return self.curves("intent") != self.curves("success")
        defined = self.run.facts.formulas if self.run.facts else {}
        named = {name: text for name, text in defined.items() if name not in _ENDINGS}
        return bool(
            names_in(intent.formula, named) - {*_ENDINGS, *map(str.lower, intent.parameters)}
        )

    @cached_property
    def steps_to_solve(self) -> Estimate:
        censored = [math.inf if step is None else step for step in self.solving_steps]
        return estimate([censored], lower_median)

    @property
    def of_optimum(self) -> float | None:
        return self.scaled(self.final_intent.value)

    def scaled(self, intent: float) -> float | None:
        """Scale an intent so that the random policy's is 0 and the best possible is 1."""
        random, possible = self.evidence.random_intent, self.possible
        if random is None or possible is None or possible - random <= 0.01 * abs(possible):
            return None
        return (intent - random) / (possible - random)

    @property
    def seeds_astray(self) -> int:
        """The number of seeds on which the return rose, and an intent with room to rise did not."""
        flagged = [
            rises(paid[0], paid[-1])
            and not rises(intent[0], intent[-1])
            and (self.possible is None or rises(intent[-1], self.possible))
            for paid, intent in zip(self.curves("return"), self.curves("intent"), strict=True)
        ]
        return sum(flagged)

    @property
    def return_rises_alone(self) -> bool:
        return 2 * self.seeds_astray >= len(self.evaluations)

    def _statistics(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "final_intent": self.final_intent.to_json("iqm"),
            "area_under_curve": self.area.to_json("iqm"),
            "steps_to_solve": None,
            "solved": None,
        }
        if self.seeds_solved is not None:
            censored = {"censored": self.solving_steps.count(None)}
            found["steps_to_solve"] = self.steps_to_solve.to_json("median") | censored
            found["solved"] = share(self.seeds_solved, len(self.seeds)).to_json("share")
        return found

    def to_json(self) -> dict[str, Any]:
        columns = {measure: self.final(measure) for measure in MEASURES}
        columns |= {"steps_to_solve": self.solving_steps, "area_under_curve": self.areas}
        for name in self.run.measures:
            columns |= {
                name: self.final_metric(name),
                f"{name} in training": self.in_training(name),
            }
        if self.run.curriculum:
            columns["stage_starts"] = list(self.stage_starts.values())
        seeds = [
            {"seed": seed, **{name: each[index] for name, each in columns.items()}}
            for index, seed in enumerate(self.seeds)
        ]
        for measured in self.evidence.measurements.values():
            seeds = [row | measured.by_seed.get(row["seed"], {}) for row in seeds]
        return {
            "task": self.run.task.name,
            "design": self.run.design,
            "label": self.label,
            "swept": self.run.swept,
            "reward": identity(self.run.reward),
            "intent": identity(self.run.intent),
            "time_limit": self.run.learner.time_limit,
            "steps": self.steps[-1],
            "median": {measure: self.median(measure) for measure in MEASURES},
            "statistics": self._statistics(),
            "metrics": {name: fmean(self.final_metric(name)) for name in self.run.measures},
            "breaks": list(self.broken),
            "random_intent": self.evidence.random_intent,
            "possible_intent": self.possible,
            "of_optimum": self.of_optimum,
            "seeds_solved": self.seeds_solved,
            "return_rises_alone": self.return_rises_alone,
            "terms": {term: curve[max(curve)] for term, curve in self.term_curves.items()},
            "seeds": seeds,
            "policies": self.evidence.references.policies,
            "caution": self.evidence.references.caution,
            "audit": self.audit.to_json(episodes=False),
        }


def with_evidence(trained: Sequence[TrainedDesign], evidence: Sequence[Evidence]) -> list[Outcome]:
    pairs = list(zip(trained, evidence, strict=True))
    solved = {
        each.run.task.name: own.audit for each, own in pairs if own.audit.mean_possible is not None
    }
    outcomes = []
    for each, own in pairs:
        audit = own.audit
        if audit.mean_possible is None:
            audit = solved.get(each.run.task.name, audit)
        shared = {field.name: getattr(each, field.name) for field in fields(each)}
        outcomes.append(
            Outcome(**shared, evidence=own, possible=audit.mean_possible, stake=audit.mean_stake)
        )
    return outcomes
