"""Figures of what agents do."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from rewardlab.report.style import grid_of_axes
from rewardlab.study.storage.evidence import Visits

# Even its lightest shade differs from a cell that was never visited.
_HEAT = ListedColormap(colormaps["YlGnBu"](np.linspace(0.15, 1, 256)))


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


def add_heat_scale(figure: Any, image: Any, axes: Any, label: str) -> None:
    percent = FuncFormatter(lambda share, place: f"{100 * share:g}%")
    bar = figure.colorbar(image, ax=axes, label=label, format=percent, shrink=0.8)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def visits_figure(visits: Visits) -> Any:
    (axes,), shares = grid_of_axes(1, 1, (3.2, 2.1)), np.array(visits.shares)
    image = draw_heat(axes, shares, visits.edges, shares[shares > 0].min(initial=1), shares.max())
    axes.set(
        xlabel="x", ylabel="y", facecolor="#f3f3f3", aspect="equal" if visits.is_grid else "auto"
    )
    axes.grid(False)
    if visits.is_grid:
        axes.invert_yaxis()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    add_heat_scale(axes.figure, image, axes, "share of steps")
    return axes.figure
