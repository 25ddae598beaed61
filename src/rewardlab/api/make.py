"""`rewardlab.make`: a task and a reward as a Gymnasium environment."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec

from rewardlab.api.stage_observations import StageObservations
from rewardlab.core.usercode import Sources, referring, using
from rewardlab.rewards.definitions import load_with_facts
from rewardlab.rewards.monitored import observing
from rewardlab.rewards.step_reward import RewardOptions
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.facts import Step
from rewardlab.tasks.loading import task_name
from rewardlab.tasks.task import Episode, Task


class TaskEnv(gymnasium.Env):
    """A task as a Gymnasium environment that pays a formula. `info` holds each step's facts."""

    def __init__(self, task: Task, options: RewardOptions) -> None:
        self.task = task
        self.compiled = task.compiled
        self.path = task.path
        self.max_steps = task.max_steps
        self.action_space = task.action_space()
        unpaid = options.reward.strip().lower() == "native" and "native" not in task.facts
        options = options.model_copy(update={"reward": "0"}) if unpaid else options
        reward = options.formula(task)
        if options.observe:
            self.task = observing(task, reward, options.gamma)
        self._with_stages = StageObservations(task.observation_space(), self.task.layout.stages)
        self.observation_space = self._with_stages.space
        self._step_reward = options.step_reward(reward)
        self.time_limit = self._step_reward.context.time_limit
        self._episode: Episode | None = None
        self.last_step: Step | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self.task.episode(self.np_random, seed, options)
        self._step_reward.reset()
        return self._observation(self._episode), self._episode.info()

    def _observation(self, episode: Episode) -> Any:
        if not self.task.layout.stages:
            return episode.observation()
        return self._with_stages(episode.observation(), episode.stages())

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode = self._episode
        if episode is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        step = self.last_step = episode.step(action)
        info = episode.info()
        info |= step.facts
        reward, _ = self._step_reward.pay(step)
        # As in MiniGrid, an episode that terminates on its last step is truncated too.
        flags = self._step_reward.flags(step.terminated, episode.is_truncated())
        return self._observation(episode), reward, *flags, info

    def __getstate__(self) -> tuple[dict[str, Any], bytes]:
        """A task holds closures, which only cloudpickle can store."""
        plain = dict(vars(self))
        own = {name: plain.pop(name) for name in ("task", "_episode", "_step_reward", "last_step")}
        return plain, cloudpickle.dumps(own)

    def __setstate__(self, state: tuple[dict[str, Any], bytes]) -> None:
        vars(self).update(state[0] | cloudpickle.loads(state[1]))

    def close(self) -> None:
        self.task.close()


@contextmanager
def reward_options(
    reward: Any, settings: Mapping[str, Any], objects: dict[str, Any] | None = None
) -> Iterator[RewardOptions]:
    """Check a reward's settings. Within the block, the user's code can be found."""
    objects = {} if objects is None else objects
    options = RewardOptions.checked({"reward": referring(reward, objects), **settings})
    with using(Sources(objects=objects)):
        yield options


def make(
    task: str | os.PathLike[str] | Callable[..., Any],
    reward: str | Callable[..., Any] = "native",
    *,
    gamma: float = 0.99,
    time_limit: TimeLimit | None = None,
    parameters: Mapping[str, float] | None = None,
    observe: bool = False,
    **options: Any,
) -> TaskEnv:
    """Build a Gymnasium environment for `task` that pays the formula `reward`.

    Set `gamma` and `time_limit` to match your trainer, because `potential` depends on them.
    With `observe=True`, the observation also shows the stages that the formula and the endings
    track, such as whether a `once` bonus has been paid. Other keywords are `max_steps`, `facts`,
    `machines` and the task's own options, such as `size`.
    """
    objects: dict[str, Any] = {}
    name = task_name(task, objects)
    settings: dict[str, Any] = {
        "gamma": gamma,
        "time_limit": time_limit,
        "parameters": dict(parameters or {}),
    }
    settings["observe"] = observe
    with reward_options(reward, settings, objects) as checked:
        env = TaskEnv(load_with_facts(name, options, checked.parameters), checked)
    arguments = {"task": objects.get(name, name), "reward": reward, **settings, **options}
    env.spec = EnvSpec("rewardlab/Task", "rewardlab:make", kwargs=arguments)
    return env
