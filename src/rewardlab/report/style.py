"""How figures look, and how they are saved."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from rewardlab.core.files import replacing
from rewardlab.study.results.statistics import median_band

INK, GREY = "#1c1c1c", "#555555"
# Okabe and Ito's colours stay apart under colour blindness, and the dashes do in print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_LONGEST_NAME = 44
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "grid.color": "#e8e8e8",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "sans-serif"],
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "pdf.fonttype": 42,  # as publishers ask
    "svg.fonttype": "none",
    "svg.hashsalt": "rewardlab",
    "text.parse_math": False,  # users' names stay text
}


class Pen(NamedTuple):
    color: str
    linestyle: str


def pen(index: int) -> Pen:
    return Pen(_COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)])


def shortened(name: str) -> str:
    """Shorten a name for a figure, and drop the control characters that SVG cannot hold."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has fonts of its own
        yield


def grid_of_axes(count: int, columns: int, size: tuple[float, float], **shared: Any) -> list[Axes]:
    """Make a figure of small multiples, each of this size in inches."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns + 0.5, size[1] * rows + 0.5), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for place in range(count, len(axes)):
        axes[place].remove()
        axes[place - columns].tick_params(labelbottom=True)
    return axes[:count]


def step_axis(axes: Axes, last: float, label: str = "training steps") -> None:
    axes.set(xlabel=label, xlim=(0, last))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=(1, 2, 5, 10)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def draw_seeds(
    axes: Axes, steps: Any, curves: Any, style: Pen, mean: bool = False, faintness: float = 0.35
) -> Line2D:
    """Draw every seed under their median and its interval, and return the median's line.

    With `mean`, that line is the mean, in a band of one standard deviation.
    """
    curves, band = np.asarray(curves, float), None
    middle = curves.mean(axis=0) if mean else np.median(curves, axis=0)
    if not mean:
        band = median_band(curves)
    elif len(curves) > 1:
        band = middle + np.outer([-1, 1], curves.std(axis=0, ddof=1))
    axes.plot(steps, curves.T, color=style.color, linewidth=0.6, alpha=faintness, gid="seed")
    if band is not None:
        axes.fill_between(steps, *band, color=style.color, alpha=0.18, linewidth=0, gid="band")
    return axes.plot(steps, middle, linewidth=2, zorder=3, gid="middle", **style._asdict())[0]


def add_legend(figure: Any, pens: Mapping[str, Pen], others: Sequence[Any] = ()) -> None:
    lines = [Line2D([], [], linewidth=2, **each._asdict()) for each in pens.values()]
    labels = [*map(shortened, pens), *(each.get_label() for each in others)]
    width = 0.08 * max(map(len, labels)) + 0.7
    columns = max(1, min(len(labels), int(figure.get_figwidth() / width)))
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // columns))
    figure.legend([*lines, *others], labels, loc="outside upper center", ncols=columns)


def data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def save_figure(figure: Any, folder: Path, name: str) -> str:
    """Save a figure as SVG and PDF, and return a data address that holds the SVG."""
    folder.mkdir(exist_ok=True)
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None, "Creator": None}}
    for kind, metadata in undated.items():
        figure.savefig(content := io.BytesIO(), format=kind, metadata=metadata)
        figure.set_layout_engine("none")  # once is enough, and it is half the work
        with replacing(folder / f"{name}.{kind}", binary=True, durable=False) as file:
            file.write(content.getvalue())
    return data_address("svg+xml", content.getvalue())
