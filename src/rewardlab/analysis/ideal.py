"""What an intent can get on one level, whatever the reward is."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.arena import Arena
from rewardlab.analysis.budget import Budget
from rewardlab.analysis.goals import find_goals, waits_for_the_impossible
from rewardlab.analysis.horizon import Solved, all_equal_within, best_within
from rewardlab.analysis.optimum import every_policy
from rewardlab.analysis.prices import OVER_AN_EPISODE, Prices
from rewardlab.analysis.results import SuccessRates
from rewardlab.analysis.schedule import Policies
from rewardlab.analysis.wording import counted, figure
from rewardlab.errors import Undecided, at
from rewardlab.rewards.formula import Formula

OFFSET_TOO_LARGE = (
    "the intent is so large beside its differences that floats cannot compare policies; "
    "subtract its constant part"
)


class Timed(NamedTuple):
    time: float  # until success, on average over the episodes that succeed
    policies: Policies


@dataclass(frozen=True)
class Ideal:
    """The most and the least that the intent can get on a level."""

    prices: Prices
    best: Solved
    least: float
    stake: float  # what the tolerance is a share of
    is_constant: bool  # whether every policy gets the same
    is_goal: bool  # whether it is 0 or 1, and ends the episode
    goal: Prices  # pays 1 for each ending that raises the intent
    fastest: Timed | None  # if every best policy reaches such an ending
    success: SuccessRates | None  # on a task whose success ends the episode
    is_success: bool  # whether its value is a rate of success
    obstacle: str | None  # why no reward could serve it


def solve_intent(arena: Arena, intent: Formula, budget: Budget) -> Ideal:
    with at("intent"):
        prices = arena.prices(intent, OVER_AN_EPISODE)
    every, values = every_policy(arena), prices.pay.values
    best = best_within(every, prices, budget)
    least, rounding = _least(arena, prices, budget)
    is_constant = best.value - least <= best.error + rounding
    if is_constant and values.any() and not all_equal_within(every, prices, budget):
        raise Undecided(OFFSET_TOO_LARGE)

    top = values.max()
    is_rate = bool(
        prices.offset == 0 and ((values == 0) | (values == top) & arena.terminated).all()
    )
    if is_rate and top > 0:
        goal, has_goal, needs_goal = (
            replace(prices, parts=[(Fraction(1), values / top)]),
            True,
            True,
        )
    else:
        kinds, has_bonus = find_goals(arena, intent)
        goal, has_goal = arena.counting(kinds[arena.model_kind]), bool(kinds.any())
        needs_goal = has_goal and (has_bonus or top <= 0)
    is_goal = is_rate and has_goal and bool(top in (0, 1))
    # Any episode can miss a goal, so for a rate of success the least is 0.
    stake = best.value if is_rate and top > 0 else min(abs(best.value), best.value - least)

    fastest, can_reach = None, False
    if has_goal:
        reaching = best if is_goal else best_within(best.policies, goal, budget)
        can_reach = reaching.value > 0 or best_within(every, goal, budget).value > 0
        if reaching.value > 0 and (is_goal or best_within(best.policies, -goal, budget).value < 0):
            fastest = time_to(goal, reaching, budget)

    obstacle = None
    if needs_goal and not can_reach:
        limit = counted(arena.task.max_steps, arena.task.time_unit)
        obstacle = (
            f"no policy can succeed within {limit}, so the task is at fault and not the reward"
        )
    elif is_constant and not fastest:
        obstacle = (
            f"every policy gets an intent of {figure(best.value)}, so no reward can raise it; "
            "check the intent and the time limit"
        )
    elif top <= 0 and waits_for_the_impossible(arena, intent):
        obstacle = (
            "the intent asks for something that no policy can do, so only its penalties are left; "
            "check the intent and the time limit"
        )

    success, is_success = None, is_goal
    if (wins := arena.success()) is not None:
        is_success = is_goal and _is_same_goal(arena, prices, wins)
        success = SuccessRates(possible=best.value, intended=best.value)
        if not is_success:
            possible, intended = (
                best_within(each, wins, budget) for each in (every, best.policies)
            )
            success = SuccessRates(possible=possible.value, intended=intended.value)
    return Ideal(
        prices,
        best,
        least,
        max(stake, 0.0),
        is_constant,
        is_goal,
        goal,
        fastest,
        success,
        is_success,
        obstacle,
    )


def _least(arena: Arena, prices: Prices, budget: Budget) -> tuple[float, float]:
    """The least that any policy gets, and its rounding error."""
    space, values = arena.space, prices.pay.values
    if values.min() >= 0:  # then waiting at the start is the least, if it pays nothing
        waits = (space.graph.target == space.source) & (values.max(axis=0) == 0)[space.graph.kind]
        waiting_states = space.owner[space.over_outcomes(np.logical_and, waits)]
        if np.isin(space.starts, waiting_states).all():
            return prices.offset + 0.0, 0.0
    lowest = best_within(every_policy(arena), -prices, budget)
    return 0.0 - lowest.value, lowest.error


def _is_same_goal(arena: Arena, prices: Prices, wins: Prices) -> bool:
    values, limit = prices.pay.values, arena.task.max_steps
    time_left = np.arange(1, len(values) + 1)[:, None] if prices.timed else prices.duration
    can_happen = (arena.earliest + time_left <= limit) & (prices.duration <= time_left)
    return bool((values == wins.pay.values)[np.broadcast_to(can_happen, values.shape)].all())


def time_to(goal: Prices, among: Solved, budget: Budget, slowest: bool = False) -> Timed:
    """How long policies take that all reach the goal equally often.

    It is read off a slight discount, under which values settle; a cost per step would keep changing
    the value of every dead end.
    """
    rate = 0.01 / among.policies.schedule.horizon
    gamma = math.exp(-rate)
    parts = [(Fraction(-1 if slowest else 1), goal.pay.values * gamma**goal.duration)]
    found = best_within(among.policies, Prices(parts, 0, gamma, goal.duration, goal.timed), budget)
    with np.errstate(divide="ignore"):
        time = float(-np.log(abs(found.value) / among.value) / rate)
    return Timed(time if among.policies.space.has_chance else float(np.round(time)), found.policies)
