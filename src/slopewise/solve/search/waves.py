"""Find the frequencies in the data. Going downhill cannot: the cost has a valley for every count of cycles."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.expression import Node

WAVES = ("sin", "cos", "tan")
_CLOSE_GAPS = 0.25  # this quantile of the gaps in x sets the top frequency; on an even grid, higher ones are aliases
_OVERSAMPLING = 4
_FINE_CELLS = 1 << 17  # beyond this, fineness gives way to speed
_MOST_CELLS = 1 << 21
_PEAKS = 8
_CLEAR = 5.0  # noise has exponential power, so the highest of n ordinates passes log(n) + 5 means once in 150 times


class Spectrum(NamedTuple):
    """The strongest peaks of a periodogram, in radians per unit of x."""

    peaks: Array
    odds: Array
    width: float
    top: float
    highest: float = 0.0
    """The highest peak that stands clear of the noise."""

    @classmethod
    def of(cls, x: Array, y: Array, total: int) -> "Spectrum":
        """By FFT of y binned on a fine even grid, which is the periodogram |sum y exp(-i w x)|² of uneven x.

        An uneven sample of `total` rows shows every frequency that they would.
        """
        gaps, span = np.diff(np.unique(x)), float(np.ptp(x))
        if not len(gaps):
            return cls(np.ones(1), np.ones(1), 1.0, 1.0)
        u = (x - x.min()) / span
        intervals = min(span / np.quantile(gaps, _CLOSE_GAPS), _FINE_CELLS)
        if total > len(x):
            intervals = max(intervals, min(total - 1, span / gaps.min(), _MOST_CELLS))
        cells = max(round(intervals), 1) * (4 if intervals < _FINE_CELLS / 4 else 1)
        size = 1 << math.ceil(math.log2((_OVERSAMPLING if cells <= _FINE_CELLS else 1.5) * (cells + 1)))
        step = 2 * math.pi * cells / size / span
        found, highest = [], 0.0
        # A trend hides a weak wave, and taking it out can hide a slow one, so look both ways.
        for degree in (0, min(3, len(gaps) // 3)):
            trend = np.polynomial.legendre.legvander(2 * u - 1, degree)
            rest = y - trend @ np.linalg.lstsq(trend, y)[0]
            grid = np.bincount(np.rint(u * cells).astype(np.intp), rest / (np.abs(rest).max() or 1.0))
            power = np.abs(np.fft.rfft(grid, size)[: int(intervals * size / cells / 2) + 1]) ** 2
            padded = np.r_[power, 0.0]
            tops = np.flatnonzero((padded[1:-1] >= padded[:-2]) & (padded[1:-1] >= padded[2:])) + 1
            if not len(tops):
                tops = np.ones(1, np.intp)
            tops = tops[np.argpartition(-padded[tops], min(_PEAKS, len(tops)) - 1)[:_PEAKS]]
            strength = np.sqrt(padded[tops]) + 1e-300
            found.append((tops * step, strength / strength.sum() / 2))
            clear = padded[tops] > (math.log(len(power)) + _CLEAR) * grid.dot(grid)
            highest = max(highest, step * tops[clear].max(initial=0))
        peaks, odds = map(np.concatenate, zip(*found, strict=True))
        return cls(peaks, odds, 2 * math.pi / span, math.pi * intervals / span, highest)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Mostly the peaks, and sometimes a half or a third of one, in case it is a harmonic."""
        near = rng.choice(self.peaks, count, p=self.odds) + self.width * rng.normal(0, 0.12, count)
        return np.minimum(np.abs(near), self.top) / rng.choice([1, 2, 3], count, p=[0.82, 0.13, 0.05])

    def beats(self, rng: np.random.Generator, count: int) -> Array:
        """Pairs of frequencies for a product of two waves, whose peaks lie at their sum and their difference.

        Where the slower wave is squared or rides on a constant, the faster one has a peak of its own between those.
        """
        odds = self.odds**2 / (self.odds**2).sum()
        first, second = rng.choice(self.peaks, (2, count), p=odds)
        plain = rng.random(count) < 0.6
        fast = np.where(plain, (first + second) / 2, first)
        slow = np.abs(first - second) / np.where(plain, 2, rng.choice([1, 2], count))
        return np.abs(rng.permuted([fast, slow], axis=0) + self.width * rng.normal(0, 0.08, (2, count)))


@lru_cache(maxsize=256)
def wave_column(argument: Node) -> int | None:
    """The column along which a wave's argument rises evenly, if there is one."""
    columns = e.leaves(argument, "data")
    return columns[0] if len(columns) == 1 and not derivative(argument, e.data(columns[0])).has_data else None


@lru_cache(maxsize=256)
def waves_in(expr: Node) -> tuple[Node, ...]:
    """The arguments of the waves that change along the data."""
    return tuple(dict.fromkeys(node.args[0] for node in e.walk(expr) if node.op in WAVES and node.has_data))
