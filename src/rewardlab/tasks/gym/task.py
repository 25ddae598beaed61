"""A Gymnasium environment behind the common interface."""

from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.core.errors import InputError, Undecided
from rewardlab.core.usercode import blaming
from rewardlab.tasks.factory import EnvFactory
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.gym.encoding import Encoding
from rewardlab.tasks.gym.fact_recorder import Values, batch_of
from rewardlab.tasks.gym.published import published_task
from rewardlab.tasks.gym.rollouts import Adaptation, AdaptedEnv, GymEnvironments
from rewardlab.tasks.gym.wrappers import wrapped_limit
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.policy import sample_actions
from rewardlab.tasks.task import Environments, Episode, Task

_TRIAL_STEPS = 1000
# Others may use OpenGL, which can end the whole process where there is no screen.
_BY_PYGAME = tuple(f"gymnasium.envs.{name}" for name in ("classic_control", "toy_text", "box2d"))


class GymTask(Task):
    compiled = False
    factory: EnvFactory

    def __init__(
        self,
        factory: EnvFactory,
        max_steps: int | None,
        registered_limit: int | None,
        declared_facts: Collection[str],
        reason: str,
    ) -> None:
        """`max_steps` replaces the registered limit. `reason` is why the task is not compiled."""
        self.name, self.factory, self._reason = factory.name, factory, reason
        self.path = f"the Gymnasium adapter, because {reason}"
        env = factory()
        is_minigrid = isinstance(env.unwrapped, MiniGridEnv)
        limits = [max_steps or registered_limit, wrapped_limit(env)]
        self.limit = min(filter(None, limits), default=None)
        if not (self.limit or is_minigrid):
            raise InputError("it has no time limit of its own, so it needs max_steps")
        if max_steps and self.limit != max_steps:
            self.path += f"; its own TimeLimit of {self.limit:,} steps comes before max_steps"
        self.limit_varies = is_minigrid and not max_steps
        self._spaces = env.observation_space, env.action_space
        self.encoding = Encoding(*self._spaces, is_minigrid)
        self.layout, self.has_wide_actions = self.encoding.layout, self.encoding.has_wide_actions
        self._adaptation = Adaptation(self.name, self.encoding, self.limit, self.limit_varies)
        self._spare: list[AdaptedEnv] = []
        self._by_hand: AdaptedEnv | None = None
        self._find_facts(env, declared_facts)
        self.varies_by_level = not hasattr(env.unwrapped, "initial_state_distrib")
        self.draws_safely = is_minigrid or type(env.unwrapped).__module__.startswith(_BY_PYGAME)
        self.has_goal = "success" in self.facts
        self.default_intent = "success" if is_minigrid else "native"

    def _find_facts(self, env: Any, declared: Collection[str]) -> None:
        """Play at random to see which numbers `info` holds. One that is always there is a state."""
        adapted, rng = AdaptedEnv(self._adaptation, env), np.random.default_rng(0)
        seen: list[Values] = []
        unread = np.empty((_TRIAL_STEPS, 0))
        distributions = self.random_policy(unread, unread).distributions
        for chosen in sample_actions(self.layout, distributions, rng):
            if not seen or seen[-1]["terminated"] or seen[-1]["timeout"]:
                adapted.reset(len(seen))
            seen += adapted.step(self.to_action(chosen))
        recorder = adapted.recorder
        found = [
            name for name in dict.fromkeys(k for each in seen for k in each) if name.isidentifier()
        ]
        self.fact_names = list(dict.fromkeys([*recorder.facts, *found, *map(str.lower, declared)]))
        always = [name for name in found if all(name in each for each in seen)]
        self._state_facts = list(dict.fromkeys([*recorder.state_facts, *always]))
        self.clock_facts = recorder.clock_facts
        self.max_steps = int(max(each["max_steps"] for each in seen))

    @property
    def facts(self) -> Collection[str]:
        return self.fact_names

    @property
    def state_facts(self) -> Collection[str]:
        return self._state_facts

    def observation_space(self) -> gymnasium.Space:
        return self._spaces[0]

    def action_space(self) -> gymnasium.Space:
        return self._spaces[1]

    def to_action(self, chosen: np.ndarray) -> Any:
        return self.encoding.to_action(chosen)

    def episode(
        self, rng: np.random.Generator, seed: int | None, options: dict[str, Any] | None = None
    ) -> Episode:
        if not (self._by_hand and self.factory.is_open(self._by_hand.env)):
            self._by_hand = AdaptedEnv(self._adaptation, self.factory(draw=True))
        self._by_hand.reset(seed, options)
        return _GymEpisode(self, self._by_hand)

    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
    ) -> Environments:
        # Evaluations come one after another, and need not each build a hundred environments.
        self._spare = [each for each in self._spare if self.factory.is_open(each.env)]
        envs = self._spare if one_episode else []
        envs += [AdaptedEnv(self._adaptation, self.factory()) for _ in range(num_envs - len(envs))]
        if len({id(each.env.unwrapped) for each in envs}) < len(envs):
            raise InputError(f"{self.name} returns one environment every time; build a new one")
        return GymEnvironments(
            self.encoding, self.fact_names, envs[:num_envs], rng, num_steps, levels, one_episode
        )

    def for_audit(self) -> Task:
        with blaming(self.name, passing=Undecided):
            return published_task(self.factory, self.max_steps, self._reason)


class _GymEpisode(Episode):
    def __init__(self, task: GymTask, adapted: AdaptedEnv) -> None:
        self._task = task
        self._player = adapted

    def observation(self) -> Any:
        return self._player.observation

    def packed(self) -> np.ndarray:
        return np.frombuffer(self._player.packed, np.uint8)

    def info(self) -> dict[str, Any]:
        return dict(self._player.info)

    def step(self, action: Any) -> Batch:
        before, after = self._player.step(action)
        return batch_of(self._task.fact_names, [[before]], [[after]])

    def picture(self) -> np.ndarray | None:
        env = self._player.env
        with blaming(self._task.name):
            if isinstance(env.unwrapped, MiniGridEnv):
                return env.unwrapped.get_frame()
            return env.render() if env.render_mode == "rgb_array" else None
