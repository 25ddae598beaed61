"""The one interface through which the learner, the audit and Gymnasium meet a task."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rewardlab.core.errors import NoModel
from rewardlab.tasks.factory import EnvFactory
from rewardlab.tasks.facts import Batch, Observed, Step
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.model import Model, ModelRequest, Scene
from rewardlab.tasks.monitor import Monitor
from rewardlab.tasks.policy import Policy, RandomPolicy

MAX_STEPS_LIMIT = 1_000_000


class Caution(NamedTuple):
    """What keeps a seed from deciding a task's episodes."""

    message: str
    copies_differ: bool = False  # whether each copy is a task of its own
    is_only_global: bool = False  # whether its chance is true chance, from a global generator


class Scaling(NamedTuple):
    """What a space declares about each of an observation's numbers."""

    centre: np.ndarray  # and half the width of its bounds, or else 0 and 1
    reach: np.ndarray
    has_units: np.ndarray  # unlike a one-hot code or a count of words


@dataclass(frozen=True)
class Rollout:
    """Steps taken under one policy. The arrays are reused by the next rollout."""

    batch: Batch
    observations: np.ndarray  # [distinct, bytes]
    distributions: np.ndarray  # of the actions, as the policy gave them for each
    values: np.ndarray
    states: np.ndarray  # the policy's, with which it met each
    seen: np.ndarray  # [environment, step], the index of the observation acted on
    reached: np.ndarray  # the same for the observation that followed, before any reset
    actions: np.ndarray  # [environment, step], and if they are continuous, [..., number]

    def with_observations(self, layout: Layout, inputs: np.ndarray | None = None) -> Batch:
        """`inputs` are the observations as the agent's network reads them, if it scales them."""
        inputs = self.observations if inputs is None else inputs
        arrays = self.observations, self.seen, self.reached, self.actions, inputs
        return replace(
            self.batch, observed=Observed(*arrays, layout.num_actions, layout.num_numbers)
        )


class Environments(ABC):
    """Copies of a task that reset themselves. Episodes carry on from one rollout to the next."""

    @abstractmethod
    def rollout(self, policy: Policy) -> Rollout: ...

    @abstractmethod
    def abandon_episodes(self) -> None:
        """Start the next rollout with new episodes."""

    @abstractmethod
    def state(self) -> Any:
        """Return all that the next rollout depends on, in a form that can be saved."""

    @abstractmethod
    def restore(self, state: Any) -> None: ...


class Episode(ABC):
    """One episode, stepped by hand."""

    @abstractmethod
    def observation(self) -> Any:
        """Return a member of the task's observation space."""

    @abstractmethod
    def packed(self) -> np.ndarray:
        """Return the observation as the bytes that a policy reads."""

    @abstractmethod
    def step(self, action: Any) -> Step:
        """Take an action, which is a member of the task's action space."""

    @abstractmethod
    def is_truncated(self) -> bool:
        """Tell whether the last step reached a time limit, even if it also terminated."""

    def stages(self) -> np.ndarray:
        """Return the state of each automaton that the agent sees."""
        return np.zeros(0, np.uint8)

    def picture(self) -> Scene | np.ndarray | None:
        return None

    def info(self) -> dict[str, Any]:
        """Return what the last reset or step reports besides its facts."""
        return {}


class Task(ABC):
    max_steps: int
    layout: Layout
    default_intent: str | None
    has_goal: bool  # whether the fact `success` can ever hold
    clock_facts: Collection[str] = ("t", "timeout")
    # State facts that have no value before the first step, each with what to do about it.
    unknown_at_start: Mapping[str, str] = MappingProxyType({})
    # Names that a formula may not read, each with the reason and what to write instead.
    refused_facts: Mapping[str, str] = MappingProxyType({})
    definitions: Mapping[str, str] = MappingProxyType({})  # the user's names for formulas, in order
    machines: Mapping[str, str] = MappingProxyType({})  # the text of each reward machine, by name
    compiled: bool
    path: str  # how it is simulated, and why
    factory: EnvFactory | None = None  # of the real environments behind it
    has_wide_actions = False  # whether release 0.4 left its continuous actions unscaled
    limit_varies = False  # whether each episode has a limit of its own, of which this is a sample
    has_fixed_limit = True  # or else trials were truncated on different steps, up to `max_steps`
    scaling: Scaling | None = None  # of observations that are in the environment's own units
    is_vector = False  # whether a vector environment resets its copies, and so picks their levels
    fixed_copies: int | None = None  # the size of a vector environment that takes no `num_envs`
    action_names: Sequence[str]
    ending_facts: Collection[str]  # those that are 0 or 1, and end the episode when they hold
    idle_action: int | None = None  # one that changes nothing, in any state
    varies_by_level = False  # whether it takes a level seed to know where episodes start
    continuing = False  # whether `max_steps` only says how long to watch
    draws_safely = True  # whether an episode can be drawn unasked, even with no screen
    default_gamma = 0.99
    time_unit = "step"
    failing = "ends the episode"  # what an agent has done when the fact `failure` holds

    @property
    @abstractmethod
    def facts(self) -> Collection[str]: ...

    @property
    @abstractmethod
    def state_facts(self) -> Collection[str]: ...

    @property
    def prev_facts(self) -> Collection[str]:
        return [*self.state_facts, "action"]

    @abstractmethod
    def observation_space(self) -> gymnasium.Space: ...

    @abstractmethod
    def episode(
        self, rng: np.random.Generator, seed: int | None, options: dict[str, Any] | None = None
    ) -> Episode:
        """Start an episode. If `rng` has just been made from a seed, `seed` is that seed.

        `options` are for the `reset` of a real environment. A compiled one has none, like MiniGrid.
        """

    @abstractmethod
    def episodes(
        self, rng: np.random.Generator, count: int, levels: LevelSeeds
    ) -> Iterator[Episode]:
        """Start, one after another, the episodes that `environments` would with this `rng`."""

    def close(self) -> None:
        """Close the real environments that it has built. It builds new ones if it is used again."""
        if self.factory:
            self.factory.close()

    def action_space(self) -> gymnasium.Space:
        return gymnasium.spaces.Discrete(self.layout.num_actions)

    def to_action(self, chosen: np.ndarray) -> Any:
        """Turn what a policy chose into a member of the action space."""
        return int(chosen)

    @abstractmethod
    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
        monitor: Monitor | None = None,
    ) -> Environments:
        """Build copies of the task.

        With `one_episode`, none resets, and all its steps after the last are marked as ends too.
        """

    @property
    def unwrapped(self) -> "Task":
        """The task without the user's endings, and without stages in its observations."""
        return self

    def without_goal_square(self) -> "Task":
        """Return the task in which a grid's goal square ends nothing."""
        return self

    def with_limit(self, max_steps: int) -> "Task":
        """Return the task with a later time limit. An environment's own limit still applies."""
        return self

    def for_reading(self, facts: Collection[str]) -> "Task":
        """Return the same task, which may save itself the work of other facts."""
        return self

    def caution(self) -> Caution | None:
        """Say what keeps a seed from deciding the task's episodes, if anything does."""
        return None

    def has_step_chance(self) -> bool:
        """Tell whether a level's seed would also decide the chance in its steps."""
        return False

    def copies_interfere(self) -> bool:
        """Tell whether its copies share state, so that only one can play at a time."""
        return False

    def check_separate_processes(self) -> None:
        """Refuse a task whose copies disturb each other even from separate processes."""
        return

    def for_audit(self, max_states: int) -> "Task":
        """Return the task whose `model` is this one's. Raises Undecided if there is none."""
        return self

    def model(self, request: ModelRequest) -> Model:
        """Enumerate the task's states, or raise Undecided if that cannot be done."""
        raise NoModel("the task has no model")

    def is_lost(self, seed: int) -> bool:
        """Tell whether simple reachability proves that this level cannot be won."""
        return False

    def level_key(self, seed: int) -> Hashable:
        """Return a key that is equal for seeds that give the same level."""
        return None

    @property
    def random_policy(self) -> Policy:
        return RandomPolicy(self.layout)


_MOST_ENDINGS = 8  # that a model tells apart, so that a finding can name them


def endings_of(task: Task) -> list[str]:
    """Return the facts that say how an episode terminated."""
    return [name for name in task.ending_facts if name != "terminated"][:_MOST_ENDINGS]
