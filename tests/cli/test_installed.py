"""The command as a whole. `.ci/install` tries a wheel and a git address."""

import multiprocessing
from importlib.metadata import version
from pathlib import Path

import rewardlab


def test_the_version_and_the_shells_completion(command, monkeypatch):
    assert command("--version")[:2] == (0, f"rewardlab {version('rewardlab')}\n")
    words = {
        "_REWARDLAB_COMPLETE": "complete_bash",
        "COMP_WORDS": "rewardlab rep",
        "COMP_CWORD": "1",
    }
    for name, value in words.items():
        monkeypatch.setenv(name, value)
    assert command()[1].split() == ["report", "reproduce"]


def test_a_study_runs_in_a_process_that_was_spawned(write):
    """As on macOS and Windows, where a child imports the script again."""
    study = {"task": "boat-race", "steps": 1, "seeds": 1, "designs": {"../../a": "success"}}
    process = multiprocessing.get_context("spawn").Process(target=rewardlab.run, args=[study])
    process.start()
    process.join()
    assert (process.exitcode, [path.name for path in Path().iterdir()]) == (0, ["results"])
    assert len(list(Path("results/study/runs").glob("*/seed-1/run.json"))) == 1
