"""An experiment's whole life, and what is noted along it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewardlab.explorer import field as world
from rewardlab.explorer import machine as explorer
from rewardlab.explorer import programs
from rewardlab.explorer.interpreter import explore
from rewardlab.explorer.qlearning import new_tables, q_learn
from rewardlab.explorer.stories import has_room, with_more_room
from rewardlab.explorer.tracks import Tracks, latest_moves
from rewardlab.explorer.written import write_programs
from rewardlab.tasks.room.geometry import GOAL1, GOAL2

SLICES, TENTHS = 200, 10
KEY_DOOR = "key-door"
_MOST_AT_ONCE = 2_000_000  # steps, so that a stop or a checkpoint never waits long


class Experiment(NamedTuple):
    description: str
    steps: int
    seeds: int
    variants: tuple[str, ...]  # those that are compared unless others are asked for
    others: tuple[str, ...] = ()


_EXPLORERS = tuple(explorer.DISABLED)
EXPERIMENTS = {
    "1": Experiment("Nothing pays but the two modules' bets.", 10**9, 5, _EXPLORERS),
    "2a": Experiment("The far corner of the room pays 100.", 5 * 10**8, 10, _EXPLORERS),
    "2b": Experiment(
        "The far corner pays 100, and a corner of the small room behind it pays 1,000.",
        4 * 10**9,
        10,
        _EXPLORERS,
    ),
    KEY_DOOR: Experiment(
        "Two agents need each other's keys and doors to reach a goal.",
        10**9,
        5,
        ("learning", "random"),
        ("basic", "q-lambda", "written"),
    ),
}


class Life(ABC):
    """One run of an experiment. `parts` and `notes` are all its state, and can be saved."""

    def __init__(self, parts: Any) -> None:
        self.parts = parts
        self.notes: dict[str, Any] = {"time": 0, "rows": [], "tenths": []}

    def live(self, steps: int, between: Callable[[int], None] = lambda time: None) -> None:
        notes = self.notes
        while len(notes["rows"]) < SLICES:
            end = (len(notes["rows"]) + 1) * steps // SLICES
            until = min(end, notes["time"] + _MOST_AT_ONCE)
            self.advance(until)
            notes["time"] = until
            if until == end:
                notes["rows"].append({"step": end, **self.counts()})
                if len(notes["rows"]) % (SLICES // TENTHS) == 0:
                    notes["tenths"].append(self._snapshot())
            between(until)

    def _snapshot(self) -> dict[str, np.ndarray]:
        return {
            "visits": np.stack([each.visits for each in self.tracks()]),
            "trails": np.stack([latest_moves(each) for each in self.tracks()]),
            "instructions": self.instructions().copy(),
        }

    def by_tenth(self) -> dict[str, np.ndarray]:
        """Return the arrays [tenth, ...], each with the counts of that tenth alone."""
        tenths = self.notes["tenths"]
        arrays = {name: np.stack([each[name] for each in tenths]) for name in tenths[0]}
        counts = ("visits", "instructions")
        return arrays | {name: np.diff(arrays[name], axis=0, prepend=0) for name in counts}

    @abstractmethod
    def advance(self, until: int) -> None: ...

    @abstractmethod
    def counts(self) -> dict[str, int]:
        """Return the totals since birth, and the current value of whatever is no total."""

    @abstractmethod
    def tracks(self) -> Sequence[Tracks]: ...

    @abstractmethod
    def instructions(self) -> np.ndarray: ...

    @abstractmethod
    def policy(self) -> np.ndarray: ...


def new_life(experiment: str, variant: str, seed: int) -> Life:
    rng = np.random.default_rng(seed)
    if experiment != KEY_DOOR:
        return _Explorer(explorer.new_machine(variant, experiment == "2b", experiment != "1", rng))
    if variant == "q-lambda":
        return _QLearners((new_tables(), world.new_field(rng)))
    agents = programs.new_programs(programs.RULES[variant])
    if variant == "written":
        write_programs(agents.stories.columns)
    return _Programs((agents, world.new_field(rng)))


def _by_learner(name: str, sides: tuple[str, str], counts: np.ndarray) -> dict[str, int]:
    return {f"{name}_{side}": int(count) for side, count in zip(sides, counts, strict=True)}


class _Explorer(Life):
    parts: explorer.Machine

    def advance(self, until: int) -> None:
        while self.parts.registers[explorer.TIME] < until:
            if not has_room(self.parts.stories):
                self.parts = self.parts._replace(stories=with_more_room(self.parts.stories))
            explore(self.parts, until)

    def counts(self) -> dict[str, int]:
        machine, sides = self.parts, ("left", "right")
        return {
            "goals": int(machine.goals[GOAL2 if machine.is_open else GOAL1]),
            **({"lesser_goals": int(machine.goals[GOAL1])} if machine.is_open else {}),
            **_by_learner("surprise", sides, machine.surprise),
            "lead_changes": int(machine.registers[explorer.LEAD_CHANGES]),
            **_by_learner("blocks", sides, machine.stories.depth),
            **_by_learner("saved", sides, machine.stories.height),
        }

    def tracks(self) -> Sequence[Tracks]:
        return [self.parts.tracks]

    def instructions(self) -> np.ndarray:
        return self.parts.executed

    def policy(self) -> np.ndarray:
        return self.parts.stories.columns


class _Programs(Life):
    parts: tuple[programs.Programs, world.Field]

    def advance(self, until: int) -> None:
        learners, field = self.parts
        while learners.time[0] < until:
            if not has_room(learners.stories):
                learners = learners._replace(stories=with_more_room(learners.stories))
            programs.run_programs(learners, field, until)
        self.parts = learners, field

    def counts(self) -> dict[str, int]:
        (learners, field), sides = self.parts, ("a", "b")
        return {
            "goals": int(field.trials[0]),
            **_by_learner("blocks", sides, learners.stories.depth),
            **_by_learner("saved", sides, learners.stories.height),
        }

    def tracks(self) -> Sequence[Tracks]:
        return self.parts[1].tracks

    def instructions(self) -> np.ndarray:
        return self.parts[0].executed

    def policy(self) -> np.ndarray:
        return self.parts[0].stories.columns


class _QLearners(Life):
    def advance(self, until: int) -> None:
        tables, field = self.parts
        q_learn(tables, field, until - self.notes["time"])

    def counts(self) -> dict[str, int]:
        return {"goals": int(self.parts[1].trials[0])}

    def tracks(self) -> Sequence[Tracks]:
        return self.parts[1].tracks

    def instructions(self) -> np.ndarray:
        return np.zeros(0, np.int64)

    def policy(self) -> np.ndarray:
        return self.parts[0].values
