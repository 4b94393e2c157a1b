"""Unknowns and detection limits, against the textbook's formulas for a line."""

import json

import numpy as np
import polars as pl
import pytest

import slopewise as sw

X = np.repeat([0.0, 1, 2, 4, 8, 16], 3)


@pytest.fixture
def line():
    return sw.fit({"conc": X, "area": 1 + 2 * X + np.random.default_rng(1).normal(0, 0.2, len(X))}, errors="textbook")


def error_of(fit, x, variance):
    """Of x on a line, from the variance of the mean reading."""
    gradient = np.array([x if name == "slope" else 1 for name in fit.params])
    return np.sqrt(variance + gradient @ fit.cov @ gradient) / abs(fit.params["slope"])


def test_replicates_shrink_only_the_error_of_the_reading(line):
    found = line.invert(12.0, replicates=3)
    assert found.stderr == pytest.approx(error_of(line, found.value, line.scatter**2 / 3))
    assert line.band(found.low, "prediction", weight=3)[1] == pytest.approx(12)


@pytest.mark.parametrize("count", [0, 1.5, "3", float("nan")])
def test_replicates_are_a_count(line, count):
    with pytest.raises(sw.InputError, match="replicates"):
        line.invert(12.0, replicates=count)


def test_rows_of_one_label_are_replicates_and_a_bad_cell_spoils_no_other(line, tmp_path):
    path = tmp_path / "unknowns.csv"
    path.write_text("id;area\n1.10;11,9\n1.1;50,0\n1.10;12,1\n2;\n1.10;\n3;0,5\n4;7,0\n4;<LOD\n5;<LOD\n")
    table = line.unknowns(path, by="id")
    assert table.columns == ["id", "n", "value", "stderr", "low", "high", "status"]
    assert table.row(0)[:2] == ("1.10", 2)
    assert table.row(0)[2:6] == pytest.approx(tuple(line.invert(12, replicates=2)))
    assert table["status"].to_list() == [
        "ok",
        "extrapolation: above the calibrated range",
        "no reading",
        "extrapolation: below the calibrated range",
        "ok; left out '<LOD'",
        "no reading: '<LOD'",
    ]


def test_without_labels_each_row_is_an_unknown(line):
    expected = [line.invert(y).value for y in (5, 9)]
    assert line.unknowns([5, 9])["value"].to_list() == pytest.approx(expected)
    table = line.unknowns(pl.DataFrame({"well": ["A1", "A1"], "signal": [5, 9]}))
    assert table["well"].to_list() == ["A1", "A1"]
    assert table["value"].to_list() == pytest.approx(expected)
    assert line.unknowns([5, 9, 7], by=["a", "b", "a"])["n"].to_list() == [2, 1]
    with pytest.raises(sw.InputError, match="Name it 'area'"):
        line.unknowns({"a": [1.0], "b": [2.0]})


def test_a_reading_with_no_solution_says_why():
    y = 10 * X / (2 + X) + np.random.default_rng(2).normal(0, 0.1, len(X))
    table = sw.fit(x=X, y=y, model="michaelis_menten").unknowns([20.0, 5.0])
    assert table["status"].to_list() == ["no solution: the curve never reaches 20", "ok"]
    assert table["value"][0] is None


def test_a_left_side_is_applied_to_each_reading():
    rng = np.random.default_rng(3)
    standard = rng.uniform(1, 2, len(X))
    area = standard * np.exp(0.2 * X + rng.normal(0, 0.05, len(X)))
    fit = sw.fit({"c": X, "area": area, "istd": standard}, "log(area/istd) = a + b*c")
    table = fit.unknowns({"id": ["a", "a", "b"], "area": [4, 16, -1], "istd": [2, 2, 2]}, by="id")
    assert table.row(0)[2:6] == pytest.approx(tuple(fit.invert(np.log(4), replicates=2)))
    assert table["status"][1].startswith("no reading: -1")


@pytest.mark.parametrize("name", ["sd", "sigma"])
def test_stated_sigmas_weigh_the_replicates(name):
    fit = sw.fit({"x": X, "y": 2 * X + np.sin(np.arange(len(X))), "sd": 0.5 + X / 10}, sigma="sd")
    table = fit.unknowns({"id": [1, 1, 2], "y": [10, 15, 3], name: [1, 2, None]}, by="id")
    assert fit.predict(table["value"][0]) == pytest.approx(11)
    assert table["stderr"][0] == pytest.approx(error_of(fit, table["value"][0], 0.8))
    assert "sigma is missing" in table["status"][1]
    with pytest.raises(sw.InputError, match="'sd'"):
        fit.unknowns([10.0])


def test_counts_and_weights_give_the_scatter_at_the_unknown():
    counts = np.random.default_rng(4).poisson(5 + 20 * X)
    fit = sw.fit(x=X, y=counts, noise="poisson", errors="textbook")
    _, value, stderr, *_ = fit.unknowns({"id": [1, 1], "y": [90, 110]}, by="id").row(0)[1:]
    assert stderr == pytest.approx(error_of(fit, value, 100 / 2))
    fit = sw.fit(x=X + 1, y=counts, weights="1/x^2", errors="textbook")
    _, value, stderr, *_ = fit.unknowns([100]).row(0)
    assert stderr == pytest.approx(error_of(fit, value, (fit.scatter * value) ** 2))


def test_successes_are_pooled_over_their_trials():
    data = {"x": X, "dead": np.random.default_rng(5).binomial(20, 1 / (1 + np.exp(2 - X / 3))), "of": [20] * len(X)}
    fit = sw.fit(data, "dead = 1/(1 + exp(-a - b*x))", noise="binomial", trials="of", errors="textbook")
    table = fit.unknowns({"id": [1, 1], "dead": [2, 18], "of": [10, 30]}, by="id")
    assert table["value"][0] == pytest.approx(-fit.params["a"] / fit.params["b"])
    assert table["stderr"][0] ** 2 == pytest.approx(fit.invert(0.5).stderr ** 2 + 4 / 40 / fit.params["b"] ** 2)


def test_detection_limits_of_a_line_and_of_a_falling_curve(line):
    limits = line.detection_limits()
    assert limits.detection == limits["detection"] == pytest.approx(3.3 * line.scatter / line.params["slope"])
    assert limits.quantitation == pytest.approx(10 * line.scatter / line.params["slope"])
    fit = sw.fit(x=X, y=np.exp(-X / 5), model="a*exp(-x/tau)", sigma=0.2)
    assert dict(fit.detection_limits()) == pytest.approx({"detection": -5 * np.log(1 - 0.66), "quantitation": np.inf})


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"weights": "1/x^2"}, "zero"), ({"sigma": X + 1}, "unknown"), ({"model": "log"}, "no value")],
)
def test_detection_limits_are_refused_with_the_cause(options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.fit(x=X + 1, y=X + np.sin(np.arange(len(X))), **options).detection_limits()


def test_answers_reach_every_export_and_never_overwrite_their_files(line, tmp_path):
    unknowns, other = tmp_path / "unknowns.csv", tmp_path / "other.csv"
    unknowns.write_text("id,area\n1,5.5\n1,6.5\n2,<LOD\n")
    other.write_text("conc,area\n1,3.1\n2,4.8\n5,11.2\n")
    asked = line.asked(
        unknowns=unknowns, by="id", limits=True, score=other, test={"slope": "2"}, invert=5, replicates=3
    )
    for suffix in "csv", "parquet", "xlsx", "json", "tex":
        asked.save(tmp_path / f"out.{suffix}")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(line.unknowns(unknowns, by="id"))
    saved = json.loads((tmp_path / "out.json").read_text())
    assert [row["id"] for row in saved["unknowns"]] == [1, 2]
    assert (saved["score"], saved["detection_limits"]) == (line.score(other), dict(line.detection_limits()))
    assert sw.load(tmp_path / "out.json").unknowns([6.0]).equals(line.unknowns([6.0]))
    report = " ".join(str(asked).split())
    assert all(text in report for text in ("mean of 3", "<LOD", "detection limit", "3 other rows", "slope = 2"))
    for path in unknowns, other:
        with pytest.raises(sw.InputError, match="overwritten"):
            asked.save(path)


@pytest.mark.parametrize("names", [("S8", "S9", "S10"), ("a", "b", "c"), ("A12", "B1", "C1"), ("tap", "river", "tap")])
@pytest.mark.parametrize("cell", ["", "failed"])
def test_a_last_sample_without_a_reading_is_no_footer(line, names, cell, tmp_path):
    path = tmp_path / "unknowns.csv"
    path.write_text("id,area\n{},3.5\n{},5.5\n{},{}\nExported by the reader,\n".format(*names, cell))
    assert line.unknowns(path)["n"].to_list() == [1, 1, 0]


def test_a_blanks_sigma_serves_the_limits_alone(line):
    asked = line.asked(unknowns=[12.0], limits=True, blank_sigma=0.01)
    assert asked.answers.detection_limits.detection == pytest.approx(0.033 / line.params["slope"])
    assert asked.answers.unknowns.equals(line.unknowns([12.0]))
    assert "a blank has a sigma of 0.01" in str(asked)
    assert "Each new reading has a sigma of 0.5" in str(line.asked(invert=12, sigma=0.5))


def test_the_command_advises_the_blanks_own_option(command, tmp_path):
    pl.DataFrame({"x": X + 1, "y": X + np.sin(np.arange(len(X)))}).write_csv(path := tmp_path / "standards.csv")
    words = "fit", path, "--weights", "1/x^2", "--limits"
    assert "--blank-sigma" in command(*words)[2]
    assert "The detection limit is" in command(*words, "--blank-sigma", 0.1)[1]


@pytest.mark.parametrize(
    "text", ["vial,Peak\n1,BLQ\n2,BLQ\n", "vial,Peak\n17,low\n12,low\n", "Peak,vial\n<LOD,7\n<LOD,4\n", "vial\n1\n2\n"]
)
def test_vial_numbers_are_not_taken_for_readings(line, text, tmp_path):
    (path := tmp_path / "vials.csv").write_text(text)
    with pytest.raises(sw.InputError, match=r"vials\.csv.*Name it 'area'"):
        line.unknowns(path)


def test_the_report_names_the_column_of_readings(line):
    assert "the column 'Peak'" in str(line.asked(unknowns={"id": ["a", "b"], "Peak": [5.0, 9.0]}))


def test_an_unknown_below_a_limit_says_so_and_keeps_its_value(line):
    x = np.array([2, 6, 12]) * line.scatter / line.params["slope"]
    table = line.asked(unknowns=line.predict(x), limits=True).answers.unknowns
    assert table["status"].to_list() == ["below the detection limit", "below the quantitation limit", "ok"]
    assert table["value"].to_list() == pytest.approx(x)


@pytest.mark.parametrize(("share", "disagree"), [(0.98, False), (1.02, True)])
def test_replicates_disagree_beyond_students_limit_for_their_difference(line, share, disagree):
    from scipy.stats import t

    gap = share * t.isf(0.0005, line.dof) * line.scatter * np.sqrt(2)
    status = line.unknowns([12, 12 + gap], by=["a", "a"])["status"][0]
    assert status.startswith("replicates disagree: 12") == disagree


@pytest.mark.parametrize("question", ["score", "unknowns"])
def test_an_error_names_the_other_file(line, question, tmp_path):
    (path := tmp_path / "other.csv").write_text("a,b\n3,4\n5,7\n")
    with pytest.raises(sw.InputError, match=r"^other\.csv: "):
        line.asked(**{question: path})
