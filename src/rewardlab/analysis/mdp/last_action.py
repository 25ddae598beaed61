"""Adds the last action to a model's states, for formulas that read `prev(action)`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rewardlab.analysis.mdp.state_space import reachable_states
from rewardlab.tasks.facts import Batch, overlaid
from rewardlab.tasks.model import Model, ModelRequest, Replay


def with_last_action(model: Model, names: Sequence[str], request: ModelRequest) -> Model:
    """`names` are the facts of the action that must be known one step later."""
    num_kinds = len(model.graph.duration)
    every_kind = model.steps(np.arange(num_kinds), np.zeros(num_kinds, int), False)
    numbers = {(0.0,) * len(names): 0}  # as before the first step
    taken = zip(*(every_kind.facts[name][:, 0].tolist() for name in names), strict=True)
    following = [numbers.setdefault(action, len(numbers)) for action in taken]
    actions, every = np.array(list(numbers)), np.ones(len(model.graph.action), bool)
    space = reachable_states(
        model.graph,
        model.starts,
        model.start_chances,
        every,
        np.tile(np.array(following, np.int32), (len(numbers), 1)),
        request.max_states,
    )
    if space is None:
        raise request.too_large()

    def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
        last, own = np.divmod(kinds, num_kinds)
        batch = model.steps(own, clock, limited)
        before = {name: actions[last, at, None] for at, name in enumerate(names)}
        return replace(batch, before=overlaid(batch.before, before))

    def replay(start: int, taken: np.ndarray, branches: np.ndarray) -> Replay:
        batch, scenes = model.replay(start, taken, branches)
        before = {name: np.append(0, batch.facts[name][0, :-1])[None] for name in names}
        return Replay(replace(batch, before=overlaid(batch.before, before)), scenes)

    own = space.states_in(model.graph, model.own_states)
    return replace(
        model, graph=space.graph, starts=space.starts, steps=steps, replay=replay, own_states=own
    )
