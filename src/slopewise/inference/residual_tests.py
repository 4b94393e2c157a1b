"""Significance tests on the residuals of a fit, taken as linear about its optimum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array, Columns
from slopewise.noise.scatter import serial
from slopewise.noise.scatter.batch import RANK_TOLERANCE, Batch, Projected, in_order, reordered, scaled
from slopewise.noise.scatter.sandwich import sandwich

_SMOOTH_TERMS = 2
_MOST_DEGREE = 10  # of the Legendre terms that a model is taken to span already
_NEW_TERM = 1e-6  # of its sum of squares must lie outside the model's span
_NOTHING_LEFT = 1e-20  # of the residual sum, which callers scale to 1
_TINY = 1e-30


class Residuals(NamedTuple):
    q: Array
    """Orthonormal columns that span what the parameters can change."""
    r: Array
    """The residuals, with nothing left in that span."""

    @classmethod
    def of(cls, jacobian: Array, r: Array) -> Residuals:
        """The Jacobian's columns should already be nearly orthogonal."""
        sizes, directions = np.linalg.eigh(jacobian.T @ jacobian)
        kept = sizes > RANK_TOLERANCE * sizes.max(initial=0.0)
        q = jacobian @ (directions[:, kept] / np.sqrt(sizes[kept]))
        return cls(q, r - q @ (r @ q))

    @property
    def dof(self) -> int:
        return len(self.r) - self.q.shape[1]

    @property
    def squares(self) -> float:
        return float(self.r @ self.r)

    def without(self, rows: Sequence[int]) -> Residuals:
        return Residuals.of(np.delete(self.q, rows, axis=0), np.delete(self.r, rows)) if len(rows) else self

    def weighted(self, weights: Array) -> Residuals:
        return Residuals.of(self.q * weights[:, None], self.r * weights)

    def with_terms(self, terms: Array, most: int) -> Residuals:
        """Fitted with the first `most` of these rows that the model does not span already."""
        span = self.q
        for term in terms:
            rest = term - span @ (term @ span)
            if rest @ rest > _NEW_TERM * (term @ term) and span.shape[1] < self.q.shape[1] + most:
                span = np.column_stack([span, rest / np.sqrt(rest @ rest)])
        return Residuals(span, self.r - span @ (self.r @ span))

    def smoothed(self, along: Array, weights: Array) -> Residuals:
        """With the two smoothest terms that the model lacks. The rows have these `weights`."""
        if not np.ptp(along) > 0:
            return self
        u = 2 * (along - along.min()) / np.ptp(along) - 1
        terms = np.polynomial.legendre.legvander(u, min(self.q.shape[1], _MOST_DEGREE) + _SMOOTH_TERMS).T
        return self.with_terms(terms * weights, min(_SMOOTH_TERMS, self.dof - 2))

    def p_value(self, larger: Residuals, least_variance: float = 0.0) -> float:
        """Of the F test against a fit with more terms."""
        from scipy.special import fdtrc

        added = self.dof - larger.dof
        if not added or self.squares < _NOTHING_LEFT:
            return 1.0
        variance = max(larger.squares / larger.dof, least_variance, _TINY)
        return float(fdtrc(added, larger.dof, max(self.squares - larger.squares, 0) / added / variance))

    def _batch(self, along: Array) -> tuple[Batch, Array | None]:
        return in_order(Batch(self.r[None], along[None, None], along[None], np.array([len(along)])))

    def neighbours(self, along: Array) -> tuple[float, float]:
        """The correlation of the mean residuals at neighbouring x, and its standard error."""
        correlation, error = serial.lag_one(self._batch(along)[0], 0)
        return float(correlation[0]), float(error[0])

    @np.errstate(all="ignore")
    def is_plain(self, fitted: Array, along: Array) -> bool:
        """Whether nothing speaks against equal and independent scatter."""
        covariates = scaled(np.array([[fitted, along]]))[0]
        batch, order = in_order(Batch(self.r[None], covariates, along[None], np.array([len(along)])))
        found = sandwich(batch, reordered(self.q.T[None], order))
        return not (found.uneven[0] or found.serial[0])

    def is_serial(self, along: Array) -> bool:
        batch, order = self._batch(along)
        rows = Projected(reordered(self.q.T[None], order), batch.residuals, np.array([self.q.shape[1]]))
        with np.errstate(all="ignore"):
            return bool(serial.judge(batch, rows, rows).found[0])


def pure_error(x: Columns, r: Array, weights: Array) -> tuple[float, int]:
    """The weighted residuals' sum of squares about the means of replicates, and its degrees of freedom."""
    if not len(x):
        return 0.0, 0
    index = np.unique(x[0] if len(x) == 1 else np.transpose(x), axis=0, return_inverse=True)[1].ravel()
    weights = weights / weights.max()
    means = np.bincount(index, weights * r) / np.bincount(index, weights * weights)
    within = r - weights * means[index]
    return float(within @ within), len(r) - len(means)
