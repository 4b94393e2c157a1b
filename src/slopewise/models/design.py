"""A model that is linear in its parameters, as rows of a design matrix in a shifted, scaled basis."""

from __future__ import annotations

import math
from collections.abc import Iterator, MutableSequence, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Columns
from slopewise.models import expression as e
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.tape import Tape

_FRAME_ROWS = 127  # enough to find the middle and the size of a column
_SAFE_EXPONENT = 200  # terms within 2^±200 can be squared and weighted without scaling
_LEAST_EXPONENT = -1000  # the scale that undoes a smaller one would overflow
_MAX_POWER = 40
_LEAST_PREDICT_ROWS = 256
_PREDICT_CELLS = 1 << 16
_MANY_LEVELS = 30  # with fewer, a row of the design for each costs next to nothing


class Category(NamedTuple):
    """The bases of a design that indicate the levels of one column."""

    column: int
    codes: Array
    rows: Array
    """Of the design, for each of the codes."""
    others: Design
    """The design without them."""
    other_rows: Array
    """Where its rows lie in the whole design, but for the response."""

    def levels_of(self, x: Columns) -> Array:
        """Counted from 1. Level 0, the reference, holds the rows that no indicator marks."""
        codes = x[self.column]
        places = self.codes.searchsorted(codes).clip(max=len(self.codes) - 1)
        return np.where(self.codes[places] == codes, places + 1, 0)


@dataclass(frozen=True, eq=False)
class Design:
    """prediction = offset + sum of parameter * multiplier * term.

    The terms are the rows of a matrix: a row of ones, then each base (any expression of the data), then the higher
    powers of the bases. The response is added as a last row. Powers of one base form a chain, and are shifted as one.
    """

    bases: tuple[Node, ...]
    chains: tuple[tuple[int, ...], ...]
    """For each base and then the response, the rows that hold its first, second, ... power."""
    intercept: bool
    offset: Node
    names: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    """The row of each parameter in `names`."""
    multipliers: tuple[float, ...] = ()

    @cached_property
    def height(self) -> int:
        return self.chains[-1][0] + 1

    @cached_property
    def active(self) -> slice:
        """The rows that have a parameter."""
        return slice(0 if self.intercept else 1, self.height - 1)

    @cached_property
    def powers(self) -> list[tuple[int, int, int]]:
        """(row, a, b): each higher power is the product of two earlier rows."""
        return [(row, chain[i], chain[0]) for chain in self.chains for i, row in enumerate(chain[1:])]

    @cached_property
    def plain(self) -> bool:
        """Whether the bases are the data columns as they come."""
        return self.offset == e.ZERO and all(base == e.data(i) for i, base in enumerate(self.bases))

    @cached_property
    def category(self) -> Category | None:
        """The one with the most levels, if they are many."""
        found: dict[int, dict[float, int]] = {}
        for base, chain in zip(self.bases, self.chains, strict=False):
            if base.op == "is" and len(chain) == 1:
                found.setdefault(base.args[0].value, {})[base.value] = chain[0]
        column = max(found, key=lambda column: len(found[column]), default=0)
        if len(found.get(column, ())) < _MANY_LEVELS:
            return None
        codes, rows = map(np.array, zip(*sorted(found[column].items()), strict=True))
        kept = np.setdiff1d(np.arange(self.height), rows)
        place = {row: i for i, row in enumerate(kept.tolist())}
        bases = tuple(base for row, base in enumerate(self.bases, 1) if row in place)
        chains = tuple(tuple(place[row] for row in chain) for chain in self.chains if chain[0] in place)
        return Category(column, codes, rows, Design(bases, chains, self.intercept, self.offset), kept[:-1])

    @cached_property
    def _tape(self) -> Tape:
        return Tape((), [*self.bases, self.offset])

    def columns(self, x: Columns, y: Any) -> tuple[Columns, Any]:
        """The bases, and what is left of the response for the parameters to explain."""
        if self.plain:
            return x[: len(self.bases)], y
        *bases, offset = self._tape(x)
        shape = np.shape(y)
        return [np.broadcast_to(b, shape) for b in bases], y if self.offset == e.ZERO else y - offset

    def unshift(self, c: MutableSequence[Any] | Array, centre: Sequence[Any], scale: Sequence[Any]) -> Any:
        """Turn coefficients of powers of (base - centre)*scale into coefficients of powers of the base, in place.

        An entry may be any kind of number, or a row of numbers.
        """
        for chain, middle, factor in zip(self.chains, centre, scale, strict=True):
            if factor != 1:
                for i in range(len(chain)):
                    for row in chain[i:]:  # one factor at a time, as its power may overflow
                        c[row] = c[row] * factor
            rows = (0, *chain)
            for first in range(len(chain)):
                for i in range(len(chain) - 1, first - 1, -1):
                    c[rows[i]] = c[rows[i]] - middle * c[rows[i + 1]]
        return c

    def basis_for(self, x: Columns, y: Array, shift_near_zero: bool = True) -> Basis:
        """A basis centred on these rows, so that offsets and units cost no digits.

        Without `shift_near_zero`, data that all lies within its own range of zero is left where it is.
        """
        step = -(-len(y) // _FRAME_ROWS)
        if step > 1:
            x, y = _sliced(x, slice(None, None, step)), y[::step]
        bases, y = self.columns(x, y)
        ordered = np.array([*bases, y])
        ordered.sort()
        n = len(y)
        centre, scale, near_zero = [], [], True
        for i, (low, middle, high) in enumerate(ordered.take((0, n // 2, n - 1), axis=1).tolist()):
            degree = len(self.chains[i])
            if not self.intercept and i < len(self.bases):
                middle = 0.0
            elif degree > 1 and low < high:
                middle = sum(ordered[i].tolist()) / n
            exponent = math.frexp(max(high - middle, middle - low) or middle)[1]
            near_zero = near_zero and abs(middle) <= high - low
            centre.append(middle)
            scale.append(
                1.0 if abs(exponent) * degree < _SAFE_EXPONENT else math.ldexp(1.0, -max(exponent, _LEAST_EXPONENT))
            )
        return Basis(self, [0.0] * len(centre) if near_zero and not shift_near_zero else centre, scale)


class Basis:
    """A design about one centre and scale. Its working parameters are the coefficients of all rows but the last."""

    def __init__(self, design: Design, centre: list[float], scale: list[float]) -> None:
        self.design, self.centre, self.scale = design, centre, scale
        self.scaled = scale.count(1.0) < len(scale)

    def of_inputs(self) -> Basis:
        """The same basis, leaving the response as it is."""
        return Basis(self.design, [*self.centre[:-1], 0.0], [*self.scale[:-1], 1.0])

    def with_category(self, design: Design) -> Basis:
        """From a basis of the other terms of the design's category. The indicators stay as they are."""
        assert design.category is not None
        places = design.category.rows - 1
        places = np.sort(places) - np.arange(len(places))
        return Basis(design, np.insert(self.centre, places, 0.0).tolist(), np.insert(self.scale, places, 1.0).tolist())

    @cached_property
    def _without_category(self) -> Basis:
        category = self.design.category
        assert category is not None
        centre, scale = (np.delete(each, category.rows - 1).tolist() for each in (self.centre, self.scale))
        return Basis(category.others, centre, scale)

    def by_level(self, working: Array) -> Array:
        """What the ones and the indicators add to each level, for each column of working parameters."""
        assert self.design.category is not None
        rows = self.design.category.rows
        effects = working[rows] * np.take(self.scale, rows - 1)[:, None]
        reference = working[0] - np.take(self.centre, rows - 1) @ effects
        return np.vstack([reference, reference + effects])

    def along(self, x: Columns, working: Array, n: int) -> Array:
        """The gradient's product with each column of working parameters, for each of the n rows."""
        return np.concatenate([np.zeros((0, working.shape[1])), *self.runs_along(x, working, n)])

    def runs_along(self, x: Columns, working: Array, n: int) -> Iterator[Array]:
        """The same in runs of rows. A category's levels are looked up, with no row of the design for each."""
        category, basis, rest = self.design.category, self, working
        if category:
            by_level, basis, rest = self.by_level(working), self._without_category, working[category.other_rows]
            rest[0] = 0
        step = max(_LEAST_PREDICT_ROWS, _PREDICT_CELLS // max(rest.shape))
        for i in range(0, n, step):
            rows = _sliced(x, slice(i, i + step))
            products = basis.gradient(rows, rest, min(step, n - i)).T @ rest
            if category:
                products += by_level[category.levels_of(rows)]
                products[np.isnan(rows[category.column])] = np.nan
            yield products

    def matrix(self, x: Columns, y: Array, out: Array | None = None) -> Array:
        """The rows of the design for these data, the response last."""
        bases, y = self.design.columns(x, y)
        k = len(self.design.bases)
        z = np.empty((self.design.height, *y.shape)) if out is None else out
        z[0] = 1
        if isinstance(bases, np.ndarray) and k > 1:
            np.subtract(bases, np.array(self.centre[:k])[:, None], out=z[1 : k + 1])
        else:
            for i in range(k):
                np.subtract(bases[i], self.centre[i], out=z[i + 1])
        np.subtract(y, self.centre[-1], out=z[-1])
        if self.scaled:
            for chain, factor in zip(self.design.chains, self.scale, strict=True):
                z[chain[0]] *= factor
        for row, a, b in self.design.powers:
            np.multiply(z[a], z[b], out=z[row])
        return z

    def change_from(self, other: Basis) -> Array:
        """T such that this basis's matrix is T' times the other's."""
        shifts = [(a - b) * s for a, b, s in zip(self.centre, other.centre, other.scale, strict=True)]
        ratios = [a / b for a, b in zip(self.scale, other.scale, strict=True)]
        return self.design.unshift(np.eye(self.design.height), shifts, ratios)

    def to_params(self, working: Array) -> Array:
        """Carry rows that belong to the working parameters (their covariance factor, say) to the model's own."""
        raw = self.design.unshift([*working, 0.0], self.centre, self.scale)
        design = self.design
        return np.array(
            [raw[row] if m == 1 else raw[row] / m for row, m in zip(design.rows, design.multipliers, strict=True)]
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"b{row}" for row in range(self.design.height - 1))

    @cached_property
    def expr(self) -> Node:
        terms = [e.ONE] * len(self.names)
        for base, chain, centre, scale in zip(
            self.design.bases, self.design.chains, self.centre, self.scale, strict=False
        ):
            u = e.mul(e.sub(base, e.number(centre)), e.number(scale))
            for degree, row in enumerate(chain, 1):
                terms[row] = e.power(u, e.number(degree))
        return e.add(
            *(e.mul(e.param(name), term) for name, term in zip(self.names, terms, strict=True)), self.design.offset
        )

    def values(self, x: Columns, theta: Array, n: int) -> Array:
        values = np.empty(n)
        step = max(_LEAST_PREDICT_ROWS, _PREDICT_CELLS // self.design.height)
        with np.errstate(all="ignore"):
            if category := self.design.category:
                values = self.along(x, theta[:, None], n)[:, 0]
            else:
                for i in range(0, n, step):
                    rows = slice(i, i + step)
                    values[rows] = theta @ self.gradient(_sliced(x, rows), theta, min(step, n - i))
            if self.design.offset != e.ZERO:
                values -= (category.others if category else self.design).columns(x, np.zeros(n))[1]
        return values

    def gradient(self, x: Columns, theta: Array, n: int) -> Array:
        with np.errstate(all="ignore"):
            return self.matrix(x, np.zeros(n))[:-1]


def _sliced(x: Columns, rows: slice) -> Columns:
    return x[:, rows] if isinstance(x, np.ndarray) else [column[rows] for column in x]


@lru_cache(maxsize=256)
def design_of(expr: Node, names: tuple[str, ...]) -> Design | None:
    """The design of `expr`, or None if it is not linear in its parameters."""
    terms = e.split_linear(expr, frozenset(names))
    if terms is None:
        return None
    monomials = {name: _monomial(terms.get(name, e.ZERO)) for name in names}
    intercept = next((name for name, (m, _, degree) in monomials.items() if degree == 0), None)
    bases: list[Node] = []
    members: list[list[str]] = []
    chain_of: dict[Node, list[str]] = {}
    multipliers = {name: monomial[0] for name, monomial in monomials.items()}
    for name in sorted(names, key=lambda name: monomials[name][2]):
        _, base, degree = monomials[name]
        if name == intercept:
            continue
        if degree > 1 and len(chain_of.get(base, ())) == degree - 1:
            chain_of[base].append(name)
            continue
        bases.append(e.power(base, e.number(degree)))
        members.append([name])
        chain_of.setdefault(bases[-1], members[-1])
    order = [intercept, *(chain[0] for chain in members), *(name for chain in members for name in chain[1:])]
    row = {name: i for i, name in enumerate(order)}
    chains = (*(tuple(row[name] for name in chain) for chain in members), (len(order),))
    rows, offset = tuple(row[name] for name in names), terms.get(None, e.ZERO)
    return Design(tuple(bases), chains, intercept is not None, offset, names, rows, tuple(multipliers.values()))


def _monomial(term: Node) -> tuple[float, Node, int]:
    """(m, base, k) with term = m * base^k."""
    parts = e.factors(term)
    constant = reduce(e.mul, [e.power(f, e.number(k)) for k, f in parts if not f.has_data], e.ONE)
    multiplier = float(stack(Tape((), [constant])(()), ())[0])
    powers = [(k, *_as_power(f)) for k, f in parts if f.has_data]
    if multiplier == 0 or not math.isfinite(multiplier) or any(k < 0 or base != powers[0][1] for k, base, _ in powers):
        return 1.0, term, 1
    return multiplier, powers[0][1] if powers else e.ONE, sum(degree for _, _, degree in powers)


def _as_power(node: Node) -> tuple[Node, int]:
    if node.op == "pow" and node.args[1].op == "number" and node.args[1].value in range(1, _MAX_POWER + 1):
        return node.args[0], int(node.args[1].value)
    return node, 1
