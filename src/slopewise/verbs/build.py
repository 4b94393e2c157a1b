"""From a spec to a problem."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from slopewise.algebra import compiled
from slopewise.columns import Column, listed, matches, scaled_alike
from slopewise.data.block import row_numbers
from slopewise.data.layout import Layout, short_names
from slopewise.data.rows import Rows
from slopewise.data.stacking import AS_MEASURED, RESPONSE_INDEX
from slopewise.data.summary import Rules
from slopewise.data.tables import Piece, Table
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.catalogue import lookup, takes_many_x
from slopewise.models.expression import Node
from slopewise.models.model import Model, linear_model, named_model
from slopewise.models.printing import Notation, quote
from slopewise.models.signature import Function, function_of
from slopewise.models.sums import name_of
from slopewise.noise.base import Noise
from slopewise.noise.kinds import noise_of
from slopewise.noise.preparation import Preparation
from slopewise.problem import Problem
from slopewise.verbs import options, responses
from slopewise.verbs.binding import Bound, bind_expression
from slopewise.verbs.categories import as_categories, as_written, with_levels, without_unused_levels
from slopewise.verbs.covariance import covariance_as_columns
from slopewise.verbs.equations import bind_typed
from slopewise.verbs.functions import as_columns, tried
from slopewise.verbs.penalties import check_weights
from slopewise.verbs.roles import Given, Roles, choose, gather, mentioned_by, refuse_as_inputs, with_optional_x
from slopewise.verbs.spec import ModelLike, Spec

_MAY_BE_ZERO = (("sigma_x", 0), ("systematic", 0))


def build_problem(spec: Spec, carry: Sequence[Column] = (), keys: Sequence[str] = ()) -> Problem:
    """Open the data, give its columns their roles, and tie the model and the noise to them.

    Rows that lack a value in a `carry` column are skipped too. `keys` are the columns that name groups: with them, the
    rows are left unchecked, since a fault in one group must not stop the others.
    """
    per_row, model, many_x = responses.spread_by_response(spec), spec.model, takes_many_x(spec.model)
    stated, more = covariance_as_columns(spec.covariance)
    per_row |= stated
    arrays = {f"<{option}>": value for option, value in per_row.items() if not _is_text_or_number(value)}
    columns = as_columns(spec.x, spec.y, callable(model))
    named = options.names_given(spec.start, spec.fixed, spec.bounds)
    if callable(model):
        model = replace(function_of(model, named, options.count_of(spec.start)), by_columns=columns is not None)
    given = gather(spec._replace(x=columns) if columns else spec, arrays)
    uncertainties, in_doubt = mentioned_by(per_row, given.table.columns, 1 if _reads_no_x(model) else 2)
    bound = _bind(model, given, [*arrays, *keys, *uncertainties], named)
    if bound.roles.responses:
        responses.check_options(spec, keys)
        return _stacked_problem(spec, given.table, bound, per_row)
    if many_x and given.x is None:
        refuse_as_inputs(in_doubt, bound.roles)
    if "sigma" in per_row:
        bound.check_sigma()
    roles, extra = bound.roles, bound.extra
    expressions = _expressions(per_row, given.table.columns, roles, extra)
    noise = noise_of(spec.noise_kind, expressions, len(roles.x), **more)
    carry = [column for column in carry if column.name not in (c.name for c in (*roles.x, roles.y, *extra))]
    x = as_categories(roles.x if many_x else _as_numbers(roles.x), bound.model, expressions.values())
    y, *others = _as_numbers([roles.y, *extra])
    layout = Layout(x, y, (*others, *carry), passed_over=roles.passed_over)
    if "sigma_x" in per_row and not layout.first_x_is_the_number:
        raise InputError("sigma_x cannot be combined with several x columns. Fit one x, or leave sigma_x out.")
    noise = noise.tied_to(layout, bound.model)
    rows = open_rows(
        as_written(given.table, x, bound.model), layout, spec, _preparation(bound.model.left, noise, layout), keys
    )
    resolved, rows = linear_in(rows) if many_x else with_levels(bound.model, rows)
    constraints = options.constraints(resolved.params, spec.start, spec.fixed, spec.bounds)
    problem = Problem(resolved, rows, noise, *constraints, spec.errors, spec.penalty).within_domain()
    check_weights(problem.penalty, noise)
    return tried(problem, keys) if resolved.function else problem


def _stacked_problem(spec: Spec, table: Table, bound: Bound, per_row: Mapping[str, Any]) -> Problem:
    """Of several responses."""
    model, x, extra = bound.model, [*bound.roles.x, RESPONSE_INDEX], bound.extra
    each = [_expressions(per_row, table.columns, bound.roles._replace(x=x, y=y), extra) for y in bound.roles.responses]
    stated = {option: responses.selected(len(x) - 1, [own[option] for own in each]) for option in each[0]}
    measured, inputs = _as_numbers(bound.roles.responses), as_categories(_as_numbers(x), model, stated.values())
    others = _as_numbers([measured[0] if column == AS_MEASURED else column for column in extra])
    layout = Layout(inputs, measured[0], others, responses=measured)
    table = as_written(table, inputs, model)
    noise = noise_of(spec.noise_kind, stated, len(x)).tied_to(layout, model)

    def rules(left: Node | None, own: Layout, piece: Piece) -> Rules:
        found = _rules(table, spec, _preparation(left, noise, own), own._replace(x=own.x[:-1]), piece)
        return found._replace(names=[column.name for column in own.columns])

    noise, rows = responses.weighed(noise, responses.open_stacked(table, layout, model, stated.values(), rules))
    model, rows = with_levels(model, rows)
    constraints = options.constraints(model.params, spec.start, spec.fixed, spec.bounds)
    return Problem(model, rows, noise, *constraints, spec.errors)


def _preparation(left: Node | None, noise: Noise, layout: Layout) -> Preparation | None:
    if left is None and not noise.weighs_rows:
        return None
    return Preparation(left, Notation(layout.short_names).write(left) if left else "", noise)


def open_rows(
    table: Table, layout: Layout, spec: Spec, prepare: Preparation | None = None, keys: Sequence[str] = ()
) -> Rows:
    compiled.reconsider()
    piece = table.load(list(dict.fromkeys([*layout.names, *keys])))
    layout = layout.coded(table, piece)
    rules = _rules(table, spec, prepare, layout, piece)
    return (Rows.unchecked if keys else Rows.open)(table, layout, rules, piece)


def _rules(table: Table, spec: Spec, prepare: Preparation | None, layout: Layout, piece: Piece | None) -> Rules:
    if spec.exclude:
        _check_exclude(spec.exclude, table, piece)
    window = None if spec.x_range is None else options.window(spec.x_range, layout)
    return Rules([c.name for c in layout.columns], spec.exclude, window, prepare)


def linear_in(data: Rows) -> tuple[Model, Rows]:
    """The `linear` model of the rows' inputs. Labels that occur only in rows left out get no coefficient."""
    data = without_unused_levels(data)
    layout, codings = data.layout, data.layout.codings
    levels = tuple(codings[column.name].levels if column.kind == "text" else None for column in layout.x)
    return linear_model(tuple(short_names(layout.x)), levels), data


def _bind(model: ModelLike, given: Given, aside: Sequence[str], insisted: Sequence[str]) -> Bound:
    name, many_x = name_of(model) if isinstance(model, str) else None, takes_many_x(model)
    if isinstance(model, str) and name is None:
        return bind_typed(model, given, aside, insisted)
    if name is not None and given.x is None and _reads_no_x(name):
        return Bound(named_model(name), with_optional_x(given, aside), [])
    roles = choose(given, aside, many=many_x)
    if many_x:
        return Bound(Model("", e.ZERO, ()), roles, [])  # its terms wait for the levels of text columns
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


def _reads_no_x(model: ModelLike) -> bool:
    name = lookup(model) if isinstance(model, str) else None
    return name is not None and not takes_many_x(name) and not named_model(name).expr.has_data


def _is_text_or_number(value: Any) -> bool:
    return isinstance(value, str | numbers.Real) or getattr(value, "ndim", 1) == 0


def _expressions(
    per_row: Mapping[str, Any], columns: Sequence[Column], roles: Roles, extra: list[Column]
) -> dict[str, Node]:
    entries = responses.entries_for(roles.y, roles.responses or [roles.y], per_row)

    def expression(option: str) -> Node:
        value = per_row[entries[option]]
        if _is_text_or_number(value) and not isinstance(value, str):
            node = e.number(value)
        else:
            text = value if isinstance(value, str) else f"<{entries[option]}>"
            text = "`" + text.replace("`", "``") + "`" if matches(columns, text) else text
            node = bind_expression(text, option, columns, roles, extra)
        if node.op == "data" and option in ("sigma", "systematic", "sigma_x"):
            _check_unit(option, [*roles.x, roles.y, *extra][node.value], roles.x[0] if option == "sigma_x" else roles.y)
        if node.op == "number" and not 0 < node.value < math.inf and (option, node.value) not in _MAY_BE_ZERO:
            raise InputError(f"{option} is {node.value:g} in every row. Make it a finite number above zero.")
        return node

    return {option: expression(option) for option in entries}


def _check_unit(option: str, column: Column, measured: Column) -> None:
    if scaled_alike(column.unit, measured.unit):
        name = quote(column.bare)
        example = f"{name}/100*{quote(measured.bare)}" if column.unit == "%" else f"{name}/1000"
        raise InputError(
            f"{option} is {column.name!r}, but it must be in the unit of {measured.name!r}. "
            f"Give an expression that converts it, such as {example}."
        )


def _as_numbers(columns: Sequence[Column]) -> tuple[Column, ...]:
    """Text is read as categories only by `linear`. Elsewhere its first cell that is no number is an error."""
    return tuple(column._replace(kind="number") if column.kind == "text" else column for column in columns)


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
