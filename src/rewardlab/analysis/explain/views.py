"""Finds what the agent observes on each transition of a level.

An observation belongs to the step that led to a state, and not to the state: an action can change
the observation alone, and the observation can show a clock that the model leaves out.
"""

from collections.abc import Hashable, Iterator

import numpy as np

from rewardlab.analysis.budget import SECOND, Budget
from rewardlab.analysis.verdict import Judgement
from rewardlab.rewards.monitor import FormulaMonitor, automata_to_see
from rewardlab.rewards.monitored import endings_in
from rewardlab.tasks.model import END

COST_OF_A_VIEW = SECOND / 3000
_MOST_TIMES = 32  # the earliest ones at which a transition is replayed, besides the latest


class Views:
    """An *arrival* is the number of an outcome, or -1 - i for the reset to start i."""

    def __init__(self, judgement: Judgement) -> None:
        self._mdp, self._space, task = judgement.mdp, judgement.mdp.space, judgement.mdp.task
        shown = automata_to_see(endings_in(task), judgement.spec.formula)
        self._monitor = FormulaMonitor(task, endings_in(task), shown, judgement.spec.gamma)
        self._seen: dict[int, Hashable] = {}
        self._arrivals: dict[int, np.ndarray] = {}
        self._reached = [np.isin(np.arange(self._space.num_states), self._space.starts)]  # by time

    def arrivals_at(self, state: int) -> list[int]:
        resets = -1 - np.flatnonzero(self._space.starts == state)
        outcomes = self._outcomes_into(state)
        return [*resets.tolist(), *filter(self.is_in_time, outcomes.tolist())]

    def is_in_time(self, outcome: int) -> bool:
        """Tell whether another step can follow this outcome within the time limit."""
        return self._space.depth[self._space.source[outcome]] < self._mdp.task.max_steps - 1

    def first(self, arrival: int, budget: Budget) -> Hashable:
        """Return the observation at the earliest time at which the arrival can happen."""
        if arrival not in self._seen:
            time = self._space.depth[self._space.source[arrival]] if arrival >= 0 else 0
            self._seen[arrival] = self._replayed(arrival, int(time), budget)
        return self._seen[arrival]

    def is_steady(self, arrival: int, budget: Budget) -> bool:
        """Tell whether the arrival gives the same observation at other times too."""
        if arrival < 0 or self._mdp.task.compiled:
            return True
        first = self.first(arrival, budget)
        later = [*self._times_at(self._space.source[arrival], budget)][1:]
        times = {*later[:_MOST_TIMES], *later[-1:]}
        return all(self._replayed(arrival, time, budget) == first for time in times)

    def _outcomes_into(self, state: int) -> np.ndarray:
        if state not in self._arrivals:
            self._arrivals[state] = np.flatnonzero(self._space.graph.target == state)
        return self._arrivals[state]

    def _reached_at(self, time: int, budget: Budget) -> np.ndarray:
        """Mark the states in which some episode is at this time."""
        space, targets = self._space, self._space.graph.target
        while len(self._reached) <= time:
            budget.spend(space.num_outcomes)
            following = np.zeros(space.num_states, bool)
            following[targets[self._reached[-1][space.source] & (targets != END)]] = True
            self._reached.append(following)
        return self._reached[time]

    def _times_at(self, state: int, budget: Budget) -> Iterator[int]:
        """Yield the times at which a step from this state is followed by another."""
        times = range(self._mdp.task.max_steps - 1)
        return (time for time in times if self._reached_at(time, budget)[state])

    def _replayed(self, arrival: int, time: int, budget: Budget) -> Hashable:
        """Return the observation, with the stages that our own learner would show."""
        budget.spend(COST_OF_A_VIEW)
        space, model, monitor = self._space, self._mdp.model, self._monitor
        start, route = -1 - arrival, np.zeros(0, int)
        if arrival >= 0:
            route = self._route_to(arrival, time, budget)
            start = int((space.starts == space.source[route[0]]).argmax())
        choices = np.searchsorted(space.graph.first_outcome, route, "right") - 1
        episode = start, space.graph.action[choices].astype(int), space.graph.branch[route]
        stages = [0.0] * len(monitor.shown)
        if monitor.shown and len(route):
            batch = model.replay(*episode).batch
            _, cells = monitor.follow(batch, np.zeros((len(monitor.cells), 1)))
            stages = [float(cell[0]) for cell in cells[: len(stages)]]
        assert model.view
        return model.view(*episode), *stages

    def _route_to(self, outcome: int, time: int, budget: Budget) -> np.ndarray:
        """Return the outcomes of an episode that has this one as its step at this time."""
        route, source = [outcome], self._space.source
        for earlier in reversed(range(time)):
            outcomes = self._outcomes_into(source[route[-1]])
            route.append(outcomes[self._reached_at(earlier, budget)[source[outcomes]].argmax()])
        return np.array(route[::-1])
