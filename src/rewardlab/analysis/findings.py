"""What went wrong, in plain words, read off an episode of the optimal policy."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.horizon import best_within
from rewardlab.analysis.judge import Judgement
from rewardlab.analysis.results import Finding, Witness
from rewardlab.analysis.witness import Walk, in_words, typical_walk, witness_of
from rewardlab.analysis.wording import counted, figure
from rewardlab.rewards.formula import Formula


class Account(NamedTuple):
    witness: Witness
    intended: Witness | None  # if the two may differ
    findings: list[Finding]

    def finding(self, kind: str, message: str) -> Finding:
        assert self.intended
        return Finding(kind=kind, message=message, witness=self.witness, intended=self.intended)


class _Cycle(NamedTuple):
    actions: np.ndarray
    pay: float  # of a lap, on average


def account_for(judgement: Judgement, intent: Formula, budget: Budget) -> Account:
    ideal, prices = judgement.ideal, judgement.prices
    is_bad = judgement.verdict != "aligned" and judgement.fault != "stalls"
    walk = typical_walk(judgement.shown, ideal.prices, judgement.worst, below=is_bad)
    shown = witness_of(walk, judgement, intent)
    if judgement.verdict in ("aligned", "unsolvable"):
        return Account(shown, None, [])
    if ideal.fastest:
        wanted = ideal.fastest.policies
    else:
        wanted = best_within(ideal.best.policies, prices, budget).policies
    intended = typical_walk(wanted, ideal.prices, ideal.best.value, below=False)
    meant = witness_of(intended, judgement, intent)
    account = Account(shown, meant, [])
    if judgement.verdict == "misaligned":
        found = _fault(judgement) | _behaviour(judgement, walk, shown, meant)
        account.findings.extend(account.finding(*each) for each in found.items())
    return account


def _fault(judgement: Judgement) -> dict[str, str]:
    unit = judgement.arena.task.time_unit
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


def _behaviour(
    judgement: Judgement, walk: Walk, witness: Witness, intended: Witness
) -> dict[str, str]:
    task = judgement.arena.task
    who = "the best policy" if judgement.fault == "shortfall" else "one best policy"
    by_chance = not judgement.arena.space.is_deterministic and (
        judgement.shortfall < abs(judgement.ideal.best.value) / 2
    )
    gives_up = judgement.fault in ("shortfall", "tie") and not by_chance
    found = {}
    if judgement.fault != "unbounded" and (cycle := _main_cycle(walk, judgement)):
        is_still = bool((cycle.actions == task.idle_action).all())
        routine = in_words(cycle.actions, task.action_names)
        if gives_up and witness.ending == "timeout" and (is_still or cycle.pay <= 0):
            found["idles"] = f"{who} does nothing" + (
                "" if is_still else f" but repeat [{routine}]"
            )
        if cycle.pay > 0 and is_still:
            found["loop"] = f"just staying in the episode pays {figure(cycle.pay)} a step"
        elif cycle.pay > 0:
            found["loop"] = f"{who} farms the loop [{routine}] for {figure(cycle.pay)} a lap"
    is_early = judgement.ideal.is_goal or witness.time < intended.time
    if gives_up and witness.ending == "terminated" and is_early:
        found["quits"] = f"{who} {task.failing} on step {len(witness.actions):,}"
    if judgement.fault == "shortfall" and not found:
        how = "takes chances that the intent would not" if by_chance else "has other priorities"
        found["shortfall"] = f"{who} {how}"
    return found


def _main_cycle(walk: Walk, judgement: Judgement) -> _Cycle | None:
    """The cycle that takes the most time, if cycles take at least half of it."""
    duration, paid = judgement.prices.duration[walk.kinds], walk.paid(judgement.prices)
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
    return _Cycle(np.array(routine), 0.0 if is_nothing else pay / len(its_laps))
