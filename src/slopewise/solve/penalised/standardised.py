"""A regression on standardised columns, from the Gram matrix of a shifted basis."""

import math
from functools import cached_property

import numpy as np

from slopewise.algebra.factor import EPS
from slopewise.columns import Array
from slopewise.models.design import Basis

_CANCELLED = 1e-13  # of a column's mean square: a smaller variance is the rounding of its sums
_LAST_DIGITS = 4 * EPS  # of a column's mean: a smaller spread is the rounding of its values


class Terms:
    """The model's own terms, in those of a basis. The penalty is on x², which is no multiple of (x - centre)²."""

    def __init__(self, basis: Basis) -> None:
        design = basis.design
        # Scaled so that the powers of an x far from zero cannot overflow.
        scale = [
            min(factor, math.ldexp(1.0, -math.frexp(centre)[1])) if len(chain) > 1 else factor
            for chain, centre, factor in zip(design.chains, basis.centre, basis.scale, strict=True)
        ]
        self.basis, self.own = basis, Basis(design, [0.0] * len(scale), scale)
        change = self.own.change_from(basis)
        self.offsets = change[0, 1:-1].copy()
        self._change = change[1:-1, 1:-1] if design.powers else None

    def of(self, rows: Array) -> Array:
        """From rows that belong to the basis's terms, those of the model's, less their `offsets`."""
        return rows if self._change is None else self._change.T @ rows

    def bound(self, sizes: Array) -> Array:
        """The size of what is summed in each of the model's terms."""
        return sizes if self._change is None else np.abs(self._change.T) @ sizes

    def in_basis(self, slopes: Array) -> Array:
        """Rows of the model's coefficients, as the basis's."""
        return slopes if self._change is None else slopes @ self._change.T


class Standardised:
    """Columns of weighted mean 0 and variance 1, without those that are constant, and a centred response."""

    def __init__(self, terms: Terms, gram: Array) -> None:
        self.terms, self.weight = terms, float(gram[0, 0])
        self.means = gram[0, 1:] / self.weight
        covariance = gram[1:, 1:] / self.weight - np.outer(self.means, self.means)
        among = terms.of(terms.of(covariance[:-1, :-1]).T)
        sizes = np.sqrt(gram.diagonal()[1:] / self.weight)
        spreads = np.sqrt(np.maximum(among.diagonal(), 0.0))
        self.own_means = terms.of(self.means[:-1]) + terms.offsets
        rounding = math.sqrt(_CANCELLED) * terms.bound(sizes[:-1]) + _LAST_DIGITS * np.abs(self.own_means)
        self.varies = spreads > rounding
        self.spreads = spreads[self.varies]
        self.gram = among[np.ix_(self.varies, self.varies)] / self.spreads / self.spreads[:, None]
        self.correlations = terms.of(covariance[:-1, -1])[self.varies] / self.spreads
        """The covariance of each column with the response."""

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues of `gram` that are more than rounding, and their vectors."""
        values, vectors = np.linalg.eigh(self.gram)
        kept = values > EPS * math.sqrt(len(values)) * values.max(initial=0.0)
        return values[kept], vectors[:, kept]

    def slopes(self, path: Array) -> Array:
        """Rows of standardised coefficients, as those of the model's terms."""
        slopes = np.zeros((len(path), len(self.varies)))
        slopes[:, self.varies] = path / self.spreads
        return slopes

    def residual_forms(self, path: Array) -> Array:
        """For each row of coefficients, the v with residual v Z, where Z is the basis's matrix."""
        slopes = self.terms.in_basis(self.slopes(path))
        intercepts = self.means[-1] - slopes @ self.means[:-1]
        return np.column_stack([-intercepts, -slopes, np.ones(len(path))])
