"""Fit one model to many curves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from slopewise.columns import Array, listed
from slopewise.data.groups import Grouped, rows_with, through_disk
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows, Source
from slopewise.data.summary import Rules
from slopewise.data.tables import Files, Piece, from_columns, join_pieces
from slopewise.data.text import Conventions
from slopewise.errors import FitError, InputError
from slopewise.groups import fitting as tallies
from slopewise.groups.curves import PER_ROW, Curves, curves_in
from slopewise.groups.estimates import GroupEstimates
from slopewise.groups.result import Fits
from slopewise.problem import Problem
from slopewise.results.fit import Fit
from slopewise.results.result import WARNING_CODES, warn_of
from slopewise.verbs import options
from slopewise.verbs.build import ModelLike, build_problem, mentioned
from slopewise.verbs.fit import about_origin, fitted
from slopewise.verbs.roles import names_in, opened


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
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    exclude: Iterable[int] = (),
    x_range: tuple[Any, Any] | None = None,
    **reading: Any,
) -> Fits:
    """Fit the model to each group of rows, or to each of several y. The other arguments are those of `fit`.

    A curve that cannot be fitted gets its cause in the table's `status`, and spoils no other.

    Args:
        by: The column or columns that name each row's group, or an array of labels.
        y: May be several names, a run such as `"A1..H12"`, or a 2-D array with one column a curve.
        shared: Parameters that take one value for all curves, fitted jointly.
    """
    choices = {"x": x, "y": y, "sigma": sigma, "sigma_x": sigma_x, "weights": weights}
    excluded = options.rows_to_exclude(exclude)
    texts = [value for option in PER_ROW[1:] if isinstance(value := choices[option], str)]
    named = [*mentioned(model), *texts, *(name for text in texts for name in _names_in_expression(text))]
    wanted = [part for choice in (x, y, by) for name in names_in(choice) or () for part in name.split("..")]
    table, reading = opened(data, [*wanted, *named], excluded, reading)
    if table is None:
        conventions, reading = Conventions.split_from(reading, excluded)
        table = from_columns({}, conventions=conventions)
    curves = curves_in(table, by, choices | {"exclude": excluded}, named)
    rest = {"loss": loss, "start": start, "fixed": fixed, "bounds": bounds, "x_range": x_range, **reading}
    joined = [shared] if isinstance(shared, str) else list(dict.fromkeys(shared or ()))
    if curves.stacked:
        problem = build_problem(curves.table, model, keys=curves.keys, **curves.options, **rest)
        result = _fit_groups(about_origin(problem, _extremes), curves, joined)
    else:
        _refuse_shared(joined, curves)
        result = _fit_columns(
            [build_problem(curves.table, model, **curves.options | {"y": y}, **rest) for y in curves.responses]
        )
    warn_of(note for note in result.notes if note.code in WARNING_CODES)
    return result


def _names_in_expression(text: str) -> list[str]:
    try:
        return mentioned(text)
    except InputError:  # a column's name need not be a formula
        return []


def _fit_groups(problem: Problem, curves: Curves, shared: Sequence[str]) -> Fits:
    source = problem.data.source
    table, keys = source.stream(), curves.keys
    only_x = source.layout.x[:1] * (len(source.layout.x) == 1)  # beside another, a group's own value may be an input
    if twice := [column.name for column in (*only_x, source.layout.y) if column.name in keys]:
        raise InputError(f"Column {twice[0]!r} names the groups, so it cannot be fitted too. Choose another.")
    if not table.streams_as:
        grouped = Grouped(source, keys, table.piece)
        if not len(grouped.sizes):
            raise InputError(f"No row has a value in {listed(keys)}. Choose another column for by.")
        if shared:
            tally, fit_of = tallies.jointly(problem, grouped, _checked(problem, shared))
        else:
            tally, fit_of = tallies.separately(problem, grouped)
        return Fits.of(problem, tally, fit_of, curves.responses, shared)
    _refuse_shared(shared, curves)
    names = list(dict.fromkeys([*source.layout.names, *keys]))
    bare = Source(None, source.layout, source.rules)  # it travels to workers
    bare.known, bare.places = source.known, source.places
    task = partial(_tally_piece, replace(problem, data=Rows(bare)), keys)
    if isinstance(table, Files):
        parts = list(map(task, through_disk(table, names, keys)))
    else:
        parts = table.by_groups(names, keys, task)  # type: ignore[attr-defined]
    if not any(len(part.keys) for part in parts):
        raise InputError(f"No row has a value in {listed(keys)}. Check the data.")
    tally = GroupEstimates.join(parts)
    return Fits.of(problem, tally, partial(_fetched, problem, names, tally))


def _tally_piece(problem: Problem, keys: Sequence[str], piece: Piece) -> GroupEstimates:
    return tallies.separately(problem, Grouped(problem.data.source, keys, piece))[0]


def _fetched(problem: Problem, names: Sequence[str], tally: GroupEstimates, index: int) -> Fit:
    """One group's fit, from its rows read again."""
    source, key = problem.data.source, tally.keys.row(index, named=True)
    piece = source.stream().reduce(names, partial(rows_with, key), _joined)
    return tallies.alone(problem, Grouped(source, list(key), piece).dataset(0), tally, index)


def _joined(a: Piece, b: Piece) -> Piece:
    return join_pieces([a, b])


def _fit_columns(problems: Sequence[Problem]) -> Fits:
    """Columns too long to hold are streamed one after another."""
    import polars as pl

    first = about_origin(problems[0], _extremes)
    tally = GroupEstimates.blank(pl.DataFrame({"curve": range(len(problems))}), first)
    fits = {}
    for index, problem in enumerate(problems):
        try:
            fits[index] = fitted(replace(problem, model=first.model))
            tally.enter(index, fits[index])
        except (InputError, FitError) as error:
            tally.failures[index] = error
    return Fits.of(first, tally, fits.__getitem__, [problem.data.layout.y.name for problem in problems])


def _refuse_shared(shared: Sequence[str], curves: Curves) -> None:
    if shared:
        where = "a file too large for memory" if isinstance(curves.table, Files) else curves.table.streams_as
        raise InputError(f"shared cannot be used when the data is {where}. Load the table first, or leave shared out.")


def _checked(problem: Problem, shared: Sequence[str]) -> Sequence[str]:
    options.values_by_name("shared", dict.fromkeys(shared, 0), problem.model.params)
    clashes = {
        "loss='huber'": problem.loss == "huber",
        "sigma_x": problem.errors_in_x,
        "weights that follow the fit of a transformed response": problem.mean_dependent and problem.model.left,
        f"fixed for {listed(set(shared) & set(problem.fixed))}": set(shared) & set(problem.fixed),
    }
    for option, clash in clashes.items():
        if clash:
            raise InputError(f"shared cannot be combined with {option}. Leave one of them out.")
    return shared


def _extremes(data: Rows) -> Array:
    """The ends of x, found without checking the rows."""
    source = data.source
    return np.array(source.stream().reduce(source.layout.names, partial(_ends, source.layout, source.rules), add))


def _ends(layout: Layout, rules: Rules, piece: Piece) -> list[float]:
    block, (low, high) = layout.block(piece, ignore=rules.exclude), rules.x_range or (-np.inf, np.inf)
    x = np.asarray(block.x[0], float)
    used = np.isfinite(x) & np.isfinite(block.y) & (low <= x) & (x <= high)
    used &= ~np.isin(block.rows, rules.exclude) if rules.exclude else True
    x = x if used.all() else x[used]
    return [x.min(), x.max()] if len(x) else []
