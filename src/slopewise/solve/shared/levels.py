"""One fit with a parameter for each level of a category, solved as groups that share the other parameters.

That solver takes one category, rows in memory, and constraints that are the same for every level. Whatever else the
problem has is relaxed or pooled for it, and the general solvers finish from its answer.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import FitError, InputError
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.categories import Family, stem_of
from slopewise.noise.normal import EQUAL_SCATTER
from slopewise.problem import Problem
from slopewise.solve.domain import check_rows
from slopewise.solve.irls import LeastSquares
from slopewise.solve.nonlinear.conclude import polished
from slopewise.solve.shared.joint import Joint
from slopewise.solve.shared.solver import Solver, descend_shared, solve_shared

T = TypeVar("T")

_MOST_SEARCHED = 12  # parameters: the general search is quick up to here, and seldom finds the minimum beyond
_MANY_PARAMETERS = 100  # up to here the general solvers are quick, and the linear one is exact to the last digit
_OPEN = (-math.inf, math.inf)


@np.errstate(all="ignore")
def solve_by_level(problem: Problem, may_search: bool, general: LeastSquares, solve: Solver) -> Estimates:
    """`general` is least squares that knows nothing of levels, and `solve` fits the rows of one."""
    free, data = problem.free, problem.data
    if free.design and len(free.params) <= _MANY_PARAMETERS:
        return general(problem, may_search)
    block = data.sample if data.in_fixed_order else data.in_memory("The levels need", "Load the table first.")
    check_rows([problem.model.pooled.expr], Rows.of(block, data.layout), limits=True)
    columns = dict.fromkeys(family.column for family in problem.model.families)
    each = [_Levels(problem, column, block, solve) for column in columns]
    answers = []
    for levels in each:
        with suppress(FitError, InputError):
            joint = levels.solved()
            if levels.is_whole and not data.in_fixed_order and _is_proper(joint):
                return levels.estimates(joint)
            answers.append((levels, joint))
    if free.design or not answers:
        return general(problem, may_search)
    return _finished(problem, _starts(answers), may_search and len(free.params) <= _MOST_SEARCHED, general)


def _is_proper(joint: Joint) -> bool:
    """The general solvers say more of any other minimum: what is undetermined, and how."""
    return not (joint.undetermined.any() or joint.at_bound.any() or joint.may_have_pole.any())


def _starts(answers: Sequence[tuple["_Levels", Joint]]) -> list[dict[str, float]]:
    """Each answer pools the other categories, so it is also tried with the values that theirs gave them."""
    each = [levels.values(joint) for levels, joint in answers]
    own = {name: values[name] for (levels, _), values in zip(answers, each, strict=True) for name in levels.members}
    return each if len(each) == 1 else [*(values | own for values in each), *each]


def _finished(
    problem: Problem, starts: Sequence[Mapping[str, float]], search: bool, general: LeastSquares
) -> Estimates:
    """The least of the minima below these starts and, with `search`, of those that the general search finds."""
    allowed = {name: problem.bounds.get(name, _OPEN) for name in problem.free.params}
    inside = [{name: float(np.clip(start[name], *ends)) for name, ends in allowed.items()} for start in starts]
    trials = [replace(problem, start={**start, **problem.start}) for start in inside]
    trials += [problem] * (search and not problem.start)
    found, failure = [], None
    for trial in trials:
        try:
            found.append(_from_start(trial, search, general))
        except FitError as error:
            failure = error
    if failure and not found:
        raise failure
    return min(found, key=lambda estimates: estimates.loss_norm)


def _from_start(problem: Problem, search: bool, general: LeastSquares) -> Estimates:
    """The general solver's checks of a minimum grow steeply with the parameters, so many only take its last steps."""
    if len(problem.free.params) > _MANY_PARAMETERS:
        with suppress(FitError):
            return polished(problem, problem.free.curve, problem.start)
    return general(problem, search)


class _Levels:
    """The problem as groups, one for each level of a column that has enough rows. Other categories are pooled."""

    def __init__(self, problem: Problem, column: int, block: Block, solve: Solver) -> None:
        self.whole, self.solve, self.problem = problem, solve, _pooled(problem)
        families = [family for family in problem.model.families if family.column == column]
        self.families: dict[str, Family] = {f.name: f for f in families if f.name not in self.problem.fixed}
        self.members = [name for family in self.families.values() for name in family.members.values()]
        self.shared = [name for name in self.problem.free.params if name not in self.families]
        codes = block.x[column].astype(np.intp)
        sizes = np.bincount(codes)
        usable = sizes >= max(len(self.families), 1)
        self.codes, self.sizes = np.flatnonzero(usable), sizes[usable]
        order = codes.argsort(kind="stable")
        rows = block.take(order[usable[codes[order]]]).unadjusted()
        read = 1 + max(e.leaves(self.problem.model.expr, "data"), default=0)  # the search does more for a single x
        self.block, layout = rows._replace(x=rows.x[:read]), problem.data.layout
        self.problem = replace(self.problem, data=Rows.of(self.block, layout._replace(x=layout.x[:read])))
        self.names = [[self._name(name, code) for code in self.codes.tolist()] for name in self.problem.free.params]
        """Of the whole problem's parameters: for each pooled one, in each group."""

    def _name(self, name: str, code: int) -> str:
        return self.families[name].members[code] if name in self.families else name

    @property
    def is_whole(self) -> bool:
        """Whether nothing was relaxed, pooled or left out, but for bounds that may hold."""
        whole = self.whole
        if whole.noise.adjust or self.block.n < whole.data.summary.n:
            return False
        return {name for row in self.names for name in row} == set(whole.free.params) and all(
            self.problem.bounds.get(stem_of(name), _OPEN) == whole.bounds.get(name, _OPEN) for name in whole.free.params
        )

    def solved(self) -> Joint:
        """A start that differs between the levels is one that the search cannot take, so the descent begins there."""
        if not self.block.n:
            raise FitError("No level has as many rows as it has parameters.")
        problem, start = self.problem, self.whole.start
        given = np.array([[start.get(name, problem.start.get(name, np.nan)) for name in row] for row in self.names])
        if np.isnan(given).any() or problem.free.design:
            joint = solve_shared(problem, self.shared, self.block, self.sizes, self.block.x, self.solve)
            if problem.free.design or set(map(stem_of, start)) <= problem.start.keys():
                return joint
            given = np.where(np.isnan(given), joint.values, given)
        return descend_shared(problem, self.shared, self.block, self.sizes, given, self.solve)

    def values(self, joint: Joint) -> dict[str, float]:
        """Of every parameter of the whole problem. One that was pooled, or whose level was left out, is typical."""
        typical = dict(zip(self.problem.free.params, np.median(joint.values, axis=1).tolist(), strict=True))
        typical |= self.problem.fixed
        found = dict(zip(np.ravel(self.names).tolist(), joint.values.ravel().tolist(), strict=True))
        return {name: found.get(name, typical[stem_of(name)]) for name in self.whole.model.params}

    def estimates(self, joint: Joint) -> Estimates:
        """Each level's own columns of the covariance factor lie side by side, and the shared ones follow."""
        free, own, count = self.whole.free, joint.own, len(self.codes)
        place = {name: i for i, name in enumerate(free.params)}
        factor = np.zeros((len(place), len(place)))
        columns = np.arange(own * count).reshape(count, own)
        for row, factors in zip(self.names, joint.param_cov_factors, strict=True):
            rows: Array = np.array([place[name] for name in row])
            factor[rows[:, None], columns] = factors[:own].T
            factor[rows, own * count :] = factors[own:].T
        found = self.values(joint)
        values = {name: found[name] for name in free.params}
        theta = np.array(list(values.values()))
        return Estimates(free.curve, theta, factor, values, factor, float(lengths(joint.residual_norms)))


def _pooled(problem: Problem) -> Problem:
    """With one parameter for each family, whose bounds take in those of every level. The weights stay as they are."""
    members: dict[str, list[str]] = {}
    for name in problem.model.params:
        members.setdefault(stem_of(name), []).append(name)
    ends = {stem: [problem.bounds.get(name, _OPEN) for name in names] for stem, names in members.items()}
    bounds = {stem: (min(low for low, _ in each), max(high for _, high in each)) for stem, each in ends.items()}
    return Problem(
        problem.model.pooled,
        problem.data,
        EQUAL_SCATTER,
        _in_common(problem.start, members),
        _in_common(problem.fixed, members),
        {stem: limits for stem, limits in bounds.items() if limits != _OPEN},
        "textbook",
    )


def _in_common(values: Mapping[str, T], members: Mapping[str, Sequence[str]]) -> dict[str, T]:
    """Those that every level has alike."""
    alike = (stem for stem, names in members.items() if len({values.get(name) for name in names}) == 1)
    return {stem: values[members[stem][0]] for stem in alike if members[stem][0] in values}
