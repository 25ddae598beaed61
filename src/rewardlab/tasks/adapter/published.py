"""Gymnasium tasks that publish their transitions as `P`, read into a table for the audit."""

from collections.abc import Hashable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rewardlab.errors import Undecided
from rewardlab.tasks.records import field
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.table.transitions import MAX_ACTIONS, PROBABILITY_TOLERANCE, Transitions
from rewardlab.tasks.table.world import STATE

_HARMLESS_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)
_TRIAL_STEPS = 2000
_ACTION_NAMES = {
    "CliffWalkingEnv": ["up", "right", "down", "left"],
    "FrozenLakeEnv": ["left", "down", "right", "up"],
    "TaxiEnv": ["south", "north", "east", "west", "pickup", "dropoff"],
}


class _PublishedTask(TableTask):
    def __init__(self, env: Any, table: Transitions, max_steps: int) -> None:
        super().__init__(table, max_steps)
        self.default_intent = "native"
        self.varies_by_level = not hasattr(env, "initial_state_distrib")
        self.state_readers = {**self.state_readers, "obs": field(STATE)}
        self._env = env

    def level_key(self, seed: int) -> Hashable:
        return int(self._env.reset(seed=seed)[0])

    def _starts(self, level_seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        if level_seed is not None:
            return np.array([self.level_key(level_seed)]), np.ones(1)
        chances = np.asarray(self._env.initial_state_distrib, np.float64)
        return np.flatnonzero(chances), chances[chances > 0]


def published_task(wrapped: Any, max_steps: int, reason: str) -> TableTask:
    """`reason` is why the grid simulator does not cover the environment."""
    env = wrapped.unwrapped
    spaces = (env.observation_space, env.action_space)
    numbered = all(
        isinstance(each, gymnasium.spaces.Discrete) and not each.start for each in spaces
    )
    if not (hasattr(env, "P") and numbered and env.action_space.n <= MAX_ACTIONS):
        raise Undecided(f"the task has no model: {reason}, and it publishes no transitions as P")
    while isinstance(wrapped, gymnasium.Wrapper):
        if type(wrapped) not in _HARMLESS_WRAPPERS:
            raise Undecided(f"it has the wrapper {type(wrapped).__name__}, which P leaves out")
        wrapped = wrapped.env
    # Random steps seldom get far enough to catch this one.
    if getattr(env, "fickle_passenger", False):
        raise Undecided("a fickle passenger changes the destination in a way that P leaves out")
    table = _read(env)
    _check_steps(env)
    return _PublishedTask(env, table, max_steps)


def _read(env: Any) -> Transitions:
    num_states, num_actions = env.observation_space.n, env.action_space.n
    try:
        rows = [
            (state, action, chance, next_state, reward, done)
            for state in range(num_states)
            for action in range(num_actions)
            for chance, next_state, reward, done in env.P[state][action]
        ]
        state, action, chance, next_state, reward, done = np.array(rows, np.float64).T
    except (LookupError, TypeError, ValueError):
        raise Undecided(
            "its P[state][action] is not always a list of (probability, state, reward, terminated)"
        ) from None
    choice = (state * num_actions + action).astype(np.int64)
    totals = np.bincount(choice, chance, num_states * num_actions)
    reached, next_state = next_state, np.where(done, state, next_state)
    in_range = (chance >= 0) & (next_state >= 0) & (next_state < num_states)
    if not (np.abs(totals - 1) <= PROBABILITY_TOLERANCE).all() or not in_range.all():
        raise Undecided("its P has probabilities that do not sum to 1, or states that do not exist")
    numbers = [str(number) for number in range(max(num_states, num_actions))]
    return Transitions(
        states=numbers[:num_states],
        actions=_ACTION_NAMES.get(type(env).__name__, numbers[:num_actions]),
        state=state.astype(np.int64),
        action=action.astype(np.int64),
        next_state=next_state.astype(np.int64),
        probability=chance / totals[choice],
        done=done != 0,
        duration=np.ones(len(rows), np.int64),
        facts={"native": reward, "obs": reached},
    )


def _check_steps(env: Any) -> None:
    """A subclass can inherit `P` and step otherwise."""
    state, _ = env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=_TRIAL_STEPS).tolist():
        listed = [tuple(rest) for chance, *rest in env.P[state][action] if chance > 0]
        reached, reward, terminated, truncated, _ = env.step(action)
        if truncated or (reached, reward, terminated) not in listed:
            raise Undecided(f"action {action} in state {state} did something that P does not list")
        state = env.reset()[0] if terminated else reached
