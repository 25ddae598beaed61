"""Turns an episode of an optimal policy into findings, which say what went wrong."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.explain.losses import IntentLoss, loss_of
from rewardlab.analysis.explain.witness import Walk, in_words, typical_walk, witness_of
from rewardlab.analysis.explain.wording import counted, figure
from rewardlab.analysis.judge import Judgement, endings_of
from rewardlab.analysis.result_parts import Finding, Witness
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.rewards.formula import Formula


class Explanation(NamedTuple):
    witness: Witness
    intended: Witness | None  # if the two may differ
    findings: list[Finding]
    loss: str | None = None  # what an aligned reward loses within the tolerance

    def finding(self, kind: str, message: str) -> Finding:
        assert self.intended
        return Finding(kind=kind, message=message, witness=self.witness, intended=self.intended)


class _Cycle(NamedTuple):
    actions: np.ndarray
    pay: float  # of a lap, on average
    first_step: int


def explain(judgement: Judgement, intent: Formula, budget: Budget) -> Explanation:
    ideal, table = judgement.ideal, judgement.table
    is_bad = judgement.verdict != "aligned" and judgement.fault != "stalls"
    is_explained = judgement.verdict == "aligned" or judgement.fault == "shortfall"
    loss = loss_of(judgement, intent, budget) if is_explained and judgement.loses else None
    policies = loss.policies if loss and is_bad else judgement.shown
    walk = typical_walk(policies, ideal.table, judgement.worst, below=is_bad)
    shown = witness_of(walk, judgement, intent)
    if judgement.verdict in ("aligned", "unsolvable"):
        lost = loss and ": it ".join(filter(None, [loss.words(judgement), loss.risk()]))
        return Explanation(shown, None, [], lost)

    if ideal.fastest:
        wanted = ideal.fastest.policies
    else:
        wanted = best_within(ideal.best.policies, table, budget).policies
    intended = typical_walk(wanted, ideal.table, ideal.best.value, below=False)
    explanation = Explanation(shown, witness_of(intended, judgement, intent), [])
    if judgement.verdict == "misaligned":
        is_typical = _is_typical(walk, policies, judgement, budget)
        found = _fault(judgement) | _behaviour(judgement, walk, intended, loss, is_typical)
        explanation.findings.extend(explanation.finding(*each) for each in found.items())
    return explanation


def intents_own_failure(judgement: Judgement) -> str:
    """Return what the intent's own best policy does instead of succeeding."""
    ideal, mdp = judgement.ideal, judgement.mdp
    walk = typical_walk(ideal.best.policies, ideal.table, ideal.best.value, below=False)
    if mdp.space.has_chance or not _has_terminated(walk, judgement):
        return "fails"
    return f"{_ending(walk, judgement)} on step {len(walk.actions):,}"


def _fault(judgement: Judgement) -> dict[str, str]:
    unit = judgement.mdp.task.time_unit
    if judgement.fault == "unbounded" and judgement.optimum.value > 0:
        return {
            "unbounded": "the return has no bound, so it cannot rank the policies that keep earning"
        }
    if judgement.fault == "unbounded":
        return {"unbounded": "every policy loses without bound, so the return cannot rank them"}
    if judgement.fault == "tie":
        return {"tie": "good and bad policies earn exactly the same"}
    if judgement.fault == "stalls":
        assert judgement.time and judgement.ideal.fastest
        taken, needed = counted(judgement.time, unit), figure(judgement.ideal.fastest.time)
        return {"stalls": f"even the fastest best policy takes {taken}, where {needed} would do"}
    return {}


def _is_typical(walk: Walk, policies: PolicySet, judgement: Judgement, budget: Budget) -> bool:
    """Tell whether one episode may explain the shortfall: it is large, and most end alike."""
    mdp, ideal = judgement.mdp, judgement.ideal
    if mdp.space.is_deterministic:
        return True
    if 2 * judgement.shortfall < ideal.stake:
        return False
    if not _has_terminated(walk, judgement):
        return best_within(policies, -mdp.counting(mdp.terminated), budget).value >= -0.5
    is_goal = ideal.goal.pay.values.max(axis=0) > 0
    alike = mdp.terminated & (is_goal == is_goal[walk.kinds[-1]])
    return best_within(policies, mdp.counting(alike), budget).value >= 0.5


def _behaviour(
    judgement: Judgement, walk: Walk, intended: Walk, loss: IntentLoss | None, is_typical: bool
) -> dict[str, str]:
    who = "the best policy" if judgement.fault == "shortfall" else "one best policy"
    falls_short = judgement.fault in ("shortfall", "tie") and is_typical
    has_terminated, found = _has_terminated(walk, judgement), {}

    if judgement.fault != "unbounded" and (cycle := _main_cycle(walk, judgement)):
        task = judgement.mdp.task
        is_still = bool((cycle.actions == task.idle_action).all())
        routine = in_words(cycle.actions, task.action_names)
        if falls_short and not has_terminated and (is_still or cycle.pay <= 0):
            found["idles"] = f"{who} {_idling(walk, cycle, judgement)}"
        if cycle.pay > 0 and is_still:
            where = "there" if "idles" in found and cycle.first_step else "in the episode"
            found["loop"] = f"just staying {where} pays {figure(cycle.pay)} a step"
        elif cycle.pay > 0:
            found["loop"] = f"{who} farms the loop [{routine}] for {figure(cycle.pay)} a lap"

    step, has_arrived = len(walk.actions), _has_arrived(walk, intended, judgement)
    if falls_short and has_terminated and not has_arrived and _forgoes(walk, intended, judgement):
        found["quits"] = f"{who} {_ending(walk, judgement)} on step {step:,}"

    if loss and not found:
        how = loss.words(judgement)
        if loss.ending:
            how = "takes chances that the intent would not"
        elif is_typical and has_arrived and _is_too_early(walk, intended, judgement):
            how = f"reaches the goal too early, on step {step:,}"
        elif is_typical and has_arrived:
            how = f"reaches the goal on step {step:,}, but {how}"
        found["shortfall"] = f"{who} {how}"
    return found


def _last_facts(walk: Walk, judgement: Judgement) -> set[str]:
    """Return the facts of endings that hold on the last step."""
    mdp, last = judgement.mdp, walk.kinds[-1:]
    facts = mdp.model.steps(mdp.model_kind[last], mdp.earliest[last], False).facts
    names = {*endings_of(mdp.task), "success", "failure"}
    return {name for name in names if name in facts and facts[name].item()}


def _has_terminated(walk: Walk, judgement: Judgement) -> bool:
    mdp = judgement.mdp
    return bool(walk.paid(mdp.counting(mdp.terminated))[-1])


def _has_arrived(walk: Walk, intended: Walk, judgement: Judgement) -> bool:
    """Tell whether the episode succeeds, or without that fact, ends as the intended one does."""
    if not _has_terminated(walk, judgement):
        return False
    facts, goal = _last_facts(walk, judgement), judgement.ideal.goal
    if "success" in judgement.mdp.task.facts:
        return "success" in facts
    ends_alike = intended.paid(goal)[-1] > 0 and facts & _last_facts(intended, judgement)
    return bool(walk.paid(goal)[-1] > 0 or ends_alike)


def _earned_later(walk: Walk, intended: Walk, judgement: Judgement) -> np.ndarray:
    """Return the intent of each step that the intended episode takes after this one is over."""
    return intended.paid(judgement.ideal.table)[intended.time_left < walk.time_left[-1]]


def _forgoes(walk: Walk, intended: Walk, judgement: Judgement) -> bool:
    """Tell whether ending the episode is itself the loss."""
    ideal = judgement.ideal
    return bool(
        ideal.fastest
        or "failure" in _last_facts(walk, judgement)
        or _earned_later(walk, intended, judgement).sum() > 0
    )


def _is_too_early(walk: Walk, intended: Walk, judgement: Judgement) -> bool:
    """Tell whether the same steps would have earned the whole intent at another time."""
    table = judgement.ideal.table
    delay = walk.time_left[-1] - intended.time_left[-1]
    if delay <= 0 or not table.timed:
        return False
    delayed = walk._replace(time_left=walk.time_left - delay)
    return bool(delayed.paid(table).sum() >= intended.paid(table).sum())


def _ending(walk: Walk, judgement: Judgement) -> str:
    facts = _last_facts(walk, judgement)
    if "failure" in facts:
        return judgement.mdp.task.failing
    return "ends the episode" + (f" with {' and '.join(sorted(facts))}" if facts else "")


def _idling(walk: Walk, cycle: _Cycle, judgement: Judgement) -> str:
    mdp, task = judgement.mdp, judgement.mdp.task
    is_still = bool((cycle.actions == task.idle_action).all())
    routine = in_words(cycle.actions, task.action_names)
    rest = walk.actions[cycle.first_step :]
    if (rest != np.resize(cycle.actions, len(rest))).any():
        return f"spends much of the episode {'waiting' if is_still else f'repeating [{routine}]'}"
    waits = "does nothing" if is_still else f"does nothing but repeat [{routine}]"
    if not cycle.first_step:
        return waits
    if is_still and task.has_goal:  # only a grid has an action that waits
        replay = mdp.model.replay(walk.start, walk.actions, walk.branches).batch
        if replay.facts["distance"][0, -1] == 1 < replay.before["distance"][0, 0]:
            return "walks up to the goal and parks beside it"
    return f"takes {counted(cycle.first_step, 'step')} and then {waits}"


def _main_cycle(walk: Walk, judgement: Judgement) -> _Cycle | None:
    """Return the cycle that takes the most time, if cycles take at least half of it."""
    duration, paid = judgement.table.duration[walk.kinds], walk.paid(judgement.table)
    # Whenever a state comes round again, the steps since then are a lap, and are struck out.
    steps: list[int] = []
    place: dict[int, int] = {}
    laps: dict[tuple[int, ...], list[list[int]]] = defaultdict(list)
    states, actions = walk.states.tolist(), walk.actions.tolist()
    for step, state in enumerate(states):
        if state in place:
            lap = steps[place[state] :]
            del steps[place[state] :]
            laps[tuple(actions[each] for each in lap)].append(lap)
            for each in lap:
                del place[states[each]]
        place[state] = len(steps)
        steps.append(step)
    if 2 * duration[steps].sum() > duration.sum() or not laps:
        return None
    routine, its_laps = max(laps.items(), key=lambda item: duration[item[1]].sum())
    pay = paid[its_laps].sum()
    is_nothing = abs(pay) <= 1e-12 * np.abs(paid[its_laps]).sum()
    return _Cycle(np.array(routine), 0.0 if is_nothing else pay / len(its_laps), its_laps[0][0])
