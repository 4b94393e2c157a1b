"""The minima that were found, and which of them is the answer.

The lowest is, unless it is improper and a proper one lies within the 95% limit. Improper are a run to infinity, a pole
between the points, and a curve that swings between them as an alias does. Whatever else lies within the limit, and
outside the answer's error bars, is named beside it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.algebra import factor as f
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.errors import FitError
from slopewise.estimates import Estimates, OtherMinimum
from slopewise.models.model import round_origin
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import Minima, rounding
from slopewise.solve.local.polish import Drift, Polisher
from slopewise.solve.local.separable import Separable, amplitudes
from slopewise.solve.nonlinear.conclude import conclude
from slopewise.solve.search.multistart import SAME, Search
from slopewise.solve.search.poles import pole_of

CHI_SQUARE_95 = 3.84
"""In residual variances: a solution within this of the best cannot be rejected at 95%."""
SWING = 1.5
"""A curve that travels this much further between the points than at them may be an alias."""
_MOST_OTHER_MINIMA = 3
_BETWEEN = np.array([0, 0.19, 0.38, 0.62, 0.81])  # of a gap in x: uneven, so that no alias can hide
_EXTREME = 1e285
_TIE = 1e-6  # of the residuals' norm


class Candidate(NamedTuple):
    theta: Array
    """In the order of the searched model's names."""
    residual_norm: float
    outcome: Estimates | FitError
    pole: bool = False
    swing: float = 0.0
    """How far the curve travels up and down, if much of that is between the points."""

    @property
    def finite(self) -> bool:
        return isinstance(self.outcome, Estimates) and not self.outcome.undetermined


def candidate(problem: Problem, model: Separable, rows: Block, theta: Array, swing: float = 0.0) -> Candidate:
    """A minimum on some sorted rows, finished on all."""
    try:
        estimates = conclude(problem, model, rows, theta)
        _refuse_extremes(problem, estimates)
    except FitError as error:
        norm = Polisher(model.curve, problem.data, None).norm_at(theta)
        return Candidate(theta, norm if norm >= 0 else math.inf, error)
    values = estimates.with_bounded
    theta = np.array([values[name] for name in model.names])
    return Candidate(theta, estimates.residual_norm, estimates, pole_of(model.curve, rows.x, theta) is not None, swing)


def _refuse_extremes(problem: Problem, estimates: Estimates) -> None:
    """An amplitude that ends at the limit of the floats is no answer, however the cost looks from there."""
    for name in sorted(amplitudes(problem.free.expr)):
        size = abs(estimates.values.get(name, 1.0))
        if not 1 / _EXTREME < size < _EXTREME and (size or far_origin(problem)):
            raise Drift([name])


def far_origin(problem: Problem) -> float:
    """A round x near the data, if an exponential's amplitude refers to a zero far from them."""
    x = problem.data.sample_and_extremes.x
    if len(x) != 1 or problem.model.origin or not amplitudes(problem.free.expr):
        return 0.0
    return round_origin(float(x[0].min()), float(x[0].max()))


def contenders(problem: Problem, search: Search, minima: Minima, known: Sequence[Candidate]) -> Iterator[Candidate]:
    """The best of a search's minima and those that come near it, apart from any that are `known` already."""
    if not len(minima.cost):
        return
    model, rows = search.model, search.judged
    dof = max(rows.n - len(model.names), 1)
    variance = 1.0 if problem.noise.dispersion_known and minima.cost[0] < dof else minima.cost[0] / dof
    floor = 1e6 * rounding(rows)
    close = minima.take(minima.cost <= minima.cost[0] + 2 * CHI_SQUARE_95 * variance + floor)
    swing = np.zeros(len(close.cost))
    if len(rows.x) == 1 and not search.intact:
        at_points, between = swings(model, rows.x[0], close.theta)
        swing = np.where(between > SWING * at_points, between, 0.0)
    others = 1 + np.argsort(swing[1:] > 0, kind="stable")[:_MOST_OTHER_MINIMA]
    old = model.costs(rows, np.transpose([each.theta for each in known]), search.box) if known else np.zeros(0)
    for i in (0, *others):
        if not (np.abs(old - close.cost[i]) <= SAME / 100 * close.cost[i] + floor).any():
            yield candidate(problem, model, rows, close.theta[:, i], swing[i])


def swings(model: Separable, x: Array, theta: Array) -> tuple[Array, Array]:
    """How far each curve travels up and down from one sorted x to the next, and with what it does between them."""
    fine = (x[..., :-1, None] + np.diff(x)[..., None] * _BETWEEN).reshape(*x.shape[:-1], -1)
    values = model.curve.values([fine], theta.T, fine.shape[-1])
    at_points, between = (np.abs(np.diff(each)).sum(axis=1) for each in (values[:, :: len(_BETWEEN)], values))
    return at_points, np.fmin(between, np.inf)


def preferred(problem: Problem, candidates: Sequence[Candidate]) -> Candidate:
    near = _within_limit(problem, candidates)
    solved = [each for each in near if isinstance(each.outcome, Estimates)] or near
    proper = [each for each in solved if each.finite and not each.pole]
    if not proper:
        return min(solved, key=lambda each: each.residual_norm * (1 + _TIE * (not each.finite)))
    calmest = min(each.swing for each in proper)
    return next(each for each in proper if each.swing <= SWING * calmest)


def _within_limit(problem: Problem, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Lowest first."""
    ordered = sorted(candidates, key=lambda each: each.residual_norm)
    sample = problem.data.sample
    exact = 1e-12 * float(f.lengths(sample.weigh(sample.y)))
    limit = math.hypot(ordered[0].residual_norm, math.sqrt(CHI_SQUARE_95) * _scatter(problem, ordered[0]), exact)
    return [each for each in ordered if each.residual_norm <= limit]


def _scatter(problem: Problem, lowest: Candidate) -> float:
    scatter = lowest.residual_norm / math.sqrt(max(problem.data.summary.n - len(lowest.theta), 1))
    return max(scatter, 1.0) if problem.noise.dispersion_known else scatter


def answer(problem: Problem, names: Sequence[str], candidates: Sequence[Candidate]) -> Estimates:
    """The preferred solution with the other minima. A parameter that runs away has the value infinity among those."""
    best = preferred(problem, candidates)
    if isinstance(best.outcome, FitError):
        raise best.outcome
    named, other_minima = [best], []
    for other in _within_limit(problem, candidates):
        lower = other.residual_norm < best.residual_norm * (1 - _TIE)
        proper = other.finite and not other.pole and other.swing <= SWING * best.swing
        if (lower or proper) and all(_differs(problem, other, each, names) for each in named):
            values = dict(zip(names, other.theta.tolist(), strict=True))
            values |= {name: math.copysign(math.inf, values[name]) for name in _runaways(other.outcome)}
            named.append(other)
            other_minima.append(OtherMinimum({name: values[name] for name in problem.free.params}, other.residual_norm))
    return best.outcome._replace(other_minima=tuple(other_minima[:_MOST_OTHER_MINIMA]))


def _runaways(outcome: Estimates | FitError) -> Sequence[str]:
    return outcome.runaway if isinstance(outcome, Estimates) else outcome.names if isinstance(outcome, Drift) else ()


def _differs(problem: Problem, other: Candidate, known: Candidate, names: Sequence[str]) -> bool:
    """Whether `other` draws another curve than `known`, with values outside its error bars."""
    estimates, scatter = known.outcome, _scatter(problem, known)
    if not (isinstance(estimates, Estimates) and known.finite):
        return other.finite
    if not (isinstance(other.outcome, Estimates) and other.finite) or other.pole != known.pole:
        return True
    block, theirs = problem.data.sample, dict(zip(names, other.theta, strict=True))
    errors = dict(zip(estimates.values, f.lengths(estimates.param_cov_factor) * scatter, strict=True))
    ours = estimates.with_bounded
    beyond = any(abs(theirs[name] - ours[name]) > 2 * errors.get(name, math.inf) for name in names)
    apart = f.lengths(block.weigh(estimates.residuals(block) - other.outcome.residuals(block)))
    return bool(beyond and apart > 0.01 * scatter + 1e-9 * f.lengths(block.weigh(block.y)))
