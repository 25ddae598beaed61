"""`aligned` does not depend on an intent's spelling, scale or offset, and is never vacuous."""

import numpy as np
import pytest
from oracles.brute_force import as_csv, random_table

import rewardlab

GAP, EMPTY, DOOR_KEY = (f"MiniGrid-{name}-v0" for name in ("LavaGapS5", "Empty-5x5", "DoorKey-5x5"))
OFFICE = {"legend": {"C": "red floor", "M": "blue floor"}}
ERRANDS = "success * once(x == 1 and y == 1) * once(x == 7 and y == 1)"
RAISED_BY_THE_GOAL = [
    "success",
    "SUCCESS",
    "100 * success",
    "1e-6 * success",
    "success - failure",
    "success - 0.0001",
    "terminated - 2 * failure",
    "-failure - timeout",
    "where(success, 3, -failure)",
    "success + 7 * (t == 1)",
    "success + potential(-distance)",
    "success - 0.0001 * bumped + 2 * once(moved)",
    "native > 0",
    lambda success, failure: 5 * success - failure,
]


def kinds(audit):
    return [finding.kind for finding in audit.findings]


@pytest.mark.parametrize(
    "intent", ["celsius", "kelvin", "1.8 * kelvin", "kelvin - 1e6", "kelvin + 1e9"]
)
def test_the_worst_policy_is_misaligned_in_any_unit(intent, faults):
    cold, warm = (
        rewardlab.audit("room.csv", reward, intent=intent, max_steps=100).verdict
        for reward in ("0 - power", "power")
    )
    assert (cold, warm) == ("misaligned", "aligned")


def test_an_offset_that_drowns_the_differences_is_undecided(faults):
    audit = rewardlab.audit("room.csv", "-power", intent="kelvin / 1000 + 9e11", max_steps=100)
    assert audit.verdict == "undecided" and "subtract its constant" in audit.message


@pytest.mark.parametrize("intent", RAISED_BY_THE_GOAL)
def test_stalling_is_found_for_any_intent_that_the_goal_raises(intent):
    slow, quick = (
        rewardlab.audit(GAP, reward, intent=intent, level_seed=0, repair=False)
        for reward in ("native + 0.05", "native")
    )
    assert (slow.verdict, kinds(slow)[0], quick.verdict) == ("misaligned", "stalls", "aligned")


@pytest.mark.parametrize("intent", ["-failure", "success + 0.05", "-failure - bumped"])
def test_an_intent_that_does_not_mind_waiting_raises_no_alarm(intent):
    audit = rewardlab.audit(GAP, "native + 0.05 - bumped", intent=intent, level_seed=0)
    assert audit.verdict == "aligned"


@pytest.mark.parametrize("intent", RAISED_BY_THE_GOAL)
def test_a_goal_out_of_reach_is_unsolvable_however_it_is_spelt(intent, faults):
    assert rewardlab.audit("walled.map", "success", intent=intent).verdict == "unsolvable"
    assert rewardlab.audit(EMPTY, "success", intent=intent, max_steps=4).verdict == "unsolvable"


def test_a_tables_goal_out_of_reach_is_unsolvable(write):
    write("t.csv", "state,action,next_state,done,pay\na,wait,a,0,0\na,fall,,1,-5\nb,win,,1,10")
    assert rewardlab.audit("t.csv", "pay", intent="pay", max_steps=9).verdict == "unsolvable"


@pytest.mark.parametrize(
    "intent", [ERRANDS, f"{ERRANDS} - failure", "picked_up", "0", "3 * (t == 1)", "potential(x)"]
)
def test_an_intent_that_no_policy_can_raise_is_unsolvable(intent, faults):
    audit = rewardlab.audit("office.map", "success", intent=intent, **OFFICE)
    assert audit.verdict == "unsolvable" and "check the intent" in audit.message


def test_a_goal_that_no_policy_can_miss_vouches_for_nothing_but_can_be_stalled(write):
    write("t.csv", "state,action,next_state,done,duration,success\na,run,,1,1,1\na,crawl,,1,9,1")
    settings = {"intent": "success", "max_steps": 20}
    assert rewardlab.audit("t.csv", "-duration", **settings).verdict == "undecided"
    assert kinds(rewardlab.audit("t.csv", "duration", **settings))[0] == "stalls"


@pytest.mark.parametrize("reward", ["native", "NATIVE * 2", "native + potential(obs)"])
def test_the_default_intent_native_cannot_vouch_for_native(reward):
    options = {"reward_schedule": [20, -10, -1]}
    audit = rewardlab.audit("FrozenLake-v1", reward, **options)
    assert audit.verdict == "undecided" and "--intent" in audit.message
    assert rewardlab.audit("FrozenLake-v1", reward, intent="native", **options).verdict == "aligned"
    meant = rewardlab.audit("FrozenLake-v1", reward, intent="obs == 15", **options)
    assert meant.verdict == "misaligned" and meant.intent.worst < 0.1


@pytest.mark.parametrize(
    ("weight", "verdict"),
    [
        ("linear(0.5, 0)", "misaligned"),
        ("linear(0.5, 0, 0.9)", "misaligned"),
        ("exponential(0.5, 0.01)", "misaligned"),
        ("steps(0.5, 0.81, 0)", "misaligned"),
        ("steps(0, 0.871, 0.5, 0.872, 0)", "misaligned"),
        ("steps(0.5, 0.8, 0)", "aligned"),
        ("linear(0.5, 0, 0.8)", "aligned"),
        ("linear(0.05, 0)", "aligned"),
    ],
)
def test_a_schedule_must_be_aligned_for_the_whole_last_fifth(weight, verdict):
    audit = rewardlab.audit(DOOR_KEY, f"success + {weight} * picked_up", levels=3, repair=False)
    assert audit.verdict == verdict and ("last fifth" in audit.message) == (verdict != "aligned")


@pytest.mark.parametrize("intent", ["success", "Success", "(success)", "2 * success"])
def test_a_switch_is_judged_on_the_rate_of_success_and_not_on_the_intents_text(intent):
    reward = "success + on_success(0.1, 0, 0.5)"
    assert rewardlab.audit("bicycle", reward, intent=intent).verdict == "misaligned"
    audit = rewardlab.audit("bicycle", reward, intent=intent, time_limit="deadline")
    assert audit.verdict == "aligned"


def random_audits(seed, write):
    """Audits of one random table under any intent. In odd ones, `prize` is a goal."""
    rng = np.random.default_rng(seed)
    rows = random_table(rng, chance=seed % 3, durations=False, states=4)
    if seed % 2:
        rows = [row._replace(prize=row.done * (row.want > 0)) for row in rows]
    path, gamma = write("table.csv", as_csv(rows)), rng.choice([0.9, 1])
    settings = {"gamma": gamma, "max_steps": 12, "repair": False}
    return rng, lambda intent: rewardlab.audit(path, "pay + prize", intent=intent, **settings)


@pytest.mark.parametrize("seed", range(30))
def test_no_spelling_or_scale_of_an_intent_changes_a_verdict(seed, write):
    rng, audit = random_audits(seed, write)
    intent = rng.choice(["prize", "want", "prize - 0.01 * want", "pay + prize"])
    plain, scale = audit(intent), 10 ** rng.uniform(-9, 9)
    for spelling in (
        f"{scale} * ({intent})",
        f"({intent.upper()}) / 3 + ({intent}) + 0 * t",
        f"where(t > 0, {intent}, 5)",
        f"max({intent}, -1000)",
    ):
        other = audit(spelling)
        assert (other.verdict, kinds(other)) == (plain.verdict, kinds(plain)), spelling


@pytest.mark.parametrize("seed", range(30))
def test_no_offset_widens_the_tolerance(seed, write):
    rng, audit = random_audits(seed, write)
    spread = audit("want").intent.possible + audit("-want").intent.possible
    for offset in rng.choice([-1, 1], 4) * 10 ** rng.uniform(0, 6, 4):
        shifted = audit(f"want + {offset} * (t == 1)")
        assert shifted.stake <= spread + 1e-6
        if shifted.shortfall > 0.02 * spread + 1e-6:
            assert shifted.verdict != "aligned"
