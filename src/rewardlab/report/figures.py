"""Learning curves and scores."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rewardlab.report.style import (
    GREY,
    INK,
    PHONE_WIDTH,
    Pen,
    add_legend,
    draw_seeds,
    grid_of_axes,
    pen,
    seed_keys,
    shortened,
    step_axis,
)
from rewardlab.study.results.outcomes import Outcome

_MOST_PANELS, _MOST_DESIGNS = 24, 8
_MAIN_WIDTH, _LEGEND_ROW = 8.5, 0.17  # inches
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
        found[shortened(f"your {name}", 22)] = [means["intent"]]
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


def design_figure(
    outcome: Outcome, colour: str, limits: tuple[float, float], mean: bool = False
) -> Figure:
    """Draw the intent above the design's own return, which rises alone if the reward is farmed."""
    terms = shown_terms(outcome)
    heights = [2, 1, 1] if terms else [2, 1]
    # Laid out by hand, as a study has many of these and their panels should line up.
    top = 0.3 + _LEGEND_ROW * -(-(len(_references([outcome])) + 3) // 2)
    bottom = 0.45 + (_LEGEND_ROW * len(terms) + 0.1 if terms else 0)
    figure = Figure(figsize=(PHONE_WIDTH, height := sum(heights) + top + bottom))
    grid = {"left": 0.2, "right": 0.95, "top": 1 - top / height, "bottom": bottom / height}
    intent, own, *rest = figure.subplots(
        len(heights), sharex=True, height_ratios=heights, gridspec_kw=grid
    )
    draw_seeds(intent, outcome.steps, outcome.curves("intent"), Pen(colour, "solid"), mean)
    draw_seeds(own, outcome.steps, outcome.curves("return"), Pen(GREY, "solid"), mean)
    keys = [*seed_keys(len(outcome.seeds), mean), *_draw_references(intent, [outcome])]
    small: dict[str, Any] = {"fontsize": 8, "title_fontsize": 9, "columnspacing": 1}
    figure.legend(
        handles=keys, title=shortened(outcome.label), loc="upper center", ncols=2, **small
    )
    intent.set(ylabel="intent", ylim=limits)
    own.set(ylabel="own return")
    if terms:
        lines = [
            rest[0].plot(list(curve), list(curve.values()), **pen(index)._asdict())[0]
            for index, curve in enumerate(terms.values())
        ]
        rest[0].set(ylabel="paid in training")
        figure.legend(lines, [*map(shortened, terms)], loc="lower center", **small)
    step_axis(figure.axes[-1], outcome.steps[-1])
    figure.align_ylabels()
    return figure


def main_designs(best_first: Sequence[Outcome], baseline: str | None) -> list[Outcome]:
    """Choose what the main figure shows: everything, or else the best few and the baseline."""
    designs = {each.run.design for each in best_first}
    if len(designs) <= _MOST_DESIGNS and len(_panels(best_first)) <= _MOST_PANELS:
        return list(best_first)
    kept = sorted(best_first, key=lambda each: each.label != baseline)[:_MOST_DESIGNS]
    return [each for each in best_first if any(each is one for one in kept)]


def _panels(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """Return the points of the sweeps, without those that are a part of another."""
    points = {repr(each.run.swept): each.run.swept for each in outcomes}.values()
    if len(points) > _MOST_PANELS**2:  # too many to draw, and to compare in pairs
        return list(points)
    return [one for one in points if not any(one.items() < other.items() for other in points)]


def main_figure(
    outcomes: Sequence[Outcome],
    shown: Sequence[Outcome],
    pens: Mapping[str, Pen],
    mean: bool,
    is_narrow: bool,
) -> Any:
    """Draw the learning curves of the `shown` outcomes, which the legend lists in their order.

    Where several designs share a sweep, each point of it has a panel.
    """
    designs = dict.fromkeys(each.run.design for each in shown)
    is_one_sweep = len(designs) == 1 and 1 < len(shown) <= _MOST_DESIGNS
    if len(shown) < len(outcomes) or is_one_sweep:
        panels: list[dict[str, Any] | None]
        names, panels = [each.label for each in shown], [None]
        if len(designs) < len(shown) or len(pens) > _MOST_DESIGNS:
            chosen = {name: pen(index) for index, name in enumerate(names)}
        else:
            chosen = {each.label: pens[each.run.design] for each in shown}
    else:
        names, panels = [each.run.design for each in shown], [*_panels(outcomes)]
        chosen = {name: pens[name] for name in designs}
    columns = 1 if is_narrow else 2 if len(panels) == 4 else min(len(panels), 3)
    width = ((PHONE_WIDTH if is_narrow else _MAIN_WIDTH) - 0.5) / columns
    height = (2.6 if is_narrow else 3.3) if len(panels) == 1 else 1.7 if is_narrow else 2.3
    grid = grid_of_axes(len(panels), columns, (width, height), sharex=True, sharey=True)
    limits, faintness = intent_limits(outcomes), 0.25 if len(chosen) < 4 else 0.15
    for axes, panel in zip(grid, panels, strict=True):
        for name, each in zip(names, shown, strict=True):
            if panel is None or each.run.swept.items() <= panel.items():
                draw_seeds(axes, each.steps, each.curves("intent"), chosen[name], mean, faintness)
        lines = _draw_references(axes, outcomes)
        title = ", ".join(f"{key} = {value}" for key, value in (panel or {}).items())
        axes.set(title=shortened(title), ylim=limits)
        step_axis(axes, max(each.steps[-1] for each in shown), label="")
    for axes in grid[-columns:]:
        axes.set_xlabel("training steps")
    for axes in grid[::columns]:
        axes.set_ylabel(shortened(f"intent: {outcomes[0].run.intent.formula}", round(12 * height)))
    keys = seed_keys(max(len(each.seeds) for each in shown), mean)
    add_legend(grid[0].figure, chosen, [*lines, *keys])
    return grid[0].figure


def scores_figure(outcomes: Sequence[Outcome], pens: Mapping[str, Pen], is_narrow: bool) -> Any:
    """Draw a row for each design, with a dot for each seed and the estimate in its interval."""
    measures = {
        "final intent": [(each.final("intent"), each.final_intent) for each in outcomes],
        "mean intent over training": [(each.areas, each.area) for each in outcomes],
    }
    labels = [shortened(each.label, 24 if is_narrow else 44) for each in outcomes]
    width = PHONE_WIDTH - 0.5 if is_narrow else (_MAIN_WIDTH - 0.5) / 2
    size = width, 0.26 * len(labels) + 0.3
    grid = grid_of_axes(2, 1 if is_narrow else 2, size, sharey=True)
    dot: dict[str, Any] = {"marker": ".", "linestyle": "", "markeredgewidth": 0, "markersize": 8}
    for axes, (title, scores) in zip(grid, measures.items(), strict=True):
        for row, ((seeds, _), outcome) in enumerate(zip(scores, outcomes, strict=True)):
            spread = row + np.linspace(-0.3, 0.3, len(seeds) + 2)[1:-1]
            axes.plot(seeds, spread, color=pens[outcome.run.design].color, alpha=0.7, **dot)
        values, rows = [score.value for _, score in scores], range(len(labels))
        bar: dict[str, Any] = {"color": INK, "markersize": 11, "markeredgewidth": 2}
        keys = [Line2D([], [], color=GREY, label="one seed", **dot)]
        keys += axes.plot(values, rows, "|", label="interquartile mean", **bar)
        intervals = [
            axes.plot(score.interval, [row, row], color=INK, linewidth=1.4, label="95% interval")[0]
            for row, (_, score) in enumerate(scores)
            if score.interval
        ]
        keys += [*intervals[:1], *_draw_references(axes, outcomes, upright=True)]
        axes.set(xlabel=title, ylim=(len(labels) - 0.5, -0.5))
        axes.set_yticks(rows, labels)
        axes.locator_params(axis="x", nbins=4)
    add_legend(grid[0].figure, {}, keys)
    return grid[0].figure
