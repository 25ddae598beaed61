"""The facts of one real environment, read a step at a time from what it returns."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from rewardlab.tasks.facts import Step
from rewardlab.tasks.gym.fact_names import SpaceFacts, as_number
from rewardlab.tasks.gym.reports import DURATION, InnerRecorder, Reporter, Values


class FactRecorder:
    """Records the `wanted` facts. One that `info` lacks is 0 after a step, and NaN at the start."""

    def __init__(
        self,
        names: SpaceFacts,
        inner: InnerRecorder | None,
        wanted: Collection[str],
        limit: int | None,
        max_steps: int | None = None,
        truncates: bool = True,
    ) -> None:
        """Without a `limit`, `max_steps` gives that fact's value.

        If it `truncates`, it ends an episode at the limit. Otherwise the environment does that.
        """
        self._names, self._limit = names, limit or math.inf
        self._last_step = self._limit if truncates else math.inf
        self._reporter = Reporter(names.info_reader(inner, wanted), inner)
        self._observed = [(name, at) for name, at in names.observed.items() if name in wanted]
        self._acted = [name for name in names.acted if name in wanted]
        self._zeros = dict.fromkeys(wanted, 0.0)
        self._zeros["max_steps"] = float(limit or max_steps or math.inf)
        self.reported: Values = {}  # by the last reset or step
        self.is_truncated = False
        self.latest: Values = {}  # the facts of the last step, or those known at the start
        self._clock = self._steps = 0

    def reset(self, observation: Any, info: Mapping[str, Any]) -> None:
        self._clock = self._steps = 0
        self.reported = self._reporter.reset(info)
        self.latest = {"max_steps": self._zeros["max_steps"]} | self._names.at_start()
        self._add_state(self.latest, observation)

    def step(self, action: Any, result: tuple[Any, Any, Any, Any, Mapping[str, Any]]) -> Step:
        observation, reward, terminated, truncated, info = result
        terminated, before = bool(terminated), self.latest
        earlier, self.reported = self._reporter.step(info, terminated)
        if not self._steps:
            before = dict.fromkeys(self._zeros, math.nan) | earlier | before
        facts = self.latest = self._zeros.copy()
        self._add_state(facts, observation)
        if self._acted:
            entries = self._names.actions.listed(action)
            for name in self._acted:
                facts[name] = self._names.action_fact(name, entries)
        self._steps += 1
        self.is_truncated = bool(truncated) or self._steps >= self._last_step
        timeout, duration = self.is_truncated and not terminated, int(facts.pop(DURATION, 1))
        facts["t"], facts["native"] = self._clock + 1.0, as_number(reward)
        facts["terminated"], facts["timeout"] = float(terminated), float(timeout)
        self._clock += duration
        return Step(facts, before, terminated, timeout, duration)

    def _add_state(self, facts: Values, observation: Any) -> None:
        if self.reported:
            facts |= self.reported
            facts["max_steps"] = min(facts["max_steps"], self._limit)
        if self._observed:
            entries = np.asarray(observation, float).ravel().tolist()
            for name, entry in self._observed:
                facts[name] = entries[entry]
