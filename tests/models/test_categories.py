"""A parameter for each category, against statsmodels and SciPy on rows stacked by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import curve_fit

import slopewise as sw
from slopewise.data import tables
from slopewise.noise.scatter import levels as scatter_levels

SATURATION = "vmax[state]*conc/(km + conc)"


def enzyme(levels=3, each=10, seed=0):
    rng = np.random.default_rng(seed)
    code, conc = np.arange(levels).repeat(each), rng.uniform(0.05, 3, levels * each)
    rate = rng.uniform(100, 200, levels)[code] * conc / (0.4 + conc) + rng.normal(0, 3, len(code))
    frame = pd.DataFrame({"rate": rate, "conc": conc, "state": [f"s{i:03}" for i in code]})
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def by_hand(frame):
    code = pd.factorize(frame.state, sort=True)[0]

    def curve(conc, *p):
        return np.array(p[:-1])[code] * conc / (p[-1] + conc)

    return curve_fit(curve, frame.conc, frame.rate, [150] * (code.max() + 1) + [0.4], xtol=1e-13, ftol=1e-13)


@pytest.mark.parametrize("levels", [1, 2, 40])
def test_values_and_covariance_match_scipy(levels):
    frame = enzyme(levels)
    fit, (values, cov) = sw.fit(frame, SATURATION, errors="textbook"), by_hand(frame)
    assert list(fit.params) == [*(f"vmax[s{i:03}]" for i in range(levels)), "km"]
    assert list(fit.params.values()) == pytest.approx(values, rel=1e-6)
    assert fit.cov == pytest.approx(cov, rel=1e-4)


@pytest.mark.parametrize("levels", [3, 70])
def test_an_interaction_matches_statsmodels(levels):
    frame = enzyme(levels)
    fit = sw.fit(frame, "rate = a[state] + b[state]*conc", errors="textbook")
    ols = smf.ols("rate ~ 0 + state + state:conc", frame).fit()
    assert list(fit.params.values()) == pytest.approx(ols.params.to_numpy(), rel=1e-9)
    assert fit.cov == pytest.approx(ols.cov_params().to_numpy(), rel=1e-7, abs=1e-9)
    assert "uncentered" not in str(fit)


def test_two_columns_each_have_their_parameters():
    rng = np.random.default_rng(1)
    sex, site, x = rng.integers(2, size=120), rng.integers(4, size=120), rng.uniform(0, 4, 120)

    def curve(x, *p):
        return np.array(p[:2])[sex] * np.exp(-np.array(p[2:])[site] * x)

    planted = [5, 9, 0.3, 0.7, 1.1, 2]
    y = curve(x, *planted) + rng.normal(0, 0.05, 120)
    fit = sw.fit({"sex": sex, "site": site, "x": x, "y": y}, "a[sex]*exp(-k[site]*x)")
    assert list(fit.params) == ["a[0]", "a[1]", "k[0]", "k[1]", "k[2]", "k[3]"]
    assert list(fit.params.values()) == pytest.approx(curve_fit(curve, x, y, planted)[0], rel=1e-5)


def test_a_ratio_of_levels_has_the_delta_methods_error():
    frame = enzyme(2).replace({"s000": "high dose]", "s001": "1.5"})
    (a, b, _), cov = by_hand(frame)
    gradient = np.array([-b / a**2, 1 / a, 0])
    ratio = sw.fit(frame, SATURATION, errors="textbook").derive("vmax[high dose]]/vmax[1.5]")
    assert (ratio.value, ratio.stderr) == pytest.approx((b / a, (gradient @ cov @ gradient) ** 0.5), rel=1e-4)


def test_predictions_follow_the_level_and_refuse_an_unknown_one():
    fit = sw.fit(enzyme(), SATURATION)
    expected = [fit.params[f"vmax[{level}]"] / (fit.params["km"] + 1) for level in ("s002", "s000")]
    assert fit.predict({"state": ["s002", "s000"], "conc": [1, 1]}) == pytest.approx(expected)
    with pytest.raises(sw.InputError, match="'other', which the fitted rows do not"):
        fit.predict({"state": ["other"], "conc": [1]})


def test_the_pooled_model_is_tested_as_nested():
    comparison = sw.compare(enzyme(), ["vmax*conc/(km + conc)", SATURATION], bounds={"vmax": (0, None)})
    assert f"{SATURATION} fits better than vmax*conc/(km + conc) (F" in " ".join(str(comparison).split())


def test_options_name_all_levels_or_one():
    frame = enzyme()
    fit = sw.fit(frame, SATURATION, fixed={"vmax": 150, "vmax[s001]": 120}, start={"km": 1})
    assert list(fit.params.values())[:3] == [150, 120, 150]
    held = sw.fit(frame, SATURATION, fixed={"vmax[s000]": 140})
    with pytest.warns(Warning, match="held at its bound"):
        bounded = sw.fit(frame, SATURATION, bounds={"vmax[s000]": (0, 140)})
    assert bounded.params == pytest.approx(held.params, rel=1e-6)


def test_a_level_of_excluded_rows_has_no_parameter():
    frame = enzyme()
    fit = sw.fit(frame, SATURATION, exclude=np.flatnonzero(frame.state == "s001").tolist())
    assert list(fit.params) == ["vmax[s000]", "vmax[s002]", "km"]


@pytest.mark.parametrize("labels", [("01", "02", "10"), ("0.5", "1", "2"), ("1.1", "1.10", "2")])
def test_labels_are_as_the_file_writes_them(tmp_path, labels):
    enzyme().replace(dict(zip(("s000", "s001", "s002"), labels, strict=True))).to_csv(tmp_path / "a.csv", index=False)
    fit = sw.fit(tmp_path / "a.csv", SATURATION)
    assert list(fit.params) == [*(f"vmax[{label}]" for label in labels), "km"]
    fit.save(tmp_path / "a.json")
    assert sw.load(tmp_path / "a.json").predict(tmp_path / "a.csv") == pytest.approx(fit.predict(tmp_path / "a.csv"))


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"sigma": "0.03*y"}, {"noise": "poisson"}, {"weights": "conc"}])
def test_noise_models_agree_with_indicators_made_by_hand(options):
    frame = enzyme(2).assign(rate=lambda f: f.rate.round(), first=lambda f: 1.0 * (f.state == "s000"))
    fit = sw.fit(frame, f"rate = {SATURATION}", **options)
    plain = sw.fit(frame, "rate = (a*first + b*(1 - first))*conc/(km + conc)", **options)
    assert list(fit.params.values()) == pytest.approx(list(plain.params.values()), rel=1e-6)
    assert list(fit.stderr.values()) == pytest.approx(list(plain.stderr.values()), rel=1e-4)


def test_errors_in_x_and_a_window_apply_to_the_one_number():
    frame = enzyme(1, 30)
    options = {"sigma": 3, "sigma_x": 0.01, "x_range": (0.2, 2.5)}
    fit, plain = sw.fit(frame, SATURATION, **options), sw.fit(frame, "vmax*conc/(km + conc)", **options)
    assert list(fit.params.values()) == pytest.approx(list(plain.params.values()), rel=1e-6)


@pytest.mark.parametrize(("kind", "scatter"), [("uneven", "noise*t"), ("serial", "noise + 2*sin(7*t)")])
def test_many_levels_are_corrected_as_by_the_whole_jacobian(monkeypatch, kind, scatter):
    rng, level, t = np.random.default_rng(0), np.arange(16).repeat(40), np.tile(np.linspace(0.1, 4, 40), 16)
    frame = pd.DataFrame({"level": level, "t": t, "noise": rng.normal(size=len(t))})
    frame = frame.eval(f"y = (5 + level)*exp(-t/2) + 0.05*({scatter})")
    fit = sw.fit(frame, "y = a[level]*exp(-k[level]*t) + c")
    assert fit.solution.correction.kind == kind
    monkeypatch.setattr(scatter_levels, "_MANY", 1000)
    assert fit.stderr == pytest.approx(sw.fit(frame, "y = a[level]*exp(-k[level]*t) + c").stderr, rel=1e-5)


def test_a_stream_gives_the_same_fit(monkeypatch, tmp_path):
    frame = enzyme(4, 50).sort_values("state")
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=60, index=False)
    monkeypatch.setattr(tables, "LOAD_BYTES", 100)
    fit = sw.fit(tmp_path / "a.parquet", SATURATION)
    assert list(fit.params.values()) == pytest.approx(by_hand(frame)[0], rel=1e-6)


def test_several_responses_take_categories():
    frame = enzyme(2).assign(other=lambda f: 2 * f.rate)
    fit = sw.fit(frame, f"rate = {SATURATION}; other = w[state]*conc/(km + conc)")
    assert fit.params["w[s001]"] == pytest.approx(2 * by_hand(frame)[0][1], rel=1e-5)


def test_the_fit_is_saved_pickled_and_drawn_whole(tmp_path):
    fit = sw.fit(enzyme(10), SATURATION)
    fit.save(tmp_path / "fit.json")
    assert str(sw.load(tmp_path / "fit.json")) == str(pickle.loads(pickle.dumps(fit))) == str(fit)
    assert "Model: rate = vmax[state]*conc/(km + conc)." in str(fit)
    labels = [text.get_text() for text in fit.plot().findobj(lambda artist: hasattr(artist, "get_text"))]
    assert {f"s{i:03}" for i in range(10)} <= set(labels)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("a[stat]*conc", "Did you mean state"),
        ("a[state] + a*conc", "also used another way"),
        ("rate = a[conc]*conc", "both as a category"),
        ("conc[state]*a", "is a column"),
        ("a[1]*conc", "one column of categories"),
        ("rate ~ conc*state", r"rate = b0\[state\] \+ b1\[state\]\*conc"),
    ],
)
def test_slips_are_explained(formula, advice):
    with pytest.raises(sw.InputError, match=advice):
        sw.fit(enzyme(), formula)
