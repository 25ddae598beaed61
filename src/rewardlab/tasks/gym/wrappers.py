"""What a chain of Gymnasium wrappers holds, and what happens underneath it."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from rewardlab.core.generators import Generator, keeping_global_generators
from rewardlab.tasks.fields import Fields

_TESTED_STEPS = 60


def wrappers_of(env: Any) -> Iterator[Any]:
    """List an environment's wrappers, from the outermost inwards."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _time_limits(env: Any) -> list[TimeLimit]:
    return [wrapper for wrapper in wrappers_of(env) if isinstance(wrapper, TimeLimit)]


def _shortest(limits: list[TimeLimit]) -> int | None:
    return min((limit._max_episode_steps for limit in limits), default=None)


def wrapped_limit(env: Any) -> int | None:
    """Return the shortest limit of its `TimeLimit` wrappers, whichever steps they count."""
    return _shortest(_time_limits(env))


def tested_limit(env: Any) -> int | None:
    """Return the shortest limit of the `TimeLimit` wrappers that count the agent's steps.

    A wrapper around one may take several steps for each action, or none. Random play shows that.
    """
    limits, time = _time_limits(env), 0
    if limits in ([], [env]):
        return _shortest(limits)
    (actions := deepcopy(env.action_space)).seed(0)
    with keeping_global_generators():
        for seed in range(_TESTED_STEPS):
            if not time:
                env.reset(seed=seed)
            has_ended, time = any(env.step(actions.sample())[2:4]), time + 1
            limits = [limit for limit in limits if limit._elapsed_steps == time]
            time = 0 if has_ended else time
    return _shortest(limits)


def generators_in(env: Any) -> list[Generator]:
    """Return the generators that an environment and its wrappers hold, other than global ones."""
    return [*Fields([env.unwrapped, *wrappers_of(env)]).generators().values()]


def intercept(env: Any, name: str, observer: Callable[..., Any]) -> None:
    """Send this one environment's calls of a method through `observer(method, *arguments)`."""
    method = vars(env).get(name) or partial(getattr(type(env), name), env)
    setattr(env, name, partial(observer, method))
