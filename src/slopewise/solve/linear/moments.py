"""The one-pass summary of a linear model: the cross-products of its shifted design and response."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra import compiled
from slopewise.algebra.factor import cross
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.models.design import Basis, Design

_CACHE_CELLS = 1 << 16  # half a megabyte: stays in a core's own cache
_ONES = np.ones(_CACHE_CELLS)
_NARROW = 32  # above this height BLAS is as fast as the compiled kernel


class Moments(NamedTuple):
    basis: Basis
    gram: Array
    """Z Z', where Z is the basis's matrix, weighted."""
    n: int

    def merge(self, other: Moments) -> Moments:
        """Blocks of a stream each choose their own centre, so that sorted data needs no second pass."""
        a, b, n = self.basis, other.basis, self.n + other.n
        if a is b or (a.centre, a.scale) == (b.centre, b.scale):
            return Moments(a, self.gram + other.gram, n)
        centre = [p + (q - p) * (other.n / n) for p, q in zip(a.centre, b.centre, strict=True)]
        basis = Basis(a.design, centre, list(map(min, a.scale, b.scale)))
        with np.errstate(all="ignore"):
            return Moments(basis, self.about(basis) + other.about(basis), n)

    def about(self, basis: Basis) -> Array:
        change = basis.change_from(self.basis)
        return change.T @ self.gram @ change

    def sound(self) -> bool:
        return math.isfinite(sum(self.gram.diagonal().tolist()))

    def totals(self) -> tuple[float, float]:
        """The weighted norms of the response about its mean and about zero."""
        count, total, squares = self.gram.item(0), self.gram.item(-1, 0), self.gram.item(-1)
        centre, scale = self.basis.centre[-1], self.basis.scale[-1]
        about_mean = math.sqrt(max(squares - total * (total / count), 0.0)) / scale
        return about_mean, math.hypot(about_mean, math.sqrt(count) * (centre + total / count / scale))


def moments_of(design: Design, data: Rows) -> Moments:
    basis = None
    if data.is_borrowed:
        basis = _basis_for(design, data.sample)
    return data.reduce(partial(block_moments, design, basis), Moments.merge, Moments.sound)


def _basis_for(design: Design, block: Block) -> Basis:
    """Many plain rows near zero are left where they are, so that BLAS can read them in place."""
    return design.basis_for(block.x, block.y, shift_near_zero=bool(design.powers) or block.w is not None)


def cache_rows(height: int) -> int:
    """How many rows of a design to take at a time."""
    return max(_CACHE_CELLS // height, min(8 * height, 2048))


def weighted_matrix(basis: Basis, block: Block) -> Array:
    z = basis.matrix(block.x, block.y)
    if block.w is not None:
        z *= block.w
    return z


@np.errstate(all="ignore")
def block_moments(design: Design, basis: Basis | None, block: Block) -> Moments:
    basis = basis or (_basis_for(design, block) if block.n > cache_rows(3) else design.basis_for(block.x, block.y))
    rows = cache_rows(design.height)
    if block.n <= rows:
        return Moments(basis, cross(weighted_matrix(basis, block)), block.n)
    narrow = design.height <= _NARROW and not basis.scaled and bool(design.bases)
    as_it_lies = design.plain and block.w is None and not (any(basis.centre) or basis.scaled or design.powers)
    if narrow and (kernels := compiled.if_worth_loading()):
        return Moments(basis, compiled_gram(kernels, basis, block), block.n)
    began = time.perf_counter()
    if as_it_lies and len(design.bases) == 1:
        gram = _in_place(block.x[0], block.y)
    elif as_it_lies and isinstance(block.x, np.ndarray) and (block.x.strides[0] == 8 or block.x.strides[1] == 8):
        gram = _in_place(block.x[: len(design.bases)], block.y)
    else:
        gram = np.zeros((design.height, design.height))
        for piece in block.split(rows):
            gram += cross(weighted_matrix(basis, piece))
    if narrow:
        compiled.could_have_saved(time.perf_counter() - began)
    return Moments(basis, gram, block.n)


def _in_place(x: Array, y: Array) -> Array:
    """The Gram matrix of (1, x, y) with no shift, so that BLAS reads the caller's arrays directly."""
    k = 1 if x.ndim == 1 else len(x)
    rows = _CACHE_CELLS if k == 1 else max(3 * _CACHE_CELLS // (2 * k), 1024, 4 * k)  # BLAS needs long runs when wide
    sums: list = [0.0] * 5
    for i in range(0, len(y), rows):
        a, b = x[..., i : i + rows], y[i : i + rows]
        ones = _ONES[: len(b)]
        # matmul reads strided matrices in place where dot would copy them; dot frees the GIL where matmul would not.
        if a.ndim == 1 or a.flags.f_contiguous:
            products = a.dot(a.T), a.dot(b), a.dot(ones), b.dot(b), b.dot(ones)
        else:
            products = a @ a.T, a @ b, a @ ones, b.dot(b), b.dot(ones)
        for j, product in enumerate(products):
            sums[j] += product
    gram = np.empty((k + 2, k + 2))
    gram[1:-1, 1:-1], gram[-1, 1:-1], gram[0, 1:-1], gram[-1, -1], gram[0, -1] = sums
    gram[0, 0], gram[1:, 0], gram[1:-1, -1] = len(y), gram[0, 1:], gram[-1, 1:-1]
    return gram


def compiled_gram(kernels: compiled.Kernels, basis: Basis, block: Block) -> Array:
    design = basis.design
    direct = design.plain and (isinstance(block.x, np.ndarray) or len(design.bases) == 1)
    gram = np.zeros((design.height, design.height))
    centre, powers = np.array(basis.centre), np.array(design.powers, dtype=np.intp).reshape(-1, 3)
    for piece in block.split(block.n if direct else cache_rows(design.height)):
        bases, y = design.columns(piece.x, piece.y)
        x = bases[0][None] if len(bases) == 1 else np.asarray(bases)
        by_rows = len(x) > 1 and x.strides[0] < x.strides[1]
        x, y, w = map(compiled.contiguous, (x.T if by_rows else x, y, _ONES[:0] if piece.w is None else piece.w))
        if design.height == 3:
            kernels.line_gram(x[0], y, w, centre, gram)
        else:
            kernels.add_gram(x, y, w, by_rows, centre, powers, gram)
    return gram
