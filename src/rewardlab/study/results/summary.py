"""What came of a study: its tables, its statistics and its answer."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from rewardlab.study.results.conclusions import paragraphs, question
from rewardlab.study.results.diagnosis import diagnose
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.standings import DesignRankings, Standings, standings_of
from rewardlab.study.storage.store import FORMAT_VERSION, REPORT

ALL_TASKS = "All tasks"


@dataclass(frozen=True)
class Summary:
    name: str
    description: str
    folder: Path
    outcomes: list[Outcome]
    unfinished: dict[str, str]  # the cause, by the run's label
    paths: dict[str, str]  # how each task was simulated, and why
    baseline: str | None = None  # the label of the design with which the others are compared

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
    def standings(self) -> dict[str | None, Standings]:
        """The designs in order, by task. The key None is for all tasks, if they share designs."""
        return standings_of(self.by_task(), self.baseline)

    @property
    def rankings(self) -> dict[str | None, DesignRankings]:
        return {task: each.rankings for task, each in self.standings.items()}

    def best_first(self, task: str) -> list[Outcome]:
        return [design.outcomes[0] for design in self.standings[task].order]

    @property
    def question(self) -> str:
        """The study's description, or else the question that its designs imply."""
        return self.description.strip() or question(self.outcomes, self.baseline)

    def answers(self) -> dict[str, list[str]]:
        """Return two paragraphs for each task: what was found, and how sure that is.

        The second is left out where there is nothing to compare.
        """
        return {task or ALL_TASKS: paragraphs(each) for task, each in self.standings.items()}

    def to_json(self) -> dict[str, Any]:
        diagnoses = [(found := diagnose(each)) and found._asdict() for each in self.outcomes]
        overall = self.rankings.get(None)
        return {
            "format_version": FORMAT_VERSION,
            "study": self.name,
            "question": self.question,
            "answer": self.answers(),
            "baseline": self.baseline,
            "standings": {
                task or ALL_TASKS: each.to_json() for task, each in self.standings.items()
            },
            "paths": self.paths,
            "results": [
                outcome.to_json() | {"diagnosis": diagnosis}
                for outcome, diagnosis in zip(self.outcomes, diagnoses, strict=True)
            ],
            "comparisons": {task: self.rankings[task].to_json() for task in self.by_task()},
            "overall": overall and overall.to_json(),
            "unfinished": self.unfinished,
        }
