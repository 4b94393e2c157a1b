"""The way from a problem whose model is a Python function to its solution."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from slopewise.data.progress import progress
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models.calls import observed
from slopewise.problem import Problem
from slopewise.solve.functions.steps import StepAwareSolver
from slopewise.solve.functions.traits import (
    examined,
    frame_of,
    is_row_wise,
    of_one_group,
    with_checked_trace,
    with_frame,
)
from slopewise.solve.irls import LeastSquares

Solved = tuple[Problem, Estimates]
UnderNoise = Callable[[Problem, LeastSquares], Solved]


def solve_function(problem: Problem, under_noise: UnderNoise, formula: LeastSquares) -> Solved:
    """What the trial calls showed is tried again at the answer, and the fit is redone if it fails there."""
    if problem.model.opaque is None:
        solved = under_noise(problem, formula)
        problem = with_checked_trace(problem, problem.data.sample, _params(problem, solved[1]))
        if problem.model.opaque is None:
            return solved
    if problem.model.opaque.traits is None:
        problem = examined(problem, problem.data)
    problem = of_one_group(problem)
    solved = _solve_opaque(problem, under_noise)
    if problem.model.traits.row_wise and not _still_row_wise(problem, solved[1]):
        return _solve_opaque(with_frame(problem, frame_of(problem.data, None)), under_noise)
    return solved


def _solve_opaque(problem: Problem, under_noise: UnderNoise) -> Solved:
    traits, solver, option = problem.model.traits, StepAwareSolver(problem), problem.noise.option
    if problem.noise.adjust and not traits.row_wise:
        raise InputError(
            f"{option} cannot be combined with a function whose value in one row depends on the others. "
            f"Leave {option} out, or use a formula."
        )
    with ExitStack() as stack:
        if traits.slow:
            stack.enter_context(observed(stack.enter_context(progress(f"Fitting {problem.model.name}", None))))
        return solver.completed(*under_noise(problem, solver))


@np.errstate(all="ignore")
def _still_row_wise(problem: Problem, estimates: Estimates) -> bool:
    opaque, params = problem.model.opaque, _params(problem, estimates)
    assert opaque is not None
    x, theta = np.array(problem.data.sample.x), np.array([params[name] for name in problem.model.params])
    return is_row_wise(opaque.function, x, theta, opaque.values(x, list(theta)))


def _params(problem: Problem, estimates: Estimates) -> dict[str, float]:
    return {**problem.fixed, **estimates.at_bound, **estimates.values}
