import numpy as np
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import slopewise as sw
from slopewise.data.tables import Files

CASES = [
    {"model": "line"},
    {"model": "poly9"},
    {"model": "linear"},
    {"model": "decay"},
    {"model": "decay", "loss": "huber"},
    {"model": "decay", "sigma": "0.03*sqrt(y)"},
    {"model": "line", "sigma": 0.1, "sigma_x": 0.1, "x_range": (4, None)},
]


@pytest.fixture
def passes(monkeypatch):
    calls, read = [], Files.pieces
    monkeypatch.setattr(Files, "pieces", lambda self, names: calls.append(names) or read(self, names))
    return calls


@pytest.mark.parametrize("options", CASES, ids=str)
def test_a_stream_agrees_with_memory(frame, streamed, options):
    ours, memory = (sw.fit(data, errors="textbook", **options) for data in (streamed, frame))
    assert ours.solution.data.in_fixed_order
    assert ours.params == approx(memory.params, rel=1e-9)
    assert ours.stderr == approx(memory.stderr, rel=1e-7)
    assert (ours.n, ours.rss, ours.r_squared) == approx((memory.n, memory.rss, memory.r_squared), rel=1e-9)
    assert ours.residuals == approx(memory.residuals, abs=1e-8)


@pytest.mark.parametrize(("model", "most"), [("line", 1), ("origin", 1), ("decay", 5)])
def test_a_fit_and_its_report_take_few_passes(streamed, passes, model, most):
    assert "sample" in str(sw.fit(streamed, model, errors="textbook").chart().panels[0].marks[0].label)
    assert len(passes) <= most


def test_the_sample_of_sorted_rows_is_fair(streamed):
    x = sw.fit(streamed).solution.data.sample.x[0]
    assert np.histogram(x, 5, (0, 10))[0] / len(x) == approx([0.2] * 5, abs=0.02)


def test_a_glob_of_parquet_files(frame, streamed):
    for i, part in enumerate([*frame.iter_slices(5000), frame.clear()]):
        part.write_parquet(streamed.parent / f"part{i}.parquet")
    assert sw.fit(str(streamed.parent / "*.parquet"), "decay").params == approx(sw.fit(frame, "decay").params)


def test_models_are_compared_on_a_stream(frame, streamed):
    assert_frame_equal(*(sw.compare(data, ["line", "decay"]).table for data in (streamed, frame)))


def test_groups_are_sorted_through_the_disk(frame, streamed):
    fits, memory = (sw.fit_each(data, "decay", by="g") for data in (streamed, frame))
    assert_frame_equal(fits.table, memory.table)
    assert fits["c"].params == approx(memory["c"].params)


def test_several_y_stream_in_turn(frame, streamed):
    frame = frame.with_columns(z=frame["y"] * 2)
    frame.write_csv(streamed)
    assert_frame_equal(*(sw.fit_each(data, x="x", y=["z", "y"], errors="textbook").table for data in (streamed, frame)))


def test_what_needs_memory_is_refused_by_name(streamed):
    with pytest.raises(sw.InputError, match="shared"):
        sw.fit_each(streamed, "decay", by="g", shared="k")
    with pytest.raises(sw.InputError, match="Profile"):
        sw.fit(streamed, "decay").intervals(method="profile")


def test_a_changed_file_is_not_read_again(frame, streamed):
    fit = sw.fit(streamed)
    frame[:5000].write_csv(streamed)
    with pytest.raises(sw.InputError, match="changed"):
        _ = fit.residuals
