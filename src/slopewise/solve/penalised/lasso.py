"""The exact lasso path, by the homotopy of Osborne, Presnell and Turlach (2000).

It minimises b'Gb/2 - c'b + t|b|. While the set A of nonzero coefficients and their signs s stay the same, the solution
is linear in t: b = inv(G_AA) (c_A - t s). So is each column's correlation with the residual, c - Gb. As t falls, the
set changes only when a coefficient reaches zero, or the correlation of a column outside it reaches ±t.
"""

import math

import numpy as np

from slopewise.columns import Array
from slopewise.errors import FitError

_ROUNDING = 1e-13  # of the largest correlation: what is smaller is taken for zero
_TIE = 1e-9  # of the strength: the first of columns that tie enters, so that rounding never picks between duplicates
_DEPENDENT = 1e-14  # of a column's variance: with less outside the active columns, it follows from them
_TURNS_A_COLUMN = 50  # a column seldom enters more than twice


class _ActiveSet:
    """It keeps a factor R of M' inv(G_AA) M, where M holds the rows A of [G, I]. A change costs one product with R."""

    def __init__(self, gram: Array, correlations: Array) -> None:
        p = len(gram)
        self.gram, self.size = gram, 0
        self.targets = np.array([correlations, np.zeros(p)])
        self.signs = self.targets[1]
        self.factor = np.empty((p, 2 * p))
        self.lines = np.zeros((2, 2 * p))
        """[Gb, b] is the first row less t times the second."""

    def add(self, column: int, sign: float) -> bool:
        """A step of Cholesky's method. False if the column follows from the active ones."""
        p, factor = len(self.gram), self.factor[: self.size]
        row = -factor[:, column].dot(factor)
        row[:p] += self.gram[column]
        row[p + column] = 1.0
        if row[column] <= _DEPENDENT:
            return False
        row /= math.sqrt(row[column])
        self.factor[self.size] = row
        self.size += 1
        self.signs[column] = sign
        self.lines += self.targets.dot(row[p:])[:, None] * row
        return True

    def remove(self, column: int) -> None:
        """A Householder reflection gathers the column's part in the last row, which is dropped."""
        p, factor = len(self.gram), self.factor[: self.size]
        normal = factor[:, p + column].copy()
        normal[-1] += math.copysign(np.linalg.norm(normal), normal[-1])
        factor -= np.outer(normal, normal.dot(factor) * (2 / normal.dot(normal)))
        factor[:, p + column] = 0.0
        self.size -= 1
        self.signs[column] = 0.0
        self.lines = (self.targets @ factor[:-1, p:].T) @ factor[:-1]


@np.errstate(divide="ignore", invalid="ignore")
def lasso_path(gram: Array, correlations: Array, strengths: Array) -> Array:
    """The coefficients at each of the falling `strengths`, a row each. `gram` has a unit diagonal."""
    p, path = len(gram), np.zeros((len(strengths), len(gram)))
    strength = float(np.abs(correlations).max(initial=0.0))
    if strength <= strengths[-1]:
        return path
    active, rounding = _ActiveSet(gram, correlations), _ROUNDING * strength
    dependent = np.zeros(p, dtype=bool)
    done = np.count_nonzero(strengths >= strength * (1 - _ROUNDING))
    for _ in range(_TURNS_A_COLUMN * (p + 1)):
        (fitted, at_zero), (fitted_fall, fall) = active.lines.reshape(2, 2, p)
        left = correlations - fitted
        signs = np.sign(left)
        # Each column's condition holds while t*slack >= excess.
        excess = np.where(active.signs, -active.signs * at_zero, np.abs(left))
        slack = np.where(active.signs, -active.signs * fall, 1 - signs * fitted_fall)
        turns = excess / np.maximum(slack, excess / strength)
        turns[dependent | (excess <= rounding)] = 0.0
        strength = float(turns.max())
        reached = np.count_nonzero(strengths >= strength)
        path[done:reached] = at_zero - strengths[done:reached, None] * fall
        done = max(done, reached)
        if done == len(strengths):
            return np.where(np.abs(path) > rounding, path, 0.0)
        column = int((turns >= strength * (1 - _TIE)).argmax())
        if active.signs[column]:
            active.remove(column)
            dependent[:] = False
        else:
            dependent[column] = not active.add(column, signs[column])
    raise FitError("The lasso did not settle, as its columns are nearly the same. Use ridge, or a larger lasso.")
