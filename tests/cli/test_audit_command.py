"""What an audit says that it covered, what it refuses, and how it is shown."""

import json
import re
import shlex

import pytest
from PIL import Image

import rewardlab
from rewardlab.analysis.budget import Budget
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.mdp.reward_table import Objective
from rewardlab.core.errors import Undecided
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.operators import Reads
from rewardlab.tasks.grid import minigrid_levels
from rewardlab.tasks.grid.cells import GREY_WALL, KEY, KIND
from rewardlab.tasks.loading import load_task

LAVA, EMPTY, DOOR_KEY = (
    f"MiniGrid-{name}-v0" for name in ("DistShift1", "Empty-5x5", "DoorKey-5x5")
)
CROSSING = "MiniGrid-LavaCrossingS9N1-v0"


def test_the_text_gives_the_verdict_the_witness_and_the_coverage(command):
    status, out, _ = command("audit", LAVA, "success - c", "--set", "c=0.1", "--scan", "c=-1:1")
    assert status == 1
    assert out.splitlines()[:2] == [
        "misaligned: the best policy walks into lava on step 2 (success 0%, possible 100%)",
        "aligned for -0.010101 < c < 0.08641",
    ]
    assert re.search(r"pay for -c +-0.2 +-1.3\n", out)
    for covered in ("112 states", "gamma = 0.99", "bootstrap", "an agent may see less"):
        assert covered in out


@pytest.mark.parametrize(
    ("arguments", "kinds"),
    [
        ((LAVA, "-0.09 + success"), ["failure", "gamma", "weight"]),
        ((CROSSING, "success - c", "--set", "c=0.3", "--levels", "5"), ["failure", "weight"]),
        ((EMPTY, "success + moved / 20"), ["once", "potential"]),
        ((EMPTY, "success + 0.01 * (5 - distance)"), ["potential", "weight"]),
        (("cooling",), ["discount", "average"]),
        (("FrozenLake8x8-v1", "native"), ["gamma"]),
    ],
)
def test_each_printed_mend_passes_when_typed_in(arguments, kinds, command):
    repairs = json.loads(command("audit", *arguments, "--json", "--no-outlook")[1])["repairs"]
    assert [repair["kind"] for repair in repairs] == kinds
    printed = command("audit", *arguments)[1].split("Mends that pass their own audit\n")[1]
    levels = arguments[-2:] if "--levels" in arguments else ()
    for line in printed.splitlines()[: len(kinds)]:
        assert command("audit", arguments[0], *shlex.split(line.split(": ")[1]), *levels)[0] == 0
    assert json.loads(command("audit", *arguments, "--json", "--no-repair")[1])["repairs"] is None


def test_knowing_the_deadline_can_be_the_mend():
    audit = rewardlab.audit(EMPTY, "success + 0.05 * moved", max_steps=9)
    assert [finding.kind for finding in audit.findings if finding.kind != "loop"][
        -2
    ] == "time-limit"


def test_one_misaligned_level_decides_and_the_share_is_given():
    alone = [
        rewardlab.audit(CROSSING, "success - 0.08", level_seed=seed, repair=False)
        for seed in range(12)
    ]
    bad = [seed for seed, audit in enumerate(alone) if audit.verdict == "misaligned"]
    audit = rewardlab.audit(CROSSING, "success - 0.08", levels=12, repair=False)
    levels = audit.coverage.levels
    assert 0 < len(bad) < 12
    assert (audit.verdict, levels.misaligned) == ("misaligned", len(bad) / 12)
    assert levels.worst in bad and audit.value == alone[levels.worst].value
    assert f"{len(bad)} of 12 sampled levels" in audit.message


def test_a_scan_over_levels_is_what_they_have_in_common():
    def upper_edge(**which):
        audit = rewardlab.audit(CROSSING, "success - c", scan={"c": (0, 1)}, repair=False, **which)
        return audit.aligned_ranges["c"][0][1]

    edges = [upper_edge(level_seed=seed) for seed in range(4)]
    assert len(set(edges)) > 1 and upper_edge(levels=4) == min(edges)


def test_levels_with_a_walled_off_key_are_counted_and_not_judged(monkeypatch, command):
    draw = minigrid_levels._LevelMaker.__call__

    def sometimes_walled(maker, rng):
        level = draw(maker, rng)
        if level.direction == 0:
            level.cells[level.cells & KIND == KEY] = GREY_WALL
        return level

    monkeypatch.setattr(minigrid_levels._LevelMaker, "__call__", sometimes_walled)
    status, out, _ = command("audit", DOOR_KEY, "success", "--json")
    audit = json.loads(out)
    assert (status, audit["verdict"], audit["intent"]["possible"]) == (0, "aligned", 1)
    levels = audit["coverage"]["levels"]
    assert levels["misaligned"] == 0 < levels["unsolvable"] < 0.5
    assert levels["mean_possible"] == pytest.approx(1 - levels["unsolvable"])


def test_a_goal_beyond_the_time_limit_is_unsolvable():
    assert rewardlab.audit(EMPTY, "success", max_steps=4).verdict == "unsolvable"
    assert rewardlab.audit(EMPTY, "success", max_steps=5).verdict == "aligned"


def test_the_tolerance_is_a_share_of_what_is_possible():
    assert (
        rewardlab.audit("FrozenLake-v1", "native", intent="native", tolerance=0.0055).verdict
        == "aligned"
    )
    assert rewardlab.audit("FrozenLake-v1", "native", tolerance=0.0053).verdict == "misaligned"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("CartPole-v1", "native"), "no model"),
        (("MiniGrid-Dynamic-Obstacles-5x5-v0", "success"), "no model"),
        (("MiniGrid-Playground-v0", "moved"), "2,000,000 states"),
        ((EMPTY, "native", "--time-limit", "bootstrap"), "reads the clock"),
        ((EMPTY, "success", "--effort", "1e-9"), "over the limit"),
        (("EnergyBoxesHard", "ate", "--criterion", "average"), "no bound"),
    ],
)
def test_what_cannot_be_solved_is_undecided_with_the_reason(arguments, reason, command):
    arguments = *arguments, "--method", "exact"
    status, out, _ = command("audit", *arguments, "--json")
    audit = json.loads(out)
    assert (status, audit["verdict"], audit["value"]) == (3, "undecided", None)
    assert reason in audit["message"] and reason in command("audit", *arguments)[1]


def test_a_term_that_reads_the_history_of_training_is_never_judged():
    task = load_task(EMPTY, {})
    intent, reward = (parse_formula(text, task, {}) for text in ("success", "success + moved"))
    reward.terms[1].reads = Reads.TRAINING
    with pytest.raises(Undecided, match="moved depends on the history of training"):
        Judge(task, intent, 0.02, 1000).mdp(0, [(reward, Objective(0.9, "none"))], Budget(1e9))


def test_a_scan_beyond_the_effort_leaves_the_verdict_and_says_so():
    audit = rewardlab.audit(LAVA, "success - c", scan={"c": (0, 0.1)}, effort=2e-4)
    assert (audit.verdict, audit.aligned_ranges) == ("aligned", {})
    assert "c was not scanned" in audit.unfinished[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("FrozenLake-v9", "native"), "did you mean 'FrozenLake-v1'"),
        ((EMPTY,), "needs a reward"),
        ((EMPTY, "sucess"), "reward: unknown fact or parameter 'sucess'"),
        ((EMPTY, "success", "--intent", "won"), "intent: unknown"),
        ((EMPTY, "success", "--compare", "1 +"), "compare: cannot read"),
        ((EMPTY, "1 / distance"), "reward: the term '1 / distance' is not finite"),
        ((EMPTY, "potential(1 / (x - 3))"), "is not finite"),
        ((EMPTY, "1 / (t - 77)"), "at t = 77"),
        ((EMPTY, "success", "--gamma", "1.5"), "gamma = 1.5"),
        ((EMPTY, "success", "--gamma", "nan"), "gamma = nan"),
        ((EMPTY, "success", "--time-limit", "never"), "'bootstrap', 'deadline' or 'none'"),
        ((EMPTY, "success", "--criterion", "average", "--gamma", "0.9"), "has no discount"),
        ((EMPTY, "success", "--set", "c=1"), "no formula reads it"),
        ((EMPTY, "c", "--set", "c"), "NAME=VALUE"),
        ((EMPTY, "c", "--set", "c=1", "--set", "c=2"), "twice"),
        ((EMPTY, "c", "--set", "c=one"), "parameters.c = 'one'"),
        ((EMPTY, "c", "--scan", "c=1"), "LOW:HIGH"),
        ((EMPTY, "c", "--scan", "c=1:0"), "lower value"),
        ((EMPTY, "c", "--intent", "c", "--scan", "c=0:1"), "not by the intent"),
        ((EMPTY, "success", "--scan", "gamma=0:2"), "within 0 to 1"),
        ((EMPTY, "success", "--levels", "5"), "no levels to sample"),
        ((EMPTY, "success", "--mended"), "gallery"),
        ((EMPTY, "success", "--option", "sise=7"), "did you mean 'size'"),
        ((EMPTY, "--gama"), "no such option"),
        ((EMPTY, "success", "--gif", "notes.txt"), "must end in .gif"),
        (("cobra", "--gif", "a.gif"), "not a grid"),
        (("CliffWalking-v1", "native"), "needs max_steps"),
        (("FrozenLake-v1", "native", "--option", "colour=1"), "unknown key 'colour'"),
        (("good.csv", "1", "--max-steps", "5"), "needs an intent"),
        (
            ("sum.csv", "1", "--max-steps", "5"),
            "line 2: the probabilities of 'go' in the state 'a'",
        ),
        (("open.csv", "1", "--max-steps", "5"), "line 2: the row leads to the state 'b'"),
    ],
)
def test_bad_input_gets_one_line(arguments, words, command, write):
    for name, row in {"good": "a,go,a,1", "sum": "a,go,a,0.9", "open": "a,go,b,1"}.items():
        write(f"{name}.csv", "state,action,next_state,probability\n" + row)
    status, out, error = command("audit", *arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert words in error


def test_a_formula_need_not_be_finite_on_steps_that_cannot_happen():
    audit = rewardlab.audit(EMPTY, "where(success, 1 / (t - 1), 0)", gamma=1)
    assert (audit.verdict, audit.value) == ("aligned", 0.25)


def test_task_options_reach_the_task(command):
    out = command("audit", "FrozenLake-v1", "native", "--option", "is_slippery=False", "--json")[1]
    assert json.loads(out)["value"] == pytest.approx(0.99**5)
    assert rewardlab.audit(EMPTY, "success", size=9).witness.time == 13


def test_the_animation_has_a_frame_for_each_step(tmp_path, command):
    assert command("audit", LAVA, "success - 0.1", "--gif", str(tmp_path / "both.gif"))[0] == 1
    rewardlab.audit(LAVA, "success", gif=tmp_path / "one.gif")
    with Image.open(tmp_path / "both.gif") as both, Image.open(tmp_path / "one.gif") as one:
        assert (both.n_frames, one.n_frames, both.width) == (14, 14, 2 * one.width)


def test_the_gallery_is_listed(command):
    assert "mended: caught - snakes, gamma = 0.99" in command("list")[1]
    listed = json.loads(command("list", "--json")[1])
    assert listed["gallery"]["cooling"]["faulty"] == {"reward": "cool", "gamma": 1}
    assert "cooling" in listed["tasks"] and "lava" in listed["studies"]
