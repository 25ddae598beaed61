"""A reward is a sum of named terms. Learner, audit and environment share this one definition."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Literal, Protocol

import numpy as np

from rewardlab.errors import InputError
from rewardlab.tasks.facts import Batch

TimeLimit = Literal["bootstrap", "deadline"]

# The learner squares sums of rewards in float32, which must not overflow.
LARGEST_REWARD = 1e12


class Reads(Flag):
    """What a term depends on besides the step itself."""

    NOTHING = 0
    CLOCK = auto()
    EPISODE = auto()
    TRAINING = auto()


@dataclass(frozen=True)
class Context:
    gamma: float
    time_limit: TimeLimit
    progress: float = 0.0  # the share of training that is done

    def discount(self, batch: Batch) -> np.ndarray:
        """What the state after each step counts for: gamma^duration, or 0 if nothing follows."""
        final = batch.ended if self.time_limit == "deadline" else batch.terminated
        return np.where(final, 0.0, self.gamma**batch.duration)


class Term(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> Reads: ...

    def initial_state(self, num_envs: int) -> np.ndarray: ...

    def __call__(
        self, batch: Batch, context: Context, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The value of each step [environment, step], and the state for the next batch."""


@dataclass(frozen=True)
class TermSum:
    terms: Sequence[Term]

    def time_limit(self, chosen: TimeLimit | None, gamma: float) -> TimeLimit:
        """By default a deadline, if the reward reads the clock or nothing else bounds a return."""
        reads_clock = any(Reads.CLOCK in term.reads for term in self.terms)
        return chosen or ("deadline" if reads_clock or gamma == 1 else "bootstrap")

    def initial_state(self, num_envs: int) -> list[np.ndarray]:
        return [term.initial_state(num_envs) for term in self.terms]

    def __call__(
        self, batch: Batch, context: Context, state: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        total = np.zeros(batch.duration.shape)
        next_state = []
        for term, term_state in zip(self.terms, state, strict=True):
            values, term_state = term(batch, context, term_state)
            _check_size(term.name, values, batch)
            total += values
            next_state.append(term_state)
        return total, next_state


def _check_size(name: str, values: np.ndarray, batch: Batch) -> None:
    usable = np.abs(values) <= LARGEST_REWARD
    if not usable.all():
        where = np.unravel_index(usable.argmin(), usable.shape)
        value = values[where]
        fault = f"over the limit of {LARGEST_REWARD:g}" if np.isfinite(value) else "not finite"
        raise InputError(
            f"the term {name!r} is {fault}: it gives {value:g} at t = {batch.facts['t'][where]:g}"
        )
