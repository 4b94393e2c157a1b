"""Tests of stated values and of lack of fit, and scores, against statsmodels and SciPy."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import slopewise as sw

X = np.repeat([0.5, 1, 2, 4, 6, 9], 3)
NOISE = np.random.default_rng(1).normal(0, 0.1, len(X))
DESIGN = sm.add_constant(X)


def decay(x, a, tau):
    return a * np.exp(-x / tau)


def stepped(x, a, tau):
    return np.array([a * np.exp(-float(each) / tau) for each in x])


def test_a_line_matches_statsmodels_with_or_without_its_rows():
    y, w = 0.1 + X + NOISE, 1 / (1 + X)
    fit = sw.fit(x=X, y=y, weights=w, errors="textbook")
    expected = sm.WLS(y, DESIGN, w).fit().f_test("const = 0, x1 = 1")
    for each in fit, pickle.loads(pickle.dumps(fit)):
        found = each.test({"slope": 1}, intercept=0)
        assert (found.statistic, found.p_value) == pytest.approx((expected.fvalue, expected.pvalue))
        assert found.dof == (2, 16)


def test_a_line_far_from_zero_keeps_both_restrictions():
    near, far = (sw.fit(x=X + shift, y=X + shift + NOISE).test(slope=1, intercept=0) for shift in (0, 1e7))
    assert far.statistic == pytest.approx(near.statistic, rel=1e-4)


@pytest.mark.parametrize("model", ["a*exp(-x/tau)", decay, stepped])
def test_a_curve_is_fitted_again(model):
    y = decay(X, 5, 3) + NOISE
    fit = sw.fit(x=X, y=y, model=model, errors="textbook")
    shape = np.exp(-X / 2.8)
    rss = np.sum((y - shape * (shape @ y) / (shape @ shape)) ** 2)
    assert fit.test(tau=2.8).statistic == pytest.approx((rss / fit.rss - 1) * 16)
    assert fit.test(a=5, tau=3).statistic == pytest.approx((NOISE @ NOISE / fit.rss - 1) * 16 / 2)


def test_an_amplitude_of_zero_takes_its_shape_with_it():
    y = decay(X, 5, 3) + NOISE
    fit = sw.fit(x=X, y=y, model="a*exp(-x/tau) + c", errors="textbook")
    found = fit.test(a=0)
    assert found.dof == (2, 15)
    assert found.statistic == pytest.approx((len(y) * y.var() / fit.rss - 1) * 15 / 2)


def test_weights_that_follow_the_fit_stay_as_they_were():
    y = decay(X, 5, 3) * (1 + NOISE)
    fit = sw.fit(x=X, y=y, model="a*exp(-x/tau)", weights="1/y^2", errors="textbook")
    rss = 2 * optimize.least_squares(lambda p: (y - decay(X, 4.5, *p)) / fit.predict(X), [3.0], xtol=1e-14).cost
    assert fit.test(a=4.5).statistic == pytest.approx((rss / fit.rss - 1) * 16, rel=1e-6)


def test_counts_take_the_likelihood_ratio():
    y = np.random.default_rng(2).poisson(np.exp(1 + 0.3 * X))
    fit = sw.fit(x=X, y=y, model="exp(a + b*x)", noise="poisson", errors="textbook")
    restricted = sm.GLM(y, np.ones(len(X)), sm.families.Poisson(), offset=0.25 * X).fit()
    assert fit.test(b=0.25).statistic == pytest.approx(restricted.deviance - fit.deviance)
    deviance = sm.families.Poisson().deviance(y, np.exp(1 + 0.3 * X))
    assert fit.test(a=1, b=0.3).p_value == pytest.approx(stats.chi2.sf(deviance - fit.deviance, 2))


def test_corrected_and_robust_fits_take_the_wald_test():
    x = np.linspace(1, 100, 200)
    y = x * np.random.default_rng(3).normal(1, 0.1, len(x))
    for fit in sw.fit(x=x, y=y), sw.fit(x=x, y=y, loss="huber"):
        found = fit.test(intercept=0)
        assert "Wald" in str(found)
        assert found.p_value == pytest.approx(fit.p_values["intercept"])


def test_one_curve_of_a_shared_fit_is_tested_with_the_others():
    y = np.r_[decay(X, 5, 3) + NOISE, decay(X, 2, 3) - NOISE[::-1]]
    fits = sw.fit_each({"x": np.r_[X, X], "y": y, "g": ["A"] * 18 + ["B"] * 18}, "a*exp(-x/tau)", by="g", shared="tau")

    def rss(a):
        return (
            2 * optimize.least_squares(lambda p: y - np.r_[decay(X, a(p), p[0]), decay(X, p[1], p[0])], [3, 2, 5]).cost
        )

    expected = (rss(lambda p: 4.8) / rss(lambda p: p[2]) - 1) * 33
    assert fits["A"].test(a=4.8).statistic == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("values", "cause"),
    [({"slop": 1}, "no parameter"), ({"intercept": 1}, "fixed"), ({"slope": "one"}, "finite"), ({}, "by name")],
)
def test_what_cannot_be_tested_is_refused(values, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.fit(x=X, y=X + NOISE, fixed={"intercept": 0}).test(values)


def test_a_test_needs_degrees_of_freedom():
    with pytest.raises(sw.InputError, match="degrees of freedom"):
        sw.fit(x=[1, 2], y=[1, 3]).test(slope=1)


def test_lack_of_fit_is_the_anova_against_the_means_and_is_saved(tmp_path):
    y, w = X + 0.01 * X**2 + NOISE, np.linspace(1, 2, len(X))
    fit = sw.fit(x=X, y=y, weights=w)
    means = sm.WLS(y, (X[:, None] == np.unique(X)).astype(float), w).fit()
    statistic, p_value, _ = means.compare_f_test(sm.WLS(y, DESIGN, w).fit())
    assert (fit.lack_of_fit.statistic, fit.lack_of_fit.p_value) == pytest.approx((statistic, p_value))
    assert fit.lack_of_fit.dof == (4, 12)
    assert str(fit.lack_of_fit) in " ".join(str(fit).split())
    fit.save(tmp_path / "fit.json")
    assert sw.load(tmp_path / "fit.json").lack_of_fit == fit.lack_of_fit


def test_lack_of_fit_needs_replicates_and_more_levels_than_parameters():
    assert sw.fit(x=np.arange(18), y=NOISE).lack_of_fit is None
    assert sw.fit(x=X[:6], y=NOISE[:6]).lack_of_fit is None


def test_the_score_is_about_the_mean_of_the_new_rows():
    fit = sw.fit({"t": X, "v": np.exp(X / 3 + NOISE)}, "log(v) = a + b*t")
    t, v = np.array([1.0, 3, 5]), np.array([1.5, 2.5, 6])
    expected = 1 - np.mean((np.log(v) - fit.predict(t)) ** 2) / np.log(v).var()
    assert fit.score({"v": [*v, None], "t": [*t, 2]}) == pytest.approx(expected)
    with pytest.raises(sw.InputError, match="no column 'v'"):
        fit.score({"t": t})


@pytest.mark.parametrize("labels", [("1.1", "1.10"), ("0", "1"), ("no", "yes"), ("false", "true")])
def test_a_classifier_is_scored_by_its_labels_as_written(labels, tmp_path):
    low, high = labels
    fitted, other = tmp_path / "fitted.csv", tmp_path / "other.csv"
    fitted.write_text("x,y\n" + "".join(f"{x},{labels[i]}\n" for x, i in enumerate([0, 0, 0, 1, 0, 1, 1, 1])))
    other.write_text(f"x,y\n0,{low}\n1,{high}\n7,{high}\n,{low}\n6,{high}\n5,\n")
    classifier = sw.classify(fitted)
    assert classifier.score(other) == 0.75
    assert classifier.score({"x": [7], "y": [classifier.classes[1]]}) == 1
    asked = classifier.asked(score=other)
    assert asked.to_dict()["score"] == 0.75
    assert "(3 of 4)" in str(asked)
    assert other in asked.inputs
