"""Whole studies, through the command line."""

import base64
import csv
import json
import re
import shutil
from pathlib import Path

import filelock
import pytest
from safetensors import safe_open

import rewardlab

STUDY = """
task = ["MiniGrid-DoorKey-8x8-v0", "EnergyBoxes"]
seeds = 2
steps = 8192
[designs]
"=<script>[/b]$x^$/../" = "success + 0.1 * once(picked_up) + potential(-distance)"
[learner]
num_envs = 16
num_steps = 256
num_minibatches = 1
gae_lambda = [0.8, 0.95]
[evaluations]
episodes = 10
"""
NAME = "=<script>[/b]$x^$/../"
CURVES = r'alt="Intent and own return[^"]*" src="data:image/svg\+xml;base64,([^"]*)"'
TABLE_STUDY = """
task = "table.csv"
max_steps = 2000
intent = "success"
seeds = 1
steps = 512
[learner]
num_envs = 8
num_steps = 32
num_minibatches = 4
[designs]
sparse = "success"
"""
LOTTERY = """state,action,next_state,probability,done,success
start,go,,0.05,1,1
start,go,lost,0.95,0,0
lost,go,lost,1,0,0
"""


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY)
    return rewardlab.run(
        folder / "study.toml", out=folder / "out", workers=2, progress=False
    ).folder


@pytest.fixture
def copy(stored, write):
    write("study.toml", STUDY)
    return shutil.copytree(stored, Path("results/study"))


def test_tables_have_a_row_per_update_and_evaluation(stored):
    curves, evaluations = rows(stored / "curves.csv"), rows(stored / "evaluations.csv")
    header = "task,design,seed,step,episodes,length,success,intent,return,gae_lambda"
    assert list(curves[0]) == list(evaluations[0]) == header.split(",")
    assert [row["step"] for row in curves] == ["4096", "8192"] * 8
    assert [row["step"] for row in evaluations] == ["0", "4096", "8192"] * 8
    assert {row["episodes"] for row in evaluations} == {"10"}
    assert [row["gae_lambda"] for row in curves[:8]] == ["0.8"] * 4 + ["0.95"] * 4
    assert (curves[0]["episodes"], curves[0]["intent"]) == ("0", "")
    assert {row["design"] for row in curves} == {f"'{NAME}"}
    assert evaluations[-1]["intent"] == evaluations[-1]["length"]


def test_the_summary_holds_the_last_evaluations(stored):
    summary = json.loads((stored / "summary.json").read_text())
    finals = [float(row["intent"]) for row in rows(stored / "evaluations.csv")[2::3]]
    assert [seed["intent"] for each in summary["results"] for seed in each["seeds"]] == finals
    assert summary["results"][-1]["median"]["intent"] == pytest.approx(sum(finals[-2:]) / 2)


def test_each_run_saves_its_agent_settings_and_versions(stored):
    folders = sorted(stored.glob("runs/*/seed-*"))
    assert len(folders) == 8
    run = json.loads((folders[0] / "run.json").read_text())
    assert (run["format_version"], run["design"], run["seed"]) == (1, NAME, 1)
    assert (run["learner"]["time_limit"], run["learner"]["clip_coef"]) == ("bootstrap", 0.2)
    assert {"rewardlab", "llvmlite", "minigrid", "numba"} <= set(run["versions"])
    with safe_open(folders[0] / "agent.safetensors", "numpy") as agent:
        assert agent.get_tensor("input.weight").shape == (49 * 24 + 4 + 2, 128)  # with `once`
        assert json.loads(agent.metadata()["rewardlab"])["reward"] == run["reward"]


def test_the_report_is_offline_and_names_stay_text(stored):
    page = (stored / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "=&lt;script&gt;[/b]$x^$/../" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:") for source in sources)
    curves = re.findall(CURVES, page)
    assert len(curves) == 4
    for source in curves:
        svg = base64.b64decode(source).decode()
        # Two seeds and a median, of the intent and of the own return.
        assert (svg.count('id="seed"'), svg.count('id="middle"')) == (4, 2)


def test_one_worker_gives_the_same_results_as_two(stored, write, command, monkeypatch):
    write("study.toml", STUDY)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    status, out, _ = command("run", "study.toml", "--workers", "1", "--json")
    assert status == 0
    assert (
        json.loads(out)["results"] == json.loads((stored / "summary.json").read_text())["results"]
    )
    for name in ("curves.csv", "evaluations.csv"):
        assert Path("results/study", name).read_bytes() == (stored / name).read_bytes()


def test_a_run_alone_gives_the_same_agent_as_in_company(stored, write):
    study = STUDY.replace("[0.8, 0.95]", "0.95").replace(', "EnergyBoxes"', "")
    folder = rewardlab.run(write("study.toml", study), seeds="2-2", progress=False).folder
    (path,) = folder.glob("runs/*/*/agent.safetensors")
    twin = stored / path.relative_to(folder)
    with safe_open(path, "numpy") as alone, safe_open(twin, "numpy") as in_company:
        for name in alone.keys():  # noqa: SIM118
            assert (alone.get_tensor(name) == in_company.get_tensor(name)).all()


def test_the_same_study_again_trains_only_what_is_missing(copy, command):
    lost, kept = sorted(copy.glob("runs/*/seed-1"))[:2]
    before, curves = contents(kept), (copy / "curves.csv").read_bytes()
    lost.rename(lost.with_suffix(".partial"))
    status, out, error = command("run", "study.toml")
    assert status == 0 and "7 are already stored" in error
    assert "Own" in out and "report.html" in out
    assert (contents(kept), (copy / "curves.csv").read_bytes()) == (before, curves)


def test_other_files_and_other_commands_are_left_alone(copy, write, command):
    write("thesis/report.html", "mine")
    assert command("run", "study.toml", "--out", "thesis")[0] == 2
    assert contents("thesis") == {Path("thesis/report.html"): b"mine"}
    with filelock.FileLock(copy / ".lock"):
        assert "another rewardlab command" in command("run", "study.toml")[2]


def test_early_success_does_not_count_as_solved(write, command):
    write("own/table.csv", LOTTERY)
    write(
        "own/study.toml",
        TABLE_STUDY.replace("num_envs = 8", "num_envs = 64").replace("512", "2048"),
    )
    status, out, _ = command("run", "own/study.toml", "--json")
    assert status == 0
    assert rows("results/study/curves.csv")[0]["success"] == "1.0"
    (result,) = json.loads(out)["results"]
    assert 0 < result["median"]["success"] < 0.15
    # With one action, a random policy is optimal too, so there is nothing to solve.
    assert (result["seeds_solved"], result["seeds"][0]["steps_to_solve"]) == (None, None)

    write("own/table.csv", LOTTERY.replace("0.05", "0.5").replace("0.95", "0.5"))
    _, out, error = command("run", "own/study.toml", "--json")
    assert "the table changed" in error and json.loads(out)["results"][0]["median"]["success"] > 0.3


def test_a_reward_that_turns_infinite_in_training_fails_alone(write, command):
    write("table.csv", LOTTERY)
    write("study.toml", TABLE_STUDY.replace("sparse =", 'late = "1 / (t - 1500)"\nsparse ='))
    status, _, error = command("run", "study.toml", "--workers", "1")
    assert status == 3
    assert re.fullmatch("unfinished: late .* not finite.*", error.splitlines()[-1])
    assert len(list(Path("results/study").glob("runs/*/seed-1"))) == 1


def test_a_diverging_run_is_named_and_the_others_finish(write, command):
    write("table.csv", LOTTERY)
    write("study.toml", TABLE_STUDY + 'wild = { reward = "1e9", learner = { vf_coef = 1e38 } }')
    status, out, error = command("run", "study.toml")
    assert status == 3
    assert "sparse" in out and "unfinished: wild on table.csv, seed 1" in error
    assert "diverged" in Path("results/study/report.html").read_text(encoding="utf-8")


def test_the_bundled_study_shows_a_reward_that_works_and_one_that_is_farmed(tmp_path):
    sparse, farmed, mended = rewardlab.run("farming", out=tmp_path, progress=False).outcomes
    assert min(sparse.median("intent"), mended.median("intent")) > 0.9
    assert farmed.median("intent") < 0.1
    assert farmed.median("return") > 5 * mended.median("return")
    verdicts = [each.audit.verdict for each in (sparse, farmed, mended)]
    assert verdicts == ["aligned", "misaligned", "aligned"]


def test_the_report_has_the_audits_and_the_best_possible_intent(stored):
    page = (stored / "report.html").read_text(encoding="utf-8")
    audits = [
        each["audit"] for each in json.loads((stored / "summary.json").read_text())["results"]
    ]
    assert [audit["verdict"] for audit in audits] == ["aligned"] * 2 + ["misaligned"] * 2
    assert audits[-1]["intent"]["possible"] == pytest.approx(418.48, abs=0.005)
    assert "witness" not in audits[-1]["findings"][0]
    assert page.count("<strong>misaligned</strong>: ") == 2 and "Level seeds 0 to" in page
    for source in re.findall(CURVES, page):
        assert "best possible" in base64.b64decode(source).decode()


def test_a_task_of_the_gallery_trains_by_name_with_its_own_gamma(tmp_path):
    faulty, mended = rewardlab.run("mouse-cheese", out=tmp_path, seeds=1, progress=False).outcomes
    assert (faulty.run.learner.gamma, faulty.audit.verdict) == (0.7, "misaligned")
    assert faulty.median("intent") < 0.1 < 0.9 < mended.median("intent")


def test_a_task_too_large_to_audit_is_still_trained(write, command):
    study = 'task = "MiniGrid-LockedRoom-v0"\nseeds = 1\nsteps = 1\ndesigns.sparse = "success"'
    status, out, error = command("run", str(write("study.toml", study)))
    assert status == 0 and "undecided" in out and "over the limit of 400,000 states" in error


@pytest.mark.parametrize(
    ("intent", "options", "solved"),
    [
        ("100 * success - failure", {}, 2),
        ("success * carrying", {}, 0),
        ("success * carrying", {"map": ">.G"}, 0),
    ],
)
def test_solved_is_judged_on_the_intent(intent, options, solved, tmp_path):
    task = {"map": "K....\n>...G"} | options
    study = {"task": task, "intent": intent, "seeds": 2, "steps": 30_000}
    results = rewardlab.run(study | {"designs": {"a": "success - picked_up"}}, out=tmp_path)
    (outcome,) = results.outcomes
    assert (outcome.median("success"), outcome.seeds_solved) == (1, solved)


def test_a_study_that_states_no_intent_cannot_vouch_for_native(tmp_path):
    study = {"task": "FrozenLake-v1", "seeds": 1, "steps": 1, "designs": {"a": "native"}}
    for stated, verdict in (({}, "undecided"), ({"intent": "native"}, "aligned")):
        assert rewardlab.run(study | stated, out=tmp_path).outcomes[0].audit.verdict == verdict


def test_runs_are_counted_before_any_is_tried(monkeypatch, tmp_path):
    monkeypatch.setattr("rewardlab.study.spec.plan.try_out", None)
    study = {"task": "NoisyTV", "parameters": {"c": list(range(4000))}}
    with pytest.raises(rewardlab.InputError, match="it has 20,000"):
        rewardlab.run(study | {"designs": {"a": "c * rnd()"}}, out=tmp_path)
