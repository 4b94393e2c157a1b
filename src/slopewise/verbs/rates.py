"""Tie differential equations to the columns: which is the time, and which states are measured."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from slopewise.columns import Column, find, listed, matches
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.categories import indexed_in
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.models.operators import COMPARISONS
from slopewise.models.parser import MAX_DEPTH, names_of
from slopewise.models.printing import quote
from slopewise.models.rates.language import HIGHER_ORDER, RATE, Typed, read
from slopewise.models.rates.state import State
from slopewise.models.rates.system import System
from slopewise.models.statements import names_in
from slopewise.verbs.binding import refuse_if_function, refuse_powers_of
from slopewise.verbs.roles import Given, choose

MAX_PARAMETERS = 40
_TRIALS = 32
_MOST_NODES = 4000  # of one right side, with its named parts written out


def are_differential(statements: Sequence[str], columns: Sequence[Column]) -> bool:
    """Where `dA` and `dt` are both columns, `dA/dt` is their ratio."""
    lefts = [text.partition("=")[0] for text in statements if RATE.match(text) or HIGHER_ORDER.match(text)]
    return any(not matches(columns, name, ignore_case=False) for left in lefts for name in names_in(left))


def bind_rates(
    statements: Sequence[str], given: Given, aside: Collection[str]
) -> tuple[Column, list[tuple[Column, Node]]]:
    """The column of the time, and each response with its right side."""
    typed = read(statements)
    columns = [column for column in given.table.columns if column.name not in aside]
    typed = _with_parts_written_out(typed, columns)
    time, measured = _roles(typed, given, columns)
    _check_names(typed, time, columns)
    _check_case(typed, [time, *measured], columns)
    _check_motion(typed)
    known = {typed.time: e.data(0)} | dict(zip(typed.rates, _states(typed), strict=True))
    equations = [(column, _resolved(right, known)) for column, right in measured.items()]
    count = len(frozenset().union(*(right.params for _, right in equations)))
    if not 0 < count <= MAX_PARAMETERS:
        raise InputError(
            f"The equations have {count} parameters, and may have from 1 to {MAX_PARAMETERS}. Every name that is not "
            "a state or the time is a parameter, and so is each initial value that is not given."
        )
    return time, equations


def _resolved(node: Node, known: Mapping[str, Node]) -> Node:
    """Any other name is a parameter."""
    return e.rewrite(node, lambda n: known.get(n.value, e.param(n.value)) if n.op in ("name", "quoted") else n)


def _with_parts_written_out(typed: Typed, columns: Sequence[Column]) -> Typed:
    """`v = k*A` names a part if another equation uses v. If v is a column, or is not used, it is a measurement."""
    used = names_of(*typed.rates.values(), *typed.initial.values(), *typed.others.values())
    parts = {name: right for name, right in typed.others.items() if name in used and name not in typed.rates}

    def written_out(node: Node) -> Node:
        for _ in range(len(parts)):
            node = e.rewrite(node, lambda n: parts.get(n.value, n) if n.op in ("name", "quoted") else n)
            if node.depth > MAX_DEPTH or sum(1 for _ in e.walk(node)) > _MOST_NODES:
                break
        if left := [name for name in names_of(node) if name in parts]:
            raise InputError(f"{left[0]} is defined by way of itself, or too deeply. Write it out in the equations.")
        return node

    measurements = {
        name: right for name, right in typed.others.items() if name not in parts or _column(columns, name) is not None
    }
    rates, initial, others = (
        {name: written_out(right) for name, right in each.items()}
        for each in (typed.rates, typed.initial, measurements)
    )
    return typed._replace(rates=rates, initial=initial, others=others)


def _column(columns: Sequence[Column], name: str) -> Column | None:
    return find(columns, name) if matches(columns, name, ignore_case=False) else None


def _roles(typed: Typed, given: Given, columns: Sequence[Column]) -> tuple[Column, dict[Column, Node]]:
    if given.x and len(given.x) > 1:
        raise InputError(f"Differential equations take one x column, the time, and {len(given.x)} were given.")
    time = _column(columns, typed.time)
    if time and given.x and given.x != [time]:
        raise InputError(
            f"The equations' {typed.time} is the column {time.name!r}, but x was chosen as {given.x[0].name!r}. "
            f"Write d{quote(given.x[0].bare)} for d{typed.time}, or leave x out."
        )
    x = [time] if time else given.x
    rights = {name: Node("name", value=name) for name in typed.rates} | typed.others
    measured = {column: right for name, right in rights.items() if (column := _column(columns, name))}
    unplaced = [name for name in typed.others if not _column(columns, name)]
    if unplaced and (unplaced != ["y"] or measured):
        raise InputError(
            f"{unplaced[0]!r} is no column, and no other equation uses it. The columns are "
            f"{listed(c.name for c in columns)}."
        )
    if measured and given.y is not None and given.y not in measured:
        raise InputError(
            f"The equations fit {listed(c.name for c in measured)}, but y was chosen as {given.y.name!r}. Leave y out."
        )
    if not measured and len(rights) > 1 and "y" not in rights:
        raise InputError(
            f"No state names a column: the states are {listed(typed.rates)}, and the columns "
            f"{listed(c.name for c in columns)}. Call a measured state by its column's name, or add an equation such "
            f"as y = {quote(list(typed.rates)[-1])}."
        )
    aside = [c.name for c in given.table.columns if c not in columns or c in measured]
    roles = choose(given._replace(x=x, y=next(iter(measured), given.y)), aside)
    if roles.x[0] in measured:
        raise InputError(f"{roles.x[0].name!r} is both the time and a state. Give the state another name.")
    return roles.x[0], measured or {roles.y: rights.get("y") or next(iter(rights.values()))}


def _check_names(typed: Typed, time: Column, columns: Sequence[Column]) -> None:
    rights = [*typed.rates.values(), *typed.initial.values(), *typed.others.values()]
    if any(indexed_in(right) for right in rights):
        raise InputError(
            "A parameter for each category cannot be combined with differential equations. Use fit_each with shared."
        )
    for name in names_of(*rights):
        refuse_if_function(name)
        if name not in (typed.time, *typed.rates) and (column := _column(columns, name)):
            advice = "Put a number or a parameter with another name in its place, or give it a rate of its own."
            raise InputError(
                f"Differential equations read no column but the time, as {typed.time}, and {column.name!r} is one. "
                + (f"Write {typed.time} for it." if column == time else advice)
            )
    for name, right in typed.others.items():
        if typed.rates.keys().isdisjoint(names_of(right)):
            raise InputError(f"The equation of {name!r} uses no state. Fit that column apart, or use another name.")
    for name, value in typed.initial.items():
        if moving := [each for each in names_of(value) if each in (typed.time, *typed.rates)]:
            raise InputError(
                f"The initial value of {name} uses {moving[0]}, which changes. Use numbers and parameters, such as "
                f"{moving[0]}_0."
            )
    for name, rate in typed.rates.items():
        for switch in (node for node in e.walk(rate) if node.op in (*COMPARISONS, "sign")):
            if moving := [each for each in names_of(switch) if each != typed.time]:
                raise InputError(
                    f"The rate of {name} jumps at a place that depends on {moving[0]}, which cannot be fitted. Switch "
                    f"at a fixed time, as in if({typed.time} < 5, a, b), or use min, max or a smooth step such as tanh."
                )
    refuse_powers_of(Node("name", value="e"), *rights)


def _check_case(typed: Typed, used: Collection[Column], columns: Sequence[Column]) -> None:
    unused = [column for column in columns if column not in used]
    for name in typed.rates:
        if not _column(columns, name) and (twins := matches(unused, name)):
            raise InputError(
                f"The state {name!r} differs from the column {twins[0].name!r} only by case, so it would count as not "
                f"measured. Write {quote(twins[0].bare)}, or give the state another name."
            )


@np.errstate(all="ignore")
def _check_motion(typed: Typed) -> None:
    """Refuse a system that starts at rest whatever its parameters, as with T_0 for the room's temperature."""
    if typed.time in names_of(*typed.rates.values()):
        return
    first = {
        name: _resolved(typed.initial[name], {}) if name in typed.initial else e.param(f"{name}_0")
        for name in typed.rates
    }
    rates = [_resolved(rate, first) for rate in typed.rates.values()]
    params = tuple(sorted(frozenset().union(*(rate.params for rate in rates))))
    trials = np.sinh(np.random.default_rng(0).normal(0, 10, (_TRIALS, len(params))))
    if not any(curve_of(rate, params).values([], trials, 1).any() for rate in rates):
        state = next(iter(typed.rates))
        raise InputError(
            f"Every rate is 0 at the start, so nothing would ever change. {state}_0 stands for the initial value of "
            f"{state}: give any other constant another name, and check the initial values."
        )


def _states(typed: Typed) -> list[Node]:
    variables = [typed.time, *typed.rates]
    constants = [name for name in names_of(*typed.rates.values()) if name not in variables]
    places = {name: e.data(i) for i, name in enumerate([*variables, *constants])}
    rates = tuple(_resolved(rate, places) for rate in typed.rates.values())
    system = System(tuple(typed.rates), rates, len(constants), typed.start, typed.time)
    given = {f"{name}_0": _resolved(value, {}) for name, value in typed.initial.items()}
    initial = [given.get(f"{name}_0", e.param(f"{name}_0")) for name in typed.rates]
    args = [e.data(0), *map(e.param, constants), *initial]
    # Where A(0) is given, A_0 stands for it.
    args = [e.rewrite(arg, lambda n: given.get(n.value, n) if n.op == "param" else n) for arg in args]
    return State(system, 0).siblings(args)
