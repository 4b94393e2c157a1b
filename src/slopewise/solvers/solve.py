"""The one way from a problem to its solution."""

from collections.abc import Callable
from dataclasses import replace

from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.problem import Problem, Solution
from slopewise.solvers.constrained import bounds_that_hold, solve_design
from slopewise.solvers.domain import check_rows
from slopewise.solvers.reweight import reweighted


def solve(problem: Problem) -> Solution:
    if problem.data.whole is not None:
        _check_count(problem)
    if problem.model.is_function:
        from slopewise.solvers.functions.solve import solve_function

        solution = solve_function(problem, _under_loss, _least_squares)
    else:
        solution = _under_loss(problem, _least_squares)
    check_determined(problem, solution)
    return solution


def _under_loss(problem: Problem, least_squares: Callable[[Problem, bool], Solution]) -> Solution:
    if problem.loss == "huber" or problem.follows_fit:
        return reweighted(problem, least_squares)
    return least_squares(problem, True)


def check_determined(problem: Problem, solution: Solution) -> None:
    """Refuse a solution that is undetermined for want of rows or of different x, or through a row with no value."""
    if solution.undetermined:
        _check_count(problem)
        check_spread(problem)
        check_rows([problem.free.expr], problem.data, limits=True)


def _least_squares(problem: Problem, may_search: bool = True) -> Solution:
    design = problem.free.design
    if design is None or problem.errors_in_x:
        from slopewise.solvers.nonlinear import from_linear, solve_nonlinear

        if design is None:
            return solve_nonlinear(problem, may_search)
        plain = solve_design(problem, design)
        solution = from_linear(replace(problem, bounds={}), plain)
        return solution if _within(problem, solution) else from_linear(problem, solution)
    solution = solve_design(problem, design)
    return solution if _within(problem, solution) else _on_bounds(problem, solution)


def _within(problem: Problem, solution: Solution) -> bool:
    return all(low <= solution.values[name] <= high for name, (low, high) in problem.bounds.items())


def _on_bounds(problem: Problem, free: Solution) -> Solution:
    """Find the bounds that hold, and solve again with those parameters fixed."""
    from slopewise.solvers.nonlinear import finished, from_linear

    stepped = from_linear(problem, free) if free.undetermined else None
    held = stepped.at_bound if stepped else bounds_that_hold(free, problem.bounds)
    rest = {name: limits for name, limits in problem.bounds.items() if name not in held}
    problem = replace(problem, fixed={**problem.fixed, **held}, bounds=rest)
    if stepped and (stepped.undetermined or not held):
        return stepped
    solution = _least_squares(problem) if problem.free.params else finished(problem, problem.free.curve, {})
    return solution._replace(at_bound={**held, **solution.at_bound})


def too_few(n: int, p: int) -> str:
    return f"{n:,} row{'s' * (n != 1)} cannot determine {p} parameters"


def _check_count(problem: Problem) -> None:
    n, p = problem.data.census.n, len(problem.model.params) - len(problem.fixed)
    if 0 < n < p:
        raise InputError(f"Too few rows: {too_few(n, p)}. Add rows, fix a parameter, or choose a simpler model.")


def check_spread(problem: Problem) -> None:
    """Refuse a model of one x that never varies. Among several, a constant column is merely undetermined."""
    x = problem.data.sample.x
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
