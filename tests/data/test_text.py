"""Text means the same in a file and in memory."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import slopewise as sw

Y = [1, 3, 5, 7, 9]
TEXTS = {
    "missing": (["1", "-", "3", "#DIV/0!", "5"], 2),
    "decimal commas": (["0,5", "1", "1,5", "2", "2,5"], 4),
    "thousands": (["1,000.0", "2,000.0", "3,000.0", "4,000.0", "5,000.0"], 0.002),
    "units": (["1 g", "2 g", "3 g", "4 g", "5 g"], 2),
    "typography": (["−2", "−1", "0", " 1 ", "2×10^0"], 2),
    "dates": ([f"{day}.03.2024" for day in range(21, 26)], 2),
    "dates with the month first": ([f"3/{day}/2024" for day in range(10, 15)], 2),
    "durations": ([f"0:00:0{second}" for second in range(5)], 2),
}


def held(columns, how, folder):
    if how == "csv":
        pl.DataFrame(columns).write_csv(folder / "data.csv", separator=";")
    elif how == "parquet":
        pl.DataFrame(columns).write_parquet(folder / "data.parquet")
    return folder / f"data.{how}" if isinstance(how, str) else how(columns)


@pytest.fixture(params=["csv", "parquet", dict, pd.DataFrame, pl.DataFrame])
def table(request, tmp_path):
    return lambda **columns: held(columns, request.param, tmp_path)


@pytest.mark.parametrize("case", TEXTS)
@pytest.mark.parametrize("repeats", [1, 300])
def test_text_is_read_alike_everywhere(table, case, repeats):
    texts, slope = TEXTS[case]
    data = table(t=texts * repeats, y=Y * repeats)
    fit = sw.fit(data)
    assert fit.params["slope"] == approx(slope)
    assert fit.predict(texts[2]) == approx(5)
    assert fit.predict(data)[4] == approx(9)


def test_missing_and_exclude_hold_everywhere(table):
    data = table(x=[1, 2, 3, 4, 5, -999], y=["1", "<0.1", "5", "-999.0", "9", "0"])
    with pytest.raises(sw.InputError, match=r"'<0\.1', which is a reading past a limit"):
        sw.fit(data)
    fit = sw.fit(data, missing=["<0.1", -999])
    assert (fit.n, fit.params["slope"]) == (3, approx(2))
    row = 3 if str(data).endswith(".csv") else 1
    assert sw.fit(data, missing=-999, exclude=[row]).params == approx(fit.params)


def test_what_is_open_is_refused_until_it_is_settled(table):
    data = table(t=["01/02/2024", "01/03/2024", "01/04/2024"], y=["1,000", "2,000", "3,000"])
    with pytest.raises(sw.InputError, match="dates dmy"):
        sw.fit(data, decimal=",")
    with pytest.raises(sw.InputError, match="decimal"):
        sw.fit(data, dates="mdy")
    assert sw.fit(data, dates="mdy", decimal=".").params["slope"] == approx(1000)


def test_times_that_pass_midnight_are_refused_everywhere(table):
    with pytest.raises(sw.InputError, match="midnight"):
        sw.fit(table(t=["23:40:00", "23:50:00", "00:00:00", "00:10:00", "00:20:00"], y=Y))


def test_missing_holds_for_arrays_through_every_verb():
    x, y = np.arange(12.0), np.arange(12.0) * 2 + [0.1, -0.1, -0.1, 0.1, 0, 0, 0, 0, 0.1, -0.1, -0.1, 0.1]
    y[5] = -999
    said = {"missing": [-999]}
    assert sw.fit(x=x, y=y, **said).params["slope"] == approx(2)
    assert sw.fit(model="linear", x=y[:, None], y=x, **said).n == 11
    assert sw.compare(x=x, y=y, **said).best.n == 11
    assert sw.descend(x=x, y=y, **said).params["slope"] == approx(2, rel=1e-3)
    assert sw.classify(x=y, y=x % 2, **said).n == 11
    assert sw.fit_each(x=x, y=np.c_[y, x], **said).table["n"].to_list() == [11, 12]
    assert sw.fit_each(x=x, y=y, by=[1] * 6 + [2] * 5 + [-999], **said).table["n"].to_list() == [5, 5]
    assert y[5] == -999


def test_values_among_text_keep_their_meaning():
    assert sw.fit(x=[100, 1.125, "-", 2.125], y=[200, 2.25, 0, 4.25]).params["slope"] == approx(2)
    days = [dt.date(2024, 3, 1), "-", dt.datetime(2024, 3, 3), "2024-03-04", dt.date(2024, 3, 5)]
    assert sw.fit(x=days, y=Y).params["slope"] == approx(2)
    with pytest.raises(sw.InputError, match="decimal mark"):
        sw.fit(x=[1.125, 2.125, "3,5"], y=[1, 2, 3])


@pytest.mark.parametrize(
    ("form", "options"),
    [("%d.%m.%Y", {}), ("%m.%d.%Y", {}), ("%d/%m/%Y", {}), ("%m/%d/%Y", {}), ("%y-%m-%d", {"dates": "ymd"})],
)
def test_new_dates_are_read_as_the_fitted_ones_were(table, form, options, tmp_path):
    fit = sw.fit(table(t=[f"{dt.date(2024, 3, day):{form}}" for day in range(21, 26)], y=Y), **options)
    fit.save(tmp_path / "fit.json")
    new = f"{dt.date(2024, 4, 2):{form}}"
    (tmp_path / "new.csv").write_text(f"t,n\n{new},1\n{new},2\n")
    for each in (fit, sw.load(tmp_path / "fit.json")):
        assert each.predict(new) == each.predict({"t": new}) == each.predict("2024-04-02") == approx(25)
        assert each.predict(tmp_path / "new.csv") == approx([25, 25])


@pytest.mark.parametrize("fitted", [TEXTS["units"][0], [1, 2, 3, 4, 5]])
def test_a_new_value_in_another_unit_is_refused(fitted):
    with pytest.raises(sw.InputError, match="are in kg"):
        sw.fit({"mass": fitted, "y": Y}).predict("2 kg")


def test_new_times_are_read_as_the_fitted_ones_were(table):
    fit = sw.fit(table(**{"t (mm:ss)": [f"{minutes}:00" for minutes in range(5)], "y": Y}))
    assert fit.predict("2:30") == fit.predict({"t": "2:30"}) == approx(6)
