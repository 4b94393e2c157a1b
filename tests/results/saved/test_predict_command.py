import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import slopewise as sw

FILES = Path(__file__).parent / "files"


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "new.csv").write_text(text)
        return tmp_path / "new.csv"

    return write


def frame(text):
    return pl.read_csv(io.StringIO(text))


def test_printed_json_predicts_as_the_fit_does(command, table, tmp_path):
    (tmp_path / "fit.json").write_text(command("fit", sw.example(), "poly3", "--json")[1])
    code, out, err = command("predict", tmp_path / "fit.json", table("mass\n1\n4.5\n40\n"), "--level", 0.9)
    fit, x, got = sw.fit(sw.example(), "poly3"), [1, 4.5, 40], frame(out)
    assert code == 0
    assert got["value"].to_list() == fit.predict(x).tolist()
    np.testing.assert_array_equal(got["low", "high"].to_numpy().T, fit.band(x, "prediction", 0.9))
    np.testing.assert_array_equal(got["confidence_low", "confidence_high"].to_numpy().T, fit.band(x, level=0.9))
    assert "mass = 40 is an extrapolation" in err


def test_rows_keep_their_place_and_their_labels(command, table):
    new = table("id,weighed,note\n=1+1,4,a\nB,,b\nC,7,c\nD,8,d\n")
    code, out, err = command("predict", FILES / "origin.json", new, "-x", "weighed", "--keep", "id")
    assert (code, frame(out)["id"].to_list()) == (0, ["'=1+1", "B", "C", "D"])
    assert frame(out)["value"].is_null().to_list() == [False, True, False, False]
    assert "row 3" in err


def test_json_holds_the_predictions_and_notes(command, table):
    code, out, _ = command(
        "predict", FILES / "categories.json", table("colour,day\nred,2024-03-05\ngreen,2024-04-01\n"), "--json"
    )
    printed, fit = json.loads(out), sw.load(FILES / "categories.json")
    assert (code, printed["predictions"][0]["x"][1]) == (0, "red")
    assert printed["predictions"][0]["value"] == pytest.approx(fit.predict(["2024-03-05", "red"]))
    assert [note["code"] for note in printed["notes"]] == ["extrapolation"]


def test_a_classifier_gives_classes_and_probabilities(command, table):
    got = frame(command("predict", FILES / "classifier.json", table("dose\n1\n21\n"))[1])
    assert got["class"].to_list() == ["a", "c"]
    expected = sw.load(FILES / "classifier.json").predict_proba([1, 21])
    np.testing.assert_allclose(got["p(a)", "p(b)", "p(c)"].to_numpy(), expected)


def test_readings_with_their_own_sigma_need_one(command, table, line, tmp_path):
    fit = sw.fit(line, sigma=np.linspace(0.1, 0.3, 8))
    fit.save(saved := tmp_path / "fit.json")
    new = table("x,s\n2,0.1\n3,0.5\n")
    code, out, err = command("predict", saved, new)
    assert (code, frame(out)["low"].null_count(), frame(out)["value"].null_count()) == (0, 2, 0)
    assert "--new-sigma" in err
    got = frame(command("predict", saved, new, "--new-sigma", "s")[1])
    assert got["low"].to_list() == fit.band([2, 3], "prediction", sigma=[0.1, 0.5])[0].tolist()


def test_outputs_are_written_but_never_over_an_input(command, table, tmp_path):
    new = table("mass\n1\n2\n")
    (saved := tmp_path / "fit.json").write_bytes((FILES / "origin.json").read_bytes())
    assert command("predict", saved, new, "-o", tmp_path / "a.csv", "-o", tmp_path / "a.parquet")[:2] == (0, "")
    assert pl.read_csv(tmp_path / "a.csv").equals(pl.read_parquet(tmp_path / "a.parquet"))
    for path in (saved, new):
        before = path.read_bytes()
        code, _, err = command("predict", saved, new, "-o", path)
        assert (code, path.read_bytes()) == (2, before)
        assert "is the input" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\n1,2\n3,4\n", "no column 'mass'"), ("mass (kg),b\n1,2\n3,4\n", "Convert"), ("mass (kg)\n1\n3\n", "Convert")],
)
def test_the_wrong_columns_are_an_error(command, table, text, message):
    code, out, err = command("predict", FILES / "origin.json", table(text))
    assert (code, out) == (2, "")
    assert message in err
