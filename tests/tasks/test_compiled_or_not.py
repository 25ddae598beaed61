"""A class is compiled only if the twin is the same task, and `P` is trusted only if it is true."""

import itertools
import os
import random

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from minigrid.core import constants
from minigrid.core.grid import Grid
from minigrid.core.world_object import Ball, Box, Goal, Lava
from minigrid.envs import DynamicObstaclesEnv, EmptyEnv, UnlockPickupEnv
from minigrid.minigrid_env import MiniGridEnv
from test_own_tasks import assert_same_episodes

import rewardlab
from rewardlab.core.usercode import Sources, using
from rewardlab.tasks.grid import families
from rewardlab.tasks.loading import load_task

EPISODES = itertools.count()


def room(decorate):
    """A room whose levels `decorate` finishes."""

    class Room(EmptyEnv):
        def _gen_grid(self, width, height):
            super()._gen_grid(width, height)
            decorate(self)

    return Room


def put(thing):
    return room(lambda env: env.grid.set(2, 1, thing()))


def lava_if(condition):
    return room(lambda env: condition(env) and env.grid.set(3, 3, Lava()))


def counted(env):
    env.built = getattr(env, "built", 0) + 1
    return env.built > 200


class Blinking(EmptyEnv):
    see_through_walls = property(lambda self: self.step_count < 70, lambda self, value: None)


class FixedAtBirth(EmptyEnv):
    def __init__(self):
        super().__init__(size=12, agent_start_pos=(1 + next(EPISODES) % 9, 1))


class Crowd(DynamicObstaclesEnv):
    pass


def test_levels_from_a_child_generator_are_not_frozen(faults):
    audit = rewardlab.audit("grids.py:Spawned", "success")
    assert audit.verdict == "aligned" and 0.3 < audit.coverage.levels.unsolvable < 0.7


def test_a_rare_level_is_not_frozen_out():
    rare = rewardlab.make(lava_if(lambda env: env.np_random.spawn(1)[0].random() < 1e-3)).task
    assert rare.compiled and rare.varies_by_level


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ("grids.py:LateReward", "overrides MiniGrid's _reward"),
        ("grids.py:Told", "its mission varies"),
        (lava_if(counted), "remember something"),
        (lava_if(lambda env: next(EPISODES) > 10**9), "remember something"),
        (lava_if(lambda env: random.random() < 1e-9), "global random generator"),
        (Blinking, "overrides MiniGrid's see_through_walls"),
        (FixedAtBirth, "the same level"),
        (put(lambda: Box("red", Goal())), "goal within a box"),
        (room(lambda env: setattr(env.grid, "process_vis", print)), "a grid class of its own"),
        (Crowd, "obstacles"),
    ],
)
def test_in_any_doubt_a_class_runs_as_itself(task, reason, faults):
    env = rewardlab.make(task)
    assert not env.compiled and reason in env.path


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (MiniGridEnv, "_reward", lambda self: 10.0),
        (Ball, "can_overlap", lambda self: True),
        (Ball, "can_overlap", Goal.can_overlap),
        (Grid, "process_vis", lambda self, agent_pos: np.ones((7, 7), bool)),
    ],
)
@pytest.mark.parametrize("task", ["MiniGrid-KeyCorridorS3R1-v0", put(Ball)])
def test_a_patched_minigrid_runs_as_itself(task, owner, name, patch, monkeypatch):
    monkeypatch.setattr(owner, name, patch, raising=False)
    env = rewardlab.make(task)
    assert not env.compiled and f"{owner.__name__}.{name} has been replaced" in env.path


def test_stepping_side_by_side_finds_what_no_inspection_does(monkeypatch):
    monkeypatch.setattr(families, "patched_method", lambda *arguments: None)
    far_ball = room(lambda env: env.grid.set(2, 6, Ball()))
    assert rewardlab.make(far_ball).compiled
    monkeypatch.setattr(Ball, "can_overlap", lambda self: True, raising=False)
    assert "its steps differ" in rewardlab.make(far_ball).path


def test_a_change_that_no_inspection_finds_stops_the_run(monkeypatch):
    env = rewardlab.make(lava_if(lambda env: "REWARDLAB_TEST_LAVA" in os.environ))
    assert env.compiled
    monkeypatch.setenv("REWARDLAB_TEST_LAVA", "1")
    with pytest.raises(rewardlab.InputError, match="compiled = false"):
        for _ in range(40):
            env.reset()


def test_a_worker_never_trains_on_a_task_that_lacks_the_scripts_patch(monkeypatch, tmp_path):
    monkeypatch.setattr(MiniGridEnv, "_reward", lambda self: 10.0)
    study = {"task": "MiniGrid-Empty-5x5-v0", "seeds": 1, "steps": 1, "designs": {"a": "native"}}
    (cause,) = rewardlab.run(study, out=tmp_path, progress=False).unfinished.values()
    assert "is different in a worker process" in cause


@pytest.mark.parametrize("index", [6, 8])
def test_a_colour_that_minigrid_lacks_is_seen_as_it_is(index, monkeypatch):
    monkeypatch.setitem(constants.COLOR_TO_IDX, "pink", index)
    kind = put(lambda: Ball("pink"))
    assert_same_episodes(rewardlab.make(kind), kind())


def test_the_agent_reads_a_mission_that_varies(faults):
    with using(Sources()):
        task = load_task("grids.py:Told", {})
        assert len({task.episode(None, seed).packed().tobytes() for seed in range(9)}) == 2


def test_a_mission_that_names_the_only_box_needs_no_reading():
    class Mine(UnlockPickupEnv):
        pass

    assert rewardlab.make(Mine).compiled


class Biased(FrozenLakeEnv):
    def step(self, action):
        return super().step(action if self.np_random.random() < 0.9 else (action + 1) % 4)


class NewMap(FrozenLakeEnv):
    def reset(self, **arguments):
        super().__init__(desc=generate_random_map(4))
        return super().reset(**arguments)


class Dry(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["SF", "HG"], is_slippery=False)


@pytest.mark.parametrize(
    ("task", "verdict", "possible"),
    [
        ("lakes.py:SignSlip", "misaligned", pytest.approx(0.913220)),
        ("lakes.py:OwnStart", "unsolvable", 0),
        (NewMap, "undecided", None),
        (lambda: FrozenLakeEnv(map_name=None), "undecided", None),
    ],
)
def test_an_inherited_p_is_never_trusted(task, verdict, possible, faults):
    audit = rewardlab.audit(
        task, "native", intent="success", max_steps=200, gamma=1, method="exact"
    )
    assert (audit.verdict, audit.intent.possible) == (verdict, possible)


def test_a_step_with_other_odds_than_p_has_its_own_optimum():
    options = {"intent": "success", "max_steps": 100, "gamma": 1}
    assert 0.2 < rewardlab.audit(Biased, "native", **options).value < 0.7  # P would give 0.744


def test_a_subclass_that_only_draws_a_lake_is_audited():
    assert rewardlab.audit(Dry, "native", intent="obs == 3", max_steps=9).verdict == "aligned"


def test_a_patched_lake_is_audited_as_it_is(monkeypatch):
    monkeypatch.setattr(FrozenLakeEnv, "step", lambda self, action: (0, 0, False, False, {}))
    assert rewardlab.audit("FrozenLake-v1", "native", intent="native").verdict == "unsolvable"


def test_a_limit_inside_a_function_is_the_audits_limit(faults):
    audit = rewardlab.audit("lakes.py:hurried", "native", intent="native", max_steps=100)
    assert (audit.verdict, audit.coverage.max_steps) == ("unsolvable", 3)


@pytest.mark.parametrize(("max_steps", "length"), [(1000, 200), (None, 200), (50, 50)])
def test_there_is_one_limit(max_steps, length):
    env = rewardlab.make(lambda: gymnasium.make("MountainCar-v0"), max_steps=max_steps)
    env.reset(seed=0)
    while not (step := env.step(1))[3]:
        pass
    assert step[-1]["t"] == step[-1]["max_steps"] == env.max_steps == length
    assert ("ends episodes before max_steps" in env.path) == (max_steps == 1000)


def test_a_time_limit_around_minigrid_leaves_its_reward_alone():
    def limited():
        return gymnasium.make("MiniGrid-Empty-5x5-v0", max_episode_steps=30)

    assert_same_episodes(rewardlab.make(limited), limited())
