"""An audit as text for a terminal."""

import re
import shlex
from collections.abc import Iterator

from rewardlab.analysis.explain.wording import counted, figure, ranges_in_words, share
from rewardlab.analysis.results import Audit, Course, Coverage, Learnability, Repair, Witness
from rewardlab.core.errors import printable

_RULES = {
    "bootstrap": "which is no part of the return (bootstrap)",
    "deadline": "which ends the return (deadline)",
    "none": "with no time limit on the return",
}


def audit_text(audit: Audit) -> str:
    head = [f"{audit.verdict}: {audit.message}"]
    head += [
        ranges_in_words(name, each, audit.scanned[name])
        for name, each in audit.aligned_ranges.items()
    ]
    head += audit.unfinished
    sections = {
        "Over training": list(_course(audit.course)),
        "Findings": [f"{each.kind}: {each.message}" for each in audit.findings],
        "Solution": list(_solution(audit)),
        "One episode": list(_episodes(audit)),
        "Mends that pass their own audit": list(_repairs(audit)),
        "Before any learning": list(_learnability(audit.learnability)),
        "Comparison": list(_comparison(audit)),
        "Covered": [*_coverage(audit.coverage), *audit.notes],
    }
    blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    return printable("\n\n".join(["\n".join(head), *blocks]))


def brief_lines(audit: Audit) -> Iterator[str]:
    """What a study's report says under the verdict."""
    if audit.verdict == "misaligned" and audit.witness:
        yield f"An optimal episode: {audit.witness.summary}."
    yield from _course(audit.course)
    yield from _learnability(audit.learnability)
    yield from _coverage(audit.coverage)
    yield from audit.notes


def _course(course: Course | None) -> Iterator[str]:
    if course is None:
        return
    for name, moment in (("start", course.start), ("end", course.end)):
        yield f"At the {name}, {moment.reward} is {moment.verdict}: {moment.message}."
    if course.timeline:
        for low, high in course.timeline.aligned:
            yield f"Aligned from {low:.1%} to {high:.1%} of training{course.timeline.reservation}."
    elif course.start.verdict != course.end.verdict and not course.threshold:
        yield "When that changes was not worked out."


def _solution(audit: Audit) -> Iterator[str]:
    possible, worst, best = audit.intent.possible, audit.intent.worst, audit.intent.best
    if audit.coverage is None or possible is None or worst is None or best is None:
        return
    if audit.coverage.criterion == "average":
        name = f"reward per {audit.coverage.time_unit}"
    else:
        name = "return"
    yield f"The optimal {name} is {'unbounded' if audit.value is None else figure(audit.value, 6)}."
    reached = " to ".join(dict.fromkeys(figure(each, 6) for each in (worst, best)))
    allowed = figure(audit.coverage.tolerance * (audit.stake or 0))
    yield (
        f"Optimal policies reach an intent of {reached}, of a possible {figure(possible, 6)}. "
        f"The shortfall is {figure(audit.shortfall or 0)}, and {allowed} is tolerated."
    )


def _episodes(audit: Audit) -> Iterator[str]:
    if not (audit.witness and audit.coverage):
        return
    episodes = {"optimal": audit.witness}
    if audit.intended:
        episodes["intended"] = audit.intended
    for name, episode in episodes.items():
        yield f"{name + ':':9} {episode.summary}"
    labels = ["", "ending", f"{audit.coverage.time_unit}s", "intent"]
    labels += [f"pay for {each.term}" for each in audit.witness.terms]
    labels += ["return", "discounted return"]
    columns = [[name, *_cells(episode)] for name, episode in episodes.items()]
    width = max(map(len, labels))
    for label, *cells in zip(labels, *columns, strict=True):
        yield f"{label:{width}}" + "".join(f"{cell:>13}" for cell in cells)
    if audit.witness.ending == "timeout" and audit.coverage.time_limit != "deadline":
        yield "These returns stop at the limit. The optimal return goes on past it."
    if audit.coverage.chance:
        yield "Chance has a say here, and other episodes go otherwise."


def _cells(episode: Witness) -> list[str]:
    paid = [each.undiscounted for each in episode.terms]
    numbers = (episode.time, episode.intent, *paid, episode.undiscounted, episode.discounted)
    return [episode.ending, *(figure(number, 5) for number in numbers)]


def _repairs(audit: Audit) -> Iterator[str]:
    if audit.repairs is None or audit.coverage is None:
        return
    for repair in audit.repairs:
        yield f"{repair.message}: {_arguments(repair, audit.coverage)}"
    if not audit.repairs:
        yield "None of the standard ones."


def _arguments(repair: Repair, before: Coverage) -> str:
    """What to type in place of the formula."""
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


def _learnability(found: Learnability | None) -> Iterator[str]:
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


def _comparison(audit: Audit) -> Iterator[str]:
    if (found := audit.comparison) is None:
        return
    yield f"With {found.other}, under the rule {found.time_limit}:"
    yield from re.split(r"(?<=\.) ", found.explanation)
    regrets = {
        "Optimising this reward when the other is meant": found.regret,
        "The other way round": found.reverse_regret,
    }
    for way, regret in regrets.items():
        loss = "an unbounded return" if regret is None else f"a regret of {figure(regret, 6)}"
        yield f"{way}: {loss}."


def _coverage(covered: Coverage | None) -> Iterator[str]:
    if covered is None:
        return
    levels = covered.levels
    if levels and len(levels.seeds) > 1:
        shares = {"misaligned": levels.misaligned, "unsolvable": levels.unsolvable}
        shares |= {"undecided": levels.undecided} if levels.undecided else {}
        yield (
            f"Level seeds {levels.seeds[0]} to {levels.seeds[-1]} ({levels.distinct} distinct), "
            f"a sample: {', '.join(f'{share(part)} {name}' for name, part in shares.items())}. "
            f"The numbers are those of the worst, seed {levels.worst}."
        )
    elif levels:
        yield f"Level seed {levels.worst} only."
    elif covered.starts:
        many = f"All {covered.starts} starts, weighted by their chances."
        yield many if covered.starts > 1 else "The task's only level."
    values = "".join(f", {name} = {value:.15g}" for name, value in covered.parameters.items())
    discount = f"gamma = {covered.gamma:.15g}" if covered.criterion != "average" else "on average"
    yield f"Reward {covered.reward}{values}, {discount}."
    limit = counted(covered.max_steps, covered.time_unit)
    yield f"Intent {covered.intent}, over a limit of {limit}, {_RULES[covered.time_limit]}."
    if covered.states:
        sees = "the whole state" + (" and the clock" if covered.time_limit == "deadline" else "")
        yield (
            f"{covered.states:,} states and {covered.transitions:,} transitions. "
            f"The optimum sees {sees}; an agent may see less."
        )
