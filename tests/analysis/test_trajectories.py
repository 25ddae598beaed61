"""A witness and its findings need only trajectories, here of a task that has no model."""

import numpy as np
import pytest

from rewardlab.analysis.explain.findings import Contrast, findings_of
from rewardlab.analysis.explain.witness import Trajectory, witness_of
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.facts import batch_of
from rewardlab.tasks.loading import load_task

TASK = load_task("Room-2a", {"max_steps": 400})
INTENT = parse_formula("success", TASK, {})


def played(headings):
    episode, steps, places = TASK.episode(np.random.default_rng(0), 0), [], {}
    states = []
    while not (steps and steps[-1].ended):
        states.append(places.setdefault(episode.observation()[:2].tobytes(), len(places)))
        steps.append(episode.step(headings[len(steps) % len(headings)]))
    actions = np.resize(headings, len(steps))
    return Trajectory(TASK, batch_of(TASK.facts, steps), actions, np.array(states))


def heading(degrees):
    return TASK.action_names.index(f"{degrees}°")


def test_a_farmed_loop_is_found_without_a_solver():
    reward = RewardSpec(parse_formula("success + 0.1 * moved + potential(x)", TASK, {}), 0.99)
    pacing, crossing = played([heading(0), heading(180)]), played([heading(0), heading(90)])
    found = findings_of(Contrast(pacing, crossing, reward, INTENT, "the best-paid policy"))
    assert found == {"loop": "the best-paid policy farms the loop [0°, 180°] for 0.2 a lap"}
    bad, good = (witness_of(each, reward, INTENT) for each in (pacing, crossing))
    assert (bad.ending, bad.intent, good.ending, good.intent) == ("timeout", 0, "success", 1)
    assert bad.terms[1].discounted == pytest.approx(0.1 * (1 - 0.99**400) / 0.01)
