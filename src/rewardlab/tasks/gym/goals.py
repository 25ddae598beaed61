"""Tells whether one of Gymnasium's own goal tasks has been won, once it has terminated."""

from collections.abc import Callable
from typing import Any


def _at_the_flag(env: Any) -> Any:
    return env.state[0] >= env.goal_position


def _delivered(env: Any) -> Any:
    *_, passenger, destination = env.decode(env.s)
    return passenger == destination


# By the name of the class, so that Box2D need not be installed. Each reads the state, because a
# subclass or a wrapper may rewrite the reward.
_IS_WON: dict[str, Callable[[Any], Any]] = {
    "MountainCarEnv": _at_the_flag,
    "Continuous_MountainCarEnv": _at_the_flag,
    "AcrobotEnv": lambda env: env._terminal(),
    "FrozenLakeEnv": lambda env: env.desc.flat[env.s] == b"G",
    "CliffWalkingEnv": lambda env: env.s == env.nS - 1,
    "TaxiEnv": _delivered,
    "LunarLander": lambda env: not (env.lander.awake or env.game_over),
    "BipedalWalker": lambda env: not env.game_over and env.hull.position[0] > 0,
}


def goal_name(env: Any) -> str | None:
    """Return the name of the goal task that this unwrapped environment is, or derives from."""
    own = (each for each in type(env).__mro__ if each.__module__.startswith("gymnasium.envs."))
    return next((each.__name__ for each in own if each.__name__ in _IS_WON), None)


def is_won(name: str, env: Any) -> bool:
    return bool(_IS_WON[name](env))
