"""Corners and jumps in formulas, against refits at a fine grid of positions."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.optimize import brentq, curve_fit, minimize, minimize_scalar

import slopewise as sw


def two_lines(x, level, slope1, knot, slope2):
    return level + slope1 * np.minimum(x - knot, 0) + slope2 * np.maximum(x - knot, 0)


def rss_at(knot, x, y):
    terms = np.c_[np.ones(len(x)), np.minimum(x - knot, 0), np.maximum(x - knot, 0)]
    return np.sum((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2)


@pytest.fixture
def bent(rng):
    x = rng.uniform(0, 10, 40)
    return {"x": x, "y": two_lines(x, 5, 0.2, 4, 1.5) + rng.normal(0, 0.4, 40)}


@pytest.fixture
def stepped(rng):
    x = np.arange(60.0)
    return {"x": x, "y": np.where(x < 20.5, 5, 8) + rng.normal(0, 0.2, 60)}


def test_a_corner_is_the_best_in_any_gap_and_has_the_profile_interval(bent):
    fit, x, y = sw.fit(bent, "segmented", errors="textbook"), bent["x"], bent["y"]
    gaps = np.c_[np.sort(x)[:-1], np.sort(x)[1:]]
    best = min((minimize_scalar(rss_at, bounds=gap, args=(x, y)) for gap in gaps), key=lambda found: found.fun)
    assert fit.rss <= best.fun * (1 + 1e-12)
    assert fit.params["knot"] == approx(best.x, abs=1e-4)
    limit = fit.rss * (1 + stats.t.ppf(0.975, 36) ** 2 / 36)
    ends = [brentq(lambda knot: rss_at(knot, x, y) - limit, best.x, far) for far in (2, 6)]
    assert fit.intervals()["knot"] == approx(ends, abs=2e-3)
    errors = np.sqrt(np.diag(curve_fit(two_lines, x, y, list(fit.params.values()))[1]))
    assert list(fit.stderr.values()) == approx(errors, rel=1e-3)


def test_a_corner_on_a_row():
    x = np.arange(9.0)
    y = np.abs(x - 4) - 0.5 * (x == 4) + 0.01 * (-1) ** x
    fit = sw.fit(x=x, y=y, model="segmented")
    assert fit.params["knot"] == approx(4)
    assert fit.rss == approx(rss_at(4, x, y))


@pytest.mark.parametrize(
    "model",
    [
        "if(x < knot, a + b*(x - knot), a + c*(x - knot))",
        "a + b*x + c*sign(x - knot)*(x - knot)",
        "a + b*x + max(0, c*(x - knot))",
        "a + b*x + c*max(x/knot, 1)",
        two_lines,
        lambda x, a, b, knot, c: a + b * x + c * (x > knot) * (x - knot),
    ],
)
def test_a_corner_however_it_is_written(bent, model):
    named, fit = sw.fit(bent, "segmented"), sw.fit(bent, model)
    assert fit.rss == approx(named.rss)
    assert fit.intervals()["knot"] == approx(named.intervals()["knot"], abs=5e-3)


@pytest.mark.parametrize(("model", "name"), [("segmented", "knot"), ("step", "edge")])
def test_units_and_order_do_not_matter_and_saving_loses_nothing(bent, model, name, tmp_path):
    fit = sw.fit(bent, model, errors="textbook")
    other = sw.fit(x=1e-6 * bent["x"][::-1] + 1e-3, y=1e9 * bent["y"][::-1], model=model, errors="textbook")
    assert (np.array(other.intervals()[name]) - 1e-3) * 1e6 == approx(fit.intervals()[name], abs=1e-3)
    fit.save(tmp_path / "fit.json")
    for again in (sw.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert again.intervals(0.8)[name] == approx(fit.intervals(0.8)[name])
        assert again.band(fit.params[name]) == approx(fit.band(fit.params[name]))
        doubled = again.derive(f"2*{name}")
        assert (doubled.low / 2, doubled.high / 2) == approx(fit.intervals()[name])


def test_a_corner_in_counts_has_the_greatest_likelihood(rng):
    x = np.linspace(0, 10, 50)
    y = rng.poisson(two_lines(x, 10, 0, 4, 8))
    fit = sw.fit(x=x, y=y, model="segmented", noise="poisson")
    found = minimize(lambda p: -stats.poisson.logpmf(y, two_lines(x, *p)).sum(), [10, 0, 4, 8], method="Nelder-Mead")
    assert fit.log_likelihood >= -found.fun - 1e-6


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"weights": "1/y"}, {"noise": "serial"}, {"sigma": 0.4}])
def test_a_corner_under_other_noise(bent, options):
    order = bent["x"].argsort()
    fit = sw.fit(x=bent["x"][order], y=bent["y"][order], model="segmented", **options)
    assert fit.intervals()["knot"] == approx(sw.fit(bent, "segmented").intervals()["knot"], abs=0.15)


def test_a_corner_beyond_its_bound_is_held_there(bent):
    with pytest.warns(sw.FitWarning, match="knot is held at its bound"):
        fit = sw.fit(bent, "segmented", bounds={"knot": (5, 8)})
    assert fit.rss == approx(rss_at(5, **bent))


@pytest.mark.parametrize(
    "model",
    ["a + b*sign(x - k1) + c*sign(x - k2) + d*sign(x - k3)", "if(x < k1, a, if(x < k2, b, if(x < k3, c, d)))"],
)
def test_several_steps_come_in_order(rng, model):
    x = np.arange(90.0)
    fit = sw.fit(x=x, y=1.0 * (x > 10) - 3 * (x > 18) + (x > 70) + rng.normal(0, 0.1, 90), model=model)
    assert np.array([fit.intervals()[k] for k in ("k1", "k2", "k3")]).tolist() == [[10, 11], [18, 19], [70, 71]]


def test_two_corners_that_could_swap_keep_their_own_intervals(rng):
    x = np.linspace(0, 10, 80)
    y = np.clip(x, 3, 7) + rng.normal(0, 0.1, 80)
    found = sw.fit(x=x, y=y, model="a + b*max(x - k1, 0) + c*max(x - k2, 0)").intervals()
    assert 2.7 < found["k1"][0] < found["k1"][1] < 3.3
    assert 6.7 < found["k2"][0] < found["k2"][1] < 7.3


def test_the_band_at_a_step_reaches_the_other_side_and_no_further(stepped):
    fit = sw.fit(stepped, "step")
    assert fit.intervals()["edge"] == (20, 21)
    for x in (20.2, 20.8):
        assert fit.band(x) == approx((5, 8), abs=0.2)


def test_each_curve_of_many_is_scanned(stepped):
    both = sw.fit_each(x=stepped["x"], y=np.c_[stepped["y"], stepped["y"][::-1]], model="step")
    assert both.table["edge"].to_list() == approx([20.5, 38.5])


def test_what_cannot_be_scanned_is_refused(stepped):
    with pytest.raises(sw.InputError, match="edge places a step"):
        sw.descend(stepped, "step")
    with pytest.raises(sw.InputError, match="sigma_x"):
        sw.fit(stepped, "step", sigma=0.2, sigma_x=0.1)
    with pytest.raises(sw.InputError, match="limit is 6"):
        sw.fit(stepped, " + ".join(f"a{i}*sign(x - k{i})" for i in range(7)))


@pytest.mark.parametrize(("noise", "trials"), [("poisson", None), ("binomial", 25)])
def test_a_band_of_counts_spans_the_two_sides_of_a_jump(noise, trials):
    y = np.r_[[1, 0, 1, 0, 0] * 3, [20, 22, 18, 19, 21] * 3]
    low, high = sw.fit(x=np.arange(30), y=y, model="step", noise=noise, trials=trials).band([5, 14.2, 14.8, 20])
    assert low[1:3].max() <= low[0] * (1 + 1e-9)
    assert high[1:3] == pytest.approx(high[3], rel=0.05)


def test_a_jump_among_several_responses_has_its_own_error():
    x, noise = np.arange(30.0), np.random.default_rng(0).normal(size=(2, 30))
    table = {"x": x, "A": 3 * (x > 12) + 0.3 * noise[0], "B": 2 * x + noise[1]}
    alone = sw.fit(table, "A = if(x < edge, low, high)")
    joint = sw.fit(table, "A = if(x < edge, low, high); B = m*x + c")
    assert joint.responses["A"].dof == alone.dof
    assert {name: joint.stderr[name] for name in alone.params} == pytest.approx(alone.stderr, rel=0.02)


def test_the_knot_of_a_plain_line_is_undetermined():
    x = np.arange(30.0)
    with pytest.warns(sw.FitWarning):
        fit = sw.fit(x=x, y=x + (-1) ** x + 0.05 * np.abs(x - 15), model="segmented")
    assert fit.stderr["knot"] == np.inf
