"""Python, the command, the exports and a saved fit give the same errors and intervals."""

import json
import pickle

import numpy as np
import openpyxl
import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx

import slopewise as sw
from slopewise.cli.fit import fit as command

DOSES = np.repeat(10.0 ** np.arange(-3, 4), 3)


@pytest.fixture
def doses(rng, tmp_path):
    mean = 5 + 95 / (1 + 2 / DOSES)
    pl.DataFrame({"dose": DOSES, "effect": mean * (1 + 0.1 * rng.normal(size=len(DOSES)))}).write_csv(
        tmp_path / "d.csv"
    )
    return tmp_path / "d.csv"


@pytest.mark.parametrize("errors", ["auto", "textbook"])
def test_one_interval_everywhere(doses, tmp_path, errors):
    ed90, fit = "ec50*9^(1/hill)", sw.fit(doses, "dose_response", errors=errors)
    assert fit.errors == ("uneven" if errors == "auto" else "textbook")
    assert fit.intervals() == fit.intervals(method="profile") != fit.intervals(method="wald")
    assert fit.derive(ed90).low > 0

    words = [
        str(doses),
        "dose_response",
        "--errors",
        errors,
        "--derive",
        ed90,
        "--json",
        "-o",
        str(tmp_path / "f.xlsx"),
    ]
    printed = json.loads(CliRunner().invoke(command, words).stdout)
    assert [printed["parameters"]["ec50"][end] for end in ("low", "high")] == list(fit.intervals()["ec50"])
    assert (printed["errors"], printed["derived"][0]["low"]) == (fit.errors, fit.derive(ed90).low)
    cells = [
        row for sheet in openpyxl.load_workbook(tmp_path / "f.xlsx") for row in sheet.values if row and row[0] == "ec50"
    ]
    assert any(row[2:5] == approx((fit.stderr["ec50"], *fit.intervals()["ec50"])) for row in cells)

    fit.save(tmp_path / "f.json")
    for again in sw.load(tmp_path / "f.json"), pickle.loads(pickle.dumps(fit)):
        assert (again.errors, again.stderr, again.intervals()) == (fit.errors, fit.stderr, fit.intervals())
        assert again.band(DOSES, "prediction")[1] == approx(fit.band(DOSES, "prediction")[1])
        assert tuple(again.derive(ed90)) == approx(tuple(fit.derive(ed90)))


def test_every_verb_that_fits_takes_errors(doses):
    assert sw.compare(doses, ["log", "dose_response"], errors="textbook").best.errors == "textbook"
    assert sw.descend(sw.example(), "origin", errors="textbook").exact.stderr == approx({"slope": 7.18}, abs=0.005)
    assert sw.descend(sw.example(), "origin").exact.errors == "uneven"
    for verb in sw.fit, sw.fit_each, sw.compare, sw.descend, sw.classify:
        with pytest.raises(sw.InputError, match="textbook"):
            verb(doses, errors="robust")


def test_a_spreadsheet_amplitude_is_at_zero():
    years = np.arange(2000.0, 2021)
    values = 100 * np.exp(0.03 * (years - 2000) + 0.01 * np.sin(7 * years))
    slope, intercept = np.polyfit(years, np.log(values), 1)
    found = sw.fit(model="exp", x=years, y=values).alternatives["spreadsheet"]
    assert (np.log(found["a"]), found["b"]) == approx((intercept, slope))


DEAD = {"dose": [1, 2, 4, 8, 16], "dead": [1, 4, 9, 16, 19]}


def test_a_band_for_a_probability_does_not_depend_on_how_the_curve_is_written():
    forms = "1/(1 + (ld50/x)^hill)", "1/(1 + exp(-a - b*log(x)))"
    first, second = (sw.fit(DEAD, form, noise="binomial", trials=20) for form in forms)
    assert np.array(first.band([1, 4, 30])) == approx(np.array(second.band([1, 4, 30])), rel=1e-6)
    assert tuple(first.invert(0.9)) == approx(tuple(second.invert(0.9)), rel=1e-6)


@pytest.mark.parametrize("model", ["dead = 20/(1 + (ld50/dose)^hill)", "dead/20 = 1/(1 + (ld50/dose)^hill)"])
def test_trials_inside_a_binomial_formula_are_refused(model):
    with pytest.raises(sw.InputError, match="probability"):
        sw.fit(DEAD, model, noise="binomial", trials=20)


def test_a_probability_stays_within_its_limits():
    fit = sw.fit(DEAD, "michaelis_menten", noise="binomial", trials=20).asked(predict=1000)
    assert fit.predict(1000) == 1
    assert "does not hold" in fit.notes[-1].message


@pytest.mark.parametrize("loss", ["squares", "huber"])
def test_weights_that_trust_the_blanks_too_far_are_found_out(rng, loss):
    x = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100], 3)
    noisy = (20 + 520 * x * (1 + 0.01 * rng.normal(size=24)) + rng.normal(0, 4, 24) for _ in range(20))
    fits = [sw.fit(x=x, y=y, weights="1/y^2", loss=loss) for y in noisy]
    assert sum("uneven_scatter" in [note.code for note in fit.notes] for fit in fits) >= 15
    if loss == "squares":
        assert sum(low < 20 < high for low, high in (fit.intervals()["intercept"] for fit in fits)) >= 15
