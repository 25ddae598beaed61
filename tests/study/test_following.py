"""A results folder follows its study, and keeps every earlier version of it."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored" / "0.4"
STUDY = """\ufeff# Is a bonus needed?\r
task = "walk.csv"\r
max_steps = 9
intent = "success"
seeds = 2
steps = 512

[designs]
sparse = "success"
own = "pay.py:hurried"

[learner]
num_envs = 4
num_steps = 64

[evaluations]
count = 2
episodes = 10
"""
WALK = "state,action,next_state,done,success\na,stay,a,0,0\na,go,b,0,0\nb,stay,b,0,0\nb,go,,1,1\n"
PAY = "def hurried(success):\n    return success - 0.1\n"
OUT = Path("results/trial")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    import rewardlab

    folder = tmp_path_factory.mktemp("following")
    (folder / "lab").mkdir()
    for name, text in {"trial.toml": STUDY, "walk.csv": WALK, "pay.py": PAY}.items():
        (folder / "lab" / name).write_bytes(text.encode())
    rewardlab.run(folder / "lab/trial.toml", out=folder / OUT, progress=False)
    return folder


@pytest.fixture
def run(stored, write, command):
    """Runs a study among copies of the first one's files, and returns its summary and messages."""
    shutil.copytree(stored, ".", dirs_exist_ok=True)

    def run(*arguments, status=0):
        found, out, error = command("run", *(arguments or ["lab/trial.toml"]), "--json")
        assert found == status, error
        return out and json.loads(out)["results"], error

    return run


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def summary(folder):
    return json.loads((folder / "summary.json").read_text())["results"]


@pytest.mark.parametrize(
    ("old", "new", "words", "trained"),
    [
        (
            'sparse = "success"',
            'sparse = "2 * success"',
            "the reward of 'sparse' went from 'success' to '2 * success'.",
            2,
        ),
        ("steps = 512", "steps = 768", "total_timesteps went from 512 to 768.", 4),
        ("seeds = 2", "seeds = 3", "the seeds went from [1, 2] to 1-3.", 2),
        ("seeds = 2", "seeds = 1", "the seeds went from [1, 2] to 1.", 0),
        ('own = "pay.py:hurried"', "", "the design 'own' is gone.", 0),
    ],
)
def test_an_edit_trains_what_is_new_and_going_back_trains_nothing(
    old, new, words, trained, run, write, command
):
    first, runs, curves = summary(OUT), contents(OUT / "runs"), (OUT / "curves.csv").read_bytes()
    write("lab/trial.toml", STUDY.replace(old, new))
    edited, said = run()
    assert f"The study has changed: {words}" in said.splitlines()[0]
    assert (f"Training {trained} runs" in said) if trained else ("Training" not in said)
    assert edited == run("lab/trial.toml", "--out", "fresh")[0]
    assert {path.name for path in OUT.glob("figures/*")} == {
        path.name for path in Path("fresh/figures").iterdir()
    }
    assert runs.items() <= contents(OUT / "runs").items()

    earlier = OUT / "earlier/1"
    for name in ("report.html", "summary.json", "curves.csv"):
        (earlier / name).unlink()
    assert command("report", str(earlier))[0] == 0
    assert (summary(earlier), (earlier / "curves.csv").read_bytes()) == (first, curves)
    assert summary(OUT) == edited

    write("lab/trial.toml", STUDY)
    again, said = run()
    assert (again, "Training" in said) == (first, False)


def test_a_function_that_is_added_to_a_reward_file_trains_only_its_own_design(run, write):
    write("lab/pay.py", PAY + "\n\ndef patient(success):\n    return success\n")
    assert "Training" not in run()[1] and not (OUT / "earlier").exists()
    write("lab/trial.toml", STUDY.replace("[designs]", '[designs]\nnew = "pay.py:patient"'))
    said = run()[1]
    assert "the design 'new' is new" in said and "Training 2 runs" in said


def test_going_back_and_forth_makes_no_more_versions(run):
    for seeds in "1212":
        run("lab/trial.toml", "--seeds", seeds)
    assert sorted(path.name for path in OUT.glob("earlier/*")) == ["1", "2"]


@pytest.mark.parametrize("target", [OUT, OUT / "study.toml"])
def test_a_folder_is_rerun_from_the_file_as_it_was_written(target, run):
    assert (OUT / "study.toml").read_bytes() == STUDY.encode()
    first = summary(OUT)
    Path("lab/trial.toml").unlink()
    Path("lab/walk.csv").unlink()
    shutil.rmtree(next(OUT.glob("runs/*own*/seed-2")))
    again, said = run(str(target))
    assert (again, "Training 1 run," in said, "changed" in said) == (first, True, False)


def test_a_rerun_keeps_the_seeds_and_can_return_to_an_earlier_version(run):
    first = summary(OUT)
    fewer, _ = run("lab/trial.toml", "--seeds", "1")
    assert run(str(OUT))[0] == fewer
    assert run(str(OUT / "earlier/1"))[0] == first == summary(OUT)
    assert "earlier version" in run("lab/trial.toml", "--out", str(OUT / "earlier/1"), status=2)[1]


def test_an_edit_to_the_kept_file_is_run_and_never_overwritten(run, write):
    write(OUT / "study.toml", STUDY.replace("seeds = 2", "seeds = 1"))
    assert "has been edited" in run(status=2)[1]
    assert len(run(str(OUT))[0][0]["seeds"]) == 1
    assert (OUT / "earlier/1/study.toml").read_bytes() == STUDY.encode()


@pytest.mark.parametrize(
    ("name", "study", "reason"),
    [
        ("trial.toml", 'task = "bicycle"\ndesigns.sparse = "success"', "no task"),
        (
            "other.toml",
            STUDY.replace("sparse", "a").replace("own", "b"),
            "neither a name nor a design",
        ),
    ],
)
def test_an_unrelated_study_leaves_the_folder_alone(name, study, reason, run, write):
    before = contents(OUT)
    said = run(str(write(f"lab/{name}", study)), "--out", str(OUT), status=2)[1]
    assert "holds a different study" in said and reason in said and contents(OUT) == before


def test_an_experiment_file_is_kept_and_rerun(run, write):
    text = "env_id;total_timesteps;num_envs;num_steps\nMiniGrid-Empty-5x5-v0;64;2;32\n"
    first, _ = run(str(write("exp.tsv", text)), "--seeds", "1")
    assert Path("results/exp/study.csv").read_text() == text
    again, said = run("results/exp")
    assert (again, "Training" in said) == (first, False)


def test_a_folder_of_0_4_follows_its_study(release_0_4, write, command):
    assert "no study file" in command("run", "adapter")[2]
    write("adapter.toml", Path("adapter.toml").read_text().replace("seeds = 1", "seeds = 2"))
    status, _, said = command("run", "adapter.toml", "--out", "adapter")
    assert (status, "Training 1 run," in said) == (0, True)
    assert "changed: the seeds went from 1 to [1, 2]." in said
    assert command("report", "adapter/earlier/1")[0] == 0
    assert (
        Path("adapter/earlier/1/curves.csv").read_bytes()
        == (STORED / "adapter/curves.csv").read_bytes()
    )
