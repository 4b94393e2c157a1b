"""How a rule's proposals become steps: as they are, or scaled and checked."""

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.descent.objective import Objective, Point
from slopewise.descent.rules import Coordinates, Rule

_RESCALE_EVERY = 5  # steps, where the curvature changes from place to place
_MOST_TRIES = 40
_FLAT = 1e-13  # of the largest singular value: the cost does not change in such a direction
_COST_ROUNDING = 1e-13
_NOISE = 25  # squared standard errors a parameter: a rise below this says nothing about the curvature
_NEAR_ROUNDING = 1e3  # times the objective's rounding: within this gap the cost is lost in its own, and the gap is not
_LEAST_DAMPING = 1e-12


class Textbook:
    """The rule exactly as written, in the data's own units."""

    def __init__(self, objective: Objective, rule: Rule) -> None:
        self.coordinates, self.rule = Coordinates(objective), rule

    def step(self, point: Point) -> Point | None:
        after = self.coordinates.objective.at(self.rule.propose(point, self.coordinates))
        self.rule.observe(point, after)
        return after


class Preconditioned:
    """The rule in coordinates where the cost curves equally in every direction, so units and offsets do not matter.

    With the Hessian H = D V S² V' D, where D holds the column norms of its factor, the coordinates are u in
    theta = D⁻¹ V (S² + damping)^(-1/2) V' u. A step that raises the cost is tried again: first without the rule's
    momentum, then half as long, and damped as Levenberg and Marquardt do.
    """

    def __init__(self, objective: Objective, rule: Rule, start: Point) -> None:
        self.objective, self.rule = objective, rule
        self.ceiling = 2 * start.cost + (10 * objective.rounding) ** 2  # for a rule that has to go uphill at times
        self.step_fraction = 1.0
        self.damping = 0.0
        self.has_memory = False
        self.column_norms = np.zeros(len(start.theta))
        self._measure(start.theta)

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.objective, self.scale, self.step_fraction)

    def step(self, point: Point) -> Point | None:
        """None if no move lowers the cost."""
        objective, rule = self.objective, self.rule
        for attempt in range(_MOST_TRIES):
            if not objective.quadratic and self.age >= (1 if attempt else _RESCALE_EVERY):
                self._measure(point.theta)
            after = objective.at(rule.propose(point, self.coordinates))
            rule.observe(point, after)
            if self._acceptable(point, after):
                self.age += 1
                self.has_memory = True
                self.step_fraction = min(1.0, self.step_fraction * 1.5)
                self._damp(self.damping / 4)
                return after
            if not self.has_memory or rule.stochastic or rule.derivative_free:
                self.step_fraction /= 2
                within_noise = after.cost - point.cost <= _NOISE * rule.size * objective.standard_error**2
                if not (objective.quadratic or within_noise):
                    self._damp(max(10 * self.damping, self.singular.min(initial=1.0) ** 2, _LEAST_DAMPING))
            rule.forget()
            self.has_memory = False
        return None

    def _acceptable(self, before: Point, after: Point) -> bool:
        if self.rule.derivative_free:
            return after.cost <= self.ceiling
        nearer = after.gap < before.gap < _NEAR_ROUNDING * self.objective.rounding
        return nearer or after.cost <= before.cost * (1 + _COST_ROUNDING)

    def _measure(self, theta: Array) -> None:
        hessian_factor = self.objective.curvature(theta)
        # A parameter keeps some of its largest scale, or it would leap wherever the curve barely depends on it.
        self.column_norms = np.maximum(lengths(hessian_factor.T), self.column_norms / 2)
        self.size = np.where(self.column_norms > 0, self.column_norms, 1.0)
        _, singular, axes = np.linalg.svd(hessian_factor / self.size, full_matrices=False)
        kept = singular > _FLAT * singular.max(initial=0.0)
        self.singular, self.axes = singular[kept], axes[kept]
        self.age = 0
        self._rescale()

    def _damp(self, damping: float) -> None:
        if damping != self.damping:
            self.damping = damping
            self._rescale()

    def _rescale(self) -> None:
        """The symmetric inverse root changes smoothly, so that a rule's memory keeps its meaning."""
        self.scale = (self.axes.T / np.sqrt(self.singular**2 + self.damping)) @ self.axes / self.size[:, None]
