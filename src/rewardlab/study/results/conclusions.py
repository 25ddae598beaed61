"""Words a study's question, what was found, and how sure that is."""

import math
from collections.abc import Iterator, Sequence

from rewardlab.analysis.explain.wording import counted
from rewardlab.study.results.answers import listed, number, with_interval
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.rankings import PairwiseTest
from rewardlab.study.results.standings import ComparedDesign, Standings

_MOST_SENTENCES = 4  # of one kind


def question(outcomes: Sequence[Outcome], baseline: str | None) -> str:
    """Return the question that a study without a description asks."""
    if not outcomes:
        return "What do the designs teach?"
    tasks = {each.run.task.name: each.run.intent.formula for each in outcomes}
    labels = list(dict.fromkeys(each.label for each in outcomes))
    intent, *others = set(tasks.values())
    what = "the intent" if others else f"the intent “{intent}”"
    where = f"on {next(iter(tasks))}" if len(tasks) == 1 else f"on these {len(tasks)} tasks"
    if baseline is not None:
        return f"Which designs teach {what} better than {listed([baseline])} does {where}?"
    if len(labels) == 1:
        return f"How well does the design {listed(labels)} teach {what} {where}?"
    return f"Which design teaches {what} best {where}?"


def paragraphs(standings: Standings) -> list[str]:
    """Return what was found, and how sure that is if any designs were compared."""
    both = (" ".join(sentences) for sentences in (_found(standings), _sureness(standings)))
    return [paragraph for paragraph in both if paragraph]


def _names(designs: Sequence[ComparedDesign]) -> str:
    return listed([design.label for design in designs])


def _found(standings: Standings) -> Iterator[str]:
    barred = [design for design in standings.order if design.is_barred]
    if not standings.allowed:
        yield f"No design is best, as each breaks a constraint{_or_would(barred, 'its')}."
    elif standings.winner:
        yield f"{listed([standings.winner])} did best."
    yield from _who_solved(standings.order)
    if top := standings.level_at_the_top:
        if len(top) > 1 and top[0].has_learnt:
            yield from _who_was_fastest(top, standings)
        else:
            yield from _how_it_ended(standings)
        if barred:
            verb, its, it = (
                ("breaks", "its", "it") if len(barred) == 1 else ("break", "their", "they")
            )
            breaks = f"{verb} a constraint{_or_would(barred, its)}"
            yield f"{_names(barred)} {breaks}, so {it} cannot be best."


def _or_would(barred: Sequence[ComparedDesign], its: str) -> str:
    """A design is also barred where its agents have so far kept the constraints."""
    have_broken = all(any(outcome.broken for outcome in design.outcomes) for design in barred)
    return "" if have_broken else f", or would at {its} optimum"


def _who_solved(order: Sequence[ComparedDesign]) -> Iterator[str]:
    groups: dict[tuple[int, int], list[ComparedDesign]] = {}
    for design in order:
        if design.solved is None:
            return
        with_goal = [each for each in design.outcomes if each.seeds_solved is not None]
        solved = sum(each.seeds_solved or 0 for each in with_goal)
        groups.setdefault((solved, sum(len(each.seeds) for each in with_goal)), []).append(design)
    is_overall = len(order[0].outcomes) > 1
    if is_overall and len(with_goal) < len(order[0].outcomes):
        return
    task, unit = ("their task", "run") if is_overall else ("the task", "seed")
    if len(order) > 1 and not any(solved for solved, _ in groups):
        yield f"No design solved {'a task' if is_overall else task} on any seed."
        return
    partly = [design for design in order if 0 < (design.solved or 0) < 1]
    is_brief = len(groups) > _MOST_SENTENCES
    task = "the tasks" if is_overall else task
    for (solved, total), designs in sorted(groups.items(), key=lambda g: -g[0][0] / g[0][1]):
        who = "Every design" if 1 < len(designs) == len(order) else _names(designs)
        if is_brief and 0 < solved < total:
            if not partly:
                continue
            who, how_often, partly = _names(partly), f"some {unit}s", []
        elif total == 1:
            yield f"{who} {'solved' if solved else 'did not solve'} {task}."
            continue
        elif solved == total:
            how_often = f"both {unit}s" if total == 2 else f"all {total} {unit}s"
        else:
            how_often = f"{solved} of {total} {unit}s" if solved else f"no {unit}"
        yield f"{who} solved {task} {'in' if is_overall else 'on'} {how_often}."
        task = "them" if is_overall else "it"


def _intent(standings: Standings) -> str:
    return "intent" if len(standings.order[0].outcomes) == 1 else "scaled intent"


def _who_was_fastest(top: Sequence[ComparedDesign], standings: Standings) -> Iterator[str]:
    first, second = top[:2]
    ends, areas = (ranking.scores for ranking in standings.rankings)
    if first.solved != 1:
        who = "All designs" if len(top) == len(standings.order) else _names(top)
        near = number(ends[first.label].value)
        yield f"{who} ended level, with a final {_intent(standings)} near {near}."
    steps, fastest = first.steps_to_solve, "learnt fastest" if len(top) > 2 else "learnt faster"
    ours, theirs = (number(areas[each.label].value) for each in (first, second))
    mean = f"mean {_intent(standings)} over training"
    if steps < second.steps_to_solve:
        slower = f", against {number(second.steps_to_solve)} for {_names([second])}"
        yield (
            f"{_names([first])} {fastest}: it needed a median of {number(steps)} steps to solve "
            f"the task{slower if math.isfinite(second.steps_to_solve) else ''}."
        )
    elif math.isfinite(steps) and steps == second.steps_to_solve:
        equals = [each for each in top if each.steps_to_solve == steps]
        took = f"a median of {number(steps)} steps to solve the task"
        if len(equals) < len(top):
            yield f"{_names(equals)} learnt fastest: each needed {took}."
        else:
            yield f"{_names(equals)} each needed {took}."
        if ours != theirs and areas[first.label].value > areas[second.label].value:
            yield (
                f"{_names([first])} was ahead on the {mean}, with {ours} against {theirs} for "
                f"{_names([second])}."
            )
    elif ours == theirs:
        yield f"{_names([first, second])} learnt equally fast: the {mean} was {ours} for both."
    elif areas[first.label].value > areas[second.label].value:
        yield (
            f"{_names([first])} {fastest}: its {mean} was {ours}, against {theirs} for "
            f"{_names([second])}."
        )


def _how_it_ended(standings: Standings) -> Iterator[str]:
    ends, what = standings.rankings.final_intent.scores, f"final {_intent(standings)}"
    first, *rest = standings.allowed
    if rest and len({number(ends[each.label].value) for each in standings.allowed}) == 1:
        yield f"The {what} was {number(ends[first.label].value)} for each of them."
        return
    against = "".join(
        f", against {number(ends[d.label].value)} for {_names([d])}" for d in rest[:1]
    )
    yield f"The {what} of {_names([first])} was {with_interval(ends[first.label])}{against}."
    if math.isfinite(first.steps_to_solve):
        who, steps = _names([first]) if rest else "It", number(first.steps_to_solve)
        yield f"{who} needed a median of {steps} steps to solve the task."


def _sureness(standings: Standings) -> Iterator[str]:
    ends, speeds = standings.rankings
    if not ends.comparisons:
        if standings.baseline is not None and standings.baseline not in standings.designs:
            yield "Nothing was tested, as no run of the baseline has finished."
        return
    if not (ends.differences or speeds.differences):
        yield from _why_nothing_is_confirmed(standings)
        return
    higher = {(each.first, each.second) for each in ends.differences}
    faster = [each for each in speeds.differences if (each.first, each.second) not in higher]
    claims = [
        *_claims(ends.differences, ("ends higher", "end higher"), standings),
        *_claims(faster, ("learns faster", "learn faster"), standings),
    ]
    for index, claim in enumerate(claims[:_MOST_SENTENCES]):
        yield f"{'They also' if index else 'The tests'} confirm that {claim}."
    if len(claims) > _MOST_SENTENCES:
        yield "The report's tables of pairs list the other confirmed differences."
    yield from _what_is_open(standings)


def _claims(
    tests: Sequence[PairwiseTest], verbs: tuple[str, str], standings: Standings
) -> Iterator[str]:
    """Word confirmed differences. Designs that beat the same others share one claim."""
    p_values = {(each.first, each.second): each.corrected_p for each in tests}
    labels, groups = [each.label for each in standings.order], dict[tuple[str, ...], list[str]]()
    for label in filter({first for first, _ in p_values}.__contains__, labels):
        beaten = tuple(other for other in labels if (label, other) in p_values)
        groups.setdefault(beaten, []).append(label)
    for losers, winners in groups.items():
        found = {f"{p_values[winner, loser]:.2g}" for winner in winners for loser in losers}
        p = f"{'=' if len(found) == 1 else 'at most'} {max(found, key=float)}"
        yield f"{listed(winners)} {verbs[len(winners) > 1]} than {listed(losers)} (corrected p {p})"


def _what_is_open(standings: Standings) -> Iterator[str]:
    baseline, leader = standings.baseline, standings.leader
    if baseline is None:
        if leader and standings.unconfirmed:
            others = listed(standings.unconfirmed)
            yield f"They do not confirm that {listed([leader])} is better overall than {others}."
        return
    tests = [each for ranking in standings.rankings for each in ranking.differences]
    decided = {baseline, *(name for each in tests for name in (each.first, each.second))}
    if undecided := [design for design in standings.allowed if design.label not in decided]:
        yield f"They show no difference between {listed([baseline])} and {_names(undecided)}."
    if leader and leader != baseline and set(standings.unconfirmed) - {baseline}:
        yield (
            f"The lead of {listed([leader])} is not confirmed, as designs were tested only against "
            "the baseline."
        )


def _why_nothing_is_confirmed(standings: Standings) -> Iterator[str]:
    ends = standings.rankings.final_intent
    if not ends.has_too_few_seeds:
        yield "No difference is confirmed: none is larger than chance could give."
        yield "That does not show that the designs are alike, and more seeds may tell them apart."
        return
    yield (
        f"No difference is confirmed yet, as there are too few seeds: this many comparisons need "
        f"{ends.seeds_needed}, and the study has {ends.seeds}."
    )
    advice = f"Run it again with --seeds {ends.seeds_needed} or more."
    if standings.baseline is None and ends.seeds >= standings.seeds_needed_with_a_baseline:
        advice += (
            f" Or name your control as the study's baseline: {counted(ends.seeds, 'seed')} are "
            "enough to test the others against one design."
        )
    yield advice
