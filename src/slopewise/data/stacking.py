"""The rows of several responses, end to end. A last, hidden input holds the index of each row's response."""

from collections.abc import Collection, Sequence

import numpy as np

from slopewise.columns import Array, Column
from slopewise.data.block import NAMED_ROWS, Block, join
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.data.store import Provenance
from slopewise.data.summary import Rules, as_float
from slopewise.errors import InputError

RESPONSE_INDEX = Column("<response>")
AS_MEASURED = Column("<measured>")
"""Holds the place of the extra column that a left side needs."""


def response_of(block: Block) -> Array:
    return block.x[-1].astype(np.intp)


def own_layout(layout: Layout, index: int, has_left: bool) -> Layout:
    """One response's. With a left side, the first extra column is the response as it was measured."""
    y = layout.responses[index]
    return layout._replace(y=y, extra=(y, *layout.extra[1:]) if has_left else layout.extra, responses=())


def stacked_rows(
    raws: Sequence[Block],
    needed: Sequence[Collection[int]],
    rules: Sequence[Rules],
    layout: Layout,
    provenance: Provenance,
) -> Rows:
    """`raws` are each response's rows as read. Only a blank in one of the columns that it `needed` loses a row."""
    blocks, summaries = [], []
    for index, response in enumerate(layout.responses):
        block, summary = rules[index].apply(_marked(as_float(raws[index]), index, needed[index]))
        if not block.n:
            raise InputError(
                f"{response.name!r} has no rows to fit: each is blank or left out. Leave out its equation, or check "
                "the columns and options."
            )
        blocks.append(block)
        summaries.append(summary)
    whole = summaries[0]
    for summary in summaries[1:]:
        whole = whole.merge(summary)
    skipped = tuple((each.skipped, tuple(map(int, each.skipped_rows[:NAMED_ROWS]))) for each in summaries)
    return Rows.of(join(blocks), layout, whole._replace(skipped_by_response=skipped), provenance)


def _marked(raw: Block, index: int, needed: Collection[int]) -> Block:
    """With the hidden input, and with stand-ins for the blanks that do not matter to this response."""
    columns = [*raw.x, np.full(raw.n, float(index)), raw.y, *raw.extra]
    y = len(raw.x) + 1
    columns = [column if i == y or i in needed else _filled(column) for i, column in enumerate(columns)]
    return raw._replace(x=columns[:y], y=columns[y], extra=columns[y + 1 :])


def _filled(column: Array) -> Array:
    known = np.isfinite(column)
    return np.where(known, column, column[known.argmax()] if known.any() else 0.0)
