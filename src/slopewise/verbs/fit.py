"""The main verb."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slopewise.columns import Array
from slopewise.data.rows import Rows
from slopewise.models.model import round_origin
from slopewise.problem import Problem
from slopewise.results.fit import Fit
from slopewise.results.joint_fit import fit_of
from slopewise.results.result import warn_of
from slopewise.solve.driver import solve
from slopewise.verbs.build import build_problem
from slopewise.verbs.spec import ModelLike, Spec


def fit(
    data: Any = None,
    model: ModelLike = "line",
    *,
    x: Any = None,
    y: Any = None,
    sigma: Any = None,
    sigma_x: Any = None,
    weights: Any = None,
    loss: str = "squares",
    noise: str = "normal",
    trials: Any = None,
    systematic: Any = None,
    covariance: Any = None,
    errors: str = "auto",
    ridge: float | str | None = None,
    lasso: float | str | None = None,
    start: Mapping[str, float] | Sequence[float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    exclude: Iterable[int] = (),
    x_range: tuple[Any, Any] | None = None,
    **reading: Any,
) -> Fit:
    """Fit a model by least squares, or by maximum likelihood.

    Args:
        data: A path or glob, a pandas, Polars, Arrow or Dask frame, or a dict of columns.
        model: A name such as `line`, `poly3` or `decay`, a formula such as `a*exp(-x/tau)`, or a function `f(x, a, b)`.
        x, y: A column's name or an array. `x` may be several names, a 2-D array or a tuple of arrays.
        sigma: The known standard uncertainty of y: a column, number, array or expression. Errors are not rescaled.
        sigma_x: The same for x. The fit is then by orthogonal distance.
        weights: Relative weights of the squared residuals. Errors are rescaled to the scatter.
        loss: `huber` discounts rows that lie far from the curve.
        noise: `poisson` for counts, `binomial` for y successes of so many `trials`, or `serial` for generalised least
            squares with a correlation that falls with distance in x.
        systematic: With `sigma`, and given like it: an error common to all rows.
        covariance: The rows' covariance matrix, or a file of it.
        errors: `auto` corrects the errors where the residuals decisively show uneven, serial or overdispersed scatter.
            `textbook` never does. The estimates are the same.
        ridge, lasso: For `linear` and polynomials: a penalty on the coefficients of standardised columns, as
            scikit-learn's alpha. `auto` chooses it by five-fold cross-validation. There are then no standard errors.
        start, fixed, bounds: By parameter name, for any subset. Whatever has no start is searched for. `start` may
            also be a list of one value for each parameter.
        exclude: Rows to leave out, as the notes number them.
        x_range: The window of x to keep.
        **reading: For a file: `sheet`, `cells`, `decimal`, `encoding`, `dates`, `missing`, `scheduler`.

    Raises:
        InputError: The file, a column, the formula or an option cannot be used.
        FitError: No converged answer was found.
    """
    result = fitted(build_problem(Spec.of("fit", locals())))
    warn_of(result.warnings)
    return result


def fitted(problem: Problem) -> Fit:
    problem = about_origin(problem)
    if len({part.kind for part in problem.model.peaks}) > 1:
        from slopewise.solve.peaks.starts import arranged

        problem = arranged(problem)
    return fit_of(solve(problem))


def _scanned(data: Rows) -> Array:
    data.scan()
    return data.sample_and_extremes.x[0]


def about_origin(problem: Problem, extremes: Callable[[Rows], Array] = _scanned) -> Problem:
    """Move an exponential's origin to the data, unless the caller has said something about its amplitude.

    `extremes` gives values of x that include the lowest and the highest.
    """
    if not problem.movable or problem.model.origin or not len(x := extremes(problem.data)):
        return problem
    return replace(problem, model=problem.model.about(round_origin(float(x.min()), float(x.max()))))
