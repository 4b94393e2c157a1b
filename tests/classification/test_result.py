"""Labels, columns, the report, saving and the command."""

import copy
import datetime as dt
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import slopewise as sw

X, CODES = np.arange(8.0), np.array([0, 0, 1, 0, 1, 0, 1, 1])


@pytest.fixture
def plants(rng):
    height = rng.normal(size=90)
    return pl.DataFrame(
        {
            "id": range(1, 91),
            "height (cm)": 1e7 + height,
            "soil": rng.choice(["clay", "sand"], 90),
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 99, 90)],
            "kind": np.array(["=1+1", r"$\bad{$", "fern"])[np.digitize(height + rng.logistic(size=90), [-1, 1])],
        }
    )


def reloaded(model):
    return sw.Classifier.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, pd.Categorical])
@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-1, 1], [0, 1], [3, 7], [0.5, 2.5], ["1", "2"], [2**60, 2**60 + 1]]
)
def test_labels_of_any_type_come_back_as_they_were(labels, wrap):
    model = sw.classify(x=X, y=wrap([labels[code] for code in CODES]))
    for each in model, reloaded(model):
        assert repr(each.classes) == repr(each.predict([0, 7]).tolist()) == repr(labels)
        assert each.params[labels[1]]["x"] == approx(0.59408436)


def test_dates_are_labels_too():
    days = [dt.date(2020, 1, 1), dt.date(2021, 1, 1)]
    assert reloaded(sw.classify(x=X, y=[days[code] for code in CODES])).predict(7) == days[1]


def test_missing_values_are_skipped_and_leave_no_class_behind():
    model = sw.classify(x=[*X, np.nan, 3], y=[*np.array(["a", "c"])[CODES].tolist(), "b", None])
    assert (model.classes, model.n, [note.code for note in model.notes]) == (["a", "c"], 8, ["rows_skipped"])
    assert model.predict([0, np.nan]).tolist() == ["a", None]
    assert np.isnan(model.predict_proba(np.nan)).all()


def test_every_other_column_is_an_input_but_for_counters(plants):
    model = sw.classify(plants, y="kind")
    assert list(model.params["fern"]) == ["intercept", "height", "soil[sand]", "day"]
    assert "'id'" in model.notes[0].message
    assert model.predict_proba(plants).sum(axis=1) == approx(1)
    assert model.predict(plants.row(3, named=True)) == model.predict(plants)[3]


@pytest.mark.parametrize("names", [("dose", "died"), ("x", "died"), ("dose", "y")])
def test_of_two_columns_the_labels_are_found(names):
    columns = list(zip(names, (X, np.array(["no", "yes"])[CODES]), strict=True))
    assert sw.classify(dict(columns if names == ("dose", "died") else columns[::-1])).classes == ["no", "yes"]


def test_the_report_says_which_accuracy_is_which():
    report = " ".join(str(sw.classify(x=X, y=CODES)).split())
    assert "Accuracy on the fitted rows: 75.0% (6 of 8). Cross-validated accuracy" in report
    assert "true class 0 1 0 3 1 1 1 3" in report


def test_a_saved_classifier_is_whole(plants, tmp_path):
    model = sw.classify(plants, y="kind")
    model.save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    assert (str(loaded), loaded.to_dict()) == (str(model), model.to_dict())
    assert np.array_equal(loaded.predict_proba(plants), model.predict_proba(plants))
    loaded.save(tmp_path / "model.svg")
    assert r"$\bad{$" in (tmp_path / "model.svg").read_text(encoding="utf-8")


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places(value[key], (*path, key))


def test_damage_anywhere_is_a_clear_error_or_harmless(plants):
    saved, refused = sw.classify(plants, y="kind").to_dict(), set()
    for *path, last in list(places(saved))[1:]:
        for junk in None, "text", [[]], -1:
            holder = damaged = copy.deepcopy(saved)
            for key in path:
                holder = holder[key]
            holder[last] = junk
            try:
                model = sw.Classifier.from_dict(damaged)
            except sw.InputError:
                refused.add((*path, last)[0])
            else:
                assert str(model)
                assert model.chart().panels
    assert refused >= {"format", "kind", "classes", "n", "confusion", "parameters", "notes", "state"}
    with pytest.raises(sw.InputError, match="newer"):
        sw.Classifier.from_dict(saved | {"format": 3})


def test_the_drawn_borders_are_where_two_classes_tie(plants):
    model = sw.classify(plants, x=["height", "day"], y="kind")
    border = model.chart().panels[0].marks[-1]
    ends = np.array([border.x, border.y])[:, np.isfinite(border.x)]
    likeliest = np.sort(model.predict_proba({"height": ends[0], "day": ends[1]}))
    assert len(likeliest) >= 4
    assert likeliest[:, -1] == approx(likeliest[:, -2])


@pytest.mark.parametrize("x", ["height", "soil"])
def test_every_class_is_drawn(plants, x):
    (ax,) = sw.classify(plants, x=x, y="kind").plot().axes
    assert [text.get_text() for text in ax.get_legend().get_texts()][:3] == sorted(set(plants["kind"]))


def test_the_command(command, plants, tmp_path):
    plants.write_csv(file := tmp_path / "plants.csv")
    code, out, _ = command("classify", file, "-y", "kind", "--ridge", 2, "--json")
    assert (code, json.loads(out)) == (0, sw.classify(file, y="kind", ridge=2).to_dict())
    code, out, _ = command("classify", file, "-y", "kind", "--missing", "fern", "--json")
    assert (code, "fern" in json.loads(out)["classes"]) == (0, False)
    code, _, err = command("classify", file)
    assert (code, f"slopewise classify {file} -y kind" in err) == (2, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "step"}, "no method 'step'"),
        ({"ridge": -1}, "ridge is -1"),
        ({"y": ["a"] * 8}, "Every row of 'y' is 'a'"),
        ({"y": [np.inf, *CODES[1:]]}, "infinity"),
        ({"x": [np.inf, *X[1:]]}, "infinite in row 0"),
        ({"y": CODES[1:]}, "differ in length"),
        ({"x": [], "y": []}, "no rows"),
        ({"data": sw.example(), "x": None, "y": "heat"}, "19 different values in 19 rows"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(sw.InputError, match=words):
        sw.classify(**{"x": X, "y": CODES} | options)


def test_a_pickle_holds_no_unused_column(rng):
    x = rng.normal(size=60)
    table = {"x": x, "y": x + rng.normal(size=60) > 0, "remark": ["confidential"] * 60}
    model = sw.classify(table, x="x", y="y")
    pickled = pickle.dumps(model)
    assert b"confidential" not in pickled
    assert str(pickle.loads(pickled)) == str(model)
