"""A Python function `f(x, a, b, ...)` as a model."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.calculus import FUNCTIONS
from slopewise.models.expression import Node
from slopewise.models.parser import MAX_DEPTH

_TRACED: dict[str, Callable[..., Node]] = {
    "add": e.add,
    "subtract": e.sub,
    "multiply": e.mul,
    "divide": e.div,
    "power": e.power,
    "negative": e.neg,
    "positive": lambda u: u,
    "square": lambda u: e.power(u, e.TWO),
}
_UNARY = {function.evaluate.__name__.strip("_"): name for name, function in FUNCTIONS.items()}
_MAX_OPERATIONS = 2000
_CHANGE = 1e-5  # of the function's size, per difference step: near the cube root of the rounding error
_STEP_TRIES = 12


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        kinds = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        kinds = {}.values()
    names = tuple(p.name for p in kinds if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))[1:]
    if not names or any(p.kind is p.VAR_POSITIONAL for p in kinds):
        raise InputError("A model function must name x and then each parameter, as in f(x, a, b).")
    return names


def expression_of(function: Callable[..., Any], inputs: int) -> Node:
    """The function as an expression.

    One made of NumPy's arithmetic is traced, and gets the exact derivatives and the search of a typed formula. Any
    other is called as it is, and differentiated numerically.
    """
    args = [*map(e.data, range(inputs)), *map(e.param, parameters_of(function))]
    symbols = [_Symbol(arg, 1) for arg in args]
    try:
        result = function(symbols[0] if inputs == 1 else tuple(symbols[:inputs]), *symbols[inputs:])
    except Exception:  # the function needs real numbers; if it is simply broken, the real call will say so
        result = None
    if isinstance(result, _Symbol):
        return result.node
    return Node("call", *args, value=Opaque(function, inputs))


class _Symbol(NDArrayOperatorsMixin):
    """Stands in for an array, and records what is done to it. Anything it cannot record raises."""

    def __init__(self, node: Node, size: int) -> None:
        self.node, self.size_so_far = node, size

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> _Symbol:
        if method != "__call__" or options or not all(isinstance(i, _Symbol | numbers.Real) for i in inputs):
            self.__array__()
        args = [i.node if isinstance(i, _Symbol) else e.number(i) for i in inputs]
        name = ufunc.__name__
        node = _TRACED[name](*args) if name in _TRACED else Node(_UNARY[name], *args)
        size = 1 + sum(i.size_so_far for i in inputs if isinstance(i, _Symbol))
        return _Symbol(node, size) if node.depth <= MAX_DEPTH and size <= _MAX_OPERATIONS else self.__array__()

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("cannot be traced")

    __bool__ = __array_function__ = __array__


@dataclass(frozen=True, eq=False)
class Opaque:
    """A function that is only ever called: on one set of parameters and one run of rows at a time."""

    function: Callable[..., Any]
    inputs: int
    slopes: tuple[int, ...] = ()
    """The arguments along which this is a derivative."""

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "f").replace("<lambda>", "f")

    def partial(self, index: int) -> Opaque:
        return Opaque(self.function, self.inputs, (*self.slopes, index))

    def __call__(self, *args: Any) -> Any:
        shape = np.broadcast_shapes(*map(np.shape, args))
        if len(shape) < 2:
            return self._one([*args[: self.inputs], *(np.ravel(a)[0] for a in args[self.inputs :])], self.slopes)
        full = [np.broadcast_to(arg, shape) for arg in args]
        return np.array([self(*row) for row in zip(*full, strict=True)]).reshape(shape)

    def _one(self, args: list[Any], slopes: tuple[int, ...]) -> Any:
        if slopes:
            return self._difference(args, slopes[-1], slopes[:-1])
        x = np.array(args[0] if self.inputs == 1 else args[: self.inputs])  # a copy, which the function may change
        try:
            values = np.asarray(self.function(x, *args[self.inputs :]), dtype=float)
        except ArithmeticError:
            return np.full(x.shape[-1], np.nan)
        except (TypeError, ValueError) as error:
            if "domain" in str(error) or "expected a" in str(error):  # the math module's way of returning NaN
                return np.full(x.shape[-1], np.nan)
            raise InputError(
                f"The model function failed: {error}. "
                "It gets x as an array, so use np.exp and np.where, not math.exp and if."
            ) from error
        if values.shape not in ((), x.shape[-1:]):
            raise InputError(
                f"The model function gave shape {values.shape} for {x.shape[-1]} rows. Return one value a row."
            )
        return np.broadcast_to(values, x.shape[-1:])

    def _difference(self, args: list[Any], index: int, slopes: tuple[int, ...]) -> Any:
        """A central difference whose step is sized by its effect, since a parameter's own size may mean nothing."""
        step = _CHANGE * (float(np.ptp(args[index]) or np.max(np.abs(args[index]))) or 1.0)
        for _ in range(_STEP_TRIES):
            above, below = args[index] + step, args[index] - step
            high, low = (self._one([*args[:index], at, *args[index + 1 :]], slopes) for at in (above, below))
            change = np.max(np.abs(high - low)) / (np.max(np.abs(high) + np.abs(low)) or 1.0)
            if _CHANGE / 100 < change < _CHANGE * 10:
                break
            if change <= _CHANGE / 100 and not slopes and self._bends(args, high, low):
                break
            step *= min(_CHANGE / change, 1e4) if change > 0 else 1e4 if change == 0 else 1e-3
        return (high - low) / (above - below)

    def _bends(self, args: list[Any], high: Any, low: Any) -> bool:
        """Whether the step is already so long that curvature shows above rounding."""
        middle = self._one(args, ())
        bend = np.max(np.abs(high + low - 2 * middle))
        return bool(bend > 1e-14 * np.max(np.abs(middle)) + _CHANGE * np.max(np.abs(high - low)))
