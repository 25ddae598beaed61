"""Keeps a pool of level seeds from repeating the chance in an environment's `step`.

`reset(seed=...)` seeds the generators that `step` goes on to draw from. So an episode from a pool
has them seeded anew, once its level is built.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.fingerprints import state_digest
from rewardlab.core.generators import (
    global_generators,
    keeping_global_generators,
    reseed,
    state_key,
)
from rewardlab.core.usercode import blaming
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.survey import random_actions
from rewardlab.tasks.gym.wrappers import generators_in

_TRIAL_STEPS, _TRIAL_SEEDS = 200, 4


class StepChance(NamedTuple):
    """How the seed of a reset reaches the steps that follow it."""

    seed_affects_steps: bool = False  # or may do so
    seeds_others: bool = False  # whether it seeds a generator in the environment besides np_random
    seeded_globals: tuple[int, ...] = ()  # its places among `global_generators`
    # The states in which every reset leaves a generator. Those draws are part of the task.
    fixed_states: frozenset[bytes] = frozenset()

    def redraw(self, env: Any, seed: int) -> None:
        """Seed the generators of an environment that has just been reset."""
        generators = generators_in(env) if self.seeds_others else _np_random(env)
        if self.fixed_states:
            generators = [rng for rng in generators if state_key(rng) not in self.fixed_states]
        reseed([*generators, *(global_generators()[at] for at in self.seeded_globals)], seed)


def _np_random(env: Any) -> list[Any]:
    rng = getattr(env.unwrapped, "_np_random", None)  # the property would make an unseeded one
    return [] if rng is None else [getattr(rng, "bit_generator", rng)]


def find_step_chance(adaptation: Adaptation, adapted: AdaptedEnv) -> StepChance:
    env = adapted.env

    def states_after_reset(seed: int) -> tuple[set[bytes], list[bytes]]:
        adapted.reset(adaptation, seed)
        return {*map(state_key, generators_in(env))}, [*map(state_key, global_generators())]

    with keeping_global_generators(), blaming(adaptation.name):
        (first, first_globals), (other, other_globals), (again, again_globals) = map(
            states_after_reset, (1, 2, 1)
        )
        seeds_others = bool((first & again) - other - {*map(state_key, _np_random(env))})
        seeded_globals = tuple(
            at
            for at, state in enumerate(first_globals)
            if state == again_globals[at] != other_globals[at]
        )
        seed_affects_steps = (
            seeds_others
            or bool(seeded_globals)
            or any(_draws_of_steps(adaptation, adapted))
            or _hides_its_seed(adaptation, adapted)
        )
    return StepChance(seed_affects_steps, seeds_others, seeded_globals, frozenset(first & other))


def _draws_of_steps(adaptation: Adaptation, adapted: AdaptedEnv) -> Iterator[bool]:
    """Play at random, and tell of each step whether it drew from `np_random`."""
    env, time = adapted.env, 0
    for seed, action in enumerate(random_actions(adaptation)[:_TRIAL_STEPS]):
        if not time:
            adapted.reset(adaptation, seed)
        before = [*map(state_key, _np_random(env))]
        _, _, terminated, truncated, _ = env.step(action)
        time = 0 if terminated or truncated or time + 1 == adaptation.limit else time + 1
        yield before != [*map(state_key, _np_random(env))]


def _hides_its_seed(adaptation: Adaptation, adapted: AdaptedEnv) -> bool:
    """Tell whether resets use their seed, and yet all look alike.

    The environment then draws its steps' chance ahead, or keeps it where it cannot be seeded anew,
    as in a JAX key.
    """
    env, starts, digests, has_drawn = adapted.env, set(), set(), False
    for seed in range(_TRIAL_SEEDS):
        observation, _ = adapted.reset(adaptation, seed)
        starts.add(adaptation.encoding.packed(observation, 0).tobytes())
        if len(starts) > 1:
            return False
        # A reset that ignores its seed leaves the generator that the next line has put there.
        unused = [state_key(np.random.default_rng(start).bit_generator) for start in (seed, 0)]
        has_drawn |= any(state_key(rng) not in unused for rng in _np_random(env))
        env.unwrapped.np_random = np.random.default_rng(0)
        digests.add(state_digest(env, []))
    return has_drawn or len(digests) > 1
