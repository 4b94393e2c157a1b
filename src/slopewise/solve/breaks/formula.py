"""The scan of a formula, whose tree gives the knots: the positions at which a row changes sides.

Between two knots the cost is smooth, so a corner's best position is a knot or the end of an ordinary descent between
two (Hudson, 1966). A jump is tried in each gap between knots.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.breaks import edges_in
from slopewise.models.calculus import derivative
from slopewise.models.curve import curve_of, stack
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.problem import Problem
from slopewise.solve.breaks.scan import FIRST_POSITIONS, INSIDE, LEAST_DISTANCE, NEGLIGIBLE, Line, Point, Scan

_AT_ONCE = 1 << 15  # rows times positions: a batch this small costs little more than one position
_MOST_PARTS = 8  # into which a stretch is split
_SMOOTH = 0.05  # variances: the root of a corner's rise is all but straight between fits this close
_DESCENTS = 12
_DESCENT_STEPS = 12  # one that takes more has met a knot, which is tried anyway
_DESCENT_TOLERANCE = 1e-13  # of the cost
_SPREADS = (0.15, 0.5, 0.85)  # of the room that a neighbouring corner has
_SAME_KNOT = 1e-11  # of the range of the knots
_CLEAR = 1e-9  # of a gap: a jump this near its end fits as at the end
_LADDER = 2.0 ** np.arange(-12, 2)  # of the position, where the knots are unknown
_DIGITS = 9  # of a tie's ratio
_TYPICAL = (0.25, 0.5, 0.75)  # quantiles of the rows' ties


class FormulaScan(Scan):
    @classmethod
    def lines(cls, problem: Problem, values: Mapping[str, float], name: str) -> list[Line]:
        lines, positions = [Line(name)], _positions(problem, name)
        for other in (other for other in problem.jumps if any(other in each.params for each in positions)):
            slopes = [derivative(each, e.param(other)) for each in positions]
            found = _on_rows(slopes, problem.data.sample, values)
            ratios = np.unique(np.round(1 / found[np.isfinite(1 / found)], _DIGITS))
            if len(ratios) > len(_TYPICAL):  # a slanted boundary, which no tie holds still in every row
                ratios = np.quantile(ratios, _TYPICAL, method="nearest")
            lines += [Line(name, {other: ratio}) for ratio in ratios.tolist()]
        return lines

    @cached_property
    def knots(self) -> Array:
        values, positions = self._named(self.start), _positions(self.problem, self.name)
        found = _on_rows(positions, self.rows, values)
        if ties := {name: ratio for name, ratio in self._named(self.direction).items() if ratio and name != self.name}:
            drifts = [
                e.add(*(e.mul(e.number(ties[k]), derivative(each, e.param(k))) for k in ties)) for each in positions
            ]
            closing = np.round(1 - _on_rows(drifts, self.rows, values), _DIGITS - 1)
            found = self.start[-1] + (found - self.start[-1]) / closing
        found = np.unique(found[np.isfinite(found)])
        if not len(found):
            return found
        return found[np.diff(found, prepend=-math.inf) > _SAME_KNOT * np.ptp(found) + 4 * np.spacing(np.abs(found))]

    @cached_property
    def _has_slope(self) -> bool:
        """Whether the edge does more than hand rows from one side to the other."""
        free = self.problem.free
        return free.curve.partials[free.params.index(self.name)] != e.ZERO

    @cached_property
    def _candidates(self) -> Array:
        """The knots themselves for a corner. For a jump, the middle of each gap or, if it has a slope, both ends."""
        knots = self.knots
        if not len(knots):
            return knots
        room = np.ptp(knots) / len(knots) or abs(knots[0]) or 1.0
        outside = [knots[0] - room, knots[-1] + room]
        if self.is_corner:
            return np.sort(np.r_[outside, knots])
        if not self._has_slope:
            return np.sort(np.r_[outside, knots[:-1] + np.diff(knots) / 2])
        clearance = np.maximum(_CLEAR * room, 2 * np.spacing(np.abs(knots)))
        return np.unique(np.r_[outside, knots - clearance, knots + clearance])

    @cached_property
    def _neighbours(self) -> list[int]:
        """The other edges that lie along the same input, whose order an interval must keep."""
        (family,) = [each for each in families(self.problem) if self.name in each]
        return [self.model.names.index(name) for name in family if name != self.name]

    def _first_positions(self) -> Array:
        here, candidates, (low, high) = self.start[-1], self._candidates, self.limits
        if not len(candidates):
            candidates = np.sort(here + np.outer([-1, 1], _LADDER * (abs(here) or 1.0)).ravel())
        if not self.is_corner:  # it may be on a knot, where it would belong to neither gap
            clearance = INSIDE * np.ptp(candidates) / len(candidates)
            here, low, high = here + clearance * (here in self.knots), low + clearance, high - clearance
        allowed = candidates[(low < candidates) & (candidates < high)]
        chosen = _evenly(allowed, max(_AT_ONCE // self.rows.n, FIRST_POSITIONS))
        return np.unique(np.clip([here, *chosen, *filter(math.isfinite, (low, high))], low, high))

    def _run(self) -> None:
        self.batch = max(_AT_ONCE // (self.rows.n * _MOST_PARTS), 1)
        if self.scatter is not None:
            self._respread()
        super()._run()
        if self._has_slope and self.scatter is None:
            self._descend()

    def _respread(self) -> None:
        """Other corners have local minima too, and must give way to this one. So they also start spread out."""
        movable = [i for i in self._neighbours if self.model.names[i] not in self.held]
        if not movable:
            return
        movable.sort(key=lambda i: abs(self.start[i] - self.start[-1]))
        positions = np.array([point.position for point in self.points])
        for share in _SPREADS:
            starts = self._moved(self.start[:, None], positions)
            for end, is_below in ((self.knots[0], True), (self.knots[-1], False)):
                side = [i for i in movable if (self.start[i] < self.start[-1]) == is_below]
                for rank, i in enumerate(side):
                    starts[i] = positions + (end - positions) * (rank + share) / len(side)
            self._add(self._refit(positions, starts))

    def _descend(self) -> None:
        """From within the stretches that may hold the minimum, with the edge free; and then at the knots nearby."""
        stretches = list(pairwise(self.points))
        lower = [a if a.cost <= b.cost else b for a, b in stretches]
        costs = np.array([point.cost for point in lower])
        hopeful = np.flatnonzero(self._floors(costs, self._apart(stretches)) <= self.best.cost).tolist()
        chosen = sorted(hopeful, key=costs.__getitem__)[: max(min(_DESCENTS, _AT_ONCE // self.rows.n), 2)]
        middles = [(stretches[i][0].position + stretches[i][1].position) / 2 for i in chosen]
        near = np.transpose([self.best.theta, *(lower[i].theta for i in chosen)])
        starts = self._moved(near, np.array([self.best.position, *middles]))
        held = tuple(name for name in self.problem.jumps if name != self.name)
        found = self._minima(starts, held, _DESCENT_STEPS, _DESCENT_TOLERANCE)
        self._add([point for point in found if point.cost < self.best.cost])
        i = int(self._candidates.searchsorted(self.best.position))
        if len(nearby := self._candidates[max(i - 1, 0) : i + 1]):
            self._add(self._refit(np.clip(nearby, *self.limits), self.best.theta[:, None]))

    def _is_past_the_rows(self, outermost: Point, further: Point) -> bool:
        return self._apart([(outermost, further)])[0] <= NEGLIGIBLE * self.variance

    def _between(self, a: Point, b: Point) -> Array:
        candidates = self._candidates
        return candidates[candidates.searchsorted(a.position, "right") : candidates.searchsorted(b.position)]

    def _within(self, a: Point, b: Point) -> Sequence[float]:
        parts = min(max(_AT_ONCE // (self.rows.n * self.batch), 2), _MOST_PARTS)
        if len(between := self._between(a, b)):
            return list(between[np.unique(np.arange(1, parts) * len(between) // parts)])
        if self.is_corner:
            needed = math.sqrt(self._distances[a.position, b.position] / self.variance / _SMOOTH)
            parts = math.ceil(min(max(needed, 2), parts))
        return list(np.linspace(a.position, b.position, parts + 1)[1:-1])

    def _measured(self, stretches: Sequence[tuple[Point, Point]]) -> Sequence[float]:
        ends = np.array([[a.position, b.position] for a, b in stretches])
        divisible = self._candidates.searchsorted(ends[:, 0], "right") < self._candidates.searchsorted(ends[:, 1])
        if (self.is_corner and self.scatter is not None) or not len(self.knots):
            divisible |= [math.isfinite(a.cost + b.cost) for a, b in stretches]
        distances = np.zeros(len(stretches))
        if divisible.any():
            distances[divisible] = self._apart([stretches[i] for i in np.flatnonzero(divisible).tolist()])
        if self.is_corner or not len(self.knots):
            return list(np.where(distances > _SMOOTH * self.variance, distances, 0.0))
        return list(np.where(divisible, np.maximum(distances, LEAST_DISTANCE * self.variance), 0.0))

    def _next_jump(self, i: int, side: int) -> float | None:
        a, b = self.points[min(i, i + side)], self.points[max(i, i + side)]
        knots = self.knots[self.knots.searchsorted(a.position) : self.knots.searchsorted(b.position, "right")]
        return float(knots[0]) if len(knots) == 1 else None

    def _refit(self, positions: Sequence[float] | Array, near: Array) -> list[Point]:
        points = super()._refit(positions, near)
        if self.scatter is None or not self._neighbours:
            return points
        order = self.start[self._neighbours] < self.start[-1]
        kept = [((point.theta[self._neighbours] < point.position) == order).all() for point in points]
        return [point if ok else point._replace(cost=math.inf) for point, ok in zip(points, kept, strict=True)]


def families(problem: Problem) -> list[list[str]]:
    """The edges, with those together that have the same knots and so can take each other's places."""
    return _families(problem.free.expr)


@lru_cache(maxsize=256)
def _families(expr: Node) -> list[list[str]]:
    found: dict[object, list[str]] = {}
    x = np.random.default_rng(0).uniform(1, 2, (max(e.leaves(expr, "data")) + 1, 1))
    for name, _, positions in edges_in(expr):
        is_plain = positions and not any(each.params for each in positions)
        knots = frozenset(
            round(curve_of(each, ()).values(x, np.zeros(0), 1)[0], _DIGITS) for each in positions if is_plain
        )
        found.setdefault(knots or name, []).append(name)
    return list(found.values())


def _positions(problem: Problem, name: str) -> tuple[Node, ...]:
    return next(edge.positions for edge in edges_in(problem.free.expr) if edge.name == name)


def _on_rows(nodes: Sequence[Node], rows: Block, values: Mapping[str, float]) -> Array:
    return stack(Tape(list(values), nodes)(rows.x, list(np.array(list(values.values())))), (rows.n,))


def _evenly(values: Array, count: int) -> Array:
    return values if len(values) <= count else values[np.linspace(0, len(values) - 1, count).astype(np.intp)]
