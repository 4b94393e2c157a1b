"""A Python function `f(x, a, b, ...)` as a model."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.models.opaque import Opaque
from slopewise.models.operators import FUNCTIONS
from slopewise.models.parser import MAX_DEPTH
from slopewise.models.signature import Function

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
_NAMED = {function.evaluate.__name__.strip("_"): name for name, function in FUNCTIONS.items()}
_COMPARED = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
_MAX_OPERATIONS = 2000


def function_model(function: Function, inputs: int) -> Model:
    """One made of NumPy's arithmetic is traced, and gets the exact derivatives and the search of a typed formula.

    Any other is called as it is, and differentiated numerically.
    """
    expr = _traced(function, inputs) or call_of(Opaque(function, inputs))
    return Model(function.name, expr, function.params, function=function)


def call_of(opaque: Opaque) -> Node:
    return Node("call", *map(e.data, range(opaque.inputs)), *map(e.param, opaque.function.params), value=opaque)


def _traced(function: Function, inputs: int) -> Node | None:
    x = tuple(_Symbol(e.data(i), 1) for i in range(inputs))
    try:
        result = function(x[0] if inputs == 1 else x, [_Symbol(e.param(name), 1) for name in function.params])
    except Exception:  # the function needs real numbers; if it is simply broken, the real call will say so
        return None
    return result.node if isinstance(result, _Symbol) else None


class _Symbol(NDArrayOperatorsMixin):
    """Stands in for an array, and records what is done to it. Anything it cannot record raises."""

    def __init__(self, node: Node, size: int) -> None:
        self.node, self.size_so_far = node, size

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> _Symbol:
        if method != "__call__" or options:
            self.__array__()
        name = ufunc.__name__
        if name in _COMPARED:
            return self._record(lambda a, b: Node("if", Node(_COMPARED[name], a, b), e.ONE, e.ZERO), inputs)
        return self._record(_TRACED[name] if name in _TRACED else partial(Node, _NAMED[name]), inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> _Symbol:
        return self._record({np.where: _where, np.clip: _clip}[function], args) if not options else self.__array__()

    def _record(self, build: Callable[..., Node], inputs: Sequence[Any]) -> _Symbol:
        if not all(isinstance(i, _Symbol | numbers.Real) for i in inputs):
            self.__array__()
        node = build(*(i.node if isinstance(i, _Symbol) else e.number(i) for i in inputs))
        size = 1 + sum(i.size_so_far for i in inputs if isinstance(i, _Symbol))
        return _Symbol(node, size) if node.depth <= MAX_DEPTH and size <= _MAX_OPERATIONS else self.__array__()

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("cannot be traced")

    __bool__ = __array__


def _where(condition: Node, then: Node, otherwise: Node) -> Node:
    is_comparison = condition.op == "if" and condition.args[1:] == (e.ONE, e.ZERO)
    return Node("if", condition.args[0] if is_comparison else Node("!=", condition, e.ZERO), then, otherwise)


def _clip(u: Node, low: Node, high: Node) -> Node:
    return Node("min", Node("max", u, low), high)
