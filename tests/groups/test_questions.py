"""Tests between groups, contrasts and derived tables, against statsmodels and hand-stacked SciPy fits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from pytest import approx
from scipy import optimize, stats

import slopewise as sw
from benchmarks import questions
from slopewise.cli.fit import fit as command

DOSES = np.repeat(np.geomspace(0.01, 100, 8), 3)


def response(x, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** hill)


@pytest.fixture
def lines(rng):
    g, x = np.repeat(list("abc"), [12, 15, 10]), rng.uniform(0, 10, 37)
    return pd.DataFrame({"g": g, "x": x, "y": 1 + (g == "b") + (2 + 0.2 * (g == "c")) * x + rng.normal(0, 1, 37)})


@pytest.fixture
def drugs(rng):
    y = np.concatenate([response(DOSES, 5, 100, ec50, 1.2) for ec50 in (0.8, 1.6)]) + rng.normal(0, 4, 48)
    return {"drug": np.repeat(["A", "B"], 24), "dose": np.tile(DOSES, 2), "effect": y}


@pytest.mark.parametrize(
    ("shared", "names", "restricted", "full"),
    [
        ((), ["slope"], "g + x", "g*x"),
        ((), [], "x", "g*x"),
        ("slope", ["intercept"], "x", "g + x"),
        ((), ["intercept"], "g:x", "g*x"),
    ],
)
def test_lines_match_the_analysis_of_variance(lines, shared, names, restricted, full):
    fits = sw.fit_each(lines, by="g", shared=shared, errors="textbook")
    small, large = (smf.ols(f"y ~ {terms}", lines).fit() for terms in (restricted, full))
    statistic, p, extra = large.compare_f_test(small)
    test = fits.differ(*names)
    assert (test.statistic, test.p_value, test.dof) == (approx(statistic), approx(p), (extra, large.df_resid))
    assert (fits.rss, fits.dof) == (approx(large.ssr), large.df_resid)
    assert f"{statistic:#.3g}" in str(test)


@pytest.mark.parametrize("shared", [(), "slope"])
def test_walds_statistic_for_lines_is_the_extra_sum_of_squares(lines, shared):
    fits = sw.fit_each(lines, by="g", shared=shared, errors="textbook")
    assert fits.curves._together.spread([1]).distance_from_equal() / 2 == approx(fits.differ("intercept").statistic)


def test_curves_match_a_stacked_fit(drugs):
    def least(unpack, start):
        def residuals(theta):
            return np.concatenate([response(DOSES, *each) for each in unpack(theta)]) - drugs["effect"]

        return 2 * optimize.least_squares(residuals, start, xtol=1e-14, ftol=1e-14).cost

    full = least(lambda t: (t[:4], t[4:]), [5, 100, 1, 1] * 2)
    restricted = least(lambda t: (t[:4], [t[4], t[5], t[2], t[6]]), [5, 100, 1, 1, 5, 100, 1])
    test = sw.fit_each(drugs, "dose_response", by="drug", errors="textbook").differ("ec50")
    assert (test.statistic, test.dof) == (approx((restricted - full) / full * 40, rel=1e-6), (1, 40))


def test_counts_and_a_stated_sigma_take_the_likelihood_ratio(rng, lines):
    lines["n"] = rng.poisson(np.exp(1 + 0.2 * lines["x"]))
    small, large = (
        smf.glm(f"n ~ {terms}", lines, family=sm.families.Poisson()).fit(tol=1e-13) for terms in ("g + x", "g*x")
    )
    test = sw.fit_each(lines, "n = exp(a + b*x)", by="g", noise="poisson", errors="textbook").differ("b")
    assert (test.statistic, test.dof) == (approx(small.deviance - large.deviance, rel=1e-6), 2)
    extra = np.subtract(*(smf.ols(f"y ~ {terms}", lines).fit().ssr for terms in ("g + x", "g*x"))) / 4
    assert sw.fit_each(lines, by="g", x="x", y="y", sigma=2).differ("slope").p_value == approx(stats.chi2.sf(extra, 2))


@pytest.mark.parametrize(
    "options",
    [{"loss": "huber"}, {"weights": "1/(9 + y^2)"}, {"sigma": 1, "sigma_x": 0.1}, {"noise": "serial"}],
    ids=str,
)
def test_a_plain_difference_is_found_under_any_noise(lines, options):
    steeper = lines.assign(y=lines["y"] + 2 * lines["x"] * (lines["g"] == "a"))
    fits = sw.fit_each(steeper, by="g", **options)
    assert fits.differ("slope").p_value < 1e-4
    assert 1.5 < fits.contrast("slope", "a", "b").value < 2.6


@pytest.mark.parametrize("scatter", questions.SCATTERS)
def test_equal_groups_seldom_differ(scatter):
    rejected, covered = questions.rates("line", scatter, 100)
    assert rejected < 0.12
    assert covered > 0.88


def test_a_difference_is_welchs_and_a_ratio_is_on_the_log_scale(lines):
    fits = sw.fit_each(lines, by="g", errors="textbook")
    a, b = fits["a"], fits["b"]
    variances = np.array([a.stderr["slope"], b.stderr["slope"]]) ** 2
    dof = variances.sum() ** 2 / (variances**2 / [a.dof, b.dof]).sum()
    found = fits.contrast("slope", "a", "b", kind="difference")
    assert (found.low, found.high) == approx(
        stats.t.interval(0.95, dof, a.params["slope"] - b.params["slope"], variances.sum() ** 0.5)
    )
    ratio, inverse = fits.contrast("slope", "a", "b"), fits.contrast("slope", "b", "a")
    assert (ratio.low * ratio.high, ratio.low) == approx((ratio.value**2, 1 / inverse.high))


def test_a_contrast_allows_for_what_the_curves_share(lines):
    found = sw.fit_each(lines, by="g", shared="slope", errors="textbook").contrast("intercept", "b", "a", "difference")
    assert (found.low, found.high) == approx(tuple(smf.ols("y ~ g + x", lines).fit().conf_int().loc["g[T.b]"]))


def test_a_ratio_of_unlike_signs_is_fiellers(lines):
    fits = sw.fit_each(lines.assign(y=lines["y"] * np.where(lines["g"] == "a", -1, 1)), by="g")
    found = fits.contrast("slope", "a", "b")
    assert found.low < found.value < found.high < 0


@pytest.mark.parametrize("count", [3, 101])
def test_a_derived_table_holds_each_curves_own_answer(rng, count):
    t = np.linspace(0, 8, 15)
    y = 4 * np.exp(-0.5 * t)[:, None] * (1 + 0.05 * rng.normal(size=(15, count))) + 1
    y[:, 1] = np.nan
    fits = sw.fit_each(model="decay", x=t, y=y)
    table = fits.derive("log(2)/k")
    assert table.columns == ["curve", "value", "stderr", "low", "high"]
    assert table.row(1)[1:] == (None,) * 4
    for i in range(2, count, 9):
        assert table.row(i)[1:] == approx(
            tuple(fits[i].derive("log(2)/k", method="auto" if count <= 100 else "wald")), rel=1e-4
        )


def test_the_command_answers_in_every_export(drugs, tmp_path):
    pl.DataFrame(drugs).write_csv(tmp_path / "drugs.csv")
    words = [str(tmp_path / "drugs.csv"), "dose_response", "--by", "drug", "--differ", "ec50", "--differ", "all"]
    words += [
        "--contrast",
        "ec50",
        "--derive",
        "ed90 = ec50*9^(1/hill)",
        "--derive",
        "ec50",
        "-o",
        str(tmp_path / "out.csv"),
    ]
    fits = sw.fit_each(drugs, "dose_response", by="drug")
    found = json.loads(CliRunner().invoke(command, [*words, "--json"]).stdout)
    assert [test["statistic"] for test in found["tests"]] == approx(
        [fits.differ("ec50").statistic, fits.differ().statistic]
    )
    assert found["contrasts"][0]["low"] == approx(fits.contrast("ec50", "B", "A").low)
    table = pl.read_csv(tmp_path / "out.csv")
    assert table["ed90_low"].to_list() == approx(fits.derive("ec50*9^(1/hill)")["low"].to_list())
    assert table["ec50_high"][0] == approx(fits["A"].intervals()["ec50"][1])
    assert str(fits.differ("ec50")) in " ".join(CliRunner().invoke(command, words).stdout.split())


def test_a_question_with_no_answer_says_why(lines):
    fits = sw.fit_each(lines, by="g", shared="slope")
    for ask, cause in [
        (lambda: fits.differ("slop"), "no parameter"),
        (lambda: fits.differ("slope"), "shared"),
        (lambda: fits.contrast("intercept", "a", "z"), "no curve 'z'"),
        (lambda: fits.contrast("intercept", "a", "b", kind="sum"), "ratio"),
        (lambda: fits.derive("2*k"), "no parameter"),
        (lambda: sw.fit_each(lines.groupby("g").head(2), by="g").differ("slope"), "degrees of freedom"),
        (lambda: sw.fit_each(lines[lines["g"] == "a"], by="g").differ(), "two curves"),
    ]:
        with pytest.raises(sw.InputError, match=cause):
            ask()


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize("seed", range(4))
def test_an_inactive_drug_differs_and_is_the_weaker(drugs, seed):
    drugs["effect"][24:] = 5 + np.random.default_rng(seed).normal(0, 4, 24)
    fits = sw.fit_each(drugs, "dose_response", by="drug", shared=["top", "bottom", "hill"])
    assert fits.differ("ec50").p_value < 1e-6
    assert fits.contrast("ec50", "B", "A").low > 30


def test_a_reference_is_found_as_it_is_typed(lines):
    fits = sw.fit_each(lines.assign(g=lines["g"].map({"a": 0, "b": 2.5, "c": 10})), by="g")
    assert fits.asked(contrast="slope", reference="10").answers.contrasts[0].reference == 10
