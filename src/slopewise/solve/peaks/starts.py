"""From a model with peaks, and what the caller said of them, to starts for all its parameters.

Peaks of unlike shapes are placed as Voigt profiles, which include the others. A baseline that is not linear gives way
to its tangent plane, taken first where it fits all the rows and then where it fits under the peaks. If that leaves a
pattern, polynomials take the first place in turn.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.catalogue import Values
from slopewise.models.peak_shapes import VOIGT
from slopewise.models.sums import Part
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import minimise
from slopewise.solve.local.separable import separable_of
from slopewise.solve.peaks.placement import NO_PINS, Pins, Placement, Templates, finest_gap
from slopewise.solve.peaks.spectrum import CENTRE, HEIGHT, SPREADS, Spectrum
from slopewise.solve.search.multistart import Search, patterned
from slopewise.solve.search.pooling import in_order, pooled, pooled_in_one_pass

_PLACED_ROWS, _ROWS_A_PEAK = 150, 30  # means of neighbouring rows, on which peaks are placed
_FINE_ROWS = 3000  # on which they are then refitted
_CELLS = 1 << 16
_SMOOTHED = 5  # rows, whose mean count gives the middle one its weight
_STAND_IN_DEGREES = 2, 5
_STEPS, _TOLERANCE = 40, 1e-5
_NO_WIDTH = 1e-3  # of a peak's half-width: one of its widths that is smaller has reached zero
_RIVAL = 1.5  # times the least cost: any other placement is not worth finishing
_HOPELESS = 3  # times the cost of a fit that leaves only noise: no swaps will mend a first placement beyond this
_OPEN = -math.inf, math.inf


def rows_for(problem: Problem) -> Block:
    """Sorted, pooled if they are many, and weighted so that least squares is close to the likelihood."""
    data, noise = problem.data, problem.noise
    if data.is_sampled:
        return pooled(pooled_in_one_pass(data, min(_CELLS, data.summary.n)), _FINE_ROWS)
    rows = in_order(noise.softened(data.sample).unadjusted())
    if noise.counts and noise.mean_range[1] == math.inf:
        local = np.convolve(np.pad(rows.y, _SMOOTHED // 2, mode="edge"), np.ones(_SMOOTHED) / _SMOOTHED, "valid")
        rows = rows._replace(w=1 / np.sqrt(local))
    return pooled(rows, _FINE_ROWS)


def stated_sign(problem: Problem, name: str) -> int | None:
    """What the caller said of a height's sign: 1, -1, 0 for either, or nothing."""
    if name in problem.fixed:
        return int(np.sign(problem.fixed[name]))
    low, high = problem.bounds.get(name, _OPEN)
    if low >= 0 or high <= 0:
        return 1 if low >= 0 else -1
    if name in problem.start:
        return int(np.sign(problem.start[name]))
    return 0 if name in problem.bounds else None


class PeakSearch:
    def __init__(self, problem: Problem, rows: Block) -> None:
        self.problem, self.rows = problem, rows
        self.parts = problem.model.peaks
        shapes = {part.shape for part in self.parts}
        self.shape = shapes.pop() if len(shapes) == 1 else VOIGT
        self.coarse = pooled(rows, _PLACED_ROWS + _ROWS_A_PEAK * len(self.parts))
        self.left, self.span = float(rows.x[0][0]), float(np.ptp(rows.x[0]))
        self.unit = float(np.ptp(rows.y)) or 1.0
        self.gap = finest_gap((rows.x[0] - self.left) / self.span)
        others = (problem.model.expression_of(part) for part in problem.model.parts if not part.is_peak)
        expr = e.substitute(e.add(*others), problem.fixed)
        self.baseline = separable_of(expr, tuple(e.leaves(expr, "param")))

    def starts(self) -> list[Values]:
        return [start for peaks, baseline in self.placements() for start in self._named(peaks, baseline)]

    def placements(self) -> list[tuple[Array, Values]]:
        """Sets of peaks in the order of their numbers, each with its baseline's values."""
        baseline = self.baseline
        if baseline.linear.stop == len(baseline.names):
            return [(peaks, {}) for peaks in self._placed(np.zeros(len(baseline.names)))]
        found = []
        for stand_in in (self._baseline_under(np.zeros((0, len(self.shape.names)))), *_STAND_IN_DEGREES):
            if stand_in is None or (theta := self._baseline_under(peaks := self._placed(stand_in)[0])) is None:
                continue
            values = dict(zip(baseline.names, theta.tolist(), strict=True))
            again = self._placed(theta)
            found += [(each, values) for each in (peaks, *again)]
            if not patterned(self._spectrum(self.coarse, theta).residuals(again[0]), np.zeros(())):
                break
        return found

    def shapes_in_order(self, peaks: Array) -> list[list[Part]]:
        """Likely ways to share the parts out among these Voigt profiles: by their tails, and with a pair exchanged."""
        variance, gamma = peaks[:, SPREADS].T
        ranks = np.arctan2(gamma, np.sqrt(variance)).argsort().argsort()
        by_tails = sorted(self.parts, key=lambda part: part.shape.tails)
        orders = [by_tails]
        for i in range(1, len(by_tails)):
            if by_tails[i - 1].kind != by_tails[i].kind:
                orders.append([*by_tails[: i - 1], by_tails[i], by_tails[i - 1], *by_tails[i + 1 :]])
        return [[order[rank] for rank in ranks] for order in orders]

    def values_of(self, peaks: Array, parts: Sequence[Part]) -> Values:
        """In the data's units."""
        values: Values = {}
        for peak, part in zip(peaks, parts, strict=True):
            half_width = self.shape.half_width(*peak[SPREADS])
            if part.shape is self.shape:
                widths = peak[SPREADS] ** (1 / np.array(self.shape.powers))
                widths[widths < _NO_WIDTH * half_width] = 0.0
            else:
                widths = half_width * np.array(part.shape.unit_widths)
            own = peak[HEIGHT] * self.unit, self.left + peak[CENTRE] * self.span, *(widths * self.span)
            values |= {part.names[name]: float(value) for name, value in zip(part.shape.names, own, strict=True)}
        return values

    def limits(self) -> dict[str, tuple[float, float]]:
        """Within which every peak stays one that the rows could show."""
        found = {}
        for part in self.parts:
            found[part.names["center"]] = self.left, self.left + self.span
            narrowest = self.gap * self.span / 2
            found |= {part.names[name]: (narrowest * (name == "width"), self.span) for name in part.shape.widths}
        return found

    def _named(self, peaks: Array, baseline: Values) -> Iterator[Values]:
        """As placed, and with the caller's starts in place of ours."""
        values = baseline | self.values_of(peaks, self.parts)
        yield values
        if self.problem.start:
            yield values | dict(self.problem.start)

    def _spectrum(self, rows: Block, baseline: Array | int) -> Spectrum:
        """On the baseline's tangent plane at these values, or on a polynomial of this degree."""
        x, y = (rows.x[0] - self.left) / self.span, rows.y
        if isinstance(baseline, int):
            terms = np.polynomial.chebyshev.chebvander(2 * x - 1, baseline).T
        else:
            curve = self.baseline.curve
            terms = curve.gradient(rows.x, baseline, rows.n)
            y = y - np.nan_to_num(curve.values(rows.x, baseline, rows.n), posinf=0, neginf=0)
        w = np.ones(rows.n) if rows.w is None else rows.w / rows.w.max()
        return Spectrum(self.shape, x, y / self.unit, w, terms)

    def _placed(self, baseline: Array | int) -> list[Array]:
        coarse, fine = self._spectrum(self.coarse, baseline), self._spectrum(self.rows, baseline)
        templates, found = Templates.of(coarse), []
        for pins in (NO_PINS, *self._pins()):
            ways = [Placement(coarse, templates, self.gap, sign, pins) for sign in self._signs()]
            first = sorted(((way.filled(len(self.parts)), way) for way in ways), key=lambda pair: pair[0].cost)
            tried, to_beat = [], math.inf
            for placed, way in first:
                if placed.cost < to_beat or self._is_constrained:
                    better = way.improved(placed)
                    tried.append(Placement(fine, templates, self.gap, way.sign, pins).finished(better.peaks))
                    to_beat = _HOPELESS * better.cost if way.is_clear(better) else math.inf
            tried.sort(key=lambda each: each.cost)
            kept = [each for each in tried if self._is_constrained or not each.cost > _RIVAL * tried[0].cost]
            found += [self._in_order(each.peaks, pins) for each in kept]
        return found

    @property
    def _stated_signs(self) -> list[int | None]:
        return [stated_sign(self.problem, part.names["a"]) for part in self.parts]

    @property
    def _is_constrained(self) -> bool:
        return any(sign is not None for sign in self._stated_signs)

    def _signs(self) -> list[int]:
        """The ways that the peaks may point: up, down, or each its own."""
        stated = set(self._stated_signs)
        if stated in ({1}, {-1}):
            return [1 if 1 in stated else -1]
        return [1, -1, 0] if self._is_constrained else [1, -1]

    def _place_of(self, part: Part) -> tuple[float, float, float] | None:
        """Where the caller put a peak, and the least and most that its centre may be."""
        problem, name = self.problem, part.names["center"]
        if name in problem.fixed:
            return (problem.fixed[name],) * 3
        if name not in problem.start and name not in problem.bounds:
            return None
        low, high = problem.bounds.get(name, _OPEN)
        inside = np.clip([self.left, self.left + self.span], low, high)
        return problem.start.get(name, float(inside.mean())), low, high

    def _pins(self) -> list[Pins]:
        places = [(self._place_of(part), sign or 0) for part, sign in zip(self.parts, self._stated_signs, strict=True)]
        rows = [[*((np.array(place) - self.left) / self.span), sign] for place, sign in places if place]
        return [Pins(*np.transpose(rows))] if rows else []

    def _in_order(self, peaks: Array, pins: Pins) -> Array:
        """Pinned peaks have their own numbers, and the rest take the others by position."""
        count = len(pins.centres)
        pinned = np.array([count > 0 and self._place_of(part) is not None for part in self.parts])
        ordered = np.empty_like(peaks)
        ordered[pinned] = peaks[:count]
        ordered[~pinned] = peaks[count + peaks[count:, CENTRE].argsort(kind="stable")]
        return ordered

    def _baseline_under(self, peaks: Array) -> Array | None:
        rows, problem = self.coarse, self.problem
        height, centre, *spreads = peaks.T[:, :, None]
        drawn = (height * self.shape.profile((rows.x[0] - self.left) / self.span - centre, *spreads)[0]).sum(axis=0)
        rest = rows._replace(y=rows.y - self.unit * drawn)
        theta = Search(self.baseline, rest, problem.start, problem.bounds).run().theta
        return theta[:, 0] if theta.size else None


def descended(problem: Problem, rows: Block, starts: Sequence[Mapping[str, float]]) -> tuple[Array, Array]:
    """The minima below these starts, in the order of the `Separable`'s names, and their costs, least first."""
    model = separable_of(problem.free.expr, problem.free.params)
    box = box_of(problem.bounds, model.names)
    theta = np.array([[start.get(name, 0.0) for name in model.names] for start in starts])
    theta = theta if box is None else np.clip(theta, *box)
    found = minimise(model, rows, theta.T, box, _STEPS, _TOLERANCE)
    order = found.cost.argsort(kind="stable")[: np.isfinite(found.cost).sum()]
    return found.theta[:, order], found.cost[order]


@np.errstate(all="ignore")
def arranged(problem: Problem) -> Problem:
    """With peaks of unlike shapes in the order in which they lie, unless the caller has used their numbers."""
    model, rows = problem.model, rows_for(problem)
    numbered = {name for part in model.peaks for name in part.names.values()}
    stated = {*problem.start, *problem.fixed, *(k for k, v in problem.bounds.items() if v != model.domain.get(k))}
    if numbered & stated or rows.n < len(model.params) or not np.ptp(rows.x[0]):
        return problem
    search, least, best = PeakSearch(problem, rows), math.inf, problem
    others = {name: ends for name, ends in problem.bounds.items() if name not in numbered}
    for peaks, baseline in search.placements():
        for order in search.shapes_in_order(peaks):
            turned = model.with_peaks([part.kind for part in order])
            trial = replace(problem, model=turned, bounds=others | turned.domain)
            _, costs = descended(trial, rows, [baseline | search.values_of(peaks, turned.peaks)])
            if len(costs) and costs[0] < least:
                least, best = costs[0], trial
    return best
