"""Tell a formula's columns from its parameters, and refuse names that collide."""

import difflib
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from slopewise.columns import Column, closest, find, listed, matches, matrix_names
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.catalogue import CATALOGUE, REGRESSION, lookup
from slopewise.models.categories import indexed_in
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.models.operators import RESERVED
from slopewise.models.parser import NAME, Formula, names_of, parse
from slopewise.models.printing import quote
from slopewise.models.spelling import intended
from slopewise.models.sums import MAX_PARAMETERS
from slopewise.verbs.categories import categories_named
from slopewise.verbs.roles import Given, Roles, choose


class Bound(NamedTuple):
    model: Model
    roles: Roles
    extra: list[Column]
    """Further columns of the left side."""
    responses: Sequence[Column] = ()
    """The columns of the left side that could each be the response, if nothing says which is."""

    def check_sigma(self) -> None:
        """sigma is that of the response, so there must be just one."""
        if len(self.responses) > 1:
            raise InputError(
                "sigma is the uncertainty of one column, and the left side has "
                f"{listed(c.name for c in self.responses)}. Choose that column as y, or give weights, which apply to "
                "the left side as a whole."
            )


def bind_formula(
    text: str, given: Given, aside: Collection[str], insisted: Collection[str] = (), parsed: Formula | None = None
) -> Bound:
    """`aside` names columns with other roles. The `insisted` names are parameters, however like a column they look."""
    formula = parsed or parse(text)
    columns = given.table.columns
    if formula.right.op == "~":
        from slopewise.models.wilkinson import refuse

        refuse(text, columns)
    if formula.left is None and formula.right.op == "name":
        known = [name for name in CATALOGUE if not name.startswith("poly")]
        close = difflib.get_close_matches(formula.right.value.lower(), [*CATALOGUE, REGRESSION], n=1)
        raise InputError(
            f"There is no model {text.strip()!r}.{f' Did you mean {close[0]!r}?' if close else ''} "
            f"Name one of linear, poly2 to poly20, {', '.join(known)}; or type a formula such as a*exp(-x/tau)."
        )
    found = _columns_named(formula, columns)
    categories = categories_named(formula, found, columns)
    roles = _roles(formula, found, given, aside)
    found = {"y": roles.y} | ({"x": roles.x[0]} if roles.x else {}) | found
    used = [name for name in names_of(formula.right) if name in found] + ["x"] * ("x" in names_of(formula.left))
    inputs = sorted(dict.fromkeys(found[name] for name in used), key=categories.__contains__)
    if given.x and set(given.x) == set(inputs):
        inputs = given.x
    elif sorted(c.name for c in inputs) == matrix_names(len(inputs)):
        inputs.sort(key=lambda column: column.name)
    if roles.y in inputs:
        name = next(name for name in used if found[name] == roles.y)
        raise InputError(
            f"{name!r} is the response, and on the right-hand side it would fit itself. "
            f"If you meant a parameter, give it another name, such as {_unused_name(name, formula, columns)}."
        )
    expr = _resolve(formula.right, found, inputs)
    params = tuple(e.leaves(expr, "param"))
    taken = {roles.y, *inputs, *(found[name] for name in names_of(formula.left))}
    unused = [column for column in columns if column not in taken and column.name not in aside]
    for name in params:
        if name not in insisted:
            _check_spelling(name, unused, any_x=not inputs)
    if not params:
        raise InputError(
            "The formula has 0 parameters, since every name in it is a column. Put a name in place of each number to "
            f"be fitted, or give each term a coefficient, such as {_unused_name('b', formula, columns)}*..."
        )
    _check_parameters(expr, params, columns, roles.y)
    left, extra, responses = None, [], []
    if formula.left is not None and formula.left.args:
        on_left = [found[name] for name in names_of(formula.left)]
        extra = list(dict.fromkeys([*(c for c in on_left if c not in inputs and c != roles.y), roles.y]))
        left = _resolve(formula.left, found, [*inputs, roles.y, *extra])
        if given.y is None and "y" not in names_of(formula.left):
            responses = [column for column in dict.fromkeys(on_left) if column not in inputs]
    return Bound(Model(text.strip(), expr, params, left), Roles(inputs, roles.y), extra, responses)


def bind_expression(text: str, option: str, columns: Sequence[Column], roles: Roles, extra: list[Column]) -> Node:
    """An expression of columns alone. Columns that have no place yet are appended to `extra`."""
    formula = parse(text)
    found = {"y": roles.y} | ({"x": roles.x[0]} if roles.x else {}) | _columns_named(formula, columns)
    if formula.left is not None:
        raise InputError(f"{option} is {text!r}. Give a column, a number or an expression of columns, with no =.")
    for name in names_of(formula.right):
        column = found[name] = found.get(name) or find(columns, name)
        if column not in (*roles.x, roles.y, *extra):
            extra.append(column)
    return _resolve(formula.right, found, [*roles.x, roles.y, *extra])


def _unused_name(stem: str, formula: Formula, columns: Sequence[Column]) -> str:
    """A name to offer for a parameter."""
    stem = stem if NAME.fullmatch(stem) else "b"
    names = (f"{stem}{i}" for i in itertools.count())
    return next(name for name in names if name not in names_of(*formula) and not matches(columns, name))


def _columns_named(formula: Formula, columns: Sequence[Column]) -> dict[str, Column]:
    quoted = {n.value for side in formula if side for n in e.walk(side) if n.op == "quoted"}
    return {
        name: find(columns, name)
        for name in names_of(*formula)
        if name in quoted or matches(columns, name, ignore_case=False)
    }


def _roles(formula: Formula, found: Mapping[str, Column], given: Given, aside: Collection[str]) -> Roles:
    """The response and, if the formula says `x`, the column that it stands for."""
    right, left = names_of(formula.right), names_of(formula.left)
    for role, chosen in (("x", given.x or []), ("y", [given.y] if given.y else [])):
        if role in right + left and role in found and chosen and found[role] not in chosen:
            raise InputError(
                f"The formula's {role} is the column {found[role].name!r}, but {role} was chosen as "
                f"{listed(c.name for c in chosen)}. Write that column's name in the formula."
            )
    for name in left:
        if name not in found and name not in ("x", "y"):
            close = closest(name, given.table.columns)
            choices = f"The columns are {listed(c.name for c in given.table.columns)}. Parameters go on the right."
            hint = f"Did you mean {quote(close)}?" if close else choices
            raise InputError(f"The left side may hold only columns, and {name!r} is none. {hint}")
    inputs = list(dict.fromkeys(found[name] for name in right if name in found))
    y = _response(left, found, inputs, given.y) if formula.left is not None else given.y
    if y is None:
        # Two columns, or one named y, settle the response whatever the right side says, so that a clash shows.
        usable = [c for c in given.table.columns if c.kind != "text" and c.name not in aside]
        labels = {found[node.args[1].value] for node in indexed_in(formula.right)} - set(usable)
        clash = len(usable) == 2 and len(set(inputs) - labels) + ("x" in right and "x" not in found) > 1
        y = found.get("y") or (choose(given._replace(y=None), aside).y if clash else None)
    alias = "x" in right + left and "x" not in found
    spare = [c for c in given.x or () if c not in inputs]
    if given.x and (len(spare or given.x) != 1 if alias else spare and inputs):
        raise InputError(
            f"x was chosen as {listed(c.name for c in given.x)}, which the formula does not match. "
            "Write each of those columns' names in the formula, or x for a single one."
        )
    if not alias and not inputs and y is None:
        return Roles([], choose(given, aside).y)
    x = (spare or given.x) if alias else []
    return choose(given._replace(x=x, y=y), [*aside, *(c.name for c in inputs)])


def _response(
    left: Sequence[str], found: Mapping[str, Column], inputs: Sequence[Column], y: Column | None
) -> Column | None:
    """The column that a left side fits, or None for a `y` that is still to be chosen."""
    if "y" in left:
        return found.get("y", y)
    named = [found[name] for name in left if name in found]
    if not named:
        raise InputError("The left side names no column. Put the response there, or leave the left side out.")
    if y is not None and y not in named:
        raise InputError(f"The formula fits {named[0].name!r}, but y was chosen as {y.name!r}. Leave one of them out.")
    return y or next((column for column in named if column not in inputs), named[0])


def _resolve(side: Node, found: Mapping[str, Column], order: Sequence[Column]) -> Node:
    def leaf(node: Node) -> Node:
        if node.op not in ("name", "quoted"):
            return node
        return e.data(order.index(found[node.value])) if node.value in found else e.param(node.value)

    return e.rewrite(side, leaf)


def _check_spelling(name: str, unused: Sequence[Column], any_x: bool) -> None:
    """Refuse a parameter that looks like a slip for an unused column or, with `any_x`, for the `x` that names one."""
    insist = f"If {name} is a parameter, give it a start value or another name."
    if twins := matches(unused, name):
        raise InputError(
            f"The parameter {name!r} differs from the column {twins[0].name!r} only by case. "
            f"Did you mean {quote(twins[0].bare)}? {insist}"
        )
    numeric = [column.bare for column in unused if column.kind != "text"]
    if any_x and numeric:
        numeric.append("x")
    for column in numeric:
        if meant := intended(name, column):
            raise InputError(
                f"{name!r} is no column, so it would be fitted as a parameter, and {column!r} would go unused. "
                f"Did you mean {' or '.join(meant)}? {insist}"
            )


def refuse_powers_of(letter_e: Node, *exprs: Node) -> None:
    """`letter_e` is the node that stands for e in these expressions."""
    if any(node.op == "pow" and node.args[0] == letter_e for expr in exprs for node in e.walk(expr)):
        raise InputError("In e^..., e would be a parameter to fit. Write exp(...) for the exponential.")


def refuse_if_function(name: str) -> None:
    if name in RESERVED:
        raise InputError(f"{name} is a function. Write {name}(...), or give the parameter another name.")


def _check_parameters(expr: Node, params: Sequence[str], columns: Sequence[Column], response: Column) -> None:
    refuse_powers_of(e.param("e"), expr)
    for name in params:
        refuse_if_function(name)
    others = [c for c in columns if c != response]
    if not expr.has_data and len(params) > 1:
        if any(map(lookup, params)) and (strays := [name for name in params if not lookup(name)]):
            raise InputError(
                f"{listed(strays)} is no model's name, so this is neither a sum of models nor a formula in x. "
                "Write a sum with names alone, such as 3*gauss + constant."
            )
        guesses = [f" Did you mean {quote(close)} for {name}?" for name in params if (close := closest(name, others))]
        raise InputError(
            f"The right-hand side uses no column: {listed(params)} would all be parameters.{''.join(guesses)} "
            f"Write x, or one of {listed(c.bare for c in others)}."
        )
    if len(params) > MAX_PARAMETERS:
        raise InputError(
            f"The formula has {len(params)} parameters; the limit is {MAX_PARAMETERS}. "
            "Every name that is not a column is a parameter."
        )
