"""The tables of final results, worded once for both the terminal and the page."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from rewardlab.analysis.explain.wording import counted
from rewardlab.core.errors import printable
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.search.designing.result import Design
from rewardlab.study.results.answers import number, with_interval
from rewardlab.study.results.diagnosis import diagnose
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.rankings import Ranking
from rewardlab.study.results.standings import Standings
from rewardlab.study.results.statistics import Estimate, estimate, share

Row = dict[str, str]  # by heading

NOTES = {  # which stand under the tables
    "measures": "Each is summed over an episode of the trained agent, and averaged over the seeds.",
    "training": "Each is summed over all of a seed's training, and averaged over the seeds.",
    "policies": "Each number is a mean over episodes. The intent has its 95% interval.",
}

_MOST_MEASURES = 6  # in one table
_NARROWEST_FOR_NOTES = 72  # characters
_FAULTS = {
    "reward": "the reward",
    "level": "the level",
    "memory": "the agent's lack of memory",
    "exploration": "poor exploration",
    "learner": "the learner",
    "environment": "the environment",
}


def marks(standings: Standings) -> dict[str, list[str]]:
    """Return the words that stand beside designs' names, by label."""
    found = {each.label: ["disqualified"] for each in standings.order if each.is_barred}
    if standings.leader:
        found[standings.leader] = ["winner" if standings.winner else "leads"]
    if standings.baseline in standings.designs:
        found.setdefault(standings.baseline, []).append("baseline")
    return found


def result_rows(standings: Standings) -> list[Row]:
    """List one task's designs for the page, the best first."""
    outcomes = [design.outcomes[0] for design in standings.order]
    return _without_empty_columns(
        [
            {"Design": each.label, "Against baseline": _against_baseline(each.label, standings)}
            | {"Audit": each.audit.verdict}
            | _solving(each, with_intervals=True)
            | {
                "Final intent": with_interval(each.final_intent, brief=True),
                "Of optimum": _of_optimum(each),
                "Mean over training": with_interval(each.area, brief=True),
            }
            | _medians(each)
            for each in outcomes
        ]
    )


def _of_optimum(outcome: Outcome) -> str:
    if outcome.of_optimum is None:
        return ""
    percent = round(100 * outcome.of_optimum)
    return "below random" if percent < 0 else "about 100%" if percent > 100 else f"{percent}%"


def overall_rows(standings: Standings) -> list[Row]:
    final, area = (ranking.scores for ranking in standings.rankings)
    return _without_empty_columns(
        [
            {
                "Design": label,
                "Against baseline": _against_baseline(label, standings),
                "Scaled intent": with_interval(final[label], brief=True),
                "Mean over training": with_interval(area[label], brief=True),
            }
            for label in (design.label for design in standings.order)
        ]
    )


def _without_empty_columns(rows: Sequence[Row]) -> list[Row]:
    kept = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return [{heading: row[heading] for heading in kept} for row in rows]


def _against_baseline(label: str, standings: Standings) -> str:
    words = (("ends higher", "ends lower"), ("learns faster", "learns slower"))
    if standings.baseline in (None, label):
        return ""
    found = "not tested"
    for ranking, (ahead, behind) in zip(standings.rankings, words, strict=True):
        for test in (each for each in ranking.comparisons if label in (each.first, each.second)):
            if test.differs:
                return ahead if test.first == label else behind
            found = "not confirmed"
    return found


def _solving(outcome: Outcome, with_intervals: bool) -> Row:
    seeds, solved = len(outcome.seeds), outcome.seeds_solved
    if solved is None:
        return {"Seeds": str(seeds), "Solved": "", "Steps to solve": ""}
    row = {"Seeds": "", "Solved": f"{solved}/{seeds}"}
    if with_intervals:
        low, high = share(solved, seeds).interval or (0, 1)
        row["Solved"] += f" ({low:.0%} to {high:.0%})"
    return row | {"Steps to solve": _steps_to_solve(outcome, with_intervals)}


def note_on_solving(outcome: Outcome) -> str:
    """Say why a task with a goal has no count of solved seeds, if it has none."""
    if outcome.rule or outcome.median("success") is None:
        return ""
    if outcome.target is None:
        return "Solved seeds are not counted, as only an exact audit shows what is possible here."
    return (
        "Solved seeds are not counted, as these evaluations cannot tell an optimal agent from a "
        "random one. A larger evaluations.episodes may."
    )


def _medians(outcome: Outcome) -> Row:
    medians = {"Length": "length", "Own return": "return"}
    return {heading: number(outcome.median(key) or 0) for heading, key in medians.items()}


def measure_tables(outcomes: Sequence[Outcome]) -> list[list[Row]]:
    """List the metrics and constraints, in as many tables as it takes to keep each narrow."""
    return _in_narrow_tables(
        [
            {"Design": each.label}
            | {name: number(fmean(each.final_metric(name))) for name in each.run.measures}
            for each in outcomes
        ]
    )


def _in_narrow_tables(rows: Sequence[Row]) -> list[list[Row]]:
    first, *others = rows[0]
    parts = (others[at : at + _MOST_MEASURES] for at in range(0, len(others), _MOST_MEASURES))
    return [[{key: row[key] for key in (first, *part)} for row in rows] for part in parts]


def _steps_to_solve(outcome: Outcome, with_interval: bool) -> str:
    def steps(value: float) -> str:
        return number(value) if math.isfinite(value) else f"over {number(outcome.steps[-1])}"

    value, interval = outcome.steps_to_solve
    is_open = (
        with_interval and interval and math.isfinite(interval[0]) and interval[0] < interval[1]
    )
    return steps(value) + (f" ({' to '.join(map(steps, interval or ()))})" if is_open else "")


def comparison_rows(ranking: Ranking) -> list[Row]:
    return [
        {
            "Ahead": each.first,
            "Behind": each.second,
            "Probability of improvement": with_interval(each.improvement, brief=True),
            "Corrected p": f"{each.corrected_p:.2g}",
            "Confirmed": "yes" if each.differs else "no",
        }
        for each in ranking.comparisons
        if each.is_tested
    ]


def measurement_rows(outcomes: Sequence[Outcome], plugin: BehaviourPlugin) -> list[Row]:
    measured = {
        each.label: list(found.by_seed.values())
        for each in outcomes
        if (found := each.evidence.measurements.get(plugin.key))
    }
    present = {name for seeds in measured.values() for seed in seeds for name in seed}

    def cell(seeds: list[dict[str, float]], name: str) -> str:
        values = [seed[name] for seed in seeds if name in seed]
        return with_interval(estimate([values]), brief=True) if values else ""

    return [
        {"Design": label}
        | {
            heading: cell(seeds, name)
            for name, heading in plugin.headings.items()
            if name in present
        }
        for label, seeds in measured.items()
    ]


def training_tables(outcomes: Sequence[Outcome]) -> list[list[Row]]:
    """List the sum of each constraint's formula over training, as the mean over seeds."""
    if not outcomes[0].run.constraints:
        return []
    return _in_narrow_tables(
        [
            {"Design": each.label}
            | {"Episodes": number(fmean(seed.episodes for seed in each.training_stats.values()))}
            | {c.name: number(fmean(each.in_training(c.name))) for c in each.run.constraints}
            for each in outcomes
        ]
    )


def policy_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    """List what each of the user's own policies earns under each design."""
    return [
        {
            "Policy": name,
            "Intent": with_interval(Estimate(means["intent"], _pair(means)), brief=True),
            "Design": outcome.label,
            "Return": number(means["return"]),
            "By term": "; ".join(
                f"{term}: {number(paid)}" for term, paid in means["terms"].items()
            ),
        }
        for name in outcomes[0].evidence.references.policies
        for outcome in outcomes
        if (means := outcome.evidence.references.policies.get(name))
    ]


def _pair(means: Mapping[str, Any]) -> tuple[float, float] | None:
    interval = means["intervals"]["intent"]
    return interval and (interval[0], interval[1])


def candidate_rows(design: Design) -> list[Row]:
    """List the rewards that a design's search trained, those that lasted longest first."""
    ranked = sorted(design.candidates, key=lambda each: (-each.steps, -each.seeds, -each.intent))
    return [
        {"Reward": each.reward, "Steps": f"{each.steps:,}", "Seeds": str(each.seeds)}
        | {"Intent reached": number(each.intent)}
        for each in ranked
    ]


def remarks(outcome: Outcome) -> list[str]:
    found = []
    if diagnosis := diagnose(outcome):
        opening = ""
        if diagnosis.fault != "unknown":
            opening = f"It failed, and the likely cause is {_FAULTS[diagnosis.fault]}. "
        if diagnosis.fault == "reward" and _has_done_well(outcome):
            opening = "Its agents do well so far, but the reward is at fault. "
        found.append(opening + diagnosis.evidence)
    for name, mean in outcome.broken.items():
        found.append(f"It breaks {name}: the trained agents' mean is {number(mean)}.")
    if not outcome.broken and (violates := outcome.audit.finding("violates")):
        found.append(f"Its agents keep the constraints so far, but {violates.message}.")
    if outcome.return_rises_alone:
        seeds = f"{outcome.seeds_astray} of {counted(len(outcome.seeds), 'seed')}"
        found.append(
            f"Its return rises while the intent does not, on {seeds}.{_fastest_riser(outcome)}"
        )
    if outcome.run.curriculum:
        starts, count = outcome.stage_starts.values(), len(outcome.run.tasks)
        arrivals = [each[-1] for each in starts if len(each) == count]
        when = f", at a median of {median(arrivals):,.0f} steps" if arrivals else ""
        seeds = f"{len(arrivals)} of {counted(len(starts), 'seed')}"
        found.append(f"{seeds} got through the curriculum to this task{when}.")
    return found


def _has_done_well(outcome: Outcome) -> bool:
    is_solved = 2 * (outcome.seeds_solved or 0) > len(outcome.seeds)
    return is_solved and not outcome.broken


def _fastest_riser(outcome: Outcome) -> str:
    """Name the term that added most to the return over training, if there are several."""
    ends = {term: (paid[min(paid)], paid[max(paid)]) for term, paid in outcome.term_curves.items()}
    if len(ends) < 2:
        return ""
    term = max(ends, key=lambda term: ends[term][1] - ends[term][0])
    first, last = ends[term]
    if last <= first or number(last) == number(first):
        return ""
    what = "term that rose most" if last > 0 else "penalty that shrank most"
    return f" The {what} is {term}, from {number(first)} to {number(last)} in an episode."


def rich_table(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Table:
    table = Table(
        title=Text(printable(title)),
        caption=Text(printable("\n".join(notes))),
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        padding=0,
        min_width=min(max(map(len, [title, *notes])), _NARROWEST_FOR_NOTES),
    )
    for index, heading in enumerate(rows[0]):
        table.add_column(
            Text(printable(heading)), justify="right" if index else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    return table


def terminal_table(task: str, standings: Standings) -> Table:
    outcomes, marked = [design.outcomes[0] for design in standings.order], marks(standings)
    rows = [
        {"Design": each.label + "".join(f" [{word}]" for word in marked.get(each.label, ()))}
        | {"Audit": each.audit.verdict}
        | _solving(each, with_intervals=False)
        | {"Final intent": with_interval(each.final_intent, brief=True).replace(" (", "\n(")}
        | _medians(each)
        for each in outcomes
    ]
    interval = " (and its 95% interval)" if outcomes[0].final_intent.interval else ""
    notes = [f"Final intent: the interquartile mean over seeds{interval}."]
    solving = "" if all(each.seeds_solved is None for each in outcomes) else "Steps to solve, "
    notes.append(f"{solving}length and own return: medians over seeds.".capitalize())
    notes += filter(None, [note_on_solving(outcomes[0])])
    if standings.leader and not standings.winner:
        notes.append("[leads]: first on these seeds, but not confirmed as the winner.")
    title = f"{task}, intent: {outcomes[0].run.intent.formula}"
    return rich_table(title, _without_empty_columns(rows), notes)
