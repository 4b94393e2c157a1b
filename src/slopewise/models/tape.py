"""Evaluate expressions on arrays, computing each shared part once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.models.expression import TWO, Node
from slopewise.models.operators import OPERATORS


def _select(index: Any, *branches: Any) -> Any:
    chosen = branches[0]
    for response, branch in enumerate(branches[1:], 1):
        chosen = np.where(index == response, branch, chosen)
    return chosen


_OPERATORS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "select": _select,
    **{name: function.evaluate for name, function in OPERATORS.items()},
}


def _indicator(codes: Any, level: float) -> Any:
    return np.where(codes == codes, codes == level, np.nan)


class Tape:
    """A straight list of NumPy calls that computes stages of outputs.

    Data and parameters broadcast: with each parameter a column of B values and data of n rows, an output is B by n.
    A later stage reuses what earlier ones computed, and parameters that they did not use may be set in between.
    """

    def __init__(self, names: Sequence[str], *stages: Sequence[Node]) -> None:
        self._names = {name: slot for slot, name in enumerate(names)}
        self._blank: list[Any] = [None] * len(names)
        self._data: list[tuple[int, int]] = []
        self._steps: list[list[tuple[Callable[..., Any], list[int], int]]] = []
        self._outputs: list[list[int]] = []
        slots: dict[Node, int] = {}
        for stage in stages:
            self._steps.append([])
            self._outputs.append([self._place(node, slots) for node in stage])

    def __call__(self, x: Sequence[Any] | Array, theta: Sequence[Any] = ()) -> list[Any]:
        """The outputs of the first stage. Values that do not exist are NaN, with no warning."""
        with np.errstate(all="ignore"):
            return self.run(self.load(x, theta))

    def load(self, x: Sequence[Any] | Array, theta: Sequence[Any]) -> list[Any]:
        """Fresh working memory. The parameters are its first entries."""
        memory = self._blank.copy()
        memory[: len(theta)] = theta
        for slot, index in self._data:
            memory[slot] = x[index]
        return memory

    def run(self, memory: list[Any], stage: int = 0) -> list[Any]:
        for function, args, slot in self._steps[stage]:
            memory[slot] = function(*[memory[i] for i in args])
        return [memory[slot] for slot in self._outputs[stage]]

    def _new(self, value: Any = None) -> int:
        self._blank.append(value)
        return len(self._blank) - 1

    def _emit(self, function: Callable[..., Any], *args: int, into: int | None = None) -> int:
        slot = self._new() if into is None else into
        self._steps[-1].append((function, list(args), slot))
        return slot

    def _place(self, node: Node, slots: dict[Node, int]) -> int:
        if node in slots:
            return slots[node]
        if node.op == "param":
            slot = self._names[node.value]
        elif node.op == "number":
            slot = self._new(np.float64(node.value))
        elif node.op == "data":
            self._data.append((slot := self._new(), node.value))
        elif node.op == "add":
            slot, total = self._place(node.args[0], slots), self._new()
            for arg in node.args[1:]:
                function, term = (np.subtract, arg.args[0]) if arg.op == "neg" else (np.add, arg)
                slot = self._emit(function, slot, self._place(term, slots), into=total)
        elif node.op == "is":
            slot = self._emit(_indicator, self._place(node.args[0], slots), self._new(node.value))
        elif node.op == "pow" and node.args[1] == TWO:
            slot = self._emit(np.square, self._place(node.args[0], slots))
        else:
            operator = node.value if node.op in ("call", "state") else _OPERATORS[node.op]
            slot = self._emit(operator, *(self._place(arg, slots) for arg in node.args))
        slots[node] = slot
        return slot
