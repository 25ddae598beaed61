"""A truncation that depends on the state is no fixed limit."""

import gymnasium
import pytest

import rewardlab


class Arcade(gymnasium.Env):
    """It has 20 steps on the clock, and each checkpoint adds a bonus. Going forward wins in 40."""

    observation_space, action_space = gymnasium.spaces.Discrete(41), gymnasium.spaces.Discrete(3)

    def __init__(self, bonus=15):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        self.x, self.clock, self.checkpoint = 0, 20, 15
        return 0, {}

    def step(self, action):
        self.x, self.clock = max(0, self.x + (-1, 1, 0)[action]), self.clock - 1
        if self.x == self.checkpoint:
            self.clock, self.checkpoint = self.clock + self.bonus, self.checkpoint + 15
        return self.x, 0.0, self.x == 40, self.clock == 0, {"success": self.x == 40}


def test_an_episode_outlasts_the_step_on_which_others_are_truncated():
    scores = rewardlab.evaluate(Arcade, lambda observation: 1, intent="success", num_episodes=2)
    assert (scores["length"], scores["intent"]) == (40, 1)
    assert "no fixed time limit" in scores["path"]


def test_only_a_fixed_limit_is_a_fact():
    options = {"random": True, "reward": "1 / max_steps", "num_episodes": 2}
    assert rewardlab.evaluate(Arcade, bonus=0, **options)["return"] == pytest.approx(1)
    with pytest.raises(rewardlab.InputError, match="truncates an episode varies"):
        rewardlab.evaluate(Arcade, **options)


class Risky(Arcade):
    """Each step ends it with a chance of a half, so one episode in 64 reaches its limit."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.time, self.has_fallen = 0, False
        return 0, {}

    def step(self, action):
        self.time += 1
        self.has_fallen |= self.np_random.random() < 0.5
        return 0, 0.0, self.has_fallen, self.time >= 6 and not self.has_fallen, {}


def test_a_limit_that_few_episodes_reach_is_found():
    assert rewardlab.make(Risky).max_steps == 6
