"""The tables of final results, worded once for both the terminal and the page."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from rewardlab.core.errors import printable
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.study.results.answers import number, with_interval
from rewardlab.study.results.diagnosis import diagnose
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.rankings import Ranking
from rewardlab.study.results.statistics import Estimate, estimate, share

Row = dict[str, str]  # by heading

_FAULTS = {
    "reward": "the reward",
    "level": "the level",
    "memory": "the agent's lack of memory",
    "exploration": "exploration",
    "learner": "the learner",
    "environment": "the environment",
}


def final_row(outcome: Outcome) -> Row:
    seeds, solved = len(outcome.seeds), outcome.seeds_solved
    row = {
        "Design": outcome.label,
        "Audit": outcome.audit.verdict,
        "Seeds": str(seeds),
        "Intent": with_interval(outcome.final_intent, brief=True),
    }
    if solved is not None:
        row["Solved"] = f"{solved}/{seeds}"
    row |= {name: number(fmean(outcome.final_metric(name))) for name in outcome.run.measures}
    medians = {"Length": "length", "Own return": "return"}
    return row | {name: number(outcome.median(key) or 0) for name, key in medians.items()}


def full_row(outcome: Outcome) -> Row:
    row, solved = final_row(outcome), outcome.seeds_solved
    ends = {name: row.pop(name) for name in ("Length", "Own return")}
    more = {
        "Of optimum": "" if outcome.of_optimum is None else f"{round(100 * outcome.of_optimum)}%",
        "Mean over training": with_interval(outcome.area, brief=True),
    }
    if solved is not None:
        low, high = share(solved, len(outcome.seeds)).interval or (0, 1)
        more["Solved"] = f"{row.pop('Solved')} ({low:.0%} to {high:.0%})"
        more["Steps to solve"] = _steps_to_solve(outcome)
    return row | more | ends


def _steps_to_solve(outcome: Outcome) -> str:
    def steps(value: float) -> str:
        return number(value) if math.isfinite(value) else f"over {number(outcome.steps[-1])}"

    value, interval = outcome.steps_to_solve
    is_open = interval and math.isfinite(interval[0])
    return steps(value) + (f" ({' to '.join(map(steps, interval or ()))})" if is_open else "")


def comparison_rows(ranking: Ranking) -> list[Row]:
    return [
        {
            "Ahead": each.first,
            "Behind": each.second,
            "Probability of improvement": with_interval(each.improvement, brief=True),
            "Corrected p": f"{each.corrected_p:.2g}",
            "Differ": "yes" if each.differs else "not shown",
        }
        for each in ranking.comparisons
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


def training_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    """List the sum of each constraint's formula over training, as the mean over seeds."""
    return [
        {"Design": each.label}
        | {"Episodes": number(fmean(seed.episodes for seed in each.training_stats.values()))}
        | {spec.name: number(fmean(each.in_training(spec.name))) for spec in each.run.constraints}
        for each in outcomes
        if each.run.constraints
    ]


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


def remarks(outcome: Outcome) -> list[str]:
    found = []
    if diagnosis := diagnose(outcome):
        whose = "the report cannot tell why"
        if diagnosis.fault != "unknown":
            whose = f"the fault seems to lie with {_FAULTS[diagnosis.fault]}"
        found.append(f"It failed, and {whose}. {diagnosis.evidence}")
    for name, mean in outcome.broken.items():
        found.append(f"It breaks {name}: the trained agents' mean is {number(mean)}.")
    if not outcome.broken and (violates := outcome.audit.finding("violates")):
        found.append(f"Its agents keep the constraints so far, but {violates.message}.")
    if outcome.return_rises_alone:
        seeds = f"{outcome.seeds_astray} of {len(outcome.evaluations)}"
        gains = {
            term: curve[max(curve)] - curve[min(curve)]
            for term, curve in outcome.term_curves.items()
        }
        most = (
            f" The term that rose most is {max(gains, key=gains.__getitem__)}."
            if len(gains) > 1
            else ""
        )
        found.append(f"Its return rises while the intent does not, on {seeds} seeds.{most}")
    if outcome.run.curriculum:
        starts, count = outcome.stage_starts.values(), len(outcome.run.tasks)
        arrivals = [each[-1] for each in starts if len(each) == count]
        when = f", at a median of {median(arrivals):,.0f} steps" if arrivals else ""
        found.append(
            f"{len(arrivals)} of {len(starts)} seeds got through the curriculum to this task{when}."
        )
    return found


def rich_table(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Table:
    table = Table(
        title=Text(printable(title)),
        caption=Text(printable("\n".join(notes))),
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        padding=0,
    )
    for index, heading in enumerate(rows[0]):
        table.add_column(
            Text(printable(heading)), justify="right" if index else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    return table


def terminal_table(task: str, outcomes: Sequence[Outcome]) -> Table:
    notes = [f"{outcome.label}: {remark}" for outcome in outcomes for remark in remarks(outcome)]
    if outcomes[0].run.measures:
        notes.insert(0, "Metrics and constraints are sums over an episode, as means over the seeds")
    if caution := outcomes[0].evidence.references.caution:
        notes.append(f"Warning: {caution}.")
    return rich_table(
        f"{task}, intent: {outcomes[0].run.intent.formula}",
        [final_row(each) for each in outcomes],
        ["Last evaluation: the intent's interquartile mean and 95% interval, and medians", *notes],
    )
