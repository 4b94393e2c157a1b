"""Given a rate, each method is the plain loop that a student would write."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import slopewise as sw

FROM_250 = {"slope": 250, "intercept": 0}


@pytest.fixture(params=["line", "poly3", "2*a*x + 3*b + x^2", "exp"])
def problem(request, rng):
    """Options for `descend`, and the model's predictions and derivatives written out."""
    x = rng.uniform(-1, 1, 30)
    one = np.ones_like(x)
    by_hand = {
        "line": lambda t: (t[0] * x + t[1], [x, one]),
        "poly3": lambda t: (np.polyval(t[::-1], x), [one, x, x**2, x**3]),
        "2*a*x + 3*b + x^2": lambda t: (2 * t[0] * x + 3 * t[1] + x**2, [2 * x, 3 * one]),
        "exp": lambda t: (t[0] * np.exp(t[1] * x), [np.exp(t[1] * x), t[0] * x * np.exp(t[1] * x)]),
    }[request.param]
    y = 2 * np.exp(0.7 * x) + rng.normal(0, 0.1, 30)

    def pulls(theta):
        predicted, slopes = by_hand(theta)
        return (y - predicted) * np.array(slopes), np.mean((y - predicted) ** 2) / 2

    start = {"a": 1.0, "b": 0.1} if request.param == "exp" else None
    return {"x": x, "y": y, "model": request.param, "start": start, "rate": 0.01, "steps": 40}, pulls


def test_batch_equals_a_numpy_loop(problem):
    options, pulls = problem
    descent = sw.descend(**options)
    theta = np.array([1.0, 0.1]) if options["start"] else np.zeros(len(descent.params))
    assert len(descent.path) == len(descent.costs) == 41
    for row, cost in zip(descent.path, descent.costs, strict=True):
        assert row == approx(theta, rel=1e-10, abs=1e-14)
        assert cost == approx(pulls(theta)[1], rel=1e-10)
        theta = theta + 0.01 * pulls(theta)[0].mean(axis=1)


def test_momentum_equals_a_numpy_loop(problem):
    options, pulls = problem
    path = sw.descend(**options, method="momentum").path
    theta, velocity = path[0], 0
    for _ in range(40):
        velocity = 0.9 * velocity + pulls(theta)[0].mean(axis=1)
        theta = theta + 0.01 * velocity
    assert path[-1] == approx(theta, rel=1e-10)


def test_adam_equals_a_numpy_loop(problem):
    options, pulls = problem
    path = sw.descend(**options, method="adam").path
    theta, m, v = path[0], 0, 0
    for t in range(1, 41):
        g = -pulls(theta)[0].mean(axis=1)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        theta = theta - 0.01 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    assert path[-1] == approx(theta, rel=1e-10)


@pytest.mark.parametrize("size", [1, 7, 30, 100])
def test_sgd_equals_a_numpy_loop(problem, size):
    options, pulls = problem
    path = sw.descend(**options | {"steps": 3}, method="sgd", batch_size=size, seed=5).path
    theta, shuffle = path[0], np.random.default_rng(5)
    for _ in range(3):
        for rows in np.split(shuffle.permutation(30), range(size, 30, size)):
            theta = theta + 0.01 * pulls(theta)[0][:, rows].mean(axis=1)
    assert path[-1] == approx(theta, rel=1e-10)


def test_batch_keeps_its_digits_on_calendar_years(rng):
    x = np.arange(2000.0, 2021)
    y, theta = x / 2 + rng.normal(size=21), np.zeros(2)
    for _ in range(500):
        error = y - theta[0] * x - theta[1]
        theta += 1e-9 * np.array([np.mean(error * x), error.mean()])
    assert sw.descend(x=x, y=y, rate=1e-9, steps=500).path[-1] == approx(theta, rel=1e-10, abs=0)


def test_a_run_that_ends_early_has_reached_what_the_loop_would(line):
    descent = sw.descend(line, rate=0.05, steps=100_000)
    assert descent.status == "converged"
    assert descent.steps < 10_000
    assert descent.params == approx(sw.fit(line).params, rel=1e-11)


def test_step_moves_one_parameter_and_turns_round_when_the_cost_rose():
    descent = sw.descend(sw.example(), method="step", rate={"slope": 2, "intercept": 0.5}, start=FROM_250, steps=300)
    strides = np.array([2, 0.5])
    for move, rise in zip(np.diff(descent.path, axis=0), np.diff(descent.costs), strict=True):
        (picked,) = np.flatnonzero(move)
        assert move[picked] == strides[picked]
        strides[picked] *= -1 if rise > 0 else 1
    assert descent.rate == {"slope": 2, "intercept": 0.5}


@pytest.mark.parametrize("seed", range(4))
def test_step_wanders_about_the_enthalpy_and_adaptive_settles_on_it(seed):
    wander = sw.descend(sw.example(), method="step", rate=1, start=FROM_250, steps=2000, seed=seed)
    slopes, intercepts = wander.path[1000:].T
    assert (wander.status, wander.steps) == ("step_limit", 2000)
    assert slopes.mean() == approx(285, abs=1)
    assert np.mean((intercepts >= -20) & (intercepts <= 0)) > 0.9
    settled = sw.descend(sw.example(), method="adaptive", rate=1, start=FROM_250, steps=2000, seed=seed)
    assert settled.status == "converged"
    assert settled.steps < 2000
    assert [round(value, 2) for value in settled.params.values()] == [285.19, -11.86]


def test_one_point_is_enough():
    options = {"x": [10], "y": [6], "start": {"slope": 1, "intercept": 3}}
    start = sw.descend(**options, steps=0)
    assert (start.predict(10), start.costs[0], start.exact) == (approx(13), approx(24.5), None)
    assert start.path.tolist() == [[1, 3]]
    assert sw.descend(**options, rate=0.01, steps=1).params == approx({"slope": 0.3, "intercept": 2.93})
    assert sw.descend(**options).predict(10) == approx(6)


@pytest.mark.parametrize("method", ["sgd", "step", "adaptive"])
def test_the_seed_decides_the_path(method):
    first, again, other = (sw.descend(sw.example(), method=method, steps=9, seed=seed).path for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("method", "factor"), [("batch", 1), ("momentum", 1.9)])
def test_the_largest_stable_rate_divides_convergence_from_divergence(method, factor):
    x = pl.read_csv(sw.example())["mass (g)"].to_numpy()
    limit = 2 / np.linalg.eigvalsh([[np.mean(x * x), x.mean()], [x.mean(), 1]])[-1]
    assert sw.descend(sw.example(), method=method, rate=0.99 * factor * limit).status == "converged"
    with pytest.warns(sw.FitWarning, match="largest stable rate is 0.058379"):
        beyond = sw.descend(sw.example(), method=method, rate=1.001 * factor * limit)
    assert (beyond.status, beyond.max_stable_rate) == ("diverged", approx(limit))
    assert beyond.steps <= 10


@pytest.mark.parametrize(
    "options",
    [{"rate": 1e300}, {"rate": 0.07, "steps": 1}, {"rate": 0.055, "method": "sgd"}, {"rate": 1, "model": "exp"}],
)
def test_a_diverged_descent_is_still_finite_and_printable(options):
    with pytest.warns(sw.FitWarning, match="diverged"):
        descent = sw.descend(sw.example(), **options)
    assert descent.status == "diverged"
    assert np.isfinite(descent.path).all()
    assert "Diverged after" in str(descent)
