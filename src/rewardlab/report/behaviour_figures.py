"""Figures of what agents do."""

from itertools import count, cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from rewardlab.report.style import GREY, INK, PHONE_WIDTH, add_legend, pen, shortened
from rewardlab.study.storage.evidence import Box, Visits

# Even its lightest shade differs from a cell that was never visited.
_HEAT = ListedColormap(colormaps["YlGnBu"](np.linspace(0.15, 1, 256)))
_MAP_WIDTH = 2.05  # inches
_UNVISITED = "#f3f3f3"
_MARKERS = {
    "start": "o",
    "goal": "*",
    "key": "P",
    "door": "s",
    "ball": "o",
    "box": "D",
    "floor": "h",
}
_COLOURS = {
    "wall": "#777777",
    "goal": "#009E73",
    "lava": "#D55E00",
    "start": "white",
    "red": "#D62728",
    "green": "#009E73",
    "blue": "#0072B2",
    "purple": "#8E44AD",
    "yellow": "#E69F00",
}


def draw_heat(axes: Axes, shares: np.ndarray, edges: Any, least: float, most: float) -> Any:
    """Draw the shares [x, y] as a heat map. A cell that was never visited stays blank."""
    return axes.imshow(
        np.ma.masked_equal(shares.T, 0),
        cmap=_HEAT,
        norm=LogNorm(least, max(most, 10 * least)),
        extent=edges,
        origin="lower",
        interpolation="none",
    )


def add_heat_scale(figure: Any, image: Any, axes: Any, label: str, **place: Any) -> None:
    """Add a colour bar beside `axes`, or in the axes `cax`."""
    percent = FuncFormatter(lambda share, _: f"{100 * share:g}%")
    is_short = image.norm.vmax < 100 * image.norm.vmin
    ticks = LogLocator(subs=(1, 3) if is_short else (1,))
    place = place or {"ax": axes, "shrink": 0.8}
    bar = figure.colorbar(image, label=label, format=percent, ticks=ticks, **place)
    bar.ax.minorticks_off()


def visits_figure(visits: Visits, label: str) -> Figure:
    """Draw where an agent spends its steps, among the level's walls and objects."""
    figure, shares = Figure(figsize=(PHONE_WIDTH, 1)), np.array(visits.shares)
    axes, scale = (figure.add_axes((0, 0, 1, 1)) for _ in range(2))
    image = draw_heat(axes, shares, visits.edges, shares[shares > 0].min(initial=1), shares.max())
    add_heat_scale(figure, image, axes, "share of steps", cax=scale)
    unvisited = Patch(facecolor=_UNVISITED, edgecolor="#bbbbbb", label="not visited")
    add_legend(figure, {}, [*_draw_landmarks(axes, visits), unvisited], below=True)
    left, right, low, high = visits.edges
    axes.set(xlabel="x", ylabel="y", xlim=(left, right), ylim=(low, high), facecolor=_UNVISITED)
    axes.grid(False)
    if visits.is_grid:
        axes.invert_yaxis()
    is_map, height = visits.is_grid or bool(visits.landmarks), _MAP_WIDTH
    if is_map:
        height = float(np.clip(_MAP_WIDTH * (high - low) / (right - left), 1.2, 2.7))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_aspect("equal" if is_map else "auto")
    # Laid out by hand, in inches, as Matplotlib's layout clips the title over a map of fixed shape.
    bottom = figure.get_figheight() - 1 + 0.6
    figure.set_figheight(bottom + height + 0.35)
    inches = np.tile(figure.get_size_inches(), 2)
    axes.set_position(tuple((0.62, bottom, _MAP_WIDTH, height) / inches))
    scale.set_position(tuple((0.7 + _MAP_WIDTH, bottom, 0.1, height) / inches))
    level = "" if visits.level is None else f", level {visits.level}"
    figure.suptitle(shortened(label, 36) + level, y=1 - 0.08 / inches[1], fontsize="medium")
    return figure


def _draw_landmarks(axes: Axes, visits: Visits) -> list[Any]:
    """Draw each kind of landmark, and return what the legend shows for it."""
    groups: dict[tuple[str, str | None, str | None], list[Box]] = {}
    for each in (each for each in visits.landmarks if each.kind != "bounds"):
        groups.setdefault((each.kind, each.colour, each.name), []).append(each.box)
    keys: list[Any] = []
    facts = zip(cycle("^sDvPXph"), map(pen, count(1)))
    size = float(np.clip(100 / max(np.shape(visits.shares)), 5, 10))
    for (kind, colour, name), boxes in groups.items():
        label = shortened(name or f"{colour or ''} {kind}".strip())
        tint = _COLOURS.get(colour or kind, GREY)
        if kind in ("wall", "lava"):
            corners = [[(w, s), (e, s), (e, n), (w, n)] for w, e, s, n in boxes]
            # Lava is only hatched, so that the steps that end in it still show.
            style: dict[str, Any] = {"facecolor": "none", "edgecolor": tint, "hatch": "////"}
            if kind == "wall":
                style = {"facecolor": tint, "edgecolor": tint, "linewidth": 0.4}
            axes.add_collection(PolyCollection(corners, zorder=2, gid=kind, **style))
            keys.append(Patch(label=label, **style))
            continue
        marker = _MARKERS.get(kind, "X")
        if kind == "fact":
            marker, (tint, _) = next(facts)
        centres = np.reshape(boxes, (-1, 2, 2)).mean(axis=2).T
        edge = INK if kind == "start" else "white"
        style = {"color": tint, "markeredgecolor": edge, "markeredgewidth": 0.7, "gid": kind}
        style["markersize"] = size * (1.6 if marker == "*" else 1)
        keys += axes.plot(*centres, marker, label=label, zorder=3, **style)
    return keys
