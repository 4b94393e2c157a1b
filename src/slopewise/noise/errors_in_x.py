"""Stated errors in x as well as in y: orthogonal-distance regression, which for a line is York's solution.

Each point is first projected onto the curve, in units of its own two sigmas. About that projection its distance is an
ordinary weighted residual, so the solvers need nothing more than an `Adjustment`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.algebra.factor import settle
from slopewise.columns import Array, Columns
from slopewise.data.block import Adjustment, Block
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.curve import Curve, curve_of, spread, stack
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.noise.reading import Predicted
from slopewise.noise.residuals import plain_rows
from slopewise.noise.sigma import StatedSigma
from slopewise.noise.weights import SQUARABLE

_PROJECTION_STEPS = 30
_PROJECTION_TOLERANCE = 1e-11  # in units of sigma_x


def _projected(curve: Curve, block: Block, theta: Sequence[Any], shape: tuple[int, ...]) -> tuple[list, Array, Array]:
    """Each point's projection on the curve, and a response and weight that make the residual there its whole distance.

    Distances are in units of each row's sigmas. The projection is found by Newton's method, with a step that is halved
    wherever it leads further from the curve.
    """
    assert block.w is not None
    assert block.noise_column is not None
    x, y, w, sigma_x = block.x[0], block.y, block.w, block.noise_column

    def at(shift: Array) -> Array:
        value, slope, curvature = stack(curve.along_x([x + sigma_x * shift, *block.x[1:]], theta), shape)
        residual = (y - value) * w
        return np.array(
            [shift**2 + residual**2, residual, settle(slope * sigma_x * w), settle(curvature * sigma_x**2 * w)]
        )

    shift, share = np.zeros(shape), np.ones(shape)
    here = at(shift)
    for _ in range(_PROJECTION_STEPS):
        distance, residual, slope, curvature = here
        step = share * (residual * slope - shift) / np.maximum(1 + slope**2 - residual * curvature, (1 + slope**2) / 4)
        if not (np.abs(step) > _PROJECTION_TOLERANCE * (1 + np.abs(shift))).any():
            break
        there = at(shift + step)
        nearer = there[0] <= distance * (1 + 1e-12)
        shift, here = np.where(nearer, shift + step, shift), np.where(nearer, there, here)
        share = np.where(nearer, 1.0, share / 4)
    slope = here[2]
    return [x + sigma_x * shift, *block.x[1:]], y + slope * shift / w, w / np.sqrt(1 + slope**2)


@dataclass(frozen=True)
class ErrorsInX(StatedSigma):
    sigma_x: Node = e.ZERO

    name = "errors in x"
    asked_by = ("sigma_x", None)
    takes = needs = ("sigma",)
    moves_x = True
    easier = ()

    @property
    def adjust(self) -> Adjustment:
        return self

    def whitened(self, curve: Curve, block: Block, theta: Sequence[Any], shape: tuple[int, ...]) -> Array:
        return plain_rows(curve, *_projected(curve, block, theta, shape), theta, shape)

    @np.errstate(all="ignore")
    def effective(self, estimates: Estimates, block: Block) -> tuple[Columns, Array, Array | None]:
        curve = curve_of(estimates.shape.expr, estimates.shape.names)
        return _projected(curve, block, spread(estimates.theta), (block.n,))

    def prepared(self, block: Block, measured: Array, left: Node | None, strict: bool) -> Block:
        block = super().prepared(block, measured, left, strict)
        assert block.w is not None
        sigma_x = stack(Tape((), [self.sigma_x])([*block.x, measured, *block.extra]), (block.n,))[0]
        if strict and not (good := (sigma_x >= 0) & np.isfinite(sigma_x)).all():
            i = int(good.argmin())
            raise InputError(f"sigma_x is {sigma_x[i]:.6g} in {block.row_name(i)}. Make it zero or more.")
        if strict and (vast := sigma_x > SQUARABLE / np.maximum(block.w, 1)).any():
            raise InputError(
                f"sigma_x in {block.row_name(int(vast.argmax()))} is too large for its square to be held. "
                "Check it, or express it and x in other units."
            )
        return block._replace(noise_column=sigma_x)

    def _like_the_rows(self, weight: Any, at: Predicted, error_scale: float) -> Array:
        in_y = super()._like_the_rows(weight, at, error_scale)
        sigma_x = Tape((), [self.sigma_x])(at.columns_for([self.sigma_x], "sigma"))[0]
        return np.hypot(in_y, at.slope() * sigma_x)

    @property
    def assumptions(self) -> str:
        return ", and the stated sigma and sigma_x"
