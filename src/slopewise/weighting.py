"""How far each row is trusted: its sigma or weight, and the response that a formula's left side makes of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.models.curve import stack
from slopewise.models.expression import Node, leaves
from slopewise.models.tape import Tape
from slopewise.table import Array


@dataclass(frozen=True)
class Weighting:
    """How far each row is trusted. The expressions' data are `Block.columns`."""

    kind: Literal["sigma", "weights"]
    expr: Node
    response: int
    """The response's index among the columns. Here it stands for the fitted value."""
    sigma_x: Node | None = None

    @cached_property
    def follows_fit(self) -> bool:
        return self.response in leaves(self.expr, "data")

    @cached_property
    def _tape(self) -> Tape:
        return Tape((), [self.expr])

    def stated(self, columns: Sequence[Any], n: int) -> Array:
        """Each row's sigma or weight."""
        return np.broadcast_to(self._tape(columns)[0], n)

    def factors(self, block: Block, response: Array, strict: bool = True) -> Array:
        """What each residual is multiplied by. Unless `strict`, rows that have none borrow the largest there is."""
        stated = self.stated([*block.x, response, *block.extra], block.n)
        with np.errstate(all="ignore"):
            w = 1 / stated if self.kind == "sigma" else np.sqrt(stated)
        if not block.n or (w.min() > 0 and w.max() < np.inf):
            return w
        good = np.isfinite(w) & ((w > 0) if self.kind == "sigma" or self.follows_fit else (w >= 0))
        if strict and not good.all():
            i = int(good.argmin())
            at = f", where the fitted value is {response[i]:.4g}" if self.follows_fit else ""
            noun, rule = ("sigma", "above zero") if self.kind == "sigma" else ("weight", "zero or more")
            raise InputError(
                f"The {noun} is {stated[i]:.6g} in {block.row_name(i)}{at}. It must be finite and {rule}: "
                f"correct {self.kind}, or exclude the row."
            )
        return np.where(good, w, w[good].max() if good.any() else 1.0)

    def of_fitted(self, block: Block, fitted: Array, floor: float, strict: bool = True) -> Array:
        """`factors` at fitted values, which count as at least `floor` in size, and as positive where they must."""
        fitted = np.where(np.abs(fitted) < floor, floor, fitted)
        if fitted.min() < 0:
            fitted = np.where(self.stated([*block.x, fitted, *block.extra], block.n) > 0, fitted, np.abs(fitted))
        return self.factors(block, fitted, strict)


def least_size(measured: Array) -> float:
    """Far below the smallest reading that is not zero."""
    return 1e-4 * float(np.abs(measured[measured != 0]).min() if measured.any() else 1.0)


@dataclass
class Finish:
    """Gives clean rows their response and weights."""

    left: Node | None
    left_text: str
    weighting: Weighting | None

    def __call__(self, block: Block, strict: bool) -> Block:
        measured = block.y
        if self.left is not None:
            block = block._replace(y=stack(Tape((), [self.left])(block.columns), (block.n,))[0])
            if strict and not (good := np.isfinite(block.y)).all():
                raise InputError(
                    f"{self.left_text} has no value in {block.row_name(int(good.argmin()))}. "
                    "Exclude the row, or fit the response as it is."
                )
        weighting = self.weighting
        if weighting is None:
            return block
        # Weights that follow the fit begin from the measured values, where a count of 0 is no fault.
        block = block._replace(w=weighting.factors(block, measured, strict and not weighting.follows_fit))
        if weighting.sigma_x is not None:
            sigma_x = stack(Tape((), [weighting.sigma_x])([*block.x, measured, *block.extra]), (block.n,))[0]
            if strict and not (good := (sigma_x >= 0) & np.isfinite(sigma_x)).all():
                i = int(good.argmin())
                raise InputError(f"sigma_x is {sigma_x[i]:.6g} in {block.row_name(i)}. Make it zero or more.")
            block = block._replace(sigma_x=sigma_x)
        return block.take(block.w > 0) if strict and block.w is not None and not block.w.all() else block
