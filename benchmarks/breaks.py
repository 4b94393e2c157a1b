"""Seeded problems with corners and jumps: is the minimum reached with no start, and does the interval cover?

The reference is SciPy from the planted answer. Each break is also held in every gap among the `_NEARBY` rows on either
side of where it was planted, and a corner on those rows too, with the other parameters refitted there.
"""

import statistics
import time
import warnings

import numpy as np
from scipy.optimize import least_squares

import slopewise as sw
from benchmarks.planted import FUNCTIONS, Dice

_NEARBY = 3
_NUMPY = FUNCTIONS | {"min": np.minimum, "max": np.maximum, "where": np.where, "sign": np.sign}
_SAME = 1e-6  # of the residual sum


def _slopes(d, count):
    """Each differs clearly from the last."""
    return d(-1, 1) + np.cumsum([d.sign() * d(0.7, 3) for _ in range(count)])


def _places(d, count):
    return {f"k{i + 1}": 10 * (i + 0.5 + d(-0.25, 0.25)) / count for i in range(count)}


# For x from 0 to 10. Positions are named k1, k2 and k3. The second entry lists the parameters in units of 1/x.
# fmt: off
CORNERS = {
    "two lines": lambda d: ("a + b*min(x - k1, 0) + c*max(x - k1, 0)", "bc", dict(zip("bc", _slopes(d, 2), strict=True), a=d(-5, 5))),
    "plateau": lambda d: ("a + b*min(x - k1, 0)", "b", dict(a=d(-5, 5), b=d.sign())),
    "threshold": lambda d: ("a + max(0, b*(x - k1))", "b", dict(a=d(-5, 5), b=d(0.5, 2))),
    "typed with if": lambda d: ("if(x < k1, a - b*(x - k1)^2, a)", "bb", dict(a=d(-5, 5), b=d(0.5, 2))),
    "lag, then a rise": lambda d: ("c + if(x > k1, a*(1 - exp(-r*(x - k1))), 0)", "r", dict(c=d(-1, 1), a=d.sign(), r=d(0.4, 2))),
    "three lines": lambda d: ("a + b*(x - k1) + c*max(x - k1, 0) + g*max(x - k2, 0)", "bcg", dict(a=d(-5, 5), b=d(-1, 1), c=d.sign() * d(1, 3), g=d.sign() * d(1, 3))),
}
JUMPS = {
    "step": lambda d: ("if(x < k1, a, b)", "", dict(a=(a := d(-5, 5)), b=a + d.sign())),
    "step on a slope": lambda d: ("a + b*x + c*sign(x - k1)", "b", dict(a=d(-5, 5), b=d(-0.3, 0.3), c=d.sign())),
    "two regimes": lambda d: ("if(x <= k1, a + b*(x - k1), c + g*(x - k1))", "bg", dict(a=(a := d(-5, 5)), c=a + d.sign() * d(2, 4), b=d(-1, 1), g=d(-1, 1))),
    "dose, then decay": lambda d: ("c + if(x < k1, 0, a*exp(-r*(x - k1)))", "r", dict(c=d(-1, 1), a=d.sign(), r=d(0.2, 1))),
    "two steps": lambda d: ("if(x < k1, a, if(x < k2, b, c))", "", dict(zip("abc", _slopes(d, 3), strict=True))),
    "three steps": lambda d: ("a + b*sign(x - k1) + c*sign(x - k2) + g*sign(x - k3)", "", dict(a=d(-5, 5), b=d.sign(), c=d.sign() * d(0.6, 2), g=d.sign() * d(0.6, 2))),
}
# fmt: on


def curve(formula, x, values):
    """In plain NumPy. The text comes from this file alone."""
    with np.errstate(all="ignore"):
        return eval(formula.replace("^", "**").replace("if(", "where("), _NUMPY | {"x": x} | values)


def plant(family, seed):
    """With 25 to 300 rows for each break, in random units, and noise from 1% to 30% of the curve's range."""
    d = Dice([seed, *family.encode()])
    formula, rates, truth = (CORNERS | JUMPS)[family](d)
    places = _places(d, sum(f"k{i}" in formula for i in (1, 2, 3)))
    shift = d.rng.choice([0, -5, 200])
    x = (d.x(0, 10, 25 * len(places), 300) + shift) * d.u
    truth = {name: value * (1 if name == "r" else d.v) / d.u ** rates.count(name) for name, value in truth.items()}
    places = {name: (value + shift) * d.u for name, value in places.items()}
    y = curve(formula, x, truth | places)
    return formula, x, y + np.ptp(y) * d(0.01, 0.3) * d.rng.normal(size=len(x)), truth, places


def reference_rss(formula, x, y, truth, places, is_corner):
    def fitted(start, held):
        size = np.abs(list(start.values()))

        def misses(scaled):
            return (curve(formula, x, dict(zip(start, scaled * size, strict=True)) | held) - y) / np.ptp(y)

        found = least_squares(misses, np.sign(list(start.values())), method="lm", ftol=1e-12)
        return 2 * found.cost * np.ptp(y) ** 2

    rows, least = np.sort(x), fitted(truth | places, {})
    for name, place in places.items():
        i = rows.searchsorted(place)
        near = rows[max(i - _NEARBY, 0) : i + _NEARBY]
        tried = [*(near[1:] + near[:-1]) / 2, *(near if is_corner else ())]
        least = min(least, *(fitted(truth, places | {name: at}) for at in tried))
    return least


def measure(family, seeds):
    """The seeds that miss, whether each interval covers, and each fit's time."""
    missed, covered, times = [], [], []
    for seed in seeds:
        formula, x, y, _, places = problem = plant(family, seed)
        began = time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
                fit = sw.fit(x=x, y=y, model=formula)
        except sw.FitError:
            missed.append(seed)
            covered += [False] * len(places)
            continue
        times.append(time.perf_counter() - began)
        missed += [seed] * (not fit.rss <= reference_rss(*problem, family in CORNERS) * (1 + _SAME))
        intervals = fit.intervals(method="wald")  # a break's is from its scan, whatever the method
        covered += [intervals[name][0] <= place <= intervals[name][1] for name, place in places.items()]
    return missed, covered, times


def table(only, seeds=range(6000, 6100)):
    yield "Break", "Minimum reached", "95% interval covers", "Median time"
    for kind, families in (("corners", CORNERS), ("jumps", JUMPS)):
        found = {family: measure(family, seeds) for family in families if only in family}
        rows = [(family, len(seeds), *each) for family, each in found.items()]
        pooled = ([value for each in found.values() for value in each[i]] for i in range(3))
        rows += [(f"**All {kind}**", len(seeds) * len(found), *pooled)] * bool(found)
        for name, count, missed, covered, times in rows:
            shown = f"{1e3 * statistics.median(times):.0f} ms"
            yield name, f"{count - len(missed)} of {count}", f"{np.mean(covered):.1%}", shown
