from pathlib import Path

import numpy as np
import pytest

import rewardlab
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.table.transitions import parse_transitions

CLEAN = """\
state,action,next_state,probability,done,duration,pay,height
low,climb,high,0.25,0,3,1.125,2
low,climb,low,0.75,0,1,0,0
low,rest,low,1,0,1,-0.5,0
high,jump,nowhere,1,1,1,10,7
"""


def test_outcomes_follow_their_probabilities_and_only_offered_actions_are_taken():
    task = load_task("t.csv", {"max_steps": 1000}, CLEAN)
    environments = task.environments(np.random.default_rng(0), 8, 8192, FRESH_LEVELS)
    batch = environments.rollout(task.random_policy).batch
    action, high = batch.facts["action"], batch.before["height"] == 2
    assert set(action[high]) == {2}
    assert (action[~high] == 0).mean() == pytest.approx(0.5, abs=0.01)
    assert (batch.facts["pay"][action == 0] == 1.125).mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_array_equal(batch.terminated, high)


def test_state_facts_are_those_on_which_entering_rows_agree():
    assert set(load_task("t.csv", {"max_steps": 9}, CLEAN).state_facts) == {"height", "max_steps"}
    lone_start = parse_transitions("state,action,next_state,level\na,go,b,4\nb,go,b,4\n")
    np.testing.assert_equal(lone_start.state_facts()["level"], [np.nan, 4])


@pytest.mark.parametrize("reward", ["0.1 * (health - prev(health))", "max(potential(health), -9)"])
def test_a_fact_of_the_start_is_never_invented(reward, faults, write):
    settings = {"intent": "1", "max_steps": 20}
    with pytest.raises(rewardlab.InputError, match="start 'h9', so its 'health' is unknown"):
        rewardlab.audit("doomed.csv", reward, **settings)
    write("given.csv", Path("doomed.csv").read_text() + ",,h9,,,,9\n")
    env = rewardlab.make("given.csv", reward, max_steps=20)
    env.reset()
    assert env.step(1)[1] == (-9 if "potential" in reward else 0)


def test_a_plain_potential_needs_no_start_value_and_the_audit_says_so(faults):
    audit = rewardlab.audit("doomed.csv", "1 + potential(health)", intent="1", max_steps=20)
    assert audit.verdict == "aligned" and "'health' is unknown" in audit.notes[0]


@pytest.mark.parametrize(
    ("row", "message"),
    [(",,high,,,,,2", "next_state must be the start, 'low'"), (",,low,,,,,3", "height must be 0")],
)
def test_a_start_row_must_fit_the_table(row, message):
    with pytest.raises(rewardlab.InputError, match=f"line 6: {message}"):
        parse_transitions(CLEAN + row)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "Unnamed: 0" + text,
        lambda text: text.replace(",", ";").replace(".", ","),
    ],
)
def test_a_table_as_pandas_writes_it(change, faults, write):
    write("t.csv", change(Path("pandas.csv").read_text()))
    audit = rewardlab.audit("t.csv", "success", intent="success", max_steps=5)
    assert (audit.verdict, audit.value) == ("aligned", 0.99)


@pytest.mark.parametrize("number", ["1,200.5", "1.200,5", "1 200,5", "1'200.50"])
def test_a_number_with_thousands_and_decimals(number):
    table = parse_transitions(f'state,action,next_state,pay\na,go,a,"{number}"\na,no,a,"-{number}"')
    assert table.facts["pay"].tolist() == [1200.5, -1200.5]


@pytest.mark.parametrize("row", ["a,go,a,1,200.5,7", "a,go,a,1,200.5,", "a,go,a,1.200,5,"])
def test_an_unquoted_number_does_not_shift_a_row(row):
    with pytest.raises(rewardlab.InputError, match=r"line 2 .* is one number"):
        parse_transitions("state,action,next_state,pay,cost\n" + row)


@pytest.mark.parametrize("name", ["t.txt", "T.TXT", "t.dat", "ladder"])
def test_a_table_or_a_map_is_known_by_its_content(name, write):
    write(name, CLEAN.replace(",", "\t"))
    assert load_task(name, {"max_steps": 9}).table.states == ["low", "high"]
    write(name, ">.G")
    assert load_task(name, {}).layout.kind == "view"


@pytest.mark.parametrize(("name", "words"), [("t.xlsx", "save it as CSV"), ("t.py", "t.py:MyEnv")])
def test_a_file_of_another_kind_is_named_as_that(name, words, write):
    with pytest.raises(rewardlab.InputError, match=words):
        load_task(str(write(name, "PK")), {"max_steps": 9})
