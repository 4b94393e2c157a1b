"""The shapes of peaks, of height 1 and centred on zero, for many peaks at once.

A shape's *spreads* are its widths, each raised to the power in which the shape is smooth down to zero.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models import voigt
from slopewise.models.expression import Node

_HALF_WIDTH = math.sqrt(2 * math.log(2))  # of a Gaussian, in sigmas
_NEWTON_STEPS = 3  # from a half-width that is good to four digits


class PeakShape(NamedTuple):
    widths: tuple[str, ...]
    powers: tuple[int, ...]
    profile: Callable[..., Sequence[Array]]
    """Given x and the spreads: the value, and its derivatives by each of those."""
    area: Callable[..., Node]
    """As an expression of the widths."""
    half_width: Callable[..., Any]
    """At half height, given the spreads, to four digits or better."""
    unit_widths: tuple[float, ...]
    """Of a typical peak whose half-width is 1."""
    tails: float
    """From 0 for a Gaussian to 1 for a Lorentzian."""

    @property
    def names(self) -> tuple[str, ...]:
        return "a", "center", *self.widths

    def full_width(self, *spreads: float) -> list[float]:
        """At half height, and its derivatives by each spread."""
        x: Any = np.float64(self.half_width(*spreads))
        for _ in range(_NEWTON_STEPS):
            value, slope, *by_spreads = self.profile(x, *spreads)
            x = x - (value - 0.5) / slope
        return [float(2 * x), *(float(-2 * each / slope) for each in by_spreads)]


def _gaussian(x: Array, width: Any) -> Sequence[Array]:
    u = x / width
    value = np.exp(-0.5 * np.minimum(u * u, 200.0))  # further out, products of its values would underflow, slowly
    slope = value * u * (-1 / width)
    return value, slope, -slope * u


def _lorentzian(x: Array, width: Any) -> Sequence[Array]:
    u = x / width
    value = 1 / (1 + u * u)
    slope = value * value * u * (-2 / width)
    return value, slope, -slope * u


def _voigt_density(x: Any, variance: Any, gamma: Any) -> Sequence[Array]:
    value, first, second = voigt.complex_density(x, variance, gamma, range(3))
    return value.real, first.real, second.real / 2, -first.imag


def _voigt(x: Array, variance: Any, gamma: Any) -> Sequence[Array]:
    value, slope, by_variance, by_gamma = _voigt_density(x, variance, gamma)
    top, _, top_by_variance, top_by_gamma = _voigt_density(0.0, variance, gamma)
    value = value / top
    return value, slope / top, (by_variance - value * top_by_variance) / top, (by_gamma - value * top_by_gamma) / top


def _voigt_half_width(variance: Any, gamma: Any) -> Any:
    """Olivero and Longbothum's."""
    return 0.5346 * gamma + np.sqrt(0.2166 * gamma**2 + _HALF_WIDTH**2 * variance)


def _in_proportion(factor: float) -> Callable[[Node], Node]:
    return lambda width: e.mul(e.number(factor), Node("abs", width))


GAUSSIAN = PeakShape(
    ("width",), (1,), _gaussian, _in_proportion(math.sqrt(math.tau)), lambda w: _HALF_WIDTH * w, (1 / _HALF_WIDTH,), 0.0
)
LORENTZIAN = PeakShape(("width",), (1,), _lorentzian, _in_proportion(math.pi), lambda w: w, (1.0,), 1.0)
VOIGT = PeakShape(("width", "gamma"), (2, 1), _voigt, voigt.area, _voigt_half_width, (0.64, 0.42), 0.5)
