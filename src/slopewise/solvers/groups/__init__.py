"""Least squares for many groups of rows at once. A group that is in any way doubtful is left to be solved alone."""

from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.data.block import Block, spread_over
from slopewise.data.groups import side_by_side
from slopewise.data.progress import progress
from slopewise.data.threads import in_parallel
from slopewise.models.curve import Curve
from slopewise.problem import Problem
from slopewise.solvers.factor import EPS
from slopewise.solvers.groups.starts import Starts
from slopewise.solvers.groups.triangles import inverted, row_lengths, triangles
from slopewise.solvers.nonlinear.conclude import canonical_columns
from slopewise.solvers.nonlinear.equivalents import tidy
from slopewise.solvers.nonlinear.finish import WILD
from slopewise.solvers.nonlinear.search import JUDGED_ROWS
from slopewise.solvers.nonlinear.separable import moved, separable_of
from slopewise.solvers.stacked import box_of, pick
from slopewise.table import Array

_MOST_PARAMETERS = 30  # with more, or with more rows, a group is as quick alone
_MOST_ROWS = 1 << 16
_MOST_INFLATION = 1e13  # QR loses the root of this, so nine digits remain
_POLISHES = 12
_LAST_STEP = 1e-3  # of a standard error: the errors are taken one step before the end
_TOLERANCE = 1e-5  # of a standard error: what may remain after the last step
_FAST = 0.05  # steps are not trusted to shrink faster than this
_PILOTS = 16


class Answers(NamedTuple):
    """The last axis is the group."""

    values: Array
    """Of the free parameters. For a group that is not `done`, a start for it, or NaN."""
    reach: Array
    """Standard errors for unit scatter."""
    norms: Array
    done: Array


def solve_each(problem: Problem, block: Block, sizes: Array) -> Answers:
    """`block` holds the groups' clean rows end to end."""
    free, count = problem.free, len(sizes)
    p, linear = len(free.params), free.design is not None
    values, reach = np.full((2, p, count), np.nan)
    answers = Answers(values, reach, np.full(count, np.nan), np.zeros(count, bool))
    wanted = (sizes >= p) & (sizes <= (_MOST_ROWS if linear else JUDGED_ROWS))
    plain = problem.loss == "squares" and not (problem.errors_in_x or problem.follows_fit)
    if not wanted.any() or p > _MOST_PARAMETERS or "call" in free.curve.operations or (linear and not plain):
        return answers
    parts = list(side_by_side(sizes, wanted))
    if linear:
        solver = partial(_linear, free.curve)
    else:
        model = separable_of(free.expr, free.params)
        solver = partial(_nonlinear, Starts.of(problem, model, _pilot(block, sizes, wanted), block.n))
    with progress("Fitting", wanted.sum()) as advance:
        solved = in_parallel(lambda part: solver(part.rows(block), sizes[part.members]), parts)
        for part, answer in zip(parts, solved, strict=True):
            for whole, some in zip(answers, answer, strict=True):
                whole[..., part.members] = some
            advance(len(part.members))
    if box := box_of(problem.bounds, free.params):
        answers.done[:] &= ((box[0] < answers.values.T) & (answers.values.T < box[1])).all(axis=1)
        answers.values[:] = np.where(answers.done | (not linear), np.clip(answers.values.T, *box).T, np.nan)
    answers.reach[:, ~answers.done] = np.nan
    return answers._replace(done=answers.done & plain)


def _pilot(block: Block, sizes: Array, wanted: Array) -> Block:
    """A typical group: of a few, the one whose response has the upper quartile of the ranges, as some may be blank."""
    ends, members = np.cumsum(sizes), np.flatnonzero(wanted)
    runs = [slice(ends[i] - sizes[i], ends[i]) for i in members[spread_over(len(members), _PILOTS)]]
    runs.sort(key=lambda run: np.ptp(block.y[run]))
    return block.take(runs[3 * len(runs) // 4])._replace(sigma_x=None)


@np.errstate(all="ignore")
def _linear(curve: Curve, block: Block, counts: Array) -> Answers:
    """One Gauss-Newton step from zero is the answer."""
    step, reach, r, sound = _step(curve, block, np.zeros((len(curve.names), len(counts))))
    return Answers(np.where(sound, step, np.nan), reach, r[-1, -1], sound)


@np.errstate(all="ignore")
def _nonlinear(starts: Starts, block: Block, counts: Array) -> Answers:
    problem, model = starts.problem, starts.model
    theta, _, sure = starts.minima(block, counts)
    theta = tidy(model, block, theta, problem.start, box_of(problem.bounds, model.names))
    if problem.model.named and problem.model.named.canonical:
        theta[:, sure] = canonical_columns(problem, model.names, theta)[:, sure]
    answers = Answers(
        theta.copy(), np.full(theta.shape, np.nan), np.full(len(counts), np.nan), np.zeros(len(counts), bool)
    )
    live, last = np.flatnonzero(sure), np.zeros(sure.sum())
    may_run_away = model.cofactors.copy()
    may_run_away[model.stepped] = True
    for _ in range(_POLISHES):
        if not len(live):
            break
        here = answers.values[:, live]
        step, reach, r, sound = _step(model.curve, block if len(live) == len(counts) else pick(block, live), here)
        noise = 8 * EPS * (np.abs(here) * row_lengths(r[:-1, :-1].swapaxes(0, 1))).sum(axis=0)
        scatter = r[-1, -1] / np.sqrt(np.maximum(counts[live] - len(here), 1))
        gain = np.sqrt((r[:-1, -1] ** 2).sum(axis=0))
        rate = np.where(last > 0, gain / last, 0.1)
        close = (gain <= noise) | (
            (gain <= _LAST_STEP * scatter) & (gain * np.maximum(rate, _FAST) <= _TOLERANCE * scatter)
        )
        sound &= (reach * (scatter + 1e6 * noise) <= WILD * np.abs(here))[may_run_away].all(axis=0) | ~close
        answers.values[:, live] = moved(here, step, model.cofactors, None)
        answers.reach[:, live], answers.norms[live], answers.done[live] = reach, r[-1, -1], sound & close
        going = sound & ~close & (rate < 1)
        live, last = live[going], gain[going]
    order = [model.names.index(name) for name in problem.free.params]
    values = np.where(answers.done, answers.values, np.where(sure & starts.searching, theta, np.nan))
    return answers._replace(values=values[order], reach=answers.reach[order])


def _step(curve: Curve, block: Block, theta: Array) -> tuple[Array, Array, Array, Array]:
    """The Gauss-Newton step, the errors for unit scatter, the triangles, and which groups are well conditioned."""
    r = triangles(curve, block, theta)
    root = inverted(r[:-1, :-1])
    reach, norms = row_lengths(root), row_lengths(r.swapaxes(0, 1))
    sound = ((r.diagonal().T[:-1] > 0) & ((reach * norms[:-1]) ** 2 <= _MOST_INFLATION)).all(axis=0)
    sound &= ((norms < 1e140) & (norms > 1e-140)).all(axis=0)
    return np.einsum("ijb,jb->ib", root, r[:-1, -1]), reach, r, sound
