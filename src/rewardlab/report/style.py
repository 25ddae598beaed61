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
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, MaxNLocator

from rewardlab.core.files import replacing
from rewardlab.report.fonts import font_families, without_the_copy
from rewardlab.study.results.statistics import FEWEST_FOR_INTERVALS, median_band

INK, GREY = "#1c1c1c", "#555555"
# Okabe and Ito's colours stay apart under colour blindness, and the dashes do in print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_LONGEST_NAME = 44
PHONE_WIDTH = 3.7  # inches, at which a figure's text keeps its size on a phone
_FONT_SIZE = 9
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None, "Creator": None}}
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "hatch.linewidth": 0.6,
    "grid.color": "#e8e8e8",
    "font.size": _FONT_SIZE,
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


def shortened(name: str, longest: int = _LONGEST_NAME) -> str:
    """Shorten a name for a figure, and drop the control characters that SVG cannot hold."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = longest // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[1 - half :]}"


@contextmanager
def styled() -> Iterator[None]:
    fonts = {"font.family": font_families()}
    with matplotlib.style.context(["default", _STYLE, fonts]), warnings.catch_warnings():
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


def seed_keys(seeds: int, mean: bool) -> list[Any]:
    """Return the legend's entries for what `draw_seeds` draws of this many seeds."""
    if seeds < 2:
        return []
    middle, band = ("mean", "standard deviation") if mean else ("median", "95% interval")
    keys: list[Any] = [
        Line2D([], [], color=GREY, linewidth=0.6, alpha=0.6, label="one seed"),
        Line2D([], [], color=GREY, linewidth=2, label=f"{middle} of seeds"),
    ]
    if mean or seeds >= FEWEST_FOR_INTERVALS:
        keys.append(Patch(color=GREY, alpha=0.18, linewidth=0, label=band))
    return keys


def add_legend(
    figure: Any, pens: Mapping[str, Pen], others: Sequence[Any] = (), below: bool = False
) -> None:
    """Add a legend outside the axes, in as many columns as fit, and make room for it."""
    lines = [Line2D([], [], linewidth=2, **each._asdict()) for each in pens.values()]
    labels = [*map(shortened, pens), *(each.get_label() for each in others)]
    has_dashes = bool(pens) or any(each.get_linestyle() == "--" for each in others)
    handle = 2.6 if has_dashes else 1.2
    width = (_text_width(max(labels, key=_text_width)) + (handle + 2) * _FONT_SIZE) / 72
    rows = -(-len(labels) // max(1, int(figure.get_figwidth() / width)))
    figure.set_figheight(figure.get_figheight() + 0.2 * rows)
    figure.legend(
        [*lines, *others],
        labels,
        loc=f"outside {'lower' if below else 'upper'} center",
        ncols=-(-len(labels) // rows),
        handlelength=handle,
        columnspacing=1.2,
    )


def _text_width(text: str) -> float:
    """Return the width of a label, in points."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(), False)[0]


def data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _drawn(figure: Any, kind: str) -> bytes:
    if engine := figure.get_layout_engine():
        # Left to `savefig`, laying out would draw the figure once more for each format.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(content := io.BytesIO(), format=kind, metadata=_UNDATED[kind])
    return without_the_copy(content.getvalue()) if kind == "svg" else content.getvalue()


def svg_address(figure: Any) -> str:
    """Return a data address that holds a figure, for a page."""
    return data_address("svg+xml", _drawn(figure, "svg"))


def save_figure(figure: Any, folder: Path, name: str) -> str:
    """Save a figure as SVG and PDF, and return a data address that holds the SVG."""
    folder.mkdir(exist_ok=True)
    contents = {kind: _drawn(figure, kind) for kind in _UNDATED}
    for kind, content in contents.items():
        with replacing(folder / f"{name}.{kind}", binary=True, durable=False) as file:
            file.write(content)
    return data_address("svg+xml", contents["svg"])
