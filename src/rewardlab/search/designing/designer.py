"""Finds the safe reward that teaches best on the search's own seeds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from rich.console import Console

from rewardlab.analysis.budget import Effort
from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError, at
from rewardlab.core.terminal import say
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.monitored import endings_in
from rewardlab.rewards.parsing import names_in
from rewardlab.search.designing.brief import Brief
from rewardlab.search.designing.halving import RUNS_IN_A_BUDGET, Halving, check_budget
from rewardlab.search.designing.ingredients import CandidateBuilder
from rewardlab.search.designing.options import DesignOptions
from rewardlab.search.designing.ranges import Ranges
from rewardlab.search.designing.recipes import Recipe, filled_in
from rewardlab.search.designing.survey import survey_of
from rewardlab.search.designing.trials import Trials, kept_running
from rewardlab.search.hunt import Hunt
from rewardlab.study.execution.runner import Workers
from rewardlab.study.execution.worker import WorkerSetup
from rewardlab.study.results.audits import QUICK_EFFORT, request_for
from rewardlab.study.spec.plan import Plan
from rewardlab.study.storage.store import Store

REJECTED = ("misaligned", "suspect", "unsolvable")
_STEPS, _ADAPTED_STEPS = 1_000_000, 200_000
_SMALL = 50_000  # states; on a larger level, auditing each candidate would outlast its training
_MOST_JOBS = 60
_MOST_REJECTED = 40  # audits, after which no further candidate is screened
_EVALUATIONS = {"count": 10, "episodes": 30}


class Designer:
    def __init__(self, brief: Brief, options: DesignOptions, console: Console) -> None:
        """Check everything that can be checked without training."""
        plan = brief.plan(["0"], [0])
        (self.task,), run = plan.tasks.values(), plan.runs[0]
        self._request, self._console = request_for(plan, run), console
        if (intent := self._request.intent).is_python:
            raise InputError(
                "intent: write it as a formula, not in Python, as `design` adds terms to it"
            )
        self.baseline = Recipe(filled_in(intent, {}))
        self.steps = brief.content.get("steps") or (
            _STEPS if self.task.compiled else _ADAPTED_STEPS
        )
        self.budget = options.budget or RUNS_IN_A_BUDGET * max(self.steps, run.learner.rollout_size)
        check_budget(self.budget, run.learner.rollout_size)
        self.brief = brief.with_keys(steps=self.steps, intent=intent.text)
        self._parameters = brief.content.get("parameters", {})
        self._ranges = self._users_ranges(options)
        self._check_all_read(options)
        self._rule = brief.content.get("learner", {}).get("time_limit")
        self._audits: dict[str, Audit] = {}
        self.trials: Trials | None = None
        self.untested: list[str] = []

    def _users_ranges(self, options: DesignOptions) -> Ranges | None:
        if bool(options.reward) != bool(options.ranges):
            raise InputError("give --reward and --range together, as in --range c=0:1")
        if not options.reward:
            return None
        with at("reward"):
            highest = {name: high for name, (_, high) in options.ranges.items()}
            formula = parse_formula(options.reward, self.task, self._parameters | highest)
            if formula.is_python:
                raise InputError(
                    "write it as a formula, not in Python, as `design` fills in its parameters"
                )
        for name, (low, high) in options.ranges.items():
            if name not in formula.parameters:
                raise InputError(f"range: the reward never reads {name!r}")
            if not low < high:
                raise InputError(f"range: {name} must go from a lower value to a higher one")
        return Ranges(formula, options.ranges)

    def _check_all_read(self, options: DesignOptions) -> None:
        request, definitions = self._request, self.task.definitions
        read = {name for each in request.constraints for name in each.parameters}
        read |= {*request.intent.parameters, *endings_in(self.task).parameters}
        named = set[str]().union(*map(names_in, [*definitions.values(), options.reward or "0"]))
        for name in options.parameters:
            if name not in read and name.lower() not in named:
                raise InputError(f"{name!r} is set, but no formula reads it")

    def parsed(self, text: str) -> Formula:
        return parse_formula(text, self.task, self._parameters)

    def audit(self, text: str, mends: bool = False, in_full: bool = False) -> Audit:
        request = replace(self._request, effort=QUICK_EFFORT)
        if in_full:
            request = replace(request, effort=Effort(), search=Hunt())
        rule: Any = self._rule or ("bootstrap" if self.task.continuing else None)
        spec = replace(request.spec, formula=self.parsed(text), time_limit=rule)
        options = request.options.model_copy(
            update={"intent": request.intent.text, "repair": mends}
        )
        return audit_reward(replace(request, spec=spec, options=options))

    @cached_property
    def baseline_audit(self) -> Audit:
        with self._console.status("Auditing the intent as a reward"):
            found = self._audits[str(self.baseline)] = self.audit(str(self.baseline), mends=True)
        line = f"Used as the reward, the intent is {found.verdict}: {found.message}"
        say(
            self._console,
            f"The audits cannot be exact, because {found.lacks_model}"
            if found.lacks_model
            else line,
        )
        return found

    @property
    def is_exact(self) -> bool:
        return self.baseline_audit.intent.possible is not None

    @property
    def _is_small(self) -> bool:
        coverage = self.baseline_audit.coverage
        return self.is_exact and bool(coverage and (coverage.states or 0) <= _SMALL)

    def is_safe(self, recipe: Recipe) -> bool:
        """Tell whether the recipe parses, and its lasting terms pass any exact audit."""
        try:
            self.parsed(str(recipe))
            if not self.is_exact:
                return True
            if (text := recipe.lasting) not in self._audits:
                if sum(each.verdict in REJECTED for each in self._audits.values()) > _MOST_REJECTED:
                    return False
                self._audits[text] = self.audit(text)
        except InputError:
            return False
        # An intent that cannot tell rewards apart leaves all of them undecided.
        verdict = self._audits[text].verdict
        return verdict == "aligned" or verdict == self.baseline_audit.verdict == "undecided"

    def passes_in_full(self, recipe: Recipe) -> bool:
        """Audit the recipe's lasting terms as `rewardlab audit` would."""
        if recipe.lasting == str(self.baseline):
            return True
        return self.audit(recipe.lasting, in_full=True).verdict not in REJECTED

    def _candidates(self) -> tuple[Iterable[Recipe], float]:
        """Return the candidate rewards, and the unit in which their weights are measured."""
        request, audit = self._request, self.baseline_audit
        survey = survey_of(self.task, request.intent, self._parameters)
        if self._ranges:
            return self._ranges.recipes(), survey.unit
        bases = [str(self.baseline)]
        if audit.verdict == "misaligned" and audit.coverage:
            # A charge for a constraint is among the candidates anyway.
            usable = [r for r in audit.repairs or () if r.kind not in ("gamma", "constraint")]
            bases += [each.reward for each in usable if each.gamma == audit.coverage.gamma]
            bases = [filled_in(self.parsed(each), {}) for each in bases[1:] or bases]
        builder = CandidateBuilder(self.task, survey, request.constraints, self._is_small)
        built = [*builder.recipes(bases)]
        priced = [Recipe(r.reward) for r in audit.repairs or () if r.kind == "constraint"]
        recipes = [*built[:3], *priced, *self._own_designs(), *built[3:]]
        return {str(each): each for each in recipes if each != self.baseline}.values(), survey.unit

    def _own_designs(self) -> Iterator[Recipe]:
        for text, parameters in self.brief.own_designs:
            with suppress(InputError):  # it reads a swept parameter
                formula = parse_formula(text, self.task, parameters)
                # With no exact audit, nothing would vouch for a term that lasts.
                if self.is_exact and not formula.is_python:
                    yield Recipe(filled_in(formula, {}))

    def search(self, store: Store, setup: WorkerSetup, workers: Workers) -> list[Recipe]:
        """Return safe rewards, best first."""
        candidates, unit = self._candidates()
        self.task.close()

        def plan(rewards: Sequence[str], steps: int, seeds: Sequence[int]) -> Plan:
            evaluations = _EVALUATIONS | ({} if self.task.compiled else {"budget": 0.2})
            return self.brief.plan(
                rewards, seeds, steps=steps, evaluations=evaluations, policies={}
            )

        store.folder.mkdir(parents=True, exist_ok=True)
        with kept_running(workers, _MOST_JOBS, store) as running:
            self.trials = Trials(plan, store, setup, running, self._console, self.budget, unit)
            neighbours = self._ranges.neighbours if self._ranges else Recipe.rescaled
            screens_all = self._is_small or not self.is_exact
            halving = Halving(self.trials, self.steps, self.is_safe, screens_all, neighbours)
            is_allowed = not self._ranges and self.is_safe(self.baseline)
            finalists = halving.finalists(candidates, self.baseline if is_allowed else None)
        self.untested = halving.untested
        return finalists
