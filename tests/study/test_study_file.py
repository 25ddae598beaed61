"""How a study file resolves to runs, and how bad input is refused."""

from pathlib import Path

import pytest

from rewardlab.study.spec.plan import plan_study
from rewardlab.study.spec.study_file import parse_seeds, read_study

TASK = 'task = "MiniGrid-Empty-5x5-v0"\n'
DESIGN = '[designs]\nsparse = "success"\n'


def runs_of(path):
    study = read_study(path)
    return plan_study(study, study.seeds).runs


def test_tasks_designs_sweeps_and_seeds_multiply(write):
    study = """
        seeds = 2
        steps = 1e5
        [[task]]
        id = "MiniGrid-FourRooms-v0"
        max_steps = 1024
        steps = 50_000
        parameters = { c = 0.5 }
        learner = { num_steps = 640, gamma = 0.9 }
        [[task]]
        id = "EnergyBoxes"
        view_lag = false
        [parameters]
        c = [0.1, 0.2]
        [designs]
        hurried = "success - c"
        patient = { reward = "success", learner = { gamma = 1, gae_lambda = 1 } }
        [learner]
        gae_lambda = [0.8, 0.95]
    """
    runs = runs_of(write("study.toml", study))
    assert [run.seed for run in runs] == [1, 2] * 8
    assert len({run.folder for run in runs}) == 16
    assert [
        (run.design, run.setting("c"), run.setting("gae_lambda"), run.learner.gamma)
        for run in runs[::2]
    ] == [
        ("hurried", 0.5, 0.8, 0.9),
        ("hurried", 0.5, 0.95, 0.9),
        ("patient", None, 1, 1),
        ("hurried", 0.1, 0.8, 0.99),
        ("hurried", 0.1, 0.95, 0.99),
        ("hurried", 0.2, 0.8, 0.99),
        ("hurried", 0.2, 0.95, 0.99),
        ("patient", None, 1, 1),
    ]
    rooms, boxes = runs[0], runs[-1]
    assert (rooms.task.options, rooms.intent.formula) == ({"max_steps": 1024}, "success")
    assert boxes.task.options == {"view_lag": False, "max_steps": 512}
    assert boxes.intent.formula == "1"
    assert (rooms.learner.total_timesteps, boxes.learner.total_timesteps) == (50_000, 100_000)
    assert (rooms.learner.time_limit, boxes.learner.time_limit) == ("bootstrap", "deadline")


def test_the_dissertation_preset_yields_to_given_settings(write):
    study = TASK + DESIGN + '[learner]\npreset = "dissertation"\nnum_steps = 640'
    learner = runs_of(write("study.toml", "\ufeff" + study.replace("\n", "\r\n")))[0].learner
    assert (learner.num_steps, learner.learning_rate, learner.clip_vloss) == (640, 2.5e-4, True)
    protocol = (learner.reset_each_rollout, learner.time_limit, learner.anneal_lr)
    assert protocol == (True, "deadline", False)


@pytest.mark.parametrize(("given", "seeds"), [(3, [1, 2, 3]), ("0-1", [0, 1]), ([9, 4], [9, 4])])
def test_seeds(given, seeds):
    assert parse_seeds(given) == seeds


@pytest.mark.parametrize(
    ("study", "words"),
    [
        (TASK + "seed = 3\n" + DESIGN, ["'seed'", "'seeds'"]),
        (TASK + "gamma = 0.9\n" + DESIGN, ["'gamma'", "under learner"]),
        (TASK + DESIGN + "seeds = 3", ["designs.seeds", "move it above"]),
        (TASK + DESIGN + "[parameters]\nsteps = 3", ["parameters", "move it above"]),
        (TASK + DESIGN + "[learner]\ngama = 0.9", ["learner", "'gama'", "'gamma'"]),
        (TASK + DESIGN + "[learner]\ngamma = [0.9, 1.5]", ["learner", "gamma = 1.5", "1"]),
        (TASK + DESIGN + "[learner]\ngamma = nan", ["gamma", "finite"]),
        (TASK + DESIGN + "[learner]\ngamma = []", ["gamma", "sweep"]),
        (TASK + DESIGN + "[learner]\ngamma = [1, 1.0]", ["gamma", "twice"]),
        (TASK + DESIGN + "[learner]\nnum_envs = true", ["num_envs", "number"]),
        (TASK + DESIGN + "[learner]\nnum_steps = 1e9", ["num_steps", "limit"]),
        (TASK + DESIGN + "[learner]\nnum_envs = 1\nnum_steps = 7", ["num_minibatches"]),
        (TASK + DESIGN + "[learner]\ntarget_kl = -1", ["target_kl = -1"]),
        (TASK + DESIGN + "[learner]\ntime_cost = 0.1", ["time_cost", "formula"]),
        (TASK + DESIGN + '[learner]\npreset = "disertation"', ["'dissertation'"]),
        (TASK + DESIGN + '[learner]\ntime_limit = "none"', ["time_limit", "'bootstrap'"]),
        (TASK + DESIGN + "[evaluations]\nepisode = 3", ["evaluations", "'episodes'"]),
        (TASK + DESIGN + "[parameters]\nc = inf", ["parameters", "c = inf"]),
        (TASK + DESIGN + "[parameters]\nc = [1, 2]", ["'c'", "never read"]),
        (TASK + DESIGN + "[parameters]\ngamma = 0.5", ["'gamma'", "under learner"]),
        (TASK + DESIGN + 'b = "sucess"', ["designs.b", "'sucess'", "'success'"]),
        (TASK + DESIGN + 'b = "1 / success"', ["designs.b", "not finite"]),
        (TASK + DESIGN + 'b = { rewards = "1" }', ["designs.b", "'reward'"]),
        (TASK + DESIGN + 'b = { reward = "1", parameters = { c = 1 } }', ["designs.b", "'c'"]),
        (TASK + DESIGN + 'b = { reward = "1", learner = { lr = 1 } }', ["designs.b", "'lr'"]),
        (
            TASK + 'intent = "c"\nparameters.c = 1\n[designs.b]\nreward = "1"\nparameters.c = 2',
            ["designs.b", "'c'", "never read"],
        ),
        (TASK + 'intent = "wun"\n' + DESIGN, ["intent", "'wun'"]),
        (TASK + 'intent = "c"\n' + DESIGN + "[parameters]\nc = [1, 2]", ["intent", "swept"]),
        (TASK + "steps = 0\n" + DESIGN, ["steps = 0"]),
        (TASK + "max_steps = -1\n" + DESIGN, ["max_steps = -1"]),
        (TASK + "seeds = 0\n" + DESIGN, ["seeds"]),
        (TASK + "seeds = 999999999\n" + DESIGN, ["seeds", "10,000"]),
        (TASK + "seeds = 9999\n" + DESIGN + 'b = "1"', ["10,000 runs"]),
        (TASK, ["'designs' is required"]),
        (TASK + "[designs]\nsparse = success", ["TOML", "line 3"]),
        ('task = "MiniGrid-Doorkey-5x5"\n' + DESIGN, ["task", "'MiniGrid-DoorKey-5x5-v0'"]),
        ('task = ["EnergyBoxes", "EnergyBoxes"]\n' + DESIGN, ["twice"]),
        ('[[task]]\nid = "EnergyBoxes"\nstep = 5\n' + DESIGN, ["'step'", "'steps'"]),
        ('[[task]]\nid = "MiniGrid-DoorKey-5x5-v0"\nsize = 2\n' + DESIGN, ["size", "built"]),
        ('task = "missing.csv"\n' + DESIGN, ["missing.csv", "cannot be read"]),
        ('task = "table.csv"\n' + DESIGN, ["table.csv", "needs max_steps"]),
        ('task = "table.csv"\nmax_steps = 5\n' + DESIGN, ["table.csv", "needs an intent"]),
    ],
)
def test_bad_studies_get_one_line_before_any_work(study, words, write, command):
    write("table.csv", "state,action,next_state\na,go,a\n")
    write("study.toml", study)
    status, out, error = command("run", "study.toml")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert all(word in error for word in ["study.toml", *words]), error
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["run", "farmin"], "'farming'"),
        (["run", "farming", "--seeds", "5-1"], "seeds"),
        (["run", "farming", "--workers", "0"], "workers"),
        (["run", "farming", "--seed", "1"], "--seeds"),
        (["run", "farming", "--out", "file"], "file: cannot hold results"),
        (["run"], "study"),
        (["rnu"], "run"),
    ],
)
def test_bad_arguments_get_one_line(arguments, word, write, command):
    write("file", "")
    status, _, error = command(*arguments)
    assert (status, error.count("\n")) == (2, 1)
    assert word.lower() in error.lower()


def test_list_names_studies_and_tasks(command):
    status, out, _ = command("list")
    assert status == 0
    assert all(name in out for name in ("farming", "EnergyBoxesHard", "MiniGrid-Unlock-v0"))


@pytest.mark.parametrize(
    ("preset", "digest"), [("default", "bf1316dad2a5"), ("dissertation", "f96f7222f8c7")]
)
def test_a_study_keeps_the_folder_in_which_a_release_stored_it(write, preset, digest):
    text = f'task = "EnergyBoxes"\ndesigns.a = "ate"\nlearner.preset = "{preset}"'
    text += "\nlearner.norm_obs = false\nlearner.norm_reward = false"
    (run,) = plan_study(read_study(write("s.toml", text)), [1]).runs
    assert run.folder == f"runs/EnergyBoxes_a_{digest}/seed-1"
