"""Plausible values for a formula's parameters, read from its structure and the data, never from names.

Each draw picks two rows, a and b, and works down the formula. An offset cancels its neighbours at a, so positions land
inside the data. A multiplier is sized so that a function's argument changes by about 1 from a to b, or so that the
terms of a sum are alike at b. All of that holds in any units.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.operators import UNDO
from slopewise.models.tape import Tape
from slopewise.solve.local.separable import Separable
from slopewise.solve.search.waves import WAVES, Spectrum, wave_column, waves_in

_UNDO: dict[str, Callable[[Array], Array]] = UNDO | {"exp": lambda v: np.log(np.abs(v)), "abs": np.abs}
_SCALE_FREE = ("log", "log10", "log2", "sqrt", "abs")


class Want(NamedTuple):
    level: Any = None
    """The value at b or, if a change is wanted too, at a."""
    change: Any = None

    def times(self, factor: Any) -> "Want":
        return Want(*(None if each is None else each * factor for each in self))


class SamplingContext:
    """The rows, sorted along their first input, and what the best curve so far leaves unexplained.

    The arrays may have one row for each of many curves, which then take equal runs of the draws.
    """

    def __init__(self, block: Block, residuals: Array, total: int = 0) -> None:
        """The rows may be a sample of `total`."""
        self.block, self.residuals, self.total = block, residuals, total
        r = np.atleast_2d(residuals)
        shares = (r / (np.abs(r).max(axis=1, keepdims=True) + 1e-300)) ** 2 + 1e-12
        self.interest = np.cumsum(shares / shares.sum(axis=1, keepdims=True))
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
    """`given` is parameters by draws. Its NaNs among the stepped parameters are filled in."""
    drawing = _Drawing(context, rng, dict(zip(model.names, given, strict=True)), bounds)
    for term in model.terms:
        if drawing.is_open(term):
            drawing.pick_rows()
            drawing.aim(term, Want())
    if drawing.is_open(model.offset):
        drawing.pick_rows()
        # Beside a linear term, only the variation is known.
        range_of_y = drawing.sign() * drawing.per_curve(np.ptp(context.block.y, axis=-1))
        drawing.aim(model.offset, Want(np.where(drawing.chance(0.6 * bool(model.terms)), range_of_y, drawing.y[1])))
    return np.array([drawing.values.get(name, np.nan_to_num(row)) for name, row in drawing.given.items()])


@lru_cache(maxsize=1024)
def _tape(node: Node) -> tuple[Tape, tuple[str, ...]]:
    names = tuple(node.params)
    return Tape(names, [node]), names


class _Drawing:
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
        striking = np.searchsorted(context.interest, curve + self.rng.random(self.count)) - curve * n
        a = np.where(self.chance(0.5), a, np.clip(striking, 0, n - 1))
        near = a + (self.sign() * self.between(1, n)).astype(np.intp)
        rows = np.array([a, np.where(self.chance(0.6) & (near >= 0) & (near < n), near, b)]) + curve * n
        self.x, self.y = [column.take(rows, mode="wrap") for column in context.block.x], context.block.y.take(rows)

    def per_curve(self, values: Any) -> Array:
        return np.repeat(values, self.count // self.context.curves)

    def is_open(self, node: Node) -> bool:
        return not node.params <= self.values.keys()

    def at(self, node: Node) -> Array:
        """The value at a and at b."""
        tape, names = _tape(node)
        return tape.run(tape.load(self.x, [self.values[name] for name in names]))[0] + np.zeros((2, self.count))

    def aim(self, node: Node, want: Want, singular: bool = False) -> None:
        """Draw the node's open parameters. It is `singular` if the curve breaks where it is zero."""
        if not self.is_open(node):
            return
        if node.op == "param":
            self._set(node.value, self.sign(0.8) * self.between(0.1, 10) if want.level is None else want.level)
        elif node.op == "add":
            self._sum(e.summands(node), want, singular)
        elif node.op in ("mul", "div", "neg"):
            self._product(e.factors(node), want, singular)
        elif node.op == "pow":
            self._power(node.args[0], node.args[1], want.level if want.change is None else want.change, singular)
        elif node.op == "call":
            for arg in node.args:
                self.aim(arg, Want(self._anything()))
        else:
            self._function(node.op, node.args[0], want.level if want.change is None else None)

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

    def _sum(self, terms: list[tuple[int, Node]], want: Want, singular: bool) -> None:
        for sign, term in sorted(terms, key=lambda each: not each[1].has_data):
            if not self.is_open(term):
                continue
            done = [(s, t) for s, t in terms if not self.is_open(t)]
            rest = sum(s * self.at(t) for s, t in done) + np.zeros((2, self.count))
            varies = any(t.has_data for _, t in done)
            if want.change is not None and term.has_data:
                target = Want(None, want.change * (self.sign() * self.between(0.1, 2) if varies else 1))
            elif want.change is not None:
                target = Want(self.rng.normal(0, 0.5, self.count) + (0 if want.level is None else want.level) - rest[0])
            elif not done:
                target = want.times(self.between(0.3, 1.5))
            elif term.has_data:
                target = Want(rest[1] * sign * self.sign(0.7) * self.between(0.1, 5))
            elif varies:
                target = Want(self._offset(rest, singular))
            else:
                target = Want(
                    rest[1] * self.sign() * self.between(0.1, 5) if want.level is None else want.level - rest[1]
                )
            self.aim(term, target.times(sign))

    def _offset(self, rest: Array, singular: bool) -> Array:
        """What to add to `rest`: enough to cancel it at a, or to put its zero somewhere outside the data."""
        seen = np.where(np.isfinite(rest), rest, np.nan).reshape(2, self.context.curves, -1)
        low, high = (self.per_curve(extreme.reduce(seen, axis=(0, 2))) for extreme in (np.fmin, np.fmax))
        room = self.between(0.05, 20)
        beyond = np.where(self.chance(0.6), (rest[1] - low) * room - low, (rest[1] - high) * room - high)
        outside = np.where(self.chance(0.5), beyond, rest[1] * self.between(0.1, 10))
        inside = 1e-3 * (rest[0] - rest[1]) - rest[0]  # just off the row, where sin(u)/u would have no value
        return np.where(self.chance(0.1 if singular else 0.85), inside, outside)

    def _product(self, parts: list[tuple[int, Node]], want: Want, singular: bool) -> None:
        def freedom(part: tuple[int, Node]) -> int:
            """The factor that can scale the product most directly is left for last."""
            node = part[1]
            scales = node.op == "add" and all(term.params for term in node.args)
            return 0 if not self.is_open(node) else 4 if not node.has_data else 3 if scales else 1 + (node.op == "exp")

        if want.level is not None:
            # A factor that also appears inside the others, as in a*exp(-b*x/a), must have its size first.
            for k, part in parts:
                if k > 0 and part.op == "param" and any(o.has_data and part.value in o.params for _, o in parts):
                    self.aim(part, Want(want.level))
                    break
        self._pair_waves([part for _, part in parts])
        *others, (exponent, last) = sorted(parts, key=freedom)
        rest = np.ones((2, self.count))
        for k, other in others:
            self.aim(other, Want(), singular or k < 0)
            rest = rest * self.at(other) ** k
        if want.change is None:
            target = Want(None if want.level is None else (want.level / rest[1]) ** exponent)
        elif not last.has_data:
            target = Want((want.change / (rest[1] - rest[0])) ** exponent)
        elif exponent > 0 and not any(other.has_data for _, other in others):
            target = want.times(1 / rest[1])
        else:
            target = Want((want.change / rest[1]) ** exponent)
        self.aim(last, target, singular or exponent < 0)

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
            self.aim(exponent, Want())
            self.aim(base, Want(np.exp(self._swing() / np.diff(self.at(exponent), axis=0)[0])))
            return
        if self.is_open(exponent):
            usual = self.sign() * self.between(0.3, 5)
            if base.has_data and not self.is_open(base):
                steep = self._swing() / np.diff(np.log(self.at(base)), axis=0)[0]
                usual = np.where(self.chance(0.3) & np.isfinite(steep), steep, usual)
            self.aim(exponent, Want(usual))
        if self.is_open(base):
            whole = exponent.op == "number" and exponent.value > 0 and exponent.value.is_integer()
            size = self.between(0.3, 3) if level is None else np.abs(level)
            self.aim(base, Want(size ** (1 / self.at(exponent)[1])), not whole or (singular and base.op != "add"))

    def _function(self, name: str, argument: Node, level: Any, unit: Any = 1.0) -> None:
        undone = _UNDO[name](level) if level is not None and name in _UNDO else None
        if not argument.has_data:
            self.aim(argument, Want((self.sign(0.8) * self.between(0.1, 3) if undone is None else undone) / unit))
        elif name in _SCALE_FREE:
            self.aim(
                argument, Want(undone if name == "sqrt" and undone is not None else self.between(0.3, 3)), name != "abs"
            )
        elif name in WAVES:
            column, change = wave_column(argument), self.between(0.3, 30)
            if column is not None:
                gap = np.diff(self.x[column], axis=0)[0]
                turns = self.context.frequencies(column, self.rng, self.count) * gap
                change = np.where(self.chance(0.85), turns, self._swing())
                if argument in self.paired:
                    change = np.where(np.isnan(self.paired[argument]), change, self.paired[argument] * gap)
            self.aim(argument, Want(self.rng.uniform(-np.pi, np.pi, self.count), change))
        else:
            self.aim(argument, Want(undone, self._swing()).times(1 / unit))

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
