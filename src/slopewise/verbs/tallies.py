"""Fit the groups that lie in memory: most side by side, the doubtful ones alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from slopewise.data.dataset import Dataset
from slopewise.data.groups import Grouped
from slopewise.data.progress import progress
from slopewise.errors import FitError, InputError
from slopewise.problem import Problem, Solution
from slopewise.results.fit import Fit
from slopewise.results.tally import Tally
from slopewise.solvers.factor import lengths
from slopewise.solvers.solve import solve, too_few
from slopewise.table import Array

if TYPE_CHECKING:
    from slopewise.solvers.groups.shared import Joint

FitOf = Callable[[int], Fit]


def alone(problem: Problem, data: Dataset, start: Array) -> Fit:
    """One group's fit, from `start` unless that is NaN."""
    problem = replace(problem, data=data)
    starts = problem.start if np.isnan(start).any() else dict(zip(problem.free.params, start.tolist(), strict=True))
    return Fit.of(problem, solve(replace(problem, start=starts)))


def separately(problem: Problem, grouped: Grouped) -> tuple[Tally, FitOf]:
    from slopewise.solvers.groups import solve_each

    block, sizes, census = grouped.cleaned()
    values, reach, norms, done = solve_each(problem, block, sizes)
    dof = sizes - len(values)
    scatter = 1.0 if problem.absolute else norms / np.sqrt(np.where(dof > 0, dof, np.nan))
    tally = Tally(grouped.keys, values, reach * scatter, norms, sizes, {}, {}, census, grouped.unlabelled)
    fits: dict[int, Fit] = {}
    with progress("Fitting", len(done) - done.sum()) as advance:
        for index in np.flatnonzero(~done).tolist():
            try:
                fits[index] = alone(problem, grouped.dataset(index), values[:, index])
                tally.enter(index, fits[index])
            except (InputError, FitError) as error:
                tally.fail(index, error)
            advance(1)
    return tally, partial(_separate_fit, problem, grouped, tally, fits)


def _separate_fit(problem: Problem, grouped: Grouped, tally: Tally, fits: dict[int, Fit], index: int) -> Fit:
    if index in fits:
        return fits[index]
    fit = alone(problem, grouped.dataset(index), tally.values[:, index])
    values = np.array(list(fit.solution.values.values()))
    slack = 1e-3 * np.nan_to_num(tally.errors[:, index]) + 1e-7 * np.abs(values).max()
    if grouped.borrowed and not (np.abs(values - tally.values[:, index]) <= slack).all():
        raise InputError("The data has changed since it was fitted. Fit it again.")
    return fit


def jointly(problem: Problem, grouped: Grouped, shared: Sequence[str]) -> tuple[Tally, FitOf]:
    from slopewise.solvers.domain import check_rows, faulty_rows
    from slopewise.solvers.groups.shared import solve_shared

    free, (block, sizes, census) = problem.free, grouped.cleaned()
    own = len(free.params) - len(shared)
    tally = Tally.blank(grouped.keys, len(free.params))._replace(
        counts=sizes, census=census, unlabelled=grouped.unlabelled
    )
    usable = sizes >= max(own, 1)
    usable[np.arange(len(sizes)).repeat(sizes)[faulty_rows(free.expr, block, free.design is None)]] = False
    for index in np.flatnonzero(~usable).tolist():
        try:
            data = grouped.dataset(index)
            data.reduce(len)
            check_rows([free.expr], data)
            raise InputError(f"Too few rows: {too_few(sizes[index], own)} of the group's own. Add rows.")
        except InputError as error:
            tally.fail(index, error)
    if not usable.any():
        raise InputError(f"No group can be fitted. In the first: {tally.failures[0]}")
    joint = solve_shared(problem, shared, block.take(usable.repeat(sizes)), sizes[usable])
    scale = 1.0 if problem.absolute else joint.scatter
    tally.values[:, usable], tally.norms[usable] = joint.values, joint.norms
    tally.errors[:, usable] = lengths(joint.roots.swapaxes(1, 2)) * scale
    ends = np.cumsum(sizes * usable)
    fit_of = partial(_joint_fit, problem, grouped, joint, np.cumsum(usable) - 1, ends - sizes, ends)
    for index in np.flatnonzero(usable)[(joint.undetermined | joint.at_bound).any(axis=0)].tolist():
        tally.enter(index, fit_of(index))
    return tally, fit_of


def _joint_fit(
    problem: Problem, grouped: Grouped, joint: "Joint", places: Array, firsts: Array, ends: Array, index: int
) -> Fit:
    i, names = places[index], np.array(problem.free.params)
    data = Dataset.of(joint.block.take(slice(firsts[index], ends[index])), problem.data.layout)
    data.source.table, data.source.census = problem.data.source.table, grouped.dataset(index).census
    theta, root, held = joint.values[:, i], joint.roots[:, :, i], joint.at_bound[:, i]
    root = root[:, root.any(axis=0)]
    solution = Solution(
        problem.free.curve,
        theta,
        root,
        dict(zip(names[~held].tolist(), theta[~held].tolist(), strict=True)),
        root[~held],
        float(joint.norms[i]),
        data,
        undetermined=tuple(names[joint.undetermined[:, i]].tolist()),
        at_bound=dict(zip(names[held].tolist(), theta[held].tolist(), strict=True)),
        scatter=(joint.scatter, joint.dof),
    )
    return Fit.of(replace(problem, data=data), solution)
