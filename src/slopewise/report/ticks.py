"""Ticks that do not overlap, and the break that sets zero apart on a logarithmic axis."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, MaxNLocator, NullFormatter

from slopewise.report.scales import ZeroBreak

_MOST_BINS = 8
_DIGIT, _LABEL_GAP = 0.64, 1.2  # in font sizes
_LONGEST_TICK = 8  # characters: Matplotlib shortens a longer one by an offset or a power of ten
_FEW_DECADES = 1.5  # on a shorter logarithmic axis, the powers of ten alone are too few to read it by
_SLASHES = Path([(-0.8, -1), (0, 1), (0, -1), (0.8, 1)], [Path.MOVETO, Path.LINETO] * 2)
_LOG_LABEL = 2.7  # in font sizes: the width of a power of ten, and a gap
_CLEAR_OF_ZERO = 1.9  # in font sizes: a tick nearer to zero would run into its label
BREAK = "axis break"


def _length(axis: Any) -> float:
    """In points."""
    return axis.axes.bbox.size["xy".index(axis.axis_name)] * 72 / axis.axes.figure.dpi


class SpacedLocator(MaxNLocator):
    """As many round ticks as leave room for their labels, which for years is fewer than Matplotlib assumes."""

    def __init__(self, font_size: float) -> None:
        super().__init__(steps=[1, 2, 5, 10])
        self.font_size = font_size

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        across = axis.axis_name == "x"
        for bins in range(_MOST_BINS, 0, -1):
            self.set_params(nbins=bins)
            ticks = super().tick_values(vmin, vmax)
            digits = min(max(len(f"{tick:.6g}") for tick in ticks), _LONGEST_TICK)
            needed = self.font_size * ((digits * _DIGIT if across else 1) + _LABEL_GAP)
            if _length(axis) * (ticks[1] - ticks[0]) >= needed * abs(vmax - vmin):
                break
        return ticks


class DecadeLocator(LogLocator):
    """With a tick at zero, if it has a place, and none in the break."""

    def __init__(self, zero: ZeroBreak | None, font_size: float, minor: bool = False) -> None:
        super().__init__(subs="auto" if minor else (1.0,))
        self.zero, self.font_size, self.minor = zero, font_size, minor

    def tick_values(self, vmin: float, vmax: float) -> Any:
        if self.zero:
            vmin = min(np.sqrt(self.zero.cut) * np.sqrt(self.zero.least), vmax / 2)
        if self.minor or vmin <= 0:
            ticks = np.asarray(super().tick_values(vmin, vmax))
            return ticks[ticks >= vmin]
        axis: Any = self.axis
        decade = _length(axis) / np.ptp(np.log10(axis.get_view_interval())) / self.font_size
        label = _LOG_LABEL if axis.axis_name == "x" else 1 + _LABEL_GAP
        powers = np.arange(np.floor(np.log10(vmin)), np.log10(vmax))
        subdivided = vmax < vmin * 10**_FEW_DECADES and decade * np.log10(2) >= label
        ticks = np.outer(10**powers, (1, 2, 5) if subdivided else 1).ravel()
        ticks = ticks[(ticks >= vmin) & (ticks <= vmax)]
        if len(ticks) < 2 and vmax < 10 * vmin:
            ticks = np.asarray(MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(vmin, vmax))
            ticks = ticks[ticks >= vmin]
        if self.zero:
            ticks = ticks[np.log10(ticks / self.zero.place) * decade >= _CLEAR_OF_ZERO]
        return np.r_[[self.zero.place] if self.zero else [], ticks[:: int(np.ceil(label / decade))]]


class DecadeFormatter(LogFormatterSciNotation):
    """Plain numbers where all are short, and otherwise powers of ten."""

    def __init__(self, zero: ZeroBreak | None) -> None:
        super().__init__(minor_thresholds=(np.inf, np.inf))
        self.zero = zero

    def __call__(self, x: float, pos: int | None = None) -> str:
        if self.zero and x == self.zero.place:
            return "0"
        axis: Any = self.axis
        low, high = axis.get_view_interval()
        short = (self.zero.least if self.zero else low) > 2e-4 and high < 1e4
        return f"{x:g}" if short else super().__call__(x, pos)


def set_log_ticks(axis: Any, zero: ZeroBreak | None, font_size: float) -> None:
    axis.set_major_locator(DecadeLocator(zero, font_size))
    axis.set_minor_locator(DecadeLocator(zero, font_size, minor=True))
    axis.set_major_formatter(DecadeFormatter(zero))
    axis.set_minor_formatter(NullFormatter())


def mark_break(ax: Any, zero: ZeroBreak, size: float) -> None:
    """Two slashes across the x axis, with a gap between them."""
    shared = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 5, "gid": BREAK, "in_layout": False}
    ax.add_artist(Line2D([zero.cut], [0], color=ax.get_facecolor(), marker="_", ms=size / 3, mew=2, **shared))
    ax.add_artist(Line2D([zero.cut], [0], color="black", marker=_SLASHES, ms=size, mew=size / 9, mfc="none", **shared))


def shared_break(ax: Any, wanted: ZeroBreak | None, ends: tuple[float, float] | None) -> ZeroBreak | None:
    """The break for axes that may have one already. What is drawn at the old zero moves to the new."""
    old = getattr(ax.xaxis.get_major_locator(), "zero", None)
    if ends is None or not (old or wanted):
        return old
    if old is None:
        drawn = ax.dataLim.minposx if ax.has_data() else np.inf
        return ZeroBreak(min(ends[0], drawn), ends[1])
    new = ZeroBreak(min(old.least, ends[0]), max(old.most, ends[1]))
    places = dict(zip([old.place, old.cut, *old.stub], [new.place, new.cut, *new.stub], strict=True))

    def moved(x: Any) -> Any:
        return np.array([places.get(value, value) for value in x])

    for line in list(ax.lines):
        if line.get_gid() == BREAK:
            line.remove()
        else:
            line.set_xdata(moved(line.get_xdata()))
    for path in (path for collection in ax.collections for path in collection.get_paths()):
        path.vertices[:, 0] = moved(path.vertices[:, 0])
    ax.update_datalim([(new.stub[0], 1)], updatey=False)
    return new
