"""The way from a problem whose model is a Python function to its solution."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from slopewise.data.progress import progress
from slopewise.errors import InputError
from slopewise.models.calls import observed
from slopewise.problem import Estimates, Problem
from slopewise.solve.functions.steps import LeastSquares
from slopewise.solve.functions.traits import (
    examined,
    frame_of,
    is_row_wise,
    of_one_group,
    with_checked_trace,
    with_frame,
)

Solver = Callable[[Problem, bool], Estimates]


def solve_function(problem: Problem, under_loss: Callable[[Problem, Solver], Estimates], formula: Solver) -> Estimates:
    """What the trial calls showed is tried again at the answer, and the fit is redone if it fails there."""
    if problem.model.opaque is None:
        estimates = under_loss(problem, formula)
        problem = with_checked_trace(problem, problem.data.sample, _params(problem, estimates))
        if problem.model.opaque is None:
            return estimates
    if problem.model.opaque.traits is None:
        problem = examined(problem, problem.data)
    problem = of_one_group(problem)
    estimates = _solve_opaque(problem, under_loss)
    if problem.model.traits.row_wise and not _still_row_wise(problem, estimates):
        return _solve_opaque(with_frame(problem, frame_of(problem.data, None)), under_loss)
    return estimates


def _solve_opaque(problem: Problem, under_loss: Callable[[Problem, Solver], Estimates]) -> Estimates:
    traits, solver = problem.model.traits, LeastSquares(problem)
    if problem.errors_in_x and not traits.row_wise:
        raise InputError(
            "sigma_x cannot be combined with a function whose value in one row depends on the others. "
            "Leave sigma_x out, or use a formula."
        )
    with ExitStack() as stack:
        if traits.slow:
            stack.enter_context(observed(stack.enter_context(progress(f"Fitting {problem.model.name}", None))))
        return solver.completed(under_loss(problem, solver))


@np.errstate(all="ignore")
def _still_row_wise(problem: Problem, estimates: Estimates) -> bool:
    opaque, params = problem.model.opaque, _params(problem, estimates)
    assert opaque is not None
    x, theta = np.array(problem.data.sample.x), np.array([params[name] for name in problem.model.params])
    return is_row_wise(opaque.function, x, theta, opaque.values(x, list(theta)))


def _params(problem: Problem, estimates: Estimates) -> dict[str, float]:
    return {**problem.fixed, **estimates.at_bound, **estimates.values}
