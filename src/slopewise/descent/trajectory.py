"""The path of a descent, and how far it ended from the exact fit: the value that its report and figures describe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.columns import Array, Columns, listed
from slopewise.descent.driver import Run
from slopewise.descent.rules import RULES, Rule
from slopewise.descent.squares import Squares, stable_rate
from slopewise.errors import InputError
from slopewise.inference import prediction
from slopewise.problem import Problem
from slopewise.results.fit import Fit
from slopewise.results.result import frozen
from slopewise.solution import Solution

_SAME_VALUE = 1e-6  # relative: for exact data, whose standard errors are zero


@dataclass(frozen=True, repr=False, eq=False)
class Trajectory:
    problem: Problem
    method: str
    textbook: bool
    """Whether the rate was given, so that the steps are in the data's own units."""
    objective: Squares
    start: Array
    """Of the parameters that move. The objective, the run and the Hessian know only those."""
    run: Run
    end: Solution
    """The curve of the last step."""
    hessian_factor: Array
    """R, where R'R is the Hessian of the cost at the minimum or, if there is none, at the start."""
    stable_rate: float
    """The largest rate, in the data's own units, at which this method is sure to settle. NaN if it has none."""
    exact: Fit | None
    """What `fit` gives, or None if the data cannot determine a fit."""
    local_minimum: Fit | None = None
    """The minimum that the descent was heading for, if that is a worse one than `exact`."""
    contours: tuple[str, ...] = ()
    """The parameters whose cost contours are drawn. The first two, if empty."""

    @property
    def origin(self) -> float:
        """The x about which an exponential is written."""
        return self.problem.model.origin

    @property
    def names(self) -> tuple[str, ...]:
        """Of the parameters that move."""
        return self.problem.free.params

    @property
    def params(self) -> dict[str, float]:
        return dict(zip(self.problem.model.params, self.path[-1].tolist(), strict=True))

    @property
    def status(self) -> str:
        """`converged` only near the minimum; `diverged`; or `step_limit`, for every other end."""
        return self.run.stop if self.run.stop in ("converged", "diverged") else "step_limit"

    @cached_property
    def path(self) -> Array:
        """One row a step, the start first, with columns in the order of `params`."""
        columns = dict(zip(self.names, self.free_path.T, strict=True))
        columns |= {name: np.full(self.steps + 1, value) for name, value in self.problem.fixed.items()}
        return frozen(np.column_stack([columns[name] for name in self.problem.model.params]))

    @cached_property
    def free_path(self) -> Array:
        """`path` without the fixed parameters: its columns are in the order of `names`."""
        path = np.array(self.objective.to_params(self.run.thetas))
        path[0] = self.start
        return frozen(path)

    @property
    def costs(self) -> Array:
        """One for each row of `path`."""
        return frozen(self.run.costs)

    @property
    def steps(self) -> int:
        return len(self.run.costs) - 1

    @property
    def arrival(self) -> int | None:
        """The step from which it stayed near enough to count as converged, however long it ran on; else None."""
        if self.status != "converged":
            return None
        outside = np.flatnonzero(self.run.gaps > self.run.threshold)
        return int(outside[-1]) + 1 if len(outside) else 0

    @property
    def rate(self) -> Any:
        """As given or, if it was chosen, that of the first step on the scaled problem."""
        rate = self.run.rate
        return dict(zip(self.names, rate.tolist(), strict=True)) if isinstance(rate, np.ndarray) else rate

    @cached_property
    def max_stable_rate(self) -> float:
        """The largest rate, in the data's own units, at which `batch` settles on the minimum."""
        return stable_rate(self.hessian_factor)

    @property
    def distance(self) -> float:
        """From the exact fit, in standard errors: no parameter is further off. NaN if the data have no scatter."""
        error = self.objective.standard_error
        return self.run.gap / error if error > self.objective.rounding else math.nan

    @property
    def on_exact(self) -> bool:
        """Whether it converged, and on the same parameter values as `exact`."""
        if self.exact is None or self.status != "converged":
            return False
        best, errors = self.exact.params, self.exact.stderr
        return all(abs(v - best[k]) <= errors[k] + _SAME_VALUE * abs(best[k]) for k, v in self.params.items())

    @property
    def best(self) -> Array:
        """The minimum or, if there is none, the lowest point of `free_path`."""
        if self.exact is None:
            return self.free_path[self.costs.argmin()]
        return np.array([self.exact.params[name] for name in self.names])

    @property
    def rule(self) -> type[Rule]:
        return RULES[self.method]

    def solution_at(self, step: int) -> Solution:
        prediction.refuse_if_rewritten(self.end)
        return Solution(self.problem, self.objective.estimates(self.run.thetas[step]))

    def drawn(self, step: int, x: Columns, n: int) -> Array:
        """The curve after so many steps, to show: it refuses no x."""
        return prediction.drawn(self.solution_at(step), x, n)

    def positions(self, names: Sequence[str]) -> list[int]:
        """The columns of `free_path` that hold two parameters."""
        if len(set(names)) != 2 or len(names) != 2 or not set(names) <= set(self.names):
            raise InputError(
                f"Contours need two different parameters that move, not {listed(names)}. "
                f"Choose from {listed(self.names)}."
            )
        return [self.names.index(name) for name in names]
