"""What came of a study. Every figure here is from evaluations, never from training episodes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any

from rewardlab.analysis.results import Audit
from rewardlab.learn.episodes import Score
from rewardlab.study.audits import audit_key
from rewardlab.study.plan import Plan
from rewardlab.study.runs import Run, design_label
from rewardlab.study.store import FORMAT_VERSION, Store, replacing, write_json
from rewardlab.study.tables import (
    CURVES,
    EVALUATIONS,
    MEASURES,
    TERMS,
    Accounts,
    write_accounts,
    write_scores,
)

SOLVED_SUCCESS = 0.9
_RISE = 0.1  # of the larger size


def _solved(score: Score) -> bool:
    return score.success is not None and score.success >= SOLVED_SUCCESS


def _rises(before: float, after: float) -> bool:
    return after - before > _RISE * max(abs(before), abs(after))


@dataclass(frozen=True)
class Outcome:
    """The finished seeds of one task, design and point of a sweep."""

    run: Run  # any one of them, for the settings that they share
    evaluations: dict[int, dict[int, Score]]  # by seed, then by step
    audit: Audit
    accounts: dict[int, Accounts]  # by seed
    stage_starts: dict[int, list[int]]  # by seed, under a curriculum

    @property
    def label(self) -> str:
        return design_label(self.run.design, self.run.swept)

    @property
    def steps(self) -> list[int]:
        return list(next(iter(self.evaluations.values())))

    def curves(self, measure: str) -> list[list[Any]]:
        """[seed][evaluation]"""
        seeds = self.evaluations.values()
        return [[getattr(score, MEASURES[measure]) for score in seed.values()] for seed in seeds]

    def final(self, measure: str) -> list[Any]:
        return [curve[-1] for curve in self.curves(measure)]

    def median(self, measure: str) -> float | None:
        values = self.final(measure)
        return None if None in values else median(values)

    @property
    def seeds_solved(self) -> int | None:
        """How many seeds end solved, or None on a task with no goal."""
        if self.median("success") is None:
            return None
        return sum(_solved(scores[self.steps[-1]]) for scores in self.evaluations.values())

    def term_curves(self) -> dict[str, dict[int, float]]:
        """What each term paid per training episode, by step, as the median over seeds."""
        paid: dict[str, dict[int, list[float]]] = {}
        for accounts in self.accounts.values():
            for step, by_term in accounts.items():
                for term, amount in by_term.items():
                    paid.setdefault(term, {}).setdefault(step, []).append(amount)
        return {
            term: {step: median(each[step]) for step in sorted(each)} for term, each in paid.items()
        }

    @property
    def seeds_astray(self) -> int:
        """On how many seeds the own return rose, and an intent with room to rise did not."""
        possible = self.audit.mean_possible
        flagged = [
            _rises(paid[0], paid[-1])
            and not _rises(intent[0], intent[-1])
            and (possible is None or _rises(intent[-1], possible))
            for paid, intent in zip(self.curves("return"), self.curves("intent"), strict=True)
        ]
        return sum(flagged)

    @property
    def return_rises_alone(self) -> bool:
        return 2 * self.seeds_astray >= len(self.evaluations)

    def to_json(self) -> dict[str, Any]:
        finals = {measure: self.final(measure) for measure in MEASURES}
        seeds = [
            {
                "seed": seed,
                **{measure: values[index] for measure, values in finals.items()},
                "steps_to_solve": next((step for step in scores if _solved(scores[step])), None),
                **({"stage_starts": self.stage_starts[seed]} if self.run.curriculum else {}),
            }
            for index, (seed, scores) in enumerate(self.evaluations.items())
        ]
        return {
            "task": self.run.task.name,
            "design": self.run.design,
            "swept": self.run.swept,
            "reward": self.run.reward.model_dump(),
            "intent": self.run.intent.model_dump(),
            "time_limit": self.run.learner.time_limit,
            "steps": self.steps[-1],
            "median": {measure: self.median(measure) for measure in MEASURES},
            "seeds_solved": self.seeds_solved,
            "return_rises_alone": self.return_rises_alone,
            "terms": {term: curve[max(curve)] for term, curve in self.term_curves().items()},
            "seeds": seeds,
            "audit": self.audit.to_json(episodes=False),
        }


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
        return self.folder / "report.html"

    def rows(self) -> list[dict[str, Any]]:
        """Each seed's last evaluation, flat, as `pandas.DataFrame` takes it."""
        return [
            {"task": each["task"], "design": each["design"], **each["swept"], **seed}
            | {"audit": each["audit"]["verdict"]}
            for each in self.to_json()["results"]
            for seed in each["seeds"]
        ]

    def by_task(self) -> dict[str, list[Outcome]]:
        groups = groupby(self.outcomes, lambda outcome: outcome.run.task.name)
        return {task: list(outcomes) for task, outcomes in groups}

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "study": self.name,
            "paths": self.paths,
            "results": [outcome.to_json() for outcome in self.outcomes],
            "unfinished": self.unfinished,
        }


def _condition(run: Run) -> tuple[str, str, dict[str, Any]]:
    return run.task.name, run.design, run.swept


def summarise(
    plan: Plan, store: Store, audits: Mapping[Hashable, Audit], failures: Mapping[str, str]
) -> Summary:
    """Gather the stored runs into the study's tables and `summary.json`."""
    finished, unfinished = [], {}
    for run in plan.runs:
        if store.is_finished(run):
            finished.append(run)
        else:
            unfinished[run.label] = failures[run.folder]
    swept = list(dict.fromkeys(key for run in plan.runs for key in run.swept))
    # Curves are long and not needed again, so they pass through one run at a time.
    curves = ((run, store.scores(run, CURVES)) for run in finished)
    evaluated = [(run, store.scores(run, EVALUATIONS)) for run in finished]
    for table, scores in ((CURVES, curves), (EVALUATIONS, evaluated)):
        with replacing(store.folder / table) as file:
            write_scores(file, swept, scores)
    accounted = [(run, store.accounts(run)) for run in finished]
    with replacing(store.folder / TERMS) as file:
        write_accounts(file, swept, accounted)
    paid = {run.folder: accounts for run, accounts in accounted}
    outcomes = []
    for _, group in groupby(evaluated, lambda pair: _condition(pair[0])):
        seeds = list(group)
        first, by_seed = seeds[0][0], {run.seed: by_step for run, by_step in seeds}
        accounts = {run.seed: paid[run.folder] for run, _ in seeds}
        starts = {run.seed: store.stage_starts(run) for run, _ in seeds if run.curriculum}
        outcomes.append(Outcome(first, by_seed, audits[audit_key(first)], accounts, starts))
    paths = {name: task.path for name, task in plan.tasks.items()}
    results = Summary(plan.name, plan.description, store.folder, outcomes, unfinished, paths)
    write_json(store.folder / "summary.json", results.to_json())
    return results
