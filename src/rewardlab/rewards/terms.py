"""A reward is a sum of named terms. Learner, audit and environment share this one definition."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, Literal, Protocol

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.tasks.facts import Batch

TimeLimit = Literal["bootstrap", "deadline"]
State = Sequence[Any] | np.ndarray  # plain arrays, or tuples of them

# The learner squares sums of rewards in float32, which must not overflow.
LARGEST_REWARD = 1e12


class Reads(Flag):
    """What a term depends on besides the step itself."""

    NOTHING = 0
    CLOCK = auto()
    EPISODE = auto()
    TRAINING = auto()


@dataclass(frozen=True)
class RewardContext:
    gamma: float
    time_limit: TimeLimit
    progress: float = 0.0  # the share of training that is done
    success: float = 0.0  # the highest rate that an evaluation has confirmed

    def discount(self, batch: Batch) -> np.ndarray:
        """Return the weight of the state after each step: gamma^duration, or 0 at an end."""
        final = batch.ended if self.time_limit == "deadline" else batch.terminated
        return np.where(final, 0.0, self.gamma**batch.duration)


class Term(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> Reads: ...

    def initial_state(self, num_envs: int, seed: int = 0) -> State: ...

    def abandoned(self, state: State) -> State:
        """Return the state with the running episodes forgotten, and all else kept."""

    def __call__(
        self, batch: Batch, context: RewardContext, state: State
    ) -> tuple[np.ndarray, State]:
        """Return the value of each step [environment, step], and the state for the next batch."""


@dataclass(frozen=True)
class TermSum:
    terms: Sequence[Term]

    def time_limit(self, chosen: TimeLimit | None, gamma: float) -> TimeLimit:
        """Return the rule for the time limit.

        The default is a deadline if the reward reads the clock, or if nothing else bounds a return.
        """
        reads_clock = any(Reads.CLOCK in term.reads for term in self.terms)
        return chosen or ("deadline" if reads_clock or gamma == 1 else "bootstrap")

    def initial_state(self, num_envs: int, seed: int = 0) -> list[State]:
        return [term.initial_state(num_envs, seed + at) for at, term in enumerate(self.terms)]

    def abandoned(self, state: Sequence[State]) -> list[State]:
        return [term.abandoned(each) for term, each in zip(self.terms, state, strict=True)]

    def payments(
        self, batch: Batch, context: RewardContext, state: Sequence[State]
    ) -> tuple[list[np.ndarray], list[State]]:
        """Return each term's values, and the state for the next batch."""
        paid, next_state = [], []
        for term, term_state in zip(self.terms, state, strict=True):
            values, term_state = term(batch, context, term_state)
            _check_size(term.name, values, batch)
            paid.append(values)
            next_state.append(term_state)
        return paid, next_state

    def __call__(
        self, batch: Batch, context: RewardContext, state: Sequence[State]
    ) -> tuple[np.ndarray, list[State]]:
        paid, next_state = self.payments(batch, context, state)
        return sum(paid, np.zeros(batch.duration.shape)), next_state


def _check_size(name: str, values: np.ndarray, batch: Batch) -> None:
    usable = np.abs(values) <= LARGEST_REWARD
    if not usable.all():
        where = np.unravel_index(usable.argmin(), usable.shape)
        value = values[where]
        fault = f"over the limit of {LARGEST_REWARD:g}" if np.isfinite(value) else "not finite"
        raise InputError(
            f"the term {name!r} is {fault}: it gives {value:g} at t = {batch.facts['t'][where]:g}"
        )
