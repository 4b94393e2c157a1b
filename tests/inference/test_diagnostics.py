import numpy as np
import pytest

import slopewise as sw
from benchmarks import coverage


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
