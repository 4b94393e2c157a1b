"""Each row's sigma or weight, from an expression of its columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NoReturn

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.models.expression import Node, leaves
from slopewise.models.left_side import left_side_of
from slopewise.models.tape import Tape

SQUARABLE = 1e140  # sums of the squares of numbers further than this from 1 leave the range of float64
_COUNT_POWER = 1.1  # a variance that vanishes as a higher power of the fitted value is not that of counts
_NO_POWER = 0.1  # and one with a lower power does not vanish


@dataclass(frozen=True)
class RowWeights:
    """How far each row is trusted. The expressions' data are `Block.columns`."""

    kind: Literal["sigma", "weights"]
    expr: Node
    response: int
    """The response's index among the columns. Here it stands for the fitted value."""
    of_left_side: bool = False
    """Whether sigma is that of a formula's left side, as in some saved fits, and not that of the response."""

    @cached_property
    def mean_dependent(self) -> bool:
        return self.response in leaves(self.expr, "data")

    @cached_property
    def _tape(self) -> Tape:
        return Tape((), [self.expr])

    def stated(self, columns: Sequence[Any], n: int) -> Array:
        """Each row's sigma or weight."""
        return np.broadcast_to(self._tape(columns)[0], n)

    def factors(self, block: Block, response: Array, strict: bool = True, left: Node | None = None) -> Array:
        """What each residual is multiplied by. Unless `strict`, rows that have none borrow the largest there is."""
        w = self._unchecked(block, response, left)
        if not block.n or (w.min() > 0 and w.max() < np.inf):
            return w
        good = np.isfinite(w) & ((w > 0) if self.kind == "sigma" or self.mean_dependent else (w >= 0))
        if strict and not good.all():
            self._refuse(block, response, int(good.argmin()), left)
        return np.where(good, w, w[good].max() if good.any() else 1.0)

    def of_fitted(
        self, block: Block, fitted: Array, floor: float, strict: bool = True, left: Node | None = None
    ) -> Array:
        """`factors` at fitted values, which count as at least `floor` in size, and as positive where they must."""
        vanished = np.abs(fitted) < floor
        if strict and vanished.any():
            self._check_vanished(block.take(vanished), fitted[vanished], floor, left)
        fitted = np.where(vanished, floor, fitted)
        if fitted.min() < 0:
            fitted = np.where(self.stated([*block.x, fitted, *block.extra], block.n) > 0, fitted, np.abs(fitted))
        return self.factors(block, fitted, strict, left)

    @np.errstate(all="ignore")
    def _unchecked(self, block: Block, response: Array, left: Node | None) -> Array:
        """Weights apply to a left side g(y) as it is. sigma is that of y, so that of g(y) is |g'(y)| sigma."""
        stated = self.stated([*block.x, response, *block.extra], block.n)
        if self.kind == "weights":
            return np.sqrt(stated)
        if left is None or self.of_left_side:
            return 1 / stated
        slope = left_side_of(left, self.response).at(block.columns, response)[1]
        return 1 / (stated * np.abs(slope))

    def _refuse(self, block: Block, response: Array, i: int, left: Node | None) -> NoReturn:
        stated = self.stated([*block.x, response, *block.extra], block.n)[i]
        if self.kind == "sigma" and left is not None and 0 < stated < np.inf:
            slope = left_side_of(left, self.response).at(block.columns, response)[1, i]
            raise InputError(
                f"sigma cannot be carried through the left side in {block.row_name(i)}, where its derivative is "
                f"{slope:.4g}. Exclude the row, fit the response as it is, or give weights."
            )
        at = f", where the fitted value is {response[i]:.4g}" if self.mean_dependent else ""
        floor = " For blanks, try 1/(0.01 + x^2)." if self.kind == "weights" and stated == np.inf else ""
        noun, rule = ("sigma", "above zero") if self.kind == "sigma" else ("weight", "zero or more")
        raise InputError(
            f"The {noun} is {stated:.6g} in {block.row_name(i)}{at}. It must be finite and {rule}, and within the "
            f"range of floating point: correct {self.kind}, or exclude the row.{floor}"
        )

    @np.errstate(all="ignore")
    def _check_vanished(self, rows: Block, fitted: Array, floor: float, left: Node | None) -> None:
        """Refuse a reading that is not zero where the curve and its variance are: `floor` alone would set its weight.

        A stray count in a curve's far tail is merely unlikely, and its pull on the fit is bounded, so it passes.
        """
        at_floor, at_half = (self._unchecked(rows, np.full(rows.n, size), left) for size in (floor, floor / 2))
        variance_power = 2 * np.log2(at_half / at_floor)
        curve = fitted if left is None else left_side_of(left, self.response).at(rows.columns, fitted)[0]
        off_the_curve = np.abs(rows.y - curve) > 2 * floor
        impossible = off_the_curve & (variance_power > np.where(fitted == 0, _NO_POWER, _COUNT_POWER))
        if impossible.any():
            i = int(impossible.argmax())
            raise InputError(
                f"The curve is {fitted[i]:.3g} in {rows.row_name(i)}, so {self.kind} would allow no scatter there, yet "
                f"the reading is {rows.y[i]:.6g}. Exclude the row, add a constant to the model, or do not let "
                f"{self.kind} follow the fitted value."
            )

    def check_scale(self, block: Block) -> None:
        """Refuse factors whose squares float64 cannot hold. A few that are next to zero do no harm."""
        assert block.w is not None
        # Those that follow the fit are still the readings' own, of which a tiny one says nothing of the rest.
        w = float(np.median(block.w) if self.mean_dependent else block.w.max())
        weighted = w * float(np.abs(block.y).max())
        for size in w, weighted:
            if size and not 1 / SQUARABLE < size < SQUARABLE:
                too = "small" if (size > 1) == (self.kind == "sigma") else "large"
                remedy = (
                    "Check sigma, or express it and y in other units."
                    if self.kind == "sigma"
                    else "Only the ratios of weights matter, so scale them all towards 1."
                )
                raise InputError(
                    f"The value of {self.kind} in {block.row_name(int(block.w.argmax()))} is too {too} for the squares "
                    f"of weighted residuals to be held. {remedy}"
                )


def least_size(measured: Array) -> float:
    """Far below the smallest reading that is not zero."""
    return 1e-4 * float(np.abs(measured[measured != 0]).min() if measured.any() else 1.0)
