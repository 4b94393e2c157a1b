"""Settle which columns are x and y."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Column, find, listed, matches, matrix_names
from slopewise.data.block import EVERY_ROW
from slopewise.data.frames import columns_of, has_named_columns, is_dask
from slopewise.data.labels import labels_of
from slopewise.data.opening import as_table, from_columns, with_arrays
from slopewise.data.pairing import check_pairing
from slopewise.data.tables import Table
from slopewise.data.text import Conventions
from slopewise.data.values import as_matrix, to_numbers
from slopewise.errors import InputError
from slopewise.models.catalogue import lookup
from slopewise.models.parser import names_of, parse
from slopewise.verbs.spec import Spec

_COUNTER = (
    r"(?:.* )?(?:id|#)|index|idx|i|no|nr|№|n[°º]|num|number|counter|unnamed: 0|level 0|lfd nr|s(?:l|r)? no"
    r"|(?:row|line|obs|observation|record|entry|case|item|point|reading|measurement|sample|specimen|subject"
    r"|participant|patient|student|trial|run|serial) ?(?:id|no|nr|num|number|names?|index|#)?"
)
_UNCERTAINTY = r"[xy]?(sd|se|sem|std|stde?v|stderr|sigmas?|err|errors?|unc|uncertainty|variance|cv|rsd)[xy]?|[ds][xy]"
_WORD_BREAK = r"[\s_.-]+|(?<=[a-z])(?=[A-Z])"


class Given(NamedTuple):
    """The table, with any arrays added to it as columns, and the columns that the caller chose."""

    table: Table
    x: list[Column] | None
    y: Column | None
    spec: Spec = Spec()
    """For showing how to call the verb again."""


class Roles(NamedTuple):
    x: list[Column]
    y: Column
    passed_over: tuple[str, ...] = ()
    responses: tuple[Column, ...] = ()
    """If there are several, of which `y` is the first."""


def gather(spec: Spec, arrays: Mapping[str, Any] | None = None) -> Given:
    """Open the data. The spec's x and y are names, arrays or None; `arrays` are further columns to add."""
    x, y = spec.x, spec.y
    added, matrix = dict(arrays or {}), None
    x_names, y_names = names_in(x), names_in(y)
    if x is not None and x_names is None:
        columns, matrix = _x_columns(x)
        added, x_names = columns | added, list(columns)
    if y is not None and y_names is None:
        y_names = ["y" if "y" not in added else "response"]
        added[y_names[0]] = y
    if y_names and len(y_names) > 1:
        raise InputError(f"y names {len(y_names)} columns. Give one, or use fit_each for a curve per column.")
    named = [*(x_names or ()), *(y_names or ())]
    if spec.data is None:
        if y is None or not added:
            raise InputError("There is no data. Give a file or a frame first, or arrays as x= and y=.")
        conventions, reading = Conventions.split_from(spec.reading, spec.exclude)
        table = as_table(from_columns(added, matrix, conventions), **reading)
    else:
        table = as_table(spec.data, [*named, *spec.mentioned], spec.exclude, **spec.reading)
        table = with_arrays(table, added, matrix) if added else table
    by_name = {column.name: column for column in table.columns}
    chosen = [by_name.get(name) or find(table.columns, name) for name in named]
    if len(set(chosen)) < len(chosen):
        twice = next(column for column in chosen if chosen.count(column) > 1)
        raise InputError(f"Column {twice.name!r} is chosen twice among x and y. Give each column one role.")
    return Given(table, chosen[: len(x_names)] if x_names else None, chosen[-1] if y_names else None, spec)


def opened(spec: Spec, wanted: Sequence[str]) -> Spec:
    """With its data as a table that can be read many times."""
    if spec.data is None:
        return spec
    return spec._replace(data=as_table(spec.data, wanted, spec.exclude, **spec.reading), reading={})


def names_in(choice: Any) -> list[str] | None:
    """The column names in an `x`, `y` or `by`, or None if it holds values."""
    if isinstance(choice, str | int):
        return [str(choice)]
    if isinstance(choice, list | tuple) and choice and all(isinstance(item, str) for item in choice):
        return list(choice)
    return None


def _x_columns(x: Any) -> tuple[dict[str, Any], Any]:
    if has_named_columns(x):
        return {str(name): values for name, values in columns_of(x).items()}, None
    nested = isinstance(x, list | tuple) and x and np.ndim(x[0]) == 1
    if not nested and getattr(x, "ndim", 1) != 2:
        return {"x": x}, None
    if is_dask(x):
        return dict(zip(matrix_names(x.shape[1]), x.T, strict=True)), None
    if nested and len(set(map(len, x))) > 1:
        raise InputError("The rows of x differ in length. Give each row a value in every column.")
    check_pairing({"x": x})
    matrix = as_matrix(x)
    plain = matrix.dtype.kind in "fiub" and type(matrix) is np.ndarray
    return dict(zip(matrix_names(matrix.shape[1]), matrix.T, strict=True)), matrix.T if plain else None


def choose(given: Given, aside: Collection[str] = (), *, many: bool = False) -> Roles:
    """Fill in what the caller left open. `aside` names columns with other roles; `many` takes all that remain as x."""
    table, x, y, _ = given
    if x is not None and y is not None:
        return Roles(x, y)
    rest = [c for c in table.columns if c.name not in aside and c != y and c not in (x or ())]
    if y is None and len(named := matches(rest, "y")) == 1:
        rest.remove(y := named[0])
    if x is None and not many and len(named := matches(rest, "x")) == 1:
        rest.remove((x := named)[0])
    usable = [c for c in rest if c.kind != "text"]
    if y is None and len(usable) == 1 + (x is None):
        rest.remove(y := usable.pop())
    if y is not None and x is None and many and rest:
        junk = _counters_and_labels(table, rest)
        junk = junk if len(junk) < len(rest) else []
        return Roles([c for c in rest if c not in junk], y, tuple(c.name for c in junk))
    if y is not None and (x is not None or len(usable) == 1):
        return Roles(usable if x is None else x, y)
    raise _undecided(given._replace(x=x, y=y), usable, rest)


def with_optional_x(given: Given, aside: Collection[str]) -> Roles:
    """For a model that reads no x. One is kept if it is called x, or if y is settled by coming after it."""
    numeric = [c for c in given.table.columns if c.kind != "text" and c.name not in aside]
    usable = [c for c in numeric if c == given.y or not _named_as_uncertainty(c)] or numeric
    has_y = given.y is not None or bool(matches(usable, "y"))
    wants_x = len(usable) > 1 and (matches(usable, "x") or not has_y)
    return choose(given if wants_x else given._replace(x=[]), [*aside, *(c.name for c in numeric if c not in usable)])


def mentioned_by(per_row: Mapping[str, Any], columns: Sequence[Column], needed: int = 2) -> tuple[list[str], list[str]]:
    """Of the columns in these options, those that hold uncertainties, and those that may or may not.

    `err/1000` and `0.05*signal` have one form, so within an expression only a column's name can tell.
    There are none if the table has no more columns than are `needed` for x and y.
    """
    texts = [value for value in per_row.values() if isinstance(value, str)]
    if not texts or sum(c.kind != "text" and not c.name.startswith("<") for c in columns) <= needed:
        return [], []
    others = [c for c in columns if not (matches([c], "x") or matches([c], "y"))]
    whole = [c.name for text in texts for c in matches(columns, text) if c in others]
    names = [name for text in texts if not matches(columns, text) for name in names_of(*parse(text))]
    inside = [c for name in names for c in matches(columns, name) if c in others and c.name not in whole]
    certain = [c.name for c in inside if _named_as_uncertainty(c)]
    return whole + certain, [c.name for c in inside if c.name not in certain]


def refuse_as_inputs(in_doubt: Collection[str], roles: Roles) -> None:
    """For a model that takes every remaining column as x."""
    if both := [c.name for c in roles.x if c.name in in_doubt]:
        raise InputError(
            f"The uncertainties or weights use {listed(both)}, which may or may not be meant as x too. "
            f"Name each x column, from {listed((c.name for c in roles.x), 30)}."
        )


def _named_as_uncertainty(column: Column) -> bool:
    return any(re.fullmatch(_UNCERTAINTY, word) for word in _words(column.bare).split())


def _words(name: str) -> str:
    return re.sub(_WORD_BREAK, " ", name).strip().lower()


def _counters_and_labels(table: Table, columns: Sequence[Column]) -> list[Column]:
    """Text whose values all differ, and numbers that count the rows under a name that says so."""
    suspects = [c for c in columns if c.kind == "text" or (c.kind == "number" and _named_as_counter(c, table))]
    if not suspects:
        return []
    piece = table.head([c.name for c in suspects])

    def is_junk(column: Column) -> bool:
        values = piece.values[column.name]
        if column.kind == "text":
            codes, levels = labels_of(values)
            return not len(levels) or 2 < len(levels) == np.count_nonzero(codes >= 0)
        numbers = to_numbers(values, column.name, None, piece.rows, ignore=EVERY_ROW)
        return len(numbers) > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())

    return list(filter(is_junk, suspects))


def _named_as_counter(column: Column, table: Table) -> bool:
    """pandas and R write their row numbers first, under no name."""
    unnamed = [c for c in table.columns if c.name in ("", f"column {c.position}")]
    return unnamed == [column] == list(table.columns[:1]) or bool(re.fullmatch(_COUNTER, _words(column.name)))


def _undecided(given: Given, usable: list[Column], rest: list[Column]) -> InputError:
    table, x, y, spec = given
    open_roles = [role for role, chosen in (("x", x), ("y", y)) if chosen is None]
    if len(usable) < len(open_roles):
        text = [c.name for c in rest if c.kind == "text"]
        because = f" There are no numbers in {listed(text)}." if text else ""
        return InputError(
            f"A fit needs a column of numbers for {' and for '.join(open_roles)}. "
            f"The columns are {listed(c.name for c in table.columns)}.{because} Check the data and its header."
        )
    guesses = dict(zip(open_roles, usable if x is None else usable[-1:], strict=False))
    picks = {role: guesses.get(role) or chosen for role, chosen in (("x", x and x[0]), ("y", y))}
    names = {role: c.bare if len(matches(table.columns, c.bare)) == 1 else c.name for role, c in picks.items() if c}
    is_default = not isinstance(spec.model, str) or lookup(spec.model) == Spec().model
    verb, model = spec.verb, [] if is_default else [str(spec.model)]
    example = f"sw.{verb}({', '.join(['data', *map(repr, model), *(f'{k}={v!r}' for k, v in names.items())])})"
    if table.paths:
        command = ["slopewise", verb, str(table.paths[0]), *model, *(w for k, v in names.items() for w in (f"-{k}", v))]
        example = f"{shlex.join(command)}\nor in Python:\n  {example}"
    return InputError(
        f"Choose {' and '.join(open_roles)} from the columns {listed((c.name for c in usable), 30)}. "
        f"For example:\n  {example}"
    )
