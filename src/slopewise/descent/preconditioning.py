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


class Textbook:
    """The rule exactly as written, in the data's own units."""

    def __init__(self, objective: Objective, rule: Rule) -> None:
        self.frame, self.rule = Coordinates(objective), rule

    def step(self, point: Point) -> Point | None:
        after = self.frame.objective.at(self.rule.propose(point, self.frame))
        self.rule.observe(point, after)
        return after


class Steered:
    """The rule in coordinates where the cost curves equally in every direction, so units and offsets do not matter.

    A step that raises the cost is tried again: first without the rule's momentum, then shorter, and damped in the
    directions where the curvature says least, as Levenberg and Marquardt do.
    """

    def __init__(self, objective: Objective, rule: Rule, start: Point) -> None:
        self.objective, self.rule = objective, rule
        self.ceiling = 2 * start.cost + (10 * objective.rounding) ** 2
        self.trust, self.damping, self.age, self.fresh = 1.0, 0.0, 0, True
        self.norms = np.zeros(len(start.theta))
        self._measure(start.theta)

    @property
    def frame(self) -> Coordinates:
        return Coordinates(self.objective, self.scale, self.trust)

    def step(self, point: Point) -> Point | None:
        """None if no move lowers the cost."""
        land, rule = self.objective, self.rule
        for attempt in range(_MOST_TRIES):
            if not land.quadratic and self.age >= (1 if attempt else _RESCALE_EVERY):
                self._measure(point.theta)
            after = land.at(rule.propose(point, self.frame))
            rule.observe(point, after)
            if self._acceptable(point, after):
                self.age, self.fresh, self.trust = self.age + 1, False, min(1.0, self.trust * 1.5)
                self._damp(self.damping / 4)
                return after
            if self.fresh or rule.noisy or rule.probes:
                self.trust /= 2
                if not land.quadratic and not after.cost - point.cost <= _NOISE * rule.size * land.standard_error**2:
                    self._damp(max(10 * self.damping, self.singular.min(initial=1.0) ** 2, 1e-12))
            rule.forget()
            self.fresh = True
        return None

    def _acceptable(self, before: Point, after: Point) -> bool:
        if self.rule.probes:
            return after.cost <= self.ceiling
        # Close to the minimum the cost is lost in its own rounding, and the gap is not.
        nearer = after.gap < before.gap < 1e3 * self.objective.rounding
        return nearer or after.cost <= before.cost * (1 + _COST_ROUNDING)

    def _measure(self, theta: Array) -> None:
        cov_factor = self.objective.curvature(theta)
        # A parameter keeps some of its largest scale, or it would leap wherever the curve barely depends on it.
        self.norms = np.maximum(lengths(cov_factor.T), self.norms / 2)
        size = np.where(self.norms > 0, self.norms, 1.0)
        _, singular, axes = np.linalg.svd(cov_factor / size, full_matrices=False)
        kept = singular > _FLAT * singular.max(initial=0.0)
        self.singular, self.axes, self.size, self.age = singular[kept], axes[kept], size, 0
        self._rescale()

    def _damp(self, damping: float) -> None:
        if damping != self.damping:
            self.damping = damping
            self._rescale()

    def _rescale(self) -> None:
        """The symmetric inverse root changes smoothly, so that a rule's memory keeps its meaning."""
        self.scale = (self.axes.T / np.sqrt(self.singular**2 + self.damping)) @ self.axes / self.size[:, None]
