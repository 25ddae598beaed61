"""What a task reports about its steps, in the form that rewards read."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from rewardlab.core.kernels import kernel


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


def is_action_fact(name: str) -> bool:
    return bool(re.fullmatch(r"action(_\d+)?", name))


def overlaid(facts: Mapping[str, np.ndarray], columns: Mapping[str, np.ndarray]) -> Facts:
    """Return the facts with some columns added or replaced. The others stay unread."""
    names = dict.fromkeys([*facts, *columns])
    return Facts(names, lambda name: columns[name] if name in columns else facts[name])


class FactNames(Protocol):
    """The facts that something reports, and which of them describe a state or read the clock."""

    @property
    def facts(self) -> Collection[str]: ...

    @property
    def state_facts(self) -> Collection[str]: ...

    @property
    def prev_facts(self) -> Collection[str]:
        """Those that `prev` takes: the state facts, and what the step before leaves behind."""

    @property
    def clock_facts(self) -> Collection[str]: ...


class Observed(NamedTuple):
    """What the agent saw and did. The arrays are those of a `Rollout`."""

    observations: np.ndarray
    seen: np.ndarray
    reached: np.ndarray
    actions: np.ndarray
    inputs: np.ndarray  # the observations, with their numbers scaled as the agent's are
    num_actions: int
    num_numbers: int  # float32, at the start of each observation


@dataclass(frozen=True)
class Batch:
    """Consecutive steps of several environments. Every array is [environment, step]."""

    facts: Mapping[str, np.ndarray]
    before: Mapping[str, np.ndarray]  # NaN for a value that the episode's start did not report
    terminated: np.ndarray
    timeout: np.ndarray  # never together with `terminated`
    duration: np.ndarray  # 0 for a step that would have overrun the limit and was not taken
    observed: Observed | None = None  # in training only

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.timeout

    @property
    def is_idle(self) -> np.ndarray:
        """Whether the environment was between two episodes, so that this is no step at all."""
        return self.terminated & (self.duration == 0)

    def spread(self, values: Any) -> Any:
        """Return a value for each step, even of a constant."""
        shape = self.duration.shape
        return values if getattr(values, "shape", ()) == shape else np.broadcast_to(values, shape)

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


class Step(NamedTuple):
    """One step of one environment. Formulas read it as they do a `Batch`, but in plain floats."""

    facts: Mapping[str, float]
    before: Mapping[str, float]
    terminated: bool
    timeout: bool
    duration: int = 1
    observed: None = None
    is_idle: bool = False

    @property
    def ended(self) -> bool:
        return self.terminated or self.timeout

    def spread(self, values: Any) -> Any:
        return values

    def episode_totals(self, values: Any, carried: Any) -> tuple[Any, Any]:
        return carried + values, 0.0 if self.ended else carried + values


Steps = Batch | Step


def batch_of(names: Collection[str], steps: Sequence[Step]) -> Batch:
    """Return consecutive steps as the batch of one environment."""
    return Batch(
        facts=Facts(names, lambda name: [[each.facts[name] for each in steps]]),
        before=Facts(names, lambda name: [[each.before[name] for each in steps]]),
        terminated=np.array([[each.terminated for each in steps]]),
        timeout=np.array([[each.timeout for each in steps]]),
        duration=np.array([[each.duration for each in steps]]),
    )


def where(test: Any, yes: Any, no: Any) -> Any:
    """Choose as `np.where` does, which takes twenty times as long on one step."""
    return np.where(test, yes, no) if isinstance(test, np.ndarray) else yes if test else no


@kernel
def _accumulate(
    values: np.ndarray, ended: np.ndarray, carried: np.ndarray, totals: np.ndarray
) -> None:
    for env in range(values.shape[0]):
        for step in range(values.shape[1]):
            totals[env, step] = carried[env] + values[env, step]
            carried[env] = 0.0 if ended[env, step] else totals[env, step]
