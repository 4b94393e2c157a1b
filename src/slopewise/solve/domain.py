"""Find the row that a model cannot take."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.data.stacking import response_of
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.printing import Notation
from slopewise.models.tape import Tape


def refuse_undefined(terms: Sequence[Node], data: Rows) -> NoReturn:
    """Say why the cross-products of these terms of the data are not finite."""
    check_rows(terms, data)
    raise InputError("The values span too many powers of ten for their squares to be added. Look for a stray value.")


def check_rows(expressions: Sequence[Node], data: Rows, limits: bool = False) -> None:
    """Raise for the first row where a part that no parameter can rescue has no finite value.

    With `limits`, infinity passes: a dose-response curve in log(x) has a value at x = 0.
    """
    if data.layout.responses:
        for index in range(len(data.layout.responses)):
            own = Rows.of(data.sample.take(response_of(data.sample) == index), data.layout._replace(responses=()))
            check_rows([e.branch(expr, index) for expr in expressions], own, limits)
        return
    parts = [part for expr in expressions for part in _fixed_parts(expr) if part.op not in ("data", "number")]
    if parts:
        data.reduce(partial(_check_block, parts, data.layout.short_names, limits))


def faulty_rows(expr: Node, block: Block, limits: bool) -> Array:
    """A mask of the rows that `check_rows` would refuse."""
    return ~np.logical_and.reduce(
        [np.ones(block.n, bool), *(_defined(part, block, limits) for part in _fixed_parts(expr))]
    )


def _defined(part: Node, block: Block, limits: bool) -> Array:
    # A fitted exponent is as good as never whole, so its base must not be negative.
    values = stack(Tape(tuple(part.params), [part])(block.x, [0.5] * len(part.params)), (block.n,))[0]
    return ~np.isnan(values) if limits else np.isfinite(values)


def _fixed_parts(node: Node) -> Iterator[Node]:
    if not node.params:
        yield node
        return
    if node.op == "pow" and node.args[1].params and not node.args[0].params:
        yield e.power(node.args[0], e.param(min(node.args[1].params)))
    for arg in node.args[:1] if node.op == "if" else node.args:  # a branch need have no value where it is not taken
        yield from _fixed_parts(arg)


def _check_block(parts: Sequence[Node], names: Sequence[str], limits: bool, block: Block) -> int:
    for part in parts:
        if not (good := _defined(part, block, limits)).all():
            i = int(good.argmin())
            where = ", ".join(f"{names[j]} is {block.x[j][i]:.6g}" for j in e.leaves(part, "data"))
            raise InputError(
                f"{Notation(names).write(part)} has no value in {block.row_name(i)}, where {where}. "
                "Exclude that row, keep a window with x_range, or choose another model."
            )
    return 0
