"""One fitted curve and its rows as marks, along one of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, row_numbers
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.models.categories import label_of
from slopewise.report.document import SERIES, Marks
from slopewise.report.style import Style
from slopewise.solution import Solution

_CURVE_POINTS = 400
_MOST_ERROR_BARS = 400
_LOG_AXIS = 100  # positive x that spans this ratio, and crowds at the low end, is drawn on a log axis
_LOG_DOSES = 10  # doses are, from this ratio
_LOW_END = 0.1  # of the largest x: it crowds if its median lies below this
_STRAIGHT = 0.12  # of its rise: a calibration curve stays this near its chord
_STRAIGHT_IN_LOGS = 0.04
_MOSTLY = 0.25  # of the grid, half of which may fall on the rows themselves
_MOST_LEVELS = 60  # of a formula with a parameter for each: more curves hide one another
_ROWS_A_LEVEL = 3  # on average: fewer trace no curve
_ZOOMS, _ZOOM_POINTS = 10, 17  # each zoom on a turning point narrows its bracket eightfold
_POLE = 1e3  # a turning point that grows by this factor under those zooms has no top


class Trace(NamedTuple):
    """The rows that one curve passes through: those with the same value of every input but the one on the axis."""

    solution: Solution
    axis: int
    rows: Block
    name: str = ""

    @property
    def x(self) -> Array:
        return self.rows.x[self.axis]

    def inputs(self, grid: Array) -> list[Array]:
        return [grid if i == self.axis else np.full(len(grid), x[0]) for i, x in enumerate(self.rows.x)]

    @np.errstate(all="ignore")
    def values(self, grid: Array) -> Array:
        return prediction.drawn(self.solution, self.inputs(grid), len(grid))


def traces_of(solution: Solution, rows: Block, axis: int | None = None) -> list[Trace]:
    """One for each level of the other inputs, or none if those are too many to draw."""
    layout = solution.layout
    if layout.one_x:
        return [Trace(solution, 0, rows)]
    if not solution.model.traits.row_wise or not solution.data.has_values:
        return []
    counts = [len(np.unique(x)) for x in rows.x]
    numeric = [i for i, column in enumerate(layout.x) if column.kind != "text"]
    if not numeric:
        return []
    axis = max(numeric, key=counts.__getitem__) if axis is None else axis
    others = [i for i in range(len(layout.x)) if i != axis]
    most = _MOST_LEVELS if solution.model.families else len(SERIES)
    if max(counts[i] for i in others) > most:
        return []
    levels, which = np.unique([rows.x[i] for i in others], axis=1, return_inverse=True)
    count = levels.shape[1]
    if count > most or (rows.n < _ROWS_A_LEVEL * count and not solution.model.families):
        return []
    traces = []
    for level in range(count):
        own = rows.take(which.ravel() == level)
        name = ", ".join(_level_name(solution, i, own.x[i][0]) for i in others if counts[i] > 1)
        traces.append(Trace(solution, axis, own, name))
    return traces if any(np.ptp(trace.x) for trace in traces) else []


def _level_name(solution: Solution, index: int, value: float) -> str:
    layout = solution.layout
    column = layout.x[index]
    if column.kind == "text":
        return _label(column.bare, layout.codings[column.name].levels[int(value)])
    return f"{layout.label(column)} = {general(value, 6)}"


def _label(column: str, level: object) -> str:
    return level if isinstance(level, str) else f"{column} = {label_of(level)}"


def crowded(x: Array) -> bool:
    return bool(x.min() > 0 and x.max() > _LOG_AXIS * x.min() and np.median(x) < _LOW_END * x.max())


def log_axes(traces: Sequence[Trace], style: Style) -> tuple[bool, bool]:
    """Whether x and y are logarithmic. Left to choose, it spreads crowded x out, but never bends a straight line."""
    log_y = style.y_scale == "log"
    if style.x_scale != "auto":
        return style.x_scale == "log", log_y
    x = np.concatenate([trace.x for trace in traces])
    doses = np.unique(x[x != 0])
    if not len(doses) or doses[0] < 0:
        return False, log_y
    if traces[0].solution.model.name == "dose_response":
        return bool(doses[-1] >= _LOG_DOSES * doses[0]), log_y
    if not crowded(doses):
        return False, log_y
    grid = np.geomspace(doses[0], doses[-1], _ZOOM_POINTS)
    positive = x.min() > 0 and all(trace.rows.y.min() > 0 for trace in traces)
    if positive and style.y_scale != "linear" and all(_is_power_law(grid, trace.values(grid)) for trace in traces):
        return True, True
    return not all(_is_straight(grid, trace.values(grid), _STRAIGHT) for trace in traces), log_y


def _is_power_law(x: Array, y: Array) -> bool:
    """And one that spans enough for a logarithmic y to differ from a linear one."""
    spans_decades = y.min() > 0 and y.max() > _LOG_DOSES * y.min()
    return bool(spans_decades) and _is_straight(np.log(x), np.log(y), _STRAIGHT_IN_LOGS)


@np.errstate(all="ignore")
def _is_straight(x: Array, y: Array, tolerance: float) -> bool:
    chord = np.interp(x, x[[0, -1]], y[[0, -1]])
    return bool(np.abs(y - chord).max() <= tolerance * np.ptp(y))


def grid_over(x: Array, log_x: bool, count: int = _CURVE_POINTS) -> Array:
    """Even steps, and more where the data is dense, so that narrow features are drawn whole."""
    if log_x and x.min() <= 0 < x.max():
        return np.r_[x[x == 0][:1], grid_over(x[x > 0], True, count)]
    even = (np.geomspace if log_x and x.min() > 0 else np.linspace)(x.min(), x.max(), count)
    return np.union1d(even, np.quantile(x, np.linspace(0, 1, count)))


def measured(trace: Trace, style: Style) -> list[Marks]:
    """The points, and then their error bars."""
    rows, x, noise = trace.rows, trace.x, trace.solution.noise
    if style.points == "mean":
        return _means(x, rows.y)
    marks = [Marks("points", x, rows.y, rows=row_numbers(rows.rows))]
    if rows.n > _MOST_ERROR_BARS:
        return marks
    if noise.dispersion_known and not noise.counts and rows.w is not None:
        marks.append(Marks("bars", x, rows.y - 1 / rows.w, rows.y + 1 / rows.w))
    if noise.moves_x and rows.noise_column is not None:
        marks.append(Marks("x_bars", x - rows.noise_column, rows.y, x + rows.noise_column))
    return marks


def _means(x: Array, y: Array) -> list[Marks]:
    """Of the rows at each x, with its standard error where there are replicates."""
    at, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(which, y) / counts
    squares = np.bincount(which, (y - means[which]) ** 2)
    some = counts > 1
    errors = np.sqrt(squares[some] / (counts[some] - 1) / counts[some])
    bars = Marks("bars", at[some], means[some] - errors, means[some] + errors)
    return [Marks("points", at, means), *([bars] if some.any() else [])]


@np.errstate(all="ignore")
def line(trace: Trace, grid: Array) -> Marks:
    """The curve, with a gap at each pole."""
    values = trace.values(grid)
    traits = trace.solution.model.traits
    poles = _poles(trace, grid, values) if traits.row_wise and not traits.slow else np.zeros(0)
    places = np.searchsorted(grid, poles)
    return Marks("line", np.insert(grid, places, poles), np.insert(_finite(values), places, np.nan))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)


def _poles(trace: Trace, grid: Array, values: Array) -> Array:
    """Each turning point is zoomed in on. A peak then levels off, and a pole goes on growing."""
    steps = np.sign(np.diff(values))
    turns = np.flatnonzero(steps[:-1] * steps[1:] < 0) + 1
    if not len(turns):
        return np.zeros(0)
    low, high, sign = grid[turns - 1], grid[turns + 1], steps[turns - 1]
    each = np.arange(len(turns))
    for _ in range(_ZOOMS):
        x = np.linspace(low, high, _ZOOM_POINTS)
        heights = np.nan_to_num(sign * trace.values(x.ravel()).reshape(x.shape), nan=-np.inf)
        top = heights.argmax(axis=0)
        low, high = x[np.maximum(top - 1, 0), each], x[np.minimum(top + 1, _ZOOM_POINTS - 1), each]
    growth = heights[top, each] - sign * values[turns]
    return np.unique(x[top, each][growth > _POLE * (np.ptp(trace.rows.y) or np.inf)])


@np.errstate(all="ignore")
def line_and_band(trace: Trace, grid: Array) -> list[Marks]:
    solution = trace.solution
    if not solution.model.traits.row_wise:
        shape, theta = solution.estimates.shape, solution.estimates.theta
        values = shape.values([grid], theta, len(grid))
        if np.isnan(values).mean() > _MOSTLY:  # no curve between the rows
            grid = solution.data.sample.x[0]
            values = shape.values([grid], theta, len(grid))
    else:
        _, grid, values, *_ = line(trace, grid)
    errors = prediction.errors(solution, trace.inputs(grid), values)
    ends = prediction.band_at(solution, trace.inputs(grid), values, _finite(errors), 0.95)
    order = np.argsort(grid, kind="stable")
    grid, values, low, high = (each[order] for each in (grid, values, *ends))
    curve = Marks("line", grid, values, label="fit", colour=1)
    if np.isnan(low[1:] + low[:-1]).all():
        return [curve]
    return [curve, Marks("band", grid, low, high, "95% confidence band", 1)]


def as_series(marks: Sequence[Marks], index: int, name: str) -> list[Marks]:
    """In the colour and shape of one of several curves, with one entry in the legend."""
    colour = SERIES[index % len(SERIES)]
    symbol = index + index // len(SERIES)  # so that a colour comes round again with another shape
    return [each._replace(colour=colour, symbol=symbol, label=name if each.kind == "line" else "") for each in marks]
