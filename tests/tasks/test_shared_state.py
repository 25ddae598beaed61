"""Copies that disturb each other are never stepped side by side."""

import random
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

import rewardlab
from rewardlab.core.usercode import Sources, using
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.trainer import Trainer
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.loading import load_task

PULLS = [0]
FIVE_IN_TWELVE = 1 - (1 + 12 + 66 + 220 + 495) / 2**12


class Lever(gymnasium.Env):
    """It is won on the fifth pull, and keeps its count in `self.pulls[0]`."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    needed = 5

    def __init__(self, pulls=None):
        self.pulls = pulls or [0]

    def reset(self, *, seed=None, options=None):
        self.pulls[0] = 0
        return 0, {}

    def step(self, action):
        self.pulls[0] += int(action)
        won = self.pulls[0] == self.needed
        return 0, 0.0, won, False, {"success": won, "pulled": int(action)}


def in_a_global():
    return Lever(PULLS)


class InItsClass(Lever):
    pulls = [0]  # noqa: RUF012

    def __init__(self):
        pass


class Unseeded(InItsClass):
    def __init__(self):
        self.rng = np.random.default_rng()

    def step(self, action):
        observation, _, *flags, info = super().step(action)
        return observation, self.rng.random(), *flags, info | {"clock": time.time()}


class Distant(InItsClass):
    needed = 12  # which random play hardly ever reaches


class File:
    def __getitem__(self, index):
        return int(Path("pulls.txt").read_text())

    def __setitem__(self, index, value):
        Path("pulls.txt").write_text(str(value))


def in_a_file():
    return Lever(File())


LOG, WIND = [], np.random.default_rng(0)


class Harmless(Lever):
    def step(self, action):
        LOG.append(action)
        observation, _, *flags, info = super().step(action)
        noise = random.random() + np.random.random() + WIND.random()  # noqa: NPY002
        return observation, noise, *flags, info | {"clock": time.time(), "calls": len(LOG)}


class Scripted(Harmless):
    def reset(self, *, seed=None, options=None):
        random.seed(0)
        return super().reset()


def task_of(build):
    with using(Sources(objects={"python:own": build})):
        return load_task("python:own", {"max_steps": 12})


@pytest.mark.parametrize("build", [in_a_global, InItsClass, Unseeded])
def test_an_evaluation_plays_one_copy_at_a_time(build):
    scores = rewardlab.evaluate(
        build, random=True, reward="pulled", intent="success", max_steps=12, num_episodes=256
    )
    assert scores["intent"] == pytest.approx(FIVE_IN_TWELVE, abs=0.075)
    assert scores["return"] == pytest.approx(4.72, abs=0.15)


@pytest.mark.parametrize(
    ("kind", "interferes"), [(Distant, True), (Scripted, True), (Harmless, False), (Lever, False)]
)
def test_only_an_episodes_own_state_counts_as_shared(kind, interferes):
    assert task_of(kind).copies_interfere() == interferes


@pytest.mark.parametrize("memory", [False, True])
def test_training_sees_only_true_episodes_between_its_evaluations(memory):
    task = task_of(in_a_global)
    config = PPOConfig.for_task(task, {"total_timesteps": 600, "num_steps": 20, "memory": memory})
    pulls = parse_formula("pulled", task, {})
    trainer = Trainer(Problem(task, pulls, pulls), config, EvaluationConfig(count=9, episodes=3), 0)
    count, wins, dropped = 0, 0, 0
    for _ in trainer.experiences():
        batch = trainer.last_batch
        for now in range(config.num_steps):
            if not batch.is_idle[0, now]:
                count += batch.facts["pulled"][0, now]
                assert batch.facts["success"][0, now] == (count == 5)
            wins, dropped = wins + (count == 5), dropped + batch.is_idle[0, now]
            count *= not batch.ended[0, now]
    assert config.num_envs == 1 and wins > 30 and 0 < dropped <= 9


def test_what_must_step_side_by_side_is_refused(write):
    def study(task, **learner):
        return {"task": task, "max_steps": 12, "designs": {"a": "success"}, "learner": learner}

    def vector(num_envs):
        pulls = [0]
        return SyncVectorEnv([lambda: Lever(pulls)] * num_envs)

    with pytest.raises(
        rewardlab.InputError, match="num_envs = 4: copies of this environment share"
    ):
        rewardlab.run(study(in_a_global, num_envs=4))
    with pytest.raises(rewardlab.InputError, match="its copies share state"):
        rewardlab.evaluate(vector, random=True, max_steps=12)
    task_of(in_a_global).check_separate_processes()
    with pytest.raises(rewardlab.InputError, match="even from separate processes"):
        task_of(in_a_file).check_separate_processes()
