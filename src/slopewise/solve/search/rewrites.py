"""Easier problems with nearly the same answer, for the search to start from."""

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.models.operators import UNDO

_NUDGE = 1e-7  # relative: the step of a difference quotient, whose few digits are enough for a weight


@np.errstate(all="ignore")
def peeled(expr: Node, block: Block) -> tuple[Node, Block] | None:
    """Undo a function around the whole model, so that what is linear inside it can be projected.

    The weights are carried through to first order. Rows that cannot be carried over are dropped.
    """
    terms = e.summands(expr)
    open_terms = [(sign, term) for sign, term in terms if term.params]
    parts = e.factors(open_terms[0][1])
    open_parts = [part for part in parts if part[1].params]
    if len(open_terms) > 1 or len(open_parts) > 1:
        return None
    exponent, node = open_parts[0]
    shift = sum(s * known_values(term, block) for s, term in terms if not term.params)
    scale = open_terms[0][0] * np.prod([known_values(part, block) ** k for k, part in parts if not part.params], axis=0)

    def undo(y: Array) -> Array:
        v = ((y - shift) / scale) ** exponent
        if node.op == "pow":
            known = known_values(node.args[1 if node.args[0].params else 0], block)
            return v ** (1 / known) if node.args[0].params else np.log(v) / np.log(known)
        return UNDO[node.op](v) if node.op in UNDO else v

    undone = node.op in (*UNDO, "pow")
    inside = [arg for arg in node.args if arg.params] if undone else [node]
    if len(inside) != 1 or not (undone or exponent < 0):
        return None
    y = undo(block.y)
    nudge = _NUDGE * (np.abs(block.y - shift) + 1e-300)
    w = block.weigh(np.abs(nudge / (undo(block.y + nudge) - y)))
    good = np.isfinite(y) & np.isfinite(w) & (w > 0)
    if good.sum() < max(len(expr.params), block.n / 2):
        return None
    return inside[0], block._replace(y=y, w=w).take(good)


def known_values(node: Node, block: Block) -> Array:
    """Of a part that has no parameters."""
    return curve_of(node, ()).values(block.x, np.zeros(0), block.n)
