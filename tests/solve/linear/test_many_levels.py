"""`linear` with a category of many levels, against statsmodels and the dense solver."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import slopewise as sw
from slopewise.data import tables
from slopewise.solve.linear import constrained


def panel(levels=40, years=30, seed=0):
    rng = np.random.default_rng(seed)
    code, year = np.arange(levels).repeat(years), np.tile(np.arange(years), levels)
    frame = pd.DataFrame({"firm": [f"f{i:03}" for i in code], "year": 1990.0 + year})
    frame = frame.assign(size=rng.uniform(0, 5, len(code)), kind=rng.choice(["a", "b", "c"], len(code)))
    frame = frame.assign(noise=rng.normal(size=len(code)), w=rng.uniform(0.5, 2, len(code)))
    return frame.assign(mean=rng.normal(size=levels)[code] + 0.1 * year + 2 * frame["size"]).eval("y = mean + noise")


def dense(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(constrained, "solve_absorbed", lambda *_: None)
        return sw.fit(*arguments, **options)


@pytest.mark.parametrize("x", [["firm"], ["size", "firm", "kind", "year"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_it_matches_statsmodels(x, weights):
    frame = panel().sample(frac=0.8, random_state=0)
    fit = sw.fit(frame, "linear", x=x, y="y", weights=weights, errors="textbook")
    ols = smf.wls(f"y ~ {' + '.join(x)}", frame, weights=frame.w if weights else 1).fit()
    names = [name.replace("[T.", "[").replace("Intercept", "intercept") for name in ols.params.index]
    assert [fit.params[name] for name in names] == pytest.approx(ols.params.to_numpy(), rel=1e-7)
    assert [fit.stderr[name] for name in names] == pytest.approx(ols.bse.to_numpy(), rel=1e-7)
    assert (fit.rss, fit.r_squared) == pytest.approx((ols.ssr, ols.rsquared), rel=1e-9)
    assert fit.predict(frame) == pytest.approx(ols.fittedvalues.to_numpy(), rel=1e-7, abs=1e-8)
    assert np.transpose(fit.band(frame[:9])) == pytest.approx(ols.get_prediction(frame[:9]).conf_int(), rel=1e-6)


@pytest.mark.parametrize(("kind", "scatter"), [("uneven", "noise*(0.3 + size)"), ("serial", "noise + sin(year/2)")])
def test_corrected_errors_are_those_of_the_dense_solver(monkeypatch, kind, scatter):
    frame = panel(32, 40).eval(f"y = mean + {scatter}").sample(frac=1, random_state=0)
    options = {"x": ["year", "firm", *["size"] * (kind == "uneven")], "y": "y"}
    frame["y"] -= 2 * frame["size"] * (kind == "serial")
    fit = sw.fit(frame, "linear", **options)
    assert fit.solution.correction.kind == kind
    assert fit.stderr == pytest.approx(dense(monkeypatch, frame, "linear", **options).stderr, rel=1e-6)


def test_rows_too_many_to_keep_give_the_same_fit(monkeypatch):
    frame = panel(35, 3000).eval("y = mean + noise*(0.3 + size)")
    options = {"x": ["size", "firm"], "y": "y"}
    fit, reference = sw.fit(frame, "linear", **options), dense(monkeypatch, frame, "linear", **options)
    assert fit.solution.data.is_sampled
    assert fit.params == pytest.approx(reference.params, rel=1e-8)
    assert fit.stderr == pytest.approx(reference.stderr, rel=0.01)


def test_a_stream_of_sorted_levels_gives_the_same_fit(monkeypatch, tmp_path):
    frame, options = panel(), {"x": ["size", "firm"], "y": "y"}
    for part in range(3):
        frame[400 * part : 400 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    reference = sw.fit(frame, "linear", **options)
    monkeypatch.setattr(tables, "LOAD_BYTES", 100)
    fit = sw.fit(tmp_path / "*.parquet", "linear", **options)
    assert fit.params == pytest.approx(reference.params, rel=1e-9)
    assert fit.stderr == pytest.approx(reference.stderr, rel=1e-9)


def test_a_column_that_follows_from_the_levels_is_undetermined():
    frame = panel().assign(founded=lambda f: f.firm.str[1:].astype(float) ** 2 / 7)
    with pytest.warns(Warning, match="cannot separate"):
        fit = sw.fit(frame, "linear", x=["founded", "size", "firm"], y="y")
    assert fit.stderr["founded"] == np.inf > fit.stderr["size"]


def test_a_fixed_level_and_a_saved_fit_keep_their_predictions(monkeypatch, tmp_path):
    frame, options = panel(), {"x": ["firm", "size"], "y": "y", "fixed": {"firm[f007]": 1.0}}
    fit = sw.fit(frame, "linear", **options)
    assert fit.params == pytest.approx(dense(monkeypatch, frame, "linear", **options).params, rel=1e-8)
    fit.save(tmp_path / "fit.json")
    effects = np.array([fit.params.get(f"firm[{firm}]", 0) for firm in frame.firm])
    expected = fit.params["intercept"] + effects + fit.params["size"] * frame["size"].to_numpy()
    assert sw.load(tmp_path / "fit.json").predict(frame) == pytest.approx(expected)
