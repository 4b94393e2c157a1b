"""Formulas with a parameter for each of 2 to 30 levels, against SciPy started at the planted answer.

`python -m benchmarks.categories COUNT [FIRST_SEED]` lists each miss, with its seed.
"""

import re
import secrets
import statistics
import sys
import time
import warnings

import numpy as np
from scipy.optimize import least_squares

import slopewise as sw

_SAME = 1e-4  # residual sums this close are one minimum

FAMILIES = {
    "Michaelis-Menten": ("v*x/(k + x)", {"v": (1, 5), "k": (0.05, 0.5)}),
    "decay": ("a*exp(-x/tau) + c", {"a": (1, 5), "tau": (0.1, 0.4), "c": (-1, 1)}),
    "sigmoid": ("a/(1 + exp(-(x - m)/w))", {"a": (1, 5), "m": (0.3, 0.7), "w": (0.04, 0.15)}),
    "Hill": ("a*x**n/(k**n + x**n)", {"a": (1, 5), "n": (1, 3), "k": (0.15, 0.5)}),
    "peak": ("a*exp(-(x - m)**2/(2*s**2)) + c", {"a": (1, 5), "m": (0.3, 0.7), "s": (0.06, 0.15), "c": (-1, 1)}),
    "wave": ("a*sin(x/p + phi)", {"a": (1, 5), "p": (0.05, 0.12), "phi": (-3, 3)}),
}
"""For x from 0 to 1, with the range of each parameter."""


def solved(family, seed):
    """Whether the fit reaches SciPy's minimum, its time, and a description. Some parameters differ by level."""
    rng, (formula, ranges) = np.random.default_rng(seed), FAMILIES[family]
    levels = round(np.exp(rng.uniform(np.log(2), np.log(30))))
    own = set(rng.choice(list(ranges), rng.integers(1, len(ranges) + 1), replace=False).tolist())
    level = rng.permutation(np.arange(levels).repeat(rng.integers(12, 30, levels)))
    x, counts = rng.uniform(0, 1, len(level)), [levels if name in own else 1 for name in ranges]
    truth = np.concatenate([rng.uniform(*ends, count) for ends, count in zip(ranges.values(), counts, strict=True)])

    def curve(values, x):
        parts = zip(ranges, np.split(values, np.cumsum(counts)[:-1]), strict=True)
        by_row = {name: part[level] if name in own else part[0] for name, part in parts}
        return eval(formula, {"exp": np.exp, "sin": np.sin, "x": x, **by_row})

    y = curve(truth, x) + 10 ** rng.uniform(-2, -0.8) * rng.normal(size=len(x))
    with np.errstate(all="ignore"):
        least = 2 * least_squares(lambda values: curve(values, x) - y, truth, x_scale="jac").cost
    x_unit, y_unit = 10 ** rng.uniform(-4, 4, 2)
    typed = re.sub(r"\w+", lambda word: f"{word[0]}[level]" if word[0] in own else word[0], formula)
    began = time.process_time()
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        try:
            fit = sw.fit({"x": x * x_unit, "y": y * y_unit, "level": level}, typed)
        except sw.FitError:
            return False, time.process_time() - began, f"{typed}, {levels} levels: refused"
    seconds = time.process_time() - began
    with np.errstate(all="ignore"):
        misses = y - curve(np.array(list(fit.params.values())), x * x_unit) / y_unit
    ratio = misses @ misses / least
    return ratio <= 1 + _SAME, seconds, f"{typed}, {levels} levels: rss {ratio:.5g} times SciPy's"


def table(only, count=50):
    """On seeds that have never been used."""
    first = secrets.randbelow(10**9)
    yield f"Curve, from seed {first}", "Solved", "Median time", "Worst time"
    for family in (family for family in FAMILIES if only in family):
        right, times, _ = zip(*(solved(family, seed) for seed in range(first, first + count)), strict=True)
        yield family, f"{sum(right)} of {count}", f"{statistics.median(times) * 1e3:.0f} ms", f"{max(times):.2f} s"


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), secrets.randbelow(10**9)][:2]
    for family in FAMILIES:
        for seed in range(first, first + count):
            right, seconds, detail = solved(family, seed)
            if not right or seconds > 1:
                print(seed, f"{seconds:.2f} s", detail, flush=True)
