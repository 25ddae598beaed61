"""`rewardlab.Reward`: a finished design on any Gymnasium environment, for any trainer."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np

from rewardlab.environment import TaskEnv
from rewardlab.errors import InputError, unknown
from rewardlab.pricing import Pricing
from rewardlab.rewards.expressions import calls, facts_of
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.parsing import names_in
from rewardlab.rewards.terms import TimeLimit
from rewardlab.tasks.adapter.watcher import Watcher, batch_of
from rewardlab.tasks.facts import Batch
from rewardlab.usercode import Sources, referring, using


@dataclass(frozen=True)
class _Names:
    facts: Collection[str]
    state_facts: Collection[str]
    clock_facts: Collection[str]
    unknown_at_start: Mapping[str, str] = field(default_factory=dict)


class Reward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Replaces an environment's reward by a formula, in which its own is `native`.

    `gamma` and `time_limit` are what `potential` needs to know about the trainer. Any other name in
    the formula is looked for in `info`. If a whole episode goes by without it, that is an error,
    unless it is listed in `facts`.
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
        pricing = Pricing.checked({"reward": referring(formula, objects), **settings})
        self._ours = env.unwrapped if isinstance(env.unwrapped, TaskEnv) else None
        with using(Sources(objects=objects)):
            reward = (
                pricing.formula(self._ours.task) if self._ours else self._watch(pricing, declared)
            )
        self._purse = pricing.purse(reward)
        self.time_limit = self._purse.context.time_limit

    def _watch(self, pricing: Pricing, declared: list[str]) -> Formula:
        self._watcher = watcher = Watcher(
            self.env, getattr(self.env.spec, "max_episode_steps", None)
        )
        known = {*watcher.facts, *map(str.lower, pricing.parameters)}
        from_info = {*names_in(pricing.reward), *declared} - known
        self._facts = [*watcher.facts, *from_info]
        reward = pricing.formula(
            _Names(self._facts, {*watcher.state_facts, *from_info}, watcher.clock_facts)
        )
        terms = [term.expression for term in reward.terms]
        looking_back = (
            c for term in terms for name in ("prev", "potential") for c in calls(term, name)
        )
        self._needed_at_reset = facts_of(looking_back)
        self._unseen = (from_info - {*declared}) & reward.facts
        return reward

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._purse.reset()
        if not self._ours:
            self._watcher.reset(observation, info)
            for name in sorted(self._needed_at_reset - self._watcher.state.keys()):
                raise InputError(f"reward: {name!r} is no state fact, as reset's info lacks it")
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = observation, _, terminated, truncated, info = self.env.step(action)
        if self._ours:
            batch = _as_wrapped(self._ours, bool(truncated))
        else:
            before, after = self._watcher.state, self._watcher.step(action, result)
            self._unseen -= after.keys()
            if self._unseen and (terminated or truncated):
                raise InputError(f"reward: {unknown('fact', min(self._unseen), after)}")
            batch = batch_of(self._facts, [[before]], [[after]])
        return observation, self._purse.pay(batch), terminated, truncated, info


def _as_wrapped(env: TaskEnv, truncated: bool) -> Batch:
    """Its own step, unless a wrapper in between has cut the episode short."""
    assert env.last_step
    timeout = ~env.last_step.terminated & truncated
    facts = {**env.last_step.facts, "timeout": timeout.astype(np.float64)}
    return replace(env.last_step, facts=facts, timeout=timeout)
