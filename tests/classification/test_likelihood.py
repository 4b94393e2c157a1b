"""Coefficients, errors and separation, against statsmodels, scikit-learn and a linear programme."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import slopewise as sw

GRADIENT = ["batch", "sgd", "momentum", "adam"]


def drawn(rng, n, columns, classes, strength=1.0):
    x = rng.normal(size=(n, columns))
    return x, (x @ rng.normal(0, strength, (columns, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)


def quietly(**options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sw.FitWarning)
        return sw.classify(**options)


def is_separated(model):
    return "separation" in [note.code for note in model.notes]


@pytest.mark.parametrize(("n", "classes"), [(200, 2), (400, 4), (200_000, 2), (70_000, 3)])
def test_estimates_match_statsmodels(rng, n, classes):
    x, y = drawn(rng, n, 3, classes)
    ours, design = sw.classify(x=x, y=y), sm.add_constant(x)
    theirs = (sm.Logit if classes == 2 else sm.MNLogit)(y, design).fit(disp=0)
    assert ours.log_likelihood == approx(theirs.llf, rel=1e-11)
    for mine, other in (ours.params, theirs.params), (ours.stderr, theirs.bse), (ours.p_values, theirs.pvalues):
        table = np.array([list(row.values()) for row in mine.values()])
        assert table == approx(other.T.reshape(table.shape), rel=1e-9 if other is theirs.params else 1e-5, abs=1e-8)
    assert ours.predict_proba(x[:50])[:, 1] == approx(theirs.predict(design[:50]).reshape(50, -1)[:, int(classes > 2)])
    assert ours.confusion.tolist() == theirs.pred_table().tolist()
    assert (ours.n, ours.accuracy, ours.notes) == (n, np.mean(ours.predict(x) == y), ())


def test_many_rows_with_gaps_offsets_and_a_rare_label_match_statsmodels(rng):
    x, y = drawn(rng, 70_000, 2, 2)
    rare = np.arange(len(y)) % 9001 == 5
    y[rare], x[::997, 0] = np.arange(rare.sum()) % 2, np.nan
    ours = sw.classify({"a": x[:, 0] + 1e6, "b": x[:, 1], "lot": np.where(rare, "rare", "common"), "y": y})
    theirs = sm.Logit(y, sm.add_constant(np.c_[x, rare]), missing="drop").fit(disp=0)
    assert list(ours.params[1]) == ["intercept", "a", "b", "lot[rare]"]
    assert ours.values[0, 1:] == approx(theirs.params[1:], rel=1e-7)
    assert ours.errors[0, 1:] == approx(theirs.bse[1:], rel=1e-4)


def test_gaps_in_step_with_the_thinning_are_harmless(rng):
    x, y = drawn(rng, 200_000, 1, 2)
    x[::11] = np.nan
    kept = np.isfinite(x[:, 0])
    assert sw.classify(x=x, y=y).values == approx(sw.classify(x=x[kept], y=y[kept]).values, rel=1e-9)


def test_a_stray_value_on_its_own_side_moves_nothing(rng):
    x = rng.normal(size=150_000)
    y = x + rng.logistic(size=len(x)) > 0
    x[11], y[11] = 1e200, True
    assert sw.classify(x=x, y=y).values == approx(sw.classify(x=np.delete(x, 11), y=np.delete(y, 11)).values)


def test_small_units():
    model = sw.classify(x=np.arange(1, 9) / 1000, y=[0, 0, 1, 0, 1, 0, 1, 1])
    assert model.params == {1: approx({"x": 594.08436, "intercept": -2.67338}, abs=1e-5)}


@pytest.mark.parametrize("seed", range(8))
def test_units_offsets_and_row_order_do_not_matter(seed):
    rng, ridge = np.random.default_rng(seed), [None, 2.0][seed // 4]
    x, y = drawn(rng, 150, 3, 2 + seed % 2)
    order, units = rng.permutation(150), 10.0 ** rng.uniform(-100, 100, 3)
    moved = (x + rng.uniform(-1e5, 1e5, 3)) * units
    plain, other = sw.classify(x=x, y=y, ridge=ridge), sw.classify(x=moved[order], y=y[order], ridge=ridge)
    assert other.values[:, 1:] * units == approx(plain.values[:, 1:], abs=1e-8)
    assert other.errors[:, 1:] * units == approx(plain.errors[:, 1:])
    assert other.predict_proba(moved) == approx(plain.predict_proba(x), abs=1e-8)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_ridge_is_scikit_learns_on_standardised_columns(rng, classes):
    x, y = drawn(rng, 100, 3, classes)
    ours, standard = sw.classify(x=x * [1, 50, 0.01], y=y, ridge=4), (x - x.mean(axis=0)) / x.std(axis=0)
    ridge = {"alpha": 4} if "alpha" in LogisticRegression().get_params() else {"C": 1 / 4}  # renamed in 1.10
    theirs = LogisticRegression(**ridge, tol=1e-10, solver="newton-cg").fit(standard, y).predict_proba(standard)
    assert ours.predict_proba(x * [1, 50, 0.01]) == approx(theirs, abs=1e-7)
    assert ours.log_likelihood == approx(np.log(theirs[range(100), y]).sum())


@pytest.mark.parametrize("method", GRADIENT)
@pytest.mark.parametrize("classes", [2, 3])
def test_gradient_methods_reach_newtons_answer(rng, method, classes):
    x, y = drawn(rng, 300, 3, classes)
    newton, other = (sw.classify(x=x * [1e-6, 1, 1] + [0, 2010, 0], y=y, method=m) for m in ("newton", method))
    assert 0 < (np.abs(other.values - newton.values) / newton.errors).max() < (0.1 if method == "sgd" else 1e-3)
    assert "standard errors from the answer" in " ".join(str(other).split())


@pytest.mark.parametrize("method", ["newton", *GRADIENT])
def test_iris(method):
    iris = load_iris()
    species = iris.target_names[iris.target]
    with pytest.warns(sw.FitWarning, match="partly separated"):
        model = sw.classify(x=iris.data, y=species, method=method)
    assert model.accuracy == np.mean(model.predict(iris.data) == species) >= 0.96
    assert 0.94 <= model.cross_validated_accuracy <= model.accuracy


def test_partial_separation_states_its_ridge_and_has_no_p_values():
    with pytest.warns(sw.FitWarning, match="partly separated by x.*ridge of 0.001"):
        model = sw.classify(x=[0, 0, 0, 0, 1, 1, 1], y=[0, 1, 0, 1, 1, 1, 1])
    assert model.predict_proba([0, 1])[:, 1] == approx([0.5, 1], abs=0.001)
    assert [entry["p_value"] for entry in model.to_dict()["parameters"]["1"].values()] == [None, None]
    assert "95% interval" not in str(model)


@pytest.mark.parametrize(
    ("x", "y"), [(range(1, 10), [0, 0, 0, 1, 1, 1, 2, 2, 2]), ([0, 1, 2, 3, 3.0001, 9], [0, 0, 0, 0, 1, 1])]
)
def test_completely_separated_rows_are_all_predicted_right(x, y):
    with pytest.warns(sw.FitWarning, match="completely separated"):
        model = sw.classify(x=list(x), y=y)
    assert model.predict(list(x)).tolist() == y


def test_separation_by_one_rare_label_is_found_among_many_rows(rng):
    x, y = drawn(rng, 70_000, 2, 2)
    rare = np.arange(len(y)) % 30_000 == 5
    with pytest.warns(sw.FitWarning, match="partly separated by x3:"):
        sw.classify(x=np.c_[x, rare], y=y | rare)


@pytest.mark.parametrize(
    ("x", "y"),
    [([1, 2, 3, 4, 5, 5 + 1e-7, 6, 7], [0, 0, 0, 0, 1, 0, 1, 1]), ([1, 2, 3, 4, 5, 6, 1e9], [0, 0, 1, 0, 1, 1, 1])],
)
def test_a_narrow_overlap_or_a_far_row_is_not_separation(x, y):
    assert sw.classify(x=x, y=y).ridge == 0


def test_separation_agrees_with_a_linear_programme():
    """The classes are separated if some direction lowers no row's margin over any other class, and raises one."""
    verdicts = []
    for seed in range(120):
        rng, k = np.random.default_rng(seed), 2 + seed % 2
        x, y = drawn(rng, 30, 3, k, strength=1.5)
        x = x.round() if seed % 4 < 2 else x
        z, own = np.c_[np.ones(30), x], np.eye(k)[y]
        if own.any(axis=0).all():
            margins = np.vstack([((own - other)[:, 1:, None] * z[:, None]).reshape(30, -1) for other in np.eye(k)])
            verdicts.append(linprog(-margins.sum(axis=0), -margins, np.zeros(30 * k), bounds=(-1, 1)).fun < -1e-6)
            assert is_separated(quietly(x=x, y=y)) == verdicts[-1], seed
    assert 20 < sum(verdicts) < len(verdicts) - 20


def test_dependent_columns_are_undetermined_and_the_probabilities_hold(rng):
    x, y = drawn(rng, 200, 2, 2)
    wide = np.c_[x, 1.8 * x[:, 0] + 32]
    with pytest.warns(sw.FitWarning, match="x1 and x3"):
        model = sw.classify(x=wide, y=y)
    plain = sw.classify(x=x, y=y)
    assert (model.stderr[1]["x1"], model.stderr[1]["x2"]) == (np.inf, approx(plain.stderr[1]["x2"]))
    assert model.predict_proba(wide) == approx(plain.predict_proba(x))


def test_cross_validation_does_not_flatter_noise(rng):
    model = quietly(x=rng.normal(size=(60, 25)), y=np.arange(60) % 2)
    assert model.accuracy > 0.75
    assert model.cross_validated_accuracy < 0.65
