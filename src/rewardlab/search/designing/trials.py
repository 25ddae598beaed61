"""Trains candidates on the search's own seeds, within its budget. Every run is stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from rich.console import Console

from rewardlab.analysis.explain.wording import counted
from rewardlab.core.errors import InputError
from rewardlab.core.terminal import say
from rewardlab.search.designing.recipes import Recipe
from rewardlab.study.execution.processes import Submit
from rewardlab.study.execution.runner import Workers, already_stored
from rewardlab.study.execution.worker import WorkerSetup
from rewardlab.study.results.trained_design import TrainedDesign
from rewardlab.study.spec.plan import Plan
from rewardlab.study.storage.fitting import fitted_to
from rewardlab.study.storage.store import Store
from rewardlab.study.storage.versions import claim
from rewardlab.study.training import train

FIRST_SEED = 1001  # far from those of the confirmation
_PRICE_OF_EXCESS = 3  # units of the intent, for one unit past a constraint's bound
_TIE_BREAK = 0.01


class Result(NamedTuple):
    score: float  # the mean of the final intent and its mean over training, less any penalty
    intent: float
    idle_terms: frozenset[str]  # those that never paid anything
    seeds: int
    steps: int


@dataclass
class Trials:
    # Takes the rewards, the steps of a run and the seeds.
    plan: Callable[[Sequence[str], int, Sequence[int]], Plan]
    store: Store
    setup: WorkerSetup
    workers: Workers
    console: Console
    budget: int
    unit: float

    def __post_init__(self) -> None:
        self.results: dict[str, Result] = {}  # each reward's latest
        self._trained: set[tuple[str, int, int]] = set()

    @property
    def spent(self) -> int:
        """The training steps that the search has used.

        Stored runs count too, so that a resumed search makes the same decisions.
        """
        return sum(steps for _, steps, _ in self._trained)

    def within(
        self, recipes: Sequence[Recipe], steps: int, seeds: int, share: float
    ) -> list[Recipe]:
        """Return the first recipes that can be trained before this share of the budget is spent."""
        left, chosen = share * self.budget - self.spent, dict[str, Recipe]()
        for recipe in recipes:
            if (text := str(recipe)) not in chosen:
                left -= steps * sum((text, steps, n) not in self._trained for n in range(seeds))
                if left < 0:
                    break
                chosen[text] = recipe
        return list(chosen.values())

    def ranked(self, title: str, recipes: Sequence[Recipe], steps: int, seeds: int) -> list[Recipe]:
        """Train them, and return those that finished, best first. Equals keep their order."""
        if not recipes:
            return []
        texts = [str(each) for each in recipes]
        plan = self.plan(texts, steps, range(FIRST_SEED, FIRST_SEED + seeds))
        plan = fitted_to(plan, self.store)
        sizes = (
            counted(len(texts), "reward"),
            counted(seeds, "seed"),
            counted(plan.runs[0].steps, "step"),
        )
        stored = already_stored(sum(map(self.store.is_finished, plan.runs)))
        say(self.console, "{}: training {}, each with {} of {}{}".format(title, *sizes, stored))
        with claim(self.store, plan.runs, {"name": "search", "description": title, "paths": {}}):
            self.store.keep_tables(plan.tables)
            shown = self.console if self.console.is_terminal else None
            scores = train(plan.runs, self.store, self.setup, self.workers, shown)
        if not scores.designs:
            raise InputError(
                f"no candidate could be trained: {next(iter(scores.unfinished.values()))}"
            )
        self._trained |= {(text, steps, seed) for text in texts for seed in range(seeds)}
        found = {
            each.run.reward.formula: self._result(each)
            for each in scores.designs
            if len(each.seeds) == seeds
        }
        self.results |= found
        finished = [each for each in recipes if str(each) in found]
        ranked = sorted(finished, key=lambda each: -self.score(each))
        for best in ranked[:1]:
            say(
                self.console,
                f"  The best reaches an intent of {found[str(best)].intent:.4g}: {best}",
            )
        return ranked

    def score(self, recipe: Recipe) -> float:
        return self.results[str(recipe)].score

    def _result(self, trained: TrainedDesign) -> Result:
        intent, stats = fmean(trained.final("intent")), trained.training_stats.values()
        # Where no evaluation has met the goal yet, training episodes may have.
        successes = fmean(each.successes / max(each.episodes, 1) for each in stats)
        excess = sum(
            max(each.bound.excess(fmean(trained.final_metric(each.name))), 0)
            / max(abs(each.bound.limit), 1)
            for each in trained.run.constraints
        )
        score = (intent + fmean(trained.areas)) / 2
        score += self.unit * (_TIE_BREAK * successes - _PRICE_OF_EXCESS * excess)
        paid = {
            term
            for by_step in trained.term_returns.values()
            for by_term in by_step.values()
            for term, amount in by_term.items()
            if amount
        }
        idle = frozenset(trained.term_curves.keys() - paid)
        return Result(score, intent, idle, len(trained.seeds), trained.run.steps)


@dataclass(frozen=True)
class _Started:
    """Workers that outlast a batch of jobs, and keep their code and their levels."""

    workers: Workers
    submit: Submit

    @property
    def waits_for(self) -> str:
        return self.workers.waits_for

    def describe(self, num_jobs: int) -> str:
        return self.workers.describe(num_jobs)

    def start(self, num_jobs: int, store: Store) -> AbstractContextManager[Submit]:
        return nullcontext(self.submit)


@contextmanager
def kept_running(workers: Workers, most_jobs: int, store: Store) -> Iterator[Workers]:
    first: list[Mapping[str, str]] = []  # another environment would replace their processes

    with workers.start(most_jobs, store) as submit:

        def submit_alike(job: bytes, environment: Mapping[str, str]) -> Future:
            first.append(environment)
            return submit(job, first[0])

        yield _Started(workers, submit_alike)
