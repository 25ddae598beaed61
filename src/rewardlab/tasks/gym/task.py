"""A Gymnasium environment behind the common interface."""

from collections.abc import Collection, Hashable, Iterator
from copy import copy
from typing import Any

import gymnasium
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.core.errors import InputError, NoModel
from rewardlab.core.generators import keeping_global_generators
from rewardlab.core.usercode import blaming
from rewardlab.tasks.discovery.task import Discoverer
from rewardlab.tasks.factory import EnvFactory
from rewardlab.tasks.gym import survey
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv, GymEpisode
from rewardlab.tasks.gym.classic_control import Twin, TwinCopies
from rewardlab.tasks.gym.copies import Copies, SeparateCopies, SoleCopy
from rewardlab.tasks.gym.encoding import Encoding
from rewardlab.tasks.gym.fact_names import STEP_FACTS, SpaceFacts
from rewardlab.tasks.gym.interference import Interference
from rewardlab.tasks.gym.probes import EnvProbes
from rewardlab.tasks.gym.rollouts import GymEnvironments, SeedSource
from rewardlab.tasks.gym.step_chance import StepChance
from rewardlab.tasks.gym.sub_envs import (
    CopyTraits,
    copy_traits,
    follow_copies,
    set_grid_limit,
)
from rewardlab.tasks.gym.turns import PlayedAhead
from rewardlab.tasks.gym.vector import FirstCopy, VectorCopies, check_autoreset
from rewardlab.tasks.gym.wrappers import tested_limit
from rewardlab.tasks.level_seeds import FRESH_LEVELS, LevelSeeds
from rewardlab.tasks.mixture import Mixture
from rewardlab.tasks.model import Model, ModelRequest
from rewardlab.tasks.monitor import Monitor
from rewardlab.tasks.task import Caution, Environments, Episode, Task

# Others may use OpenGL, which can end the whole process where there is no screen.
_BY_PYGAME = tuple(f"gymnasium.envs.{name}" for name in ("classic_control", "toy_text", "box2d"))
_NO_MAX_STEPS = "the task has no fact 'max_steps', as {}; write a number in its place"
_COPIES_TO_COMPARE = 8
_PARITY_STEPS = 30  # few, as some of these tasks are chaotic


class GymTask(Task):
    compiled = False
    factory: EnvFactory
    _discoverer: Discoverer

    def __init__(
        self,
        factory: EnvFactory,
        max_steps: int | None,
        registered_limit: int | None,
        declared_facts: Collection[str],
        reason: str,
    ) -> None:
        """`max_steps` replaces the registered limit. `reason` is why the task is not compiled."""
        self.name, self.factory = factory.name, factory
        self.path = f"the Gymnasium adapter, because {reason}"
        env = factory()
        survey.check_interface(env)
        vector = env.unwrapped.vector if isinstance(env.unwrapped, FirstCopy) else None
        self.is_vector = vector is not None
        self._twin: Twin | None = None
        inner = follow_copies(vector) if vector else None
        is_minigrid = isinstance(env.unwrapped, MiniGridEnv) or bool(inner and inner.is_grid)
        with blaming(self.name):
            traits = copy_traits(vector) if vector else CopyTraits([tested_limit(env)], {})
        own_limit = traits.longest_limit
        self.limit = min(filter(None, [max_steps or registered_limit, own_limit]), default=None)
        if max_steps and self.limit != max_steps:
            self.path += (
                f"; its own TimeLimit of {self.limit:,} steps ends episodes before max_steps does"
            )
        self.limit_varies = not self.limit or (is_minigrid and not max_steps)
        self._spaces = env.observation_space, env.action_space
        self.encoding = Encoding(*self._spaces, is_minigrid)
        self.layout, self.has_wide_actions = self.encoding.layout, self.encoding.has_wide_actions
        self.scaling = self.encoding.scaling
        self.adaptation = Adaptation(
            self.name, self.encoding, SpaceFacts(*self._spaces), self.limit, self.limit_varies
        )
        if vector:
            with blaming(self.name):
                check_autoreset(self.adaptation, env.unwrapped)
        with keeping_global_generators():  # so that the same task always gets the same limit
            self._find_facts(self._adapted(env), declared_facts)
        self._refuse_facts(traits)
        self._probes = EnvProbes(self.adaptation, factory, self.is_vector)
        self._wanted: Collection[str] = self._facts
        self._spare: list[Any] = []  # copies for evaluations, which come one after another
        self._by_hand: dict[bool, AdaptedEnv] = {}
        if vector and "num_envs" not in factory.keywords:
            self.fixed_copies = vector.num_envs
        self.varies_by_level = True  # until a model shows that it has few starts
        is_by_pygame = type(env.unwrapped).__module__.startswith(_BY_PYGAME)
        self.draws_safely = not vector and (is_minigrid or is_by_pygame)
        count = 1 if self.layout.continuous else self.layout.num_actions
        self.action_names = [str(self.to_action(np.array(each))) for each in range(count)]
        self.ending_facts = ("terminated",)
        self.has_goal = "success" in self.facts
        self.default_intent = "success" if self.layout.num_cells or is_minigrid else "native"

    def _adapted(self, env: Any) -> AdaptedEnv:
        if self.is_vector and not self.limit_varies:
            set_grid_limit(env.unwrapped.vector, self.adaptation.limit)
        return AdaptedEnv(env)

    def _refuse_facts(self, traits: CopyTraits) -> None:
        """Explain the names that the task lacks, and those whose value would mislead."""
        refused = traits.refused_facts | self.adaptation.names.refused()
        self.refused_facts = {
            name: reason
            for name, reason in refused.items()
            if name == "action" or name not in self._facts
        }
        if len({min(limit or self.max_steps, self.max_steps) for limit in traits.limits}) > 1:
            self.refused_facts["max_steps"] = _NO_MAX_STEPS.format("its copies' limits differ")
        elif not self.has_fixed_limit:
            reason = "the step on which it truncates an episode varies"
            self.refused_facts["max_steps"] = _NO_MAX_STEPS.format(reason)

    def _find_facts(self, adapted: AdaptedEnv, declared: Collection[str]) -> None:
        """Play at random to see which numbers `info` holds. One that is always there is a state."""
        names, inner = self.adaptation.names, adapted.inner
        seen = survey.reported_facts(self.adaptation, adapted)
        found = [name for name in {k: 0 for each in seen for k in each} if name.isidentifier()]
        self._facts = list(
            dict.fromkeys([*names.facts(inner, True), *found, *map(str.lower, declared)])
        )
        always = [name for name in found if all(name in each for each in seen)]
        self._state_facts = list(dict.fromkeys([*names.state_facts(inner, True), *always]))
        events = {*STEP_FACTS, *(inner.facts if inner else ())} - {*self._state_facts}
        self._prev_facts = [name for name in self._facts if name not in events]
        if inner:
            self.clock_facts = inner.clock_facts
        limits = [int(each["max_steps"]) for each in seen if "max_steps" in each]
        self._sets_max_steps = bool(limits) and self.limit_varies
        if not (limits or self.limit):
            longest, self.has_fixed_limit = survey.own_limit(self.adaptation, self.factory)
            limits = [longest]
            self.path += (
                f"; it ends its own episodes, after {longest:,} steps in a trial"
                if self.has_fixed_limit
                else f"; it has no fixed time limit, and the longest trial took {longest:,} steps"
            )
        self.max_steps = min(filter(None, [max(limits, default=None), self.limit]))
        self.adaptation = self.adaptation._replace(max_steps=self.max_steps)

    def use_twin(self, twin: Twin) -> None:
        """Train on a compiled twin, if some steps of it beside the real environment agree."""
        self._probes.skip()
        rollouts = []
        for self._twin in (twin, None):
            environments = self.environments(
                np.random.default_rng(0), 2, _PARITY_STEPS, FRESH_LEVELS
            )
            facts = environments.rollout(self.random_policy).batch.facts
            rollouts.append([facts[name] for name in self.facts])
        if np.allclose(rollouts[0], rollouts[1], rtol=1e-6, atol=1e-9):
            self._twin, self.path = twin, "the Gymnasium adapter, with a compiled twin of its step"

    @property
    def facts(self) -> Collection[str]:
        return self._facts

    @property
    def state_facts(self) -> Collection[str]:
        return self._state_facts

    @property
    def prev_facts(self) -> Collection[str]:
        return self._prev_facts

    def observation_space(self) -> gymnasium.Space:
        return self._spaces[0]

    def action_space(self) -> gymnasium.Space:
        return self._spaces[1]

    def to_action(self, chosen: np.ndarray) -> Any:
        return self.encoding.to_action(chosen)

    def for_reading(self, facts: Collection[str]) -> "GymTask":
        lean = copy(self)  # which shares the spare copies
        lean._wanted = [name for name in self._facts if name in facts or name == "success"]
        return lean

    def without_goal_square(self) -> "GymTask":
        changed = copy(self)
        changed.adaptation = self.adaptation._replace(goal_ends=False)
        return changed

    def with_limit(self, max_steps: int) -> "GymTask":
        if self.limit_varies:
            return self
        longer = copy(self)
        longer.max_steps = longer.limit = max_steps
        longer.adaptation = self.adaptation._replace(limit=max_steps)
        return longer

    def caution(self) -> Caution | None:
        if self._twin or "seed" in self.factory.keywords:
            return None
        fault = survey.seeding_fault(self.adaptation, self.factory)
        if fault and self.is_vector:
            advice = "let reset use its seed, or give your function a parameter `seed` and use that"
            return Caution(f"the seed of a reset does not decide its episodes; {advice}")
        return fault

    def has_step_chance(self) -> bool:
        return self._probes.step_chance.seed_affects_steps

    def copies_interfere(self) -> bool:
        return self._probes.interference is not Interference.NONE

    def check_separate_processes(self) -> None:
        if self._probes.interference is Interference.ACROSS_PROCESSES:
            raise InputError(
                f"{self.name}: its copies disturb each other even from separate processes, as "
                "through a shared file, so a study's workers would too; give each copy its own"
            )

    def _single(self, draw: bool) -> AdaptedEnv:
        if not (draw in self._by_hand and self.factory.is_open(self._by_hand[draw].env)):
            self._by_hand[draw] = self._adapted(self.factory(draw=draw))
        return self._by_hand[draw]

    def episode(
        self, rng: np.random.Generator, seed: int | None, options: dict[str, Any] | None = None
    ) -> Episode:
        return GymEpisode(self.adaptation, self._single(draw=True), self._wanted, seed, options)

    def episodes(
        self, rng: np.random.Generator, count: int, levels: LevelSeeds
    ) -> Iterator[Episode]:
        if self.is_vector:
            self.copies_interfere()  # which refuses it if they do, as its other copies step too
        seed_source = SeedSource(rng.spawn(2)[1], levels)
        step_chance = self._probes.step_chance if levels.is_pool else StepChance()
        for _ in range(count):
            seeds, adapted = seed_source.draw(), self._single(draw=False)
            episode = GymEpisode(self.adaptation, adapted, self._wanted, seeds.level)
            if seeds.chance is not None:
                step_chance.redraw(adapted.env, seeds.chance)
            yield episode

    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
        monitor: Monitor | None = None,
    ) -> Environments:
        action_rng, level_rng = rng.spawn(2)
        self._spare[:] = [each for each in self._spare if self.factory.is_open(each.env)]
        built = self._spare if one_episode else []
        source = SeedSource(level_rng, levels)
        parts: list[Environments] = [
            GymEnvironments(
                copies, self._wanted, action_rng, source, num_steps, one_episode, monitor
            )
            for copies in self._copies(num_envs, built, rng, levels)
        ]
        if one_episode and self.copies_interfere():
            parts = [PlayedAhead(part) for part in parts]
        return Mixture(parts) if len(parts) > 1 else parts[0]

    def _copies(
        self, count: int, built: list[Any], rng: np.random.Generator, levels: LevelSeeds
    ) -> list[Copies]:
        """Return that many copies. They use the environments in `built`, and add to those."""
        names = self.adaptation.names
        derived = {*STEP_FACTS, *names.observed, *names.acted, "max_steps"}
        reported = [name for name in self._wanted if name not in derived]
        reported += ["max_steps"] if self._sets_max_steps else []
        if self._twin:
            starter = self._single(draw=False)
            return [TwinCopies(self.adaptation, count, reported, self._twin, starter)]
        takes_turns = self.copies_interfere()
        if self.is_vector:
            return list(self._vector_copies(count, reported, built, rng))
        chance = self._probes.step_chance if levels.is_pool else StepChance()
        if takes_turns:
            sole = [self._single(draw=False)]
            return [SoleCopy(self.adaptation, sole, reported, chance) for _ in range(count)]
        built += [AdaptedEnv(self.factory()) for _ in range(count - len(built))]
        self._probes.check_distinct([adapted.env.unwrapped for adapted in built])
        return [SeparateCopies(self.adaptation, built[:count], reported, chance)]

    def _vector_copies(
        self, count: int, reported: list[str], built: list[Any], rng: np.random.Generator
    ) -> Iterator[Copies]:
        if built and not self.fixed_copies and built[0].env.unwrapped.vector.num_envs != count:
            self.factory.close_one(built.pop().env)
        for index, first in enumerate(range(0, count, self.fixed_copies or count)):
            if index == len(built):
                env = self.factory(num_envs=count, seed=int(rng.integers(2**30)))
                built.append(self._adapted(env))
            self._probes.check_distinct([each.env.unwrapped.vector for each in built])
            vector = built[index].env.unwrapped.vector
            if vector.num_envs != (self.fixed_copies or count):
                raise InputError(
                    f"{self.name} built {vector.num_envs} copies; it must build as many as its "
                    "`num_envs` asks for"
                )
            yield VectorCopies(
                self.adaptation, min(vector.num_envs, count - first), reported, vector
            )

    def for_audit(self, max_states: int) -> Task:
        """Return a copy that knows what its model has shown: its starts and its endings."""
        if self.is_vector:
            raise NoModel("a vector environment has no model")
        if self._twin:
            raise NoModel("the task has no model: its states are continuous")
        caution = self.caution()
        if caution and caution.copies_differ:
            raise NoModel(f"the task has no model: {caution.message}")
        # Where a seed does not repeat an episode, no trial has shown that the copies are alike.
        num_checkers = _COPIES_TO_COMPARE if caution and not caution.is_only_global else 1
        task = copy(self)
        task._discoverer = discoverer = Discoverer(
            self.adaptation, self.factory, self._facts, self.clock_facts, max_states, num_checkers
        )
        task.varies_by_level, task.max_steps = discoverer.varies_by_level, discoverer.max_steps
        task.action_names = discoverer.action_names()
        task.ending_facts = ["terminated", *discoverer.endings]
        return task

    def level_key(self, seed: int) -> Hashable:
        return self._discoverer.level_key(seed)

    def model(self, request: ModelRequest) -> Model:
        return self._discoverer.model(request)
