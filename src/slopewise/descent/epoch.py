"""One pass of stochastic descent: the order of the rows, and the batches that they form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows

_SINGLY = 1 << 17  # more rows than this outgrow the cache, and are shuffled in runs
_RUN = 64
_CHUNK_CELLS = 1 << 16


class Pace(NamedTuple):
    rate: float
    batch_size: int
    even: bool = False
    """Whether to cancel what the order of the rows does to the result: the weight of a short last batch, and the lean
    of a sorted stream."""


class Sweep:
    """A pass under way. A batch may begin in one block of rows and end in the next.

    `metric` multiplies each update: a matrix, or one factor a parameter.
    """

    def __init__(self, theta: Array, pace: Pace, metric: Array) -> None:
        self.theta, self.pace, self.metric = theta, pace, metric
        self.pending, self.count = np.zeros(len(theta)), 0

    def over(self, n: int, pull: Callable[[slice, Array], Array]) -> None:
        """Take n more rows. `pull` sums error * d prediction / d theta over some of them."""
        first, size = 0, self.pace.batch_size
        while first < n:
            last = min(first + size - self.count, n)
            self.pending += pull(slice(first, last), self.theta)
            self.count, first = self.count + last - first, last
            if self.count == size:
                self._update(size)

    @contextmanager
    def balanced(self, lean: Array | None) -> Iterator[None]:
        """Cancel `lean`: how much harder the rows taken in this context pull than as many average rows would.

        A stream cannot be shuffled as a whole, so a sorted one would drag the parameters after its last rows. Half
        is cancelled before and half after, which leaves no error of first order.
        """
        self._cancel_half(lean)
        yield
        self._cancel_half(lean)

    def _cancel_half(self, lean: Array | None) -> None:
        if lean is not None:
            self.pending -= lean / 2
            if self.pace.batch_size == 1:
                self._update(1)

    def finish(self) -> Array:
        if self.count or self.pending.any():
            self._update(self.pace.batch_size if self.pace.even else self.count)
        return self.theta

    def _update(self, rows: int) -> None:
        metric = self.metric
        self.theta += self.pace.rate / rows * (metric @ self.pending if metric.ndim == 2 else metric * self.pending)
        self.pending[:], self.count = 0.0, 0


def shuffled(data: Rows, rng: np.random.Generator) -> Iterator[Block]:
    """Every row once, a cacheful at a time. A stream is shuffled within each block, since it is read in order."""
    return data.shuffled(lambda rows: order(rows.n, max(_CHUNK_CELLS // (len(rows.x) + 2), 256), rng))


def order(n: int, chunk: int, rng: np.random.Generator) -> Iterator[Array]:
    """The positions of n rows, shuffled, about `chunk` at a time."""
    run = 1 if n <= _SINGLY else _RUN
    starts, count = rng.permutation(-(-n // run)) * run, chunk // run
    for i in range(0, len(starts), count):
        index = (starts[i : i + count, None] + np.arange(run)).ravel()
        yield index[index < n] if n % run else index
