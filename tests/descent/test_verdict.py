"""A descent says when it arrived, or why it has not, and its advice works."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import slopewise as sw

FAR = {"slope": -53.3, "intercept": -1970}
YEARS = np.arange(2000.0, 2021)


def said(descent):
    return " ".join(str(descent).split())


@pytest.mark.parametrize(("method", "arrival"), [("batch", 432), ("momentum", 203), ("adaptive", 337)])
def test_arrival_is_the_step_from_which_it_stayed_converged(method, arrival):
    descent = sw.descend(sw.example(), rate=0.05, steps=500, method=method)
    assert (descent.arrival, descent.steps, descent.to_dict()["arrival"]) == (arrival, 500, arrival)
    assert f"Converged after {arrival} steps" in said(descent)
    assert sw.descend(sw.example(), rate=0.05, steps=arrival - 1, method=method).arrival is None


@pytest.mark.parametrize("seed", range(4))
def test_sgd_is_given_its_own_stable_rate(seed):
    options = {"method": "sgd", "start": FAR, "steps": 200, "seed": seed}
    with pytest.warns(sw.FitWarning, match="too large"):
        wild = sw.descend(sw.example(), rate=0.05, **options)
    assert wild.stable_rate == approx(2 / (1 + pl.read_csv(sw.example())["mass (g)"].max() ** 2))
    assert f"largest stable rate is {wild.stable_rate:.5g}" in said(wild)
    assert "more steps" not in said(wild)
    calm = sw.descend(sw.example(), rate=0.99 * wild.stable_rate, **options)
    assert calm.costs[-1] < calm.costs[0] / 10


def test_the_stable_rate_of_sgd_rises_with_its_batches_to_that_of_batch_descent():
    runs = [sw.descend(sw.example(), method="sgd", batch_size=size, steps=0) for size in (1, 4, 100)]
    assert runs[0].stable_rate < runs[1].stable_rate < runs[2].stable_rate == runs[2].max_stable_rate


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "step", "steps": 200}, "not reached the minimum yet"),
        ({"method": "step", "steps": 3}, "not reached the minimum yet"),
        ({"method": "step", "rate": 0.01}, "not reached the minimum yet"),
        ({"method": "step"}, "wander about the minimum"),
        ({"method": "step", "rate": 1, "start": {"slope": 250}}, "wander about the minimum"),
        ({"method": "step", "rate": {"slope": 50, "intercept": 1}, "start": {"slope": 225}}, "stalled"),
        ({"method": "sgd", "rate": 1e-5, "steps": 100}, "not reached the minimum yet"),
        ({"method": "sgd", "rate": 0.01, "steps": 400}, "levelled off"),
    ],
)
def test_a_run_that_falls_short_says_why(options, words):
    (note,) = sw.descend(sw.example(), **options).notes
    assert words in note.message


@pytest.mark.parametrize("start", [{"a": 45, "k": 0.25, "c": 4}, {"a": 45}, {"a": 20, "k": 0.1}])
def test_a_start_on_calendar_years_is_about_the_origin(start, rng):
    data = {"x": YEARS, "y": 50 * np.exp(-0.2 * (YEARS - 2000)) + 5 + rng.normal(0, 0.3, 21)}
    descent = sw.descend(data, "decay", start=start)
    assert (descent.origin, descent.status, descent.path[0, 0]) == (2000, "converged", start["a"])
    assert descent.params == approx(sw.fit(data, "decay").params, rel=1e-4)


def test_a_start_that_only_makes_sense_at_zero_is_read_there(rng):
    x = np.linspace(30, 40, 21)
    data, start = {"x": x, "y": 2 * np.exp(0.1 * x) + rng.normal(0, 0.3, 21)}, {"a": 2, "b": 0.1}
    descent = sw.descend(data, "exp", start=start)
    assert (descent.origin, descent.exact.origin) == (0, 0)
    assert descent.params == approx(sw.fit(data, "exp", start=start).params, rel=1e-4)
