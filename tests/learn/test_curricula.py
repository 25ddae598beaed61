"""Curricula, and the accounts of what each term paid."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewardlab
from rewardlab.api.run import prepare
from rewardlab.core.errors import InputError
from rewardlab.learn.curriculum import Pace
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.trainer import Trainer
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.loading import load_task

DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"


def marked(number, chance):
    """`mark` says which task a step was on. Whatever the agent does, it wins with that chance."""
    rows = f"s,go,,1,{chance},1,{number}\ns,go,,1,{1 - chance},0,{number}\n"
    text = "state,action,next_state,done,probability,success,mark\n" + rows
    return load_task("t.csv", {"max_steps": 5}, text)


def trained(chances, network="sparse", **pace):
    *stages, task = (marked(*each) for each in enumerate(chances))
    formulas = (parse_formula(text, task, {}) for text in ("mark + success", "mark"))
    settings = PPOConfig(num_envs=10, num_steps=20, total_timesteps=1200, network=network)

    problem = Problem(task, *formulas, stages, Pace(**pace))
    trainer = Trainer(problem, settings, EvaluationConfig(count=6), 1)
    marks = [trainer.last_batch.facts["mark"][:, 0].tolist() for _ in trainer.experiences()]
    return trainer.history, marks


@pytest.mark.parametrize("network", ["sparse", "dissertation"])
def test_stages_end_at_their_steps_and_are_replayed(network):
    training, marks = trained([1, 1, 0], network, advance_steps=[400, 500], replay=0.3)
    assert training.stage_starts == [0, 400, 600]
    assert marks == [[0] * 10] * 2 + [[1] * 7 + [0] * 3] + [[2] * 7 + [1, 1, 0]] * 3


def test_every_figure_is_of_the_own_task_and_every_step_counts():
    training, _ = trained([1, 0], advance_steps=[400])
    assert list(training.curve) == list(range(200, 1400, 200))
    assert [(score.episodes, score.success) for score in training.curve.values()] == [
        (0, None)
    ] * 2 + [(160, 0)] * 4
    assert {(score.intent, score.success) for score in training.evaluations.values()} == {(1, 0)}
    assert list(training.term_returns.values()) == [{}] * 2 + [{"mark": 1, "success": 0}] * 4


def test_a_stage_ends_on_success_and_only_then():
    assert trained([1, 0.5, 1], advance_success=0.9)[0].stage_starts == [0, 200]
    assert trained([1, 0.5, 1], advance_success=0.3)[0].stage_starts == [0, 200, 400]


@given(st.floats(0, 0.9), st.integers(0, 20), st.integers(2, 64))
def test_shares_use_every_environment_and_favour_the_latest(replay, stage, num_envs):
    own, *earlier = Pace(replay=replay).shares(stage, num_envs)
    assert own >= 1 and own + sum(earlier) == num_envs and len(earlier) == stage
    assert earlier == sorted(earlier, reverse=True)
    assert not stage or (
        abs(sum(earlier) - replay * num_envs) <= 1 and any(earlier) == (replay > 0)
    )


def study(task=DOOR_KEY, **design):
    return {"task": task, "steps": 100_000, "designs": {"a": {"reward": "success", **design}}}


def test_a_stage_inherits_the_own_tasks_options_and_that_task_comes_last():
    task = {"id": DOOR_KEY, "agent_view_size": 5}
    short, spelt = (
        prepare(study(task, curriculum=stages), [1])[0].runs[0]
        for stages in ([{"size": 5}], [{"size": 5} | task, task])
    )
    assert short == spelt
    assert [(each.id, each.options["max_steps"]) for each in short.tasks] == [
        (DOOR_KEY, 250),
        (DOOR_KEY, 640),
    ]


@pytest.mark.parametrize(
    ("design", "words"),
    [
        ({"curriculum": ["MiniGrid-Dynamic-Obstacles-5x5-v0"]}, "stage 1: its actions differ"),
        ({"curriculum": [{"size": 5}, {"agent_view_size": 5}]}, "stage 2: its observations differ"),
        ({"curriculum": ["MiniGrid-Fetch-5x5-N2-v0"]}, "its observations differ"),
        ({"curriculum": ["CartPole-v1"]}, "its actions differ"),
        ({"curriculum": ["EnergyBoxes"]}, "give advance_steps"),
        ({"curriculum": [{"sise": 5}]}, "did you mean 'size'"),
        ({"curriculum": [{"size": 5, "steps": 9}]}, "remove steps"),
        ({"curriculum": [DOOR_KEY]}, "at least one stage before"),
        ({"curriculum": []}, "at least 1"),
        ({"replay": 0.5}, "without a curriculum"),
        ({"curriculum": [{"size": 5}], "advance_success": 90}, "advance_success = 90"),
        ({"curriculum": [{"size": 5}], "advance_steps": [1, 2]}, "needs 1 number"),
        ({"curriculum": [{"size": 5}], "advance_steps": [100_000]}, "at least one update"),
        ({"curriculum": [{"size": 5}, {"size": 6}], "advance_steps": [9000, 5000]}, "must rise"),
        ({"curriculum": [{"size": 5}], "advance_steps": [9], "advance_success": 1}, "not both"),
    ],
)
def test_a_bad_curriculum_is_refused_before_training(write, design, words):
    with pytest.raises(InputError) as error:
        rewardlab.run(study(**design))
    assert words in str(error.value) and not Path("results").exists()


def test_every_stage_must_have_the_rewards_facts_and_a_tables_states(write):
    with pytest.raises(InputError, match="stage 1: unknown fact or parameter 'energy'"):
        rewardlab.run(
            study("EnergyBoxes", reward="energy", curriculum=[DOOR_KEY], advance_steps=[9])
        )
    for name, states in (("own", "ab"), ("easy", "ba")):
        write(
            f"{name}.csv",
            "state,action,next_state,success\n{0},go,{1},0\n{1},go,{0},1\n".format(*states),
        )
    with pytest.raises(InputError, match="the same states"):
        rewardlab.run(study("own.csv", curriculum=["easy.csv"]) | {"max_steps": 9, "intent": "1"})


STUDY = """
task = "MiniGrid-DoorKey-6x6-v0"
seeds = 3
steps = 250_000
[designs]
farmed = "success + 0.1 * picked_up - 0.001"
curious = "success + linear(0.002, 0, 0.5) * counts()"
gradual = { reward = "success", curriculum = [{ size = 5 }] }
"""


def test_a_study_with_every_remedy(write, command):
    write("study.toml", STUDY)
    status, out, _ = command("run", "study.toml")
    farmed, curious, gradual = json.loads(Path("results/study/summary.json").read_text())["results"]
    assert status == 0 and "rises while the intent does not" in " ".join(out.split())
    assert [each["return_rises_alone"] for each in (farmed, curious, gradual)] == [
        True,
        False,
        False,
    ]
    assert (curious["seeds_solved"], gradual["seeds_solved"]) == (3, 3)
    assert all(0 < seed["stage_starts"][1] < 150_000 for seed in gradual["seeds"])
    assert farmed["terms"] == pytest.approx(
        {"success": 0, "0.1 * picked_up": 17.5, "-0.001": -0.36}, rel=0.05, abs=0.01
    )
    with Path("results/study/terms.csv").open() as file:
        assert {row["term"] for row in csv.DictReader(file) if row["design"] == "farmed"} == {
            "success",
            "0.1 * picked_up",
            "'-0.001",
        }
    page = Path("results/study/report.html").read_text("utf-8")
    figures = [each.read_text("utf-8") for each in Path("results/study/figures").glob("*.svg")]
    assert sum("0.1 * picked_up" in each for each in figures) == 1  # in the legend of its terms
    assert (
        "The term that rose most is 0.1 * picked_up, from" in page
        and "3 of 3 seeds got through" in page
    )
    for agent in Path("results/study/runs").glob("*_[cg]*/seed-1/agent.safetensors"):
        found = json.loads(command("evaluate", "--checkpoint", str(agent), "--json")[1])
        assert found["return"] == found["intent"] > 0.9
        assert command("play", "--checkpoint", str(agent))[0] == 0
