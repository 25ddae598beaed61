"""Finds out whether two copies of an environment disturb each other, by playing them."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from enum import Enum, auto
from itertools import cycle
from typing import Any

from rewardlab.core.fingerprints import state_digest
from rewardlab.core.generators import (
    Generator,
    global_generators,
    keeping_global_generators,
    keeping_states,
    reseed,
    state_key,
)
from rewardlab.core.usercode import FAULTS, blaming
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.entries import Entries
from rewardlab.tasks.gym.fact_names import as_number
from rewardlab.tasks.gym.reports import InfoReader
from rewardlab.tasks.gym.wrappers import generators_in

_MOVES = 120  # resets and steps
_MOVES_AGAINST_A_PROCESS = 30  # fewer, as each needs a fork
_DIGESTED_MOVES = (2, 8, 32)
# What each reset and step returned: its observation, reward, flags and each number in `info`.
_Trace = dict[str, list[tuple[int, Any]]]


class Interference(Enum):
    NONE = auto()
    IN_PROCESS = auto()  # as through a global, a class attribute or a closure
    ACROSS_PROCESSES = auto()  # as through a file


def find_interference(adaptation: Adaptation, first: Any, second: Any) -> Interference:
    """Play `first` alone, and again while `second` moves between its steps.

    A shared random generator is no interference, since each copy still gets true chance from it.
    """
    with keeping_global_generators(), blaming(adaptation.name):
        player, rival = _Player(adaptation, first, 0), _Player(adaptation, second, 1)
        held = {id(rng) for rng in generators_in(second)}
        shared = [*global_generators(), *(rng for rng in generators_in(first) if id(rng) in held)]
        with keeping_states(shared):
            sources_of_chance = rival.not_fixed_by_reset(shared)
        rival_moves = rival.moves()

        def disturb() -> None:
            with keeping_states(sources_of_chance):
                next(rival_moves)

        def disturb_from_a_process() -> None:
            with warnings.catch_warnings(action="ignore"):  # that this process has threads
                child = os.fork()
            if not child:
                try:
                    for _ in zip(range(3), rival.moves(), strict=False):
                        pass
                finally:
                    os._exit(0)
            os.waitpid(child, 0)

        with keeping_states(shared):
            if not player.is_disturbed_by(disturb, _MOVES):
                is_shared = _shares_episode_state(first, rival, sources_of_chance)
                return Interference.IN_PROCESS if is_shared else Interference.NONE
            if hasattr(os, "fork") and player.is_disturbed_by(
                disturb_from_a_process, _MOVES_AGAINST_A_PROCESS
            ):
                return Interference.ACROSS_PROCESSES
            return Interference.IN_PROCESS


class _Player:
    """Plays the same seeds and random actions on one copy, as often as it is asked to."""

    def __init__(self, adaptation: Adaptation, env: Any, seed: int) -> None:
        self._adaptation, self._adapted, self._seed = adaptation, AdaptedEnv(env), seed
        (space := deepcopy(env.action_space)).seed(seed)
        self._actions = [space.sample() for _ in range(_MOVES)]
        if env.action_space == adaptation.encoding.actions:
            self._actions = adaptation.encoding.random_actions(_MOVES, seed)
        self._entries, self._info = Entries(env.observation_space), InfoReader((), None)

    def not_fixed_by_reset(self, generators: list[Generator]) -> list[Generator]:
        """Leave out those that every reset gives one seed. Their draws are a script, not chance."""
        states = []
        for seed in range(2):
            reseed(generators, seed)
            self._adapted.reset(self._adaptation, seed)
            states.append([state_key(rng) for rng in generators])
        return [rng for rng, one, other in zip(generators, *states, strict=True) if one != other]

    def moves(self) -> Iterator[dict[str, Any]]:
        """Reset and step for ever, and yield what each call returned."""
        seed, actions = self._seed * _MOVES, cycle(self._actions)
        while True:
            observation, info = self._adapted.reset(self._adaptation, seed := seed + 1)
            time, reward, flags = 0, 0.0, [False, False]
            while True:
                outputs = self._entries.of(observation).tobytes(), as_number(reward), any(flags)
                returned = dict(zip((" observation", " reward", " end"), outputs, strict=True))
                yield returned | self._info.read(info, {})
                if any(flags) or time == self._adaptation.limit:
                    break
                observation, reward, *flags, info = self._adapted.env.step(next(actions))
                time += 1

    def _trace(self, count: int, between: Callable[[], None] = lambda: None) -> _Trace:
        # An unseeded generator would make every trace differ, and so hide a disturbance.
        reseed([*global_generators(), *generators_in(self._adapted.env)], 0)
        trace: _Trace = {}
        for number, returned in zip(range(count), self.moves(), strict=False):
            for name, value in returned.items():
                trace.setdefault(name, []).append((number, repr(value)))
            between()
        return trace

    def is_disturbed_by(self, disturb: Callable[[], None], count: int) -> bool:
        """Compare only the outputs that repeat when it plays alone, unlike a time of day."""
        alone = self._trace(count)
        disturbed = self._disturbed_trace(count, disturb)
        changed = {name for name in alone if disturbed.get(name) != alone[name]}
        for _ in range(3):
            again = self._trace(count) if changed else {}
            changed = {name for name in changed if again.get(name) == alone[name]}
        if not (changed and disturbed):
            return bool(changed)
        disturbed = self._disturbed_trace(count, disturb)
        return any(disturbed.get(name) != alone[name] for name in changed)

    def _disturbed_trace(self, count: int, disturb: Callable[[], None]) -> _Trace:
        with suppress(*FAULTS):  # an error that does not arise alone is a disturbance too
            return self._trace(count, disturb)
        return {}


def _shares_episode_state(env: Any, rival: _Player, shared: list[Generator]) -> bool:
    """Tell whether the rival's steps change something of `env`'s, which its reset changes back.

    That finds shared state which random play never shows. A log or a cache is not changed back.
    """
    digests = []
    for count in (max(_DIGESTED_MOVES), 1, *_DIGESTED_MOVES, 1):  # the first fills any cache
        with keeping_states(shared):
            for _ in zip(range(count), rival.moves(), strict=False):
                pass
        # Apart, so that the globals count even if the attributes cannot be pickled.
        digests.append((state_digest(env, []), state_digest(None, [type(env.unwrapped)])))
    _, at_start, *later, at_next_start = digests
    return at_start == at_next_start and any(digest != at_start for digest in later)
