"""Says where the fault seems to lie when a design has failed."""

from typing import Literal, NamedTuple

import numpy as np

from rewardlab.analysis.explain.wording import counted, figure
from rewardlab.study.results.outcomes import Outcome, rises

# Shares of the way from the random policy to the optimum.
_FAILS_BELOW, _FOUND, _NEARLY_OPTIMAL = 0.5, 0.75, 0.9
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
    if outcome.audit.verdict == "unsolvable":
        return Diagnosis("level", f"The audit says: {outcome.audit.message}.")
    if outcome.audit.evidence:  # of an exploit that the search could not confirm
        message = outcome.audit.message
        return Diagnosis("unknown", f"{message[0].upper()}{message[1:]}.")
    if not _falls_short(outcome, is_unsolved):
        return None
    return _reward(outcome) or _memory(outcome) or _exploration(outcome) or _learner(outcome)


def _falls_short(outcome: Outcome, is_unsolved: bool) -> bool:
    if outcome.could_be_optimal:
        return False
    if outcome.of_optimum is not None:
        return outcome.of_optimum < (_NEARLY_OPTIMAL if is_unsolved else _FAILS_BELOW)
    final, possible = outcome.final_intent.value, outcome.possible
    if possible is not None:
        return rises(final, possible)
    random = outcome.evidence.random_intent
    if outcome.seeds_solved is None and random is not None:
        return not rises(random, final)
    return is_unsolved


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


def _exploration(outcome: Outcome) -> Diagnosis | None:
    """Blame exploration only if there was something to find."""
    if near := _some_came_near(outcome):
        return Diagnosis("exploration", near)
    if not (starved := _starved(outcome)):
        return None
    best_paid = outcome.audit.candidates[:1]
    if outcome.possible is not None or any(
        rises(outcome.final_intent.value, policy.intent) for policy in best_paid
    ):
        return Diagnosis("exploration", starved)
    return Diagnosis(
        "unknown",
        f"{starved} No policy is known to do better, so the task may be hard to explore, or "
        "impossible in the time. Add a policy of your own under [policies], or run `rewardlab "
        "design`.",
    )


def _some_came_near(outcome: Outcome) -> str | None:
    if outcome.seeds_solved is not None or _rise_at_the_end(outcome):
        return None
    near = sum((outcome.scaled(intent) or 0) >= _FOUND for intent in outcome.final("intent"))
    seeds = f"{near} of {counted(len(outcome.seeds), 'seed')}"
    is_mixed = 0 < near < len(outcome.seeds)
    return f"{seeds} came near the optimum, and the others did not." if is_mixed else None


def _starved(outcome: Outcome) -> str | None:
    """Say how training gave most of the failed seeds nothing to learn from, if it did."""
    training_stats, count = list(outcome.training_stats.values()), len(outcome.seeds)
    seeds = counted(count, "seed")
    if outcome.seeds_solved is None and outcome.curves("intent") != outcome.curves("success"):
        flat = sum(not stats.returns_varied for stats in training_stats)
        is_flat = 2 * flat >= count
        return f"On {flat} of {seeds} the training return never changed." if is_flat else None
    if np.mean(outcome.curves("success"), axis=0)[0] >= _IN_REACH:
        return None
    starved = [stats for stats in training_stats if stats.successes <= _RARE * stats.episodes]
    if 2 * len(starved) < count - (outcome.seeds_solved or 0) or not starved:
        return None
    successes = sum(stats.successes for stats in starved)
    episodes = sum(stats.episodes for stats in starved)
    return (
        f"{len(starved)} of {seeds} rarely reached the goal, with {successes:,} "
        f"{'success' if successes == 1 else 'successes'} in their {episodes:,} training episodes "
        "on this task."
    )


def _rise_at_the_end(outcome: Outcome) -> str | None:
    """Say how the median intent rose over about the last quarter of training, if it did."""
    curve = np.median(outcome.curves("intent"), axis=0)
    since = 3 * (len(curve) - 1) // 4
    if not rises(curve[since], curve[-1]):
        return None
    steps = outcome.steps[-1] - outcome.steps[since]
    return f"from {figure(curve[since], 3)} to {figure(curve[-1], 3)} over the last {steps:,} steps"


def _learner(outcome: Outcome) -> Diagnosis:
    runs = [list(scores.values()) for scores in outcome.evaluations.values()]
    lost = sum(any(map(outcome.is_solved, run)) and not outcome.is_solved(run[-1]) for run in runs)
    if lost and 2 * lost >= len(runs) - (outcome.seeds_solved or 0):
        seeds = counted(len(runs), "seed")
        return Diagnosis("learner", f"{lost} of {seeds} solved the task but ended unsolved.")
    if rise := _rise_at_the_end(outcome):
        return Diagnosis("learner", f"It may need more steps: its intent rose {rise}.")
    ended = (
        f"The intent ended at {figure(np.median(outcome.final('intent')), 3)} and was not rising"
    )
    if outcome.audit.verdict == "undecided":
        return Diagnosis(
            "unknown",
            f"{ended}. Nothing shows that the reward is at fault. Train for longer, or try "
            "`rewardlab audit` with a good policy of your own.",
        )
    if outcome.audit.coverage and outcome.audit.coverage.has_chance:
        return Diagnosis(
            "unknown",
            f"{ended}. The reward's best policy does better, but it sees the whole state. If the "
            "observation shows all that matters, train for longer or tune the learner.",
        )
    return Diagnosis("learner", f"{ended}, although the reward's best policy does better.")
