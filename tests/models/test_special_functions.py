"""The functions that are such only before a bracket."""

import mpmath
import numpy as np
import openpyxl
import pytest
from pytest import approx

import slopewise as sw
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.parser import parse

ORACLES = {
    "erfc": mpmath.erfc,
    "gamma": mpmath.gamma,
    "sinc": mpmath.sinc,
    "j0": mpmath.j0,
    "j1": mpmath.j1,
    "lambertw": mpmath.lambertw,
}


def curve(text, *names):
    tree = e.rewrite(
        parse(text).right, lambda n: n if n.op != "name" else e.data(0) if n.value == "x" else e.param(n.value)
    )
    return curve_of(tree, names)


@pytest.mark.parametrize("name", ORACLES)
def test_values_and_two_derivatives_match_mpmath(name):
    x = np.array([-0.3, 1e-7, 0.6, 7.5, *[0.0] * (name != "gamma")])
    for order, found in enumerate(curve(f"{name}(x)").along_x([x])):
        with mpmath.workdps(40):
            wanted = [float(mpmath.diff(ORACLES[name], mpmath.mpf(at), order)) for at in x]
        assert found == approx(wanted, rel=1e-9, abs=1e-15)


def test_an_untaken_branch_spoils_neither_value_nor_derivative():
    x, theta = np.array([-1.0, 4.0]), np.array([3.0])
    chosen = curve("a*x + if(x > 0, sqrt(a*x), a^2)", "a")
    assert chosen.values([x], theta, 2) == approx([6, 12 + 12**0.5])
    assert chosen.gradient([x], theta, 2)[0] == approx([5, 4 + 2 / 12**0.5])
    assert sw.fit(x=[-1, 0, 1, np.e], y=[7, 7, 0, 2], model="if(x > 0, a*log(x), b)").params == approx({"a": 2, "b": 7})


def test_a_root_of_a_clipped_value_keeps_the_other_terms_derivatives():
    found = curve("k*x + sqrt(max(x - k, 0))", "k").gradient([np.array([1.0, 6.0])], np.array([2.0]), 2)
    assert found[0] == approx([1, 6 - 0.25])


def test_without_a_bracket_the_names_are_parameters_or_columns():
    fit = sw.fit({"max": [1, 2, 3], "y": [3, 5, 7]}, "y = gamma*max + min")
    assert fit.params == approx({"gamma": 2, "min": 1})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("if(x, a, b)", "needs a comparison"),
        ("if(1 < x < 2, a, b)", "one comparison"),
        ("if(x < 1, a)", "3 arguments"),
        ("a*(x < 1)", "first argument of if"),
        ("exp(1,5*x)", "one argument"),
    ],
)
def test_a_misused_function_is_explained(text, advice):
    with pytest.raises(sw.InputError, match=advice):
        parse(text)


def test_a_break_has_the_units_of_its_columns(rng):
    x = np.arange(20.0)
    table = {"time (s)": x, "depth (m)": np.maximum(x, 8) + rng.normal(0, 0.1, 20)}
    for model, units in (("segmented", ["m", "m/s", "s", "m/s"]), ("step", ["s", "m", "m"])):
        assert [row["unit"] for row in sw.fit(table, model).to_dict()["parameters"].values()] == units


@pytest.mark.parametrize(("model", "shown"), [("if(x <= 3, a, b*x)", "=IF(A2<=3,"), ("a*lambertw(x)", "no lambertw")])
def test_a_workbook_has_the_formula_or_says_why_not(model, shown, tmp_path):
    sw.fit(x=[1, 2, 3, 4, 5], y=[1, 1.2, 1.1, 2, 2.4], model=model).save(tmp_path / "fit.xlsx")
    book = openpyxl.load_workbook(tmp_path / "fit.xlsx")
    assert any(shown in str(cell) for sheet in book for row in sheet.values for cell in row)
