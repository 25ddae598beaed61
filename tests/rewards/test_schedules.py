"""Weights that change over training, in the learner and in the audit."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewardlab
from rewardlab.core.errors import InputError
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.freezing import PROGRESS, at_end, at_progress, at_start, over_training
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task

# Finishing pays 1 at once. Staying for ever pays w / (1 - gamma), so it wins from w = 0.1 up.
FARM = "state,action,next_state,done,success,crop\ns,finish,,1,1,0\ns,farm,s,0,0,1\n"
TASK = load_task("t.csv", {"max_steps": 20}, FARM)
BATCH = (
    TASK.environments(np.random.default_rng(0), 1, 1, FRESH_LEVELS)
    .rollout(TASK.random_policy)
    .batch
)


def value(text, progress, success=0.0, **parameters):
    formula = parse_formula(text, TASK, parameters)
    return formula(
        BATCH, RewardContext(0.9, "bootstrap", progress, success), formula.initial_state(1)
    )[0].item()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("linear(1, -1)", [1, 0.5, 0, -1]),
        ("LINEAR(w, 0, 0.5)", [8, 4, 0, 0]),
        ("exponential(16, 1)", [16, 8, 4, 1]),
        ("exponential(-2 * w, -1, 1 / 2)", [-16, -4, -1, -1]),
        ("steps(3, 0.25, 2, 0.75, 1)", [3, 2, 2, 1]),
        ("2 ** -linear(0, 4)", [1, 0.5, 0.25, 0.0625]),
    ],
)
def test_values_worked_by_hand(text, expected):
    assert [value(text, progress, w=8) for progress in (0, 0.25, 0.5, 1)] == pytest.approx(expected)


def test_a_switch_on_success_ignores_the_time():
    assert [value("on_success(5, 7, 0.8)", 1, rate) for rate in (0, 0.79, 0.8, 1)] == [5, 5, 7, 7]


@given(st.floats(0, 1), st.floats(0, 1))
def test_the_audit_reads_a_schedule_as_the_learner_does(progress, success):
    text = (
        "linear(w, -1, 0.8) - exponential(w + 1, 2) * steps(1, 0.3, -w) ** on_success(1, 2, w / 6)"
    )
    formula = parse_formula(text, TASK, {"w": 3})
    for frozen, moment in (
        (over_training(formula, success).with_parameter(PROGRESS, progress), (progress, success)),
        (at_progress(formula, progress, success), (progress, success)),
        (at_start(formula), (0, 0)),
        (at_end(formula, success), (1, success)),
    ):
        found = value(frozen.text, math.nan, math.nan, **frozen.parameters)
        assert found == pytest.approx(value(text, *moment, w=3))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("linear(1)", "write linear() as"),
        ("linear(1, 0, 50000)", "shares of training"),
        ("linear(crop, 0)", "numbers and parameters, not 'crop'"),
        ("linear(linear(1, 0), 0)", "numbers and parameters"),
        ("linear(1, 1 / 0)", "not finite"),
        ("linear(1, 0, until=0.5)", "by position"),
        ("exponential(1, 0)", "use linear()"),
        ("steps(1, 0.5, 2, 0.4, 3)", "rising"),
        ("steps(1, 0.5)", "write steps() as"),
        ("on_success(1, 0, 90)", "a success rate"),
        ("_progress", "unknown fact"),
    ],
)
def test_a_bad_schedule_is_named(text, words):
    with pytest.raises(InputError) as error:
        parse_formula(text, TASK, {})
    assert words in str(error.value)


@pytest.fixture
def audit(write):
    table = write("farm.csv", FARM)
    return lambda reward, **options: rewardlab.audit(
        table, reward, **{"intent": "success", "max_steps": 20, "gamma": 0.9} | options
    )


@pytest.mark.parametrize(
    ("weight", "onset"),
    [
        ("linear(0.4, 0)", 0.75),
        ("linear(0.4, 0, 0.5)", 0.375),
        ("exponential(0.4, 0.025)", 0.5),
        ("steps(0.4, 0.2, 0.3, 0.6, 0)", 0.6),
    ],
)
def test_the_audit_finds_when_a_fading_bonus_stops_paying(audit, weight, onset):
    found = audit(f"success + {weight} * crop")
    assert (found.verdict, found.course.start.verdict, found.value) == ("aligned", "misaligned", 1)
    assert found.course.timeline.aligned == [pytest.approx((onset, 1), abs=1e-6)]
    assert f"from {onset:.0%} of training" in found.message


def test_the_end_decides_the_verdict(audit):
    found = audit("success + linear(0, 0.4) * crop")
    assert (found.verdict, found.course.start.verdict) == ("misaligned", "aligned")
    assert found.course.timeline.aligned == [pytest.approx((0, 0.25), abs=1e-6)]
    assert found.findings and found.repairs


def test_a_misaligned_middle_is_told(audit):
    found = audit("success + steps(0, 0.3, 1, 0.6, 0) * crop")
    assert found.course.timeline.aligned == [
        pytest.approx(each, abs=1e-6) for each in ((0, 0.3), (0.6, 1))
    ]
    assert "from 60% of training" in found.message


def test_an_end_that_training_never_reaches_is_not_aligned(audit):
    assert audit("success + linear(1000, 0) * crop").verdict == "misaligned"
    assert audit("success + steps(1, 1, 0) * crop").verdict == "misaligned"


def test_a_switch_that_the_start_prevents_is_not_aligned(audit):
    stuck = audit("success + on_success(0.4, 0, 0.5) * crop")
    assert stuck.verdict == "misaligned" and "success may stay below 50%" in stuck.notes[0]
    assert audit("success + on_success(1, 0, 0.5) * counts()").verdict == "undecided"
    assert audit("success + on_success(0.05, 0, 0.5) * crop").verdict == "aligned"
    assert audit("success + on_success(0.05, 0.4, 0.5) * crop").verdict == "misaligned"


def test_a_weight_inside_a_schedule_can_be_scanned(audit):
    found = audit("success + linear(0.4, w) * crop", scan={"w": (0, 0.3)})
    assert found.aligned_ranges["w"] == [pytest.approx((0, 0.1), abs=1e-6)]


def test_only_a_reward_in_training_may_change(audit):
    for options in ({"intent": "linear(1, 0)"}, {"compare": "counts()"}):
        with pytest.raises(InputError, match="is not allowed here"):
            audit("success", **options)
    with pytest.raises(InputError, match="own trainer"):
        rewardlab.make("EnergyBoxes", "linear(1, 0)")
    study = {"task": "EnergyBoxes", "designs": {"a": "ate"}}
    with pytest.raises(InputError, match="must stay the same"):
        rewardlab.run(study | {"intent": "rnd()"})
    with pytest.raises(InputError, match="a task with a goal"):
        rewardlab.run(study | {"designs": {"a": "on_success(1, 0, 0.5)"}})


def trained(reward, updates):
    problem = Problem(TASK, *(parse_formula(text, TASK, {}) for text in (reward, "success")))
    settings = PPOConfig(num_envs=8, num_steps=32, total_timesteps=256 * updates, gamma=0.9)
    return train(Trainer(problem, settings, EvaluationConfig(count=updates), 1))


def test_training_pays_the_weight_of_its_moment():
    term_returns = trained("linear(4, 0) * terminated - crop", 4).term_returns
    assert [each["linear(4, 0) * terminated"] for each in term_returns.values()] == [4, 3, 2, 1]


def test_a_switch_waits_for_success_and_then_stays():
    # Before the switch it learns to finish, and afterwards to stop doing so.
    training = trained("on_success(1, -1, 0.9) * success", 60)
    scores = list(training.evaluations.values())
    assert scores[0].return_ == 1 and scores[-1].success < 0.5
    assert all(score.return_ == -score.success for score in scores[2:])
    assert trained("on_success(-1, 1, 0.9) * success", 1).evaluations[256].return_ < 0


def test_a_product_of_bonuses_that_has_faded_is_aligned():
    reward = "success + linear(0.1, 0, 0.5) * counts() * (episode_counts() == 1)"
    assert rewardlab.audit("MiniGrid-Empty-5x5-v0", reward, outlook=False).verdict == "aligned"
