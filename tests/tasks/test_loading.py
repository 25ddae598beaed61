"""Environments load as people write them, or are refused with the cause."""

import json
import os

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium import spaces

import rewardlab
from rewardlab.core.usercode import Sources, using
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task


@pytest.mark.parametrize("name", ["hall/env.py:Hall", "hall.env:Hall"])
def test_a_class_in_a_package_loads_with_its_own_limit(name, environments):
    study = {"task": name, "seeds": 1, "steps": 9000, "designs": {"a": "native"}}
    results = rewardlab.run(study, progress=False)
    assert results.outcomes[0].median("intent") > 0.9 and "after 20 steps" in results.paths[name]
    assert rewardlab.make(name).max_steps == 20


def test_a_misspelt_class_of_a_module_is_named(environments):
    with pytest.raises(rewardlab.InputError, match="did you mean 'Hall'"):
        rewardlab.make("hall.env:Hal")


class Plain(gymnasium.Env):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(3), {}

    def step(self, action):
        self.time += 1
        return np.zeros(3), 0.0, False, False, {}


class Falls(Plain):
    def step(self, action):
        *same, _, _, info = super().step(action)
        return *same, self.np_random.random() < 0.2, self.time >= 300, info


def test_a_limit_is_found_although_random_play_never_lasts_so_long():
    assert rewardlab.make(Falls).max_steps == 300


class FourValues(Plain):
    def step(self, action):
        return np.zeros(3), 0.0, False, {}


class NoInfo(Plain):
    def reset(self, *, seed=None, options=None):
        return np.zeros(3)


@pytest.mark.parametrize("task", ["coin.py:Coin", FourValues, NoInfo])
def test_the_old_interface_is_named_with_the_changes_that_it_needs(task, environments):
    with pytest.raises(rewardlab.InputError, match=r"before 0\.26.*seed=None.*truncated, info\)$"):
        rewardlab.make(task)


def test_an_instance_is_refused_with_the_remedy():
    with pytest.raises(rewardlab.InputError, match="a class or a function"):
        rewardlab.run({"task": Plain(), "designs": {"a": "native"}})


def test_copies_that_differ_are_named_and_the_learner_is_not_blamed(environments, write, command):
    write("s.toml", 'task = "doors.py:Doors"\nseeds = 2\nsteps = 9000\ndesigns.a = "success"')
    status, out, error = command("run", "s.toml", "--json")
    (result,) = json.loads(out)["results"]
    assert status == 0 and "copies of the environment differ under one seed" in error
    assert result["diagnosis"]["fault"] == "environment"
    assert "differ under one seed" in command("report", "results/s")[1].replace("\n", " ")


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda env: env.np_random.random(), None),
        (lambda env: np.random.random(), "global generator"),  # noqa: NPY002
        (lambda env: np.random.default_rng().random(), "different episodes"),
    ],
)
def test_each_source_of_chance_gets_its_own_caution(draw, words):
    class Noisy(Plain):
        def step(self, action):
            return np.full(3, draw(self)), 0.0, False, False, {}

    with using(Sources(objects={"python:own": Noisy})):
        caution = load_task("python:own", {"max_steps": 9}).caution()
    assert words in caution.message and not caution.copies_differ if words else caution is None


@pytest.mark.parametrize("when", [7, 1500])
def test_an_observation_that_is_not_finite_names_its_step_and_entry(when):
    class Blows(Plain):
        observation_space = spaces.Dict(pose=Plain.observation_space, mode=spaces.Discrete(2))

        def reset(self, **arguments):
            return {"pose": super().reset(**arguments)[0], "mode": 0}, {}

        def step(self, action):
            pose, *rest = super().step(action)
            pose[2] = np.nan if self.time == when else 0
            return {"pose": pose, "mode": 1}, *rest

    words = (
        rf"observation\['pose'\]\[2\] is not finite after step {when:,} of an episode: it is nan"
    )
    with using(Sources(objects={"python:own": Blows})), pytest.raises(ValueError, match=words):
        task = load_task("python:own", {"max_steps": 2000})
        task.environments(np.random.default_rng(0), 2, 2000, FRESH_LEVELS).rollout(
            task.random_policy
        )


def test_observations_are_packed_as_gymnasium_flattens_them():
    space = spaces.Dict(
        a=spaces.MultiDiscrete([2, 3], start=[1, -1]),
        b=spaces.Tuple((spaces.Discrete(3, start=4), spaces.MultiBinary(2))),
        c=spaces.Box(-5, 5, (2, 2)),
        seed=0,
    )

    class Nested(Plain):
        observation_space = space

        def reset(self, **arguments):
            return space.sample(), {}

        def step(self, action):
            return space.sample(), 0.0, False, False, {}

    task = rewardlab.make(Nested, max_steps=5).task
    for seed in range(9):
        episode = task.episode(None, seed)
        numbers = episode.packed().view(np.float32)[: task.layout.num_numbers]
        assert (numbers == spaces.flatten(space, episode.observation())).all()


def test_gymnasiums_goal_tasks_have_a_success():
    to_the_goal = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    for policy, wins in ((to_the_goal.get, 1), (lambda state: 1, 0)):
        played = rewardlab.evaluate(
            "FrozenLake-v1", policy, reward="failure", is_slippery=False, num_episodes=2
        )
        assert (played["success"], played["return"]) == (wins, 1 - wins)
    swinging = rewardlab.evaluate("MountainCar-v0", lambda o: 2 * (o[1] > 0), num_episodes=3)
    assert swinging["success"] == 1
    assert rewardlab.audit("Taxi-v4", "native", intent="success").intent.possible == pytest.approx(
        1
    )


def test_a_landing_is_a_success_and_a_crash_is_not():
    pytest.importorskip("Box2D")
    from gymnasium.envs.box2d.lunar_lander import heuristic

    env = gymnasium.make("LunarLander-v3")
    for policy in (lambda observation: heuristic(env, observation), lambda observation: 0):
        agrees = "success != (native == 100)"
        played = rewardlab.evaluate("LunarLander-v3", policy, reward=agrees, num_episodes=4)
        assert played["return"] == 0 and (played["success"] > 0.5) == (played["intent"] > 100)


def test_drawing_with_no_screen_is_silent_and_leaves_the_driver_unset(monkeypatch, capfd):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    pygame.display.quit()  # or SDL would keep the driver of an earlier test
    task = load_task("FrozenLake-v1", {})
    assert task.episode(np.random.default_rng(0), 0).picture().any()
    task.close()
    assert "XDG_RUNTIME_DIR" not in capfd.readouterr().err and "SDL_VIDEODRIVER" not in os.environ
