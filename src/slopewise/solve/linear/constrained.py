"""Fixed values and bounds in a linear model, applied in its shifted basis so that an offset in x costs no digits.

About the free solution, parameters move by `param_root @ u` while the residual sum rises by u'u. A constraint is
therefore met by the shortest u that satisfies it.
"""

import math
from collections.abc import Mapping

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.estimates import Estimates
from slopewise.models.design import Design
from slopewise.problem import Problem
from slopewise.solve.linear.absorbed import solve_absorbed
from slopewise.solve.linear.solver import solve_linear

_SWAMPED = 1e4  # fixed terms this many times the response's range would round its last digits away


def solve_design(problem: Problem, design: Design) -> Estimates:
    """`design` is that of the free parameters."""
    full = problem.model.design if problem.fixed and not problem.noise.adjust else None
    if full is not None and full.powers and (sample := problem.data.sample).n:
        with np.errstate(all="ignore"):
            swamped = np.abs(design.columns(sample.x, sample.y)[1] - sample.y).max() > _SWAMPED * np.ptp(sample.y)
        if swamped and not (free := solve_linear(full, problem.data)).undetermined:
            return _held(free, problem.fixed)
    if design.category and design.intercept and (absorbed := solve_absorbed(design, design.category, problem.data)):
        return absorbed
    return solve_linear(design, problem.data)


def _held(free: Estimates, fixed: Mapping[str, float]) -> Estimates:
    held = np.array([name in fixed for name in free.values])
    values, size = np.array(list(free.values.values())), lengths(free.param_cov_factor[held])
    gaps = np.array([fixed[name] - value for name, value in free.values.items() if name in fixed])
    q, r = np.linalg.qr((free.param_cov_factor[held] / size[:, None]).T, mode="complete")
    u, rest = q[:, : len(size)] @ np.linalg.solve(r[: len(size)].T, gaps / size), q[:, len(size) :]
    moved = dict(zip(free.values, (values + free.param_cov_factor @ u).tolist(), strict=True))
    return free._replace(
        theta=free.theta + free.cov_factor @ u,
        cov_factor=free.cov_factor @ rest,
        values={name: value for name, value in moved.items() if name not in fixed},
        param_cov_factor=free.param_cov_factor[~held] @ rest,
        residual_norm=math.hypot(free.residual_norm, lengths(u)),
    )


def bounds_that_hold(free: Estimates, bounds: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    """Lawson and Hanson's least-distance problem: the bounds whose multipliers are positive."""
    from scipy.optimize import nnls

    cov_factors = dict(zip(free.values, free.param_cov_factor, strict=True))
    ends = [(name, end, side) for name, pair in bounds.items() for end, side in zip(pair, (1, -1), strict=True)]
    ends = [(name, end, side) for name, end, side in ends if math.isfinite(end)]
    rows = np.array([side * np.r_[cov_factors[name], end - free.values[name]] for name, end, side in ends])
    rows /= lengths(rows[:, :-1])[:, None]
    rows[:, -1] /= rows[:, -1].max()
    multipliers = nnls(rows.T, np.eye(rows.shape[1])[-1])[0]
    return {name: end for (name, end, _), multiplier in zip(ends, multipliers, strict=True) if multiplier > 0}
