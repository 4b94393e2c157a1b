"""Files too large to read line by line."""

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
    assert all(f"line {n}" in table.summary for n in (300, 400, 899))


def test_quoted_line_breaks_keep_the_numbering_across_blocks():
    text = "x,y,note\n" + "".join(f'{line},1,"two\nlines"\n' for line in range(2, 900, 2))
    assert pairs(open_bytes(text.encode(), "data.csv").chunks(["x"])) == [(n, n) for n in range(2, 900, 2)]


def test_a_deep_label_in_another_encoding_is_not_garbled_in_silence(monkeypatch):
    monkeypatch.setattr("slopewise.files.lines.ENCODING_SAMPLE", 100)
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
    monkeypatch.setattr("slopewise.files.parquet.CHUNK_BYTES", 80)
    monkeypatch.setattr("slopewise.files.parquet.PART_BYTES", 240)
    pl.DataFrame({"x": range(95), "^y.*$": 1.5}).write_parquet(tmp_path / "data[1].parquet")
    table = open_table(tmp_path / "data[1].parquet")
    parts = pickle.loads(pickle.dumps(table.parts(["x"])))
    assert pairs(table.chunks(["x"])) == pairs(c for part in parts for c in part()) == [(n, n) for n in range(95)]
    assert table.read().dtypes == [pl.Float64, pl.Float64]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_can_read():
    script = """
import os, signal
from slopewise.files import open_bytes
content = b"day,y\\n" + b"2024-03-01,2.5\\n" * 10_000
open_bytes(content, "data.csv").read()
if os.fork() == 0:
    signal.alarm(20)
    os._exit(open_bytes(content, "data.csv").read().height != 10_000)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)
