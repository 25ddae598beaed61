"""Settings that reach an environment from a script or from the shell."""

import importlib
import sys

import rewardlab

SETTINGS = "PRIZE = 1\nEXTRAS = {'tip': 0}\n"
STALL = """
import os
import gymnasium
import stall_settings
from stall_settings import EXTRAS

class Stall(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    bonus = 0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        pay = stall_settings.PRIZE + EXTRAS["tip"] + self.bonus + float(os.getenv("GIFT", 0))
        return 0, pay, True, False, {}
"""
STUDY = {
    "designs": {"a": "native"},
    "max_steps": 2,
    "steps": 32,
    "learner": {"num_envs": 2, "num_steps": 16},
    "evaluations": {"count": 1, "episodes": 2},
}


def intent_on(task):
    results = rewardlab.run(STUDY | {"task": task}, seeds=1, out="out", progress=False)
    return results.outcomes[0].median("intent")


def test_workers_see_what_a_script_has_set(write, monkeypatch):
    write("stall_settings.py", SETTINGS)
    write("stall.py", STALL)
    monkeypatch.syspath_prepend(".")
    stall = importlib.import_module("stall")
    try:
        stall.stall_settings.PRIZE, stall.EXTRAS["tip"], stall.Stall.bonus = 5, 20, 300
        assert intent_on(stall.Stall) == 325
    finally:
        del sys.modules["stall"], sys.modules["stall_settings"]


def test_a_changed_environment_variable_trains_anew(write, monkeypatch):
    write("stall_settings.py", SETTINGS)
    write("stall.py", STALL)
    assert intent_on("stall.py:Stall") == 1
    monkeypatch.setenv("GIFT", "4")
    assert intent_on("stall.py:Stall") == 5
