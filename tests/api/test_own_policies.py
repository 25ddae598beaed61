"""A user's own policy: `evaluate`, and a study's reference lines."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import rewardlab

STUDY = """
task = "cooling.py:Cooling"
intent = "in_band - 0.2 * fan_kw"
max_steps = 200
seeds = 1
steps = 4000

[designs]
thrifty = "-fan_kw - 1"
careful = "-fan_kw - over - 200 * tripped"
"""
POLICIES = '[policies]\nthermostat = "cooling.py:thermostat"\n'


def test_a_policy_is_paid_under_each_design_term_by_term(environments, write, command):
    write("hall.toml", STUDY)
    arguments = "evaluate", "hall.toml", "--policy", "cooling.py:thermostat", "--num-episodes", "30"
    played = json.loads(command(*arguments, "--json")[1])
    thrifty, careful = played["designs"].values()
    assert played["intent"] == pytest.approx(172, abs=5) and "greedy" not in played
    assert thrifty["terms"] == {"-fan_kw": careful["terms"]["-fan_kw"], "-1": -200}
    assert sum(careful["terms"].values()) == pytest.approx(careful["return"])
    assert "return under careful" in command(*arguments)[1]


def test_a_study_draws_its_policies_and_trains_nothing_anew_for_one(environments, write, command):
    assert command("run", str(write("hall.toml", STUDY)))[0] == 0
    status, out, error = command("run", str(write("hall.toml", STUDY + POLICIES)))
    assert (status, "Training" in error, "Your own policies" in out) == (0, False, True)
    Path("cooling.py").unlink()
    summary = json.loads(command("report", "results/hall", "--json")[1])
    assert summary["results"][0]["policies"]["thermostat"]["terms"]["-1"] == -200
    assert any("your thermostat" in each.read_text() for each in Path("results").rglob("*.svg"))


def test_a_policy_that_fails_is_bad_input_before_any_training(environments, write, command):
    write("mine.py", "def wild(observation):\n    return 7\n")
    status, _, error = command(
        "run", str(write("s.toml", STUDY + '[policies]\na = "mine.py:wild"'))
    )
    assert (status, Path("results").exists()) == (2, False)
    assert "policies.a: mine.py:wild returned 7, which is not in Discrete(4)" in error


class Counting:
    """Turns left on each episode's first step, and then waits."""

    def __init__(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return 0 if self.steps == 1 else 6


class WithReset(Counting):
    reset = Counting.__init__


class Model(WithReset):
    __call__ = None

    def predict(self, observation, deterministic=False):
        return np.array(Counting.__call__(self, observation)), None


@pytest.mark.parametrize("policy", [Counting, WithReset(), Model(), Model().predict])
def test_a_policy_that_remembers_starts_afresh_in_each_episode(policy):
    played = rewardlab.evaluate(
        "MiniGrid-DoorKey-5x5-v0", policy, reward="action == 0", max_steps=9
    )
    assert (played["return"], played["length"]) == (1, 9)


def test_it_earns_what_it_does_in_gymnasium():
    def damping(observation):
        return -3.0 * observation[2]  # a bare number, often past the bounds

    env, returns = gymnasium.make("Pendulum-v1"), []
    for seed in range(60):
        observation, _ = env.reset(seed=seed)
        returns.append(0)
        for _ in range(200):
            observation, reward, *_ = env.step(np.float32([damping(observation)]))
            returns[-1] += reward
    played = rewardlab.evaluate("Pendulum-v1", damping, num_episodes=60)
    assert played["return"] == pytest.approx(np.mean(returns), rel=0.04)


@pytest.mark.parametrize("task", ["MiniGrid-DoorKey-8x8-v0", "CartPole-v1"])
def test_it_meets_the_same_episodes_as_an_agent(task):
    start = "(t == 1) * prev(x)" if "Grid" in task else "(t == 1) * prev(obs_0)"
    options = {"reward": start, "num_episodes": 12, "max_steps": 3}
    own, random = (
        rewardlab.evaluate(task, **who, **options)["return"]
        for who in ({"policy": lambda observation: 0}, {"random": True})
    )
    assert own == random != 0
