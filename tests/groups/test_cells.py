"""A cell of text spoils its own curve, and the others get the lines that NumPy gives them."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import slopewise as sw
from slopewise.data import tables

X = np.linspace(1, 9, 12)
WELLS = ["A1", "A2", "B1"]
FIRST_ROW = {"csv": 2, "xlsx": 2}


@pytest.fixture
def plate(rng):
    return {"t": X.tolist()} | {well: (k * X + rng.normal(size=12)).tolist() for k, well in enumerate(WELLS, 2)}


def long_form(plate):
    return {"well": np.repeat(WELLS, 12).tolist(), "t": plate["t"] * 3, "od": [v for w in WELLS for v in plate[w]]}


@pytest.fixture(params=["dict", "pandas", "polars", "csv", "xlsx", "parquet", "stream", "dask"])
def given(request, tmp_path, monkeypatch):
    """Turns columns into data of one form, with the number of its first row."""

    def convert(columns):
        form, frame = request.param, pd.DataFrame(columns)
        typed = pl.DataFrame(columns, strict=False)
        if form in ("dict", "pandas", "polars"):
            return {"dict": columns, "pandas": frame, "polars": typed}[form], 0
        if form == "dask":
            return dd.from_pandas(frame, npartitions=1), 0
        if form == "stream":
            monkeypatch.setattr(tables, "LOAD_BYTES", 10)
            form = "csv"
        path = tmp_path / f"plate.{form}"
        if form == "parquet":
            typed.write_parquet(path)
        else:
            (frame.to_csv if form == "csv" else frame.to_excel)(path, index=False)
        return path, FIRST_ROW.get(form, 0)

    with dask.config.set(scheduler="synchronous"):
        yield convert


def check(fits, plate, spoilt, *words):
    rows = dict(zip(fits, fits.table.iter_rows(named=True), strict=True))
    failed = rows.pop(spoilt)
    assert failed["slope"] is None
    assert all(word in failed["status"] for word in words), failed["status"]
    assert len(rows) == 2
    for well, row in rows.items():
        assert (row["slope"], row["status"]) == (approx(np.polyfit(X, plate[well], 1)[0]), "ok")


@pytest.mark.parametrize(("cell", "y"), [("OVRFLW", None), ("n.d.", "A1..B1"), (">3.5", WELLS)])
def test_a_cell_spoils_one_column(plate, given, cell, y):
    plate["A2"][4] = cell
    data, first = given(plate)
    check(sw.fit_each(data, x="t", y=y), plate, "A2", "'A2'", repr(cell), f"row {first + 4}", "missing")


@pytest.mark.parametrize("well", WELLS)
def test_a_well_full_of_text_is_a_failed_curve(plate, given, well):
    plate[well] = ["OVRFLW"] * 12
    check(sw.fit_each(given(plate)[0]), plate, well, "OVRFLW")


@pytest.mark.parametrize("column", ["t", "od"])
def test_a_cell_spoils_one_group(plate, given, column):
    long = long_form(plate)
    long[column][16] = "OVRFLW"
    data, first = given(long)
    check(sw.fit_each(data, x="t", y="od", by="well"), plate, "A2", repr(column), "OVRFLW", f"row {first + 16}")


def test_a_cell_in_the_common_x_is_an_error(plate, given):
    plate["t"][4] = "OVRFLW"
    with pytest.raises(sw.InputError, match="OVRFLW"):
        sw.fit_each(given(plate)[0], x="t", y=WELLS)


@pytest.mark.parametrize("remedy", [{"missing": "OVRFLW"}, {"exclude": [4]}])
def test_the_remedies_bring_the_curve_back(plate, remedy):
    slope = np.polyfit(np.delete(X, 4), np.delete(plate["A2"], 4), 1)[0]
    plate["A2"][4] = "OVRFLW"
    assert sw.fit_each(plate, **remedy)["A2"].params["slope"] == approx(slope)


def test_a_spoilt_curve_has_no_say_in_a_shared_parameter(plate):
    slope = np.mean([np.polyfit(X, plate[well], 1)[0] for well in ("A1", "B1")])
    plate["A2"][4] = "OVRFLW"
    fits = sw.fit_each(plate, shared="slope")
    assert fits["A1"].params["slope"] == approx(slope)
    with pytest.raises(sw.InputError, match="OVRFLW"):
        fits["A2"]
    plate["A1"][0] = plate["B1"][0] = "OVRFLW"
    with pytest.raises(sw.InputError, match="OVRFLW"):
        sw.fit_each(plate, shared="slope")


def test_arrays_and_crossed_groups(plate):
    plate["A2"][4] = "OVRFLW"
    long = long_form(plate)
    check(sw.fit_each(x=long["t"], y=long["od"], by=np.array(long["well"])), plate, "A2", "OVRFLW", "row 16")
    matrix = list(zip(*(plate[well] for well in WELLS), strict=True))
    check(sw.fit_each(x=X, y=matrix), {0: plate["A1"], 2: plate["B1"]}, 1, "OVRFLW", "row 4")
    crossed = sw.fit_each(plate | {"day": [1, 2] * 6}, x="t", y=WELLS, by="day").table
    assert crossed.filter(pl.col("status").str.contains("OVRFLW")).select("day", "curve").rows() == [(1, "A2")]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_cell_beyond_those_sampled(rng, tmp_path, as_file):
    frame = pd.DataFrame({"g": np.arange(20_000) % 4, "x": rng.random(20_000), "y": rng.random(20_000).astype(object)})
    frame.loc[12_345, "y"] = "OVRFLW"
    frame.to_csv(tmp_path / "long.csv", index=False)
    status = sw.fit_each(tmp_path / "long.csv" if as_file else frame, by="g").table["status"].to_list()
    assert f"'OVRFLW' in row {12_345 + 2 * as_file}" in status.pop(1)
    assert status == ["ok"] * 3


def test_a_column_of_labels_is_noted_and_is_no_curve(plate):
    fits = sw.fit_each(plate | {"operator": ["Ann"] * 12})
    assert list(fits) == WELLS
    assert any("'operator'" in note.message for note in fits.notes)


def test_a_bad_x_does_not_pass_for_one_out_of_range(plate):
    plate["t"][4] = "OVRFLW"
    with pytest.raises(sw.InputError, match="OVRFLW"):
        sw.fit_each(long_form(plate), x="t", y="od", by="well", x_range=(0, 8))


def test_a_bad_cell_in_a_curve_that_was_not_asked_for_stops_nothing(tmp_path):
    (path := tmp_path / "plate.csv").write_text("t,A1,A2,A3\n0,1,1,1\n1,2.1,2,2\n2,2.9,3.1,OVRFLW\n3,4,4,4\n")
    assert str(sw.fit_each(path, y="A1..A2")) == str(sw.fit_each(path, x="t", y="A1..A2"))
