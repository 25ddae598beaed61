"""Resets and steps one copy of an environment with its draws forced, and returns rows of facts."""

import math
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.generators import global_generators, state_key
from rewardlab.tasks.discovery.forks import Forks, NotFinite, Script
from rewardlab.tasks.discovery.generators import Generators
from rewardlab.tasks.discovery.stand_ins import History, Timed, Unread
from rewardlab.tasks.discovery.uniform import Uniform
from rewardlab.tasks.fields import Field, Fields
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.fact_recorder import FactRecorder
from rewardlab.tasks.gym.wrappers import wrappers_of

CHANCE: Field = ()  # in place of the field behind a fact, if that is a continuous draw


class Stepped(NamedTuple):
    row: bytes  # float64 [fact], or [time, fact] if the reward follows a step counter
    terminated: bool
    truncated: Any


class Stepper:
    """`t` and `timeout` are left out of a row, since a model works them out."""

    def __init__(self, adaptation: Adaptation, env: Any, facts: list[str]) -> None:
        self._adaptation, self.adapted, encoding = adaptation, AdaptedEnv(env), adaptation.encoding
        self._inner = inner = self.adapted.inner
        self.names = [name for name in facts if name not in ("t", "timeout")]
        self.behind: dict[str, set[Field]] = {}  # for each fact that a stand-in has made unknown
        self._pack = struct.Struct(f"{len(self.names)}d").pack
        self._actions = [encoding.to_action(index) for index in range(encoding.layout.num_actions)]
        self._recorder = FactRecorder(
            adaptation.names, inner, self.names, None, adaptation.max_steps
        )
        self._reader = adaptation.names.info_reader(inner, self.names)
        self.adapted.reset(adaptation, 0)  # which creates most fields
        self.fields = Fields([env.unwrapped, *wrappers_of(env), *filter(None, [inner])])
        self.forks = Forks()
        self.generators = Generators(self.forks)
        self._real: dict[Field, Any] = {}  # the generators that have been stood in for
        self._seed, self._taken = 0, list[int]()  # the latest episode's seed and actions

    @contextmanager
    def forcing(self) -> Iterator[None]:
        """Stand in for every generator that the environment can draw from."""
        self._real = {
            field: value
            for field, value in self.fields.items()
            if self.generators.stand_in_for(value) or (field[-1] == "_np_random" and value is None)
        }
        for field, value in self._real.items():
            self._real[field] = value or np.random.default_rng(0)
            self.fields.put(field, self._real[field])
        self._untouched = [(rng, state_key(rng)) for rng in global_generators()]
        try:
            with self.generators.in_modules():
                self._replace_generators()
                yield
        finally:
            for field, value in self._real.items():
                self.fields.put(field, value)

    def _replace_generators(self) -> bool:
        """Return whether any field held a real one."""
        stand_ins = {f: self.generators.stand_in_for(self.fields.get(f)) for f in self._real}
        for field, stand_in in stand_ins.items():
            if stand_in:
                self.fields.put(field, stand_in)
        return any(stand_ins.values())

    def check_no_draw_escaped(self) -> None:
        if any(state_key(rng) != state for rng, state in self._untouched):
            raise NotFinite("it draws from a global generator in a way that cannot be forced")

    def reset(self, seed: int | None, script: Script = ()) -> bytes:
        """Start the level with this seed, or with None, the start to which the script leads."""
        self.forks.follow(script)
        self.generators.sample_with(seed)
        self._seed, self._taken = seed or 0, []
        observation, info = self.adapted.reset(self._adaptation, seed)
        if self._replace_generators() and seed is None:
            raise NotFinite("its reset makes a generator of its own")
        self.generators.sample_with(None)
        self._recorder.reset(self._observed(observation), self._known(info))
        return self._pack(*[self._recorder.latest.get(name, math.nan) for name in self.names])

    def step(self, action: int, script: Script) -> Stepped:
        observation, reward, terminated, truncated, info = self._send(action, script)
        is_timed, terminated = type(reward) is Timed, bool(terminated)
        if type(reward) is Unread:
            self.behind.setdefault("native", set()).add(reward.field)
        paid = math.nan if is_timed or type(reward) is Unread else reward
        result = self._observed(observation), paid, terminated, False, self._known(info)
        facts = self._recorder.step(self._actions[action], result).facts
        row = self._pack(*[facts[name] for name in self.names])
        if is_timed:
            self.forks.counters_read.add(reward.field)
            rows = np.tile(np.frombuffer(row), (len(reward.values), 1))
            rows[:, self.names.index("native")] = reward.values
            row = rows.tobytes()
        return Stepped(row, terminated, truncated)

    def pass_through(self, action: int, script: Script) -> bool:
        """Take a known step without reading its facts. Return whether it terminated."""
        terminated = bool(self._send(action, script)[2])
        if self._inner:
            self._inner.take(terminated)
        return terminated

    def repeat_episode(self) -> None:
        """Take the latest episode's actions again. Call it when nothing is forced."""
        actions, self._taken = self._taken, []
        self.adapted.reset(self._adaptation, self._seed)
        for action in actions:
            if any(self._send(action, ())[2:4]):
                break

    def _send(self, action: int, script: Script) -> Any:
        self.forks.follow(script)
        self._taken.append(action)
        member = self._actions[action]
        return self.adapted.env.step(member if type(member) is int else member.copy())

    def _observed(self, observation: Any) -> Any:
        self._observation, names = observation, self._adaptation.names.observed
        if type(observation) is not Unread:
            return observation
        for name in names:
            self.behind.setdefault(name, set()).add(observation.field)
        return np.full(len(names), math.nan)

    def view(self) -> bytes:
        """Return the last observation, as an agent reads it."""
        return self._adaptation.encoding.packed(self._observation, 0).tobytes()

    def _known(self, info: Mapping[Any, Any], keys: tuple[Any, ...] = ()) -> dict[Any, Any]:
        """Put NaN for each stand-in, and note the field that it comes from."""
        known = dict(info)
        for key, value in info.items():
            if isinstance(value, dict):
                known[key] = self._known(value, (*keys, key))
            elif type(value) in (Timed, Unread, History, Uniform):
                known[key] = alone = math.nan
                for outer in reversed((*keys, key)):
                    alone = {outer: alone}  # type: ignore[assignment]
                for name in self._reader.read(alone, {}):  # type: ignore[arg-type]
                    self.behind.setdefault(name, set()).add(getattr(value, "field", CHANCE))
        return known
