import numpy as np
import odrpack
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats

import slopewise as sw


@pytest.fixture
def decay(rng):
    x = np.linspace(0, 3, 12)
    return {"x": x, "y": 5 * np.exp(-0.8 * x) + 1 + rng.normal(0, 0.15, 12)}


@pytest.mark.parametrize(
    ("model", "function", "start"),
    [
        ("line", lambda x, p: p[0] * x + p[1], [-1, 5]),
        ("poly2", lambda x, p: p[0] + p[1] * x + p[2] * x**2, [5, -3, 0.5]),
        ("decay", lambda x, p: p[0] * np.exp(-p[1] * x) + p[2], [5, 0.8, 1]),
    ],
)
def test_orthogonal_distance_matches_odrpack(decay, rng, model, function, start):
    sigma, sigma_x = rng.uniform(0.05, 0.2, (2, 12))
    fit = sw.fit(decay, model, sigma=sigma, sigma_x=sigma_x)
    weights = {"weight_x": sigma_x**-2, "weight_y": sigma**-2}
    theirs = odrpack.odr_fit(
        function, *decay.values(), np.array(start, float), **weights, sstol=1e-15, diff_scheme="central"
    )
    assert list(fit.params.values()) == approx(theirs.beta, rel=1e-6)
    assert fit.cov == approx(theirs.cov_beta, rel=1e-4)
    assert fit.rss == approx(theirs.sum_square)


@pytest.mark.parametrize("n", [30, 200_000])
def test_huber_matches_statsmodels(rng, n):
    x = rng.uniform(0, 10, n)
    y = 2 * x + rng.standard_t(2, n)
    y[4] += 30
    fit = sw.fit(x=x, y=y, loss="huber")
    theirs = sm.RLM(y, np.c_[x, np.ones(n)]).fit(conv="coefs", tol=1e-12, maxiter=500)
    assert list(fit.params.values()) == approx(theirs.params, rel=1e-6)
    assert list(fit.stderr.values()) == approx(theirs.bse, rel=1e-6)
    assert n > 30 or fit.to_dict()["discounted"] == np.flatnonzero(theirs.weights < 1).tolist()


def test_weights_from_the_fitted_value_match_a_poisson_model(rng):
    x = np.linspace(0, 3, 40)
    y = rng.poisson(30 * np.exp(-x))
    fit = sw.fit({"x": x, "y": y}, "exp(a + b*x)", sigma="sqrt(y)")
    theirs = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(tol=1e-13)
    assert [*fit.params.values(), *fit.stderr.values()] == approx([*theirs.params, *theirs.bse], rel=1e-6)


def test_a_profile_ends_where_the_f_test_does(decay):
    fit = sw.fit(decay, "decay")
    limit = fit.rss * (1 + stats.f.ppf(0.9, 1, 9) / 9)
    for name, ends in fit.intervals(0.9, "profile").items():
        assert [sw.fit(decay, "decay", fixed={name: end}).rss for end in ends] == approx([limit] * 2, rel=1e-5)


def test_a_profile_is_open_where_the_data_set_no_limit():
    fit = sw.fit(model="michaelis_menten", x=[1, 2, 3, 4, 5, 6], y=[1.1, 1.8, 3.1, 3.6, 5.0, 5.5])
    low, high = fit.intervals(method="profile")["km"]
    assert 0 < low < fit.params["km"] < high == np.inf


@pytest.mark.parametrize("model", ["line", "decay"])
def test_an_inverse_interval_is_where_the_band_crosses(decay, model):
    fit = sw.fit(decay, model)
    value, _, low, high = fit.invert(3)
    assert fit.predict(value) == approx(3)
    assert (fit.band(low, "prediction")[0], fit.band(high, "prediction")[1]) == approx((3, 3))


def test_an_inverse_says_what_is_wrong(decay, line):
    with pytest.raises(sw.InputError, match="no solution"):
        sw.fit(decay, "decay").invert(-5)
    with pytest.raises(sw.InputError, match="several solutions"):
        sw.fit(model="poly2", x=line["x"], y=(line["x"] - 4.2) ** 2).invert(3)
    assert [note.code for note in sw.fit(line).invert(50).notes] == ["extrapolation"]
    flat = sw.fit(x=range(6), y=[1, 3, 1, 3, 1.5, 2]).invert(2)
    assert (flat.low, flat.high, flat.notes[-1].code) == (-np.inf, np.inf, "unbounded")


def test_a_derived_value_matches_a_fit_in_that_parameter(decay):
    direct = sw.fit(decay, "a*0.5^(x/h) + c")
    derived = sw.fit(decay, "decay").derive("log(2)/k")
    assert tuple(derived) == approx((direct.params["h"], direct.stderr["h"], *direct.intervals()["h"]))


def test_a_new_reading_reuses_an_expression_or_asks(line):
    fit = sw.fit(line, sigma="0.01*y")
    assert fit.band(4, "prediction") == approx(fit.band(4, "prediction", sigma=0.01 * fit.predict(4)))
    with pytest.raises(sw.InputError, match="sigma="):
        sw.fit(line, sigma=line["x"]).band(4, "prediction")


@pytest.mark.parametrize(
    ("model", "curve"),
    [
        ("michaelis_menten", lambda x: 5 * x / (3 + x)),
        ("gauss", lambda x: 5 * np.exp(-((x - 7) ** 2) / 8)),
        ("sine", lambda x: np.sin(0.8 * x)),
    ],
)
def test_huber_does_not_bend_a_curve_through_a_wild_point(rng, model, curve):
    x = np.arange(20.0)
    y = curve(x) + rng.normal(0, 0.05, 20) + 20 * (x == 12)
    assert sw.fit(model=model, x=x, y=y, loss="huber").predict(x) == approx(curve(x), abs=0.15)


def test_counts_that_fall_to_zero(rng):
    x = np.linspace(0, 10, 20)
    counts = [39, 42, 31, 33, 18, 11, 9, 8, 7, 5, 8, 2, 2, 2, 1, 0, 0, 0, 0, 1]
    fit = sw.fit(model="decay", x=x, y=counts, sigma="sqrt(y)")
    means = fit.predict(x)
    assert [np.sum((counts / means - 1) * each) for each in (1, means, x * (means - fit.params["c"]))] == approx(
        [0] * 3, abs=1e-5
    )
    rates = [
        sw.fit(model="decay", x=x, y=y, sigma="sqrt(y)").params["k"] for y in rng.poisson(50 * np.exp(-x / 2), (30, 20))
    ]
    assert np.mean(rates) == approx(0.5, abs=0.03)
    assert sw.fit(model="origin", x=range(4), y=[0, 4, 5, 10], sigma="sqrt(y)").params["slope"] == approx(19 / 6)


def test_an_inverse_stops_at_a_pole_and_sees_beside_a_vertex(line):
    x = line["x"]
    with pytest.raises(sw.InputError, match="no solution"):
        sw.fit(model="michaelis_menten", x=x, y=5 * x / (3 + x)).invert(6)
    with pytest.raises(sw.InputError, match="several"):
        sw.fit(model="poly2", x=x, y=(x - 4.3) ** 2).invert(1e-6)
