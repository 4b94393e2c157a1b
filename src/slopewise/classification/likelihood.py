"""The likelihood of logistic regression and softmax, with its derivatives, as sums over blocks of rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import cross
from slopewise.columns import Array, Columns
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.models.design import Basis
from slopewise.solve.linear.moments import block_moments, cache_rows

_SCORED_ROWS = 16_384
_SURE = 600.0  # a margin whose exponential still fits in float64
_IN_PLACE_OFFSET = 1e3  # in spreads: columns this near zero lose only three digits of a score if they are not centred


class Sums(NamedTuple):
    loss: float
    """Minus the log-likelihood."""
    pull: Array
    """Minus its gradient."""
    hessian: Array | None

    def merge(self, other: Sums) -> Sums:
        hessian = None if self.hessian is None else self.hessian + other.hessian
        return Sums(self.loss + other.loss, self.pull + other.pull, hessian)

    def sound(self) -> bool:
        return bool(np.isfinite([self.loss, *self.pull, 0.0 if self.hessian is None else self.hessian.trace()]).all())


@dataclass(frozen=True)
class Logit:
    """Each class but the first has a score, linear in the basis's rows, and P(class) is proportional to exp(score).

    theta holds the classes one after another, in coordinates whose rows are of about unit size.
    """

    basis: Basis
    cov_factor: Array
    """Carries one class's coordinates to coefficients of the basis's rows. A vector scales each row alone."""
    codes: Array
    """The value of y that stands for each class."""

    @property
    def width(self) -> int:
        return self.cov_factor.shape[-1]

    @property
    def size(self) -> int:
        return (len(self.codes) - 1) * self.width

    def lifted(self, columns: Array) -> Array:
        """Columns of one class's coordinates, as columns of coefficients."""
        return self.cov_factor @ columns if self.cov_factor.ndim == 2 else self.cov_factor[:, None] * columns

    def coefficients(self, theta: Array) -> Array:
        """One row for each class but the first."""
        return self.lifted(theta.reshape(-1, self.width).T).T

    def sums(self, theta: Array, curvature: bool, block: Block) -> Sums:
        with np.errstate(all="ignore"):
            two = len(self.codes) == 2 and self.cov_factor.ndim == 1 and (curvature or self._in_place)
            rows = _SCORED_ROWS if two else cache_rows(self.size if curvature else self.width)
            each = partial(self._two_classes if two else self._any_classes, theta, curvature)
            return reduce(Sums.merge, map(each, block.split(rows)))

    def confusion(self, theta: Array, block: Block) -> Array:
        """Counts by true class, then by predicted class."""
        return reduce(np.add, (self._tally(theta, piece) for piece in block.split(_SCORED_ROWS)))

    def _tally(self, theta: Array, block: Block) -> Array:
        k, scores = len(self.codes), self._scores(theta, block)
        if k == 2:
            second, said = block.y == self.codes[1], scores[0] > 0
            true, predicted, both = map(np.count_nonzero, (second, said, second & said))
            return np.array([[block.n - true - predicted + both, predicted - both], [true - both, both]])
        cells = np.searchsorted(self.codes, block.y) * k + likeliest(scores)
        return np.bincount(cells, minlength=k * k).reshape(k, k)

    @cached_property
    def _in_place(self) -> bool:
        """Whether the columns can be used as they lie, with their centres taken off afterwards."""
        plain = self.cov_factor.ndim == 1 and self.basis.design.plain and not self.basis.scaled
        return plain and bool((np.abs(self._centre) * self.cov_factor[1:]).max(initial=0) <= _IN_PLACE_OFFSET)

    @cached_property
    def _centre(self) -> Array:
        return np.array(self.basis.centre[:-1])

    def _bases(self, block: Block) -> Array:
        """Of a plain design. A last column with a single label has no term, and so is not among them."""
        return np.asarray(block.x)[: len(self._centre)]

    def _scores(self, theta: Array, block: Block) -> Array:
        coefficients = self.coefficients(theta)
        if not self._in_place:
            return scores_of(self.basis, coefficients, block.x, block.n)
        x, slopes = self._bases(block), coefficients[:, 1:]
        scores = _product(x.T, slopes[0])[None] if len(slopes) == 1 else slopes @ x
        scores += (coefficients[:, 0] - slopes @ self._centre)[:, None]
        return scores

    def _two_classes(self, theta: Array, curvature: bool, block: Block) -> Sums:
        """One weighted least-squares summary holds both the Hessian and the gradient."""
        (first, second), block = self.codes, block._replace(x=np.asarray(block.x))
        sign = (block.y - (first + second) / 2) * (2 / (second - first))
        margin = self._scores(theta, block)[0] * sign
        held = np.maximum(margin, -_SURE)
        root_odds = np.exp(-0.5 * held)
        odds = root_odds * root_odds  # against the row's own class
        loss = np.log1p(odds).sum() + ((held - margin).sum() if margin.min() < -_SURE else 0.0)
        total = 1 + odds
        if not curvature:
            miss = sign * odds / total
            pull = np.full(self.width, miss.sum())
            pull[1:] = _product(self._bases(block), miss) - self._centre * pull[0]
            return Sums(float(loss), pull * self.cov_factor, None)
        working = block._replace(y=sign * total, w=root_odds / total)
        gram = block_moments(self.basis.design, self.basis, working).gram
        return Sums(
            float(loss), gram[-1, :-1] * self.cov_factor, gram[:-1, :-1] * np.outer(self.cov_factor, self.cov_factor)
        )

    def _any_classes(self, theta: Array, curvature: bool, block: Block) -> Sums:
        z = self.basis.matrix(block.x, block.y)[:-1]
        z = self.cov_factor.T @ z if self.cov_factor.ndim == 2 else z * self.cov_factor[:, None]
        logs = log_probabilities(theta.reshape(-1, self.width) @ z)
        p, own = np.exp(logs), np.sign(np.abs(block.y - self.codes[:, None]))
        own = np.subtract(1, own, out=own)  # 1 for the row's class; NaN spreads from a missing label
        # 1 - p would round to zero where a class is all but certain, so the other classes are added up instead.
        rest = (1 - np.eye(len(p))[1:]) @ p
        pull = (own[1:] * rest - (1 - own[1:]) * p[1:]) @ z.T
        hessian = None
        if curvature:
            k = self.width
            hessian = -cross((p[1:, None] * z).reshape(self.size, -1)) if len(p) > 2 else np.empty((k, k))
            for i, weights in enumerate(np.sqrt(p[1:] * rest)):
                hessian[i * k : (i + 1) * k, i * k : (i + 1) * k] = cross(z * weights)
        return Sums(-float(np.vdot(own, logs)), pull.ravel(), hessian)


class Likelihood(NamedTuple):
    """Minus the log-likelihood of these rows, plus theta' penalty theta / 2."""

    logit: Logit
    data: Rows
    penalty: Array | None = None

    def at(self, theta: Array, curvature: bool = True) -> Sums:
        sums = self.data.reduce(partial(self.logit.sums, theta, curvature), Sums.merge, Sums.sound)
        if self.penalty is None:
            return sums
        return sums.merge(Sums(self.charge(theta), -self.penalty @ theta, self.penalty))

    def charge(self, theta: Array) -> float:
        return 0.0 if self.penalty is None else float(theta @ self.penalty @ theta) / 2


def _product(matrix: Array, vector: Array) -> Array:
    """`dot` frees the GIL, but would copy a strided matrix."""
    return matrix.dot(vector) if matrix.flags.forc else matrix @ vector


def scores_of(basis: Basis, coefficients: Array, x: Columns, n: int) -> Array:
    """One row for each class but the first."""
    scores, zeros = np.empty((len(coefficients), n)), np.zeros(n)
    first = 0
    with np.errstate(all="ignore"):
        for piece in Block(x, zeros, range(n)).split(cache_rows(basis.design.height)):
            scores[:, first : first + piece.n] = coefficients @ basis.matrix(piece.x, piece.y)[:-1]
            first += piece.n
    return scores


def with_reference(scores: Array) -> Array:
    return np.vstack([np.zeros(scores.shape[1]), scores])


def likeliest(scores: Array) -> Array:
    return with_reference(scores).argmax(axis=0)


def log_probabilities(scores: Array) -> Array:
    """One row for every class, the first included."""
    logs = with_reference(scores)
    logs -= logs.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    return logs
