"""What a fit shows: the points, the curve with its band, and the residuals."""

import re

import numpy as np

from slopewise.columns import Array, listed
from slopewise.data.block import Block, row_numbers, spread_over
from slopewise.data.layout import Layout
from slopewise.inference import prediction
from slopewise.inference.equation import as_formula, left_side, notation_for
from slopewise.models.parser import NAME
from slopewise.models.printing import quote
from slopewise.report.document import GREY, SERIES, Chart, Marks, Panel
from slopewise.report.scales import y_range
from slopewise.report.style import Style, styled
from slopewise.results.curve_marks import Trace, as_series, grid_over, line_and_band, log_axes, measured, traces_of
from slopewise.results.parts import part_marks, through_peaks
from slopewise.solution import Solution

DRAWN_POINTS = 5000
_MOST_NAMED = 3 * len(SERIES)  # curves: a longer legend does not fit beside the panel
_MOST_LEVEL_VALUES = 4  # in the equation over a figure: with more, it shows the formula as typed
_LONGEST_NAME = 18  # in an equation


def chart(solution: Solution, equation: str, style: Style) -> Chart:
    if sum(len(family.members) for family in solution.model.families) > _MOST_LEVEL_VALUES:
        equation = as_formula(solution.problem)
    equation = _with_short_names(equation, solution.layout)
    if not solution.data.has_values:
        return styled(Chart([_without_rows(solution, equation, style)], one_curve=True), style)
    rows = solution.data.sample_and_extremes if style.points == "mean" else drawn(solution)
    traces = traces_of(solution, rows)
    main, below = _along_x(traces, style) if traces else against_fitted(solution, rows)
    if len(traces) <= 1:
        main = main._replace(marks=[main.marks[0]._replace(label=_rows_label(solution, rows, style)), *main.marks[1:]])
    is_long = len(solution.model.peaks) > 1
    main = main._replace(title=solution.model.title) if is_long else main._replace(equation=equation)
    panels = [framed(main), below]
    return styled(Chart(panels, "residuals", one_curve=len(traces) <= 1), style, ["points"] if traces else [])


def _with_short_names(equation: str, layout: Layout) -> str:
    """Names that would crowd out the numbers become x and y, which the axes spell out."""
    if not layout.one_x or max(map(len, layout.short_names)) <= _LONGEST_NAME:
        return equation
    letters = dict(zip(map(quote, layout.short_names), "xy", strict=False))
    return re.sub(rf"`(?:[^`]|``)+`|(?<![\w.]){NAME.pattern}", lambda name: letters.get(name[0], name[0]), equation)


def framed(panel: Panel) -> Panel:
    return panel._replace(y_range=y_range([panel], always=panel.log_y))


def _rows_label(solution: Solution, rows: Block, style: Style) -> str:
    sample = f"a sample of {rows.n:,} of {solution.n:,} rows" if rows.n < solution.n else ""
    if style.points == "mean":
        return "mean ± SE" + (sample and f" of {sample}")
    return sample or "measured"


def _without_rows(solution: Solution, equation: str, style: Style) -> Panel:
    layout, y_label = solution.layout, response_label(solution)
    if not layout.one_x:
        return Panel([], y_label=y_label, title="This fit was saved without its rows.")
    trace = Trace(solution, 0, solution.data.sample_and_extremes)
    marks = line_and_band(trace, grid_over(trace.x, style.x_scale == "log"))
    return Panel(marks, layout.label(layout.x[0]), y_label, equation=equation)


def _along_x(traces: list[Trace], style: Style) -> tuple[Panel, Panel]:
    solution, axis = traces[0].solution, traces[0].axis
    log_x, log_y = log_axes(traces, style)
    left_out = solution.data.summary.left_out
    x = np.concatenate([*(trace.x for trace in traces), [] if left_out is None else left_out.x[axis]])
    grid = grid_over(x[np.isfinite(x)], log_x)
    origin_is_near = abs(grid).min() < np.ptp(grid)
    if solution.model.through_origin and origin_is_near and not (log_x or log_y):
        grid = np.union1d(grid, 0.0)
    grid = through_peaks(solution, grid)
    main, below = [], []
    for i, trace in enumerate(traces):
        curve, *band = line_and_band(trace, grid)
        marks = [
            *measured(trace, style),
            *part_marks(solution, grid),
            curve,
            *(band if len(traces) <= len(SERIES) else []),
        ]
        name = trace.name if len(traces) <= _MOST_NAMED else ""
        misses = [Marks("points", trace.x, residuals(solution, trace.rows), rows=row_numbers(trace.rows.rows))]
        main += as_series(marks, i, name) if len(traces) > 1 else marks
        below += as_series(misses, i, "") if len(traces) > 1 else misses
    if left_out is not None:
        points, misses = _left_out(solution, left_out, left_out.x[axis])
        main.insert(1, points)
        below += misses
    x_label = solution.layout.label(solution.layout.x[axis])
    return (
        Panel(main, x_label, response_label(solution), log_x=log_x, log_y=log_y),
        Panel([*below, zero_line(grid)], x_label, residual_label(solution), log_x=log_x),
    )


def against_fitted(solution: Solution, rows: Block) -> tuple[Panel, Panel]:
    points = Marks("points", _fitted(solution, rows), rows.y, rows=row_numbers(rows.rows))
    main, below = [points], [points._replace(y=residuals(solution, rows))]
    if (left_out := solution.data.summary.left_out) is not None:
        points, misses = _left_out(solution, left_out, prediction.drawn(solution, left_out.x, left_out.n))
        main.append(points)
        below += misses
    grid = grid_over(np.concatenate([marks.x[np.isfinite(marks.x)] for marks in main]), False)
    main.append(Marks("line", grid, grid, label="perfect fit", colour=1))
    y_label = response_label(solution)
    x_label = f"fitted {y_label}"
    return Panel(main, x_label, y_label), Panel([*below, zero_line(grid)], x_label, residual_label(solution))


def _left_out(solution: Solution, rows: Block, x: Array) -> tuple[Marks, list[Marks]]:
    """The points, and their residuals unless those would need weights that only fitted rows have."""
    points = Marks("hollow", x, rows.y, rows=row_numbers(rows.rows))
    misses = rows.y - prediction.drawn(solution, rows.x, rows.n)
    if is_weighted(solution):
        if rows.w is None or not solution.noise.is_least_squares:
            return points._replace(label="left out"), []
        misses = rows.weigh(misses)
    return points._replace(label="left out"), [points._replace(y=misses)]


def zero_line(grid: Array) -> Marks:
    ends = np.unique(np.r_[grid[:2], grid[grid > 0][:1], grid[-1]])  # a logarithmic axis begins at the least above zero
    return Marks("dashed", ends, np.zeros(len(ends)), colour=GREY)


def _fitted(solution: Solution, rows: Block) -> Array:
    among = solution.data.sample_and_extremes
    if solution.model.traits.row_wise or rows.n == among.n:
        return prediction.drawn(solution, rows.x, rows.n)
    # A function that reads its rows as a whole can tell rows with one x apart only among all of them.
    return prediction.drawn(solution, among.x, among.n)[np.isin(among.rows, rows.rows)]


def is_weighted(solution: Solution) -> bool:
    noise = solution.noise
    return noise.counts or (noise.weights is not None and solution.data.sample.w is not None)


def residuals(solution: Solution, rows: Block) -> Array:
    """Weighted as the fit weighed them, so that those of a good fit scatter evenly."""
    noise = solution.noise
    if noise.moves_x:
        return noise.standardised(solution.estimates, rows)
    misses = rows.y - _fitted(solution, rows)
    return rows.weigh(misses) if is_weighted(solution) else misses


def residual_label(solution: Solution) -> str:
    return "weighted residual" if is_weighted(solution) else "residual"


def drawn(solution: Solution, most: int = DRAWN_POINTS) -> Block:
    """The rows to draw: thinned when they are many, with the farthest from the curve kept."""
    block = solution.data.sample_and_extremes
    if block.n <= most:
        return block
    farthest = np.argsort(np.abs(solution.estimates.residuals(block)))[-most // 100 :]
    return block.take(np.union1d(spread_over(block.n, most - len(farthest)), farthest))


def response_label(solution: Solution) -> str:
    layout = solution.layout
    if layout.responses:
        return listed(map(layout.label, layout.responses), quote=False)
    return (
        notation_for(layout).write(left_side(solution.problem)) if is_transformed(solution) else layout.label(layout.y)
    )


def is_transformed(solution: Solution) -> bool:
    """Whether what was fitted is not the response as it was measured."""
    return left_side(solution.problem).op != "data"
