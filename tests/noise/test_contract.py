"""A noise model that the rest of the code has never heard of works through the contract alone."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

import slopewise as sw
from slopewise.noise import kinds
from slopewise.noise.base import Noise


class Counts(Noise):
    name = "counts"
    asked_by = ("noise", "counts")
    dispersion_known = True
    mean_dependent = True
    assumptions = ", and Poisson counts"

    def prepared(self, block, measured, left, strict):
        if strict and measured.min() < 0:
            raise sw.InputError(f"The count in {block.row_name(int(measured.argmin()))} is negative.")
        return block._replace(w=self.whitening(block, measured, 0.5, strict, left))

    def whitening(self, block, mean, floor, strict, left):
        return np.maximum(mean, floor) ** -0.5

    def _loss_at_weights(self, estimates, rows, rounding, scale):
        return estimates.residual_norm**2

    def _like_the_rows(self, weight, at, error_scale):
        return np.sqrt(at.values)

    def quality(self, estimates, dof, unit, discounted):
        return []


@pytest.fixture
def counts(rng, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", [Counts, *kinds.KINDS])
    x, group = np.tile(np.linspace(0, 4, 15), 2), np.repeat([0, 1], 15)
    return {"x": x, "y": rng.poisson(np.exp(3 + group / 2 - 0.6 * x)), "group": group}


def glm(y, *columns):
    return sm.GLM(y, np.column_stack(columns), sm.families.Poisson()).fit(tol=1e-13)


def test_it_is_fitted_reported_and_saved(counts, tmp_path):
    fit = sw.fit(counts, "exp(a + b*x)", y="y", noise="counts")
    oracle = glm(counts["y"], np.ones(30), counts["x"])
    assert list(fit.params.values()) == approx(oracle.params, rel=1e-6)
    assert list(fit.stderr.values()) == approx(oracle.bse, rel=1e-5)
    fit.save(tmp_path / "fit.json")
    loaded = sw.load(tmp_path / "fit.json")
    assert "Poisson" in str(loaded)
    assert loaded.band(2, "prediction") == approx(fit.band(2, "prediction"))


def test_groups_share_a_parameter_under_it(counts):
    table = sw.fit_each(counts, "exp(a + b*x)", y="y", by="group", shared="b", noise="counts").table
    oracle = glm(counts["y"], 1 - counts["group"], counts["group"], counts["x"])
    assert [*table["a"], table["b"][0]] == approx(oracle.params, rel=1e-6)
    assert [*table["a_stderr"], table["b_stderr"][0]] == approx(oracle.bse, rel=1e-5)


def test_it_checks_the_rows(counts):
    counts["y"][4] = -1
    with pytest.raises(sw.InputError, match="negative"):
        sw.fit(counts, "exp(a + b*x)", y="y", noise="counts")
