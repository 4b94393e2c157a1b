"""The Voigt profile, a Gaussian convolved with a Lorentzian, and its derivatives of any order.

With z = x + i*gamma and v the Gaussian's variance, the density is the real part of G(z) = w(z/sqrt(2v))/sqrt(2*pi*v),
where w is Faddeeva's function. So d/dgamma is i*d/dz; and d/dv is half of d²/dz², as for anything that diffuses.
The derivatives follow from v*G' = i/pi - z*G. That cancels far from the centre, and everywhere as v goes to zero, so
there the series G = (i/pi) * sum of (2k - 1)!! * v^k / z^(2k + 1) takes over.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.expression import Node

_FAR = 12  # Gaussian sigmas: here the recurrence and the series both keep ten digits of the second derivative
_TERMS = 12


def complex_density(x: Any, variance: Any, gamma: Any, orders: range) -> Array:
    """These derivatives of G, along a new first axis."""
    z, variance = np.broadcast_arrays(x + 1j * gamma, variance)
    near = z.real**2 + z.imag**2 < _FAR**2 * variance
    found = np.empty((len(orders), *z.shape), complex)
    for where, method in ((near, _by_recurrence), (~near, _by_series)):
        if where.any():
            found[:, where] = method(z[where], variance[where], orders)
    return found


def _by_recurrence(z: Array, variance: Array, orders: range) -> list[Array]:
    from scipy.special import wofz

    scale = 1 / np.sqrt(2 * variance)
    found = [wofz(z * scale) * (scale / math.sqrt(math.pi))]
    for n in range(orders[-1]):
        lower = n * found[n - 1] if n else -1j / math.pi
        found.append((lower + z * found[n]) * (-1 / variance))
    return found[orders[0] :]


def _by_series(z: Array, variance: Array, orders: range) -> list[Array]:
    inverse = 1 / z
    ratio = variance * inverse * inverse
    return [np.polyval(_coefficients(n), ratio) * inverse ** (n + 1) for n in orders]


@cache
def _coefficients(order: int) -> Array:
    """Highest power first."""
    terms = [math.prod(range(1, 2 * k, 2)) * math.perm(2 * k + order, order) for k in reversed(range(_TERMS))]
    return np.array(terms, float) * ((-1) ** order * 1j / math.pi)


def voigt(x: Any, width: Any, gamma: Any) -> Any:
    """Of height 1. The signs of the widths do not matter."""
    from scipy.special import voigt_profile

    size = np.hypot(width, gamma)
    width, gamma = np.abs(width) / size, np.abs(gamma) / size
    return voigt_profile(x / size, width, gamma) / voigt_profile(0.0, width, gamma)


class _Density(NamedTuple):
    """The density as a function of x, the variance and gamma, differentiated so many times by each."""

    by_x: int = 0
    by_variance: int = 0
    by_gamma: int = 0

    def __call__(self, x: Any, variance: Any, gamma: Any) -> Any:
        order = self.by_x + 2 * self.by_variance + self.by_gamma
        (value,) = complex_density(x, variance, np.abs(gamma), range(order, order + 1))
        turn = np.where(gamma < 0, -1j, 1j) ** self.by_gamma
        return (value * turn).real / 2**self.by_variance

    def partial(self, index: int) -> "_Density":
        return _Density(*(count + (i == index) for i, count in enumerate(self)))


def area(width: Node, gamma: Node) -> Node:
    """Under `voigt`."""
    return e.div(e.ONE, Node("call", e.ZERO, e.power(width, e.TWO), gamma, value=_Density()))


def partials(x: Node, width: Node, gamma: Node, value: Node) -> tuple[Node, Node, Node]:
    """Of `voigt`, which is the density over its value at the centre."""

    def density(at: Node, kind: _Density) -> Node:
        return Node("call", at, e.power(width, e.TWO), gamma, value=kind)

    top = density(e.ZERO, _Density())

    def by_a_width(kind: _Density) -> Node:
        return e.div(e.sub(density(x, kind), e.mul(value, density(e.ZERO, kind))), top)

    by_width = e.mul(e.mul(e.TWO, width), by_a_width(_Density(by_variance=1)))
    return e.div(density(x, _Density(by_x=1)), top), by_width, by_a_width(_Density(by_gamma=1))
