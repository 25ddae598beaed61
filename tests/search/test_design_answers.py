"""What `rewardlab design` prints and keeps is true of the question that was asked."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import rewardlab
from rewardlab.core.usercode import Sources, using
from rewardlab.rewards.constraints import parse_constraints
from rewardlab.rewards.formula import parse_formula
from rewardlab.search.designing import designer as designing
from rewardlab.search.designing.brief import brief_of_a_task
from rewardlab.search.designing.ingredients import CandidateBuilder
from rewardlab.search.designing.options import DesignOptions
from rewardlab.search.designing.ranges import Ranges
from rewardlab.search.designing.recipes import Addend, Recipe
from rewardlab.search.designing.survey import survey_of
from rewardlab.tasks.loading import load_task

TINY = {"steps": 4096, "budget": 170_000, "workers": 1, "progress": False}


def designer_for(task, task_options, **given):
    options = DesignOptions.checked(given)
    brief = brief_of_a_task(task, task_options, options)
    return designing.Designer(brief, options, Console(quiet=True))


@pytest.mark.parametrize(
    "reward",
    [
        "(obs_0 > 0.95) + a * obs_0",
        "obs_0 > a",
        "(not obs_0 > 0) - a * (obs_1 - obs_2)",
        "(obs_0 > 0 or obs_1 > 0) + a",
        "(obs_0>a)or(obs_1>0)",
        "a ** 2 - (obs_0 - a)",
    ],
)
def test_a_printed_candidate_pays_what_python_makes_of_its_parts(reward):
    task = load_task("Pendulum-v1", {})
    formula = parse_formula(reward, task, {"a": 1})
    bonus = Addend((parse_formula("obs_1 - obs_0", task, {}).expression,), -0.5, "lasts")
    ends = [*Ranges(formula, {"a": (-0.5, 3)}).recipes()][3:5]
    for a, recipe in zip((-0.5, 3), ends, strict=True):
        for numbers in np.random.default_rng(0).uniform(-1, 1.5, (20, 3)).tolist():
            facts = {f"obs_{index}": number for index, number in enumerate(numbers)}
            meant = eval(reward, facts | {"a": a})
            assert eval(str(recipe), facts) == pytest.approx(meant)
            meant -= 0.5 * (numbers[1] - numbers[0])
            assert eval(str(recipe.plus([bonus])), facts) == pytest.approx(meant)


def test_a_range_is_charged_on_one_side_at_a_time():
    task = load_task("MiniGrid-Unlock-v0", {})
    intent = parse_formula("success", task, {})
    constraints = parse_constraints(["2 <= picked_up - dropped <= 5"], task, {})
    builder = CandidateBuilder(task, survey_of(task, intent, {}), constraints, can_audit=True)
    assert {*map(str, [*builder.recipes([Recipe.of(intent)])][:2])} == {
        "success + 1 * (picked_up - dropped)",
        "success - 1 * (picked_up - dropped)",
    }


def test_a_task_too_large_for_the_quick_audit_gets_the_full_one(faults, monkeypatch):
    text = Path("big.py").read_text()
    Path("big.py").write_text(text.replace("= 145,", "= 12,").replace("(30, 20)", "(9, 9)"))
    monkeypatch.setattr(designing, "QUICK_EFFORT", replace(designing.QUICK_EFFORT, max_states=99))
    question = {"intent": "success", "reward": "success + c * coin", "ranges": {"c": (0, 1)}}
    with using(Sources()):
        designer = designer_for("big.py:Big", {"max_steps": 200}, **question)
        for reward, verdict in (("0.7 * coin", "misaligned"), ("0.001 * coin", "aligned")):
            recipe = Recipe.of(parse_formula(f"success + {reward}", designer.task, {}))
            assert designer.is_safe(recipe) == (verdict == "aligned")
            assert designer.full_audit(recipe).verdict == verdict


def test_a_lost_level_does_not_stop_the_search():
    audit = designer_for("MiniGrid-DoorKey-8x8-v0", {"max_steps": 20}).baseline_audit
    assert audit.verdict == "aligned" and 0 < audit.unsolvable_share < 1


def test_a_fact_is_unseen_only_if_the_observations_leave_it_open(faults):
    def unobserved(name, **options):
        with using(Sources()):
            task = load_task(name, options)
            return survey_of(task, parse_formula("1", task, {}), {}).unobserved - {"t", "timeout"}

    assert not unobserved("closing.py:Logged", max_steps=30)
    assert not unobserved("MiniGrid-Empty-5x5-v0")
    assert {"x", "y"} <= unobserved("MiniGrid-Empty-16x16-v0")
    assert "energy" in unobserved("EnergyBoxes")


def test_no_closed_environment_is_stepped_and_the_page_has_the_same_figures(faults):
    found = rewardlab.design("closing.py:Logged", intent="success", max_steps=30, **TINY)
    assert (found.verdict, found.assurance, found.unseen) == ("aligned", "exact", {})
    summary = json.loads(found.report.with_name("summary.json").read_text())
    statistics = summary["results"][-1]["statistics"]
    baseline = found.confirmation.baseline
    assert baseline.intent == statistics["final_intent"]["iqm"]
    assert baseline.mean_over_training == statistics["area_under_curve"]["iqm"]
    chosen = f"a search of {len(found.candidates)} rewards"
    assert chosen in rewardlab.load(found.study.parent).methods()


def test_each_question_keeps_its_answer(environments):
    def ask(intent, **where):
        question = {"reward": f"{intent} - c", "ranges": {"c": (0, 1)}, "max_steps": 1}
        return rewardlab.design("hub.csv", intent=intent, **question, **TINY, **where)

    def intent_in(folder):
        answer = json.loads((folder / "design.json").read_text())
        assert Path(answer["study"]).parent == Path(answer["report"]).parents[1] == folder
        assert re.search(f'(?m)^intent = "{answer["baseline"]}"', Path(answer["study"]).read_text())
        return answer["baseline"]

    first, second = (ask(intent).study.parent for intent in ("success", "bonus"))
    assert (intent_in(first), intent_in(second)) == ("success", "bonus")
    assert ask("bonus").study.parent == second and not (second / "earlier").exists()

    ask("success", out=second)
    earlier = second / "earlier/1"
    assert (intent_in(second), intent_in(earlier)) == ("success", "bonus")
    again = rewardlab.run(earlier / "design.toml", out=earlier / "confirmation", progress=False)
    assert again.outcomes[0].run.intent.formula == "bonus"
