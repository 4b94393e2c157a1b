import numpy as np
import pytest

import slopewise as sw
from benchmarks import scatter
from benchmarks.scatter import autoregressive

WIDE = np.geomspace(1, 1000, 40)
EVEN = np.linspace(0, 10, 100)


def proportional(rng, x):
    return (2 * x + 1) * (1 + 0.05 * rng.normal(size=len(x)))


@pytest.mark.parametrize("kind", ["proportional", "AR(1), 0.8", "drift under white noise"])
def test_intervals_hold_where_the_textbook_fails(kind):
    found = scatter.coverage(scatter.DESIGNS["line, x from 1 to 1,000"], scatter.SCATTERS[kind], 100)
    assert found.default >= 0.87
    assert found.textbook < 0.85
    assert found.width < 1.6


def test_clean_replicates_seldom_switch():
    found = scatter.coverage(scatter.DESIGNS["line"], scatter.SCATTERS["equal, shuffled triplicates"], 400)
    assert found.switched < 0.03


@pytest.mark.parametrize("kind", ["uneven", "serial"])
def test_errors_depend_on_no_order_unit_or_sign(rng, kind):
    x = WIDE.repeat(2) if kind == "uneven" else EVEN
    y = proportional(rng, x) if kind == "uneven" else x + autoregressive(rng, len(x), 0.8)
    order = rng.permutation(len(x))
    fit, changed = sw.fit(x=x, y=y), sw.fit(x=1e-9 * x[order], y=-1e12 * y[order])
    assert fit.errors == changed.errors == kind
    assert changed.stderr["slope"] == pytest.approx(1e21 * fit.stderr["slope"], rel=1e-6)
    assert fit.params == sw.fit(x=x, y=y, errors="textbook").params


def test_stated_weights_are_the_baseline(rng):
    y = proportional(rng, WIDE)
    assert sw.fit(x=WIDE, y=y, weights=(2 * WIDE + 1) ** -2).errors == "textbook"
    assert sw.fit(x=WIDE, y=y, weights=WIDE**-0.5).errors == "uneven"


@pytest.mark.parametrize("options", [{"sigma": 20}, {"loss": "huber"}, {"sigma": 20, "sigma_x": 1}])
def test_some_noise_is_never_overruled_but_gets_the_note(rng, options):
    fit = sw.fit(x=WIDE, y=proportional(rng, WIDE), **options)
    assert fit.errors == "textbook"
    assert "uneven_scatter" in [note.code for note in fit.notes]


def test_rounding_alternation_two_values_and_one_row_never_switch(rng):
    one_wild = EVEN + rng.normal(size=100) + 30 * (EVEN == 10)
    alternating = EVEN + autoregressive(rng, 100, -0.7)
    for y in np.round(0.03 * EVEN + 1, 1), alternating, 1.0 * (rng.random(100) < EVEN / 10), one_wild:
        assert sw.fit(x=EVEN, y=y).errors == "textbook"


def test_with_several_x_only_a_time_orders_the_rows(rng):
    table = {"a": EVEN, "b": rng.normal(size=100), "day": np.datetime64("2020-01-01") + np.arange(100)}
    table["y"] = EVEN + table["b"] + autoregressive(rng, 100, 0.8)
    assert sw.fit(table, "linear", x=["b", "a"], y="y").errors != "serial"
    assert sw.fit(table, "linear", x=["b", "day"], y="y").errors == "serial"


def test_a_prediction_band_and_an_inverse_follow_the_scatter(rng):
    x = np.linspace(1, 100, 400)
    fit = sw.fit(x=x, y=proportional(rng, x))
    at = np.array([10.0, 90.0])
    low, high = fit.band(at, "prediction")
    assert (high - low) / 2 == pytest.approx(1.96 * 0.05 * (2 * at + 1), rel=0.25)
    assert [fit.invert(y).stderr for y in 2 * at + 1] == pytest.approx(0.05 * (2 * at + 1) / 2, rel=0.25)


def test_counts_of_constant_dispersion_get_the_quasi_likelihood_errors(rng):
    x = np.linspace(0, 10, 400)
    y = rng.negative_binomial((10 + 5 * x) / 3, 1 / 4)
    fit, textbook = (sw.fit(x=x, y=y, noise="poisson", errors=errors) for errors in ("auto", "textbook"))
    assert fit.errors == "overdispersed"
    assert fit.stderr["slope"] == pytest.approx(2 * textbook.stderr["slope"], rel=0.15)
