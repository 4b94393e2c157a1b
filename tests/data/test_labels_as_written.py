"""Labels that look like numbers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import slopewise as sw

LONG = [123456789012345678, 123456789012345679]
WRITTEN = [["1.1", "1.10"], list(map(str, LONG)), ["01", "1"], ["007", "008"], ["1000", "1e3"]]


def two_lines(labels):
    """Slopes 1 and 2."""
    return {"lot": [labels[0]] * 4 + [labels[1]] * 4, "x": [1, 2, 3, 4] * 2, "y": [1, 2, 3, 4, 2, 4, 6, 8]}


def saved(columns, path):
    frame = pl.DataFrame(columns)
    {".csv": frame.write_csv, ".xlsx": frame.write_excel, ".parquet": frame.write_parquet}[path.suffix](path)
    return path


@pytest.mark.parametrize("labels", WRITTEN)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", None])
def test_groups_keep_their_labels(labels, suffix, tmp_path):
    data = saved(two_lines(labels), tmp_path / f"lots{suffix}") if suffix else two_lines(labels)
    fits = sw.fit_each(data, by="lot")
    assert fits.keys() == labels
    assert fits.table["slope"].to_list() == approx([1, 2])


@pytest.mark.parametrize(("labels", "keys"), [(["2", "10"], [2, 10]), (["0.50", "1.00"], [0.5, 1])])
def test_labels_that_numbers_keep_apart_are_numbers(labels, keys, tmp_path):
    assert sw.fit_each(saved(two_lines(labels), tmp_path / "lots.csv"), by="lot").keys() == keys


def test_labels_in_several_files_with_several_y(tmp_path):
    for i, label in enumerate(["1.1", "1.10"]):
        (tmp_path / f"{i}.csv").write_text(f"lot,x,a,b\n{label},1,1,2\n{label},2,2,4\nNA,3,0,0\n{label},4,4,8\n")
    fits = sw.fit_each(tmp_path / "*.csv", by="lot", x="x", y=["a", "b"])
    assert fits.keys() == [("1.1", "a"), ("1.1", "b"), ("1.10", "a"), ("1.10", "b")]
    assert fits.table["slope"].to_list() == approx([1, 2, 1, 2])


@pytest.mark.parametrize(
    "holding",
    [
        lambda lots: [*lots[:-1], None],
        lambda lots: np.ma.array(lots, mask=[0] * 7 + [1]),
        lambda lots: pd.Series(list(map(Decimal, lots))),
        lambda lots: pl.Series(list(map(Decimal, lots))),
    ],
)
def test_long_whole_numbers_stay_apart_in_memory(holding):
    data = two_lines(LONG)
    assert sw.fit_each(data | {"lot": holding(data["lot"])}, by="lot").keys() == LONG


def test_long_whole_numbers_stay_apart_in_parquet(tmp_path):
    assert sw.fit_each(saved(two_lines(LONG), tmp_path / "lots.parquet"), by="lot").keys() == LONG


def test_read_keeps_the_labels_that_it_is_told_of(tmp_path):
    path = saved(two_lines(["1.1", "1.10"]), tmp_path / "lots.csv")
    assert sw.fit_each(sw.read(path, labels="lot"), by="lot").keys() == ["1.1", "1.10"]


@pytest.mark.parametrize("labels", WRITTEN)
@pytest.mark.parametrize("roles", [{}, {"y": "lot"}, {"y": "lot", "x": np.arange(8)}])
def test_classes_keep_their_labels(labels, roles, tmp_path):
    path = saved({"dose": range(8), "lot": [labels[i] for i in (0, 0, 1, 0, 1, 0, 1, 1)]}, tmp_path / "lots.csv")
    model = sw.classify(path, **roles)
    assert model.classes == labels
    assert model.predict([0, 7]).tolist() == labels


def test_new_rows_name_their_categories_and_keep_their_labels_as_written(tmp_path, command):
    fit = sw.fit({"lot": ["1.1", "1.10", "ctrl"] * 4, "y": [1, 2, 3] * 4}, "linear")
    fit.save(tmp_path / "fit.json")
    new = saved({"id": list(map(str, LONG)), "lot": ["1.10", "1.1"]}, tmp_path / "new.csv")
    assert fit.predict(new) == approx([2, 1])
    assert fit.predict("1.10") == approx(2)
    _, output, _ = command("predict", tmp_path / "fit.json", new, "--keep", "id")
    assert output.splitlines()[2].startswith(f"{LONG[1]},1.1,")


def test_text_in_memory_is_a_label_even_if_it_could_mean_missing():
    assert sw.fit_each(two_lines(["1", "none"]), by="lot").keys() == ["1", "none"]
