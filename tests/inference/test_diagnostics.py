import re

import numpy as np
import pytest

import slopewise as sw
from benchmarks import coverage
from benchmarks.scatter import autoregressive


def test_the_farthest_enthalpy_point_is_no_outlier_against_scatter_that_grows():
    assert [note.code for note in sw.fit(sw.example(), "origin").notes] == ["uneven_scatter"]


@pytest.mark.parametrize("model", ["line", "decay"])
def test_notes_are_rare_on_good_data(model):
    assert coverage.false_alarms(model, 200) <= 0.05


@pytest.mark.parametrize("code", coverage.FAULTS)
def test_a_clear_fault_is_found(code):
    assert coverage.detections(code, 100) >= 0.8


def test_exact_data_gets_no_notes():
    x = np.linspace(0.1, 7, 40)
    assert sw.fit(x=x, y=0.3 * x + 0.7).notes == sw.fit(model="decay", x=x, y=np.exp(-x) + 2).notes == ()


@pytest.mark.parametrize(
    ("power", "favoured"), [(0, "least-squares slope"), (0.5, "ratio of totals"), (1, "mean ratio")]
)
def test_the_scatter_chooses_among_the_ratios(rng, power, favoured):
    x = np.geomspace(1, 100, 200)
    assert f"favours the {favoured}." in str(
        sw.fit(model="origin", x=x, y=3 * x + 0.1 * x**power * rng.normal(size=200))
    )


def test_errors_in_x_and_narrow_peaks_raise_no_false_notes(rng):
    x, fine = np.linspace(1, 10, 30), np.linspace(0, 10, 1500)
    lines = [
        sw.fit(x=x + rng.normal(0, 0.2, 30), y=2 * x + rng.normal(0, 0.3, 30), sigma=0.3, sigma_x=0.2)
        for _ in range(40)
    ]
    peak = 5 * np.exp(-200 * (fine - 5) ** 2)
    peaks = [sw.fit(model="gauss", x=fine, y=peak + rng.normal(0, 0.1, 1500)) for _ in range(10)]
    assert sum(bool(fit.notes) for fit in lines + peaks) <= 4


def test_among_many_rows_every_one_is_looked_at(rng):
    x = rng.lognormal(0, 2, 300_000)
    y = 2 * x + rng.normal(0, 0.1, len(x))
    assert sw.fit(x=x, y=y).invert(1.9 * x.max()).notes == sw.fit(x=x, y=y).notes == ()
    y[1234] += 1
    assert "Row 1234" in sw.fit(x=x, y=y).notes[0].message


def codes(fit):
    return [note.code for note in fit.notes]


@pytest.mark.parametrize("rows", [(0, 1, 2, 3), (8, 9, 10, 11), (16, 17, 18, 19), (0, 1, 18, 19), (2, 7, 11, 16)])
@pytest.mark.parametrize("shifts", [(25, 28, 26, 24), (25, -40, -26, 90)])
def test_outliers_that_mask_each_other_are_named_wherever_they_lie(rng, rows, shifts):
    x = np.linspace(1, 10, 20)
    y = 2 * x + rng.normal(size=20)
    y[list(rows)] += shifts
    message = next(note.message for note in sw.fit(x=x, y=y).notes if note.code == "outlier")
    assert sorted(map(int, re.findall(r"[Rr]ow (\d+)", message))) == list(rows)


def test_outliers_are_judged_against_the_noise_that_was_found(rng):
    wide, even = np.geomspace(1, 1000, 60), np.linspace(0, 10, 60)
    uneven = [sw.fit(x=wide, y=wide * rng.normal(2, 0.1, 60)) for _ in range(40)]
    serial = [sw.fit(x=even, y=even + autoregressive(rng, 60, 0.8)) for _ in range(40)]
    assert sum("outlier" in codes(fit) for fit in uneven + serial) <= 4
    y = wide * rng.normal(2, 0.1, 60)
    y[30] *= 1.6
    assert "Row 30 " in "".join(note.message for note in sw.fit(x=wide, y=y).notes)


def test_a_missing_shape_leads_and_its_ends_are_no_outliers():
    x = np.linspace(0, 10, 100)
    fit = sw.fit(x=x, y=np.exp(x / 3))
    assert codes(fit) == ["curvature", "serial_correlation"]
    assert "drift" in fit.notes[0].message


def test_the_weights_advised_for_a_calibration_with_blanks_help_and_are_not_advised_again(rng):
    x = np.repeat([0.0, 1, 2, 5, 10, 20, 50, 100], 3)
    y = rng.normal(2 * x, np.hypot(0.05, 0.1 * x))
    fit = sw.fit(x=x, y=y)
    weighted = sw.fit(x=x, y=y, weights=re.search(r"Weights of (.*) would", fit.notes[-1].message)[1])
    assert all(weighted.stderr[name] < error for name, error in fit.stderr.items())
    assert not any("Weights of" in note.message for note in weighted.notes)


@pytest.mark.parametrize("options", [{"noise": "poisson"}, {"sigma": "sqrt(y)"}])
def test_a_sparse_histogram_seldom_gets_a_note(rng, options):
    edges = np.linspace(-4, 4, 41)
    x, start = (edges[1:] + edges[:-1]) / 2, {"a": 8, "m": 0, "s": 1}
    counts = (np.histogram(rng.normal(size=100), edges)[0] for _ in range(40))
    fits = (sw.fit(model="a*exp(-(x-m)^2/(2*s^2))", x=x, y=y, start=start, **options) for y in counts)
    assert sum(bool(fit.notes) for fit in fits) <= 3
