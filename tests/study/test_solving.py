"""The rule for "solved": against simulated evaluations, and in the report and the outlook."""

from types import SimpleNamespace

import numpy as np
import pytest

import rewardlab
from rewardlab.learn.episodes import Score
from rewardlab.report import tables
from rewardlab.study.results.solving import SolvedRule, Target, episode_sd

QUIET = {"workers": 1, "progress": False}
UNMODELLED = """
from bandit import Bandit

class Noisy(Bandit):
    def step(self, action):
        self.np_random.normal()
        return super().step(action)
"""


def share_solved(rule, chance, episodes):
    rates = np.random.default_rng(0).binomial(episodes, chance, 4000) / episodes
    return np.mean([rule.is_solved(Score(episodes, 1, rate, rate, rate)) for rate in rates])


@pytest.mark.parametrize(("best", "random"), [(0.744, 0.014), (0.7, 0.367), (0.3, 0.01), (1, 0.5)])
@pytest.mark.parametrize("episodes", [100, 1000])
def test_optimal_agents_solve_a_task_and_random_ones_do_not(best, random, episodes):
    rule = SolvedRule.of(Target.rate(best, random=random), best)
    assert share_solved(rule, best, episodes) > 0.99
    assert share_solved(rule, random, episodes) < 0.002


def test_without_chance_nine_tenths_are_needed_whatever_the_episodes():
    rule = SolvedRule.of(Target.rate(1.0, random=0.89), 1.0)
    for episodes in (2, 1000):
        solved = [rule.is_solved(Score(episodes, 1, rate, rate, rate)) for rate in (0.89, 0.9)]
        assert solved == [False, True]


def test_success_counts_only_as_far_as_the_intent_wants_it():
    """On one level in five the intent pays nothing, whether or not the agent succeeds."""
    rule = SolvedRule.of(Target.rate(0.8, random=0.4), success=1.0)
    assert rule.is_solved(Score(100, 1, success=0.8, intent=0.8))
    coins_and_a_goal = SolvedRule.of(Target(best=11, stake=11), success=1.0)
    assert not coins_and_a_goal.is_solved(Score(100, 1, success=0, intent=10))


def test_an_evaluation_that_cannot_tell_random_from_optimal_solves_nothing():
    rule = SolvedRule.of(Target.rate(0.6, random=0.55), 0.6)
    assert share_solved(rule, 0.55, 100) == 0
    assert share_solved(rule, 0.55, 4000) < 0.002 and share_solved(rule, 0.6, 4000) > 0.99


def test_the_spread_of_episodes_is_recovered_from_the_means_of_updates():
    rng = np.random.default_rng(0)
    sizes, trend = rng.integers(0, 40, 2000).tolist(), np.linspace(0, 50, 2000)
    curve = [
        Score(size, intent=rng.normal(mean, 3, size).mean()) if size else Score(0)
        for size, mean in zip(sizes, trend, strict=True)
    ]
    assert episode_sd(curve) == pytest.approx(3, rel=0.1)


def bandit_study(task, out):
    designs = {"sound": "success", "wrong": "cheap", "unpaid": "0"}
    study = {"task": task, "intent": "success", "max_steps": 1, "seeds": 2, "steps": 40_000}
    return rewardlab.run(
        study | {"designs": designs, "evaluations": {"count": 2}}, out=out, **QUIET
    )


def test_the_report_measures_solved_against_what_is_possible(faults):
    results = bandit_study("bandit.py:Bandit", "out")
    sound, wrong, unpaid = results.outcomes
    assert (sound.seeds_solved, wrong.seeds_solved, unpaid.seeds_solved) == (2, 0, 0)
    assert all(sound.solving_steps) and not tables.remarks(sound)
    rows = tables.result_rows(results.standings["bandit.py:Bandit"])
    assert rows[-1]["Of optimum"] == "below random"


def test_nothing_is_counted_where_an_unknown_optimum_would_decide(faults, write):
    write("noisy.py", UNMODELLED)
    study = {"task": "noisy.py:Noisy", "intent": "success", "max_steps": 1, "seeds": 1}
    study |= {"steps": 40_000, "designs": {"a": "success"}, "evaluations": {"count": 1}}
    results = rewardlab.run(study, **QUIET)
    (outcome,) = results.outcomes
    assert outcome.possible is None and 0.55 < outcome.median("success") < 0.85
    assert outcome.seeds_solved is None and "Solved seeds are not counted" in str(results)
    assert "failed" not in str(results)


def test_the_outlook_uses_the_same_rule(faults):
    def outlook(task, reward, intent):
        return rewardlab.audit(task, reward, intent=intent, max_steps=1).outlook

    assert outlook("bandit.py:Bandit", "success", "success").label == "likely"
    assert "solved" not in outlook("lottery.py:Lottery", "native", "native").reason
    # This reward teaches the optimal policy, whose prize a short evaluation seldom meets.
    assert "varies too much" in outlook("lottery.py:Lottery", "action", "native").reason


@pytest.mark.parametrize(
    ("bonus", "cost", "words"),
    [
        ((1, 4), (-3, -2), " The term that rose most is bonus, from 1 to 4 in an episode."),
        ((0, 0), (-3, 0), " The penalty that shrank most is cost, from -3 to 0 in an episode."),
        ((0, 0), (-3, -4), ""),
    ],
)
def test_a_term_is_said_to_rise_only_if_it_did(bonus, cost, words):
    curves = {"bonus": dict(enumerate(bonus)), "cost": dict(enumerate(cost))}
    assert tables._fastest_riser(SimpleNamespace(term_curves=curves)) == words
