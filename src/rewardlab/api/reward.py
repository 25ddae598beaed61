"""`rewardlab.Reward`: a finished design on any Gymnasium environment, for any trainer."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.wrappers import Autoreset

from rewardlab.api.make import TaskEnv
from rewardlab.core.errors import InputError, unknown
from rewardlab.core.usercode import Sources, referring, using
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import earlier_facts
from rewardlab.rewards.parsing import names_in
from rewardlab.rewards.step_reward import RewardOptions
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.gym.fact_recorder import DURATION, FactRecorder, Values, batch_of
from rewardlab.tasks.gym.wrappers import intercept, wrapped_limit, wrappers_of

_PATIENCE = 1000  # steps without a name in `info`, on a task that may never end
_LONGEST_EPISODE_AWAITED = 10_000


@dataclass(frozen=True)
class _Names:
    facts: Collection[str]
    state_facts: Collection[str]
    clock_facts: Collection[str]
    unknown_at_start: Mapping[str, str]


class Reward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Replaces an environment's reward by a formula, in which its own is `native`.

    `gamma` and `time_limit` are what `potential` needs to know about the trainer. Any other name in
    the formula is looked for in `info`. If an episode or 1,000 steps go by without it, that is an
    error, unless it is listed in `facts`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        formula: str | Callable[..., Any],
        *,
        gamma: float = 0.99,
        time_limit: TimeLimit | None = None,
        parameters: Mapping[str, float] | None = None,
        facts: Iterable[str] = (),
    ) -> None:
        settings: dict[str, Any] = {"gamma": gamma, "time_limit": time_limit}
        settings["parameters"], declared = dict(parameters or {}), [name.lower() for name in facts]
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, formula=formula, facts=declared, **settings
        )
        gymnasium.Wrapper.__init__(self, env)
        objects: dict[str, Any] = {}
        reward_options = RewardOptions.checked({"reward": referring(formula, objects), **settings})
        with using(Sources(objects=objects)):
            reward = self._watch(reward_options, declared)
        self._step_reward = reward_options.step_reward(reward)
        self.time_limit = self._step_reward.context.time_limit
        self._resets_itself = any(isinstance(each, Autoreset) for each in wrappers_of(env))
        self._has_ended, self._steps = False, 0

    def _watch(self, reward_options: RewardOptions, declared: list[str]) -> Formula:
        ours = self.env.unwrapped if isinstance(self.env.unwrapped, TaskEnv) else None
        inner = _TaskRecorder(ours) if ours else None
        self._limit = wrapped_limit(self.env)
        self._recorder = recorder = FactRecorder(self.env, self._limit, inner)
        known = {*recorder.facts, *map(str.lower, reward_options.parameters)}
        wanted = set() if ours is self.env else names_in(reward_options.reward)
        from_info = {*wanted, *declared} - known
        self._facts = [*recorder.facts, *from_info]
        state_facts = {*recorder.state_facts, *from_info}
        no_start = ours.task.unknown_at_start if ours else {}
        reward = reward_options.formula(
            _Names(self._facts, state_facts, recorder.clock_facts, no_start)
        )
        self._needed_at_reset = earlier_facts(reward.summands) & from_info
        self._unseen = (from_info - {*declared}) & reward.facts
        return reward

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._begin(observation, info)
        return observation, info

    def _begin(self, observation: Any, info: dict[str, Any]) -> None:
        self._has_ended = False
        self._step_reward.reset()
        self._recorder.reset(observation, info)
        if missing := self._needed_at_reset - self._recorder.state.keys():
            raise InputError(f"reward: {min(missing)!r} is no state fact, as reset's info lacks it")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = observation, _, terminated, truncated, info = self.env.step(action)
        if self._has_ended and self._resets_itself:  # this step was the reset
            self._begin(observation, info)
            return observation, 0.0, terminated, truncated, info
        before, after = self._recorder.step(action, result)
        self._has_ended = terminated or truncated
        self._check_names(after)
        batch = batch_of(self._facts, [[before]], [[after]])
        batch.duration.fill(self._recorder.duration)
        paid = self._step_reward.pay(batch)
        return observation, paid, *self._step_reward.flags(terminated, truncated), info

    def _check_names(self, facts: Values) -> None:
        self._unseen -= facts.keys()
        self._steps += 1
        ends_soon = self._limit is not None and self._limit <= _LONGEST_EPISODE_AWAITED
        if self._unseen and (self._has_ended or (self._steps >= _PATIENCE and not ends_soon)):
            name = min(self._unseen)
            advice = f"if info holds it only rarely, give facts=[{name!r}]"
            raise InputError(f"reward: {unknown('fact', name, facts)} ({advice})")


class _TaskRecorder:
    """Records the facts of the steps that `rewardlab.make`'s environment takes under wrappers."""

    def __init__(self, env: TaskEnv) -> None:
        task = env.task
        self.facts, self.state_facts, self.clock_facts = (
            task.facts,
            task.state_facts,
            task.clock_facts,
        )
        self.is_grid = task.layout.num_cells > 0
        self._env = env
        self._before: Values = {}
        self._after: Values = {}
        intercept(env, "step", self._step)

    def reset(self) -> Values:
        self._before, self._after = {}, {}
        return {"max_steps": self._env.max_steps}

    def take(self) -> tuple[Values, Values]:
        before, after = self._before, self._after
        # If a wrapper takes no step at all, the state stays.
        self._before, self._after = {}, {k: after[k] for k in self.state_facts if k in after}
        return before, after

    def _step(self, method: Callable[..., Any], action: Any) -> Any:
        result = method(action)
        step, earlier = self._env.last_step, self._after
        assert step
        self._before = self._before or {name: step.before[name].item() for name in self.state_facts}
        self._after = {name: column.item() for name, column in step.facts.items()}
        if self.is_grid:
            for name in {*self.facts} - {*self.state_facts}:
                self._after[name] = max(self._after[name], earlier.get(name, 0))
        elif "duration" in self.facts and self._env.compiled:
            self._after[DURATION] = earlier.get(DURATION, 0) + step.duration.item()
        return result
