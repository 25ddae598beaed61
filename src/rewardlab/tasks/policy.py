"""What a task needs of whatever acts in it: a network, a user's controller or a random walk."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardlab.tasks.layout import Layout


class Decisions(NamedTuple):
    """A policy's answers, with a row for each observation."""

    # The chance of each action, or for continuous ones, their means and log standard deviations.
    distributions: np.ndarray
    values: np.ndarray | float = 0.0  # a critic's estimates
    states: np.ndarray | float = 0.0  # what the policy remembers for its next step


class Policy(ABC):
    """Maps an observation and a state to a distribution over actions.

    It must depend on nothing else, because a rollout asks only once about each distinct pair.
    The environments keep the state: `state_size` float64 numbers, all 0 as an episode starts.
    """

    state_size = 0

    @abstractmethod
    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        """Answer packed observations [n, bytes], which come with states [n, state_size]."""


@dataclass(frozen=True)
class RandomPolicy(Policy):
    """Takes every available action equally often, or draws a standard normal one."""

    layout: Layout
    available: Callable[[np.ndarray], np.ndarray | None] = lambda observations: None

    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        if (mask := self.available(observations)) is not None:
            return Decisions(mask / mask.sum(axis=1, keepdims=True))
        each = 0 if self.layout.continuous else 1 / self.layout.num_actions
        return Decisions(
            np.full((len(observations), self.layout.distribution_size), each, np.float32)
        )


def sample_actions(
    layout: Layout, distributions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    if layout.continuous:
        mean, log_std = np.split(distributions, 2, axis=1)
        return mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32)
    cumulative = distributions.cumsum(axis=1, dtype=np.float64)
    return (cumulative <= rng.random((len(distributions), 1)) * cumulative[:, -1:]).sum(axis=1)


class DecisionCache:
    """A policy's answers to the distinct observations of one rollout, in the order of arrival."""

    def __init__(self, layout: Layout, capacity: int, state_size: int) -> None:
        self.distributions = np.zeros((capacity, layout.distribution_size), np.float32)
        self.values = np.zeros(capacity, np.float32)
        self.next_states = np.zeros((capacity, state_size))
        self.count = 0
        self._num_bytes = layout.num_bytes

    def answer(self, policy: Policy, keys: np.ndarray) -> None:
        """Ask about new keys. Each is an observation's bytes, and then those of the state."""
        rows = slice(self.count, self.count + len(keys))
        self.count = rows.stop
        if not policy.state_size:
            self.distributions[rows], self.values[rows], _ = policy(keys, self.next_states[rows])
            return
        states = keys[:, self._num_bytes :].copy().view(np.float64)
        observations = np.ascontiguousarray(keys[:, : self._num_bytes])
        self.distributions[rows], self.values[rows], self.next_states[rows] = policy(
            observations, states
        )

    def answered(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return each key's observation, its distribution, its value and the policy's state."""
        rows = slice(self.count)
        observations = np.ascontiguousarray(keys[rows, : self._num_bytes])
        states = keys[rows].view(np.float64)[:, self._num_bytes // 8 :]
        return observations, self.distributions[rows], self.values[rows], states
