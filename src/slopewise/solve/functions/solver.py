"""The way from a problem whose model is a Python function to its solution."""

from contextlib import ExitStack

import numpy as np

from slopewise.data.progress import progress
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models.calls import observed
from slopewise.problem import Problem
from slopewise.solve.breaks.solver import solve_formula
from slopewise.solve.functions import traits
from slopewise.solve.functions.steps import StepAwareSolver
from slopewise.solve.irls import LeastSquares, Solved, UnderNoise


def solve_function(problem: Problem, under_noise: UnderNoise, formula: LeastSquares) -> Solved:
    """What the trial calls showed is tried again at the answer, and the fit is redone if it fails there."""
    if problem.model.opaque is None:
        solved = solve_formula(problem, under_noise, formula)
        problem = traits.with_checked_trace(problem, problem.data.sample, solved[1].with_bounded)
        if problem.model.opaque is None:
            return solved
    if problem.model.opaque.traits is None:
        problem = traits.examined(problem, problem.data)
    problem = traits.of_one_group(problem)
    solved = _solve_opaque(problem, under_noise)
    if problem.model.traits.row_wise and not _still_row_wise(problem, solved[1]):
        return _solve_opaque(traits.with_frame(problem, traits.frame_of(problem.data, None)), under_noise)
    return solved


def _solve_opaque(problem: Problem, under_noise: UnderNoise) -> Solved:
    if problem.noise.moves_x and not problem.model.traits.row_wise:
        option = problem.noise.option
        raise InputError(
            f"{option} cannot be combined with a function whose value in one row depends on the others. "
            f"Leave {option} out, or use a formula."
        )
    solver = StepAwareSolver(problem)
    with ExitStack() as stack:
        if problem.model.traits.slow:
            stack.enter_context(observed(stack.enter_context(progress(f"Fitting {problem.model.name}", None))))
        return solver.completed(*under_noise(problem, solver))


@np.errstate(all="ignore")
def _still_row_wise(problem: Problem, estimates: Estimates) -> bool:
    opaque = traits.opaque_of(problem)
    x, theta = np.array(problem.data.sample.x), traits.theta_of(problem, estimates.with_bounded)
    return traits.is_row_wise(opaque.function, x, theta, opaque.values(x, list(theta)))
