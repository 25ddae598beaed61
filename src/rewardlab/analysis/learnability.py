"""What an untrained agent meets, whatever the optimum is."""

from dataclasses import replace

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.horizon import best_within, mean_within
from rewardlab.analysis.judge import Judgement
from rewardlab.analysis.optimum import every_policy
from rewardlab.analysis.results import Learnability
from rewardlab.analysis.schedule import Policies, Schedule
from rewardlab.tasks.model import END


def learnability(judgement: Judgement, budget: Budget) -> Learnability:
    arena, ideal = judgement.arena, judgement.ideal
    space, task = arena.space, arena.task
    if task.idle_action is not None:  # where an agent can wait, a random walk never settles
        budget.require(space.num_outcomes * task.max_steps)
    random_intent = mean_within(every_policy(arena), ideal.prices, budget)
    random_success = random_intent if ideal.is_goal else None
    if not ideal.is_goal and task.has_goal and "success" in task.ending_facts:
        random_success = mean_within(every_policy(arena), arena.fact("success"), budget)

    def only(allowed: np.ndarray) -> Policies:
        return Policies(space, Schedule.constant(allowed, task.max_steps))

    inert, trying_return, idle_return, wins = _inert(judgement), None, None, False
    if space.over_choices(np.logical_or, inert)[space.starts].all():
        # Over one episode, so that potentials settle and count the same for both.
        prices = arena.prices(judgement.formula, replace(judgement.objective, rule="deadline"))
        idle_return, error, idle = best_within(only(inert), prices, budget)
        # On a grid, trying is simply the random policy, most of whose actions do nothing.
        trying = ~idle.schedule.opening | (task.idle_action is not None)
        trying |= ~space.over_choices(np.logical_or, trying)[space.owner]
        trying_return = mean_within(only(trying), prices, budget)
        wins = idle_return - trying_return > error + 1e-9 * abs(trying_return - prices.offset)
    return Learnability(
        random_intent=random_intent,
        random_success=random_success,
        trying_return=trying_return,
        idle_return=idle_return,
        doing_nothing_wins=wins,
    )


def _inert(judgement: Judgement) -> np.ndarray:
    """[choice]. On a table: from the start, to stay or to leave without anything intended."""
    space, idle_action = judgement.arena.space, judgement.arena.task.idle_action
    graph = space.graph
    if idle_action is not None:
        return graph.action == idle_action
    goes_nowhere = (graph.target == END) | (graph.target == space.source)
    gains = judgement.ideal.prices.pay.values.max(axis=0)[graph.kind] > 0
    at_start = space.depth[space.owner] == 0
    return at_start & space.over_outcomes(np.logical_and, goes_nowhere & ~gains)
