"""What a fit shows: the points, the curve with its band, and the residuals."""

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, row_numbers, spread_over
from slopewise.inference import prediction
from slopewise.inference.distributions import quantile
from slopewise.inference.equation import notation_for
from slopewise.report.document import Chart, Marks, Panel
from slopewise.solution import Solution

DRAWN_POINTS = 5000
GREY = 6
_CURVE_POINTS = 400
_LOG_AXIS = 300  # positive x that spans this ratio, and crowds at the low end, is drawn on a log axis
_MOSTLY = 0.25  # of the grid, half of which may fall on the rows themselves
_LONGEST_TITLE = 70


def chart(solution: Solution, equation: str) -> Chart:
    title = equation if len(equation) <= _LONGEST_TITLE else ""
    if not solution.data.has_values:
        return _curve_alone(solution, title)
    block, left_out = drawn(solution), solution.data.summary.left_out
    one_x = solution.layout.one_x
    y_label = response_label(solution)
    x_label = solution.layout.label(solution.layout.x[0]) if one_x else f"fitted {y_label}"
    main: list[Marks] = []
    below: list[Marks] = []
    for rows, kind, label in ((block, "points", "measured"), (left_out, "hollow", "left out")):
        if rows is not None:
            fitted = _fitted(solution, rows, solution.data.sample_and_extremes if rows is block else rows)
            label = f"a sample of {rows.n:,} of {solution.n:,} rows" if rows is block and rows.n < solution.n else label
            points = Marks(kind, rows.x[0] if one_x else fitted, rows.y, None, label, 0, row_numbers(rows.rows))  # type: ignore[arg-type]
            main.append(points)
            below.append(points._replace(y=rows.y - fitted, label=""))
    if solution.noise.dispersion_known and block.w is not None and block.n <= _CURVE_POINTS:
        main.append(Marks("bars", main[0].x, block.y - 1 / block.w, block.y + 1 / block.w))
    across = np.concatenate([marks.x[np.isfinite(marks.x)] for marks in below])
    log_x = one_x and crowded(across)
    grid = grid_over(across, log_x)
    if one_x:
        origin_is_near = abs(grid).min() < np.ptp(grid)
        if solution.model.through_origin and origin_is_near and not log_x:
            grid = np.union1d(grid, 0.0)
        main += curve_marks(solution, grid)
    else:
        main.append(Marks("line", grid, grid, label="perfect fit", colour=1))
    below.append(Marks("dashed", grid[[0, -1]], np.zeros(2), colour=GREY))
    return Chart(
        [Panel(main, x_label, y_label, title, log_x), Panel(below, x_label, "residual", log_x=log_x)], "residuals"
    )


def _fitted(solution: Solution, rows: Block, among: Block) -> Array:
    """A function that reads its rows as a whole can tell rows with one x apart only among all of them."""
    if solution.model.traits.row_wise or rows.n == among.n:
        return prediction.drawn(solution, rows.x, rows.n)
    return prediction.drawn(solution, among.x, among.n)[np.isin(among.rows, rows.rows)]


def _curve_alone(solution: Solution, title: str) -> Chart:
    """For a fit that was saved without its rows."""
    layout = solution.layout
    if not solution.layout.one_x:
        return Chart([Panel([], y_label=response_label(solution), title="This fit was saved without its rows.")])
    marks = curve_marks(solution, grid_over(solution.data.sample_and_extremes.x[0], False))
    return Chart([Panel(marks, layout.label(layout.x[0]), response_label(solution), title)])


def drawn(solution: Solution, most: int = DRAWN_POINTS) -> Block:
    """The rows to draw: thinned when they are many, with the farthest from the curve kept."""
    block = solution.data.sample_and_extremes
    if block.n <= most:
        return block
    farthest = np.argsort(np.abs(solution.estimates.residuals(block)))[-most // 100 :]
    return block.take(np.union1d(spread_over(block.n, most - len(farthest)), farthest))


def response_label(solution: Solution) -> str:
    left = solution.model.left
    return notation_for(solution.layout).write(left) if left else solution.layout.label(solution.layout.y)


def crowded(x: Array) -> bool:
    return bool(x.min() > 0 and x.max() > _LOG_AXIS * x.min() and np.median(x) < 0.1 * x.max())


def grid_over(x: Array, log_x: bool) -> Array:
    """Even steps, and more where the data is dense, so that narrow features are drawn whole."""
    even = (np.geomspace if log_x else np.linspace)(x.min(), x.max(), _CURVE_POINTS)
    return np.union1d(even, np.quantile(x, np.linspace(0, 1, _CURVE_POINTS)))


@np.errstate(all="ignore")
def curve_marks(solution: Solution, grid: Array) -> list[Marks]:
    shape, theta = solution.estimates.shape, solution.estimates.theta
    values = shape.values([grid], theta, len(grid))
    if not solution.model.traits.row_wise and np.isnan(values).mean() > _MOSTLY:  # no curve between the rows
        grid = solution.data.sample.x[0]
        values = shape.values([grid], theta, len(grid))
    reach = quantile(0.95, solution.error_dof) * prediction.errors(solution, [grid], values)
    order = np.argsort(grid, kind="stable")
    grid, values, reach = grid[order], values[order], np.where(np.isfinite(reach), reach, np.nan)[order]
    line = Marks("line", grid, values, label="fit", colour=1)
    if np.isnan(reach[1:] + reach[:-1]).all():
        return [line]
    return [line, Marks("band", grid, values - reach, values + reach, "95% confidence band", 1)]
