"""Draws a report's plots."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from cohortd_server.simulation.extras import needs_extra
from cohortd_server.simulation.report import Plot

with needs_extra("simulate"):
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from PIL import Image

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#555555", "#B8A800")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label is text, whatever dollar signs it holds.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "figure.constrained_layout.h_pad": 0.08,
    "grid.color": "#e4e4e4",
}
PANEL_INCHES = (4.8, 3.4)
MARKED_POINTS = 12


def figure_png(plots: Sequence[Plot]) -> bytes:
    """The plots as the panels of one figure, with one legend."""
    columns = 2 if len(plots) == 4 else min(len(plots), 3)
    rows = -(-len(plots) // columns)
    labels = dict.fromkeys(series.label for plot in plots for series in plot.series)
    colours = {label: COLOURS[at % len(COLOURS)] for at, label in enumerate(labels)}
    size = (PANEL_INCHES[0] * max(columns, 1.5), PANEL_INCHES[1] * rows + 0.4)
    with matplotlib.rc_context(STYLE):
        figure = Figure(size, dpi=110, layout="constrained")
        for at, plot in enumerate(plots):
            _panel(figure.add_subplot(rows, columns, at + 1), plot, colours)
        keys = [matplotlib.patches.Patch(color=colour) for colour in colours.values()]
        figure.legend(keys, list(colours), loc="outside lower center", ncols=2 * columns + 1, frameon=False)
        drawn = io.BytesIO()
        figure.savefig(drawn, format="png", bbox_inches="tight")  # a long legend is wider than the panels
    small = io.BytesIO()
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(small, "png")
    return small.getvalue()


def _panel(axes: Axes, plot: Plot, colours: dict[str, str]) -> None:
    (_bars if plot.kind == "bar" else _lines)(axes, plot, colours)
    for label, level in plot.levels.items():
        axes.axhline(level, color="#333333", linestyle=":", linewidth=1)
        axes.annotate(label, (0.01, level), (0, 3), ("axes fraction", "data"), "offset points", size=9)
    if plot.log_y:
        axes.set_yscale("log")
        axes.locator_params("y", subs=(1, 2, 5))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label, ylim=plot.y_range)
    axes.grid(axis="y")


def _lines(axes: Axes, plot: Plot, colours: dict[str, str]) -> None:
    for series in plot.series:
        colour, marker = colours[series.label], "o" if len(series.y) <= MARKED_POINTS else None
        axes.plot(series.x, series.y, color=colour, marker=marker, markersize=4, linewidth=1.6)
        if series.low is not None and series.high is not None:
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.15, linewidth=0)
    if all(float(x).is_integer() for series in plot.series for x in series.x):
        axes.locator_params("x", integer=True)


def _bars(axes: Axes, plot: Plot, colours: dict[str, str]) -> None:
    groups = [str(group) for group in plot.series[0].x]
    centres, width = np.arange(len(groups)), 0.8 / len(plot.series)
    for at, series in enumerate(plot.series):
        y, spread = np.asarray(series.y), None
        if series.low is not None and series.high is not None:
            spread = np.abs(np.array([series.low, series.high]) - y)
        left = centres - 0.4 + at * width
        bars = axes.bar(left, y, width, align="edge", yerr=spread, color=colours[series.label], ecolor="#555")
        if len(groups) * len(plot.series) <= MARKED_POINTS:
            axes.bar_label(bars, fmt="%.3g", padding=2, size=8)
    slanted = sum(map(len, groups)) > 45
    axes.set_xticks(centres, groups, rotation=30 if slanted else 0, ha="right" if slanted else "center")
    axes.margins(y=0.1)
