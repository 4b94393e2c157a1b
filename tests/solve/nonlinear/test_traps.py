"""Small inputs that other tools get wrong. No start values are given unless stated."""

import numpy as np
import pytest
from pytest import approx

import slopewise as sw


def fitted(model, x, curve, **options):
    return sw.fit(model=model, x=x, y=curve(x), **options)


def test_a_slow_decay():
    fit = fitted("decay", np.arange(100.0, 1001, 100), lambda x: 40 * np.exp(-x / 300) + 5)
    assert fit.params == approx({"a": 40, "k": 1 / 300, "c": 5}, rel=1e-9)


@pytest.mark.parametrize(("year", "first"), [(1, 2010), (31_557_600, 1_262_304_000)])
def test_growth_over_years_is_written_about_an_origin(year, first):
    fit = fitted("exp", first + year * np.arange(11.0), lambda x: 50 * np.exp(0.2 * (x - first) / year))
    assert fit.params["b"] * year == approx(0.2, rel=1e-9)
    assert fit.origin
    assert fit.predict(first) == approx(50, rel=1e-9)


def test_a_peak_far_from_zero():
    params = fitted("gauss", np.arange(520.0, 561, 2), lambda x: 8 * np.exp(-((x - 541) ** 2) / 32)).params
    assert params == approx({"a": 8, "center": 541, "width": 4, "c": 0}, abs=1e-8)


def test_a_sine_and_not_its_alias():
    params = fitted("sine", np.arange(200) / 10, lambda x: 2 * np.sin(3.3 * x)).params
    assert params == approx({"a": 2, "omega": 3.3, "phase": 0, "c": 0}, abs=1e-9)


def test_a_tiny_amplitude_beside_a_bound():
    fit = fitted("exp", np.arange(10.0), lambda x: 4e-12 * np.exp(-0.5 * x), bounds={"a": (0, None)})
    assert fit.params == approx({"a": 4e-12, "b": -0.5}, rel=1e-9, abs=0)


@pytest.mark.parametrize("function", [lambda x, m, b: m * x + b, lambda x, m, b: np.polyval([m, b], x)])
def test_a_function_started_near_zero(line, function):
    fit = sw.fit(line, function, start={"m": 1e-10, "b": 1e-10})
    assert (*fit.params.values(), fit.stderr["m"]) == approx((2.99761905, 2.03571429, 0.02780044))


def test_an_exponential_is_true_least_squares():
    fit = sw.fit(model="exp", x=range(6), y=[100, 58, 37, 20, 9, 1])
    assert fit.params == approx({"a": 100.67214, "b": -0.550227}, rel=1e-6)
    assert fit.alternatives["spreadsheet"] == approx({"a": 148.33717, "b": -0.835163}, rel=1e-6)
    assert sw.fit(model="exp", x=range(6), y=[100, 58, 37, 20, 9, 0]).alternatives == {}


def test_a_product_of_parameters_is_undetermined(line):
    with pytest.warns(sw.FitWarning, match="a and b"):
        fit = sw.fit(line, "y = a*b*x + c")
    assert fit.stderr == approx({"a": np.inf, "b": np.inf, "c": sw.fit(line).stderr["intercept"]})
    assert tuple(fit.derive("a*b"))[:2] == approx((2.99761905, 0.02780044))


@pytest.mark.parametrize(
    ("columns", "formula", "message"),
    [
        (("t", "c"), "a*exp(-k*t) + c", "'c' is the response"),
        (("mass", "heat"), "heat = dH*mas", "Did you mean mass"),
        (("t", "v"), "v = a*T", "only by case"),
        (("x", "y"), "a*e^(b*x)", "exp"),
        (("x", "y"), "2x + a", r"2\*x"),
        (("x", "y"), "a*x + 9^9^9^9", "large"),
        (("x", "y"), "a*x + __import__('os')", "__import__|function"),
        (("x", "y"), "(" * 500 + "a*x" + ")" * 500, "nest|deep"),
        (("x", "y"), "a*x" + " + x" * 2000, "limit"),
        (("x", "y"), "decai", "Did you mean 'decay'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_formula_is_refused_with_advice(line, columns, formula, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(dict(zip(columns, line.values(), strict=True)), formula)
