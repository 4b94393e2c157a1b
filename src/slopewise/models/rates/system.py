"""A system of first-order differential equations, and the tapes that evaluate it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.expression import Node
from slopewise.models.tape import Tape

MAX_STATES = 12

_ON_FLOATS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    np.square: lambda value: value * value,
    np.maximum: max,
    np.minimum: min,
}


@dataclass(frozen=True)
class System:
    states: tuple[str, ...]
    rates: tuple[Node, ...]
    """Each state's derivative. Their data are the time, then the states, then the constants."""
    constants: int
    start: float = 0.0
    """The time of the initial values."""
    time: str = "t"
    """Its name, as typed."""

    @property
    def compiled(self) -> Compiled:
        return _compiled(self)


class _FloatTape(Tape):
    """For single numbers, on which Python's arithmetic is ten times as quick as NumPy's. It may raise."""

    def _emit(self, function: Callable[..., Any], *args: int, into: int | None = None) -> int:
        return super()._emit(_ON_FLOATS.get(function, function), *args, into=into)

    def at_constants(self, states: int, constants: Sequence[float]) -> Callable[[float, Array], list[float]]:
        """The outputs as a function of the time and the states. The tape's parameters are those, then the constants."""
        memory: list[Any] = [value if value is None else float(value) for value in self.load((), ())]
        memory[1 + states : 1 + states + len(constants)] = constants
        steps = [(function, args[0], args[-1], len(args), args, slot) for function, args, slot in self._steps[0]]
        outputs = self._outputs[0]

        def evaluate(t: float, y: Array) -> list[float]:
            memory[0] = t
            memory[1 : 1 + states] = y.tolist()
            for function, first, last, arity, args, slot in steps:
                if arity == 2:
                    memory[slot] = function(memory[first], memory[last])
                elif arity == 1:
                    memory[slot] = function(memory[first])
                else:
                    memory[slot] = function(*[memory[i] for i in args])
            return [memory[slot] for slot in outputs]

        return evaluate


class Compiled:
    def __init__(self, system: System) -> None:
        self.n = n = len(system.states)
        self.names = names = [str(i) for i in range(1 + n + system.constants)]
        states = frozenset(names[1 : 1 + n])
        rates = (
            e.rewrite(rate, lambda leaf: e.param(str(leaf.value)) if leaf.op == "data" else leaf)
            for rate in system.rates
        )
        self.rates = [_stopping_at_zero(rate, states) for rate in rates]
        self.is_forced = any(names[0] in rate.params for rate in self.rates)
        """Whether the time itself appears in a rate."""
        self.on_floats = _FloatTape(names, self.rates)
        self.on_arrays = Tape(names, self.rates)

    @cached_property
    def by_states(self) -> Partials:
        return Partials(self, self.names[1 : 1 + self.n])

    @cached_property
    def by_constants(self) -> Partials:
        return Partials(self, self.names[1 + self.n :])

    @cached_property
    def by_time(self) -> Partials:
        return Partials(self, self.names[:1])


class Partials:
    """A matrix of the rates' derivatives, of which most are usually zero."""

    def __init__(self, system: Compiled, names: Sequence[str]) -> None:
        self.shape = system.n, len(names)
        every = {(i, j): derivative(system.rates[i], e.param(names[j])) for i, j in np.ndindex(self.shape)}
        self.entries = {place: node for place, node in every.items() if node != e.ZERO}
        self.tape = Tape(system.names, list(self.entries.values()))

    def __call__(self, values: Sequence[Any], batch: tuple[int, ...]) -> Array:
        """Rates by variables by the batch. A derivative with no value, as of A^n at zero, counts as zero."""
        matrix = np.zeros((*self.shape, *batch))
        for place, entry in zip(self.entries, self.tape.run(self.tape.load((), values)), strict=True):
            matrix[place] = entry
        matrix[~np.isfinite(matrix)] = 0.0
        return matrix


@lru_cache(maxsize=64)
def _compiled(system: System) -> Compiled:
    return Compiled(system)


def _stopping_at_zero(node: Node, states: frozenset[str]) -> Node:
    """A state that runs out may overshoot zero by the integrator's tolerance, where its root would have no value."""
    if node.params.isdisjoint(states) or not node.args:
        return node
    args = [_stopping_at_zero(arg, states) for arg in node.args]
    fractional = node.op == "pow" and not (args[1].op == "number" and args[1].value.is_integer())
    if (fractional or node.op == "sqrt") and not args[0].params.isdisjoint(states):
        args[0] = Node("max", args[0], e.ZERO)
    return Node(node.op, *args, value=node.value)
