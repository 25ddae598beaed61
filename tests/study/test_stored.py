"""What earlier releases stored still opens."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import rewardlab
from rewardlab.study.spec.runs import Run

STORED = Path(__file__).parents[1] / "stored"
AGENT = next(STORED.glob("door-key/runs/*/seed-1/agent.safetensors"))
WIDE = """
import gymnasium

class Fan(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Box(0, 1e6, (1,))

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, action.item() / 1e6, True, False, {}
"""
EARLIER_DEFAULTS = """
[learner]
network = "dissertation"
learning_rate = 0.001
num_envs = 32
num_minibatches = 16
ent_coef = 0.01
level_pool = 65536
"""


@pytest.fixture
def study(write):
    shutil.copytree(STORED / "door-key", "results/door-key")
    return (STORED / "door-key.toml").read_text()


def holds(new, old):
    """Whether all that a summary had is still there."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], each) for key, each in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == pytest.approx(old)


STUDIES_OF_0_4 = ["0.4/grid", "0.4/table", "0.4/adapter"]


@pytest.mark.parametrize(
    "name", ["door-key", "corridor", "key-door", *STUDIES_OF_0_4, "0.4/exploration"]
)
def test_a_report_is_rebuilt_with_all_that_the_summary_had(name, write, command):
    shutil.copytree(STORED / name, "moved")
    before = json.loads((STORED / name / "summary.json").read_text())
    before.pop("answer", None)  # its wording may change
    for each in before.get("results", ()):
        each["audit"] = {key: each["audit"][key] for key in ("verdict", "intent", "value")}
    status, out, _ = command("report", "moved", "--json")
    assert status == 0 and holds(json.loads(out), before)
    assert Path("moved/curves.csv").read_bytes() == (STORED / name / "curves.csv").read_bytes()


def kept(folder):
    paths = [folder / "curves.csv", folder / "evaluations.csv", *folder.glob("runs/*/seed-1/*")]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.parametrize("spelt_out", [False, True])
def test_a_study_opens_whole_and_trains_nothing(study, write, command, spelt_out):
    write("door-key.toml", study + EARLIER_DEFAULTS * spelt_out)
    for _ in range(2):
        status, out, err = command("run", "door-key.toml", "--json")
        assert (status, "Training" in err, "defaults of 0.2" in err) == (0, False, not spelt_out)
        before = json.loads((STORED / "door-key/summary.json").read_text())["results"]
        assert holds(json.loads(out)["results"], [{"seeds": before[0]["seeds"]}])
        assert kept(Path("results/door-key")) == kept(STORED / "door-key")


def test_a_new_seed_joins_it_with_the_same_settings(study, write, command):
    write("door-key.toml", study)
    assert command("run", "door-key.toml", "--seeds", "2")[0] == 0
    old, new = sorted(Path("results/door-key").glob("runs/*/*/run.json"))
    learners = [json.loads(path.read_text())["learner"] for path in (old, new)]
    assert learners[1] == learners[0] | {"network": "dissertation"}


@pytest.mark.parametrize("setting", ['network = "sparse"', "learning_rate = 0.002"])
def test_a_setting_that_the_study_gives_is_never_overruled(study, write, command, setting):
    write("door-key.toml", f"{study}[learner]\n{setting}")
    status, _, err = command("run", "door-key.toml")
    assert (status, "holds a different study" in err) == (2, True)


def test_its_agent_plays_as_well_as_it_did(write, command):
    status, out, _ = command(
        "evaluate", "--checkpoint", str(AGENT), "--num-episodes", "500", "--json"
    )
    (result,) = json.loads((STORED / "door-key/summary.json").read_text())["results"]
    assert (status, json.loads(out)["intent"]) == (0, 1)
    assert json.loads(out)["length"] == pytest.approx(result["median"]["length"], rel=0.1)


@pytest.fixture
def release_0_4(write):
    shutil.copytree(STORED / "0.4", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["grid", "table", "adapter", "exploration"])
def test_the_command_that_stored_a_study_trains_nothing_again(name, release_0_4, command):
    exploring = ["explore", "2a", "--steps", "1e5", "--seeds", "1", "--variants", "curious"]
    arguments = exploring if name == "exploration" else ["run", f"{name}.toml"]
    status, _, err = command(*arguments, "--out", name)
    assert (status, "Training" in err) == (0, False)
    for path in (STORED / "0.4" / name).glob("runs/*/*/*"):
        assert path.relative_to(STORED / "0.4").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["grid", "table", "adapter"])
def test_an_agent_of_0_4_plays_as_well_as_it_did(name, release_0_4, command):
    agent = next(Path(name).glob("runs/*/seed-1/agent.safetensors"))
    status, out, _ = command("evaluate", "--checkpoint", str(agent), "--run-code", "--json")
    (result,) = json.loads(Path(name, "summary.json").read_text())["results"]
    assert status == 0
    assert json.loads(out)["intent"] == pytest.approx(result["seeds"][0]["intent"], rel=0.25)


def agent_trained_on(task, tmp_path, edit):
    """An agent's file, with its settings edited to be what release 0.4 stored."""
    study = {"task": task, "seeds": 1, "steps": 30_000, "designs": {"a": "native"}}
    rewardlab.run(study | {"evaluations": {"count": 1}}, out=tmp_path, progress=False)
    (path,) = tmp_path.glob("runs/*/*/agent.safetensors")
    with safe_open(path, "numpy") as file:
        about = json.loads(file.metadata()["rewardlab"])
    edit(about["task"])
    save_file(load_file(path), "old.safetensors", {"rewardlab": json.dumps(about)})


@pytest.mark.parametrize("options", [{}, {"fully_obs": True}])
def test_an_agent_plays_on_a_class_that_is_no_longer_compiled(options, write, command, tmp_path):
    task = {"id": "MiniGrid-DoorKey-5x5-v0", **options}
    agent_trained_on(task, tmp_path / "out", lambda task: task["options"].update(compiled=False))
    played = json.loads(command("evaluate", "--checkpoint", "old.safetensors", "--json")[1])
    (result,) = json.loads(Path("out/summary.json").read_text())["results"]
    assert "adapter" in played["path"]
    assert played["length"] == pytest.approx(result["median"]["length"], rel=0.3)


def test_an_agent_keeps_the_scale_of_actions_with_which_it_learnt(write, command, tmp_path):
    write("fan.py", WIDE)
    task = {"id": "fan.py:Fan", "max_steps": 1}
    agent_trained_on(task, tmp_path / "out", lambda task: task.pop("scales_wide_actions"))
    paths = ("old.safetensors", *map(str, Path("out").glob("runs/*/*/agent.safetensors")))
    old, new = (
        json.loads(command("evaluate", "--checkpoint", path, "--run-code", "--json")[1])["return"]
        for path in paths
    )
    assert old < 1e-4 and new > 0.5


def test_a_verdict_of_another_release_is_made_again_or_marked(release_0_4, command):
    for name in ("table", "adapter"):
        (path,) = Path(name, "evidence").glob("*.json")
        evidence = json.loads(path.read_text())
        evidence["audit"] |= {"verdict": "aligned", "message": "an old mistake"}
        path.write_text(json.dumps(evidence))
    assert "an old mistake" not in command("report", "table", "--json")[1]
    assert (
        "mistake; this is the verdict of release 0.4" in command("report", "adapter", "--json")[1]
    )


def test_a_report_opens_without_the_script_that_registered_its_task(release_0_4, command):
    study = Path("grid/study.json")
    (run,) = json.loads(study.read_text())["runs"]
    task = Run.stored(run).task
    renamed = Run.stored(run).model_copy(update={"task": task.model_copy(update={"id": "Gone-v0"})})
    for path in list(Path("grid").glob(f"*/{Run.stored(run).condition}*")):
        path.rename(path.with_stem(renamed.condition))
    study.write_text(json.dumps(json.loads(study.read_text()) | {"runs": [renamed.model_dump()]}))
    assert command("report", "grid")[0] == 0
