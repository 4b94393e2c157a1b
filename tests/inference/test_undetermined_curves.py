"""Where the data do not determine the curve, nothing asked of it is bounded."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import slopewise as sw
from slopewise.results.saved.state import SEALED, checksum

X, Y = np.repeat([1.0, 2.0], 4), np.array([2.9, 3.1, 3.05, 2.95, 5.1, 4.9, 5.05, 4.95])
UNBOUNDED = (-np.inf, np.inf)


def fitted(model, **options):
    with pytest.warns(sw.FitWarning):
        return sw.fit(model=model, **{"x": X, "y": Y} | options)


def check(fit, unit=1.0, origin=0.0):
    reach = stats.t.ppf(0.975, 6) * Y[:4].std(ddof=1) / 2
    assert fit.band(origin + unit) == approx((3 - reach, 3 + reach))
    for x in (origin + 1.5 * unit, origin + 3 * unit):
        assert fit.band(x) == fit.band(x, "prediction") == UNBOUNDED
    for y in (4, 3):
        assert tuple(fit.invert(y))[1:] == (np.inf, *UNBOUNDED)


@pytest.mark.parametrize("model", ["poly2", "poly4", "a*x^b + c", lambda x, a, b, c: np.polyval([a, b, c], x)])
def test_two_distinct_x(model, tmp_path):
    fit = fitted(model)
    check(fit)
    asked = fit.asked(predict=1.5, invert=[4, -1e6])
    assert tuple(asked.answers.predictions[0][1])[1:] == (np.inf, *UNBOUNDED)
    assert "unbounded" in str(asked)
    for name in ("fit.png", "fit.xlsx", "fit.html", "fit.json"):
        asked.save(tmp_path / name)
    if isinstance(model, str):
        check(sw.load(tmp_path / "fit.json"))
        (tmp_path / "bare.json").write_text(json.dumps(fit.to_dict()))
        check(sw.load(tmp_path / "bare.json"))


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 2000)])
def test_in_any_units(unit, origin):
    check(fitted("poly2", x=origin + unit * X), unit, origin)


def test_a_peak_on_three_distinct_x():
    fit = fitted("gauss", x=np.repeat([1.0, 2, 3], 3), y=[3, 3.1, 2.9, 5, 5.1, 4.9, 4, 4.1, 3.9])
    assert np.mean(fit.band(2)) == approx(5)
    assert fit.band(1.5) == UNBOUNDED


def test_a_file_that_holds_the_null_space_only_by_parameter(tmp_path):
    saved = fitted("poly2").to_dict()
    del saved["state"]["shape_null"]
    saved["checksum"] = checksum([saved[key] for key in SEALED])
    (tmp_path / "fit.json").write_text(json.dumps(saved))
    check(sw.load(tmp_path / "fit.json"))


def test_redundant_parameters_leave_a_determined_curve_bounded(line):
    fit, plain = fitted("a*b*x + c", **line), sw.fit(line)
    assert np.ravel(fit.band([0, 4.5, 20])) == approx(np.ravel(plain.band([0, 4.5, 20])))
    assert tuple(fit.invert(10)) == approx(tuple(plain.invert(10)))


def test_collinear_columns_predict_only_along_their_line(line):
    fit = fitted("linear", x=np.c_[line["x"], 2 * line["x"]], y=line["y"])
    assert fit.band([3.5, 7]) == approx(sw.fit(line).band(3.5))
    assert fit.band([3.5, 8]) == UNBOUNDED


def test_one_curve_of_a_shared_fit():
    with pytest.warns(sw.FitWarning):
        fits = sw.fit_each(model="poly2", x=X, y=np.c_[Y, Y + 1], shared="c2")
    assert fits[0].band(1.5) == UNBOUNDED


def test_a_lone_question_needs_no_list(line):
    fit = sw.fit(line)
    assert fit.asked(predict=4, invert=10, derive="2*slope").answers == (
        fit.asked(predict=[4], invert=[10], derive=["2*slope"]).answers
    )
    plane = sw.fit(model="linear", x=np.c_[line["x"], line["x"] ** 2], y=line["y"])
    for point in ((2, 4), {"x1": 2, "x2": 4}, [(2, 4)]):
        assert plane.asked(predict=point).answers.predictions[0][1].value == approx(plane.predict((2, 4)))
