"""The least of the minima of the sum of n ln RSS.

Where responses disagree about a parameter, the loss has a minimum near each one's own answer, and IRLS stays by the
nearest. A term n ln(RSS + d²) is convex only while d² is below RSS. So a response that could fit much better alone, or
that is left with a pattern, is given the lead in a further descent.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import FitError, InputError
from slopewise.estimates import Estimates, OtherMinimum
from slopewise.noise.residuals import weighted_rows
from slopewise.noise.responses import members, scaled, seen_by
from slopewise.problem import Problem
from slopewise.solve.irls import LeastSquares, reweighted
from slopewise.solve.search.multistart import patterned

_STRAINED = 1 / 3  # of a response's residual sum that it could shed alone; its term stops being convex at a half
_LEAD = 30.0  # the leader's residuals count this many times the others', in each direction that it sees
_MOST_LEAD = 1e6  # more would drown the others in rounding
_EXACT = 0.25  # the mean square of residuals that are below the least scatter that earns weight
_SAME_LOSS = 1e-6
_RIVAL = 3.84  # in loss: the 95% point of chi-square
_APART = 2.0  # in standard errors: a nearer minimum lies within the intervals anyway


class _Minimum(NamedTuple):
    problem: Problem
    estimates: Estimates

    @property
    def loss(self) -> float:
        return self.problem.noise.ranking_loss(self.estimates, self.problem.data, 0.0, None)


@np.errstate(all="ignore")
def least_minimum(problem: Problem, solve: LeastSquares) -> tuple[Problem, Estimates]:
    """As `reweighted`. A complete start is only descended from."""
    first = _Minimum(*reweighted(problem, solve))
    _check_counts(first)
    found = [first]
    if not problem.start.keys() >= set(problem.free.params):
        for trial in _trials(problem, first):
            with suppress(FitError, InputError):
                found.append(_Minimum(*reweighted(trial, solve)))
    best = first
    for other in found:
        is_sound = not other.estimates.undetermined or bool(first.estimates.undetermined)
        best = other if is_sound and other.loss < best.loss - _SAME_LOSS else best
    return replace(best.problem, start=problem.start), best.estimates._replace(other_minima=_rivals(best, found))


def _check_counts(found: _Minimum) -> None:
    """The loss of a response that can be fitted exactly has no least value."""
    block, estimates = found.problem.data.sample, found.estimates
    jacobian = estimates.cov_factor.T @ weighted_rows(estimates, block)[:-1]
    for column, own in zip(found.problem.data.layout.responses, members(block), strict=True):
        if len(seen_by(jacobian[:, own]).tangents) >= len(own):
            raise InputError(
                f"Too few rows: the equation of {column.name!r} can pass through all {len(own)} of its readings, so "
                "nothing shows its scatter. Add rows, fix a parameter, or give sigma."
            )


def _trials(problem: Problem, first: _Minimum) -> Iterator[Problem]:
    estimates, block = first.estimates, first.problem.data.sample
    whitened = weighted_rows(estimates, block)
    jacobian, each = estimates.cov_factor.T @ whitened[:-1], members(block)
    # The search for rate constants is dear, and has already gone on for as long as it saw a pattern.
    may_search, is_patterned = problem.free.design is None and not problem.free.curve.is_integrated, False
    for index, own in enumerate(each):
        r = whitened[-1, own]
        if r @ r < _EXACT * len(own):
            continue
        has_pattern = bool(patterned(r[block.x[0][own].argsort()], np.zeros(())))
        is_patterned |= has_pattern
        loadings, tangents = seen_by(jacobian[:, own])
        if len(tangents) and (has_pattern or lengths(tangents @ r) ** 2 > _STRAINED * (r @ r)):
            lead = min(_LEAD / lengths(loadings.T).min(), _MOST_LEAD)
            led = _with_rows(problem, scaled(block, np.where(np.arange(len(each)) == index, 1 / lead, 1.0)))
            yield replace(led, start=estimates.with_bounded)
            if has_pattern and may_search:
                yield led
    if may_search and (is_patterned or estimates.undetermined):
        yield _with_rows(problem, block)
    for other in estimates.other_minima:
        if all(map(math.isfinite, other.values.values())):
            yield replace(_with_rows(problem, block), start={**estimates.with_bounded, **other.values})


def _with_rows(problem: Problem, block: Block) -> Problem:
    data = problem.data
    return replace(problem, data=Rows.of(block, data.layout, data.summary, data.provenance))


def _rivals(best: _Minimum, found: Sequence[_Minimum]) -> tuple[OtherMinimum, ...]:
    """Their residual sums are the best one's plus the rise of the loss, as they would be at its weights."""
    errors = dict(zip(best.estimates.values, lengths(best.estimates.param_cov_factor), strict=True))
    kept, rivals = [best.estimates.with_bounded], []
    for other in sorted(found, key=lambda each: each.loss):
        values, rise = other.estimates.with_bounded, other.loss - best.loss
        is_new = all(any(abs(values[k] - known[k]) > _APART * error for k, error in errors.items()) for known in kept)
        if (
            is_new
            and -_SAME_LOSS <= rise < _RIVAL
            and not (other.estimates.undetermined or best.estimates.undetermined)
        ):
            kept.append(values)
            norm = math.hypot(best.estimates.loss_norm, math.sqrt(rise) if rise > _SAME_LOSS else 0.0)
            rivals.append(OtherMinimum(values, norm))
    return tuple(rivals)
