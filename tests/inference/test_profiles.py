"""Profile intervals, against refits by SciPy and against the same model in other parameters."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

import slopewise as sw

TIMES = np.linspace(0, 10, 25)
DOSES = 10.0 ** np.arange(-3, 4)
DECAY = "a*exp(-k*x)"
CHAIN = "a*(exp(-k1*x) - exp(-k2*x))"
LIMIT = stats.chi2.ppf(0.95, 1)


def least(deviance, start):
    for _ in range(2):
        found = optimize.minimize(deviance, start, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-8})
        start = found.x
    return found.fun


@pytest.mark.parametrize(
    ("model", "mean", "truth"),
    [
        (DECAY, lambda a, k: a * np.exp(-k * TIMES), [12, 0.6]),
        ("a + b*x", lambda a, b: a + b * TIMES, [0, 0.3]),
        ("a*exp(-k*x) + c", lambda a, k, c: a * np.exp(-k * TIMES) + c, [15, 0.8, 0]),
    ],
)
def test_the_interval_of_counts_ends_where_the_likelihood_has_fallen(model, mean, truth, rng):
    y = rng.poisson(mean(*truth))
    fit = sw.fit(model=model, x=TIMES, y=y, noise="poisson")
    theta = np.array(list(fit.params.values()))
    for i, ends in enumerate(fit.intervals().values()):
        for end in ends:

            def deviance(others, i=i, end=end):
                values = mean(*np.insert(others, i, end))
                return 2 * special.kl_div(y, np.maximum(values, 1e-99)).sum() + 1e3 * max(-values.min(), 0)

            held_at_zero = model == "a + b*x" and -1e-8 < end <= 0
            assert held_at_zero or least(deviance, np.delete(theta, i)) - fit.deviance == approx(LIMIT, abs=2e-3)


@pytest.mark.parametrize(
    ("model", "x", "mean", "quantity", "with_q", "start"),
    [
        (
            "t/(1 + (m/x)^h)",
            DOSES,
            10 / (1 + (2 / DOSES) ** 0.7),
            "m*9^(1/h)",
            "t/(1 + 9^-1*(q/x)^h)",
            {},
        ),
        (DECAY, TIMES, 5 * np.exp(-0.4 * TIMES), "log(2)/k", "a*2^(-x/q)", {}),
        (DECAY, TIMES, 5 * np.exp(-0.4 * TIMES), "a/k", "q*k*exp(-k*x)", {}),
        (DECAY, TIMES, 5 * np.exp(-0.4 * TIMES), "a*k", "q/k*exp(-k*x)", {}),
        (DECAY, TIMES, 5 * np.exp(-0.4 * TIMES), "sqrt(a)*exp(k)", "(q/exp(k))^2*exp(-k*x)", {}),
        (
            CHAIN,
            TIMES,
            12 * (np.exp(-0.2 * TIMES) - np.exp(-1.5 * TIMES)),
            "log(k1/k2)/(k1 - k2)",
            "a*(exp(-log(r)/(r - 1)/q*x) - exp(-r*log(r)/(r - 1)/q*x))",
            {"r": 7, "q": 1.5},
        ),
    ],
)
def test_a_derived_value_has_the_interval_that_it_has_as_a_parameter(model, x, mean, quantity, with_q, start, rng):
    data = {"x": x, "y": mean + rng.normal(0, 0.3, len(x))}
    found = sw.fit(data, model, errors="textbook").derive(quantity)
    refit = sw.fit(data, with_q, start=start, errors="textbook")
    assert (found.value, found.stderr) == approx((refit.params["q"], refit.stderr["q"]), rel=1e-5)
    assert (found.low, found.high) == approx(refit.intervals()["q"], rel=1e-4)
    assert found.low > 0


def test_a_derived_value_of_counts_follows_the_likelihood(rng):
    data = {"x": TIMES, "y": rng.poisson(8 * np.exp(-0.5 * TIMES))}
    found = sw.fit(data, DECAY, noise="poisson").derive("a/k")
    assert (found.low, found.high) == approx(sw.fit(data, "q*k*exp(-k*x)", noise="poisson").intervals()["q"], rel=1e-4)


@pytest.mark.parametrize("noise", ["normal", "poisson"])
def test_curves_that_share_a_parameter_have_the_intervals_of_one_stacked_fit(noise, rng):
    x, g = np.tile(TIMES, 2), np.repeat([0, 1], len(TIMES))
    mean = (9 + 6 * g) * np.exp(-0.4 * x)
    data = {"x": x, "g": g, "y": rng.poisson(mean) if noise == "poisson" else rng.normal(mean)}
    options = {"y": "y", "noise": noise, "errors": "textbook"}
    fits = sw.fit_each(data, DECAY, by="g", shared="k", **options)
    whole = sw.fit(data, "(a0*(1 - g) + a1*g)*exp(-k*x)", **options)
    for group, fit in fits.items():
        assert fit.dof == whole.dof
        assert fit.intervals()["k"] == approx(whole.intervals()["k"], rel=1e-5)
        assert fit.intervals()["a"] == approx(whole.intervals()[f"a{group}"], rel=1e-5)
        assert tuple(fit.derive("a/k"))[:4] == approx(tuple(whole.derive(f"a{group}/k"))[:4], rel=1e-4)
