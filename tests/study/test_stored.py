"""What release 0.4 stored still opens."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import rewardlab
from rewardlab.core.settings import AbsentMeans
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.study.spec.runs import Run

STORED = Path(__file__).parents[1] / "stored"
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


def holds(new, old):
    """Whether all that a summary had is still there."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], each) for key, each in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == pytest.approx(old)


STUDIES_OF_0_4 = ["0.4/grid", "0.4/table", "0.4/adapter"]


@pytest.mark.parametrize("name", ["corridor", "key-door", *STUDIES_OF_0_4, "0.4/exploration"])
def test_a_report_is_rebuilt_with_all_that_the_summary_had(name, write, command):
    shutil.copytree(STORED / name, "moved")
    before = json.loads((STORED / name / "summary.json").read_text())
    before.pop("answer", None)  # its wording may change
    for each in before.get("results", ()):
        each["audit"] = {key: each["audit"][key] for key in ("verdict", "intent", "value")}
    status, out, _ = command("report", "moved", "--json")
    assert status == 0 and holds(json.loads(out), before)
    assert Path("moved/curves.csv").read_bytes() == (STORED / name / "curves.csv").read_bytes()


@pytest.mark.parametrize("name", ["grid", "table", "adapter", "exploration"])
def test_the_settings_that_stored_a_study_train_nothing_again(name, release_0_4, command):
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


def test_a_new_setting_leaves_the_identity_of_stored_runs_alone():
    class LaterConfig(PPOConfig):
        normalise: Annotated[bool, AbsentMeans(False)] = True

    class LaterRun(Run):
        learner: LaterConfig

    (listed,) = json.loads((STORED / "0.4/grid/study.json").read_text())["runs"]
    old = LaterRun.stored(listed)
    assert (old.learner.normalise, old.folder) == (False, listed["folder"])
    under_the_new_default = old.model_copy(update={"learner": LaterConfig(**listed["learner"])})
    assert under_the_new_default.learner.normalise and under_the_new_default.folder != old.folder
