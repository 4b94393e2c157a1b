"""Seeded simulations: how often 95% intervals hold the truth, and how often the notes are right."""

import warnings
from collections import defaultdict

import numpy as np

import slopewise as sw

LINEAR = {"line": {"slope": 2, "intercept": 1}, "origin": {"slope": 2}, "poly2": {"c0": 1, "c1": 2, "c2": 0.1}}
CURVES = {
    "decay": ("decay", {"a": 5, "k": 0.5, "c": 1}, 0.15),
    "decay, tail not reached": ("decay", {"a": 5, "k": 0.15, "c": 1}, 0.15),
    "Michaelis-Menten": ("michaelis_menten", {"vmax": 5, "km": 2}, 0.2),
    "Michaelis-Menten, far from saturation": ("michaelis_menten", {"vmax": 5, "km": 20}, 0.15),
    "sigmoid": ("sigmoid", {"a": 5, "k": 1.2, "center": 5, "c": 1}, 0.25),
}
SHAPES = {
    "line": lambda x, slope, intercept: slope * x + intercept,
    "origin": lambda x, slope: slope * x,
    "poly2": lambda x, c0, c1, c2: c0 + c1 * x + c2 * x**2,
    "decay": lambda x, a, k, c: a * np.exp(-k * x) + c,
    "michaelis_menten": lambda x, vmax, km: vmax * x / (km + x),
    "sigmoid": lambda x, a, k, center, c: a / (1 + np.exp(-k * (x - center))) + c,
    "dose_response": lambda x, bottom, top, ec50, hill: bottom + (top - bottom) / (1 + (ec50 / x) ** hill),
}
FAULTS = {
    "curvature": lambda x, noise: 0.15 * (x - 5) ** 2 + noise,
    "uneven_scatter": lambda x, noise: noise * x / 5,
    "outlier": lambda x, noise: np.where(np.arange(len(x)) == 11, 7, noise),
}
"""What is added to a line in place of its noise, whose sigma is 1."""


def linear_coverage(model, runs):
    """Of 12 points. A reading's true x is inside its inverse interval when the band at that x holds the reading."""
    rng, x, truth, hits = np.random.default_rng(1), np.linspace(0.5, 10, 12), LINEAR[model], defaultdict(list)
    for _ in range(runs):
        fit = sw.fit(model=model, x=x, y=SHAPES[model](x, **truth) + rng.normal(0, 0.5, 12))
        true_y = SHAPES[model](7.0, **truth)
        reading = true_y + rng.normal(0, 0.5)
        hits["parameters"] += [low <= truth[name] <= high for name, (low, high) in fit.intervals().items()]
        hits["confidence band"].append(_holds(fit.band(7.0), true_y))
        hits["prediction band"].append(_holds(fit.band(7.0, "prediction"), reading))
        hits["inverse"].append(_holds(tuple(fit.invert(reading))[2:], 7.0))
    return {name: np.mean(each) for name, each in hits.items()}


def curve_coverage(case, runs):
    """Of 12 points, for each parameter: (profile, symmetric). A fit that fails counts as a miss."""
    rng, x, (model, truth, sigma) = np.random.default_rng(2), np.linspace(0.5, 10, 12), CURVES[case]
    hits = np.zeros((len(truth), 2))
    for _ in range(runs):
        try:
            fit = _quietly(model, x, SHAPES[model](x, **truth) + rng.normal(0, sigma, 12))
        except sw.FitError:
            continue
        both = fit.intervals(method="profile"), fit.intervals(method="wald")
        hits += [[_holds(each[name], value) for each in both] for name, value in truth.items()]
    return dict(zip(truth, hits / runs, strict=True))


def false_alarms(model, runs, **options):
    """The share of correct 30-point fits that get any note."""
    rng, x = np.random.default_rng(3), np.linspace(0.5, 10, 30)
    y = SHAPES[model](x, **(LINEAR.get(model) or CURVES[model][1]))
    return np.mean([bool(_quietly(model, x, y + rng.normal(0, 0.1, 30), **options).notes) for _ in range(runs)])


def detections(code, runs):
    """The share of 30-point lines with this fault that get its note."""
    rng, x = np.random.default_rng(4), np.linspace(0.5, 10, 30)
    fits = (sw.fit(x=x, y=2 * x + FAULTS[code](x, rng.normal(size=30))) for _ in range(runs))
    return np.mean([code in [note.code for note in fit.notes] for fit in fits])


def _holds(interval, value):
    return interval[0] <= value <= interval[1]


def _quietly(model, x, y, **options):
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        return sw.fit(model=model, x=x, y=y, **options)
