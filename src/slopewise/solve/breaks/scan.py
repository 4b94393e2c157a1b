"""The profile of the cost along an edge: a parameter that places a corner or a jump.

The cost has a kink or a jump wherever a row changes sides, and many local minima. So the other parameters are refitted
at a batch of positions. Between two positions whose curves lie D apart (squared), the cost can dip by about D from the
signal and 2 z sigma sqrt(D) from the noise. A stretch is split while such a dip could matter, so a clear break among a
million rows costs about a hundred refits.

Subclasses know where the rows change sides: a formula's tree tells, and a Python function must be tried.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import box_of, runs
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.estimates import ChangePoint, step_limit
from slopewise.models.expression import Node
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import approach, minimise, rounding
from slopewise.solve.local.separable import separable_of
from slopewise.solve.search.multistart import EXACT

FIRST_POSITIONS = 32
LEAST_DISTANCE = 1.0  # variances: a jump that fits as nothing at both ends of a stretch may still fit noise in between
NEGLIGIBLE = 1e-4  # of the variance
INSIDE = 1e-6  # of the distance to a jump: how far to stay clear of it
WIDEST = step_limit(0.999)  # variances: the profile is resolved up to this rise
_MOST_POSITIONS = 800
_MOST_POSITIONS_SLOW = 60
_MOST_CELLS = 2e8  # rows times positions
_OUTWARD = 20  # doublings of the range
_NOISE_DIP = 5.0  # 2 z, for z = 2.5
_FINEST = 1e-10  # of the range first scanned
_STEPS = 40
_TOLERANCE = 1e-10  # of the cost: among a million rows, `NEGLIGIBLE` of one variance
_HIGHEST = 1e300  # stands for an infinite rise
_SAFE = 1e100  # a response beyond this or its reciprocal is rescaled, lest its squares overflow


class Line(NamedTuple):
    name: str
    tied: Mapping[str, float] = {}
    """How far other edges move for each unit of this one."""
    rigid: bool = False
    """Whether other corners stay where they are, as other jumps always do. It is quicker, but no true profile."""


class Point(NamedTuple):
    position: float
    cost: float
    theta: Array


class Scan(ABC):
    batch = 1
    """How many stretches are split at once."""

    def __init__(
        self, problem: Problem, rows: Block, values: Mapping[str, float], line: Line, scatter: float | None = None
    ) -> None:
        """Without a `scatter` it looks only for the best position. With that of a weighted residual, for intervals."""
        size = float(np.abs(rows.weigh(rows.y)).max())
        if rows.adjust is None and size and not 1 / _SAFE < size < _SAFE:
            rows, scatter = rows._replace(w=rows.weigh(np.full(rows.n, 1 / size))), scatter and scatter / size
        self.problem, self.rows, self.name, self.scatter = problem, rows, line.name, scatter
        self.is_corner = line.name not in problem.jumps
        self.limits = problem.bounds.get(line.name, (-math.inf, math.inf))
        others = problem.edges if line.rigid else problem.jumps
        self.held = (*(edge for edge in others if edge != line.name), line.name)
        self.expr = self._expression(values)
        self.model = separable_of(self.expr, problem.free.params, held=self.held)
        self.box = box_of(problem.bounds, self.model.names)
        self.direction = np.array([{**line.tied, line.name: 1.0}.get(each, 0.0) for each in self.model.names])
        self.start = np.array([values[each] for each in self.model.names])
        self._least_variance = max(EXACT * float(rounding(rows)), 1e-300)
        self._distances: dict[tuple[float, float], float] = {}
        self.points: list[Point] = []
        self._add(self._refit(self._first_positions(), self.start[:, None]))
        self.range = self.points[-1].position - self.points[0].position
        self._run()

    @classmethod
    @abstractmethod
    def lines(cls, problem: Problem, values: Mapping[str, float], name: str) -> list[Line]:
        """The directions in which to scan an edge: alone, and then with each other that moves the same jumps."""

    @abstractmethod
    def _first_positions(self) -> Array: ...

    @abstractmethod
    def _within(self, a: Point, b: Point) -> Sequence[float]:
        """Where to split a stretch."""

    @abstractmethod
    def _measured(self, stretches: Sequence[tuple[Point, Point]]) -> Sequence[float]:
        """The squared distance between the fits at the ends of each, or zero if no other fit lies between them."""

    @abstractmethod
    def _next_jump(self, i: int, side: int) -> float | None:
        """From point i, if no other lies before the next point."""

    def _expression(self, values: Mapping[str, float]) -> Node:
        return self.problem.free.expr

    def _is_past_the_rows(self, outermost: Point, further: Point) -> bool:
        """Whether moving on can be known to change nothing."""
        return False

    def _run(self) -> None:
        self._extend(-1)
        self._extend(1)
        self._refine()

    @property
    def best(self) -> Point:
        return min(self.points, key=lambda point: point.cost)

    @property
    def variance(self) -> float:
        dof = max(self.rows.n - len(self.model.names), 1)
        return max(self.scatter**2 if self.scatter else self.best.cost / dof, self._least_variance)

    def values(self) -> dict[str, float]:
        """The best fit, with a jump in the middle of its gap."""
        best = self.best
        if self.is_corner:
            return self._named(best.theta)
        tied = best.cost + NEGLIGIBLE * self.variance
        first = last = [point.position for point in self.points].index(best.position)
        while first > 0 and self.points[first - 1].cost <= tied:
            first -= 1
        while last < len(self.points) - 1 and self.points[last + 1].cost <= tied:
            last += 1
        ends = [self._end(first, -1), self._end(last, 1)]
        low, high = np.where(np.isfinite(ends), ends, best.position)
        (middle,) = self._refit([(low + high) / 2], best.theta[:, None])
        return self._named((middle if middle.cost <= tied else best).theta)

    def bound_met(self) -> float | None:
        """The bound, if any, that the best fit lies against."""
        costs = [point.cost for point in self.points]
        for bound, cost in zip(self.limits, (costs[0], costs[-1]), strict=True):
            if math.isfinite(bound) and cost <= min(costs) + NEGLIGIBLE * self.variance:
                return bound
        return None

    def change_point(self, limit: float) -> ChangePoint:
        """How far the edge can go for each rise of the cost. The curves at the ends are for a rise of `limit`."""
        rises = np.fmin((np.array([point.cost for point in self.points]) - self.best.cost) / self.variance, _HIGHEST)
        found = ChangePoint(self._records(rises, -1), self._records(rises, 1), ({}, {}), self.is_corner)
        allowed = np.flatnonzero(rises <= limit)
        curves = []
        for i, end in zip(allowed[[0, -1]], found.interval(limit), strict=True):
            point = self.points[i]
            position = end + INSIDE * (point.position - end) if math.isfinite(end) else point.position
            (outermost,) = self._refit([position], point.theta[:, None])
            curves.append(self._named((outermost if math.isfinite(outermost.cost) else point).theta))
        return found._replace(curves=(curves[0], curves[1]))

    def _records(self, rises: Array, side: int) -> tuple[tuple[float, float], ...]:
        """From the outside in, each point that is lower than all beyond it, as its rise and how far that reaches."""
        records: list[tuple[float, float]] = []
        least = math.inf
        for i in range(len(rises))[::-side]:
            if not rises[i] < least - NEGLIGIBLE:
                continue
            least = float(rises[i])
            if not self.is_corner:
                records.append((least, self._end(i, side, exact=least <= WIDEST)))
                continue
            beyond = float(rises[i + side]) if 0 <= i + side < len(rises) else least
            records += [(beyond, self._end(i, side, exact=False)), (least, self.points[i].position)]
        records[-1] = (0.0, records[-1][1])
        return tuple(dict.fromkeys(records))

    def _end(self, i: int, side: int, exact: bool = True) -> float:
        """How far the fit at point i holds: to the next jump, or at most to the next point."""
        if not 0 <= i + side < len(self.points):
            return self.limits[1 if side > 0 else 0]
        jump = self._next_jump(i, side) if exact else None
        return self.points[i + side].position if jump is None else jump

    def _extend(self, side: int) -> None:
        """Go on outward while the outermost position still fits."""
        for _ in range(_OUTWARD):
            outermost = self.points[-1 if side > 0 else 0]
            position = outermost.position + side * (self.points[-1].position - self.points[0].position)
            fits = outermost.cost <= self.best.cost + WIDEST * self.variance
            if not (fits and self.limits[0] < position < self.limits[1]):
                break
            (further,) = self._refit([position], outermost.theta[:, None])
            self._add([further])
            if self._is_past_the_rows(outermost, further):
                break

    def _refine(self) -> None:
        most = _MOST_POSITIONS_SLOW if self.problem.model.traits.slow else _MOST_POSITIONS
        most = max(min(most, int(_MOST_CELLS / self.rows.n)), 2 * FIRST_POSITIONS)
        while len(self.points) < most and (stretches := self._promising()[: self.batch]):
            trials = [(at, (a if a.cost <= b.cost else b).theta) for a, b in stretches for at in self._within(a, b)]
            positions, starts = zip(*trials, strict=True)
            self._add(self._refit(positions, np.transpose(starts)))

    def _promising(self) -> list[tuple[Point, Point]]:
        """The stretches that may hold a better fit or widen an interval, likeliest first."""
        stretches, costs = list(pairwise(self.points)), np.array([point.cost for point in self.points])
        distances = self._distances_of(stretches)
        floors = self._floors(np.minimum(costs[:-1], costs[1:]), distances)
        # A stretch matters only if it can get below all that lies beyond it, on the side away from the best.
        from_left, from_right = np.minimum.accumulate(costs)[:-1], np.minimum.accumulate(costs[::-1])[::-1][1:]
        highest = costs.min() + (0 if self.scatter is None else WIDEST * self.variance)
        open_ = np.flatnonzero((distances > 0) & (floors < np.minimum(np.maximum(from_left, from_right), highest)))
        return [stretches[i] for i in open_[floors[open_].argsort()]]

    def _floors(self, costs: Array, distances: Array) -> Array:
        return costs - distances - _NOISE_DIP * np.sqrt(self.variance * distances)

    def _distances_of(self, stretches: Sequence[tuple[Point, Point]]) -> Array:
        new = [(a, b) for a, b in stretches if (a.position, b.position) not in self._distances]
        for (a, b), distance in zip(new, self._measured(new) if new else (), strict=True):
            narrow = b.position - a.position <= _FINEST * self.range + 8 * math.ulp(a.position)
            self._distances[a.position, b.position] = distance if math.isfinite(distance) and not narrow else 0.0
        return np.array([self._distances[a.position, b.position] for a, b in stretches])

    def _apart(self, stretches: Sequence[tuple[Point, Point]]) -> Array:
        """The squared distance between the curves at the ends of each."""
        ends = np.array([[a.theta, b.theta] for a, b in stretches])
        found = np.empty(len(ends))
        for run in runs(len(ends), 2 * self.rows.n):
            left, right = (self.model.curve.values(self.rows.x, ends[run, i], self.rows.n) for i in (0, 1))
            change = self.rows.weigh(right - left)
            found[run] = np.vecdot(change, change)
        return found

    def _add(self, points: Sequence[Point]) -> None:
        """Of two at one position, the lower stays."""
        lowest_last = sorted([*self.points, *points], key=lambda point: (point.position, -point.cost))
        self.points = list({point.position: point for point in lowest_last}.values())

    def _refit(self, positions: Sequence[float] | Array, near: Array) -> list[Point]:
        """`near` has a column for each position, or one for all."""
        return self._minima(self._moved(near, np.asarray(positions)), self.held, _STEPS, _TOLERANCE)

    def _minima(self, starts: Array, held: tuple[str, ...], steps: int, tolerance: float) -> list[Point]:
        """By least squares and then, from there or from the start, by the rows' own loss if they have one."""
        model = separable_of(self.expr, self.problem.free.params, held=held)
        box, starts = box_of(self.problem.bounds, model.names), starts[list(map(self.model.names.index, model.names))]
        found = minimise(model, self.rows.unadjusted(), starts, box, steps, tolerance)
        if self.rows.adjust is not None:
            whole = separable_of(self.expr, model.names, project=False, held=held)
            helped = whole.costs(self.rows, found.theta, box) <= whole.costs(self.rows, starts, box)
            found = approach(whole, self.rows, np.where(helped, found.theta, starts), box, _STEPS, tolerance)
        theta = found.theta[list(map(model.names.index, self.model.names))]
        return list(map(Point, theta[-1].tolist(), found.cost.tolist(), theta.T))

    def _moved(self, theta: Array, positions: Array) -> Array:
        moved = theta + self.direction[:, None] * (positions - theta[-1])
        moved[-1] = positions
        return moved if self.box is None else np.clip(moved.T, *self.box).T

    def _named(self, theta: Array) -> dict[str, float]:
        return dict(zip(self.model.names, theta.tolist(), strict=True))
