"""The last digits, on every row: Gauss-Newton until the step stops shrinking.

The cost alone cannot see past about eight digits of the parameters. The step can.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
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
from slopewise.solve.linear.moments import cache_rows
from slopewise.solve.local.cancellation import mostly_rounding
from slopewise.solve.local.separable import amplitudes, moved

_MOST_STEPS = 60
_MOST_CUTS = 12
_CRAWL = 0.03  # of the scatter: steps that gain less than its square are not worth following to infinity
_MOST_INFLATION = 1e7  # for Cholesky: the covariance keeps nine digits, and the steps correct themselves
_TOLERANCE = 2e-12  # the error left in a parameter, against its size
_LAST_STEP = 1e-7  # the covariance is taken one step before the end, so that step must be this small
_SLOW = 0.05  # steps that shrink less than this are extrapolated
_NUMERIC_BLUR = 1e-10  # the relative error of a difference quotient
_LARGEST = 1e305  # a parameter that can move this far has run off to the end of the floats
WILD = 30  # a standard error this many times the value needs a closer look
_INSIGNIFICANT = 2.0  # in units of the scatter: a step that would move the fit less changes no conclusion
_DEGENERATE = 1e12  # a variance inflation at which two terms cancel to six digits
_ALL_BUT_EXACT = 1e-5  # of the response: exact data on a limit of the model leave no scatter to judge a step by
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
    pull: Array
    """The Gauss-Newton step is factor.root @ pull, and would take pull² off the residual sum."""
    residual_norm: float


class Polisher:
    def __init__(self, curve: Curve, data: Rows, box: Box | None) -> None:
        self.curve, self.data, self.box = curve, data, box
        self.by_ratio = np.array([name in amplitudes(curve.expr) for name in curve.names], dtype=bool)
        self.blur = _NUMERIC_BLUR if not curve.has_formula else EPS
        self.blocked = False
        """Whether the last step met the edge of where the formula can be worked out."""
        self.cuts = 0
        """How often the last step had to be quartered."""
        self.n = n = data.summary.n
        self.response = float(f.lengths(data.sample.weigh(data.sample.y))) * math.sqrt(n / data.sample.n)

    def at(self, theta: Array) -> Iterate | None:
        """None where the curve has no value."""
        gram = self.data.reduce(partial(_gram, self.curve, theta))
        squares = gram.diagonal().tolist()
        if math.isnan(squares[-1]):
            return None
        safe = all(1e-280 < value < 1e280 for value in squares)
        if safe and (factor := f.by_cholesky(gram[:-1, :-1], _MOST_INFLATION)):
            return Iterate(theta, factor, gram[-1, :-1].dot(factor.cov_factor), math.sqrt(squares[-1]))
        r = self.data.reduce(partial(_r_factor, self.curve, theta), f.merge_triangles)
        if not np.isfinite(r).all():
            return None
        factor = f.by_svd(r[:, :-1], 1e3 * self.blur)
        if not (bounded := (np.abs(factor.cov_factor) < _LARGEST / max(self.response, 1.0)).all(axis=1)).all():
            raise Drift(np.array(self.curve.names)[~bounded].tolist())
        return Iterate(theta, factor, factor.left @ r[:, -1], float(f.lengths(r[:, -1])))

    def norm_at(self, theta: Array) -> float:
        return math.sqrt(self.data.reduce(partial(_gram, self.curve, theta))[-1, -1])

    def descend(self, here: Iterate) -> tuple[Iterate, tuple[str, ...]]:
        """The minimum near `here`, and the parameters that have run off to where the data no longer sees them."""
        past: list[tuple[Array, Array]] = []
        last, idle = math.inf, 0
        for _ in range(_MOST_STEPS):
            step, gain = self._step(here)
            rate, noise = min(gain / last, 1.0) if past else 1.0, self._noise(here)
            errors = f.lengths(here.factor.cov_factor) * self._scatter(here)
            change = (np.abs(step) / np.minimum(np.maximum(np.abs(here.theta), errors), 1e4 * errors)).max()
            past = [*past[-3:], (here.theta, step)]
            if len(past) > 1 and rate <= _SLOW and gain > noise:
                step = _secant(past, here.factor.column_norms)
            if gain <= noise or (change * rate <= _TOLERANCE and change <= _LAST_STEP):
                lost = self._runaways(here)
                if lost:
                    return here, lost
                norm = (
                    here.residual_norm * math.sqrt(max(1 - (gain / here.residual_norm) ** 2, 0.0))
                    if gain > noise
                    else here.residual_norm
                )
                return here._replace(theta=moved(here.theta, step, self.by_ratio, self.box), residual_norm=norm), ()
            bold = [_extrapolated(past, here.factor.cov_factor)] if len(past) > 1 and rate > _SLOW else []
            there = self._downhill(here, bold, step, noise)
            idle += there is not None and rate > 0.9 and there.residual_norm >= here.residual_norm * (1 - 1e-9)
            if there is None or idle > 5:
                break
            crawling = (
                rate > 0.5
                and 1 - (there.residual_norm / here.residual_norm) ** 2
                < (_CRAWL * self._scatter(here) / here.residual_norm) ** 2
            )
            here, last = there, gain
            if crawling and (lost := self._runaways(here)):
                return here, lost
        return here, self._stalled(here)

    def _step(self, here: Iterate) -> tuple[Array, float]:
        """The Gauss-Newton step within the box, and how far it moves the fit."""
        cov_factor, theta = here.factor.cov_factor, here.theta
        step = cov_factor.dot(here.pull)
        if self.box is None or ((self.box[0] <= theta + step) & (theta + step <= self.box[1])).all():
            return step, math.hypot(*here.pull.tolist())
        from scipy.optimize import lsq_linear

        norms, unit = here.factor.column_norms, math.hypot(*here.pull.tolist())
        matrix, (low, high) = np.linalg.pinv(cov_factor * norms[:, None]), (end - theta for end in self.box)
        found = lsq_linear(matrix, here.pull / unit, (low * norms / unit, high * norms / unit), "bvls", tol=1e-14)
        step = np.where(found.active_mask < 0, low, np.where(found.active_mask > 0, high, found.x * unit / norms))
        self.by_ratio[found.active_mask != 0] = False  # or a bound of zero would never be reached
        return step, float(f.lengths(matrix @ (step * norms)))

    def _downhill(self, here: Iterate, bold: Sequence[Array], whole: Array, noise: float) -> Iterate | None:
        """The first that is no worse: a bold step, or a share of the whole one, from about what served last time."""
        self.blocked = False
        shares = [(cuts, whole / 4**cuts) for cuts in range(max(self.cuts - 1, 0), _MOST_CUTS)]
        for cuts, step in [*((0, step) for step in bold), *shares]:
            there = self.at(moved(here.theta, step, self.by_ratio & (abs(step) < 700 * abs(here.theta)), self.box))
            if there is None or not self._sound(there):
                self.blocked = True
            elif there.residual_norm <= here.residual_norm * (1 + 4 * EPS) + noise:
                self.cuts = cuts
                return there
        return None

    def _sound(self, point: Iterate) -> bool:
        well_conditioned = point.factor.left is None
        return well_conditioned or not mostly_rounding(self.curve, self.data.sample, point.theta[:, None])[0]

    def _noise(self, here: Iterate) -> float:
        """How far rounding alone moves the fit."""
        terms = float(np.abs(here.theta).dot(here.factor.column_norms))
        return EPS * (terms + self.response) + self.blur * math.sqrt(here.factor.inflation) * here.residual_norm

    def _scatter(self, here: Iterate) -> float:
        return max(
            here.residual_norm / math.sqrt(max(self.n - len(here.pull), 1)),
            1e-9 * self.response / math.sqrt(self.n),
            1e-300,
        )

    def _runaways(self, here: Iterate) -> tuple[str, ...]:
        error_factor = here.factor.cov_factor * self._scatter(here)
        return runaways(self.curve, self.data.sample, here.theta, error_factor, self._noise(here))

    def _stalled(self, here: Iterate) -> tuple[str, ...]:
        lost = self._runaways(here)
        step, gain = self._step(here)
        # At a corner of the cost the step never shrinks, though nothing nearby is lower.
        allowed = _INSIGNIFICANT if not self.curve.is_smooth else 0.01
        if lost or gain <= allowed * self._scatter(here):
            return lost
        pace = np.abs(step) / (np.abs(here.theta) + 1e-300)
        names = [name for name, each in zip(self.curve.names, pace, strict=True) if each >= 0.1 * pace.max()]
        at_limit = self.blocked or here.factor.null is not None or here.factor.inflation > _DEGENERATE
        if at_limit and gain <= max(_INSIGNIFICANT * self._scatter(here), _ALL_BUT_EXACT * self.response):
            return tuple(names)
        raise Drift(names)


def runaways(curve: Curve, block: Block, theta: Array, cov_factor: Array, noise: float) -> tuple[str, ...]:
    """The parameters whose error dwarfs their value, unless that is only because the value is near zero.

    `cov_factor` is that of the covariance, and `noise` how far rounding alone moves the fit.
    """
    errors, lost = f.lengths(cov_factor), []
    for i in np.flatnonzero(errors > WILD * np.abs(theta)):
        step = cov_factor @ (cov_factor[i] / errors[i]) * _PROBE
        by_ratio = np.isin(curve.names, list(amplitudes(curve.expr)))
        rows = settle(curve_rows(curve, block, list(theta), (block.n,)))
        ahead = curve_rows(curve, block, list(moved(theta, step, by_ratio, None)), (block.n,))
        forecast = step @ rows[:-1]
        if not f.lengths(rows[-1] - ahead[-1] - forecast) <= f.lengths(forecast) / 2 + 8 * noise:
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
