"""A task spelt out: every state, the choices that it offers, and what can come of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardlab.core.errors import NoModel, Undecided
from rewardlab.tasks.facts import Batch

END = -1  # the target of an outcome that terminates the episode
OUTCOMES_PER_STATE = 10  # how the limit on states limits transitions


class WitnessDiffers(Exception):
    """An episode of a model went another way in the real environment, so no verdict holds."""


class Graph(NamedTuple):
    """The transitions of a model. Choices are sorted by state, and outcomes by choice.

    Steps that report the same facts are of one *kind*, so a reward is evaluated once for each.
    """

    first_choice: np.ndarray  # [state + 1]
    first_outcome: np.ndarray  # [choice + 1]
    action: np.ndarray  # [choice]
    copies: np.ndarray  # [choice], how many actions do just the same, of which `action` is the last
    probability: np.ndarray  # [outcome]
    target: np.ndarray  # [outcome]
    kind: np.ndarray  # [outcome]
    branch: np.ndarray  # [outcome], which way chance went, for `Model.replay`
    duration: np.ndarray  # [kind]


@dataclass(frozen=True)
class ModelRequest:
    """What the caller needs of a model."""

    level_seed: int | None  # None for a task whose starts are all known, with their chances
    facts: frozenset[str]  # those that a kind of step must get right
    decisive_facts: frozenset[str]  # those among them that can change the best policy
    max_states: int
    earlier_facts: frozenset[str] = frozenset()  # those that are read one step later

    def covers(self, other: "ModelRequest") -> bool:
        """Tell whether this request's model serves the other too."""
        return (
            (self.level_seed, self.max_states) == (other.level_seed, other.max_states)
            and self.facts >= other.facts
            and self.decisive_facts >= other.decisive_facts
            and self.earlier_facts >= other.earlier_facts
        )

    def too_large(self) -> NoModel:
        return NoModel(
            f"the task is over the limit of {self.max_states:,} states "
            f"or {self.max_states * OUTCOMES_PER_STATE:,} transitions"
        )


class Cap(NamedTuple):
    """A quantity that the model keeps at or below `value`, which changes no single episode.

    Each outcome that leads down from the cap is followed by one of probability 0, whose target is
    the same state still at the cap. The two targets' values show how much the cap can matter.
    """

    fact: str
    value: int


class Scene(NamedTuple):
    """A moment of a grid task, for drawing."""

    cells: np.ndarray
    x: int
    y: int
    direction: int
    carried: int
    energy: int | None


class Replay(NamedTuple):
    batch: Batch  # of one environment
    scenes: Sequence[Scene] = ()  # before the first step and after each, as far as they are kept


@dataclass(frozen=True)
class Model:
    graph: Graph  # its kinds include each ending that the task defines, even one out of reach
    starts: np.ndarray
    start_chances: np.ndarray
    # (kinds, the time gone before each, whether the time limit applies) -> a batch [step, 1]
    steps: Callable[[np.ndarray, np.ndarray, bool], Batch]
    # (which start, actions, branches) -> that episode as the simulator reports it
    replay: Callable[[int, np.ndarray, np.ndarray], Replay]
    cap: Cap | None = None
    needs_deadline: Undecided | None = None  # why it holds only if the time limit is a deadline
    work: float = 0.0  # of finding it, beyond what its size suggests
    # Takes what `replay` does, and returns the last observation. None if the agent sees the state.
    view: Callable[[int, np.ndarray, np.ndarray], bytes] | None = None
    own_states: np.ndarray | None = None  # [state], the task's own, if the model adds to those
