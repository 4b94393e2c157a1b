import json

import numpy as np
import pytest
from pytest import approx

import slopewise as sw


@pytest.fixture
def decay(rng):
    x = np.linspace(0, 8, 30)
    return {"x": x, "y": 5 * np.exp(-0.8 * x) + 1 + rng.normal(0, 0.03, 30)}


def test_the_true_model_wins_and_the_rest_are_explained(decay):
    result = sw.compare(decay)
    assert result.best.model == result.table["model"][0] == "decay"
    assert result.table["weight"].sum() == approx(1)
    assert "row 0" in result.not_applied["log"]
    assert not {"sine", "gauss"} & set(result.table["model"])


def test_aicc_counts_the_variance_unless_sigma_states_it(decay):
    for sigma, k in ((None, 3), (0.5, 2)):
        _, aicc, _, rss = sw.compare(decay, ["line"], sigma=sigma).table.row(0)[:4]
        assert aicc == approx((rss if sigma else 30 * np.log(rss / 30)) + 2 * k + 2 * k * (k + 1) / (30 - k - 1))


def test_of_exact_fits_the_simplest_wins():
    x = np.arange(1.0, 13)
    assert sw.compare(x=x, y=0.1 * x).best.model == "origin"
    assert sw.compare(x=x, y=0.1 * x + 0.3).best.model == "line"


def test_a_close_call_is_said(line):
    assert "cannot_choose" in [note.code for note in sw.compare(line, ["line", "a*x + b"]).notes]


def test_models_share_their_rows_and_response(decay):
    decay["z"] = np.r_[np.nan, decay["x"][1:] ** 2]
    result = sw.compare(decay, ["y = a*x + b", "y = a*x + b*z + c", "log(y) = a*x + b"])
    assert [fit.n for fit in result.fits.values()] == [29, 29]
    assert "cannot be compared" in result.not_applied["log(y) = a*x + b"]


@pytest.mark.parametrize(
    ("rows", "options"),
    [(4, {}), (3, {"sigma": 0.1}), (4, {"models": ["origin", "a*x^2", "line"]}), (4, {"loss": "huber"})],
)
def test_a_model_cannot_win_because_the_rows_are_too_few_for_its_rivals(rows, options):
    with pytest.raises(sw.InputError, match=f"{rows} rows are too few to rank .*line"):
        sw.compare(x=[1, 2, 3, 4][:rows], y=[101.1, 101.9, 103.05, 104.0][:rows], **options)


def test_five_rows_rank_a_line_but_not_a_parabola():
    x, noise = np.arange(1.0, 6), np.array([0.02, -0.03, 0.01, 0.03, -0.02])
    assert sw.compare(x=x, y=100 + x + noise, models=["origin", "line", "poly2"]).best.model == "line"
    with pytest.raises(sw.InputError, match=r"too few .*poly2"):
        sw.compare(x=x, y=(x - 3) ** 2 + noise)


def test_a_win_that_rests_on_few_rows_is_said():
    result = sw.compare(x=[1, 2, 3, 4, 5], y=[11.8, 11.0, 13.4, 14.9, 14.4], models=["origin", "line"])
    assert result.best.model == "origin"
    assert "few_rows" in [note.code for note in result.notes]


def test_a_fixed_parameter_is_held_wherever_it_occurs_and_is_not_charged_for(decay):
    result = sw.compare(decay, ["decay", "line", "a*exp(-k*x) + 1"], fixed={"c": 1})
    aicc = dict(result.table.select("model", "aicc").rows())
    assert aicc["decay"] == approx(aicc["a*exp(-k*x) + 1"])
    assert result.fits["line"].params == approx(sw.fit(decay).params)
    with pytest.raises(sw.InputError, match="fixed names 'q'"):
        sw.compare(decay, fixed={"q": 1})
    with pytest.raises(sw.InputError, match="fixed gives c"):
        sw.compare(decay, fixed={"c": "one"})


def test_under_the_huber_loss_a_wild_point_does_not_choose_the_model(decay):
    decay["y"][20] += 30
    assert sw.compare(decay).best.model != "decay"
    assert sw.compare(decay, loss="huber").best.params == approx(sw.fit(decay, "decay", loss="huber").params)


def test_the_command_takes_the_same_options(command):
    options = ["--sigma", 50, "--sigma-x", 0.1, "--fixed", "intercept=5", "--bounds", "b=0:3", "--start", "b=1"]
    code, out, _ = command("compare", sw.example(), "line", "power", *options, "--json")
    constraints = {"fixed": {"intercept": 5}, "bounds": {"b": (0, 3)}, "start": {"b": 1}}
    expected = sw.compare(sw.example(), ["line", "power"], sigma=50, sigma_x=0.1, **constraints)
    assert (code, json.loads(out)) == (0, expected.to_dict())
