"""Rewards written in Python, and a design taken to another trainer."""

import json

import gymnasium
import numpy as np
import pytest
from minigrid.wrappers import ImgObsWrapper
from oracles.players import errand_runner, meddler, winner

import rewardlab
from rewardlab.core.fingerprints import fingerprint
from rewardlab.core.usercode import Sources, using
from rewardlab.learn.episodes import EpisodeStats, Problem
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

LAVA = "MiniGrid-DistShift1-v0"
REWARDS = """
import collections
import numpy as np

visits = collections.Counter()

def hurried(success, c=0.5):
    print("debugging")
    return success - c

def approach(success, distance, prev_distance):
    distance -= prev_distance
    return success + 0.1 * (distance < 0)

def centred(success):
    return success - success.mean()

def delayed(success):
    return np.roll(success, 1)

def counted(success, x, y):
    visits.update(zip(x, y))
    return success + [visits[place] ** -0.5 for place in zip(x, y)]

def noisy(success):
    return success + np.random.default_rng().normal(0, 1e-6, success.shape)

def broken(success):
    return success[10**9]

def forgetful(success):
    success + 1

def misspelt(sucess):
    return sucess
"""


@pytest.fixture
def rewards(write):
    write("rewards.py", REWARDS)


def test_a_function_is_audited_like_its_formula(rewards, command):
    arguments = ("--scan", "c=0:1", "--compare", "success - c", "--json", "--no-outlook")
    audit = json.loads(command("audit", LAVA, "rewards.py:hurried", *arguments)[1])
    assert audit["aligned_ranges"]["c"] == [[0, pytest.approx(0.08641, rel=1e-4)]]
    assert audit["comparison"]["equivalent"] and audit["repairs"][-1]["parameters"] == {"c": 0.04}
    assert rewardlab.audit(LAVA, "rewards.py:hurried").value == pytest.approx(-0.5 * 1.99)
    formula = "success + 0.1 * (distance < prev(distance))"
    assert (
        rewardlab.audit(LAVA, "rewards.py:approach").value == rewardlab.audit(LAVA, formula).value
    )
    timed = rewardlab.audit(LAVA, lambda success, t: success / t, intent=lambda success: success)
    assert (timed.verdict, timed.coverage.time_limit) == ("aligned", "deadline")
    assert str(timed).startswith("aligned: ")


@pytest.mark.parametrize("name", ["centred", "delayed", "counted", "noisy"])
def test_a_function_that_reads_more_than_one_step_is_undecided(name, rewards):
    for settings in (
        {"reward": f"rewards.py:{name}"},
        {"reward": "1", "intent": f"rewards.py:{name}"},
    ):
        audit = rewardlab.audit(LAVA, **settings)
        assert audit.verdict == "undecided" and "shuffled or split" in audit.message


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("rewards.py:broken", "rewards.py, line 29, in broken: IndexError"),
        ("rewards.py:forgetful", "must return a number for each step, not None"),
        ("rewards.py:misspelt", "rewards.py:misspelt: unknown fact or parameter 'sucess'"),
        ("rewards.py:huried", "did you mean 'hurried'"),
        ("absent.py:hurried", "absent.py: cannot be read"),
        ("torn.py:f", "torn.py, line 1: SyntaxError"),
    ],
)
def test_a_faulty_function_gets_one_line(reference, words, rewards, write, command):
    write("torn.py", "def f(:")
    status, _, error = command("audit", LAVA, reference)
    assert (status, error.count("\n")) == (2, 1) and words in error


def test_a_function_trains_as_its_formula_does_and_an_edit_is_never_mixed_in(write, command):
    write("lab/rewards.py", REWARDS)
    study = f'task = "{LAVA}"\nseeds = 1\nsteps = 16384\nparameters.c = 0.01\n[designs]\n'
    write("lab/study.toml", study + 'python = "rewards.py:hurried"\nformula = "success - c"')
    python, formula = json.loads(command("run", "lab/study.toml", "--json")[1])["results"]
    assert python["seeds"] == formula["seeds"] and python["audit"]["verdict"] == "aligned"
    write("lab/rewards.py", REWARDS.replace("success - c", "success - 2 * c"))
    _, out, error = command("run", "lab/study.toml", "--json")
    assert "the reward's code of 'python' changed" in error and "1 is already stored" in error
    assert json.loads(out)["results"][0]["seeds"] != python["seeds"]


GRID = "native + 0.1 * once(picked_up) + potential(carrying - distance) - bumped * t / max_steps"


@pytest.mark.parametrize("time_limit", ["bootstrap", "deadline"])
@pytest.mark.parametrize(
    ("name", "formula", "make"),
    [
        (
            "MiniGrid-DoorKey-5x5-v0",
            GRID,
            lambda name: ImgObsWrapper(gymnasium.make(name, max_steps=40)),
        ),
        ("MiniGrid-DoorKey-5x5-v0", GRID, lambda name: rewardlab.make(name, max_steps=40)),
        (
            "CartPole-v1",
            "native + potential(-abs(obs_2)) + once(obs_0 > 0.02) - timeout",
            lambda name: gymnasium.make(name, max_episode_steps=40),
        ),
    ],
)
def test_the_wrapper_pays_what_the_learner_received(name, formula, make, time_limit):
    task = load_task(name, {"max_steps": 40})
    reward = parse_formula(formula, task, {})
    stats = EpisodeStats(Problem(task, reward, reward), 1)
    environments = task.environments(np.random.default_rng(0), 1, 70, LevelSeeds(3, 1))
    env = rewardlab.Reward(make(name), formula, gamma=0.9, time_limit=time_limit)
    env.reset(seed=3)
    endings = 0
    for _ in range(8):
        rollout = environments.rollout(task.random_policy)
        received, _ = stats.add(rollout.batch, RewardContext(0.9, time_limit))
        for action, expected in zip(rollout.actions[0], received[0], strict=True):
            _, paid, terminated, truncated, _ = env.step(action)
            assert paid == expected
            if terminated or truncated:
                env.reset(seed=3)
                endings += 1
    assert endings > 10


@pytest.mark.parametrize(
    "family",
    [
        "Unlock-v0",
        "KeyCorridorS3R2-v0",
        "LavaGapS5-v0",
        "PutNear-6x6-N2-v1",
        "Fetch-5x5-N2-v0",
        "MemoryS7-v0",
        "RedBlueDoors-6x6-v0",
        "GoToDoor-5x5-v0",
    ],
)
def test_the_wrapper_reads_the_twins_facts_off_the_real_minigrid(family):
    twin = rewardlab.make(f"MiniGrid-{family}")
    facts = [fact for fact in twin.task.facts if fact not in ("to_subgoal", "to_finish")]
    formula = " + ".join(f"{1.7**power} * {fact}" for power, fact in enumerate(facts))
    twin = rewardlab.make(f"MiniGrid-{family}", formula)
    real = rewardlab.Reward(gymnasium.make(f"MiniGrid-{family}"), formula)
    for seed, player in enumerate([winner, meddler, errand_runner, errand_runner] * 3):
        twin.reset(seed=seed)
        real.reset(seed=seed)
        for action in player(real.unwrapped, np.random.default_rng(seed)):
            outcome = real.step(action)[1:4]
            assert twin.step(action)[1:4] == outcome
            if any(outcome[1:]):
                break


def test_the_wrapper_looks_for_other_names_in_info():
    def played(formula, **settings):
        env = rewardlab.Reward(
            gymnasium.make("FrozenLake-v1", max_episode_steps=1), formula, **settings
        )
        env.reset(seed=0)
        return env.step(0)[1]

    assert played("prob") == pytest.approx(1 / 3) and played("rare + 1", facts=["rare"]) == 1
    assert played(lambda prev_prob, k: k * prev_prob, parameters={"k": 4}) == 4
    with pytest.raises(rewardlab.InputError, match="did you mean 'prob'"):
        played("porb")
    assert played("1 + prev(rare)", facts=["rare"]) == 1


@pytest.mark.parametrize(
    "edit",
    [
        ("WEIGHTS = [1", "WEIGHTS = [2"),
        ("SCALE = 3", "SCALE = 4"),
        ("k=5", "k=6"),
        ("sum(", "max("),
    ],
)
def test_any_edit_that_a_notebooks_function_can_see_changes_its_hash(edit):
    cell = (
        "from functools import partial\nWEIGHTS = [1]\nSCALE = 3\n"
        "def helper():\n    return sum(SCALE * each for each in WEIGHTS)\n"
        "reward = partial(lambda success, k: success * k * helper(), k=5)"
    )

    def digest(text):
        namespace = {"__name__": "notebook"}
        exec(text, namespace)
        with using(Sources(objects={"python:reward": namespace["reward"]})):
            return fingerprint("python:reward")

    assert digest(cell) == digest("\n" + cell) != digest(cell.replace(*edit))
