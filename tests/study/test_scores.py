"""Runs can be trained for their scores alone."""

from pathlib import Path

import rewardlab
from rewardlab.api.run import prepare
from rewardlab.study.execution.runner import Cores
from rewardlab.study.execution.worker import WorkerSetup
from rewardlab.study.storage.store import Store
from rewardlab.study.storage.versions import claim
from rewardlab.study.training import train

STUDY = {"task": "bicycle", "steps": 8192, "designs": {"a": "success", "b": "-distance"}}


def test_training_gives_the_scores_of_a_whole_study_and_no_report(write):
    runs, store = prepare(STUDY, [1, 2])[0].runs, Store(Path("bare"))
    with claim(store, runs, {"name": "s"}):
        scores = train(runs, store, WorkerSetup(), Cores(1))
    assert not {"report.html", "evidence", "figures"} & {
        path.name for path in store.folder.iterdir()
    }
    reported = rewardlab.run(STUDY, seeds=2, progress=False).outcomes
    assert [each.evaluations for each in scores.designs] == [each.evaluations for each in reported]
    assert len(reported) == 2 and not scores.unfinished
