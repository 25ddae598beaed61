import numpy as np
import pytest

import rewardlab
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.table.transitions import parse_transitions
from rewardlab.tasks.task import FRESH_LEVELS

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
    assert lone_start.state_facts()["level"].tolist() == [0, 4]


def test_durations_move_the_clock_and_an_overrun_pays_nothing(write):
    path = write("t.csv", "state,action,next_state,duration,pay\na,work,a,4,1\n")
    env = rewardlab.make(path, "pay + 10", max_steps=10)
    env.reset()
    steps = [env.step(0)[1:] for _ in range(3)]
    assert [(paid, truncated, info["t"], info["pay"]) for paid, _, truncated, info in steps] == [
        (11, False, 1, 1),
        (11, False, 5, 1),
        (0, True, 9, 0),
    ]


def test_an_action_that_is_not_offered_stands_for_the_first_that_is(write):
    env = rewardlab.make(write("t.csv", CLEAN), "pay", max_steps=9)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]
    assert env.step(2)[4]["action"] == 0


def test_many_states_keep_their_numbers():
    rows = "".join(f"s{n},go,s{(n + 1) % 700},{(n + 1) % 700}\n" for n in range(700))
    task = load_task("t.csv", {"max_steps": 900}, "state,action,next_state,place\n" + rows)
    environments = task.environments(np.random.default_rng(0), 1, 800, FRESH_LEVELS)
    rollout = environments.rollout(task.random_policy)
    states = rollout.observations[:, :4].copy().view(np.int32)[rollout.seen[0], 0]
    assert states.tolist() == rollout.batch.before["place"][0].tolist()
    assert states.tolist() == [n % 700 for n in range(800)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("climb,high", "climb,HIGH"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        '"My ladder, second try\n\n' + CLEAN,
        CLEAN.replace("state,action,next_state", '"State",ACTION,Next State').replace("pay", "Pay"),
        CLEAN.replace("0.25", "1/4").replace("0.75", "75%"),
        CLEAN.replace("nowhere,1,1,1", ",,TRUE,").replace("1,0,0\n", "1\n"),
    ],
)
def test_files_as_people_save_them(text, write):
    table = load_task(str(write("t.csv", text)), {"max_steps": 9}).table
    np.testing.assert_equal(vars(table), vars(parse_transitions(CLEAN)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header line names the columns state, action, next_state"),
        (CLEAN.replace("next_state", "to"), "no header line names the columns next_state"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("0.75", "0.7"), "line 2: .*'climb' in the state 'low' sum to 0.95"),
        (CLEAN.replace("climb,high", "climb,hihg"), "line 2: .*'hihg'.* no actions.*'high'"),
        (CLEAN.replace("0.25", "-0.25"), "line 2: probability must be from 0 to 1"),
        (CLEAN.replace(",3,", ",2.5,"), "line 2: duration must be a whole number"),
        (CLEAN.replace("nowhere,1,1", "nowhere,1,2"), "line 5: done must be 0 or 1"),
        (CLEAN.replace("-0.5", "lots"), "line 4, column 'pay': 'lots' is not a number"),
        (CLEAN.replace("-0.5", "inf"), "line 4, column 'pay': 'inf' is not finite"),
        (CLEAN.replace("-0.5", "-0,5").replace("5,0\n", "5,3\n"), "line 4: .* column with no name"),
        (CLEAN.replace("1.125", '"1,125"'), "line 2, column 'pay': '1,125' is ambiguous"),
        (CLEAN.replace("low,rest", ",rest"), "line 4: state must be a name"),
        (CLEAN.replace("low,rest", "Low,rest"), "line 4: the states 'Low' and 'low' differ only"),
        (CLEAN.replace("height", "PAY"), "two columns are named 'pay'"),
        (CLEAN.replace("height", "timeout"), "built-in fact"),
        (CLEAN.replace("height", "return"), "could not name the column 'return'"),
        (CLEAN.replace("probability", "probabilty"), "'probabilty'.*'probability'"),
        (CLEAN.replace("duration", "durations"), "'durations'.*'duration'"),
        (CLEAN + "".join(f"low,a{n},low\n" for n in range(300)), "over the limit of 256"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(rewardlab.InputError, match=message):
        load_task("t.csv", {"max_steps": 9}, text)
