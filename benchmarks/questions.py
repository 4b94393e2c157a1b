"""How often `differ` parts two groups that are equal, and how often a ratio's interval holds 1."""

import numpy as np

import slopewise as sw

ROWS = 30
MODELS = {
    "line": (np.linspace(0.5, 10, ROWS), lambda x: 2 * x + 1, "slope"),
    "decay": (np.linspace(0.5, 10, ROWS), lambda x: 5 * np.exp(-0.5 * x) + 1, "k"),
    "dose_response": (np.geomspace(0.01, 100, ROWS), lambda x: 5 + 95 / (1 + 1 / x), "ec50"),
}
SCATTERS = {
    "equal": lambda mean: np.full(mean.shape, 0.04 * mean.mean()),
    "proportional": lambda mean: 0.04 * mean,
    "three times as large in one group": lambda mean: 0.02 * mean.mean() * np.array([1, 3]),
}


def rates(model, scatter, runs):
    rng, (x, curve, name) = np.random.default_rng(15), MODELS[model]
    mean, counts = np.column_stack([curve(x)] * 2), np.zeros(2)
    for _ in range(runs):
        fits = sw.fit_each(model=model, x=x, y=mean + SCATTERS[scatter](mean) * rng.normal(size=mean.shape))
        ratio = fits.contrast(name, 0, 1)
        counts += fits.differ(name).p_value < 0.05, ratio.low <= 1 <= ratio.high
    return counts / runs


def table(only):
    yield "Model", "Tested", "Scatter", "`differ` rejects", "The ratio's interval holds 1"
    for model in (model for model in MODELS if only in model):
        for scatter in SCATTERS:
            yield (
                f"`{model}`",
                f"`{MODELS[model][2]}`",
                scatter,
                *(f"{rate:.1%}" for rate in rates(model, scatter, 2000)),
            )
