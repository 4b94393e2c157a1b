"""A step in a Python function, against a refit in every gap between rows."""

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import odeint
from scipy.optimize import minimize_scalar

import slopewise as sw


def step(x, edge, a, b):
    """`asarray` keeps it from being traced."""
    return np.where(np.asarray(x) < edge, a, b)


def two_means(x, y, w=None):
    """The residual sum for each gap of sorted x."""
    w = np.ones(len(x)) if w is None else w
    weight, total = np.cumsum(w), np.cumsum(w * y)
    return w @ y**2 - total[:-1] ** 2 / weight[:-1] - (total[-1] - total[:-1]) ** 2 / (weight[-1] - weight[:-1])


def check(fit, x, costs, unit=1.0):
    """The limit for a change point is 7.35 variances, and a little more for an estimated variance."""
    best, rises = costs.argmin(), (costs - costs.min()) / (costs.min() / fit.dof)
    assert fit.rss == approx(costs[best], rel=1e-6)
    assert fit.params["edge"] * unit == approx((x[best] + x[best + 1]) / 2)
    low, high = np.multiply(fit.intervals()["edge"], unit)
    inner, outer, slack = np.flatnonzero(rises < 7.3), np.flatnonzero(rises < 7.8), 1e-9 * np.ptp(x)
    assert x[outer[0]] - slack <= low <= x[inner[0]] + slack
    assert x[inner[-1] + 1] - slack <= high <= x[outer[-1] + 1] + slack
    assert (high - low) / 4 <= fit.stderr["edge"] * unit <= high - low
    assert fit.intervals(method="profile")["edge"] == fit.intervals()["edge"]


@pytest.mark.parametrize("noise", [0.1, 1.0])
@pytest.mark.parametrize(
    "function",
    [
        step,
        lambda x, edge, a, b: np.where(x < edge, a, b),
        lambda x, edge, a, b: a + b * (x >= edge),
        lambda x, edge, a, b: a + b * np.heaviside(x - edge, 0.5),
        lambda x, edge, a, b: a + b * np.sign(x - edge),
    ],
)
def test_the_best_gap_and_all_that_the_data_allow(rng, function, noise):
    x = np.linspace(0, 10, 401)
    y = step(x, 6.31, 1, 2) + rng.normal(0, noise, len(x))
    fit = sw.fit(model=function, x=x, y=y)
    check(fit, x, two_means(x, y))
    assert fit.dof == 398


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_step_barely_above_the_noise(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, 200))
    y = step(x, 4, 1, 2) + rng.normal(0, 2, 200)
    fit, costs = sw.fit(model=step, x=x, y=y), two_means(x, y)
    allowed = np.flatnonzero(costs < fit.rss + 7.3 * fit.scatter**2)
    low, high = fit.intervals()["edge"]
    assert fit.rss == approx(costs.min())
    assert low <= x[allowed[0]] < x[allowed[-1] + 1] <= high


@pytest.mark.parametrize("n", [20_000, 150_000])
def test_many_weighted_rows(rng, n):
    x, w = np.sort(rng.uniform(1900, 2000, n)), rng.uniform(0.2, 5, n)
    y = step(x, 1931, 1, 2) + rng.normal(0, w**-0.5)
    check(sw.fit(model=step, x=x, y=y, weights=w), x, two_means(x, y, w))


def test_a_position_in_other_units_and_a_poor_start(rng):
    x = np.sort(rng.uniform(0, 600, 300))
    y = step(x, 400, 1, 2) + rng.normal(0, 0.5, 300)
    fit = sw.fit(model=lambda x, edge, a, b: step(x, 60 * edge, a, b), x=x, y=y, start=[2, 1, 1])
    check(fit, x, two_means(x, y), unit=60)


def test_beside_a_nonlinear_parameter(rng):
    def jump(x, edge, a, k, b):
        return a * np.exp(-k * x) + b * (np.asarray(x) > edge)

    def cost(k, edge):
        return np.linalg.lstsq(np.c_[np.exp(-k * x), x > edge], y)[1][0]

    x = np.linspace(0, 10, 200)
    y = jump(x, 4.2, 5, 0.4, 0.5) + rng.normal(0, 0.2, 200)
    costs = np.array([minimize_scalar(cost, bounds=(0, 2), args=(edge,)).fun for edge in x[:-1]])
    check(sw.fit(model=jump, x=x, y=y), x, costs)


def test_beside_an_integrator(rng):
    def jump(t, edge, a, k):
        return odeint(lambda y, _: -k * y, a, t)[:, 0] + (t > edge)

    t = np.arange(30) / 3
    fit = sw.fit(model=jump, x=t, y=jump(t, 4.1, 5, 0.3) + rng.normal(0, 0.1, 30))
    assert fit.intervals()["edge"] == approx((12 / 3, 13 / 3))


def test_both_ends_of_a_pulse(rng):
    x = np.arange(300.0)
    y = 2.0 * ((x > 80) & (x < 131)) + rng.normal(0, 0.1, 300)
    fit = sw.fit(model=lambda x, on, off, a: np.where((x > on) & (x < off), a, 0), x=x, y=y)
    assert fit.params == approx({"on": 80.5, "off": 130.5, "a": y[81:131].mean()})
    assert (*fit.intervals()["on"], *fit.intervals()["off"]) == approx((80, 81, 130, 131))


@pytest.mark.parametrize("passed", [np.asarray, np.positive], ids=["called", "traced"])
def test_a_box_whose_centre_and_width_each_move_both_ends(rng, passed):
    x = np.arange(300.0)
    y = 2.0 * ((x > 80) & (x < 131)) + rng.normal(0, 0.1, 300)
    fit = sw.fit(
        model=lambda x, centre, width, a: a * (np.abs(passed(x) - centre) < width / 2), x=x, y=y, start=[102, 57, 2]
    )
    assert fit.params["a"] == approx(y[81:131].mean())
    assert fit.params["centre"] == approx(105.5, abs=0.5)
    assert fit.params["width"] == approx(50, abs=1)
    assert 0.25 < fit.stderr["width"] < 1


@pytest.fixture
def clear(rng):
    x = np.arange(200.0)
    return {"x": x, "y": step(x, 120.5, 1, 3) + rng.normal(0, 0.1, 200)}


def test_what_is_asked_of_a_step(clear, tmp_path):
    fit = sw.fit(clear, step)
    assert fit.stderr["a"] == approx(fit.scatter / np.sqrt(121))
    assert np.ptp(fit.band(50)) == approx(np.ptp(fit.intervals()["a"]))
    for x in (120.2, 120.8):
        low, high = fit.band(x)
        assert low <= fit.params["a"] + 1e-9 < fit.params["b"] - 1e-9 <= high
    with pytest.raises(sw.InputError, match="jumps over 2"):
        fit.invert(2)
    assert "every gap" in str(fit.asked(predict=4, derive="b - a", profile=None))
    for name in ("fit.png", "fit.xlsx", "fit.json"):
        fit.save(tmp_path / name)


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"sigma": 0.1}, {"weights": "1/y"}, {"exclude": [3]}, {"fixed": {"a": 1, "b": 3}}]
)
def test_with_the_options_of_fit(clear, options):
    fit = sw.fit(clear, step, **options)
    assert fit.params == approx({"edge": 120.5, "a": 1, "b": 3}, abs=0.05)
    assert fit.intervals()["edge"] == approx((120, 121))
    assert "edge" in str(fit)


def test_a_step_beyond_its_bound_is_held_there(clear):
    with pytest.warns(sw.FitWarning, match="edge is held at its bound"):
        fit = sw.fit(clear, step, bounds={"edge": (0, 100.5)})
    assert fit.params == approx({"edge": 100.5, "a": clear["y"][:101].mean(), "b": clear["y"][101:].mean()})
    assert "at bound" in str(fit.asked(profile=True))


def test_a_kink_is_no_step_and_has_no_say_before_it(rng):
    x = np.linspace(0, 10, 100)
    y = 1 + 2 * np.maximum(x - 4, 0) + rng.normal(0, 0.1, 100)
    fit = sw.fit(model=lambda x, knot, level, slope: level + slope * np.maximum(x - knot, 0), x=x, y=y)
    typed = sw.fit(model="level + slope*max(x - knot, 0)", x=x, y=y)
    assert fit.intervals()["knot"] == approx(typed.intervals()["knot"])
    assert fit.band(1) == approx(fit.intervals()["level"], abs=1e-3)


def test_exact_data_still_leave_the_gap_open():
    x = np.arange(20.0)
    fit = sw.fit(model=step, x=x, y=step(x, 7.3, 1, 2))
    assert fit.intervals()["edge"] == approx((7, 8))
    assert fit.stderr["edge"] == approx(12**-0.5)


def test_no_step_in_the_data_leaves_its_position_undetermined():
    x = np.arange(60.0)
    with pytest.warns(sw.FitWarning, match="edge"):
        assert sw.fit(model=step, x=x, y=1 + 0.1 * (-1) ** x).stderr["edge"] == np.inf


def test_in_the_other_verbs(clear):
    assert sw.compare(clear, [step, "line"]).best.params["edge"] == approx(120.5)
    two = {"x": clear["x"], "y": np.c_[clear["y"], clear["y"][::-1]], "model": step}
    assert sw.fit_each(**two).table["edge"].to_list() == approx([120.5, 78.5])
    for refused in (lambda: sw.descend(clear, step), lambda: sw.fit_each(**two, shared="edge")):
        with pytest.raises(sw.InputError, match="edge places a step"):
            refused()
    with pytest.raises(sw.InputError, match="sigma_x"):
        sw.fit(clear, step, sigma=0.1, sigma_x=0.1)
