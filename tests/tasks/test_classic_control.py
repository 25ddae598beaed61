"""The compiled twins take Gymnasium's own steps."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from rewardlab.core.usercode import Sources, using
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.policy import Decisions, Policy


class Swinging(Policy):
    """Mostly pushes the way that the last number points, which reaches the goals and the walls."""

    def __init__(self, layout):
        self.layout = layout

    def __call__(self, observations, states):
        ahead = observations.view(np.float32)[:, self.layout.num_numbers - 1, None] > 0
        if self.layout.continuous:
            return Decisions(np.hstack([np.where(ahead, 0.9, -0.9), np.full(ahead.shape, -1.0)]))
        ends = np.eye(self.layout.num_actions)[np.where(ahead[:, 0], -1, 0)]
        return Decisions(0.9 * ends + 0.1 / self.layout.num_actions)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v0", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 7.5}),
        ("MountainCar-v0", {"goal_velocity": 0.01}),
        ("MountainCarContinuous-v0", {}),
        ("Acrobot-v1", {}),
    ],
)
def test_a_twin_gives_the_episodes_of_the_real_environment(name, options):
    twin, real = (load_task(name, options | {"compiled": each}) for each in (True, False))
    assert "twin" in twin.path and "twin" not in real.path
    ours, theirs = (
        task.environments(np.random.default_rng(1), 4, 450, FRESH_LEVELS)
        .rollout(Swinging(task.layout))
        .batch
        for task in (twin, real)
    )
    assert (ours.terminated == theirs.terminated).all() and ours.ended.sum() >= 4
    assert ours.terminated.any() != (name == "Pendulum-v1")
    for fact in real.facts:
        np.testing.assert_allclose(ours.facts[fact], theirs.facts[fact], 1e-6, 1e-6, err_msg=fact)
    if name.startswith(("Mountain", "Acrobot")):
        assert (ours.facts["success"] == ours.terminated).all()


def test_only_gymnasiums_own_unchanged_class_has_a_twin(monkeypatch):
    class Windy(CartPoleEnv):
        pass

    def heavier():
        env = gymnasium.make("CartPole-v1")
        env.unwrapped.gravity = 20
        return env

    with using(Sources(objects={"python:a": Windy, "python:b": heavier})):
        assert all("twin" not in load_task(f"python:{n}", {"max_steps": 9}).path for n in "ab")
    with monkeypatch.context() as patch:
        step = CartPoleEnv.step
        patch.setattr(CartPoleEnv, "step", lambda env, action: step(env, action))
        assert "twin" not in load_task("CartPole-v1", {}).path
    monkeypatch.setattr("gymnasium.envs.classic_control.AcrobotEnv.book_or_nips", "nips")
    assert "twin" not in load_task("Acrobot-v1", {}).path
