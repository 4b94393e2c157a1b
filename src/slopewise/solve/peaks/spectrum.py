"""Peaks of one shape on a linear baseline, in the form that `minimise` descends.

All the peaks are evaluated in one call, and the baseline is projected out of the rows, so a step costs about the same
for one peak as for ten. A set of peaks is an array with a row for each: its height, its centre and its spreads.
"""

from typing import cast

import numpy as np

from slopewise.algebra.batched import Box, grams
from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models.peak_shapes import PeakShape
from slopewise.solve.local.marquardt import minimise
from slopewise.solve.local.separable import Separable, System

HEIGHT, CENTRE, SPREADS = 0, 1, slice(2, None)
_RANK = 1e-12  # of the baseline's largest singular value


class Spectrum:
    nonlinear = slice(None)

    def __init__(self, shape: PeakShape, x: Array, y: Array, w: Array, baseline: Array) -> None:
        """`baseline` has a row for each of its terms."""
        self.shape, self.x, self.w = shape, x, w
        self.size = len(shape.names)
        self.basis = orthonormal(baseline * w)
        self.y = self.off_baseline(y * w)
        self.amplitudes = np.zeros(0, bool)

    def off_baseline(self, rows: Array) -> Array:
        return rows - (rows @ self.basis.T) @ self.basis

    def units(self, peaks: Array) -> Array:
        """Each peak's weighted values at a height of 1, off the baseline."""
        _, centre, *spreads = peaks.T[:, :, None]
        return self.off_baseline(self.shape.profile(self.x - centre, *spreads)[0] * self.w)

    def residuals(self, peaks: Array) -> Array:
        return self.y - peaks[:, HEIGHT] @ self.units(peaks)

    def half_widths(self, peaks: Array) -> Array:
        return self.shape.half_width(*peaks[:, SPREADS].T)

    def system(self, block: Block, theta: Array, box: Box | None) -> System:
        count, n = theta.shape[1], len(self.x)
        height, centre, *spreads = theta.reshape(-1, self.size, count, 1).swapaxes(0, 1)
        value, slope, *by_spreads = self.shape.profile(self.x - centre, *spreads)
        z = np.empty((len(theta) + 1, count, n))
        by_peak = z[:-1].reshape(-1, self.size, count, n)
        by_peak[:, HEIGHT] = value
        np.multiply(slope, -height, out=by_peak[:, CENTRE])
        for i, each in enumerate(by_spreads, SPREADS.start):
            np.multiply(each, height, out=by_peak[:, i])
        z[-1] = -(height * value).sum(axis=0)
        z *= self.w
        z = self.off_baseline(z.reshape(-1, n)).reshape(z.shape)
        z[-1] += self.y
        gram, size = grams(z)
        return System(gram, size[:-1])

    def descended(self, starts: Array, box: Box, steps: int, tolerance: float) -> tuple[Array, Array]:
        """The minima below these sets of peaks, and their costs, least first. `box` is shaped as one set is."""
        flat = box[0].ravel(), box[1].ravel()
        theta = np.clip(starts.reshape(len(starts), -1), *flat).T
        self.amplitudes = np.zeros(len(theta), bool)
        found = minimise(cast(Separable, self), Block([], self.y, range(len(self.y))), theta, flat, steps, tolerance)
        order = found.cost.argsort(kind="stable")
        return found.theta.T.reshape(starts.shape)[order], found.cost[order]


def orthonormal(rows: Array) -> Array:
    """Rows that span the same space."""
    sizes = lengths(rows)
    usable = np.isfinite(sizes) & (sizes > 0)
    if not usable.any():
        return rows[:0]
    _, singular, basis = np.linalg.svd(rows[usable] / sizes[usable, None], full_matrices=False)
    return basis[singular > _RANK * singular[0]]
