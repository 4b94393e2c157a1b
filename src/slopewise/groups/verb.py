"""Fit one model to many curves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from slopewise.columns import listed
from slopewise.data.cells import bad_cells
from slopewise.data.groups import Grouped, ends_of_x, map_groups, one_group, refuse_unloaded, without_table
from slopewise.data.opening import from_columns
from slopewise.data.summary import InfiniteValue
from slopewise.data.text import Conventions
from slopewise.errors import FitError, InputError
from slopewise.groups import fitting
from slopewise.groups.curves import Curves, curves_in
from slopewise.groups.estimates import GroupEstimates
from slopewise.groups.result import Fits
from slopewise.problem import Problem
from slopewise.results.fit import Fit
from slopewise.results.result import warn_of
from slopewise.verbs import options
from slopewise.verbs.build import build_problem
from slopewise.verbs.fit import about_origin, fitted
from slopewise.verbs.roles import names_in, opened
from slopewise.verbs.spec import ModelLike, Spec


def fit_each(
    data: Any = None,
    model: ModelLike = "line",
    *,
    by: Any = None,
    shared: Iterable[str] | str = (),
    x: Any = None,
    y: Any = None,
    sigma: Any = None,
    sigma_x: Any = None,
    weights: Any = None,
    loss: str = "squares",
    noise: str = "normal",
    trials: Any = None,
    systematic: Any = None,
    covariance: Any = None,
    errors: str = "auto",
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    exclude: Iterable[int] = (),
    x_range: tuple[Any, Any] | None = None,
    **reading: Any,
) -> Fits:
    """Fit the model to each group of rows, or to each of several y. The other arguments are those of `fit`.

    A curve that cannot be fitted gets its cause in the table's `status`, and spoils no other. So does one with
    text among its numbers.

    Args:
        by: The column or columns that name each row's group, or an array of labels.
        y: May be several names, a run such as `"A1..H12"`, or a 2-D array with one column a curve.
        shared: Parameters that take one value for all curves, fitted jointly.
    """
    spec = Spec.of("fit", locals())
    if covariance is not None:
        raise InputError("fit_each cannot be combined with covariance. Fit each curve alone, with its own matrix.")
    texts = [value for value in spec.per_row.values() if isinstance(value, str)]
    named = [*spec.mentioned, *texts, *(name for text in texts for name in _names_in_expression(text))]
    wanted = [part for choice in (x, y, by) for name in names_in(choice) or () for part in name.split("..")]
    spec = opened(spec, [*wanted, *named])
    if spec.data is None:
        conventions, reading = Conventions.split_from(spec.reading, spec.exclude)
        spec = spec._replace(data=from_columns({}, conventions=conventions), reading=reading)
    curves = curves_in(spec, by, named)
    joined = options.names_listed("shared", shared)
    if curves.stacked:
        problem = about_origin(build_problem(curves.spec, keys=curves.keys), ends_of_x)
        try:
            result = _fit_groups(problem, curves, joined)
        except InfiniteValue as error:
            raise InputError(next(iter(_bad_cells(curves, problem).values()), str(error))) from None
    elif joined:
        refuse_unloaded(curves.spec.data, "shared")
    else:
        result = _fit_columns([build_problem(curves.spec._replace(y=y)) for y in curves.responses])
    _name_bad_cells(result, curves)
    result = replace(result, passed_over=curves.passed_over)
    warn_of(note for note in result.notes if note.is_warning)
    return result


def _name_bad_cells(result: Fits, curves: Curves) -> None:
    """A curve that was refused for an infinite value may owe that to a bad cell."""
    by_curve = result.by_curve
    refused = {i: str(error) for i, error in by_curve.failures.items() if isinstance(error, InfiniteValue)}
    causes = _bad_cells(curves, result.problem) if refused else {}
    for index, cause in refused.items():
        by_curve.failures[index] = InputError(causes.get(by_curve.keys.row(index), cause))


def _bad_cells(curves: Curves, problem: Problem) -> dict[tuple[Any, ...], str]:
    """By each curve's key, what to say about its first bad cell."""
    if curves.wide:
        found = bad_cells(curves.wide, curves.responses, curves.keys[:-1])
        causes = [((*cell.group, cell.column), cause) for cell, cause in found]
    else:
        found = bad_cells(curves.spec.data, problem.data.layout.names, curves.keys)
        causes = [(cell.group, cause) for cell, cause in found]
    return dict(reversed(causes))


def _names_in_expression(text: str) -> list[str]:
    try:
        return Spec(model=text).mentioned
    except InputError:  # a column's name need not be a formula
        return []


def _fit_groups(problem: Problem, curves: Curves, shared: Sequence[str]) -> Fits:
    layout, keys = problem.data.layout, curves.keys
    only_x = layout.x[:1] * (len(layout.x) == 1)  # beside another, a group's own value may be an input
    if twice := [column.name for column in (*only_x, layout.y) if column.name in keys]:
        raise InputError(f"Column {twice[0]!r} names the groups, so it cannot be fitted too. Choose another.")
    grouped = Grouped.of(problem.data, keys)
    if grouped is None:
        return _fit_piece_by_piece(problem, keys) if not shared else refuse_unloaded(problem.data, "shared")
    if not len(grouped.sizes):
        raise InputError(f"No row has a value in {listed(keys)}. Choose another column for by.")
    if shared:
        found, fit_of = fitting.jointly(problem, grouped, _checked(problem, shared))
    else:
        found, fit_of = fitting.separately(problem, grouped)
    return Fits.of(problem, found, fit_of, curves.responses, shared, grouped)


def _fit_piece_by_piece(problem: Problem, keys: Sequence[str]) -> Fits:
    parts = map_groups(problem.data, keys, partial(_fit_piece, replace(problem, data=without_table(problem.data))))
    if not any(len(part.keys) for part in parts):
        raise InputError(f"No row has a value in {listed(keys)}. Check the data.")
    found = GroupEstimates.join(parts)
    return Fits.of(problem, found, partial(_fetched, problem, found))


def _fit_piece(problem: Problem, grouped: Grouped) -> GroupEstimates:
    return fitting.separately(problem, grouped)[0]


def _fetched(problem: Problem, found: GroupEstimates, index: int) -> Fit:
    """One group's fit, from its rows read again."""
    return fitting.alone(problem, one_group(problem.data, found.keys.row(index, named=True)), found, index)


def _fit_columns(problems: Sequence[Problem]) -> Fits:
    """Columns too long to hold are streamed one after another."""
    import polars as pl

    first = about_origin(problems[0], ends_of_x)
    by_curve = GroupEstimates.blank(pl.DataFrame({"curve": range(len(problems))}), first)
    fits = {}
    for index, problem in enumerate(problems):
        try:
            fits[index] = fitted(replace(problem, model=first.model))
            by_curve.enter(index, fits[index])
        except (InputError, FitError) as error:
            by_curve.failures[index] = error
    causes = {str(error) for error in by_curve.failures.values()}
    if len(problems) > 1 and not fits and len(causes) == 1:  # a fault in what they have in common, such as x
        raise by_curve.failures[0]
    return Fits.of(first, by_curve, fits.__getitem__, [problem.data.layout.y.name for problem in problems])


def _checked(problem: Problem, shared: Sequence[str]) -> Sequence[str]:
    options.values_by_name("shared", dict.fromkeys(shared, 0), problem.model.params)
    noise = problem.noise
    clashes = {
        noise.option: noise.robust or noise.moves_x or noise.couples_rows,
        "weights that follow the fit of a transformed response": noise.mean_dependent and problem.model.left,
        f"fixed for {listed(set(shared) & set(problem.fixed))}": set(shared) & set(problem.fixed),
    }
    for option, clash in clashes.items():
        if clash:
            raise InputError(f"shared cannot be combined with {option}. Leave one of them out.")
    return shared
