"""With no rate, descent reaches the exact fit whatever the units, and never claims to when it has not."""

import numpy as np
import pytest
from pytest import approx

import slopewise as sw

GRADIENT = ["batch", "sgd", "momentum", "adam"]
HUNDREDS = np.arange(100.0, 1001, 100)
YEARS, T = np.arange(2000.0, 2021), np.linspace(0.1, 10, 40)
CURVES = {
    "calendar years": ("line", YEARS, 0.5 * YEARS - 990, 1),
    "tiny units": ("line", T * 1e-9, T * 1e-12, 1e-12),
    "cubic on years": ("poly3", YEARS, 0.02 * (YEARS - 2010) ** 3, 1),
    "degree 12": ("poly12", T, np.sin(T), 0.1),
    "correlated columns": ("linear", np.c_[T * 1e6, T + np.sin(9 * T) / 100], T, 1),
    "growth on years": ("exp", YEARS, 50 * np.exp(0.2 * (YEARS - 2010)), 3),
    "decay": ("decay", 100 * T, 40 * np.exp(-T / 3) + 5, 0.5),
    "peak": ("gauss", T + 520, 8 * np.exp(-((T - 5) ** 2) / 2), 0.2),
    "sine": ("sine", T, 2 * np.sin(3.3 * T), 0.2),
    "formula": ("log(y) = a + b*x", T, 5 + T, 0.1),
    "function": (lambda x, a, b: a * np.log(x + b), T, 2 * np.log(T + 1), 0.05),
}


def assert_on_the_fit(descent, fit):
    allowed = 0.1 if descent.method == "sgd" else 1e-3
    assert descent.status == "converged"
    for name, value in fit.params.items():
        assert abs(descent.params[name] - value) <= allowed * fit.stderr[name]
    assert descent.distance <= allowed


@pytest.mark.parametrize("method", GRADIENT)
def test_hundreds_converge_with_no_rate(method):
    descent = sw.descend(x=HUNDREDS, y=3 * HUNDREDS + 20, method=method)
    assert descent.status == "converged"
    assert descent.params == approx({"slope": 3, "intercept": 20}, rel=1e-9)
    assert descent.path[0].tolist() == [0, 0]


def test_hundreds_diverge_at_a_hundredth():
    with pytest.warns(sw.FitWarning, match="5.1948e-6"):
        descent = sw.descend(x=HUNDREDS, y=3 * HUNDREDS + 20, rate=0.01)
    assert (descent.status, descent.max_stable_rate) == ("diverged", approx(5.1948e-6, rel=1e-4))
    assert descent.steps <= 3


@pytest.mark.parametrize("method", GRADIENT)
def test_a_slow_crawl_is_not_convergence(method):
    x = np.arange(1, 6) / 10
    crawl = sw.descend(x=x, y=2 * x, method=method, rate=1e-7, steps=200)
    assert (crawl.status, crawl.steps, [note.code for note in crawl.notes]) == ("step_limit", 200, ["not_converged"])
    assert sw.descend(x=x, y=2 * x, method=method).params == approx({"slope": 2, "intercept": 0}, abs=1e-9)


@pytest.mark.parametrize("method", [*GRADIENT, "adaptive"])
@pytest.mark.parametrize("case", CURVES)
def test_every_method_reaches_the_fit(case, method, rng):
    model, x, y, noise = CURVES[case]
    options = {"model": model, "x": x, "y": y + rng.normal(0, noise, len(y))}
    descent, fit = sw.descend(**options, method=method), sw.fit(**options)
    assert_on_the_fit(descent, fit)
    assert descent.exact.params == approx(fit.params)
    assert descent.predict(x) == approx(fit.predict(x), abs=0.1 * noise)
    assert descent.costs[-1] == approx(fit.rss / (2 * fit.n), rel=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_units_offsets_and_row_order_do_not_matter(seed):
    rng, method = np.random.default_rng(seed), GRADIENT[seed % 4]
    x = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3))
    y = x.sum(axis=1) + rng.normal(size=50)
    order, units, unit = rng.permutation(50), 10.0 ** rng.uniform(-12, 12, 3), 10.0 ** rng.uniform(-12, 12)
    moved = {"x": ((x + rng.uniform(-1e4, 1e4, 3)) * units)[order], "y": y[order] * unit, "model": "linear"}
    descent = sw.descend(**moved, method=method)
    assert_on_the_fit(descent, sw.fit(**moved))
    if method in ("batch", "momentum"):
        assert descent.costs / unit**2 == approx(sw.descend(x=x, y=y, model="linear", method=method).costs, rel=1e-6)


@pytest.mark.parametrize("method", GRADIENT)
def test_a_poor_start_on_a_curve_still_converges(method, rng):
    options = {"model": "decay", "x": T, "y": 40 * np.exp(-T / 3) + 5 + rng.normal(0, 0.3, 40)}
    descent = sw.descend(**options, start={"a": 1, "k": 1, "c": 1}, method=method)
    assert descent.path[0].tolist() == [1, 1, 1]
    assert_on_the_fit(descent, sw.fit(**options))


@pytest.mark.parametrize(
    ("case", "start", "code"),
    [
        ("sine", {"a": 1, "omega": 1, "phase": 0, "c": 0}, "local_minimum"),
        ("peak", {"a": 1, "center": 0, "width": 1, "c": 0}, "not_converged"),
    ],
)
def test_a_false_valley_or_a_plateau_is_not_convergence(case, start, code):
    model, x, y, _ = CURVES[case]
    descent = sw.descend(x=x, y=y, model=model, start=start)
    assert (descent.status, [note.code for note in descent.notes]) == ("step_limit", [code])
    assert "cost no longer changed" in str(descent)


@pytest.mark.parametrize("sign", [1, -1])
def test_of_twin_solutions_the_exact_fit_is_the_one_reached(sign, rng):
    descent = sw.descend(x=T, y=4 * T + rng.normal(size=40), model="a^2*x", start={"a": sign})
    assert_on_the_fit(descent, descent.exact)
    assert descent.params["a"] == approx(2 * sign, abs=0.05)


@pytest.mark.parametrize("method", GRADIENT)
def test_dependent_columns_are_warned_of_and_still_predict(method, rng):
    x, y = np.c_[T, 1.8 * T + 32], T + rng.normal(size=40)
    with pytest.warns(sw.FitWarning, match="x1 and x2"):
        descent = sw.descend(x=x, y=y, model="linear", method=method)
    assert descent.predict(x) == approx(sw.fit(x=T, y=y).predict(T), abs=0.05)


def test_rows_that_determine_no_fit_have_no_exact_one():
    level = sw.descend(x=[3, 3, 3], y=[1, 2, 6])
    assert (level.exact, level.status, level.predict(3)) == (None, "converged", approx(3, abs=1e-3))
    curve = sw.descend(x=[1], y=[2], model="exp")
    assert (curve.exact, curve.predict(1)) == (None, approx(2))
