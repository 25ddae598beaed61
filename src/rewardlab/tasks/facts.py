"""What a task reports about its steps, in the form that rewards read."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from rewardlab.core.kernels import kernel

Reader = Callable[[np.ndarray], np.ndarray]


class Facts(Mapping[str, np.ndarray]):
    """Float columns by name. Each is worked out when it is first read, as most never are."""

    def __init__(self, names: Collection[str], read: Callable[[str], ArrayLike]) -> None:
        self._names, self._read = names, read
        self._columns: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            if name not in self._names:
                raise KeyError(name)
            self._columns[name] = np.array(self._read(name), np.float64)
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class FactNames(Protocol):
    """The facts that something reports, and which of them describe a state or read the clock."""

    @property
    def facts(self) -> Collection[str]: ...

    @property
    def state_facts(self) -> Collection[str]: ...

    @property
    def clock_facts(self) -> Collection[str]: ...


class Observed(NamedTuple):
    """What the agent saw and did. The arrays are those of a `Rollout`."""

    observations: np.ndarray
    seen: np.ndarray
    reached: np.ndarray
    actions: np.ndarray
    num_actions: int
    num_numbers: int  # float32, at the start of each observation


@dataclass(frozen=True)
class Batch:
    """Consecutive steps of several environments. Every array is [environment, step]."""

    facts: Mapping[str, np.ndarray]
    before: Mapping[str, np.ndarray]  # the state facts before each step
    terminated: np.ndarray
    timeout: np.ndarray  # never together with `terminated`
    duration: np.ndarray  # 0 for a step that would have overrun the limit and was not taken
    observed: Observed | None = None  # in training only

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.timeout

    @property
    def shows_more(self) -> np.ndarray:
        """Whether an observation follows the step."""
        return ~self.terminated & (self.duration > 0)

    def episode_totals(
        self, values: np.ndarray, carried: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the running sum of `values` in each episode, and the sums for the next batch."""
        totals = np.empty(self.duration.shape)
        carried = carried.astype(np.float64)
        _accumulate(np.ascontiguousarray(values, np.float64), self.ended, carried, totals)
        return totals, carried


@kernel
def _accumulate(
    values: np.ndarray, ended: np.ndarray, carried: np.ndarray, totals: np.ndarray
) -> None:
    for env in range(values.shape[0]):
        for step in range(values.shape[1]):
            totals[env, step] = carried[env] + values[env, step]
            carried[env] = 0.0 if ended[env, step] else totals[env, step]
