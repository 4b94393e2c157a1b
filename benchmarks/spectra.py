"""Random spectra of up to five resolved peaks, against SciPy started at the planted answer."""

import secrets
import statistics
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import voigt_profile

import slopewise as sw

SHAPES = {
    "gauss": lambda u, width: np.exp(-0.5 * (u / width) ** 2),
    "lorentz": lambda u, width: 1 / (1 + (u / width) ** 2),
    "voigt": lambda u, width, gamma: voigt_profile(u, width, gamma) / voigt_profile(0, width, gamma),
}
_SAME = 1e-4  # residual sums this close are one minimum
_RUNS = 200  # of each shape


class Planted(NamedTuple):
    model: str
    x: np.ndarray
    y: np.ndarray
    least: float
    """The residual sum that SciPy reaches."""


def plant(shape, seed):
    """Neighbours lie at least their mean full width apart. The least peak is 5 to 200 times the noise."""
    rng = np.random.default_rng(seed)
    count, sloping, n = int(rng.integers(1, 6)), int(rng.integers(2)), int(10 ** rng.uniform(2.2, 3.3))
    while True:
        centres = np.sort(rng.uniform(0.08, 0.92, count))
        halves = 10 ** rng.uniform(np.log10(max(0.005, 2 / n)), np.log10(0.08), count)
        if (np.diff(centres) > halves[1:] + halves[:-1]).all():
            break
    share = rng.uniform(0.1, 0.9, count)
    widths = {"gauss": [halves / 1.1774], "lorentz": [halves], "voigt": [halves * (1 - share) ** 0.5 / 1.1774]}[shape]
    widths += [halves * share] * (shape == "voigt")
    heights = 10 ** rng.uniform(-1, 0, count) * rng.choice([1, 1, 1, -1])
    truth = np.r_[np.ravel([heights, centres, *widths]), rng.normal(0, 1, 1 + sloping)]
    u = np.linspace(0, 1, n) if rng.random() < 0.75 else rng.uniform(0, 1, n)

    def curve(theta):
        a, centre, *spreads = theta[: -1 - sloping].reshape(-1, count, 1)
        return (a * SHAPES[shape](u - centre, *np.abs(spreads))).sum(axis=0) + np.polyval(theta[-1 - sloping :], u)

    y = curve(truth) + rng.normal(0, np.abs(heights).min() * 10 ** rng.uniform(-2.3, -0.7), n)
    least = 2 * least_squares(lambda theta: curve(theta) - y, truth, method="lm", x_scale="jac").cost
    x_unit, y_unit = 10 ** rng.uniform(-6, 6, 2)
    x = (u + rng.choice([0, -0.5, 3, 100])) * x_unit
    return Planted(f"{count}*{shape} + {'line' if sloping else 'constant'}", x, y * y_unit, least * y_unit**2)


def outcome(shape, seed):
    """Whether the minimum was reached, and the seconds that it took."""
    problem = plant(shape, seed)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        try:
            rss = sw.fit(model=problem.model, x=problem.x, y=problem.y).rss
        except sw.FitError:
            rss = np.inf
    return rss <= problem.least * (1 + _SAME), time.perf_counter() - began


def table(only):
    first = secrets.randbelow(10**9)
    yield f"Peaks, from seed {first}", "Solved", "Missed", "Median time", "Worst time"
    for i, shape in enumerate(SHAPES):
        if only in shape:
            solved, seconds = zip(*(outcome(shape, first + i * _RUNS + run) for run in range(_RUNS)), strict=True)
            times = (f"{1e3 * each:.0f} ms" for each in (statistics.median(seconds), max(seconds)))
            yield (
                f"`{shape}`",
                f"{sum(solved)} of {_RUNS} ({sum(solved) / _RUNS:.1%})",
                str(_RUNS - sum(solved)),
                *times,
            )


_OVERLAPPING = (2, 2.5, 0.4), (1, 3.6, 0.45), (3, 4.8, 0.4), (1.5, 6, 0.5), (2, 7.2, 0.4)


def overlapping():
    """Five Gaussians on a line, for the table of speeds."""
    x = np.linspace(0, 10, 1000)
    y = sum(a * SHAPES["gauss"](x - centre, width) for a, centre, width in _OVERLAPPING)
    return x, y + 0.1 * x + np.random.default_rng(0).normal(0, 0.03, len(x))


def by_lmfit(x, y):
    """The slope, from starts that are a tenth off."""
    from lmfit.models import GaussianModel, LinearModel

    model, start = LinearModel(), {"slope": 0.1, "intercept": 0.01}
    for i, (a, centre, width) in enumerate(_OVERLAPPING):
        model += GaussianModel(prefix=f"p{i}_")
        start |= {f"p{i}_amplitude": 2.75 * a * width, f"p{i}_center": centre + 0.1, f"p{i}_sigma": 1.1 * width}
    return model.fit(y, model.make_params(**start), x=x).params["slope"].value
