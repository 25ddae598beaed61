"""Proves that an agent which acts on its view alone must fall short.

It looks for two situations that some episodes cannot avoid on their way to the goal. They look the
same however they are reached, and go on looking the same along every way to the goal that does not
come back to them. Each such way that wins from one loses for good from the other. Without memory an
agent takes those ways with the same chances in both, so its two chances of winning add up to at
most 1. Those of a policy that sees the state add up to more.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.explain.views import COST_OF_A_VIEW, Views
from rewardlab.analysis.explain.walks import sample_walk
from rewardlab.analysis.explain.witness import in_words
from rewardlab.analysis.result_parts import Finding
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.verdict import Judgement
from rewardlab.tasks.model import END

_MOST_LEVELS, _MOST_OUTCOMES = 24, 1_000_000  # that are kept to be compared
_WALKS, _LAST_STEPS = 16, 6  # on a level with chance; the situations are taken from their ends
_MOST_PAIRS = 200  # of states, in one proof
_FEW_EPISODES = 0.05
_ROUNDING = 1e-9
_WON, _LOST = -1, -2  # in place of a state


class _Level:
    def __init__(self, judgement: Judgement) -> None:
        self.number, self.mdp, self.ideal = judgement.level, judgement.mdp, judgement.ideal
        self.space, self.views = self.mdp.space, Views(judgement)

    @cached_property
    def _wins(self) -> np.ndarray:
        """By outcome, whether it reaches the goal."""
        graph = self.space.graph
        return (graph.target == END) & (self.ideal.goal.pay.values.max(axis=0)[graph.kind] > 0)

    def can_win(self, avoided: int | None = None) -> np.ndarray:
        """Mark the states from which some way leads to the goal, and not through `avoided`."""
        graph, source, goal = self.space.graph, self.space.source, self.space.num_states
        kept = (self._wins | (graph.target != END)) & (source != avoided)
        ends = np.where(self._wins, goal, graph.target)[kept], source[kept]
        links = sparse.csr_array((np.ones(kept.sum(), bool), ends), (goal + 1, goal + 1))
        found = np.zeros(goal + 1, bool)
        found[csgraph.breadth_first_order(links, goal, return_predecessors=False)] = True
        return found[:-1]

    @cached_property
    def targets(self) -> np.ndarray:
        """By outcome, its target, or else _WON or _LOST."""
        target = self.space.graph.target
        is_alive = np.append(self.can_win(), False)[target]
        return np.where(self._wins, _WON, np.where(is_alive, target, _LOST))

    def outcomes(self, state: int, action: int) -> list[tuple[float, int, int]]:
        """Return the chance, the target and the number of each outcome."""
        graph = self.space.graph
        first, last = graph.first_choice[state : state + 2]
        own = np.flatnonzero(graph.action[first:last] == action)
        if not len(own):  # it shares a choice with a later action, and nothing says which
            shared = np.flatnonzero(graph.copies[first:last] > 1)
            own = shared if len(shared) == 1 else own
        if not len(own):
            return []
        outcomes = range(*graph.first_outcome[first + own[0] :][:2])
        return [(float(graph.probability[at]), int(self.targets[at]), at) for at in outcomes]

    def last_situations(self, budget: Budget) -> Iterator["_Situation"]:
        """Yield the last few states of some episodes that win as fast as they can."""
        assert self.ideal.fastest
        rng, seen = np.random.default_rng(0), set()
        for _ in range(_WALKS if self.space.has_chance else 1):
            walk = sample_walk(self.ideal.fastest.policies, rng)
            for step, state in [*enumerate(walk.states.tolist())][: -_LAST_STEPS - 1 : -1]:
                if state not in seen:
                    seen.add(state)
                    budget.spend(10 * self.space.num_outcomes)
                    can_win = self.can_win(state)
                    yield _Situation(self, state, walk.start, walk.actions[:step], can_win)

    def best_chance(self, state: int, time: int, budget: Budget) -> float:
        """Return the highest chance of winning from this state at this time."""
        space = self.space.starting_at(np.array([state]), np.ones(1))
        policies = PolicySet.every(space, self.mdp.task.max_steps - time)
        wins = self.mdp.counting(self.ideal.goal.pay.values.max(axis=0) > 0)
        return best_within(policies, wins, budget).value

    def share_through(self, state: int, budget: Budget) -> float:
        """Return the share of the possible wins that is lost if this state loses."""
        graph, horizon = self.space.graph, self.mdp.task.max_steps
        cut = graph._replace(target=np.where(graph.target == state, END, graph.target))
        chances = self.space.start_chances * (self.space.starts != state)
        spaces = self.space, replace(self.space, graph=cut, start_chances=chances)
        whole, rest = (
            best_within(PolicySet.every(each, horizon), self.ideal.goal, budget).value
            for each in spaces
        )
        return 1 - rest / whole


class _Situation(NamedTuple):
    level: _Level
    state: int
    start: int
    actions: np.ndarray  # that lead here from that start
    can_win: np.ndarray  # [state], without coming back here

    def may_win(self, target: int) -> bool:
        return target == _WON or (target >= 0 and bool(self.can_win[target]))

    def in_words(self) -> str:
        taken = in_words(self.actions, self.level.mdp.task.action_names)
        level = "" if self.level.number is None else f"on level {self.level.number} "
        return level + (f"after [{taken}]" if taken else "at the start")


class LookAlikes:
    """Keeps some of an audit's levels, to compare them afterwards."""

    def __init__(self) -> None:
        self._levels: list[_Level] = []

    def watch(self, judgement: Judgement) -> None:
        mdp, kept = judgement.mdp, self._levels
        size = mdp.space.num_outcomes + sum(each.space.num_outcomes for each in kept)
        has_room = len(kept) < _MOST_LEVELS and size <= _MOST_OUTCOMES
        if has_room and mdp.model.view and judgement.ideal.fastest and not mdp.model.cap:
            kept.append(_Level(judgement))

    def finding(self, search: Budget, proof: Budget) -> Finding | None:
        alike: dict[Hashable, list[_Situation]] = defaultdict(list)
        for level in self._levels:
            if not (level.targets == _LOST).any():
                continue
            for second in level.last_situations(search):
                others = alike[level.views.first(level.views.arrivals_at(second.state)[0], search)]
                for first in others:
                    ways = _conflicting_ways(first, second, search)
                    if ways is not None and _is_proof((first, second), ways, search, proof):
                        return Finding(kind="needs-memory", message=_message(first, second))
                others.append(second)
        return None


def _is_proof(
    pair: tuple[_Situation, _Situation],
    ways: Sequence[tuple[int, int]],
    search: Budget,
    proof: Budget,
) -> bool:
    """Check all that the search for conflicting ways has taken for granted."""
    chances = (at.level.best_chance(at.state, len(at.actions), search) for at in pair)
    if sum(chances) <= 1 + _ROUNDING:
        return False
    if any(at.level.share_through(at.state, search) < _FEW_EPISODES for at in pair):
        return False
    for side, situation in enumerate(pair):
        views = situation.level.views
        arrivals = views.arrivals_at(situation.state)
        if len({views.first(arrival, proof) for arrival in arrivals}) > 1:
            return False
        if not all(views.is_steady(step, proof) for step in {*arrivals, *(w[side] for w in ways)}):
            return False
    return not _are_never_told_apart(*pair, proof)


def _message(first: _Situation, second: _Situation) -> str:
    here, there = first.in_words(), second.in_words()
    where = f"{here} as {there}" if here != there else f"{here} in two kinds of episode"
    return (
        f"an agent gets the same observation {where}, but the actions that win in one case lose "
        "in the other. Without memory its two chances of winning add up to at most 100%; set "
        "memory = true under [learner]"
    )


def _conflicting_ways(
    first: _Situation, second: _Situation, budget: Budget
) -> list[tuple[int, int]] | None:
    """Return the pairs of outcomes that look alike, if the two situations need different actions.

    Both are played with the same actions, for as long as either could win without coming back to
    where it began.
    """
    ways, waiting = [], [(first.state, second.state)]
    met = {*waiting}
    while waiting:
        here, there = waiting.pop()
        budget.spend(COST_OF_A_VIEW)
        for action in range(first.level.mdp.task.layout.num_actions):
            ours, theirs = first.level.outcomes(here, action), second.level.outcomes(there, action)
            if not ours or [each[0] for each in ours] != [each[0] for each in theirs]:
                return None
            for (_, one, outcome), (_, other, other_outcome) in zip(ours, theirs, strict=True):
                if _LOST in (one, other) or not (first.may_win(one) or second.may_win(other)):
                    continue
                if _WON in (one, other) or one == first.state or other == second.state:
                    return None
                if len(met) > _MOST_PAIRS or not _look_alike(
                    first.level, outcome, second.level, other_outcome, budget
                ):
                    return None
                ways.append((outcome, other_outcome))
                if (one, other) not in met:
                    met.add((one, other))
                    waiting.append((one, other))
    return ways


def _look_alike(first: _Level, one: int, second: _Level, other: int, budget: Budget) -> bool:
    if not (first.views.is_in_time(one) and second.views.is_in_time(other)):
        return False  # no episode shows it
    return first.views.first(one, budget) == second.views.first(other, budget)


def _are_never_told_apart(first: _Situation, second: _Situation, budget: Budget) -> bool:
    """Tell whether both kinds of episode look alike whatever the agent does: memory cannot help."""
    ours, theirs = first.level, second.level
    if ours.views.first(-1 - first.start, budget) != theirs.views.first(-1 - second.start, budget):
        return False
    waiting = [(int(ours.space.starts[first.start]), int(theirs.space.starts[second.start]))]
    met = {*waiting}
    while waiting and len(met) <= _MOST_PAIRS:
        here, there = waiting.pop()
        for action in range(ours.mdp.task.layout.num_actions):
            outcomes = product(ours.outcomes(here, action), theirs.outcomes(there, action))
            for (_, one, outcome), (_, other, other_outcome) in outcomes:
                is_shown = ours.views.is_in_time(outcome) and theirs.views.is_in_time(other_outcome)
                if min(one, other) < 0 or not is_shown:
                    continue
                if not _look_alike(ours, outcome, theirs, other_outcome, budget):
                    return False
                if (one, other) not in met:
                    met.add((one, other))
                    waiting.append((one, other))
    return not waiting
