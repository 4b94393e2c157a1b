"""Masks, indexes, counters, and arrays that change."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

import slopewise as sw


class Measured(np.ma.MaskedArray):
    pass


X, MASK = np.arange(8.0), np.arange(8) == 3
SPOILT = np.where(MASK, 99, X)


@pytest.mark.parametrize("kind", [np.ma.MaskedArray, Measured])
@pytest.mark.parametrize(
    ("dtype", "slope"),
    [(float, 2), (int, 2), (object, 2), (str, 2), ("M8[D]", 2), ("m8[s]", 2), ("m8[ns]", 2e9)],
)
def test_masked_values_are_missing(kind, dtype, slope):
    x = kind(SPOILT.astype(int).astype(dtype), mask=MASK)
    for fit in (sw.fit(x=x, y=2 * X), sw.fit(x=x[:, None], y=2 * X)):
        assert (fit.n, fit.params["slope"]) == (7, approx(slope))
        assert fit.predict(x) == approx(np.where(MASK, np.nan, 2 * X), nan_ok=True)


def test_masks_hold_in_two_dimensions():
    both = Measured(np.c_[SPOILT, X**2], mask=np.c_[MASK, 0 * X])
    fit = sw.fit(model="linear", x=both, y=X + X**2)
    assert fit.params == approx({"intercept": 0, "x1": 1, "x2": 1}, abs=1e-9)
    assert sw.fit(model="linear", x=list(both), y=X + X**2).n == 7
    assert np.isnan(fit.predict(both)).tolist() == MASK.tolist()
    assert sw.fit_each(x=X, y=both).table["n"].to_list() == [7, 8]
    assert sw.fit_each(x=X, y=both.data, sigma=both + 1).table["n"].to_list() == [7, 8]


@pytest.mark.parametrize("index", [[5, 3, 9, 1, 0, 7, 8, 2], pd.MultiIndex.from_product([[1, 2], range(4)])])
def test_an_index_that_pandas_stored_is_no_data(line, index, tmp_path):
    frame = pd.DataFrame({"t": line["x"], "v": line["y"]}, index=index)
    frame.to_parquet(path := tmp_path / "data.parquet")
    assert sw.read(path).columns == ["t", "v"]
    for data in (path, pa.Table.from_pandas(frame)):
        assert sw.fit(data).params["slope"] == approx(2.99761905)
        assert list(sw.fit(data, "linear", y="v").params) == ["intercept", "t"]
        assert sw.fit(data, x="__index_level_0__", y="v").n == 8


@pytest.mark.parametrize(
    ("name", "kept"),
    [(name, True) for name in ("dose", "day", "x1", "n", "acid")]
    + [(name, False) for name in ("id", "Row", "No.", "SampleID", "Unnamed: 0", "", "trial_number")],
)
def test_only_its_name_marks_a_counter(rng, name, kept, tmp_path):
    count, other = np.arange(1, 21), rng.random(20)
    frame = pd.DataFrame({name: count, "other": other, "y": 3 * count + other})
    frame.to_csv(tmp_path / "data.csv", index=False)
    for data in (frame, tmp_path / "data.csv"):
        fit = sw.fit(data, "linear")
        assert fit.params.get(name) == (approx(3) if kept else None)
        assert len(fit.params) == 2 + kept


@pytest.mark.parametrize("overwrite", ["nothing", "the outlier", "all", "with blanks"])
@pytest.mark.parametrize("options", [{}, {"weights": "1/y"}, {"sigma": 1, "sigma_x": 0.01}], ids=str)
def test_rows_that_change_after_a_large_fit_are_not_passed_as_checked(rng, overwrite, options):
    x = rng.random(140_000)
    y = 100 + x + rng.normal(size=len(x))
    y[12_345] = 150
    fit = sw.fit(x=x, y=y, **options)
    if overwrite != "nothing":
        y[12_345 if overwrite == "the outlier" else slice(None)] = np.nan if overwrite == "with blanks" else 100
    notes = {note.code: note.message for note in fit.notes}
    assert ("rows_changed" in notes) == (overwrite != "nothing")
    assert ("12345" in notes.get("outlier", "")) == (overwrite == "nothing")
    assert ("rows have changed" in str(fit)) == (overwrite != "nothing")


@pytest.mark.parametrize("sigma", ["1e308", "1e160", "1e-200"])
def test_a_sigma_beyond_the_range_of_floats_is_named(command, sigma):
    code, _, error = command("fit", sw.example(), "--sigma", sigma)
    assert code == 2
    assert "sigma in row 2 is too" in error


def test_classify_leaves_out_rows(rng):
    x, y = rng.normal(size=40), rng.choice(["a", "b"], 40)
    spoilt = {"x": ["oops", *x[1:]], "y": ["a", "c", *y[2:]]}
    assert sw.classify(spoilt, exclude=[0, 1]).params["b"] == approx(sw.classify(x=x[2:], y=y[2:]).params["b"])
    assert sw.classify(x=x, y=y, x_range=(0, None)).n == np.count_nonzero(x >= 0)


@pytest.mark.parametrize("method", ["newton", "sgd"])
@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_a_text_predictor_with_one_label_changes_nothing(rng, classes, method):
    data = {"x": rng.normal(size=60), "site": ["north"] * 60, "y": rng.choice(list(classes), 60)}
    ours, without = (sw.classify(data, x=x, method=method) for x in (["x", "site"], "x"))
    assert ours.params["b"] == approx(without.params["b"])
    odds = np.count_nonzero(data["y"] == "b") / np.count_nonzero(data["y"] == "a")
    assert sw.classify(data, x="site").params["b"] == approx({"intercept": np.log(odds)})


def test_classify_refuses_the_options_of_fit_by_name():
    with pytest.raises(sw.InputError, match="does not take 'weights'"):
        sw.classify(x=X, y=X % 2, weights=X)
