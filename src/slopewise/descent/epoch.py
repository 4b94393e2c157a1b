"""One epoch of stochastic gradient descent: the order of the rows, and the batches that they form."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows

_SINGLY = 1 << 17  # more rows than this outgrow the cache, and are shuffled in runs
_RUN = 64  # rows
_CHUNK_CELLS = 1 << 16  # about what the cache holds
_LEAST_CHUNK = 256  # rows, however wide: fewer would be all overhead


class Schedule(NamedTuple):
    rate: float
    batch_size: int
    balanced: bool = False
    """Whether to cancel what the order of the rows does to the result: the weight of a short last batch, and the drift
    of a sorted stream."""


class Epoch:
    """A pass over the rows, under way. A batch may begin in one block of rows and end in the next.

    `metric` multiplies each update: a matrix, or one factor a parameter.
    """

    def __init__(self, theta: Array, schedule: Schedule, metric: Array) -> None:
        self.theta, self.schedule, self.metric = theta, schedule, metric
        self.pending = np.zeros(len(theta))
        self.count = 0

    def over(self, n: int, score: Callable[[slice, Array], Array]) -> None:
        """Take n more rows. `score` sums error * d prediction / d theta over some of them."""
        first, size = 0, self.schedule.batch_size
        while first < n:
            last = min(first + size - self.count, n)
            self.pending += score(slice(first, last), self.theta)
            self.count += last - first
            first = last
            if self.count == size:
                self._update(size)

    @contextmanager
    def cancelling(self, drift: Array | None) -> Iterator[None]:
        """Cancel `drift`: the score of the rows taken in this context, less that of as many average rows.

        A stream cannot be shuffled as a whole, so a sorted one would drag the parameters after its last rows. Half
        is cancelled before and half after, which leaves no error of first order.
        """
        self._cancel_half(drift)
        yield
        self._cancel_half(drift)

    def _cancel_half(self, drift: Array | None) -> None:
        if drift is not None:
            self.pending -= drift / 2
            if self.schedule.batch_size == 1:
                self._update(1)

    def finish(self) -> Array:
        if self.count or self.pending.any():
            self._update(self.schedule.batch_size if self.schedule.balanced else self.count)
        return self.theta

    def _update(self, rows: int) -> None:
        metric = self.metric
        self.theta += self.schedule.rate / rows * (metric @ self.pending if metric.ndim == 2 else metric * self.pending)
        self.pending[:] = 0.0
        self.count = 0


def shuffled(data: Rows, rng: np.random.Generator) -> Iterator[Block]:
    """Every row once, a cacheful at a time. A stream is shuffled within each block, since it is read in order."""
    return data.shuffled(lambda rows: order(rows.n, max(_CHUNK_CELLS // (len(rows.x) + 2), _LEAST_CHUNK), rng))


def order(n: int, chunk: int, rng: np.random.Generator) -> Iterator[Array]:
    """The positions of n rows, shuffled, about `chunk` at a time."""
    run = 1 if n <= _SINGLY else _RUN
    starts = rng.permutation(-(-n // run)) * run
    count = chunk // run
    for i in range(0, len(starts), count):
        index = (starts[i : i + count, None] + np.arange(run)).ravel()
        yield index[index < n] if n % run else index
