"""Fit the groups that lie in memory: most side by side, the doubtful ones alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.data.groups import Grouped, without_table
from slopewise.data.progress import progress
from slopewise.data.rows import Rows
from slopewise.errors import FitError, InputError
from slopewise.groups.estimates import KINDS, GroupEstimates
from slopewise.models.model import round_origin
from slopewise.notes import Note
from slopewise.problem import Problem
from slopewise.results.fit import Fit
from slopewise.solution import Solution, witnessed
from slopewise.solve.driver import solve, too_few
from slopewise.solve.shared.qr import row_lengths

if TYPE_CHECKING:
    from slopewise.groups.errors import JointNoise
    from slopewise.groups.stacked import Stacked

FitOf = Callable[[int], Fit]
_ASKED = 4
_TWINS = Note("rival_solution", "Other values draw the very same curve; its own report names them.")
_FAR = 25  # in spans of a group's x: over this many, a decay that ends within one span passes 1e200


def alone(problem: Problem, data: Rows, by_curve: GroupEstimates, index: int) -> Fit:
    """One group's fit, from its values among the estimates unless those are NaN."""
    problem, start = _own(problem, data, by_curve, index), by_curve.values[:, index]
    starts = problem.start if np.isnan(start).any() else dict(zip(problem.free.params, start.tolist(), strict=True))
    solution = solve(replace(problem, start=starts))
    if starts != problem.start and _may_have_twins(problem):
        from slopewise.solve.nonlinear.twins import with_twins

        solution = replace(solution, estimates=with_twins(problem, solution.estimates))
    return Fit(solution)


def _may_have_twins(problem: Problem) -> bool:
    if problem.start or problem.free.design:
        return False
    from slopewise.solve.local.separable import separable_of
    from slopewise.solve.nonlinear.twins import may_have_twins

    return may_have_twins(separable_of(problem.free.expr, problem.free.params))


def _note_twins(by_curve: GroupEstimates, fit_of: FitOf, members: Array) -> None:
    """Twins come from the formula, so a few curves speak for all, unless bounds part them."""
    asked = members[spread_over(len(members), _ASKED)].tolist()
    twinned = [bool(fit_of(index).solution.estimates.other_minima) for index in asked]
    if all(twinned) and len(members) > len(asked):
        by_curve.warnings.update(dict.fromkeys(members.tolist(), (_TWINS,)))
    elif any(twinned):
        asked = members.tolist()
    for index in asked if any(twinned) else ():
        by_curve.enter(index, fit_of(index))


def _own(problem: Problem, data: Rows, by_curve: GroupEstimates, index: int) -> Problem:
    return replace(problem, data=data, model=problem.model.about(float(by_curve.origins[index])))


def _origins(problem: Problem, block: Block, sizes: Array, may_move: bool) -> tuple[Array, Block]:
    """Each group's origin, and the rows moved so that the shared one serves for all.

    A group has its own only when it is so far from the shared one that its amplitude could overflow.
    """
    common, some = problem.model.origin, np.flatnonzero(sizes)
    origins = np.full(len(sizes), common)
    if not (may_move and block.n) or problem.model.is_sum:  # moving the rows would move a sum's other parts too
        return origins, block
    low, high = (end.reduceat(block.x[0], (np.cumsum(sizes) - sizes)[some]) for end in (np.minimum, np.maximum))
    far = np.flatnonzero((np.maximum(low - common, common - high) > _FAR * (high - low)) & (low < high))
    origins[some[far]] = [round_origin(*ends) for ends in zip(low[far].tolist(), high[far].tolist(), strict=True)]
    return origins, block._replace(x=[block.x[0] - (origins - common).repeat(sizes)]) if len(far) else block


def separately(problem: Problem, grouped: Grouped) -> tuple[GroupEstimates, FitOf]:
    from slopewise.groups.errors import correct_each
    from slopewise.solve.shared.separate import solve_each

    block, sizes, summary = grouped.cleaned()
    origins, moved = _origins(problem, block, sizes, problem.movable)
    values, factors, residual_norms, done = solve_each(problem, moved, sizes)
    dofs, known = sizes - len(values), problem.noise.dispersion_known
    scatter = np.ones(len(dofs)) if known else residual_norms / np.sqrt(np.where(dofs > 0, dofs, np.nan))
    errors, kinds, error_dofs = (
        row_lengths(factors) * scatter,
        np.zeros(len(dofs), np.int8),
        np.where(known, np.inf, dofs),
    )
    factors *= scatter
    numbers = values, errors, residual_norms, sizes, origins, kinds, factors, dofs, error_dofs
    by_curve = GroupEstimates(grouped.keys, *numbers, {}, {}, summary, grouped.unlabelled)
    if problem.corrects:
        correct_each(problem, moved, by_curve, done, scatter)
    fits: dict[int, Fit] = {}
    with progress("Fitting", len(done) - done.sum()) as advance:
        for index in np.flatnonzero(~done).tolist():
            try:
                fits[index] = alone(problem, grouped.rows_of(index), by_curve, index)
                by_curve.enter(index, fits[index])
            except (InputError, FitError) as error:
                by_curve.fail(index, error)
            advance(1)
    fit_of = partial(_separate_fit, problem, grouped, by_curve, fits)
    if _may_have_twins(problem):
        _note_twins(by_curve, fit_of, np.flatnonzero(done))
    return by_curve, fit_of


def _separate_fit(
    problem: Problem, grouped: Grouped, by_curve: GroupEstimates, fits: dict[int, Fit], index: int
) -> Fit:
    if index in fits:
        return fits[index]
    fit = alone(problem, grouped.rows_of(index), by_curve, index)
    values = np.array(list(fit.solution.estimates.values.values()))
    slack = 1e-3 * np.nan_to_num(by_curve.errors[:, index]) + 1e-7 * np.abs(values).max()
    if grouped.borrowed and not (np.abs(values - by_curve.values[:, index]) <= slack).all():
        raise InputError("The data has changed since it was fitted. Fit it again.")
    return fit


def jointly(problem: Problem, grouped: Grouped, shared: Sequence[str]) -> tuple[GroupEstimates, FitOf]:
    from slopewise.groups.errors import JointNoise
    from slopewise.groups.stacked import Stacked
    from slopewise.solve.domain import check_rows, faulty_rows
    from slopewise.solve.shared.solver import solve_shared

    free, (block, sizes, summary) = problem.free, grouped.cleaned()
    own = len(free.params) - len(shared)
    if block.n:
        noise, rows = problem.noise.recognised(Rows.of(block, problem.data.layout), problem.model.left)
        problem, block = replace(problem, noise=noise), rows.sample
    may_move = problem.movable and set(problem.model.shifting).isdisjoint(shared)
    origins, moved = _origins(problem, block, sizes, may_move)
    by_curve = GroupEstimates.blank(grouped.keys, problem)
    by_curve = by_curve._replace(counts=sizes, origins=origins, summary=summary, unlabelled=grouped.unlabelled)
    usable = sizes >= max(own, 1)
    usable[np.arange(len(sizes)).repeat(sizes)[faulty_rows(free.expr, block, free.design is None)]] = False
    for index in np.flatnonzero(~usable).tolist():
        try:
            data = grouped.rows_of(index)
            data.reduce(len)
            check_rows([free.expr], data)
            raise InputError(f"Too few rows: {too_few(sizes[index], own)} of the group's own. Add rows.")
        except InputError as error:
            by_curve.fail(index, error)
    if not usable.any():
        raise type(by_curve.failures[0])(f"No group can be fitted. In the first: {by_curve.failures[0]}")
    kept = usable.repeat(sizes)
    joint = solve_shared(problem, shared, block.take(kept), sizes[usable], moved.take(kept).x, solve)
    scale = 1.0 if problem.noise.dispersion_known else joint.scatter[0]
    by_curve.values[:, usable], by_curve.residual_norms[usable] = joint.values, joint.residual_norms
    joint_noise, factors = JointNoise(problem, joint), joint.param_cov_factors.transpose(2, 0, 1)
    if problem.corrects and (corrections := joint_noise.factors) is not None:
        factors = factors @ corrections
        by_curve.kinds[usable] = KINDS.index(joint_noise.kind)
    by_curve.set_factors(usable, factors * scale)
    by_curve.dofs[:], by_curve.error_dofs[:] = joint.scatter[1], joint_noise.dof
    stacked = Stacked(replace(problem, data=without_table(problem.data)), joint, shared)
    fit_of = partial(_joint_fit, problem, grouped, by_curve, stacked, joint_noise, np.cumsum(usable) - 1)
    for index in np.flatnonzero(usable)[
        (joint.undetermined | joint.at_bound).any(axis=0) | joint.may_have_pole
    ].tolist():
        by_curve.enter(index, fit_of(index))
    return by_curve, fit_of


def _joint_fit(
    problem: Problem,
    grouped: Grouped,
    by_curve: GroupEstimates,
    stacked: "Stacked",
    noise: "JointNoise",
    places: Array,
    index: int,
) -> Fit:
    whole, joint, place = problem.data, stacked.joint, int(places[index])
    data = Rows.of(joint.rows(place), whole.layout, grouped.rows_of(index).summary, whole.provenance)
    problem = _own(problem, data, by_curve, index)
    if not problem.model.traits.row_wise:
        from slopewise.solve.functions.traits import of_one_group

        problem = of_one_group(problem)
    estimates = problem.noise.with_likelihood(joint.estimates(problem, place), data)
    together = partial(stacked.seen_from, place) if stacked.is_small else None
    witness = witnessed(problem, estimates)
    return Fit(Solution(problem, estimates, witness, noise.of(place, joint.used(place)), whole=together))
