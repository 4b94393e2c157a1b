"""The report, figures, files and command of a descent, and its refusals."""

import json
import re

import numpy as np
import polars as pl
import pytest
from PIL import Image
from pytest import approx

import slopewise as sw
from slopewise.descent.rules import Batch


def worked(descent, label):
    (line,) = re.findall(rf"^  {re.escape(label)}  +(.*)", str(descent), re.MULTILINE)
    return [float(cell) for cell in line.split()]


def test_the_report_works_the_first_steps_by_hand():
    descent = sw.descend(x=[10], y=[6], start={"slope": 1, "intercept": 3}, rate=0.005, steps=2)
    assert worked(descent, "prediction at x = 10") == [13, 9.465]
    assert worked(descent, "error, 6 - prediction") == [-7, -3.465]
    assert worked(descent, "cost")[0] == 24.5
    assert worked(descent, "gradient for slope") == [70, 34.65]
    assert worked(descent, "update to intercept") == [-0.035, -0.017325]


def test_a_scaled_descent_reports_in_the_units_of_the_data(line):
    descent = sw.descend(line)
    assert worked(descent, "gradient for slope")[0] == approx(-np.mean(line["x"] * line["y"]), rel=1e-5)
    assert re.search(r"Converged after \d+ steps: \S+ standard errors from the exact fit; .* 0.001", str(descent))


@pytest.mark.parametrize(("model", "pair"), [("poly2", ("c2", "c0")), ("decay", ("k", "a"))])
def test_the_cost_grid_and_the_curves_agree_with_the_rows(model, pair, rng):
    x = np.linspace(0, 3, 25)
    y = 4 * np.exp(-x) + rng.normal(0, 0.1, 25)
    descent = sw.descend(x=x, y=y, model=model)
    first, second, costs = descent.cost_grid(*pair, size=5)
    at = descent.exact.params | {pair[0]: first[1], pair[1]: second[3]}
    assert costs[3, 1] == approx(sw.descend(x=x, y=y, model=model, start=at, steps=0).costs[0])
    for step in 0, 2, -1:
        assert np.mean((y - descent.curve_at(step, x)) ** 2) / 2 == approx(descent.costs[step])
    with pytest.raises(sw.InputError, match="no step 999"):
        descent.curve_at(999, 1)
    with pytest.raises(sw.InputError, match="two different parameters"):
        descent.over(pair[0], "z")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"steps": 0},
        {"model": "origin"},
        {"model": "decay", "x": [1], "y": [2]},
        {"model": "linear", "x": np.eye(8)[:, :3]},
    ],
)
def test_every_kind_of_descent_has_three_panels(options, line):
    figure = sw.descend(**line | options).plot()
    assert [bool(ax.lines) for ax in figure.axes] == [True] * 3


def test_the_result_cannot_be_changed(line):
    descent = sw.descend(line)
    for array in descent.path, descent.costs:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_the_command_prints_json_and_saves_the_path_and_the_film(command, tmp_path):
    outputs = [word for name in ("path.csv", "film.gif") for word in ("-o", tmp_path / name)]
    code, out, _ = command(
        "descend", sw.example(), "--rate", 0.01, "--steps", 5, "--start", "slope=9", "--json", *outputs
    )
    expected, saved = (
        sw.descend(sw.example(), rate=0.01, steps=5, start={"slope": 9}),
        pl.read_csv(tmp_path / "path.csv"),
    )
    assert (code, json.loads(out)) == (0, expected.to_dict())
    assert saved.columns == ["step", "slope", "intercept", "cost"]
    assert saved.to_numpy() == approx(np.c_[range(6), expected.path, expected.costs])
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 6


def test_names_stay_text_and_do_not_collide(tmp_path, rng):
    columns = dict(zip(["=1+1", r"$\bad{$", "cost", "y"], rng.normal(size=(4, 9)), strict=True))
    descent = sw.descend(columns, "linear", steps=2).over("=1+1", r"$\bad{$")
    descent.save(tmp_path / "path.csv")
    descent.save(tmp_path / "figure.svg")
    assert pl.read_csv(tmp_path / "path.csv").columns == ["step", "intercept", "'=1+1", r"$\bad{$", "cost", "cost_"]
    assert r"$\bad{$" in (tmp_path / "figure.svg").read_text(encoding="utf-8")


def test_the_command_exits_by_what_happened(command):
    code, out, _ = command("descend", sw.example(), "--rate", 1)
    assert (code, "largest stable rate is 0.058379" in " ".join(out.split())) == (1, True)
    code, out, _ = command("descend", sw.example(), "--method", "step", "--rate", "slope=2", "--rate", "intercept=1")
    assert (code, "slope = 2 and intercept = 1" in out) == (0, True)
    code, _, err = command("descend", sw.example(), "--rate", "fast")
    assert (code, "rate is 'fast'" in err) == (2, True)


def test_ctrl_c_keeps_the_steps_taken(command, monkeypatch):
    def move(self, downhill):
        self.moves = getattr(self, "moves", 0) + 1
        if self.moves > 4:
            raise KeyboardInterrupt
        return self.rate * downhill

    monkeypatch.setattr(Batch, "move", move)
    with pytest.raises(KeyboardInterrupt) as stop:
        sw.descend(sw.example())
    assert stop.value.descent.steps == 4
    code, out, err = command("descend", sw.example())
    assert (code, "Interrupted after 4 steps" in out, err) == (130, True, "")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "newton"}, "no method 'newton'"),
        ({"rate": 0}, "rate is 0"),
        ({"rate": float("nan")}, "rate is nan"),
        ({"rate": {"slope": 1, "intercept": 1}}, "Only 'step' and 'adaptive'"),
        ({"rate": {"slope": 1}, "method": "step"}, "'intercept' no stride"),
        ({"steps": -1}, "steps is -1"),
        ({"seed": 1.5}, "seed is 1.5"),
        ({"batch_size": 0, "method": "sgd"}, "batch_size is 0"),
        ({"batch_size": 4}, "batch_size is for"),
        ({"start": {"m": 1}}, "start names 'm'"),
        ({"sigma": "sqrt(y)"}, "cannot take sigma as an expression"),
        ({"sigma": 1, "sigma_x": 1}, "cannot take sigma_x"),
        ({"loss": "huber"}, "cannot take loss"),
        ({"bounds": {"slope": (0, 1)}}, "cannot take bounds"),
        ({"model": "sqrt(x - a)", "start": {"a": 5}}, "no finite value at the start"),
        ({"model": "power", "x": np.arange(-1, 7)}, "row 0"),
        ({"y": np.arange(8) * 1e200}, "too large"),
        ({"x": [], "y": []}, "no rows"),
    ],
)
def test_bad_input_is_named(options, words, line):
    with pytest.raises(sw.InputError, match=words):
        sw.descend(**line | options)


def test_a_function_that_reads_its_rows_as_a_whole_predicts_and_draws_as_in_a_fit():
    def running_sum(x, a, tau):
        return a * np.cumsum(np.exp(-x / tau))

    x = np.arange(1.0, 21.0)
    y = running_sum(x, 2.0, 5.0) + 0.01 * np.cos(7 * x)
    descent = sw.descend(None, running_sum, x=x, y=y)
    assert descent.predict(x[4:7]) == pytest.approx(running_sum(x, **descent.params)[4:7])
    for result in (descent, descent.exact):
        with pytest.raises(sw.InputError, match=r"reads its rows as a whole, and has no value at 2\.5"):
            result.predict(2.5)
    curve = descent.chart().panels[0].marks[-1]
    inside = (x[0] <= curve.x) & (curve.x <= x[-1])
    assert curve.y[inside] == pytest.approx(np.interp(curve.x[inside], x, descent.predict(x)))


def test_a_function_that_has_changed_since_the_descent_is_refused():
    level = [1.0]

    def shifted(x, a):
        return float(a) * x + level[0]

    x = np.arange(10.0)
    descent = sw.descend(None, shifted, x=x, y=2 * x + 1 + 0.01 * np.cos(7 * x))
    level[0] = 5.0
    with pytest.raises(sw.InputError, match="no longer gives the values"):
        descent.curve_at(0, 3.0)
