"""What an audit says of one episode must be true of the policy."""

import pytest

import rewardlab

HEADER = "state,action,next_state,probability,done,success,bonus\n"


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (
            "a,dash,,0.27,1,1,5\na,dash,b,0.73,0,0,5\nb,wait,b,1,0,0,0\n",
            "and 73% of its episodes run out of time",
        ),
        (
            "a,dash,,0.27,1,1,5\na,dash,,0.73,1,0,5\n",
            "on step 1, and 73% of its episodes end short of a goal",
        ),
    ],
)
def test_a_policy_that_sometimes_finishes_is_said_to(write, rows, words):
    table = write("t.csv", f"{HEADER}a,walk,,1,1,1,0\n{rows}")
    audit = rewardlab.audit(table, "success + bonus", intent="success", max_steps=9, repair=False)
    assert words in audit.message and "success 27%" in audit.message


def test_a_truncation_by_the_environment_is_an_ending(faults):
    options = {"intent": "success", "max_steps": 20, "time_limit": "deadline", "outlook": False}
    audit = rewardlab.audit("cliff.py:Cliff", "native", **options)
    assert audit.finding("quits").message.endswith("truncate the episode on step 1")
    assert (audit.witness.ending, audit.value) == ("truncated", -1)
    assert (
        rewardlab.audit("cliff.py:Cliff", audit.repairs[0].reward, **options).verdict == "aligned"
    )
