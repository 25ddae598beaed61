"""Learning curves and scores."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rewardlab.report.style import (
    GREY,
    INK,
    Pen,
    add_legend,
    draw_seeds,
    grid_of_axes,
    pen,
    shortened,
    step_axis,
)
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.statistics import Estimate

_MOST_PANELS, _MOST_DESIGNS = 24, 8
_DASHES = {"best possible": (6, 2), "random policy": (1, 2)}


def intent_limits(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """Return one scale for all designs of a task, so that their panels can be compared by eye."""
    curves = [np.ravel(outcome.curves("intent")) for outcome in outcomes]
    values = np.concatenate([*curves, list(_references(outcomes).values())])
    low, high = min(0.0, values.min()), max(0.0, values.max())
    if outcomes[0].curves("intent") == outcomes[0].curves("success") or low == high:
        high = max(1.0, high)
    margin = 0.04 * (high - low)
    return low - margin, high + margin


def _references(outcomes: Sequence[Outcome]) -> dict[str, float]:
    if not outcomes:
        return {}
    found = {
        "best possible": [each.possible for each in outcomes],
        "random policy": [each.evidence.random_intent for each in outcomes],
    }
    for name, means in outcomes[0].evidence.references.policies.items():
        found[shortened(f"your {name}")] = [means["intent"]]
    return {name: v for name, values in found.items() for v in values[::-1] if v is not None}


def _draw_references(axes: Axes, outcomes: Sequence[Outcome], upright: bool = False) -> list[Any]:
    draw, lines, own = axes.axvline if upright else axes.axhline, [], count(1)
    for name, value in _references(outcomes).items():
        # The user's policies are told apart by their number of dots between dashes.
        dashes = _DASHES.get(name) or (8, 2, *(1, 2) * next(own))
        lines.append(draw(value, label=name, color=INK, linewidth=0.9, linestyle=(0, dashes)))
    return lines


def shown_terms(outcome: Outcome) -> dict[str, dict[int, float]]:
    """Return each term's curve, or nothing for a reward of one term."""
    return outcome.term_curves if len(outcome.term_curves) > 1 else {}


def term_pen(index: int) -> Pen:
    """Choose a term's colour and dashes. CSS draws the key, and has no line of dashes and dots."""
    return Pen(pen(index - 1).color, ("solid", "dashed", "dotted")[index % 3])


def design_figure(
    outcome: Outcome, colour: str, limits: tuple[float, float], mean: bool = False
) -> Figure:
    """Draw the intent above the design's own return, which rises alone if the reward is farmed."""
    terms = shown_terms(outcome)
    heights = [2, 1, 1] if terms else [2, 1]
    legend = 0.25 + 0.17 * (max(len(_references([outcome])) - 1, 0) // 2)
    figure = Figure(figsize=(3.7, height := sum(heights) + 0.45 + legend))
    grid = {"left": 0.2, "right": 0.95, "top": 1 - legend / height, "bottom": 0.45 / height}
    intent, own, *rest = figure.subplots(
        len(heights), sharex=True, height_ratios=heights, gridspec_kw=grid
    )
    draw_seeds(intent, outcome.steps, outcome.curves("intent"), Pen(colour, "solid"), mean)
    draw_seeds(own, outcome.steps, outcome.curves("return"), Pen(GREY, "solid"), mean)
    if lines := _draw_references(intent, [outcome]):
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        intent.legend(handles=lines, ncols=2, borderpad=0.1, columnspacing=1, fontsize=8, **place)
    intent.set(ylabel="intent", ylim=limits)
    own.set(ylabel="own return")
    for index, curve in enumerate(terms.values()):
        rest[0].plot(list(curve), list(curve.values()), **term_pen(index)._asdict())
        rest[0].set(ylabel="paid in training")
    step_axis(figure.axes[-1], outcome.steps[-1])
    figure.align_ylabels()
    return figure


def overlay_figure(outcomes: Sequence[Outcome], pens: Mapping[str, Pen], mean: bool) -> Any:
    """Draw the designs together, in a panel for each point of a sweep, unless they are too many."""
    points = [each.run.swept for each in outcomes]
    distinct = [point for at, point in enumerate(points) if point not in points[:at]]
    panels = [one for one in distinct if not any(one.items() < o.items() for o in distinct)]
    designs = dict.fromkeys(each.run.design for each in outcomes)
    if len(outcomes) < 2 or len(panels) > _MOST_PANELS or len(designs) > _MOST_DESIGNS:
        return None
    size = (4.6, 2.7) if len(panels) == 1 else (2.7, 2.0)
    grid = grid_of_axes(len(panels), 2 if len(panels) == 4 else 3, size, sharex=True, sharey=True)
    for axes, panel in zip(grid, panels, strict=True):
        for each in outcomes:
            if each.run.swept.items() <= panel.items():
                draw_seeds(
                    axes, each.steps, each.curves("intent"), pens[each.run.design], mean, 0.2
                )
        lines = _draw_references(axes, outcomes)
        title = ", ".join(f"{key} = {value}" for key, value in panel.items())
        axes.set(title=shortened(title), ylim=intent_limits(outcomes))
        step_axis(axes, max(each.steps[-1] for each in outcomes), label="")
    figure: Any = grid[0].figure
    figure.supxlabel("training steps", fontsize=9)
    figure.supylabel("intent", fontsize=9)
    add_legend(figure, {name: pens[name] for name in designs}, lines)
    return figure


Scores = Mapping[str, tuple[Sequence[float], Estimate]]  # each seed's and their estimate, by label


def scores_figure(
    columns: Mapping[str, Scores], colours: Sequence[str], outcomes: Sequence[Outcome] = ()
) -> Any:
    """Draw a row for each design, with a dot for each seed and the estimate in its interval."""
    labels = [shortened(label) for label in next(iter(columns.values()))]
    width = 2.2 + 0.07 * max(map(len, labels)) / len(columns)
    grid = grid_of_axes(len(columns), len(columns), (width, 0.3 * len(labels) + 0.3), sharey=True)
    for axes, (title, scores) in zip(grid, columns.items(), strict=True):
        for row, ((seeds, score), colour) in enumerate(zip(scores.values(), colours, strict=True)):
            spread = row + np.linspace(-0.3, 0.3, len(seeds) + 2)[1:-1]
            axes.plot(seeds, spread, ".", color=colour, alpha=0.7, markeredgewidth=0, markersize=7)
            if score.interval:
                axes.plot(score.interval, [row, row], color=INK, linewidth=1.4)
            axes.plot(score.value, row, "|", color=INK, markersize=11, markeredgewidth=2)
        _draw_references(axes, outcomes, upright=True)
        axes.set(xlabel=title, ylim=(len(labels) - 0.5, -0.5))
        axes.set_yticks(range(len(labels)), labels)
        axes.locator_params(axis="x", nbins=4)
    return grid[0].figure
