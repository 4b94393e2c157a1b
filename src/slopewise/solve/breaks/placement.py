"""The best positions of a model's edges, by coordinate descent on their profiles.

With several along one input that can stall, with two edges at one true break and none at another. So each in turn is
also taken out, and put back at the best place between any two of the rest.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.data.block import Block
from slopewise.problem import Problem
from slopewise.solve.breaks.formula import FormulaScan, families
from slopewise.solve.breaks.scan import NEGLIGIBLE, Line, Scan
from slopewise.solve.local.marquardt import minimise
from slopewise.solve.local.separable import separable_of
from slopewise.solve.search.multistart import FINAL_STEPS, FINAL_TOLERANCE, Search
from slopewise.solve.search.pooling import in_order

Values = dict[str, float]

_MOST_ROUNDS = 6
_SEEDS = 3  # minima of the search, from which edges are scanned


class Placed(NamedTuple):
    cost: float
    variance: float
    values: Values

    def beats(self, other: "Placed") -> bool:
        return self.cost < other.cost - NEGLIGIBLE * self.variance


def descended(kind: type[Scan], problem: Problem, rows: Block, values: Values, rigid: bool = True) -> Placed:
    """Rounds of one scan along each edge, until they gain nothing."""
    found = Placed(math.inf, 0.0, values)
    for _ in range(_MOST_ROUNDS):
        before = found
        for name in problem.edges:
            for line in reversed(
                kind.lines(problem, found.values, name)
            ):  # alone last, to end in the middle of its gap
                scan = kind(problem, rows, found.values, line._replace(rigid=rigid))
                found = _placed(scan)
        # One edge among linear parameters is settled by one scan. Else a better start may show a better gap.
        alone = len(problem.edges) == 1 and scan.model.nonlinear.start == scan.model.nonlinear.stop
        if alone or not found.beats(before):
            break
    return found


def searched(problem: Problem, rows: Block) -> Values:
    """For a formula, with no start needed."""
    seeds = _seeds(problem, rows)
    best = _least([descended(FormulaScan, problem, rows, seed) for seed in seeds])
    for _ in range(_MOST_ROUNDS):
        trials = [*_reinserted(problem, rows, best.values), *_with_others_searched(problem, rows, best)]
        if not (trials and _least(trials).beats(best)):
            break
        best = descended(FormulaScan, problem, rows, _least(trials).values)
    if len(problem.edges) > max(len(problem.jumps), 1):
        best = descended(FormulaScan, problem, rows, best.values, rigid=False)
    return _in_typed_order(problem, rows, best)


def _seeds(problem: Problem, rows: Block) -> list[Values]:
    free = problem.free
    given = [{name: problem.start.get(name, 0.0) for name in free.params}]
    model = separable_of(free.expr, free.params)
    nonlinear = model.names[model.nonlinear]
    if len(nonlinear) == 1:  # the edge alone, which the scan will place
        return [given[0] | {name: problem.start.get(name, float(np.median(rows.x[0]))) for name in nonlinear}]
    started = given if problem.start.keys() >= set(nonlinear) else []
    return [*started, *_minima(problem, ())[:_SEEDS]] or given


def _minima(problem: Problem, held: Sequence[str], values: Values | None = None) -> list[Values]:
    """Of the ordinary search, with some parameters held at their values."""
    kept = {name: values[name] for name in held} if values else {}
    free = problem.free.holding(kept)
    model = separable_of(free.expr, free.params)
    if model.nonlinear.start == model.nonlinear.stop:
        return []
    block = in_order(problem.data.sample_and_extremes.unadjusted())
    found = Search(model, block, {}, problem.bounds, problem.data.summary.n).run()
    return [kept | dict(zip(model.names, theta, strict=True)) for theta in found.theta.T.tolist()]


def _with_others_searched(problem: Problem, rows: Block, best: Placed) -> Iterator[Placed]:
    """With the edges in place, a search may find a better valley for the rest."""
    for values in _minima(problem, problem.edges, best.values)[:1]:
        yield _refitted(problem, rows, values, best)


def _reinserted(problem: Problem, rows: Block, values: Values) -> Iterator[Placed]:
    for family in (family for family in families(problem) if len(family) > 1):
        positions = sorted(values[name] for name in family)
        for out, name in product(range(len(family)), family):
            rest = zip(
                (other for other in family if other != name), positions[:out] + positions[out + 1 :], strict=True
            )
            moved = {**values, **dict(rest), name: positions[out]}
            if _is_allowed(problem, moved):
                yield _placed(FormulaScan(problem, rows, moved, Line(name, rigid=True)))


def _in_typed_order(problem: Problem, rows: Block, best: Placed) -> Values:
    """Edges that can swap places are given from left to right, unless a start says otherwise."""
    ordered = dict(best.values)
    for family in (family for family in families(problem) if problem.start.keys().isdisjoint(family)):
        ordered.update(zip(family, sorted(best.values[name] for name in family), strict=True))
    if ordered == best.values or not _is_allowed(problem, ordered):
        return best.values
    refitted = _refitted(problem, rows, ordered, best)
    return best.values if best.beats(refitted) else refitted.values


def _refitted(problem: Problem, rows: Block, values: Values, like: Placed) -> Placed:
    """With the edges held."""
    free = problem.free
    model = separable_of(free.expr, free.params, rows.adjust is None, problem.edges)
    start, box = np.array([[values[name]] for name in model.names]), box_of(problem.bounds, model.names)
    found = minimise(model, rows, start, box, FINAL_STEPS, FINAL_TOLERANCE)
    return Placed(float(found.cost[0]), like.variance, dict(zip(model.names, found.theta[:, 0].tolist(), strict=True)))


def _is_allowed(problem: Problem, values: Values) -> bool:
    return all(low <= values[name] <= high for name, (low, high) in problem.bounds.items() if name in problem.edges)


def _placed(scan: Scan) -> Placed:
    return Placed(scan.best.cost, scan.variance, scan.values())


def _least(found: Sequence[Placed]) -> Placed:
    return min(found, key=lambda each: each.cost)
