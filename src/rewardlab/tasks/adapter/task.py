"""A Gymnasium environment behind the common interface."""

from collections.abc import Callable, Collection
from contextlib import nullcontext, redirect_stdout
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.errors import InputError, Undecided
from rewardlab.tasks.acting import sample_actions
from rewardlab.tasks.adapter.encoding import Encoding
from rewardlab.tasks.adapter.published import published_task
from rewardlab.tasks.adapter.watcher import Values, Watcher, batch_of
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.model import Model, Request
from rewardlab.tasks.task import (
    EVALUATION_LEVELS,
    Environments,
    Episode,
    LevelSeeds,
    Policy,
    Rollout,
    Task,
)
from rewardlab.usercode import blame, blaming

_TRIAL_STEPS = 1000
_SEEDS = 2**31  # many environments hand their seed to a generator that takes only 32 bits


class _Player:
    """One environment, with its current observation."""

    def __init__(self, task: "GymTask", env: Any) -> None:
        self.env = env
        self.watcher = Watcher(env, task.chosen_limit)
        self._task = task

    def reset(self, seed: int | None) -> None:
        # BabyAI prints each level that it rejects.
        is_babyai = type(self.env.unwrapped).__module__.startswith("minigrid.")
        with blaming(self._task.name), redirect_stdout(None) if is_babyai else nullcontext():
            self.observation, info = self.env.reset(seed=seed)
            # MiniGrid's reward and its own time limit both read this, and BabyAI sets it anew.
            if self._task.chosen_limit and isinstance(self.env.unwrapped, MiniGridEnv):
                self.env.unwrapped.max_steps = self._task.chosen_limit
            self.packed = self._task.encoding.pack(self.observation)
            self.watcher.reset(self.observation, info)

    def step(self, action: Any) -> tuple[Values, Values]:
        """The facts before and after."""
        before = self.watcher.state
        try:
            result = self.env.step(action)
            self.observation = result[0]
            self.packed = self._task.encoding.pack(self.observation)
            return before, self.watcher.step(action, result)
        except Exception as error:
            raise blame(self._task.name, error) from error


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
        self._spare: list[_Player] = []
        self._find_facts(declared_facts)
        self.varies_by_level = not hasattr(env.unwrapped, "initial_state_distrib")
        self.limit_varies = not self.chosen_limit
        self.has_goal = "success" in self.facts
        self.default_intent = "success" if is_minigrid else "native"

    def _find_facts(self, declared: Collection[str]) -> None:
        """Play at random to see which numbers `info` holds. One that is always there is a state."""
        player, rng = _Player(self, self._env), np.random.default_rng(0)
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
    def _by_hand(self) -> _Player:
        return _Player(self, self.build(draw=True))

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
        players += [_Player(self, self.build()) for _ in range(num_envs - len(players))]
        return _GymEnvironments(self, players[:num_envs], rng, num_steps, levels, one_episode)

    def for_audit(self) -> Task:
        with blaming(self.name, passing=Undecided):
            return published_task(self.build(), self.max_steps, self._reason)

    def model(self, request: Request) -> Model:
        raise Undecided(f"the task has no model, because {self._reason}")


class _GymEnvironments(Environments):
    """It resets them itself, so no step is spent on that and a last observation is the true one."""

    def __init__(
        self,
        task: GymTask,
        players: list[_Player],
        rng: np.random.Generator,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool,
    ) -> None:
        self._task, self._players, self._num_steps = task, players, num_steps
        self._levels, self._one_episode = levels, one_episode
        self._action_rng, self._level_rng = rng.spawn(2)
        self._final: dict[int, tuple[Values, Values]] = {}
        self.abandon_episodes()

    def abandon_episodes(self) -> None:
        self._between_episodes = set(range(len(self._players)))

    def _level_seed(self) -> int:
        seed = self._levels.first + int(self._level_rng.integers(self._levels.count))
        return seed % _SEEDS + _SEEDS * (seed >= EVALUATION_LEVELS.first)

    def rollout(self, policy: Policy) -> Rollout:
        task, players, layout = self._task, self._players, self._task.layout
        shape = (len(players), self._num_steps)
        distinct: dict[bytes, int] = {}
        unanswered: list[bytes] = []
        outputs = np.zeros((2 * shape[0] * shape[1], layout.num_outputs), np.float32)

        def number(packed: bytes) -> int:
            if packed not in distinct:
                distinct[packed] = len(distinct)
                unanswered.append(packed)
            return distinct[packed]

        def answer() -> None:
            if unanswered:
                rows = np.frombuffer(b"".join(unanswered), np.uint8).reshape(len(unanswered), -1)
                outputs[len(distinct) - len(rows) : len(distinct)] = policy(rows)
                unanswered.clear()

        seen, reached = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        each = (layout.num_actions,) if layout.continuous else ()
        actions = np.zeros(shape + each, np.float32 if layout.continuous else np.int32)
        steps: list[list[tuple[Values, Values]]] = [[] for _ in players]
        for now in range(self._num_steps):
            for env in sorted(self._between_episodes):
                players[env].reset(self._level_seed())
            self._between_episodes.clear()
            active = [env for env in range(len(players)) if env not in self._final]
            if not active:
                break
            seen[active, now] = [number(players[env].packed) for env in active]
            answer()
            chosen = sample_actions(layout, outputs[seen[active, now]], self._action_rng)
            actions[active, now] = chosen
            for env, action in zip(active, chosen, strict=True):
                steps[env].append(taken := players[env].step(task.to_action(action)))
                reached[env, now] = number(players[env].packed)
                if not (taken[1]["terminated"] or taken[1]["timeout"]):
                    continue
                if self._one_episode:
                    self._final[env] = taken
                else:
                    self._between_episodes.add(env)
        answer()
        for env, last in self._final.items():
            steps[env] += [last] * (self._num_steps - len(steps[env]))
        before, after = ([[pair[side] for pair in row] for row in steps] for side in range(2))
        observations = np.frombuffer(b"".join(distinct), np.uint8).reshape(-1, layout.num_bytes)
        batch = batch_of(task.fact_names, before, after)
        return Rollout(batch, observations, outputs[: len(distinct)], seen, reached, actions)


class _GymEpisode(Episode):
    def __init__(self, task: GymTask, player: _Player) -> None:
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
