"""The units of rewards and observations do not reach the learner."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rewardlab
from rewardlab.core.usercode import Sources, using
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.ppo.normalisation import MEAN, STD, InputScale, ValueScale
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.task import Scaling


def fit(task, reward, steps, intent=None, seed=1, **options):
    with using(Sources(objects={"python:own": task})):
        task = load_task(task if isinstance(task, str) else "python:own", options)
        formulas = (parse_formula(text, task, {}) for text in (reward, intent or "native"))
        config = PPOConfig.for_task(task, {"total_timesteps": steps})
        trainer = Trainer(Problem(task, *formulas), config, EvaluationConfig(count=3), seed)
        return [score.intent for score in train(trainer).evaluations.values()], trainer


class Tip(gymnasium.Env):
    """Following a tip pays 1. Beside the tip it sees prices, all in its own units."""

    action_space = spaces.Discrete(2)

    def __init__(self, unit=1.0, bound=np.inf, offset=0.0):
        self.unit, self.offset = unit, offset
        self.observation_space = spaces.Box(-bound, bound, (3,), np.float64)

    def look(self):
        self.tip = int(self.np_random.integers(2))
        return self.unit * np.array([self.tip, *self.np_random.normal(size=2)]) + self.offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        paid = float(action == self.tip)
        return self.look(), paid, False, False, {}


@pytest.mark.parametrize(
    ("task", "reward", "intent"),
    [
        ("MiniGrid-DoorKey-5x5-v0", "success + 0.01 * counts()", "success"),
        ("CartPole-v1", "native - abs(obs_0)", None),
        ("Pendulum-v1", "native", None),
    ],
)
def test_a_power_of_two_changes_no_bit(task, reward, intent):
    plain, *scaled = (
        fit(task, f"{factor} * ({reward})", 17_000, intent) for factor in (1, 2**-20, 2**10)
    )
    for curve, trainer in scaled:
        assert curve == plain[0]
        assert (trainer.network.parameters.values == plain[1].network.parameters.values).all()


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_a_sparse_reward_is_learnt_at_any_scale(factor):
    assert fit("MiniGrid-DoorKey-5x5-v0", f"{factor} * success", 60_000, "success")[0][-1] > 0.9


def test_a_large_constant_drowns_nothing():
    plain, shifted = (
        fit(Tip, text, 25_000, max_steps=20)[0] for text in ("native", "native + 1e6")
    )
    assert plain[-1] > 19 and shifted == pytest.approx(plain, abs=0.3)


def test_the_units_and_bounds_of_observations_change_no_bit():
    plain, *others = (
        fit(Tip, "native", 9000, max_steps=20, **options)[1].network.parameters.values
        for options in ({}, {"unit": 2**30}, {"unit": 2**-30, "bound": 9e4})
    )
    assert all((each == plain).all() for each in others)
    assert fit(Tip, "native", 25_000, max_steps=20, offset=5000)[0][-1] > 19


def test_an_agent_keeps_its_statistics(environments, command):
    study = {"task": "market.py:Market", "max_steps": 20, "seeds": 1, "steps": 15_000}
    (outcome,) = rewardlab.run(study | {"designs": {"a": "native"}}, progress=False).outcomes
    (agent,) = map(str, Path("results").glob("*/runs/*/*/agent.safetensors"))
    played = json.loads(command("evaluate", "--checkpoint", agent, "--run-code", "--json")[1])
    assert outcome.median("intent") > 18 and played["intent"] > 18  # guessing gets 10


def test_running_statistics_are_those_of_all_the_steps():
    rng = np.random.default_rng(0)
    scale = InputScale(Scaling(np.zeros(4), np.ones(4), np.array([1, 0, 1, 1], bool)), True)
    met = []
    for size in (5, 40, 17):
        rows = np.float32(rng.normal(size, size, (size, 4)) * [1, 1, 1e6, 0])
        scale.update(rows.view(np.uint8), seen := rng.integers(size, size=90))
        met.append(rows[seen])
    every = np.concatenate(met).astype(float)[:, [0, 2, 3]]
    assert scale.statistics()[MEAN] == pytest.approx(every.mean(axis=0))
    assert scale.statistics()[STD] == pytest.approx(every.std(axis=0))
    scaled = scale(np.concatenate(met).view(np.uint8)).view(np.float32)
    assert scaled.std(axis=0)[[0, 2, 3]] == pytest.approx([1, 1, 0], abs=1e-5)
    assert (scaled[:, 1] == np.concatenate(met)[:, 1]).all()


def test_rescaling_the_critic_keeps_its_predictions():
    rng = np.random.default_rng(0)
    features, weight, bias = rng.normal(size=(50, 8)), rng.normal(size=8), np.ones(1)
    scale, rewards, discounts = ValueScale(weight, bias), np.ones(50), np.full(50, 0.9)
    for mean in (10, -300, 2):
        before = scale.values(features @ weight + bias, rewards, discounts)
        scale.follow(rng.normal(mean, abs(mean), 50), before, before)
        assert scale.values(features @ weight + bias, rewards, discounts) == pytest.approx(before)
        weight += rng.normal(size=8)


def test_defaults_follow_the_spaces_and_leave_the_dissertation_alone():
    tasks = [
        load_task(name, {}) for name in ("MiniGrid-Empty-5x5-v0", "CartPole-v1", "Pendulum-v1")
    ]
    assert len({PPOConfig.for_task(task, {}) for task in tasks}) == 3
    (preset,) = {PPOConfig.for_task(task, {"preset": "dissertation"}) for task in tasks}
    assert not (preset.norm_obs or preset.norm_reward)
    assert PPOConfig.for_task(tasks[2], {"ent_coef": 0.3}).ent_coef == 0.3


def test_evaluations_of_a_slow_task_keep_to_their_budget(write):
    study = {"task": "CartPole-v1", "seeds": 1, "steps": 200_000, "designs": {"a": "native"}}
    (outcome,) = rewardlab.run(study, progress=False).outcomes
    scores = outcome.evaluations[1].values()
    assert sum(each.episodes * each.length for each in scores) < 0.15 * 200_000
    assert [*scores][-1].episodes >= 10 and outcome.median("intent") == 500
    study |= {"steps": 1, "evaluations": {"episodes": 33}}
    (outcome,) = rewardlab.run(study, progress=False).outcomes
    assert {each.episodes for each in outcome.evaluations[1].values()} == {33}


def test_nothing_is_learnt_from_the_rounding_of_a_constant_reward():
    _, trainer = fit(Tip, "-0.3", 9000, max_steps=20)
    rows = np.float32(np.random.default_rng(0).normal(size=(9, 4))).view(np.uint8)
    assert trainer.network(rows, None).distributions == pytest.approx(0.5, abs=0.03)
