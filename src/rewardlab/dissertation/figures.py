"""A small figure and a table for each study of the reproduction."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from rewardlab.core.files import replacing
from rewardlab.dissertation.escapes import ESCAPE, escapes_of
from rewardlab.report.style import INK, add_legend, draw_seeds, grid_of_axes, pen, step_axis
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.statistics import share
from rewardlab.study.results.summary import Summary

_PENS = {
    name: pen(at)
    for names in ("ABC", ("goal", "lifetime", "shaped"))
    for at, name in enumerate(names)
}


def study_figure(study: Summary) -> Any:
    """Draw the episode's length as the dissertation does, in a panel for each task and λ."""
    panels: dict[str, list[Outcome]] = {}
    for each in study.outcomes:
        task = each.run.task.name.removeprefix("MiniGrid-").removesuffix("-v0")
        panels.setdefault(", λ = ".join([task, *map(str, each.run.swept.values())]), []).append(
            each
        )
    grid = grid_of_axes(len(panels), 2 if len(panels) == 4 else 3, (2.9, 2.0))
    lines = []
    for axes, (title, outcomes) in zip(grid, panels.items(), strict=True):
        for each in outcomes:
            draw_seeds(axes, each.steps, each.curves("length"), _PENS[each.run.design], False, 0.2)
        if best := outcomes[0].possible:
            style: dict[str, Any] = {"color": INK, "linewidth": 0.9, "linestyle": (0, (6, 2))}
            lines = [axes.axhline(abs(best), label="best possible", **style)]
        axes.set(title=title, ylim=(0, None))
        step_axis(axes, outcomes[0].steps[-1], label="")
    figure: Any = grid[0].figure
    figure.supxlabel("training steps", fontsize=9)
    figure.supylabel("episode length", fontsize=9)
    add_legend(figure, {each.run.design: _PENS[each.run.design] for each in study.outcomes}, lines)
    return figure


def escape_figure(study: Summary) -> Any:
    """Draw each reward's seeds, and then the share of them that have escaped so far."""
    *panels, shares = grid = grid_of_axes(len(study.outcomes) + 1, 3, (2.9, 2.2))
    for axes, each in zip(panels, study.outcomes, strict=True):
        style, curves = _PENS[each.run.design], np.array(each.curves("intent"))
        axes.plot(each.steps, curves.T, color=style.color, linewidth=0.6, alpha=0.4)
        threshold = axes.axhline(ESCAPE, color=INK, linewidth=0.9, linestyle=":", label="escape")
        axes.set(title=f"{each.run.design} reward, every seed", ylabel="lifetime", ylim=(0, 525))
        counts = (np.maximum.accumulate(curves, axis=1) >= ESCAPE).sum(axis=0)
        low, high = np.array([share(int(count), len(curves)).interval for count in counts]).T
        shares.fill_between(each.steps, low, high, step="post", color=style.color, alpha=0.18, lw=0)
        shares.step(each.steps, counts / len(curves), where="post", lw=2, **style._asdict())
    shares.set(title="seeds that have escaped", ylim=(0, 1))
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in grid:
        step_axis(axes, study.outcomes[0].steps[-1])
    pens = {each.run.design: _PENS[each.run.design] for each in study.outcomes}
    add_legend(shares.figure, pens, [threshold])
    return shares.figure


def escape_rows(study: Summary) -> list[dict[str, Any]]:
    """Return every seed, with the measures of its escape."""
    escapes = (escape._asdict() for each in study.outcomes for escape in escapes_of(each))
    return [row | own for row, own in zip(seed_rows(study), escapes, strict=True)]


def seed_rows(study: Summary) -> list[dict[str, Any]]:
    """Return every seed, beside the random policy and the optimum of its task."""
    references = [
        {"random_intent": each.evidence.random_intent, "possible_intent": each.possible}
        for each in study.outcomes
        for _ in each.seeds
    ]
    return [row | own for row, own in zip(study.rows(), references, strict=True)]


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        is_fraction = isinstance(value, float) and np.isfinite(value) and value % 1
        return f"{value:.5g}" if is_fraction else value

    with replacing(path) as file:
        names = dict.fromkeys(name for row in rows for name in row)
        writer = csv.DictWriter(file, names, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
