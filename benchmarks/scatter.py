"""Seeded simulations: how often the default 95% intervals hold the truth when the scatter is not the textbook's."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import slopewise as sw
from benchmarks.coverage import CURVES, LINEAR, SHAPES

_EVEN = np.linspace, 0.5, 10
_COUNTS_PER_UNIT = 10
_NORMAL_95 = 1.96


class Design(NamedTuple):
    model: str
    truth: dict[str, float]
    grid: tuple[Callable, float, float]
    sigma: float
    """Of equal scatter, and the root mean square of the other kinds."""
    shapes: tuple[str, ...] = ()
    """The parameters that do not scale with the response."""


DESIGNS = {
    "line": Design("line", LINEAR["line"], _EVEN, 0.5),
    "line, x from 1 to 1,000": Design("line", LINEAR["line"], (np.geomspace, 1, 1000), 25),
    "parabola": Design("poly2", LINEAR["poly2"], _EVEN, 0.5),
    "decay": Design(*CURVES["decay"][:2], _EVEN, CURVES["decay"][2], ("k",)),
    "dose response": Design(
        "dose_response",
        {"bottom": 1, "top": 6, "ec50": 1, "hill": 1},
        (np.geomspace, 0.01, 100),
        0.25,
        ("ec50", "hill"),
    ),
}


def autoregressive(rng, n, rho):
    """Stationary AR(1), of unit variance."""
    shocks = rng.normal(size=n)
    shocks[1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)


def _power(power):
    return lambda rng, mean: rng.normal(size=len(mean)) * mean**power / np.sqrt(np.mean(mean ** (2 * power)))


def _serial(rho):
    return lambda rng, mean: autoregressive(rng, len(mean), rho)


def _drift(rng, mean):
    return (autoregressive(rng, len(mean), 0.98) + rng.normal(size=len(mean))) / np.sqrt(2)


def _walk(rng, mean):
    return rng.normal(size=len(mean)).cumsum() / np.sqrt(len(mean) / 2)


def _mild(rng, mean):
    return rng.normal(size=len(mean)) * (0.5 + (mean - mean.min()) / np.ptp(mean))


def _poisson(rng, mean):
    return rng.poisson(mean)


def _negative_binomial(rng, mean):
    return rng.negative_binomial(10, 10 / (10 + mean))


class Scatter(NamedTuple):
    rows: int
    draw: Callable
    """Gives counts, or else errors in units of the design's sigma."""
    counts: bool = False
    noise: str = "normal"
    replicates: int = 1


SCATTERS = {
    "equal": Scatter(30, _power(0)),
    "equal, shuffled triplicates": Scatter(30, _power(0), replicates=3),
    "proportional": Scatter(30, _power(1)),
    "root": Scatter(30, _power(0.5)),
    "AR(1), 0.5": Scatter(60, _serial(0.5)),
    "AR(1), 0.8": Scatter(60, _serial(0.8)),
    "drift under white noise": Scatter(300, _drift),
    "counts": Scatter(30, _poisson, counts=True),
    'counts, `noise="poisson"`': Scatter(30, _poisson, counts=True, noise="poisson"),
    'overdispersed, `noise="poisson"`': Scatter(30, _negative_binomial, counts=True, noise="poisson"),
    "proportional, few rows": Scatter(12, _power(1)),
    "threefold from end to end": Scatter(30, _mild),
    "random walk": Scatter(100, _walk),
}


class Coverage(NamedTuple):
    default: float
    """The share of all the parameters' intervals that hold the truth."""
    worst: float
    """The same, for the parameter that does worst."""
    textbook: float
    width: float
    """The median, in units of 1.96 true standard deviations each way."""
    widest: float
    """The same, for the parameter where it is largest."""
    switched: float


def runs_for(design: Design, scatter: Scatter) -> int:
    """Fewer where the intervals are profiles, and fewest where those are often open, which is slow to find."""
    if scatter.noise == "normal":
        return 1000 if design.model in LINEAR else 400
    return 80 if scatter.draw is _negative_binomial and design.model == "dose_response" else 300


def coverage(design: Design, scatter: Scatter, runs: int) -> Coverage:
    """A fit that fails counts as a miss."""
    rng = np.random.default_rng(5)
    spacing, low, high = design.grid
    x = spacing(low, high, scatter.rows // scatter.replicates).repeat(scatter.replicates)
    unit = _COUNTS_PER_UNIT if scatter.counts else 1
    truth = {name: value if name in design.shapes else value * unit for name, value in design.truth.items()}
    mean = SHAPES[design.model](x, **truth)
    outcomes = []
    for _ in range(runs):
        y = scatter.draw(rng, mean) if scatter.counts else mean + design.sigma * scatter.draw(rng, mean)
        order = rng.permutation(len(x)) if scatter.replicates > 1 else slice(None)
        try:
            outcomes.append(_fitted(list(truth), model=design.model, x=x[order], y=y[order], noise=scatter.noise))
        except sw.FitError:
            continue
    values, default, textbook, switched = map(np.array, zip(*outcomes, strict=True))
    true = np.array(list(truth.values()))
    held, by_textbook = (
        ((ends[..., 0] <= true) & (true <= ends[..., 1])).sum(axis=0) / runs for ends in (default, textbook)
    )
    widths = np.diff(default)[..., 0] / (2 * _NORMAL_95 * values.std(axis=0))
    return Coverage(
        held.mean(), held.min(), by_textbook.mean(), np.median(widths), np.median(widths, axis=0).max(), switched.mean()
    )


def _fitted(names, **given):
    """The estimates, the default intervals, the textbook's symmetric ones, and whether the errors switched."""
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        fit = sw.fit(**given)
        switched = fit.errors != "textbook"
        plain = sw.fit(**given, errors="textbook") if switched else fit
        found = fit.params, fit.intervals(), plain.intervals(method="wald")
    return *([each[name] for name in names] for each in found), switched
