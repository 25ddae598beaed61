"""The dissertation's studies, and the judging of its claims."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rewardlab.analysis.results import Audit
from rewardlab.api import reproduce as whole
from rewardlab.api.run import prepare
from rewardlab.dissertation import claims
from rewardlab.learn.episodes import Score
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.summary import Summary
from rewardlab.study.spec.runs import conditions
from rewardlab.study.storage.evidence import Behaviour, Evidence, Measurements
from rewardlab.study.storage.tables import write_scores

ORIGINAL = Path(__file__).parents[3] / "shared" / "original"
needs_original = pytest.mark.skipif(not ORIGINAL.exists(), reason="needs the original's files")


def settings(run, *others):
    learner = run.learner.model_dump(exclude={"total_timesteps", *others})
    cost = sorted(each for each in run.reward.parameters.values() if each < 0.1)
    return repr((run.task.id, run.task.options["max_steps"], run.design, cost, learner))


@needs_original
@pytest.mark.parametrize(
    ("name", "files", "others"),
    [
        ("time-cost", ["exp-1"], []),
        ("gae-lambda", ["exp-1-mc"], ["num_envs"]),
        ("lifetime", ["exp-2", "exp-2-b"], []),
        ("energy-budget", ["exp-3"], []),
    ],
)
def test_a_bundled_study_has_the_settings_of_the_originals_file(name, files, others):
    theirs = [prepare(ORIGINAL / f"experiments/{file}.csv", [1])[0].runs for file in files]
    ours = {settings(run, *others) for run in prepare(name, [1])[0].runs}
    assert ours == {settings(run, *others) for runs in theirs for run in runs}


@needs_original
def test_the_published_onsets_are_those_of_the_published_curves():
    found = {}
    with (ORIGINAL / "empty16-median-length.csv").open() as file:
        for row in csv.DictReader(file):
            if float(row["median_length"]) < claims.SHORT:
                by_design = found.setdefault(float(row["gae_lambda"]), {})
                by_design.setdefault(row["design"], int(row["step"]))
    assert found == claims.PUBLISHED_ONSETS


def invented(name, folder, score):
    """The study's outcomes, had each seed stayed near the score of its run."""
    outcomes, rng = [], np.random.default_rng(0)
    for runs in conditions(prepare(name, [*range(6)])[0].runs):
        levels = {run.seed: score(run) * rng.uniform(0.99, 1.01) for run in runs}
        curves = {
            seed: {step: Score(1, intent=level * (1 + step % 2)) for step in range(9)}
            for seed, level in levels.items()
        }
        meals = Measurements(by_seed={}, span=16, meals={s: [v, v, 999] for s, v in levels.items()})
        audit, behaviour = (
            Audit(verdict="aligned", message=""),
            Behaviour(median_seed=0, eating=meals),
        )
        evidence = Evidence(seeds=[], audit=audit, behaviour=behaviour)
        outcomes.append(Outcome(runs[0], curves, {}, {}, {}, evidence, None))
    return Summary(name, "", folder, outcomes, {}, {})


def verdicts(found):
    return {each.claim: each.finding.verdict for each in found}


def test_each_claim_reads_its_designs_the_right_way_round(tmp_path):
    study = invented("time-cost", tmp_path, lambda run: -200 if run.design == "B" else -100)
    assert set(verdicts(claims.time_cost(study)).values()) == {"reproduced"}

    study = invented("lifetime", tmp_path, lambda run: 400 if run.design == "goal" else 100)
    held = [
        words
        for words, verdict in verdicts(claims.lifetime(study)).items()
        if verdict == "reproduced"
    ]
    assert [words.split()[1] for words in held] == ["EnergyBoxes", "Delay", "Delay", "Delay"]

    shaped = invented("lifetime-shaped", tmp_path, lambda run: 400)
    studies = {"lifetime": study, "lifetime-bootstrap": replace(study), "lifetime-shaped": shaped}
    assert set(verdicts(claims.shaping(studies)).values()) == {"reproduced"}


def test_an_onset_is_the_start_of_the_first_update_whose_median_is_short(tmp_path):
    def score(run):
        return -100 * (1 + (run.learner.gae_lambda < 0.9) * (1 + (run.design == "B")))

    study = invented("gae-lambda", tmp_path, score)
    for run in prepare("gae-lambda", [*range(6)])[0].runs:
        first_short = 11 if run.seed else 1
        curve = {16_384 * n: Score(1, 30 if n >= first_short else 900) for n in range(1, 20)}
        (tmp_path / run.folder).mkdir(parents=True)
        with (tmp_path / run.folder / "curves.csv").open("w") as file:
            write_scores(file, [], [], [(run, curve)])
    found = list(claims.gae_lambda(study))
    assert {each.finding.ours.value for each in found[:15]} == {163_840}
    assert [each.finding.verdict for each in found[15:]] == ["reproduced"] * 5


def test_each_study_leaves_a_figure_and_a_table_of_its_seeds(tmp_path, monkeypatch):
    monkeypatch.setattr(whole, "STUDIES", ["energy-budget"])
    whole.run_studies(tmp_path, seeds=1, progress=False)
    with (tmp_path / "energy-budget.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["design"], row["possible_intent"]) for row in rows] == [
        ("goal", "100.0"),
        ("lifetime", "100.0"),
    ] * 2
    assert (tmp_path / "energy-budget.png").stat().st_size > 10_000
