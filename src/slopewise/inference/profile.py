"""Profile intervals: hold one parameter at a value, refit the others, and see how far the residual sum rises."""

import math

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.noise.residuals import refuse_if_changed
from slopewise.problem import Problem

_MOST_POINTS = 60
_FAR = 1e9  # in standard errors: a profile still below the limit here is open
_TOLERANCE = 1e-6  # of the rise
_GROWTH = 2.5  # the most that the distance grows at first, on the way out
_FAR_FROM_LIMIT = 0.05  # of the rise: a secant that still misses by this gives way to bisection
_NARROW = 1e-9  # of the distance: a bracket this small holds a jump of the profile
_SHORT_OF_ZERO = 1e-6  # of the estimate
_REFIT_STEPS = 50
_REFIT_TOLERANCE = 1e-8  # of the limit's rise
_RESOLVED = 1e-7  # of the residual norm: a smaller threshold is lost in the sum's rounding
_EXACT = 1e-12  # of the response


@np.errstate(all="ignore")
def profile_intervals(problem: Problem, estimates: Estimates, threshold: float) -> dict[str, tuple[float, float]]:
    """The values of each parameter at which the residual sum has risen by `threshold` squared. Bounds cut them short.

    For a linear model these are the symmetric intervals, so none are returned.
    """
    data, noise = problem.data, problem.noise
    if noise.robust:
        raise InputError(f"Profile intervals cannot be combined with {noise.option}. Use the symmetric ones.")
    if problem.edges:
        return _beside_steps(problem, estimates, threshold)
    if estimates.error_scatter:
        raise InputError("Profile intervals cannot be combined with shared parameters. Use the symmetric ones.")
    if problem.free.design and not noise.adjust and not problem.bounds:
        return {}
    response = float(lengths(data.sample.weigh(data.sample.y)))
    if not threshold > max(_RESOLVED * estimates.residual_norm, _EXACT * response):
        return {}  # the fit is exact
    block = data.in_memory("Profile intervals need", "Use the symmetric ones.")
    refuse_if_changed(estimates, data)
    block = block._replace(w=block.weigh(np.full(block.n, 1 / threshold))) if block.adjust is None else block
    unit = threshold if block.adjust is None else 1.0  # of the residuals, so that their squares cannot overflow
    found = {}
    for name in problem.free.params:
        profile = _Profile(problem, estimates, block, name, threshold, unit)
        found[name] = (profile.end(-1), profile.end(1))
    return found


def _beside_steps(problem: Problem, estimates: Estimates, threshold: float) -> dict[str, tuple[float, float]]:
    """The other parameters' profiles with the steps held, widened to their values as each step goes to its limits."""
    from slopewise.solve.functions.steps import holding_edges

    curves = [curve for step in estimates.steps.values() for curve in step.curves]
    found = profile_intervals(holding_edges(problem, estimates.with_bounded), estimates, threshold)
    reached = {name: [*ends, *(curve[name] for curve in curves)] for name, ends in found.items()}
    return {name: (min(values), max(values)) for name, values in reached.items()}


class _Profile:
    def __init__(
        self, problem: Problem, estimates: Estimates, block: Block, name: str, threshold: float, unit: float
    ) -> None:
        from slopewise.solve.local.separable import separable_of

        free, values = problem.free, estimates.with_bounded
        self.model = separable_of(free.expr, free.params, not problem.noise.adjust, (name,))
        self.block = block
        self.threshold = threshold / unit
        self.least = (estimates.residual_norm / unit) ** 2
        self.box = box_of(problem.bounds, self.model.names)
        self.limits = problem.bounds.get(name, (-math.inf, math.inf))
        self.theta = np.array([values[each] for each in self.model.names])
        cov_factors = dict(zip(estimates.values, estimates.param_cov_factor, strict=True))
        cov_factor = np.array([cov_factors.get(each, np.zeros(estimates.rank)) for each in self.model.names])
        size = float(lengths(cov_factor[-1])) if name not in estimates.undetermined else 0.0
        self.first = size * threshold or 0.1 * abs(values[name]) or 1.0
        self.tangent = cov_factor @ (cov_factor[-1] / size) / size if size else np.eye(len(cov_factor))[-1]

    def _refit(self, value: float, near: Array, tangent: Array) -> tuple[float, Array]:
        """The root of the rise, in units of the limit, and the best parameters there."""
        from slopewise.solve.local.marquardt import minimise

        step = tangent * (value - near[-1])
        by_ratio = near * (value / near[-1]) ** (tangent * near[-1] / near)  # follows a valley like a*k = constant
        starts = np.array([near + step, near, by_ratio, near * np.exp(step / near)])
        starts = starts if self.box is None else np.clip(starts, *self.box)
        starts[:, -1] = value
        tolerance = _REFIT_TOLERANCE * min(1.0, self.threshold**2 / (self.least or 1))
        found = minimise(self.model, self.block, starts.T, self.box, _REFIT_STEPS, tolerance)
        best = int(found.cost.argmin())
        return math.sqrt(max(found.cost[best] - self.least, 0.0)) / self.threshold, found.theta[:, best]

    def end(self, side: int) -> float:
        """Walk outward, each fit starting from the last, until the limit is passed; then close in on it."""
        centre, bound = self.theta[-1], self.limits[side > 0]
        near, tangent = self.theta, self.tangent
        room = abs(bound - centre)
        inner, outer = (0.0, 0.0), (math.inf, math.inf)  # the bracket: a distance and its rise, at each end
        distance = self.first / 2
        zero = -side * centre * (1 - _SHORT_OF_ZERO)
        for turn in range(_MOST_POINTS):
            # Many curves break at zero, and may fit again beyond it: look there before passing.
            distance = min(distance, room, zero if inner[0] < zero else math.inf)
            rise, theta = self._refit(centre + side * distance, near, tangent)
            if abs(rise - 1) < _TOLERANCE:
                break
            if rise < 1 and (distance == room or distance > _FAR * self.first):
                return bound
            last = inner if rise < 1 or outer[0] == math.inf or turn % 2 else outer
            if rise < 1:
                inner = (distance, rise)
                tangent = (theta - near) / (theta[-1] - near[-1] or 1.0)
                near = theta
            else:
                outer = (distance, rise)
            if outer[0] - inner[0] < _NARROW * inner[0]:
                break
            slope = (rise - last[1]) / (distance - last[0] or math.nan)
            distance = distance + (1 - rise) / slope if 0 < slope < math.inf else math.inf
            if outer[0] == math.inf:
                distance = min(distance, inner[0] * _GROWTH ** (1 + turn // 6))
            elif not inner[0] < distance < outer[0] or (turn % 4 == 3 and abs(rise - 1) > _FAR_FROM_LIMIT):
                distance = (inner[0] + outer[0]) / 2
        return float(centre + side * distance)
