"""Several responses with no start, against SciPy on the same loss from the planted answer."""

import statistics
import time
import warnings

import numpy as np
from scipy.optimize import minimize

import slopewise as sw

SEEDS = range(5000, 5100)
_SAME_LOSS = 1e-3


def _consecutive(t, a0, k1, k2):
    first = a0 * np.exp(-k1 * t)
    second = a0 * k1 / (k2 - k1) * (np.exp(-k1 * t) - np.exp(-k2 * t))
    return first, second, a0 - first - second


# The equations, their curves for t from 0 to 10, and the range of each parameter.
FAMILIES = {
    "reactant and product": (
        "A = a0*exp(-k*t); B = a0*(1 - exp(-k*t))",
        lambda t, a0, k: (a0 * np.exp(-k * t), a0 * (1 - np.exp(-k * t))),
        {"a0": (0.01, 1000), "k": (0.1, 1.5)},
    ),
    "consecutive steps, three responses": (
        "A = a0*exp(-k1*t); B = a0*k1/(k2 - k1)*(exp(-k1*t) - exp(-k2*t)); "
        "C = a0*(1 - (k2*exp(-k1*t) - k1*exp(-k2*t))/(k2 - k1))",
        _consecutive,
        {"a0": (0.01, 1000), "k1": (0.1, 1.5), "k2": (0.1, 1.5)},
    ),
    "one binding constant, two units": (
        "A = u*t/(K + t); B = b0 + v*t/(K + t)",
        lambda t, u, k, b0, v: (u * t / (k + t), b0 + v * t / (k + t)),
        {"u": (1e-6, 1e-3), "K": (0.5, 5), "b0": (100, 1000), "v": (100, 1000)},
    ),
    "two lifetimes, three wavelengths": (
        "A = a1*exp(-t/p) + a2*exp(-t/q); B = b1*exp(-t/p) - b2*exp(-t/q); C = c2*exp(-t/q) + c0",
        lambda t, a1, p, a2, q, b1, b2, c2, c0: (
            a1 * np.exp(-t / p) + a2 * np.exp(-t / q),
            b1 * np.exp(-t / p) - b2 * np.exp(-t / q),
            c2 * np.exp(-t / q) + c0,
        ),
        {"a1": (1, 5), "p": (0.5, 1.2), "a2": (1, 5), "q": (3, 8)} | dict.fromkeys(("b1", "b2", "c2", "c0"), (1, 5)),
    ),
    "damped wave in quadrature": (
        "A = r*exp(-g*t)*cos(w*t + p); B = s*exp(-g*t)*sin(w*t + p)",
        lambda t, r, g, w, p, s: (r * np.exp(-g * t) * np.cos(w * t + p), s * np.exp(-g * t) * np.sin(w * t + p)),
        {"r": (0.1, 100), "g": (0.05, 0.3), "w": (0.8, 3), "p": (0.1, 3), "s": (0.1, 100)},
    ),
    "one peak in two channels": (
        "A = h*exp(-((t - m)/w)^2); B = b0 + b1*t + g*exp(-((t - m)/w)^2)",
        lambda t, h, m, w, b0, b1, g: (
            h * np.exp(-(((t - m) / w) ** 2)),
            b0 + b1 * t + g * np.exp(-(((t - m) / w) ** 2)),
        ),
        {"h": (0.01, 100), "m": (2, 8), "w": (0.8, 2), "b0": (1, 10), "b1": (0.1, 1), "g": (1, 10)},
    ),
}


def planted(family, seed, rows=(15, 60)):
    """Each response has a scatter of 0.3% to 10% of its range, and a tenth of its readings blank."""
    _, curves, ranges = FAMILIES[family]
    rng = np.random.default_rng([seed, list(FAMILIES).index(family)])
    truth = {name: np.exp(rng.uniform(*np.log(ends))) for name, ends in ranges.items()}
    t = np.linspace(0, 10, rng.integers(*rows, endpoint=True))
    data = {"t": t}
    for name, mean in zip("ABC", curves(t, *truth.values()), strict=False):
        data[name] = mean + rng.normal(0, np.ptp(mean) * 10 ** rng.uniform(-2.5, -1), len(t))
        data[name][rng.choice(len(t), len(t) // 10, replace=False)] = np.nan
    return data, truth


def loss(family, data, values):
    misses = [data[name] - mean for name, mean in zip("ABC", FAMILIES[family][1](data["t"], *values), strict=False)]
    return sum(np.isfinite(data[name]).sum() * np.log(np.nansum(r**2)) for name, r in zip("ABC", misses, strict=False))


@np.errstate(all="ignore")
def reference(family, data, truth):
    scale = np.array(list(truth.values()))
    return minimize(lambda ratios: loss(family, data, ratios * scale), np.ones(len(scale))).fun


def table(only):
    yield "Responses", "Reached", "Median time", "95% intervals that cover"
    for family in (family for family in FAMILIES if only in family):
        reached, times, covered = 0, [], []
        for data, truth in (planted(family, seed) for seed in SEEDS):
            began = time.perf_counter()
            try:
                with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
                    fit = sw.fit(data, FAMILIES[family][0])
            except (sw.FitError, sw.InputError):
                continue
            times.append(time.perf_counter() - began)
            found = loss(family, data, [fit.params[name] for name in truth])
            reached += found <= reference(family, data, truth) + _SAME_LOSS
            if "cos(" not in FAMILIES[family][0]:  # its signs and phase can be written in several ways
                covered += [low <= truth[name] <= high for name, (low, high) in fit.intervals().items()]
        share = f"{statistics.mean(map(float, covered)):.1%}" if covered else ""
        yield family, f"{reached} of {len(SEEDS)}", f"{1e3 * statistics.median(times):.0f} ms", share
