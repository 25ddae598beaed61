"""The original study's commands, experiment files and agents."""

import csv
import json
import pickle
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import rewardlab
from rewardlab.dissertation.experiment_files import plan_experiments
from rewardlab.dissertation.meals import Meals
from rewardlab.tasks.facts import Batch

ORIGINAL = Path(__file__).parents[3] / "shared" / "original"
needs_original = pytest.mark.skipif(not ORIGINAL.is_dir(), reason="the author's files are absent")
SHORT = ("--total-timesteps", "512", "--num-envs", "4", "--num-steps", "64")
HEADER = "env_id,wandb_project,total_timesteps,num_steps,time_cost,final_reward_penalty,cont_energy_wrapper,time_bonus,box_reward,refuel_goal,initial_energy,gae_lambda"  # noqa: E501
EXPERIMENT = f"""{HEADER}
MiniGrid-FourRooms-v0,p,2000,8,0,true,false,0,0,0,0,0.95
EnergyBoxesHard,p,256,8,0,false,false,0.1,0,0,0,0.5
MiniGrid-FourRooms-v0,p,2000,8,0.25,false,false,0,0,0,0,0.95
EnergyBoxesHard,p,256,8,0,false,false,0.1,0,0,0,1
MiniGrid-Empty-5x5-v0,q,256,8,0,false,true,0.1,1,20,30,0.95
"""


def stored_run(name):
    (path,) = Path("results").glob(f"*/{name}/runs/*/*/run.json")
    return json.loads(path.read_text())


def test_every_training_flag_takes_effect(write, command):
    learner = {
        "total_timesteps": 300,
        "learning_rate": 0.002,
        "anneal_lr": False,
        "num_envs": 4,
        "num_steps": 32,
        "gamma": 0.9,
        "gae_lambda": 0.8,
        "num_minibatches": 2,
        "update_epochs": 3,
        "clip_coef": 0.1,
        "clip_vloss": True,
        "norm_adv": False,
        "ent_coef": 0.02,
        "vf_coef": 0.4,
        "max_grad_norm": 0.7,
        "target_kl": 0.05,
    }
    flags = [
        word
        for key, value in learner.items()
        for word in (f"--{key.replace('_', '-')}", str(value))
    ]
    flags += shlex.split(
        "--env-id MiniGrid-Empty-5x5-v0 --exp-name first --seed 7 --time-cost 0.01 "
        "--action-cost 0.02 --final-reward-penalty --fully-obs=true --plot --cuda true "
        "--capture-video yes --verbose false --wandb false --wandb-project none"
    )
    status, out, error = command("train", *flags)
    assert (status, error) == (0, "") and "actor_first.safetensors" in out
    run = stored_run("first")
    assert run["learner"] | learner == run["learner"] and run["learner"]["preset"] == "default"
    assert (run["seed"], run["task"]["options"]["fully_obs"]) == (7, True)
    assert sorted(path.name for path in Path("outputs").iterdir()) == [
        "curves-first.svg",
        "trajectory-first.gif",
    ]
    reward = run["reward"]
    env = rewardlab.make(run["task"]["id"], reward["formula"], parameters=reward["parameters"])
    env.reset(seed=0)
    paid = [env.step(action)[1] for action in (4, 6, 2, 2, 1, 2, 2)]
    assert paid == pytest.approx([-0.01, -0.01, *[-0.03] * 4, 1 - 0.9 * 7 / 100 - 0.03])

    agent = Path("trained-models/MiniGrid-Empty-5x5-v0/actor_first.safetensors")
    before = agent.read_bytes()
    assert command("train", *flags)[0] == 0
    assert "exists already" in command("train", *flags, "--seed", "8")[2]
    assert agent.read_bytes() == before


def test_an_agent_remembers_its_task_and_reward(write, command, monkeypatch):
    budget = (
        "--cont-energy-wrapper",
        "--initial-energy",
        "4",
        "--time-bonus",
        "0.5",
        "--box-reward",
        "0",
    )
    assert command("train", "--exp-name", "hungry", *budget, *SHORT)[0] == 0
    result = json.loads(command("evaluate", "--agent-name", "hungry", "--json")[1])
    assert (result["length"], result["return"], result["greedy"]["length"]) == (4, 0, 4)
    assert result["intervals"]["success"] == pytest.approx([0, 1.96**2 / 203.84], abs=1e-4)

    play = ("play", "--agent-name", "hungry", "--max-timesteps", "3")
    assert command(*play, "--capture-gif")[1].startswith("3 steps, return 1.5: stopped")
    with Image.open("outputs/trajectory-hungry.gif") as gif:
        assert gif.n_frames == 4
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert "return 6" in command(*play, "--time-bonus", "2", "--render-mode", "human")[1]
    assert "other kind of view" in command(*play, "--fully-obs", "true")[2]
    assert "does not fit" in command(*play, "--env-id", "CartPole-v1", "--reward", "1")[2]
    assert command(*play, "--env-id", "MiniGrid-LavaGapS5-v0", "--reward", "1")[0] == 0


def test_evaluation_reports_greedy_play_beside_sampled_play(write, command):
    write("coin.csv", "state,action,next_state,done,success\na,win,,1,1\na,lose,,1,0")
    flags = ("--env-id", "coin.csv", "--max-steps", "1", "--reward", "0", "--intent", "success")
    assert command("train", "--exp-name", "coin", *flags, *SHORT)[0] == 0
    arguments = ("evaluate", "--agent-name", "coin", "--num-episodes", "600")
    result = json.loads(command(*arguments, "--json")[1])
    low, high = result["intervals"]["intent"]
    assert 0.3 < low < result["intent"] < high < 0.7 and result["greedy"]["intent"] in (0, 1)
    assert "greedy" in command(*arguments)[1]
    write("coin.csv", "state,action,next_state,done,success\na,win,,1,0\na,lose,,1,1")
    assert "has changed" in command(*arguments)[2]
    (stored,) = Path("results").rglob("agent.safetensors")
    again = command("evaluate", "--checkpoint", str(stored), "--num-episodes", "600", "--json")
    assert json.loads(again[1])["intent"] == result["intent"]


def test_an_agents_file_runs_no_code_unasked(write, command):
    write("pay.py", "open('ran', 'w').close()\ndef pay(success):\n    return success")
    assert command("train", "--exp-name", "a", "--reward", "pay.py:pay", *SHORT)[0] == 0
    Path("ran").unlink()
    assert "--run-code" in command("play", "--agent-name", "a")[2] and not Path("ran").exists()
    assert command("play", "--agent-name", "a", "--run-code")[0] == 0 and Path("ran").exists()


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


def test_a_pickle_that_asks_for_anything_else_is_refused(write, command):
    with zipfile.ZipFile("trap.pth", "w") as archive:
        archive.writestr("agent/data.pkl", pickle.dumps(Trap(), protocol=2))
    write("torn.pth", "PK")
    for name, words in (("trap.pth", "no part of an agent"), ("torn.pth", "not an agent")):
        status, _, error = command("evaluate", "--env-id", "EnergyBoxes", "--checkpoint", name)
        assert status == 2 and words in error and not Path("ran").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ("train", "--env-id", "EnergyBoxes", "--time-cost", "0.1"),
            "time_cost would have no effect",
        ),
        (("train", "--time-bonus", "0.1"), "time_bonus would have no effect"),
        (("train", "--refuel-goal", "5"), "without cont_energy_wrapper"),
        (("train", "--reward", "success", "--time-cost", "1"), "one or the other"),
        (("train", "--exp-name", "../x"), "names a file"),
        (("train", "--env-id", "cobra", "--reward", "1", "--capture-video"), "cannot be drawn"),
        (("train", "--gamma", "2"), "gamma = 2"),
        (("play",), "name an agent"),
        (("play", "--random"), "--env-id"),
        (("play", "--random", "--env-id", "CartPole-v1", "--box-reward", "3"), "no effect"),
        (("evaluate", "--agent-name", "x"), "no agents under"),
        (("evaluate", "--checkpoint", "x.safetensors"), "no such file"),
    ],
)
def test_bad_flags_get_one_line_and_write_nothing(arguments, words, write, command):
    status, _, error = command(*arguments)
    assert (status, error.count("\n"), [*Path().iterdir()]) == (2, 1, []) and words in error


def test_each_row_of_an_experiment_is_one_design(write):
    runs = plan_experiments(write("exp.csv", EXPERIMENT), [1]).runs
    assert [(run.design, run.reward.formula, run.swept) for run in runs] == [
        ("B", "success * (1 - 0.9 * t / max_steps)", {}),
        ("C", "success - time_cost", {}),
        ("lifetime", "time_bonus * (1 - 5 * failure)", {"gae_lambda": 0.5}),
        ("lifetime", "time_bonus * (1 - 5 * failure)", {"gae_lambda": 1}),
        ("goal+lifetime", "box_reward * success + time_bonus * (1 - 30 * failure)", {}),
    ]
    assert {run.learner.preset for run in runs} == {"dissertation"}
    assert runs[0].task.options == {"max_steps": 1024}
    assert runs[-1].task.options == {"initial_energy": 30, "refuel_goal": 20, "max_steps": 100}
    noted = EXPERIMENT.replace("gae_lambda", "gae_lambda,notes").replace(",2000,", ",2 000,")
    saved = "Runs\r\n" + noted.replace(",", ";").replace("0.", "0,").replace("true", "TRUE")
    assert (
        plan_experiments(write("exp.csv", "\ufeff" + saved.replace("env_id", "Env ID")), [1]).runs
        == runs
    )


def test_a_row_outside_minigrid_is_paid_its_own_reward(write):
    (run,) = plan_experiments(write("exp.csv", "env_id,time_cost\nCartPole-v1,0.5"), [1]).runs
    assert run.reward.formula == "native - time_cost"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("gae_lambda", "gae_lamda"), "did you mean 'gae_lambda'"),
        (("0.25", "much"), "line 4, column 'time_cost'"),
        (("Empty-5x5", "Emty-5x5"), "line 6: task"),
        ((",0.5", ",5"), "line 3: learner: gae_lambda"),
    ],
)
def test_a_bad_experiment_is_refused_with_the_line(change, words, write, command):
    status, _, error = command("run", str(write("exp.csv", EXPERIMENT.replace(*change))))
    assert status == 2 and words in error


def test_curves_reach_wandb_and_tensorboard_only_when_asked(write, command, monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_CACHE_DIR", str(tmp_path / "cache"))
    write("exp.csv", f"{HEADER}\nEnergyBoxesHard,lab-7,4096,64,0,false,false,0,1,0,0,1")
    status, _, error = command("run", "exp.csv", "--seeds", "1", "--out", "quiet")
    assert status == 0 and "Nothing is sent" in error and not list(Path().rglob("*wandb*"))

    assert command("run", "exp.csv", "--seeds", "1", "--wandb", "--tensorboard")[0] == 0
    (log,) = Path("results/exp").glob("wandb/offline-run-*/*.wandb")
    (events,) = Path("results/exp/tensorboard").rglob("events.*")
    data, scalars = events.read_bytes(), {}
    while data:
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        scalars |= {(each.tag, event.step): each.simple_value for each in event.summary.value}
    for name in ("return", "length", "eat_count", "red_count", "blue_count", "agent_distance"):
        assert (
            f"average_{name}",
            4096,
        ) in scalars and f"average_{name}".encode() in log.read_bytes()
    assert b"lab-7" in log.read_bytes() and scalars["timestep", 2048] == 2048
    with Path("results/exp/curves.csv").open() as file:
        last = list(csv.DictReader(file))[-1]
    assert scalars["average_length", 4096] == pytest.approx(float(last["length"]))
    assert scalars["average_eat_count", 4096] == pytest.approx(float(last["return"]))


def test_the_mix_rate_keeps_to_its_episode():
    def batch(steps):
        """b and r are meals, and ! ends the episode."""
        blue, red, ended = (np.array([[sign == each for each in steps]]) for sign in "br!")
        facts = {"ate": blue | red, "ate_blue": blue, "ate_red": red, "moved": ended}
        return Batch(facts, {}, ended, ended & False, np.ones(ended.shape, int))

    meals = Meals(1)
    assert meals.add(batch("b.b")) == {}
    assert meals.add(batch("r.rb!"))["average_mix_rate"] == 2 / 4
    third = meals.add(batch("rr!b!"))
    assert (third["average_mix_rate"], third["average_red_count"]) == (0, 1)


@needs_original
def test_the_authors_experiments_load():
    for path in sorted((ORIGINAL / "experiments").glob("*.csv")):
        rows = len(path.read_text().split()) - 1
        assert len(plan_experiments(path, [1, 2]).runs) == 2 * rows


@needs_original
@pytest.mark.parametrize(
    ("name", "lifetime", "error"),
    [
        ("EnergyBoxes-1", 256, 15),
        ("EnergyBoxes-2", 164, 13),
        ("EnergyBoxesDelay-1", 388, 8),
        ("EnergyBoxesDelay-2", 181, 5),
        ("EnergyBoxesDelay-3", 239, 4),
        ("EnergyBoxesDelay-4", 347, 7),
        ("EnergyBoxesHard-1", 510, 2),
        ("EnergyBoxesHard-2", 509, 2),
    ],
)
def test_the_authors_agents_live_as_long_as_they_did(name, lifetime, error, command):
    flags = (
        "--env-id",
        name.split("-")[0],
        "--checkpoint",
        str(ORIGINAL / "agents" / f"{name}.pth"),
    )
    result = json.loads(command("evaluate", *flags, "--num-episodes", "1000", "--json")[1])
    assert result["length"] == pytest.approx(lifetime, abs=2.5 * error)
