"""Finds all optimal policies of a reward, with the solver that its objective needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.mdp.product import ProductMDP
from rewardlab.analysis.mdp.reward_table import Objective, RewardTable
from rewardlab.analysis.mdp.state_space import StateSpace
from rewardlab.analysis.solvers.discounted import solve_discounted
from rewardlab.analysis.solvers.early_endings import choices_in_play
from rewardlab.analysis.solvers.finite_horizon import all_equal_within, best_within
from rewardlab.analysis.solvers.optimal_actions import OptimalActions, PolicySet
from rewardlab.analysis.solvers.stationary import StationarySolution
from rewardlab.analysis.solvers.undiscounted import solve_undiscounted
from rewardlab.core.errors import Undecided

_NEARLY_ONE = 1 - 1e-5


@dataclass(frozen=True)
class Optimum:
    """The optimal policies.

    `actions` also holds any that floats cannot tell from an optimal one.
    """

    value: float  # from the start; infinite if no return is finite
    error: float
    actions: OptimalActions
    played: PolicySet  # the same, on no more states than they can reach
    ties_are_exact: Callable[[], bool]  # whether it holds optimal policies only
    caveat: str | None = None


def every_policy(mdp: ProductMDP) -> PolicySet:
    return PolicySet.every(mdp.space, mdp.task.max_steps)


def optimise(
    mdp: ProductMDP,
    table: RewardTable,
    objective: Objective,
    budget: Budget,
    in_every_state: bool = False,
) -> Optimum:
    """Find the optimal policies. `in_every_state` asks for them where only mistakes lead, too."""
    space = mdp.space
    if objective.rule == "deadline":
        return _before_the_deadline(mdp, table, budget, in_every_state)
    found = _stationary(mdp, space, table, objective, budget)
    actions = OptimalActions.constant(found.allowed, mdp.task.max_steps)
    played = PolicySet.every(space.cut_to(found.allowed), mdp.task.max_steps)
    return Optimum(found.value, found.error, actions, played, found.ties_are_exact, found.caveat)


def _before_the_deadline(
    mdp: ProductMDP, table: RewardTable, budget: Budget, in_every_state: bool
) -> Optimum:
    space, max_steps = mdp.space, mdp.task.max_steps
    in_play = None if in_every_state else choices_in_play(space, table, max_steps, budget)
    part = space if in_play is None else space.cut_to(in_play)
    value, error, played, *_ = best_within(PolicySet.every(part, max_steps), table, budget)
    actions = played.actions
    if part is not space:
        actions = actions.renumbered(part.origin, space.num_choices)
    return Optimum(value, error, actions, played, partial(all_equal_within, played, table, budget))


def least_within(
    mdp: ProductMDP, table: RewardTable, objective: Objective, given: PolicySet, budget: Budget
) -> tuple[float, float]:
    """Find the lowest return among these policies, and its error."""
    if objective.rule == "deadline":
        value, error, *_ = best_within(given, -table, budget)
        return -value, error
    found = _stationary(mdp, given.space, -table, objective, budget)
    return -found.value, found.error


def _stationary(
    mdp: ProductMDP, space: StateSpace, table: RewardTable, objective: Objective, budget: Budget
) -> StationarySolution:
    if not objective.is_endless:
        # Nearer to 1 the discount drowns nothing, and c / (1 - gamma) would.
        if objective.gamma < _NEARLY_ONE:
            table = table.without_baseline(mdp.terminated)
        return solve_discounted(space, table, budget)
    if cap := mdp.model.cap:
        raise Undecided(
            f"{cap.fact} has no bound, so the audit needs a discount or a deadline; give "
            f"{objective.deadline_options}"
        )
    # The discounted solver is quicker, and leaves few improvements to make.
    guess = solve_discounted(space, replace(table, gamma=_NEARLY_ONE), budget)
    policy = space.first_of(guess.allowed)
    return solve_undiscounted(space, table, objective.average, policy, budget)
