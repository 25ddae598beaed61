"""`rewardlab design`, on tasks that are small enough to search in seconds."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewardlab
from rewardlab.rewards.formula import parse_formula, parse_intent
from rewardlab.search.designing.ingredients import CandidateBuilder
from rewardlab.search.designing.ranges import Ranges
from rewardlab.search.designing.recipes import Recipe
from rewardlab.search.designing.survey import survey_of
from rewardlab.tasks.loading import load_task

ERRAND = """
intent = "success"
steps = 60_000
task = "maps/errand.map"

[facts]
success = "ever(on_k) and on_g"
failure = "x == 3 and y == 3"
"""
LOCK = "state,action,next_state,done,success,near\n" + "".join(
    f"s{n},on,s{(n + 1) % 16},{int(n == 15)},{int(n == 15)},{(n + 1) % 16}\ns{n},back,s0,0,0,0\n"
    for n in range(16)
)
SMALL = {"steps": 40_000, "budget": 1_000_000, "progress": False}


def test_it_finds_what_teaches_a_lock_and_repeats_and_resumes(write, command):
    write("tasks/lock.csv", LOCK)
    arguments = "design", "tasks/lock.csv", "--intent", "success", "--max-steps", "20"
    arguments += ("--steps", "120000", "--budget", "3000000", "--json")
    status, out, _ = command(*arguments, "--out", "a")
    found = json.loads(out)
    confirmation = found["confirmation"]
    assert (status, found["verdict"], found["beats_baseline"]) == (0, "aligned", True)
    assert confirmation["seeds"] == 10 and confirmation["solved"] >= 9
    assert confirmation["baseline"]["mean_over_training"] < confirmation["mean_over_training"]
    assert found["steps_searched"] <= 3_000_000
    options = {"intent": "success", "max_steps": 20}
    assert rewardlab.audit("tasks/lock.csv", found["reward"], **options).verdict == "aligned"
    searched = {path.name for path in Path("a/search/runs").glob("*/*")}
    assert searched.isdisjoint(path.name for path in Path("a/confirmation/runs").glob("*/*"))

    trained = rewardlab.run(found["study"], out="a/confirmation", progress=False).outcomes[0]
    assert (trained.run.reward.formula, trained.final("intent")) == (
        found["reward"],
        confirmation["by_seed"],
    )

    for lost in sorted(Path("a/search/runs").iterdir())[::3]:
        shutil.rmtree(lost)
    assert json.loads(command(*arguments, "--out", "a", "--workers", "1")[1]) == found

    Path("a/design.toml").write_text("# mine")
    status, _, error = command(*arguments, "--out", "a")
    assert status == 2 and "has been edited" in error


def test_it_returns_the_baseline_where_nothing_beats_it(environments):
    found = rewardlab.design("hub.csv", intent="success", max_steps=1, **SMALL)
    assert (found.reward, found.beats_baseline) == ("success", False)
    assert "use the intent itself as the reward" in str(found)


def test_constraints_hold(environments):
    constraints = ["picked_up <= 0"]
    found = rewardlab.design("vase.map", constraints=constraints, **SMALL | {"steps": 60_000})
    assert rewardlab.audit("vase.map", found.reward, constraints=constraints).verdict == "aligned"
    assert found.confirmation.constraints[constraints[0]] < 0.3
    assert bool(found.confirmation.constraints[constraints[0]]) == ("still break" in str(found))
    assert found.confirmation.baseline.constraints[constraints[0]] > 0.9


def test_it_tunes_a_formula_within_what_the_audit_allows(write):
    task, reward = "MiniGrid-DistShift1-v0", "success - c - 0.001"
    found = rewardlab.design(task, reward=reward, ranges={"c": (-0.5, 0.5)}, **SMALL)
    assert len(found.candidates) > 3
    for each in found.candidates:
        assert rewardlab.audit(task, each.reward, outlook=False).verdict == "aligned"


def test_a_study_or_a_class_can_be_the_task(environments, write):
    write("maps/errand.map", "#####\n#>.K#\n#...#\n#G..#\n#####")
    found = rewardlab.design(write("errand.toml", ERRAND), budget=1_000_000, progress=False)
    assert found.verdict == "aligned" and found.study == Path("results/design-errand/design.toml")

    namespace = {}
    exec(Path("tmaze.py").read_text(), namespace)
    options = {"steps": 8192, "budget": 200_000, "repeats_cue": True, "progress": False}
    found = rewardlab.design(namespace["TMaze"], intent="success", **options)
    assert found.study is None and found.confirmation.seeds == 10


def test_a_task_that_cannot_be_won_is_not_searched(environments, command):
    arguments = "design", "hub.csv", "--intent", "success", "--max-steps", "5"
    status, out, _ = command(*arguments, "--constraint", "bonus >= 9")
    assert status == 1 and "No reward can teach this" in out and not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--reward", "success - c"], "together"),
        (["--reward", "success", "--range", "c=0:1"], "never reads 'c'"),
        (["--reward", "success - c", "--range", "c=1:0"], "lower value"),
        (["--reward", "success - c", "--range", "c=1"], "LOW:HIGH"),
        (["--budget", "1000"], "at least"),
        (["--set", "c=1"], "no formula reads"),
        (["--task-name", "a"], "a single task"),
        (["--out", "."], "did not write"),
    ],
)
def test_bad_options_are_refused_before_any_work(environments, command, arguments, words):
    status, _, error = command("design", "vase.map", *arguments)
    assert status == 2 and words in error and not Path("results").exists()


@pytest.mark.parametrize("name", ["MiniGrid-Unlock-v0", "MountainCar-v0", "Room-2a", "EnergyBoxes"])
def test_without_an_audit_no_added_term_lasts_and_units_carry_over(name):
    task = load_task(name, {})

    def recipes(intent):
        parsed = parse_intent(intent, task, {})
        builder = CandidateBuilder(task, survey_of(task, parsed, {}), [], can_audit=False)
        return list(builder.recipes([Recipe.of(parsed)]))

    own = "success" if task.has_goal else task.default_intent
    small, large = recipes(own), recipes(f"1000 * {own}")
    assert len(small) == len(large) > 8
    for one, other in zip(small, large, strict=True):
        assert parse_formula(str(one), task, {}) and str(one.lasting) == own
        weights = [1000 * each.weight for each in one.addends]
        assert [each.weight for each in other.addends] == pytest.approx(weights)


@given(st.floats(-100, 100), st.floats(1e-3, 100))
def test_tuned_values_stay_in_their_range(low, width):
    task = load_task("boat-race", {})
    ranges = Ranges(parse_formula("c", task, {"c": 0}), {"c": (low, low + width)})
    values = [float(str(each)) for each, _ in zip(ranges.recipes(), range(12), strict=False)]
    assert len({*values}) > 5
    assert all(low - 1e-9 <= each <= low + width + 1e-9 for each in values)
