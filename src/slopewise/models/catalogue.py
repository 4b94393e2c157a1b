"""The named models. Each is one row: a formula in `x`, and how to choose among answers that draw the same curve."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from slopewise.models.peak_shapes import GAUSSIAN, LORENTZIAN, VOIGT, PeakShape

Values = dict[str, float]
Alternative = Literal["mean of ratios", "line in log y", "line in log x and log y"]
"""Another customary way to estimate a model, which its report shows too."""
MAX_DEGREE = 20
REGRESSION = "linear"
CONSTANT = "constant"


class Named(NamedTuple):
    formula: str
    title: str
    canonical: Callable[[Values], Values] | None = None
    competes: bool = False
    """Whether `compare` tries it unasked. A searched peak or frequency beats a line on pure noise, so those do not."""
    shifting: tuple[str, ...] = ()
    """The parameters that absorb a shift of x, which lets the model be written about a round origin."""
    alternative: Alternative | None = None
    self_evident: bool = False
    """Whether a report need not spell the formula out."""
    through_origin: bool = False
    derived: tuple[str, ...] = ()
    """What it is reported with, each as `name = expression`."""
    peak: PeakShape | None = None
    never_negative: tuple[str, ...] = ()
    """The parameters whose best value may be zero, below which the model has no meaning."""


def _positive_width(v: Values) -> Values:
    return v | {"width": abs(v["width"])}


def _faster_first(v: Values) -> Values:
    return v | {"a1": v["a2"], "k1": v["k2"], "a2": v["a1"], "k2": v["k1"]} if v["k1"] < v["k2"] else v


def _positive_wave(v: Values) -> Values:
    a, omega, phase = v["a"], v["omega"], v["phase"]
    if omega < 0:
        a, omega, phase = -a, -omega, -phase
    return v | {"a": abs(a), "omega": omega, "phase": math.remainder(phase + (math.pi if a < 0 else 0), math.tau)}


def _positive_height(v: Values) -> Values:
    return v | {"a": -v["a"], "k": -v["k"], "c": v["c"] + v["a"]} if v["a"] < 0 else v


def _top_above_bottom(v: Values) -> Values:
    return v | {"top": v["bottom"], "bottom": v["top"], "hill": -v["hill"]} if v["top"] < v["bottom"] else v


def _polynomial(degree: int) -> Named:
    formula = " + ".join(["c0", "c1*x", *(f"c{i}*x^{i}" for i in range(2, degree + 1))])
    return Named(formula, f"Polynomial of degree {degree}", competes=degree <= 3)


CATALOGUE = {
    "line": Named("slope*x + intercept", "Straight line", competes=True, self_evident=True),
    "origin": Named(
        "slope*x",
        "Line through the origin",
        competes=True,
        alternative="mean of ratios",
        self_evident=True,
        through_origin=True,
    ),
    **{f"poly{degree}": _polynomial(degree) for degree in range(2, MAX_DEGREE + 1)},
    CONSTANT: Named("c", "Constant", self_evident=True),
    "log": Named("a + b*log(x)", "Logarithmic curve", competes=True),
    "exp": Named("a*exp(b*x)", "Exponential", competes=True, shifting=("a",), alternative="line in log y"),
    "power": Named("a*x^b", "Power law", competes=True, alternative="line in log x and log y"),
    "decay": Named("a*exp(-k*x) + c", "Exponential decay", competes=True, shifting=("a",)),
    "decay2": Named(
        "a1*exp(-k1*x) + a2*exp(-k2*x) + c",
        "Double exponential decay",
        _faster_first,
        shifting=("a1", "a2"),
        derived=("half_life1 = log(2)/k1", "half_life2 = log(2)/k2"),
    ),
    "gauss": Named("a*exp(-(x - center)^2/(2*width^2)) + c", "Gaussian peak", _positive_width, peak=GAUSSIAN),
    "lorentz": Named("a/(1 + ((x - center)/width)^2) + c", "Lorentzian peak", _positive_width, peak=LORENTZIAN),
    "voigt": Named("a*voigt(x - center, width, gamma) + c", "Voigt peak", peak=VOIGT, never_negative=VOIGT.widths),
    "sine": Named("a*sin(omega*x + phase) + c", "Sine wave", _positive_wave),
    "damped_sine": Named(
        "a*exp(-k*x)*sin(omega*x + phase) + c", "Damped sine wave", _positive_wave, shifting=("a", "phase")
    ),
    "sigmoid": Named("a/(1 + exp(-k*(x - center))) + c", "Sigmoid", _positive_height, competes=True),
    "gompertz": Named(
        "a*exp(-exp(-k*(x - center))) + c",
        "Gompertz curve",
        derived=("lag = center - 1/k", "steepest_slope = a*k/exp(1)"),
    ),
    "dose_response": Named(
        "bottom + (top - bottom)/(1 + (ec50/x)^hill)", "Four-parameter dose response", _top_above_bottom, competes=True
    ),
    "michaelis_menten": Named("vmax*x/(km + x)", "Michaelis-Menten curve", competes=True),
    "segmented": Named("level + slope1*min(x - knot, 0) + slope2*max(x - knot, 0)", "Two lines that meet"),
    "step": Named("if(x < edge, before, after)", "Step"),
}
OTHER_NAMES = {
    "poly1": "line",
    "quadratic": "poly2",
    "cubic": "poly3",
    "exponential": "exp",
    "gaussian": "gauss",
    "lorentzian": "lorentz",
    "logistic": "sigmoid",
    "4pl": "dose_response",
}


def lookup(text: str) -> str | None:
    """The name of the model that `text` names, whatever its case and hyphens; `linear` is one."""
    name = text.strip().lower().replace("-", "_")
    name = OTHER_NAMES.get(name, name)
    return name if name in CATALOGUE or name == REGRESSION else None


def competitors() -> list[str]:
    """The models that `compare` tries unasked."""
    return [name for name, row in CATALOGUE.items() if row.competes]


def takes_penalty(model: object) -> bool:
    """Whether, as asked for, the model is an intercept and a coefficient for each column or each power of x."""
    name = lookup(model) if isinstance(model, str) else None
    return name in (REGRESSION, "line", *(f"poly{degree}" for degree in range(2, MAX_DEGREE + 1)))


def takes_many_x(model: object) -> bool:
    """Whether, as asked for, the model takes every spare column, and text as categories."""
    return isinstance(model, str) and lookup(model) == REGRESSION
