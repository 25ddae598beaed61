"""A task and a reward as a Gymnasium environment."""

import os
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from pydantic import Field

from rewardlab.errors import at
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.terms import Context, TimeLimit
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.task import Episode, Task
from rewardlab.validation import Real, Settings


class _Pricing(Settings):
    reward: str
    gamma: Real = Field(ge=0, le=1)
    time_limit: TimeLimit | None
    parameters: dict[str, Real]


class TaskEnv(gymnasium.Env):
    """Each step's `info` holds its facts."""

    def __init__(self, task: Task, pricing: _Pricing) -> None:
        self.task = task
        self.compiled = task.compiled
        self.max_steps = task.max_steps
        self.observation_space = task.observation_space()
        self.action_space = gymnasium.spaces.Discrete(task.layout.num_actions)
        unpaid = pricing.reward == "native" and "native" not in task.facts
        with at("reward"):
            self._reward = parse_formula(
                "0" if unpaid else pricing.reward, task, pricing.parameters
            )
        self.time_limit = self._reward.time_limit(pricing.time_limit, pricing.gamma)
        self._context = Context(pricing.gamma, self.time_limit)
        self._episode: Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self.task.episode(self.np_random)
        self._reward_state = self._reward.initial_state(1)
        return self._episode.observation(), _mask_info(self._episode)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode = self._episode
        if episode is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if int(action) != action or not 0 <= action < self.task.layout.num_actions:
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        batch = episode.step(int(action))
        reward, self._reward_state = self._reward(batch, self._context, self._reward_state)
        facts = {name: column.item() for name, column in batch.facts.items()}
        # As in MiniGrid, an episode that terminates on its last step is truncated too.
        at_limit = facts["t"] - 1 + batch.duration.item() >= self.max_steps
        truncated = batch.timeout.item() or at_limit
        info = facts | _mask_info(episode)
        return episode.observation(), reward.item(), batch.terminated.item(), truncated, info


def _mask_info(episode: Episode) -> dict[str, Any]:
    mask = episode.action_mask()
    return {} if mask is None else {"action_mask": mask}


def make(
    task: str | os.PathLike[str],
    reward: str = "native",
    *,
    gamma: float = 0.99,
    time_limit: TimeLimit | None = None,
    parameters: Mapping[str, float] | None = None,
    **options: Any,
) -> TaskEnv:
    """A Gymnasium environment for `task` that pays the formula `reward`.

    `gamma` and `time_limit` are what `potential` needs to know about the trainer. `options` are
    `max_steps` and the task's own, such as `size`.
    """
    name = os.fspath(task)
    pricing = {
        "reward": reward,
        "gamma": gamma,
        "time_limit": time_limit,
        "parameters": dict(parameters or {}),
    }
    env = TaskEnv(load_task(name, options), _Pricing.checked(pricing))
    arguments = {"task": name, **pricing, **options}
    env.spec = EnvSpec("rewardlab/Task", "rewardlab.environment:make", kwargs=arguments)
    return env
