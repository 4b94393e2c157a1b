"""Paths, pipes, workbooks, and what is refused."""

import datetime as dt
import gzip
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest

import slopewise as sw
from slopewise.errors import InputError
from slopewise.files import open_bytes, open_table, table
from slopewise.files.formats import extent, source

SAMPLES = Path(__file__).parent / "samples"
CSV = "x,y\n1,2\n2,4\n3,6\n"
SHEET = [["x", "y"], [1, 2], [2, 4], [3, 6]]


@pytest.mark.parametrize("kept", [1, 16])
def test_a_glob_reads_every_file_and_tells_them_apart(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(table, "KEPT_OPEN", kept)
    for folder, text in (("a", CSV), ("b", "y,x\n8,4\nMean,4\n"), ("c", "x,y\n5,\n")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "run.csv").write_text(text)
    files = open_table(tmp_path / "*" / "run.csv")
    assert files.read().rows() == [(1, 2), (2, 4), (3, 6), (4, 8), (5, None)]
    assert [chunk.file for chunk in files.chunks(["x"])] == list(files.places)
    assert len(set(files.places)) == 3
    assert "Mean" in files.description


def test_files_with_other_columns_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    (tmp_path / "b.csv").write_text(CSV.replace("y", "z"))
    with pytest.raises(InputError, match=r"b\.csv has the columns"):
        open_table(tmp_path / "*.csv")


def test_a_name_with_brackets_is_a_file_whose_changes_are_seen(tmp_path):
    (path := tmp_path / "run[1].csv").write_text(CSV)
    file = open_table(path)
    assert (file.paths, file.places, file.changed()) == ((path,), (), False)
    path.write_text(CSV + "4,8\n")
    assert file.changed()


@pytest.mark.parametrize("room", [10, 1000])
def test_standard_input_can_be_read_twice(monkeypatch, room):
    monkeypatch.setattr(source, "PIPE_IN_MEMORY", room)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    piped = open_table("-")
    assert piped.read().height == piped.read().height == 3


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_every_kind_of_workbook_gives_the_same_typed_cells(extension):
    assert open_table(SAMPLES / f"typed.{extension}").read().rows() == [
        (dt.datetime(2024, 3, 1 + i), dt.timedelta(hours=22 + i), None if i == 2 else 20.5 - i) for i in range(4)
    ]


def test_two_sheets_of_data_are_settled_by_name_position_or_columns(xlsx):
    content = xlsx(First=SHEET, Second=[["a", "b"], *SHEET[1:]])
    with pytest.raises(InputError, match=r"--sheet First.*--sheet Second"):
        open_bytes(content, "book")
    for choice in ({"sheet": "second"}, {"sheet": 2}, {"sheet": "2"}, {"wanted": ["b"]}):
        assert open_bytes(content, "book", **choice).read().columns == ["a", "b"]
    with pytest.raises(InputError, match="'First' and 'Second'"):
        open_bytes(content, "book", sheet="Third")


def saved(**cells):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in SHEET:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    book.save(content)
    return content.getvalue()


def test_a_formula_that_was_never_calculated_is_reported():
    assert "B3 have no saved result" in open_bytes(saved(B3="=A3*2"), "book").description


@pytest.mark.parametrize("cell", ["XFD1048576", "P1000000"])
def test_a_sheet_with_a_far_cell_is_refused_before_it_is_loaded(cell):
    with pytest.raises(InputError, match=cell):
        open_bytes(saved(**{cell: 1}), "book")


def test_a_cell_merged_down_a_column_counts_on_each_row():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [["g", "x", "y"], [None, "s", "m"], ["A", 1, 2], [None, 2, 3], ["B", 3, 5], [None, 4, 6]]:
        book.active.append(row)
    for cells in ("A1:A2", "A3:A4", "A5:A6"):
        book.active.merge_cells(cells)
    book.save(content)
    sheet = open_bytes(content.getvalue(), "book")
    assert sheet.read().columns == ["g", "x (s)", "y (m)"]
    assert sheet.read()["g"].to_list() == list("AABB")
    assert "merged" in sheet.description


@pytest.mark.parametrize("padding", [bytes(300), b"\x1a"], ids=["zeros", "Ctrl-Z"])
def test_padding_may_follow_the_last_line(padding):
    assert open_bytes(CSV.encode() + padding, "data").read().height == 3


@pytest.mark.parametrize("name", ["t (µs)", "T (°C)", "durée", "x"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_one_sign_in_a_short_file_shows_its_encoding(name, encoding):
    content = f'"{name}",y\r\n1,2\r\n2,4\r\n3,7\r\n'.encode(encoding)
    assert open_bytes(content, "data").read().to_dict(as_series=False) == {name: [1, 2, 3], "y": [2, 4, 7]}


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_UNPACKED"])
def test_the_limits_hold_for_ods(monkeypatch, limit):
    monkeypatch.setattr(extent, limit, 20)
    with pytest.raises(InputError, match="limit"):
        open_table(SAMPLES / "typed.ods")


def zipped():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("data.csv", CSV)
    return content.getvalue()


REFUSED = {
    "empty": lambda: b"\n \n",
    "no rows of numbers": lambda: b"x,y\n",
    "binary": lambda: b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "ends inside quotes": lambda: b'x,y\n1,2\n2,"3',
    "damaged gzip": lambda: gzip.compress(CSV.encode())[:-10],
    "damaged workbook": lambda: (SAMPLES / "typed.xlsx").read_bytes()[:3000],
    "damaged or no workbook": lambda: (SAMPLES / "typed.xls").read_bytes()[:3000],
    "damaged Parquet": lambda: b"PAR1" + bytes(100),
    "JSON": lambda: b'[\n{"x": 1, "y": 2},\n{"x": 2, "y": 3}\n]\n',
    "HTML": lambda: b"<html><table><tr><td>1</td></tr></table></html>",
    "zip archive": zipped,
    "line longer": lambda: gzip.compress(b"1" * (2 << 20)),
    "20,001 columns": lambda: b"1," * 20_000 + b"1\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(cause):
    with pytest.raises(InputError, match=cause):
        open_bytes(REFUSED[cause](), "data").read()


@pytest.mark.parametrize(("name", "cause"), [("", "folder"), ("absent.csv", "no file"), ("*.csv", "no file")])
def test_a_path_that_names_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        open_table(tmp_path / name)


def test_reading_a_plain_csv_loads_no_heavy_library():
    script = (
        "import sys; from slopewise.files import open_bytes;"
        "assert next(open_bytes(b'x,y\\n1,2\\n', 'data').chunks(['y'])).values['y'] == [2];"
        "assert not {'polars', 'narwhals', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_column_of_formulas_that_were_never_calculated_is_refused():
    sheet = open_bytes(saved(C1="z", C2="=A2*2", C3="=A3*2", C4="=A4*2"), "book")
    with pytest.raises(InputError, match=r"'z' holds formulas with no saved result, such as C2"):
        next(sheet.chunks(["x", "z"]))
    assert next(sheet.chunks(["x", "y"])).frame.height == 3


@pytest.mark.parametrize("epoch", [dt.datetime(1899, 12, 30), dt.datetime(1904, 1, 1)])
def test_elapsed_times_formatted_as_times_of_day_may_pass_24_hours(epoch):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch
    hours = [0, 12, 24, 30, 60, 2400]
    book.active.append(["t", "y"])
    for row, hour in enumerate(hours, 2):
        book.active.append([hour / 24, row])
        book.active.cell(row, 1).number_format = "h:mm:ss"
    book.save(content)
    assert open_bytes(content.getvalue(), "book").read()["t"].to_list() == [dt.timedelta(hours=h) for h in hours]


@pytest.mark.parametrize("path", [None, 3, ["a.csv"]])
def test_what_is_no_path_is_refused(path):
    with pytest.raises(InputError, match="Give a file's name"):
        sw.read(path)
