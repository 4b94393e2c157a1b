"""Variable projection: the parameters that enter linearly are solved for exactly, and only the others are stepped.

For f = offset + sum of c_j*term_j, the best c follow from the other parameters by linear least squares. The Jacobian
is Kaufman's: the derivatives by the others, with the terms projected out.

A parameter that only divides, as R does in x/R, is linear in its reciprocal. Solving for that lets it pass through
infinity, which no step could do.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.algebra.batched import Box, eliminate, grams, runs
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.noise.residuals import curve_rows

_SWAMPED = 1e20  # of the response's sum of squares: subtracting an offset this large leaves six digits of the response
_HUGE = 1e300  # stands for the reciprocal of zero


class System(NamedTuple):
    """The normal equations of the nonlinear parameters, with the linear ones eliminated."""

    matrix: Array
    """The last column is the negative gradient, and the corner is the residual sum of squares."""
    size: Array
    """What each parameter's derivative was divided by."""


class Separable:
    """An expression with its parameters in three runs: linear, nonlinear, held. `theta` is parameters by batch."""

    def __init__(self, expr: Node, linear: Sequence[str], nonlinear: Sequence[str], held: Sequence[str]) -> None:
        self.expr, self.names = expr, (*linear, *nonlinear, *held)
        self.linear, self.nonlinear = slice(0, len(linear)), slice(len(linear), len(linear) + len(nonlinear))
        rewritten, divisors = _in_reciprocals(_without_zeros(expr), linear)
        self.divisors = np.array([name in divisors for name in linear], bool)
        parts = e.split_linear(rewritten, frozenset(linear)) or {}
        self.offset, self.terms = parts.get(None, e.ZERO), [parts.get(name, e.ZERO) for name in linear]
        scaled = (
            e.div(term, e.param(name)) if name in divisors else e.mul(e.param(name), term)
            for name, term in zip(linear, self.terms, strict=True)
        )
        whole = e.add(*scaled, self.offset)
        self._any_divisor = bool(divisors)
        derivatives = [derivative(whole, e.param(name)) for name in nonlinear]
        self._tape = Tape(self.names, [self.offset, *self.terms], derivatives)
        self.curve = curve_of(expr, self.names)
        self.amplitudes = np.array([name in amplitudes(expr) for name in self.names])

    def residuals(self, block: Block, theta: Array, box: Box | None) -> Array:
        """The weighted residuals, batch by rows. The linear parameters in `theta` are set to their best."""
        if block.adjust is not None:
            return self._orthogonal(block, theta)[-1]
        return self._project(block, theta, box, 0)[0][-1]

    def costs(self, block: Block, theta: Array, box: Box | None) -> Array:
        """The residual sum of squares of each member, infinite where the curve has no value."""
        batches = runs(theta.shape[1], (self.linear.stop + 1) * block.y.shape[-1])
        each = (self.residuals(pick(block, run), theta[:, run], box) for run in batches)
        return np.fmin(np.concatenate([np.vecdot(r, r) for r in each]), np.inf)

    def system(self, block: Block, theta: Array, box: Box | None) -> System:
        """Sets the linear parameters in `theta`, as `residuals` does."""
        batches = runs(theta.shape[1], (self.nonlinear.stop + 1) * block.y.shape[-1])
        if len(batches) == 1:
            gram, size = grams(self._rows(block, theta, box))
        else:
            parts = [grams(self._rows(pick(block, run), theta[:, run], box)) for run in batches]
            gram, size = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        k = self.linear.stop
        frozen = box and (theta[:k] <= box[0][:k, None]) | (theta[:k] >= box[1][:k, None])
        cost = gram[-1, -1].copy()  # as summed: elimination through nearly equal terms could take it anywhere
        eliminate(gram, k, frozen)[-1, -1] = cost
        return System(gram[k:, k:], size[k:-1])

    def _rows(self, block: Block, theta: Array, box: Box | None) -> Array:
        if block.adjust is not None:
            return self._orthogonal(block, theta)
        k = self.linear.stop
        z, memory = self._project(block, theta, box, self.nonlinear.stop - k)
        _fill(z[k:-1], self._tape.run(memory, 1), block.w)
        return z

    def _orthogonal(self, block: Block, theta: Array) -> Array:
        z = curve_rows(self.curve, block, list(theta[:, :, None]), (theta.shape[1], block.y.shape[-1]))
        return z[[*range(self.nonlinear.stop), -1]]

    def _project(self, block: Block, theta: Array, box: Box | None, room: int) -> tuple[Array, list[Any]]:
        """The weighted terms, `room` empty rows, and the residuals; and the tape's memory, which views `theta`."""
        k = self.linear.stop
        memory = self._tape.load(block.x, list(theta[:, :, None]))
        offset, *terms = self._tape.run(memory)
        z = np.empty((k + room + 1, theta.shape[1], block.y.shape[-1]))
        _fill(z, [*terms, block.y if self.offset is e.ZERO else block.y - offset], block.w)
        if not k:
            z[-1] = z[0]
            return z, memory
        gram, size = grams(z[: k + 1])
        remainder = gram[k, k].copy()
        if box is None:
            coefficients = eliminate(gram, k)[:k, k] / size[:k]
            theta[:k] = self._reciprocal(coefficients)
        else:
            coefficients, theta[:k] = self._within(gram, size[:k], box[0][:k, None], box[1][:k, None])
        np.subtract(z[k], np.einsum("kbn,kb->bn", z[:k], coefficients), out=z[-1])
        if self.offset.params:
            y = block.weigh(block.y)
            z[-1, remainder > _SWAMPED * np.vecdot(y, y) + 1e-300] = np.nan  # y is rounded away, so anything fits
        return z, memory

    def _reciprocal(self, values: Array) -> Array:
        """From the linear parameters to their terms' coefficients, or back."""
        if not self._any_divisor:
            return values
        return np.where(self.divisors[:, None], np.clip(1 / values, -_HUGE, _HUGE), values)

    def _within(self, gram: Array, size: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """The coefficients and the linear parameters, in a box.

        Those that cross a bound stay on it, and the rest are solved for again.
        """
        k = len(size)
        low, high = np.maximum(low, -_HUGE), np.minimum(high, _HUGE)
        at_low, at_high = self._reciprocal(low + 0.0), -self._reciprocal(0.0 - high)  # zero has the sign of its inside
        coefficients, values, frozen = np.zeros(size.shape), np.zeros(size.shape), np.zeros(size.shape, bool)
        for _ in range(k):
            system = gram[:k].copy()
            system[:, k] -= (gram[:k, :k] * (coefficients * size)).sum(axis=1)
            coefficients = coefficients + eliminate(system, k, frozen)[:, k] / size
            values = np.where(frozen, values, self._reciprocal(coefficients))
            outside = (values < low) | (values > high)
            if not outside.any():
                break
            nearer_low = np.abs(coefficients - at_low) < np.abs(coefficients - at_high)
            to_low = np.where(self.divisors[:, None], nearer_low, values < low)
            coefficients = np.where(outside, np.where(to_low, at_low, at_high), coefficients)
            values = np.where(outside, np.where(to_low, low, high), values)
            frozen |= outside
        return coefficients, values


def _fill(z: Array, rows: Sequence[Any], w: Array | None) -> None:
    for i, row in enumerate(rows):
        if w is None:
            z[i] = row
        else:
            np.multiply(row, w, out=z[i])


@lru_cache(maxsize=256)
def separable_of(expr: Node, names: tuple[str, ...], project: bool = True, held: tuple[str, ...] = ()) -> Separable:
    free = [name for name in names if name not in held]
    linear: list[str] = []
    if project:
        plain = _without_zeros(expr)

        def split(chosen: Sequence[str]) -> dict[str | None, Node] | None:
            return e.split_linear(_in_reciprocals(plain, chosen)[0], frozenset(chosen))

        # In (1 + b*x)*a either could be projected, but not both. One that scales the whole curve comes first, and
        # one that multiplies before one that divides.
        for name in sorted(free, key=lambda n: (None in (split([n]) or {}), bool(_in_reciprocals(plain, [n])[1]))):
            if split([*linear, name]) is not None:
                linear.append(name)
    return Separable(expr, [n for n in free if n in linear], [n for n in free if n not in linear], held)


def _without_zeros(node: Node) -> Node:
    """With each product that has a factor of zero taken out, as a value fixed at zero leaves them."""
    if not node.args:
        return node
    args = list(map(_without_zeros, node.args))
    build: dict[str, Callable[..., Node]] = {"add": e.add, "neg": e.neg, "mul": e.mul, "div": e.div}
    return build[node.op](*args) if node.op in build else Node(node.op, *args, value=node.value)


def _in_reciprocals(expr: Node, names: Sequence[str]) -> tuple[Node, set[str]]:
    """`expr` with those of `names` that only divide standing for their reciprocals, and which those are."""
    divisors = set()
    for name in names:
        if name in expr.params and (turned := _turned_over(expr, e.param(name))) is not None:
            expr = turned
            divisors.add(name)
    return expr, divisors


def _turned_over(node: Node, leaf: Node) -> Node | None:
    """`node` multiplied by `leaf` wherever it was divided by it, or None if it has any other use."""
    if leaf.value not in node.params:
        return node
    if node.op == "add":
        terms = [turned for arg in node.args if (turned := _turned_over(arg, leaf)) is not None]
        return e.add(*terms) if len(terms) == len(node.args) else None
    if node.op not in ("mul", "div", "neg"):
        return None
    product = e.ONE
    for exponent, factor in e.factors(node):
        if (exponent, factor) == (-1, leaf):
            product = e.mul(product, leaf)
        elif exponent < 0 and leaf.value not in factor.params:
            product = e.div(product, factor)
        elif exponent > 0 and (turned := _turned_over(factor, leaf)) is not None:
            product = e.mul(product, turned)
        else:
            return None
    return product


@lru_cache(maxsize=256)
def amplitudes(expr: Node) -> frozenset[str]:
    """The parameters that only scale an exponential, as `a` does in a*exp(b*x).

    Far from x = 0 a small change of b must be met by a change of `a` by orders of magnitude, so these are stepped in
    their logarithm.
    """
    uses = [node.value for node in e.walk(expr) if node.op == "param"]
    found = set()
    for node in e.walk(expr):
        parts = [part for _, part in e.factors(node)]
        if any(p.has_data and (p.op == "exp" or p.op == "pow") and p.args[-1].params for p in parts):
            found |= {part.value for part in parts if part.op == "param" and uses.count(part.value) == 1}
    return frozenset(found)


def moved(theta: Array, step: Array, by_ratio: Array, box: Box | None) -> Array:
    """theta + step, with the parameters in `by_ratio` stepped in their logarithm, and all kept in the box."""
    new = theta + step
    for i in by_ratio.nonzero()[0]:
        new[i] = np.where(theta[i] == 0, new[i], theta[i] * np.exp(step[i] / theta[i]))
    return new if box is None else np.clip(new.T, *box).T
