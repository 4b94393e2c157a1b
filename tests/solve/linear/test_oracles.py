import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.optimize import lsq_linear

import slopewise as sw
from slopewise.algebra import compiled
from slopewise.descent import kernels as descent_kernels
from slopewise.solve.linear import moments


@pytest.fixture
def use_numba(monkeypatch):
    """Chooses the kernels for this test alone, whatever earlier ones have spent, and lists the calls to Numba's."""
    calls = []

    def listed(kernel):
        return lambda *args: calls.append(kernel) or kernel(*args)

    def choose(wanted):
        monkeypatch.setattr(compiled, "_wanted", wanted)
        calls.clear()
        return calls

    monkeypatch.setattr(compiled, "_spent", -np.inf)
    monkeypatch.setattr(moments, "compiled_gram", listed(moments.compiled_gram))
    monkeypatch.setattr(descent_kernels, "sgd_rows", listed(descent_kernels.sgd_rows))
    return choose


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame({"a": rng.normal(5, 2, 40), "b": rng.random(40), "kind": rng.choice(["p", "q", "r"], 40)})
    return frame.assign(w=rng.uniform(1, 5, 40), y=2 * frame.a + (frame.kind == "q") + rng.normal(size=40))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, lambda f: f.to_dict("list")])
def test_a_weighted_model_with_categories_matches_statsmodels(frame, kind):
    fit = sw.fit(kind(frame), "linear", weights="w")
    theirs = smf.wls("y ~ a + b + kind", frame, weights=frame.w).fit()
    order = ["Intercept", "a", "b", "kind[T.q]", "kind[T.r]"]
    assert list(fit.params) == ["intercept", "a", "b", "kind[q]", "kind[r]"]
    assert list(fit.params.values()) == approx(list(theirs.params[order]))
    assert list(fit.p_values.values()) == approx(list(theirs.pvalues[order]))
    assert fit.cov == approx(theirs.cov_params().loc[order, order].to_numpy())
    assert (fit.r_squared, fit.rss, fit.dof) == approx((theirs.rsquared, theirs.ssr, theirs.df_resid))
    bands = theirs.get_prediction(frame[:3], weights=2.0).summary_frame()
    assert fit.band(frame[:3])[0] == approx(bands.mean_ci_lower.to_numpy())
    assert fit.band(frame[:3], "prediction", weight=2)[1] == approx(bands.obs_ci_upper.to_numpy())


def test_exclude_and_x_range_leave_out_just_those_rows(line):
    fit = sw.fit(line, exclude=[2], x_range=(2, None))
    assert fit.params == approx(sw.fit({k: np.delete(v, [0, 2]) for k, v in line.items()}).params)
    assert fit.to_dict()["excluded"] == [0, 2]


@pytest.mark.parametrize("seed", range(8))
def test_units_and_order_change_nothing(seed):
    rng = np.random.default_rng(seed)
    x, y, order = rng.uniform(1, 9, 25), rng.normal(size=25), rng.permutation(25)
    u, v = 10.0 ** rng.uniform(-30, 30, 2)
    plain, other = sw.fit(model="poly3", x=x, y=y), sw.fit(model="poly3", x=x[order] * u, y=y[order] * v)
    for power, name in enumerate(plain.params):
        assert other.params[name] * u**power / v == approx(plain.params[name], rel=1e-9)
        assert other.stderr[name] * u**power / v == approx(plain.stderr[name], rel=1e-9)
    assert [n.code for n in other.notes] == [n.code for n in plain.notes]


def hard_inputs(rng, n):
    a, b, noise = rng.normal(size=(3, n))
    return {
        "offsets": (np.c_[a + 1e9, b - 3e7], 2 * a - b + 1e8 + noise),
        "a stray first row": (np.c_[np.r_[1e9, a[1:]], b], 2 * np.r_[1e9, a[1:]] - b + noise),
        "nearly equal columns": (np.c_[a, a + 1e-7 * b], a + noise),
        "tiny residuals": (np.c_[a, b], 1 + 2 * a - b + 1e-10 * noise),
    }


def exactly(x, y):
    """The normal equations in whole numbers, solved with a hundred digits."""
    columns = np.array([[int(v * 2.0**120) for v in column] for column in (np.ones(len(y)), *x.T, y)], dtype=object)
    with mpmath.workdps(100):
        gram = mpmath.matrix((columns @ columns.T).tolist()) / 2**240
        params = mpmath.lu_solve(gram[:3, :3], gram[:3, 3])
        return list(map(float, params)), float(gram[3, 3] - (gram[3, :3] * params)[0])


@pytest.mark.parametrize("case", hard_inputs(np.random.default_rng(0), 2))
def test_many_rows_are_as_right_as_few(rng, case, use_numba):
    x, y = hard_inputs(rng, 120_000)[case]
    params, rss = exactly(x, y)
    for wanted in (False, True):
        use_numba(wanted)
        for matrix in (x, np.asfortranarray(x)):
            fit = sw.fit(model="linear", x=matrix, y=y)
            assert list(fit.params.values()) == approx(params, rel=1e-9)
            assert fit.rss == approx(rss, rel=1e-8, abs=0)


def test_a_fit_does_not_follow_later_changes_to_its_arrays(line, rng):
    fit = sw.fit(line)
    residuals = line["y"] - fit.predict(line["x"])
    line["y"][:] = 0
    assert fit.residuals == approx(residuals)
    x, y = rng.random((2, 300_000))
    large = sw.fit(x=x, y=y)
    y[5] = 100
    with pytest.raises(sw.InputError, match="changed"):
        _ = large.residuals


def test_dates_count_as_days():
    days = pd.date_range("2024-03-01", periods=6, freq="2D")
    fit = sw.fit(pd.DataFrame({"day": days, "level": [1, 2, 3, 4, 5, 6.0]}))
    assert fit.params == approx({"slope": 0.5, "intercept": 1})
    assert fit.predict("2024-03-13") == approx(7)
    assert "days since 2024-03-01" in str(fit)


@pytest.mark.parametrize(("unit", "per_tick"), [("m8[ns]", 1e-9), ("M8[ns]", 1 / 86_400e9), ("m8[m]", 60)])
def test_times_keep_their_resolution(line, unit, per_tick):
    fit = sw.fit(x=(300 * line["x"]).astype(int).astype(unit), y=line["y"])
    assert fit.params["slope"] * 300 * per_tick == approx(2.99761905)


def test_pandas_columns_of_every_kind(line):
    odd = {"spectrum": [np.zeros(2)] * 8, "phase": [1j] * 8, "batch": pd.Categorical([1, 2, 5, 1] * 2)}
    frame = pd.DataFrame({**line, **odd, "count": pd.array([*range(1, 8), None], "Int64")})
    assert list(sw.fit(frame, "linear", x=["count", "batch"]).params) == ["intercept", "count", "batch[2]", "batch[5]"]
    with pytest.raises(sw.InputError, match="spectrum"):
        sw.fit(frame, x="spectrum")


def test_new_values_are_matched_by_name(frame):
    fit = sw.fit(frame, "linear", x=["a", "b"])
    assert fit.predict(frame[["b", "a"]].iloc[3]) == approx(fit.predict(frame)[3])
    with pytest.raises(sw.InputError, match="invert"):
        sw.fit(frame, x="a").predict({"y": [1.0]})


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize(("model", "offset"), [("poly2", 1.8e9), ("poly5", 2010)])
@pytest.mark.parametrize("option", ["fixed", "bounds"])
def test_holding_the_top_coefficient_is_the_same_at_any_offset(line, model, offset, option, tmp_path):
    held = {option: {f"c{model[-1]}": 0.1 if option == "fixed" else (0.1, 1)}}
    near, far = (sw.fit(model=model, x=line["x"] + shift, y=line["y"], **held) for shift in (0, offset))
    far.save(tmp_path / "far.json")
    assert (far.rss, far.dof, far.params[f"c{model[-1]}"]) == approx((near.rss, near.dof, 0.1))
    assert sw.load(tmp_path / "far.json").band(offset + 4) == approx(near.band(4))


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize("seed", range(10))
def test_many_bounds_match_scipy(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 5)) @ rng.normal(size=(5, 5))
    y = x @ rng.normal(size=5) + rng.normal(size=30)
    bounds = dict.fromkeys(["intercept", "x1", "x2", "x3", "x4", "x5"], (0, 0.4))
    theirs = lsq_linear(np.c_[np.ones(30), x], y, (0, 0.4), "bvls").x
    assert list(sw.fit(model="linear", x=x, y=y, bounds=bounds).params.values()) == approx(theirs)


@pytest.mark.parametrize("model", ["line", "origin", "poly3"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_compiled_kernels_equal_their_twins(rng, use_numba, model, weighted):
    x, y, weights = rng.uniform(5, 6, (3, 200_001))
    fits = []
    for wanted in (False, True):
        kernel_calls = use_numba(wanted)
        fits.append(sw.fit(model=model, x=x, y=x**3 + y, weights=weights if weighted else None))
        assert bool(kernel_calls) == wanted
    assert fits[0].params == approx(fits[1].params, rel=1e-9)
    assert fits[0].cov == approx(fits[1].cov, rel=1e-9, abs=0)


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize("batch_size", [1, 7])
def test_the_compiled_sweep_equals_its_twin(rng, use_numba, batch_size):
    x, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    paths = []
    for wanted in (False, True):
        kernel_calls = use_numba(wanted)
        paths.append(sw.descend(model="linear", x=x, y=y, method="sgd", rate=0.01, steps=3, batch_size=batch_size))
        assert bool(kernel_calls) == wanted
    assert paths[0].params == approx(paths[1].params, rel=1e-9)


def test_loading_the_kernels_does_not_put_them_to_use(use_numba):
    use_numba(False)
    assert compiled.load() is not None
    assert compiled.if_worth_loading() is None
