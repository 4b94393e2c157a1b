"""The one way from a problem to its solution."""

from dataclasses import replace

from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import FitError, InputError
from slopewise.estimates import Estimates
from slopewise.noise.responses import ByResponse
from slopewise.noise.scatter.assessment import Assessment
from slopewise.problem import Problem
from slopewise.responses import JointSolution
from slopewise.solution import Solution
from slopewise.solve.domain import check_rows
from slopewise.solve.irls import LeastSquares, Solved, UnderNoise, reweighted
from slopewise.solve.linear.constrained import bounds_that_hold, solve_design
from slopewise.solve.penalised.solver import solve_penalised


def solve(problem: Problem) -> Solution:
    if problem.penalty:
        return Solution(problem, solve_penalised(problem, problem.penalty), assessed=Assessment())
    if not problem.data.is_sampled:
        _check_count(problem)
    problem = _with_final_noise(problem)
    try:
        problem, estimates = _by_model(problem, _under_noise)
    except FitError as error:
        error.args = (f"{error}{problem.advice_on_start}",)
        raise
    check_determined(problem, estimates)
    return (JointSolution if problem.data.layout.responses else Solution).of(problem, estimates)


def solve_at_weights(problem: Problem) -> Estimates:
    """The minimum at the weights that the rows have, which no longer follow the fit."""
    return _by_model(problem, lambda same, least_squares: (same, least_squares(same, True)))[1]


def _by_model(problem: Problem, under_noise: UnderNoise) -> Solved:
    if problem.model.function:
        from slopewise.solve.functions.solver import solve_function

        return solve_function(problem, under_noise, _least_squares)
    if problem.edges:
        from slopewise.solve.breaks.solver import solve_formula

        return solve_formula(problem, under_noise, _least_squares)
    return under_noise(problem, _least_squares)


def _with_final_noise(problem: Problem) -> Problem:
    noise, rows = problem.noise.recognised(problem.data, problem.model.left)
    if noise.couples_rows and rows.is_sampled:
        block = rows.in_memory(f"{noise.option} needs", "Load the table first, as sw.read(path) does.")
        rows = Rows.of(block, rows.layout, rows.summary, rows.provenance)
    return problem if rows is problem.data else replace(problem, noise=noise, data=rows)


def _under_noise(problem: Problem, least_squares: LeastSquares) -> tuple[Problem, Estimates]:
    if isinstance(problem.noise, ByResponse):
        from slopewise.solve.responses import least_minimum

        return least_minimum(problem, least_squares)
    if problem.noise.reweights:
        return reweighted(problem, least_squares)
    estimates, rows = problem.noise.concluded(least_squares(problem, True), problem.data)
    return problem if rows is problem.data else replace(problem, data=rows), estimates


def check_determined(problem: Problem, estimates: Estimates) -> None:
    """Refuse a solution that is undetermined for want of rows or of different x, or through a row with no value."""
    if estimates.undetermined:
        _check_count(problem)
        check_spread(problem)
        check_rows([problem.free.expr], problem.data, limits=True)


def _least_squares(problem: Problem, may_search: bool = True) -> Estimates:
    if not problem.model.families:
        return _as_one_curve(problem, may_search)
    from slopewise.solve.shared.levels import solve_by_level

    return solve_by_level(problem, may_search, _as_one_curve, solve)


def _as_one_curve(problem: Problem, may_search: bool) -> Estimates:
    design = problem.free.design
    if design is None or problem.noise.adjust:
        from slopewise.solve.nonlinear.conclude import from_linear
        from slopewise.solve.nonlinear.solver import solve_nonlinear

        if design is None:
            return solve_nonlinear(problem, may_search)
        plain = solve_design(problem, design)
        estimates = from_linear(replace(problem, bounds={}), plain)
        return estimates if _within(problem, estimates) else from_linear(problem, estimates)
    estimates = solve_design(problem, design)
    return estimates if _within(problem, estimates) else _on_bounds(problem, estimates)


def _within(problem: Problem, estimates: Estimates) -> bool:
    return all(low <= estimates.values[name] <= high for name, (low, high) in problem.bounds.items())


def _on_bounds(problem: Problem, free: Estimates) -> Estimates:
    """Find the bounds that hold, and solve again with those parameters fixed."""
    from slopewise.solve.nonlinear.conclude import from_linear, polished

    nonlinear = from_linear(problem, free) if free.undetermined else None
    held = nonlinear.at_bound if nonlinear else bounds_that_hold(free, problem.bounds)
    rest = {name: limits for name, limits in problem.bounds.items() if name not in held}
    problem = replace(problem, fixed={**problem.fixed, **held}, bounds=rest)
    if nonlinear and (nonlinear.undetermined or not held):
        return nonlinear
    estimates = _least_squares(problem) if problem.free.params else polished(problem, problem.free.curve, {})
    return estimates._replace(at_bound={**held, **estimates.at_bound})


def too_few(n: int, p: int) -> str:
    return f"{n:,} row{'s' * (n != 1)} cannot determine {p} parameters"


def _check_count(problem: Problem) -> None:
    n, p = problem.data.summary.n, len(problem.model.params) - len(problem.fixed)
    if 0 < n < p:
        raise InputError(f"Too few rows: {too_few(n, p)}. Add rows, fix a parameter, or choose a simpler model.")


def check_spread(problem: Problem) -> None:
    """Refuse a model of one x that never varies. Among several, a constant column is merely undetermined."""
    x = problem.data.sample.x[: len(problem.data.layout.visible.x)]
    if len(x) == 1 and (x[0] == x[0][0]).all():
        low, high = problem.data.reduce(_ends, _widest)
        if low == high:
            raise InputError(
                f"Column {problem.data.layout.x[0].name!r} is constant: every value is {low:g}, so nothing shows how "
                "y changes with it. Choose another x, or measure at different values."
            )


def _ends(block: Block) -> tuple[float, float]:
    return block.x[0].min(), block.x[0].max()


def _widest(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    return min(a[0], b[0]), max(a[1], b[1])
