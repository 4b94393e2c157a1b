"""Differential equations, against their closed forms and SciPy's own integrators."""

import pickle
import zipfile

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import slopewise as sw
from benchmarks import rates
from slopewise.verbs.build import build_problem
from slopewise.verbs.spec import Spec

CHAIN = "dA/dt = -k1*A; dB/dt = k1*A - k2*B; B(0) = 0"
CLOSED = "A = A_0*exp(-k1*t); B = A_0*k1/(k2 - k1)*(exp(-k1*t) - exp(-k2*t))"
T = np.linspace(0, 10, 25)


def chain(noise=0.02, t=T):
    rng = np.random.default_rng(1)
    a, b = 2 * np.exp(-0.8 * t), 3.2 * (np.exp(-0.3 * t) - np.exp(-0.8 * t))
    return {"t": t, "A": a + rng.normal(0, noise, len(t)), "B": b + rng.normal(0, noise, len(t))}


def only(name, **options):
    data = chain(**options)
    return {"t": data["t"], name: data[name]}


def curve_of(model, data):
    return build_problem(Spec(data=data, model=model)).model.curve


@pytest.fixture(scope="module")
def fit():
    return sw.fit(chain(), CHAIN)


def test_a_chain_has_the_results_of_its_closed_form(fit):
    closed = sw.fit(chain(), CLOSED)
    assert fit.params == pytest.approx(closed.params, rel=1e-6)
    assert fit.stderr == pytest.approx(closed.stderr, rel=1e-5)
    for name, ends in closed.intervals().items():
        assert fit.intervals()[name] == pytest.approx(ends, rel=1e-4)
    assert fit.derive("k1/k2").low == pytest.approx(closed.derive("k1/k2").low, rel=1e-4)
    times = [30.0, -1.0, 0.0, 2.5, 2.5]
    np.testing.assert_allclose(fit.band(times)["B"], closed.band(times)["B"], rtol=1e-4, atol=1e-9)


def test_units_and_the_order_of_rows_do_not_matter(fit):
    order = np.random.default_rng(0).permutation(len(T))
    data = {name: values[order] * (1e5 if name == "t" else 1e-12) for name, values in chain().items()}
    other = sw.fit(data, CHAIN)
    assert [other.params["k2"] * 1e5, other.params["A_0"] * 1e12] == pytest.approx(
        [fit.params["k2"], fit.params["A_0"]], rel=1e-6
    )


def test_exact_data_are_fitted_exactly_and_earn_no_notes():
    exact = sw.fit(chain(noise=0), CHAIN)
    assert exact.params == pytest.approx({"k1": 0.8, "k2": 0.3, "A_0": 2}, rel=1e-7)
    assert not exact.notes


def test_swapped_rates_are_named_and_a_start_chooses():
    with pytest.warns(sw.FitWarning, match="very same curve"):
        found = sw.fit(only("B"), CHAIN)
    assert found.params["k1"] > found.params["k2"]
    assert sw.fit(only("B"), CHAIN, start={"k1": 0.2}).params["k1"] == pytest.approx(found.params["k2"], rel=1e-5)


@pytest.mark.parametrize("family", rates.FAMILIES)
def test_the_search_reaches_scipys_minimum(family):
    assert rates.attempt(rates.plant(family, 1))[0] < 1e-3


def test_a_stiff_system_has_scipys_values_and_derivatives():
    def robertson(k1, k3, k2):
        def slopes(t, y):
            return [k3 * y[1] * y[2] - k1 * y[0], k1 * y[0] - k3 * y[1] * y[2] - k2 * y[1] ** 2, k2 * y[1] ** 2]

        return solve_ivp(slopes, (0, t[-1]), [1, 0, 0], "LSODA", t, rtol=1e-12, atol=1e-20).y[1]

    t, theta = np.geomspace(1e-4, 1e4, 9), np.array([0.04, 1e4, 3e7])
    model = "dA/dt = -k1*A + k3*B*C; dB/dt = k1*A - k3*B*C - k2*B^2; dC/dt = k2*B^2; A(0) = 1; B(0) = 0; C(0) = 0"
    curve = curve_of(model, {"t": t, "B": t})
    np.testing.assert_allclose(curve.values([t], theta, len(t)), robertson(*theta), rtol=1e-7)
    differences = [
        (robertson(*theta * (1 + step)) - robertson(*theta * (1 - step))) / 2e-4 for step in 1e-4 * np.eye(3)
    ]
    np.testing.assert_allclose(curve.gradient([t], theta, len(t)) * theta[:, None], differences, rtol=1e-4, atol=1e-10)


def test_a_solution_that_blows_up_has_values_until_then_and_prints_nothing(capfd):
    t = np.array([0.5, 2.0, 0.9])
    values = curve_of("dy/dt = k*y^2; y(0) = 1", {"t": t, "y": t}).values([t], np.ones(1), 3)
    np.testing.assert_allclose(values, [2, np.nan, 10], rtol=1e-6)
    assert capfd.readouterr() == ("", "")


def test_a_later_start_named_parts_and_a_measurement():
    rng = np.random.default_rng(2)
    data = {"year": 1900 + T, "signal": 5 + 40 * np.exp(-0.4 * T) + rng.normal(0, 0.3, len(T))}
    found = sw.fit(data, "loss = k*N\ndN/dt = -loss\nN(1900) = 2*half\nsignal = N + c")
    closed = sw.fit(data, "signal = 2*half*exp(-k*(year - 1900)) + c")
    assert found.params == pytest.approx(closed.params, rel=1e-6)


def test_a_rate_may_switch_at_a_fixed_time():
    level = 4 * (1 - np.exp(-0.5 * np.minimum(T, 3))) * np.exp(-0.5 * np.maximum(T - 3, 0))
    found = sw.fit({"t": T, "C": level}, "dC/dt = if(t < 3, R, 0) - k*C; C(0) = 0")
    assert found.params == pytest.approx({"R": 2, "k": 0.5}, rel=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"loss": "huber"}, {"sigma": 0.02, "sigma_x": 0.03}, {"sigma": "0.02 + 0.01*y"}, {"fixed": {"A_0": 2}}],
    ids=str,
)
def test_options_mean_what_they_do_for_a_formula(options):
    found, closed = (sw.fit(only("A"), model, **options) for model in ("dA/dt = -k*A", "A_0*exp(-k*t)"))
    assert found.params == pytest.approx(closed.params, rel=1e-5)
    assert found.stderr == pytest.approx(closed.stderr, rel=1e-4)


def test_groups_may_share_a_rate():
    a = chain()["A"]
    data = {"t": np.tile(T, 2), "A": np.r_[a, 2 * a + 0.03 * np.cos(7 * T)], "run": np.repeat(["p", "q"], len(T))}
    found, closed = (sw.fit_each(data, m, by="run", shared=["k"]) for m in ("dA/dt = -k*A", "A = A_0*exp(-k*t)"))
    assert found["q"].params == pytest.approx(closed["q"].params, rel=1e-5)


def test_the_equations_are_shown_as_typed_with_units(tmp_path):
    found = sw.fit(dict(zip(["t (min)", "A (mM)", "B (mM)"], chain(noise=0).values(), strict=True)), CHAIN)
    assert found.equation == "dA/dt = -0.8*A; dB/dt = 0.8*A - 0.3*B; A(0) = 2; B(0) = 0"
    assert found.units == {"k1": "1/min", "k2": "1/min", "A_0": "mM"}
    found.save(tmp_path / "fit.tex")
    assert r"\frac{\mathrm{d}B}{\mathrm{d}t} = 0.8\,A - 0.3\,B" in (tmp_path / "fit.tex").read_text()


def test_saved_and_pickled_fits_predict_alike_and_workbooks_hold_numbers(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for copy in sw.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert copy.predict(12.0) == pytest.approx(fit.predict(12.0))
        assert copy.equation == fit.equation
    sw.fit(only("A"), "dA/dt = -k*A").save(tmp_path / "fit.xlsx")
    with zipfile.ZipFile(tmp_path / "fit.xlsx") as book:
        assert b"cannot solve differential equations" in b"".join(map(book.read, book.namelist()))


def test_a_ratio_of_two_columns_is_still_a_left_side():
    found = sw.fit({"x": T, "dA": 6 * T, "dt": np.full(len(T), 2.0)}, "dA/dt = k*x")
    assert found.params["k"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("; ".join(f"dX{i}/dt = -k*X{i}" for i in range(13)), "13 states; the limit is 12"),
        ("dA/dt = -k*A; dA/dt = k", "given twice"),
        ("dA/dt = -k*A; dB/ds = k*A", "both s and t"),
        ("dA/dt = -k*A; dB/dt = k*A; A(0) = 1; B(1) = 0", "different times"),
        ("dA/dt = -k*A; C(0) = 1", "no rate"),
        ("dA/dt = -k*A; A(t0) = 1", "must be a number"),
        ("dA/dt = -k*A*B", "read no column but the time"),
        ("dP/dt = -k*P; dQ/dt = k*P", "No state names a column"),
        ("dA/dt = if(t < lag, 0, -k*A)", "depends on lag"),
        ("dA/dt = -k*A; dB/dt = k*A; B(0) = A", "uses A, which changes"),
        ("dA/dt = -v; v = k*w; w = v", "by way of itself"),
        ("dA/dt = -A; A(0) = 1", "0 parameters"),
        ("dA/dt = -k*(A", "never closed"),
        ("d2A/dt2 = -k*A", "first order"),
    ],
)
def test_faults_are_named(model, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(chain(), model)


def test_descend_refuses_them():
    with pytest.raises(sw.InputError, match="differential equations"):
        sw.descend(only("A"), "dA/dt = -k*A")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("dA/dt = -k*(A - A_0)", "A_0 stands for the initial value"),
        ("dA/dt = k*A; A(0) = 0", "Every rate is 0"),
        ("dA/dt = -k*A; db/dt = k*A", "only by case"),
    ],
)
def test_a_clash_of_names_is_refused(model, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.fit({"t": [0, 1, 2, 3], "A": [8, 4, 2, 1.1], "B": [0, 4, 6, 7]}, model)


def test_a_doubtful_fit_far_from_the_start_names_the_remedy():
    years = np.arange(1900, 2001, 10)
    with pytest.warns(sw.FitWarning, match=r"P\(1900\) = "):
        sw.fit(
            {"year": years, "P": 5 + 0.1 * (years - 1900) + np.sin(years)},
            "dP/dt = a + b",
            start={"a": 1, "b": 1, "P_0": 0},
        )


def test_swapped_rates_draw_the_same_curve_under_weights_that_follow_the_fit():
    t = np.linspace(0.5, 20, 14)
    level = (np.exp(-0.15 * t) - np.exp(-1.2 * t)) * np.random.default_rng(0).normal(1, 0.03, 14)
    with pytest.warns(sw.FitWarning, match="very same curve"):
        sw.fit({"t": t, "C": level}, "dG/dt = -ka*G; dC/dt = ka*G/V - ke*C; G(0) = 5; C(0) = 0", weights="1/C^2")
