"""An answer is a finite minimum with no pole and no better neighbour, or it says what it is."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import least_squares

import slopewise as sw
from benchmarks import hunt

GOMPERTZ = "y0+A*exp(-exp(mu*exp(1)/A*(lag-x)+1))"
BINDING = "bmax*x/(kd + x) + ns*x"
DOSE = {"x": [0, 1, 2, 4, 8, 12, 20], "y": [0, 0.37, 0.57, 0.67, 0.54, 0.37, 0.17]}
CHAIN = "A0*k1/(k2-k1)*(exp(-k1*x)-exp(-k2*x))"


def noise(seed, size, n):
    return np.random.default_rng(seed).normal(0, size, n)


def quietly(verb, *args, **options):
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        return verb(*args, **options)


def said(result, code):
    return " ".join(note.message for note in result.notes if note.code == code)


def scipy_rss(curve, y, start, **options):
    with np.errstate(all="ignore"):
        return 2 * least_squares(lambda p: curve(*p) - y, start, x_scale="jac", ftol=1e-12, **options).cost


@pytest.mark.parametrize("start", [None, {"A": -1e3, "mu": 1, "lag": 1}])
def test_a_response_that_is_rounded_away_is_no_exact_fit(start):
    fit = sw.fit(Path(__file__).with_name("growth_well.csv"), GOMPERTZ, start=start)
    assert [fit.params[name] for name in ("A", "mu", "lag")] == approx([1.225, 0.1338, 3.036], rel=1e-3)


@pytest.mark.parametrize("formula", ["(x - x0)/R", "(1 - x/x0)*R", "x/R + x0", "tan(R)*(x - x0)"])
@pytest.mark.parametrize("seed", range(8))
def test_a_parameter_passes_through_infinity(formula, seed):
    data = {"x": np.arange(1.0, 9), "y": -np.arange(1.0, 9) / 10 + noise(seed, 0.01, 8)}
    assert sw.fit(data, formula).rss == approx(sw.fit(data).rss, rel=1e-8)


def test_a_start_on_the_wrong_side_of_infinity():
    data = {"x": np.arange(1.0, 9), "y": -np.arange(1.0, 9) / 10 + noise(0, 0.01, 8)}
    assert sw.fit(data, "(x - x0)/R", start={"x0": 100, "R": 10}).params["R"] == approx(-10, rel=0.05)


@pytest.mark.parametrize(("bounds", "expected"), [((1, 3), 3), ((-2, 3), 3), ((5, None), 5), ((None, 2), 2)])
def test_a_divisor_keeps_to_its_bounds(bounds, expected):
    x = np.linspace(0, 5, 20)
    y = np.exp(-x) / 4 + noise(0, 0.002, 20)
    fit = quietly(sw.fit, model="exp(-k*x)/V", x=x, y=y, bounds={"V": bounds})
    assert fit.params["V"] == expected
    assert fit.rss == approx(scipy_rss(lambda k: np.exp(-k * x) / expected, y, [1]), rel=1e-6)


@pytest.mark.parametrize(("n", "seed"), [(200_000, 0), (200_000, 1), (200_000, 2), (50_000, 3)])
def test_a_faint_peak_among_many_rows(n, seed):
    rng = np.random.default_rng(seed)
    x, center = rng.permutation(n).astype(float), rng.uniform(0.1, 0.9) * n
    fit = sw.fit(model="gauss", x=x, y=np.exp(-((x - center) ** 2) / (2 * 110**2)) + rng.normal(size=n))
    assert fit.params["center"] == approx(center, abs=60)


@pytest.mark.parametrize("period", [40_000, 25])
def test_a_faint_wave_among_many_rows(period):
    x = np.arange(200_000.0)
    fit = sw.fit(model="sine", x=x, y=0.05 * np.sin(2 * np.pi * x / period) + noise(0, 1, len(x)))
    assert fit.params["omega"] == approx(2 * np.pi / period, abs=5e-6)


def test_a_faint_peak_on_a_steep_line():
    x = np.arange(20_000.0)
    y = np.exp(-(((x - 7000) / 150) ** 2)) + x / 20 + noise(0, 1, len(x))
    assert sw.fit(model="a*exp(-((x - m)/w)^2) + b*x + c", x=x, y=y).params["m"] == approx(7000, abs=50)


@pytest.mark.parametrize("seed", range(6))
def test_a_minimum_on_a_bound(seed):
    x = np.linspace(1, 9, 8)
    y = 3 * np.exp(-((x - 5) ** 2) / 4.5) + noise(seed, 0.05, 8)
    fit = quietly(sw.fit, model="gauss", x=x, y=y, bounds={"center": (6, None)})
    assert fit.rss <= scipy_rss(lambda a, w, c: a * np.exp(-((x - 6) ** 2) / (2 * w**2)) + c, y, [3, 2, 0]) * 1.0001
    assert (fit.params["center"] == 6) == bool(said(fit, "at_bound"))


@pytest.mark.parametrize("seed", range(8))
def test_a_product_of_waves(seed):
    x = np.linspace(0, 20, 150)
    fit = sw.fit(
        model="a*cos(w1*x)*cos(w2*x + p)", x=x, y=np.cos(0.6 * x) * np.cos(7 * x + 0.4 + seed) + noise(seed, 0.05, 150)
    )
    assert (fit.params["w1"], fit.params["w2"]) == approx((0.6, 7), abs=0.01)


@pytest.mark.parametrize("far", [1e4, 1e6, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_one_far_point_does_not_settle_a_frequency(far, seed):
    x = np.r_[np.linspace(0, 10, 40), far]
    with pytest.warns(sw.FitWarning, match="different solution"):
        fit = sw.fit(model="sine", x=x, y=np.sin(2 * x) + noise(seed, 0.1, 41))
    assert fit.params["omega"] == approx(2, abs=0.04)


@pytest.mark.parametrize(
    ("formula", "name", "values"),
    [
        (CHAIN, "A0", [1.005, 4.99]),
        ("ka/(V*(ka - ke))*(exp(-ke*x) - exp(-ka*x))", "V", [1 / 4.99, 1 / 1.005]),
        ("ka/(V*ka - CL)*(exp(-CL/V*x) - exp(-ka*x))", "V", [1 / 4.99, 1 / 1.005]),
    ],
)
def test_other_values_that_draw_the_same_curve_are_named(formula, name, values):
    with pytest.warns(sw.FitWarning, match="same curve"):
        fit = sw.fit(DOSE, formula)
    other = float(re.search(rf"{name} = ([\d.]+)", said(fit, "rival_solution"))[1])
    assert sorted([fit.params[name], other]) == approx(values, rel=2e-3)


@pytest.mark.parametrize("choice", [{"start": {"k1": 0.5, "k2": 0.1}}, {"bounds": {"k1": (0.3, None)}}])
def test_a_start_or_a_bound_chooses_between_twins(choice):
    assert sw.fit(DOSE, CHAIN, **choice).params["A0"] == approx(1.005, rel=1e-3)


@pytest.mark.parametrize(
    "formula",
    [
        "a*k1*exp(-k1*x) + b*k2*exp(-k2*x)",
        "a*(f*exp(-k1*x) + (1 - f)*exp(-k2*x))",
        "a/t1*exp(-x/t1) + b/t2*exp(-x/t2)",
    ],
)
def test_relabelled_values_are_no_rivals(formula):
    x = np.linspace(0, 10, 60)
    assert not sw.fit(model=formula, x=x, y=np.exp(-3 * x) + 2 * np.exp(-0.3 * x) + noise(0, 0.002, 60)).warnings


def test_a_pole_gives_way_within_the_limit_or_is_said():
    x, outcomes = 0.5 * 2.0 ** np.arange(8), set()
    for seed in range(25):
        y = 20 * x / (2 + x) + 4 * x + noise(seed, 8, 8)
        fit = quietly(sw.fit, model=BINDING, x=x, y=y)
        kd = np.r_[-np.geomspace(1e-3, 1e4, 6000), np.geomspace(1e-3, 1e4, 3000)]
        designs = np.stack([x / (kd[:, None] + x), np.broadcast_to(x, (len(kd), 8))], axis=2)
        rss = np.sum((y - (designs @ (np.linalg.pinv(designs) @ y)[..., None])[..., 0]) ** 2, axis=1)
        inside = (-kd > 0.5) & (-kd < 64)
        assert bool(said(fit, "pole")) == (0.5 < -fit.params["kd"] < 64)
        if said(fit, "pole"):
            dips = 1 + np.flatnonzero((rss[1:-1] < rss[:-2]) & (rss[1:-1] < rss[2:]))
            free = [i for i in dips if not inside[i] and 1e-3 < abs(kd[i]) < 1e4]
            assert fit.rss <= rss.min() * 1.001
            assert rss[free].min(initial=np.inf) > fit.rss * (1 + 3.84 / 5)
            outcomes.add("said")
        elif fit.rss > rss.min() * 1.001:
            assert fit.rss <= rss.min() * (1 + 3.84 / 5)
            assert said(fit, "rival_solution")
            outcomes.add("gave way" if "has a pole" in said(fit, "rival_solution") else "finite")
    assert outcomes >= {"said", "gave way"}


def test_a_real_pole_is_said_alone_in_groups_and_when_shared():
    x = np.arange(10.0)
    y = np.transpose([a / (x - 4.4) + noise(a, 0.01, 10) for a in (1, 2, 3)])
    for options in ({}, {"start": {"m": 4.5}}):
        with pytest.warns(sw.FitWarning, match=r"pole at x = 4\.[34]"):
            sw.fit(model="a/(x - m)", x=x, y=y[:, 0], **options)
        for shared in ((), "m"):
            table = quietly(sw.fit_each, model="a/(x - m)", x=x, y=y, shared=shared, **options).table
            assert [status.split(":")[0] for status in table["status"]] == ["pole"] * 3


@pytest.mark.parametrize("power", [1, 2])
def test_a_pole_of_a_function_that_cannot_be_traced(power):
    def curve(x, a, m):
        return a / (np.asarray(x) - m) ** power

    x = np.arange(10.0)
    with pytest.warns(sw.FitWarning, match=r"pole at x = 4\.[34]"):
        sw.fit(model=curve, x=x, y=curve(x, 2, 4.4) + noise(0, 0.01, 10))


def test_a_zero_over_zero_is_no_pole():
    x = np.linspace(-10, 10, 80)
    y = np.sinc(1.3 * (x - 0.4) / np.pi) + noise(0, 0.01, 80)
    assert sw.fit(model="a*sin(k*(x - m))/(k*(x - m))", x=x, y=y).params["m"] == approx(0.4, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "fixed"), [("a*exp(-(x - m + 0*h)^2/w) + h", None), ("a*exp(-(x - m + z*h)^2/w) + h", {"z": 0})]
)
def test_a_product_with_zero_changes_nothing(formula, fixed):
    x = np.linspace(0, 10, 30)
    data = {"x": x, "y": 2 * np.exp(-((x - 4) ** 2) / 3) + 1 + noise(0, 0.02, 30)}
    plain = sw.fit(data, "a*exp(-(x - m)^2/w) + h").params
    assert sw.fit(data, formula, fixed=fixed).params == approx(plain | (fixed or {}), rel=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_rounding_is_not_fitted(seed):
    x = np.linspace(0, 10, 30)
    y = x + 0.01 * x**2 + noise(seed, 0.3, 30)
    fit = quietly(sw.fit, model="a*log(1 + k*x)", x=x, y=y)
    assert fit.rss == approx(np.sum((y - fit.params["a"] * np.log1p(fit.params["k"] * x)) ** 2), rel=1e-5)


def test_groups_within_their_bounds_have_estimates_and_one_on_a_bound_says_so():
    x = np.arange(8.0)
    y = x[:, None] * [2, -1, 3] + noise(0, 0.1, (8, 3))
    table = quietly(sw.fit_each, x=x, y=y, bounds={"slope": (0, None)}).table
    assert table["slope"].to_list() == approx(np.maximum(np.polyfit(x, y, 1)[0], 0))
    assert [status.split(":")[0] for status in table["status"]] == ["ok", "at_bound", "ok"]


@pytest.mark.parametrize("count", [2, 12])
def test_every_group_is_told_of_its_twin(count):
    y = np.array(DOSE["y"])[:, None] + noise(0, 0.003, (7, count))
    fits = quietly(sw.fit_each, model=CHAIN, x=DOSE["x"], y=y)
    assert all(status.startswith("rival_solution") for status in fits.table["status"])
    assert "A0 = " in said(fits[count - 1], "rival_solution")


@pytest.mark.parametrize("name", ["A", "alpha", "B", "beta"])
def test_either_of_two_like_terms_may_be_the_shared_one(name):
    x, spread = np.geomspace(0.05, 30, 25)[:, None], np.array([0.7, 1, 1.4])
    truth = {k: v * spread ** (k != name) for k, v in {"A": 80, "alpha": 2, "B": 15, "beta": 0.12}.items()}
    errors = noise(0, 0.3, (25, 3))
    y = truth["A"] * np.exp(-truth["alpha"] * x) + truth["B"] * np.exp(-truth["beta"] * x) + errors
    table = sw.fit_each(model="A*exp(-alpha*x) + B*exp(-beta*x)", x=x[:, 0], y=y, shared=name).table
    assert table["rss"].sum() <= np.sum(errors**2)


def test_a_twin_of_a_single_part_is_named():
    x = np.linspace(490, 550, 60)
    y = 2 * (-1.8 + (x - 520) / 4) ** 2 / (1 + ((x - 520) / 4) ** 2) + 3 + noise(0, 0.1, 60)
    with pytest.warns(sw.FitWarning, match="same curve"):
        sw.fit(model="A*(q + (x - m)/g)^2/(1 + ((x - m)/g)^2) + c", x=x, y=y)


def test_cancellation_in_a_function_is_no_step():
    def light(x, phi, top, bend, dark):
        total = phi * np.asarray(x) + top
        return (total - np.sqrt(total**2 - 4 * bend * phi * x * top)) / (2 * bend) - dark

    x = np.geomspace(10, 2000, 14)
    assert "step" not in str(sw.fit(model=light, x=x, y=light(x, 0.05, 22, 0.6, 1.5) + noise(0, 0.1, 14)))


def test_a_shared_fit_that_runs_away_says_so():
    x = np.arange(1.0, 11)
    y = x[:, None] * [1, 2, 3] + 0.02 * x[:, None] ** 2 + noise(0, 0.01, (10, 3))
    try:
        statuses = quietly(sw.fit_each, model="a*tanh(x/w)", x=x, y=y, shared="w").table["status"]
    except sw.FitError as error:
        statuses = [str(error)]
    assert all(re.match("undetermined|.*kept drifting", status) for status in statuses)


def test_formulas_composed_at_random():
    outcomes = [hunt.single(seed, most_rows=2000) for seed in range(100)]
    assert len([outcome for outcome in outcomes if outcome.verdict not in (hunt.RIGHT, hunt.FLAGGED)]) <= 1


@pytest.mark.parametrize("seed", range(8))
def test_random_formulas_in_groups_and_shared(seed):
    assert {outcome.verdict for outcome in (*hunt.grouped(seed), *hunt.shared(seed))} <= {hunt.RIGHT, hunt.FLAGGED}
