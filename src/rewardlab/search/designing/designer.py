"""Finds the safe reward that teaches best on the search's own seeds."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rich.console import Console

from rewardlab.analysis.audit import AuditRequest
from rewardlab.analysis.budget import Effort
from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.result_parts import Repair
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
from rewardlab.search.designing.recipes import Recipe
from rewardlab.search.designing.survey import Survey, survey_of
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
        self._request = replace(request_for(plan, run), effort=QUICK_EFFORT)
        self._console, self._options, self.version = console, options, run.condition
        if (intent := self._request.intent).is_python:
            raise InputError(
                "intent: write it as a formula, not in Python, as `design` adds terms to it"
            )
        self.baseline = Recipe.of(intent)
        self.steps = brief.content.get("steps") or (
            _STEPS if self.task.compiled else _ADAPTED_STEPS
        )
        self.budget = options.budget or RUNS_IN_A_BUDGET * max(self.steps, run.learner.rollout_size)
        self._rollout_size = run.learner.rollout_size
        check_budget(self.budget, self._rollout_size)
        self.brief = brief.with_keys(steps=self.steps, intent=intent.text)
        self._parameters = brief.content.get("parameters", {})
        self._ranges = self._users_ranges(options)
        self._check_all_read(options)
        self._rule = brief.content.get("learner", {}).get("time_limit")
        self._audits: dict[Recipe, Audit] = {}  # those that screen the candidates
        self._full_audits: dict[Recipe, Audit] = {}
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

    def question(self, folder: Path) -> str:
        """Return a hash of all that the user has asked, with paths as seen from `folder`."""
        tuned = self._options.reward, self._options.ranges
        asked = self.brief.seen_from(folder), self.brief.own_designs, tuned, self.budget
        text = json.dumps(asked, sort_keys=True, default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def parsed(self, recipe: Recipe) -> Formula:
        return parse_formula(str(recipe), self.task, self._parameters)

    def _audit(self, recipe: Recipe, request: AuditRequest, mends: bool = False) -> Audit:
        rule: Any = self._rule or ("bootstrap" if self.task.continuing else None)
        spec = replace(request.spec, formula=self.parsed(recipe), time_limit=rule)
        options = request.options.model_copy(
            update={"intent": request.intent.text, "repair": mends}
        )
        return audit_reward(replace(request, spec=spec, options=options))

    def _full_request(self) -> AuditRequest:
        """Return a request with the effort of `rewardlab audit`, and none of the earlier models.

        A quick audit may have refused one, and the environment behind one may have been closed.
        """
        return replace(self._request, effort=Effort(), known={}, modelled={})

    @cached_property
    def baseline_audit(self) -> Audit:
        with self._console.status("Auditing the intent as a reward"):
            audit = self._audit(self.baseline, self._request, mends=True)
            if audit.intent.possible is None or audit.verdict == "unsolvable":
                # More effort may reach a larger task, or a level that can be won.
                self._request = self._full_request()
                audit = self._audit(self.baseline, self._request, mends=True)
        self._audits[self.baseline] = audit
        line = f"Used as the reward, the intent is {audit.verdict}: {audit.message}"
        if audit.lacks_model:
            line = f"The audits cannot be exact, because {audit.lacks_model}"
        say(self._console, line)
        return audit

    @cached_property
    def survey(self) -> Survey:
        return survey_of(self.task, self._request.intent, self._parameters)

    @property
    def is_tuning(self) -> bool:
        return self._ranges is not None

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
            self.parsed(recipe)
            if not self.is_exact:
                return True
            if (lasting := recipe.lasting) not in self._audits:
                if sum(each.verdict in REJECTED for each in self._audits.values()) > _MOST_REJECTED:
                    return False
                self._audits[lasting] = self._audit(lasting, self._request)
        except InputError:
            return False
        # An intent that cannot tell rewards apart leaves all of them undecided.
        verdict = self._audits[lasting].verdict
        return verdict == "aligned" or verdict == self.baseline_audit.verdict == "undecided"

    def full_audit(self, recipe: Recipe) -> Audit:
        """Audit the recipe's lasting terms as `rewardlab audit` would.

        The baseline needs no search here, as the confirmation searches it with trained agents.
        """
        lasting = recipe.lasting
        screened = self._audits.get(lasting) if self._request.effort == Effort() else None
        if screened and (lasting == self.baseline or not screened.lacks_model):
            return screened
        if lasting not in self._full_audits:
            search = None if lasting == self.baseline else Hunt()
            with self._console.status("Auditing the best reward in full"):
                request = replace(self._full_request(), search=search)
                self._full_audits[lasting] = self._audit(lasting, request)
        return self._full_audits[lasting]

    def _candidates(self) -> tuple[Iterable[Recipe], float]:
        """Return the candidate rewards, and the unit in which their weights are measured."""
        if self._ranges:
            return self._ranges.recipes(), self.survey.unit
        audit, bases = self.baseline_audit, []
        if audit.verdict == "misaligned" and audit.coverage:
            # A charge for a constraint is among the candidates anyway.
            usable = [r for r in audit.repairs or () if r.kind not in ("gamma", "constraint")]
            bases = [self._mended(mend) for mend in usable if mend.gamma == audit.coverage.gamma]
        constraints = self._request.constraints
        builder = CandidateBuilder(self.task, self.survey, constraints, self._is_small)
        built = [*builder.recipes(bases or [self.baseline])]
        priced = [self._mended(r) for r in audit.repairs or () if r.kind == "constraint"]
        recipes = [*built[:3], *priced, *self._own_designs(), *built[3:]]
        distinct = {str(recipe): recipe for recipe in recipes if recipe != self.baseline}
        return distinct.values(), self.survey.unit

    def _mended(self, mend: Repair) -> Recipe:
        return Recipe.of(parse_formula(mend.reward, self.task, self._parameters | mend.parameters))

    def _own_designs(self) -> Iterator[Recipe]:
        for text, parameters in self.brief.own_designs:
            with suppress(InputError):  # it reads a swept parameter
                formula = parse_formula(text, self.task, parameters)
                # With no exact audit, nothing would vouch for a term that lasts.
                if self.is_exact and not formula.is_python:
                    yield Recipe.of(formula)

    def search(self, store: Store, setup: WorkerSetup, workers: Workers) -> list[Recipe]:
        """Return safe rewards, best first."""
        candidates, unit = self._candidates()
        if not self.is_exact:  # or else its audits go on stepping the environment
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
            halving = Halving(
                self.trials, self.steps, self.is_safe, screens_all, neighbours, self._rollout_size
            )
            is_allowed = not self._ranges and self.is_safe(self.baseline)
            finalists = halving.finalists(candidates, self.baseline if is_allowed else None)
        self.untested = halving.untested
        return finalists
