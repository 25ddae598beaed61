"""All optimal policies of a formula, by whichever solver its objective needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.mdp.product import Arena
from rewardlab.analysis.mdp.reward_table import Objective, Prices
from rewardlab.analysis.mdp.state_space import Space
from rewardlab.analysis.solvers.discounted import solve_discounted
from rewardlab.analysis.solvers.finite_horizon import all_equal_within, best_within
from rewardlab.analysis.solvers.optimal_actions import Policies, Schedule
from rewardlab.analysis.solvers.stationary import Stationary
from rewardlab.analysis.solvers.undiscounted import solve_undiscounted
from rewardlab.core.errors import Undecided

_NEARLY_ONE = 1 - 1e-5


@dataclass(frozen=True)
class Optimum:
    """`schedule` holds every optimal policy, and any that floats cannot tell from one."""

    value: float  # from the start; infinite if no return is finite
    error: float
    schedule: Schedule
    played: Policies  # the same, on no more states than they can reach
    ties_are_exact: Callable[[], bool]  # whether it holds optimal policies only
    caveat: str | None = None


def every_policy(arena: Arena) -> Policies:
    return Policies.every(arena.space, arena.task.max_steps)


def optimise(arena: Arena, prices: Prices, objective: Objective, budget: Budget) -> Optimum:
    space = arena.space
    if objective.rule == "deadline":
        value, error, (_, schedule) = best_within(every_policy(arena), prices, budget)
        exact = partial(all_equal_within, Policies(space, schedule), prices, budget)
        return Optimum(value, error, schedule, Policies(space, schedule), exact)
    found = _stationary(arena, space, prices, objective, budget)
    schedule = Schedule.constant(found.allowed, arena.task.max_steps)
    played = Policies.every(space.cut_to(found.allowed), arena.task.max_steps)
    return Optimum(found.value, found.error, schedule, played, found.ties_are_exact, found.caveat)


def least_within(
    arena: Arena, prices: Prices, objective: Objective, given: Policies, budget: Budget
) -> tuple[float, float]:
    """The lowest return among these policies, and its error."""
    if objective.rule == "deadline":
        value, error, _ = best_within(given, -prices, budget)
        return -value, error
    found = _stationary(arena, given.space, -prices, objective, budget)
    return -found.value, found.error


def _stationary(
    arena: Arena, space: Space, prices: Prices, objective: Objective, budget: Budget
) -> Stationary:
    if not objective.is_endless:
        # Nearer to 1 the discount drowns nothing, and c / (1 - gamma) would.
        if objective.gamma < _NEARLY_ONE:
            prices = prices.without_baseline(arena.terminated)
        return solve_discounted(space, prices, budget)
    if cap := arena.model.cap:
        raise Undecided(f"{cap.fact} has no bound, so it takes a discount or a deadline")
    # The discounted solver is quicker, and leaves few improvements to make.
    guess = solve_discounted(space, replace(prices, gamma=_NEARLY_ONE), budget)
    policy = space.first_of(guess.allowed)
    return solve_undiscounted(space, prices, objective.average, policy, budget)
