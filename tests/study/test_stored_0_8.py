"""What release 0.8 stored still opens."""

import html
import json
from pathlib import Path

import pytest

import rewardlab

STUDIES = ["errand", "recurrent", "control"]


def read(path):
    return json.loads(Path(path).read_text())


def files_of_runs(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("seed-*/*")}


@pytest.mark.parametrize("folder", [*STUDIES, "errand/earlier/1", "design/confirmation"])
def test_a_report_is_rebuilt_with_the_stored_scores(folder, release_0_8, command):
    before, curves = read(f"{folder}/summary.json"), Path(folder, "curves.csv").read_bytes()
    status, out, _ = command("report", folder, "--json")
    assert status == 0 and Path(folder, "curves.csv").read_bytes() == curves
    for new, old in zip(json.loads(out)["results"], before["results"], strict=True):
        for key in ("design", "median", "terms", "metrics", "breaks"):
            assert new[key] == old[key]
        assert new["audit"]["verdict"] == old["audit"]["verdict"]
        assert [seed["intent"] for seed in new["seeds"]] == [s["intent"] for s in old["seeds"]]
    assert len(rewardlab.load(folder).evaluations) > 0


@pytest.mark.parametrize("name", STUDIES)
def test_running_a_study_again_leaves_its_runs_as_they_are(name, release_0_8, command):
    before = files_of_runs(name)
    assert command("run", f"{name}.toml", "--out", name)[0] == 0
    assert before.items() <= files_of_runs(name).items()


@pytest.mark.parametrize("name", STUDIES)
def test_an_agent_plays_as_well_as_it_did(name, release_0_8, command):
    (run,) = read(f"{name}/study.json")["runs"]
    agent = Path(name, run["folder"], "agent.safetensors")
    status, out, _ = command("evaluate", "--checkpoint", str(agent), "--run-code", "--json")
    (result,) = read(f"{name}/summary.json")["results"]
    assert status == 0
    assert json.loads(out)["intent"] == pytest.approx(result["seeds"][0]["intent"], rel=0.25)


@pytest.mark.parametrize("name", ["audit", "audit-levels", "audit-search"])
def test_an_audits_json_becomes_a_page(name, release_0_8, command):
    assert command("report", f"{name}.json")[0] == 0
    page, audit = html.unescape(Path(f"{name}.html").read_text()), read(f"{name}.json")
    assert audit["verdict"] in page
    assert all(finding["message"][1:] in page for finding in audit["findings"])


def test_the_runs_of_a_design_are_all_there(release_0_8):
    stored = read("design/design.json")["confirmation"]
    evaluations = rewardlab.load("design/confirmation").evaluations
    assert len({row["seed"] for row in evaluations}) == stored["seeds"]
    assert len(rewardlab.load("design/search").evaluations) > 0
