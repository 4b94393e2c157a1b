"""Exact derivatives of expressions."""

from collections.abc import Callable

from slopewise.models.expression import ONE, ZERO, Node, add, choice, div, mul, neg, number, power, select, sub, walk
from slopewise.models.operators import OPERATORS, branches


def derivative(node: Node, leaf: Node) -> Node:
    """d node / d leaf, for a parameter or a data column."""
    if node == leaf:
        return ONE
    depends = leaf.value in node.params if leaf.op == "param" else leaf in walk(node)
    if node.op == "is" or not depends:
        return ZERO
    if node.op == "add" and leaf.op == "param":  # a sum over many levels has each parameter in one term
        return add(*(derivative(arg, leaf) for arg in node.args if leaf.value in arg.params))
    if picked := branches(node):  # not by the chain rule, under which an untaken branch with no value would spoil it
        condition, then, otherwise = picked
        return choice(condition, derivative(then, leaf), derivative(otherwise, leaf))
    inner = [derivative(arg, leaf) for arg in node.args]
    u, du = node.args[0], inner[0]
    match node.op:
        case "add":
            return add(*inner)
        case "select":
            return select(u, inner[1:])
        case "neg":
            return neg(du)
        case "mul":
            return add(mul(du, node.args[1]), mul(u, inner[1]))
        case "div":
            return div(sub(du, mul(node, inner[1])), node.args[1])
        case "pow":
            v, dv = node.args[1], inner[1]
            lowered = power(u, number(v.value - 1)) if v.op == "number" else div(node, u)
            return add(_chained(du, lambda d: mul(mul(v, d), lowered)), mul(mul(dv, Node("log", u)), node))
        case "state":
            return add(*map(mul, inner, node.value.partials(node.args)))
        case "call":
            partials = (Node("call", *node.args, value=node.value.partial(i)) for i in range(len(inner)))
            return add(*map(mul, inner, partials))
    rule = OPERATORS[node.op].derivative
    assert rule is not None
    outer = rule(*node.args, node)
    return _chained(du, lambda d: mul(d, outer)) if isinstance(outer, Node) else add(*map(mul, inner, outer))


def _chained(inner: Node, times_outer: Callable[[Node], Node]) -> Node:
    """Branch by branch, so that where sqrt(max(u, 0)) is flat its derivative is 0, and not 0 times infinity."""
    if inner.op != "if" or ZERO not in inner.args[1:]:
        return times_outer(inner)
    condition, then, otherwise = inner.args
    return choice(condition, times_outer(then), times_outer(otherwise))
