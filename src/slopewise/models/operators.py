"""The functions that a formula may use. Each is one row, which all that evaluates or writes a formula reads.

Arithmetic (+ - * / ^) is the grammar itself, whose brackets depend on its neighbours, and so has no rows.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from slopewise.models.expression import ONE, TWO, Node, add, div, mul, neg, number, power, sub


class Operator(NamedTuple):
    evaluate: Callable[[Any], Any]
    derivative: Callable[[Node, Node], Node]
    """Given the argument u and the function's own value f."""
    latex: str
    """With %s for the argument, as in `cell`."""
    cell: str
    """In a spreadsheet's formula."""
    unit_power: float | None = None
    """The value has the argument's unit to this power. With None, both are pure numbers."""
    inverse: Callable[[Any], Any] | None = None
    """For the search, which undoes the function on the response to guess at its argument."""
    printed: str = ""
    """Another name, under which reports show it, where its own name is ambiguous."""


def _erf(u: Any) -> Any:
    from scipy.special import erf

    return erf(u)


def _erf_derivative(u: Node, f: Node) -> Node:
    return mul(number(2 / math.sqrt(math.pi)), Node("exp", neg(_square(u))))


def _log_derivative(base: float) -> Callable[[Node, Node], Node]:
    return lambda u, f: div(number(1 / math.log(base)), u)


def _square(u: Node) -> Node:
    return power(u, TWO)


def _rsqrt(u: Node) -> Node:
    return div(ONE, Node("sqrt", u))


def _of(command: str) -> str:
    return command + r"\left(%s\right)"


FUNCTIONS = {
    "exp": Operator(np.exp, lambda u, f: f, _of(r"\exp"), "EXP(%s)", inverse=np.log),
    "log": Operator(np.log, _log_derivative(math.e), _of(r"\ln"), "LN(%s)", inverse=np.exp, printed="ln"),
    "log10": Operator(np.log10, _log_derivative(10), _of(r"\log_{10}"), "LOG10(%s)", inverse=lambda v: 10**v),
    "log2": Operator(np.log2, _log_derivative(2), _of(r"\log_2"), "LOG(%s,2)", inverse=np.exp2),
    "sqrt": Operator(
        np.sqrt, lambda u, f: div(number(0.5), f), r"\sqrt{%s}", "SQRT(%s)", unit_power=0.5, inverse=np.square
    ),
    "abs": Operator(np.absolute, lambda u, f: div(u, f), r"\left|%s\right|", "ABS(%s)", unit_power=1),
    "erf": Operator(_erf, _erf_derivative, _of(r"\mathrm{erf}"), "ERF(%s)"),
    "sin": Operator(np.sin, lambda u, f: Node("cos", u), _of(r"\sin"), "SIN(%s)"),
    "cos": Operator(np.cos, lambda u, f: neg(Node("sin", u)), _of(r"\cos"), "COS(%s)"),
    "tan": Operator(np.tan, lambda u, f: add(ONE, _square(f)), _of(r"\tan"), "TAN(%s)"),
    "asin": Operator(np.arcsin, lambda u, f: _rsqrt(sub(ONE, _square(u))), _of(r"\arcsin"), "ASIN(%s)"),
    "acos": Operator(np.arccos, lambda u, f: neg(_rsqrt(sub(ONE, _square(u)))), _of(r"\arccos"), "ACOS(%s)"),
    "atan": Operator(np.arctan, lambda u, f: div(ONE, add(ONE, _square(u))), _of(r"\arctan"), "ATAN(%s)"),
    "sinh": Operator(np.sinh, lambda u, f: Node("cosh", u), _of(r"\sinh"), "SINH(%s)"),
    "cosh": Operator(np.cosh, lambda u, f: Node("sinh", u), _of(r"\cosh"), "COSH(%s)"),
    "tanh": Operator(np.tanh, lambda u, f: div(ONE, _square(Node("cosh", u))), _of(r"\tanh"), "TANH(%s)"),
    "asinh": Operator(np.arcsinh, lambda u, f: _rsqrt(add(_square(u), ONE)), _of(r"\mathrm{asinh}"), "ASINH(%s)"),
    "acosh": Operator(np.arccosh, lambda u, f: _rsqrt(sub(_square(u), ONE)), _of(r"\mathrm{acosh}"), "ACOSH(%s)"),
    "atanh": Operator(np.arctanh, lambda u, f: div(ONE, sub(ONE, _square(u))), _of(r"\mathrm{atanh}"), "ATANH(%s)"),
}
UNDO = {name: row.inverse for name, row in FUNCTIONS.items() if row.inverse}
ALIASES = {
    **{row.printed: name for name, row in FUNCTIONS.items() if row.printed},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan")},
    **{prefix + name: f"a{name}" for name in ("sinh", "cosh", "tanh") for prefix in ("arc", "ar")},
}
