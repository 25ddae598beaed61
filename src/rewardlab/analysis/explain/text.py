"""Words each part of an audit's result as lines of text."""

import re
import shlex
from collections.abc import Iterator

from rewardlab.analysis.explain.wording import counted, figure, share
from rewardlab.analysis.result_parts import (
    Coverage,
    IntentRange,
    Learnability,
    PolicyScore,
    Repair,
    RewardComparison,
    ScheduleAudit,
    Witness,
)

_WARNINGS = {
    "likely": "",
    "doubtful": " (may not be learnt)",
    "unlikely": " (unlikely to be learnt)",
}
_RULES = {
    "bootstrap": "past which the return goes on (bootstrap)",
    "deadline": "which ends the return (deadline)",
    "none": "which the return ignores (none)",
}


def course_lines(course: ScheduleAudit | None) -> Iterator[str]:
    if course is None:
        return
    for name, moment in (("start", course.start), ("end", course.end)):
        yield f"At the {name}, {moment.reward} is {moment.verdict}: {moment.message}."
    if course.timeline:
        for low, high in course.timeline.aligned:
            yield f"Aligned from {low:.1%} to {high:.1%} of training{course.timeline.reservation}."
    elif course.start.verdict != course.end.verdict and not course.threshold:
        yield "The audit did not find when the verdict changes."


def solution_lines(
    coverage: Coverage | None,
    value: float | None,
    intent: IntentRange,
    shortfall: float | None,
    stake: float | None,
) -> Iterator[str]:
    possible, worst, best = intent.possible, intent.worst, intent.best
    if coverage is None or possible is None or worst is None or best is None:
        return
    name = f"reward per {coverage.time_unit}" if coverage.criterion == "average" else "return"
    yield f"The optimal {name} is {'unbounded' if value is None else figure(value, 6)}."
    reached = " to ".join(dict.fromkeys(figure(each, 6) for each in (worst, best)))
    tolerated = f", and {figure(coverage.tolerance * (stake or 0))} is tolerated"
    is_pooled = coverage.levels and coverage.levels.are_pooled
    if shortfall and (is_pooled or coverage.misaligned_starts is not None):
        tolerated = " on average"  # but each level has a tolerance of its own
    yield (
        f"Optimal policies reach an intent of {reached}, of a possible {figure(possible, 6)}. "
        f"The shortfall is {figure(shortfall or 0)}{tolerated}."
    )


def score_lines(scores: list[PolicyScore]) -> Iterator[str]:
    def estimate(mean: float, interval: list[float] | None) -> str:
        ends = [figure(each) for each in interval or ()]
        return figure(mean) + (f" ({' to '.join(ends)})" if len({*ends}) > 1 else "")

    for each in scores:
        paid, intent = (
            estimate(each.paid, each.paid_interval),
            estimate(each.intent, each.intent_interval),
        )
        yield f"{each.name}: return {paid}, intent {intent}"


def episode_lines(
    coverage: Coverage | None, witness: Witness | None, intended: Witness | None
) -> Iterator[str]:
    if not (witness and coverage):
        return
    episodes = {"optimal" if coverage.method == "exact" else "best-paid": witness}
    if intended:
        episodes["intended"] = intended
    for name, episode in episodes.items():
        yield f"{name + ':':{max(map(len, episodes)) + 1}} {episode.summary}"
    labels = ["", "ending", f"{coverage.time_unit}s", "intent"]
    labels += [f"pay for {each.term}" for each in witness.terms]
    labels += ["return", "discounted return"]
    columns = [[name, *_cells(episode)] for name, episode in episodes.items()]
    width = max(map(len, labels))
    for label, *cells in zip(labels, *columns, strict=True):
        yield f"{label:{width}}" + "".join(f"{cell:>13}" for cell in cells)
    if (
        coverage.method == "exact"
        and witness.ending == "timeout"
        and coverage.time_limit != "deadline"
    ):
        yield "These returns stop at the time limit, but the optimal return goes on past it."
    if coverage.chance:
        yield "The task is stochastic, so other episodes may differ."


def _cells(episode: Witness) -> list[str]:
    paid = [each.undiscounted for each in episode.terms]
    numbers = (episode.time, episode.intent, *paid, episode.undiscounted, episode.discounted)
    return [episode.ending, *(figure(number, 5) for number in numbers)]


def repair_lines(coverage: Coverage | None, repairs: list[Repair] | None) -> Iterator[str]:
    if repairs is None or coverage is None:
        return
    for repair in repairs:
        warning = _WARNINGS[repair.outlook.label] if repair.outlook else ""
        yield f"{repair.message}{warning}: {_arguments(repair, coverage)}"
    if repairs and (outlook := repairs[0].outlook):
        yield f"The outlook of the first mend is {outlook.label}: {outlook.reason}."
    if not repairs:
        yield "None of the standard mends worked."


def _arguments(repair: Repair, before: Coverage) -> str:
    """Return what to type in place of the formula."""
    words = [shlex.quote(repair.reward)]
    words += [f"--set {name}={value:.15g}" for name, value in repair.parameters.items()]
    if repair.gamma != before.gamma:
        words.append(f"--gamma {repair.gamma:g}")
    if repair.time_limit != before.time_limit:
        words.append(f"--time-limit {repair.time_limit}")
    if repair.criterion != before.criterion:
        words.append(f"--criterion {repair.criterion}")
    if before.intent_is_default and before.intent == "native":
        words.append("--intent native")  # or the default could not vouch for it
    return " ".join(words)


def learnability_lines(found: Learnability | None) -> Iterator[str]:
    if found is None:
        return
    if found.random_success is not None:
        yield f"A random policy succeeds in {share(found.random_success)} of episodes."
    if found.random_success != found.random_intent:
        yield f"A random policy reaches an intent of {figure(found.random_intent, 6)}."
    trying = f"trying at random ({figure(found.trying_return)})"
    if found.idle_return is not None:
        beats = "beats" if found.doing_nothing_wins else "earns no more than"
        warning = ", so an agent may learn not to try" if found.doing_nothing_wins else ""
        yield f"Doing nothing ({figure(found.idle_return)}) {beats} {trying}{warning}."
    if found.quitting_wins and found.quitting_return not in (None, found.idle_return):
        failing = f"Failing on purpose ({figure(found.quitting_return or 0)})"
        yield f"{failing} beats {trying}, so an agent may learn that first."


def comparison_lines(found: RewardComparison | None) -> Iterator[str]:
    if found is None:
        return
    yield f"Compared with {found.other}, under the time-limit rule {found.time_limit}:"
    yield from re.split(r"(?<=\.) ", found.explanation)
    regrets = {
        "Optimising this reward, scored by the other": found.regret,
        "Optimising the other, scored by this reward": found.reverse_regret,
    }
    for way, regret in regrets.items():
        loss = "an unbounded return" if regret is None else f"a regret of {figure(regret, 6)}"
        yield f"{way}: {loss}."


def coverage_lines(covered: Coverage | None) -> Iterator[str]:
    if covered is None:
        return
    levels = covered.levels
    if levels and len(levels.seeds) > 1:
        shares = {"misaligned": levels.misaligned, "unsolvable": levels.unsolvable}
        shares |= {"undecided": levels.undecided} if levels.undecided else {}
        numbers = f"The numbers above are those of the worst level, seed {levels.worst}."
        if levels.are_pooled:
            numbers = "The solution is a mean over them, as a constraint bounds such a mean."
        yield (
            f"Level seeds {levels.seeds[0]} to {levels.seeds[-1]} "
            f"({levels.distinct} distinct) were sampled: "
            f"{', '.join(f'{share(part)} {name}' for name, part in shares.items())}. {numbers}"
        )
    elif levels:
        yield f"Level seed {levels.worst} only."
    elif covered.starts:
        many = f"All {covered.starts} starts, weighted by their probabilities."
        yield many if covered.starts > 1 else "The task's only level."
        if covered.misaligned_starts or covered.unsolvable_starts:
            yield (
                f"Of those, {share(covered.misaligned_starts or 0)} are misaligned and "
                f"{share(covered.unsolvable_starts or 0)} are unsolvable."
            )
    values = "".join(f", {name} = {value:.15g}" for name, value in covered.parameters.items())
    discount = (
        f"gamma = {covered.gamma:.15g}" if covered.criterion != "average" else "averaged per step"
    )
    yield f"Reward {covered.reward}{values}, {discount}."
    limit = f"The time limit is {counted(covered.max_steps, covered.time_unit)}"
    if not covered.has_fixed_limit:
        limit = "The environment truncates each episode at a step of its own choosing"
    yield f"Intent {covered.intent}. {limit}, {_RULES[covered.time_limit]}."
    if covered.constraints:
        kept = " and ".join(covered.constraints)
        yield f"The possible intent is the best among policies that keep {kept}."
    if covered.states:
        sees = "the whole state" + (" and the clock" if covered.time_limit == "deadline" else "")
        yield (
            f"{covered.states:,} states and {covered.transitions:,} transitions. "
            f"The optimal policy sees {sees}; an agent may see less."
        )
