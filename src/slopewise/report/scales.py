"""Where marks lie on their axes: the place of a zero on a logarithmic axis, and the range that is worth showing."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.report.document import Marks, Panel

_ZERO_GAP = 0.2  # between zero and the least positive x, as a share of the decades that the rest span
_LEAST_GAP = 0.3  # in decades
_STUB = 0.25  # of that gap: how far the curve's value at zero is drawn to each side
_REACH = 1.5  # a curve or band that strays further from the points, in their spans, would flatten them
_ROOM = 0.3  # of that span, left on the side where it does
_MARGIN = 0.06
_MOST_HIDDEN = 0.5  # of the points: a logarithmic axis that loses more is a mistake


def _joined(arrays: Iterable[Array | None]) -> Array:
    values = np.concatenate([np.zeros(0), *(each for each in arrays if each is not None)])
    return values[np.isfinite(values)]


def _points(panels: Sequence[Panel]) -> list[Marks]:
    return [marks for panel in panels for marks in panel.marks if marks.kind in ("points", "hollow")]


def hidden(panels: Sequence[Panel], axis: Literal["x", "y"]) -> int:
    """How many points a logarithmic axis cannot show. An x of zero has a place of its own."""
    if axis == "x":
        return int((_joined(m.x for m in _points([p for p in panels if p.log_x])) < 0).sum())
    return int((_joined(m.y for m in _points([p for p in panels if p.log_y])) <= 0).sum())


def check_log_axes(panels: Sequence[Panel]) -> None:
    x = _joined(marks.x for marks in _points([panel for panel in panels if panel.log_x]))
    y = _joined(marks.y for marks in _points([panel for panel in panels if panel.log_y]))
    for axis, values, lost in (("x", x, x < 0), ("y", y, y <= 0)):
        if len(values) and (lost.mean() >= _MOST_HIDDEN or values.max() <= 0):
            raise InputError(
                f"{axis}_scale cannot be 'log': {(values <= 0).sum():,} of the {len(values):,} points have "
                f"{axis} of zero or less. Use 'linear'."
            )


class ZeroBreak:
    """Zero, drawn to the left of a logarithmic axis that runs from `least` to `most`."""

    def __init__(self, least: float, most: float) -> None:
        self.least, self.most = least, most
        gap = 10 ** max(_ZERO_GAP * (math.log10(most) - math.log10(least)), _LEAST_GAP)
        self.place = least / gap
        self.cut = least / math.sqrt(gap)
        self.stub = self.place * gap ** np.array([-_STUB, _STUB])

    def moved(self, marks: Marks) -> Marks:
        """A curve is level at zero, and stops at the break."""
        at_zero = marks.x == 0
        if marks.kind not in ("line", "dashed", "band") or not at_zero.any():
            return marks._replace(x=np.where(at_zero, self.place, marks.x))
        rest = marks.x > 0

        def split(values: Array) -> Array:
            return np.r_[values[at_zero][[0, 0]], np.nan, values[rest]]

        high = None if marks.high is None else split(marks.high)
        return marks._replace(x=np.r_[self.stub, self.cut, marks.x[rest]], y=split(marks.y), high=high)


def positive_range(panels: Sequence[Panel]) -> tuple[float, float] | None:
    """Of x, on the logarithmic axes."""
    x = _joined(m.x for panel in panels if panel.log_x for m in panel.marks if m.kind != "x_bars")
    return (float(x[x > 0].min()), float(x.max())) if (x > 0).any() else None


def zero_break(panels: Sequence[Panel]) -> ZeroBreak | None:
    """One for all these panels, if any needs it."""
    has_zero = any((marks.x == 0).any() for marks in _points([panel for panel in panels if panel.log_x]))
    ends = positive_range(panels) if has_zero else None
    return ZeroBreak(*ends) if ends else None


def placed(panel: Panel, zero: ZeroBreak | None) -> Panel:
    return panel._replace(marks=list(map(zero.moved, panel.marks))) if zero and panel.log_x else panel


def x_range(panels: Sequence[Panel]) -> tuple[float, float] | None:
    log = panels[0].log_x
    return _padded(_on_scale(_joined(marks.x for panel in panels for marks in panel.marks), log), log)


def y_range(panels: Sequence[Panel], always: bool = False) -> tuple[float, float] | None:
    """A range that a pole or a runaway band does not stretch. None if all the marks fit, unless `always`."""
    log = panels[0].log_y
    marks = [each for panel in panels for each in panel.marks if each.kind != "x_bars"]
    measured = _on_scale(
        _joined(v for m in marks if m.kind in ("points", "hollow", "bars") for v in (m.y, m.high)), log
    )
    everything = _on_scale(_joined(v for m in marks for v in (m.y, m.high)), log)
    if len(measured) and (span := np.ptp(measured)):
        low, high = measured.min(), measured.max()
        floor = low - _ROOM * span if everything.min() < low - _REACH * span else -np.inf
        ceiling = high + _ROOM * span if everything.max() > high + _REACH * span else np.inf
        always = always or bool(np.isfinite([floor, ceiling]).any())
        everything = np.clip(everything, floor, ceiling)
    return _padded(everything, log) if always else None


def _on_scale(values: Array, log: bool) -> Array:
    return np.log10(values[values > 0]) if log else values


def _padded(values: Array, log: bool) -> tuple[float, float] | None:
    if not len(values):
        return None
    margin = _MARGIN * (np.ptp(values) or abs(values[0]) or 1.0)
    low, high = float(values.min() - margin), float(values.max() + margin)
    return (10**low, 10**high) if log else (low, high)
