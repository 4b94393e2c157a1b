"""Residuals and their products with the design, to about 28 digits, from float64 and BLAS alone.

Each factor is cut into slices of 20 bits on a common grid. A product of two slices then has 40 bits, and up to 2^13 of
them add up with no rounding at all, in whatever order BLAS chooses.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models.design import Basis

# Adding one rounds a number below 1 to 2^-20, and to 2^-40. As arrays, they need no converting in each call.
_FIRST, _SECOND = np.array(1.5 * 2.0**32), np.array(1.5 * 2.0**12)
_HALVE = 2.0**27 + 1  # Veltkamp's constant: splits a float64 into two halves whose products are exact
_MOST_ROWS = 8192
_CELLS = 1 << 15
# Picks, from (v1, v2, v3, v2 + v3, v, 0), what multiplies each slice of the design in each slice of the residual.
_PAIRING = np.array([[0, 5, 5], [1, 0, 5], [2, 3, 4]])


class Products(NamedTuple):
    """Of the weighted residual r: each entry of Z r as numbers that are still to be added, and r'r."""

    terms: list[list[float]]
    squares: float

    def merge(self, other: "Products") -> "Products":
        rows = [a + b for a, b in zip(self.terms, other.terms, strict=True)]
        return Products(
            [[high := math.fsum(row), math.fsum([*row, -high])] for row in rows], self.squares + other.squares
        )

    def totals(self) -> Array:
        return np.array(list(map(math.fsum, self.terms)))


def exact_products(basis: Basis, v: Array, v_low: Array | None, block: Block) -> Products:
    """The products of the residual r = (v + v_low) Z, where Z is the basis's matrix before any rounding."""
    m = len(v)
    partials, squares = [], 0.0
    for piece in block.split(min(_MOST_ROWS, max(256, _CELLS // m))):
        z, z_low = _exact_matrix(basis, piece)
        size = np.ldexp(1.0, np.frexp(np.maximum.reduce(np.abs(z), 1))[1])
        design = _slices(z, z_low, size[:, None], 3).reshape(3 * m, -1)
        scaled = v * size
        v_size = _power_above(scaled)
        parts = _slices(scaled, None if v_low is None else v_low * size, v_size, 6)
        np.add(parts[1], parts[2], out=parts[3])
        np.add(parts[0], parts[3], out=parts[4])
        first, second, low = parts.take(_PAIRING, axis=0).reshape(3, -1).dot(design)
        high = first + second
        low += (first - high) + second
        r = high + low
        low += high - r
        if piece.w is not None:
            r *= piece.w
        squares += float(r.dot(r)) * v_size * v_size
        if piece.w is not None:
            r, low = r * piece.w, low * piece.w * piece.w
        r_size = _power_above(r)
        products = design.dot(_slices(r, low, r_size, 3).T).reshape(3, m, 3)
        products *= size[:, None] * (v_size * r_size)
        partials.append(products.transpose(1, 0, 2).reshape(m, 9))
    return Products((partials[0] if len(partials) == 1 else np.hstack(partials)).tolist(), squares)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """a + b, and exactly what rounding it lost."""
    total = a + b
    shadow = total - a
    return total, (a - (total - shadow)) + (b - shadow)


def _power_above(values: Array) -> float:
    return math.ldexp(1.0, math.frexp((sizes := np.abs(values)).item(sizes.argmax()))[1])


def _slices(high: Array, low: Array | None, size: Array | float, room: int) -> Array:
    """(high + low)/size as three slices, at the front of `room` rows."""
    out = np.zeros((room, *high.shape))
    first, second, rest = out[0], out[1], out[2]
    np.divide(high, size, out=rest)
    np.subtract(rest + _FIRST, _FIRST, out=first)
    rest -= first
    np.subtract(rest + _SECOND, _SECOND, out=second)
    rest -= second
    if low is not None:
        rest += low / size
    return out


def _exact_matrix(basis: Basis, block: Block) -> tuple[Array, Array]:
    """The basis's matrix, and what rounding lost of it: rounding the powers alone would cost Filip half its digits."""
    design = basis.design
    bases, y = design.columns(block.x, block.y)
    k, filler = len(design.bases), [0.0] * len(design.powers)
    raw = np.zeros((design.height, block.n))
    raw[1 : k + 1], raw[-1] = bases if k else 0, y
    shifts = np.array([1.0, *(-c for c in basis.centre[:k]), *filler, -basis.centre[-1]])
    z, low = two_sum(raw, shifts[:, None])
    if basis.scaled:
        scale = np.array([1.0, *basis.scale[:k], *filler, basis.scale[-1]])[:, None]
        z, low = z * scale, low * scale
    for row, a, b in design.powers:
        (a1, a2), (b1, b2) = _halves(z[a]), _halves(z[b])
        z[row] = z[a] * z[b]
        low[row] = ((a1 * b1 - z[row]) + a1 * b2 + a2 * b1) + a2 * b2 + (z[a] * low[b] + low[a] * z[b])
    return z, low


def _halves(a: Array) -> tuple[Array, Array]:
    spread = a * _HALVE
    high = spread - (spread - a)
    return high, a - high
