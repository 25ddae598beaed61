"""Facts and flags come through wrappers as Gymnasium defines them."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import Autoreset, TimeLimit, TransformReward
from minigrid.envs import DistShiftEnv, EmptyEnv, UnlockEnv
from minigrid.wrappers import NoDeath, PositionBonus
from oracles.players import FORWARD, LEFT, RIGHT, winner

import rewardlab

EMPTY, LAVA = "MiniGrid-Empty-5x5-v0", "MiniGrid-DistShift1-v0"
TO_THE_GOAL = [FORWARD, FORWARD, RIGHT, FORWARD, FORWARD]


class Skip(gymnasium.Wrapper):
    def step(self, action):
        observation, first, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            return observation, first, terminated, truncated, info
        observation, second, *rest = self.env.step(action)
        return observation, first + second, *rest


def shifted(kind, shift):
    class Shifted(kind):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward + shift, *rest

    return Shifted


def last_info(task, actions):
    env = rewardlab.make(task)
    env.reset(seed=0)
    return [env.step(action) for action in actions][-1][-1]


@pytest.mark.parametrize(
    ("task", "actions", "outcome"),
    [
        (lambda: PositionBonus(gymnasium.make(LAVA)), [FORWARD] * 2, (0, 1)),
        (lambda: TransformReward(gymnasium.make(EMPTY), lambda r: r - 1), TO_THE_GOAL, (1, 0)),
        (lambda: NoDeath(gymnasium.make(LAVA), ("lava",), 1), [FORWARD] * 2, (0, 0)),
        (shifted(DistShiftEnv, 1), [FORWARD] * 2, (0, 1)),
        (lambda: shifted(EmptyEnv, -2)(size=5), TO_THE_GOAL, (1, 0)),
    ],
)
def test_success_and_failure_do_not_follow_a_rewritten_reward(task, actions, outcome):
    info = last_info(task, actions)
    assert (info["success"], info["failure"]) == outcome


def test_a_mission_is_won_even_if_a_subclass_charges_for_it():
    env = rewardlab.Reward(shifted(UnlockEnv, -2)(), "success - failure")
    env.reset(seed=0)
    for action in winner(env.unwrapped, np.random.default_rng(0)):
        if (step := env.step(action))[2]:
            break
    assert step[1:3] == (1, True)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: TransformReward(env, lambda reward: 3 * reward - 1),
        Skip,
        lambda env: TimeLimit(Skip(env), 7),
        lambda env: Autoreset(TimeLimit(env, 9)),
    ],
)
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        (LAVA, "native + 2 * moved + 5 * failure + t / max_steps + potential(x) + once(bumped)"),
        ("CartPole-v1", "native + t / max_steps + obs_0 - 2 * prev(obs_2) + 7 * timeout"),
    ],
)
def test_reward_pays_the_same_over_make_as_over_gymnasium(name, formula, wrap):
    ours, real = (
        rewardlab.Reward(wrap(make(name)), formula) for make in (rewardlab.make, gymnasium.make)
    )
    ended, first = False, True
    for action in np.random.default_rng(0).integers(min(3, real.action_space.n), size=300):
        if first or (ended and not isinstance(real.env, Autoreset)):
            ours.reset(seed=1)
            real.reset(seed=1)
        outcome = real.step(action)[1:4]
        assert ours.step(action)[1:4] == pytest.approx(outcome)
        ended, first = any(outcome[1:]), False


def test_an_autoreset_starts_a_new_episode_and_pays_nothing_for_it():
    env = rewardlab.Reward(Autoreset(gymnasium.make(EMPTY)), "t + 10 * once(moved)")
    env.reset(seed=0)
    assert [env.step(each)[1] for each in [*TO_THE_GOAL, LEFT, FORWARD]] == [11, 2, 3, 4, 5, 0, 11]


@pytest.mark.parametrize("time_limit", [None, "bootstrap", "deadline"])
@pytest.mark.parametrize("is_wrapper", [True, False])
def test_a_timeout_settles_a_potential_only_if_it_is_reported_as_final(is_wrapper, time_limit):
    formula, settings = "native + 0.1 * potential(-distance)", {"time_limit": time_limit}
    if is_wrapper:
        env = rewardlab.Reward(gymnasium.make(EMPTY, max_steps=3), formula, **settings)
    else:
        env = rewardlab.make(EMPTY, formula, max_steps=3, **settings)
    env.reset(seed=0)
    steps = [env.step(LEFT)[1:4] for _ in range(3)]
    _, terminated, truncated = steps[-1]
    # A trainer that follows Gymnasium adds the last state's value, which is less its potential.
    earned = np.polyval([0.4 * truncated, *(each[0] for each in steps[::-1])], 0.99)
    assert terminated != truncated and earned == pytest.approx(0.4)


def test_a_copy_of_the_wrapper_follows_its_own_environment():
    env = rewardlab.Reward(gymnasium.make(EMPTY), "x + 10 * moved")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    assert [twin.step(FORWARD)[1], twin.step(FORWARD)[1], env.step(LEFT)[1]] == [12, 13, 1]


class Fan(gymnasium.Env):
    observation_space = spaces.Discrete(9)

    def __init__(self, low=0, high=1e6):
        self.action_space = spaces.Box(low, high, (1,))

    def reset(self, seed=None, options=None):
        return (options or {}).get("start", 0), {"note": "new"}

    def step(self, action):
        return 0, 0.0, False, False, {"fan_kw": 1.0}


def test_a_misspelt_name_is_an_error_on_a_task_that_never_ends():
    env = rewardlab.Reward(Fan(), "-fan_kw2")
    env.reset()
    with pytest.raises(rewardlab.InputError, match="did you mean 'fan_kw'"):
        for _ in range(1000):
            env.step(np.zeros(1))


@pytest.mark.parametrize(
    ("low", "high", "reached"),
    [(0, 1e6, [0, 5e5, 1e6]), (-1e9, 1e9, [-1e9, 0, 1e9]), (100, np.inf, [100, 100, 101])],
)
def test_an_action_is_scaled_to_its_bounds_however_wide(low, high, reached):
    task = rewardlab.make(Fan, low=low, high=high, max_steps=5).task
    assert [task.to_action(np.float32([each])).item() for each in (-1, 0, 1)] == reached


def test_info_does_not_replace_a_fact_of_the_grid():
    class Chatty(EmptyEnv):
        def step(self, action):
            return *super().step(action)[:4], {"distance": 99}

    info = last_info(Chatty, [FORWARD])
    assert (info["distance"], info["info_distance"]) == (9, 99)


def test_options_and_info_pass_through_make():
    observation, info = rewardlab.make(Fan, max_steps=5).reset(options={"start": 4})
    assert (observation, info) == (4, {"note": "new"})
    ours, real = rewardlab.make("Taxi-v4"), gymnasium.make("Taxi-v4")
    for call in (lambda env: env.reset(seed=3), lambda env: env.step(1)):
        assert call(ours)[-1]["action_mask"].tolist() == call(real)[-1]["action_mask"].tolist()


def test_one_environment_cannot_stand_for_all_copies(tmp_path):
    only = Fan()
    study = {"task": lambda: only, "max_steps": 5, "designs": {"a": "native"}}
    with pytest.raises(rewardlab.InputError, match="the same environment on every call"):
        rewardlab.run(study, out=tmp_path)


def test_a_time_limit_counts_steps_over_a_table_with_durations(write):
    write("t.csv", "state,action,next_state,duration\na,work,a,4")
    inner = TimeLimit(rewardlab.make("t.csv", max_steps=99), 3)
    env = rewardlab.Reward(inner, "t + 100 * timeout")
    env.reset()
    assert [env.step(0)[1] for _ in range(3)] == [1, 5, 109]
