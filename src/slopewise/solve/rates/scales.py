"""Candidate starts of the right size, whatever the units.

Where every term matters, each term of a state's rate is about the state's size times a pace that the times could show;
the terms of any other sum are alike; and a function's argument is about one. In the logarithms of the parameters and of
the unmeasured states' sizes, these are linear equations. Each candidate solves them with paces and ratios of its own.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.operators import FUNCTIONS
from slopewise.models.rates.state import states_in

_FIRM, _LOOSE = 10.0, 0.2  # weights: of what the data show, and of an initial value, which may be a mere seed
_SLOWEST = 0.7  # per span of time
_RATIO_SPREAD = 1.0  # in the logarithm, as is the next
_OWN_SPREAD = 0.6
_EXPONENTS = (0.5, 3.0)


class Response(NamedTuple):
    expr: Node
    time: Array
    """Rising and distinct."""
    values: Array
    """The mean at each time."""

    @property
    def size(self) -> float:
        return float(np.abs(self.values).max()) or 1.0


class _Balance:
    """A magnitude is a row: the powers of the parameters and of the states, and last the logarithm of a factor."""

    def __init__(self, responses: Sequence[Response], names: Sequence[str], exponents: Mapping[str, float]) -> None:
        state = states_in(*(each.expr for each in responses))[0]
        system, states = state.value.system, state.value.siblings(state.args)
        self.unknowns, self.exponents = [*map(e.param, names), *states], exponents
        self.axes = np.eye(len(self.unknowns) + 1)
        self.span = max(np.abs(each.time - system.start).max() for each in responses) or 1.0
        self.rows: list[Array] = []
        """Each should be zero, but for a pace or a ratio."""
        self.weights: list[float] = []
        self.are_paces: list[bool] = []
        for each in responses:
            self._equal(self.of(each.expr), self.of(e.number(each.size)), _FIRM)
        for node, rate, first in zip(
            states, state.value.rates(state.args), state.value.initial(state.args), strict=True
        ):
            for _, term in e.summands(rate):
                self._equal(self.of(term) + self.of(e.data(0)), self.of(node), is_pace=True)
            self._equal(self.of(first), self.of(node), _LOOSE)

    def _equal(self, a: Array, b: Array, weight: float = 1.0, is_pace: bool = False) -> None:
        if np.isfinite(a - b).all():
            self.rows.append(a - b)
            self.weights.append(weight)
            self.are_paces.append(is_pace)

    def of(self, node: Node) -> Array:
        """NaN for zero, which has no magnitude."""
        if node.op in ("param", "state"):
            return self.axes[self.unknowns.index(node)]
        if not node.args:
            size = self.span if node.op == "data" else abs(node.value)
            return self.axes[-1] * (math.log(size) if size else math.nan)
        if node.op == "pow":
            return self._of_power(*node.args)
        args = list(map(self.of, node.args[node.op == "if" :]))
        if node.op in ("mul", "div"):
            return args[0] + args[1] if node.op == "mul" else args[0] - args[1]
        power = FUNCTIONS[node.op].unit_power if node.op in FUNCTIONS else 1
        if power is None:
            self._equal(args[0], 0 * args[0])
            return 0 * self.axes[0]
        first, *rest = [arg for arg in args if np.isfinite(arg).all()] or args
        for arg in rest:
            self._equal(arg, first)
        return first * power

    def _of_power(self, base: Node, exponent: Node) -> Array:
        if exponent.op == "number" or (exponent.op == "param" and exponent.value in self.exponents):
            return self.of(base) * self.exponents.get(exponent.value, exponent.value)
        for each in map(self.of, (base, exponent)):
            self._equal(each, 0 * each)
        return 0 * self.axes[0]

    def drawn(self, rng: np.random.Generator, count: int, fastest: float) -> Array:
        """The unknowns' logarithms, for so many candidates."""
        rows, weights = np.array(self.rows), np.array(self.weights)[:, None]
        shape = (len(rows), count)
        paces = rng.uniform(math.log(_SLOWEST), math.log(fastest), shape)
        common = rng.uniform(math.log(_SLOWEST), math.log(fastest), count)
        paces += rng.random(count) * (common - paces)
        ratios = rng.normal(0, _RATIO_SPREAD, shape) / np.maximum(weights, 1.0)
        targets = np.where(np.array(self.are_paces)[:, None], paces, ratios) - rows[:, -1:]
        return np.linalg.lstsq(weights * rows[:, :-1], weights * targets)[0]


def balanced(responses: Sequence[Response], names: Sequence[str], rng: np.random.Generator, count: int) -> Array:
    """Positive values, parameters by candidates. A power's exponent is drawn first, since it sets a rate's unit."""
    state = states_in(*(each.expr for each in responses))[0]
    nodes = [node for rate in state.value.rates(state.args) for node in e.walk(rate)]
    powers = sorted({node.args[1].value for node in nodes if node.op == "pow" and node.args[1].op == "param"})
    exponents = {name: rng.uniform(*_EXPONENTS) for name in powers}
    balance = _Balance(responses, names, exponents)
    gaps = np.diff(np.unique([state.value.system.start, *np.concatenate([each.time for each in responses])]))
    fastest = 2 * balance.span / gaps[:3].mean() if len(gaps) else 2.0
    theta = np.exp(balance.drawn(rng, count, fastest)[: len(names)] + rng.normal(0, _OWN_SPREAD, (len(names), count)))
    for name, value in exponents.items():
        theta[names.index(name)] = value
    return theta
