"""A model tied to the columns it reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.catalogue import CATALOGUE, REGRESSION, Alternative, Named, Values
from slopewise.models.categories import Family, families_in, pooled
from slopewise.models.curve import Curve, curve_of
from slopewise.models.design import Design, design_of
from slopewise.models.expression import Node
from slopewise.models.opaque import Opaque, Traits, opaque_in
from slopewise.models.parser import parse
from slopewise.models.signature import Function
from slopewise.models.sums import Part, parts_of, row_of, spelt

MAX_COEFFICIENTS = 5000
_TRACE = 1e-12  # of a peak's height: so small a change of its shape is rounding
_ORIGIN_SPANS = 2  # zero is "far" when it lies this many spans outside the range of x
_SPAN_SLACK, _ORIGIN_SLACK = 1e-9, 1e-6  # so that a span or an x that is round but for rounding counts as round


@dataclass(frozen=True)
class Model:
    name: str
    """A name from the catalogue, `linear`, a formula as typed, or a function's name."""
    expr: Node
    params: tuple[str, ...]
    left: Node | None = None
    """The formula's left side, unless that is just the response. Its data are the inputs, the response, the extras."""
    origin: float = 0.0
    function: Function | None = None
    """The Python function that the expression was traced from, or that it calls."""

    @property
    def has_formula(self) -> bool:
        """False for a function that can only be called."""
        return self.opaque is None

    @property
    def is_typed(self) -> bool:
        """Whether the user named its parameters, in a formula or a function."""
        return not (self.named or self.is_regression)

    @property
    def is_regression(self) -> bool:
        """Whether it has a coefficient for each x column, and for each category of a text one."""
        return self.name == REGRESSION and self.function is None

    @property
    def title(self) -> str:
        if self.named:
            return self.named.title
        return "Linear model" if self.is_regression else "Fit"

    @property
    def shifting(self) -> tuple[str, ...]:
        """The parameters that absorb a shift of x."""
        return self.named.shifting if self.named else ()

    @property
    def canonical(self) -> Callable[[Values], Values] | None:
        """Chooses among values that draw the same curve."""
        return self.named.canonical if self.named else None

    @property
    def alternative(self) -> Alternative | None:
        return self.named.alternative if self.named else None

    @property
    def through_origin(self) -> bool:
        """Whether passing through (0, 0) is the point of the model, so that its chart should show it."""
        return bool(self.named and self.named.through_origin)

    @property
    def needs_no_formula(self) -> bool:
        """Whether its title and its parameters' names say it all."""
        return self.is_regression or bool(self.named and self.named.self_evident)

    @property
    def opaque(self) -> Opaque | None:
        """The function, if it can only be called."""
        return opaque_in(self.expr)

    @property
    def traits(self) -> Traits:
        """An expression is row-wise, smooth and quick."""
        return (self.opaque and self.opaque.traits) or Traits()

    def calling(self, **changes: Any) -> Model:
        """The model, with more known of its `opaque` function."""
        return replace(self, expr=Node("call", *self.expr.args, value=replace(self.expr.value, **changes)))

    @property
    def named(self) -> Named | None:
        return None if self.function else row_of(self.name)

    @property
    def parts(self) -> tuple[Part, ...]:
        """Of a sum of named models, or of a named peak and its baseline."""
        return () if self.function else parts_of(self.name)

    @property
    def peaks(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.is_peak)

    @property
    def areas(self) -> dict[str, Node]:
        """Numbered as the peaks' heights are."""
        return {"area" + part.names["a"].removeprefix("a"): part.area for part in self.peaks}

    @property
    def is_sum(self) -> bool:
        return bool(self.parts) and self.name not in CATALOGUE

    @property
    def places_peaks(self) -> bool:
        """Whether its peaks are placed one at a time. The general search serves one peak of one width as well."""
        return any(self.is_sum or len(part.shape.widths) > 1 for part in self.peaks)

    @property
    def derived(self) -> tuple[str, ...]:
        """The functions of its parameters that it is reported with."""
        return self.named.derived if self.named else ()

    @property
    def domain(self) -> dict[str, tuple[float, float]]:
        """The bounds that it has of itself."""
        return dict.fromkeys(self.named.never_negative if self.named else (), (0.0, math.inf))

    def without_traces(self, values: Mapping[str, float]) -> Values:
        """With zero for any width that the other width of its peak leaves no trace of."""
        found = dict(values)
        for part in self.peaks:
            powers = {part.names[name]: power for name, power in zip(part.shape.widths, part.shape.powers, strict=True)}
            whole = sum(abs(values.get(name, 0.0)) for name in powers)
            found |= {k: 0.0 for k, p in powers.items() if k in values and abs(values[k]) < _TRACE ** (1 / p) * whole}
        return found

    def with_peaks(self, kinds: Sequence[str]) -> Model:
        """A sum, with its peaks of these kinds from left to right."""
        each = iter(kinds)
        name = spelt([next(each) if part.is_peak else part.kind for part in self.parts])
        return named_model(name).about(self.origin)

    @property
    def families(self) -> list[Family]:
        """What each `name[column]` of its formula stands for."""
        return list(families_in(self.expr).values())

    @property
    def pooled(self) -> Model:
        """With one parameter for all the levels of each family."""
        if not self.families:
            return self
        expr = pooled(self.expr)
        return replace(self, expr=expr, params=tuple(e.leaves(expr, "param")))

    @property
    def curve(self) -> Curve:
        return curve_of(self.expr, self.params)

    @property
    def design(self) -> Design | None:
        return design_of(self.expr, self.params)

    def holding(self, values: Mapping[str, float]) -> Model:
        """The model with these parameters turned into constants."""
        if not values:
            return self
        return replace(
            self, expr=e.substitute(self.expr, values), params=tuple(p for p in self.params if p not in values)
        )

    def about(self, origin: float) -> Model:
        """A named model of x - origin."""
        if origin == self.origin:
            return self
        plain = replace(named_model(self.name), origin=origin)
        expr = e.add(*map(plain.expression_of, plain.parts)) if plain.is_sum else _about(plain.expr, origin)
        return replace(plain, expr=expr)

    def expression_of(self, part: Part) -> Node:
        """Only an exponential part is written about the origin."""
        expr = _in_x(part.formula)
        return _about(expr, self.origin) if self.origin and CATALOGUE[part.kind].shifting else expr


def _about(expr: Node, origin: float) -> Node:
    shifted = e.sub(e.data(0), e.number(origin))
    return e.rewrite(expr, lambda n: shifted if n.op == "data" else n)


def round_origin(low: float, high: float) -> float:
    """A round x near the data if zero is far away, where an exponential's amplitude would overflow. Otherwise zero."""
    span = high - low
    if not span > 0 or max(low, -high) <= _ORIGIN_SPANS * span:
        return 0.0
    digits = -math.floor(math.log10(span * (1 + _SPAN_SLACK)))
    unit = 10.0**-digits
    return round(math.floor(low / unit + _ORIGIN_SLACK) * unit, digits)


@lru_cache
def named_model(name: str) -> Model:
    expr = _in_x((row_of(name) or CATALOGUE[name]).formula)
    return Model(name, expr, tuple(e.leaves(expr, "param")))


@lru_cache(maxsize=256)
def _in_x(formula: str) -> Node:
    return e.rewrite(
        parse(formula).right, lambda n: n if n.op != "name" else e.data(0) if n.value == "x" else e.param(n.value)
    )


@lru_cache(maxsize=16)
def linear_model(columns: tuple[str, ...], levels: tuple[Sequence[Any] | None, ...]) -> Model:
    """An intercept and one coefficient a column. A text column has one for each level but its first."""
    terms: list[tuple[str, Node]] = [("intercept", e.ONE)]
    for i, (name, categories) in enumerate(zip(columns, levels, strict=True)):
        if categories is None:
            terms.append((name, e.data(i)))
            continue
        present = [(code, level) for code, level in enumerate(categories) if level is not None]
        terms += [(f"{name}[{level}]", Node("is", e.data(i), value=float(code))) for code, level in present[1:]]
    names = tuple(name for name, _ in terms)
    if len(names) > MAX_COEFFICIENTS:
        raise InputError(
            f"The model has {len(names):,} coefficients; the limit is {MAX_COEFFICIENTS:,}. Use fewer x columns."
        )
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two coefficients would be called {twice!r}. Rename that column or leave it out of x.")
    return Model(REGRESSION, e.add(*(e.mul(e.param(name), term) for name, term in terms)), names)
