"""Sums of peaks with no start, against SciPy and lmfit."""

import pickle

import numpy as np
import polars as pl
import pytest
from lmfit import models
from scipy.optimize import brentq, minimize

import slopewise as sw
from benchmarks import spectra
from slopewise.inference import profile

X = np.linspace(0, 10, 300)


def peak(a, center, *widths, shape="gauss"):
    return a * spectra.SHAPES[shape](X - center, *widths)


def noise(seed, size=0.02):
    return np.random.default_rng(seed).normal(0, size, len(X))


THREE = peak(2, 2, 0.3) + peak(1, 5, 0.5) + peak(3, 6.2, 0.2) + 0.1 * X + 1 + noise(0)


def fitted(model="3*gauss + line", y=THREE, **options):
    return sw.fit(model=model, x=X, y=y, **options)


@pytest.mark.parametrize("shape", spectra.SHAPES)
def test_random_spectra_reach_the_planted_minimum(shape):
    assert all(spectra.outcome(shape, seed)[0] for seed in range(6))


@pytest.mark.parametrize(
    ("shape", "widths", "peer"),
    [
        ("gauss", [0.4], models.GaussianModel),
        ("lorentz", [0.4], models.LorentzianModel),
        ("voigt", [0.3, 0.2], models.VoigtModel),
    ],
)
def test_the_table_of_peaks_matches_lmfit(shape, widths, peer):
    y = peak(2, 4, *widths, shape=shape) + peak(1, 5.5, *widths, shape=shape) + 0.1 * X + noise(1)
    model = peer(prefix="p0_") + peer(prefix="p1_") + models.LinearModel()
    start = model.make_params(slope=0.1, intercept=0.01, p0_center=4, p1_center=5.5, p0_sigma=0.3, p1_sigma=0.3)
    for name in {"p0_gamma", "p1_gamma"} & set(start):
        start[name].set(value=0.2, vary=True, expr="")
    theirs = model.fit(y, start, x=X, fit_kws={"xtol": 1e-12, "ftol": 1e-12}).params
    for i, row in enumerate(fitted(f"2*{shape} + line", y, errors="textbook").peaks.iter_rows(named=True)):
        for ours, name in (("area", "amplitude"), ("center", "center"), ("height", "height")):
            assert row[ours] == pytest.approx(theirs[f"p{i}_{name}"].value, rel=1e-5)
            assert row[f"{ours}_stderr"] == pytest.approx(theirs[f"p{i}_{name}"].stderr, rel=2e-3)
        assert row["fwhm_stderr"] == pytest.approx(theirs[f"p{i}_fwhm"].stderr, rel=0.01)


def test_a_voigt_peak_falls_to_half_its_height_at_half_its_fwhm():
    fit = fitted("voigt", peak(2, 4, 0.3, 0.2, shape="voigt") + noise(2))
    row = fit.peaks.row(0, named=True)
    edge = brentq(lambda x: fit.components(x)["voigt"] - row["height"] / 2, row["center"], 10)
    assert row["fwhm"] == pytest.approx(2 * (edge - row["center"]), rel=1e-9)


def test_an_area_has_the_corrected_error():
    fit = fitted("gauss + constant", peak(2, 4, 0.5) + noise(3) * (0.2 + 5 * peak(1, 4, 0.5)))
    assert fit.errors == "uneven"
    assert fit.peaks["area_stderr"][0] == pytest.approx(fit.derive("a_1*width_1*sqrt(2*pi)").stderr)


def test_the_components_add_up_and_are_drawn():
    fit = fitted()
    parts = fit.components(X)
    assert list(parts) == ["gauss_1", "gauss_2", "gauss_3", "line"]
    assert sum(parts.values()) == pytest.approx(fit.predict(X))
    assert [marks.kind for marks in fit.chart().panels[0].marks].count("dashed") == 4


def test_units_direction_and_row_order_do_not_matter():
    order = np.random.default_rng(0).permutation(len(X))
    other = sw.fit(model="3*gauss + line", x=(X[order] + 500) * 1e-9, y=-1e7 * THREE[order])
    assert other.peaks["area"].to_numpy() == pytest.approx(-1e-2 * fitted().peaks["area"].to_numpy(), rel=1e-6)


def test_twenty_peaks_are_numbered_by_position():
    centres = 0.3 + 0.49 * np.arange(20)
    fit = fitted("20*gauss + constant", sum(peak(1 + i % 3, at, 0.08) for i, at in enumerate(centres)) + noise(4))
    assert fit.peaks["center"].to_numpy() == pytest.approx(centres, abs=0.01)


def test_peaks_point_one_way_unless_bounds_say_otherwise():
    y = peak(2, 3, 0.3) - peak(1, 7, 0.5) + noise(5)
    assert (fitted("2*gauss + constant", y).peaks["height"] > 0).all()
    mixed = fitted("2*gauss + constant", y, bounds={"a_2": (None, 0)})
    assert mixed.peaks["height"].to_list() == pytest.approx([2, -1], abs=0.03)


def test_constraints_go_by_the_peaks_numbers():
    fit = fitted(fixed={"width_2": 0.5, "center_3": 6.2}, start={"center_1": 2.2})
    assert fit.peaks["center"].to_list() == pytest.approx([2, 5, 6.2], abs=0.02)
    assert fit.peaks["fwhm_stderr"][1] == 0


def test_a_bound_on_a_centre_chooses_a_lesser_peak():
    fit = fitted("gauss + constant", peak(2, 2, 0.1) + peak(1, 7, 0.2) + noise(6), bounds={"center_1": (5, 9)})
    assert fit.params["center_1"] == pytest.approx(7, abs=0.02)


def test_unlike_shapes_find_their_own_peaks():
    fit = fitted("gauss + lorentz + constant", peak(2, 3, 0.3, shape="lorentz") + peak(1, 7, 0.5) + noise(7))
    assert fit.model == "lorentz + gauss + constant"
    assert fit.peaks["center"].to_list() == pytest.approx([3, 7], abs=0.02)


def test_peaks_are_found_on_a_decay():
    fit = fitted("2*gauss + decay", peak(1, 3, 0.3) + peak(0.5, 7, 0.5) + 20 * np.exp(-0.8 * X) + noise(8))
    assert [fit.params[name] for name in ("center_1", "center_2", "k")] == pytest.approx([3, 7, 0.8], abs=0.02)


def test_only_the_decay_is_written_about_a_far_origin():
    y = peak(2, 4, 0.3) + 5 * np.exp(-0.6 * X) + noise(12)
    fit = sw.fit(model="gauss + decay", x=X + 2000, y=y)
    assert [fit.params[name] for name in ("center_1", "a", "k")] == pytest.approx([2004, 5, 0.6], abs=0.03)
    assert sum(fit.components(X + 2000).values()) == pytest.approx(fit.predict(X + 2000))


def test_counts_reach_the_greatest_likelihood():
    counts = np.random.default_rng(9).poisson(peak(30, 3, 0.3) + peak(6, 7, 0.5) + 0.5)

    def loss(theta):
        mean = peak(*theta[:3]) + peak(*theta[3:6]) + theta[6]
        return np.sum(mean - counts * np.log(mean))

    truth = np.array([30, 3, 0.3, 6, 7, 0.5, 0.5])
    best = minimize(loss, truth, bounds=list(zip(truth / 2, truth * 2, strict=True)), tol=1e-13).x
    assert list(fitted("2*gauss + constant", counts, noise="poisson").params.values()) == pytest.approx(best, rel=1e-3)


def test_each_spectrum_has_its_own_peaks():
    y = np.r_[THREE, peak(1, 1, 0.2) + peak(1, 3, 0.2) + peak(2, 9, 0.3) + noise(10)]
    fits = sw.fit_each({"x": np.tile(X, 2), "y": y, "s": np.repeat(["a", "b"], len(X))}, "3*gauss + line", by="s")
    assert fits["a"].params == pytest.approx(fitted().params)
    assert fits.peaks.filter(s="b")["center"].to_list() == pytest.approx([1, 3, 9], abs=0.02)


def test_one_start_for_each_refit_gives_the_same_profiles(monkeypatch):
    quick = fitted().intervals()
    monkeypatch.setattr(profile, "_MANY", 100)
    assert np.array(list(quick.values())) == pytest.approx(np.array(list(fitted().intervals().values())), rel=1e-6)


def test_the_peaks_are_saved_and_exported(tmp_path):
    fit = fitted("voigt + line", peak(2, 4, 0.3, 0.2, shape="voigt") + noise(11))
    for ending in ("json", "csv", "xlsx", "tex"):
        fit.save(tmp_path / f"fit.{ending}")
    assert sw.load(tmp_path / "fit.json").peaks.equals(fit.peaks)
    assert pl.read_csv(tmp_path / "fit.csv").equals(fit.peaks)
    assert fit.to_dict()["peaks"] == fit.peaks.to_dicts()
    assert "FWHM" in str(pickle.loads(pickle.dumps(fit)))


def test_a_model_without_peaks_says_so():
    with pytest.raises(sw.InputError, match="no named peaks"):
        _ = fitted("line").peaks


@pytest.mark.parametrize("shape", ["gauss", "lorentz", "voigt"])
def test_areas_can_be_derived_from(shape):
    x = np.linspace(0, 10, 200)
    lines = 3 / np.cosh((x - 3) / 0.3) + 2 / np.cosh((x - 7) / 0.4)
    y = lines + np.random.default_rng(0).normal(0, 0.05, len(x))
    fit = sw.fit(model=f"2*{shape} + constant", x=x, y=y, errors="textbook")
    (first, second), error = fit.peaks["area"], fit.peaks["area_stderr"][0]
    assert fit.derive("area_1").stderr == pytest.approx(error)
    ratio = fit.derive("area_1/area_2")
    assert ratio.value == pytest.approx(first / second)
    assert ratio.high - ratio.low == pytest.approx(2 * 1.97 * ratio.stderr, rel=0.1)
