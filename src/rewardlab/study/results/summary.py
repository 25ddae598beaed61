"""What came of a study: its tables, its statistics and its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rewardlab.study.results.answers import answers, listed
from rewardlab.study.results.diagnosis import diagnose
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.rankings import Ranking, rank_groups
from rewardlab.study.results.statistics import Sample
from rewardlab.study.storage.store import FORMAT_VERSION, REPORT


class DesignRankings(NamedTuple):
    """The designs against each other, on one task or over all."""

    final_intent: Ranking
    area_under_curve: Ranking

    def words(self, what: str = "intent") -> list[str]:
        return answers(
            (self.final_intent, f"the final {what}"),
            (self.area_under_curve, f"the mean {what} over training"),
        )

    def to_json(self) -> dict[str, Any]:
        return {name: ranking.to_json() for name, ranking in self._asdict().items()}


@dataclass(frozen=True)
class Summary:
    name: str
    description: str
    folder: Path
    outcomes: list[Outcome]
    unfinished: dict[str, str]  # the cause, by the run's label
    paths: dict[str, str]  # how each task was simulated, and why

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def rows(self) -> list[dict[str, Any]]:
        """Return each seed's last evaluation, flat, as `pandas.DataFrame` takes it."""
        return [
            {"task": each["task"], "design": each["design"], **each["swept"], **seed}
            | {"audit": each["audit"]["verdict"]}
            for each in map(Outcome.to_json, self.outcomes)
            for seed in each["seeds"]
        ]

    def by_task(self) -> dict[str, list[Outcome]]:
        groups = groupby(self.outcomes, lambda outcome: outcome.run.task.name)
        return {task: list(outcomes) for task, outcomes in groups}

    @cached_property
    def rankings(self) -> dict[str | None, DesignRankings]:
        """The rankings by task.

        The key None has the one over all tasks, if they share several designs. A design that breaks
        a constraint is left out.
        """
        tasks = {
            task: [each for each in outcomes if not each.breaks_a_constraint]
            for task, outcomes in self.by_task().items()
        }
        entries: dict[str | None, list[Mapping[str, Sample]]] = {
            task: [{each.label: [_scores(each)[at]] for each in own} for at in range(2)]
            for task, own in tasks.items()
        }
        scaled = [_scaled(outcomes) if outcomes else {} for outcomes in tasks.values()]
        common = [label for label in (scaled or [{}])[0] if all(label in s for s in scaled)]
        if len(tasks) > 1 and len(common) > 1:
            overall: list[Mapping[str, Sample]] = [
                {label: [each[label][at] for each in scaled] for label in common} for at in range(2)
            ]
            entries = {None: overall, **entries}
        rankings = iter(rank_groups([groups for both in entries.values() for groups in both]))
        return {task: DesignRankings(next(rankings), next(rankings)) for task in entries}

    def answers(self) -> dict[str, list[str]]:
        """Word each ranking's answer, keyed by the task that it covers."""
        found = {
            task or "All tasks": rankings.words("intent" if task else "scaled intent")
            for task, rankings in self.rankings.items()
        }
        for task, outcomes in self.by_task().items():
            barred = [each.label for each in outcomes if each.breaks_a_constraint]
            if 0 < len(barred) < len(outcomes):
                verb = "breaks" if len(barred) == 1 else "break"
                found[task][0] += f" {listed(barred)} {verb} a constraint, and cannot be best."
        return found

    def to_json(self) -> dict[str, Any]:
        diagnoses = [(found := diagnose(each)) and found._asdict() for each in self.outcomes]
        overall = self.rankings.get(None)
        return {
            "format_version": FORMAT_VERSION,
            "study": self.name,
            "answer": self.answers(),
            "paths": self.paths,
            "results": [
                outcome.to_json() | {"diagnosis": diagnosis}
                for outcome, diagnosis in zip(self.outcomes, diagnoses, strict=True)
            ],
            "comparisons": {task: self.rankings[task].to_json() for task in self.by_task()},
            "overall": overall and overall.to_json(),
            "unfinished": self.unfinished,
        }


def _scores(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    return np.array(outcome.final("intent")), np.array(outcome.areas)


def _scaled(outcomes: Sequence[Outcome]) -> dict[str, list[np.ndarray]]:
    """Scale scores from the random policy (0) to the optimum (1), or from worst to best seed."""
    finals = np.concatenate([each.final("intent") for each in outcomes])
    low, high = finals.min(), finals.max()
    if known := next((each for each in outcomes if each.of_optimum is not None), None):
        low, high = known.evidence.random_intent, known.possible
    return {
        each.label: [(scores - low) / (high - low or 1) for scores in _scores(each)]
        for each in outcomes
    }
