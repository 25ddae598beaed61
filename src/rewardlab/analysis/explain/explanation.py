"""Explains an exact verdict, with typical episodes of the optimal and the intended policies."""

from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.explain.findings import Contrast, ending_of, findings_of
from rewardlab.analysis.explain.losses import IntentLoss, loss_of
from rewardlab.analysis.explain.walks import Walk, typical_walk
from rewardlab.analysis.explain.witness import Trajectory, witness_of
from rewardlab.analysis.explain.wording import counted, figure, figure_unlike, share
from rewardlab.analysis.result_parts import Finding, SuccessRates, Witness
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.verdict import Judgement, Violation
from rewardlab.rewards.formula import Formula

_NEARLY_ALL = 0.999
# These findings describe one episode, so they say how many episodes go that way.
_ENDS_ALIKE = {"idles": "run out of time", "quits": "end short of a goal"}


class Explanation(NamedTuple):
    witness: Witness
    intended: Witness | None  # if the two may differ
    findings: list[Finding]
    loss: str | None = None  # what an aligned reward loses within the tolerance

    def finding(self, kind: str, message: str) -> Finding:
        assert self.intended
        return Finding(kind=kind, message=message, witness=self.witness, intended=self.intended)


def explain(judgement: Judgement, intent: Formula, budget: Budget) -> Explanation:
    ideal, table = judgement.ideal, judgement.table
    is_bad = judgement.verdict != "aligned" and judgement.fault != "stalls"
    is_explained = judgement.verdict == "aligned" or judgement.fault == "shortfall"
    loss = loss_of(judgement, intent, budget) if is_explained and judgement.loses else None
    policies = loss.policies if loss and is_bad else judgement.shown
    walk = typical_walk(policies, ideal.table, judgement.worst, below=is_bad)
    if judgement.fault == "violates":
        cost, most, _ = judgement.violations[0]
        walk = typical_walk(most.policies, cost.table, most.value, below=False)
    episode = _replayed(walk, judgement)
    shown = witness_of(episode, judgement.spec, intent)
    if judgement.verdict in ("aligned", "unsolvable"):
        lost = loss and ": it ".join(filter(None, [loss.words(judgement), loss.risk()]))
        return Explanation(shown, None, [], lost)

    if ideal.fastest:
        wanted = ideal.fastest.policies
    else:
        wanted = best_within(ideal.best.policies, table, budget).policies
    intended = typical_walk(wanted, ideal.table, ideal.best.value, below=False)
    meant = _replayed(intended, judgement)
    explanation = Explanation(shown, witness_of(meant, judgement.spec, intent), [])
    if judgement.verdict != "misaligned":
        return explanation
    # Under chance, one episode explains the shortfall only if that is large, and most end alike.
    is_large = policies.space.is_deterministic or 2 * judgement.shortfall >= ideal.stake
    alike = _share_alike(walk, policies, judgement, budget) if is_large else 0.0
    is_typical = alike >= 0.5
    who = "the best policy" if judgement.fault == "shortfall" else "one best policy"
    falls_short = judgement.fault in ("shortfall", "tie") and is_typical
    contrast = Contrast(
        episode, meant, judgement.spec, intent, who, falls_short, bool(ideal.fastest)
    )
    found = {} if judgement.fault == "unbounded" else findings_of(contrast)
    for kind in found.keys() & _ENDS_ALIKE.keys() if alike < _NEARLY_ALL else ():
        found[kind] += f", and {share(alike)} of its episodes {_ENDS_ALIKE[kind]}"
    if loss and not found:
        arrives = is_typical and contrast.has_arrived
        found["shortfall"] = f"{who} {_shortfall(loss, judgement, walk, intended, arrives)}"
    broken = [("violates", _violation(each, judgement)) for each in judgement.violations]
    others = [*(_fault(judgement) | found).items()]
    for kind, message in broken + others if judgement.fault == "violates" else others + broken:
        explanation.findings.append(explanation.finding(kind, message))
    return explanation


def intents_own_failure(judgement: Judgement, rates: SuccessRates) -> str:
    """Return what the intent's own best policy does instead of succeeding."""
    ideal = judgement.ideal
    walk = typical_walk(ideal.best.policies, ideal.table, ideal.best.value, below=False)
    episode = _replayed(walk, judgement)
    is_plain = episode.has_ended_early and _is_certain(ideal.best.policies)
    if is_plain and not episode.succeeds:
        return ending_of(episode)
    return "mostly fails" if rates.intended else "fails"


def _violation(violation: Violation, judgement: Judgement) -> str:
    constraint, who = violation.cost.constraint, "the" if violation.is_by_all else "one"
    mean = figure_unlike(constraint.bound.sign * violation.most.value, constraint.bound.limit)
    amount = "an expected" if judgement.mdp.space.has_chance else "a sum of"
    return f"{who} best policy violates {constraint.text}, with {amount} {mean} in an episode"


def _fault(judgement: Judgement) -> dict[str, str]:
    unit = judgement.mdp.task.time_unit
    if judgement.fault == "unbounded" and judgement.optimum.value > 0:
        return {
            "unbounded": "the return has no bound, so it cannot rank the policies that keep earning"
        }
    if judgement.fault == "unbounded":
        return {"unbounded": "every policy loses without bound, so the return cannot rank them"}
    if judgement.fault == "tie":
        return {"tie": "good and bad policies earn exactly the same return"}
    if judgement.fault == "stalls":
        assert judgement.time and judgement.ideal.fastest
        taken, needed = counted(judgement.time, unit), figure(judgement.ideal.fastest.time)
        return {"stalls": f"even the fastest best policy takes {taken}, where {needed} would do"}
    return {}


def _share_alike(walk: Walk, policies: PolicySet, judgement: Judgement, budget: Budget) -> float:
    """Return the share of these policies' episodes that end as this one does."""
    mdp = judgement.mdp
    if _is_certain(policies):
        return 1.0
    if not mdp.ended[walk.kinds[-1]]:
        return 1 + best_within(policies, -mdp.counting(mdp.ended), budget).value
    is_goal = judgement.ideal.goal.pay.values.max(axis=0) > 0
    alike = mdp.ended & (is_goal == is_goal[walk.kinds[-1]])
    return best_within(policies, mdp.counting(alike), budget).value


def _is_certain(policies: PolicySet) -> bool:
    """Tell whether one episode shows all that a policy does."""
    return policies.space.is_deterministic and np.count_nonzero(policies.space.start_chances) == 1


def _shortfall(
    loss: IntentLoss, judgement: Judgement, walk: Walk, intended: Walk, arrives: bool
) -> str:
    """Say how the intent is lost, where no finding about behaviour applies."""
    if loss.ending:
        return "takes risks that the intent's best policy avoids"
    if arrives and _is_too_early(walk, intended, judgement):
        return f"reaches the goal too early, on step {len(walk.actions):,}"
    how = loss.words(judgement)
    return f"reaches the goal on step {len(walk.actions):,}, but {how}" if arrives else how


def _replayed(walk: Walk, judgement: Judgement) -> Trajectory:
    mdp = judgement.mdp
    batch, scenes = mdp.model.replay(walk.start, walk.actions, walk.branches)
    reaches_goal = bool(walk.paid(judgement.ideal.goal)[-1] > 0)
    return Trajectory(mdp.task, batch, walk.actions, walk.states, reaches_goal, scenes)


def _is_too_early(walk: Walk, intended: Walk, judgement: Judgement) -> bool:
    """Tell whether the same steps would have earned the whole intent at another time."""
    table = judgement.ideal.table
    delay = walk.time_left[-1] - intended.time_left[-1]
    if delay <= 0 or not table.timed:
        return False
    delayed = walk._replace(time_left=walk.time_left - delay)
    return bool(delayed.paid(table).sum() >= intended.paid(table).sum())
