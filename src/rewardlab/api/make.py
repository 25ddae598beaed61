"""`rewardlab.make`: a task and a reward as a Gymnasium environment."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rewardlab.core.usercode import Sources, referring, using
from rewardlab.rewards.step_reward import RewardOptions
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.task import Episode, Task


class TaskEnv(gymnasium.Env):
    """A task that pays a formula. Each step's `info` holds its facts."""

    def __init__(self, task: Task, reward_options: RewardOptions) -> None:
        self.task = task
        self.compiled = task.compiled
        self.path = task.path
        self.max_steps = task.max_steps
        self.observation_space = task.observation_space()
        self.action_space = task.action_space()
        unpaid = reward_options.reward.strip().lower() == "native" and "native" not in task.facts
        reward_options = (
            reward_options.model_copy(update={"reward": "0"}) if unpaid else reward_options
        )
        self._step_reward = reward_options.step_reward(reward_options.formula(task))
        self.time_limit = self._step_reward.context.time_limit
        self._episode: Episode | None = None
        self.last_step: Batch | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self.task.episode(self.np_random, seed, options)
        self._step_reward.reset()
        return self._episode.observation(), self._episode.info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode = self._episode
        if episode is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if self.compiled and (int(action) != action or int(action) not in self.action_space):
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        batch = self.last_step = episode.step(action)
        facts = {name: column.item() for name, column in batch.facts.items()}
        # As in MiniGrid, an episode that terminates on its last step is truncated too.
        at_limit = facts["t"] - 1 + batch.duration.item() >= facts["max_steps"]
        truncated = batch.timeout.item() or at_limit
        info = episode.info() | facts
        reward = self._step_reward.pay(batch)
        flags = self._step_reward.flags(batch.terminated.item(), truncated)
        return episode.observation(), reward, *flags, info

    def close(self) -> None:
        self.task.close()


def make(
    task: str | os.PathLike[str] | Callable[..., Any],
    reward: str | Callable[..., Any] = "native",
    *,
    gamma: float = 0.99,
    time_limit: TimeLimit | None = None,
    parameters: Mapping[str, float] | None = None,
    **options: Any,
) -> TaskEnv:
    """Build a Gymnasium environment for `task` that pays the formula `reward`.

    `gamma` and `time_limit` are what `potential` needs to know about the trainer. `options` are
    `max_steps` and the task's own, such as `size`.
    """
    objects: dict[str, Any] = {}
    name = os.fspath(referring(task, objects))
    settings = {"gamma": gamma, "time_limit": time_limit, "parameters": dict(parameters or {})}
    reward_options = RewardOptions.checked({"reward": referring(reward, objects), **settings})
    with using(Sources(objects=objects)):
        env = TaskEnv(load_task(name, options), reward_options)
    arguments = {"task": objects.get(name, name), "reward": reward, **settings, **options}
    env.spec = EnvSpec("rewardlab/Task", "rewardlab:make", kwargs=arguments)
    return env
