"""The functions a formula may use, and exact derivatives."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from slopewise.models.expression import ONE, TWO, ZERO, Node, add, div, mul, neg, number, power, sub, walk


class Function(NamedTuple):
    evaluate: Callable[..., Any]
    slope: Callable[[Node, Node], Node]
    """The derivative, given the argument u and the function's own value f."""


def _erf(u: Any) -> Any:
    from scipy.special import erf

    return erf(u)


def _square(u: Node) -> Node:
    return power(u, TWO)


def _over_root(u: Node) -> Node:
    return div(ONE, Node("sqrt", u))


FUNCTIONS = {
    "exp": Function(np.exp, lambda u, f: f),
    "log": Function(np.log, lambda u, f: div(ONE, u)),
    "log10": Function(np.log10, lambda u, f: div(number(1 / math.log(10)), u)),
    "log2": Function(np.log2, lambda u, f: div(number(1 / math.log(2)), u)),
    "sqrt": Function(np.sqrt, lambda u, f: div(number(0.5), f)),
    "abs": Function(np.absolute, lambda u, f: div(u, f)),
    "erf": Function(_erf, lambda u, f: mul(number(2 / math.sqrt(math.pi)), Node("exp", neg(_square(u))))),
    "sin": Function(np.sin, lambda u, f: Node("cos", u)),
    "cos": Function(np.cos, lambda u, f: neg(Node("sin", u))),
    "tan": Function(np.tan, lambda u, f: add(ONE, _square(f))),
    "asin": Function(np.arcsin, lambda u, f: _over_root(sub(ONE, _square(u)))),
    "acos": Function(np.arccos, lambda u, f: neg(_over_root(sub(ONE, _square(u))))),
    "atan": Function(np.arctan, lambda u, f: div(ONE, add(ONE, _square(u)))),
    "sinh": Function(np.sinh, lambda u, f: Node("cosh", u)),
    "cosh": Function(np.cosh, lambda u, f: Node("sinh", u)),
    "tanh": Function(np.tanh, lambda u, f: div(ONE, _square(Node("cosh", u)))),
    "asinh": Function(np.arcsinh, lambda u, f: _over_root(add(_square(u), ONE))),
    "acosh": Function(np.arccosh, lambda u, f: _over_root(sub(_square(u), ONE))),
    "atanh": Function(np.arctanh, lambda u, f: div(ONE, sub(ONE, _square(u)))),
}
UNDO: dict[str, Callable[[Any], Any]] = {
    "exp": np.log,
    "log": np.exp,
    "log10": lambda v: 10**v,
    "log2": np.exp2,
    "sqrt": np.square,
}
ALIASES = {"ln": "log"} | {
    prefix + name[1:]: name
    for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")
    for prefix in (("arc", "ar") if name.endswith("h") else ("arc",))
}


def derivative(node: Node, leaf: Node) -> Node:
    """d node / d leaf, for a parameter or a data column."""
    if node == leaf:
        return ONE
    if node.op == "is" or not (leaf.value in node.params if leaf.op == "param" else leaf in walk(node)):
        return ZERO
    slopes = [derivative(arg, leaf) for arg in node.args]
    u, du = node.args[0], slopes[0]
    match node.op:
        case "add":
            return add(*slopes)
        case "neg":
            return neg(du)
        case "mul":
            return add(mul(du, node.args[1]), mul(u, slopes[1]))
        case "div":
            return div(sub(du, mul(node, slopes[1])), node.args[1])
        case "pow":
            v = node.args[1]
            lowered = power(u, number(v.value - 1)) if v.op == "number" else div(node, u)
            return add(mul(mul(v, du), lowered), mul(mul(slopes[1], Node("log", u)), node))
        case "call":
            partials = (Node("call", *node.args, value=node.value.partial(i)) for i in range(len(slopes)))
            return add(*map(mul, slopes, partials))
    return mul(du, FUNCTIONS[node.op].slope(u, node))
