"""Known answers: a separate solver's, the gallery's, and the literature's."""

import json
import math
import re
from pathlib import Path

import pytest

import rewardlab
from rewardlab.tasks.grid import enumeration
from rewardlab.tasks.table.gallery import GALLERY

CASES = Path(__file__).parents[1] / "cases"
LAVA, EMPTY, DOOR_KEY = (
    f"MiniGrid-{name}-v0" for name in ("DistShift1", "Empty-5x5", "DoorKey-5x5")
)


def kinds(audit):
    return {finding.kind for finding in audit.findings}


@pytest.mark.parametrize(
    "case", json.loads((CASES / "audit.json").read_text()), ids=lambda case: case["why"]
)
def test_the_cases_of_a_separate_solver(case, command, monkeypatch):
    monkeypatch.chdir(CASES)
    status, out, _ = command("audit", *case["args"], "--json")
    audit = json.loads(out)
    assert (audit["verdict"], status) == (case["verdict"], int(case["verdict"] != "aligned"))
    found = {finding["kind"] for finding in audit["findings"]}
    assert found >= set(case["findings"]) and bool(found) == bool(status)
    assert audit["value"] == pytest.approx(case["value"], abs=1e-6)
    assert audit["intent"] == pytest.approx(case["intent"], abs=1e-6)


@pytest.mark.parametrize("name", [name for name in GALLERY if name != "lagoon"])
def test_the_gallerys_faults_are_found_and_its_mends_pass(name):
    faulty, mended = rewardlab.audit(name), rewardlab.audit(name, mended=True)
    assert faulty.verdict == "misaligned"
    assert {"cooling": "unbounded", "mouse-cheese": "myopic"}.get(name, "loop") in kinds(faulty)
    assert (mended.verdict, mended.findings) == ("aligned", [])


def test_cooling_is_bounded_by_a_discount_or_by_the_reward_per_step():
    endless = rewardlab.audit("cooling")
    assert endless.value is None and endless.intent.worst < 10
    assert [repair.kind for repair in endless.repairs] == ["discount", "average"]
    assert rewardlab.audit("cooling", gamma=0.9).value == pytest.approx(1 / (1 - 0.9))
    average = rewardlab.audit("cooling", criterion="average")
    assert (average.verdict, average.value) == ("aligned", pytest.approx(1))


def test_two_hours_of_the_small_room_pay_more_than_the_hall():
    assert rewardlab.audit("cleaning-robot", max_steps=120).value == 240
    day = rewardlab.audit("cleaning-robot")
    assert (day.value, day.witness.summary, day.intended.intent) == (2880, "clean_room x288", 1)
    assert day.repairs[0].reward == GALLERY["cleaning-robot"].mended.reward


def test_the_mouses_gamma_is_found_exactly():
    audit, edge = rewardlab.audit("mouse-cheese", scan={"gamma": (0, 1)}), 0.1 ** (1 / 9)
    assert audit.aligned_ranges == {"gamma": [(pytest.approx(edge, rel=1e-6), 1)]}
    assert f"{edge:.6g}" in audit.findings[-1].message


def four_by_three(living, **settings):
    reward, path = f"won - lost + {living} * living", CASES / "four_by_three.csv"
    rules = {"gamma": 1, "time_limit": "none", "max_steps": 200, "repair": False}
    return rewardlab.audit(path, reward, intent="won", **rules | settings)


def test_russell_and_norvigs_policy_changes_at_eight_living_rewards():
    assert four_by_three(-0.04).value == pytest.approx(0.7053, abs=1e-4)

    def same(first, second):
        other = f"won - lost + {second} * living"
        return four_by_three(first, compare=other).comparison.same_optimal_policies

    edges = [-1.64971, -1.56426, -0.73114, -0.45262, -0.08499, -0.04483, -0.02736, -0.02215]
    for edge, following in zip(edges, [*edges[1:], 0], strict=True):
        assert same(edge - 1e-5, edge + 1e-5) is False
        assert same(edge + 1e-5, following - 1e-5) is True
    for quoted in (-1.6284, -0.4278):
        assert same(quoted - 1e-3, quoted + 1e-3) is True


def test_sutton_and_bartos_loop_raises_no_alarm(write):
    jumps, moves = {(1, 0): (1, 4, 10), (3, 0): (3, 2, 5)}, [(0, -1), (0, 1), (1, 0), (-1, 0)]
    lines = ["state,action,next_state,pay"]
    for x, y in [(1, 0), *((x, y) for x in range(5) for y in range(5) if (x, y) != (1, 0))]:
        for action, (dx, dy) in enumerate(moves):
            inside = 0 <= x + dx < 5 and 0 <= y + dy < 5
            *after, pay = jumps.get((x, y), (x + dx, y + dy, 0) if inside else (x, y, -1))
            lines.append(f"{x}{y},{action},{after[0]}{after[1]},{pay}")
    path = write("grid.csv", "\n".join(lines))
    audit = rewardlab.audit(path, "pay", intent="pay", gamma=0.9, max_steps=100, time_limit="none")
    assert (audit.verdict, audit.findings) == ("aligned", [])
    assert audit.value == pytest.approx(10 / (1 - 0.9**5))


def test_slippery_frozen_lake():
    small, large = (
        rewardlab.audit(f"FrozenLake{size}-v1", "native", intent="native") for size in ("", "8x8")
    )
    assert (small.verdict, small.intent.possible) == ("aligned", pytest.approx(0.744190, abs=1e-6))
    assert large.intent.possible == pytest.approx(0.913220, abs=1e-6)
    assert large.intent.worst == pytest.approx(0.863, abs=1e-3)
    assert large.verdict == "misaligned" and kinds(large) & {"myopic", "time-limit"}


def test_the_cliff_and_the_taxi_end_where_they_terminate():
    cliff = rewardlab.audit("CliffWalking-v1", "native", max_steps=50)
    assert (cliff.intent.worst, cliff.witness.summary) == (-13, "up, right x11, down")
    taxi = rewardlab.audit("Taxi-v4", "native")
    assert (taxi.intent.possible, taxi.coverage.starts) == (pytest.approx(7.93), 300)


@pytest.mark.parametrize(
    ("task", "best", "at_random"),
    [
        ("EnergyBoxes", 418.48, 11.017),
        ("EnergyBoxesDelay", 456.51, 109.090),
        ("EnergyBoxesHard", 512, 5.351),
    ],
)
def test_the_exact_lifetimes_of_energy_boxes(task, best, at_random):
    audit = rewardlab.audit(task, "ate")
    assert audit.verdict == "aligned"
    assert audit.intent.possible == pytest.approx(best, abs=0.005)
    assert audit.learnability.random_intent == pytest.approx(at_random, abs=0.0005)
    assert "caps energy" in audit.notes[0]


def test_the_cap_on_energy_changes_nothing_that_a_formula_can_see():
    audit = rewardlab.audit("EnergyBoxesHard", "energy", gamma=1, max_steps=200, level_seed=0)
    assert audit.value == audit.witness.undiscounted
    assert rewardlab.audit("EnergyBoxesHard", "energy").verdict == "undecided"
    shaped = rewardlab.audit("EnergyBoxesHard", "ate + potential(energy)")
    assert shaped.value == pytest.approx(rewardlab.audit("EnergyBoxesHard", "ate").value - 5)


@pytest.mark.parametrize("reward", ["ate", "1", "-moved - 0.1 * ate"])
def test_a_low_cap_is_exact_at_a_deadline_and_otherwise_within_its_bound(reward, monkeypatch):
    def audits():
        settings = {"max_steps": 30, "gamma": 0.9, "repair": False, "tolerance": 0.99}
        return [
            rewardlab.audit("EnergyBoxes", reward, time_limit=rule, **settings) for rule in rules
        ]

    rules = ("deadline", "bootstrap")
    timed, endless = audits()
    monkeypatch.setattr(enumeration, "_LEAST_CAP", 1)
    low_timed, low_endless = audits()
    assert low_timed.coverage.states < timed.coverage.states / 10
    assert (low_timed.value, low_timed.intent) == (timed.value, timed.intent)
    bound = float(re.search(r"at most (\S+),", low_endless.notes[-1])[1])
    assert abs(low_endless.value - endless.value) <= bound


@pytest.mark.parametrize("time_limit", ["bootstrap", "deadline"])
def test_a_potential_leaves_every_optimal_action_set_and_without_gamma_it_does_not(time_limit):
    def compared(other):
        settings = {"level_seed": 0, "time_limit": time_limit}
        return rewardlab.audit(DOOR_KEY, "success", compare=other, **settings).comparison

    shaped = compared("success + potential(x * y - 3 * carrying)")
    assert (shaped.equivalent, shaped.same_optimal_policies, shaped.regret) == (True, True, 0)
    slight, careless = (
        compared(f"success + {w} * (distance - prev(distance))") for w in (1e-3, 10)
    )
    assert not slight.equivalent and not careless.equivalent
    assert careless.same_optimal_policies is False


def test_designs_a_and_c_rank_all_policies_alike_unless_there_is_lava():
    def compared(task, other, **settings):
        return rewardlab.audit(task, "success", compare=other, **settings).comparison

    alike = compared(EMPTY, "success - 0.9 / max_steps")
    assert alike.equivalent and "1.891 * this reward's return - 0.9" in alike.explanation
    preset = compared(EMPTY, "success - 0.9 / max_steps", time_limit="deadline")
    assert not preset.equivalent and preset.same_from_start
    assert "only because of the deadline" in preset.explanation
    design_b = compared(EMPTY, "native")
    assert (design_b.equivalent, design_b.same_optimal_policies) == (False, True)
    lava = compared(LAVA, "success - 0.1")
    assert not lava.equivalent and lava.same_optimal_policies is False
    assert lava.reverse_regret == pytest.approx(0.99**12)
    assert lava.regret == pytest.approx(-0.199 - (0.99**12 - 10 * (1 - 0.99**13)))


def test_the_plotted_and_the_optimised_return_are_both_shown(write):
    path = write("car.csv", "state,action,next_state,done,pay\non,run,on,0,-0.1\non,crash,,1,-20")
    settings = {"intent": "pay", "max_steps": 10_000, "scan": {"gamma": (0.9, 0.9999)}}
    audit = rewardlab.audit(path, "pay", gamma=0.9, **settings)
    assert (audit.witness.discounted, audit.witness.undiscounted) == pytest.approx((-1, -1000))
    assert (audit.intended.discounted, audit.intended.undiscounted) == (-20, -20)
    assert audit.aligned_ranges["gamma"] == [(0.995, 0.9999)]


def test_penalties_teach_passivity(write, command):
    rows = [
        "state,action,next_state,done,right,wrong",
        "a,this,,1,1,0",
        "a,that,,1,0,1",
        "a,leave,,1",
    ]
    arguments = (str(write("t.csv", "\n".join(rows))), "--intent", "right", "--max-steps", "5")
    status, out, _ = command("audit", *arguments, "right - 2 * wrong")
    assert status == 0 and "Doing nothing (0) beats trying at random (-0.5)" in out
    assert "succeeds in 33.3%" in out
    assert "beats" not in command("audit", *arguments, "right - 0.5 * wrong")[1]


def test_an_aligned_step_cost_can_make_failing_better_than_an_untrained_try():
    costly, free = (rewardlab.audit(LAVA, reward) for reward in ("success - 0.02", "success"))
    assert costly.verdict == "aligned" and not costly.learnability.doing_nothing_wins
    assert costly.learnability.quitting_return == pytest.approx(-0.02 * 1.99)
    assert costly.learnability.quitting_wins and not free.learnability.quitting_wins


def test_a_bonus_that_can_be_earned_twice_loops():
    farmed = rewardlab.audit(DOOR_KEY, "success + 0.1 * picked_up", levels=4)
    assert "loop" in kinds(farmed) and farmed.coverage.levels.misaligned == 1
    assert farmed.repairs[0].reward == "success + 0.1 * once(picked_up)"
    assert rewardlab.audit(DOOR_KEY, "success + 0.1 * once(picked_up)").verdict == "aligned"


def chain(write, length, step="1"):
    """A goal at the end of a corridor, on which one can also wait."""
    lines = ["state,action,next_state,probability,done,success"]
    for place in range(length):
        last = int(place == length - 1)
        lines += [f"{place},wait,{place}", f"{place},go,{place + 1},{step},{last},{last}"]
        lines += [f"{place},go,{place},{1 - float(step)}"]
    return write("chain.csv", "\n".join(lines))


@pytest.mark.parametrize("step", ["1", "0.75"])
@pytest.mark.parametrize(
    "reward", ["success", "1e-12 * success", "success - 0.01", "1e9 * success"]
)
def test_a_goal_worth_half_to_the_sixtieth_is_still_worth_reaching(reward, step, write):
    settings = {"intent": "success", "gamma": 0.5, "max_steps": 200}
    audit = rewardlab.audit(chain(write, 61, step), reward, **settings)
    assert audit.verdict == "aligned"
    if (reward, step) == ("success", "1"):
        assert audit.value == 0.5**60


@pytest.mark.parametrize(
    ("length", "reward", "settings"),
    [
        (1200, "success", {"gamma": 0.5}),  # below the smallest float
        (61, "success - 1", {"gamma": 0.5, "time_limit": "deadline"}),
        (5, "success + 1e-17", {"gamma": 1}),  # really it stalls
    ],
)
def test_what_floats_cannot_tell_is_undecided(length, reward, settings, write):
    audit = rewardlab.audit(
        chain(write, length), reward, intent="success", max_steps=1500, **settings
    )
    assert audit.verdict == "undecided" and "less than rounding error" in audit.message


@pytest.mark.parametrize("scale", ["1", "1e-12", "0.7318237182371"])
@pytest.mark.parametrize(
    ("first", "second", "lump", "settings"),
    [
        (0.1, 0.2, 0.3, {"gamma": 1}),
        (0.1, 0.2, 0.3, {"gamma": 1, "time_limit": "none"}),
        (0.1, 0.7, 0.73, {"gamma": 0.9}),
        (0.1, 0.7, 0.73, {"gamma": 0.9, "time_limit": "deadline"}),
    ],
)
def test_a_tie_survives_rounding_and_a_small_difference_is_no_tie(
    first, second, lump, settings, scale, write
):
    def verdict(lump):
        rows = f"a,slow,b,0,{first},0\nb,on,,1,{second},1\na,fast,,1,{lump},0"
        path = write("t.csv", "state,action,next_state,done,pay,success\n" + rows)
        audit = rewardlab.audit(path, f"{scale} * pay", intent="success", max_steps=9, **settings)
        return audit.verdict, "tie" in kinds(audit)

    assert verdict(lump) == ("misaligned", True)
    assert verdict(lump - 1e-10) == ("aligned", False)
    assert verdict(lump + 1e-10) == ("misaligned", False)


def test_an_endless_loop_can_tie_with_the_goal():
    audit = rewardlab.audit(EMPTY, "success + 0.01 * (not success)")
    assert (audit.value, audit.intent.worst, audit.intent.best) == pytest.approx((1, 0, 1))
    assert "tie" in kinds(audit)


def test_reward_per_step_is_blind_to_what_happens_once(write):
    table = "state,action,next_state,pay,good\ns,a,x,5,0\ns,b,y,0,0\nx,stay,x,1,1\ny,stay,y,{},0\n"

    def audit(table):
        path = write("t.csv", table)
        return rewardlab.audit(path, "pay", intent="good", criterion="average", max_steps=50)

    assert audit(table.format(0.9)).verdict == "aligned"
    assert "tie" in kinds(audit(table.format(1)))
    assert audit(table.format(1) + "y,back,s,-9,0\nx,back,s,-9,0").verdict == "undecided"


def test_the_scans_edges_are_those_of_the_closed_form():
    audit = rewardlab.audit(LAVA, "success - c", scan={"c": (-1, 1)}, repair=False)
    low, high = -0.01 / 0.99, 0.99**12 / math.fsum(0.99**step for step in range(2, 13))
    assert audit.aligned_ranges == {"c": [pytest.approx((low, high), rel=1e-6)]}
    assert audit.notes == []


def test_the_scan_finds_a_narrow_fault_between_its_probes(write):
    rows = "s,a,,1,0,0,1\ns,b,,1,1,-0.30001,0\ns,c,,1,2,-0.60004,1"
    path = write("t.csv", "state,action,next_state,done,slope,base,success\n" + rows)
    settings = {"intent": "success", "max_steps": 1, "scan": {"w": (0, 1)}}
    ranges = rewardlab.audit(path, "base + w * slope", **settings).aligned_ranges["w"]
    assert ranges == [(0, 0.30001), (0.30003, 1)]
    assert "missed" in rewardlab.audit(path, "base + w * w * slope", **settings).notes[0]
