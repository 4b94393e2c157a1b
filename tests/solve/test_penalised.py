import json
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import openpyxl
import polars as pl
import pytest
from pytest import approx
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import slopewise as sw
from slopewise.data import tables
from slopewise.files.formats import text

both = pytest.mark.parametrize("kind", ["ridge", "lasso"])


def problem(rng, n=60, p=6):
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    return x, 5 + 2 * x[:, 0] - x[:, 1] + rng.normal(size=n)


def linear(x, y, **options):
    return sw.fit(model="linear", x=x, y=y, **options)


def values(fit):
    return np.array(list(fit.params.values()))


def estimator(kind, alpha):
    return Ridge(alpha, solver="svd") if kind == "ridge" else Lasso(alpha, tol=1e-14, max_iter=10**6)


def oracle(kind, alpha, x, y, weights=None):
    scaler = StandardScaler().fit(x, sample_weight=weights)
    found = estimator(kind, alpha).fit(scaler.transform(x), y, sample_weight=weights)
    slopes = found.coef_ / scaler.scale_
    return np.r_[found.intercept_ - slopes @ scaler.mean_, slopes]


@both
@pytest.mark.parametrize("shape", [(60, 6), (15, 40), (12_000, 4)])
@pytest.mark.parametrize("weighted", [False, True])
def test_coefficients_and_zeros_are_scikit_learns(rng, kind, shape, weighted):
    x, y = problem(rng, *shape)
    x = (x + 1e4) * 10 ** rng.uniform(-6, 6, shape[1])
    weights = rng.uniform(0.2, 5, len(y)) if weighted else None
    fit, expected = linear(x, y, weights=weights, **{kind: 0.1}), oracle(kind, 0.1, x, y, weights)
    assert values(fit) == approx(expected, rel=1e-7, abs=0)
    assert fit.predict(x) == approx(expected[0] + x @ expected[1:], abs=1e-6)
    assert fit.rss == approx(np.sum(fit.residuals**2 * (1 if weights is None else weights)))


@both
@pytest.mark.parametrize(("model", "degree"), [("line", 1), ("poly4", 4)])
def test_a_polynomial_is_penalised_in_the_powers_of_x(rng, kind, model, degree):
    x = rng.uniform(-1, 3, 50)
    y = np.sin(2 * x) + rng.normal(0, 0.1, 50)
    fit, expected = (
        sw.fit(x=x, y=y, model=model, **{kind: 0.01}),
        oracle(kind, 0.01, x[:, None] ** np.r_[1 : degree + 1], y),
    )
    assert sorted(values(fit)) == approx(sorted(expected), rel=1e-7, abs=0)
    assert fit.predict(x) == approx(np.polynomial.polynomial.polyval(x, expected))


@both
def test_constant_duplicated_and_text_columns(rng, kind):
    x, y = problem(rng, p=2)
    label = rng.choice(["a", "b", "c"], len(y))
    y = y + 2 * (label == "b")
    data = {"u": x[:, 0], "flat": np.full(len(y), 0.1), "twin": 3 * x[:, 0] + 1, "g": label, "y": y}
    fit = sw.fit(data, "linear", x=["u", "flat", "twin", "g"], y="y", **{kind: 0.05})
    design = np.column_stack([data["u"], data["twin"], label == "b", label == "c"])
    expected = oracle(kind, 0.05, design, y)
    assert fit.predict(data) == approx(expected[0] + design @ expected[1:])
    assert fit.params["flat"] == 0
    assert fit.params["twin"] == (0 if kind == "lasso" else approx(fit.params["u"] / 3))


def test_every_level_of_a_large_category_is_penalised(rng):
    level, u = np.arange(900) % 300, rng.normal(size=900)
    y = u + level % 3 + rng.normal(size=900)
    fit = sw.fit({"g": [f"site_{i:03}" for i in level], "u": u, "y": y}, "linear", x=["g", "u"], y="y", ridge=50)
    assert values(fit) == approx(oracle("ridge", 50, np.column_stack([np.eye(300)[level, 1:], u]), y))


def test_the_lasso_is_optimal_on_designs_full_of_ties(rng):
    for _ in range(40):
        x, y = rng.integers(0, 2, (8, 12)).astype(float), rng.integers(0, 3, 8).astype(float)
        fit = linear(x, y, lasso=0.01)
        pull, slopes = StandardScaler().fit_transform(x).T @ fit.residuals / 8, values(fit)[1:]
        assert np.abs(pull).max() <= 0.01 + 1e-9
        assert pull[slopes != 0] == approx(0.01 * np.sign(slopes[slopes != 0]))


@both
def test_auto_minimises_the_error_of_folds_that_are_standardised_alone(rng, kind):
    x, y = problem(rng, 40, 12)
    fit, folds = linear(x, y, **{kind: "auto"}), PredefinedSplit(y.argsort().argsort() % 5)

    def error(alpha):
        pipeline = make_pipeline(StandardScaler(), estimator(kind, alpha))
        return np.sqrt(np.mean((y - cross_val_predict(pipeline, x, y, cv=folds)) ** 2))

    alpha = getattr(fit, kind)
    assert fit.penalty.cross_validated_error == approx(error(alpha))
    assert error(alpha) < min(error(alpha * 2), error(alpha / 2))
    assert values(fit) == approx(oracle(kind, alpha, x, y))


@both
def test_auto_does_not_depend_on_units(rng, kind):
    x, y = problem(rng)
    plain, scaled = linear(x, y, **{kind: "auto"}), linear(x * 1e-120, y * 1e90, **{kind: "auto"})
    assert values(scaled)[1:] / 1e210 == approx(values(plain)[1:])


@pytest.mark.parametrize("n", [200, 24_000])
def test_order_and_storage_do_not_change_the_folds(rng, n, tmp_path, monkeypatch):
    x, y = problem(rng, n, 12)
    expected = linear(x, y.round(1), lasso="auto")
    frame = pl.DataFrame(x, [f"x{i + 1}" for i in range(12)]).with_columns(y=y.round(1)).sort("x1")
    frame.write_csv(tmp_path / "rows.csv")
    monkeypatch.setattr(tables, "LOAD_BYTES", 100)
    monkeypatch.setattr(text, "WHOLE_BYTES", 100)
    for data in frame, tmp_path / "rows.csv", dd.from_pandas(frame.to_pandas(), npartitions=4):
        with dask.config.set(scheduler="synchronous"):
            fit = sw.fit(data, "linear", y="y", lasso="auto")
        assert fit.params == approx(expected.params, rel=1e-9)
        assert fit.penalty.cross_validated_error == approx(expected.penalty.cross_validated_error, rel=1e-9)


def test_many_copies_of_few_rows_are_not_held_out_together(rng):
    x = rng.integers(0, 2, 20_000).astype(float)
    y = (rng.random(20_000) < 0.3 + 0.4 * x).astype(float)
    assert sw.fit(x=x, y=y, lasso="auto").params["slope"] == approx(0.4, abs=0.03)


@pytest.mark.parametrize("n", [50, 60_000])
def test_rows_with_a_missing_value_are_skipped(rng, n):
    x, y = problem(rng, n)
    x[3, 1] = np.nan
    assert values(linear(x, y, ridge="auto")) == approx(
        values(linear(np.delete(x, 3, 0), np.delete(y, 3), ridge="auto"))
    )


@both
def test_a_constant_response_or_input_leaves_the_mean(kind):
    assert sw.fit(x=range(8), y=[3] * 8, **{kind: "auto"}).params == {"slope": 0, "intercept": 3}
    assert sw.fit(x=[3] * 8, y=range(8), **{kind: "auto"}).params == {"slope": 0, "intercept": approx(3.5)}


def test_nothing_passes_for_an_error(rng):
    x, y = problem(rng)
    fit = sw.fit(x=x[:, 0], y=y, ridge=3)
    numbers = [*fit.stderr.values(), *fit.p_values.values(), *fit.intervals()["slope"], fit.derive("2*slope").low]
    assert np.isnan(numbers).all()
    for ask in lambda: fit.band(1), lambda: fit.test(slope=0), lambda: fit.invert(5), fit.detection_limits:
        with pytest.raises(sw.InputError, match="ridge"):
            ask()
    assert "as given" in str(fit)
    assert "±" not in str(fit)


def test_the_prediction_band_covers_new_rows(rng):
    x, y = problem(rng, 3000, 30)
    low, high = linear(x[:300], y[:300], lasso="auto").band(x[300:], "prediction")
    assert np.mean((low < y[300:]) & (y[300:] < high)) == approx(0.95, abs=0.03)


def test_a_saved_or_pickled_fit_is_whole(rng, tmp_path):
    x, y = problem(rng, 12, 20)
    fit = linear(x, y, lasso=0.3)
    for name in "fit.json", "fit.tex", "fit.html", "fit.xlsx":
        fit.save(tmp_path / name)
    for twin in sw.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert (twin.penalty, twin.params, str(twin)) == (fit.penalty, fit.params, str(fit))
        assert np.array(twin.band(x, "prediction")) == approx(np.array(fit.band(x, "prediction")))
    assert f"Dropped out: {fit.penalty.dropped[0]}" in " ".join(str(fit).split())
    assert any(str(cell.value).startswith("=") for cell in openpyxl.load_workbook(tmp_path / "fit.xlsx")["Data"][2])


def test_the_command_fits_and_predicts(command, tmp_path):
    saved, predicted = tmp_path / "fit.json", tmp_path / "new.csv"
    command("fit", sw.example(), "poly3", "--lasso", "20", "--predict", "5", "-o", saved)
    assert json.loads(saved.read_text("utf-8"))["lasso"] == 20
    command("predict", saved, sw.example(), "-o", predicted)
    assert pl.read_csv(predicted)["low"].is_finite().all()


def test_zero_is_no_penalty():
    assert sw.fit(sw.example(), ridge=0).stderr == sw.fit(sw.example()).stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"ridge": bad}, "ridge is") for bad in (-1, np.nan, np.inf, True, "best", [1, 2])),
        ({"ridge": 1, "lasso": 1}, "ridge cannot be combined with lasso"),
        ({"lasso": 1, "model": "decay"}, "lasso is for the models"),
        ({"lasso": 1, "loss": "huber"}, "huber"),
        ({"lasso": 1, "noise": "poisson"}, "poisson"),
        ({"lasso": 1, "sigma": 1}, "sigma"),
        ({"lasso": 1, "weights": "1/y^2"}, "follow the fitted value"),
        ({"lasso": 1, "bounds": {"slope": (0, 1)}}, "bounds"),
        ({"lasso": 1, "fixed": {"slope": 1}}, "fixed"),
        ({"lasso": "auto"}, "Too few rows"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, words):
    with pytest.raises(sw.InputError, match=words):
        sw.fit(x=[1, 2, 3, 4], y=[2, 3, 5, 6], **options)


@pytest.mark.parametrize("verb", [sw.fit_each, sw.compare, sw.descend, sw.classify])
def test_other_verbs_refuse_a_penalty(verb):
    with pytest.raises(sw.InputError, match="lasso"):
        verb(sw.example(), lasso=1)
