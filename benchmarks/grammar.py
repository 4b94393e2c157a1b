"""Curve-fitting problems composed at random: a formula from a grammar, a design, units, noise and constraints.

A formula is a sum or product of shapes, each in one of its customary spellings, with an amplitude and a baseline that
are spelt in several ways too. Nothing is drawn again for being hard.
"""

import re
from typing import NamedTuple

import numpy as np

from benchmarks.planted import Dice, Planted

MOST_ROWS = 500_000


class Drawn(NamedTuple):
    problem: Planted
    options: dict
    """`fixed` and `bounds`."""
    noise: float
    kinds: tuple


class Axis:
    """The x values, and random positions and lengths along them."""

    def __init__(self, dice, n):
        self.d, self.n, self.span = dice, n, 10 * dice.u
        self.low = self.span * dice.rng.choice([0, 0.02, 0.2, 2], p=[0.4, 0.3, 0.2, 0.1])
        even = np.linspace(0, 1, n)
        designs = (even, (np.arange(n) + dice.rng.random(n)) / n, dice.rng.random(n), even**2)
        self.x = self.low + self.span * designs[dice.rng.choice(4, p=[0.55, 0.15, 0.2, 0.1])]
        self.high = self.low + self.span

    def place(self):
        return self.low + self.span * self.d.rng.uniform(0.2, 0.8)

    def width(self):
        """At least a few rows, and at most a fifth of the range."""
        return self.span * self.d(min(max(2 / self.n, 0.003), 0.15), 0.2)

    def scale(self):
        return self.high * self.d(0.12, 0.8)

    def period(self):
        return self.span / self.d(1, max(min(self.n / 8, 200), 1.2))

    def phase(self):
        return self.d(-3, 3)


# Each shape is of order one. A name that ends in # gets the number of its part.
# fmt: off
SHAPES = {
    "peak": [
        lambda a: ("exp(-(x - m#)^2/(2*w#^2))", dict(m=a.place(), w=a.width())),
        lambda a: ("exp(-((x - m#)/w#)^2)", dict(m=a.place(), w=a.width())),
        lambda a: ("exp(-k#*(x - m#)^2)", dict(m=a.place(), k=a.width() ** -2)),
        lambda a: ("exp(-(x - m#)^2/w#)", dict(m=a.place(), w=a.width() ** 2)),
        lambda a: ("(1/(1 + ((x - m#)/w#)^2))", dict(m=a.place(), w=a.width())),
        lambda a: ("(w#^2/((x - m#)^2 + w#^2))", dict(m=a.place(), w=a.width())),
        lambda a: ("(1/cosh((x - m#)/w#)^2)", dict(m=a.place(), w=a.width())),
        lambda a: ("exp(-abs(x - m#)/w#)", dict(m=a.place(), w=a.width())),
        lambda a: ("exp(1 - (x - m#)/w# - exp(-(x - m#)/w#))", dict(m=a.place(), w=a.width())),
        lambda a: ("(x/t#)*exp(1 - x/t#)", dict(t=a.scale() / 2)),
    ],
    "step": [
        lambda a: ("(1/(1 + exp(-k#*(x - m#))))", dict(m=a.place(), k=a.d.sign() * 2 / a.width())),
        lambda a: ("(1/(1 + exp((m# - x)/w#)))", dict(m=a.place(), w=a.d.sign() * a.width() / 2)),
        lambda a: ("(1/(1 + exp(p# + k#*x)))", dict(k=(k := a.d.sign() * 2 / a.width()), p=-k * a.place())),
        lambda a: ("tanh((x - m#)/w#)", dict(m=a.place(), w=a.width())),
        lambda a: ("erf(k#*(x - m#))", dict(m=a.place(), k=1 / a.width())),
        lambda a: ("arctan((x - m#)/w#)", dict(m=a.place(), w=a.width())),
        lambda a: ("exp(-exp(-k#*(x - m#)))", dict(m=a.place(), k=2 / a.width())),
        lambda a: ("(1/(1 + (x/m#)^h#))", dict(m=(m := a.place()), h=a.d(1, 4) * max(m / a.span, 1))),
        lambda a: ("(1 - exp(-(x/m#)^h#))", dict(m=(m := a.place()), h=a.d(1.5, 4) * max(m / a.span, 1))),
    ],
    "wave": [
        lambda a: ("sin(w#*x + p#)", dict(w=2 * np.pi / a.period(), p=a.phase())),
        lambda a: ("cos(2*pi*x/t# + p#)", dict(t=a.period(), p=a.phase())),
        lambda a: ("sin(2*pi*f#*(x - m#))", dict(f=1 / a.period(), m=a.place())),
        lambda a: ("cos(w#*x)", dict(w=2 * np.pi / a.period())),
        lambda a: ("sin(w#*x + p#)^2", dict(w=np.pi / a.period(), p=a.phase())),
    ],
    "decay": [
        lambda a: ("exp(-k#*x)", dict(k=a.d.rng.choice([1, 1, -0.3]) / a.scale())),
        lambda a: ("exp(-x/t#)", dict(t=a.d.rng.choice([1, 1, -3]) * a.scale())),
        lambda a: ("(1 - exp(-k#*x))", dict(k=1 / a.scale())),
        lambda a: ("2^(-x/t#)", dict(t=a.scale())),
    ],
    "rational": [
        lambda a: ("(x/(k# + x))", dict(k=a.scale())),
        lambda a: ("(1/(1 + k#*x))", dict(k=a.d.rng.choice([1 / a.scale(), 1 / a.scale(), -a.d(0.4, 0.85) / a.high]))),
        lambda a: ("(1/(1 + x/k#)^2)", dict(k=a.scale())),
        lambda a: ("(x/(k# + x + x^2/q#))", dict(k=a.scale() / 4, q=a.scale())),
        lambda a: ("(1/(1 + p#*x + q#*x^2))", dict(q=(q := a.place() ** -2), p=-a.d(0.5, 1.7) * q**0.5)),
    ],
    "log": [
        lambda a: ("log(1 + k#*x)", dict(k=3 / a.scale())),
        lambda a: ("log10(1 + x/k#)", dict(k=a.scale() / 3)),
        lambda a: ("log(x + k#)", dict(k=a.scale() / 5)),
        lambda a: ("sqrt(1 + (x/k#)^2)", dict(k=a.scale())),
        lambda a: ("x^h#", dict(h=a.d(0.3, 3))),
        lambda a: ("log(1 + exp((x - m#)/w#))", dict(m=a.place(), w=a.span * a.d(0.03, 0.15))),
    ],
}
# fmt: on
_PRODUCTS = [("wave", kind) for kind in ("wave", "peak", "decay", "step", "rational")]
_PRODUCTS += [("step", "decay"), ("step", "step"), ("rational", "decay"), ("log", "decay")]
_FEWEST_ROWS_PER_PARAMETER = 2.5


def _line(d, axis, curve_size):
    """A straight line under other parameters."""
    slope, root = d.sign() * curve_size / axis.span, d.sign() * d(0.1, 3) * axis.span
    spellings = [
        ("(x - x0)/r", dict(x0=root, r=1 / slope)),
        ("s*(x - x0)", dict(x0=root, s=slope)),
        ("y0*(1 + s*x)", dict(y0=-slope * root, s=-1 / root)),
        ("y0*(1 - x/x0)", dict(y0=-slope * root, x0=root)),
        ("x/r + y0", dict(r=1 / slope, y0=-slope * root)),
        ("(y0 - x)/(2*r)", dict(r=-0.5 / slope, y0=root)),
    ]
    return spellings[d.rng.integers(len(spellings))]


def _shape(axis, kind, number):
    text, truth = SHAPES[kind][axis.d.rng.integers(len(SHAPES[kind]))](axis)
    return text.replace("#", str(number)), {f"{name}{number}": value for name, value in truth.items()}


def _term(axis, kinds, first):
    """An amplitude times one shape or two."""
    d, shapes = axis.d, [_shape(axis, kind, first + i) for i, kind in enumerate(kinds)]
    text, truth = "*".join(text for text, _ in shapes), {k: v for _, each in shapes for k, v in each.items()}
    size = np.ptp(Planted(text, {"x": np.linspace(axis.low, axis.high, 4000)}, truth).curve(truth))
    amplitude = d.rng.choice([1, 1, -1]) * d(0.4, 2.5) * d.v / size
    if d.rng.random() < 0.15:
        return f"{text}/a{first}", truth | {f"a{first}": 1 / amplitude}
    return f"a{first}*{text}", truth | {f"a{first}": amplitude}


def _formula(axis):
    d = axis.d

    def any_kind():
        return (str(d.rng.choice(list(SHAPES), p=[0.25, 0.2, 0.15, 0.15, 0.13, 0.12])),)

    form = d.rng.choice(["line", "one", "product", "two", "three"], p=[0.06, 0.48, 0.18, 0.24, 0.04])
    if form == "line":
        return *_line(d, axis, d.v), ("line",)
    count = {"one": 1, "two": 2, "three": 3}.get(form)
    parts = [any_kind() for _ in range(count)] if count else [_PRODUCTS[d.rng.integers(len(_PRODUCTS))]]
    terms = [_term(axis, kinds, 2 * i + 1) for i, kinds in enumerate(parts)]
    text, truth = " + ".join(text for text, _ in terms), {k: v for _, each in terms for k, v in each.items()}
    level, kinds = d(-2, 2) * d.v, tuple("*".join(each) for each in parts)
    baseline = d.rng.choice(["none", "constant", "line", "relative", "between"], p=[0.3, 0.42, 0.12, 0.08, 0.08])
    if baseline == "none":
        return text, truth, kinds
    if baseline == "line":
        return f"{text} + c + b*x", truth | {"c": level, "b": d(-1, 1) * d.v / axis.span}, kinds
    if baseline == "relative" and text.startswith("a1*") and count == 1:
        return f"c*(1 + {text})", truth | {"c": level, "a1": truth["a1"] / level}, kinds
    if baseline == "between" and text.startswith("a1*"):
        return f"c + (a1 - c){text[2:]}", truth | {"c": level, "a1": truth["a1"] + level}, kinds
    return f"{text} + c", truth | {"c": level}, kinds


def _constraints(d, axis, truth):
    """Some bounds hold the planted value, and some cut it off."""
    options, names = {}, list(d.rng.permutation(list(truth)).tolist())
    if len(names) > 2 and d.rng.random() < 0.15:
        name = names.pop()
        options["fixed"] = {name: truth[name]}
    if d.rng.random() < 0.25:
        options["bounds"] = {}
        for name in names[: d.rng.integers(1, len(names) + 1)]:
            value = truth[name]
            size = axis.span / 5 if re.fullmatch(r"m\d", name) else abs(value)
            signed = (0, None) if value > 0 else (None, 0)
            around = (value - d(0.1, 0.9) * size, value + d(0.1, 5) * size)
            options["bounds"][name] = (signed, around)[d.rng.integers(2)]
        if d.rng.random() < 0.3:
            gap = d(0.02, 0.2) * size
            options["bounds"][name] = ((value + gap, None), (None, value - gap))[d.rng.integers(2)]
    return options


def _row_count(d, most):
    low, high = [(5, 20), (20, 300), (300, 10_000), (10_000, MOST_ROWS)][d.rng.choice(4, p=[0.2, 0.66, 0.12, 0.02])]
    return min(round(d(low, high)), most)


def draw(seed, most_rows=MOST_ROWS):
    """Noise is from 0.3% to 8% of the curve's range, and on many rows up to as large as that range."""
    d = Dice(seed)
    n = _row_count(d, most_rows)
    while True:
        axis = Axis(d, n)
        formula, truth, kinds = _formula(axis)
        if _FEWEST_ROWS_PER_PARAMETER * len(truth) <= n:
            break
    problem = Planted(formula, {"x": axis.x}, truth)
    curve = problem.curve(truth)
    noise = np.ptp(curve) * d(0.003, min(0.08 * max(n / 300, 1) ** 0.5, 1))
    problem.columns["y"] = curve + noise * d.rng.normal(size=n)
    return Drawn(problem, _constraints(d, axis, truth), noise, kinds)
