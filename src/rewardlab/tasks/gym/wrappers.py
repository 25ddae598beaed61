"""What a chain of Gymnasium wrappers holds, and what happens underneath it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from rewardlab.core.generators import Generator
from rewardlab.tasks.fields import Fields


def wrappers_of(env: Any) -> Iterator[Any]:
    """List an environment's wrappers, from the outermost inwards."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def wrapped_limit(env: Any) -> int | None:
    """Return the shortest limit of its `TimeLimit` wrappers."""
    limits = (each._max_episode_steps for each in wrappers_of(env) if isinstance(each, TimeLimit))
    return min(limits, default=None)


def generators_in(env: Any) -> list[Generator]:
    """Return the generators that an environment and its wrappers hold, other than global ones."""
    return [*Fields([env.unwrapped, *wrappers_of(env)]).generators().values()]


def intercept(env: Any, name: str, observer: Callable[..., Any]) -> None:
    """Send this one environment's calls of a method through `observer(method, *arguments)`."""
    method = vars(env).get(name) or partial(getattr(type(env), name), env)
    setattr(env, name, partial(observer, method))
