from contextlib import suppress

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import curve_fit

import slopewise as sw
from benchmarks import planted


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize("family", planted.FAMILIES)
def test_planted_answers_are_found_in_any_units(family):
    problem = planted.plant(family, 0)
    assert sw.fit(problem.columns, problem.formula).rss <= planted.reference_rss(problem) * (1 + 1e-4)


def test_the_order_of_rows_changes_nothing(rng):
    problem = planted.plant("damped cosine", 1)
    order = rng.permutation(len(problem.columns["y"]))
    shuffled = sw.fit({name: column[order] for name, column in problem.columns.items()}, problem.formula)
    assert shuffled.params == approx(sw.fit(problem.columns, problem.formula).params, rel=1e-8, abs=0)


@pytest.mark.parametrize("n", [40, 400_000])
def test_errors_match_scipy(rng, n):
    x = rng.uniform(0, 5, n)
    y = 3 * np.exp(-1.3 * x) + 0.5 + rng.normal(0, 0.05, n)
    params, cov = curve_fit(lambda x, a, k, c: a * np.exp(-k * x) + c, x, y, [3, 1.3, 0.5], xtol=1e-14, ftol=1e-14)
    fit = sw.fit(model="decay", x=x, y=y)
    assert list(fit.params.values()) == approx(params, rel=1e-7)
    assert fit.cov == approx(cov, rel=1e-5, abs=0)


def test_a_narrow_peak_among_many_rows(rng):
    x = np.arange(500_000.0)
    fit = sw.fit(model="gauss", x=x, y=5 * np.exp(-((x - 312_345) ** 2) / 200) + rng.normal(0, 0.1, len(x)))
    assert (fit.params["center"], fit.params["width"]) == approx((312_345, 10), abs=0.5)


def test_a_function_that_cannot_be_traced(rng):
    def ramp(x, height, rate, onset):
        return np.where(x < onset, 0, height * (1 - np.exp(-rate * (x - onset))))

    x = np.linspace(0, 100, 80)
    fit = sw.fit(model=ramp, x=x, y=ramp(x, 40, 0.1, 22) + rng.normal(0, 0.1, 80))
    assert fit.params == approx({"height": 40, "rate": 0.1, "onset": 22}, rel=0.01)


def test_fixed_values_and_bounds(rng):
    x = np.linspace(0, 5, 30)
    data = {"x": x, "y": 3 * np.exp(-x) - 0.2 + rng.normal(0, 0.01, 30)}
    fixed = sw.fit(data, "decay", fixed={"c": 0})
    with pytest.warns(sw.FitWarning, match="c is held at its bound 0"):
        bounded = sw.fit(data, "decay", bounds={"c": (0, None)})
    assert bounded.params == approx(fixed.params)
    assert (fixed.stderr["c"], fixed.dof) == (0, 28)
    assert sw.fit(data, "decay", bounds={"k": (0, 5)}).params == approx(sw.fit(data, "decay").params)


def test_a_bound_on_a_line(line):
    with pytest.warns(sw.FitWarning, match="intercept"):
        fit = sw.fit(line, bounds={"intercept": (None, 0)})
    assert fit.params["slope"] == approx(sw.fit(line, "origin").params["slope"], rel=1e-13)


def test_a_complete_start_goes_downhill_only(rng):
    x = np.linspace(0, 100, 300)
    y = 5 * np.exp(-((x - 20) ** 2) / 18) + 3 * np.exp(-((x - 70) ** 2) / 18) + rng.normal(0, 0.05, 300)
    assert sw.fit(model="gauss", x=x, y=y).params["center"] == approx(20, abs=0.2)
    near = sw.fit(model="gauss", x=x, y=y, start={"a": 2, "center": 69, "width": 2, "c": 0})
    assert near.params["center"] == approx(70, abs=0.2)


def test_two_equal_peaks_are_rivals_for_one(rng):
    x = np.linspace(0, 100, 201)
    y = np.exp(-((x - 25) ** 2) / 18) + np.exp(-((x - 75) ** 2) / 18) + rng.normal(0, 0.01, 201)
    with pytest.warns(sw.FitWarning, match="different solution"):
        assert sw.fit(model="gauss", x=x, y=y).notes[0].code == "rival_solution"


@pytest.mark.parametrize("slope", [3, -0.7, 1e6])
@pytest.mark.parametrize("n", [8, 13, 200])
def test_a_curve_that_runs_away_is_never_a_silent_answer(slope, n):
    x = np.arange(1.0, n + 1)
    with pytest.warns(sw.FitWarning, match="cannot"):
        fit = sw.fit(model="decay", x=x, y=slope * x + 2)
    assert fit.stderr["a"] == np.inf
    assert "holds" not in str(fit)


def test_a_peak_that_flees_to_infinity_is_an_error(rng):
    x = np.linspace(0.1, 10, 1000)
    y = (5 * np.exp(-x / 3) + 1 + np.random.default_rng(0).normal(0, 0.1, 1000)).round(5)
    with pytest.raises(sw.FitError, match="drifting"):
        sw.fit(model="gauss", x=x.round(5), y=y)


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize("model", ["sigmoid", "dose_response", "decay", "gauss"])
def test_a_curve_through_noise_is_never_worse_than_the_mean(model):
    shares = []
    for seed in range(10):
        y = 0.09 + np.random.default_rng(seed).normal(0, 0.005, 40)
        y[-(seed % 2)] -= 0.02
        with suppress(sw.FitError):
            fit = sw.fit(model=model, x=range(1, 41), y=y)
            shares.append(np.sum((y - fit.predict(range(1, 41))) ** 2) / np.sum((y - y.mean()) ** 2))
    assert len(shares) >= 5
    assert max(shares) <= 1


def test_a_fast_wave_among_many_rows(rng):
    x = np.arange(300_000.0)
    fit = sw.fit(model="sine", x=x, y=np.sin(x / 3) + rng.normal(0, 0.3, len(x)))
    assert (fit.params["a"], fit.params["omega"]) == approx((1, 1 / 3), rel=0.01)


@pytest.mark.parametrize("n", [20, 20_000])
def test_a_function_that_reads_its_rows_as_a_whole(rng, n):
    x, background = rng.uniform(0, 10, n), rng.random(n)

    def running(x, a, k):
        return a * np.cumsum(np.exp(-k * x)) + background + x[0]

    fit = sw.fit(model=running, x=x, y=running(x, 3, 0.2) + rng.normal(0, 0.001, n), start={"k": 1} if n > 20 else None)
    assert fit.params == approx({"a": 3, "k": 0.2}, rel=0.001)
    assert "0.2" in str(fit)


def test_an_amplitude_beyond_the_floats_is_an_error_with_its_remedy():
    x = np.arange(2010, 2021.0)
    with pytest.raises(sw.FitError, match=r"\(x - 2010\)"):
        sw.fit(model="a*exp(b*x)", x=x, y=50 * np.exp(0.5 * (x - 2010)))


def test_a_damped_wave_at_unix_times():
    u = np.linspace(0, 10, 60)
    fit = sw.fit(model="damped_sine", x=1.8e9 + 60 * u, y=np.exp(-0.2 * u) * np.sin(3 * u + 1))
    assert (fit.params["k"], fit.params["omega"]) == approx((0.2 / 60, 3 / 60))
