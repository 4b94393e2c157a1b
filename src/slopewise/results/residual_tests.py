"""Significance tests on the residuals of a fit, taken as linear about its optimum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.table import Array

_MOST_OUTLIERS = 20
_BEND_TERMS = 2
_RUNS_SHARE = 0.2  # of the false alarms for a bend, the part that goes to the test for runs


class Residuals(NamedTuple):
    q: Array
    """Orthonormal columns that span what the parameters can change."""
    r: Array
    """The residuals, with nothing left in that span."""

    @classmethod
    def of(cls, jacobian: Array, r: Array) -> Residuals:
        """The Jacobian's columns should already be nearly orthogonal."""
        sizes, directions = np.linalg.eigh(jacobian.T @ jacobian)
        kept = sizes > 1e-10 * sizes.max(initial=0.0)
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
            gains = np.where(room > 1e-8, rest.r**2 / np.maximum(room, 1e-8), 0)
            worst, total = int(gains.argmax()), float(rest.r @ rest.r)
            if total < 1e-20:
                break
            t = math.sqrt(gains[worst] * (rest.dof - 1) / max(total - gains[worst], 1e-30))
            p = 2 * len(rows) * stdtr(rest.dof - 1, -t)
            removed.append(rows.pop(worst))
            if p < (level if turn == count else level / 10):
                count = turn + 1
            elif turn > count + 1:
                break
            rest = rest.without([worst])
        return removed[:count]

    def bend(self, along: Array) -> float:
        """The p-value for a pattern along x: an F test of smooth terms that the model lacks, and a test for runs."""
        from scipy.special import fdtrc, ndtr

        total = float(self.r @ self.r)
        if not np.ptp(along) > 0 or total < 1e-20:
            return 1.0
        u = 2 * (along - along.min()) / np.ptp(along) - 1
        span, added = self.q, 0
        for term in np.polynomial.legendre.legvander(u, min(self.q.shape[1], 10) + _BEND_TERMS).T:
            rest = term - span @ (term @ span)
            if rest @ rest > 1e-6 * (term @ term) and added < min(_BEND_TERMS, self.dof - 2):
                span, added = np.column_stack([span, rest / math.sqrt(rest @ rest)]), added + 1
        if not added:
            return 1.0
        gain = float(np.sum((self.r @ span) ** 2))
        smooth = fdtrc(added, self.dof - added, gain / added * (self.dof - added) / max(total - gain, 1e-30))
        ordered = self.r[np.argsort(along, kind="stable")]
        runs = ndtr(-float(ordered[1:] @ ordered[:-1]) / total * math.sqrt(len(u)))
        return min(smooth / (1 - _RUNS_SHARE), runs / _RUNS_SHARE)

    def funnel(self, along: Array) -> tuple[float, float]:
        """The p-value for scatter that changes steadily along the data, and its ratio from one end to the other.

        A likelihood ratio for a variance that is exponential in the rank, softened where the tails are heavy.
        """
        from scipy.special import chdtrc

        room = 1 - np.vecdot(self.q, self.q)
        squares = self.r[room > 1e-8] ** 2 / room[room > 1e-8]
        _, index, counts = np.unique(along[room > 1e-8], return_inverse=True, return_counts=True)
        if len(counts) < 2 or self.dof < 6 or squares.sum() < 1e-20:
            return 1.0, 1.0
        rank = (np.cumsum(counts) - counts / 2)[index] / len(squares) - 0.5
        slopes = np.linspace(-12, 12, 97)
        means = np.array([squares @ np.exp(-slope * rank) for slope in slopes]) / len(squares)
        best = int(means.argmin())
        levelled = squares * np.exp(-slopes[best] * rank) / means[best]
        statistic = self.dof * math.log(squares.mean() / means[best]) / max(1.0, float(levelled.var()) / 2)
        return float(chdtrc(1, statistic)), math.exp(slopes[best] / 2)
