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
