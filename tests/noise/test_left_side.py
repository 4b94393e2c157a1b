"""sigma is that of the response, and is carried through a formula's left side."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

import slopewise as sw

LOG = "log(y) = a + b*x"
Z = 1.959963984540054


@pytest.fixture
def data(rng):
    x = np.linspace(0, 4, 15)
    return {"x": x, "y": 10 * np.exp(0.5 * x + rng.normal(0, 0.05, 15))}


def reading_noise(fit, x, **reading):
    (low, high), (inner, outer) = fit.band(x, "prediction", **reading), fit.band(x)
    return np.sqrt((high - low) ** 2 - (outer - inner) ** 2) / (2 * Z)


def test_a_percentage_of_y_is_a_constant_of_its_logarithm(data):
    fit = sw.fit(data, LOG, sigma="0.05*y")
    plain = sw.fit(x=data["x"], y=np.log(data["y"]), model="a + b*x", sigma=0.05)
    assert (fit.params, fit.stderr, fit.rss) == (approx(plain.params), approx(plain.stderr), approx(plain.rss))
    assert np.array(fit.band([-30, 2, 30], "prediction")) == approx(np.array(plain.band([-30, 2, 30], "prediction")))
    assert tuple(fit.invert(3.0))[:4] == approx(tuple(plain.invert(3.0))[:4])
    assert tuple(fit.invert(3.0, sigma=np.exp(3) / 20))[:2] == approx(tuple(plain.invert(3.0))[:2])


@pytest.mark.parametrize(
    ("left", "g", "slope"),
    [
        ("log(y)", np.log, lambda y: 1 / y),
        ("1/y", np.reciprocal, lambda y: 1 / y**2),
        ("log(y/(200 - y))", lambda y: np.log(y / (200 - y)), lambda y: 1 / y + 1 / (200 - y)),
    ],
)
def test_a_stated_sigma_is_multiplied_by_the_derivative(data, left, g, slope, tmp_path):
    fit, y = sw.fit(data, f"{left} = a + b*x", sigma=0.7), data["y"]
    oracle = sm.WLS(g(y), sm.add_constant(data["x"]), (0.7 * slope(y)) ** -2).fit(cov_type="fixed scale")
    assert [*fit.params.values(), *fit.stderr.values()] == approx([*oracle.params, *oracle.bse])
    x = (g(25.0) - fit.params["a"]) / fit.params["b"]
    fit.save(tmp_path / "fit.json")
    (tmp_path / "rowless.json").write_text(json.dumps(fit.to_dict()))
    for each in fit, sw.load(tmp_path / "fit.json"), sw.load(tmp_path / "rowless.json"):
        assert reading_noise(each, x) == approx(0.7 * slope(25))
        assert reading_noise(each, x, sigma=2) == approx(2 * slope(25))


def test_weights_stay_on_the_left_side(data):
    fit = sw.fit(data, LOG, weights=data["x"] + 1)
    oracle = sm.WLS(np.log(data["y"]), sm.add_constant(data["x"]), data["x"] + 1).fit()
    assert list(fit.stderr.values()) == approx(oracle.bse)


@pytest.mark.parametrize("sigma", [0.7, "0.05*y"])
def test_each_curve_of_many_carries_it_too(data, sigma):
    fits = sw.fit_each(None, LOG, x=data["x"], y=np.c_[data["y"], 3 * data["y"]], sigma=sigma)
    assert fits[1].stderr == approx(sw.fit(data | {"y": 3 * data["y"]}, LOG, sigma=sigma).stderr)
    assert fits.table["b_stderr"][1] == approx(fits[1].stderr["b"])


@pytest.mark.parametrize("left", ["y^2", "sqrt(y)"])
def test_a_row_where_the_derivative_is_zero_or_infinite_is_named(left):
    with pytest.raises(sw.InputError, match=r"sigma cannot be carried .* row 1"):
        sw.fit(x=[1, 2, 3, 4], y=[1, 0, 2, 3], model=f"{left} = a + b*x", sigma=0.1)


def test_sigma_needs_one_response(data):
    columns, formula = {"x": data["x"], "u": data["y"], "v": data["x"] + 1}, "log(u/v) = a + b*x"
    assert sw.fit(columns, formula, y="u", sigma="0.05*u").stderr == approx(sw.fit(data, LOG, sigma="0.05*y").stderr)
    with pytest.raises(sw.InputError, match=r"sigma .* 'u' and 'v'"):
        sw.fit(columns, formula, sigma=0.1)


def test_a_fit_saved_with_the_sigma_of_its_left_side_keeps_its_band():
    fit = sw.load(Path(__file__).parent / "files" / "sigma_of_left_side.json")
    assert fit.band(3, "prediction") == approx((4.193396132883286, 4.408099430129345))
