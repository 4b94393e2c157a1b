"""A Python function that can only be called: what is known of it, its values, and its numerical derivatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.models.calls import CallError, Memory, call
from slopewise.models.expression import Node
from slopewise.models.frame import Frame, Frames
from slopewise.models.signature import Function

_ANCHOR_BITS = 14  # a slow function's derivatives are taken at parameters rounded to this many bits, and so reused
_ANCHOR_SHIFT = 3e-4  # of its range: unless the rounding moves the curve more than this
_ACCEPTED = (100, 10)  # a step will do if its effect is within these factors below and above the wanted one
_RETREAT = 1e-3  # of a step that leaves the function's domain
_BLURRED = 1e-14  # of the function's size: curvature below this is rounding


class Traits(NamedTuple):
    """What trial calls have shown of a function."""

    row_wise: bool = True
    """Whether each row's value is the same without the others."""
    slow: bool = False
    edges: tuple[str, ...] = ()
    """The parameters that place a step. The function is not smooth in them."""
    work_limit: float = math.inf
    """Python calls, after which a call of a slow function is given up."""


class Precision(NamedTuple):
    """How far a function's values can be trusted."""

    change: float
    """Of its size, for each difference step: near the cube root of its relative error."""
    tries: int
    """At finding such a step."""
    growth: float
    """The most that the step grows from one try to the next."""
    tolerance: float
    """Of its range: two values this close are the same."""


_ARITHMETIC = Precision(change=1e-5, tries=12, growth=1e4, tolerance=1e-7)
_ITERATED = Precision(change=5e-4, tries=4, growth=100.0, tolerance=3e-3)  # solve_ivp keeps three digits by default


@dataclass(frozen=True, eq=False)
class Opaque:
    """It is called on one set of parameters and one run of rows at a time. A call that fails gives NaN."""

    function: Function
    inputs: int
    traits: Traits | None = None
    """None until the function has been tried."""
    frame: Frame | Frames | None = None
    """The x that it must be given, unless it is row-wise."""
    along: tuple[int, ...] = ()
    """The arguments along which this is a derivative."""
    rough: bool = False
    """Whether one-sided differences will do, at half the calls."""
    memory: Memory = field(default_factory=Memory)

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def slow(self) -> bool:
        return self.traits is not None and self.traits.slow

    @property
    def precision(self) -> Precision:
        return _ITERATED if self.slow else _ARITHMETIC

    def partial(self, index: int) -> Opaque:
        return replace(self, along=(*self.along, index))

    def __call__(self, *args: Any) -> Any:
        k, shape = self.inputs, np.broadcast_shapes(*map(np.shape, args))
        if len(shape) < 2:
            return self._one(np.array(args[:k], dtype=float).reshape(k, -1), [np.ravel(a)[0] for a in args[k:]])
        x = np.stack([np.broadcast_to(column, shape) for column in args[:k]], axis=-2)
        thetas = np.stack([np.broadcast_to(arg, shape)[..., 0] for arg in args[k:]], axis=-1)
        values = np.empty(shape)
        for member in np.ndindex(shape[:-1]):
            values[member] = self._one(x[member], list(thetas[member]))
        return values

    def values(self, x: Array, theta: Sequence[Any]) -> Array:
        """x has one row for each input."""
        if self.frame is None:
            return self._call(theta, x)
        return self._frame(x).values(partial(self._call, theta), x, self.precision.tolerance)

    def _frame(self, x: Array) -> Frame:
        assert self.frame is not None
        return self.frame.of(x) if isinstance(self.frame, Frames) else self.frame

    def _call(self, theta: Sequence[Any], x: Array) -> Array:
        if self.traits is None or not self.traits.slow:
            try:
                return call(self.function, x, theta)
            except CallError:
                return np.full(x.shape[1], np.nan)
        return self.memory.call(self.function, x, theta, self.traits.work_limit)

    def _one(self, x: Array, theta: list[Any]) -> Array:
        if not self.along:
            return self.values(x, theta)
        self._refuse_edges()
        if self.slow and not np.isfinite(self.values(x, theta)).any():
            return np.full(x.shape[1], np.nan)
        return self._derivative(x, self._anchor(x, theta) if self.slow and not self.rough else theta, self.along)

    def _refuse_edges(self) -> None:
        names = [self.function.params[i - self.inputs] for i in self.along if i >= self.inputs]
        if self.traits and (edges := [name for name in names if name in self.traits.edges]):
            raise InputError(
                f"{edges[0]} places a step in the model function, so the cost has no slope along it, and descend and "
                f"shared cannot find it. Use fit or fit_each without shared, or give {edges[0]} a fixed value."
            )

    def _anchor(self, x: Array, theta: list[Any]) -> list[Any]:
        mantissa, exponent = np.frexp(theta)
        anchor = list(np.ldexp(np.rint(np.ldexp(mantissa, _ANCHOR_BITS)), exponent - _ANCHOR_BITS))
        here, there = self.values(x, theta), self.values(x, anchor)
        return anchor if np.abs(here - there).max() <= _ANCHOR_SHIFT * np.ptp(here) else theta

    def _derivative(self, x: Array, theta: list[Any], along: tuple[int, ...]) -> Array:
        if not along:
            return self.values(x, theta)
        if self.frame is None or along[-1] < self.inputs:
            return self._difference(x, theta, along)[0]
        # A few new x may show too little of the curve to size the step by.
        frame = self._frame(x)
        derivative, step = self._difference(frame.x[:, frame.used], theta, along)
        if np.array_equal(frame.x[:, frame.used], x):
            return derivative
        high, low = (self._moved(x, theta, along, by) for by in (step, -step))
        return (high - low) / (2 * step)

    def _moved(self, x: Array, theta: list[Any], along: tuple[int, ...], by: float) -> Array:
        """The derivative of one order less, with the last of `along` moved."""
        index = along[-1]
        if index < self.inputs:
            x = x.copy()
            x[index] += by
        else:
            theta = theta.copy()
            theta[index - self.inputs] += by
        return self._derivative(x, theta, along[:-1])

    def _difference(self, x: Array, theta: list[Any], along: tuple[int, ...]) -> tuple[Array, float]:
        """A difference quotient whose step is sized by its effect, since a parameter's own size may mean nothing."""
        wanted, tries, growth, _ = self.precision
        at = x[along[-1]] if along[-1] < self.inputs else theta[along[-1] - self.inputs]
        size = (np.ndim(at) and np.ptp(at)) or np.max(np.abs(at)) or 1.0  # an input's range, or a parameter's value
        step = wanted * float(size)
        least, most = wanted / _ACCEPTED[0], wanted * _ACCEPTED[1]
        for turn in range(tries):
            back = 0.0 if self.rough else step
            high, low = (self._moved(x, theta, along, by) for by in (step, -back))
            change = _relative_change(high, low)
            if math.isnan(change) and (rows := np.isfinite(self._moved(x, theta, along, 0.0))).any():
                change = _relative_change(high[rows], low[rows])  # the others have no value, whatever the step
            if least < change < most or turn == tries - 1:
                break
            if change <= least and len(along) == 1 and self._shows_curvature(x, theta, high, low):
                break
            if math.isnan(change):
                step *= _RETREAT
            else:
                step *= min(wanted / change, growth) if change else growth
        return (high - low) / ((at + step) - (at - back)), step

    def _shows_curvature(self, x: Array, theta: list[Any], high: Array, low: Array) -> bool:
        """Whether the step is already so long that curvature shows above rounding."""
        middle = self.values(x, theta)
        curvature = np.max(np.abs(high + low - 2 * middle))
        return bool(curvature > _BLURRED * np.max(np.abs(middle)) + self.precision.change * np.max(np.abs(high - low)))


def _relative_change(high: Array, low: Array) -> float:
    return float(np.abs(high - low).max() / ((np.abs(high) + np.abs(low)).max() or 1.0))


def opaque_in(expr: Node) -> Opaque | None:
    """The function, if the expression is nothing but a call of one."""
    return expr.value if expr.op == "call" else None
