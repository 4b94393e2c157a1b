"""Many small panels in one figure. Their places are worked out, since a layout engine would take minutes."""

import math
from typing import Any

from matplotlib.ticker import NullLocator

from slopewise.report import scales
from slopewise.report.axes import Room, add_legend, draw_marks, font_for
from slopewise.report.document import Chart, Panel
from slopewise.report.lettering import LETTER, LINE, plain

_FEW = 3  # panels, which stand in one row
_CELL, _WIDEST = 2.4, 12.0  # inches
_ASPECT = 0.8
_MARGIN = 0.7  # inches, for the labels of the whole
_TICK_LABELS = (4.2, 2.0)  # the room that they take to the left and below, in font sizes
_LEAST_FONT = 3.0  # points: what lets a well's name fit when 384 share a column's width
_TICKED = 30  # points: a narrower panel has no room for the labels of its ticks beside its neighbour's


def cells_of(chart: Chart) -> list[tuple[int, int]]:
    count = len(chart.panels)
    across = math.ceil(math.sqrt(count)) if count > _FEW else count
    return list(chart.cells) or [divmod(i, across) for i in range(count)]


def _shape(chart: Chart) -> tuple[int, int]:
    rows, columns = zip(*cells_of(chart), strict=True)
    return max(rows) + 1, max(columns) + 1


def natural_size(chart: Chart) -> tuple[float, float]:
    down, across = _shape(chart)
    cell = min(_CELL, _WIDEST / max(across, down))
    return cell * across + _MARGIN, _ASPECT * cell * down + _MARGIN


def draw_grid(figure: Any, chart: Chart) -> None:
    cells, (down, across) = cells_of(chart), _shape(chart)
    width, height = figure.get_size_inches() * 72
    font = font_for(width / 72)
    left, bottom, top = _label_whole(figure, chart, font)
    small = max(min(font - 1, width / across / 6), _LEAST_FONT)
    tick_left, tick_below = (small * share for share in _TICK_LABELS)
    gap_left, gap_below = (0.7 * small, 0.4 * small) if chart.one_scale else (tick_left, tick_below)
    left += tick_left - gap_left
    bottom += tick_below - gap_below
    step_x, step_y = (width - left - font) / across, (height - bottom - top) / down
    room = Room(max(step_x - gap_left, step_x / 3), max(step_y - gap_below - LINE * small, step_y / 3), small + 1)
    zero = scales.zero_break(chart.panels) if chart.one_scale else None
    placed = [scales.placed(panel, zero) for panel in chart.panels]
    limits = {"xlim": scales.x_range(placed), "ylim": scales.y_range(placed, always=True)} if chart.one_scale else {}
    first = dict(sorted(cells, reverse=True))
    last = {column: row for row, column in sorted(cells)}
    every = math.ceil(_TICKED / step_x)
    for (row, column), panel in zip(cells, chart.panels, strict=True):
        x, y = left + column * step_x + gap_left, bottom + (down - 1 - row) * step_y + gap_below
        ax = figure.add_axes((x / width, y / height, room.width / width, room.height / height))
        entries = draw_marks(ax, panel, room, zero if chart.one_scale else scales.zero_break([panel]))
        if entries and (row, column) == cells[0]:
            add_legend(ax, entries, room, beside=False)
        ax.set(**{name: ends for name, ends in limits.items() if ends})
        ax.tick_params(length=small / 3, pad=small / 4, width=0.5)
        ax.spines[:].set_linewidth(0.5)
        ax.minorticks_off()
        if chart.one_scale and (row != last[column] or column % every):
            ax.xaxis.set_major_locator(NullLocator())
        if chart.one_scale and column != first[row]:
            ax.yaxis.set_major_locator(NullLocator())
        _label_panel(ax, panel, small, room.width)


def _label_whole(figure: Any, chart: Chart, font: float) -> tuple[float, float, float]:
    """Returns the room that the labels take to the left, below and above, in points."""
    width, height = figure.get_size_inches() * 72
    edge = font / 3
    labels = (
        (figure.supylabel("", x=edge / width), chart.panels[0].y_label, height),
        (figure.supxlabel("", y=edge / height), chart.panels[0].x_label, width),
        (figure.suptitle("", y=1 - edge / height), chart.title, width),
    )
    for label, text, room in labels:
        label.set(**plain(text, font, room - 2 * font))
    left, below, above = (edge + LINE * font * len(label.get_text().splitlines()) for label, _, _ in labels)
    return left, below, above


def _label_panel(ax: Any, panel: Panel, font: float, width: float) -> None:
    name = panel.title
    letters = max(int(width / (LETTER * font)), 4)
    if len(name) > letters:  # names of groups often differ only at their end
        name = name[: (letters - 1) // 2] + "…" + name[-(letters // 2) :]
    ax.set_title("", y=1, pad=font / 4).set(**plain(name, font, width, 1))
    if panel.note:
        fits = len(panel.note) * LETTER * (font - 1) <= width
        note = ax.text(0.04, 0.96, "", transform=ax.transAxes, va="top", color="#a3340f", zorder=6)
        note.set(**plain(panel.note if fits else "!", font - 1, width, 1))
