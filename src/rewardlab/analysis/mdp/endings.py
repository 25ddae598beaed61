"""Adds the endings that a user has defined to a task's model."""

from dataclasses import replace

import numpy as np

from rewardlab.analysis.mdp.automaton import build_automaton
from rewardlab.analysis.mdp.state_space import reachable_states
from rewardlab.rewards.monitor import FormulaMonitor
from rewardlab.rewards.operators import automata_in
from rewardlab.rewards.tree import apply
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.model import END, Model, ModelRequest, Replay
from rewardlab.tasks.task import Task


def with_endings(model: Model, task: Task, monitor: FormulaMonitor, request: ModelRequest) -> Model:
    """Return the model whose states hold what the endings remember, and which stops at them."""
    assert monitor.endings.ends
    has_ended = apply("ever", monitor.endings.ends)
    calls = list(dict.fromkeys([*monitor.cells, *automata_in([has_ended])]))
    automaton = build_automaton(task.unwrapped, model, tuple((call, 1.0) for call in calls))
    goes_on = automaton.contents[:, calls.index(has_ended)] == 0
    numbers = np.where(goes_on, goes_on.cumsum() - 1, END).astype(np.int32)
    following, contents = numbers[automaton.following[goes_on]], automaton.contents[goes_on]
    every = np.ones(len(model.graph.action), bool)
    space = reachable_states(
        model.graph, model.starts, model.start_chances, every, following, request.max_states
    )
    if space is None:
        raise request.too_large()

    def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
        memory, own = np.divmod(kinds, following.shape[1])
        batch = model.steps(own, clock, limited)
        held, _ = monitor.follow(batch, contents[memory].T[: len(monitor.cells)])
        # A memory holds the time for as long as an ending needs it, so the graph decides. It has
        # no entry for a step that only the limit ends.
        ends = (following[memory, own] == END)[:, None] & (batch.duration > 0)
        return monitor.judged(batch, held | {"ends": ends | held["ends"] & batch.timeout})

    def replay(start: int, taken: np.ndarray, branches: np.ndarray) -> Replay:
        batch, scenes = model.replay(start, taken, branches)
        held, _ = monitor.follow(batch, np.zeros((len(monitor.cells), 1)))
        return Replay(monitor.judged(batch, held), scenes)

    own = space.states_in(model.graph, model.own_states)
    return replace(
        model, graph=space.graph, starts=space.starts, steps=steps, replay=replay, own_states=own
    )
