"""Watches random play for the fields that look like step counters or tallies."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rewardlab.tasks.discovery.forks import NotFinite
from rewardlab.tasks.discovery.snapshots import Snapshots
from rewardlab.tasks.discovery.symbols import Field
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv

_EPISODES, _STEPS = 8, 40
HIDDEN_STATE = "it keeps state in a global, a closure or its class"


class Bookkeeping(NamedTuple):
    """The fields that look like step counters or tallies.

    These are guesses. The enumeration proves each, or puts its field back into the state.
    """

    counters: dict[Field, tuple[int, int]]  # each one's first value, and its change in a step
    tallies: set[Field]


def _size(value: Any) -> float | None:
    if type(value) is list:
        return len(value)
    return value if type(value) in (int, float, np.int64, np.float64) else None


def find_bookkeeping(
    adaptation: Adaptation, adapted: AdaptedEnv, snapshots: Snapshots
) -> Bookkeeping:
    rng, encoding, episodes = np.random.default_rng(0), adaptation.encoding, []
    hidden, at_starts, at_ends = snapshots.hidden_state(), [], []
    for seed in range(_EPISODES):
        adapted.reset(adaptation, seed)
        at_starts.append(snapshots.generator_states())
        moments = [{field: _size(each) for field, each in snapshots.fields().items()}]
        for chosen in rng.integers(encoding.layout.num_actions, size=_STEPS):
            _, _, terminated, truncated, _ = adapted.env.step(encoding.to_action(chosen))
            moments.append({field: _size(each) for field, each in snapshots.fields().items()})
            if terminated or truncated:
                break
        episodes.append(moments)
        at_ends.append(snapshots.generator_states())
        if snapshots.hidden_state() != hidden:
            raise NotFinite(HIDDEN_STATE)
    for key, first in at_starts[0].items():
        is_drawn_from = any(each.get(key) != first for each in at_ends)
        if is_drawn_from and all(each.get(key) == first for each in at_starts):
            raise NotFinite(
                "every reset gives its generator the same seed, so its draws are not random"
            )
    found = Bookkeeping({}, set())
    for field, value in snapshots.fields().items():
        courses: list[list[Any]] = [[each.get(field) for each in moments] for moments in episodes]
        if any(None in course for course in courses):
            continue
        changes = {after - before for course in courses for before, after in pairwise(course)}
        firsts = {course[0] for course in courses}
        if type(value) is int and changes in ({1}, {-1}) and len(firsts) == 1:
            found.counters[field] = firsts.pop(), changes.pop()
        elif changes != {0} and (firsts == {0} or type(value) is list):
            found.tallies.add(field)
    return found
