"""A chart as a Matplotlib figure."""

import math
import sys
from typing import Any

from matplotlib.figure import Figure

from slopewise.report.document import PALETTE, Chart, Marks, Panel
from slopewise.report.text import printable

_MANY_POINTS = 500


def new_figure(width: float, height: float, shown: bool = False) -> Figure:
    """A figure that is `shown` belongs to pyplot if the program uses it, so that `plt.show()` finds it."""
    make = sys.modules["matplotlib.pyplot"].figure if shown and "matplotlib.pyplot" in sys.modules else Figure
    return make(figsize=(width, height), layout="constrained")


def as_figure(chart: Chart, shown: bool = False) -> Figure:
    count = len(chart.panels)
    if chart.arrangement == "residuals":
        figure = new_figure(6.4, 5.2, shown)
        axes = list(figure.subplots(2, sharex=True, height_ratios=(3, 1)))
    else:
        across = math.ceil(math.sqrt(count * 1.5)) if count > 3 else count
        down = math.ceil(count / across)
        size = 6.4 if count == 1 else 4.0 if count <= 6 else 2.0
        figure = new_figure(size * across, 0.75 * size * down, shown)
        axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
    for ax, panel in zip(axes, chart.panels, strict=True):
        draw(ax, panel, small=count > 6)
    if chart.arrangement == "residuals":
        axes[0].set_xlabel("")
        figure.align_ylabels(axes)
    return figure


def draw(ax: Any, panel: Panel, small: bool = False) -> None:
    """Draw on any axes. Names are never read as mathtext."""
    size = 7 if small else 10
    handles = [(_marks(ax, marks, small), marks.label) for marks in panel.marks]
    ax.set_xlabel(printable(panel.x_label), parse_math=False, fontsize=size)
    ax.set_ylabel(printable(panel.y_label), parse_math=False, fontsize=size)
    ax.set_title(printable(panel.title), parse_math=False, fontsize=size + 1, loc="left", wrap=False)
    ax.tick_params(labelsize=size - 1)
    ax.spines[["top", "right"]].set_visible(False)
    if panel.log_x:
        ax.set_xscale("log")
    if panel.log_y:
        ax.set_yscale("log")
    if labelled := [(handle, printable(label)) for handle, label in handles if label]:
        legend = ax.legend(
            [handle for handle, _ in labelled], ["label"] * len(labelled), frameon=False, fontsize=size - 1
        )
        for text, (_, label) in zip(legend.get_texts(), labelled, strict=True):
            text.set(text=label, parse_math=False)


def _marks(ax: Any, marks: Marks, small: bool) -> Any:
    colour = PALETTE[marks.colour % len(PALETTE)]
    if marks.kind == "band":
        return ax.fill_between(marks.x, marks.y, marks.high, color=colour, alpha=0.16, linewidth=0)
    if marks.kind == "bars":
        return ax.vlines(marks.x, marks.y, marks.high, color=colour, linewidth=0.8)
    if marks.kind in ("line", "dashed"):
        dashed = marks.kind == "dashed"
        return ax.plot(
            marks.x, marks.y, "--" if dashed else "-", color=colour, linewidth=0.9 if dashed or small else 1.6, zorder=4
        )[0]
    many = len(marks.x) > _MANY_POINTS
    return ax.plot(
        marks.x,
        marks.y,
        "o",
        markersize=2 if many or small else 4.5,
        markeredgecolor=colour,
        markeredgewidth=0 if many and marks.kind == "points" else 0.9,
        markerfacecolor="none" if marks.kind == "hollow" else colour,
        alpha=0.45 if many else 1,
        zorder=3,
        rasterized=many,
    )[0]
