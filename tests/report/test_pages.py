"""What a page says around its figures, the maps under its heat maps, and the page of an audit."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import rewardlab
from rewardlab.analysis.result_parts import PolicyScore
from rewardlab.analysis.results import Audit
from rewardlab.learn.evaluation import whole_episodes
from rewardlab.report.evidence import visits_of
from rewardlab.search.designing.result import Confirmation, Design, Scores, Tried
from rewardlab.study.results.landmarks import landmarks_of
from rewardlab.study.storage.store import write_json
from rewardlab.tasks.loading import load_task

DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"


def cells(landmarks, kind):
    boxes = (each.box for each in landmarks if kind in (each.kind, each.name))
    return {((west + east) / 2, (south + north) / 2) for west, east, south, north in boxes}


@pytest.mark.parametrize("level", [0, 3])
def test_a_heat_map_is_of_the_level_whose_walls_it_shows(level):
    task = load_task(DOOR_KEY, {})

    def play(levels):
        return whole_episodes(task, task.random_policy, np.random.default_rng(0), 20, levels)

    visits = visits_of(task, level, play)
    real = load_task(DOOR_KEY, {"compiled": False})
    assert (visits.level, visits.landmarks) == (level, landmarks_of(real, level))
    visited = set(zip(*np.nonzero(visits.shares), strict=True))
    assert len(visited) > 5 and not visited & cells(visits.landmarks, "wall")
    assert (
        cells(visits.landmarks, "goal") == {(6, 6)} and cells(visits.landmarks, "start") < visited
    )


def test_the_offices_walls_and_objects_are_read_off_its_table():
    found = landmarks_of(load_task("OfficeWorld", {}), 0)
    walls = cells(found, "wall")
    # The outer wall, and the walls between its 4 x 3 rooms, which have 12 doors.
    assert len(walls) == 2 * (12 + 9) + 3 * 9 + 2 * 12 - 12
    assert (2.5, 0) in walls and (2.5, 1) not in walls
    assert cells(found, "on_coffee") == {(8, 2), (3, 6)} and cells(found, "start") == {(2, 1)}


def test_a_saved_search_becomes_a_page_beside_it(write, command):
    policies = [
        PolicyScore(name=name, paid=paid, paid_interval=[0, 9], intent=intent, intent_interval=None)
        for name, paid, intent in (("<b>hover</b>", 8, 0), ("park", 2, 1))
    ]
    audit = Audit(verdict="suspect", message="it hovers", evidence=policies, candidates=policies)
    Path("a.json").write_text(json.dumps(audit.to_json()), encoding="utf-16")
    assert command("report", "a.json")[:2] == (0, "suspect: it hovers\nReport: a.html\n")
    page = Path("a.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;hover" in page and "<picture" in page and "Methods" not in page
    terms = ["Intent", "Suspect", "Brackets", "Discounted return"]
    assert re.findall("<dt>(.*?)</dt>", page) == terms

    write("a.html", "my own page")
    assert command("report", "a.json")[0] == 2 and Path("a.html").read_text() == "my own page"
    for text in ("", "[]", '{"designs": {}}', '{"verdict": "fine"}'):
        status, _, error = command("report", str(write("b.json", text)))
        assert (status, "audit --json" in error) == (2, True)


def test_the_report_of_a_design_opens_with_the_reward_to_pay(write, command):
    shutil.copytree(Path(__file__).parents[1] / "stored/0.4/table", "made/confirmation")
    run, *_ = json.loads(Path("made/confirmation/study.json").read_text())["runs"]
    scores = Scores(
        solved=1, intent=1, by_seed=[1], mean_over_training=1, steps_to_solve=1, constraints={}
    )
    design = Design(
        reward=run["reward"]["formula"],
        verdict="aligned",
        message="It learns faster.",
        baseline="success",
        confirmation=Confirmation(seeds=1, steps=1, baseline=scores, **scores.model_dump()),
        candidates=[Tried(reward="success + 7 * idle", intent=0.25, seeds=1, steps=4096)],
    )
    write_json(Path("made/design.json"), design.to_json())
    assert command("report", "made")[0] == 0
    page = Path("made/confirmation/report.html").read_text(encoding="utf-8")
    order = [page.index(each) for each in ("<strong>Pay", "What was found", "success + 7 * idle")]
    assert order == sorted(order)
    assert rewardlab.load("made").evaluations[0]["design"] == run["design"]
