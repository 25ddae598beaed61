"""Says where the fault seems to lie when a design has failed."""

from typing import Literal, NamedTuple

import numpy as np

from rewardlab.analysis.explain.wording import figure
from rewardlab.study.results.outcomes import Outcome, rises

# Shares of the way from the random policy to the optimum.
_FAILS_BELOW, _FOUND, _NEARLY_OPTIMAL = 0.5, 0.75, 0.9
_MANY_LEVELS = 0.1  # as then no agent can count as solved
_RARE = 0.01  # of training episodes
_IN_REACH = 0.05  # of an untrained agent's episodes; if it then loses the goal, that is the learner


class Diagnosis(NamedTuple):
    fault: Literal["reward", "level", "memory", "exploration", "learner", "environment", "unknown"]
    evidence: str


def diagnose(outcome: Outcome) -> Diagnosis | None:
    """Diagnose a design that failed, looking first for a fault that no training could mend."""
    solved = outcome.seeds_solved
    is_unsolved = solved is not None and 2 * solved < len(outcome.seeds)
    references = outcome.evidence.references
    if references.copies_differ and _falls_short(outcome, is_unsolved):
        return Diagnosis(
            "environment", f"A check before training found this: {references.caution}."
        )
    if outcome.audit.verdict == "suspect":
        return Diagnosis("reward", f"A search found an exploit: {outcome.audit.message}.")
    if outcome.broken and (violates := outcome.audit.finding("violates")):
        return Diagnosis("reward", f"The audit says: {violates.message}.")
    level = _level(outcome) if is_unsolved or outcome.audit.verdict == "unsolvable" else None
    if not _falls_short(outcome, is_unsolved):
        return level
    return (
        _reward(outcome)
        or level
        or _memory(outcome)
        or stored_exploration(outcome)
        or _learner(outcome)
    )


def _falls_short(outcome: Outcome, is_unsolved: bool) -> bool:
    if outcome.of_optimum is not None:
        return outcome.of_optimum < (_NEARLY_OPTIMAL if is_unsolved else _FAILS_BELOW)
    final, possible = outcome.final_intent.value, outcome.possible
    if possible is not None:
        return rises(final, possible)
    random = outcome.evidence.random_intent
    if outcome.seeds_solved is None and random is not None:
        return not rises(random, final)
    return is_unsolved


def _level(outcome: Outcome) -> Diagnosis | None:
    audit = outcome.audit
    levels = audit.coverage and audit.coverage.levels
    if levels and levels.unsolvable > _MANY_LEVELS:
        share = f"{levels.unsolvable:.0%} of the audited levels"
        return Diagnosis("level", f"No policy can do what the intent asks in time on {share}.")
    if audit.verdict == "unsolvable" and not levels:
        return Diagnosis("level", f"The audit says: {audit.message}.")
    return None


def _reward(outcome: Outcome) -> Diagnosis | None:
    audit = outcome.audit
    if audit.verdict == "misaligned":
        levels = audit.coverage and audit.coverage.levels
        asked_away = (audit.shortfall or 0) * (levels.misaligned if levels else 1)
        missed = (outcome.possible or 0) - outcome.final_intent.value
        # A reward that is a little off does not explain an agent that is far off.
        if audit.value is None or 2 * asked_away >= missed:
            return Diagnosis("reward", f"Even the reward's best policy fails: {audit.message}.")
    return None


def _memory(outcome: Outcome) -> Diagnosis | None:
    learner, stages = outcome.run.learner, outcome.audit.stages
    if learner.memory:
        return None
    if found := outcome.audit.finding("needs-memory"):
        return Diagnosis("memory", f"The audit finds needs-memory: {found.message}.")
    if stages and stages.are_needed and not learner.observe:
        unseen = (
            f"The best policy depends on {' and '.join(stages.names)}, which the agent cannot see"
        )
        return Diagnosis("memory", f"{unseen}. Set observe = true under [learner].")
    return None


def stored_exploration(outcome: Outcome) -> Diagnosis | None:
    training_stats, count = list(outcome.training_stats.values()), len(outcome.seeds)
    if outcome.seeds_solved is None:
        found = sum((outcome.scaled(each) or 0) >= _FOUND for each in outcome.final("intent"))
        if found:
            words = f"{found} of {count} seeds came near the optimum, and the others did not."
            return Diagnosis("exploration", words)
        flat = sum(not each.returns_varied for each in training_stats)
        words = f"On {flat} of {count} seeds the training return never changed."
        return Diagnosis("exploration", words) if 2 * flat >= count else None
    if np.mean(outcome.curves("success"), axis=0)[0] >= _IN_REACH:
        return None
    starved = [each for each in training_stats if each.successes <= _RARE * each.episodes]
    if 2 * len(starved) < count - outcome.seeds_solved or not starved:
        return None
    successes = sum(each.successes for each in starved)
    episodes = sum(each.episodes for each in starved)
    return Diagnosis(
        "exploration",
        f"{len(starved)} of {count} seeds rarely reached the goal: they had {successes:,} "
        f"successes in their {episodes:,} training episodes on this task.",
    )


def _learner(outcome: Outcome) -> Diagnosis:
    runs = [list(scores.values()) for scores in outcome.evaluations.values()]
    lost = sum(
        any(map(outcome.is_solved, each)) and not outcome.is_solved(each[-1]) for each in runs
    )
    if lost and 2 * lost >= len(runs) - (outcome.seeds_solved or 0):
        return Diagnosis(
            "learner", f"{lost} of {len(runs)} seeds solved the task but ended unsolved."
        )
    curve = np.median(outcome.curves("intent"), axis=0)
    earlier, last = curve[3 * (len(curve) - 1) // 4], curve[-1]
    if rises(earlier, last):
        change = f"from {figure(earlier, 3)} to {figure(last, 3)} in the last quarter"
        return Diagnosis(
            "learner", f"It may need more steps: its intent was still rising, {change}."
        )
    if outcome.audit.verdict == "undecided":
        return Diagnosis(
            "unknown",
            f"The intent stayed near {figure(last, 3)}, and nothing shows that the reward is at "
            "fault. Train for longer, or try `rewardlab audit` with a good policy of your own.",
        )
    return Diagnosis(
        "learner",
        f"The intent stayed near {figure(last, 3)}, although some training episodes paid more.",
    )
