"""The functions that a formula may use. Each is one row, which all that evaluates or writes a formula reads.

Arithmetic (+ - * / ^) is the grammar itself, whose brackets depend on its neighbours, and so has no rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.models import special, voigt
from slopewise.models.expression import ONE, TWO, ZERO, Node, add, div, mul, neg, number, power, sub, walk


class Operator(NamedTuple):
    evaluate: Callable[..., Any]
    derivative: Callable[..., Node | tuple[Node, ...]] | None
    """Given the arguments and then the function's own value f: the partial derivative by each argument.

    None for a function that picks one of its arguments: see `branches`.
    """
    latex: str = ""
    """A template for `fill`, as is `cell`."""
    cell: str | None = None
    """In a spreadsheet's formula, if spreadsheets have the function."""
    unit_power: float | None = None
    """The arguments share a unit, and the value has it to this power. With None, all are pure numbers."""
    inverse: Callable[[Any], Any] | None = None
    """For the search, which undoes the function on the response to guess at its argument."""
    printed: str = ""
    """Another name, under which reports show it, where its own name is ambiguous."""
    arity: int = 1


def fill(template: str, arguments: Sequence[str]) -> str:
    """Put an argument at each %s. A template with any other count of them takes the whole list at each."""
    if template.count("%s") == len(arguments):
        return template % tuple(arguments)
    return template.replace("%s", ",".join(arguments))


def branches(node: Node) -> tuple[Node, Node, Node] | None:
    """If the node picks one of two values: the comparison, the value where it holds, and the value elsewhere."""
    if node.op == "if":
        return node.args[0], node.args[1], node.args[2]
    if node.op in ("min", "max"):
        return Node("<=" if node.op == "min" else ">", *node.args), node.args[0], node.args[1]
    return None


def without_cell_form(expr: Node) -> list[str]:
    """The functions in it that spreadsheets do not have."""
    return sorted({node.op for node in walk(expr) if node.op in OPERATORS and OPERATORS[node.op].cell is None})


def _comparison(holds: np.ufunc, latex: str, cell: str) -> Operator:
    return Operator(special.comparing(holds), lambda a, b, f: (ZERO, ZERO), f"%s {latex} %s", f"%s{cell}%s", 0, arity=2)


def _of_order(name: str, order: float, u: Node) -> Node:
    return Node(name, number(order), u)


def _bessel_derivative(n: float, u: Node) -> Node:
    return div(sub(_of_order("bessel", n - 1, u), _of_order("bessel", n + 1, u)), TWO)


def _spherical_derivative(n: float, u: Node) -> Node:
    lower = mul(number(n), _of_order("spherical", n - 1, u))
    higher = mul(number(n + 1), _of_order("spherical", n + 1, u))
    return div(sub(lower, higher), number(2 * n + 1))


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


_ELEMENTARY = {
    "exp": Operator(np.exp, lambda u, f: f, _of(r"\exp"), "EXP(%s)", inverse=np.log),
    "log": Operator(np.log, _log_derivative(math.e), _of(r"\ln"), "LN(%s)", inverse=np.exp, printed="ln"),
    "log10": Operator(np.log10, _log_derivative(10), _of(r"\log_{10}"), "LOG10(%s)", inverse=lambda v: 10**v),
    "log2": Operator(np.log2, _log_derivative(2), _of(r"\log_2"), "LOG(%s,2)", inverse=np.exp2),
    "sqrt": Operator(
        np.sqrt, lambda u, f: div(number(0.5), f), r"\sqrt{%s}", "SQRT(%s)", unit_power=0.5, inverse=np.square
    ),
    "abs": Operator(np.absolute, lambda u, f: div(u, f), r"\left|%s\right|", "ABS(%s)", unit_power=1),
    "erf": Operator(special.from_scipy("erf"), _erf_derivative, _of(r"\mathrm{erf}"), "ERF(%s)"),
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
FUNCTIONS = {
    **_ELEMENTARY,
    "min": Operator(np.minimum, None, _of(r"\min"), "MIN(%s)", unit_power=1, arity=2),
    "max": Operator(np.maximum, None, _of(r"\max"), "MAX(%s)", unit_power=1, arity=2),
    "if": Operator(special.choose, None, r"\mathrm{if}\left(%s,\ %s,\ %s\right)", "IF(%s)", unit_power=1, arity=3),
    "sign": Operator(np.sign, lambda u, f: ZERO, _of(r"\mathrm{sign}"), "SIGN(%s)", unit_power=0),
    "erfc": Operator(
        special.from_scipy("erfc"), lambda u, f: neg(_erf_derivative(u, f)), _of(r"\mathrm{erfc}"), "ERFC(%s)"
    ),
    "gamma": Operator(
        special.from_scipy("gamma"),
        lambda u, f: mul(f, _of_order("polygamma", 0, u)),
        _of(r"\Gamma"),
        "_xlfn.GAMMA(%s)",
    ),
    "sinc": Operator(
        special.sinc, lambda u, f: _spherical_derivative(0, u), _of(r"\mathrm{sinc}"), "IF(%s=0,1,SIN(%s)/(%s))"
    ),
    "j0": Operator(special.from_scipy("j0"), lambda u, f: neg(Node("j1", u)), _of("J_0"), "BESSELJ(%s,0)"),
    "j1": Operator(special.from_scipy("j1"), lambda u, f: _bessel_derivative(1, u), _of("J_1"), "BESSELJ(%s,1)"),
    "lambertw": Operator(special.lambert_w, lambda u, f: div(Node("exp", neg(f)), add(ONE, f)), _of("W")),
    "voigt": Operator(voigt.voigt, voigt.partials, _of(r"\mathrm{voigt}"), unit_power=0, arity=3),
}
COMPARISONS = {
    "<": _comparison(np.less, "<", "<"),
    "<=": _comparison(np.less_equal, r"\leq", "<="),
    ">": _comparison(np.greater, ">", ">"),
    ">=": _comparison(np.greater_equal, r"\geq", ">="),
    "==": _comparison(np.equal, "=", "="),
    "!=": _comparison(np.not_equal, r"\neq", "<>"),
}
"""Each can stand only as the first argument of `if`."""
_IN_DERIVATIVES = {
    "polygamma": Operator(
        special.from_scipy("polygamma"), lambda n, u, f: (ZERO, _of_order("polygamma", n.value + 1, u)), arity=2
    ),
    "bessel": Operator(special.from_scipy("jv"), lambda n, u, f: (ZERO, _bessel_derivative(n.value, u)), arity=2),
    "spherical": Operator(special.spherical_bessel, lambda n, u, f: (ZERO, _spherical_derivative(n.value, u)), arity=2),
}
"""Families whose first argument is a constant order. They cannot be typed."""
OPERATORS = FUNCTIONS | COMPARISONS | _IN_DERIVATIVES
UNDO = {name: row.inverse for name, row in FUNCTIONS.items() if row.inverse}
ALIASES = {
    **{row.printed: name for name, row in FUNCTIONS.items() if row.printed},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan")},
    **{prefix + name: f"a{name}" for name in ("sinh", "cosh", "tanh") for prefix in ("arc", "ar")},
}
RESERVED = frozenset([*_ELEMENTARY, *ALIASES])
"""No parameter may have these names. Any other function's, such as gamma, is a function only before a bracket."""
