"""The tree that every model, typed or named, is made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

_NO_PARAMS: frozenset[str] = frozenset()


class Node:
    """An immutable operation on other nodes.

    Leaves are `number`, `param` (the value is its name) and `data` (the value is the column's index). `add` takes any
    count of arguments, `is` marks the rows of one category, and `call` holds a Python function as its value.
    """

    __slots__ = ("_hash", "args", "depth", "has_data", "op", "params", "value")

    def __init__(self, op: str, *args: Node, value: Any = None) -> None:
        self.op, self.args, self.value = op, args, value
        self.params: frozenset[str] = (
            frozenset([value]) if op == "param" else _NO_PARAMS.union(*(arg.params for arg in args))
        )
        self.has_data: bool = op == "data" or any(arg.has_data for arg in args)
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        self._hash = hash((op, args, value))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Node)
            and (self._hash, self.op, self.value) == (other._hash, other.op, other.value)
            and self.args == other.args
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Node, value=self.value), (self.op, *self.args)  # hashes of strings differ between processes

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})" if self.args else f"{self.op}:{self.value}"


def number(value: float) -> Node:
    return Node("number", value=float(value))


def param(name: str) -> Node:
    return Node("param", value=name)


def data(index: int) -> Node:
    return Node("data", value=index)


ZERO, ONE, TWO, PI = number(0), number(1), number(2), number(math.pi)


def add(*terms: Node) -> Node:
    kept = [term for term in terms if term != ZERO]
    if len(kept) > 1:
        return Node("add", *kept)
    return kept[0] if kept else ZERO


def neg(a: Node) -> Node:
    if a.op == "number":
        return number(0 - a.value)
    return a.args[0] if a.op == "neg" else Node("neg", a)


def sub(a: Node, b: Node) -> Node:
    return add(a, neg(b))


def mul(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return ZERO
    if a == ONE:
        return b
    return a if b == ONE else Node("mul", a, b)


def div(a: Node, b: Node) -> Node:
    return a if a == ZERO or b == ONE else Node("div", a, b)


def power(a: Node, b: Node) -> Node:
    if b == ZERO:
        return ONE
    return a if b == ONE else Node("pow", a, b)


def choice(condition: Node, then: Node, otherwise: Node) -> Node:
    return ZERO if then == otherwise == ZERO else Node("if", condition, then, otherwise)


def select(index: Node, branches: Sequence[Node]) -> Node:
    """In each row, the branch of that row's response."""
    return ZERO if all(each == ZERO for each in branches) else Node("select", index, *branches)


def branch(node: Node, response: int) -> Node:
    """The expression as it is on the rows of one response."""
    if node.op == "select":
        return branch(node.args[1 + response], response)
    return Node(node.op, *(branch(arg, response) for arg in node.args), value=node.value) if node.args else node


def walk(node: Node) -> Iterator[Node]:
    """Every node, parents first and left to right."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(node.args))


def leaves(node: Node, op: str) -> list[Any]:
    """The values of one kind of leaf, in order of first appearance."""
    return list(dict.fromkeys(leaf.value for leaf in walk(node) if leaf.op == op))


def rewrite(node: Node, leaf: Callable[[Node], Node]) -> Node:
    return Node(node.op, *(rewrite(arg, leaf) for arg in node.args), value=node.value) if node.args else leaf(node)


def substitute(node: Node, values: Mapping[str, float]) -> Node:
    """Put numbers in place of parameters."""
    if not values:
        return node
    return rewrite(node, lambda n: number(values[n.value]) if n.op == "param" and n.value in values else n)


def summands(node: Node, sign: int = 1) -> list[tuple[int, Node]]:
    """The signed terms of a sum."""
    if node.op == "add":
        return [term for arg in node.args for term in summands(arg, sign)]
    return summands(node.args[0], -sign) if node.op == "neg" else [(sign, node)]


def factors(node: Node, exponent: int = 1) -> list[tuple[int, Node]]:
    """The factors of a product, each with exponent 1, or -1 for a divisor."""
    if node.op in ("mul", "div"):
        return factors(node.args[0], exponent) + factors(node.args[1], exponent if node.op == "mul" else -exponent)
    return [(1, number(-1)), *factors(node.args[0], exponent)] if node.op == "neg" else [(exponent, node)]


def split_linear(node: Node, names: frozenset[str]) -> dict[str | None, Node] | None:
    """What multiplies each of `names`, with the rest under None; or None if the node is not linear in them."""
    if node.params.isdisjoint(names):
        return {None: node}
    if node.op == "param":
        return {node.value: ONE}
    if node.op == "if":
        return _split_branches(node, names)
    if node.op == "select":
        return _split_responses(node, names)
    parts = [split_linear(arg, names) for arg in node.args] if node.op in ("add", "neg", "mul", "div") else [None]
    linear = [part for part in parts if part is not None]
    if len(linear) < len(parts):
        return None
    if node.op == "add":
        terms: dict[str | None, list[Node]] = {}
        for part in linear:
            for name, term in part.items():
                terms.setdefault(name, []).append(term)
        return {name: add(*each) for name, each in terms.items()}
    if node.op == "neg":
        return {name: neg(term) for name, term in linear[0].items()}
    left, right = node.args
    if right.params.isdisjoint(names):
        return {name: (mul if node.op == "mul" else div)(term, right) for name, term in linear[0].items()}
    if node.op == "mul" and left.params.isdisjoint(names):
        return {name: mul(left, term) for name, term in linear[1].items()}
    return None


def _split_responses(node: Node, names: frozenset[str]) -> dict[str | None, Node] | None:
    index, *branches = node.args
    parts = [part for each in branches if (part := split_linear(each, names)) is not None]
    if len(parts) < len(branches):
        return None
    return {name: select(index, [each.get(name, ZERO) for each in parts]) for part in parts for name in part}


def _split_branches(node: Node, names: frozenset[str]) -> dict[str | None, Node] | None:
    condition = node.args[0]
    then, otherwise = (split_linear(arg, names) for arg in node.args[1:])
    if then is None or otherwise is None or not condition.params.isdisjoint(names):
        return None
    return {name: choice(condition, then.get(name, ZERO), otherwise.get(name, ZERO)) for name in then | otherwise}
