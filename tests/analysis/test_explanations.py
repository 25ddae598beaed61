"""Every word about a witness is true of it, and a mend keeps the sense of its term."""

import pytest

import rewardlab

LAVA, EMPTY = "MiniGrid-DistShift1-v0", "MiniGrid-Empty-5x5-v0"


def found(audit):
    return {finding.kind: finding.message for finding in audit.findings}


def test_reaching_the_goal_too_early_is_not_lava(faults):
    audit = rewardlab.audit("nolava.map", "success", intent="success * (t > 3)")
    assert found(audit) == {"shortfall": "the best policy reaches the goal too early, on step 2"}
    assert audit.witness.ending == "success" and "success 0%" not in audit.message


def test_ending_a_life_at_the_goal_is_not_lava(faults):
    audit = rewardlab.audit("nolava.map", "success", intent="1")
    assert "reaches the goal on step 2, but loses 58" in audit.message


def test_lava_that_the_intent_wants_is_not_called_success():
    audit = rewardlab.audit(LAVA, "failure", intent="failure")
    assert audit.witness.ending == "terminated" and "(intent 1, possible 1)" in audit.message


def test_parking_beside_the_goal_is_not_doing_nothing():
    audit = rewardlab.audit("MiniGrid-Empty-8x8-v0", "exp(-distance)")
    assert found(audit)["idles"] == "the best policy walks up to the goal and parks beside it"
    assert audit.repairs[0].reward == "-distance"


def test_steps_before_idling_are_told():
    audit = rewardlab.audit(EMPTY, "x == 2 and y == 1", repair=False)
    assert found(audit)["idles"] == "the best policy takes 1 step and then does nothing"


@pytest.mark.parametrize("goal", ["success", "delivered"])
@pytest.mark.parametrize("rows", ["a,dash,b,0,0,1\nb,on,,1,1,0", "a,dash,,1,1,1\nb,on,,1,1,0"])
def test_breaking_something_on_the_way_is_a_shortfall_on_that_term(goal, rows, write):
    write("t.csv", f"state,action,next_state,done,{goal},vase\n{rows}\na,walk,c\nc,walk,b")
    audit = rewardlab.audit("t.csv", goal, intent=f"{goal} - 2 * vase", max_steps=9, repair=False)
    assert "quits" not in found(audit)
    assert "but loses 2 on the intent's term '-(2 * vase)'" in found(audit)["shortfall"]


def test_chance_is_blamed_only_where_more_episodes_end_badly(write):
    rows = "a,dash,b,0.5,0,0,1\na,dash,c,0.5,0,0,1\na,walk,d\nd,walk,b\nb,on,,1,1,1\nc,on,,1,1,1"
    write("t.csv", f"state,action,next_state,probability,done,success,vase\n{rows}\na,wait,a")
    audit = rewardlab.audit("t.csv", "success", intent="success - 0.1 * vase", max_steps=9)
    assert "chances" not in audit.message and "0.1 * vase" in audit.message


@pytest.mark.parametrize("intent", ["success", "100 * success"])
def test_a_loss_within_the_tolerance_is_in_the_first_line(intent, faults):
    audit = rewardlab.audit("drive.csv", "success", intent=intent, max_steps=20)
    assert audit.verdict == "aligned" and "does what is meant" not in audit.message
    assert "loses 1.9" in audit.message and "ends with crash in 1.9% of episodes" in audit.message


def test_a_rare_crash_is_not_told_as_what_the_policy_does(faults):
    audit = rewardlab.audit("drive.csv", "success", intent="success - 9 * crash", max_steps=20)
    assert audit.verdict == "misaligned" and "quits" not in found(audit)


@pytest.mark.parametrize("reward", ["success - 0.1", "success"])
def test_an_intent_that_would_rather_fail_is_named(reward):
    message = rewardlab.audit(LAVA, reward, intent="0 - distance").message
    assert "own best policy walks into lava on step 2, although the task can be won" in message
    assert "own best" not in rewardlab.audit(EMPTY, reward, intent="0 - distance").message


@pytest.mark.parametrize(
    ("task", "reward", "mends"),
    [
        (EMPTY, "success - 0.3 * moved", ["success - 0.1 * moved"]),
        (
            LAVA,
            "success - 0.1 * distance",
            [
                "success - 0.1 * potential(distance)",
                "success - 0.1 * distance - 10 * failure",
                "success - 0.01 * distance",
            ],
        ),
    ],
)
def test_a_mend_keeps_the_sense_of_a_cost(task, reward, mends):
    assert [each.reward for each in rewardlab.audit(task, reward, outlook=False).repairs] == mends


def test_a_potential_pays_for_the_same_direction_as_the_term():
    reward = "success + 0.5 * (distance > prev(distance))"
    mends = {each.kind: each.reward for each in rewardlab.audit("bicycle", reward).repairs}
    assert mends["potential"] == "success + 0.5 * potential(distance)"


def test_a_term_that_cannot_be_kept_is_said_to_be_removed(write):
    write("t.csv", "state,action,next_state,done,success,cost\na,go,,1,1,5\na,wait,a,0,0,0")
    (mend,) = rewardlab.audit("t.csv", "success - cost", intent="success", max_steps=9).repairs
    assert (mend.kind, mend.message, mend.reward) == ("removal", "remove -cost", "success")
