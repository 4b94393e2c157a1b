"""The likelihood of logistic regression and softmax, with its derivatives, as sums over blocks of rows.

A row z has log-odds theta_k'z for class k against the first, and probabilities p proportional to their exponentials.
With t the indicator of its own class, it adds -t' log p to the loss, (t - p) ⊗ z to the score, and
(diag p - p p') ⊗ z z' to the Hessian.
"""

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

_PIECE_ROWS = 16_384  # a few vectors of this length stay in cache
_LARGEST_MARGIN = 600.0  # its exponential still fits in float64
_IN_PLACE_OFFSET = 1e3  # in spreads: columns this near zero lose only three digits if they are not centred


class Sums(NamedTuple):
    loss: float
    """Minus the log-likelihood."""
    score: Array
    """The gradient of the log-likelihood."""
    hessian: Array | None

    def merge(self, other: Sums) -> Sums:
        hessian = None if self.hessian is None else self.hessian + other.hessian
        return Sums(self.loss + other.loss, self.score + other.score, hessian)

    def sound(self) -> bool:
        return bool(np.isfinite([self.loss, *self.score, 0.0 if self.hessian is None else self.hessian.trace()]).all())


class LinearPredictor(NamedTuple):
    """In the centred basis, which keeps the digits of the log-odds when a column lies far from zero."""

    basis: Basis
    coefficients: Array

    def log_odds(self, x: Columns, n: int) -> Array:
        """One row for each class but the first."""
        log_odds = np.empty((len(self.coefficients), n))
        first = 0
        with np.errstate(all="ignore"):
            for piece in Block(x, np.zeros(n), range(n)).split(cache_rows(self.basis.design.height)):
                log_odds[:, first : first + piece.n] = self.coefficients @ self.basis.matrix(piece.x, piece.y)[:-1]
                first += piece.n
        return log_odds


@dataclass(frozen=True)
class Logit:
    """The model. theta holds the classes one after another, in coordinates whose rows z are of about unit size."""

    basis: Basis
    scaling: Array
    """Carries one class's coordinates to coefficients of the basis's rows. A vector scales each row alone."""
    codes: Array
    """The value of y that stands for each class."""

    @property
    def width(self) -> int:
        return self.scaling.shape[-1]

    @property
    def size(self) -> int:
        return (len(self.codes) - 1) * self.width

    def lifted(self, columns: Array) -> Array:
        """Columns of one class's coordinates, as columns of coefficients."""
        return self.scaling @ columns if self.scaling.ndim == 2 else self.scaling[:, None] * columns

    def predictor(self, theta: Array) -> LinearPredictor:
        return LinearPredictor(self.basis, self.lifted(theta.reshape(-1, self.width).T).T)

    def sums(self, theta: Array, curvature: bool, block: Block) -> Sums:
        with np.errstate(all="ignore"):
            two = len(self.codes) == 2 and self.scaling.ndim == 1 and (curvature or self._in_place)
            rows = _PIECE_ROWS if two else cache_rows(self.size if curvature else self.width)
            each = partial(self._two_classes if two else self._any_classes, theta, curvature)
            return reduce(Sums.merge, map(each, block.split(rows)))

    def confusion(self, theta: Array, block: Block) -> Array:
        """Counts by true class, then by predicted class."""
        return reduce(np.add, (self._piece_confusion(theta, piece) for piece in block.split(_PIECE_ROWS)))

    def _piece_confusion(self, theta: Array, block: Block) -> Array:
        k = len(self.codes)
        log_odds = self._log_odds(theta, block)
        if k == 2:
            second, said = block.y == self.codes[1], log_odds[0] > 0
            true, predicted, both = map(np.count_nonzero, (second, said, second & said))
            return np.array([[block.n - true - predicted + both, predicted - both], [true - both, both]])
        cells = np.searchsorted(self.codes, block.y) * k + likeliest(log_odds)
        return np.bincount(cells, minlength=k * k).reshape(k, k)

    @cached_property
    def _in_place(self) -> bool:
        """Whether the columns can be used as they lie, with their centres taken off afterwards."""
        plain = self.scaling.ndim == 1 and self.basis.design.plain and not self.basis.scaled
        return plain and bool((np.abs(self._centre) * self.scaling[1:]).max(initial=0) <= _IN_PLACE_OFFSET)

    @cached_property
    def _centre(self) -> Array:
        return np.array(self.basis.centre[:-1])

    def _bases(self, block: Block) -> Array:
        """Of a plain design. A last column with a single label has no term, and so is not among them."""
        return np.asarray(block.x)[: len(self._centre)]

    def _log_odds(self, theta: Array, block: Block) -> Array:
        predictor = self.predictor(theta)
        if not self._in_place:
            return predictor.log_odds(block.x, block.n)
        x, slopes = self._bases(block), predictor.coefficients[:, 1:]
        log_odds = _product(x.T, slopes[0])[None] if len(slopes) == 1 else slopes @ x
        log_odds += (predictor.coefficients[:, 0] - slopes @ self._centre)[:, None]
        return log_odds

    def _two_classes(self, theta: Array, curvature: bool, block: Block) -> Sums:
        """The Gram matrix of IRLS, with weights p(1 - p) and residuals (t - p)/(p(1 - p)), holds Hessian and score."""
        first, second = self.codes
        block = block._replace(x=np.asarray(block.x))
        sign = (block.y - (first + second) / 2) * (2 / (second - first))
        margin = self._log_odds(theta, block)[0] * sign
        clipped = np.maximum(margin, -_LARGEST_MARGIN)
        root_odds = np.exp(-0.5 * clipped)
        odds = root_odds * root_odds  # against the row's own class
        loss = np.log1p(odds).sum()
        if margin.min() < -_LARGEST_MARGIN:
            loss += (clipped - margin).sum()
        total = 1 + odds
        if not curvature:
            residuals = sign * odds / total
            score = np.full(self.width, residuals.sum())
            score[1:] = _product(self._bases(block), residuals) - self._centre * score[0]
            return Sums(float(loss), score * self.scaling, None)
        working = block._replace(y=sign * total, w=root_odds / total)
        gram = block_moments(self.basis.design, self.basis, working).gram
        hessian = gram[:-1, :-1] * np.outer(self.scaling, self.scaling)
        return Sums(float(loss), gram[-1, :-1] * self.scaling, hessian)

    def _any_classes(self, theta: Array, curvature: bool, block: Block) -> Sums:
        z = self.basis.matrix(block.x, block.y)[:-1]
        z = self.scaling.T @ z if self.scaling.ndim == 2 else z * self.scaling[:, None]
        logs = log_probabilities(theta.reshape(-1, self.width) @ z)
        p = np.exp(logs)
        own = np.sign(np.abs(block.y - self.codes[:, None]))
        own = np.subtract(1, own, out=own)  # 1 for the row's class; NaN spreads from a missing label
        # 1 - p would round to zero where a class is all but certain, so the other classes are added up instead.
        rest = (1 - np.eye(len(p))[1:]) @ p
        score = (own[1:] * rest - (1 - own[1:]) * p[1:]) @ z.T
        hessian = None
        if curvature:
            k = self.width
            hessian = -cross((p[1:, None] * z).reshape(self.size, -1)) if len(p) > 2 else np.empty((k, k))
            for i, weights in enumerate(np.sqrt(p[1:] * rest)):
                hessian[i * k : (i + 1) * k, i * k : (i + 1) * k] = cross(z * weights)
        return Sums(-float(np.vdot(own, logs)), score.ravel(), hessian)


class Likelihood(NamedTuple):
    """Minus the log-likelihood of these rows, plus theta' penalty theta / 2."""

    logit: Logit
    data: Rows
    penalty: Array | None = None

    def at(self, theta: Array, curvature: bool = True) -> Sums:
        sums = self.data.reduce(partial(self.logit.sums, theta, curvature), Sums.merge, Sums.sound)
        if self.penalty is None:
            return sums
        return sums.merge(Sums(self.penalty_at(theta), -self.penalty @ theta, self.penalty))

    def penalty_at(self, theta: Array) -> float:
        return 0.0 if self.penalty is None else float(theta @ self.penalty @ theta) / 2


def _product(matrix: Array, vector: Array) -> Array:
    """`dot` frees the GIL, but would copy a strided matrix."""
    return matrix.dot(vector) if matrix.flags.forc else matrix @ vector


def with_reference(log_odds: Array) -> Array:
    return np.vstack([np.zeros(log_odds.shape[1]), log_odds])


def likeliest(log_odds: Array) -> Array:
    return with_reference(log_odds).argmax(axis=0)


def log_probabilities(log_odds: Array) -> Array:
    """One row for every class, the first included."""
    logs = with_reference(log_odds)
    logs -= logs.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    return logs
