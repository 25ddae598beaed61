"""Draws learning curves on a user's own axes, in the user's own style."""

from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.axes import Axes

from rewardlab.report.style import Pen, draw_seeds, pen, step_axis

Curve = Mapping[int, float]  # by step


def plot_curves(
    axes: Axes | None, curves: Mapping[str, Sequence[Curve]], measure: str, mean: bool
) -> Axes:
    """Draw each label's seeds, and add a legend."""
    if axes is None:
        from matplotlib import pyplot

        _, axes = pyplot.subplots(layout="constrained")
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
    lines = []
    for index, (label, seeds) in enumerate(curves.items()):
        style = Pen(colours[index % len(colours)], pen(index).linestyle)
        steps, values = list(seeds[0]), [list(seed.values()) for seed in seeds]
        lines.append(draw_seeds(axes, steps, values, style, mean, 0.2))
        lines[-1].set_label(label)
    step_axis(axes, max(max(seeds[0]) for seeds in curves.values()))
    axes.set_ylabel(measure, parse_math=False)
    for text in axes.legend(lines, list(curves)).get_texts():
        text.set_parse_math(False)  # a design's name stays text
    return axes
