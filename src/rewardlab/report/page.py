"""`report.html`: one file that needs no network and no script. Its figures are saved beside it."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rewardlab.report import figures, tables
from rewardlab.report.behaviour_figures import visits_figure
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.report.style import (
    Pen,
    add_legend,
    data_address,
    pen,
    save_figure,
    styled,
    svg_address,
)
from rewardlab.report.templating import write_page
from rewardlab.report.trade_offs import trade_off_figure
from rewardlab.search.designing.result import Design
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.standings import Standings
from rewardlab.study.results.summary import Summary
from rewardlab.study.spec.runs import slug
from rewardlab.study.storage.evidence import evidence_path
from rewardlab.study.storage.store import FIGURES, Store

_MOST_PANELS, _MOST_ROWS_DRAWN = 120, 40


def write_report(
    results: Summary,
    plugins: Sequence[BehaviourPlugin],
    mean: bool = False,
    design: Design | None = None,
) -> None:
    """Write the page and its figures.

    With `mean`, curves show the mean and a standard deviation. If the study is the confirmation
    of a `design`, the page opens with the reward that was designed.
    """
    designs = dict.fromkeys(outcome.run.design for outcome in results.outcomes)
    pens = {name: pen(index) for index, name in enumerate(designs)}
    tasks = results.by_task()
    with styled():
        sections = [
            _Section(results, task, pens, plugins, mean).content(max(_MOST_PANELS // len(tasks), 1))
            for task in tasks
        ]
    overall = results.standings.get(None)
    write_page(
        "rewardlab.report",
        "design" if design else "study",
        results.report,
        results=results,
        design=design,
        candidates=design and tables.candidate_rows(design),
        sections=sections,
        overall=overall and _compared(overall) | {"rows": tables.overall_rows(overall)},
        fewest_seeds=min((len(each.seeds) for each in results.outcomes), default=0),
        mean=mean,
    )


def _compared(standings: Standings) -> dict[str, Any]:
    return {"rankings": standings.rankings, "marks": tables.marks(standings)}


class _Section:
    """The tables and figures of one task."""

    def __init__(
        self,
        results: Summary,
        task: str,
        pens: dict[str, Pen],
        plugins: Sequence[BehaviourPlugin],
        mean: bool,
    ) -> None:
        self._results, self._task, self._pens, self._mean = results, task, pens, mean
        self._plugins = plugins
        self._outcomes, self._best_first = results.by_task()[task], results.best_first(task)
        self._limits = figures.intent_limits(self._outcomes)

    def _saved(self, figure: Any, name: str) -> str | None:
        return figure and save_figure(figure, self._results.folder / FIGURES, name)

    def _in_two_widths(self, draw: Callable[[bool], Any], name: str) -> tuple[str, str] | None:
        """Save a wide figure, and draw it again for a phone, where its text would be too small."""
        task = f"{slug(self._task)}_{hashlib.sha256(self._task.encode()).hexdigest()[:6]}"
        wide = self._saved(draw(False), f"{task}_{name}")
        return (wide, svg_address(draw(True))) if wide else None

    def content(self, most_panels: int) -> dict[str, Any]:
        outcomes, ranked, pens = self._outcomes, self._best_first, self._pens
        standings = self._results.standings[self._task]
        shown = figures.main_designs(ranked, self._results.baseline)
        has_scores = 1 < len(outcomes) <= _MOST_ROWS_DRAWN
        return _compared(standings) | {
            "run": outcomes[0].run,
            "rows": tables.result_rows(standings),
            "note": tables.note_on_solving(outcomes[0]),
            "measures": tables.measure_tables(ranked),
            "training": tables.training_tables(ranked),
            "policies": tables.policy_rows(ranked),
            "caution": outcomes[0].evidence.references.caution,
            "measurements": [
                (tables.measurement_rows(ranked, each), each.note) for each in self._plugins
            ],
            "shown": len(shown),
            "curves": self._in_two_widths(
                partial(figures.main_figure, outcomes, shown, pens, self._mean), "curves"
            ),
            "scores": has_scores
            and self._in_two_widths(partial(figures.scores_figure, ranked, pens), "scores"),
            "trade_offs": self._in_two_widths(
                partial(trade_off_figure, outcomes, pens), "trade_offs"
            ),
            "panels": [self._panel(each) for each in ranked[:most_panels]],
        }

    def _panel(self, outcome: Outcome) -> dict[str, Any]:
        colour, seen = self._pens[outcome.run.design].color, outcome.evidence.behaviour
        gif = evidence_path(Store(self._results.folder), outcome.run, ".gif")
        drawn = {
            "curves": figures.design_figure(outcome, colour, self._limits, self._mean),
            "visits": seen and seen.visits and visits_figure(seen.visits, outcome.label),
        }
        name, further = outcome.run.condition, []
        for plugin in self._plugins:
            if found := outcome.evidence.measurements.get(plugin.key):
                figure = plugin.draw(found, colour)
                add_legend(figure, {outcome.label: Pen(colour, "solid")})
                address = self._saved(figure, f"{name}_{plugin.figure_name}")
                further.append((plugin.figure_description, address))
        return {
            "outcome": outcome,
            "remarks": tables.remarks(outcome),
            "has_terms": bool(figures.shown_terms(outcome)),
            "gif": seen and gif.exists() and data_address("gif", gif.read_bytes()),
            "further": further,
            **{key: self._saved(f, f"{name}_{key}") for key, f in drawn.items()},
        }
