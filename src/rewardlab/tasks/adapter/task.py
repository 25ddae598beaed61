"""A Gymnasium environment behind the common interface."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.errors import InputError, Undecided
from rewardlab.tasks.acting import sample_actions
from rewardlab.tasks.adapter.encoding import Encoding
from rewardlab.tasks.adapter.published import published_task
from rewardlab.tasks.adapter.rollouts import GymEnvironments, Player
from rewardlab.tasks.adapter.watcher import Values, batch_of
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.model import Model, Request
from rewardlab.tasks.task import (
    Environments,
    Episode,
    LevelSeeds,
    Task,
)
from rewardlab.usercode import blaming

_TRIAL_STEPS = 1000
# Others may use OpenGL, which can end the whole process where there is no screen.
_BY_PYGAME = tuple(f"gymnasium.envs.{name}" for name in ("classic_control", "toy_text", "box2d"))


class GymTask(Task):
    compiled = False

    def __init__(
        self,
        name: str,
        build: Callable[..., Any],
        max_steps: int | None,
        declared_facts: Collection[str],
        reason: str,
    ) -> None:
        """`build` makes an environment. `reason` is why the task is not compiled."""
        self.name, self.build, self._reason = name, build, reason
        self.path = f"the Gymnasium adapter, because {reason}"
        self._env = env = build()
        is_minigrid = isinstance(env.unwrapped, MiniGridEnv)
        self.chosen_limit = max_steps
        if not (self.chosen_limit or is_minigrid):
            raise InputError("it has no time limit of its own, so it needs max_steps")
        self.encoding = Encoding(env.observation_space, env.action_space, is_minigrid)
        self.layout = self.encoding.layout
        self._spare: list[Player] = []
        self._find_facts(declared_facts)
        self.varies_by_level = not hasattr(env.unwrapped, "initial_state_distrib")
        self.limit_varies = not self.chosen_limit
        self.draws_safely = is_minigrid or type(env.unwrapped).__module__.startswith(_BY_PYGAME)
        self.has_goal = "success" in self.facts
        self.default_intent = "success" if is_minigrid else "native"

    def _find_facts(self, declared: Collection[str]) -> None:
        """Play at random to see which numbers `info` holds. One that is always there is a state."""
        player, rng = Player(self, self._env), np.random.default_rng(0)
        seen: list[Values] = []
        outputs = self.random_policy(np.empty(_TRIAL_STEPS))
        for chosen in sample_actions(self.layout, outputs, rng):
            if not seen or seen[-1]["terminated"] or seen[-1]["timeout"]:
                player.reset(len(seen))
            seen += player.step(self.to_action(chosen))
        watcher = player.watcher
        found = [
            name for name in dict.fromkeys(k for each in seen for k in each) if name.isidentifier()
        ]
        self.fact_names = list(dict.fromkeys([*watcher.facts, *found, *map(str.lower, declared)]))
        always = [name for name in found if all(name in each for each in seen)]
        self._state_facts = list(dict.fromkeys([*watcher.state_facts, *always]))
        self.clock_facts = watcher.clock_facts
        self.max_steps = int(max(each["max_steps"] for each in seen))

    @property
    def facts(self) -> Collection[str]:
        return self.fact_names

    @property
    def state_facts(self) -> Collection[str]:
        return self._state_facts

    def observation_space(self) -> gymnasium.Space:
        return self._env.observation_space

    def action_space(self) -> gymnasium.Space:
        return self._env.action_space

    def to_action(self, chosen: np.ndarray) -> Any:
        return self.encoding.to_action(chosen)

    @cached_property
    def _by_hand(self) -> Player:
        return Player(self, self.build(draw=True))

    def episode(self, rng: np.random.Generator, seed: int | None) -> Episode:
        self._by_hand.reset(seed)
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
        players = self._spare if one_episode else []
        players += [Player(self, self.build()) for _ in range(num_envs - len(players))]
        return GymEnvironments(self, players[:num_envs], rng, num_steps, levels, one_episode)

    def for_audit(self) -> Task:
        with blaming(self.name, passing=Undecided):
            return published_task(self.build(), self.max_steps, self._reason)

    def model(self, request: Request) -> Model:
        raise Undecided(f"the task has no model, because {self._reason}")


class _GymEpisode(Episode):
    def __init__(self, task: GymTask, player: Player) -> None:
        self._task = task
        self._player = player

    def observation(self) -> Any:
        return self._player.observation

    def packed(self) -> np.ndarray:
        return np.frombuffer(self._player.packed, np.uint8)

    def step(self, action: Any) -> Batch:
        before, after = self._player.step(action)
        return batch_of(self._task.fact_names, [[before]], [[after]])

    def picture(self) -> np.ndarray | None:
        env = self._player.env
        with blaming(self._task.name):
            if isinstance(env.unwrapped, MiniGridEnv):
                return env.unwrapped.get_frame()
            return env.render() if env.render_mode == "rgb_array" else None
