"""Values of the functions that NumPy lacks. SciPy's take long to import, so each is imported when first used."""

from collections.abc import Callable
from typing import Any

import numpy as np


def from_scipy(name: str) -> Callable[..., Any]:
    def evaluate(*args: Any) -> Any:
        from scipy import special

        return getattr(special, name)(*args)

    evaluate.__name__ = name
    return evaluate


def lambert_w(u: Any) -> Any:
    """The principal branch, which has no real value below -1/e."""
    from scipy.special import lambertw

    w = lambertw(u)
    return np.where(u == -1 / np.e, -1.0, np.where(w.imag == 0, w.real, np.nan))


def sinc(u: Any) -> Any:
    return np.where(u == 0, 1.0, np.sin(u) / u)


def spherical_bessel(order: Any, u: Any) -> Any:
    """Of order 0 it is sinc, whose derivatives are sums of these and so lose no digits near 0."""
    from scipy.special import spherical_jn

    return spherical_jn(int(order), np.abs(u)) * np.where(u < 0, (-1) ** int(order), 1)


def comparing(holds: np.ufunc) -> Callable[[Any, Any], Any]:
    """A comparison as 1 or 0, which has no value where a side has none."""
    return lambda a, b: _blanked(holds(a, b).astype(float), np.isnan(a) | np.isnan(b))


def choose(condition: Any, then: Any, otherwise: Any) -> Any:
    return _blanked(np.where(condition == 1, then, otherwise), np.isnan(condition))


def _blanked(values: Any, lacking: Any) -> Any:
    return np.where(lacking, np.nan, values) if lacking.any() else values
