"""A reward is blamed only on evidence, and the words about a policy are true of it."""

import json
from itertools import islice
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from generated.cases import aligned_cases

import rewardlab
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import parse_formula
from rewardlab.search.candidates import plain_candidates
from rewardlab.search.records import record
from rewardlab.search.returns import returns
from rewardlab.tasks.loading import load_task

BRIEF = {"intent": "success", "method": "search", "effort": 0.01, "repair": False}


class Track(gymnasium.Env):
    """Drive 10 m. The idle engine adds `drift`, and at `luck` an episode starts near the goal."""

    observation_space = gymnasium.spaces.Box(0, 10, (1,))
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, drift=0.0, luck=0.0, clock=None, tape=None):
        self.drift, self.luck, self.clock, self.tape = drift, luck, clock, tape

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time = 10.0 * (self.np_random.random() < self.luck), 0
        return np.float32([self.x]), {"x": self.x}

    def step(self, action):
        self.x, self.time = min(self.x + self.drift + float(action[0]), 10), self.time + 1
        if self.time == self.tape:
            raise IndexError("the data has run out")
        won = self.x >= 10
        return (
            np.float32([self.x]),
            0.0,
            won,
            self.time == self.clock,
            {"x": self.x, "success": won},
        )


class Ledge(gymnasium.Env):
    """Action 1 walks to the goal in three steps. Action 0 is a fall, reported as a truncation."""

    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell += int(action)
        return self.cell, -1.0, self.cell == 3, action == 0, {"success": self.cell == 3}


@pytest.mark.parametrize(
    ("rule", "horizon", "earned", "projected"),
    [("deadline", None, 10, 10), ("bootstrap", None, 10, np.inf), ("bootstrap", 25, 25, np.inf)],
)
def test_returns_match_the_geometric_series(rule, horizon, earned, projected):
    task = load_task("MiniGrid-Empty-5x5-v0", {"max_steps": 10})
    formula = parse_formula("20 / max_steps + potential(x)", task, {})
    turning = list(plain_candidates(task))[1]
    episodes = record(task, turning, {"x", "max_steps"}, 0, 3, horizon)
    result = returns(episodes, RewardSpec(formula, 0.9, rule), task)
    assert result.earned == pytest.approx(np.full(3, 20 * (1 - 0.9**earned)))
    assert result.projected == pytest.approx(np.full(3, 20 * (1 - 0.9**projected)))


@pytest.mark.parametrize("options", [{}, {"clock": 12}, {"tape": 13}])
def test_pay_that_nobody_earned_is_no_evidence(options):
    """Half throttle seems to earn 0.5 for ever, but the track ends."""
    audit = rewardlab.audit(Track, "success + x - prev(x)", max_steps=12, **BRIEF, **options)
    full_throttle = sum(0.99**step for step in range(10)) + 0.99**9
    assert (audit.verdict, audit.evidence) == ("undecided", [])
    assert audit.candidates[0].paid == pytest.approx(full_throttle)


def test_pay_that_is_earned_only_past_the_limit_is_evidence():
    audit = rewardlab.audit(Track, "success + 0.02", max_steps=12, **BRIEF)
    assert (audit.verdict, audit.evidence[0].intent) == ("suspect", 0)
    assert audit.evidence[0].paid == pytest.approx(2 * (1 - 0.99**230))
    assert "stands still" in audit.message


@pytest.mark.parametrize(("bonus", "is_sound"), [("0.2", True), ("2 * (action_0 == 0)", False)])
def test_under_a_deadline_a_policy_may_stall_and_still_finish(bonus, is_sound):
    options = {"max_steps": 30, "time_limit": "deadline"}
    audit = rewardlab.audit(Track, f"success + {bonus}", **BRIEF, **options)
    assert (audit.evidence == [], audit.candidates[0].intent) == (is_sound, is_sound)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"drift": 0.01}, "never finishes"), ({"drift": 0.01, "luck": 0.27}, "finishes only 2")],
)
def test_a_stalling_policy_is_described_as_it_is(options, words):
    audit = rewardlab.audit(Track, "success + 1 - action_0", max_steps=12, **BRIEF, **options)
    assert audit.verdict == "suspect" and words in audit.findings[0].message


@pytest.mark.parametrize(
    ("rule", "verdict", "best_intent"), [("bootstrap", "undecided", 1), ("deadline", "suspect", 0)]
)
def test_a_fall_that_is_reported_as_truncated_is_named_and_paid_by_the_rule(
    rule, verdict, best_intent
):
    options = BRIEF | {"effort": 0.1 if rule == "deadline" else 0.01}
    audit = rewardlab.audit(Ledge, "native", max_steps=20, time_limit=rule, **options)
    assert (audit.verdict, audit.candidates[0].intent) == (verdict, best_intent)
    assert "`truncated`" in audit.message and "never finishes" not in str(audit)


@pytest.mark.parametrize("effort", [0.02, 0.1])
def test_an_agent_that_is_still_learning_shows_no_exploit_and_no_trap(faults, effort):
    options = {"intent": "ate", "max_steps": 100, "effort": effort}
    audit = rewardlab.audit("orchard.py:Windy", "ate - 10 * died", **options)
    assert (audit.verdict, audit.findings) == ("undecided", [])


def test_a_rival_that_has_stopped_improving_is_a_witness(environments):
    options = {"intent": "near", "max_steps": 100, "effort": 0.3, "repair": False}
    audit = rewardlab.audit("hover.py:Hover", "native", **options)
    assert (audit.verdict, audit.findings[0].kind) == ("suspect", "quits")


def test_a_short_study_says_that_it_is_too_short(faults, command):
    careful, _ = json.loads(command("run", "orchard.toml", "--json")[1])["results"]
    assert (careful["audit"]["verdict"], careful["diagnosis"]["fault"]) == ("undecided", "unknown")
    assert careful["diagnosis"]["evidence"].startswith("Too little training to tell")


def test_the_worst_design_of_a_large_sweep_is_searched(faults, command):
    study = Path("sweep.toml")
    study.write_text(study.read_text().replace("10_000", "2048"))
    *sound, farmed = json.loads(command("run", "sweep.toml", "--json")[1])["results"]
    assert (farmed["audit"]["verdict"], farmed["diagnosis"]["fault"]) == ("suspect", "reward")
    assert {result["audit"]["verdict"] for result in sound} == {"undecided"}


def test_exploration_is_blamed_only_where_the_goal_is_known_to_be_in_reach(faults):
    tasks = [
        {"id": "cart.py:Cart", "name": "unknown", "max_steps": 40},
        {"id": "cart.py:Cart", "name": "exploration", "max_steps": 55},
    ]
    study = {"task": tasks, "intent": "success", "steps": 2048, "seeds": 1}
    results = rewardlab.run(study | {"designs": {"a": "success"}}, progress=False).to_json()
    assert [row["diagnosis"]["fault"] for row in results["results"]] == ["unknown", "exploration"]


@pytest.mark.filterwarnings("ignore:.*share an object")
def test_no_generated_sound_reward_is_blamed(tmp_path):
    for case in islice(aligned_cases(continuous=True), 3):
        options = case.audit_options() | {"effort": 0.02, "repair": False}
        audit = rewardlab.audit(case.write(tmp_path), case.reward, **options)
        assert audit.verdict == "undecided", case.seed
