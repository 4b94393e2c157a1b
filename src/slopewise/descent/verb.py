"""Fit by going downhill, one recorded step at a time."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import listed
from slopewise.data.rows import Rows
from slopewise.descent.driver import run
from slopewise.descent.quadratic import Quadratic
from slopewise.descent.result import Descent, Interrupted
from slopewise.descent.rules import RULES, Rule
from slopewise.descent.squares import Nonlinear, Squares, stable_rate, stable_rate_by_rows
from slopewise.errors import FitError, InputError
from slopewise.problem import Problem
from slopewise.results.fit import Fit
from slopewise.results.result import warn_of
from slopewise.solution import Solution
from slopewise.solve.domain import check_rows
from slopewise.solve.driver import check_determined, solve
from slopewise.solve.linear.solver import solve_linear
from slopewise.verbs.build import build_problem
from slopewise.verbs.fit import about_origin
from slopewise.verbs.options import values_by_name
from slopewise.verbs.spec import OPTIONS, ModelLike, Spec

_SAME_MINIMUM = 1e-7  # two residual norms this close, relatively, belong to equally good fits
_SAME_ROUNDING = 100  # times the rounding of a residual norm: likewise, for exact data
_FITS_THE_DATA = 0.5  # of the variance: a start that leaves less unexplained is no accident
_WHY_NOT = {
    "sigma_x": "with errors in x, each row's weight would change at every step",
    "loss": "the Huber loss takes its scale afresh from the fit, so the cost itself would change at every step",
    **dict.fromkeys(("noise", "trials", "systematic", "covariance"), "its cost is a plain sum of squares"),
    "bounds": "its methods step freely, as in the textbook",
}


class _Settings(NamedTuple):
    method: str
    rate: Any
    steps: int | None
    batch_size: int
    seed: int


def descend(
    data: Any = None,
    model: ModelLike = "line",
    *,
    x: Any = None,
    y: Any = None,
    sigma: Any = None,
    weights: Any = None,
    errors: str = "auto",
    fixed: Mapping[str, float] | None = None,
    exclude: Iterable[int] = (),
    x_range: tuple[Any, Any] | None = None,
    method: str = "batch",
    rate: float | Mapping[str, float] | None = None,
    start: Mapping[str, float] | None = None,
    steps: int | None = None,
    batch_size: int = 1,
    seed: int = 0,
    **reading: Any,
) -> Descent:
    """Lower the cost J = sum((y - prediction)^2) / 2n step by step, and keep the whole path.

    `fit` gives the same answer faster and with uncertainties. Use this to see how descent gets there.

    Args:
        data, model, x, y, errors, fixed, exclude, x_range: As for `fit`.
        sigma, weights: As for `fit`: each squared error is multiplied by its weight, or by 1/sigma^2. They may not
            follow the fitted value.
        method: `batch`, `sgd`, `momentum` or `adam`, which follow the gradient; or `step` or `adaptive`, which try one
            parameter at a time.
        rate: With one, the method runs exactly as in the textbook, in the data's own units. Without, the problem is
            scaled and the rate chosen. For `step` and `adaptive` it is the stride, and may be `{name: stride}`.
        start: By parameter name. The rest start at zero or, in a nonlinear model, at a rough guess. The
            amplitude of an exponential far from zero is that at its origin.
        steps: The most steps to take. A step of `sgd` is one pass over the rows.
        batch_size: The rows in each update of `sgd`.
        seed: For the shuffle of `sgd` and the coin of `step` and `adaptive`.
        **reading: For a file, as for `fit`.

    Raises:
        InputError: The file, a column, the formula or an option cannot be used.
        KeyboardInterrupt: On Ctrl-C. Its `descent` holds the steps taken so far.
    """
    spec = Spec.of("descend", locals() | {"reading": _reading_only(reading)})
    _check_options(method, steps, batch_size, seed)
    problem = build_problem(spec)
    problem.refuse_jumps("descend")
    if problem.noise.mean_dependent:
        raise InputError(
            f"descend cannot take {problem.noise.option} as an expression of the fitted value: the cost itself would "
            "change at every step. Give a column or an expression of x, or use fit."
        )
    problem = _about_origin(problem)
    if RULES[method].stochastic:
        refuse_cluster(problem.data)
    settings = _Settings(method, _checked_rate(rate, RULES[method], problem.free.params), steps, int(batch_size), seed)
    result = _of_linear(problem, settings) if problem.free.design else _of_nonlinear(problem, settings)
    if result.run.stop == "interrupted":
        raise Interrupted(result)
    warn_of(result.warnings)
    return result


def _about_origin(problem: Problem) -> Problem:
    """Write an exponential about an origin near the data, start and all: from zero, its amplitude is out of reach.

    A start that fits the data only when it is read at zero, as `fit` reads it, was meant so.
    """
    moved = replace(about_origin(replace(problem, start={})), start=problem.start)
    if problem.movable or not moved.model.origin:
        return moved
    at_zero = _misfit_of_start(problem)
    return problem if at_zero < min(_FITS_THE_DATA, _misfit_of_start(moved)) else moved


@np.errstate(all="ignore")
def _misfit_of_start(problem: Problem) -> float:
    """The start's residual sum of squares, as a share of the response's own about its mean."""
    try:
        start = _start_of(problem)
    except (FitError, InputError):
        return math.inf
    rows, model = problem.data.sample, problem.free
    values = model.curve.values(rows.x, np.array([start[name] for name in model.params]), rows.n)
    share = np.square(rows.y - values).mean() / rows.y.var()
    return float(share) if np.isfinite(share) else math.inf


def _start_of(problem: Problem) -> Mapping[str, float]:
    """The given starts, with zero for the rest of a linear model and a rough guess for those of any other."""
    names = problem.free.params
    if problem.model.curve.is_integrated:
        raise InputError("descend cannot be combined with differential equations. Use fit.")
    if problem.free.design or len(problem.start) == len(names):
        return {name: problem.start.get(name, 0.0) for name in names}
    from slopewise.solve.nonlinear.solver import rough_guess

    guess = rough_guess(problem)
    if all(map(math.isfinite, guess.values())):
        return guess
    return {name: problem.start.get(name, 1.0) for name in names}  # a single x suggests no scale


def _descent(
    problem: Problem, settings: _Settings, objective: Squares, start: Mapping[str, float], exact: Fit | None
) -> Descent:
    first = np.array([start[name] for name in problem.free.params])
    with np.errstate(all="ignore"):
        point = objective.at(objective.from_params(first))
    if not math.isfinite(point.cost):
        where = listed((f"{name} = {value:g}" for name, value in start.items()), quote=False)
        raise InputError(f"The cost has no finite value at the start, {where}. Give another start, or none.")
    rule = RULES[settings.method](settings.rate, len(first), np.random.default_rng(settings.seed), settings.batch_size)
    factor = objective.hessian_factor(first)
    limit = stable_rate(factor) * (rule.stability or math.nan)
    if rule.stochastic:
        near = np.array([exact.params[name] for name in problem.free.params]) if exact else first
        limit = stable_rate_by_rows(limit, problem.free.curve, near, problem.data, rule.batch_size)
    taken = run(objective, rule, point, settings.steps, limit)
    end = Solution.of(problem, objective.estimates(taken.thetas[-1]))
    return Descent(problem, settings.method, rule.given, objective, first, taken, end, factor, limit, exact)


def _of_linear(problem: Problem, settings: _Settings) -> Descent:
    design = problem.free.design
    assert design
    best, exact = solve_linear(design, problem.data), None
    with suppress(InputError):
        check_determined(problem, best)
        exact = Fit(Solution.of(problem, best))
    objective = Quadratic(problem.data, best, settings.rate is None, problem.noise.dispersion_known)
    return _descent(problem, settings, objective, _start_of(problem), exact)


def _of_nonlinear(problem: Problem, settings: _Settings) -> Descent:
    def towards(exact: Fit | None) -> Descent:
        best = exact.solution.estimates if exact else None
        objective = Nonlinear(problem.free.curve, problem.data, best, problem.noise.dispersion_known)
        return _descent(problem, settings, objective, start, exact)

    check_rows([problem.free.expr], problem.data, limits=True)
    start = _start_of(problem)
    exact = _fit_from(problem, {}) or _fit_from(problem, start)
    result = towards(exact)
    if exact is None or result.run.stop in ("diverged", "interrupted") or not result.steps or result.on_exact:
        return result
    # The descent may be bound for another minimum than the search found: a worse one, an equal twin, or a better one.
    near = _fit_from(problem, {name: result.params[name] for name in problem.free.params})
    if near is None:
        return result
    least = exact.solution.estimates.residual_norm
    excess = near.solution.estimates.residual_norm - least
    if abs(excess) <= _SAME_MINIMUM * least + _SAME_ROUNDING * result.objective.rounding * math.sqrt(exact.n):
        return replace(result, exact=near) if result.status == "converged" else result
    return towards(near) if excess < 0 else replace(result, local_minimum=near)


def _fit_from(problem: Problem, start: Mapping[str, float]) -> Fit | None:
    """The exact fit about the descent's own origin."""
    try:
        return Fit(solve(replace(problem, start=start)))
    except (FitError, InputError):
        return None


def refuse_cluster(data: Rows) -> None:
    data.require_one_process(
        "method='sgd'",
        "it takes the rows one after another. Choose 'batch', 'momentum' or 'adam', or give a path with no scheduler.",
    )


def _reading_only(reading: dict[str, Any]) -> dict[str, Any]:
    """An option of `fit` that `descend` does not name arrives among these. It is refused, unless at its default."""
    for option in OPTIONS:
        value, default = reading.get(option), Spec._field_defaults[option]
        if value is not None and not (isinstance(value, str) and value == default):
            reason = _WHY_NOT.get(option, "it lowers one fixed sum of squares")
            raise InputError(f"descend cannot take {option}: {reason}. Leave it out, or use fit.")
    return {option: value for option, value in reading.items() if option not in OPTIONS}


def _check_options(method: Any, steps: Any, batch_size: Any, seed: Any) -> None:
    if not isinstance(method, str) or method not in RULES:
        raise InputError(f"There is no method {method!r}. Choose from {listed(RULES)}.")
    for option, value, least in (
        ("steps", 0 if steps is None else steps, 0),
        ("batch_size", batch_size, 1),
        ("seed", seed, 0),
    ):
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
            raise InputError(f"{option} is {value!r}. Give a whole number, {least} or more.")
    if batch_size != 1 and not RULES[method].stochastic:
        raise InputError(f"batch_size is for method='sgd'; {method!r} uses every row in each step. Leave it out.")


def _checked_rate(rate: Any, kind: type[Rule], names: Sequence[str]) -> Any:
    """None, a number, or one stride for each parameter."""
    if rate is None:
        return None
    if not isinstance(rate, Mapping):
        if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 < float(rate) < math.inf:
            raise InputError(f"rate is {rate!r}. Give a finite number above zero, or none to have one chosen.")
        return float(rate)
    if not kind.derivative_free:
        raise InputError("Only 'step' and 'adaptive' take a rate for each parameter. Give one number.")
    strides = values_by_name("rate", rate, names)
    if lacking := [name for name in names if not strides.get(name, 0) > 0]:
        raise InputError(f"rate gives {listed(lacking)} no stride above zero. Give one to every parameter.")
    return np.array([strides[name] for name in names])
