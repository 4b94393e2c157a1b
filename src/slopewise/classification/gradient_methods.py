"""The likelihood as an objective for the gradient methods."""

import math

import numpy as np

from slopewise.classification.likelihood import Likelihood
from slopewise.classification.newton import Maximum, inverse_factor
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.descent.driver import run
from slopewise.descent.objective import ByRows, Point
from slopewise.descent.rules import RULES
from slopewise.errors import FitError

_BATCHES = 64  # a pass of `sgd` makes this many updates
_COST_ROUNDING = 1e-10  # a row: a smaller excess of the cost may be rounding alone


class NegativeLogLikelihood(ByRows):
    """Minus the mean log-likelihood. The gap is measured against Newton's answer, in its standard errors over √n."""

    rounding = 1e-13

    def __init__(self, likelihood: Likelihood, maximum: Maximum) -> None:
        self.likelihood, self.data, self.best = likelihood, likelihood.data, maximum
        self.n = self.data.summary.n
        self.standard_error = 1 / math.sqrt(self.n)
        self._metric = np.linalg.inv(maximum.cov_factor) * self.standard_error

    def at(self, theta: Array) -> Point:
        sums = self.likelihood.at(theta, curvature=False)
        apart = self._metric @ (theta - self.best.theta)
        # Far from a flat maximum the standard errors understate the distance, and the cost does not.
        above = 2 * ((sums.loss - self.best.loss) / self.n - _COST_ROUNDING)
        return Point(theta, sums.loss / self.n, sums.score / self.n, math.sqrt(max(apart @ apart, above)))

    def curvature(self, theta: Array) -> Array:
        return np.linalg.inv(inverse_factor(self.likelihood.at(theta))[0]) * self.standard_error

    def score(self, block: Block, theta: Array) -> Array:
        score, penalty = self.likelihood.logit.sums(theta, False, block).score, self.likelihood.penalty
        return score if penalty is None else score - penalty @ theta * (block.n / self.n)


def descend_to(likelihood: Likelihood, maximum: Maximum, method: str) -> tuple[Maximum, int, float]:
    """Descend from zero. Returns where that ended, its steps, and its distance from `maximum` in standard errors."""
    objective, size = NegativeLogLikelihood(likelihood, maximum), len(maximum.theta)
    rule = RULES[method](None, size, np.random.default_rng(0), -(-objective.n // _BATCHES))
    taken = run(objective, rule, objective.at(np.zeros(size)), None)
    steps, distance = len(taken.costs) - 1, taken.gap / objective.standard_error
    if taken.stop == "interrupted":
        raise KeyboardInterrupt
    if taken.stop != "converged":
        raise FitError(
            f"After {steps:,} steps, {method!r} is still {distance:.2g} standard errors from the maximum; converged "
            f"means within {rule.tolerance}. Use method='newton'."
        )
    return Maximum(taken.thetas[-1], taken.costs[-1] * objective.n, maximum.cov_factor), steps, distance
