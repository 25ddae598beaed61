"""`report.html`: one file that needs no network and no script. Its figures are saved beside it."""

import hashlib
from collections.abc import Sequence
from typing import Any

from rewardlab.report import figures
from rewardlab.report.behaviour_figures import visits_figure
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.report.style import Pen, data_address, pen, save_figure, styled
from rewardlab.report.tables import (
    measure_tables,
    measurement_rows,
    overall_rows,
    policy_rows,
    remarks,
    result_rows,
    training_tables,
)
from rewardlab.report.templating import write_page
from rewardlab.report.trade_offs import trade_off_figure
from rewardlab.study.results.outcomes import SOLVED_SUCCESS, Outcome
from rewardlab.study.results.summary import Summary
from rewardlab.study.spec.runs import slug
from rewardlab.study.storage.evidence import evidence_path
from rewardlab.study.storage.store import FIGURES, Store

_MOST_PANELS, _MOST_ROWS_DRAWN = 120, 40


def write_report(results: Summary, plugins: Sequence[BehaviourPlugin], mean: bool = False) -> None:
    """Write the page and its figures.

    With `mean`, curves show the mean and a standard deviation.
    """
    designs = dict.fromkeys(outcome.run.design for outcome in results.outcomes)
    pens = {name: pen(index) for index, name in enumerate(designs)}
    tasks = results.by_task()
    with styled():
        sections = [
            _Section(results, outcomes, pens, plugins, mean).content(
                max(_MOST_PANELS // len(tasks), 1)
            )
            for outcomes in tasks.values()
        ]
    overall = results.standings.get(None)
    write_page(
        "rewardlab.report",
        "study",
        results.report,
        results=results,
        sections=sections,
        overall=overall and overall_rows(overall),
        fewest_seeds=min((len(each.seeds) for each in results.outcomes), default=0),
        mean=mean,
        solved_success=SOLVED_SUCCESS,
    )


class _Section:
    def __init__(
        self,
        results: Summary,
        outcomes: Sequence[Outcome],
        pens: dict[str, Pen],
        plugins: Sequence[BehaviourPlugin],
        mean: bool,
    ) -> None:
        self._results, self._outcomes, self._pens, self._mean = results, outcomes, pens, mean
        self._plugins = plugins
        self._limits = figures.intent_limits(outcomes)

    def _saved(self, figure: Any, name: str) -> str | None:
        return figure and save_figure(figure, self._results.folder / FIGURES, name)

    def content(self, most_panels: int) -> dict[str, Any]:
        outcomes, task = self._outcomes, self._outcomes[0].run.task.name
        name = f"{slug(task)}_{hashlib.sha256(task.encode()).hexdigest()[:6]}"
        overlay = figures.overlay_figure(outcomes, self._pens, self._mean)
        ranked = sorted(outcomes, key=lambda each: -each.final_intent.value)
        drawn = {each.label for each in ranked[:most_panels]}
        return {
            "run": outcomes[0].run,
            "rankings": self._results.rankings[task],
            "rows": result_rows(self._results.standings[task]),
            "measures": measure_tables(outcomes),
            "policies": policy_rows(outcomes),
            "caution": outcomes[0].evidence.references.caution,
            "measurements": [
                (measurement_rows(outcomes, each), each.note) for each in self._plugins
            ],
            "overlay": self._saved(overlay, f"{name}_curves"),
            "is_wide": overlay and len(overlay.axes) > 1,
            "scores": self._saved(self._scores(), f"{name}_scores"),
            "trade_offs": self._saved(trade_off_figure(outcomes, self._pens), f"{name}_trade_offs"),
            "training": training_tables(outcomes),
            "panels": [self._panel(each) for each in outcomes if each.label in drawn],
        }

    def _scores(self) -> Any:
        outcomes = self._outcomes
        if not 1 < len(outcomes) <= _MOST_ROWS_DRAWN:
            return None
        columns = {
            "final intent": {o.label: (o.final("intent"), o.final_intent) for o in outcomes},
            "mean over training": {o.label: (o.areas, o.area) for o in outcomes},
        }
        colours = [self._pens[each.run.design].color for each in outcomes]
        return figures.scores_figure(columns, colours, outcomes)

    def _panel(self, outcome: Outcome) -> dict[str, Any]:
        colour, seen = self._pens[outcome.run.design].color, outcome.evidence.behaviour
        gif = evidence_path(Store(self._results.folder), outcome.run, ".gif")
        drawn = {
            "curves": figures.design_figure(outcome, colour, self._limits, self._mean),
            "visits": seen and seen.visits and visits_figure(seen.visits),
        }
        terms, name = figures.shown_terms(outcome), outcome.run.condition
        further = [
            (
                each.figure_description,
                self._saved(each.draw(found, colour), f"{name}_{each.figure_name}"),
            )
            for each in self._plugins
            if (found := outcome.evidence.measurements.get(each.key))
        ]
        return {
            "outcome": outcome,
            "remarks": remarks(outcome),
            "terms": [(term, figures.term_pen(index)) for index, term in enumerate(terms)],
            "gif": seen and gif.exists() and data_address("gif", gif.read_bytes()),
            "further": further,
            **{key: self._saved(f, f"{name}_{key}") for key, f in drawn.items()},
        }
