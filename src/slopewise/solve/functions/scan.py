"""The scan of a Python function, which must be tried to find where its rows change sides.

A stretch is halved until only one x changes sides in it.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.models.expression import Node
from slopewise.models.opaque import Opaque
from slopewise.problem import Problem
from slopewise.solve.breaks.scan import FIRST_POSITIONS, INSIDE, LEAST_DISTANCE, NEGLIGIBLE, Line, Point, Scan
from slopewise.solve.functions.jumps import SPLIT, column_met, couplings, crossing, jump_between
from slopewise.solve.functions.traits import opaque_of, theta_of
from slopewise.solve.search.functions import with_linear_parts

_LADDER = 2.0 ** np.arange(-2, 9)  # of the distance between two jumps, where the position is not in units of x
_SLIGHT = 1e-9  # of the range first scanned
_PROBED_ROWS = 4096  # on which jumps and linear parameters are looked for


class FunctionScan(Scan):
    @classmethod
    def lines(cls, problem: Problem, values: Mapping[str, float], name: str) -> list[Line]:
        params = problem.model.params
        x, theta = np.array(problem.data.sample_and_extremes.x), theta_of(problem, values)
        lines = [Line(name)]
        for other in (other for other in problem.edges if other != name):
            ratios = couplings(opaque_of(problem), x, theta, params.index(name), params.index(other))
            lines += [Line(name, {other: ratio}) for ratio in ratios]
        return lines

    @property
    def opaque(self) -> Opaque:
        return opaque_of(self.problem)

    @cached_property
    def x(self) -> Array:
        return np.array(self.rows.x)

    @cached_property
    def probed(self) -> Block:
        return self.rows if self.opaque.frame else self.rows.take(spread_over(self.rows.n, _PROBED_ROWS))

    @cached_property
    def _flat(self) -> bool:
        """Whether the edge does nothing but hand rows from one side to the other."""
        best = self.best
        nudged = self._curve_at(best.theta, best.position + _SLIGHT * self.range)
        return not self._beyond_one_x(nudged - self._curve(best.theta))

    def _expression(self, values: Mapping[str, float]) -> Node:
        free = self.problem.free
        start = np.array([values[each] for each in free.params])
        other = np.where(np.isin(free.params, self.held), np.median(self.x[0]), 1.1 * start)
        return with_linear_parts(free.expr, free.params, self.probed, np.column_stack([start, other]), self.held)

    def _first_positions(self) -> Array:
        x, here = np.array(self.probed.x), float(self.start[-1])
        index = self.problem.model.params.index(self.name)
        jumps = crossing(self.opaque, x, self._whole(self.start), index, self.problem.bounds)
        column = column_met(jumps[0], x) if jumps else None
        spacing = abs(jumps[1].below - jumps[0].below) if jumps else abs(here) or 1.0
        positions = np.array([here + INSIDE * spacing])  # it may be exactly on a row
        if np.count_nonzero(self.direction) > 1:  # a small move along a tie is the likeliest to help
            positions = np.r_[positions, here + np.outer([-spacing, spacing], SPLIT / _LADDER).ravel()]
        if column is None:
            positions = np.r_[positions, here - spacing * _LADDER * SPLIT, here + spacing * _LADDER * SPLIT]
        if column is not None or not jumps:
            known = np.unique(self.x[column or 0])
            padded = np.r_[2 * known[0] - known[-1], known, 2 * known[-1] - known[0]]
            gaps = padded[:-1] + SPLIT * np.diff(padded)
            gaps[[0, -1]] = known[[0, -1]] + np.array([-1, 1]) * np.ptp(known) / len(known)
            positions = np.r_[positions, gaps[np.linspace(0, len(gaps) - 1, FIRST_POSITIONS).astype(np.intp)]]
        low, high = self.limits
        positions = np.r_[positions, [end for end in self.limits if math.isfinite(end)]]
        return np.unique(np.clip(positions, low + INSIDE * spacing, high - INSIDE * spacing))

    def _within(self, a: Point, b: Point) -> Sequence[float]:
        return [a.position + SPLIT * (b.position - a.position)]

    def _measured(self, stretches: Sequence[tuple[Point, Point]]) -> Sequence[float]:
        return [self._distance(a, b) for a, b in stretches]

    def _distance(self, a: Point, b: Point) -> float:
        left = self._curve(a.theta)
        refitted = self._curve(b.theta) - left
        held = self._curve_at(a.theta, b.position) - left
        distance = float(refitted @ refitted)
        if self._flat:
            return max(distance, LEAST_DISTANCE * self.variance) if self._beyond_one_x(held) else 0.0
        rest = min(self._beyond_one_x(refitted), self._beyond_one_x(held))
        return distance if rest > NEGLIGIBLE * self.variance else 0.0

    def _beyond_one_x(self, change: Array) -> float:
        """The squared change, without the rows that share an input with the one that changes most."""
        row = np.abs(change).argmax()
        return min(float(np.sum(change[column != column[row]] ** 2)) for column in self.x)

    def _next_jump(self, i: int, side: int) -> float | None:
        a, b = self.points[min(i, i + side)], self.points[max(i, i + side)]
        if self._distances_of([(a, b)])[0]:
            return None
        if (jump := jump_between(partial(self._curve_at, self.points[i].theta), a.position, b.position)) is None:
            return None
        column = column_met(jump, self.x)
        return jump.below if column is None else float(self.x[column, jump.rows.argmax()])

    def _curve_at(self, theta: Array, position: float) -> Array:
        return self._curve(self._moved(theta[:, None], np.array([position]))[:, 0])

    def _curve(self, theta: Array) -> Array:
        return self.rows.weigh(self.opaque.values(self.x, list(self._whole(theta))))

    def _whole(self, theta: Array) -> Array:
        return theta_of(self.problem, self._named(theta))
