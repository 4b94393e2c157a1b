"""Place peaks one at a time, refitting all of them after each.

A new peak goes where a matched filter finds most in the residuals, or comes from splitting one that fits badly. Once
all are placed, the weakest is swapped for a new one for as long as that lowers the cost. x runs from 0 to 1.
"""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import Box
from slopewise.columns import Array
from slopewise.solve.peaks.spectrum import CENTRE, HEIGHT, SPREADS, Spectrum
from slopewise.solve.search.multistart import patterned

_WIDTH_RATIO = 2.0  # between templates: one that is off by its root still finds 94% of a peak
_WIDEST_TEMPLATE = 0.3  # half-width
_WIDEST, _NARROWEST = 1.0, 0.4  # half-widths, of the span and of the finest gap between rows
_MARGIN = 0.1  # of the span: how far outside the rows a centre may lie
_TRACE = 1e-4  # of the narrowest width: what one of several widths may shrink to
_REACH = 2.0  # half-widths, within which a peak answers for the residuals
_SPLIT_OFFSET, _SPLIT_WIDTH, _SPLIT_HEIGHT = 0.5, 0.7, 0.72  # the halves that draw about the same curve
_RIDGE = 1e-10  # for peaks that coincide
_IMPROVED = 1e-3  # of the cost
_EXACT = 1e-20  # of the response's sum of squares
_CLEAR = 10  # times what a further peak would gain: the weakest is then in no danger
_NOISE = 30  # residual variances: a matched filter finds no more in noise


class Effort(NamedTuple):
    sites: int
    splits: int
    drops: int
    steps: int
    tolerance: float


_QUICK, _THOROUGH = Effort(1, 1, 2, 6, 2e-2), Effort(3, 3, 3, 25, 1e-4)
_FINAL_STEPS, _FINAL_TOLERANCE = 60, 1e-5


class Placed(NamedTuple):
    peaks: Array
    cost: float


class Templates(NamedTuple):
    """Peaks of every width at every place, for the matched filter."""

    centres: Array
    half_widths: Array
    rows: Array
    """Weighted, and off the baseline."""
    squares: Array

    @classmethod
    def of(cls, spectrum: Spectrum) -> "Templates":
        x, half_widths = spectrum.x, []
        centres: list[Array] = []
        half_width = max(finest_gap(x), 1 / len(x) ** 2)
        while not centres or half_width < _WIDEST_TEMPLATE:
            centres.append(np.unique(np.rint(x / half_width)) * half_width)
            half_widths.append(np.full(len(centres[-1]), half_width))
            half_width *= _WIDTH_RATIO
        centre, width = np.concatenate(centres), np.concatenate(half_widths)
        u = (x - centre[:, None]).astype(np.float32) / width[:, None].astype(np.float32)
        bell = 1 / (1 + u * u * (0.75 + 0.25 * u * u))  # between a Gaussian and a Lorentzian, and quicker than either
        rows = spectrum.off_baseline(bell * spectrum.w)
        return cls(centre, width, rows, np.vecdot(rows, rows) + np.finfo(float).tiny)


def finest_gap(x: Array) -> float:
    """Between sorted rows, but for the closest tenth, which may be all but ties."""
    gaps = np.diff(x)
    return float(np.quantile(gaps[gaps > 0], 0.1))


class Pins(NamedTuple):
    """Peaks whose places the caller gave. They come first, and are never dropped."""

    centres: Array
    low: Array
    high: Array
    signs: Array
    """0 for those that point as the rest do."""


NO_PINS = Pins(*np.zeros((4, 0)))


class Placement:
    def __init__(self, spectrum: Spectrum, templates: Templates, gap: float, sign: int, pins: Pins = NO_PINS) -> None:
        """The peaks' heights have this `sign`, or either if it is 0. `gap` is the finest between rows."""
        self.spectrum, self.templates, self.sign, self.pins = spectrum, templates, sign, pins
        shape = spectrum.shape
        self.least = self._spreads(np.array([_NARROWEST * gap * (_TRACE if len(shape.widths) > 1 else 1)]))[0]
        self.most = self._spreads(np.array([_WIDEST]))[0]
        self.floor = _EXACT * float(spectrum.y @ spectrum.y)

    def filled(self, count: int) -> Placed:
        placed = self._pinned()
        while len(placed.peaks) < count:
            placed = self._grown(placed.peaks, _QUICK)
        return self._best([placed.peaks], _THOROUGH)

    def improved(self, placed: Placed) -> Placed:
        count = len(placed.peaks)
        for _ in range(count if count > len(self.pins.centres) else 0):
            if (self.is_clear(placed) and self._are_apart(placed.peaks)) or (swapped := self._swapped(placed)) is None:
                break
            placed = self.finished(swapped.peaks)
        return placed

    def finished(self, peaks: Array) -> Placed:
        found, costs = self.spectrum.descended(peaks[None], self.box(len(peaks)), _FINAL_STEPS, _FINAL_TOLERANCE)
        return Placed(found[0], float(costs[0]))

    def is_clear(self, placed: Placed) -> bool:
        """Whether only noise is left, and every peak stands well above it."""
        if placed.cost <= self.floor:
            return True
        r = self.spectrum.residuals(placed.peaks)
        gain = self._gains(r, 0)[0].max()
        is_noise = gain < _NOISE * placed.cost / len(r) and not patterned(r, np.zeros(()))
        return bool(is_noise and self._losses(placed.peaks)[0].min() > _CLEAR * gain)

    def _are_apart(self, peaks: Array) -> bool:
        """Peaks that overlap can share one outline out in several ways."""
        peaks = peaks[peaks[:, CENTRE].argsort()]
        half_widths = self.spectrum.half_widths(peaks)
        return bool((np.diff(peaks[:, CENTRE]) > half_widths[1:] + half_widths[:-1]).all())

    def box(self, count: int) -> Box:
        pinned = len(self.pins.centres)
        signs = np.full(count, self.sign)
        signs[:pinned] = np.where(self.pins.signs, self.pins.signs, self.sign)
        low, high = np.empty((2, count, self.spectrum.size))
        low[:, HEIGHT], high[:, HEIGHT] = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
        low[:, CENTRE], high[:, CENTRE] = -_MARGIN, 1 + _MARGIN
        low[:pinned, CENTRE], high[:pinned, CENTRE] = self.pins.low, self.pins.high
        low[:, SPREADS], high[:, SPREADS] = self.least, self.most
        return low, high

    def _spreads(self, half_widths: Array) -> Array:
        shape = self.spectrum.shape
        return np.outer(half_widths, shape.unit_widths) ** shape.powers

    def _best(self, starts: list[Array], effort: Effort) -> Placed:
        box = self.box(len(starts[0]))
        found, costs = self.spectrum.descended(np.array(starts), box, effort.steps, effort.tolerance)
        return Placed(found[0], float(costs[0]))

    def _gains(self, r: Array, sign: float) -> tuple[Array, Array]:
        """What each template would take off the cost, and its height."""
        heights = self.templates.rows @ r / self.templates.squares
        return heights**2 * self.templates.squares * (heights * sign >= 0), heights

    def _template(self, index: int, heights: Array) -> Array:
        centre, half_width = self.templates.centres[index], self.templates.half_widths[[index]]
        return np.concatenate([[heights[index], centre], self._spreads(half_width)[0]])

    def _pinned(self) -> Placed:
        """Each as the best template that covers its place."""
        peaks, templates = np.zeros((0, self.spectrum.size)), self.templates
        for centre, low, high, sign in zip(*self.pins, strict=True):
            gains, heights = self._gains(self.spectrum.y, sign or self.sign)
            others = np.abs(self.pins.centres - centre)
            room = max(others[others > 0].min(initial=np.inf) / 2, templates.half_widths[0])
            near = (np.abs(templates.centres - centre) <= templates.half_widths) & (templates.half_widths <= room)
            peak = self._template(int(np.where(near, gains, -1).argmax()), heights)
            peak[CENTRE] = np.clip(centre, low, high)
            peaks = np.vstack([peaks, peak])
        return self._best([peaks], _THOROUGH) if len(peaks) else Placed(peaks, np.inf)

    def _grown(self, peaks: Array, effort: Effort) -> Placed:
        """With one peak more."""
        r = self.spectrum.residuals(peaks)
        added = [np.vstack([peaks, site]) for site in self._sites(r, effort.sites + (not len(peaks)))]
        return self._best([*added, *self._splits(peaks, r, effort.splits)], effort)

    def _sites(self, r: Array, count: int) -> list[Array]:
        """The best templates, no two of which are for one feature."""
        (gains, heights), (centres, half_widths, *_) = self._gains(r, self.sign), self.templates
        sites = []
        for _ in range(count):
            best = int(gains.argmax())
            sites.append(self._template(best, heights))
            gains[np.abs(centres - centres[best]) <= half_widths + half_widths[best]] = -1
        return sites

    def _splits(self, peaks: Array, r: Array, count: int) -> list[Array]:
        """With one of the peaks that fit worst in two halves."""
        half_widths = self.spectrum.half_widths(peaks)
        under = np.abs(self.spectrum.x - peaks[:, CENTRE, None]) < _REACH * half_widths[:, None]
        misfits = under[:, 1:] @ (r[1:] * r[:-1])  # noise adds nothing to the products of neighbours
        starts = []
        for i in np.argsort(-misfits, kind="stable")[:count]:
            start = np.vstack([peaks, peaks[i]])
            start[[i, -1], HEIGHT] *= _SPLIT_HEIGHT
            start[[i, -1], CENTRE] += _SPLIT_OFFSET * half_widths[i] * np.array([-1, 1])
            start[[i, -1], SPREADS] *= _SPLIT_WIDTH ** np.array(self.spectrum.shape.powers)
            starts.append(start)
        return starts

    def _losses(self, peaks: Array) -> tuple[Array, Array]:
        """How much the cost would rise without each peak, and the heights that the others would then take."""
        units = self.spectrum.units(peaks)
        gram = units @ units.T
        inverse = np.linalg.inv(gram + np.diag(_RIDGE * gram.diagonal() + _RIDGE**2))
        shares = peaks[:, HEIGHT] / inverse.diagonal()
        return peaks[:, HEIGHT] * shares, peaks[:, HEIGHT] - shares[:, None] * inverse

    def _pruned(self, peaks: Array, count: int) -> list[Array]:
        """Without each of the weakest in turn."""
        (losses, heights), pinned = self._losses(peaks), len(self.pins.centres)
        weakest = pinned + np.argsort(losses[pinned:], kind="stable")[:count]
        return [np.delete(np.column_stack([heights[i], peaks[:, CENTRE:]]), i, axis=0) for i in weakest]

    def _swapped(self, placed: Placed) -> Placed | None:
        """A better set, by adding a peak and then dropping one, or the other way round."""
        wanted = placed.cost * (1 - _IMPROVED)
        found = self._best(self._pruned(self._grown(placed.peaks, _THOROUGH).peaks, _THOROUGH.drops), _THOROUGH)
        if found.cost < wanted:
            return found
        for fewer in self._pruned(placed.peaks, _QUICK.drops):
            found = self._grown(self._best([fewer], _QUICK).peaks if len(fewer) else fewer, _THOROUGH)
            if found.cost < wanted:
                return found
        return None
