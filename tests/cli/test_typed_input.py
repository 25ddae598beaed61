"""Files and formulas as people type them give the clean result, or a message with the cause."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewardlab
from rewardlab.api.run import prepare
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

STUDY = """task = "MiniGrid-Empty-5x5-v0"
steps = 9000
[designs]
Hurried = { reward = "-0.1 + success", learner = { gae_lambda = 0.9 } }
[learner]
preset = "dissertation"
"""
TABLE = "state,action,next_state,done,success\nhall,sweep,hall,0,0\nhall,leave,,1,1\n"


def folders(name):
    return [run.folder for run in prepare(name, [1])[0].runs]


@pytest.mark.parametrize(
    "change",
    [
        ("task =", "\N{BYTE ORDER MARK}Task ="),
        ("\n", "\r\n\r\n"),
        ("[designs]", "[DESIGNS]"),
        ("reward", "Reward"),
        ("gae_lambda", "GAE-lambda"),
        ("dissertation", "Dissertation"),
        ("MiniGrid-Empty", "minigrid-empty"),
    ],
)
def test_a_study_is_read_whatever_its_letter_case(change, write):
    assert folders(write("b.toml", STUDY.replace(*change))) == folders(write("a.toml", STUDY))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("task =", "My study\ntask ="), "line 1.*'My study'.*needs a #"),
        (("9000", "9,000"), "line 2.*thousands with _"),
        (("0.9 }", "0,9 }"), "decimals with a point"),
        (('"dissertation"', "dissertation"), "need quotes"),
        (('"dissertation"', "\N{LEFT DOUBLE QUOTATION MARK}dissertation"), "straight quotes"),
        (("steps =", "steps\N{NO-BREAK SPACE}="), "no-break space"),
        (("MiniGrid-Empty-5x5-v0", r"C:\maps\a.csv"), "single quotes"),
        (("steps = 9000", "steps = 9000\nSteps = 1"), "is given twice"),
    ],
)
def test_a_slip_in_a_study_is_named(change, message, write):
    with pytest.raises(rewardlab.InputError, match=message):
        folders(write("a.toml", STUDY.replace(*change)))


def test_an_experiment_file_keeps_the_originals_limit_in_any_letter_case(write):
    typed = "Trials;\r\nEnv_Id;Time Cost;Network\r\n;\r\nminigrid-fourrooms-v0;0,5;Sparse\r\n"
    clean = "env_id,time_cost,network\nMiniGrid-FourRooms-v0,0.5,sparse\n"
    assert folders(write("b.csv", typed)) == folders(write("a.csv", clean))


def test_a_table_may_have_notes_and_a_code_fence():
    typed = (
        "```csv\n" + TABLE.replace("success", "success,Notes").replace("1,1", "1,1,done") + "```"
    )
    table = load_task("t.csv", {"max_steps": 5}, typed).table
    assert {name: each.tolist() for name, each in table.facts.items()} == {"success": [0, 1]}


@pytest.mark.parametrize("slip", ["hall.", "\N{FULLWIDTH LATIN SMALL LETTER H}all"])
def test_a_slip_does_not_split_a_state_in_two(slip):
    with pytest.raises(rewardlab.InputError, match="spell them alike"):
        load_task("t.csv", {"max_steps": 5}, TABLE.replace("hall,leave", f"{slip},leave"))


TASK = load_task("MiniGrid-Empty-5x5-v0", {})
BATCH = (
    TASK.environments(np.random.default_rng(0), 1, 9, LevelSeeds(0, 1))
    .rollout(TASK.random_policy)
    .batch
)
FORMULAS = st.recursive(
    st.sampled_from(["t", "x", "2", "0.5", "1e-2"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner),
        st.builds(
            str.format, st.sampled_from(["-{}", "+{}", "({})", "abs({})", "({}) ** 2"]), inner
        ),
        st.builds(str.format, st.sampled_from(["min({}, {})", "(({}) < ({}))"]), inner, inner),
    ),
    max_leaves=8,
)


@given(
    FORMULAS,
    st.sampled_from([str, str.upper, lambda text: f" {text}\n".replace("-", "\N{MINUS SIGN}")]),
)
def test_a_formula_has_the_value_that_python_gives_it(text, typed):
    formula = parse_formula(typed(text), TASK, {})
    steps = zip(BATCH.facts["t"][0].tolist(), BATCH.facts["x"][0].tolist(), strict=True)
    expected = [float(eval(text, {"t": t, "x": x})) for t, x in steps]
    if max(map(math.fabs, expected)) < 1e6:
        paid, _ = formula(BATCH, RewardContext(0.9, "deadline"), formula.initial_state(1))
        assert paid[0].tolist() == pytest.approx(expected, abs=1e-6)
