"""The one interface through which the learner, the audit and Gymnasium meet a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium
import numpy as np

from rewardlab.tasks.facts import Batch
from rewardlab.tasks.model import Model, Request

MAX_STEPS_LIMIT = 1_000_000

# Maps observations [n, bytes] to [n, actions + 1]: the action probabilities, then the value.
Policy = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class LevelSeeds:
    """The `count` level seeds from `first` on, of which each episode draws one."""

    first: int
    count: int


FRESH_LEVELS = LevelSeeds(0, 2**40)
EVALUATION_LEVELS = LevelSeeds(2**40, 2**40)


@dataclass(frozen=True)
class Layout:
    """What a network must know about a task's observations and actions."""

    kind: Literal["view", "state"]
    num_bytes: int
    num_actions: int
    num_states: int = 0


@dataclass(frozen=True)
class Rollout:
    """Steps taken under one policy. The arrays are reused by the next rollout."""

    batch: Batch
    observations: np.ndarray  # [distinct, bytes]
    outputs: np.ndarray  # [distinct, actions + 1], what the policy gave for each
    seen: np.ndarray  # [environment, step], the index of the observation acted on
    reached: np.ndarray  # the same for the observation that followed, before any reset
    actions: np.ndarray


class Environments(ABC):
    """Copies of a task that reset themselves. Episodes carry on from one rollout to the next."""

    @abstractmethod
    def rollout(self, policy: Policy) -> Rollout: ...

    @abstractmethod
    def abandon_episodes(self) -> None:
        """Start the next rollout with new episodes."""


class Episode(ABC):
    """One episode, stepped by hand."""

    @abstractmethod
    def observation(self) -> Any:
        """A member of the task's observation space."""

    @abstractmethod
    def step(self, action: int) -> Batch: ...

    def action_mask(self) -> np.ndarray | None:
        """Which actions the state offers, if that varies."""
        return None


class Task(ABC):
    max_steps: int
    layout: Layout
    default_intent: str | None
    has_goal: bool  # whether the fact `success` can ever hold
    clock_facts: Collection[str] = ("t", "timeout")
    compiled: bool
    action_names: Sequence[str]
    ending_facts: Collection[str]  # those that are 0 or 1, and end the episode when they hold
    idle_action: int | None = None  # one that changes nothing, in any state
    varies_by_level = False  # whether it takes a level seed to know where episodes start
    continuing = False  # whether `max_steps` only says how long to watch
    default_gamma = 0.99
    time_unit = "step"
    failing = "ends the episode"  # what an agent does when it terminates without success

    @property
    @abstractmethod
    def facts(self) -> Collection[str]: ...

    @property
    @abstractmethod
    def state_facts(self) -> Collection[str]: ...

    @abstractmethod
    def observation_space(self) -> gymnasium.Space: ...

    @abstractmethod
    def episode(self, rng: np.random.Generator) -> Episode: ...

    @abstractmethod
    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
    ) -> Environments:
        """With `one_episode`, an environment repeats its last step instead of resetting."""

    @abstractmethod
    def model(self, request: Request) -> Model:
        """Raises Undecided if the task cannot be spelt out."""

    def level_key(self, seed: int) -> Hashable:
        """Equal for seeds that give the same level."""
        return None

    def random_policy(self, observations: np.ndarray) -> np.ndarray:
        """The policy that takes every available action equally often."""
        actions = self.layout.num_actions
        return np.full((len(observations), actions + 1), 1 / actions, np.float32)
