"""What is to be minimised: a model, its rows, their weighting, the loss and the constraints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.data.block import Block
from slopewise.data.dataset import Dataset
from slopewise.errors import InputError
from slopewise.models.curve import Shape, stack
from slopewise.models.expression import Node, leaves
from slopewise.models.model import Model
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


@dataclass(frozen=True)
class Problem:
    model: Model
    data: Dataset
    weighting: Weighting | None = None
    loss: str = "squares"
    start: Mapping[str, float] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def free(self) -> Model:
        """The model without its fixed parameters."""
        return self.model.holding(self.fixed)

    @property
    def absolute(self) -> bool:
        """Whether the scatter is stated rather than estimated."""
        return self.weighting is not None and self.weighting.kind == "sigma"

    @property
    def movable(self) -> bool:
        """Whether the model is an exponential that may be written about any origin: its amplitude is left open."""
        shifting = self.model.named.shifting if self.model.named else ()
        return bool(shifting) and not any(name in (*self.start, *self.fixed, *self.bounds) for name in shifting)

    @property
    def follows_fit(self) -> bool:
        """Whether the weights depend on the fitted values."""
        return self.weighting is not None and self.weighting.follows_fit

    @property
    def errors_in_x(self) -> bool:
        return self.weighting is not None and self.weighting.sigma_x is not None


class Rival(NamedTuple):
    values: dict[str, float]
    norm: float


class Solution(NamedTuple):
    """A minimum. A root L of a covariance is for unit scatter: the covariance is scatter² L L'."""

    shape: Shape
    theta: Array
    """The shape's working parameters, in which predictions keep their digits."""
    root: Array
    values: dict[str, float]
    """The free parameters, by name."""
    param_root: Array
    norm: float
    """The root of the weighted residual sum of squares."""
    data: Dataset
    """The rows, with the weights that the fit ended on."""
    null: Array | None = None
    """Columns: the directions in which the parameters can move without changing the fit."""
    undetermined: tuple[str, ...] = ()
    at_bound: Mapping[str, float] = {}
    """Parameters held on a bound, which are not among `values`."""
    rivals: tuple[Rival, ...] = ()
    totals: tuple[float, float] | None = None
    """The weighted norms of the response about its mean and about zero, if they came for free."""
    scatter: tuple[float, float] | None = None
    """The scatter for standard errors and its degrees of freedom, when they do not follow from `norm`."""
    huber_scale: float | None = None

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def residuals(self, block: Block) -> Array:
        return block.y - self.shape.values(block.x, self.theta, block.n)
