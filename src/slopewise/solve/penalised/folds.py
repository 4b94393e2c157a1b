"""The Gram matrix of each cross-validation fold, in one pass.

A row's fold follows from values alone, so neither the order of the rows nor their split into blocks matters. Few rows
are sorted by the response and dealt out in turn, which makes the folds equal and independent of units. Many cannot be
sorted in a pass, and go by a hash of their values.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import cross
from slopewise.columns import Array
from slopewise.data.block import Block, join
from slopewise.data.rows import Rows
from slopewise.models.design import Basis, Design
from slopewise.solve.domain import refuse_undefined
from slopewise.solve.linear.moments import Moments, cache_rows

FOLDS = 5
_MOST_DEALT = 10_000  # above this, hashed folds are equal to a few percent
_LOPSIDED = 50.0  # the chi-square of the folds' sizes, which distinct rows pass with chance 4e-10
_CACHES = 2  # the size of one product, in pieces that fit the cache: the quickest measured at 50 columns
_GOLDEN, _MIXERS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # of Steele's SplitMix64


class Folds(NamedTuple):
    moments: Moments
    """Its Gram matrices are stacked, one for each fold."""
    counts: Array


Gathered = Block | Folds
"""The rows themselves, for as long as they are few."""


def folds_of(design: Design, data: Rows) -> Folds:
    gathered = data.reduce(partial(_gathered, design), partial(_merged, design), _is_sound)
    folds = _summed(design, gathered, _dealt) if isinstance(gathered, Block) else _evened(gathered)
    if not _is_sound(folds):
        refuse_undefined([*design.bases, design.offset], data)
    return folds


def _gathered(design: Design, block: Block) -> Gathered:
    return join([block]) if block.n <= _MOST_DEALT else _summed(design, block, _hashed)


@np.errstate(all="ignore")
def _merged(design: Design, a: Gathered, b: Gathered) -> Gathered:
    if isinstance(a, Block) and isinstance(b, Block):
        return _gathered(design, join([a, b]))
    a, b = (_summed(design, each, _hashed) if isinstance(each, Block) else each for each in (a, b))
    return Folds(a.moments.merge(b.moments), a.counts + b.counts)


def _is_sound(gathered: Gathered) -> bool:
    return bool(np.isfinite(gathered.columns if isinstance(gathered, Block) else gathered.moments.gram).all())


def _evened(folds: Folds) -> Folds:
    """Copies of a row hash alike. If they are so many as to unbalance the folds, each gets its share of every row."""
    equal = folds.moments.n / FOLDS
    if np.square(folds.counts - equal).sum() <= _LOPSIDED * equal:
        return folds
    shares = np.broadcast_to(folds.moments.gram.mean(axis=0), folds.moments.gram.shape)
    return Folds(folds.moments._replace(gram=shares), np.full(FOLDS, equal))


@np.errstate(all="ignore")
def _summed(design: Design, block: Block, assign: Callable[[Block], Array]) -> Folds:
    basis, fold = design.basis_for(block.x, block.y), assign(block)
    grams = np.zeros((FOLDS, design.height, design.height))
    step = FOLDS * _CACHES * cache_rows(design.height)
    for first in range(0, block.n, step):
        for k, gram in enumerate(grams):
            members = first + np.flatnonzero(fold[first : first + step] == k)
            gram += cross(_matrix(basis, block, members))
    return Folds(Moments(basis, grams, block.n), np.bincount(fold, minlength=FOLDS))


def _matrix(basis: Basis, block: Block, members: Array) -> Array:
    """The weighted design of these rows. It lies in memory as they do, since transposing would double the time."""
    if isinstance(block.x, np.ndarray) and block.x.T.flags.c_contiguous:
        out = np.empty((len(members), basis.design.height)).T
        z = basis.matrix(block.x.T.take(members, axis=0).T, block.y[members], out)
    else:
        z = basis.matrix([column[members] for column in block.x], block.y[members])
    return z if block.w is None else z * block.w[members]


def _dealt(block: Block) -> Array:
    has_ties = len(np.unique(block.y)) < block.n
    tie_breakers = [block.weigh(np.ones(block.n)), *block.x] if has_ties else []
    fold = np.empty(block.n, dtype=np.intp)
    fold[np.lexsort([*tie_breakers, block.y])] = np.arange(block.n) % FOLDS
    return fold


def _hashed(block: Block) -> Array:
    """In integers, whose sums do not depend on their order."""
    multipliers = _multipliers(len(block.x) + 1)
    total = _bits(block.y) * multipliers[-1]
    if isinstance(block.x, np.ndarray):
        total += np.einsum("j,ji->i", multipliers[:-1], _bits(block.x))
    else:
        for multiplier, column in zip(multipliers, block.x, strict=False):
            total += _bits(column) * multiplier
    return (_mixed(total) % FOLDS).astype(np.intp)


@lru_cache(maxsize=4)
def _multipliers(count: int) -> Array:
    """Twice an odd number each, which shifts the sign out so that -0.0 hashes as 0.0."""
    return (_mixed(np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN) | 1) << 1


def _bits(values: Array) -> Array:
    return np.asarray(values, dtype=float).view(np.uint64)


def _mixed(bits: Array) -> Array:
    for multiplier in _MIXERS:
        bits = (bits ^ (bits >> 30)) * multiplier
    return bits ^ (bits >> 31)
