"""Works out what a random policy earns, and whether idling or quitting would pay more."""

from dataclasses import replace

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.ideal import time_to
from rewardlab.analysis.result_parts import Learnability
from rewardlab.analysis.solvers.finite_horizon import Solution, best_within, mean_within
from rewardlab.analysis.solvers.optimal_actions import OptimalActions, PolicySet
from rewardlab.analysis.solvers.optimum import every_policy
from rewardlab.analysis.verdict import Judgement
from rewardlab.tasks.model import END

_NEARLY_CERTAIN = 0.99


def learnability(judgement: Judgement, budget: Budget) -> Learnability:
    mdp, ideal = judgement.mdp, judgement.ideal
    space, task = mdp.space, mdp.task
    if task.idle_action is not None:  # where an agent can wait, a random walk never settles
        budget.require(2 * space.num_outcomes * task.max_steps)
    random_intent = mean_within(every_policy(mdp), ideal.table, budget)
    random_success = random_intent if ideal.is_success else None
    if not ideal.is_success and (success := mdp.success()) is not None:
        random_success = mean_within(every_policy(mdp), success, budget)

    def only(allowed: np.ndarray) -> PolicySet:
        return PolicySet(space, OptimalActions.constant(allowed, task.max_steps))

    # Over one episode, so that potentials settle and count the same for every policy.
    table = mdp.reward_table(
        judgement.spec.formula, replace(judgement.spec.objective, rule="deadline")
    )
    inert, trying = _inert(judgement), np.ones(space.num_choices, bool)
    idle = None
    if space.over_choices(np.logical_or, inert)[space.starts].all():
        idle = best_within(only(inert), table, budget)
        # On a grid, trying is simply the random policy, most of whose actions do nothing.
        if task.idle_action is None:
            trying = ~idle.policies.actions.opening
            trying |= ~space.over_choices(np.logical_or, trying)[space.owner]
    trying_return = mean_within(only(trying), table, budget)
    quitters = _quitters(judgement, budget)
    quitting = best_within(quitters, table, budget) if quitters else None

    def wins(rival: Solution | None) -> bool:
        rounding = 1e-9 * abs(trying_return - table.offset)
        return rival is not None and rival.value - trying_return > rival.error + rounding

    return Learnability(
        random_intent=random_intent,
        random_success=random_success,
        trying_return=trying_return,
        idle_return=idle.value if idle else None,
        quitting_return=quitting.value if quitting else None,
        doing_nothing_wins=wins(idle),
        quitting_wins=wins(quitting),
    )


def _quitters(judgement: Judgement, budget: Budget) -> PolicySet | None:
    """Return the policies that fail soonest and for certain, on a task with a goal."""
    mdp, ideal = judgement.mdp, judgement.ideal
    failing = mdp.ended & ~ideal.goal.pay.values.any(axis=0)
    if not ((ideal.is_goal or ideal.fastest) and failing.any()):
        return None
    failure = mdp.counting(failing)
    surest = best_within(every_policy(mdp), failure, budget)
    return time_to(failure, surest, budget).policies if surest.value > _NEARLY_CERTAIN else None


def _inert(judgement: Judgement) -> np.ndarray:
    """Mark the choices that do nothing.

    A table has no idle action, so there a choice counts if it stays at the start, or ends the
    episode at the start with no gain of intent. Its action must gain nothing at any start.
    """
    space, idle_action = judgement.mdp.space, judgement.mdp.task.idle_action
    graph = space.graph
    if idle_action is not None:
        return graph.action == idle_action
    goes_nowhere = (graph.target == END) | (graph.target == space.source)
    gains = judgement.ideal.table.pay.values.max(axis=0)[graph.kind] > 0
    at_start = space.depth[space.owner] == 0
    # An action that gains at another start is an attempt, as the agent may not see its start.
    tries = graph.action[at_start & space.over_outcomes(np.logical_or, gains)]
    is_idle = space.over_outcomes(np.logical_and, goes_nowhere & ~gains)
    return at_start & is_idle & ~np.isin(graph.action, tries)
