"""Giving sigma or weights never hands the role of x or y to another column."""

import numpy as np
import pytest

import slopewise as sw

X = np.arange(1.0, 7)
Y = np.array([2.1, 3.9, 6.2, 7.8, 10.1, 12.3])
THIRD = np.array([20.0, 21, 20, 22, 21, 23])


@pytest.mark.parametrize("model", ["line", "power", "a*x + b"])
@pytest.mark.parametrize("options", [{"weights": "1/y^2"}, {"sigma": "0.05*y"}, {"weights": "1/x^2"}, {"weights": "x"}])
def test_columns_named_x_and_y_keep_their_roles(model, options):
    fit = sw.fit({"temp": THIRD, "x": X, "y": Y}, model, **options)
    assert fit.params == sw.fit(model=model, x=X, y=Y, **options).params


@pytest.mark.parametrize("verb", [sw.fit, sw.compare, sw.descend])
@pytest.mark.parametrize(
    "options", [{"weights": "1/time"}, {"weights": "1/time", "y": "signal"}, {"sigma": "signal/9"}]
)
def test_a_measured_column_in_an_expression_settles_no_role(verb, options):
    with pytest.raises(sw.InputError, match="Choose x"):
        verb({"time": X, "signal": Y, "temp": THIRD}, **options)


@pytest.mark.parametrize("name", ["err", "signal_sd", "yerr", "dy", "SignalError"])
@pytest.mark.parametrize("model", ["line", "linear"])
def test_a_column_named_as_an_uncertainty_is_no_input(name, model):
    fit = sw.fit({"time": X, name: THIRD, "signal": Y}, model, sigma=f"{name}/100")
    assert fit.rss == pytest.approx(sw.fit(x=X, y=Y, sigma=THIRD / 100).rss)


def test_a_regression_asks_whether_a_column_in_its_weights_is_an_input():
    table = {"dose": X, "temp": THIRD, "y": Y}
    with pytest.raises(sw.InputError, match="Name each x"):
        sw.fit(table, "linear", weights="1/dose")
    assert list(sw.fit(table, "linear", x=["dose", "temp"], weights="1/dose").params) == ["intercept", "dose", "temp"]
    assert list(sw.fit(table, "linear", weights="1/y").params) == ["intercept", "dose", "temp"]
