"""A loaded fit answers exactly as the one that was saved."""

import copy
import datetime as dt
import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import slopewise as sw

X = np.linspace(1, 10, 40)
NOISE = np.random.default_rng(3).normal(0, 0.05, 40)
LINE = {"x": X, "y": 2 * X + 1 + NOISE}
DECAY = {"x": X, "y": 5 * np.exp(-X / 3) + 1 + NOISE}
DATES = [dt.date(2024, 1, 1) + dt.timedelta(days=3 * i) for i in range(40)]
CASES = {
    "line": (LINE, "line", {"exclude": [4, 9]}),
    "origin": (LINE, "origin", {}),
    "ill-conditioned": ({"x": X + 2000, "y": np.sin(X) + NOISE}, "poly12", {}),
    "decay": (DECAY, "decay", {"x_range": (2, None)}),
    "far origin": ({"x": X + 2010, "y": np.exp(X / 5) + NOISE}, "exp", {}),
    "fixed": (DECAY, "decay", {"fixed": {"c": 1}}),
    "at bound": (LINE, "line", {"bounds": {"intercept": (1.2, None)}}),
    "undetermined": (LINE, "a*b*x + c", {}),
    "left side": (DECAY, "log(y) = A - B/(C + x)", {}),
    "offset": (LINE, "y = a*x + sqrt(x)", {}),
    "sigma": (LINE, "line", {"sigma": "0.01*y"}),
    "sigma_x": (LINE, "line", {"sigma": 0.05, "sigma_x": 0.02}),
    "weights": (LINE, "poly2", {"weights": "1/x^2"}),
    "huber": ({"x": X, "y": LINE["y"] + 4 * (X == X[7])}, "line", {"loss": "huber"}),
    "missing": ({"x": X, "y": np.where(X == X[3], np.nan, LINE["y"])}, "log", {}),
    "dates": ({"x": DATES, "y": LINE["y"]}, "line", {}),
    "categories": ({"x": X, "colour": ["red", "blue"] * 20, "y": LINE["y"]}, "linear", {"y": "y"}),
    "two points": ({"x": [1, 2], "y": [3, 5]}, "line", {}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    data, model, options = CASES[request.param]
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        return data, sw.fit(data, model, **options)


@pytest.fixture(params=["save", "to_dict"])
def loaded(request, case, tmp_path, written):
    if request.param == "to_dict":
        return sw.load(written(case[1].to_dict()))
    case[1].save(tmp_path / "fit.json")
    return sw.load(tmp_path / "fit.json")


def test_it_gives_the_same_answers(case, loaded):
    data, fit = case
    assert isinstance(loaded, sw.Fit)
    assert loaded.to_dict() == fit.to_dict()
    np.testing.assert_array_equal(loaded.cov, fit.cov)
    np.testing.assert_array_equal(loaded.predict(data), fit.predict(data))
    for kind in ("confidence", "prediction"):
        np.testing.assert_array_equal(loaded.band(data, kind, 0.9), fit.band(data, kind, 0.9))
    twice = f"2*{next(iter(fit.params))}"
    method = "auto" if loaded.solution.data.has_values else "wald"
    np.testing.assert_array_equal(list(loaded.derive(twice)), list(fit.derive(twice, method=method)))
    np.testing.assert_equal(loaded.intervals(), fit.intervals())
    np.testing.assert_equal(loaded.intervals(0.8), fit.intervals(0.8, method))
    if len(fit.layout.x) == 1 and fit.model != "poly12":
        reading = float(np.mean(fit.predict(data)))
        assert list(loaded.invert(reading)) == pytest.approx(list(fit.invert(reading)), rel=1e-10, nan_ok=True)


def test_a_saved_file_opens_whole(case, tmp_path):
    fit = case[1]
    fit.save(tmp_path / "fit.json")
    loaded = pickle.loads(pickle.dumps(sw.load(tmp_path / "fit.json")))
    assert str(loaded) == str(fit)
    np.testing.assert_array_equal(loaded.residuals, fit.residuals)
    for ours, theirs in zip(loaded.chart().panels[0].marks, fit.chart().panels[0].marks, strict=True):
        np.testing.assert_array_equal(ours.y, theirs.y)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "fit.json").read_text()


def test_profiles_need_the_rows(tmp_path, written):
    fit = sw.fit(DECAY, "decay")
    fit.save(tmp_path / "fit.json")
    assert sw.load(tmp_path / "fit.json").intervals(method="profile") == fit.intervals(method="profile")
    bare = sw.load(written(fit.to_dict()))
    for needs_rows in (lambda: bare.residuals, lambda: bare.intervals(method="profile")):
        with pytest.raises(sw.InputError, match="holds none"):
            needs_rows()


def test_a_fit_without_rows_invents_none(tmp_path, written):
    bare = sw.load(written(sw.fit(LINE, exclude=[2]).to_dict()))
    assert [marks.kind for panel in bare.chart().panels for marks in panel.marks] == ["line", "band"]
    assert "Data" not in [sheet.name for sheet in bare.book().sheets]
    bare.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == bare.to_dict()
    assert [note.code for note in bare.asked(predict=[10.01]).notes] == ["extrapolation"]


def test_of_many_rows_a_sample_is_saved(tmp_path, rng):
    x = rng.uniform(size=200_000)
    fit = sw.fit(x=x, y=3 * x + rng.normal(size=len(x)))
    fit.save(tmp_path / "fit.json")
    loaded = sw.load(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 300_000
    assert (loaded.n, str(loaded)) == (200_000, str(fit))
    assert loaded.band(0.5) == fit.band(0.5)
    with pytest.raises(sw.InputError, match="only a sample"):
        _ = loaded.residuals


def test_a_comparison_loads_as_its_best_fit(tmp_path):
    comparison = sw.compare(sw.example(), ["line", "origin"])
    comparison.save(tmp_path / "models.json")
    assert str(sw.load(tmp_path / "models.json")) == str(comparison.best)


@pytest.mark.parametrize("pattern", ["a/data.csv", "*/data.csv"])
def test_no_export_names_the_local_folder(tmp_path, pattern):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "data.csv").write_text("x,y\n1,2.1\n2,3.9\n3,\n4,8.2\n5,9.9\n")
    fit = sw.fit(tmp_path / pattern)
    for name in ("fit.json", "fit.tex", "fit.txt"):
        fit.save(tmp_path / name)
        assert tmp_path.name.replace("_", "") not in (tmp_path / name).read_text().replace("\\", "").replace("_", "")


def test_fitting_and_saving_do_not_wait_for_the_validator():
    code = "import sys, slopewise as sw; sw.fit(sw.example()).saved(); assert 'msgspec' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_pickle_of_many_rows_holds_only_their_sample(rng):
    x = rng.uniform(0, 5, 400_000)
    fit = sw.fit({"x": x, "y": 2 * x + rng.normal(size=len(x))})
    assert len(copy.copy(fit).residuals) == len(copy.deepcopy(fit).residuals) == len(x)
    pickled = pickle.dumps(fit)
    assert len(pickled) < x.nbytes / 2
    assert pickle.loads(pickled).to_dict() == fit.to_dict()
    with pytest.raises(sw.InputError, match="only a sample"):
        len(pickle.loads(pickled).residuals)
