"""Learning curves as SVG. Users' names stay out of them: the page sets those as text."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rewardlab.study.summary import Outcome

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
# A colour, and a kind of line that Matplotlib and CSS know by the same name.
TERM_STYLES = list(zip(("#1c1c1c", *COLOURS[:5]), ("solid", "dashed", "dotted") * 2, strict=True))
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "font.size": 9,
    "svg.hashsalt": "rewardlab",
}


def intent_limits(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """One scale for all designs of a task, so that their panels can be compared by eye."""
    curves = [np.ravel(outcome.curves("intent")) for outcome in outcomes]
    values = np.concatenate([*curves, [outcome.audit.mean_possible or 0 for outcome in outcomes]])
    low, high = min(0.0, values.min()), max(0.0, values.max())
    if outcomes[0].run.intent.formula == "success" or low == high:
        high = max(1.0, high)
    margin = 0.04 * (high - low)
    return low - margin, high + margin


def shown_terms(outcome: Outcome) -> dict[str, dict[int, float]]:
    """A reward of one term has nothing to break down."""
    curves = outcome.term_curves()
    return curves if len(curves) > 1 else {}


def terms_svg(outcome: Outcome) -> bytes:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(3.7, 1.7))
        axes = figure.subplots(
            gridspec_kw={"left": 0.18, "right": 0.95, "top": 0.92, "bottom": 0.26}
        )
        for index, curve in enumerate(shown_terms(outcome).values()):
            colour, dashes = TERM_STYLES[index % len(TERM_STYLES)]
            axes.plot(
                list(curve),
                list(curve.values()),
                color=colour,
                linestyle=dashes,
                linewidth=1.6,
                marker=".",
                markersize=3,
            )
        axes.set(ylabel="paid in training", xlabel="training steps", xlim=(0, outcome.steps[-1]))
        return _svg(figure, axes)


def _svg(figure: Figure, bottom_axes: Any) -> bytes:
    bottom_axes.xaxis.set_major_locator(MaxNLocator(5, steps=(1, 2, 5, 10)))
    bottom_axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.align_ylabels()
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def curves_svg(outcome: Outcome, colour: str, limits: tuple[float, float]) -> bytes:
    """The intent above the design's own return: a farmed reward shows as one rising alone."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(3.7, 3.7))
        grid = {"left": 0.18, "right": 0.95, "top": 0.94, "bottom": 0.12, "hspace": 0.16}
        intent, own = figure.subplots(2, sharex=True, height_ratios=(2, 1), gridspec_kw=grid)
        for axes, measure, shade in ((intent, "intent", colour), (own, "return", "#555555")):
            curves = np.array(outcome.curves(measure))
            axes.plot(outcome.steps, curves.T, color=shade, linewidth=0.8, alpha=0.4)
            axes.plot(outcome.steps, np.median(curves, axis=0), color=shade, linewidth=2.2)
        if (possible := outcome.audit.mean_possible) is not None:
            line: dict[str, Any] = {"color": "#1c1c1c", "linewidth": 1, "linestyle": (0, (4, 3))}
            intent.axhline(possible, label="best possible", **line)
            intent.legend(
                loc="lower right",
                bbox_to_anchor=(1, 1),
                frameon=False,
                borderaxespad=0,
                borderpad=0.1,
            )
        intent.set(ylabel="intent", ylim=limits)
        own.set(ylabel="own return", xlabel="training steps", xlim=(0, outcome.steps[-1]))
        return _svg(figure, own)
