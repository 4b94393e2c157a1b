"""Turn a verb's arguments into a problem."""

import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from slopewise.columns import Column, listed, matches, scaled_alike
from slopewise.data.block import Block, row_numbers
from slopewise.data.layout import Layout, short_names
from slopewise.data.rows import Rows, Source
from slopewise.data.summary import Rules
from slopewise.data.tables import Piece, Table
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.catalogue import lookup
from slopewise.models.expression import Node
from slopewise.models.model import Model, linear_model, named_model
from slopewise.models.parser import parse
from slopewise.models.printing import Notation, quote
from slopewise.models.signature import Function, function_of
from slopewise.noise.weights import Finish, Weighting
from slopewise.problem import Problem
from slopewise.solve.algebra import compiled
from slopewise.verbs import options
from slopewise.verbs.binding import Bound, bind_expression, bind_formula, names_of
from slopewise.verbs.functions import as_columns, tried
from slopewise.verbs.roles import Given, Roles, choose, gather

ModelLike = str | Callable[..., Any]


def build_problem(
    data: Any,
    model: ModelLike,
    *,
    x: Any = None,
    y: Any = None,
    sigma: Any = None,
    sigma_x: Any = None,
    weights: Any = None,
    loss: str = "squares",
    start: Mapping[str, float] | Sequence[float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, Any] | None = None,
    exclude: Iterable[int] = (),
    x_range: Any = None,
    verb: str = "fit",
    carry: Sequence[Column] = (),
    keys: Sequence[str] = (),
    **reading: Any,
) -> Problem:
    """The arguments are those of `fit`.

    Rows that lack a value in a `carry` column are skipped too. `keys` are the columns that name groups: with them, the
    rows are left unchecked, since a fault in one group must not stop the others.
    """
    options.check_combination(sigma, sigma_x, weights, loss)
    excluded = options.rows_to_exclude(exclude)
    trust = {k: v for k, v in (("sigma", sigma), ("weights", weights), ("sigma_x", sigma_x)) if v is not None}
    arrays = {f"<{option}>": value for option, value in trust.items() if not _is_text_or_number(value)}
    name = lookup(model) if isinstance(model, str) else None
    columns, named = as_columns(x, y, callable(model)), options.names_given(start, fixed, bounds)
    if callable(model):
        model = replace(function_of(model, named, options.count_of(start)), by_columns=columns is not None)
    given = gather(data, columns or x, y, arrays, mentioned(model), excluded, **reading)
    if given.x is None or given.y is None:
        given = given._replace(call=(verb, model) if isinstance(model, str) and name != "line" else (verb,))
    bound = _bind(model, name, given, [*arrays, *keys, *_aside(trust, given)], named)
    if sigma is not None:
        bound.check_sigma()
    roles, extra = bound.roles, bound.extra
    weighting = _weighting(trust, given.table.columns, roles, extra) if trust else None
    carry = [column for column in carry if column not in (*roles.x, roles.y, *extra)]
    layout = Layout(tuple(roles.x), roles.y, (*extra, *carry), passed_over=roles.passed_over)
    layout = _as_numbers(layout, categories=name == "linear", carried=len(carry))
    left = bound.model.left
    finish = (
        Finish(left, Notation(layout.short_names).write(left) if left else "", weighting) if left or weighting else None
    )
    dataset = open_dataset(given.table, layout, excluded, x_range, finish, keys)
    resolved = linear_in(dataset) if name == "linear" else bound.model
    start, fixed, box = options.constraints(resolved.params, start, fixed, bounds)
    problem = Problem(resolved, dataset, weighting, loss, start, fixed, box)
    return tried(problem, keys) if resolved.is_function else problem


def open_dataset(
    table: Table,
    layout: Layout,
    exclude: Sequence[int] = (),
    x_range: Any = None,
    finish: Finish | None = None,
    keys: Sequence[str] = (),
) -> Rows:
    compiled.reconsider()
    piece = table.load(list(dict.fromkeys([*layout.names, *keys])))
    layout = layout.coded(table, piece)
    if exclude:
        _check_exclude(exclude, table, piece)
    window = None if x_range is None else options.window(x_range, layout)
    rules = Rules([c.name for c in layout.columns], exclude, window, finish)
    if keys:
        return Rows(Source(table if piece is None else table.holding(piece), layout, rules))
    return Rows.open(table, layout, rules, piece)


def mentioned(model: ModelLike) -> list[str]:
    """The names in a formula, some of which may be columns."""
    return names_of(*parse(model)) if isinstance(model, str) and lookup(model) is None else []


def linear_in(data: Rows) -> Model:
    """The `linear` model of a dataset's inputs. Labels that occur only in rows left out get no coefficient."""
    layout = data.layout
    text = {i: layout.codings[c.name] for i, c in enumerate(layout.x) if c.kind == "text"}
    if text:
        counts = data.reduce(partial(_count_levels, {i: len(c.levels) for i, c in text.items()}), _add_each)
        for i, coding in text.items():
            text[i] = coding._replace(
                levels=tuple(v if n else None for v, n in zip(coding.levels, counts[i], strict=True))
            )
        data.source.known = layout._replace(
            codings={**layout.codings, **{layout.x[i].name: c for i, c in text.items()}}
        )
    return linear_model(
        tuple(short_names(layout.x)), tuple(text[i].levels if i in text else None for i in range(len(layout.x)))
    )


def _count_levels(sizes: Mapping[int, int], block: Block) -> dict[int, Any]:
    return {i: np.bincount(block.x[i].astype(np.intp), minlength=size) for i, size in sizes.items()}


def _add_each(a: dict[int, Any], b: dict[int, Any]) -> dict[int, Any]:
    return dict(zip(a, map(operator.add, a.values(), b.values()), strict=True))


def _bind(model: ModelLike, name: str | None, given: Given, aside: Sequence[str], insisted: Sequence[str]) -> Bound:
    if isinstance(model, str) and name is None:
        return bind_formula(model, given, aside, insisted)
    roles = choose(given, aside, many=name == "linear")
    if name == "linear":
        return Bound(Model(name, e.ZERO, ()), roles, [])  # its terms wait for the levels of text columns
    if name is not None:
        if len(roles.x) != 1:
            raise InputError(f"{name!r} takes one x column, and {len(roles.x)} were given. For several, use 'linear'.")
        return Bound(named_model(name), roles, [])
    if not isinstance(model, Function):
        raise InputError(
            f"A model is a name, a formula or a function, not a {type(model).__name__}. Give arrays as x= and y=."
        )
    from slopewise.models.function import function_model

    return Bound(function_model(model, len(roles.x)), roles, [])


def _is_text_or_number(value: Any) -> bool:
    return isinstance(value, str | numbers.Real) or getattr(value, "ndim", 1) == 0


def _aside(trust: Mapping[str, Any], given: Given) -> list[str]:
    """The columns that hold uncertainties. One inside an expression may be x or y too, unless enough remain."""
    columns = given.table.columns
    texts = [value for value in trust.values() if isinstance(value, str)]
    if not texts:
        return []
    plain = [c.name for text in texts for c in matches(columns, text)]
    inside = [
        c.name for t in texts if not matches(columns, t) for name in names_of(*parse(t)) for c in matches(columns, name)
    ]
    usable = [c.name for c in columns if c.kind != "text" and not c.name.startswith("<")]
    if len(usable) <= 2:
        return []
    return plain + inside if len(set(usable) - {*plain, *inside}) >= 2 else plain


def _weighting(trust: Mapping[str, Any], columns: Sequence[Column], roles: Roles, extra: list[Column]) -> Weighting:
    def expression(option: str) -> Node:
        value = trust[option]
        if _is_text_or_number(value) and not isinstance(value, str):
            node = e.number(value)
        else:
            text = value if isinstance(value, str) else f"<{option}>"
            text = "`" + text.replace("`", "``") + "`" if matches(columns, text) else text
            node = bind_expression(text, option, columns, roles, extra)
        if node.op == "data" and option != "weights":
            _check_unit(option, [*roles.x, roles.y, *extra][node.value], roles.y if option == "sigma" else roles.x[0])
        if node.op == "number" and not (
            math.isfinite(node.value) and (node.value > 0 or (option == "sigma_x" and node.value == 0))
        ):
            raise InputError(f"{option} is {node.value:g} in every row. Make it a finite number above zero.")
        return node

    kind: Literal["sigma", "weights"] = "sigma" if "sigma" in trust else "weights"
    if "sigma_x" in trust and len(roles.x) != 1:
        raise InputError("sigma_x cannot be combined with several x columns. Fit one x, or leave sigma_x out.")
    return Weighting(kind, expression(kind), len(roles.x), expression("sigma_x") if "sigma_x" in trust else None)


def _check_unit(option: str, column: Column, measured: Column) -> None:
    if scaled_alike(column.unit, measured.unit):
        name = quote(column.bare)
        example = f"{name}/100*{quote(measured.bare)}" if column.unit == "%" else f"{name}/1000"
        raise InputError(
            f"{option} is {column.name!r}, but it must be in the unit of {measured.name!r}. "
            f"Give an expression that converts it, such as {example}."
        )


def _as_numbers(layout: Layout, categories: bool, carried: int) -> Layout:
    """Text is read as categories only by `linear`. Elsewhere its first cell that is no number is an error."""
    if all(column.kind != "text" for column in layout.columns):
        return layout
    x, (y, *extra) = layout.x, (_numeric(c) for c in (layout.y, *layout.extra))
    keep = len(extra) - carried
    return layout._replace(
        x=x if categories else tuple(map(_numeric, x)), y=y, extra=(*extra[:keep], *layout.extra[keep:])
    )


def _numeric(column: Column) -> Column:
    return column._replace(kind="number") if column.kind == "text" else column


def _check_exclude(exclude: Sequence[int], table: Table, piece: Piece | None) -> None:
    if table.places:
        raise InputError(
            "exclude cannot be used on several files or partitions, whose rows are numbered apart. Use x_range."
        )
    if piece is not None and len(piece.rows):
        rows = piece.rows if isinstance(piece.rows, range) else set(row_numbers(piece.rows).tolist())
        if absent := [row for row in exclude if row not in rows]:
            raise InputError(
                f"exclude names {listed(absent)}, but the rows of data are numbered from {piece.rows[0]} to "
                f"{piece.rows[-1]}. Use the numbers that the notes give."
            )
