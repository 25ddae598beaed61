"""`rewardlab.load`, against the tables that the report writes."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import rewardlab

STORED = Path(__file__).parents[1] / "stored"
SAMPLES = sorted(str(path.parent.relative_to(STORED)) for path in STORED.glob("**/study.json"))
OWN_CODE = 'open("ran", "w").close()\ndef pay(success):\n    return success'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("load")
    (home / "own.py").write_text(OWN_CODE)
    study = {"task": "mouse-cheese", "intent": "success", "steps": 12_288, "seeds": 3}
    study |= {"parameters": {"c": [0.5, 2]}, "metrics": {"wins": "success"}}
    study["designs"] = {"=_$own$": "own.py:pay", "priced": {"reward": "success - c"}}
    study["designs"]["priced"]["learner"] = {"gamma": 0.9}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        rewardlab.run(study, out="out", progress=False)
    (home / "ran").unlink()
    return home / "out"


def assert_same_as_the_file(rows, path):
    with path.open(encoding="utf-8") as file:
        written = list(csv.DictReader(file))
    assert len(rows) == len(written) > 0
    for row, cells in zip(rows, written, strict=True):
        assert list(row) == list(cells)
        assert ["" if each is None else str(each) for each in row.values()] == [
            cell.removeprefix("'") for cell in cells.values()
        ]


def test_the_tables_are_the_studys_with_numbers_and_plain_names(folder):
    results = rewardlab.load(folder)
    assert_same_as_the_file(results.curves, folder / "curves.csv")
    assert_same_as_the_file(results.evaluations, folder / "evaluations.csv")
    assert (results.evaluations[0]["design"], results.evaluations[0]["c"]) == ("=_$own$", None)
    for rows, name in ((results.curves, "curves.csv"), (results.evaluations, "evaluations.csv")):
        ours, theirs = pd.DataFrame(rows), pd.read_csv(folder / name)
        pd.testing.assert_frame_equal(ours.drop(columns="design"), theirs.drop(columns="design"))


@pytest.mark.parametrize("name", SAMPLES)
def test_what_earlier_releases_stored_is_loaded_whole(name):
    results = rewardlab.load(STORED / name)
    assert_same_as_the_file(results.curves, STORED / name / "curves.csv")
    if (path := STORED / name / "evaluations.csv").exists():
        assert_same_as_the_file(results.evaluations, path)
    assert results.plot(Figure().subplots()).get_legend().get_texts()
    home = STORED / name.partition("/earlier")[0]  # which keeps the runs of every version
    facts = json.loads(next(home.glob("runs/*/*/run.json")).read_text())
    assert f"rewardlab {facts['versions']['rewardlab']} (Python" in results.methods()
    assert ("processor was not recorded" in results.methods()) == ("hardware" not in facts)


def test_it_writes_nothing_runs_no_users_code_and_imports_nothing_slow(folder):
    def state():
        return {path: path.stat().st_mtime_ns for path in folder.parent.rglob("*")}

    script = (
        "import sys, rewardlab; r = rewardlab.load('out'); r.curves, r.evaluations, r.methods()\n"
        "print({'numba', 'gymnasium', 'matplotlib', 'pydantic', 'scipy.stats'} & {*sys.modules})"
    )
    before = state()
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder.parent, text=True)
    assert (printed, state()) == ("set()\n", before)


def test_a_plot_has_the_medians_in_the_users_own_style(folder):
    results, axes = rewardlab.load(folder), Figure().subplots()
    with matplotlib.rc_context({"axes.prop_cycle": "cycler(color=['red', 'blue'])"}):
        before = dict(matplotlib.rcParams)
        assert results.plot(ax=axes, measure="return", designs=["priced", "=_$own$"]) is axes
        assert dict(matplotlib.rcParams) == before
    lines, labels = axes.get_legend_handles_labels()
    assert labels == ["priced (c = 0.5)", "priced (c = 2)", "=_$own$"]
    assert [line.get_color() for line in lines] == ["red", "blue", "red"]
    paid = [row["return"] for row in results.evaluations if row["c"] == 2]
    assert list(lines[1].get_ydata()) == list(np.median(np.reshape(paid, (3, -1)), axis=0))
    for wrong in ({"measure": "intnet"}, {"task": "other"}, {"designs": "other"}):
        with pytest.raises(rewardlab.InputError, match="unknown"):
            results.plot(axes, **wrong)


def test_the_methods_name_the_hardware_that_trained_each_run(folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved")
    for number, path in enumerate(moved.glob("runs/*/*/run.json")):
        facts = json.loads(path.read_text())
        assert all(facts["hardware"]) and len(facts["hardware"]) == 1
        path.write_text(json.dumps(facts | {"hardware": ["Z80" if number else "6502"]}))
    methods = rewardlab.load(moved).methods()
    for words in ("Z80 for 8 runs", "6502 for 1 run", "3 seeds (1 to 3)", "for 12,288 steps"):
        assert words in methods
    for words in ("0.9 for priced.", "swept c over 0.5 and 2 for priced.", "num_envs = 16"):
        assert words in methods


def test_unfinished_runs_are_left_out_with_a_warning_and_damage_is_named(folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved")
    shutil.rmtree(next(moved.glob("runs/*own*/seed-2")))
    with pytest.warns(UserWarning, match="1 of the runs"):
        results = rewardlab.load(moved)
    assert list(results.unfinished) == ["=_$own$ on mouse-cheese, seed 2"]
    assert {row["seed"] for row in results.evaluations if row["c"] is None} == {1, 3}
    assert "left out 1 of 9" in results.methods()
    spoilt = next(moved.glob("runs/*/seed-1/curves.csv"))
    spoilt.write_text(spoilt.read_text().replace("4096", "4097"))
    with pytest.raises(rewardlab.InputError, match=r"seed-1.curves.csv: it is damaged"):
        _ = results.curves


def test_a_wrong_folder_is_told_from_the_right_one(folder):
    for wrong in (folder.parent, folder / "report.html", folder / "runs"):
        with pytest.raises(rewardlab.InputError) as error:
            rewardlab.load(wrong)
        assert str(error.value).endswith(f"; load {folder}")
    with pytest.raises(rewardlab.InputError, match="no such folder"):
        rewardlab.load(folder / "nowhere")
