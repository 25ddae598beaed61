"""Resets that use their seed in unusual ways, and wrappers that change the count of steps."""

import random
import secrets

import gymnasium
import numpy as np
import pytest
import scipy.stats
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import rewardlab

QUICK = {"intent": "success", "method": "exact", "repair": False, "outlook": False}


class Hall(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(2)

    def __init__(self, length=lambda env, seed: 4):
        self.draw_length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.length = 0, int(self.draw_length(self, seed))
        return 0, {"x": 0, "success": False}

    def step(self, action):
        self.x = max(0, self.x + 2 * int(action) - 1)
        has_arrived = self.x == self.length
        return self.x, 0.0, has_arrived, False, {"x": self.x, "success": has_arrived}


def spawned(env, seed):
    is_rare = np.random.default_rng(np.random.SeedSequence(seed).spawn(2)[0]).random() < 0.05
    return 5 if is_rare else 2


@pytest.mark.parametrize(
    "length",
    [
        spawned,
        lambda env, seed: 2 + (seed or 0) % 4,
        lambda env, seed: 2 if seed is None else random.Random(seed).randint(2, 5),
        lambda env, seed: scipy.stats.randint.rvs(2, 6, random_state=env.np_random),
    ],
)
def test_a_misaligned_level_is_found_however_the_seed_chooses_it(length):
    audit = rewardlab.audit(lambda: Hall(length), "success - 9 * (x > 4)", max_steps=10, **QUICK)
    assert audit.verdict == "misaligned"


def test_a_reset_that_no_seed_repeats_is_not_said_to_forget_something():
    def build():
        return Hall(lambda env, seed: 2 + secrets.randbelow(4))

    audit = rewardlab.audit(build, "success", max_steps=10, **QUICK)
    assert audit.lacks_model and "does not clear" not in audit.message


def test_a_library_that_rejects_a_forced_generator_is_no_error_of_the_users():
    class Gusty(Hall):
        def step(self, action):
            return super().step(
                action * scipy.stats.bernoulli.rvs(0.9, random_state=self.np_random)
            )

    assert rewardlab.audit(Gusty, "success", max_steps=10, **QUICK).lacks_model


def test_a_system_generator_is_followed():
    class Secure(Hall):
        luck = random.SystemRandom()

        def step(self, action):
            return super().step(action * self.luck.sample([0, 1], 1, counts=[1, 3])[0])

    audit = rewardlab.audit(Secure, "success", max_steps=4, **QUICK)
    assert audit.intent.possible == pytest.approx(0.75**4)


class Confirming(gymnasium.Wrapper):
    """Takes one inner step for every two actions."""

    def reset(self, **arguments):
        self.chosen, self.last = None, self.env.reset(**arguments)
        return self.last

    def step(self, action):
        if self.chosen is None:
            self.chosen = int(action)
            return self.last[0], 0.0, False, False, self.last[-1]
        self.last, self.chosen = self.env.step(self.chosen), None
        return self.last


def confirmed():
    return Confirming(TimeLimit(Hall(), 6))


def test_an_inner_time_limit_counts_inner_steps():
    audit = rewardlab.audit(confirmed, "success", time_limit="deadline", **QUICK)
    assert (audit.verdict, audit.coverage.max_steps) == ("aligned", 12)
    assert audit.value == pytest.approx(0.99**7)
    paid = rewardlab.Reward(confirmed(), "timeout")
    paid.reset(seed=0)
    assert [paid.step(0)[1] for _ in range(12)] == [0] * 11 + [1]
