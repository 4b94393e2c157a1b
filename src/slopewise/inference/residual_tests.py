"""Significance tests on the residuals of a fit, taken as linear about its optimum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import cross
from slopewise.columns import Array

_MOST_OUTLIERS = 20
_SMOOTH_TERMS = 2
_STRAIGHT_RATIOS = (1.3, 1.7, 2.3, 3.3, 5, 8, 15, 40)
_GEOMETRIC_RATIOS = (10, 30, 100, 1000)
_MOST_DEGREE = 10  # of the Legendre terms that a model is taken to span already
_NEW_TERM = 1e-6  # of its sum of squares must lie outside the model's span
_RANK_TOLERANCE = 1e-10
_LEAST_ROOM = 1e-8  # one minus the leverage: a row with less is fitted exactly, whatever its value
_NOTHING_LEFT = 1e-20  # of the residual sum, which callers scale to 1
_TINY = 1e-30
_RUNS_SHARE = 0.2  # of the false alarms for lack of fit, the part that goes to the test for runs


class Residuals(NamedTuple):
    q: Array
    """Orthonormal columns that span what the parameters can change."""
    r: Array
    """The residuals, with nothing left in that span."""

    @classmethod
    def of(cls, jacobian: Array, r: Array) -> Residuals:
        """The Jacobian's columns should already be nearly orthogonal."""
        sizes, directions = np.linalg.eigh(jacobian.T @ jacobian)
        kept = sizes > _RANK_TOLERANCE * sizes.max(initial=0.0)
        q = jacobian @ (directions[:, kept] / np.sqrt(sizes[kept]))
        return cls(q, r - q @ (r @ q))

    @property
    def dof(self) -> int:
        return len(self.r) - self.q.shape[1]

    def without(self, rows: Sequence[int]) -> Residuals:
        return Residuals.of(np.delete(self.q, rows, axis=0), np.delete(self.r, rows)) if len(rows) else self

    def outliers(self, level: float) -> list[int]:
        """Rows whose deleted residuals are too large for the worst of this many, by Student's t.

        The worst are set aside one after another, so that two outliers cannot hide each other.
        """
        from scipy.special import stdtr

        rest, rows = self, list(range(len(self.r)))
        removed: list[int] = []
        count = 0
        for turn in range(min(max(1, self.dof // 8), _MOST_OUTLIERS)):
            room = 1 - np.vecdot(rest.q, rest.q)
            reductions = np.where(room > _LEAST_ROOM, rest.r**2 / np.maximum(room, _LEAST_ROOM), 0)
            worst, total = int(reductions.argmax()), float(rest.r @ rest.r)
            if total < _NOTHING_LEFT:
                break
            t = math.sqrt(reductions[worst] * (rest.dof - 1) / max(total - reductions[worst], _TINY))
            p = 2 * len(rows) * stdtr(rest.dof - 1, -t)
            removed.append(rows.pop(worst))
            if p < (level if turn == count else level / 10):
                count = turn + 1
            elif turn > count + 1:
                break
            rest = rest.without([worst])
        return removed[:count]

    def lack_of_fit(self, along: Array) -> float:
        """The p-value for a pattern along x: an F test of smooth terms that the model lacks, and a test for runs."""
        from scipy.special import fdtrc, ndtr

        total = float(self.r @ self.r)
        if not np.ptp(along) > 0 or total < _NOTHING_LEFT:
            return 1.0
        u = 2 * (along - along.min()) / np.ptp(along) - 1
        span, added = self.q, 0
        for term in np.polynomial.legendre.legvander(u, min(self.q.shape[1], _MOST_DEGREE) + _SMOOTH_TERMS).T:
            rest = term - span @ (term @ span)
            if rest @ rest > _NEW_TERM * (term @ term) and added < min(_SMOOTH_TERMS, self.dof - 2):
                span = np.column_stack([span, rest / math.sqrt(rest @ rest)])
                added += 1
        if not added:
            return 1.0
        reduction = float(np.sum((self.r @ span) ** 2))
        smooth = fdtrc(added, self.dof - added, reduction / added * (self.dof - added) / max(total - reduction, _TINY))
        ordered = self.r[np.argsort(along, kind="stable")]
        runs = ndtr(-float(ordered[1:] @ ordered[:-1]) / total * math.sqrt(len(u)))
        return min(smooth / (1 - _RUNS_SHARE), runs / _RUNS_SHARE)

    def heteroscedasticity(self, along: Array) -> tuple[float, float]:
        """The p-value for scatter that changes steadily along the data, and its ratio from one end to the other.

        A restricted likelihood ratio, in which each trial scatter gets its own weighted fit. It is softened where the
        tails are heavy.
        """
        from scipy.special import chdtrc

        _, index, counts = np.unique(along, return_inverse=True, return_counts=True)
        if len(counts) < 2 or self.dof < 6 or self.r @ self.r < _NOTHING_LEFT:
            return 1.0, 1.0
        rank = (np.cumsum(counts) - counts / 2)[index] / len(along)
        rows = np.vstack([self.q.T, self.r])

        def deviance(log_sigma: Array) -> float:
            pivots = np.linalg.cholesky(cross(rows * np.exp(-log_sigma))).diagonal()
            return 2 * float(log_sigma.sum() + np.log(pivots[:-1]).sum() + self.dof * math.log(pivots[-1]))

        # Scatter that rises in a straight line, or geometrically for the largest ratios, from either end.
        trials = [np.log1p((ratio - 1) * u) for ratio in _STRAIGHT_RATIOS for u in (rank, 1 - rank)]
        trials += [math.log(ratio) * u for ratio in _GEOMETRIC_RATIOS for u in (rank, 1 - rank)]
        scores = list(map(deviance, trials))
        best = trials[int(np.argmin(scores))]
        levelled = Residuals.of(self.q / np.exp(best)[:, None], self.r / np.exp(best)).r ** 2
        tails = max(1.0, float(levelled.var() / levelled.mean() ** 2) / 2)
        statistic = max(deviance(0 * rank) - min(scores), 0.0) / tails
        return float(chdtrc(1, statistic)), math.exp(best[rank.argmax()] - best[rank.argmin()])
