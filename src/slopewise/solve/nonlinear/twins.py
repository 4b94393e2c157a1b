"""Other values that draw the very same curve, and mean something else.

In A0*k1/(k2 - k1)*(exp(-k1*x) - exp(-k2*x)) the rates can be swapped, and A0 then changes by their ratio. No data can
tell the two apart. Values that are equal up to relabelling, sign or whole periods are no twins.
"""

import itertools
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.estimates import Estimates, OtherMinimum
from slopewise.models import expression as e
from slopewise.models.curve import stack
from slopewise.models.tape import Tape
from slopewise.problem import Problem
from slopewise.solve.local.equivalents import relabelled
from slopewise.solve.local.marquardt import minimise
from slopewise.solve.local.separable import Separable, separable_of
from slopewise.solve.search.moves import exchanged
from slopewise.solve.search.pooling import in_order
from slopewise.solve.search.starts import SamplingContext, sample_starts
from slopewise.solve.search.waves import WAVES

_ROWS = 100
_CANDIDATES = 200
_DESCENTS = 24
_STEPS = 60
_MOST_NONLINEAR = 6  # beyond this the parts are sums of like terms, which only relabel
_SAME_CURVE = 1e-20  # of its sum of squares
_SAME_VALUE = 1e-4
_ROUGHLY = 1e-2  # likewise, for values at which a search stopped
_MOST_TWINS = 2


@np.errstate(all="ignore")
def with_twins(problem: Problem, estimates: Estimates, equals: Array | None = None) -> Estimates:
    """`equals` are values at which a search found the same cost. Twins are sought if those hint at one."""
    model = separable_of(problem.free.expr, problem.free.params)
    if estimates.undetermined or estimates.at_bound or not may_have_twins(model):
        return estimates
    theta = np.array([estimates.values[name] for name in model.names])
    hints = [each for each in ([] if equals is None else equals.T) if not _relabels(model, each, theta, _ROUGHLY)]
    if equals is not None and not (hints or _has_like_parts(model)):
        return estimates
    errors = dict(zip(estimates.values, lengths(estimates.param_cov_factor) * estimates.residual_norm, strict=True))
    apart = 2 * np.array([errors[name] for name in model.names]) / np.sqrt(max(problem.data.summary.n - len(theta), 1))
    known = [theta]
    for other in same_curves(problem, model, problem.data.sample, theta, hints).T:
        if (np.abs(other - theta) > apart).any() and not any(_relabels(model, other, each) for each in known):
            known.append(other)
    twins = [dict(zip(model.names, each.tolist(), strict=True)) for each in known[1 : 1 + _MOST_TWINS]]
    other_minima = [
        OtherMinimum({name: twin[name] for name in estimates.values}, estimates.residual_norm) for twin in twins
    ]
    return estimates._replace(other_minima=(*other_minima, *estimates.other_minima))


@lru_cache(maxsize=256)
def may_have_twins(model: Separable) -> bool:
    """It takes a parameter that does more than one thing, and no wave, whose periods would pass for twins."""
    nonlinear = model.names[model.nonlinear]
    uses = [node.value for node in e.walk(model.expr) if node.op == "param" and node.value in nonlinear]
    plain = model.curve.has_formula and model.curve.operations.isdisjoint(WAVES)
    return plain and 1 < len(nonlinear) <= _MOST_NONLINEAR and len(uses) > len(nonlinear)


@lru_cache(maxsize=256)
def _has_like_parts(model: Separable) -> bool:
    parts = {n for n in e.walk(model.expr) if n.has_data and n.params and n.op not in ("add", "neg", "mul")}
    return any(a.op == b.op and a not in e.walk(b) and b not in e.walk(a) for a, b in itertools.combinations(parts, 2))


def same_curves(problem: Problem, model: Separable, rows: Block, theta: Array, hints: Sequence[Array] = ()) -> Array:
    """Descend to the curve of `theta` itself: from the hints, with values or parts swapped, and from fresh starts."""
    rows = in_order(rows.take(spread_over(rows.n, _ROWS)))
    fitted = model.curve.values(rows.x, theta, rows.n)
    rows = Block(rows.x, fitted, range(rows.n), w=np.full(rows.n, 1 / (lengths(fitted) or 1.0)))
    box, swaps = box_of(problem.bounds, model.names), []
    for pair in map(list, itertools.combinations(range(len(theta))[model.nonlinear], 2)):
        swaps.append(theta.copy())
        swaps[-1][pair] = theta[pair[::-1]]
    rng = np.random.default_rng(0)
    blank = np.full((len(theta), _CANDIDATES), np.nan)
    candidates = sample_starts(model, SamplingContext(rows, rows.y - np.median(rows.y)), rng, blank, problem.bounds)
    best = candidates[:, model.costs(rows, candidates, box).argsort()[: 2 * _DESCENTS : 2]]
    exchanges = exchanged(model, rows, theta, problem.bounds, rng)
    starts = np.column_stack([*hints, *swaps, *relabelled(model, theta), exchanges, best])
    found = minimise(model, rows, starts if box is None else np.clip(starts.T, *box).T, box, _STEPS, 1e-6)
    return found.theta[:, found.cost < _SAME_CURVE]


def _relabels(model: Separable, new: Array, old: Array, tolerance: float = _SAME_VALUE) -> bool:
    """Whether a sign has turned, or each new value was there before: as a parameter, or as a part such as 1 - f."""
    if np.isclose(new, -old, rtol=tolerance, atol=0)[model.nonlinear].any():
        return True
    before = np.abs(stack(_constants(model)((), list(old)), ()))
    before = np.concatenate([before, 1 / before])
    return bool(np.isclose(np.abs(new)[:, None], before, rtol=tolerance, atol=0).any(axis=1).all())


@lru_cache(maxsize=256)
def _constants(model: Separable) -> Tape:
    return Tape(model.names, list({node for node in e.walk(model.expr) if node.params and not node.has_data}))
