"""The x that a function must always be given, if its value in one row depends on the others.

Such a function (one with `x[0]`, a running sum, an integrator) is called on every x of the data, in order, and the rows
wanted are picked from its output. A new x is put among the others. That gives the curve's value there only if the
others' values stay as they were, which is checked each time: it holds for an integrator, and not for a running sum.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError

_SAME_X = 1e-12  # of the span: an integrator cannot take a step so short
_WITNESSES = np.array([0.0, 0.3, 0.6])  # where among the rows a further x goes, to expose a function that counts rows
_OFF_CENTRE = 0.382  # of a gap: where it goes, clear of the round values that may be asked for


class Frame:
    """Every array of x has one row for each input."""

    def __init__(self, x: Array, used: Array, left_out: Array) -> None:
        """`used` and `left_out` are positions in x."""
        self.x, self.used, self.left_out = x, used, left_out

    def positions(self, x: Array) -> Array | None:
        """Where these rows lie, if they are all the rows, those fitted, or those left out."""
        count = x.shape[1]
        padded = self.used[np.minimum(np.arange(max(count, len(self.used))), len(self.used) - 1)]
        for known in (self.used, np.arange(self.x.shape[1]), self.left_out, padded):
            if len(known) == count and np.array_equal(self.x[:, known], x):
                return known
        return None

    def values(self, call: Callable[[Array], Array], x: Array, tolerance: float) -> Array:
        """NaN where the function has no one value. Changes below `tolerance` of its range are its own error."""
        own = call(self.x)
        if (known := self.positions(x)) is not None:
            return own[known]
        values, finite = np.full(x.shape[1], np.nan), np.isfinite(x).all(axis=0)
        if not finite.any() or not np.isfinite(own).any():
            return values
        slack = tolerance * np.ptp(own[np.isfinite(own)]) + _SAME_X * np.abs(own[np.isfinite(own)]).max()
        points, index = _distinct(np.hstack([self.x, self._snapped(x[:, finite])]))
        rows, asked = index[: len(own)], index[len(own) :]
        found, new = np.full(points.shape[1], np.nan), np.ones(points.shape[1], bool)
        found[rows], new[rows] = own, False
        ambiguous = rows[np.abs(found[rows] - own) > slack]
        if not new.any() and np.isin(asked, ambiguous).any():
            raise InputError(
                "The model function gives different values in rows with the same x, so single rows cannot be asked "
                "for, as predict and method='sgd' do. Give all the x of the data, in their order."
            )
        found[ambiguous] = np.nan
        before, after = points[0] < self.x[0].min(), points[0] > self.x[0].max()
        for region in (before, after, ~before & ~after):  # apart, so that one with no values spoils no other
            if (wanted := new & region).any():
                found[wanted] = self._among(call, points[:, wanted], own, slack)
        values[finite] = found[asked]
        return values

    @cached_property
    def _direction(self) -> int:
        """1 if the first input never falls, -1 if it never rises, else 0."""
        steps = np.diff(self.x[0])
        return 1 if (steps >= 0).all() else -1 if (steps <= 0).all() else 0

    def _snapped(self, x: Array) -> Array:
        known = np.unique(self.x[0])
        nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, x[0])]
        return np.vstack([np.where(np.abs(nearest - x[0]) <= _SAME_X * np.ptp(known), nearest, x[0]), x[1:]])

    def _among(self, call: Callable[[Array], Array], new: Array, own: Array, slack: float) -> Array:
        n = len(own)
        gaps = np.flatnonzero(np.diff(self.x[0]))
        gaps = np.unique(gaps[(_WITNESSES * len(gaps)).astype(np.intp)]) if len(gaps) else gaps
        witnesses = self.x[:, gaps] + _OFF_CENTRE * (self.x[:, gaps + 1] - self.x[:, gaps])
        x = np.hstack([self.x, new, witnesses[:, ~np.isin(witnesses[0], new[0])]])
        after_first = np.r_[0, n : x.shape[1], 1:n]  # among unsorted rows, the first and the last keep their places
        order = np.argsort(self._direction * x[0], kind="stable") if self._direction else after_first
        values = np.empty(x.shape[1])
        values[order] = call(x[:, order])
        if not np.allclose(values[:n], own, rtol=0, atol=slack, equal_nan=True):
            return np.full(new.shape[1], np.nan)
        return values[n : n + new.shape[1]]


def _distinct(x: Array) -> tuple[Array, Array]:
    """The distinct points, and which of them each point is."""
    points, index = np.unique(x[0], return_inverse=True) if len(x) == 1 else np.unique(x, return_inverse=True, axis=1)
    return np.atleast_2d(points), index.ravel()


class Frames:
    """One frame for each group of a table."""

    def __init__(self, groups: Iterable[tuple[Frame, Array]]) -> None:
        """Each comes with the response of its fitted rows."""
        self._by_rows: dict[tuple[bytes, bytes], list[Frame]] = {}
        self._by_x: dict[bytes, list[Frame]] = {}
        for frame, y in groups:
            key = _key(frame.x[:, frame.used])
            for alike in (self._by_rows.setdefault((key, y.tobytes()), []), self._by_x.setdefault(key, [])):
                if not any(np.array_equal(frame.x, f.x) and np.array_equal(frame.used, f.used) for f in alike):
                    alike.append(frame)

    def of(self, x: Array, y: Array | None = None) -> Frame:
        """The frame of the group with these fitted rows."""
        found = self._by_x.get(_key(x), []) if y is None else self._by_rows.get((_key(x), y.tobytes()), [])
        if len(found) != 1:
            raise InputError(
                "The model function reads its rows as a whole, and the groups cannot be told apart by their fitted "
                "rows. Leave shared out, or give every group the same x."
            )
        return found[0]


def _key(x: Array) -> bytes:
    """Without repeats of the last row, which pad a short group that lies beside longer ones."""
    differs = np.flatnonzero((x != x[:, -1:]).any(axis=0))
    return x[:, : differs[-1] + 2 if len(differs) else 1].tobytes()
