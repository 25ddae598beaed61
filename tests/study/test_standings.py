"""The order of designs, the baseline and the answer, on curves whose truth is known."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import rewardlab
from rewardlab.analysis.result_parts import IntentRange
from rewardlab.analysis.results import Audit
from rewardlab.api.run import prepare
from rewardlab.learn.episodes import Score
from rewardlab.report.display import Results
from rewardlab.search.designing.brief import brief_of_a_study
from rewardlab.search.designing.options import DesignOptions
from rewardlab.study.results.outcomes import with_evidence
from rewardlab.study.results.trained_design import TrainedDesign, TrainingStats
from rewardlab.study.spec.study_file import checked_study
from rewardlab.study.storage.evidence import Evidence

STEPS = np.arange(21) * 10_000
TASK = {"task": "mouse-cheese", "intent": "success"}


@cache
def any_run():
    study = {"task": "MiniGrid-Empty-5x5-v0", "designs": {"a": "success"}}
    plan, _ = prepare(study | {"constraints": ["bumped <= 1"]}, [1])
    return plan.runs[0]


def rising(at, seeds=5, to=1.0):
    """Curves that climb for 40,000 steps and level off at about step `at`, each a little later."""
    return [to * np.clip(1 + (STEPS - at - 500 * seed) / 40_000, 0, 1) for seed in range(seeds)]


def results_of(curves, baseline=None, unit=1.0, offset=0.0, has_goal=True, bumping=()):
    trained, evidence = [], []
    for name, seeds in curves.items():
        bumps = {"bumped <= 1": 2.0 * (name in bumping)}
        evaluations = {
            seed: {
                int(step): Score(100, 9, y if has_goal else None, unit * y + offset, y, bumps)
                for step, y in zip(STEPS, curve.tolist(), strict=True)
            }
            for seed, curve in enumerate(seeds)
        }
        best = IntentRange(possible=unit + offset)
        audit = Audit(verdict="aligned", message="", intent=best, stake=unit)
        evidence.append(Evidence(release="", seeds=list(evaluations), audit=audit))
        stats = dict.fromkeys(evaluations, TrainingStats(100, 0, True, {}))
        run = any_run().model_copy(update={"design": name})
        trained.append(TrainedDesign(run, evaluations, {}, stats, {}))
    outcomes = with_evidence(trained, evidence)
    return Results("s", "Which is best?", Path("s"), outcomes, {}, {}, baseline)


def told(*arguments, **options):
    summary = results_of(*arguments, **options).to_json()
    ((standings,), (answer,)) = summary["standings"].values(), summary["answer"].values()
    return standings, " ".join(answer)


SIX = {"sparse": rising(0, to=0)} | {
    name: rising(at) for name, at in zip("cabed", (9e4, 5e4, 7e4, 13e4, 11e4), strict=True)
}


def test_the_answer_says_who_solved_and_who_was_fastest_before_how_sure_it_is():
    standings, answer = told(SIX)
    assert standings == {"order": [*"abcde", "sparse"], "leader": "a", "winner": None}
    assert answer.startswith(
        "“a”, “b”, “c”, “d” and “e” solved the task on all 5 seeds. “sparse” solved it on no seed. "
        "“a” learnt fastest: it needed a median of 50,000 steps to solve the task, against 70,000"
    )
    assert "too few seeds" in answer and "--seeds 7" in answer and "baseline" in answer
    printed = repr(results_of(SIX))
    assert printed.startswith("Which is best?") and "[winner]" not in printed
    assert printed.index("a [leads]") < printed.index("130,000") < printed.index("over 200,000")


def test_against_a_baseline_five_seeds_decide_on_the_end_or_on_speed():
    def decided(baseline):
        (both,) = results_of(SIX, baseline).to_json()["comparisons"].values()
        tests = [(name, each) for name in both for each in both[name]["comparisons"]]
        tested = [(name, each) for name, each in tests if each["tested"]]
        # Five tests, each with two of the 252 ways to deal ten seeds.
        assert [each["corrected_p"] for _, each in tested] == pytest.approx([5 * 2 / 252] * 5)
        return {(each["first"], each["second"]): name for name, each in tests if each["differs"]}

    assert decided("sparse") == {(name, "sparse"): "final_intent" for name in "abcde"}
    on_speed = dict.fromkeys([("a", "c"), ("b", "c"), ("c", "d"), ("c", "e")], "area_under_curve")
    assert decided("c") == on_speed | {("c", "sparse"): "final_intent"}
    standings, answer = told(SIX, "sparse")
    assert standings["winner"] is None and "The lead of “a” is not confirmed" in answer
    assert told(SIX, "a")[0]["winner"] == "a"


def test_with_enough_seeds_each_pair_with_the_baseline_gets_both_tests():
    curves = {name: rising(at, seeds=6) for name, at in zip("abc", (5e4, 9e4, 13e4), strict=True)}
    (both,) = results_of(curves, "c").to_json()["comparisons"].values()
    assert all(each["tested"] for ranking in both.values() for each in ranking["comparisons"])
    speeds = [each["corrected_p"] for each in both["area_under_curve"]["comparisons"]]
    assert speeds == pytest.approx([4 * 2 / 924] * 2)


@pytest.mark.parametrize("has_goal", [True, False])
def test_speed_makes_a_winner_only_between_designs_that_end_level(has_goal):
    slow = rising(16e4)
    assert told({"slow": slow, "fast": rising(5e4)}, has_goal=has_goal)[0]["winner"] == "fast"
    lower, _ = told({"slow": slow, "fast": rising(5e4, to=0.7)}, has_goal=has_goal)
    assert (lower["winner"], lower["order"]) == ("slow", ["slow", "fast"])
    lost = [curve * (STEPS < 15e4) for curve in rising(5e4)]
    assert told({"lost": lost, "flat": rising(0, to=0)}, has_goal=has_goal)[0]["leader"] is None


def test_equal_designs_have_no_leader_and_one_that_breaks_a_constraint_cannot_win():
    assert told({"a": rising(5e4), "b": rising(5e4)})[0]["leader"] is None
    for baseline in (None, "a"):
        results = results_of({name: SIX[name] for name in "abc"}, baseline, bumping="a")
        (standings,), (both,) = (
            results.to_json()[k].values() for k in ("standings", "comparisons")
        )
        assert (standings["order"], standings["leader"]) == (["b", "c", "a"], "b")
        assert all("a" not in (each["best"], *each["unbeaten"]) for each in both.values())


@pytest.mark.parametrize("baseline", [None, "b"])
def test_the_intents_units_change_no_order_and_no_test(baseline):
    rng = np.random.default_rng(0)
    # Shuffled curves have equal areas, which rounding tells apart in some units.
    curves = {
        name: [np.r_[0, rng.permutation(np.arange(19) / 19), 1] for _ in range(5)] for name in "abc"
    }

    def found(**units):
        summary = results_of(curves | {"d": rising(5e4)}, baseline, has_goal=False, **units)
        (standings,) = summary.standings.values()
        tests = [each for ranking in standings.rankings for each in ranking.comparisons]
        return standings.to_json(), {(frozenset((t.first, t.second)), t.corrected_p) for t in tests}

    assert found() == found(unit=1e-9) == found(unit=3.7e6) == found(unit=0.1, offset=-50)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"baseline": "sprase"}, "baseline: unknown design 'sprase'; did you mean 'sparse'"),
        ({"baseline": ""}, "baseline: unknown design ''"),
        ({"baseline": ["sparse"]}, "baseline = .* valid string"),
        ({"baseline": "costly"}, r"name one point of its sweep, such as 'costly \(c = 1\)'"),
        ({"baseline": "a", "designs": {"a": "c"}, "parameters": {"c": 1}}, "the only design"),
        ({"designs": {"costly": "-c", "baseline": "costly"}}, "move it above the first"),
        ({"learner": {"baseline": "sparse"}}, "move it above the first"),
    ],
)
def test_a_bad_baseline_is_refused_before_any_work(write, keys, words):
    study = {"designs": {"sparse": "success", "costly": "success - c"}, "parameters": {"c": [1, 2]}}
    with pytest.raises(rewardlab.InputError, match=words):
        rewardlab.run(TASK | study | keys, out="out")
    assert not Path("out").exists()


def test_baseline_is_still_a_name_for_a_design_or_a_parameter_and_design_ignores_the_key():
    study = TASK | {"designs": {"baseline": "success", "other": "success - baseline"}}
    study |= {"parameters": {"baseline": 1}, "baseline": "baseline"}
    assert prepare(study, [1])[0].baseline == "baseline"
    brief = brief_of_a_study(checked_study(Path("s"), study), DesignOptions())
    assert brief.plan(["success"], [1]).baseline is None


def test_naming_a_baseline_trains_nothing_again_and_is_kept_for_the_report(write, command):
    text = 'task = "mouse-cheese"\nsteps = 1\nseeds = 1\n[designs]\na = "success"\nb = "-success"'
    write("s.toml", text)
    assert command("run", "s.toml")[0] == 0
    write("s.toml", f'baseline = "b"\n{text}')
    status, out, err = command("run", "s.toml")
    assert (status, "Training" in err, "[baseline]" in out) == (0, False, True)
    assert json.loads(command("report", "results/s", "--json")[1])["baseline"] == "b"
