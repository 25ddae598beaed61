"""A policy's state follows each episode, in every simulator and in play."""

import numpy as np
import pytest

from rewardlab.core.saved_state import from_bytes, to_bytes
from rewardlab.learn.episodes import Problem
from rewardlab.learn.policy import Greedy
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.study.results.behaviour import play_steps
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.policy import Decisions, Policy

TASKS = [
    ("MiniGrid-Empty-Random-6x6-v0", {}),
    ("MiniGrid-Empty-5x5-v0", {"compiled": False}),
    ("cobra", {}),
    ("Room-2a", {}),
]


class Counting(Policy):
    """Takes the action 1 on every third step of an episode, whatever it sees."""

    state_size = 1

    def __init__(self, task):
        self.choices = np.eye(task.layout.num_actions)

    def __call__(self, observations, states):
        actions = (states[:, 0] % 3 == 2).astype(int)
        return Decisions(self.choices[actions], values=states[:, 0], states=states + 1)


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_the_state_restarts_with_each_episode_and_survives_rollouts_and_checkpoints(name, options):
    task = load_task(name, options | {"max_steps": 7})
    saved = None
    for _ in range(3):
        environments = task.environments(np.random.default_rng(0), 3, 5, FRESH_LEVELS)
        if saved:
            environments.restore(from_bytes(saved))
        for _ in range(2):
            rollout = environments.rollout(Counting(task))
            times = rollout.batch.facts["t"]
            assert np.array_equal(rollout.actions, times % 3 == 0)
            assert np.array_equal(rollout.values[rollout.seen], times - 1)
            assert np.array_equal(rollout.values[rollout.reached], times)
            assert rollout.observations.shape[1] == task.layout.num_bytes
        saved = to_bytes(environments.state())


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_a_greedy_policy_keeps_its_state_in_play(name, options):
    task = load_task(name, options | {"max_steps": 7})
    formula, policy = parse_formula("action", task, {}), Greedy(task.layout, Counting(task))
    steps = play_steps(
        Problem(task, formula, formula), RewardContext(1, "deadline"), policy, 0, 9, False
    )
    assert [each.reward for each in steps][1:] == [0, 0, 1, 0, 0, 1, 0]
