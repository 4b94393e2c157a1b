"""From clean rows to the rows of a fit: the response that a left side makes, and the first weights."""

from dataclasses import dataclass

import numpy as np

from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.noise.base import Noise


@dataclass
class Preparation:
    left: Node | None
    left_text: str
    noise: Noise

    def __call__(self, block: Block, strict: bool) -> Block:
        measured = block.y
        if self.left is not None:
            block = block._replace(y=stack(Tape((), [self.left])(block.columns), (block.n,))[0])
            if strict and not (good := np.isfinite(block.y)).all():
                raise InputError(
                    f"{self.left_text} has no value in {block.row_name(int(good.argmin()))}. "
                    "Exclude the row, or fit the response as it is."
                )
        block = self.noise.prepared(block, measured, self.left, strict)
        return block.take(block.w > 0) if strict and block.w is not None and not block.w.all() else block
