"""Poisson and binomial fits, against statsmodels and against likelihoods that are written out."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, special, stats

import slopewise as sw
from slopewise.data import summary, tables
from slopewise.files.formats import text
from slopewise.results.result import EXPORTS

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")

LINKS = {
    "log": ("exp(a + b*x + c*z)", np.exp, sm.families.Poisson(), {"noise": "poisson"}),
    "identity": ("a + b*x + c*z", abs, sm.families.Poisson(sm.families.links.Identity()), {"noise": "poisson"}),
    "logit": (
        "1/(1 + exp(-(a + b*x + c*z)))",
        special.expit,
        sm.families.Binomial(),
        {"noise": "binomial", "trials": "n"},
    ),
}
PEAK = "a*exp(-(x - m)^2/(2*s^2))"
LOGISTIC = "1/(1 + exp(-(a + b*x)))"
BINS = np.linspace(-4, 4, 40)


def peak(x, a, m, s):
    return a * np.exp(-((x - m) ** 2) / (2 * s**2))


def table(link, rng, rows=60):
    x, z, n = rng.uniform(0, 2, rows), rng.uniform(0, 1, rows), rng.integers(3, 15, rows)
    mean = LINKS[link][1](2 + x - z if link != "logit" else x - 2 * z)
    y = rng.binomial(n, mean) if link == "logit" else rng.poisson(mean)
    return pd.DataFrame({"x": x, "z": z, "n": n, "y": y, "group": np.arange(rows) % 2})


def glm(link, data, *columns):
    y = np.c_[data.y, data.n - data.y] if link == "logit" else data.y.to_numpy()
    design = np.column_stack(columns or (np.ones(len(data)), data.x, data.z))
    return sm.GLM(y, design, LINKS[link][2]).fit(tol=1e-13, tol_criterion="params")


def fitted(link, data, verb=sw.fit, **options):
    return verb(data, LINKS[link][0], y="y", errors="textbook", **LINKS[link][3], **options)


def assert_agrees(fit, oracle):
    assert [fit.params[name] for name in "abc"] == approx(oracle.params, rel=1e-7)
    assert [fit.stderr[name] for name in "abc"] == approx(oracle.bse, rel=1e-7)
    assert (fit.deviance, fit.log_likelihood) == approx((oracle.deviance, oracle.llf), rel=1e-9)


@pytest.mark.parametrize("link", LINKS)
def test_a_fit_is_that_of_a_generalised_linear_model(link, rng):
    data = table(link, rng)
    fit, oracle = fitted(link, data), glm(link, data)
    assert_agrees(fit, oracle)
    band = oracle.get_prediction(np.array([[1, 0.5, 0.2], [1, 1.5, 0.9]])).conf_int()
    assert np.transpose(fit.band({"x": [0.5, 1.5], "z": [0.2, 0.9]})) == approx(band, rel=1e-7)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("storage", ["stream", "dask"])
def test_rows_that_are_not_in_memory_give_the_same_fit(link, storage, rng, tmp_path, monkeypatch):
    data = table(link, rng, 200)
    data.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(tables, "LOAD_BYTES", 100)
    monkeypatch.setattr(text, "WHOLE_BYTES", 100)
    monkeypatch.setattr(summary, "sample_size", lambda block: 50)
    with dask.config.set(scheduler="synchronous"):
        fit = fitted(link, tmp_path / "rows.csv" if storage == "stream" else dd.from_pandas(data, npartitions=2))
        assert_agrees(fit, glm(link, data))
        assert "Deviance" in str(fit)


@pytest.mark.parametrize("link", LINKS)
def test_each_group_has_its_own_likelihood(link, rng):
    data = table(link, rng, 120)
    fits = fitted(link, data, sw.fit_each, by="group")
    for group, rows in data.groupby("group"):
        oracle = glm(link, rows)
        assert [fits.table[name][group] for name in "abc"] == approx(oracle.params, abs=1e-4)
        assert [fits.table[f"{name}_stderr"][group] for name in "abc"] == approx(oracle.bse, rel=1e-3)
        assert fits[group].deviance == approx(oracle.deviance)


@pytest.mark.parametrize("link", LINKS)
def test_groups_share_parameters(link, rng):
    data = table(link, rng, 120)
    fits = fitted(link, data, sw.fit_each, by="group", shared=["b", "c"])
    oracle, found = glm(link, data, 1 - data.group, data.group, data.x, data.z), fits.table
    assert [*found["a"], found["b"][0], found["c"][0]] == approx(oracle.params, abs=1e-5)
    assert [*found["a_stderr"], found["b_stderr"][0], found["c_stderr"][0]] == approx(oracle.bse, rel=1e-4)
    assert fits[0].log_likelihood + fits[1].log_likelihood == approx(oracle.llf)


def test_models_are_ranked_by_their_likelihood(rng):
    data = table("log", rng)
    found = sw.compare(data, ["exp(a + b*x)", "a + b*x", "exp(a + b*x + c*x^2)"], x="x", y="y", noise="poisson")
    aicc = []
    for entry in found.entries:
        k = len(entry.fit.params)
        aicc.append(-2 * stats.poisson.logpmf(data.y, entry.fit.predict(data.x)).sum() + 2 * k * 60 / (60 - k - 1))
    assert np.diff([entry.aicc for entry in found.entries]) == approx(np.diff(aicc))


@pytest.mark.parametrize("options", [{"noise": "poisson"}, {"sigma": "sqrt(y)"}, {"noise": "binomial", "trials": 30}])
def test_a_fit_survives_saving_and_pickling(options, rng, tmp_path):
    fit = sw.fit({"x": BINS, "y": rng.poisson(peak(BINS, 8, 0, 1))}, PEAK, y="y", **options)
    for suffix in EXPORTS:
        fit.save(tmp_path / f"fit{suffix}")
    for copy in sw.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert (copy.deviance, copy.log_likelihood) == approx((fit.deviance, fit.log_likelihood))
        assert copy.intervals() == fit.intervals()
        assert np.array(copy.band(BINS, "prediction")) == approx(np.array(fit.band(BINS, "prediction")))
        assert tuple(copy.derive("a*s"))[:4] == approx(tuple(fit.derive("a*s"))[:4], rel=1e-5)


def least_deviance(mean, y, start):
    def deviance(theta):
        return 2 * special.kl_div(y, mean(*theta)).sum()

    return optimize.minimize(deviance, start, method="Nelder-Mead").fun


@pytest.mark.parametrize("seed", range(4))
def test_a_stray_count_far_from_a_narrow_peak_is_fitted(seed):
    y = np.random.default_rng(seed).poisson(peak(BINS, 20, 1, 0.2))
    y[2] = 1
    fit = sw.fit({"x": BINS, "y": y}, PEAK, y="y", noise="poisson")
    assert fit.deviance <= least_deviance(lambda *theta: peak(BINS, *theta), y, [10, 1, 0.5]) + 1e-6


def test_outcomes_that_least_squares_would_fit_by_a_step_get_their_slope():
    y = (BINS > 0).astype(int)
    y[[3, 35]] = 1, 0
    fit = sw.fit({"x": BINS, "y": y}, LOGISTIC, y="y", noise="binomial")
    oracle = sm.GLM(y, sm.add_constant(BINS), sm.families.Binomial()).fit(tol=1e-13)
    assert list(fit.params.values()) == approx(oracle.params, abs=1e-7)


def test_a_floor_that_is_held_at_zero_is_no_runaway():
    data = {"x": [0, 0.01, 0.1, 1, 10, 100, 1000], "y": [0, 1, 3, 9, 15, 18, 18]}
    fit = sw.fit(data, "b + (t - b)*x^h/(m^h + x^h)", y="y", noise="binomial", trials=20)
    assert not fit.warnings
    assert fit.params["b"] == approx(0, abs=1e-8)


@pytest.mark.parametrize(
    ("model", "y", "noise"),
    [(LOGISTIC, BINS > 0, "binomial"), (LOGISTIC, 0 * BINS, "binomial"), (PEAK, 0 * BINS, "poisson")],
)
def test_a_likelihood_with_no_maximum_is_warned_of(model, y, noise):
    with pytest.warns(sw.FitWarning):
        fit = sw.fit({"x": BINS, "y": y.astype(int)}, model, y="y", noise=noise)
    assert fit.deviance == approx(0, abs=1e-3)
    assert "undetermined" in str(fit)


def test_a_band_for_a_new_count_holds_whole_numbers_and_covers(rng):
    mean, covered = peak(BINS, 8, 0, 1), []
    for _ in range(20):
        fit = sw.fit({"x": BINS, "y": rng.poisson(mean)}, PEAK, y="y", sigma="sqrt(y)")
        low, high = band = np.array(fit.band(BINS, "prediction"))
        assert (band == band.round()).all()
        assert (band >= 0).all()
        covered.append(stats.poisson.cdf(high, mean) - stats.poisson.cdf(low - 1, mean))
    assert np.mean(covered, axis=0).min() > 0.95


def test_an_ed50_has_fiellers_interval(rng):
    y = rng.binomial(5, special.expit(0.5 + BINS))
    found = sw.fit({"x": BINS, "y": y}, LOGISTIC, y="y", noise="binomial", trials=5, errors="textbook").invert(0.5)
    oracle = sm.GLM(np.c_[y, 5 - y], sm.add_constant(BINS), sm.families.Binomial()).fit(tol=1e-13)
    form = np.outer(oracle.params, oracle.params) - stats.chi2.ppf(0.95, 1) * oracle.cov_params()
    assert found.value == approx(-oracle.params[0] / oracle.params[1])
    assert [found.low, found.high] == approx(sorted(np.roots([form[1, 1], 2 * form[0, 1], form[0, 0]])), rel=1e-5)


@pytest.mark.parametrize(
    ("value", "options"),
    [(-1, {"noise": "poisson"}), (2.5, {"noise": "poisson"}), (11, {"noise": "binomial", "trials": 10})],
)
def test_a_bad_count_is_refused_by_its_row(value, options):
    with pytest.raises(sw.InputError, match="row 2"):
        sw.fit({"x": [1, 2, 3, 4], "y": [1, 3, value, 6]}, **options)


@pytest.mark.parametrize(
    ("model", "options"), [("b*x", {"noise": "poisson"}), ("x/(k + x)", {"noise": "binomial", "trials": 10})]
)
def test_a_count_that_the_model_rules_out_is_refused_by_its_row(model, options):
    with pytest.raises(sw.InputError, match="row 0 no chance"):
        sw.fit({"x": [0, 1, 2, 4, 8], "y": [1, 2, 4, 6, 8]}, model, **options)


def test_separation_at_one_dose_leaves_the_slope_no_upper_limit():
    with pytest.warns(sw.FitWarning):
        fit = sw.fit({"x": [1, 2, 3, 4, 5], "y": [0, 0, 4, 10, 10]}, LOGISTIC, noise="binomial", trials=10)
    low, high = fit.intervals()["b"]
    assert low < 5
    assert high == np.inf


def test_a_shared_fit_refuses_a_count_that_the_model_rules_out():
    data = {"x": [0, 1, 2, 4, 8] * 2, "g": [0] * 5 + [1] * 5, "y": [0, 2, 4, 6, 8, 1, 3, 4, 7, 8]}
    with pytest.raises(sw.InputError, match="row 5 no chance"):
        sw.fit_each(data, "a*x/(k + x)", y="y", by="g", shared="k", noise="poisson")
