import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.optimize import least_squares

import slopewise as sw
from benchmarks import hunt

MODELS = {
    "decay": (lambda x, a, k, c: a * np.exp(-k * x) + c, {"a": 3, "k": 0.5, "c": 1}),
    "gauss": (
        lambda x, a, m, w, c: a * np.exp(-((x - m) ** 2) / (2 * w**2)) + c,
        {"a": 3, "center": 4, "width": 0.7, "c": 1},
    ),
}


@pytest.mark.parametrize(
    ("model", "shared"),
    [("decay", ["k"]), ("decay", ["c"]), ("decay", ["a", "k", "c"]), ("gauss", ["width"]), ("gauss", ["center", "c"])],
    ids=str,
)
def test_a_joint_fit_matches_one_large_problem(rng, model, shared):
    (function, usual), g = MODELS[model], np.repeat(np.arange(5), [30, 60, 45, 25, 30])
    truth = {name: value * (np.ones(1) if name in shared else rng.uniform(0.5, 2, 5)) for name, value in usual.items()}
    ends, x = np.cumsum(list(map(len, truth.values())))[:-1], rng.uniform(0, 10, len(g))

    def curve(flat):
        return function(x, *(np.broadcast_to(each, 5)[g] for each in np.split(flat, ends)))

    flat = np.concatenate(list(truth.values()))
    y = curve(flat) + rng.normal(0, 0.05, len(g))
    theirs = least_squares(lambda flat: curve(flat) - y, flat, "3-point", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    errors = np.sqrt(np.linalg.inv(theirs.jac.T @ theirs.jac).diagonal() * 2 * theirs.cost / (len(g) - len(flat)))
    fits = sw.fit_each({"g": g, "x": x, "y": y}, model, by="g", shared=shared)
    for name, value, error in zip(truth, np.split(theirs.x, ends), np.split(errors, ends), strict=True):
        assert fits.table[name].to_numpy() == approx(np.broadcast_to(value, 5), rel=1e-6)
        assert fits.table[f"{name}_stderr"].to_numpy() == approx(np.broadcast_to(error, 5), rel=1e-5)
        assert fits[4].stderr[name] == approx(error[-1], rel=1e-5)
    assert "±" in str(fits[0])


def test_a_common_slope_needs_one_row_a_group(rng):
    data = pd.DataFrame({"g": [0] + [1] * 6 + [2] * 5 + [3], "x": rng.random(13) + 2000, "y": rng.random(13)})
    data.loc[12, "y"] = np.nan
    fits, theirs = sw.fit_each(data, by="g", shared="slope"), smf.ols("y ~ x + C(g) - 1", data.dropna()).fit()
    assert fits.table["intercept"][:3].to_list() == approx(list(theirs.params[:3]))
    assert fits[0].intervals()["slope"] == approx(tuple(theirs.conf_int().loc["x"]))
    assert "no rows" in fits.table["status"][3]


def test_a_parameter_that_only_the_groups_together_determine(rng):
    s, i = (each.ravel() for each in np.meshgrid(np.geomspace(0.1, 20, 8), [0, 1, 3, 9]))
    data = {"s": s, "i": i, "v": 10 * s / (2 * (1 + i / 1.5) + s) + rng.normal(0, 0.02, 32)}
    fits = sw.fit_each(data, "v = vmax*s/(km*(1 + i/ki) + s)", by="i", shared=["km", "ki"])
    assert fits[3].params == approx({"vmax": 10, "km": 2, "ki": 1.5}, rel=0.05)


def test_counts_share_a_lifetime(rng):
    t = np.linspace(0, 8, 200)
    y = rng.poisson(np.array([50, 100, 30]) * np.exp(-t[:, None]) + 2)
    fits = sw.fit_each(None, "decay", x=t, y=y, sigma="sqrt(y)", shared="k")
    alone = sw.fit(model="decay", x=t, y=y[:, 1], sigma="sqrt(y)", fixed={"k": fits[1].params["k"]})
    assert fits[1].params == approx(alone.params, rel=1e-5)


def test_bounds_hold_in_a_joint_fit(rng):
    x = np.linspace(0, 5, 30)
    y = np.exp(-x[:, None]) * [1, 2, 3] + [0.3, -0.1, 0.5] + rng.normal(0, 0.01, (30, 3))
    with pytest.warns(sw.FitWarning, match="1: c is held"):
        table = sw.fit_each(None, "decay", x=x, y=y, shared="k", bounds={"c": (0, None)}).table
    assert table["c"][1] == 0
    with pytest.warns(sw.FitWarning, match="k is held"):
        table = sw.fit_each(None, "decay", x=x, y=y, shared="k", bounds={"k": (0, 0.8)}).table
    assert table["a"].to_list() == approx(sw.fit_each(None, "decay", x=x, y=y, fixed={"k": 0.8}).table["a"].to_list())


def test_a_shared_parameter_that_each_group_can_absorb(line):
    with pytest.warns(sw.FitWarning, match="a and b"):
        sw.fit_each({"g": [0, 1] * 4, **line}, "a*b*x + c", by="g", shared="b")


@pytest.mark.parametrize("options", [{"shared": "q"}, {"shared": "slope", "loss": "huber"}], ids=str)
def test_what_cannot_be_shared_is_refused_by_name(line, options):
    with pytest.raises(sw.InputError, match="shared"):
        sw.fit_each({"g": [0, 1] * 4, **line}, by="g", **options)


def test_a_shared_curvature_keeps_its_digits_at_unix_times(rng):
    t, y = np.arange(30.0), rng.random((30, 3))
    near, far = (sw.fit_each(None, "poly2", x=t + offset, y=y, shared="c2") for offset in (0, 1.8e9))
    assert far.table.select("c2", "c2_stderr", "rss").to_numpy() == approx(
        near.table.select("c2", "c2_stderr", "rss").to_numpy()
    )
    assert far[1].band(1.8e9 + 5) == approx(near[1].band(5))


@pytest.mark.parametrize("seed", [931014289, 931014475])
def test_the_reported_values_give_the_minimum_where_terms_nearly_cancel(seed):
    [outcome] = hunt.shared(seed)
    assert outcome.verdict != hunt.SILENT, outcome.detail
