"""How the cells of a column are read."""

import datetime as dt

import pytest

from slopewise.errors import InputError
from slopewise.files import open_bytes


def table_of(cells, name="v", /, **options):
    text = f"i;{name}\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))
    return open_bytes(text.encode(), "data.csv", **options)


def column(cells, name="v", **options):
    return next(table_of(cells, name, **options).chunks([name])).frame[name].to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,250", "0,5"], [1.25, 0.5]),
        (["1,250", "0.5"], [1250, 0.5]),
        (["1.250", "2.500"], [1.25, 2.5]),
        (["1.234,5", "1\u00a0234,5", "1'234,5"], [1234.5] * 3),
        (["1,00,000.5", "−2", "１２", "1.5D+02", "2×10^-1"], [100000.5, -2, 12, 150, 0.2]),
        (['="001"', "'2.5'", "Err:502", "1.#QNAN"], [1, 2.5, None, None]),
        (["5 g", "6g", "7"], [5, 6, 7]),
        (["12%", "13 %"], [12, 13]),
        (["$1,200.50", "-$3.00"], [1200.5, -3]),
        (["1", "NaN", "#N/A", "-", "", "2"], [1, None, None, None, None, 2]),
    ],
)
def test_numbers_are_read_as_they_were_meant(cells, values):
    assert column(cells) == values


@pytest.mark.parametrize("cell", ["<0.01", "n.d.", "300 mg", "10²", "1.2 ± 0.1", "(3)", "2024-03-01"])
def test_a_doubtful_number_is_an_error_until_it_is_called_missing(cell):
    with pytest.raises(InputError, match=r"cell B3.*--missing"):
        column(["1.5", cell, "2.5"])
    assert column(["1.5", cell, "2.5"], missing=[cell]) == [1.5, None, 2.5]


def test_a_missing_number_counts_however_it_is_written():
    assert column(["1", "-999", "-999.00"], missing=["-999"]) == [1, None, None]


def test_the_decimal_option_settles_a_comma_and_is_not_overruled():
    assert column(["1,250"], decimal=",") == [1.25]
    assert column(["1,250"], decimal=".") == [1250]
    with pytest.raises(InputError, match="decimal mark"):
        column(["1,5", "2.5"], decimal=",")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-21 14:30",
        "21.03.2024 14:30:00",
        "3/21/24 2:30 PM",
        "21-Mar-2024 14:30",
        "March 21, 2024 14:30",
        "2024-03-21T15:30:00+01:00",
        "2024-03-21 10:30:00 EDT",
        "Thu Mar 21 14:30:00 2024",
        "Thursday, March 21st, 2024 2:30 pm",
        "21. März 2024 14:30",
        "2024. 03. 21. 14:30",
        "2024年3月21日 14:30",
    ],
)
def test_dates_are_read_in_their_usual_forms(cell):
    assert column([cell]) == [dt.datetime(2024, 3, 21, 14, 30)]


def test_the_dates_option_settles_day_and_month():
    assert column(["01/02/2024"], dates="dmy") == [dt.datetime(2024, 2, 1)]
    assert column(["01/02/2024"], dates="mdy") == [dt.datetime(2024, 1, 2)]


def test_a_point_that_may_group_thousands_is_asked_about():
    with pytest.raises(InputError, match=r"cell B3.*1200 or 1\.2.*--decimal"):
        column(["900", "1.200"])
    assert column(["900", "1.200"], decimal=",") == [900, 1200]
    assert column(["2", "1.125"]) == [2, 1.125]


def test_a_short_year_that_may_come_first_is_asked_about():
    with pytest.raises(InputError, match="--dates ymd"):
        column(["24-03-01", "24-03-15"])
    assert column(["24-03-01", "24-03-15"], dates="ymd") == [dt.datetime(2024, 3, day) for day in (1, 15)]
    assert column(["01-03-24", "15-03-24"]) == [dt.datetime(2024, 3, day) for day in (1, 15)]


@pytest.mark.parametrize("cell", ["0:01:30.5", "01:30.5", "00:01:30:500", "1m30.5s", "0 h 1 min 30.5 s"])
def test_durations_are_read_in_their_usual_forms(cell):
    assert column([cell]) == [dt.timedelta(seconds=90.5)]


def test_two_part_times_follow_the_header_and_the_summary_says_how():
    assert column(["1:30"]) == [dt.timedelta(minutes=90)]
    assert column(["1:30"], "t (mm:ss)") == [dt.timedelta(seconds=90)]
    assert "hours:minutes" in table_of(["1:30"]).description


def test_times_that_pass_midnight_are_refused_but_runs_that_start_again_are_not():
    with pytest.raises(InputError, match=r"row 4.*midnight"):
        column(["23:58:00", "23:59:00", "00:00:00", "00:01:00"])
    assert len(column(["0:00:00", "20:00:00", "0:00:00", "20:00:00"])) == 4


def test_labels_that_start_with_a_digit_stay_text():
    assert column(["1A", "2A", "1B", "2B"]) == ["1A", "2A", "1B", "2B"]


@pytest.mark.parametrize(
    "option", [{"decimal": ";"}, {"dates": "ydm"}, {"encoding": "nope"}, {"cells": "B5"}, {"sheet": 1}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        table_of(["1"], **option)


def test_a_bare_number_among_percentages_is_an_error_unless_it_is_zero():
    with pytest.raises(InputError, match=r"cell B3.*no %"):
        column(["10%", "0.2", "30%", "40%"])
    assert column(["0", "10%", "-999", "30%", "40%"], missing=["-999"]) == [0, 10, None, 30, 40]
    assert column(["10", "0.2"], "v (%)") == [10, 0.2]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("bare", [1, 600])
def test_a_bare_number_is_found_deep_among_percentages(bare):
    with pytest.raises(InputError, match=r"cell B902.*no %"):
        table_of(["0", *["10%"] * 899, *["0.2"] * bare, *["30%"] * 300]).read()
