"""Finds where a policy loses intent: on which term, and through which ending."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.explain.wording import figure, share
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, RewardTable
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.verdict import Judgement
from rewardlab.rewards.formula import Formula
from rewardlab.tasks.task import endings_of

_MOST_TERMS = 12


class IntentLoss(NamedTuple):
    """The worst optimal policy beside the intent's own best. Each number is an exact mean."""

    policies: PolicySet  # those of which all this is true
    terms: dict[str, float]  # what is lost on each term of an intent that has several
    ending: str | None  # the way of missing the goal whose chance rises most
    chance: float  # of that ending

    def words(self, judgement: Judgement) -> str:
        lost = " and ".join(
            f"{figure(amount)} on the intent's term {name!r}" for name, amount in self.terms.items()
        )
        if lost:
            return f"loses {lost}"
        if judgement.ideal.is_success:
            return (
                f"loses {share(judgement.shortfall / judgement.ideal.best.value)} of the successes"
            )
        return f"loses {figure(judgement.shortfall)} of the intent"

    def risk(self) -> str | None:
        how = "short of the goal" if self.ending == "terminated" else f"with {self.ending}"
        return self.ending and f"ends {how} in {share(self.chance)} of episodes"


def loss_of(judgement: Judgement, intent: Formula, budget: Budget) -> IntentLoss:
    """Measure the worst optimal policy's loss on each term and ending.

    Each measure narrows the policies down, so that the same ones have all the values.
    """
    mdp, ideal = judgement.mdp, judgement.ideal
    poorest, intended = judgement.poorest, ideal.best.policies

    def measure(table: RewardTable) -> tuple[float, float]:
        """Return the worst optimal policies' lowest value, and its gap to the intended ones."""
        nonlocal poorest, intended
        lowest, error, poorest, *_ = best_within(poorest, -table, budget)
        highest, other_error, intended, *_ = best_within(intended, table, budget)
        return -lowest, highest + lowest if highest + lowest > error + other_error else 0.0

    if ideal.is_mixed:  # it has no one policy to be compared with
        return IntentLoss(poorest, {}, None, 0.0)
    terms = {}
    for term in intent.terms[:_MOST_TERMS] if len(intent.terms) > 1 else ():
        if lost := measure(mdp.reward_table(replace(intent, terms=[term]), OVER_AN_EPISODE))[1]:
            terms[term.name] = lost

    misses = mdp.ended & ~ideal.goal.pay.values.any(axis=0)
    ending, chance, largest = None, 0.0, 0.0
    if (wins := mdp.success()) is not None:
        misses &= wins.pay.values[0] == 0
    if ideal.fastest and not mdp.space.is_deterministic:
        facts = mdp.steps().facts
        endings = {name: facts[name][:, 0] != 0 for name in [*endings_of(mdp.task), "terminated"]}
        for name, happens in (endings | {"a truncation": mdp.ended & ~mdp.terminated}).items():
            if np.any(kinds := misses & happens):
                negated, rise = measure(-mdp.counting(kinds))
                if rise > 1.001 * largest:  # or the unnamed ending would win by rounding
                    ending, chance, largest = name, -negated, rise
    return IntentLoss(poorest, terms, ending, chance)
