"""The table of final results, worded once for both the terminal and the page."""

from collections.abc import Sequence
from statistics import median

from rich import box
from rich.table import Table
from rich.text import Text

from rewardlab.study.summary import Outcome


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}"


def final_rows(outcomes: Sequence[Outcome]) -> list[dict[str, str]]:
    """A row per outcome of one task, each a mapping from heading to text."""
    rows = []
    for outcome in outcomes:
        intents = outcome.final("intent")
        row = {
            "Design": outcome.label,
            "Audit": outcome.audit.verdict,
            "Seeds": str(len(intents)),
            "Intent": _median(outcome, "intent"),
            "Range": f"{number(min(intents))} to {number(max(intents))}",
        }
        if outcome.seeds_solved is not None:
            row["Solved"] = f"{outcome.seeds_solved}/{len(intents)}"
        row["Length"] = _median(outcome, "length")
        row["Own return"] = _median(outcome, "return")
        rows.append(row)
    return rows


def remarks(outcome: Outcome) -> list[str]:
    found = []
    if outcome.return_rises_alone:
        seeds = f"{outcome.seeds_astray} of {len(outcome.evaluations)}"
        gains = {
            term: curve[max(curve)] - curve[min(curve)]
            for term, curve in outcome.term_curves().items()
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


def _median(outcome: Outcome, measure: str) -> str:
    value = outcome.median(measure)
    return "" if value is None else number(value)


def terminal_table(task: str, outcomes: Sequence[Outcome]) -> Table:
    rows = final_rows(outcomes)
    notes = [f"{outcome.label}: {remark}" for outcome in outcomes for remark in remarks(outcome)]
    table = Table(
        title=Text(f"{task}, intent: {outcomes[0].run.intent.formula}"),
        caption=Text("\n".join(["Medians over seeds of the last evaluation", *notes])),
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        padding=0,
    )
    for index, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row.values()))
    return table
