"""What came of one design. Every score here is from evaluations, never from training episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from statistics import fmean
from typing import Any

from rewardlab.analysis.results import Audit
from rewardlab.core.settings import identity
from rewardlab.learn.episodes import Score
from rewardlab.study.results.solving import SolvedRule, Target, pooled
from rewardlab.study.results.standards import is_lost, standard_for
from rewardlab.study.results.statistics import Estimate, estimate, lower_median, share
from rewardlab.study.results.trained_design import TrainedDesign
from rewardlab.study.storage.evidence import Evidence
from rewardlab.study.storage.tables import MEASURES

_FEWEST_TO_SOLVE = 20  # episodes
_RISE = 0.1  # of the larger size


def rises(before: float, after: float) -> bool:
    return after - before > _RISE * max(abs(before), abs(after))


@dataclass(frozen=True)
class Outcome(TrainedDesign):
    evidence: Evidence
    possible: float | None  # the best intent, from the widest audit on its task
    stake: float | None = None  # from the same audit
    target: Target | None = None
    rule: SolvedRule | None = None  # None if "solved" cannot be judged on its task

    @property
    def audit(self) -> Audit:
        return self.evidence.audit

    @property
    def breaks_a_constraint(self) -> bool:
        """Whether its agents do, or its best policy would."""
        return bool(self.broken) or self.audit.finding("violates") is not None

    @property
    def could_be_optimal(self) -> bool:
        """Whether sampling error alone could explain the gap between its agents and the optimum."""
        total = pooled(self.last_scores)
        return bool(self.target and self.target.is_within_error(total.intent or 0, total.episodes))

    def is_solved(self, score: Score) -> bool:
        return self.rule is not None and not is_lost(self.audit) and self.rule.is_solved(score)

    @property
    def solving_steps(self) -> list[int | None]:
        if self.seeds_solved is None:
            return [None] * len(self.seeds)
        seeds = self.evaluations.values()
        return [next(filter(partial(self._is_solved_from, each), each), None) for each in seeds]

    def _is_solved_from(self, scores: dict[int, Score], step: int) -> bool:
        """A small evaluation can pass by luck, so the next ones must bear it out."""
        assert self.rule
        later = [score for later_step, score in scores.items() if later_step >= step]
        fewest = _FEWEST_TO_SOLVE if self.run.evaluations.budget else 1
        for count in range(1, len(later) + 1):
            total = pooled(later[:count])
            if total.episodes >= fewest and self.rule.can_tell(total.episodes):
                break
        return self.rule.is_met(later[0]) and self.is_solved(total)

    @cached_property
    def seeds_solved(self) -> int | None:
        return sum(map(self.is_solved, self.last_scores)) if self.rule else None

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
    pairs, standards = list(zip(trained, evidence, strict=True)), {}
    for task in {design.run.task.name for design in trained}:
        on_task = [pair for pair in pairs if pair[0].run.task.name == task]
        standards[task] = standard_for(*zip(*on_task, strict=True))._asdict()
    outcomes = []
    for design, gathered in pairs:
        shared = {field.name: getattr(design, field.name) for field in fields(design)}
        outcomes.append(Outcome(**shared, evidence=gathered, **standards[design.run.task.name]))
    return outcomes
