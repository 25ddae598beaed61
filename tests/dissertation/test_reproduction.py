"""The dissertation's studies, and the judging of its claims."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy

from rewardlab.analysis.results import Audit
from rewardlab.api import reproduce as whole
from rewardlab.api.run import prepare
from rewardlab.dissertation import claims
from rewardlab.dissertation.escapes import measure_escape
from rewardlab.dissertation.figures import escape_figure
from rewardlab.dissertation.verdicts import larger_mean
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


def test_an_escape_is_measured_from_the_first_evaluation_that_reaches_100():
    steps = [0, 10, 20, 30, 40]
    # After the escape it is 0%, then 75%, below its best.
    assert measure_escape(steps, [5, 26, 100, 400, 100]) == (True, 20, 0.5, 0.375, 100)
    assert measure_escape(steps, [5, 26, 26, 26, 500]) == (True, 40, 0, None, 500)
    assert measure_escape(steps, [5, 26, 99, 26, 26]) == (False, None, 0, None, 26)


@pytest.mark.parametrize(
    ("escapes", "verdict"), [(36, "reproduced"), (24, "undecided"), (6, "not reproduced")]
)
def test_on_escapes_the_test_of_means_is_fishers_exact_test(escapes, verdict):
    ours, p, found = larger_mean(np.arange(60) < escapes, np.arange(60) < 18)
    exact = scipy.stats.fisher_exact([[escapes, 60 - escapes], [18, 42]]).pvalue
    assert (ours.value, p, found) == (
        pytest.approx(escapes / 18),
        pytest.approx(exact, rel=0.1, abs=0.002),
        verdict,
    )
    katz = scipy.stats.contingency.relative_risk(escapes, 60, 18, 60).confidence_interval()
    assert ours.interval == pytest.approx(tuple(katz), abs=0.25)


def test_the_claims_on_hard_read_their_designs_the_right_way_round(tmp_path):
    study = invented("lifetime-hard", tmp_path, lambda run: 150)
    for seed, curve in study.outcomes[0].evaluations.items():  # goal: late, and then lost
        curve |= {step: Score(1, intent=400 if step == 5 and seed else 26) for step in curve}
    goal, life, *judged = (each.finding for each in claims.hard(study))
    assert (goal.ours.value, life.ours.value) == (5 / 6, 1)
    assert [each.verdict for each in judged] == ["undecided", *["reproduced"] * 3]
    escaped = escape_figure(study).axes[-1].lines[0].get_ydata()
    assert escaped.tolist() == [0] * 5 + [5 / 6] * 4


def test_a_claim_on_hard_is_undecided_if_no_seed_escapes(tmp_path):
    found = list(claims.hard(invented("lifetime-hard", tmp_path, lambda run: 20)))
    assert {each.finding.verdict for each in found[2:5]} == {"undecided"}
    json.dumps([whole.claim_row(each) for each in found], allow_nan=False)


def test_the_larger_study_of_hard_differs_from_the_first_only_in_its_seeds():
    first, larger = (prepare(name, [1])[0].runs for name in ("lifetime", "lifetime-hard"))
    assert {run.folder for run in larger} < {run.folder for run in first}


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
