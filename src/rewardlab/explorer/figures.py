"""Figures of the self-modifying learners' lives."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from rewardlab.explorer import field, programs
from rewardlab.explorer.lives import KEY_DOOR, SLICES
from rewardlab.explorer.machine import Op
from rewardlab.explorer.results import ExplorerResults
from rewardlab.explorer.tracks import CELLS_ACROSS
from rewardlab.report.behaviour_figures import add_heat_scale, draw_heat
from rewardlab.report.style import (
    GREY,
    INK,
    Pen,
    add_legend,
    draw_seeds,
    grid_of_axes,
    pen,
    step_axis,
)
from rewardlab.tasks.room import geometry as room

_POINTS = 20  # on the curve of goals
_WALL = "#777777"
_EARLY_AND_LATE = {"first tenth": 0, "last tenth": -1}


def _rate_unit(results: ExplorerResults) -> int:
    return 10**6 if results.run.experiment == KEY_DOOR else 10**7


def goals_figure(results: ExplorerResults, pens: dict[str, Pen], mean: bool) -> Any:
    (axes,), every = grid_of_axes(1, 1, (4.6, 2.7)), SLICES // _POINTS
    for variant, seeds in results.curves.items():
        totals = np.array([curve["goals"][every - 1 :: every] for curve in seeds.values()])
        rates = np.diff(totals, prepend=0) * _rate_unit(results) * _POINTS / results.run.steps
        steps = (np.arange(_POINTS) + 0.5) * results.run.steps / _POINTS
        draw_seeds(axes, steps, rates, pens[variant], mean, 0.25)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(ylabel=f"goals per {_rate_unit(results):,} {results.unit}", ylim=(0, None))
    step_axis(axes, results.run.steps, results.unit)
    add_legend(axes.figure, pens)
    return axes.figure


def variant_figures(results: ExplorerResults, variant: str) -> Iterator[tuple[str, str, Any]]:
    """Yield the name, caption and figure of each picture of a variant's median run."""
    seed = results.median_seed(variant)
    life, curve = results.life(variant, seed), results.curves[variant][seed]
    yield (
        "map",
        "Colour shows where moves ended. The red line shows the latest moves",
        _maps(results, life),
    )
    if any(curve[name].any() for name in curve if name.startswith("surprise")):
        caption = (
            "What each module has won in bets. Faint lines show the left module of other seeds"
        )
        yield "surprise", caption, _surprise(results, variant, seed)
    if any(curve[name].any() for name in curve if name.startswith("saved")):
        yield (
            "stacks",
            "How many blocks of changes survive, and how many columns they hold",
            _stacks(results, curve),
        )
    if life["instructions"].size:
        names = programs.ProgramOp if results.run.experiment == KEY_DOOR else Op
        figure = _instructions([op.name for op in names], life["instructions"])
        yield "instructions", "How often each instruction was drawn", figure


def _box(axes: Axes, box: Any, **style: Any) -> None:
    axes.add_patch(Rectangle((box[0], box[2]), box[1] - box[0], box[3] - box[2], **style))


def _draw_room(axes: Axes, is_open: bool) -> None:
    west, east, south, north = room.SMALL_ROOM
    gap = room.ENTRANCE if is_open else (0, 0, *room.ENTRANCE[2:])
    for wall in ((0, west, south, north), (0, gap[0], *gap[2:]), (gap[1], east, *gap[2:])):
        _box(axes, wall, color=_WALL, linewidth=0)
    for number, goal in enumerate(room.GOALS, 1):
        _box(axes, goal, fill=False, edgecolor=INK, zorder=4)
        axes.text(goal[0] + 50, goal[2] + 45, str(number), ha="center", va="center", zorder=4)
    axes.plot(room.START, room.START, "o", color="white", markeredgecolor=INK, zorder=4)


def _draw_field(axes: Axes, layout: int, agent: int) -> None:
    for index, solid in enumerate(field.solids(layout)):
        _box(axes, solid, color="#c9a26b" if index < field.AGENTS else _WALL, linewidth=0)
    axes.plot(*field.STARTS[agent], "o", color="white", markeredgecolor=INK, zorder=4)
    ring = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "linewidth": 0.8}
    for thing, sign in ((field.KEY, "K"), (field.GOAL, "G")):
        x, y = field.CENTRES[agent, thing]
        axes.text(x, y, sign, ha="center", va="center", bbox=ring, zorder=4)


def _maps(results: ExplorerResults, life: dict[str, np.ndarray]) -> Any:
    is_field = results.run.experiment == KEY_DOOR
    width, height = (field.WIDTH, field.HEIGHT) if is_field else (room.WIDTH, room.HEIGHT)
    visits = life["visits"]
    shares = visits / np.maximum(visits.sum(axis=(2, 3), keepdims=True), 1)
    edges = 0, width, 0, visits.shape[-1] * width / CELLS_ACROSS
    panels = [
        (agent, *each) for agent in range(visits.shape[1]) for each in _EARLY_AND_LATE.items()
    ]
    grid = grid_of_axes(len(panels), 2, (2.5, 2.1 * height / width))
    for axes, (agent, when, tenth) in zip(grid, panels, strict=True):
        image = draw_heat(axes, shares[tenth, agent], edges, 1e-5, 0.1)
        image.set_alpha(0.75)
        (trail,) = axes.plot(*life["trails"][tenth, agent].T, color="#b3002d", linewidth=0.5)
        if results.run.layout:
            _draw_field(axes, results.run.layout, agent)
        else:
            _draw_room(axes, results.run.experiment == "2b")
        title = f"agent {'AB'[agent]}, {when}" if is_field else when
        axes.set(title=title, xlim=(0, width), ylim=(0, height), xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    add_heat_scale(grid[0].figure, image, grid, "share of moves")
    trail.set_label("its latest moves")
    add_legend(grid[0].figure, {}, [trail])
    return grid[0].figure


def _surprise(results: ExplorerResults, variant: str, seed: int) -> Any:
    (axes,), pens = grid_of_axes(1, 1, (4.6, 1.8)), {"left": pen(0), "right": pen(1)}
    for other, curve in results.curves[variant].items():
        if other != seed:
            axes.plot(curve["step"], curve["surprise_left"], color=GREY, linewidth=0.6, alpha=0.35)
    curve = results.curves[variant][seed]
    for side, style in pens.items():
        axes.plot(curve["step"], curve[f"surprise_{side}"], **style._asdict())
    axes.set(ylabel="surprise total")
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    step_axis(axes, results.run.steps, results.unit)
    add_legend(axes.figure, pens)
    return axes.figure


def _stacks(results: ExplorerResults, curve: dict[str, np.ndarray]) -> Any:
    sides = [name.removeprefix("blocks_") for name in curve if name.startswith("blocks_")]
    pens = {side: pen(index) for index, side in enumerate(sides)}
    grid = grid_of_axes(2, 1, (4.6, 1.2), sharex=True)
    for axes, (name, label) in zip(grid, (("blocks", "blocks"), ("saved", "columns")), strict=True):
        for side, style in pens.items():
            axes.plot(curve["step"], curve[f"{name}_{side}"], linewidth=1, **style._asdict())
        axes.set(ylabel=label, ylim=(0, None))
    step_axis(grid[-1], results.run.steps, results.unit)
    add_legend(grid[0].figure, pens)
    return grid[0].figure


def _instructions(names: list[str], counts: np.ndarray) -> Any:
    (axes,) = grid_of_axes(1, 1, (4.6, 0.17 * len(names) + 0.3))
    shares, rows = (
        100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        range(len(names)),
    )
    axes.barh(rows, shares[-1], color=pen(0).color, label="last tenth")
    axes.plot(
        shares[0], rows, "|", color=INK, markersize=8, markeredgewidth=1.5, label="first tenth"
    )
    axes.set_yticks(rows, names)
    axes.set(xlabel="% of instructions", ylim=(len(names) - 0.5, -0.5))
    axes.figure.legend(loc="outside upper center", ncols=2)
    return axes.figure
