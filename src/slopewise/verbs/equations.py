"""Bind a typed model of one equation or several.

Several responses make one model. Their rows are stacked, a last, hidden input holds each row's response, and the
model's expression selects on it. What the right sides have in common is evaluated once.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from slopewise.columns import Column, closest, find, listed, matches
from slopewise.data.stacking import AS_MEASURED
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.catalogue import lookup
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.models.parser import Formula, names_of, parse
from slopewise.models.printing import quote
from slopewise.models.statements import statements
from slopewise.verbs.binding import Bound, bind_formula
from slopewise.verbs.rates import are_differential, bind_rates
from slopewise.verbs.roles import Given, Roles

MAX_RESPONSES = 20


def bind_typed(text: str, given: Given, aside: Collection[str], insisted: Collection[str]) -> Bound:
    """The arguments are those of `bind_formula`."""
    parts = statements(text)
    if are_differential(parts, given.table.columns):
        time, equations = bind_rates(parts, given, aside)
        return bound_equations("; ".join(parts), [time], equations)
    if len(parts) == 1:
        return bind_formula(parts[0], given, aside, insisted)
    return _bind_several(parts, given, aside, insisted)


def bound_equations(name: str, inputs: Sequence[Column], equations: Sequence[tuple[Column, Node]]) -> Bound:
    """From each response and its right side, whose data are the `inputs`. One equation makes a plain model."""
    responses, rights = zip(*equations, strict=True)
    if len(equations) == 1:
        return Bound(Model(name, rights[0], tuple(e.leaves(rights[0], "param"))), Roles([*inputs], responses[0]), [])
    expr = e.select(e.data(len(inputs)), rights)
    roles = Roles([*inputs], responses[0], responses=responses)
    return Bound(Model(name, expr, tuple(e.leaves(expr, "param"))), roles, [])


def _bind_several(parts: Sequence[str], given: Given, aside: Collection[str], insisted: Collection[str]) -> Bound:
    """The right sides are bound as one formula, so that a name means the same in all."""
    if len(parts) > MAX_RESPONSES:
        raise InputError(f"The model has {len(parts)} equations; the limit is {MAX_RESPONSES}. Fit fewer responses.")
    formulas = [parse(part) for part in parts]
    responses = [_response(part, formula, given.table.columns) for part, formula in zip(parts, formulas, strict=True)]
    _check_responses(responses, formulas, given)
    name = "; ".join(parts)
    together = Formula(
        Node("quoted", value=responses[0].name), Node("select", *(formula.right for formula in formulas))
    )
    bound = bind_formula(name, given._replace(y=None), [*aside, *(c.name for c in responses)], insisted, together)
    _refuse_named_curves(bound.model.expr.args, insisted)
    bound = bound_equations(name, bound.roles.x, list(zip(responses, bound.model.expr.args, strict=True)))
    return _with_left_sides(bound, [formula.left for formula in formulas if formula.left])


def _refuse_named_curves(rights: Sequence[Node], insisted: Collection[str]) -> None:
    for name in (name for right in rights if not right.has_data for name in e.leaves(right, "param")):
        if lookup(name) and name not in insisted:
            raise InputError(
                f"{name!r} is a named model, which cannot be one of several equations. Write out its formula."
            )


def _with_left_sides(bound: Bound, sides: Sequence[Node]) -> Bound:
    if not any(side.args for side in sides):
        return bound
    index, y = e.data(len(bound.roles.x)), e.data(len(bound.roles.x) + 1)
    left = e.select(index, [e.rewrite(side, lambda n: n if n.op == "number" else y) for side in sides])
    return bound._replace(model=replace(bound.model, left=left), extra=[AS_MEASURED])


def _response(text: str, formula: Formula, columns: Sequence[Column]) -> Column:
    left = formula.left
    if left is None or left.op == "~":
        raise InputError(f"{text!r} names no response. Among several equations, write each as column = formula.")
    if len(names := names_of(left)) != 1:
        raise InputError(
            f"Among several equations, the left side of {text!r} must hold one column and no other name. Make a column "
            "of it, and fit that."
        )
    if not matches(columns, name := names[0]):
        close = closest(name, columns)
        hint = f"Did you mean {quote(close)}?" if close else f"The columns are {listed(c.name for c in columns)}."
        raise InputError(f"Each equation fits a column, and {name!r} is none. {hint}")
    return find(columns, name)


def _check_responses(responses: Sequence[Column], formulas: Sequence[Formula], given: Given) -> None:
    on_the_right = names_of(*(formula.right for formula in formulas))
    for column in responses:
        if responses.count(column) > 1:
            raise InputError(f"{column.name!r} has two equations. Give each response one.")
        if column in (given.x or ()) or any(matches([column], name, ignore_case=False) for name in on_the_right):
            raise InputError(
                f"{column.name!r} is a response, so it cannot be an input too. Write its formula in its place; or, if "
                "you meant a parameter, give that another name."
            )
    if given.y is not None and given.y not in responses:
        raise InputError(
            f"The equations fit {listed(c.name for c in responses)}, but y was chosen as {given.y.name!r}. Leave y out."
        )
