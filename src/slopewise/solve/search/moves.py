"""Starts for the minima that lie next to a known one, but that no step downhill leads to."""

import itertools
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from slopewise.algebra.batched import Box, box_of
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.solve.local.equivalents import anonymous
from slopewise.solve.local.marquardt import minimise
from slopewise.solve.local.separable import Separable, separable_of
from slopewise.solve.search.starts import SamplingContext, sample_starts
from slopewise.solve.search.waves import waves_in

Bounds = Mapping[str, tuple[float, float]]

_MOST_EXCHANGES = 10
_MOST_HOPS = 6  # beyond this, pairs of them are too many to try
_SCAN = np.linspace(-16, 16, 65)  # radians, at the row where a wave turns fastest
_CANDIDATES = 60  # for each parameter of a part that is to draw another's curve
_DESCENTS = 4
_STEPS = 8
_TOLERANCE = 1e-3  # of the cost: an imitation is only a start
_MOST_MIRRORED = 4  # parameters: beyond this, pairs of them are too many to try
_EXTREMES = (1e-9, 1e-4, 1e4, 1e9)  # the milder ones leave the digits for a slope
_SCALE, _LEVEL = e.param("<scale>"), e.param("<level>")


def mirrored(model: Separable, theta: Array) -> Array:
    """Each nonlinear parameter, each pair and all of them on the other side of zero, which is also that of infinity."""
    nonlinear = range(len(theta))[model.nonlinear]
    pairs = list(itertools.combinations(nonlinear, 2)) if len(nonlinear) <= _MOST_MIRRORED else []
    subsets = dict.fromkeys([*((i,) for i in nonlinear), *pairs, tuple(nonlinear)])
    starts = np.repeat(theta[:, None], len(subsets), axis=1)
    for column, subset in enumerate(subsets):
        starts[list(subset), column] *= -1
    return starts


def hopped(model: Separable, rows: Block, theta: Array, box: Box | None) -> Array:
    """The neighbouring valleys along each parameter of a wave, and along two at once."""
    starts, hops = [], []
    for argument in waves_in(model.expr):
        speeds = np.abs(curve_of(argument, model.names).gradient(rows.x, theta, rows.n))
        for i in np.flatnonzero(speeds.any(axis=1)):
            axis = np.eye(len(theta))[i]
            scan = theta[:, None] + np.outer(axis, _SCAN / speeds[i].max())
            costs = model.costs(rows, scan, box)
            valleys = 1 + np.flatnonzero((costs[1:-1] < costs[:-2]) & (costs[1:-1] < costs[2:]))
            starts += list(scan[:, valleys[costs[valleys].argsort()[:_DESCENTS]]].T)
            hops += [sign * np.pi / speeds[i].mean() * axis for sign in (1, -1)]
    if len(hops) <= _MOST_HOPS:
        starts += [theta + a + b for a, b in itertools.combinations(hops, 2)]
    return np.reshape(starts, (-1, len(theta))).T


def simplified(model: Separable, theta: Array) -> Array:
    """Each nonlinear parameter, and all, near zero or infinity, where a part turns flat or straight, or vanishes."""
    nonlinear = np.eye(len(theta), dtype=bool)[model.nonlinear]
    subsets = np.vstack([nonlinear, nonlinear.any(axis=0)])
    return np.hstack([np.where(subsets, factor * theta, theta).T for factor in _EXTREMES])


def exchanged(model: Separable, rows: Block, theta: Array, bounds: Bounds, rng: np.random.Generator) -> Array:
    """For each two unlike parts of the curve, the values at which each draws what the other did.

    A Gaussian and a Lorentzian on each other's peaks fit nearly as well as on their own, and neither can move alone.
    """
    starts = []
    for pair in exchangeable(model):
        start = theta.copy()
        for part, other in (pair, pair[::-1]):
            target = curve_of(other, model.names).values(rows.x, theta, rows.n)
            for name, value in _imitation(part, rows._replace(y=target), bounds, rng).items():
                start[model.names.index(name)] = value
        starts.append(start)
    return np.reshape(starts, (-1, len(theta))).T


def _imitation(part: Node, rows: Block, bounds: Bounds, rng: np.random.Generator) -> dict[str, float]:
    """The part's values that come closest to `rows.y`, in any scale and at any level."""
    if not np.isfinite(rows.y).all():
        return {}
    names = tuple(e.leaves(part, "param"))
    model = separable_of(e.add(e.mul(_SCALE, part), _LEVEL), (_SCALE.value, _LEVEL.value, *names))
    box = box_of(bounds, model.names)
    context = SamplingContext(rows, rows.weigh(rows.y - np.median(rows.y)))
    candidates = sample_starts(
        model, context, rng, np.full((len(model.names), _CANDIDATES * len(names)), np.nan), bounds
    )
    starts = candidates[:, model.costs(rows, candidates, box).argsort()[:_DESCENTS]]
    found = minimise(model, rows, starts, box, _STEPS, _TOLERANCE)
    values = dict(zip(model.names, found.theta[:, found.cost.argmin()].tolist(), strict=True))
    return {name: values[name] for name in model.names[model.nonlinear]}


@lru_cache(maxsize=256)
def exchangeable(model: Separable) -> list[tuple[Node, Node]]:
    """Terms of one sum, or factors of one product, that differ in form and share no parameter."""
    pairs: dict[frozenset[frozenset[str]], tuple[Node, Node]] = {}
    for siblings in _siblings([*model.terms, *(term for _, term in e.summands(model.offset))]):
        for a, b in itertools.combinations(siblings, 2):
            forms = {anonymous(part, tuple(e.leaves(part, "param"))) for part in (a, b)}
            if len(forms) > 1 and a.params.isdisjoint(b.params):
                pairs.setdefault(frozenset([a.params, b.params]), (a, b))
    return list(pairs.values())[:_MOST_EXCHANGES]


def _siblings(terms: list[Node]) -> Iterator[list[Node]]:
    shaped = [term for term in terms if term.params and term.has_data]
    yield shaped
    for term in shaped:
        factors = [(k, factor) for k, factor in e.factors(term) if factor.params and factor.has_data]
        yield [factor if k > 0 else e.div(e.ONE, factor) for k, factor in factors]
        for k, factor in factors:
            if k > 0 and factor.op == "add":
                yield from _siblings([summand for _, summand in e.summands(factor)])
