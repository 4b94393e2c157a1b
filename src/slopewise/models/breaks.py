"""Where a formula changes branch, read from its tree.

Each `min`, `max`, `if` and `sign` switches where some expression, its margin, is zero. If the curve jumps there, the
cost has no slope along the margin's parameters, so every one of them is an edge: a parameter to be scanned. At a corner
it has one, and the parameter is an edge only if it places the corner alone, as k does in max(0, b*(x - k)).
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.operators import branches
from slopewise.models.tape import Tape

SWITCHES = frozenset(["min", "max", "if", "sign"])
_INVERSES = {"exp": "log", "log": "exp"}
_BASES = {"log10": 10, "log2": 2}
_DRAWS = 64  # random values of everything, at which the two branches are compared
_MEET = 1e-9  # of their distance elsewhere
_IN_ORDER = 0.15  # of the draws: a branch that holds further breaks meets the other only when those are in order


class Edge(NamedTuple):
    name: str
    jumps: bool
    positions: tuple[Node, ...]
    """The values at which a row changes sides, as expressions of the data and other edges. Empty if unknown."""


@lru_cache(maxsize=256)
def edges_in(expr: Node) -> tuple[Edge, ...]:
    margins: dict[Node, bool] = {}
    for node in dict.fromkeys(node for node in e.walk(expr) if node.op in SWITCHES):
        for margin in _margins(node):
            jumps = node.op in ("if", "sign") and not _is_continuous(expr, node, margin)
            if jumps or len(margin.params) == 1:
                margins[margin] = jumps or margins.get(margin, False)
    found = []
    for name in e.leaves(expr, "param") if margins else ():
        own = [margin for margin in margins if name in margin.params]
        positions = tuple(dict.fromkeys(root for margin in own for root in _solved(margin, e.ZERO, name)))
        jumps = any(margins[margin] for margin in own)
        if jumps or positions:
            found.append(Edge(name, jumps, positions))
    return tuple(found)


def _margins(switch: Node) -> Iterator[Node]:
    """The factors of its margin that a parameter moves across the rows."""
    picked = branches(switch)
    if picked and picked[0].op in ("==", "!="):  # it guards a singular value, and splits no range
        return
    for _, factor in e.factors(_cancelled(e.sub(*picked[0].args)) if picked else switch.args[0]):
        if factor.has_data and factor.params:
            yield factor


def _cancelled(total: Node) -> Node:
    counts: Counter[Node] = Counter()
    for sign, term in e.summands(total):
        counts[term] += sign
    return e.add(*(e.mul(e.number(count), term) for term, count in counts.items()))


def _solved(node: Node, value: Node, name: str) -> list[Node]:
    """What the parameter must be for `node` to equal `value`, as far as undoing one operation at a time shows."""
    parts = e.split_linear(node, frozenset([name]))
    if parts and name in parts:
        return [e.div(e.sub(value, parts.get(None, e.ZERO)), parts[name])]
    inside = [i for i, arg in enumerate(node.args) if name in arg.params]
    if len(inside) != 1:
        return []
    return [root for each in _undone(node, inside[0], value) for root in _solved(node.args[inside[0]], each, name)]


def _undone(node: Node, i: int, value: Node) -> list[Node]:
    """What argument i must be."""
    others = node.args[:i] + node.args[i + 1 :]
    match node.op:
        case "add":
            return [e.sub(value, e.add(*others))]
        case "neg":
            return [e.neg(value)]
        case "mul":
            return [e.div(value, others[0])]
        case "div":
            return [e.div(others[0], value) if i else e.mul(value, others[0])]
        case "abs":
            return [value, e.neg(value)]
        case "sqrt":
            return [e.power(value, e.TWO)]
        case "pow" if i:
            return [e.div(Node("log", value), Node("log", others[0]))]
        case "pow":
            root = e.power(value, e.div(e.ONE, others[0]))
            return [root, e.neg(root)] if others[0] == e.TWO else [root]
    if node.op in _BASES:
        return [e.power(e.number(_BASES[node.op]), value)]
    return [Node(_INVERSES[node.op], value)] if node.op in _INVERSES else []


def _is_continuous(expr: Node, switch: Node, margin: Node) -> bool:
    """Whether the branches meet, as in if(x < k, a*x, a*k), or the whole does not jump, as in sign(x - k)*(x - k)."""
    roots = ((name, root) for name in sorted(margin.params) for root in _solved(margin, e.ZERO, name))
    if (root := next(roots, None)) is None:
        return False
    sides = switch.args[1:] if switch.op == "if" else (e.ONE, e.number(-1))
    own, whole = (
        _meetings(e.sub(*(_with(part, switch, side) for side in sides)), expr, *root) for part in (switch, expr)
    )
    return bool(own.sum() > _IN_ORDER * len(own) or (len(whole) and whole.all()))


def _meetings(difference: Node, expr: Node, name: str, position: Node) -> Array:
    """For each random draw at which there is a difference: whether it vanishes with the edge at that position."""
    names, rng = e.leaves(expr, "param"), np.random.default_rng(0)
    x = rng.uniform(0.5, 1.5, (max(e.leaves(expr, "data")) + 1, _DRAWS))
    theta = list(rng.uniform(0.5, 1.5, (len(names), _DRAWS)))
    tape = Tape(names, [difference, position])
    apart, theta[names.index(name)] = stack(tape(x, theta), (_DRAWS,))
    there = stack(tape(x, theta), (_DRAWS,))[0]
    telling = (np.abs(apart) > 0) & np.isfinite(apart) & np.isfinite(there)
    return (np.abs(there) <= _MEET * np.abs(apart))[telling]


def _with(node: Node, old: Node, new: Node) -> Node:
    if node == old:
        return new
    return Node(node.op, *(_with(arg, old, new) for arg in node.args), value=node.value) if node.args else node
