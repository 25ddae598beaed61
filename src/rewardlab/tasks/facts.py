"""What a task reports about its steps, in the form that rewards read."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from rewardlab.core.kernels import kernel

Reader = Callable[[np.ndarray], np.ndarray]


class Facts(Mapping[str, np.ndarray]):
    """Float columns by name, worked out from a simulator's records when first read."""

    def __init__(self, readers: Mapping[str, Reader], records: np.ndarray) -> None:
        self._readers = readers
        self._records = records
        self._columns: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = self._readers[name](self._records).astype(np.float64)
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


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
