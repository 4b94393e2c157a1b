"""Advice is tested by following it."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import slopewise as sw


@pytest.fixture
def cars(rng):
    return pd.DataFrame(rng.uniform(1, 3, (30, 4)), columns=["wt", "hp", "qsec", "mpg"])


def refusal(data, formula):
    with pytest.raises(sw.InputError) as caught:
        sw.fit(data, formula)
    return str(caught.value)


def offered(data, formula):
    return refusal(data, formula).splitlines()[-1].strip()


@pytest.mark.parametrize(
    ("typed", "in_patsy"),
    [
        ("mpg ~ wt", None),
        ("mpg ~ wt + hp", None),
        ("mpg ~ wt*hp", None),
        ("mpg~wt*hp*qsec - wt:hp:qsec", None),
        ("mpg ~ wt + wt:hp", None),
        ("mpg ~ wt - 1", None),
        ("mpg ~ 0 + wt + hp", None),
        ("mpg ~ -1 + wt", None),
        ("mpg ~ 1", None),
        ("mpg ~ wt/hp", None),
        ("mpg ~ (wt + hp)*qsec", None),
        ("mpg ~ (wt + hp + qsec)**2", None),
        ("np.log(mpg) ~ np.log(wt) + I(hp**2)", None),
        ("I(1/mpg) ~ I(wt + hp)", None),
        ("mpg ~ poly(wt, 3, raw=TRUE)", "mpg ~ wt + I(wt**2) + I(wt**3)"),
        ("mpg ~ wt + wt^2", "mpg ~ wt + I(wt**2)"),
        ("mpg ~ .", "mpg ~ wt + hp + qsec"),
        ("mpg ~ . - hp", "mpg ~ wt + qsec"),
        ("mpg ~ wt + offset(hp)", "I(mpg - hp) ~ wt"),
        ("mpg ~ a + b*wt*hp", "mpg ~ wt:hp"),
    ],
)
def test_the_formula_offered_for_a_tilde_fits_the_same_model(cars, typed, in_patsy):
    fit, expected = sw.fit(cars, offered(cars, typed)), smf.ols(in_patsy or typed, cars).fit()
    assert fit.rss == approx(expected.ssr)
    assert sorted(fit.params.values()) == approx(sorted(expected.params))


def test_the_offer_spells_awkward_columns_and_avoids_their_names(cars):
    data = cars.set_axis(["Petal.Width", "b1", "top speed (m/s)", "Sepal.Length"], axis=1)
    formula = offered(data, "Sepal.Length ~ Petal.Width + b1 + `top speed`")
    assert sw.fit(data, formula).rss == approx(smf.ols("mpg ~ wt + hp + qsec", cars).fit().ssr)


def test_a_tilde_with_named_parameters_keeps_them(cars):
    assert offered(cars, "mpg ~ a*exp(-k*wt)") == "mpg = a*exp(-k*wt)"


@pytest.mark.parametrize("typed", ["mpg ~ wt + gears", "mpg ~ wt + C(gears)"])
def test_categories_are_sent_to_the_linear_model(cars, typed):
    cars["gears"] = np.tile(["three", "four", "five"], 10)
    assert offered(cars, typed) == "x=['wt', 'gears'], y='mpg'"
    assert sw.fit(cars, "linear", x=["wt", "gears"], y="mpg").rss == approx(smf.ols(typed, cars).fit().ssr)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("mpg ~ wt*qsce", "Did you mean 'qsec'"),
        ("mpg ~ wt + drat", "no column 'drat'"),
        ("mpg ~ wt + (1 | hp)", "grouping"),
        ("mpg ~ s(wt)", "s() has no counterpart"),
        ("mpg ~ factor(wt)*factor(hp)", "differs by both wt and hp"),
        ("mpg ~ " + "(" * 500 + "wt" + ")" * 500, "nesting"),
    ],
    ids=lambda text: text[:30],
)
def test_a_tilde_with_no_equivalent_says_why(cars, typed, words):
    assert words in refusal(cars, typed)


@pytest.mark.parametrize(
    ("typed", "advice", "followed"),
    [
        ("2x + a", "2*x", "2*x + a"),
        ("a(x + 1)", "a*(...)", "a*(x + 1)"),
        ("a*sqrt x", "sqrt(...)", "a*sqrt(x)"),
        ("a*√x", "sqrt(x)", "a*sqrt(x)"),
        ("a*|x|", "abs(x)", "a*abs(x)"),
        ("a*x^{b + 1}", "round brackets", "a*x^(b + 1)"),
        ("a*pow(x, b)", "(a)^(b)", "a*(x)^(b)"),
        ("f(x) = a*x", "Write y =", "y = a*x"),
        ("a*np.log(x)", "exp(x) for np.exp(x)", "a*log(x)"),
        ("a*e^(b*x)", "exp(...)", "a*exp(b*x)"),
        ("1 000*a*x", "no gap", "1000*a*x"),
        ("a*x + b = y", "Parameters go on the right", "y = a*x + b"),
        ("y = 3*x", "b0*", "y = b0*x"),
    ],
)
def test_advice_on_syntax_leads_to_a_fit(line, typed, advice, followed):
    assert advice in refusal(line, typed)
    assert sw.fit(line, followed).r_squared > 0.5


def test_the_name_offered_for_a_parameter_is_free(line):
    data = {"t": line["x"], "c": line["y"], "c0": line["x"] ** 2}
    name = re.search(r"such as (\w+)", refusal(data, "c = a*t + c"))[1]
    assert sw.fit(data, f"c = a*t + {name}").params[name] == approx(2.03571429)
