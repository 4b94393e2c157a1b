"""One loop for the two kinds of weight that depend on the fit: the Huber loss, and expressions of the fitted value."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.data.block import Block
from slopewise.data.dataset import Dataset
from slopewise.errors import FitError
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.curve import Shape
from slopewise.models.tape import Tape
from slopewise.problem import Problem, Solution, Weighting
from slopewise.solvers.factor import cross, lengths
from slopewise.solvers.objective import weighted_rows
from slopewise.table import Array

HUBER = 1.345
"""In units of the scale: 95% as efficient as least squares on normal scatter."""
_NORMAL_MEDIAN = 0.6744897501960817  # of |z|
_MOST_TURNS = 1000
_PATIENCE = 50  # turns in which the change must shrink a little
_SETTLED = 1e-10  # the change of the fit, against its residuals
_ROUNDING = 4e-15  # of the response
_MEDIAN_VALUES = 1 << 20  # the most residuals held at once in looking for their median
_NEWTON_STEPS = 30


class _Fitted(NamedTuple):
    """A curve to take weights from. It travels to workers, so it holds no data."""

    shape: Shape
    theta: Array
    weighting: Weighting | None
    left: e.Node | None
    raw: int
    """With a left side: which extra column holds the response as measured."""

    def values(self, block: Block) -> Array:
        return self.shape.values(block.x, self.theta, block.n)

    def stated(self, strict: bool, block: Block) -> Block:
        """The block with the user's weights, worked out from the fitted values."""
        if self.weighting is None or not self.weighting.follows_fit:
            return block
        return block._replace(w=self.weighting.factors(block, self._response(block), strict))

    def misses(self, block: Block) -> Array:
        return np.abs(block.weigh(block.y - self.values(block)))

    def discounted(self, scale: float, block: Block) -> Block:
        return block._replace(w=block.weigh(np.sqrt(HUBER * scale / np.maximum(self.misses(block), HUBER * scale))))

    def _response(self, block: Block) -> Array:
        """The fitted value on the response's own scale: a left side is undone by Newton's method."""
        fitted = self.values(block)
        if self.left is None:
            return fitted
        tape = Tape((), [self.left, derivative(self.left, e.data(len(block.x)))])
        y, step = block.extra[self.raw], np.zeros(block.n)
        for _ in range(_NEWTON_STEPS):
            value, slope = tape([*block.x, y + step, *block.extra])
            with np.errstate(all="ignore"):
                onward = (fitted - value) / slope
            y, step = np.where(np.isfinite(onward), [y + step, onward], [y, step / 2])
        return y


@np.errstate(all="ignore")
def reweighted(problem: Problem, solve: Callable[[Problem, bool], Solution]) -> Solution:
    """Solve, take new weights from the answer, and repeat until it stands still."""
    data, layout = problem.data, problem.data.layout
    raw = layout.extra.index(layout.y) if problem.model.left else 0
    solution, scale = solve(problem, True), 0.0
    changes: list[float] = []
    while True:
        fitted = _Fitted(solution.shape, solution.theta, problem.weighting, problem.model.left, raw)
        weighed = data.map(partial(fitted.stated, False))
        sample = weighed.sample
        rounding = _ROUNDING * float(lengths(sample.weigh(sample.y)))
        if problem.loss == "huber":
            scale = max(_median(weighed, fitted.misses) / _NORMAL_MEDIAN, rounding / math.sqrt(sample.n), 1e-300)
            weighed = weighed.map(partial(fitted.discounted, scale))
        start = {**solution.at_bound, **solution.values}
        solution = solve(replace(problem, data=weighed, start=start), not changes)._replace(rivals=solution.rivals)
        sample, r = weighed.sample, solution.residuals(weighed.sample)
        change = lengths(sample.weigh(sample.y - r - fitted.values(sample)))
        if change <= _SETTLED * lengths(sample.weigh(r)) + rounding:
            break
        changes.append(float(change))
        if len(changes) > _MOST_TURNS or min(changes) > 0.9 * min(changes[:-_PATIENCE], default=math.inf):
            what = "The Huber loss" if problem.loss == "huber" else "The weights, which follow the fitted value,"
            raise FitError(f"{what} did not settle. Check the model, or give weights as a column.")
    final = data.map(partial(fitted._replace(shape=solution.shape, theta=solution.theta).stated, True))
    final.reduce(_count)  # refuses a row whose fitted value has no weight
    solution = solution._replace(data=final)
    return _with_huber_errors(solution, scale) if problem.loss == "huber" else solution


def _count(block: Block) -> int:
    return block.n


def _with_huber_errors(solution: Solution, scale: float) -> Solution:
    """Huber's covariance with his small-sample correction: that of plain least squares, for another scatter."""
    n, p = solution.data.census.n, solution.rank
    sums = solution.data.reduce(partial(_huber_sums, solution._replace(data=None), scale))  # type: ignore[arg-type]
    inside, clipped, squares = sums[p:, p:].diagonal().tolist()
    share = max(inside, 1.0) / n
    correction = 1 + p / n * (1 - share) / share
    scatter = correction * scale * math.sqrt(clipped / (n - p)) / share if n > p else math.nan
    undo = np.linalg.inv(np.linalg.cholesky(sums[:p, :p])).T
    return solution._replace(
        root=solution.root @ undo,
        param_root=solution.param_root @ undo,
        norm=scale * math.sqrt(squares),
        totals=None,
        scatter=(scatter, n - p),
        huber_scale=scale,
    )


def _huber_sums(solution: Solution, scale: float, block: Block) -> Array:
    rows = weighted_rows(solution, block)
    z = rows[-1] / scale
    return cross(np.vstack([solution.root.T @ rows[:-1], np.abs(z) <= HUBER, np.clip(z, -HUBER, HUBER), z]))


def _median(data: Dataset, of: Callable[[Block], Array]) -> float:
    """The exact median in bounded memory: a sample brackets it, and a pass collects what lies in the bracket."""
    known = of(data.sample)
    if data.whole is not None:
        return float(np.median(known))
    n = data.census.n
    low, high, below, inside = -np.inf, np.inf, 0, n
    while True:
        at, doubt = (n / 2 - below) / inside, 2.5 / math.sqrt(len(known))
        ends = np.quantile(known, np.clip([at - doubt, at + doubt], 0, 1), method="nearest")
        low, high = ends[0] if at > doubt else low, ends[1] if at + doubt < 1 else high
        stride = 1 + int(2 * doubt * inside) // _MEDIAN_VALUES
        below, at_low, between, at_high, parts = data.reduce(partial(_bracket, of, low, high, stride), _add_each)
        ranks = np.array([(n - 1) // 2, n // 2]) - below - at_low
        if ranks[0] < -at_low or ranks[1] >= between + at_high:  # the sample misled: start again from a larger one
            low, high, below, inside = -np.inf, np.inf, 0, n
            known = np.concatenate(data.reduce(partial(_bracket, of, low, high, 1 + n // _MEDIAN_VALUES), _add_each)[4])
            continue
        known = np.concatenate([[low], np.sort(np.concatenate(parts)), [high]])
        if stride == 1 or ranks[1] < 0 or ranks[0] >= between:
            return float(known[np.clip(ranks + 1, 0, len(known) - 1)].mean())
        below, inside = below + at_low, between


def _bracket(of: Callable[[Block], Array], low: float, high: float, stride: int, block: Block) -> tuple:
    values = of(block)
    between = values[(values > low) & (values < high)]
    at_high = np.count_nonzero(values == high) if low < high else 0
    return (
        np.count_nonzero(values < low),
        np.count_nonzero(values == low),
        len(between),
        at_high,
        [between[::stride].copy()],
    )


def _add_each(a: tuple, b: tuple) -> tuple:
    return tuple(p + q for p, q in zip(a, b, strict=True))
