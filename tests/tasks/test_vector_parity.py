"""A vector environment gives what one copy alone gives, or is refused for a true reason."""

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit
from gymnasium.wrappers import vector as vector_wrappers

import rewardlab
from rewardlab import InputError, Reward


class Untidy(gymnasium.Env):
    """Its `info` has every kind of number, and each key's type depends on the action."""

    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return np.zeros(1, np.float32), {"height": 0, "fuel": 9.5}

    def step(self, action):
        self.x += int(action)
        won = np.int64(self.x) >= 4
        info = {
            "height": self.x / 2 if self.x else 0,
            "cost": (0, 0.5, np.float32(0.25))[action],
            "hits": (False, 2, 3)[action],
            "maybe": (1, None, 0.75)[action],
            "engine": {"hot": np.bool_(action == 2), "heat": (1, np.float64(1.5), 2)[action]},
            "boxed": np.array([(1, 1.5, 2)[action]]),
            "note": "text",
        }
        info |= ({"success": won}, {"is_success": won}, {"is_success": won, "rare": 7})[action]
        return np.float32([self.x]), 1.0, bool(won), False, info


FORMULA = (
    "success + cost + hits + maybe + engine_hot + engine_heat + boxed + rare + fuel"
    " + 2 * prev(height) + obs_0 + t / max_steps + timeout + log(engine_heat)"
)


def one(limit=4):
    return TimeLimit(Untidy(), limit)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_an_evaluation_equals_one_copys(mode):
    def many(num_envs):
        return SyncVectorEnv([one] * num_envs, autoreset_mode=mode)

    ours, alone = (
        rewardlab.evaluate(task, random=True, reward=FORMULA, intent="success", num_episodes=30)
        for task in (many, one)
    )
    assert ours["terms"] == alone["terms"] and ours["intent"] == alone["intent"] > 0.5


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_reward_pays_each_copy_what_it_would_alone(kind, mode):
    builds = [partial(one, limit) for limit in (3, 5, 4)]
    wrap = partial(Reward, formula=FORMULA, facts=["rare", "maybe"])
    inside = SyncVectorEnv(
        [lambda build=build: Plain(wrap(build())) for build in builds], autoreset_mode=mode
    )
    with closing(wrap(kind(builds, autoreset_mode=mode))) as outside:
        outside.reset(), inside.reset()
        for actions in np.random.default_rng(0).integers(3, size=(40, 3)):
            ours, theirs = outside.step(actions), inside.step(actions)
            np.testing.assert_allclose(ours[1:4], theirs[1:4], atol=1e-9)
            if mode is AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
                for env in (outside, inside):
                    env.reset(options={"reset_mask": ended.copy()})


class Plain(gymnasium.Wrapper):
    """Drops the `info`, which Gymnasium could not batch."""

    def step(self, action):
        return *self.env.step(action)[:4], {}


def test_numpy_bools_and_an_int_beside_a_float(faults):
    scores = rewardlab.evaluate("vectors.py:many", random=True, reward="success", intent="cost")
    assert (scores["return"], scores["intent"]) == (1, 1)


def test_a_number_that_is_not_finite_is_not_taken_for_a_missing_one():
    class Broken(Untidy):
        def step(self, action):
            return *super().step(action)[:4], {"cost": float("nan")}

    env = Reward(SyncVectorEnv([Broken]), "cost")
    env.reset()
    with pytest.raises(InputError, match="not finite"):
        env.step([0])


def test_the_limit_of_copies_in_other_processes(faults):
    scores = rewardlab.evaluate("vectors.py:cars", random=True, reward="max_steps", num_episodes=2)
    assert (scores["length"], scores["return"]) == (300, 300 * 300)
    cars = gymnasium.make_vec("MountainCar-v0", 1, vectorization_mode="async")
    with closing(cars), pytest.raises(InputError, match="keeps its copies in other processes"):
        Reward(cars, "success")


def test_max_steps_reaches_a_vectors_grids():
    def grid():
        return gymnasium.make("MiniGrid-Empty-5x5-v0")

    def grids(num_envs):
        return SyncVectorEnv([grid] * num_envs)

    ours, alone = (
        rewardlab.evaluate(
            task, random=True, reward="native", max_steps=150, num_episodes=8, compiled=False
        )
        for task in (grids, grid)
    )
    assert ours["length"] > 50
    assert all(ours[key] == alone[key] for key in ("length", "return", "intent", "intent_formula"))


class Counters(VectorEnv):
    """Episodes see 1, 2 and 3. It resets within the step, and declares no mode."""

    single_observation_space, single_action_space = Untidy.observation_space, Untidy.action_space

    def __init__(self, num_envs, key=None, pay=0.0):
        self.num_envs, self.key, self.pay = num_envs, key, pay

    def reset(self, *, seed=None, options=None):
        self.t = np.zeros((self.num_envs, 1), np.float32)
        return self.t.copy(), {}

    def step(self, actions):
        self.t += 1
        done, last = self.t[:, 0] == 3, self.t.copy()
        self.t[done] = 0
        info = {"last": np.zeros(self.num_envs)}
        if self.key and done.any():
            info |= {self.key: last, "final_info": np.array([{"last": 10}] * self.num_envs)}
        return self.t.copy(), np.full(self.num_envs, self.pay), done, np.zeros_like(done), info


@pytest.mark.parametrize("key", ["final_obs", "final_observation"])
def test_a_final_observation_shows_an_undeclared_mode(key):
    scores = rewardlab.evaluate(Counters, random=True, intent="obs_0 + last", max_steps=9, key=key)
    assert scores["intent"] == 16
    env = Reward(Counters(2, key), "obs_0 + last")
    env.reset()
    assert [env.step(np.zeros(2, int))[1][0] for _ in range(6)] == [1, 2, 13, 1, 2, 13]


@pytest.mark.parametrize("pay", [0.0, 1.0])
def test_an_undeclared_mode_that_cannot_be_followed_is_refused(pay):
    with pytest.raises(InputError, match="autoreset_mode"):
        rewardlab.evaluate(Counters, random=True, max_steps=9, pay=pay)
    env = Reward(Counters(2, pay=pay), "obs_0")
    env.reset()
    with pytest.raises(InputError, match="autoreset_mode"):
        for _ in range(4 if pay else 13):
            env.step(np.zeros(2, int))


class Forgetful(VectorWrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed)


@pytest.mark.parametrize("wrapper", [vector_wrappers.NormalizeObservation, Forgetful])
def test_an_ending_is_refused_over_a_wrapper_that_cannot_reset_one_copy(wrapper):
    ending = {"failure": "t == 2"}
    with pytest.raises(InputError, match="put Reward inside that wrapper"):
        Reward(wrapper(SyncVectorEnv([one] * 2)), "failure", facts=ending)
    env = wrapper(Reward(SyncVectorEnv([one] * 2), "failure", facts=ending))
    env.reset()
    assert [env.step(np.zeros(2, int))[1][0] for _ in range(5)] == [0, 1, 0, 0, 1]


def test_a_pending_autoreset_that_outlives_reset_is_refused():
    def unshared(num_envs):
        return AsyncVectorEnv([partial(one, 1)] * num_envs, shared_memory=False)

    with closing(unshared(1)) as env:  # the fault itself, which a later Gymnasium may mend
        env.reset(), env.step([0]), env.reset()
        assert env.step([0])[1] == 0
    with pytest.raises(InputError, match="shared_memory=False"):
        rewardlab.evaluate(unshared, random=True)
