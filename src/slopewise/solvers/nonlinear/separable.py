"""Variable projection: the parameters that enter linearly are solved for exactly, and only the others are stepped."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.solvers.objective import curve_rows
from slopewise.solvers.stacked import Box, eliminate, grams, pick, runs
from slopewise.table import Array


class System(NamedTuple):
    """The normal equations of the stepped parameters, with the linear ones eliminated."""

    matrix: Array
    """The last column is the downhill gradient, and the corner is the residual sum of squares."""
    size: Array
    """What each parameter's derivative was divided by."""


class Separable:
    """An expression with its parameters in three runs: linear, stepped, held. `theta` is parameters by batch."""

    def __init__(self, expr: Node, linear: Sequence[str], stepped: Sequence[str], held: Sequence[str]) -> None:
        self.expr, self.names = expr, (*linear, *stepped, *held)
        self.linear, self.stepped = slice(0, len(linear)), slice(len(linear), len(linear) + len(stepped))
        parts = e.split_linear(expr, frozenset(linear)) or {}
        self.offset, self.terms = parts.get(None, e.ZERO), [parts.get(name, e.ZERO) for name in linear]
        whole = e.add(*map(e.mul, map(e.param, linear), self.terms), self.offset)
        slopes = [derivative(whole, e.param(name)) for name in stepped]
        self._tape = Tape(self.names, [self.offset, *self.terms], slopes)
        self.curve = curve_of(expr, self.names)
        self.cofactors = np.array([name in cofactors(expr) for name in self.names])

    def residuals(self, block: Block, theta: Array, box: Box | None) -> Array:
        """The weighted residuals, batch by rows. The linear parameters in `theta` are set to their best."""
        if block.sigma_x is not None:
            return self._orthogonal(block, theta)[-1]
        return self._project(block, theta, box, 0)[0][-1]

    def costs(self, block: Block, theta: Array, box: Box | None) -> Array:
        """The residual sum of squares of each member, infinite where the curve has no value."""
        batches = runs(theta.shape[1], (self.linear.stop + 1) * block.y.shape[-1])
        each = (self.residuals(pick(block, run), theta[:, run], box) for run in batches)
        return np.fmin(np.concatenate([np.vecdot(r, r) for r in each]), np.inf)

    def system(self, block: Block, theta: Array, box: Box | None) -> System:
        """Sets the linear parameters in `theta`, as `residuals` does."""
        batches = runs(theta.shape[1], (self.stepped.stop + 1) * block.y.shape[-1])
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
        if block.sigma_x is not None:
            return self._orthogonal(block, theta)
        k = self.linear.stop
        z, memory = self._project(block, theta, box, self.stepped.stop - k)
        _fill(z[k:-1], self._tape.run(memory, 1), block.w)
        return z

    def _orthogonal(self, block: Block, theta: Array) -> Array:
        z = curve_rows(self.curve, block, list(theta[:, :, None]), (theta.shape[1], block.y.shape[-1]))
        return z[[*range(self.stepped.stop), -1]]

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
        if box is None:
            theta[:k] = eliminate(gram, k)[:k, k] / size[:k]
        else:
            theta[:k] = _within(gram, size[:k], box[0][:k, None], box[1][:k, None])
        np.subtract(z[k], np.einsum("kbn,kb->bn", z[:k], theta[:k]), out=z[-1])
        return z, memory


def _fill(z: Array, rows: Sequence[Any], w: Array | None) -> None:
    for i, row in enumerate(rows):
        if w is None:
            z[i] = row
        else:
            np.multiply(row, w, out=z[i])


def _within(gram: Array, size: Array, low: Array, high: Array) -> Array:
    """The linear parameters in a box: those that cross a bound stay on it, and the rest are solved for again."""
    k = len(size)
    values, frozen = np.zeros(size.shape), np.zeros(size.shape, bool)
    for _ in range(k):
        system = gram[:k].copy()
        system[:, k] -= (gram[:k, :k] * (values * size)).sum(axis=1)
        values = values + eliminate(system, k, frozen)[:, k] / size
        outside = (values < low) | (values > high)
        if not outside.any():
            break
        values, frozen = np.clip(values, low, high), frozen | outside
    return values


@lru_cache(maxsize=256)
def separable_of(expr: Node, names: tuple[str, ...], project: bool = True, held: tuple[str, ...] = ()) -> Separable:
    free = [name for name in names if name not in held]
    linear: set[str] = set()
    if project:
        # In (1 + b*x)*a either could be projected, but not both. One that scales the whole curve comes first.
        for name in sorted(free, key=lambda name: None in (e.split_linear(expr, frozenset([name])) or {})):
            if e.split_linear(expr, frozenset([*linear, name])) is not None:
                linear.add(name)
    return Separable(expr, [n for n in free if n in linear], [n for n in free if n not in linear], held)


@lru_cache(maxsize=256)
def cofactors(expr: Node) -> frozenset[str]:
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
