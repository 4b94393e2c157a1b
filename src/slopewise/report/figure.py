"""A chart as a Matplotlib figure."""

import io
import sys
import threading
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from slopewise.report.axes import Room, draw, font_for
from slopewise.report.document import GREY, PALETTE, Chart
from slopewise.report.grid import draw_grid, natural_size
from slopewise.report.scales import hidden, zero_break

_DPI = 300
_ALONE, _WITH_RESIDUALS, _IN_ROW = (6.4, 4.4), (6.4, 5.2), (4.0, 3.0)  # inches
_NARROWEST = 2.0  # inches, for a panel with its own labels
_HEIGHTS = (0.76, 0.24)  # of the main panel and the residuals
_RESIDUAL_MARGIN = 0.15  # so short a panel would cut its outermost points in half
_LABELS = 6.5  # the room that ticks and labels take beside a panel, in font sizes
_SHORTEST_LABEL = 5.5  # in font sizes: the word "residual" is never split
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
        as_figure(chart).savefig(content, format=kind, dpi=_DPI, metadata=_UNDATED[kind])
    return content.getvalue()


def as_figure(chart: Chart, shown: bool = False) -> Figure:
    """A figure that is `shown` belongs to pyplot if the program uses it, so that `plt.show()` finds it."""
    make = sys.modules["matplotlib.pyplot"].figure if shown and "matplotlib.pyplot" in sys.modules else _Figure
    width, height = chart.size or _natural_size(chart)
    if chart.arrangement == "grid":
        figure = make(figsize=(width, height))
        figure.set_layout_engine("none")
        draw_grid(figure, chart)
    else:
        figure = make(figsize=(width, height), layout="constrained")
        (_draw_with_residuals if chart.arrangement == "residuals" else _draw_row)(figure, chart)
    note_hidden(figure.axes[0], chart)
    return figure


def _natural_size(chart: Chart) -> tuple[float, float]:
    if chart.arrangement == "grid":
        return natural_size(chart)
    if chart.arrangement == "residuals":
        return _WITH_RESIDUALS
    count = len(chart.panels)
    return _ALONE if count == 1 else (_IN_ROW[0] * count, _IN_ROW[1])


def _room(width: float, height: float) -> Room:
    """Inside the labels of a panel that has so many inches."""
    font = font_for(width)
    return Room(72 * width - _LABELS * font, 72 * height - _LABELS * font, font)


def _draw_with_residuals(figure: Figure, chart: Chart) -> None:
    axes = list(figure.subplots(2, sharex=True, height_ratios=_HEIGHTS))
    room, zero = _room(*figure.get_size_inches()), zero_break(chart.panels)
    for ax, panel, share in zip(axes, chart.panels, _HEIGHTS, strict=True):
        draw(ax, panel, room._replace(height=max(share * room.height, _SHORTEST_LABEL * room.font)), zero)
    axes[0].set_xlabel("")
    axes[1].set_ymargin(_RESIDUAL_MARGIN)
    figure.align_ylabels(axes)


def _draw_row(figure: Figure, chart: Chart) -> None:
    """In a figure that is too narrow for it, the row stands upright."""
    width, height = figure.get_size_inches()
    count = len(chart.panels)
    down, across = (count, 1) if width < _NARROWEST * count else (1, count)
    for i, panel in enumerate(chart.panels, 1):
        draw(figure.add_subplot(down, across, i), panel, _room(width / across, height / down), zero_break([panel]))


def note_hidden(ax: Any, chart: Chart) -> None:
    """Points that a logarithmic axis cannot show do not vanish without a word."""
    if count := hidden(chart.panels, "x") + hidden(chart.panels, "y"):
        text = f"{count:,} point{'s' * (count > 1)} ≤ 0 not shown"
        ax.text(0.99, 0.02, text, transform=ax.transAxes, ha="right", fontsize=7, color=PALETTE[GREY], in_layout=False)
