"""Plausible values for a formula's parameters, read from its structure and the data, never from names.

Each candidate picks two rows, a and b, and works down the formula. An offset cancels its neighbours at a, so positions
fall inside the data. A multiplier is sized so that a function's argument changes by about 1 from a to b, or so that the
terms of a sum are alike at b. All of that holds in any units.

The chances and ranges in `_Sampler` make up a prior over starts. They are not thresholds: they decide how soon a
minimum is found, and the search judges every candidate by its cost.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.operators import COMPARISONS, UNDO
from slopewise.models.tape import Tape
from slopewise.solve.local.separable import Separable
from slopewise.solve.search.waves import WAVES, Spectrum, wave_column, waves_in

_UNDO: dict[str, Callable[[Array], Array]] = UNDO | {"exp": lambda v: np.log(np.abs(v)), "abs": np.abs}
_LEAST_SHARE = 1e-12  # of the misfit, so that the rows of an exact fit can be picked too
_SCALE_FREE = ("log", "log10", "log2", "sqrt", "abs")


class Target(NamedTuple):
    """What a part of the formula should come to."""

    level: Any = None
    """The value at b or, if a change is wanted too, at a."""
    change: Any = None

    def times(self, factor: Any) -> "Target":
        return Target(*(None if each is None else each * factor for each in self))


class SamplingContext:
    """The rows, sorted along their first input, and what the best curve so far leaves unexplained.

    The arrays may have one row for each of many curves, which then take equal runs of the candidates.
    """

    def __init__(self, block: Block, residuals: Array, total: int = 0) -> None:
        """The rows may be a sample of `total`."""
        self.block, self.residuals, self.total = block, residuals, total
        r = np.atleast_2d(residuals)
        shares = (r / (np.abs(r).max(axis=1, keepdims=True) + 1e-300)) ** 2 + _LEAST_SHARE
        self.cumulative_misfit = np.cumsum(shares / shares.sum(axis=1, keepdims=True))
        self.curves, self.n = r.shape
        self._spectra: dict[int, list[Spectrum]] = {}

    def spectra(self, column: int) -> list[Spectrum]:
        """One for each curve."""
        if column not in self._spectra:
            each = zip(*np.atleast_2d(self.block.x[column], self.block.weigh(self.residuals)), strict=True)
            self._spectra[column] = [Spectrum.of(x, y, self.total) for x, y in each]
        return self._spectra[column]

    def frequencies(self, column: int, rng: np.random.Generator, count: int) -> Array:
        return np.concatenate([spectrum.sample(rng, count // self.curves) for spectrum in self.spectra(column)])

    def beats(self, column: int, rng: np.random.Generator, count: int) -> Array:
        return np.hstack([spectrum.beats(rng, count // self.curves) for spectrum in self.spectra(column)])


@np.errstate(all="ignore")
def sample_starts(
    model: Separable,
    context: SamplingContext,
    rng: np.random.Generator,
    given: Array,
    bounds: Mapping[str, tuple[float, float]],
) -> Array:
    """`given` is parameters by candidates. Its NaNs among the nonlinear parameters are filled in."""
    sampler = _Sampler(context, rng, dict(zip(model.names, given, strict=True)), bounds)
    for term in model.terms:
        if sampler.is_open(term):
            sampler.pick_rows()
            sampler.aim(term, Target())
    if sampler.is_open(model.offset):
        sampler.pick_rows()
        # Beside a linear term, only the variation is known.
        range_of_y = sampler.sign() * sampler.per_curve(np.ptp(context.block.y, axis=-1))
        by_range = sampler.chance(0.6 if model.terms else 0.0)
        sampler.aim(model.offset, Target(np.where(by_range, range_of_y, sampler.y[1])))
    return np.array([sampler.values.get(name, np.nan_to_num(row)) for name, row in sampler.given.items()])


@lru_cache(maxsize=1024)
def _tape(node: Node) -> tuple[Tape, tuple[str, ...]]:
    names = tuple(node.params)
    return Tape(names, [node]), names


class _Sampler:
    def __init__(
        self,
        context: SamplingContext,
        rng: np.random.Generator,
        given: dict[str, Array],
        bounds: Mapping[str, tuple[float, float]],
    ) -> None:
        self.context, self.rng, self.given, self.bounds = context, rng, given, bounds
        self.count = len(next(iter(given.values())))
        self.values: dict[str, Array] = {}
        self.paired: dict[Node, Array] = {}
        """For the argument of each wave in a product of two, a frequency or NaN."""

    def chance(self, share: float) -> Array:
        return self.rng.random(self.count) < share

    def between(self, low: float, high: float) -> Array:
        return low * (high / low) ** self.rng.random(self.count)

    def sign(self, positive: float = 0.5) -> Array:
        return np.where(self.chance(positive), 1.0, -1.0)

    def pick_rows(self) -> None:
        """Half of the first rows lie where the fit is worst, and half of the second lie close to the first."""
        context, n = self.context, self.context.n
        curve = self.per_curve(np.arange(context.curves))
        a, b = self.rng.integers(n, size=(2, self.count))
        striking = np.searchsorted(context.cumulative_misfit, curve + self.rng.random(self.count)) - curve * n
        a = np.where(self.chance(0.5), a, np.clip(striking, 0, n - 1))
        near = a + (self.sign() * self.between(1, n)).astype(np.intp)
        rows = np.array([a, np.where(self.chance(0.6) & (near >= 0) & (near < n), near, b)]) + curve * n
        self.x = [column.take(rows, mode="wrap") for column in context.block.x]
        self.y = context.block.y.take(rows)

    def per_curve(self, values: Any) -> Array:
        return np.repeat(values, self.count // self.context.curves)

    def is_open(self, node: Node) -> bool:
        return not node.params <= self.values.keys()

    def at(self, node: Node) -> Array:
        """The value at a and at b."""
        tape, names = _tape(node)
        return tape.run(tape.load(self.x, [self.values[name] for name in names]))[0] + np.zeros((2, self.count))

    def aim(self, node: Node, target: Target, singular: bool = False) -> None:
        """Sample the node's open parameters. It is `singular` if the curve breaks where it is zero."""
        if not self.is_open(node):
            return
        if node.op == "param":
            self._set(node.value, self.sign(0.8) * self.between(0.1, 10) if target.level is None else target.level)
        elif node.op == "add":
            self._sum(e.summands(node), target, singular)
        elif node.op in ("mul", "div", "neg"):
            self._product(e.factors(node), target, singular)
        elif node.op == "pow":
            self._power(node.args[0], node.args[1], target.level if target.change is None else target.change, singular)
        elif node.op == "call":
            for arg in node.args:
                self.aim(arg, Target(self._anything()))
        elif node.op == "select":
            self._responses(node, target)
        elif node.op == "if":
            self.aim(node.args[0], Target())
            for branch in node.args[1:]:
                self.aim(branch, target)
        elif node.op in ("min", "max", *COMPARISONS):
            self._crossing(node, target)
        else:
            self._function(node.op, node.args[0], target.level if target.change is None else None)
            for arg in node.args[1:]:
                self.aim(arg, Target(self.between(0.3, 3)))

    def _crossing(self, node: Node, target: Target) -> None:
        """Two sides that meet within the data."""
        first, second = sorted(node.args, key=lambda side: not side.has_data)
        if second.params and node.op not in COMPARISONS:
            self.aim(first, target)
        self.aim(e.sub(first, second), Target(self.between(0.3, 3)))

    def _responses(self, node: Node, target: Target) -> None:
        """Each response's branch is aimed at two of its own rows."""
        index, *branches = node.args
        block = self.context.block
        for response in self.rng.permutation(len(branches)):
            own = np.flatnonzero(block.x[index.value] == response)
            if self.is_open(branches[response]) and len(own):
                rows = self.rng.choice(own, (2, self.count))
                self.x, self.y = [column.take(rows) for column in block.x], block.y.take(rows)
                level = np.where(self.chance(0.3), self.sign() * np.ptp(block.y.take(own)), self.y[1])
                self.aim(branches[response], target if target.level is None else Target(level))
        self.aim(e.add(*branches), target)

    def _set(self, name: str, value: Array) -> None:
        if not (finite := np.isfinite(value)).all():  # nothing at these two rows gave it a size
            value = np.where(finite, value, self.sign() * self.between(0.1, 10))
        if name in self.bounds:
            low, high = self.bounds[name]
            if np.isfinite(high - low):
                spread = self.between(low, high) if low * high > 0 else self.rng.uniform(low, high, self.count)
            else:
                spread = np.where(value < low, 2 * low - value, 2 * high - value)
            nearest = np.clip(value, low, high)
            value = np.where((nearest == value) | (self.chance(0.3) & (nearest != 0)), nearest, spread)
        self.values[name] = np.where(np.isnan(self.given[name]), value, self.given[name])

    def _sum(self, terms: list[tuple[int, Node]], target: Target, singular: bool) -> None:
        for sign, term in sorted(terms, key=lambda each: not each[1].has_data):
            if not self.is_open(term):
                continue
            done = [(s, t) for s, t in terms if not self.is_open(t)]
            rest = sum(s * self.at(t) for s, t in done) + np.zeros((2, self.count))
            varies = any(t.has_data for _, t in done)
            if target.change is not None and term.has_data:
                share = Target(None, target.change * (self.sign() * self.between(0.1, 2) if varies else 1))
            elif target.change is not None:
                share = Target(
                    self.rng.normal(0, 0.5, self.count) + (0 if target.level is None else target.level) - rest[0]
                )
            elif not done:
                share = target.times(self.between(0.3, 1.5))
            elif term.has_data:
                share = Target(rest[1] * sign * self.sign(0.7) * self.between(0.1, 5))
            elif varies:
                share = Target(self._offset(rest, singular))
            elif target.level is None:
                share = Target(rest[1] * self.sign() * self.between(0.1, 5))
            else:
                share = Target(target.level - rest[1])
            self.aim(term, share.times(sign))

    def _offset(self, rest: Array, singular: bool) -> Array:
        """What to add to `rest`: enough to cancel it at a, or to put its zero somewhere outside the data."""
        seen = np.where(np.isfinite(rest), rest, np.nan).reshape(2, self.context.curves, -1)
        low, high = (self.per_curve(extreme.reduce(seen, axis=(0, 2))) for extreme in (np.fmin, np.fmax))
        room = self.between(0.05, 20)
        beyond = np.where(self.chance(0.6), (rest[1] - low) * room - low, (rest[1] - high) * room - high)
        outside = np.where(self.chance(0.5), beyond, rest[1] * self.between(0.1, 10))
        inside = 1e-3 * (rest[0] - rest[1]) - rest[0]  # just off the row, where sin(u)/u would have no value
        return np.where(self.chance(0.1 if singular else 0.85), inside, outside)

    def _product(self, parts: list[tuple[int, Node]], target: Target, singular: bool) -> None:
        if target.level is not None:
            # A factor that also appears inside the others, as in a*exp(-b*x/a), must have its size first.
            for k, part in parts:
                if k > 0 and part.op == "param" and any(o.has_data and part.value in o.params for _, o in parts):
                    self.aim(part, Target(target.level))
                    break
        self._pair_waves([part for _, part in parts])
        *others, (exponent, last) = sorted(parts, key=lambda part: self._freedom(part[1]))
        rest = np.ones((2, self.count))
        for k, other in others:
            self.aim(other, Target(), singular or k < 0)
            rest = rest * self.at(other) ** k
        if target.change is None:
            share = Target(None if target.level is None else (target.level / rest[1]) ** exponent)
        elif not last.has_data:
            share = Target((target.change / (rest[1] - rest[0])) ** exponent)
        elif exponent > 0 and not any(other.has_data for _, other in others):
            share = target.times(1 / rest[1])
        else:
            share = Target((target.change / rest[1]) ** exponent)
        self.aim(last, share, singular or exponent < 0)

    def _freedom(self, factor: Node) -> int:
        """How directly a factor can scale its product. The freest is left for last."""
        if not self.is_open(factor):
            return 0
        if not factor.has_data:
            return 4
        if factor.op == "add" and all(term.params for term in factor.args):
            return 3
        return 2 if factor.op == "exp" else 1

    def _pair_waves(self, factors: list[Node]) -> None:
        arguments = [waves[0] for factor in factors if len(waves := waves_in(factor)) == 1]
        columns = set(map(wave_column, arguments))
        if len(arguments) > 1 and len(columns) == 1 and (column := columns.pop()) is not None:
            beats = np.where(self.chance(0.7), self.context.beats(column, self.rng, self.count), np.nan)
            self.paired.update(zip(arguments, beats, strict=False))

    def _power(self, base: Node, exponent: Node, level: Any, singular: bool) -> None:
        if not base.has_data and not self.is_open(base):
            self._function("exp", exponent, level, np.log(self.at(base)[1]))
            return
        if exponent.has_data and not base.has_data:
            self.aim(exponent, Target())
            self.aim(base, Target(np.exp(self._swing() / np.diff(self.at(exponent), axis=0)[0])))
            return
        if self.is_open(exponent):
            usual = self.sign() * self.between(0.3, 5)
            if base.has_data and not self.is_open(base):
                steep = self._swing() / np.diff(np.log(self.at(base)), axis=0)[0]
                usual = np.where(self.chance(0.3) & np.isfinite(steep), steep, usual)
            self.aim(exponent, Target(usual))
        if self.is_open(base):
            whole = exponent.op == "number" and exponent.value > 0 and exponent.value.is_integer()
            size = self.between(0.3, 3) if level is None else np.abs(level)
            self.aim(base, Target(size ** (1 / self.at(exponent)[1])), not whole or (singular and base.op != "add"))

    def _function(self, name: str, argument: Node, level: Any, unit: Any = 1.0) -> None:
        undone = _UNDO[name](level) if level is not None and name in _UNDO else None
        if not argument.has_data:
            self.aim(argument, Target((self.sign(0.8) * self.between(0.1, 3) if undone is None else undone) / unit))
        elif name in _SCALE_FREE:
            size = undone if name == "sqrt" and undone is not None else self.between(0.3, 3)
            self.aim(argument, Target(size), singular=name != "abs")
        elif name in WAVES:
            change = self.between(0.3, 30)
            if (column := wave_column(argument)) is not None:
                gap = np.diff(self.x[column], axis=0)[0]
                turns = self.context.frequencies(column, self.rng, self.count) * gap
                change = np.where(self.chance(0.85), turns, self._swing())
                if argument in self.paired:
                    change = np.where(np.isnan(self.paired[argument]), change, self.paired[argument] * gap)
            self.aim(argument, Target(self.rng.uniform(-np.pi, np.pi, self.count), change))
        else:
            self.aim(argument, Target(undone, self._swing()).times(1 / unit))

    def _swing(self) -> Array:
        return self.sign() * self.between(0.2, 5)

    def _anything(self) -> Array:
        """For a parameter of a function that cannot be looked into: any scale that the data suggests."""
        a, b = self.x[self.rng.integers(len(self.x))]
        gap, y, one = np.abs(b - a), self.y[1], np.ones(self.count)
        scales = np.array([one, gap, 1 / gap, 1 / gap, b, 1 / b, y, y / gap, self.y[0] - y, gap**2, gap**-2])
        scaled = scales[self.rng.integers(len(scales), size=self.count), np.arange(self.count)] * self.between(0.3, 3)
        frequency = self.context.frequencies(0, self.rng, self.count)
        exact = np.where(self.chance(0.7), a, np.where(self.chance(0.5), frequency, 2 * np.pi / frequency))
        return np.where(self.chance(0.25), exact, scaled * self.sign(0.8))
