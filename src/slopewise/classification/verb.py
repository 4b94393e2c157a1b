"""Tell classes apart by logistic regression."""

import math
import numbers
import shlex
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from slopewise.classification.result import Classifier
from slopewise.classification.solver import solve_logistic
from slopewise.columns import Array, Column, find, listed, matches
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.data.written import with_labels
from slopewise.descent.rules import RULES
from slopewise.descent.verb import refuse_cluster
from slopewise.errors import InputError
from slopewise.results.result import warn_of
from slopewise.verbs.build import linear_in, open_rows
from slopewise.verbs.options import check_errors
from slopewise.verbs.roles import Given, choose, gather, names_in, opened
from slopewise.verbs.spec import OPTIONS, Spec

METHODS = ("newton", *(name for name, rule in RULES.items() if not rule.derivative_free))
MAX_COEFFICIENTS = 3000  # each Newton step decomposes a dense Hessian of this order
_OF_FIT_ALONE = ("model", *OPTIONS)
_FEW_CLASSES = 10  # more than this, with under two rows each, is a measurement and no label


def classify(
    data: Any = None,
    *,
    x: Any = None,
    y: Any = None,
    ridge: float | None = None,
    method: str = "newton",
    errors: str = "auto",
    exclude: Iterable[int] = (),
    x_range: tuple[Any, Any] | None = None,
    **reading: Any,
) -> Classifier:
    """Fit the probability of each class: logistic regression for two, softmax for more.

    Args:
        data: As for `fit`.
        x: Columns' names, or an array. By default every other column. Text becomes indicators.
        y: The column of labels, or the labels themselves. They may be of any type.
        ridge: Charges ridge/2 for the square of each coefficient of a standardised column. By default there is no
            charge, unless the classes are separated and the likelihood has no maximum.
        method: `newton`, or `batch`, `sgd`, `momentum` or `adam`, which descend to the same answer more slowly.
        errors: As for `fit`. Those of classes are never corrected.
        exclude, x_range, **reading: As for `fit`.

    Raises:
        InputError: The file, a column or an option cannot be used.
        FitError: No converged answer was found.
    """
    _check_options(ridge, method)
    check_errors(errors)
    if foreign := [name for name in reading if name in _OF_FIT_ALONE]:
        raise InputError(f"classify does not take {listed(foreign)}. Leave that out, or use fit to predict a number.")
    if data is None:
        x, y = _as_values(x), _as_values(y)
    elif len(set(names := names_in(y) or ())) < len(names):
        y = _as_values(y)
    spec = Spec.of(
        "classify", {"data": data, "x": x, "y": y, "exclude": exclude, "x_range": x_range, "reading": reading}
    )
    given = _with_labels(spec)
    roles = choose(given, many=True)
    layout = Layout(tuple(roles.x), roles.y._replace(kind="text"), passed_over=roles.passed_over)
    rows = open_rows(given.table, layout, spec)
    if method == "sgd":
        refuse_cluster(rows)
    codes = _classes_in(rows)
    model, rows = linear_in(rows)
    design = model.design
    assert design is not None
    if (size := (len(codes) - 1) * len(design.names)) > MAX_COEFFICIENTS:
        raise InputError(
            f"{len(codes):,} classes need {size:,} coefficients here; the limit is {MAX_COEFFICIENTS:,}. "
            "Use fewer x columns, or merge classes."
        )
    result = Classifier.of(solve_logistic(design, rows, codes, float(ridge or 0.0), method), method)
    warn_of(result.warnings)
    return result


def _check_options(ridge: Any, method: Any) -> None:
    if method not in METHODS:
        raise InputError(f"classify has no method {method!r}. Choose from {listed(METHODS)}.")
    if ridge is not None and (
        isinstance(ridge, bool) or not isinstance(ridge, numbers.Real) or not 0 <= float(ridge) < math.inf
    ):
        raise InputError(f"ridge is {ridge!r}. Give a finite number, zero or more, or none for maximum likelihood.")


def _as_values(choice: Any) -> Any:
    """Several strings here are labels, not the names of columns."""
    return np.array(choice, dtype=object) if len(names_in(choice) or ()) > 1 else choice


def _with_labels(spec: Spec) -> Given:
    """The data, with its column of labels chosen and read as labels."""
    x, y = spec.x, spec.y
    spec = opened(spec, [*(names_in(x) or ()), *(names_in(y) or ())])
    table = spec.data
    if table is not None and (names := names_in(y)):  # before arrays join a file, which reads all of it
        table = with_labels(table, [find(table.columns, name).name for name in names])
        return gather(spec._replace(data=table))
    given = gather(spec)
    name = (given.y or _labels_in(given)).name
    table = with_labels(given.table, [name])
    return given._replace(table=table, y=find(table.columns, name))


def _labels_in(given: Given) -> Column:
    """The column named y, the only one that is not x, or the second of two."""
    table = given.table
    rest = [column for column in table.columns if column not in (given.x or ())]
    named = matches(rest, "y")
    if not given.x and len(rest) == 2 and not named:
        rest = [column for column in rest if column not in matches(rest, "x")][-1:]
    if len(named or rest) == 1:
        return (named or rest)[0]
    if not rest:
        raise InputError("Every column is chosen as x, so none holds the labels. Leave that one out of x.")
    guess = ([column for column in rest if column.kind == "text"] or rest)[-1].name
    example = f"sw.classify(data, y={guess!r})"
    if table.paths:
        example = (
            f"{shlex.join(['slopewise', 'classify', str(table.paths[0]), '-y', guess])}\nor in Python:\n  {example}"
        )
    raise InputError(
        f"Choose the column of labels from {listed((c.name for c in rest), 30)}. For example:\n  {example}"
    )


def _count_classes(size: int, block: Block) -> Array:
    return np.bincount(block.y.astype(np.intp), minlength=size)


def _classes_in(data: Rows) -> Array:
    """The codes of the labels that the rows used have. Those of skipped rows alone are no classes."""
    name = data.layout.y.name
    levels = data.layout.codings[name].levels
    if math.inf in levels or -math.inf in levels:
        raise InputError(f"Column {name!r} holds infinity, which is no label. Correct the value, or blank it.")
    count = partial(_count_classes, len(levels))
    counts = count(data.sample)
    if not data.is_sampled or not counts.all():
        counts = data.reduce(count)
    codes = np.flatnonzero(counts)
    if len(codes) < 2:
        raise InputError(
            f"Every row of {name!r} is {levels[codes[0]]!r}, so there is nothing to tell apart. "
            "Choose a column with two classes or more."
        )
    if len(codes) > max(_FEW_CLASSES, counts.sum() / 2):
        raise InputError(
            f"Column {name!r} has {len(codes):,} different values in {counts.sum():,} rows, so they are no classes. "
            "Choose a column of labels, or use fit to predict a number."
        )
    return codes.astype(float)
