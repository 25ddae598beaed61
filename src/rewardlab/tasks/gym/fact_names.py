"""The facts that a real environment has by its spaces, whatever its `info` holds."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardlab.tasks.gym.entries import Entries
from rewardlab.tasks.gym.reports import InfoReader, InnerRecorder

STEP_FACTS = ("t", "native", "terminated", "timeout")
_MOST_ENTRIES = 512
_PLAIN = (float, int, np.generic)


def _observed_names(space: Any) -> list[str]:
    if isinstance(space, spaces.Discrete):
        return ["obs"]
    if isinstance(space, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in space):
        return [f"obs_{index}" for index in range(len(space))]
    is_vector = space.shape is not None and len(space.shape) == 1
    size = space.shape[0] if is_vector and space.shape[0] <= _MOST_ENTRIES else 0
    return [f"obs_{index}" for index in range(size)]


class SpaceFacts:
    """Names the entries of an observation and of an action."""

    def __init__(self, observations: Any, actions: Any) -> None:
        self.observations, self.actions = Entries(observations), Entries(actions)
        self.observed = {name: at for at, name in enumerate(_observed_names(observations))}
        # The entry of each fact, or None for the action's length.
        self.acted: dict[str, int | None] = {}
        if not (self.actions.unsupported or any(each.is_text for each in self.actions.leaves)):
            size = self.actions.size
            self.acted["action"] = 0 if size == 1 else None
            if size <= _MOST_ENTRIES and not isinstance(actions, spaces.Discrete):
                self.acted |= {f"action_{index}": index for index in range(size)}

    def refused(self) -> dict[str, str]:
        """Return the names of vectors, which a formula cannot read, each with what it can."""
        refused, count = {}, self.actions.size
        if self.acted.get("action", 0) is None:
            entries = f"action_0 to action_{count - 1}, or " if "action_0" in self.acted else ""
            refused["action"] = (
                f"'action' has {count:,} entries, and a formula reads only numbers; write "
                f"{entries}action ** 2 for the sum of their squares"
            )
        if "obs" not in self.observed:
            last = len(self.observed) - 1
            advice = f"read obs_0 to obs_{last}" if last > 0 else "read obs_0"
            refused["obs"] = (
                "'obs' is not a number on this task, and a reward reads only numbers; "
                + (advice if self.observed else "put those that it needs in info")
            )
        return refused

    def action_fact(self, name: str, entries: Sequence[float] | np.ndarray) -> Any:
        """Work out one fact from an action's entries, each a number or a column of them."""
        entry = self.acted[name]
        return sum(each * each for each in entries) ** 0.5 if entry is None else entries[entry]

    def at_start(self) -> dict[str, float]:
        """Return what `prev` gives of the action on an episode's first step."""
        return dict.fromkeys(self.acted, 0.0)

    def taken(self, inner: InnerRecorder | None) -> set[str]:
        """Return the names that a key of `info` cannot have."""
        grid = {*inner.facts} - {"success"} if inner and inner.is_grid else ()
        return {*STEP_FACTS, "action", "max_steps", *self.observed, *self.acted, *grid}

    def info_reader(
        self, inner: InnerRecorder | None, wanted: Collection[str] | None
    ) -> InfoReader:
        return InfoReader(self.taken(inner), wanted)

    def facts(self, inner: InnerRecorder | None, has_limit: bool) -> list[str]:
        own = [*STEP_FACTS, *self.acted, *(inner.facts if inner else ())]
        return list(dict.fromkeys([*own, *self.state_facts(inner, has_limit)]))

    def state_facts(self, inner: InnerRecorder | None, has_limit: bool) -> list[str]:
        limit = ["max_steps"] if has_limit else []
        return list(dict.fromkeys([*limit, *self.observed, *(inner.state_facts if inner else ())]))


def as_number(reward: Any) -> float:
    """Take a reward as environments return it, which may be an array of one entry."""
    return float(reward) if isinstance(reward, _PLAIN) else float(np.asarray(reward).item())
