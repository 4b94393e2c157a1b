"""Small inputs that other tools get wrong."""

import numpy as np
import pytest
from pytest import approx

import slopewise as sw


@pytest.mark.parametrize(("sigma", "fault"), [(0.1, "too small"), (10, "too large")])
def test_sigma_is_absolute(line, sigma, fault):
    fit = sw.fit(line, sigma=sigma)
    assert fit.stderr["slope"] == approx(0.1543 * sigma, rel=1e-4)
    assert fault in next(note.message for note in fit.notes if note.code == "chi_square")


def test_a_sigma_for_each_row():
    fit = sw.fit(x=range(1, 6), y=[2.1, 3.9, 6.2, 7.7, 13], sigma=[0.1, 0.1, 0.3, 0.5, 2])
    assert (fit.params["slope"], fit.stderr["slope"]) == approx((1.92698125, 0.10023064))


@pytest.mark.parametrize("model", ["line", lambda x, m, b: m * x + b, lambda x, m, b: np.polyval([m, b], x)])
def test_exact_data_keeps_its_stated_errors(line, model):
    fit = sw.fit(model=model, x=line["x"], y=2 * line["x"], sigma=0.1)
    assert list(fit.stderr.values()) == approx([0.01543, 0.0779], rel=1e-3)


def test_errors_in_x(line):
    fit = sw.fit(line, sigma=0.5, sigma_x=0.2)
    assert fit.stderr["slope"] == approx(0.1205, rel=1e-3)
    assert fit.stderr["slope"] == approx(np.sqrt(fit.cov[0, 0]))


def test_counts_are_weighted_by_their_fitted_values(rng):
    t = np.linspace(0, 10, 60)
    draws = rng.poisson(200 * np.exp(-t) + 20, (60, 60))
    draws[0, -1] = 0
    backgrounds = [sw.fit({"t": t, "counts": each}, "decay", sigma="sqrt(counts)").params["c"] for each in draws]
    assert np.mean(backgrounds) == approx(20, abs=0.35)


@pytest.mark.parametrize("bad", [0, -1])
def test_a_sigma_must_be_positive(line, bad):
    with pytest.raises(sw.InputError, match="row 2"):
        sw.fit(line, sigma=[1, 1, bad, 1, 1, 1, 1, 1])


@pytest.mark.parametrize(
    "options", [{"sigma": 1, "weights": 1}, {"sigma_x": 1}, {"loss": "huber", "sigma": 1, "sigma_x": 1}]
)
def test_options_that_clash_are_refused_by_name(line, options):
    with pytest.raises(sw.InputError) as caught:
        sw.fit(line, **options)
    assert all(name in str(caught.value) for name in options)


@pytest.mark.parametrize("model", ["origin", "michaelis_menten", "power", "a*log(x + 1)", "sqrt(y) = a*x"])
@pytest.mark.parametrize("option", [{"weights": "1/y^2"}, {"weights": "1/y"}, {"sigma": "0.05*y"}], ids=str)
def test_a_reading_where_the_curve_must_be_zero_is_named(model, option):
    data = {"x": [1, 2, 0, 4, 8, 16], "y": [1.7, 2.4, 0.02, 3.4, 4.0, 4.4]}
    with pytest.raises(sw.InputError, match=rf"row 2, so {next(iter(option))} "):
        sw.fit(data, model, **option)
    assert sw.fit(data, model, **option, exclude=[2]).n == 5


def test_a_stray_count_in_a_far_tail_is_no_error():
    x = np.arange(30.0)
    counts = np.r_[np.round(1000 * np.exp(-x[:-1])), 1]
    fit = sw.fit(x=x, y=counts, model="exp", sigma="sqrt(y)")
    assert fit.params["b"] == approx(-1, abs=0.03)


@pytest.mark.parametrize("model", ["line", "exp"])
@pytest.mark.parametrize("size", [1e308, 1e200, 1e-200, 1e-308])
def test_a_sigma_beyond_floating_point_is_refused(line, model, size):
    for sigma in size, f"{size / 100}*y":
        with pytest.raises(sw.InputError, match="sigma"):
            sw.fit(line, model, sigma=sigma)
    with pytest.raises(sw.InputError, match="sigma_x"):
        sw.fit(line, model, sigma=1, sigma_x=max(size, 1 / size))


@pytest.mark.parametrize("model", ["line", "exp"])
def test_extreme_weights_work_or_are_refused(line, model):
    for size in 1e250, 1e-250:
        assert sw.fit(line, model, weights=size).stderr == approx(sw.fit(line, model).stderr)
    for size in 1e308, 1e-308:
        with pytest.raises(sw.InputError, match="ratios of weights"):
            sw.fit(line, model, weights=size)
    ignored = sw.fit(line, model, sigma=[1e300, *[1] * 7])
    assert ignored.params == approx(sw.fit(line, model, exclude=[0]).params)
