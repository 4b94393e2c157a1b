"""Least squares for many groups of rows at once. A group that is in any way doubtful is left to be solved alone."""

from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.algebra.factor import EPS
from slopewise.columns import Array
from slopewise.data.block import Block, pick, spread_over
from slopewise.data.groups import side_by_side
from slopewise.data.progress import progress
from slopewise.data.threads import in_parallel
from slopewise.models.curve import Curve
from slopewise.problem import Problem
from slopewise.solve.local.equivalents import tidy
from slopewise.solve.local.polish import VAST_ERROR
from slopewise.solve.local.separable import moved, separable_of
from slopewise.solve.local.stopping import WELL_WITHIN_THE_ERRORS
from slopewise.solve.nonlinear.conclude import canonical_columns
from slopewise.solve.search.multistart import JUDGED_ROWS
from slopewise.solve.shared.qr import inverted, r_factors, row_lengths
from slopewise.solve.shared.starts import Starts

_MOST_PARAMETERS = 30  # with more, or with more rows, a group is as quick alone
_MOST_ROWS = 1 << 16
_MOST_INFLATION = 1e13  # QR loses the root of this, so nine digits remain
_POLISHES = 12
_FASTEST_RATE = 0.05  # steps are not trusted to shrink faster than this
_FIRST_RATE = 0.1  # assumed until there are two steps to compare
_EXACT_SCATTER = 1e6  # times the rounding: exact data are judged as if they had this much
_SAFE_NORMS = 1e-140, 1e140  # of a column, whose square must be held
_PILOTS = 16


class BatchEstimates(NamedTuple):
    """The last axis is the group."""

    values: Array
    """Of the free parameters. For a group that is not `done`, a start for it, or NaN."""
    cov_factors: Array
    """For unit scatter."""
    residual_norms: Array
    done: Array

    @classmethod
    def blank(cls, p: int, count: int) -> "BatchEstimates":
        values, cov_factors, norms = (np.full((*rows, count), np.nan) for rows in ((p,), (p, p), ()))
        return cls(values, cov_factors, norms, np.zeros(count, bool))


def solve_each(problem: Problem, block: Block, sizes: Array) -> BatchEstimates:
    """`block` holds the groups' clean rows end to end."""
    free, count, block = problem.free, len(sizes), block.unadjusted()
    p, linear = len(free.params), free.design is not None
    batch = BatchEstimates.blank(p, count)
    wanted = (sizes >= p) & (sizes <= (_MOST_ROWS if linear else JUDGED_ROWS))
    plain = problem.noise.is_least_squares
    if (
        problem.edges
        or not wanted.any()
        or p > _MOST_PARAMETERS
        or not free.curve.has_formula
        or free.curve.is_integrated
        or (linear and not plain)
    ):
        return batch
    if free.places_peaks and not problem.start.keys() >= _shaping(problem):
        return batch  # placing each group's peaks is quicker and surer than drawing starts for all of them at once
    parts = list(side_by_side(sizes, wanted))
    if linear:
        solver = partial(_linear, free.curve)
    else:
        model = separable_of(free.expr, free.params)
        solver = partial(_nonlinear, Starts.of(problem, model, _pilot(block, sizes, wanted), block.n))
    with progress("Fitting", wanted.sum()) as advance:
        solved = in_parallel(lambda part: solver(part.rows(block), sizes[part.members]), parts)
        for part, answer in zip(parts, solved, strict=True):
            for whole, some in zip(batch, answer, strict=True):
                whole[..., part.members] = some
            advance(len(part.members))
    if box := box_of(problem.bounds, free.params):
        batch.done[:] &= ((box[0] < batch.values.T) & (batch.values.T < box[1])).all(axis=1)
        batch.values[:] = np.where(batch.done | (not linear), np.clip(batch.values.T, *box).T, np.nan)
    batch.cov_factors[..., ~batch.done] = np.nan
    return batch._replace(done=batch.done & plain)


def _shaping(problem: Problem) -> set[str]:
    """The free parameters that do not enter linearly."""
    model = separable_of(problem.free.expr, problem.free.params)
    return set(model.names[model.nonlinear])


def _pilot(block: Block, sizes: Array, wanted: Array) -> Block:
    """A typical group: of a few, the one whose response has the upper quartile of the ranges, as some may be blank."""
    ends, members = np.cumsum(sizes), np.flatnonzero(wanted)
    runs = [slice(ends[i] - sizes[i], ends[i]) for i in members[spread_over(len(members), _PILOTS)]]
    runs.sort(key=lambda run: np.ptp(block.y[run]))
    return block.take(runs[3 * len(runs) // 4])


@np.errstate(all="ignore")
def _linear(curve: Curve, block: Block, counts: Array) -> BatchEstimates:
    """One Gauss-Newton step from zero is the answer."""
    step, cov_factor, r, sound = _step(curve, block, np.zeros((len(curve.names), len(counts))))
    return BatchEstimates(np.where(sound, step, np.nan), cov_factor, r[-1, -1], sound)


@np.errstate(all="ignore")
def _nonlinear(starts: Starts, block: Block, counts: Array) -> BatchEstimates:
    problem, model = starts.problem, starts.model
    theta, _, sure = starts.minima(block, counts)
    theta = tidy(model, block, theta, problem.start, box_of(problem.bounds, model.names))
    if problem.model.canonical:
        theta[:, sure] = canonical_columns(problem, model.names, theta)[:, sure]
    batch = BatchEstimates.blank(*theta.shape)._replace(values=theta.copy())
    live = np.flatnonzero(sure)
    last_step_norm = np.zeros(len(live))
    may_run_away = model.amplitudes.copy()
    may_run_away[model.nonlinear] = True
    for _ in range(_POLISHES):
        if not len(live):
            break
        here = batch.values[:, live]
        rows = block if len(live) == len(counts) else pick(block, live)
        step, cov_factor, r, sound = _step(model.curve, rows, here)
        rounding = 8 * EPS * (np.abs(here) * row_lengths(r[:-1, :-1].swapaxes(0, 1))).sum(axis=0)
        scatter = r[-1, -1] / np.sqrt(np.maximum(counts[live] - len(here), 1))
        step_norm = np.sqrt((r[:-1, -1] ** 2).sum(axis=0))
        rate = np.where(last_step_norm > 0, step_norm / last_step_norm, _FIRST_RATE)
        close = WELL_WITHIN_THE_ERRORS.is_met(step_norm, rounding, step_norm / scatter, np.maximum(rate, _FASTEST_RATE))
        errors = row_lengths(cov_factor) * (scatter + _EXACT_SCATTER * rounding)
        determined = (errors <= VAST_ERROR * np.abs(here))[may_run_away].all(axis=0)
        batch.values[:, live] = moved(here, step, model.amplitudes, None)
        batch.cov_factors[..., live] = cov_factor
        batch.residual_norms[live] = r[-1, -1]
        batch.done[live] = sound & close & determined
        going = sound & ~close & (rate < 1)
        live, last_step_norm = live[going], step_norm[going]
    order = [model.names.index(name) for name in problem.free.params]
    values = np.where(batch.done, batch.values, np.where(sure & starts.searching, theta, np.nan))
    return batch._replace(values=values[order], cov_factors=batch.cov_factors[order])


def _step(curve: Curve, block: Block, theta: Array) -> tuple[Array, Array, Array, Array]:
    """The Gauss-Newton step, the covariance factors, the R factors, and which groups are well conditioned."""
    r = r_factors(curve, block, theta)
    cov_factor = inverted(r[:-1, :-1])
    unit_errors = row_lengths(cov_factor)
    column_norms = row_lengths(r.swapaxes(0, 1))
    inflation = (unit_errors * column_norms[:-1]) ** 2
    sound = ((r.diagonal().T[:-1] > 0) & (inflation <= _MOST_INFLATION)).all(axis=0)
    sound &= ((_SAFE_NORMS[0] < column_norms) & (column_norms < _SAFE_NORMS[1])).all(axis=0)
    return np.einsum("ijb,jb->ib", cov_factor, r[:-1, -1]), cov_factor, r, sound
