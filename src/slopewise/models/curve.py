"""An expression as a function of its parameters: values and derivatives, for one set of them or a batch."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from slopewise.algebra.factor import EPS, settle
from slopewise.columns import Array, Columns
from slopewise.models.calculus import derivative
from slopewise.models.expression import Node, data, param, walk
from slopewise.models.tape import Tape

_OF_INTEGRATION = 1e-9  # the integrator's errors add up over its steps


class Shape(Protocol):
    """What a result needs of a fitted model. `theta` holds its working parameters, in the order of `names`."""

    @property
    def expr(self) -> Node: ...

    @property
    def names(self) -> tuple[str, ...]: ...

    def values(self, x: Columns, theta: Array, n: int) -> Array:
        """The prediction for each of the n rows."""

    def gradient(self, x: Columns, theta: Array, n: int) -> Array:
        """d prediction / d theta: one row for each parameter."""


class Curve:
    def __init__(self, expr: Node, names: tuple[str, ...]) -> None:
        self.expr, self.names = expr, names

    def __reduce__(self) -> tuple[Any, ...]:
        return curve_of, (self.expr, self.names)

    @cached_property
    def partials(self) -> list[Node]:
        return [derivative(self.expr, param(name)) for name in self.names]

    @cached_property
    def operations(self) -> set[str]:
        return {node.op for node in walk(self.expr)}

    @cached_property
    def has_formula(self) -> bool:
        """False if it calls a Python function, whose derivatives are then numerical and whose rows stay together."""
        return "call" not in self.operations

    @property
    def is_integrated(self) -> bool:
        """Whether it solves differential equations, so that each value is dear and has fewer digits."""
        return "state" in self.operations

    @property
    def precision(self) -> float:
        """The relative error of its values."""
        return _OF_INTEGRATION if self.is_integrated else EPS

    @property
    def is_smooth(self) -> bool:
        """False if it has a corner, or might."""
        return self.has_formula and self.operations.isdisjoint(("abs", "min", "max", "if", "sign"))

    @cached_property
    def tape(self) -> Tape:
        """The value and then, as a second stage, each derivative."""
        return Tape(self.names, [self.expr], self.partials)

    @cached_property
    def along_x(self) -> Tape:
        """The value and its first two derivatives along the first data column."""
        slope = derivative(self.expr, data(0))
        return Tape(self.names, [self.expr, slope, derivative(slope, data(0))])

    def values(self, x: Columns, theta: Array, n: int) -> Array:
        """With theta B by p, the result is B by n."""
        return stack(self.tape(x, spread(theta)), (*theta.shape[:-1], n))[0]

    def gradient(self, x: Columns, theta: Array, n: int) -> Array:
        with np.errstate(all="ignore"):
            memory = self.tape.load(x, spread(theta))
            self.tape.run(memory)
            return settle(stack(self.tape.run(memory, 1), (*theta.shape[:-1], n)))


@lru_cache(maxsize=256)
def curve_of(expr: Node, names: tuple[str, ...]) -> Curve:
    return Curve(expr, names)


def spread(theta: Array) -> list[Any]:
    """Each parameter in the shape that broadcasts against rows of data."""
    return list(theta if theta.ndim == 1 else theta.T[:, :, None])


def stack(outputs: Sequence[Any], shape: tuple[int, ...]) -> Array:
    """A tape's outputs, constants among them, as one array."""
    rows = np.empty((len(outputs), *shape))
    for i, output in enumerate(outputs):
        rows[i] = output
    return rows
