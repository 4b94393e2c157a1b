"""Whole reports, good fits and bad, against stored ones. `SLOPEWISE_STORE=1 pytest` writes them anew: read the diff."""

import os
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import slopewise as sw
from slopewise.data import tables

STORED = Path(__file__).with_name("stored")
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?")


def noisy(curve, size=0.05, n=25, high=10.0, seed=0):
    x = np.linspace(high / n, high, n)
    return {"x": x, "y": curve(x) + size * np.random.default_rng(seed).normal(size=n)}


def changed(data, row, value):
    return data | {"y": np.where(np.arange(len(data["y"])) == row, value, data["y"])}


def decay(x):
    return 3 * np.exp(-0.5 * x) + 1


def step(x, edge, before, after):
    return np.where(x < edge, before, after)


def running(x, gain):
    return gain * np.cumsum(x)


LINE, DECAY = noisy(lambda x: 2 * x + 1, 0.3), noisy(decay)
COUNTS = {"t (s)": np.arange(30.0), "counts": np.random.default_rng(0).poisson(40 * np.exp(-np.arange(30) / 8))}
COLOURS = LINE | {"colour": ["red", "green", "blue", "red", "green"] * 5}
DATES = {"day": [f"2024-03-{day:02}" for day in range(1, 26)], "level (cm)": LINE["y"]}
DOSE = {"x": [0, 1, 2, 4, 8, 12, 20], "y": [0, 0.37, 0.57, 0.67, 0.54, 0.37, 0.17]}
PLATE = {"x": DECAY["x"]} | {f"A{i}": noisy(lambda x, i=i: i * decay(x), seed=i)["y"] for i in (1, 2, 3)}
MANY = noisy(decay, n=200_000)
CLASSES = {"x": LINE["x"], "y": np.where(LINE["x"] + np.random.default_rng(0).normal(0, 2, 25) > 5, "ripe", "green")}

# fmt: off
CASES = {
    "line": lambda: sw.fit(LINE),
    "origin": lambda: sw.fit(sw.read(sw.example()), "origin").asked(predict=4, invert=1500, derive="slope*53.49"),
    "origin_weighted": lambda: sw.fit(sw.read(sw.example()), "origin", weights="1/x"),
    "poly3": lambda: sw.fit(DECAY, "poly3"),
    "polynomial_on_years": lambda: sw.fit(DECAY | {"x": DECAY["x"] + 2000}, "poly5"),
    "categories": lambda: sw.fit(COLOURS, "linear", y="y"),
    "dates": lambda: sw.fit(DATES),
    "exp_on_years": lambda: sw.fit(DECAY | {"x": DECAY["x"] + 2000}, "exp"),
    "power": lambda: sw.fit(LINE, "power").asked(predict=20),
    "decay_profile": lambda: sw.fit(DECAY, "decay").asked(profile=True, derive="log(2)/k"),
    "gauss": lambda: sw.fit(noisy(lambda x: np.exp(-((x - 4) ** 2))), "gauss"),
    "left_side": lambda: sw.fit(DECAY, "log(y - 0.5) = a + b*x", sigma=0.05).asked(predict=3),
    "sigma": lambda: sw.fit(LINE, sigma=0.3).asked(invert=10),
    "sigma_too_small": lambda: sw.fit(LINE, sigma=0.03),
    "sigma_column": lambda: sw.fit(LINE, sigma=0.1 * LINE["x"]).asked(predict=3, sigma=0.3),
    "counts": lambda: sw.fit(COUNTS, "exp", sigma="sqrt(y)").asked(predict=5),
    "relative_weights": lambda: sw.fit(DECAY, "decay", weights="1/y^2").asked(invert=2),
    "errors_in_x": lambda: sw.fit(DECAY, "decay", sigma=0.04, sigma_x=0.05).asked(predict=2, profile=True),
    "errors_in_x_line": lambda: sw.fit(LINE, sigma=0.2, sigma_x=0.1),
    "huber": lambda: sw.fit(changed(LINE, 7, 30), loss="huber").asked(predict=2),
    "huber_weighted": lambda: sw.fit(changed(DECAY, 7, 5), "decay", loss="huber", weights="1/y"),
    "fixed": lambda: sw.fit(DECAY, "decay", fixed={"c": 1}),
    "rows_left_out": lambda: sw.fit(changed(LINE, 3, np.nan), exclude=[5], x_range=(None, 9)),
    "traced_function": lambda: sw.fit(DECAY, lambda x, a, k, c: a * np.exp(-k * x) + c),
    "step_function": lambda: sw.fit(noisy(lambda x: step(x, 4.1, 1, 3), 0.1), step),
    "running_sum": lambda: sw.fit(noisy(partial(running, gain=0.4)), running),
    "many_rows": lambda: sw.fit(changed(MANY, 12_345, 9), "decay"),
    "many_rows_huber": lambda: sw.fit(changed(MANY, 12_345, 9), "poly4", loss="huber"),
    "outlier": lambda: sw.fit(changed(LINE, 7, 30)),
    "curvature": lambda: sw.fit(DECAY),
    "uneven_scatter": lambda: sw.fit(noisy(lambda x: 2 * x, np.linspace(0.02, 2, 60), n=60)),
    "no_freedom": lambda: sw.fit(x=[1, 2], y=[3, 5]),
    "at_bound": lambda: sw.fit(DECAY, "decay", bounds={"c": (1.2, None)}),
    "collinear": lambda: sw.fit(LINE | {"twice": 2 * LINE["x"]}, "linear", y="y"),
    "two_x_for_a_parabola": lambda: sw.fit(x=[1, 1, 2, 2], y=[3, 3.2, 5, 5.1], model="poly2").asked(predict=1.5),
    "twins": lambda: sw.fit(DOSE, "A0*k1/(k2-k1)*(exp(-k1*x)-exp(-k2*x))"),
    "pole": lambda: sw.fit(noisy(lambda x: 1 / (x - 4.2)), "a/(x - m)"),
    "groups": lambda: sw.fit_each(PLATE | {"A4": np.full(25, np.nan)}, "decay"),
    "groups_at_bound": lambda: sw.fit_each(PLATE, "decay", bounds={"c": (None, 2.5)}, sigma=0.05),
    "shared": lambda: sw.fit_each(PLATE, "decay", shared="k"),
    "shared_one_curve": lambda: sw.fit_each(PLATE, "decay", shared="k", weights="1/y")["A2"],
    "compare": lambda: sw.compare(DECAY, ["line", "poly2", "exp", "decay"]),
    "compare_huber": lambda: sw.compare(changed(DECAY, 7, 5), ["poly2", "decay"], loss="huber"),
    "compare_counts": lambda: sw.compare(COUNTS, ["exp", "decay"], sigma="sqrt(y)"),
    "descent": lambda: sw.descend(LINE, rate=0.02, steps=50, sigma=1),
    "descent_diverges": lambda: sw.descend(LINE, rate=1),
    "classify": lambda: sw.classify(CLASSES),
    "separation": lambda: sw.classify(x=LINE["x"], y=LINE["x"] > 5),
}
# fmt: on


def check(name, result):
    """Words must be equal, and numbers to the last digit but one, on which the BLAS kernel has no say."""
    report, path = f"{result}\n", STORED / f"{name}.txt"
    if os.environ.get("SLOPEWISE_STORE"):
        path.write_text(report, "utf-8")
    texts = report, path.read_text("utf-8")
    words, stored_words = (NUMBER.sub("#", text).split() for text in texts)
    assert words == stored_words
    numbers, stored_numbers = ([float(each.replace(",", "")) for each in NUMBER.findall(text)] for text in texts)
    assert numbers == approx(stored_numbers, rel=2e-3)


@pytest.mark.parametrize("name", CASES)
def test_a_report_is_as_stored(name):
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        check(name, CASES[name]())


@pytest.mark.parametrize(("name", "options"), [("streamed", {}), ("streamed_weights", {"weights": "1/y"})])
def test_the_report_of_a_stream_is_as_stored(name, options, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "LOAD_BYTES", 1000)
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(noisy(decay, n=20_000)).write_parquet("large.parquet")
    check(name, sw.fit("large.parquet", "decay", **options))
