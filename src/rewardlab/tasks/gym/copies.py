"""Copies of a real environment that take their steps together."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rewardlab.core.fingerprints import state_digest
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.fact_names import as_number
from rewardlab.tasks.gym.reports import Reporter
from rewardlab.tasks.gym.step_chance import StepChance

# The columns of `Copies.results`.
NATIVE, TERMINATED, TRUNCATED, REPORTED = range(4)


class EpisodeSeeds(NamedTuple):
    level: int
    chance: int | None = None  # for its steps, if the level is one of a pool


class Copies(ABC):
    """Steps several copies of an environment together.

    After each call, `entries` holds each copy's observation, and `results` its other outputs.
    """

    def __init__(self, adaptation: Adaptation, count: int, reported: Sequence[str]) -> None:
        """`reported` are the facts to read from `info` or from inside the environment."""
        self.adaptation, self.reported = adaptation, reported
        self.entries = np.zeros((count, adaptation.encoding.entries.size))
        self.results = np.zeros((count, REPORTED + len(reported)))

    @abstractmethod
    def begin(self, waiting: list[int], next_seed: Callable[[int], EpisodeSeeds]) -> list[int]:
        """Start an episode in each of these copies that can, and return those.

        A fact that the start does not report is NaN.
        """

    @abstractmethod
    def step(self, actions: np.ndarray, playing: np.ndarray) -> None:
        """Step the copies of the mask `playing`. The rows of the others mean nothing."""

    def were_disturbed(self) -> bool:
        """Tell whether another copy has spoilt the running episodes since they began."""
        return False

    def digest(self) -> str | None:
        """Hash the copies' state, or return None if an episode cannot be played again by seed."""
        return None


class SeparateCopies(Copies):
    """Each copy is an environment of its own.

    The adapter resets them itself, so no step is spent on that.
    """

    def __init__(
        self,
        adaptation: Adaptation,
        envs: Sequence[AdaptedEnv],
        reported: Sequence[str],
        step_chance: StepChance,
    ) -> None:
        super().__init__(adaptation, len(envs), reported)
        self._step_chance = step_chance
        reader = adaptation.names.info_reader(envs[0].inner, {*reported, "success"})
        self._envs, self._rows = envs, list(self.entries)
        self._reporters = [Reporter(reader, each.inner) for each in envs]
        self._takes_ints = isinstance(envs[0].env.action_space, spaces.Discrete)

    def begin(self, waiting: list[int], next_seed: Callable[[int], EpisodeSeeds]) -> list[int]:
        for copy in waiting:
            seeds = next_seed(copy)
            observation, info = self._envs[copy].reset(self.adaptation, seeds.level)
            if seeds.chance is not None:
                self._step_chance.redraw(self._envs[copy].env, seeds.chance)
            self.adaptation.encoding.entries.write(observation, self._rows[copy])
            if self.reported:
                facts = self._reporters[copy].reset(info)
                self.results[copy, REPORTED:] = [facts.get(n, math.nan) for n in self.reported]
        return waiting

    def step(self, actions: np.ndarray, playing: np.ndarray) -> None:
        write, names = self.adaptation.encoding.entries.write, self.reported
        results: list[float] = []
        members: Any = actions.tolist() if self._takes_ints else actions
        (copies,) = playing.nonzero()
        for copy in copies.tolist():
            action = members[copy] if self._takes_ints else members[copy, ...]
            observation, reward, terminated, truncated, info = self._envs[copy].env.step(action)
            write(observation, self._rows[copy])
            results += as_number(reward), 1.0 if terminated else 0.0, 1.0 if truncated else 0.0
            if names:
                _, facts = self._reporters[copy].step(info, bool(terminated))
                results += [facts.get(name, 0.0) for name in names]
        self.results[copies] = np.array(results).reshape(-1, self.results.shape[1])

    def digest(self) -> str | None:
        kinds = [type(self._envs[0].env.unwrapped)]
        return state_digest([[each.env for each in self._envs], self.entries.tobytes()], kinds)


class SoleCopy(SeparateCopies):
    """The one copy of an environment whose copies share state. Any other's reset disturbs it."""

    _resets: int | None = None

    def begin(self, waiting: list[int], next_seed: Callable[[int], EpisodeSeeds]) -> list[int]:
        begun = super().begin(waiting, next_seed)
        self._resets = AdaptedEnv.resets
        return begun

    def were_disturbed(self) -> bool:
        return self._resets != AdaptedEnv.resets

    def digest(self) -> None:
        return None
