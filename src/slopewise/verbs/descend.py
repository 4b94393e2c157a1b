"""Fit by going downhill, one recorded step at a time."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slopewise.errors import FitError, InputError
from slopewise.problem import Problem
from slopewise.results.descent import Descent, Interrupted
from slopewise.results.fit import Fit
from slopewise.results.result import warn_of
from slopewise.solvers.descent.driver import run
from slopewise.solvers.descent.quadratic import Quadratic
from slopewise.solvers.descent.rules import RULES, Rule
from slopewise.solvers.descent.squares import Curved, Squares, stable_rate
from slopewise.solvers.domain import check_rows
from slopewise.solvers.linear import solve_linear
from slopewise.solvers.solve import check_determined
from slopewise.table import listed
from slopewise.verbs.fit import about_origin, fitted
from slopewise.verbs.options import values_by_name
from slopewise.verbs.pose import ModelLike, pose

_SAME_MINIMUM = 1e-7  # two residual norms this close, relatively, belong to equally good fits


def descend(
    data: Any = None,
    model: ModelLike = "line",
    *,
    x: Any = None,
    y: Any = None,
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
        data, model, x, y: As for `fit`.
        method: `batch`, `sgd`, `momentum` or `adam`, which follow the gradient; or `step` or `adaptive`, which try one
            parameter at a time.
        rate: With one, the method runs exactly as in the textbook, in the data's own units. Without, the problem is
            scaled and the rate chosen. For `step` and `adaptive` it is the stride, and may be `{name: stride}`.
        start: By parameter name. The rest start at zero or, in a nonlinear model, at a rough guess.
        steps: The most steps to take. A step of `sgd` is one pass over the rows.
        batch_size: The rows in each update of `sgd`.
        seed: For the shuffle of `sgd` and the coin of `step` and `adaptive`.
        **reading: For a file, as for `fit`.

    Raises:
        InputError: The file, a column, the formula or an option cannot be used.
        KeyboardInterrupt: On Ctrl-C. Its `descent` holds the steps taken so far.
    """
    _check_options(method, steps, batch_size, seed)
    problem = about_origin(pose(data, model, x=x, y=y, start=start, verb="descend", **_reading_only(reading)))
    kind, names = RULES[method], problem.model.params
    if kind.noisy:
        refuse_cluster(problem.data.source.table)
    checked = _checked_rate(rate, kind, names)

    def new_rule() -> Rule:
        return kind(checked, len(names), np.random.default_rng(seed), int(batch_size))

    go = partial(_descent, problem, method, new_rule, steps)
    result = _of_linear(problem, go, scaled=rate is None) if problem.model.design else _of_curve(problem, go)
    if result.run.stop == "interrupted":
        raise Interrupted(result)
    warn_of(result.cautions)
    return result


def _descent(
    problem: Problem,
    method: str,
    new_rule: Callable[[], Rule],
    steps: int | None,
    landscape: Squares,
    start: Mapping[str, float],
    exact: Fit | None,
) -> Descent:
    first = np.array([start.get(name, 0.0) for name in problem.model.params])
    with np.errstate(all="ignore"):
        point = landscape.at(landscape.from_params(first))
    if not math.isfinite(point.cost):
        where = listed((f"{name} = {value:g}" for name, value in start.items()), quote=False)
        raise InputError(f"The cost has no finite value at the start, {where}. Give another start, or none.")
    rule, bowl = new_rule(), landscape.bowl(first)
    taken = run(landscape, rule, point, steps, stable_rate(bowl))
    return Descent(problem, method, rule.given, landscape, first, taken, bowl, exact)


def _of_linear(problem: Problem, go: Callable[..., Descent], scaled: bool) -> Descent:
    assert problem.model.design
    best, exact = solve_linear(problem.model.design, problem.data), None
    with suppress(InputError):
        check_determined(problem, best)
        exact = Fit.of(problem, best)
    return go(Quadratic(best, shifted=scaled), problem.start, exact)


def _of_curve(problem: Problem, go: Callable[..., Descent]) -> Descent:
    from slopewise.solvers.nonlinear import rough_guess

    def towards(exact: Fit | None) -> Descent:
        return go(Curved(problem.model.curve, problem.data, exact.solution if exact else None), start, exact)

    check_rows([problem.model.expr], problem.data, limits=True)
    start = problem.start if len(problem.start) == len(problem.model.params) else rough_guess(problem)
    if not all(map(math.isfinite, start.values())):  # a single x suggests no scale
        start = {name: problem.start.get(name, 1.0) for name in start}
    exact = _fit_from(problem, {}) or _fit_from(problem, start)
    result = towards(exact)
    if exact is None or result.run.stop in ("diverged", "interrupted") or not result.steps or result.on_exact:
        return result
    # The descent may be in another valley than the search found: a worse one, an equal twin, or a better one.
    near = _fit_from(problem, result.params)
    if near is None:
        return result
    behind = near.solution.norm - exact.solution.norm
    if abs(behind) <= _SAME_MINIMUM * exact.solution.norm + 100 * result.landscape.rounding * math.sqrt(exact.n):
        return replace(result, exact=near) if result.status == "converged" else result
    return towards(near) if behind < 0 else replace(result, valley=near)


def _fit_from(problem: Problem, start: Mapping[str, float]) -> Fit | None:
    try:
        return fitted(replace(problem, start=start))
    except (FitError, InputError):
        return None


def refuse_cluster(table: Any) -> None:
    if table is not None and table.streams_as == "on a cluster":
        raise InputError(
            "method='sgd' cannot run on a cluster: it takes the rows one after another. "
            "Choose 'batch', 'momentum' or 'adam', or give a path with no scheduler."
        )


def _reading_only(reading: dict[str, Any]) -> dict[str, Any]:
    """`pose` would take the options of `fit`, and the cost here is plain least squares."""
    if given := [k for k in ("sigma", "sigma_x", "weights", "loss", "fixed", "bounds") if k in reading]:
        raise InputError(f"descend has no option {listed(given)}: its cost is plain least squares. Use fit.")
    return reading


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
    if batch_size != 1 and not RULES[method].noisy:
        raise InputError(f"batch_size is for method='sgd'; {method!r} uses every row in each step. Leave it out.")


def _checked_rate(rate: Any, kind: type[Rule], names: Sequence[str]) -> Any:
    """None, a number, or one stride for each parameter."""
    if rate is None:
        return None
    if not isinstance(rate, Mapping):
        if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 < float(rate) < math.inf:
            raise InputError(f"rate is {rate!r}. Give a finite number above zero, or none to have one chosen.")
        return float(rate)
    if not kind.probes:
        raise InputError("Only 'step' and 'adaptive' take a rate for each parameter. Give one number.")
    strides = values_by_name("rate", rate, names)
    if lacking := [name for name in names if not strides.get(name, 0) > 0]:
        raise InputError(f"rate gives {listed(lacking)} no stride above zero. Give one to every parameter.")
    return np.array([strides[name] for name in names])
