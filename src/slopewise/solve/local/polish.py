"""The last digits, on every row: Gauss-Newton until the step stops shrinking.

With J the whitened Jacobian, r the residuals and (J'J)^-1 = L L', the step is L L'J'r. L'J'r is the score in an
orthonormal basis, and its square is the reduction of the residual sum that the step predicts. Where the residuals are
large, Gauss-Newton converges only linearly, and Anderson's extrapolation of the last steps speeds it up.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopewise.algebra import factor as f
from slopewise.algebra.batched import Box
from slopewise.algebra.factor import EPS, Factor, settle
from slopewise.columns import Array, listed
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import FitError
from slopewise.models.curve import Curve
from slopewise.noise.residuals import curve_rows, pieces
from slopewise.solve.line_search import Judgement, line_search
from slopewise.solve.linear.moments import cache_rows
from slopewise.solve.local.cancellation import mostly_rounding
from slopewise.solve.local.separable import amplitudes, moved
from slopewise.solve.local.stopping import TO_THE_LAST_DIGITS

_MOST_STEPS = 60
_MOST_CUTS = 12
_CUT = 0.25
_MOST_IDLE_STEPS = 5
_MOST_INFLATION = 1e7  # for Cholesky: the covariance keeps nine digits, and the steps correct themselves
_NUMERIC_BLUR = 1e-10  # the relative error of a difference quotient
_RANK_MARGIN = 1e3  # times the Jacobian's relative error: a smaller singular value is zero
_SAFE_SQUARES = 1e-280, 1e280  # between these, products of the Gram matrix's entries keep their digits
_LARGEST = 1e305  # a parameter that can move this far has run off to the end of the floats
_LARGEST_EXPONENT = 700  # exp of more overflows
_TINY = 1e-300
_LEAST_SCATTER = 1e-9  # of the response: exact data are judged as if they had this much
_MOST_ERRORS = 1e4  # a step is relative to the parameter, but to no more than this many standard errors

# The rate is a step's size over that of the one before.
_SLOW_RATE = 0.05  # steps that shrink less than this are extrapolated
_CRAWLING_RATE = 0.5
_IDLE_RATE = 0.9
_NO_PROGRESS = 1e-9  # of the residual norm
_CRAWL = 0.03  # of the scatter: steps that gain less than its square are not worth following to infinity

# For a descent that stalls. A step's norm is in units of the scatter.
_NEGLIGIBLE = 0.01
_INSIGNIFICANT = 2.0  # a step that would move the fit less changes no conclusion
_DEGENERATE = 1e12  # a variance inflation at which two terms cancel to six digits
_ALL_BUT_EXACT = 1e-5  # of the response: exact data on a limit of the model leave no scatter to judge a step by
_AMONG_FASTEST = 0.1  # of the largest relative step: the parameters that are named as drifting

VAST_ERROR = 30
"""A standard error this many times the value needs a closer look."""
_PROBE = 1e-3  # of a standard error: over so little, any determined curve is straight


class Drift(FitError):
    """The fit went on improving as these parameters ran off."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(
            f"The fit did not converge: {listed(names, quote=False)} kept drifting, so the model may not suit these "
            "data. Try a simpler model, fix a parameter, or give start values or bounds."
        )
        self.names = names


class Iterate(NamedTuple):
    theta: Array
    factor: Factor
    score: Array
    """L'J'r."""
    residual_norm: float


class Polisher:
    def __init__(self, curve: Curve, data: Rows, box: Box | None, least_scatter: float = 0.0) -> None:
        self.curve, self.data, self.box = curve, data, box
        self.least_scatter = least_scatter
        """For noise whose size is known, however closely the curve fits."""
        self.by_ratio = np.array([name in amplitudes(curve.expr) for name in curve.names], dtype=bool)
        self.blur = _NUMERIC_BLUR if not curve.has_formula else curve.precision
        self.blocked = False
        """Whether the last step met the edge of where the formula can be worked out."""
        self.share = 1.0
        """Of the whole step, that the last line search took."""
        self.n = n = data.summary.n
        self.response = float(f.lengths(data.sample.weigh(data.sample.y))) * math.sqrt(n / data.sample.n)

    def at(self, theta: Array) -> Iterate | None:
        """None where the curve has no value."""
        gram = self.data.reduce(partial(_gram, self.curve, theta))
        squares = gram.diagonal().tolist()
        if math.isnan(squares[-1]):
            return None
        safe = _SAFE_SQUARES[0] < min(squares) and all(value < _SAFE_SQUARES[1] for value in squares)
        if safe and (factor := f.by_cholesky(gram[:-1, :-1], _MOST_INFLATION)):
            return Iterate(theta, factor, gram[-1, :-1].dot(factor.cov_factor), math.sqrt(squares[-1]))
        r = self.data.reduce(partial(_r_factor, self.curve, theta), f.merge_r_factors)
        if not np.isfinite(r).all():
            return None
        factor = f.by_svd(r[:, :-1], _RANK_MARGIN * self.blur)
        if not (bounded := (np.abs(factor.cov_factor) < _LARGEST / max(self.response, 1.0)).all(axis=1)).all():
            raise Drift(np.array(self.curve.names)[~bounded].tolist())
        return Iterate(theta, factor, factor.left @ r[:, -1], float(f.lengths(r[:, -1])))

    def norm_at(self, theta: Array) -> float:
        return math.sqrt(self.data.reduce(partial(_gram, self.curve, theta))[-1, -1])

    def descend(self, here: Iterate) -> tuple[Iterate, tuple[str, ...]]:
        """The minimum near `here`, and the parameters that have run off to where the data no longer sees them."""
        past: list[tuple[Array, Array]] = []
        last_step_norm = math.inf
        idle_steps = 0
        for _ in range(_MOST_STEPS):
            step, step_norm = self._step(here)
            rate = min(step_norm / last_step_norm, 1.0) if past else 1.0
            rounding = self._rounding(here)
            relative_step = self._relative(step, here)
            past = [*past[-3:], (here.theta, step)]
            if len(past) > 1 and rate <= _SLOW_RATE and step_norm > rounding:
                step = _secant(past, here.factor.column_norms)
            if TO_THE_LAST_DIGITS.is_met(step_norm, rounding, relative_step, rate):
                if lost := self._runaways(here):
                    return here, lost
                return self._after_last_step(here, step, step_norm if step_norm > rounding else 0.0), ()
            bold = _extrapolated(past, here.factor.cov_factor) if len(past) > 1 and rate > _SLOW_RATE else None
            there = self._no_worse(here, bold, step, rounding)
            if there is None:
                break
            if rate > _IDLE_RATE and there.residual_norm >= here.residual_norm * (1 - _NO_PROGRESS):
                idle_steps += 1
                if idle_steps > _MOST_IDLE_STEPS:
                    break
            crawling = rate > _CRAWLING_RATE and self._gains_little(here, there)
            here, last_step_norm = there, step_norm
            if crawling and (lost := self._runaways(here)):
                return here, lost
        return here, self._stalled(here)

    def _relative(self, step: Array, here: Iterate) -> float:
        errors = f.lengths(here.factor.cov_factor) * self._scatter(here)
        sizes = np.minimum(np.maximum(np.abs(here.theta), errors), _MOST_ERRORS * errors)
        return (np.abs(step) / sizes).max()

    def _after_last_step(self, here: Iterate, step: Array, step_norm: float) -> Iterate:
        """Unchecked: the residual sum falls by what the step predicts."""
        residual_norm = here.residual_norm
        if step_norm:
            residual_norm *= math.sqrt(max(1 - (step_norm / residual_norm) ** 2, 0.0))
        return here._replace(theta=moved(here.theta, step, self.by_ratio, self.box), residual_norm=residual_norm)

    def _gains_little(self, here: Iterate, there: Iterate) -> bool:
        share_gained = 1 - (there.residual_norm / here.residual_norm) ** 2
        return share_gained < (_CRAWL * self._scatter(here) / here.residual_norm) ** 2

    def _step(self, here: Iterate) -> tuple[Array, float]:
        """The Gauss-Newton step within the box, and how far it moves the fit."""
        cov_factor, theta = here.factor.cov_factor, here.theta
        step = cov_factor.dot(here.score)
        if self.box is None or ((self.box[0] <= theta + step) & (theta + step <= self.box[1])).all():
            return step, math.hypot(*here.score.tolist())
        from scipy.optimize import lsq_linear

        norms, unit = here.factor.column_norms, math.hypot(*here.score.tolist())
        matrix, (low, high) = np.linalg.pinv(cov_factor * norms[:, None]), (end - theta for end in self.box)
        found = lsq_linear(matrix, here.score / unit, (low * norms / unit, high * norms / unit), "bvls", tol=1e-14)
        step = np.where(found.active_mask < 0, low, np.where(found.active_mask > 0, high, found.x * unit / norms))
        self.by_ratio[found.active_mask != 0] = False  # or a bound of zero would never be reached
        return step, float(f.lengths(matrix @ (step * norms)))

    def _no_worse(self, here: Iterate, bold: Array | None, step: Array, rounding: float) -> Iterate | None:
        """After the bold step, or else after a share of the plain one, from about what served last time."""
        self.blocked = False
        allowed = here.residual_norm * (1 + 4 * EPS) + rounding

        def judge(step: Array) -> tuple[Judgement, Iterate | None]:
            by_ratio = self.by_ratio & (abs(step) < _LARGEST_EXPONENT * abs(here.theta))
            there = self.at(moved(here.theta, step, by_ratio, self.box))
            if there is None or not self._sound(there):
                self.blocked = True
                return "too long", None
            return ("good", there) if there.residual_norm <= allowed else ("too long", None)

        if bold is not None and (there := judge(bold)[1]) is not None:
            self.share = 1.0
            return there
        first = min(self.share / _CUT, 1.0)
        cuts_left = _MOST_CUTS - round(math.log(first, _CUT))
        trial = line_search(lambda share: judge(share * step), cuts_left, first, _CUT)
        if trial.point is not None:
            self.share = trial.share
        return trial.point

    def _sound(self, point: Iterate) -> bool:
        well_conditioned = point.factor.left is None
        return well_conditioned or not mostly_rounding(self.curve, self.data.sample, point.theta[:, None])[0]

    def _rounding(self, here: Iterate) -> float:
        """How far rounding alone moves the fit."""
        terms = float(np.abs(here.theta).dot(here.factor.column_norms))
        of_values = self.curve.precision * (terms + self.response)
        return of_values + self.blur * math.sqrt(here.factor.inflation) * here.residual_norm

    def _scatter(self, here: Iterate) -> float:
        dof = max(self.n - len(here.score), 1)
        least = max(_LEAST_SCATTER * self.response / math.sqrt(self.n), self.least_scatter, _TINY)
        return max(here.residual_norm / math.sqrt(dof), least)

    def _runaways(self, here: Iterate) -> tuple[str, ...]:
        error_factor = here.factor.cov_factor * self._scatter(here)
        return runaways(self.curve, self.data.sample, here.theta, error_factor, self._rounding(here))

    def _stalled(self, here: Iterate) -> tuple[str, ...]:
        lost = self._runaways(here)
        step, step_norm = self._step(here)
        scatter = self._scatter(here)
        # At a corner of the cost the step never shrinks, though nothing nearby is lower.
        allowed = _NEGLIGIBLE if self.curve.is_smooth else _INSIGNIFICANT
        if lost or step_norm <= allowed * scatter:
            return lost
        relative = np.abs(step) / (np.abs(here.theta) + _TINY)
        names = list(compress(self.curve.names, relative >= _AMONG_FASTEST * relative.max()))
        at_limit = self.blocked or here.factor.null is not None or here.factor.inflation > _DEGENERATE
        if at_limit and step_norm <= max(_INSIGNIFICANT * scatter, _ALL_BUT_EXACT * self.response):
            return tuple(names)
        raise Drift(names)


def runaways(curve: Curve, block: Block, theta: Array, cov_factor: Array, rounding: float) -> tuple[str, ...]:
    """The parameters whose error dwarfs their value, unless that is only because the value is near zero.

    `cov_factor` includes the scatter, and `rounding` is how far rounding alone moves the fit.
    """
    errors, lost = f.lengths(cov_factor), []
    if block.adjust and block.adjust.easier:  # the curve is to be probed, not a corner of the loss
        block = block._replace(adjust=block.adjust.easier[0])
    for i in np.flatnonzero(errors > VAST_ERROR * np.abs(theta)):
        step = cov_factor @ (cov_factor[i] / errors[i]) * _PROBE
        by_ratio = np.isin(curve.names, list(amplitudes(curve.expr)))
        rows = settle(curve_rows(curve, block, list(theta), (block.n,)))
        ahead = curve_rows(curve, block, list(moved(theta, step, by_ratio, None)), (block.n,))
        forecast = step @ rows[:-1]
        if not f.lengths(rows[-1] - ahead[-1] - forecast) <= f.lengths(forecast) / 2 + 8 * rounding:
            lost.append(curve.names[i])
    return tuple(lost)


def _secant(past: Sequence[tuple[Array, Array]], norms: Array) -> Array:
    """Anderson's step from the last two alone, which is enough when they shrink fast."""
    (before, old), (theta, step) = past[-2:]
    turn = step - old
    weighed = turn * norms
    return step - weighed.dot(step * norms) / weighed.dot(weighed) * (theta - before + turn)


def _extrapolated(past: Sequence[tuple[Array, Array]], cov_factor: Array) -> Array:
    """Anderson's step. With large residuals Gauss-Newton errs the same way each time, and earlier steps show how."""
    thetas, steps = (np.array(each) for each in zip(*past, strict=True))
    size = f.lengths(cov_factor)
    size[size == 0] = 1
    metric = np.linalg.pinv(cov_factor / size[:, None]) / size
    mix = np.linalg.lstsq(metric @ np.diff(steps, axis=0).T, metric @ steps[-1], rcond=1e-6)[0]
    return steps[-1] - mix @ np.diff(thetas + steps, axis=0)


@np.errstate(all="ignore")
def _gram(curve: Curve, theta: Array, block: Block) -> Array:
    total = np.zeros((len(theta) + 1,) * 2)
    for piece in _pieces(curve, block):
        z = curve_rows(curve, piece, list(theta), (piece.n,))
        gram = f.cross(z)
        if not math.isfinite(sum(gram.diagonal().tolist())):
            settle(z[:-1])
            gram = f.cross(z)
        total += gram
    return total


@np.errstate(all="ignore")
def _r_factor(curve: Curve, theta: Array, block: Block) -> Array:
    def rows(piece: Block) -> Array:
        z = curve_rows(curve, piece, list(theta), (piece.n,))
        settle(z[:-1])
        return z

    return f.r_factor(map(rows, _pieces(curve, block)))


def _pieces(curve: Curve, block: Block) -> Iterable[Block]:
    return pieces(curve, block, cache_rows(len(curve.names) + 1))
