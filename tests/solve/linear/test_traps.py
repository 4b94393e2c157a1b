"""Small inputs that other tools get wrong."""

import numpy as np
import pytest
from pytest import approx

import slopewise as sw


def test_enthalpy():
    fit = sw.fit(sw.example(), "origin", errors="textbook")
    assert (fit.params["slope"], fit.stderr["slope"]) == approx((283.48, 7.18), abs=0.005)
    assert fit.alternatives["mean_ratio"] == approx({"slope": 277.44, "slope_stderr": 8.19}, abs=0.005)
    assert fit.alternatives["ratio_of_totals"]["slope_stderr"] == approx(7.75, abs=0.005)
    assert sw.fit(sw.example()).params == approx({"slope": 285.19, "intercept": -11.86}, abs=0.005)


@pytest.mark.parametrize("loss", ["squares", "huber"])
def test_unix_times(loss):
    i = np.arange(10)
    assert sw.fit(x=1.8e9 + 60 * i, y=20 + 0.6 * i, loss=loss).params["slope"] == approx(0.01, rel=1e-9)


def test_a_cubic_over_calendar_years():
    u = np.arange(-10.0, 11)
    fit = sw.fit(model="poly3", x=u + 2010, y=5 + 0.5 * u + 0.1 * u**2 + 0.02 * u**3)
    assert fit.predict(2015) == approx(12.5, rel=1e-12)


def test_columns_of_unlike_size():
    a, b = np.array([1, 4, 2, 8, 5, 7]) * 1e6, np.array([3, 1, 4, 1, 5, 9]) * 1e-2
    params = sw.fit({"a": a, "b": b, "y": 2e-6 * a + 100 * b}, "linear").params
    assert (params["a"], params["b"]) == approx((2e-6, 100), rel=1e-9)


@pytest.mark.parametrize("form", [np.float32, lambda v: np.rint(v * 10).astype(int), lambda v: np.repeat(v, 2)[::2]])
def test_any_number_type_is_computed_in_float64_and_left_alone(line, form):
    x, y = form(line["x"]), form(line["y"])
    before = y.copy()
    assert sw.fit(x=x, y=y).params["slope"] == approx(np.polyfit(x.astype(float), y.astype(float), 1)[0], rel=1e-13)
    assert (y == before).all()


def test_a_blank_is_skipped_and_named(line):
    line["y"][3] = np.nan
    fit = sw.fit(line)
    assert (fit.params["slope"], fit.n) == approx((2.99452055, 7))
    assert [note.code for note in fit.notes] == ["rows_skipped"]
    assert "row 3" in fit.notes[0].message


def test_celsius_beside_fahrenheit(rng):
    celsius = np.arange(10.0, 36, 5)
    data = {"celsius": celsius, "fahrenheit": celsius * 1.8 + 32, "y": celsius + rng.normal(size=6)}
    with pytest.warns(sw.FitWarning, match="celsius and fahrenheit"):
        fit = sw.fit(data, "linear")
    assert fit.stderr["celsius"] == fit.stderr["fahrenheit"] == np.inf
    assert fit.to_dict()["parameters"]["celsius"]["p_value"] is None
    assert fit.predict(data) == approx(np.polyval(np.polyfit(celsius, data["y"], 1), celsius))


def test_both_kinds_of_r_squared():
    fit = sw.fit(model="origin", x=range(10, 15), y=[50, 52, 49, 51, 50])
    assert (fit.r_squared, fit.r_squared_uncentered) == approx((-35.05, 0.985), abs=0.005)
    assert "about the mean" in str(fit)


def test_the_printed_equation_can_be_typed_back_in():
    fit = sw.fit(model="poly2", x=range(2000, 2021, 4), y=[10, 13, 20, 31, 46, 65])
    assert eval(fit.equation.split("=")[1].replace("^", "**"), {"x": 2012}) == approx(31, abs=1e-6)


def test_two_points_give_a_line_with_no_error():
    fit = sw.fit(x=[1, 2], y=[3, 5])
    assert fit.params == {"slope": 2, "intercept": 1}
    assert fit.to_dict()["parameters"]["slope"]["stderr"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": [2, 2, 2], "y": [1, 2, 3]}, "constant"),
        ({"x": [1], "y": [1]}, "Too few rows"),
        ({"x": [], "y": []}, "no rows"),
        ({"x": [1, 2, 3], "y": [1, 2]}, "differ in length"),
        ({"x": [1, 2, 3], "y": [1, np.inf, 3]}, "infinite in row 1"),
        ({"x": [1, 2, 3], "y": [1, "two", 3]}, "Row 1 .*'two'"),
        ({"x": [1, -2, 3], "y": [1, 2, 3], "model": "log"}, "row 1"),
        ({"x": [-1, 0, 1, 2, 3], "y": [0, 1, 2, 3, 4], "model": "power"}, "row 0"),
        ({"data": {"mass": [1, 2], "heat": [1, 2]}, "x": "mas"}, "Did you mean 'mass'"),
        ({"data": {"a": [1, 2], "b": [1, 2], "c": [1, 2]}}, "Choose x and y"),
        ({"data": "absent.csv"}, "absent.csv"),
        ({"x": [1, 2, 3], "y": [1, 2, 3], "exclude": [7]}, "numbered from 0 to 2"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(**options)
