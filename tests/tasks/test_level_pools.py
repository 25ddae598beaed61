"""A pool of level seeds repeats the levels, and never the chance in their steps."""

import random

import gymnasium
import numpy as np
import pytest

import rewardlab
from rewardlab.core.generators import keeping_global_generators
from rewardlab.core.saved_state import from_bytes, to_bytes
from rewardlab.core.usercode import Sources, using
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

POOL = LevelSeeds(0, 2)


class Dice(gymnasium.Env):
    """A level is one number, which it shows. Each of three steps pays a new uniform draw."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed_with(seed)
        self.level = np.float32([self.draw()])
        return self.level, {}

    def step(self, action):
        return self.level, self.draw(), False, False, {}

    def seed_with(self, seed):
        pass

    def draw(self):
        return self.np_random.random()


class Own(Dice):
    def seed_with(self, seed):
        self.parts = {"wind": [np.random.default_rng(seed)]}

    def draw(self):
        return self.parts["wind"][0].random()


class Legacy(Own):
    def seed_with(self, seed):
        self.parts = {"wind": [np.random.RandomState(seed)]}


class Closure(Dice):
    def seed_with(self, seed):
        rng = random.Random(seed)
        self.draw = lambda: rng.random()


class NumPyGlobal(Dice):
    def seed_with(self, seed):
        np.random.seed(seed)  # noqa: NPY002

    def draw(self):
        return np.random.random()  # noqa: NPY002


WIND = random.Random()


class ModuleGlobal(Dice):
    def seed_with(self, seed):
        WIND.seed(seed)

    def draw(self):
        return WIND.random()


class Script(Own):
    """Every episode is the same, by the author's choice."""

    def seed_with(self, seed):
        super().seed_with(7)


class Key(Dice):
    """Its chance is a function of a number that it keeps, as with JAX."""

    def reset(self, *, seed=None, options=None):
        self.key, self.level = seed, np.float32([0])
        return self.level, {}

    def draw(self):
        self.key += 2**32
        return np.random.default_rng(self.key).random()


class Still(Dice):
    def step(self, action):
        return self.level, 1.0, False, False, {}


class Seedless(Still):
    def reset(self, *, seed=None, options=None):
        self.level = np.float32([0])
        return self.level, {}


def task_of(build):
    with using(Sources(objects={"python:own": build})):
        return load_task("python:own", {"max_steps": 3})


def played(task, steps=30):
    environments = task.environments(np.random.default_rng(0), 4, steps, POOL)
    with keeping_global_generators():
        return environments, environments.rollout(task.random_policy).batch.facts


@pytest.mark.parametrize("kind", [Dice, Own, Legacy, Closure, NumPyGlobal, ModuleGlobal])
def test_a_pool_keeps_its_levels_and_draws_its_steps_anew(kind):
    task = task_of(kind)
    _, facts = played(task)
    with keeping_global_generators():
        assert {*facts["obs_0"].flat} == {kind().reset(seed=seed)[0][0] for seed in range(2)}
        episodes = task.episodes(np.random.default_rng(0), 10, POOL)
        assert len({episode.step(0).facts["native"] for episode in episodes}) == 10
    assert len({*facts["native"].flat}) == 120
    assert (played(task_of(kind))[1]["native"] == facts["native"]).all()


def test_a_generator_with_a_constant_seed_is_part_of_the_task():
    assert {*played(task_of(Script))[1]["native"].flat} == {*np.random.default_rng(7).random(4)[1:]}


@pytest.mark.parametrize("kind", [Dice, Own])
def test_episodes_from_a_pool_resume_with_their_chance(kind):
    task = task_of(kind)
    undisturbed, _ = played(task, steps=10)
    resumed = task.environments(np.random.default_rng(5), 4, 10, POOL)
    resumed.restore(from_bytes(to_bytes(undisturbed.state())))
    first, second = (each.rollout(task.random_policy).batch for each in (undisturbed, resumed))
    assert (first.facts["native"] == second.facts["native"]).all()


@pytest.mark.parametrize(
    ("kind", "pool"), [(Dice, None), (Key, None), (Still, 8192), (Seedless, 8192)]
)
def test_chance_in_steps_makes_fresh_levels_the_default(kind, pool):
    assert PPOConfig.for_task(task_of(kind), {}).level_pool == pool


def test_a_lottery_trains_on_its_true_mean(faults):
    with using(Sources()):
        task = load_task("lottery.py:OnlyTickets", {"max_steps": 1})
        environments = task.environments(np.random.default_rng(0), 8, 4000, LevelSeeds(0, 256))
        wins = np.count_nonzero(environments.rollout(task.random_policy).batch.facts["native"])
    assert wins == pytest.approx(32_000 * 0.0005, abs=12)  # three standard deviations


def test_a_vector_environment_refuses_a_pool(faults):
    study = {"task": "vectors.py:many", "designs": {"a": "native"}, "learner": {"level_pool": 4}}
    with pytest.raises(rewardlab.InputError, match="level_pool: a vector environment resets"):
        rewardlab.run(study)
