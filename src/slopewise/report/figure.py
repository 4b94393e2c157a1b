"""A chart as a Matplotlib figure."""

import io
import math
import sys
import threading
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from slopewise.report.document import PALETTE, Chart, Marks, Panel
from slopewise.report.fonts import families_for
from slopewise.report.text import printable

_MANY_POINTS = 500
_LONGEST_LABEL = 75
_DPI = 300
_WIDTH, _PANEL_WIDTH, _SMALL_WIDTH = 6.4, 4.0, 2.0  # inches, for a panel alone, among few, and among many
_FEW_PANELS = 6
_IN_CELL = (0.29, 0.25, 0.65, 0.6)  # where a small plot lies in its share of the figure
# Text stays text, in the kind of font that journals accept, and the same chart gives the same bytes.
_FOR_FILES: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "slopewise", "text.usetex": False}
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_SETTINGS = threading.Lock()  # Matplotlib's settings belong to the whole process


class _Figure(Figure):
    """Shows in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png", dpi=110)
        return content.getvalue()


def as_image(chart: Chart, kind: str) -> bytes:
    """`kind` is png, svg or pdf."""
    content = io.BytesIO()
    with _SETTINGS, rc_context(_FOR_FILES), warnings.catch_warnings():
        if kind == "svg":  # its viewer chooses the fonts
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        as_figure(chart).savefig(
            content, format=kind, dpi=_DPI if len(chart.panels) <= _FEW_PANELS else _DPI / 2, metadata=_UNDATED[kind]
        )
    return content.getvalue()


def as_figure(chart: Chart, shown: bool = False) -> Figure:
    """A figure that is `shown` belongs to pyplot if the program uses it, so that `plt.show()` finds it."""
    make = sys.modules["matplotlib.pyplot"].figure if shown and "matplotlib.pyplot" in sys.modules else _Figure
    count = len(chart.panels)
    if chart.arrangement == "residuals":
        figure = make(figsize=(_WIDTH, 5.2), layout="constrained")
        axes = list(figure.subplots(2, sharex=True, height_ratios=(3, 1)))
    else:
        across = math.ceil(math.sqrt(count * 1.5)) if count > 3 else count
        down = math.ceil(count / across)
        share = _PANEL_WIDTH if count <= _FEW_PANELS else _SMALL_WIDTH
        size = _WIDTH if count == 1 else share
        figure = make(figsize=(size * across, 0.75 * size * down), layout="constrained")
        if count <= _FEW_PANELS:
            axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
        else:  # laying out so many by their labels would take longer than drawing them
            figure.set_layout_engine("none")
            left, bottom, width, height = _IN_CELL
            cells = ((i % across, down - 1 - i // across) for i in range(count))
            boxes = [((i + left) / across, (j + bottom) / down, width / across, height / down) for i, j in cells]
            axes = list(map(figure.add_axes, boxes))
    for ax, panel in zip(axes, chart.panels, strict=True):
        draw(ax, panel, small=count > _FEW_PANELS)
    if chart.arrangement == "residuals":
        axes[0].set_xlabel("")
        figure.align_ylabels(axes)
    return figure


def draw(ax: Any, panel: Panel, small: bool = False) -> None:
    """Draw on any axes. Names are never read as mathtext."""
    size = 7 if small else 10
    handles = [(_marks(ax, marks, small), marks.label) for marks in panel.marks]
    ax.set_xlabel("").set(**_plain(panel.x_label), fontsize=size)
    ax.set_ylabel("").set(**_plain(panel.y_label), fontsize=size)
    if panel.title:
        ax.set_title("", loc="center" if small else "left", y=1 if small else None).set(
            **_plain(panel.title), fontsize=size + 1
        )
    ax.tick_params(labelsize=size - 1)
    ax.spines[["top", "right"]].set_visible(False)
    if small:
        ax.locator_params(nbins=3)
        ax.ticklabel_format(scilimits=(-3, 5))
        for axis in (ax.xaxis, ax.yaxis):
            axis.offsetText.set_fontsize(size - 1)
    if panel.log_x:
        ax.set_xscale("log")
    if panel.log_y:
        ax.set_yscale("log")
    if labelled := [(handle, label) for handle, label in handles if label]:
        legend = ax.legend(
            [handle for handle, _ in labelled], ["label"] * len(labelled), frameon=False, fontsize=size - 1
        )
        for text, (_, label) in zip(legend.get_texts(), labelled, strict=True):
            text.set(**_plain(label))


def _plain(text: str) -> dict[str, Any]:
    """The properties of a label that shows `text` as it is."""
    text = printable(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")
    return {"text": text, "parse_math": False, "usetex": False, "fontfamily": families_for(text)}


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
