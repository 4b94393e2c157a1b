"""Least squares along the position of a step, where the cost has no slope and changes only as rows change sides.

The other parameters are refitted at each position tried. Between two positions whose curves lie D apart (squared), the
cost can dip by about D from the signal and 2 z sigma sqrt(D) from the noise. A stretch is halved while such a dip could
matter, until only one x changes sides in it. So a clear step among a million rows costs about a hundred refits.
"""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.estimates import ChangePoint, step_limit
from slopewise.problem import Problem
from slopewise.solve.functions.jumps import SPLIT, column_met, crossing, jump_between
from slopewise.solve.functions.traits import opaque_of, theta_of
from slopewise.solve.local.marquardt import minimise, rounding
from slopewise.solve.local.separable import separable_of
from slopewise.solve.search.functions import with_linear_parts
from slopewise.solve.search.multistart import EXACT

_FIRST_POSITIONS = 32
_MOST_POSITIONS = 800
_MOST_POSITIONS_SLOW = 60
_MOST_CELLS = 2e8  # rows times positions
_LADDER = 2.0 ** np.arange(-2, 9)  # of the distance between two jumps, where the position is not in units of x
_OUTWARD = 20  # doublings of the range
_NOISE_DIP = 5.0  # 2 z, for z = 2.5
_WIDEST = step_limit(0.999)  # variances: the profile is resolved up to this rise
_LEAST_DISTANCE = 1.0  # variances
_NEGLIGIBLE = 1e-4  # of the variance
_FINEST = 1e-10  # of the range first scanned
_SLIGHT = 1e-9  # likewise
_INSIDE = 1e-6  # of the distance to a jump: how far to stay clear of it
_STEPS = 40
_TOLERANCE = 1e-10  # of the cost: among a million rows, `_NEGLIGIBLE` of one variance
_PROBED_ROWS = 4096  # on which jumps and linear parameters are looked for


class Line(NamedTuple):
    name: str
    tied: Mapping[str, float] = {}
    """How far other edges move for each unit of this one."""


class _Point(NamedTuple):
    position: float
    cost: float
    theta: Array


class Scan:
    """The profile of the cost along one edge. Any other edges stay where they are, unless they are tied to it."""

    def __init__(
        self, problem: Problem, rows: Block, values: Mapping[str, float], line: Line, variance: float | None = None
    ) -> None:
        """`variance` is that of a weighted residual, if it is not to be taken from the best fit."""
        free, name = problem.free, line.name
        self.problem, self.rows, self.name, self.stated = problem, rows, name, variance
        self.opaque = opaque_of(problem)
        self.x = np.array(rows.x)
        self.limits = problem.bounds.get(name, (-math.inf, math.inf))
        held = (*(edge for edge in problem.edges if edge != name), name)
        self.probed = rows if self.opaque.frame else rows.take(spread_over(rows.n, _PROBED_ROWS))
        start = np.array([values[each] for each in free.params])
        other = np.where(np.isin(free.params, held), np.median(self.x[0]), 1.1 * start)
        expr = with_linear_parts(free.expr, free.params, self.probed, np.column_stack([start, other]), held)
        self.model = separable_of(expr, free.params, held=held)
        self.box = box_of(problem.bounds, self.model.names)
        self.direction = np.array([{**line.tied, name: 1.0}.get(each, 0.0) for each in self.model.names])
        self.points: list[_Point] = []
        self._distances: dict[tuple[float, float], float] = {}
        self._flat = False
        """Whether the edge does nothing but hand rows from one side to the other."""
        self._run(np.array([values[each] for each in self.model.names]))

    @property
    def best(self) -> _Point:
        return min(self.points, key=lambda point: point.cost)

    @property
    def variance(self) -> float:
        dof = max(self.rows.n - len(self.model.names), 1)
        return max(self.stated or self.best.cost / dof, EXACT * float(rounding(self.rows)), 1e-300)

    def values(self) -> dict[str, float]:
        """The best fit, with the edge in the middle of its gap."""
        best = self.best
        tied = best.cost + _NEGLIGIBLE * self.variance
        first = last = [point.position for point in self.points].index(best.position)
        while first > 0 and self.points[first - 1].cost <= tied:
            first -= 1
        while last < len(self.points) - 1 and self.points[last + 1].cost <= tied:
            last += 1
        ends = [self._end(first, -1), self._end(last, 1)]
        low, high = np.where(np.isfinite(ends), ends, best.position)
        middle = self._refit((low + high) / 2, best.theta)
        return self._named((middle if middle.cost <= tied else best).theta)

    def bound_met(self) -> float | None:
        """The bound, if any, that the best fit lies against."""
        costs = [point.cost for point in self.points]
        for bound, cost in zip(self.limits, (costs[0], costs[-1]), strict=True):
            if math.isfinite(bound) and cost <= min(costs) + _NEGLIGIBLE * self.variance:
                return bound
        return None

    def step(self, limit: float) -> ChangePoint:
        """How far the edge can go for each rise of the cost. The curves at the ends are for a rise of `limit`."""
        rises = (np.array([point.cost for point in self.points]) - self.best.cost) / self.variance
        sides, curves = [], []
        for side, order in ((-1, range(len(rises))), (1, range(len(rises) - 1, -1, -1))):
            records, least = [], math.inf
            for i in order:
                if rises[i] < least - _NEGLIGIBLE:
                    least = float(rises[i])
                    records.append((i, least, self._end(i, side, exact=least <= _WIDEST)))
            records[-1] = (records[-1][0], 0.0, records[-1][2])
            sides.append(tuple((rise, end) for _, rise, end in records))
            point, end = next((self.points[i], end) for i, rise, end in records if rise <= limit)
            position = end + _INSIDE * (point.position - end) if math.isfinite(end) else point.position
            outermost = self._refit(position, point.theta)
            curves.append(self._named((outermost if math.isfinite(outermost.cost) else point).theta))
        return ChangePoint(sides[0], sides[1], (curves[0], curves[1]))

    def _run(self, start: Array) -> None:
        self.points = [self._refit(position, start) for position in self._first_positions(start)]
        self._range = self.points[-1].position - self.points[0].position
        best, nudge = self.best, _SLIGHT * self._range
        self._flat = not self._beyond_one_x(self._curve_at(best.theta, best.position + nudge) - self._curve(best.theta))
        self._extend(-1)
        self._extend(1)
        most = _MOST_POSITIONS_SLOW if self.opaque.slow else min(_MOST_POSITIONS, _MOST_CELLS / self.rows.n)
        while len(self.points) < max(most, 2 * _FIRST_POSITIONS) and (i := self._most_promising()) is not None:
            a, b = self.points[i : i + 2]
            nearer = a if a.cost <= b.cost else b
            self.points.insert(i + 1, self._refit(a.position + SPLIT * (b.position - a.position), nearer.theta))

    def _extend(self, side: int) -> None:
        """Go on outward while the outermost position still fits."""
        for _ in range(_OUTWARD):
            outermost = self.points[-1 if side > 0 else 0]
            position = outermost.position + side * (self.points[-1].position - self.points[0].position)
            fits = outermost.cost <= self.best.cost + _WIDEST * self.variance
            if not (fits and self.limits[0] < position < self.limits[1]):
                break
            self.points.insert(len(self.points) if side > 0 else 0, self._refit(position, outermost.theta))

    def _first_positions(self, start: Array) -> list[float]:
        x, here = np.array(self.probed.x), float(start[-1])
        index = self.problem.model.params.index(self.name)
        jumps = crossing(self.opaque, x, self._whole(start), index, self.problem.bounds)
        column = column_met(jumps[0], x) if jumps else None
        spacing = abs(jumps[1].below - jumps[0].below) if jumps else abs(here) or 1.0
        positions = np.array([here + _INSIDE * spacing])  # it may be exactly on a row
        if np.count_nonzero(self.direction) > 1:  # a small move along a tie is the likeliest to help
            positions = np.r_[positions, here + np.outer([-spacing, spacing], SPLIT / _LADDER).ravel()]
        if column is None:
            positions = np.r_[positions, here - spacing * _LADDER * SPLIT, here + spacing * _LADDER * SPLIT]
        if column is not None or not jumps:
            known = np.unique(self.x[column or 0])
            padded = np.r_[2 * known[0] - known[-1], known, 2 * known[-1] - known[0]]
            gaps = padded[:-1] + SPLIT * np.diff(padded)
            gaps[[0, -1]] = known[[0, -1]] + np.array([-1, 1]) * np.ptp(known) / len(known)
            positions = np.r_[positions, gaps[np.linspace(0, len(gaps) - 1, _FIRST_POSITIONS).astype(np.intp)]]
        low, high = self.limits
        positions = np.r_[positions, [end for end in self.limits if math.isfinite(end)]]
        return np.unique(np.clip(positions, low + _INSIDE * spacing, high - _INSIDE * spacing)).tolist()

    def _most_promising(self) -> int | None:
        """The stretch to halve next: one that may hold a better fit, or may widen an interval."""
        variance, costs = self.variance, np.array([point.cost for point in self.points])
        distances = np.array([self._distance(a, b, variance) for a, b in pairwise(self.points)])
        floors = np.minimum(costs[:-1], costs[1:]) - distances - _NOISE_DIP * np.sqrt(variance * distances)
        # A stretch matters only if it can get below all that lies beyond it, on the side away from the best.
        from_left, from_right = np.minimum.accumulate(costs)[:-1], np.minimum.accumulate(costs[::-1])[::-1][1:]
        ceilings = np.minimum(np.maximum(from_left, from_right), costs.min() + _WIDEST * variance)
        open_ = np.flatnonzero((distances > 0) & (floors < ceilings))
        return int(open_[floors[open_].argmin()]) if len(open_) else None

    def _distance(self, a: _Point, b: _Point, variance: float) -> float:
        """The squared distance between two fits, or zero if no other fit lies between them."""
        key = (a.position, b.position)
        if key not in self._distances:
            self._distances[key] = self._measured(a, b, variance)
        return self._distances[key]

    def _measured(self, a: _Point, b: _Point, variance: float) -> float:
        left = self._curve(a.theta)
        refitted = self._curve(b.theta) - left
        held = self._curve_at(a.theta, b.position) - left
        distance = float(refitted @ refitted)
        narrow = b.position - a.position <= _FINEST * self._range + 8 * np.spacing(abs(a.position))
        if narrow or not math.isfinite(distance):
            return 0.0
        if self._flat:  # a step that fits as nothing at both ends may still fit noise in between
            return max(distance, _LEAST_DISTANCE * variance) if self._beyond_one_x(held) else 0.0
        rest = min(self._beyond_one_x(refitted), self._beyond_one_x(held))
        return distance if rest > _NEGLIGIBLE * variance else 0.0

    def _beyond_one_x(self, change: Array) -> float:
        """The squared change, without the rows that share an input with the one that changes most."""
        row = np.abs(change).argmax()
        return min(float(np.sum(change[column != column[row]] ** 2)) for column in self.x)

    def _end(self, i: int, side: int, exact: bool = True) -> float:
        """How far the fit at point i holds: to the next jump, or at most to the next point."""
        if not 0 <= i + side < len(self.points):
            return self.limits[1 if side > 0 else 0]
        here = self.points[i]
        a, b = self.points[min(i, i + side)], self.points[max(i, i + side)]
        single = exact and not self._distance(a, b, self.variance)
        jump = jump_between(partial(self._curve_at, here.theta), a.position, b.position) if single else None
        if jump is None:
            return self.points[i + side].position
        column = column_met(jump, self.x)
        return jump.below if column is None else float(self.x[column, jump.rows.argmax()])

    def _refit(self, position: float, near: Array) -> _Point:
        found = minimise(self.model, self.rows, self._moved(near, position)[:, None], self.box, _STEPS, _TOLERANCE)
        return _Point(float(position), float(found.cost[0]), found.theta[:, 0])

    def _moved(self, theta: Array, position: float) -> Array:
        moved = np.r_[(theta + self.direction * (position - theta[-1]))[:-1], position]
        return moved if self.box is None else np.clip(moved, *self.box)

    def _curve_at(self, theta: Array, position: float) -> Array:
        return self._curve(self._moved(theta, position))

    def _curve(self, theta: Array) -> Array:
        return self.rows.weigh(self.opaque.values(self.x, list(self._whole(theta))))

    def _named(self, theta: Array) -> dict[str, float]:
        return dict(zip(self.model.names, theta.tolist(), strict=True))

    def _whole(self, theta: Array) -> Array:
        return theta_of(self.problem, self._named(theta))
