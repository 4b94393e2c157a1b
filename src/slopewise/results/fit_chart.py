"""What a fit shows: the points, the curve with its band, and the residuals."""

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, row_numbers, spread_over
from slopewise.inference import prediction
from slopewise.inference.equation import left_side, notation_for
from slopewise.report.document import Chart, Marks, Panel
from slopewise.report.style import Style
from slopewise.solution import Solution

DRAWN_POINTS = 5000
GREY = 6
_CURVE_POINTS = 400
_MOST_ERROR_BARS = 400
_LOG_AXIS = 300  # positive x that spans this ratio, and crowds at the low end, is drawn on a log axis
_LOW_END = 0.1  # of the largest x: it crowds if its median lies below this
_MOSTLY = 0.25  # of the grid, half of which may fall on the rows themselves
_LONGEST_TITLE = 70


def chart(solution: Solution, equation: str, style: Style) -> Chart:
    title = equation if len(equation) <= _LONGEST_TITLE else ""
    layout, y_label = solution.layout, response_label(solution)
    x_label = layout.label(layout.x[0]) if layout.one_x else f"fitted {y_label}"
    if not solution.data.has_values:
        if not layout.one_x:
            return Chart([Panel([], y_label=y_label, title="This fit was saved without its rows.")])
        grid = grid_over(solution.data.sample_and_extremes.x[0], False)
        return Chart([Panel(_curve_marks(solution, grid), x_label, y_label, title)])
    block = drawn(solution)
    label = f"a sample of {block.n:,} of {solution.n:,} rows" if block.n < solution.n else "measured"
    points, residuals = _points(solution, block, solution.data.sample_and_extremes)
    main, below = [points._replace(label=label)], [residuals]
    if (left_out := solution.data.summary.left_out) is not None:
        points, residuals = _points(solution, left_out, left_out)
        main.append(points._replace(kind="hollow", label="left out"))
        below.append(residuals._replace(kind="hollow"))
    if (
        solution.noise.dispersion_known
        and not solution.noise.counts
        and block.w is not None
        and block.n <= _MOST_ERROR_BARS
    ):
        main.append(Marks("bars", main[0].x, block.y - 1 / block.w, block.y + 1 / block.w))
    across = np.concatenate([marks.x[np.isfinite(marks.x)] for marks in below])
    log_x = layout.one_x and crowded(across)
    grid = grid_over(across, log_x)
    if layout.one_x:
        origin_is_near = abs(grid).min() < np.ptp(grid)
        if solution.model.through_origin and origin_is_near and not log_x:
            grid = np.union1d(grid, 0.0)
        main += _curve_marks(solution, grid)
    else:
        main.append(Marks("line", grid, grid, label="perfect fit", colour=1))
    panels = [
        Panel(main, x_label, y_label, title, log_x),
        Panel([*below, zero_line(grid)], x_label, "residual", log_x=log_x),
    ]
    return Chart(panels, "residuals")


def zero_line(grid: Array) -> Marks:
    return Marks("dashed", grid[[0, -1]], np.zeros(2), colour=GREY)


def _points(solution: Solution, rows: Block, among: Block) -> tuple[Marks, Marks]:
    """The rows, and their residuals."""
    if solution.model.traits.row_wise or rows.n == among.n:
        fitted = prediction.drawn(solution, rows.x, rows.n)
    else:  # a function that reads its rows as a whole can tell rows with one x apart only among all of them
        fitted = prediction.drawn(solution, among.x, among.n)[np.isin(among.rows, rows.rows)]
    points = Marks("points", rows.x[0] if solution.layout.one_x else fitted, rows.y, rows=row_numbers(rows.rows))
    return points, points._replace(y=rows.y - fitted)


def drawn(solution: Solution, most: int = DRAWN_POINTS) -> Block:
    """The rows to draw: thinned when they are many, with the farthest from the curve kept."""
    block = solution.data.sample_and_extremes
    if block.n <= most:
        return block
    farthest = np.argsort(np.abs(solution.estimates.residuals(block)))[-most // 100 :]
    return block.take(np.union1d(spread_over(block.n, most - len(farthest)), farthest))


def response_label(solution: Solution) -> str:
    layout = solution.layout
    return (
        notation_for(layout).write(left_side(solution.problem)) if is_transformed(solution) else layout.label(layout.y)
    )


def is_transformed(solution: Solution) -> bool:
    """Whether what was fitted is not the response as it was measured."""
    return left_side(solution.problem).op != "data"


def crowded(x: Array) -> bool:
    return bool(x.min() > 0 and x.max() > _LOG_AXIS * x.min() and np.median(x) < _LOW_END * x.max())


def grid_over(x: Array, log_x: bool) -> Array:
    """Even steps, and more where the data is dense, so that narrow features are drawn whole."""
    even = (np.geomspace if log_x else np.linspace)(x.min(), x.max(), _CURVE_POINTS)
    return np.union1d(even, np.quantile(x, np.linspace(0, 1, _CURVE_POINTS)))


@np.errstate(all="ignore")
def _curve_marks(solution: Solution, grid: Array) -> list[Marks]:
    shape, theta = solution.estimates.shape, solution.estimates.theta
    values = shape.values([grid], theta, len(grid))
    if not solution.model.traits.row_wise and np.isnan(values).mean() > _MOSTLY:  # no curve between the rows
        grid = solution.data.sample.x[0]
        values = shape.values([grid], theta, len(grid))
    errors = prediction.errors(solution, [grid], values)
    ends = prediction.confidence_band(solution, values, np.where(np.isfinite(errors), errors, np.nan), 0.95)
    order = np.argsort(grid, kind="stable")
    grid, values, low, high = (each[order] for each in (grid, values, *ends))
    line = Marks("line", grid, values, label="fit", colour=1)
    if np.isnan(low[1:] + low[:-1]).all():
        return [line]
    return [line, Marks("band", grid, low, high, "95% confidence band", 1)]
