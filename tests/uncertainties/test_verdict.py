import numpy as np
import pytest

import slopewise as sw
from benchmarks import coverage


def test_the_enthalpy_outlier_is_named_by_its_line():
    message = next(note.message for note in sw.fit(sw.example(), "origin").notes if note.code == "outlier")
    assert "Row 18 (7.21, 2613)" in message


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
