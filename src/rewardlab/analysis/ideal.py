"""Solves the intent on one level, which shows the best that any reward could get."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.constrained import Cost, best_feasible, costs_of
from rewardlab.analysis.explain.wording import counted, figure
from rewardlab.analysis.goals import find_goals, waits_for_the_impossible
from rewardlab.analysis.mdp.product import ProductMDP
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, RewardTable
from rewardlab.analysis.result_parts import SuccessRates
from rewardlab.analysis.solvers.finite_horizon import Solution, all_equal_within, best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.solvers.optimum import every_policy
from rewardlab.core.errors import Undecided, at
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.formula import Formula

OFFSET_TOO_LARGE = (
    "the intent is so large that rounding error hides the differences between policies; subtract "
    "its constant part"
)
_ADVICE = "check the intent and the time limit"
IMPOSSIBLE_EVENT = f"the intent pays only for something that no policy can do; {_ADVICE}"


class TimeToGoal(NamedTuple):
    time: float  # until success, on average over the episodes that succeed
    policies: PolicySet
    start_times: np.ndarray  # [start]; NaN where the time does not count


@dataclass(frozen=True)
class Ideal:
    """The most that the intent can get on a level, and what stands in its way."""

    table: RewardTable
    best: Solution
    spread: (
        float  # from the best policy of all down to the worst, or some of the way if past the stake
    )
    stake: float  # what the tolerance is a share of
    is_constant: bool  # whether every policy gets the same
    is_goal: bool  # whether it is 0 or 1, and ends the episode
    goal: RewardTable  # pays 1 for each ending that raises the intent
    fastest: TimeToGoal | None  # if every best policy reaches such an ending
    success: SuccessRates | None  # on a task whose success ends the episode
    is_success: bool  # whether its value is a rate of success
    obstacle: str | None  # why no reward could serve it
    is_rate: bool  # whether it pays one fixed amount, at a goal
    needs_goal: bool  # whether it is lost without a goal
    is_lost: np.ndarray  # [start], whether that goal is out of reach
    costs: Sequence[Cost]  # of the constraints, under which all the rest is worked out
    is_feasible: bool  # whether any policy keeps them
    is_mixed: bool  # whether the best policy draws lots, and `best` holds only one of them
    is_priced: bool  # as for `Feasible`
    is_sure: bool = True  # unless sampling error could change `is_feasible`, or put a price on them


def solve_intent(
    mdp: ProductMDP, intent: Formula, constraints: Sequence[Constraint], budget: Budget
) -> Ideal:
    with at("intent"):
        table = mdp.reward_table(intent, OVER_AN_EPISODE)
    every, values = every_policy(mdp), table.pay.values
    best = best_within(every, table, budget)
    spread, rounding = _spread(mdp, table, best, budget)
    is_constant = spread <= rounding
    if is_constant and values.any() and not all_equal_within(every, table, budget):
        raise Undecided(OFFSET_TOO_LARGE)
    costs, is_mixed, is_priced, feasible = costs_of(mdp, constraints), False, False, None
    if costs:
        # Even where every policy gets the same intent, a constraint can put something at stake.
        most = (best_within(every, cost.table, budget) for cost in costs)
        is_constant = is_constant and not any(
            cost.is_over(each.value, each.error) for cost, each in zip(costs, most, strict=True)
        )
        if feasible := best_feasible(every, table, costs, budget):
            every, best, is_mixed, is_priced = feasible

    top, is_rate = float(values.max()), _is_rate(mdp, table)
    goal, has_goal, needs_goal = _goal_of(mdp, intent, table)
    # Any episode can miss a goal, so the least that a rate can be is 0.
    stake = best.value if is_rate and top > 0 else max(min(abs(best.value), spread), 0.0)
    is_goal = is_rate and has_goal and top in (0, 1)

    fastest, is_lost = None, np.zeros(len(mdp.space.starts), bool)
    if has_goal:
        reaching = best if is_goal and not is_priced else best_within(best.policies, goal, budget)
        if needs_goal and not (reaching.start_values > 0).all():
            is_lost = best_within(every, goal, budget).start_values <= 0
        if reaching.value > 0 and not is_mixed:
            rarest = reaching if is_goal else -best_within(best.policies, -goal, budget)
            if rarest.value > 0:
                if feasible and not is_priced:
                    fastest = _fastest_feasible(every, table, goal, costs, budget)
                fastest = fastest or time_to(goal, reaching, budget)
                fastest.start_times[rarest.start_values <= 0] = np.nan

    obstacle = None
    if costs and not feasible:
        texts = " and ".join(each.text for each in constraints)
        obstacle = f"no policy satisfies {texts}, whatever the reward; loosen the constraints"
    elif is_lost.all():
        limit = counted(mdp.task.max_steps, mdp.task.time_unit)
        obstacle = (
            f"no policy {'that keeps the constraints ' * bool(costs)}can succeed within {limit}, "
        )
        obstacle += "so the task is at fault and not the reward; check the task and its time limit"
    elif is_constant and not fastest:
        same = figure(best.value)
        obstacle = f"every policy gets an intent of {same}, so no reward can raise it; {_ADVICE}"
    elif top <= 0 and waits_for_the_impossible(mdp, intent):
        obstacle = IMPOSSIBLE_EVENT

    wins = mdp.success()
    is_success = is_goal and (wins is None or _is_same_goal(mdp, table, wins))
    success = None
    if wins is not None:
        success = _success_rates(every, best, None if is_success else wins, budget)
        if is_mixed:  # one of the mixture's policies may well fail on purpose
            success = success.model_copy(update={"intended": success.possible})
    return Ideal(
        table=table,
        best=best,
        spread=spread if spread > rounding else 0.0,
        stake=stake,
        is_constant=is_constant,
        is_goal=is_goal,
        goal=goal,
        fastest=fastest,
        success=success,
        is_success=is_success,
        obstacle=obstacle,
        is_rate=is_rate and top > 0,
        needs_goal=needs_goal,
        is_lost=is_lost,
        costs=costs,
        is_feasible=bool(feasible or not costs),
        is_mixed=is_mixed,
        is_priced=is_priced,
    )


def _fastest_feasible(
    allowed: PolicySet, table: RewardTable, goal: RewardTable, costs: Sequence[Cost], budget: Budget
) -> TimeToGoal | None:
    """Return the intent's fastest best policies, if one keeps the constraints.

    The policy that keeps them by the widest margin may be far slower, and would excuse a stall.
    """
    best = best_within(allowed, table, budget)
    fastest = time_to(goal, best_within(best.policies, goal, budget), budget)
    kept = best_feasible(fastest.policies, table, costs, budget)
    return fastest._replace(policies=kept.best.policies) if kept else None


def carried_over(
    ideal: Ideal, mdp: ProductMDP, intent: Formula, constraints: Sequence[Constraint]
) -> Ideal:
    """Return the ideal with the tables of another MDP of the same level.

    What a reward remembers multiplies the states, but cannot change what the intent can get. The
    policies stay those of the first MDP, so this serves for a verdict and not for a witness.
    """
    table = mdp.reward_table(intent, OVER_AN_EPISODE)
    goal, costs = _goal_of(mdp, intent, table)[0], costs_of(mdp, constraints)
    return replace(ideal, table=table, goal=goal, costs=costs)


def _is_rate(mdp: ProductMDP, table: RewardTable) -> bool:
    """Tell whether the intent pays only endings, and all of those alike."""
    values = table.pay.values
    pays_alike = ((values == 0) | (values == values.max()) & mdp.terminated).all()
    return bool(table.offset == 0 and pays_alike)


def _goal_of(
    mdp: ProductMDP, intent: Formula, table: RewardTable
) -> tuple[RewardTable, bool, bool]:
    """Return the table of the goal, whether there is a goal, and whether the intent needs it."""
    values = table.pay.values
    top = float(values.max())
    if _is_rate(mdp, table) and top > 0:
        return replace(table, parts=[(Fraction(1), values / top)]), True, True
    kinds, has_bonus = find_goals(mdp, intent)
    has_goal = bool(kinds.any())
    return mdp.counting(kinds[mdp.model_kind]), has_goal, has_goal and (has_bonus or top <= 0)


def _success_rates(
    allowed: PolicySet, best: Solution, wins: RewardTable | None, budget: Budget
) -> SuccessRates:
    """Work out the best and the intended chance of success.

    `wins` is None if they are the intent.
    """
    if wins is None:
        return SuccessRates(possible=best.value, intended=best.value)
    return SuccessRates(
        possible=best_within(allowed, wins, budget).value,
        intended=best_within(best.policies, wins, budget).value,
    )


def _spread(
    mdp: ProductMDP, table: RewardTable, best: Solution, budget: Budget
) -> tuple[float, float]:
    """Return how far the worst policy is below the best, and the rounding error of that.

    The worst policy can take far longer to find than the best. So any gap will do that is as large
    as the possible intent, since the stake is then the same.
    """
    space, values = mdp.space, table.pay.values

    def gap(policies: PolicySet) -> tuple[float, float]:
        lowest = best_within(policies, -table, budget)
        return best.value + lowest.value, best.error + lowest.error

    waits = space.over_outcomes(np.logical_and, space.graph.target == space.source)
    if np.isin(space.starts, space.owner[waits]).all():
        spread, error = gap(PolicySet.every(space.cut_to(waits), mdp.task.max_steps))
        if spread > error and spread >= abs(best.value):
            return spread, error
    has_only_penalties = best.value == table.offset == values.max() == 0
    if has_only_penalties and not table.timed and (table.duration == 1).all():
        return -float(values[0, mdp.earliest < mdp.task.max_steps].min()), 0.0
    return gap(every_policy(mdp))


def _is_same_goal(mdp: ProductMDP, table: RewardTable, wins: RewardTable) -> bool:
    values, limit = table.pay.values, mdp.task.max_steps
    time_left = np.arange(1, len(values) + 1)[:, None] if table.timed else table.duration
    can_happen = (mdp.earliest + time_left <= limit) & (table.duration <= time_left)
    return bool((values == wins.pay.values)[np.broadcast_to(can_happen, values.shape)].all())


def time_to(
    goal: RewardTable, among: Solution, budget: Budget, slowest: bool = False
) -> TimeToGoal:
    """Return how long policies take that all reach the goal equally often.

    It is read off a slight discount, under which values settle; a cost per step would keep changing
    the value of every dead end.
    """
    rate = 0.01 / among.policies.actions.horizon
    gamma = math.exp(-rate)
    parts = [(Fraction(-1 if slowest else 1), goal.pay.values * gamma**goal.duration)]
    found = best_within(
        among.policies, RewardTable(parts, 0, gamma, goal.duration, goal.timed), budget
    )
    space = among.policies.space
    with np.errstate(divide="ignore", invalid="ignore"):
        time = float(-np.log(abs(found.value) / among.value) / rate)
        start_times = -np.log(np.abs(found.start_values) / among.start_values) / rate
    return TimeToGoal(
        time if space.has_chance else float(np.round(time)),
        found.policies,
        start_times.round() if space.is_deterministic else start_times,
    )
