"""Gymnasium tasks that publish their transitions as `P`, read into a table for the audit."""

from collections.abc import Hashable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rewardlab.core.errors import Undecided
from rewardlab.tasks.factory import EnvFactory
from rewardlab.tasks.gym.goals import goal_name, is_won
from rewardlab.tasks.gym.wrappers import wrappers_of
from rewardlab.tasks.patches import names_used, own_version, patched_method
from rewardlab.tasks.records import field
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.table.transitions import MAX_ACTIONS, PROBABILITY_TOLERANCE, Transitions
from rewardlab.tasks.table.world import STATE

_HARMLESS_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)
_TRIAL_COPIES = 5
_ACTION_NAMES = {
    CliffWalkingEnv: ["up", "right", "down", "left"],
    FrozenLakeEnv: ["left", "down", "right", "up"],
    TaxiEnv: ["south", "north", "east", "west", "pickup", "dropoff"],
}


class _PublishedTask(TableTask):
    def __init__(self, env: Any, table: Transitions, max_steps: int) -> None:
        super().__init__(table, max_steps)
        self.default_intent = "native"
        self.state_readers = {**self.state_readers, "obs": field(STATE)}
        self.unknown_at_start = {}  # `obs` is the state itself
        self._env = env

    def level_key(self, seed: int) -> Hashable:
        return int(self._env.reset(seed=seed)[0])

    def _starts(self, level_seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        if level_seed is not None:
            return np.array([self.level_key(level_seed)]), np.ones(1)
        chances = np.asarray(self._env.initial_state_distrib, np.float64)
        return np.flatnonzero(chances), chances[chances > 0]


def published_task(factory: EnvFactory, max_steps: int, reason: str) -> TableTask:
    """Read an environment's `P` as a table.

    `reason` is why the grid simulator does not cover it.
    """
    wrapped = factory()
    env = wrapped.unwrapped
    spaces = (env.observation_space, env.action_space)
    numbered = all(
        isinstance(each, gymnasium.spaces.Discrete) and not each.start for each in spaces
    )
    if not (hasattr(env, "P") and numbered and env.action_space.n <= MAX_ACTIONS):
        raise Undecided(f"the task has no model: {reason}, and it publishes no transitions as P")
    for wrapper in wrappers_of(wrapped):
        if type(wrapper) not in _HARMLESS_WRAPPERS:
            raise Undecided(f"it has the wrapper {type(wrapper).__name__}, which P leaves out")
    if getattr(env, "fickle_passenger", False):
        raise Undecided("a fickle passenger changes the destination in a way that P leaves out")
    _check_follows_p(env)
    table = _read(env)
    for other in (factory().unwrapped for _ in range(_TRIAL_COPIES)):
        starts = other.initial_state_distrib, env.initial_state_distrib
        if other.P != env.P or not np.array_equal(*starts):
            raise Undecided("each copy of it has another P; give it one fixed map")
    return _PublishedTask(env, table, max_steps)


def _check_follows_p(env: Any) -> None:
    """Random steps cannot show that all odds are P's, so only Gymnasium's own code is trusted."""
    advice = "; write the task as a table to audit it"
    kind = next((each for each in _ACTION_NAMES if isinstance(env, each)), None)
    used = [] if kind is None else names_used(kind, ["step", "reset"])
    own = own_version(env, used, "gymnasium") if kind else "step"
    if own or (own := patched_method(_ACTION_NAMES, "gymnasium", used)):
        raise Undecided(f"it has a {own} of its own, which may do what P does not list{advice}")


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
        actions=_ACTION_NAMES.get(type(env), numbers[:num_actions]),
        state=state.astype(np.int64),
        action=action.astype(np.int64),
        next_state=next_state.astype(np.int64),
        probability=chance / totals[choice],
        done=done != 0,
        duration=np.ones(len(rows), np.int64),
        facts={"native": reward, "obs": reached} | _outcomes(env, reached, done != 0),
    )


def _outcomes(env: Any, reached: np.ndarray, done: np.ndarray) -> dict[str, np.ndarray]:
    def wins(state: int) -> bool:
        env.s = state
        return is_won(str(goal_name(env)), env)

    success = done & np.array([wins(int(state)) for state in reached])
    return {"success": 1.0 * success, "failure": 1.0 * (done & ~success)}
