"""New values are read as the fitted ones were, and what cannot be trusted is refused."""

import numpy as np
import pytest
from pytest import approx

import slopewise as sw


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return fit, sw.load(folder / "fit.json")


def test_one_date_cannot_turn_the_others_round(tmp_path):
    days = {"day": ["01/03/2024", "02/03/2024", "05/03/2024"], "y": [0, 1, 4]}
    for fit in reloaded(sw.fit(days, dates="dmy"), tmp_path):
        assert fit.predict(["01/04/2024"]) == approx([31])
        with pytest.raises(sw.InputError, match="04/13/2024"):
            fit.predict(["01/04/2024", "04/13/2024"])


def test_the_decimal_mark_and_missing_values_hold_for_new_values(tmp_path):
    data = {"x": ["500,0", "1.000,0", "2.000,0", "-999"], "y": [1, 2, 4, 9]}
    for fit in reloaded(sw.fit(data, decimal=",", missing=[-999]), tmp_path):
        assert fit.predict(["1.250", "1,250"]) == approx([2.5, 0.0025])
        assert fit.predict([-999, 500]) == approx([np.nan, 1], nan_ok=True)


def test_a_mask_gets_advice_that_holds_for_files():
    with pytest.raises(sw.InputError, match=r"line numbers.*filter"):
        sw.fit(sw.example(), exclude=np.arange(19) > 16)


def test_a_sigma_in_another_unit_is_refused_with_its_conversion(line):
    data = {"t": line["x"], "m (g)": line["y"], "s (mg)": np.full(8, 200), "s2 (g)": np.full(8, 0.2)}
    with pytest.raises(sw.InputError, match="s/1000"):
        sw.fit(data, x="t", y="m", sigma="s")
    converted, plain = (sw.fit(data, x="t", y="m", sigma=sigma).stderr for sigma in ("s/1000", "s2"))
    assert converted == approx(plain)


def test_a_function_that_changed_after_the_fit_is_refused(line):
    blank = 0

    def curve(x, a):
        return a * np.asarray(x) + blank

    fit = sw.fit(line, curve)
    assert fit.predict(1) == fit.params["a"]
    blank = 2
    for use in (lambda: fit.predict(1), lambda: fit.band(1), lambda: fit.residuals, lambda: str(fit)):
        with pytest.raises(sw.InputError, match="no longer"):
            use()


def test_a_blank_x_in_a_running_sum_is_refused(line):
    line["x"][1] = np.nan
    with pytest.raises(sw.InputError, match="blank in row 1"):
        sw.fit(line, lambda x, gain: gain * np.cumsum(x))
    assert sw.fit(line, lambda x, a, b: a * (x - x[0]) + b).n == 7


def test_a_complex_function_is_refused(line):
    with pytest.raises(sw.InputError, match="complex"):
        sw.fit(line, lambda x, a, k: a / (1 + 1j * k * x))


def step(x, edge, before, after):
    return np.where(x < edge, before, after)


def test_the_band_beside_a_step_holds_both_levels(rng):
    x = np.arange(20.0)
    low, high = sw.fit(model=step, x=x, y=step(x, 9.5, 1, 3) + rng.normal(0, 0.1, 20)).band(9.2)
    assert low < 1 < 3 < high
    assert "spans every gap" not in str(sw.fit(x=x, y=x**2))


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
def test_a_step_seldom_wins_on_noise(rng):
    winners = [sw.compare(models=["y = c", step], x=range(30), y=rng.normal(size=30)).best.model for _ in range(20)]
    assert winners.count("step") <= 5
