"""A panel on Matplotlib axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from slopewise.report import scales, ticks
from slopewise.report.document import GREY, PALETTE, SERIES, Chart, Marks, Panel, colour_of
from slopewise.report.lettering import LETTER, LINE, plain, typeset
from slopewise.report.style import Style, in_one_colour, named

_MANY_POINTS = 500
_SOME_POINTS = 100  # more of full size would hide the curve
# Shapes and dashes tell the series apart where colour cannot.
_MARKERS = "os^DvPX*"
_MARKER_SCALES = (1, 0.92, 1.1, 0.85, 1.1, 1.15, 1.15, 1.45)  # to about the same area
_DASHES = ((), (5, 1.5), (1, 1.2), (5, 1.3, 1, 1.3), (2.5, 1.5), (9, 2), (4, 1.2, 1, 1.2, 1, 1.2), (8, 1.5, 3, 1.5))
_FULL_SIZE = 140  # points: in a narrower panel the marks shrink with it
_ENTRIES_INSIDE = 4  # a longer legend would cover the points
_LEGEND_SHARE = 0.3  # of the panel's width, for the text of a legend beside it
_INSIDE_SHARE = 0.62  # and of one inside it
_KEY = 5  # the width of a legend without its text, in font sizes


class Room(NamedTuple):
    """What a panel has to draw in. All are in points."""

    width: float
    height: float
    font: float


def draw_on(ax: Any, chart: Chart, style: Style) -> None:
    """The main panel on the user's axes, in colours that they do not hold yet. Their own labels stay."""
    panel = chart.panels[0]
    used = {to_hex(line.get_color()) for line in ax.lines if line.get_gid() != ticks.BREAK}
    free = [i for i, colour in enumerate(SERIES) if PALETTE[colour] not in used] or [len(ax.lines) % len(SERIES)]
    if chart.one_curve:
        panel = named(in_one_colour(panel, style.color or SERIES[free[0]]), style.label or "")
        panel = panel._replace(marks=[marks._replace(symbol=free[0]) for marks in panel.marks])
    elif used:
        panel = panel._replace(marks=[_in_free_colour(marks, free) for marks in panel.marks])
    panel = panel._replace(title=style.title or "", equation="")
    width, height = ax.bbox.size * 72 / ax.figure.dpi
    room = Room(width, height, font_for(width / 72))
    limits = [ax.get_ylim()] if ax.has_data() else []
    if limits and (panel.y_range or not ax.get_autoscaley_on()):
        limits.append(scales.y_range([panel], always=True) or limits[0])
        panel = panel._replace(y_range=(np.min(limits), np.max(limits)))
    zero = ticks.shared_break(ax, scales.zero_break([panel]), scales.positive_range([panel])) if panel.log_x else None
    x_label = ax.get_xlabel() if style.x_label is None else ""
    y_label = ax.get_ylabel() if style.y_label is None else ""
    legend = ax.get_legend()
    if legend:
        earlier = list(zip(legend.legend_handles, (text.get_text() for text in legend.get_texts()), strict=True))
    else:
        earlier = list(zip(*ax.get_legend_handles_labels(), strict=True))
    if entries := draw_marks(ax, panel, room, zero):
        add_legend(ax, earlier + entries, room, beside=False)
    add_labels(ax, panel._replace(x_label=x_label or panel.x_label, y_label=y_label or panel.y_label), room)


def _in_free_colour(marks: Marks, free: Sequence[int]) -> Marks:
    if marks.colour not in SERIES:
        return marks
    place = free[SERIES.index(marks.colour) % len(free)]
    return marks._replace(colour=SERIES[place], symbol=place)


def font_for(inches: float) -> float:
    """Journals ask for about 8 points in a column's width."""
    return float(np.clip(5 + 0.8 * inches, 7, 10).round())


def draw(ax: Any, panel: Panel, room: Room, zero: scales.ZeroBreak | None) -> None:
    entries = draw_marks(ax, panel, room, zero)
    longest = max((len(label) for _, label in entries), default=0) * LETTER * (room.font - 1)
    beside = len(entries) > _ENTRIES_INSIDE or longest > _INSIDE_SHARE * room.width
    if entries:
        add_legend(ax, entries, room, beside)
    taken = min(longest, _LEGEND_SHARE * room.width) + _KEY * room.font if beside else 0
    add_labels(ax, panel, room._replace(width=room.width - taken))


def draw_marks(ax: Any, panel: Panel, room: Room, zero: scales.ZeroBreak | None) -> list[tuple[Any, str]]:
    """With the scales and ticks. Returns the entries for a legend."""
    panel = scales.placed(panel, zero)
    for axis, log, its_zero in ((ax.xaxis, panel.log_x, zero), (ax.yaxis, panel.log_y, None)):
        if axis.get_scale() != (scale := "log" if log else "linear"):
            ax.set(**{f"{axis.axis_name}scale": scale})
        if log:
            ticks.set_log_ticks(axis, its_zero, room.font - 1)
        else:
            axis.set_major_locator(ticks.SpacedLocator(room.font - 1))
        axis.offsetText.set_fontsize(room.font - 1)
    count = sum(len(marks.x) for marks in panel.marks if marks.kind == "points")
    artists = [_artist(ax, _drawable(marks, panel), room, count) for marks in panel.marks]
    if zero and panel.log_x:
        ticks.mark_break(ax, zero, 0.8 * room.font)
    if panel.y_range:
        ax.set_ylim(panel.y_range)
    ax.tick_params(labelsize=room.font - 1)
    ax.spines[["top", "right"]].set_visible(False)
    drawn = list(zip(panel.marks, artists, strict=True))
    return [(_handle(marks, artist, drawn), marks.label) for marks, artist in drawn if marks.label]


def add_labels(ax: Any, panel: Panel, room: Room) -> None:
    y_label = plain(panel.y_label, room.font, room.height)
    width = room.width - LINE * room.font * y_label["text"].count("\n")
    ax.set_ylabel("").set(**y_label)
    ax.set_xlabel("").set(**plain(panel.x_label, room.font, width))
    if panel.title:
        ax.set_title("").set(**plain(panel.title, room.font + 1, width))
    elif panel.equation:
        ax.set_title("", va="bottom").set(**typeset(panel.equation, room.font, width))


def add_legend(ax: Any, entries: Sequence[tuple[Any, str]], room: Room, beside: bool) -> None:
    where = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.3} if beside else {"loc": "best"}
    handles = [handle for handle, _ in entries]
    size = room.font - 1
    look = {"frameon": False, "fontsize": size, "handlelength": 2.8, "handletextpad": 0.5, "labelspacing": 0.35}
    legend = ax.legend(handles, ["label"] * len(entries), **look, **where)
    width = room.width * (_LEGEND_SHARE if beside else 1)
    lines = max(int(room.height / (LINE * size * len(entries))), 1)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(**plain(label, size, width, lines))


def _handle(marks: Marks, artist: Any, drawn: Sequence[tuple[Marks, Any]]) -> Any:
    """A curve's entry shows its points too, unless they have their own."""
    for other, points in drawn:
        if marks.kind == "line" and other.kind == "points" and other.colour == marks.colour and not other.label:
            handle = Line2D([], [])
            handle.update_from(artist)
            handle.set(marker=points.get_marker(), markersize=max(points.get_markersize(), 4), markeredgewidth=0)
            return handle
    return artist


def _drawable(marks: Marks, panel: Panel) -> Marks:
    """Without the points and the parts of curves that a logarithmic axis has no place for."""
    lost = (panel.log_x & (marks.x <= 0)) | (panel.log_y & (marks.y <= 0))
    if marks.kind in ("band", "bars", "x_bars") or not lost.any():
        return marks
    return marks._replace(y=np.where(lost, np.nan, marks.y))


def _artist(ax: Any, marks: Marks, room: Room, count: int) -> Any:
    """`count` is of all the points in the panel."""
    colour, symbol = colour_of(marks.colour), marks.symbol % len(_MARKERS)
    scale = min(room.font / 10, room.width / _FULL_SIZE)
    if marks.kind == "band":
        return ax.fill_between(marks.x, marks.y, marks.high, color=colour, alpha=0.16, linewidth=0)
    if marks.high is not None:
        bars = {"fmt": "none", "ecolor": colour, "elinewidth": max(0.9 * scale, 0.4), "zorder": 2}
        if marks.kind == "x_bars":
            return ax.errorbar((marks.x + marks.high) / 2, marks.y, xerr=(marks.high - marks.x) / 2, **bars)
        return ax.errorbar(marks.x, (marks.y + marks.high) / 2, yerr=(marks.high - marks.y) / 2, **bars)
    if marks.kind in ("line", "dashed"):
        dashes = _DASHES[symbol or int(marks.kind == "dashed")]
        width = (0.9 if marks.kind == "dashed" else 1.4) * scale**0.5  # in a small panel it thins less than the points
        look = {"linestyle": (0, dashes) if dashes else "-", "linewidth": width}
        (line,) = ax.plot(marks.x, marks.y, color=colour, zorder=2 if marks.colour == GREY else 4, **look)
        line.set_label(marks.label.replace("$", r"\$") or "_curve")  # for a legend that the user makes
        return line
    many = count > _MANY_POINTS
    size = 2.2 if many else 3.8 if count > _SOME_POINTS else 5
    return ax.plot(
        marks.x,
        marks.y,
        linestyle="none",
        marker=_MARKERS[symbol],
        color=colour,
        markersize=max(size * scale, 0.9) * _MARKER_SCALES[symbol],
        markeredgewidth=0.9 * scale if marks.kind == "hollow" else 0,
        markerfacecolor="none" if marks.kind == "hollow" else colour,
        alpha=0.45 if many else 1,
        zorder=3,
        rasterized=many,
    )[0]
