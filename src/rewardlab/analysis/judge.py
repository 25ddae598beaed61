"""Builds the MDP of a level, solves the reward and the intent on it, and keeps what it can."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from rewardlab.analysis.budget import SECOND, Budget, OutOfBudget
from rewardlab.analysis.ideal import Ideal, carried_over, solve_intent
from rewardlab.analysis.mdp.automaton import Cell, cells_of
from rewardlab.analysis.mdp.endings import with_endings
from rewardlab.analysis.mdp.last_action import with_last_action
from rewardlab.analysis.mdp.pooling import Level, PooledLevels, pooled_model
from rewardlab.analysis.mdp.product import ProductMDP, split_potentials
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, Objective
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.sampling import is_ideal_sure
from rewardlab.analysis.solvers.optimum import every_policy, optimise
from rewardlab.analysis.verdict import Judgement, Solved, judgement_of
from rewardlab.core.errors import InputError, Undecided, at
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.monitored import MonitoredTask, endings_in
from rewardlab.rewards.operators import Reads, earlier_facts
from rewardlab.rewards.tree import facts_of
from rewardlab.tasks.facts import is_action_fact
from rewardlab.tasks.model import Model, ModelRequest
from rewardlab.tasks.task import Task, endings_of

_COST_OF_A_JUDGEMENT = SECOND / 300
_COST_OF_A_POOLED_LEVEL = SECOND / 3000  # in each judgement
_COST_OF_ENUMERATING = 60


class Judge:
    """Judges rewards against one intent.

    It keeps the last level that it built, so callers should finish with one before the next.
    """

    def __init__(
        self,
        task: Task,
        intent: Formula,
        tolerance: float,
        max_states: int,
        constraints: Sequence[Constraint] = (),
    ) -> None:
        self.constraints = constraints
        self.task = task
        self.intent = intent
        self.tolerance = tolerance
        # In a sample, one level with nothing at stake or an impossible event still gets a verdict.
        self.waived_reasons: set[str] = set()
        self._max_states = max_states
        self._level: Level = None
        self._model: tuple[ModelRequest, Model] | None = None
        self._mdps: dict[tuple[Cell, ...], ProductMDP] = {}  # the model's first, and its latest
        self._ideal: tuple[Level, ProductMDP, Ideal] | None = None
        self._passed: dict[str, bool] = {}

    def without_constraints(self) -> "Judge":
        return Judge(self.task, self.intent, self.tolerance, self._max_states)

    @property
    def fixed_parameters(self) -> set[str]:
        """Those that the intent, a constraint or an ending reads, and so no mend may change."""
        readers: tuple[Any, ...] = self.intent, *self.constraints, endings_in(self.task)
        return {name for each in readers for name in each.parameters}

    def mdp(
        self, level: Level, rewards: Sequence[tuple[Formula, Objective]], budget: Budget
    ) -> ProductMDP:
        yardsticks = self.intent, *(each.formula for each in self.constraints)
        task, formulas = self.task, [*((each, OVER_AN_EPISODE) for each in yardsticks), *rewards]
        endings = endings_in(task).trees
        for formula, objective in formulas:
            _check_readable(formula, objective)
        decisive = [facts_of(split_potentials(*each, task)[0]) for each in formulas]
        summands = (part for formula, _ in formulas for part in formula.summands)
        earlier = earlier_facts([*summands, *endings])
        read = frozenset().union(*(formula.facts for formula, _ in formulas))
        if task.compiled:
            # A compiled model knows the facts before each step. Only `prev(action)` adds states.
            earlier = frozenset(filter(is_action_fact, earlier))
        if task.compiled and "picked_up" in read and "carrying" in task.state_facts:
            # The mend `potential(carrying)` can then use this model, at the cost of a few kinds.
            read |= {"carrying"}
        request = ModelRequest(
            level_seed=None if isinstance(level, PooledLevels) else level,
            facts=read | {*endings_of(task), *({"success", "failure"} & {*task.facts})},
            decisive_facts=frozenset().union(*decisive),
            max_states=self._max_states,
            earlier_facts=earlier,
        )
        # A discovered model is not shared, as each extra fact can add states or need a deadline.
        serves = ModelRequest.covers if task.compiled else ModelRequest.__eq__
        if self._model is None or level != self._level or not serves(self._model[0], request):
            self._level, self._model, self._mdps = level, None, {}
            if self._ideal and self._ideal[0] != level:
                self._ideal = None
            if isinstance(level, PooledLevels):
                model = pooled_model(task, level, request)
            else:
                model = task.model(request)
            if last_action := sorted(filter(is_action_fact, earlier)):
                model = with_last_action(model, last_action, request)
            if endings and isinstance(task, MonitoredTask):
                model = with_endings(model, task, task.monitor, request)
            self._model = request, model
            budget.spend(_COST_OF_ENUMERATING * len(model.graph.target))
            budget.spent += min(model.work, budget.limit / 2)
        request, model = self._model
        for (_, objective), facts in zip(formulas, decisive, strict=True):
            if model.needs_deadline and objective.rule != "deadline":
                raise model.needs_deadline
            if model.cap and model.cap.fact in facts and objective.rule != "deadline":
                raise Undecided(
                    f"the reward reads {model.cap.fact}, which has no bound without a deadline; "
                    f"give {objective.deadline_options}"
                )
        cells = cells_of((formula, objective.gamma) for formula, objective in formulas)
        if cells not in self._mdps:
            self._mdps = dict(islice(self._mdps.items(), 1))
            self._mdps[cells] = ProductMDP.build(task, model, request, cells)
            budget.spend(_COST_OF_ENUMERATING * self._mdps[cells].space.num_outcomes)
        return self._mdps[cells]

    def _ideal_on(self, mdp: ProductMDP, level: Level, budget: Budget, verdict_only: bool) -> Ideal:
        if self._ideal:
            _, solved_on, ideal = self._ideal
            if solved_on is mdp:
                return ideal
            if verdict_only:
                return carried_over(ideal, mdp, self.intent, self.constraints)
        ideal = solve_intent(mdp, self.intent, self.constraints, budget)
        if isinstance(level, PooledLevels):
            is_sure = is_ideal_sure(ideal, every_policy(mdp), level.counts, budget)
            ideal = replace(ideal, is_sure=is_sure)
        self._ideal = level, mdp, ideal
        return ideal

    def passes(self, spec: RewardSpec, level: Level, budget: Budget) -> bool:
        """Tell whether a mended reward is aligned. An error in it only means that it is not."""
        key = repr((spec, level))
        if key not in self._passed:
            try:
                self._passed[key] = (
                    self(spec, level, budget, verdict_only=True).verdict == "aligned"
                )
            except OutOfBudget:
                raise
            except (InputError, Undecided):
                self._passed[key] = False
        return self._passed[key]

    def __call__(
        self, spec: RewardSpec, level: Level, budget: Budget, verdict_only: bool = False
    ) -> Judgement:
        """Judge a reward. With `verdict_only` that can be quicker, but no witness can be drawn."""
        num_pooled = len(level.seeds) if isinstance(level, PooledLevels) else 0
        budget.spend(_COST_OF_A_JUDGEMENT + _COST_OF_A_POOLED_LEVEL * num_pooled)
        formula, objective = spec.formula, spec.objective
        mdp = self.mdp(level, [(formula, objective)], budget)
        with at("reward"):
            table = mdp.reward_table(formula, objective)
        optimum = optimise(mdp, table, objective, budget)
        ideal = self._ideal_on(mdp, level, budget, verdict_only)
        solved = Solved(level, mdp, spec, table, ideal, optimum)
        return judgement_of(solved, self.tolerance, self.waived_reasons, budget)


def _check_readable(formula: Formula, objective: Objective) -> None:
    for term in formula.terms:
        if term.reads & Reads.TRAINING:
            raise Undecided(
                f"{term.name} depends on the history of training, so it has no fixed optimum; "
                "audit the formula without it"
            )
        if Reads.CLOCK in term.reads and objective.rule != "deadline":
            raise Undecided(
                f"{term.name} reads the clock, which has a meaning only if the time limit is a "
                f"deadline; give {objective.deadline_options}"
            )
