"""Files too large to read line by line."""

import datetime as dt
import gzip
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from slopewise.errors import InputError
from slopewise.files import open_bytes, open_table

pytestmark = pytest.mark.usefixtures("small_blocks")


def text_with(changes, form="{0},{0}.5,a", header="x,y,tag"):
    """A table in which x is the line's own number."""
    return "\n".join([header, *(changes.get(line, form.format(line)) for line in range(2, 900))]) + "\n"


def pairs(chunks):
    return [pair for chunk in chunks for pair in zip(chunk.rows, chunk.frame["x"], strict=True)]


@pytest.mark.parametrize("line", ["500,abc,a", "500,<0.1,a", "oops", "500,1,5,7", '500,"1,5",a', "a,b,c", "500,1 5,a"])
@pytest.mark.parametrize("names", [["x", "y"], ["x", "y", "tag"]])
def test_a_deep_surprise_is_reported_with_its_line(line, names):
    content = text_with({100: "", 500: line}).encode()
    with pytest.raises(InputError, match="line 500:"):
        list(open_bytes(content, "data.csv").chunks(names))
    assert len(pairs(open_bytes(content, "data.csv", exclude=[500]).chunks(names))) == 897


def test_a_deep_point_among_decimal_commas_is_read_as_in_a_small_file():
    content = text_with({500: "500;1.250"}, "{0};{0},5", "x;y").encode()
    assert open_bytes(content, "data.csv").read()["y"][498] == 1250


def test_deep_asides_are_left_out_and_reported():
    table = open_bytes(text_with({300: "x,y,tag", 400: "# paused", 899: "Average,3,"}).encode(), "data.csv")
    assert pairs(table.chunks(["x"])) == [(n, n) for n in range(2, 899) if n not in (300, 400)]
    assert all(f"line {n}" in table.description for n in (300, 400, 899))


def test_quoted_line_breaks_keep_the_numbering_across_blocks():
    text = "x,y,note\n" + "".join(f'{line},1,"two\nlines"\n' for line in range(2, 900, 2))
    assert pairs(open_bytes(text.encode(), "data.csv").chunks(["x"])) == [(n, n) for n in range(2, 900, 2)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_every_block_is_decoded(encoding):
    table = open_bytes(text_with({}, "{0},1,grün").encode(encoding), "data.csv")
    assert table.read()["tag"].to_list() == ["grün"] * 898


def test_utf_8_may_first_show_after_the_sample(monkeypatch):
    monkeypatch.setattr("slopewise.files.formats.lines.ENCODING_SAMPLE", 100)
    assert open_bytes(text_with({500: "500,1,grün"}).encode(), "data.csv").read()["tag"][498] == "grün"


def test_a_deep_label_in_another_encoding_is_not_garbled_in_silence(monkeypatch):
    monkeypatch.setattr("slopewise.files.formats.lines.ENCODING_SAMPLE", 100)
    content = text_with({500: "500,1,grün"}).encode("cp1252")
    with pytest.raises(InputError, match=r"line 500.*--encoding"):
        open_bytes(content, "data.csv").read()
    assert open_bytes(content, "data.csv", encoding="cp1252").read()["tag"][498] == "grün"


def test_a_long_preamble_is_passed():
    preamble = "".join(f"setting {i},{i}\n" for i in range(100))
    assert open_bytes((preamble + text_with({})).encode(), "data.csv").read().shape == (898, 3)


def test_cells_may_lie_deep_in_the_file():
    table = open_bytes(text_with({}).encode(), "data.csv", cells="A300:B700")
    assert [row for chunk in table.chunks(["column 1"]) for row in chunk.frame["column 1"]] == list(range(300, 701))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_pickled_parts_hold_every_row_once_with_its_line(tmp_path, ending):
    path = tmp_path / "data.csv"
    path.write_text(text_with({450: "", 899: "Total,1,"}), newline=ending)
    parts = pickle.loads(pickle.dumps(open_table(path).parts(["x"])))
    assert len(parts) > 1 or ending == "\r"
    assert pairs(chunk for part in parts for chunk in part()) == [(n, n) for n in range(2, 899) if n != 450]


def test_threads_can_share_a_table_and_abandon_it():
    table = open_bytes(gzip.compress(text_with({}).encode()), "data.csv.gz")
    next(table.chunks(["x"]))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: pairs(table.chunks(["x"])), range(3))) == [[(n, n) for n in range(2, 900)]] * 3


def test_parquet_comes_in_slices_numbered_from_zero(tmp_path, monkeypatch):
    monkeypatch.setattr("slopewise.files.formats.parquet.CHUNK_BYTES", 80)
    monkeypatch.setattr("slopewise.files.formats.parquet.PART_BYTES", 240)
    pl.DataFrame({"x": range(95), "^y.*$": 1.5}).write_parquet(tmp_path / "data[1].parquet")
    table = open_table(tmp_path / "data[1].parquet")
    parts = pickle.loads(pickle.dumps(table.parts(["x"])))
    assert pairs(table.chunks(["x"])) == pairs(c for part in parts for c in part()) == [(n, n) for n in range(95)]
    assert table.read().dtypes == [pl.Float64, pl.Float64]


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S+00:00", "%Y-%m-%dT%H:%M:%SZ", "%d %b %Y %H:%M"],
)
def test_dates_are_settled_by_rows_past_the_sample(form, monkeypatch):
    monkeypatch.setattr("slopewise.files.formats.text._GLANCE_BYTES", 500)
    dates = [dt.datetime(2024, 1, 2) + dt.timedelta(minutes=30 * i) for i in range(900)]
    text = "when,y\n" + "".join(f"{date:{form}},1\n" for date in dates)
    assert open_bytes(text.encode(), "data.csv").read()["when"].to_list() == dates


def test_a_deep_row_that_is_commented_out_is_left_out_whichever_columns_are_read():
    content = text_with({500: "#a,500,1"}, "a,{0},1", "tag,x,y").encode()
    assert pairs(open_bytes(content, "data.csv").chunks(["x"])) == [(n, n) for n in range(2, 900) if n != 500]


def test_a_file_that_stops_inside_a_row_is_refused():
    with pytest.raises(InputError, match=r"line 899.*truncated"):
        open_bytes(text_with({}).encode()[:-6], "data.csv").read()


FORKED = """
import io, os, signal, polars
from slopewise.errors import InputError
from slopewise.files import open_bytes

def check():
    for rows in (10_000, 60_000):
        content = b"day,y\\n" + b"2024-03-01,2.5\\n" * rows
        table = open_bytes(content + b"Total,1\\n", "data.csv")
        assert table.read().height == rows and "Total" in table.description
    try:
        open_bytes(content + b"2024-03-01,oops\\n", "data.csv").read()
    except InputError as error:
        return "line 60002" in str(error) and open_bytes(parquet.getvalue(), "data").read().rows() == [(1,), (2,)]

polars.DataFrame({"x": [1, 2]}).write_parquet(parquet := io.BytesIO())
assert check()
if os.fork() == 0:
    signal.alarm(120)
    os._exit(not check())
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_reads_as_its_parent_does():
    subprocess.run([sys.executable, "-c", FORKED], check=True)
