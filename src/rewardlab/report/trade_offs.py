"""Draws the intent against each metric and constraint."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rewardlab.report.style import GREY, INK, PHONE_WIDTH, Pen, add_legend, grid_of_axes, shortened
from rewardlab.study.results.outcomes import Outcome

_MOST_PANELS, _MOST_LABELLED = 9, 24
_NEAR = 0.06  # of an axis; closer points share one label


def trade_off_figure(outcomes: Sequence[Outcome], pens: Mapping[str, Pen], is_narrow: bool) -> Any:
    """Draw a panel for each measure. A line joins the points of each design's sweep."""
    run = outcomes[0].run
    names = list(run.measures)[:_MOST_PANELS]
    if len(outcomes) < 2 or not names:
        return None
    columns = 1 if is_narrow else min(len(names), 3)
    width = PHONE_WIDTH - 0.5 if is_narrow else min(8 / columns, 5)
    grid = grid_of_axes(len(names), columns, (width, 2.5), sharey=True)
    limits = {each.name: each.bound.limit for each in run.constraints}
    bound: dict[str, Any] = {"color": INK, "linewidth": 0.9, "linestyle": (0, (6, 2))}
    for axes, name in zip(grid, names, strict=True):
        for design, group in groupby(outcomes, lambda each: each.run.design):
            own, pen = list(group), pens[design]
            for each in own:
                axes.plot(
                    each.final_metric(name), each.final("intent"), ".", color=pen.color, alpha=0.3
                )
            points = zip(*(_point(each, name) for each in own), strict=True)
            axes.plot(*points, marker="o", **pen._asdict())
        if name in limits:
            axes.axvline(limits[name], **bound)
        axes.set(
            xlabel=shortened(
                f"{run.measures[name].formula if name in limits else name} in an episode", 32
            )
        )
        axes.margins(0.12, 0.2)
        if len(outcomes) <= _MOST_LABELLED:
            _label(axes, outcomes, name)
    figure: Any = grid[0].figure
    figure.supylabel("intent", fontsize=9)
    others = [Line2D([], [], label="the constraint's bound", **bound)] if limits else []
    dot: dict[str, Any] = {"color": GREY, "linestyle": ""}
    others.append(Line2D([], [], marker="o", label="mean of seeds", **dot))
    others.append(Line2D([], [], marker=".", alpha=0.4, label="one seed", **dot))
    add_legend(figure, {each.run.design: pens[each.run.design] for each in outcomes}, others)
    return figure


def _point(outcome: Outcome, name: str) -> tuple[float, float]:
    return fmean(outcome.final_metric(name)), fmean(outcome.final("intent"))


def _label(axes: Axes, outcomes: Sequence[Outcome], name: str) -> None:
    """Write each point's swept values beside it."""
    axes.autoscale_view()
    to_axes, labels = axes.transLimits.transform, dict[tuple[float, float], list[Any]]()
    for each in (each for each in outcomes if each.run.swept):
        x, y = to_axes(_point(each, name))
        near = (at for at in labels if abs(at[0] - x) < 3 * _NEAR and abs(at[1] - y) < _NEAR)
        labels.setdefault(next(near, (x, y)), []).append(each.run.swept)
    for (x, y), points in labels.items():
        keys = dict.fromkeys(key for each in points for key in each)
        values = {key: dict.fromkeys(str(p[key]) for p in points if key in p) for key in keys}
        text = shortened("; ".join(f"{key} = {', '.join(own)}" for key, own in values.items()))
        side = "left" if x < 0.5 else "right"
        axes.text(x, y + 0.03, text, transform=axes.transAxes, fontsize=7.5, ha=side, va="bottom")
