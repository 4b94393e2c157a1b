"""A misspelt column must not be fitted as a parameter, nor a fair parameter be refused."""

import re

import numpy as np
import pytest
from pytest import approx

import slopewise as sw
from slopewise.verbs.binding import bind_formula
from slopewise.verbs.roles import gather
from slopewise.verbs.spec import Spec


def table(*names):
    return dict(zip(names, np.random.default_rng(0).uniform(1, 2, (len(names), 12)), strict=True))


@pytest.mark.parametrize(
    ("columns", "formula", "slip", "meant"),
    [
        (("x", "y"), "y = mx", "mx", "m*x"),
        (("x", "y"), "y = xm + c", "xm", "m*x"),
        (("mass", "heat"), "y = mx", "mx", "m*x"),
        (("t", "v"), "v = 5*exp(-kt)", "kt", "k*t"),
        (("mass (g)", "heat"), "heat = 280*mas + c", "mas", "mass"),
        (("time", "temp", "rate"), "rate = a*time + 5*tmep^2", "tmep", "temp"),
        (("time", "Temp", "rate"), "rate = a*time + b*tenp", "tenp", "Temp"),
        (("time", "temp", "rate"), "rate = a*time + b*teemp", "teemp", "temp"),
        (("time", "air temp", "rate"), "rate = a*time + b*air_temp", "air_temp", "`air temp`"),
        (("x", "t", "y"), "y = a*x + b*T", "T", "t"),
    ],
)
def test_a_slip_is_refused_and_the_offer_fits(columns, formula, slip, meant):
    data = table(*columns)
    with pytest.raises(sw.InputError, match=re.escape(f"Did you mean {meant}?")):
        sw.fit(data, formula)
    assert slip not in sw.fit(data, formula.replace(slip, meant)).params


@pytest.mark.parametrize(
    ("columns", "formula", "name"),
    [
        (("time", "mass", "y"), "y = a*time + mass0", "mass0"),
        (("time", "temp", "y"), "y = a*time + temp_ref", "temp_ref"),
        (("x", "y"), "y = c", "c"),
        (("t", "v"), "v = a*t + T", "T"),
        (("t", "v"), "v = V*t", "V"),
        (("mass", "heat"), "heat = mas*mass", "mas"),
        (("x", "tan_", "y"), "y = tau*x", "tau"),
        (("x", "dia", "y"), "y = dip*x", "dip"),
    ],
)
def test_a_fair_name_stays_a_parameter(columns, formula, name):
    assert name in sw.fit(table(*columns), formula).params


def test_a_column_of_uncertainties_is_in_use():
    data = table("x", "y", "s")
    expected = sw.fit(data, "origin", sigma="s").params["slope"]
    assert sw.fit(data, "y = ks*x", sigma="s").params == approx({"ks": expected})


def test_a_name_can_be_insisted_on():
    given = gather(Spec(table("time", "temp", "t", "rate")))
    assert bind_formula("rate = T*time + tmep", given, [], ["T", "tmep"]).model.params == ("T", "tmep")
