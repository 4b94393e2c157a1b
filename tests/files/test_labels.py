"""Labels, summaries and settings, which all look much like measurements."""

import pytest

from slopewise.errors import InputError
from slopewise.files import open_bytes

BODY = "name,x,y\na,1,2\nb,2,4\nc,3,7\nd,4,9\n"
PLAIN = "1,2.5\n2,4.4\n3,6.7\n4,8.1\n"


def table(text, **options):
    return open_bytes(text.encode(), "data.csv", **options)


def read(text, **options):
    return table(text, **options).read()


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("g", ["1", "1", "2", "2", "ctrl", "ctrl"]),
        ("g", ["5 mg", "5 mg", "10 mg", "10 mg", "control", "control"]),
        ("Sample ID", ["blank", "1", "2", "3", "4", "5"]),
        ("g", ["101", "102b", "A7", "104", "x9", "106"]),
        ("g", ["<=50K", ">50K", "<=50K", ">50K"]),
        ("g", ["1st", "3rd", "3rd", "3rd", "2nd"]),
        ("g", ["A:", "B:", "C:", "D:"]),
        ("g", ["#1", "#2", "#3"]),
        ("g", ["#ff0000", "#f0f000", "#aa00ff"]),
        ("g", ["AL", "MN", "SE", "SD"]),
        ("g", ["mid", "low", "max", "min"]),
    ],
)
def test_labels_stay_text_and_keep_their_rows(name, labels):
    text = f"{name},x,y\n" + "".join(f"{label},{i}.5,{i * i}\n" for i, label in enumerate(labels))
    assert read(text)[name].to_list() == labels


@pytest.mark.parametrize("cells", [["OVRFLW"] * 3 + ["0.2", "0.3"], ["1", "1", "2", "2", "ERR", "ERR"]])
def test_faults_that_recur_are_no_labels(cells):
    with pytest.raises(InputError, match="--missing"):
        read("x,y\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells)))


def test_a_table_may_hold_only_text():
    assert read("a,b\nred,yes\nblue,no\nred,no\n")["b"].to_list() == ["yes", "no", "no"]


@pytest.mark.parametrize(
    "footer",
    [
        ",10,22\n",
        ",,22\n",
        "\n,2.5,5.5\n,1.29,3.11\n",
        "Mean mass,2.5,5.5\n",
        "min,1,2\nmax,4,9\n",
        "Average,2.5,5.5\nUncertainty,0.6,1.5\n",
        "#e,5,99\n",
    ],
)
def test_a_summary_under_labelled_rows_is_left_out_and_reported(footer):
    found = table(BODY + footer)
    assert found.read()["x"].to_list() == [1, 2, 3, 4]
    assert "Left out: line" in found.description


def test_arithmetic_finds_a_mean_in_any_language_and_above_the_rows():
    assert read("i,x,y\n1,1,2\n2,2,4\n3,3,7\nMeðaltal,2,4.33\n").height == 3
    assert read(BODY.replace("\n", "\nMean,2.5,5.5\n", 1)).height == 4


def test_an_unmarked_row_that_equals_the_total_is_kept_and_pointed_out():
    found = table("x,y\n1,2\n2,4\n3,6\n6,12\n")
    assert found.read().height == 4
    assert "--exclude 5" in found.description


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("country,2019,2020\nA,1,2\nB,2,3\nC,4,5\n", ["country", "2019", "2020"]),
        (",25,37\n0,1.1,2.2\n1,2.1,3.3\n2,3.5,4.1\n", ["column 1", "25", "37"]),
        (",1,2,3,4\nA,0.1,0.2,0.3,0.4\nB,1,2,3,4\nC,0.1,0.2,0.3,0.5\n", ["column 1", "1", "2", "3", "4"]),
        ("a,1,2\nb,2,3\nc,3,5\n", ["column 1", "column 2", "column 3"]),
        ('"a" "b"\n"1" 1.5 2\n"2" 2.5 3.3\n"3" 3 4\n', ["column 1", "a", "b"]),
        ("mpg\twt\nMazda RX4\t21\t2.62\nDatsun\t22.8\t2.32\nValiant\t18.1\t3.46\n", ["column 1", "mpg", "wt"]),
        (
            "city       pop   area\nNew York   8.4   783\nBoston     0.7   232\nSan Jose   1.0   469\n",
            ["city", "pop", "area"],
        ),
        ("Data:  y  x\n1 2\n2 3\n3 5\n", ["y", "x"]),
        ("# t, U\n1 2\n2 3\n3 5\n", ["t", "U"]),
        ("NPOINTS\t3\nXYDATA\n500\t0.1\n499\t0.2\n498\t0.4\n", ["column 1", "column 2"]),
    ],
)
def test_a_header_that_is_easily_mistaken(text, names):
    frame = read(text)
    assert (frame.columns, frame.height) == (names, 3)


def test_aligned_labels_may_hold_a_space():
    cities = ["New York", "Boston", "San Jose", "Austin"]
    text = "city       pop   area\n" + "".join(f"{city:<11}{i}.5   {i}00\n" for i, city in enumerate(cities, 1))
    assert read(text)["city"].to_list() == cities


@pytest.mark.parametrize(
    ("above", "names"),
    [
        ("b1 =   500   250   2.3   2.7\nb2 =   0.1   0.5   5.5   7.2\n\nDegrees of freedom:   12\n\n", ["y", "x"]),
        ("".join(f"Gain{i}   {i}\n" for i in range(7)) + "\n", ["y", "x", "z"]),
    ],
)
def test_aligned_settings_do_not_set_the_width_of_the_table(above, names):
    rows = ["   ".join([f"{i}.5"] * len(names)) for i in range(5)]
    frame = read(above + "\n".join(["   ".join(names), *rows]) + "\n")
    assert (frame.columns, frame.height) == (names, 5)


SETTINGS = "".join(f"setting {i}:,{i}\n" for i in range(9))


@pytest.mark.parametrize("form", ["{settings}x,y\n{rows}", "{settings}\n{rows}", "x,y\n{rows}\n{settings}"])
def test_settings_may_outnumber_the_measurements(form):
    assert read(form.format(settings=SETTINGS, rows=PLAIN)).rows() == [(1, 2.5), (2, 4.4), (3, 6.7), (4, 8.1)]


@pytest.mark.parametrize(
    "text",
    [
        "Device,M200\nWavelength,,,600,nm\n\nx,1,2,3,4\nmean,2,4,6,9\n\nGain,7\n",
        "x:,1,2,3,4\nmean:,2,4,6,9\n",
        "x,1,2,3,4\ny,2,4,6,9\nTotal,3,6,9,13\n",
    ],
)
def test_series_along_rows_are_told_from_what_surrounds_them(text):
    frame = read(text)
    assert (frame.columns[0], frame.rows()) == ("x", [(1, 2), (2, 4), (3, 6), (4, 9)])


def test_a_series_of_dates_may_run_along_a_row():
    assert read("day,2024-01-01,2024-01-05,2024-01-09\ny,2,3,7\n")["y"].to_list() == [2, 3, 7]


@pytest.mark.parametrize("lengths", [(5, 3, 4), (3, 5, 4), (3, 4, 5)])
def test_runs_side_by_side_keep_every_row_whichever_is_longest(lengths):
    rows = (",,".join(f"{i},{i * n}" if i < n else "," for n in lengths) for i in range(5))
    frame = read("\n".join(["t1,a,,t2,b,,t3,c", *rows]))
    assert [frame[name].drop_nulls().to_list() for name in "abc"] == [[i * n for i in range(n)] for n in lengths]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"about 0,2\n{PLAIN}", "line 1.*'about 0'"),
        (f"x,y\n{PLAIN}5 9\n", "line 6.*'5 9'"),
        ("x,y\n1,2,5\n2,4,5\n3,6,7\n", "line 2.*decimal comma"),
        ("x,y,z\n1,2.5,3\n2,3.5,4\n3,4.5,5\n4,5", "line 5.*truncated"),
    ],
)
def test_a_row_that_would_be_misread_is_an_error(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_ditto_marks_in_the_first_column_swallow_no_row():
    assert read('g,x,y\nA,1,2\n",2,3\n",3,4\nB,4,5\n')["x"].to_list() == [1, 2, 3, 4]
