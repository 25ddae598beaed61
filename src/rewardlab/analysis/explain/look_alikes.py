"""Proves that an agent which acts on its view alone must fall short.

It looks for two situations that some episodes cannot avoid on their way to the goal. They look the
same, and go on looking the same along every way to the goal that does not come back to them. Each
such way that wins from one loses for good from the other. Without memory an agent takes those ways
with the same chances in both, so its two chances of winning add up to at most 1.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rewardlab.analysis.budget import SECOND, Budget
from rewardlab.analysis.explain.walks import Walk, sample_walk
from rewardlab.analysis.explain.witness import in_words
from rewardlab.analysis.result_parts import Finding
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.verdict import Judgement
from rewardlab.rewards.monitor import FormulaMonitor, automata_to_see
from rewardlab.rewards.monitored import endings_in
from rewardlab.tasks.model import END

_MOST_LEVELS, _MOST_OUTCOMES = 24, 1_000_000  # that are kept to be compared
_WALKS, _LAST_STEPS = 16, 6  # on a level with chance; the situations are taken from their ends
_MOST_PAIRS = 200  # of states, in one proof
_FEW_EPISODES = 0.05
_COST_OF_A_VIEW = SECOND / 3000
_WON, _LOST = -1, -2  # in place of a state


class _Path(NamedTuple):
    """The way from a start to a state."""

    start: int
    actions: tuple[int, ...]
    branches: tuple[int, ...]

    def then(self, action: int, branch: int) -> "_Path":
        return _Path(self.start, (*self.actions, action), (*self.branches, branch))


class _Level:
    def __init__(self, judgement: Judgement) -> None:
        self.number, self.mdp, self.ideal = judgement.level, judgement.mdp, judgement.ideal
        self.space, task = self.mdp.space, self.mdp.task
        shown = automata_to_see(endings_in(task), judgement.spec.formula)
        self._monitor = FormulaMonitor(task, endings_in(task), shown, judgement.spec.gamma)
        self._views: dict[int, Hashable] = {}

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
        """Return the chance, the target and the branch of each outcome."""
        graph = self.space.graph
        first, last = graph.first_choice[state : state + 2]
        own = np.flatnonzero(graph.action[first:last] == action)
        if not len(own):  # it shares a choice with a later action, and nothing says which
            shared = np.flatnonzero(graph.copies[first:last] > 1)
            own = shared if len(shared) == 1 else own
        if not len(own):
            return []
        outcomes = slice(*graph.first_outcome[first + own[0] :][:2])
        columns = graph.probability, self.targets, graph.branch
        return list(zip(*(each[outcomes].tolist() for each in columns), strict=True))

    def view(self, state: int, path: _Path, budget: Budget) -> Hashable:
        """Return the observation, with the stages that our own learner would show."""
        if state not in self._views:
            budget.spend(_COST_OF_A_VIEW)
            model, monitor, stages = self.mdp.model, self._monitor, [0.0] * len(self._monitor.shown)
            walk = path.start, np.array(path.actions, int), np.array(path.branches, int)
            if monitor.shown and path.actions:
                _, cells = monitor.follow(
                    model.replay(*walk).batch, np.zeros((len(monitor.cells), 1))
                )
                stages = [float(each[0]) for each in cells[: len(stages)]]
            assert model.view
            self._views[state] = model.view(*walk), *stages
        return self._views[state]

    def last_states(self) -> Iterator[tuple[int, _Path]]:
        """Yield the last few states of some episodes that win as fast as they can."""
        assert self.ideal.fastest
        rng, seen = np.random.default_rng(0), set()
        for _ in range(_WALKS if self.space.has_chance else 1):
            walk: Walk = sample_walk(self.ideal.fastest.policies, rng)
            actions, branches = tuple(walk.actions.tolist()), tuple(walk.branches.tolist())
            for step, state in [*enumerate(walk.states.tolist())][: -_LAST_STEPS - 1 : -1]:
                if state not in seen:
                    seen.add(state)
                    yield state, _Path(walk.start, actions[:step], branches[:step])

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
    path: _Path
    can_win: np.ndarray  # [state], without coming back here

    def in_words(self) -> str:
        taken = in_words(np.array(self.path.actions), self.level.mdp.task.action_names)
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

    def finding(self, budget: Budget) -> Finding | None:
        alike: dict[Hashable, list[_Situation]] = defaultdict(list)
        for level in self._levels:
            if not (level.targets == _LOST).any():
                continue
            for state, path in level.last_states():
                budget.spend(10 * level.space.num_outcomes)
                second = _Situation(level, state, path, level.can_win(state))
                others = alike[level.view(state, path, budget)]
                for pair in ((first, second) for first in others):
                    if _conflict(*pair, budget) and all(
                        each.level.share_through(each.state, budget) >= _FEW_EPISODES
                        for each in pair
                    ):
                        return Finding(kind="needs-memory", message=_message(*pair))
                others.append(second)
        return None


def _message(first: _Situation, second: _Situation) -> str:
    here, there = first.in_words(), second.in_words()
    where = f"{here} as {there}" if here != there else f"{here} in two kinds of episode"
    return (
        f"an agent gets the same observation {where}, but the actions that win in one case lose "
        "in the other. Without memory its two chances of winning add up to at most 100%; set "
        "memory = true under [learner]"
    )


def _conflict(first: _Situation, second: _Situation, budget: Budget) -> bool:
    """Tell whether two situations look alike, and yet need different actions to win.

    Both are played with the same actions, for as long as either could win without coming back to
    where it began.
    """
    pair = first, second
    waiting = [((first.state, second.state), (first.path, second.path))]
    met = {waiting[0][0]}
    while waiting:
        states, paths = waiting.pop()
        budget.spend(_COST_OF_A_VIEW)
        for action in range(first.level.mdp.task.layout.num_actions):
            ours, theirs = (
                each.level.outcomes(at, action) for each, at in zip(pair, states, strict=True)
            )
            if not ours or [each[0] for each in ours] != [each[0] for each in theirs]:
                return False
            for (_, one, branch), (_, other, other_branch) in zip(ours, theirs, strict=True):
                could_win = (
                    at == _WON or (at >= 0 and each.can_win[at])
                    for each, at in ((first, one), (second, other))
                )
                if _LOST in (one, other) or (one, other) in met or not any(could_win):
                    continue
                if _WON in (one, other) or one == first.state or other == second.state:
                    return False
                later = paths[0].then(action, branch), paths[1].then(action, other_branch)
                views = (
                    first.level.view(one, later[0], budget),
                    second.level.view(other, later[1], budget),
                )
                if views[0] != views[1] or len(met) > _MOST_PAIRS:
                    return False
                met.add((one, other))
                waiting.append(((one, other), later))
    return True
