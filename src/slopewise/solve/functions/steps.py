"""Fit an untraced function, which may turn out to hold steps."""

from dataclasses import replace

import numpy as np

from slopewise.errors import FitError
from slopewise.estimates import Estimates
from slopewise.problem import Problem
from slopewise.solve.breaks.solver import BreakSolver
from slopewise.solve.functions.jumps import edges_of
from slopewise.solve.functions.scan import FunctionScan
from slopewise.solve.functions.traits import opaque_of, theta_of, with_edges
from slopewise.solve.nonlinear.solver import solve_nonlinear
from slopewise.solve.search.functions import searched_values


class StepAwareSolver(BreakSolver):
    """Solves as for a smooth function, and by scans once a step shows."""

    scan = FunctionScan
    _looked = False

    @np.errstate(all="ignore")
    def __call__(self, problem: Problem, may_search: bool = True) -> Estimates:
        problem = replace(problem, model=self.problem.model)
        if problem.model.traits.slow:  # one search is all that it can afford
            problem = replace(problem, start={**self._values, **problem.start})
        if not problem.edges:
            try:
                estimates = solve_nonlinear(problem, may_search)
            except FitError:
                if self._looked or problem.model.traits.slow or not self._finds_edges(searched_values(problem)):
                    raise
            else:
                if self._looked or not self._finds_edges(estimates.with_bounded):
                    return estimates
        elif not self._values:
            smooth = with_edges(problem, [])
            started = problem.start.keys() >= set(problem.free.params)
            values = dict(problem.start) if started else searched_values(smooth)
            if not values:
                raise FitError(
                    "No values were found at which the function has a value on every row. Give start values."
                )
            self._finds_edges(values)
        return super().__call__(replace(problem, model=self.problem.model), may_search)

    def _finds_edges(self, values: dict[str, float]) -> bool:
        """A step may show only near the answer."""
        problem = self.problem
        self._looked = True
        self._values = values
        if values:
            x = np.array(problem.data.sample_and_extremes.x)
            if found := edges_of(opaque_of(problem), x, theta_of(problem, values), problem.bounds):
                self.problem = with_edges(problem, [*problem.model.traits.edges, *found])
        return bool(self.problem.edges)
