"""Keys and doors as release 0.4 stored them, when the doors were wider."""

import json
import shutil
from pathlib import Path

import pytest

import rewardlab
from rewardlab.explorer.figures import variant_figures

STORED = Path(__file__).parents[1] / "stored" / "key-door"
OLD_RUN = "runs/key-door_learning_1000000/seed-1"


@pytest.fixture
def old(write):
    return shutil.copytree(STORED, Path("old"))


def doors_drawn(results):
    _, _, figure = next(variant_figures(results, "learning"))
    return [door.get_bbox().bounds for door in figure.axes[0].patches[:2]]


def test_old_runs_keep_their_map_and_are_never_mixed_with_new_ones(old, command):
    options = "--steps", "1e6", "--seeds", "1", "--variants", "learning", "--out", "old"
    status, out, error = command("explore", "key-door", *options)
    assert status == 0 and "already stored" not in error and "layout 1" not in out
    assert "layout" in error and "earlier" in error
    for path in (STORED / OLD_RUN).iterdir():
        assert (old / OLD_RUN / path.name).read_bytes() == path.read_bytes()

    new, earlier = (rewardlab.rebuild(each) for each in (old, old / "earlier/1"))
    assert doors_drawn(earlier) == [(70, 180, 60, 10), (390, 380, 10, 60)]
    assert doors_drawn(new) == [(78.5, 180, 43, 10), (390, 388.5, 10, 43)]
    assert earlier.to_json()["runs"] == json.loads((STORED / "summary.json").read_text())["runs"]
    assert [each.to_json()["layout"] for each in (earlier, new)] == [1, 2]
    assert "These runs used layout 1" in earlier.report.read_text(encoding="utf-8")


def test_a_layout_of_a_later_release_is_refused(old, command):
    study = json.loads((old / "study.json").read_text())
    study["runs"][0]["layout"] = 99
    (old / "study.json").write_text(json.dumps(study))
    status, _, error = command("report", "old")
    assert status == 2 and "lacks its layout, 99" in error
