"""Gives the verdict on one reward and one level.

Solvers keep every policy that floats cannot tell from an optimal one. If all of those are good, or
all are bad, that settles it. Only a verdict that rests on a tie needs the tie checked exactly.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from rewardlab.analysis.budget import SECOND, Budget, OutOfBudget
from rewardlab.analysis.constrained import Cost
from rewardlab.analysis.ideal import OFFSET_TOO_LARGE, Ideal, carried_over, solve_intent, time_to
from rewardlab.analysis.mdp.automaton import Cell, cells_of
from rewardlab.analysis.mdp.endings import with_endings
from rewardlab.analysis.mdp.last_action import with_last_action
from rewardlab.analysis.mdp.product import ProductMDP, split_potentials
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, Objective, RewardTable
from rewardlab.analysis.result_parts import Verdict
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.solvers.finite_horizon import Solution, best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.solvers.optimum import Optimum, optimise
from rewardlab.core.errors import InputError, Undecided, at
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.monitored import MonitoredTask, endings_in
from rewardlab.rewards.operators import Reads, earlier_facts
from rewardlab.rewards.tree import facts_of
from rewardlab.tasks.facts import is_action_fact
from rewardlab.tasks.model import Model, ModelRequest
from rewardlab.tasks.task import Task, endings_of

_FAULTS = ("unbounded", "violates", "shortfall", "tie", "stalls")
STALLING = 2  # times the time needed
_COST_OF_A_JUDGEMENT = SECOND / 300
_COST_OF_ENUMERATING = 60
_FLOATS_CANNOT_TELL = (
    "a good policy and a bad one differ in return by less than rounding error, without being "
    "exactly tied; make the reward favour the good one more clearly, or raise gamma"
)
_NOTHING_AT_STAKE = (
    "every policy reaches the goal equally often, so the intent cannot tell rewards apart; "
    "give an intent that some policy can miss"
)
_NEGLIGIBLE = 1e-4  # rounding, as a share of the spread between the best and the worst policy


class Violation(NamedTuple):
    cost: Cost
    most: Solution  # the optimal policies that break the constraint furthest
    is_by_all: bool  # whether every optimal policy breaks it


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    fault: (
        str | None
    )  # "unbounded", "shortfall", "tie", "stalls", "violates", or why it is undecided
    level: int | None
    mdp: ProductMDP
    spec: RewardSpec
    table: RewardTable
    ideal: Ideal
    optimum: Optimum
    worst: float
    best: float
    time: float | None  # that the fastest optimal policy takes to a goal
    shown: PolicySet  # the optimal policies that show the fault, or the lack of one
    poorest: PolicySet  # the optimal policies that get the least intent
    loses: bool  # whether they get less than is possible, by more than rounding
    violations: Sequence[Violation] = ()

    @property
    def shortfall(self) -> float:
        return max(self.ideal.best.value - self.worst, 0.0)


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
        self._max_states = max_states
        self._model: tuple[ModelRequest, Model] | None = None
        self._mdps: dict[tuple[Cell, ...], ProductMDP] = {}  # the model's first, and its latest
        self._ideal: tuple[int | None, ProductMDP, Ideal] | None = None
        self._passed: dict[str, bool] = {}

    @property
    def fixed_parameters(self) -> set[str]:
        """Those that the intent, a constraint or an ending reads, and so no mend may change."""
        readers: tuple[Any, ...] = self.intent, *self.constraints, endings_in(self.task)
        return {name for each in readers for name in each.parameters}

    def mdp(
        self, level: int | None, rewards: Sequence[tuple[Formula, Objective]], budget: Budget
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
            level_seed=level,
            facts=read | {*endings_of(task), *({"success", "failure"} & {*task.facts})},
            decisive_facts=frozenset().union(*decisive),
            max_states=self._max_states,
            earlier_facts=earlier,
        )
        # A discovered model is not shared, as each extra fact can add states or need a deadline.
        serves = ModelRequest.covers if task.compiled else ModelRequest.__eq__
        if self._model is None or not serves(self._model[0], request):
            self._model, self._mdps = None, {}
            if self._ideal and self._ideal[0] != level:
                self._ideal = None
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
                raise Undecided(
                    "the task keeps reaching new states after the time limit; give `--time-limit "
                    "deadline` to stop the model there"
                )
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

    def _ideal_on(
        self, mdp: ProductMDP, level: int | None, budget: Budget, verdict_only: bool
    ) -> Ideal:
        if self._ideal:
            _, solved_on, ideal = self._ideal
            if solved_on is mdp:
                return ideal
            if verdict_only:
                return carried_over(ideal, mdp, self.intent, self.constraints)
        self._ideal = level, mdp, solve_intent(mdp, self.intent, self.constraints, budget)
        return self._ideal[2]

    def passes(self, spec: RewardSpec, level: int | None, budget: Budget) -> bool:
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
        self, spec: RewardSpec, level: int | None, budget: Budget, verdict_only: bool = False
    ) -> Judgement:
        """Judge a reward. With `verdict_only` that can be quicker, but no witness can be drawn."""
        budget.spend(_COST_OF_A_JUDGEMENT)
        formula, objective = spec.formula, spec.objective
        mdp = self.mdp(level, [(formula, objective)], budget)
        with at("reward"):
            table = mdp.reward_table(formula, objective)
        optimum = optimise(mdp, table, objective, budget)
        ideal = self._ideal_on(mdp, level, budget, verdict_only)
        possible = ideal.best.value

        least = best_within(optimum.played, -ideal.table, budget)
        worst, rounding = 0.0 - least.value, ideal.best.error + least.error
        most = Solution(worst, least.error, optimum.played)
        if worst < possible - rounding:
            most = best_within(optimum.played, ideal.table, budget)
        enough = possible - self.tolerance * ideal.stake - rounding
        violations = list(_violations(ideal, optimum, budget))
        is_coarse = (
            not ideal.is_constant and ideal.spread > 0 and rounding > _NEGLIGIBLE * ideal.spread
        )

        verdict: Verdict = "misaligned"
        fault, shown, time = None, least.policies, None
        if math.isinf(optimum.value):
            fault = "unbounded"
        elif ideal.obstacle:
            verdict = "unsolvable"
        elif any(each.is_by_all for each in violations):
            fault = "violates"
        elif most.value < enough:
            fault = "shortfall"
        elif violations:
            fault = doubt_about(optimum) or "violates"
        elif worst < enough:
            fault = doubt_about(optimum) or "tie"
        elif is_coarse and worst < enough + 2 * rounding:
            fault = OFFSET_TOO_LARGE
        elif ideal.fastest:
            reaching = most if ideal.is_goal else best_within(optimum.played, ideal.goal, budget)
            if reaching.value > 0:
                time, shown = time_to(ideal.goal, reaching, budget)
                too_long = STALLING * ideal.fastest.time + 1e-6
                if time > too_long:
                    fault = "stalls"
                # Were the ties false, only the slow policies might be optimal.
                elif mdp.space.is_deterministic:
                    slowest = time_to(ideal.goal, reaching, budget, slowest=True)
                    fault = doubt_about(optimum) if slowest.time > too_long else None
        if verdict != "unsolvable" and fault not in _FAULTS:
            fault = fault or (_NOTHING_AT_STAKE if ideal.is_constant else optimum.caveat)
            verdict = "undecided" if fault else "aligned"
        solution = (mdp, spec, table, ideal, optimum)
        behaviour = (time, shown, least.policies, worst < possible - rounding, violations)
        return Judgement(verdict, fault, level, *solution, worst, most.value, *behaviour)


def _violations(ideal: Ideal, optimum: Optimum, budget: Budget) -> Iterator[Violation]:
    for cost in ideal.costs:
        most = best_within(optimum.played, cost.table, budget)
        if cost.is_over(most.value, most.error):
            negated, error, _ = best_within(optimum.played, -cost.table, budget)
            yield Violation(cost, most, cost.is_over(-negated, error))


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


def doubt_about(optimum: Optimum) -> str | None:
    """Say why the optimum's ties cannot be trusted, or return None if they can."""
    try:
        return None if optimum.ties_are_exact() else _FLOATS_CANNOT_TELL
    except OutOfBudget:
        raise
    except Undecided as reason:
        return str(reason)
