"""Where the table starts and ends, and what its columns are called."""

import pytest

from slopewise.errors import InputError
from slopewise.files import open_bytes

BODY = "1,2.5\n2,4.5\n3,6.5\n4,8.5\n"
ROWS = [(1, 2.5), (2, 4.5), (3, 6.5), (4, 8.5)]


def read(text, **options):
    return open_bytes(text.encode(), "data.csv", **options).read()


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", ["column 1", "column 2"]),
        ("A title\n", ["column 1", "column 2"]),
        ("1/T,ln k\n", ["1/T", "ln k"]),
        ("340 nm,405 nm\n", ["340 nm", "405 nm"]),
        ("Na,K\n", ["Na", "K"]),
        ("Time,Abs\n(s),\n", ["Time (s)", "Abs"]),
        ("Time,Length\nseconds,metres\n", ["Time (seconds)", "Length (metres)"]),
        ("# x,y\n# started at noon\n", ["x", "y"]),
        ("100,2\nx,y\n", ["x", "y"]),
        ("Scope,DS1\nRange,0,100\nGain,1,2\nOffset,1,2\n\nx,y\n", ["x", "y"]),
        ("sep=,\nx,y\n", ["x", "y"]),
    ],
)
def test_the_names_are_found_above_the_numbers(header, names):
    frame = read(header + BODY)
    assert (frame.columns, frame.rows()) == (names, ROWS)


@pytest.mark.parametrize(
    "footer",
    ["Total,22\n", "\nmean,2,3\nsd,1,1\nn,4,4\n", "Mittelwert,5.5\n", "End of file\n", "#5,10.5\n", "\nslope,2\n"],
)
def test_a_footer_is_left_out_and_reported(footer):
    table = open_bytes(f"x,y\n{BODY}{footer}".encode(), "data.csv")
    assert table.read().rows() == ROWS
    assert "Left out: line" in table.description


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"x,y\nabc,1\n{BODY}", 2),
        (f"x,y\n0,abc\n{BODY}", 2),
        (f"0,abc\n{BODY}", 1),
        (f"x,y\n{BODY}five,10.5\n", 6),
        (f"x,y\n{BODY}5,1.2.3\n", 6),
        (f"x,y\n{BODY}ERR,ERR\n{BODY}", 6),
        (f"x,y\n{BODY}5,10,5\n{BODY}", 6),
        ("x y z\n1 2 3\n2 4\n3 4 5\n", 3),
    ],
)
def test_a_damaged_measurement_is_an_error_until_it_is_excluded(text, line):
    with pytest.raises(InputError, match=rf"line {line}:.*--exclude {line}"):
        read(text)
    assert read(text, exclude=[line]).height == sum(row[0] != "x" for row in text.splitlines())


def test_only_the_columns_asked_for_are_judged():
    table = open_bytes(b"x,y,z\n1,2,3\n2,3,<0.1\n3,4,5\n", "data.csv")
    assert next(table.chunks(["y", "x"])).frame.rows() == [(2, 1), (3, 2), (4, 3)]


@pytest.mark.parametrize("second", ["\nRun 2\n", "\nRun 2\nx,y\n", "\na,b\n"])
def test_stacked_tables_are_offered_by_their_cells(second):
    with pytest.raises(InputError, match=r"2 tables.*--cells A1:B5.*--cells A\d:B1\d"):
        read(f"x,y\n{BODY}{second}{BODY}")


def test_the_names_asked_for_pick_the_table():
    assert read(f"x,y\n9,9\n8,8\n7,7\n\na,b\n{BODY}", wanted=["a", "b", "slope"]).rows() == ROWS


def test_numbers_asked_for_as_names_make_a_header():
    assert read("Sample,340,405\nA,1,2\nB,2,3\nC,4,5\n", wanted=["340"]).columns == ["Sample", "340", "405"]


def test_chosen_cells_take_the_names_above_them_and_count_positions_from_their_left():
    table = open_bytes(b"a,x,y\n0,1,2\n0,2,3\n0,3,4\n", "data.csv", cells="b2:C3")
    assert [(column.name, column.position) for column in table.columns] == [("x", 1), ("y", 2)]
    assert table.read().rows() == [(1, 2), (2, 3)]


def test_twin_names_take_their_group_or_their_position():
    twins = "t,V,t,V\n1,2,1,3\n2,3,2,4\n3,4,3,5\n"
    assert read("A,,B,\n" + twins).columns == ["t A", "V A", "t B", "V B"]
    assert read(twins).columns == ["t #1", "V #2", "t #3", "V #4"]


@pytest.mark.parametrize("gap", ["", ","])
def test_the_mean_of_a_short_run_costs_the_long_run_nothing(gap):
    frame = read("t1,V1,|t2,V2\n1,2,|1,3\n2,3,|2,4\n3,4,|3,5\nMean,3,|4,6\n,,|5,7\n".replace("|", gap))
    assert frame["V1"].to_list() == [2, 3, 4, None, None]
    assert frame["V2"].to_list() == [3, 4, 5, 6, 7]


def test_a_summary_word_is_a_category_unless_the_arithmetic_agrees():
    assert read("g,x,y\ngood,1,2\ngood,2,3\naverage,7,5\ngood,4,4\nN,5,5\n").height == 5
    assert read("g,x,y\nA,1,2\nA,3,4\nMean,2,3\nB,5,6\nB,7,8\nMean,6,7\n")["g"].to_list() == list("AABB")


def test_series_along_rows_may_have_units_and_name_their_bad_cell():
    assert read("x,g,1,2,3,4\ny,J,2.5,4.5,6.5,8.5\n").to_dict(as_series=False) == {
        "x (g)": [1, 2, 3, 4],
        "y (J)": [2.5, 4.5, 6.5, 8.5],
    }
    with pytest.raises(InputError, match="cell C2"):
        read("x,1,2,3,4\ny,2,abc,5,6\n")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("   x     y     z\n 1.0   2.0   3.0\n 2.0         4.0\n", [(1, 2, 3), (2, None, 4)]),
        ("| x | y |\n|---|---|\n| 1 | 2 |\n| 2 | 3 |\n", [(1, 2), (2, 3)]),
        ("x\ty\n1\t\t2\n2\t\t3\n10\t4\n", [(1, 2), (2, 3), (10, 4)]),
        ("day,y\nday 1,5\nday 2,6\n", [("day 1", 5), ("day 2", 6)]),
        ("a;b;1,5\nc;d;2,5\ne;f;3,5\n", [("a", "b", 1.5), ("c", "d", 2.5), ("e", "f", 3.5)]),
        ("1,5 2,5\n3,5 4,5\n", [(1.5, 2.5), (3.5, 4.5)]),
    ],
)
def test_the_separator_is_the_one_that_splits_cleanly(text, rows):
    assert read(text).rows() == rows


@pytest.mark.parametrize("header", ["# t (s) U / V", "t (s)\tU / V"])
def test_a_unit_stays_with_its_name_among_spaces(header):
    assert read(f"{header}\n{BODY.replace(',', chr(9))}").columns == ["t (s)", "U / V"]


def test_a_ditto_mark_swallows_no_row_and_a_quoted_line_break_keeps_the_numbering():
    table = open_bytes(b'x,y,note\n1,2,"two\nlines"\n2,3,"\n3,4,"\n4,5,5" pipe\n', "data.csv")
    chunk = next(table.chunks(["x"]))
    assert (list(chunk.rows), chunk.frame["x"].to_list()) == ([2, 4, 5, 6], [1, 2, 3, 4])


SETTINGS = [
    "Range,0,100\nInterval,0.5\nPoints,6\n",
    "Gain,10\nInterval,0.5\nPoints,4\nOffset,3\nRate,2\n",
    "Start,10:32:00\nOperator,JS\nPoints,5\nRange,0,100\nInterval,0.5\n",
    "Gain,10\nRate,2\nOffset,3\nOperator,JS\nDate,21.03.2024\n",
]


def padded(text):
    lines = text.splitlines()
    width = max(line.count(",") for line in lines)
    return "".join(line + "," * (width - line.count(",")) + "\n" for line in lines)


@pytest.mark.parametrize("save", [str, padded])
@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("x,1,2,3,4,5\ny,2.5,4.5,6.5,8.5,9\n", [*ROWS, (5, 9)]),
        ("x,0,1,2,3,4\ny,NaN,2.5,4.5,6.5,8.5\n", [(0, None), *ROWS]),
        ("x,1,2,3,4\ny,2.5,4.5,6.5,8.5\n", ROWS),
        ("id,x,y\nA,1,2.5\nB,2,4.5\nC,3,6.5\n", ROWS[:3]),
        ("Gain,10,,x,y\nOffset,0.5,,1,2.5\nMode,AC,,2,4.5\nRate,100,,3,6.5\n", ROWS[:3]),
    ],
)
def test_settings_that_outnumber_the_rows_of_a_table_are_left_out(table, rows, settings, gap, save):
    assert read(save(settings + gap + table)).select("x", "y").rows() == rows


@pytest.mark.parametrize("settings", SETTINGS)
def test_settings_under_series_are_left_out(settings):
    assert read(f"x,1,2,3,4\ny,2.5,4.5,6.5,8.5\n\n{settings}").rows() == ROWS


@pytest.mark.parametrize(("above", "below"), [("Range,0,100\n", ""), ("Range,0,100\n", "\nslope,1,2\n")])
def test_a_table_of_names_and_values_is_not_taken_for_settings(above, below):
    frame = read(f"{above}id,y\nA,1\nB,2\nC,4\nD,8\n{below}", wanted=["id", "y"])
    assert frame.rows() == [("A", 1), ("B", 2), ("C", 4), ("D", 8)]


def test_a_block_of_results_does_not_answer_to_the_names_above_it():
    text = f"x,y,z\n{BODY.replace(chr(10), ',0.5' + chr(10))}\nResults\n,1,2\nA,1.5,2.5\nB,1.1,2.2\nC,1.3,2.1\n"
    assert read(text, wanted=["x", "y"]).select("x", "y").rows() == ROWS
    with pytest.raises(InputError, match="2 tables"):
        read(f"x,y\n{BODY}\nRun 2\n{BODY}", wanted=["x", "y"])


def test_a_first_line_that_counts_the_rows_is_left_out():
    table = open_bytes(f"4\n{BODY.replace(',', ' ')}".encode(), "data.txt")
    assert table.read().rows() == ROWS
    assert "Left out: line 1" in table.description
    with pytest.raises(InputError, match="line 1"):
        read(f"7\n{BODY.replace(',', ' ')}")


def test_a_dated_note_under_labelled_rows_is_a_footer():
    text = "id,x,y\nA,1,2.5\nB,2,4.5\nC,3,6.5\n"
    assert read(text + "Exported,2024-03-21\n").select("x", "y").rows() == ROWS[:3]
    with pytest.raises(InputError, match="cell B5"):
        read(text + "D,2024-03-21,8.5\n")
