"""Plays a real environment a little, to learn what it does not declare."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import cycle, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.core.generators import keeping_global_generators, seed_global_generators
from rewardlab.core.usercode import blaming
from rewardlab.tasks.gym.adapted import LONGEST_TRIAL, Adaptation, AdaptedEnv
from rewardlab.tasks.gym.fact_names import as_number
from rewardlab.tasks.gym.reports import Reporter, Values
from rewardlab.tasks.task import Caution

TRIAL_STEPS = 1000
_COPIES, _COMPARED_STEPS = 5, 200
_MOST_CONSTANTS, _FEWEST_RANDOM_TRIALS, _MOST_TRIALS = 8, 4, 300
NEW_INTERFACE = (
    "subclass gymnasium.Env, let reset(self, *, seed=None, options=None) return "
    "(observation, info), and let step return (observation, reward, terminated, truncated, info)"
)
_OLD_INTERFACE = f"it has the interface of Gym before 0.26; {NEW_INTERFACE}"


def random_actions(adaptation: Adaptation) -> list[Any]:
    return adaptation.encoding.random_actions(TRIAL_STEPS, 0)


def check_interface(env: Any) -> None:
    """Refuse an environment whose `reset` could not be called as Gymnasium does."""
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=None, options=None)
    except TypeError:
        raise InputError(_OLD_INTERFACE) from None


class _Moment(NamedTuple):
    """What a reset, at the time 0, or a step has returned."""

    time: int
    packed: bytes
    reward: float
    terminated: bool
    truncated: bool
    reported: Values


def _episode(
    adaptation: Adaptation, adapted: AdaptedEnv, seed: int, actions: Iterator[Any]
) -> Iterator[_Moment]:
    """Reset, and take these actions whether or not the episode has ended."""
    reporter = Reporter(adaptation.names.info_reader(adapted.inner, None), adapted.inner)
    with blaming(adaptation.name):
        start = adapted.reset(adaptation, seed)
        if not (isinstance(start, Sequence) and len(start) == 2 and isinstance(start[1], Mapping)):
            raise InputError(_OLD_INTERFACE)
        packed = adaptation.encoding.packed(start[0], 0).tobytes()
        yield _Moment(0, packed, 0.0, False, False, reporter.reset(start[1]))
        for time, action in enumerate(actions, 1):
            if len(result := adapted.env.step(action)) == 4:
                raise InputError(_OLD_INTERFACE)
            observation, reward, terminated, truncated, info = result
            packed = adaptation.encoding.packed(observation, time).tobytes()
            truncated = truncated or time == adaptation.limit
            _, reported = reporter.step(info, bool(terminated))
            yield _Moment(time, packed, as_number(reward), terminated, truncated, reported)


def _until_the_end(moments: Iterator[_Moment]) -> Iterator[_Moment]:
    for moment in moments:
        yield moment
        if moment.terminated or moment.truncated:
            return


def _play(adaptation: Adaptation, adapted: AdaptedEnv, actions: Sequence[Any]) -> list[_Moment]:
    """Take all these actions, in as many episodes as that needs."""
    moments, left, taken = list[_Moment](), iter(actions), 0
    while taken < len(actions):
        moments += _until_the_end(_episode(adaptation, adapted, taken, left))
        taken += moments[-1].time
    return moments


def reported_facts(adaptation: Adaptation, adapted: AdaptedEnv) -> list[Values]:
    """Return what each reset and step of random play reports."""
    return [each.reported for each in _play(adaptation, adapted, random_actions(adaptation))]


def own_limit(adaptation: Adaptation, build: Callable[[], Any]) -> tuple[int, bool]:
    """Find how long an environment with no declared limit lets its episodes last.

    Return the longest trial, and whether the trials fit a fixed limit of that length. It is only an
    estimate, so no episode is ever cut off there.
    """
    encoding, layout = adaptation.encoding, adaptation.encoding.layout
    if layout.continuous:
        constants = [np.full(layout.num_actions, level) for level in (0, 1)]
    else:
        constants = [
            *np.unique(np.linspace(0, layout.num_actions - 1, _MOST_CONSTANTS).astype(int))
        ]
    at_random = cycle(encoding.random_actions(LONGEST_TRIAL, 0))
    adapted, ends = AdaptedEnv(build()), list[_Moment]()

    def play(actions: Iterator[Any]) -> None:
        moments = _episode(adaptation, adapted, len(ends), islice(actions, LONGEST_TRIAL))
        *_, end = _until_the_end(moments)
        if not (end.terminated or end.truncated):
            raise InputError(
                f"a trial episode did not end in {LONGEST_TRIAL:,} steps, so it needs max_steps"
            )
        ends.append(end)

    # A constant action is the likeliest to go on for ever.
    for choice in constants:
        play(repeat(encoding.to_action(choice)))
    for _ in range(_FEWEST_RANDOM_TRIALS):
        play(at_random)
    while (
        not any(end.truncated for end in ends)
        and len(ends) < _MOST_TRIALS
        and sum(end.time for end in ends) < LONGEST_TRIAL
    ):
        play(at_random)
    longest = max(end.time for end in ends)
    if any(end.truncated for end in ends) or len({end.time for end in ends}) == 1:
        return longest, all(end.time == longest for end in ends if end.truncated)
    # Such poor play never lasts until the limit, but most environments count on past their end.
    with suppress(InputError), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for moment in _episode(adaptation, adapted, 0, islice(at_random, LONGEST_TRIAL)):
            if moment.truncated:
                return max(moment.time, longest), moment.time >= longest
    raise InputError(
        f"it declares no time limit, and none of {len(ends):,} trial episodes was truncated, so it "
        "needs max_steps"
    )


def seeding_fault(adaptation: Adaptation, build: Callable[[], Any]) -> Caution | None:
    """Play the same seeds and actions on several copies, and say if they come out differently."""
    actions = random_actions(adaptation)[:_COMPARED_STEPS]

    def play(adapted: AdaptedEnv, global_seed: int) -> list[tuple[Any, ...]]:
        seed_global_generators(global_seed)
        # What `info` holds may be a time of day.
        return [each[:-1] for each in _play(adaptation, adapted, actions)]

    with keeping_global_generators():
        copies = []
        for number in range(_COPIES):  # each begins its life as a copy in training does
            seed_global_generators(number)
            copies.append(AdaptedEnv(build()))
            next(_episode(adaptation, copies[-1], number, iter(())))
        first, *others = (play(each, 0) for each in copies)
        repeats = play(copies[0], 0) == first
        advice = "draw everything random in each reset, from self.np_random"
        if not repeats:
            return Caution(f"the environment plays different episodes from the same seed; {advice}")
        if any(each != first for each in others):
            message = (
                "copies of the environment differ under one seed, so each copy is a different task"
            )
            return Caution(f"{message}; {advice}, or keep it fixed", copies_differ=True)
        if play(copies[1], 1) != first:
            message = (
                "copies of the environment differ under one seed, as it draws from a global "
                "generator"
            )
            return Caution(f"{message}; {advice}", is_only_global=True)
    return None
