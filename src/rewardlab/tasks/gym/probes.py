"""Probes of how an environment's copies behave. Each is played when it is first asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from rewardlab.core.errors import InputError
from rewardlab.tasks.factory import EnvFactory
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.interference import Interference, find_interference
from rewardlab.tasks.gym.step_chance import StepChance, find_step_chance
from rewardlab.tasks.gym.sub_envs import local_copies


class EnvProbes:
    def __init__(self, adaptation: Adaptation, factory: EnvFactory, is_vector: bool) -> None:
        self._adaptation, self._factory, self._is_vector = adaptation, factory, is_vector

    def skip(self) -> None:
        """Vouch for an environment whose steps draw nothing and share nothing."""
        self.step_chance, self.interference = StepChance(), Interference.NONE

    @cached_property
    def step_chance(self) -> StepChance:
        if self._is_vector:  # which takes no pool
            return StepChance()
        with self._copies(1) as (env,):
            return find_step_chance(self._adaptation, AdaptedEnv(env))

    @cached_property
    def interference(self) -> Interference:
        """How copies disturb each other. A vector environment is refused if they do."""
        with self._copies(2) as pair:
            return self._interference_of(pair)

    @contextmanager
    def _copies(self, count: int) -> Iterator[list[Any]]:
        envs = [self._factory(num_envs=2) for _ in range(count)]
        yield envs
        for env in envs:
            self._factory.close_one(env)

    def _interference_of(self, pair: list[Any]) -> Interference:
        if not self._is_vector:
            self.check_distinct([env.unwrapped for env in pair])
            return find_interference(self._adaptation, *pair)
        vectors = [env.unwrapped.vector for env in pair]
        self.check_distinct([vector.unwrapped for vector in vectors])
        siblings = local_copies(vectors[0])[:2]
        for copies in (siblings, pair) if len(siblings) == 2 else (pair,):
            if find_interference(self._adaptation, *copies) is not Interference.NONE:
                raise InputError(
                    f"{self._factory.name}: its copies share state, such as a global or a class "
                    "attribute, and a vector environment steps them side by side; keep each "
                    "copy's state in its own attributes, or name the single environment as the task"
                )
        return Interference.NONE

    def check_distinct(self, envs: Sequence[Any]) -> None:
        if len({id(env) for env in envs}) < len(envs):
            raise InputError(
                f"{self._factory.name} returns the same environment on every call; build a new "
                "one each time"
            )
