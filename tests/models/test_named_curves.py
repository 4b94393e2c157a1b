"""The constant, Voigt, Gompertz and double decay curves, and the names in a sum."""

import mpmath as mp
import numpy as np
import pytest
from scipy.special import voigt_profile

import slopewise as sw
from slopewise.models.catalogue import competitors
from slopewise.models.model import named_model
from slopewise.models.sums import name_of

X = np.linspace(0, 10, 200)


def noise(seed, size=0.01):
    return np.random.default_rng(seed).normal(0, size, len(X))


def exact_voigt(x, center, width, gamma):
    def density(at):
        z = mp.mpc(at, gamma) / (width * mp.sqrt(2))
        return mp.re(mp.exp(-z * z) * mp.erfc(-1j * z))

    return density(x - center) / density(0)


@pytest.mark.parametrize(("width", "gamma"), [(1, 0.5), (1e-4, 2), (0.09, 1), (2, 1e-9), (3e-6, 1e-6)])
def test_the_voigt_profile_has_exact_derivatives(width, gamma):
    x, curve = np.array([0.3, -1.7, 14]) * (width + gamma), named_model("voigt").curve
    found = curve.gradient([x], np.array([1, 0, width, gamma, 0.0]), 3)[:4]
    orders = [(0, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]
    with mp.workdps(50):
        wanted = [[float(mp.diff(exact_voigt, (at, 0, width, gamma), order)) for at in x] for order in orders]
    for ours, theirs in zip(found, np.array(wanted), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-9 * np.abs(theirs).max())


@pytest.mark.parametrize(("width", "gamma", "zero"), [(0.5, 0, "gamma"), (0, 0.5, "width")])
def test_a_voigt_peak_of_one_width_holds_the_other_at_zero(width, gamma, zero):
    y = 2 * voigt_profile(X - 4, width, gamma) / voigt_profile(0, width, gamma) + 1
    with pytest.warns(sw.FitWarning, match=f"{zero} is 0"):
        fit = sw.fit(model="voigt", x=X, y=y)
    assert fit.params == pytest.approx({"a": 2, "center": 4, "width": width, "gamma": gamma, "c": 1})
    assert fit.peaks["area"][0] == pytest.approx(2 / voigt_profile(0, width, gamma))


def test_a_voigt_width_cannot_be_negative():
    with pytest.raises(sw.InputError, match="gamma cannot be below 0"):
        sw.fit(model="voigt", x=X, y=noise(0), fixed={"gamma": -1})


def test_a_constant_is_the_mean_of_a_lone_column():
    y = 3 + noise(1)
    fit = sw.fit({"mass": y}, "constant")
    assert fit.params["c"] == pytest.approx(y.mean())
    assert fit.stderr["c"] == pytest.approx(y.std(ddof=1) / len(y) ** 0.5)
    assert fit.r_squared == 0


@pytest.mark.parametrize(("name", "y"), [("err", None), ("err", "g"), ("u", None), ("u", "g")])
def test_a_constant_with_sigma_is_the_weighted_mean(name, y):
    g, u = np.array([9.81, 9.79, 9.83, 9.80, 9.85]), np.array([0.01, 0.02, 0.02, 0.01, 0.05])
    fit = sw.fit({"g": g, name: u}, "constant", y=y, sigma=name)
    assert fit.params["c"] == pytest.approx(np.average(g, weights=u**-2))
    assert not fit.layout.x


def test_a_constant_heeds_no_other_column():
    g = [9.81, 9.79, 9.83, 9.80]
    assert sw.fit({"T": [20, None, 21, None], "g": g}, "constant", y="g").params["c"] == pytest.approx(np.mean(g))
    assert sw.fit({"g": g, "sd": [1, 2, 1, 3]}, "constant").params["c"] == pytest.approx(np.mean(g))


@pytest.mark.parametrize("models", [["constant", "line"], ["line", "constant"]])
def test_a_constant_that_wins_is_drawn_with_its_rivals(models, tmp_path):
    result = sw.compare({"t": X, "v": (-1.0) ** np.arange(len(X))}, models, y="v")
    assert result.best.model == "constant"
    result.save(tmp_path / "best.html")


def test_a_constant_is_compared_along_x():
    assert sw.compare({"t": X, "v": X + noise(1)}, ["constant", "line"]).best.model == "line"


def test_gompertz_is_reported_with_the_lag_and_slope_of_its_steepest_tangent():
    fit = sw.fit(model="gompertz", x=X, y=2 * np.exp(-np.exp(-1.3 * (X - 4))) + 0.2 + noise(2))
    lag, slope = fit.to_dict()["derived"]
    fine = np.linspace(0, 10, 20_001)
    rise = fit.predict(fine) - fit.params["c"]
    slopes = np.gradient(rise, fine)
    steepest = slopes.argmax()
    assert slope["value"] == pytest.approx(slopes[steepest], rel=1e-5)
    assert lag["value"] == pytest.approx(fine[steepest] - rise[steepest] / slopes[steepest], rel=1e-5)
    assert lag["low"] < lag["value"] < lag["high"]


@pytest.mark.parametrize("start", [None, {"k1": 0.2, "k2": 4}])
def test_the_faster_decay_comes_first(start):
    fit = sw.fit(model="decay2", x=X + 2000, y=3 * np.exp(-3 * X) + np.exp(-0.3 * X) + noise(3, 1e-3), start=start)
    assert [fit.params[name] for name in ("a1", "k1", "a2", "k2")] == pytest.approx([3, 3, 1, 0.3], rel=0.01)
    assert "half_life1" in str(fit)


def test_the_new_curves_do_not_compete_unasked():
    assert {"constant", "voigt", "gompertz", "decay2"}.isdisjoint(competitors())


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Gaussian+line", "a_1 center_1 width_1 slope intercept"),
        ("constant + gauss + voigt", "c a_1 center_1 width_1 a_2 center_2 width_2 gamma_2"),
        ("decay + sine", "a_1 k a_2 omega phase"),
        ("2 * decay + lorentz", "a_2 k_1 a_3 k_2 a_1 center_1 width_1"),
    ],
)
def test_a_sum_numbers_its_peaks_and_its_clashing_names(text, names):
    assert named_model(name_of(text)).params == tuple(names.split())


@pytest.mark.parametrize("text", ["a*gauss + line", "gauss - line", "2.5*gauss", "gauss + c", "gauss +"])
def test_any_other_term_makes_it_a_formula(text):
    assert name_of(text) is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [("15*gauss + 6*voigt", "limit is 20"), ("9999999999*line", "limit is 100"), ("gauss + linear", "write line")],
)
def test_a_sum_beyond_the_limits_is_refused(text, reason):
    with pytest.raises(sw.InputError, match=reason):
        sw.fit(model=text, x=X, y=X)


def test_a_slip_in_a_sum_is_named():
    with pytest.raises(sw.InputError, match="'gaus' is no model's name"):
        sw.fit(model="3*gaus + line", x=X, y=X)
