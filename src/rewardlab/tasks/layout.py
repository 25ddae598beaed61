"""The shape of a task's observations and actions."""

from dataclasses import dataclass
from typing import Literal


def whole_words(num_bytes: int) -> int:
    """Round a number of bytes up to a multiple of 8."""
    return -(-num_bytes // 8) * 8


@dataclass(frozen=True)
class Layout:
    """What a network must know about a task's observations and actions."""

    # Packed cells; a table's state; or float32 numbers, and then a raw image if there is a `shape`.
    kind: Literal["view", "state", "numbers"]
    num_bytes: int  # a multiple of 8
    num_actions: int  # or the size of a continuous action
    num_states: int = 0
    shape: tuple[int, int] = (0, 0)
    whole_grid: bool = False
    has_mission: bool = False
    num_numbers: int = 0
    continuous: bool = False
    # The number of states of each automaton that the agent sees. Those are a byte each, and fill
    # the observation's last words.
    stages: tuple[int, ...] = ()

    @property
    def stage_bytes(self) -> slice:
        first = self.num_bytes - whole_words(len(self.stages))
        return slice(first, first + len(self.stages))

    @property
    def num_plain_inputs(self) -> int:
        """The numbers, and then a one-hot code of each stage."""
        return self.num_numbers + sum(self.stages)

    @property
    def num_cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def distribution_size(self) -> int:
        return self.num_actions * (2 if self.continuous else 1)
