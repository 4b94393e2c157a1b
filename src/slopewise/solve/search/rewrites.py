"""Easier problems with nearly the same answer, for the search to start from."""

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.operators import UNDO
from slopewise.models.tape import Tape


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
    (exponent, node), sign = open_parts[0], open_terms[0][0]
    shift = sum(s * _values(term, block) for s, term in terms if not term.params)
    scale = sign * np.prod([_values(part, block) ** k for k, part in parts if not part.params], axis=0)

    def undo(y: Array) -> Array:
        v = ((y - shift) / scale) ** exponent
        if node.op == "pow":
            known = _values(node.args[1 if node.args[0].params else 0], block)
            return v ** (1 / known) if node.args[0].params else np.log(v) / np.log(known)
        return UNDO[node.op](v) if node.op in UNDO else v

    inside = [arg for arg in node.args if arg.params] if node.op in (*UNDO, "pow") else [node] * (exponent < 0)
    if len(inside) != 1:
        return None
    y, nudge = undo(block.y), 1e-7 * (np.abs(block.y - shift) + 1e-300)
    w = block.weigh(np.abs(nudge / (undo(block.y + nudge) - y)))
    good = np.isfinite(y) & np.isfinite(w) & (w > 0)
    return (
        (inside[0], block._replace(y=y, w=w).take(good)) if good.sum() >= max(len(expr.params), block.n / 2) else None
    )


def _values(node: Node, block: Block) -> Array:
    return stack(Tape((), [node])(block.x), (block.n,))[0]
