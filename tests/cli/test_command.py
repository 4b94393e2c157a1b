import json
import os
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from pytest import approx

import slopewise as sw


@pytest.fixture
def plate(tmp_path):
    t = np.arange(12.0)
    wobble = 0.01 * np.sin(7 * t**2)
    pl.DataFrame({"t": t, **{f"A{i}": i * np.exp(-t / 4) + wobble for i in (1, 2, 3)}}).write_csv(
        tmp_path / "plate.csv"
    )
    return tmp_path / "plate.csv"


def test_json_stands_alone_and_holds_the_answers(command):
    asked = ["--predict", 4, "--invert", 1000, "--derive", "slope*53.49/1000"]
    code, output, _ = command("fit", sw.example(), "origin", "--json", *asked)
    result = json.loads(output)
    assert (code, result["format"], result["equation"], result["n"]) == (0, 2, "heat = 283.5*mass", 19)
    assert [result["predictions"][0][key] for key in ("value", "low", "high")] == approx(
        [1133.9, 805.4, 1462.4], abs=0.05
    )
    assert (result["inversions"][0]["value"], result["derived"][0]["value"]) == approx((3.5276, 15.163), abs=1e-3)


def test_options_match_python(command, plate):
    options = [
        "-x",
        1,
        "-y",
        "A2",
        "--fixed",
        "c=0",
        "--bounds",
        "k=0:",
        "--start",
        "k=1",
        "--exclude",
        4,
        "--x-range",
        ":9",
    ]
    result = json.loads(command("fit", plate, "decay", *options, "--sigma", 0.01, "--profile", "--json")[1])
    fit = sw.fit(plate, "decay", x="t", y="A2", fixed={"c": 0}, exclude=[4], x_range=(None, 9), sigma=0.01)
    assert (result["n"], result["parameters"]["k"]["value"]) == (9, approx(fit.params["k"]))
    assert result["parameters"]["k"]["profile_high"] == approx(fit.intervals(method="profile")["k"][1])


def test_a_plate_with_a_shared_rate(command, plate, tmp_path):
    code, output, _ = command("fit", plate, "decay", "-y", "A1..A3", "--shared", "k", "-o", tmp_path / "out.csv")
    assert (code, "3 curves, 3 ok" in output) == (0, True)
    assert pl.read_csv(tmp_path / "out.csv")["k"].to_list() == approx([0.25] * 3, abs=0.01)


def test_compare(command, plate):
    assert command("compare", plate, "line", "exp", "-x", "t", "-y", "A1")[1].count("Best: exp") == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "slopewise fit"),
        (["-y", "B9"], "no column 'B9'"),
        (["-x", "t", "-y", "A1", "--start", "k"], "name=value"),
        (["-x", "t", "-y", "A1", "-o", "fit.doc"], ".png"),
        (["-y", "A1", "-y", "A2", "--predict", 1], "--predict"),
    ],
    ids=str,
)
def test_bad_input_exits_with_2_and_no_output(command, plate, args, message):
    code, output, error = command("fit", plate, *args)
    assert (code, output) == (2, "")
    assert message in error


def test_no_answer_exits_with_1(command):
    code, _, error = command("fit", sw.example(), "a*x + sqrt(-1 - b^2)")
    assert (code, "start values" in error) == (1, True)


def test_the_input_is_never_overwritten(command, tmp_path):
    path = shutil.copy(sw.example(), tmp_path / "data.txt")
    assert command("fit", path, "-o", path)[0] == 2
    assert path.read_bytes() == sw.example().read_bytes()


def test_a_file_given_on_standard_input_is_never_overwritten(tmp_path):
    path = shutil.copy(sw.example(), tmp_path / "data.txt")
    with path.open() as stream:
        done = subprocess.run(
            [sys.executable, "-m", "slopewise", "fit", "-", "-o", path], stdin=stream, capture_output=True
        )
    assert (done.returncode, path.read_bytes()) == (2, sw.example().read_bytes())


def test_the_suggested_command_keeps_the_model(command, plate):
    assert "plate.csv decay -x t -y A1" in command("fit", plate, "decay")[2]


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_outputs_are_saved_when_the_reader_of_the_report_has_left(tmp_path, unbuffered):
    (tmp_path / "d.csv").write_text("x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.8\n")
    reading, writing = os.pipe()
    os.close(reading)
    for words in ("fit d.csv -o a.txt -o a.json", "predict a.json d.csv --json -o p.csv"):
        subprocess.run(
            [sys.executable, "-c", "from slopewise.cli import main; main()", *words.split()],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=writing,
            stderr=writing,
            check=True,
        )
    os.close(writing)
    assert {path.name for path in tmp_path.iterdir()} == {"d.csv", "a.txt", "a.json", "p.csv"}
