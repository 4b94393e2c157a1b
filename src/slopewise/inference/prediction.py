"""A fitted curve at new x: its values, their standard errors, and where it has none."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.algebra.factor import by_svd, lengths, moved_by, r_factor
from slopewise.columns import Array, Columns, matrix_names
from slopewise.data.block import spread_over
from slopewise.errors import InputError
from slopewise.estimates import ChangePoint, Estimates
from slopewise.formatting import general
from slopewise.inference.distributions import quantile
from slopewise.models import expression as e
from slopewise.models.design import Basis
from slopewise.noise.reading import NewReading, Predicted
from slopewise.solution import Solution, witnessed

_RANK_TOLERANCE = 1e-11  # of the Jacobian with columns of unit length: well above its rounding
_COMPANIONS = 64
_SAME_VALUE = 1e-9
_SAME_X = 1e-12  # of the span
_FAR = np.geomspace(1, 1e4, 9)  # in spans
_UNSEEN = 1e-12  # a parameter with so small a share outside the null space moves no fitted row at all


def inputs(solution: Solution, new: Any) -> tuple[Columns, int, bool]:
    """As `Layout.inputs`. Several x may also come as one array each, if the fit's did."""
    function, count = solution.model.function, len(solution.layout.x)
    several = isinstance(new, list | tuple | np.ndarray) and getattr(new, "ndim", 2) == 2 and len(new) == count
    if function and function.by_columns and several and any(np.ndim(column) == 1 for column in new):
        length = max(np.size(column) for column in new)
        columns = [column if np.ndim(column) else [column] * length for column in new]
        new = dict(zip(matrix_names(count), columns, strict=True))
    return solution.layout.inputs(new)


def values(solution: Solution, x: Columns, n: int) -> Array:
    """A function that reads its rows as a whole is refused wherever it cannot be asked."""
    refuse_if_rewritten(solution)
    found = solution.estimates.shape.values(x, solution.estimates.theta, n)
    if not solution.model.traits.row_wise and (lacking := np.isnan(found) & np.isfinite(x).all(axis=0)).any():
        where = ", ".join(general(column[lacking.argmax()], 6) for column in x)
        raise InputError(
            f"The model function reads its rows as a whole, and has no value at {where}: it fails, or the fitted "
            "values change, when that x is put among them. Ask at the x of the data; or write the function so that "
            "one row's value needs no other, with constants for x[0], x.mean() and the like."
        )
    return np.clip(found, *solution.noise.mean_range) if solution.noise.counts else found


def refuse_if_rewritten(solution: Solution) -> None:
    now = witnessed(solution.problem, solution.estimates)
    if (
        now is not None
        and solution.witness is not None
        and not np.allclose(now, solution.witness, _SAME_VALUE, 0, True)
    ):
        raise InputError(
            "The model function no longer gives the values that were fitted: a variable that it reads has changed, as "
            "in a loop. Fit again, binding such values with functools.partial."
        )


def drawn(solution: Solution, x: Columns, n: int) -> Array:
    """Where a function has values only at its rows, straight lines join them."""
    refuse_if_rewritten(solution)
    estimates, rows = solution.estimates, solution.data.sample
    found = estimates.shape.values(x, estimates.theta, n)
    if solution.model.traits.row_wise or len(x) > 1 or not np.isnan(found).any():
        return found
    order = np.argsort(rows.x[0], kind="stable")
    fitted = estimates.shape.values(rows.x, estimates.theta, rows.n)[order]
    return np.where(np.isnan(found), np.interp(x[0], rows.x[0][order], fitted, left=np.nan, right=np.nan), found)


def errors(solution: Solution, x: Columns, fitted: Array) -> Array:
    """Infinite wherever the data do not determine the curve."""
    estimates, n = solution.estimates, len(fitted)
    shape = estimates.shape
    if isinstance(shape, Basis) and shape.design.category and not estimates.undetermined:
        return np.concatenate([[], *map(lengths, shape.runs_along(x, solution.cov_factor, n))])
    jacobian = _jacobian(solution, x, n)
    found = lengths(jacobian @ solution.cov_factor)
    for name, step in estimates.steps.items():  # within a break's interval, the curve may be on either side of it
        if step.is_corner:
            found = np.maximum(found, _beside_corner(solution, name, jacobian, _reach(solution, step, x, fitted)))
    for name in estimates.jumps:
        found = found + _reach(solution, estimates.steps[name], x, fitted).max(axis=0)
    if (null := shape_null(solution)) is None:
        return found
    moved = _moved(estimates, null, jacobian)
    if (known := _only_known_at(solution, null)) is not None:
        moved |= np.abs(x[0][:, None] - known).min(axis=1) > _SAME_X * np.ptp(known)
    return np.where(moved, math.inf, found)


def _beside_corner(solution: Solution, name: str, jacobian: Array, reach: Array) -> Array:
    """The error with the corner held, and its reach in place of the share that the covariance gives it."""
    factor = solution.cov_factor
    own = factor[solution.estimates.shape.names.index(name)]
    direction = own / (lengths(own) or 1.0)
    held = factor - np.outer(factor @ direction, direction)
    return np.hypot(lengths(jacobian @ held), reach.max(axis=0))


def _reach(solution: Solution, step: ChangePoint, x: Columns, fitted: Array) -> Array:
    """How far the curve moves down, and up, as a break goes to the ends of its interval: as standard errors."""
    free = solution.problem.free
    ends = np.array([[curve[name] for name in free.params] for curve in step.curves])
    moves = np.nan_to_num(free.curve.values(x, ends, len(fitted)) - fitted)
    return np.maximum([-moves.min(axis=0), moves.max(axis=0)], 0) / quantile(0.95, solution.error_dof)


def with_errors(solution: Solution, x: Columns, n: int, reading: NewReading | None = None) -> tuple[Array, Array]:
    """Fitted values, and the standard error of each or of a new reading there."""
    fitted = values(solution, x, n)
    found = errors(solution, x, fitted)
    if reading is None:
        return fitted, found
    return fitted, np.hypot(_of_curve(solution, found), scatter_of(solution, reading, x, fitted))


def _of_curve(solution: Solution, errors: Array) -> Array:
    """What the curve adds to a new reading's scatter. The cross-validated scatter of a penalised fit includes it."""
    return np.zeros(len(errors)) if solution.estimates.shrinkage else errors


def scatter_of(solution: Solution, reading: NewReading, x: Columns, fitted: Array) -> Array:
    return solution.noise.new_reading(reading, _predicted(solution, x, fitted), solution.error_scale)


def _predicted(solution: Solution, x: Columns, fitted: Array) -> Predicted:
    variance = solution.correction and solution.correction.variance
    return Predicted(x, fitted, solution.estimates, solution.data, solution.model.left, variance)


@np.errstate(all="ignore")
def band(solution: Solution, x: Columns, n: int, level: float, reading: NewReading | None) -> tuple[Array, Array]:
    fitted, found = with_errors(solution, x, n)
    if reading is None:
        return band_at(solution, x, fitted, found, level)
    if reading.sigma is not None:
        solution.refuse_if_penalised("A band for a stated sigma", "Leave sigma out.")
    q, found = quantile(level, solution.error_dof), _of_curve(solution, found)
    return solution.noise.reading_band(reading, _predicted(solution, x, fitted), solution.error_scale, found, q)


def band_at(solution: Solution, x: Columns, fitted: Array, errors: Array, level: float) -> tuple[Array, Array]:
    """The confidence band. Beside a jump it widens only towards the other side."""
    estimates = solution.estimates
    if not estimates.jumps:
        return confidence_band(solution, fitted, errors, level)
    reaches = np.array([_reach(solution, estimates.steps[name], x, fitted) for name in estimates.jumps])
    low, high = confidence_band(solution, fitted, errors - reaches.max(axis=1).sum(axis=0), level)
    down, up = half_width(level, solution.error_dof, reaches.sum(axis=0))
    low, high = low - down, high + up
    for curve in (curve for name in estimates.jumps for curve in estimates.steps[name].curves):
        below, above = _band_of(solution, curve, x, len(fitted), level)
        low, high = np.where(below < low, below, low), np.where(above > high, above, high)
    return np.clip(low, *solution.noise.mean_range), np.clip(high, *solution.noise.mean_range)


def _band_of(solution: Solution, values: Mapping[str, float], x: Columns, n: int, level: float) -> tuple[Array, Array]:
    """Of the curve with a jump elsewhere, whose other side may be less certain. A function has no slope at a jump."""
    if not solution.model.has_formula:
        return np.full(n, np.nan), np.full(n, np.nan)
    free = solution.problem.free
    theta = np.array([values[name] for name in free.params])
    slopes = dict(zip(free.params, free.curve.gradient(x, theta, n), strict=True))
    jacobian = np.array([slopes.get(name, np.zeros(n)) for name in solution.estimates.values]).T
    return confidence_band(
        solution, free.curve.values(x, theta, n), lengths(jacobian @ solution.param_cov_factor), level
    )


@np.errstate(all="ignore")
def confidence_band(solution: Solution, fitted: Array, errors: Array, level: float) -> tuple[Array, Array]:
    """Symmetric. For counts it is so on the scale of their link, unless the curve is a sum, which may reach zero."""
    half, noise, free = half_width(level, solution.error_dof, errors), solution.noise, solution.problem.free
    low, high = fitted - half, fitted + half
    if not noise.counts:
        return low, high
    if not free.design and sum(term != e.ZERO for _, term in e.summands(free.expr)) == 1:
        below, above = noise.link_band(fitted, half)
        low, high = np.where(np.isnan(below), low, below), np.where(np.isnan(above), high, above)
    return np.clip(low, *noise.mean_range), np.clip(high, *noise.mean_range)


def _jacobian(solution: Solution, x: Columns, n: int) -> Array:
    """A row for each x. A difference step is sized by its effect, so a few fitted rows go along to show that."""
    estimates, model = solution.estimates, solution.model
    if model.has_formula or not model.traits.row_wise:
        return estimates.shape.gradient(x, estimates.theta, n).T
    rows = solution.data.sample.take(spread_over(solution.data.sample.n, _COMPANIONS))
    return estimates.shape.gradient(np.hstack([x, rows.x]), estimates.theta, n + rows.n).T[:n]


def _moved(estimates: Estimates, null: Array, jacobian: Array) -> Array:
    """Which values change along the null space. `jacobian` has a row for each."""
    # The null vector of a parameter that no row sees has no scale, so any part along it counts.
    unseen = lengths(estimates.cov_factor) < _UNSEEN * lengths(null)
    return moved_by(jacobian @ null, lengths(jacobian @ estimates.cov_factor)) | (np.abs(jacobian[:, unseen]) > 0).any(
        axis=1
    )


def _only_known_at(solution: Solution, null: Array) -> Array | None:
    """The distinct x, if a nonlinear curve has more freedom than they can fix.

    Its tangents may hide that nearby: a very wide peak through three points stays a parabola as it moves along the
    null space, though a narrow one fits as well. Far away they show it, which they never do for a mere redundancy.
    """
    estimates, rows = solution.estimates, solution.data.sample_and_extremes
    if solution.problem.free.design or len(rows.x) != 1 or not solution.data.has_values or solution.model.traits.slow:
        return None
    if len(known := np.unique(rows.x[0])) > estimates.rank:
        return None
    far = known[-1] + np.ptp(known) * _FAR
    return (
        known if _moved(estimates, null, estimates.shape.gradient([far], estimates.theta, len(far)).T).any() else None
    )


def half_width(level: float, dof: float, errors: Array) -> Array:
    """Unbounded stays unbounded, even where no degree of freedom is left for the quantile."""
    return np.where(errors == math.inf, math.inf, quantile(level, dof) * errors)


def shape_null(solution: Solution) -> Array | None:
    """Columns: the directions of the shape's working parameters along which no fitted row moves."""
    estimates = solution.estimates
    if estimates.shape_null is not None or not estimates.undetermined:
        return estimates.shape_null
    names = estimates.shape.names
    if estimates.null is not None and names == tuple(estimates.values):
        return estimates.null
    # The solver kept none, as for one curve of a shared fit.
    rows = solution.data.sample_and_extremes
    open_ = np.array([name in estimates.undetermined or name not in estimates.values for name in names], dtype=bool)
    jacobian = rows.weigh(estimates.shape.gradient(rows.x, estimates.theta, rows.n))[open_]
    if not open_.any() or (found := by_svd(r_factor([jacobian]), _RANK_TOLERANCE).null) is None:
        return None
    null = np.zeros((len(names), found.shape[1]))
    null[open_] = found
    return null
