"""Differential equations as text: `dA/dt = -k*A` is a rate, and `A(0) = 1` an initial value."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.operators import RESERVED
from slopewise.models.parser import NAME, parse
from slopewise.models.printing import Notation, quote
from slopewise.models.rates.system import MAX_STATES

_NAME = rf"`(?:[^`]|``)+`|{NAME.pattern}"
RATE = re.compile(rf"\s*d({_NAME})\s*/\s*d({_NAME})\s*=(?!=)")
INITIAL = re.compile(rf"\s*({_NAME})\s*\(([^()=]*)\)\s*=(?!=)")
_PLAIN = re.compile(rf"\s*({_NAME})\s*=(?!=)")
HIGHER_ORDER = re.compile(r"\s*d\^?[2-9²³][^=]*/\s*d\w+\^?[2-9²³]\s*=")


class Typed(NamedTuple):
    """Right sides by the name on their left. Their names are not yet told apart."""

    time: str
    rates: dict[str, Node]
    start: float
    initial: dict[str, Node]
    others: dict[str, Node]
    """Each says how a column is measured, or gives a name to part of another equation."""


def unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def read(statements: Sequence[str]) -> Typed:
    """At least one of them is a rate, of some order."""
    count = sum(bool(RATE.match(text)) for text in statements)
    if count > MAX_STATES:
        raise InputError(f"The model has {count} states; the limit is {MAX_STATES}. Leave out or merge some steps.")
    rates: dict[str, Node] = {}
    initial: dict[str, Node] = {}
    others: dict[str, Node] = {}
    times, starts = [], []
    for text in statements:
        if left := RATE.match(text):
            kind = rates
            times.append(unquoted(left[2]))
        elif left := INITIAL.match(text):
            kind = initial
            starts.append(_start(left))
        elif left := _PLAIN.match(text):
            kind = others
        else:
            raise InputError(_unknown(text))
        if unquoted(left[1]) in kind:
            raise InputError(f"{left[0].strip(' =')} is given twice. Keep one.")
        kind[unquoted(left[1])] = _right_side(text, left.end())
    if len(set(times)) > 1:
        raise InputError(f"The rates are along both {' and '.join(sorted(set(times))[:2])}. Use one variable in all.")
    if len(set(starts)) > 1:
        raise InputError(
            f"The initial values are at different times, {min(starts):g} and {max(starts):g}. Give them all at one."
        )
    typed = Typed(times[0], rates, starts[0] if starts else 0.0, initial, others)
    _check_names(typed)
    return typed


def _unknown(text: str) -> str:
    if HIGHER_ORDER.match(text):
        return f"{text!r} is not of the first order. Give the slope a state of its own: dx/dt = v; dv/dt = -k*x."
    return f"{text!r} is no rate, such as dA/dt = -k*A; no initial value, such as A(0) = 1; and no name = formula."


def _right_side(text: str, begins: int) -> Node:
    try:
        formula = parse(text[begins:].strip())
    except InputError as error:
        raise InputError(f"After {text[:begins].strip()} {error}") from None
    if formula.left is not None:
        raise InputError(f"{text!r} has two = signs. Put a ; or a new line between equations.")
    return formula.right


def _start(left: re.Match[str]) -> float:
    try:
        start = float(left[2].replace("−", "-"))
    except ValueError:
        start = math.nan
    if not math.isfinite(start):
        raise InputError(f"The time in {left[0].strip(' =')} must be a number, as in {left[1]}(0).")
    return start


def _check_names(typed: Typed) -> None:
    for name in typed.initial.keys() - typed.rates.keys():
        raise InputError(f"{name} has an initial value but no rate. Add d{quote(name)}/d{typed.time} = ...")
    for name in (*typed.rates, *typed.others):
        if name == typed.time or name in (*RESERVED, "pi", "π"):
            raise InputError(f"{name} has a meaning already, so it cannot have an equation. Choose another name.")


def written(state: Node, notation: Notation) -> Iterator[str]:
    """The rates and then the initial values of the system that this node is a state of."""
    system, args = state.value.system, state.args
    time = quote(system.time)
    for name, rate in zip(system.states, state.value.rates([e.param(time), *args[1:]]), strict=True):
        yield f"d{quote(name)}/d{time} = {notation.write(rate)}"
    for name, value in zip(system.states, state.value.initial(args), strict=True):
        yield f"{quote(name)}({notation.number(system.start)}) = {notation.write(value)}"
