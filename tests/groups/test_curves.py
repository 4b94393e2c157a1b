"""However the curves are handed over, each gets the line that NumPy gives it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import slopewise as sw
from slopewise.data import tables

X = np.linspace(1, 9, 12)


@pytest.fixture
def wells(rng):
    return {name: slope * X + rng.normal(size=len(X)) for slope, name in enumerate(["A1", "A2", "A3"], 2)}


def slopes_of(wells, rows=slice(None)):
    return [np.polyfit(X[rows], y[rows], 1)[0] for y in wells.values()]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_a_frame_as_y_names_its_curves(wells, frame):
    fits = sw.fit_each(x=X, y=frame(wells))
    assert list(fits) == list(wells)
    assert fits.table["slope"].to_list() == approx(slopes_of(wells))


def test_a_matrix_as_y_beside_a_table(wells):
    fits = sw.fit_each({"t": X, "unused": -X}, x="t", y=np.column_stack(list(wells.values())))
    assert fits.table["slope"].to_list() == approx(slopes_of(wells))


@pytest.mark.parametrize("sigma", ["err", "err/2"])
def test_a_column_of_sigmas_is_neither_x_nor_a_curve(wells, sigma):
    fits = sw.fit_each({"t": X, **wells, "err": np.ones(len(X))}, sigma=sigma)
    assert fits.table["slope"].to_list() == approx(slopes_of(wells))


def test_groups_crossed_with_several_y(wells):
    fits = sw.fit_each({"t": X, "day": np.tile([1, 2], 6), **wells}, x="t", y="A1..A3", by="day")
    for day in 1, 2:
        assert [fits[day, name].params["slope"] for name in wells] == approx(slopes_of(wells, slice(day - 1, None, 2)))


def test_streamed_columns_fail_one_by_one(wells, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "LOAD_BYTES", 10)
    pl.DataFrame({"t": X, **wells, "blank": np.full(len(X), np.nan)}).write_parquet(tmp_path / "plate.parquet")
    fits = sw.fit_each(tmp_path / "plate.parquet", x="t", y=[*wells, "blank"])
    assert fits.table["slope"].to_list()[:3] == approx(slopes_of(wells))
    assert fits.table["slope"][3] is None
    assert "failed" in [note.code for note in fits.notes]
    with pytest.raises(sw.InputError, match="shared"):
        sw.fit_each(tmp_path / "plate.parquet", x="t", y=list(wells), shared="slope")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"y": X}, "one curve"),
        ({"x": None, "sigma": "A3/2"}, "Name x and y"),
        ({"y": ["A1", "t"]}, "one role"),
        ({"y": np.ones((5, 2))}, "one column a curve"),
        ({"y": "A1", "by": "t"}, "names the groups"),
        ({"y": "A1..A3", "shared": True}, "list of names"),
    ],
)
def test_roles_that_make_no_curves_are_refused(wells, options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.fit_each({"t": X, **wells}, **{"x": "t"} | options)
