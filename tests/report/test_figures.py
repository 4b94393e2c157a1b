"""What the Matplotlib objects and the workbook's charts hold."""

import zipfile

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy import stats

import slopewise as sw
from slopewise.formatting import interval, plus_minus

pytestmark = pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
DOSES = np.repeat([0, *np.logspace(-9, -4, 8)], 3)
X = np.linspace(1, 10, 14)


def noise(count, size=1.0):
    return np.random.default_rng(count).normal(0, size, count)


def response(ec50=1e-7):
    return 5 + 95 * DOSES / (DOSES + ec50) + noise(len(DOSES), 3)


@pytest.fixture(scope="module")
def dose():
    return sw.fit({"dose (M)": DOSES, "response (%)": response()}, "dose_response")


def lines_of(names):
    table = {"x": X} | {name: (i + 1) * X + noise(len(X)) for i, name in enumerate(names)}
    return sw.fit_each(table, x="x", y=list(names))


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def curves_of(ax):
    return [line for line in ax.lines if len(line.get_xdata()) > 50]


def test_a_zero_dose_stands_at_a_break_of_a_logarithmic_axis(dose):
    figure = dose.plot()
    figure.draw_without_rendering()
    main, below = figure.axes
    control = main.lines[0].get_xdata()[0]
    assert main.get_xscale() == "log"
    assert main.get_xlim()[0] < control < 1e-9
    assert (below.get_xticks()[0], below.get_xticklabels()[0].get_text()) == (control, "0")


@pytest.mark.parametrize(("intercept", "scale"), [(0, "log"), (50, "linear")])
def test_a_wide_calibration_line_stays_straight(intercept, scale):
    x = np.logspace(-1, 2, 10)
    ax = sw.fit({"x": x, "y": intercept + 3 * x * (1 + noise(10, 0.01))}, weights="1/x^2").plot().axes[0]
    assert (ax.get_xscale(), ax.get_yscale()) == (scale, scale)


def test_means_carry_their_standard_errors(dose):
    ax = dose.plot(points="mean").axes[0]
    replicates = response().reshape(-1, 3)
    assert ax.lines[0].get_ydata() == approx(replicates.mean(axis=1))
    bars = np.array(ax.containers[0].lines[2][0].get_segments())
    assert np.ptp(bars[:, :, 1], axis=1) / 2 == approx(stats.sem(replicates, axis=1))


def test_errors_in_x_have_bars():
    ax = sw.fit({"x": X, "y": X + noise(14)}, sigma=1, sigma_x=0.25).plot().axes[0]
    (across,) = (bars for bars in ax.containers if bars.has_xerr)
    assert np.ptp(np.array(across.lines[2][0].get_segments())[:, :, 0], axis=1) == approx(0.5)


def test_residuals_are_weighted_as_the_fit_was():
    y = np.random.default_rng(0).poisson(20 * X)
    counts, weighted = sw.fit({"x": X, "y": y}, noise="poisson"), sw.fit({"x": X, "y": y}, weights="1/x^2")
    for fit, sigma in ((counts, counts.predict(X) ** 0.5), (weighted, X)):
        assert fit.plot().axes[1].lines[0].get_ydata() == approx((y - fit.predict(X)) / sigma, rel=1e-4)


def test_each_level_of_a_second_x_has_a_curve():
    s, i = np.tile(X, 3), np.repeat([0, 5, 20], len(X))
    fit = sw.fit({"S": s, "I": i, "v": 10 * s / (3 + 0.6 * i + s) + noise(42, 0.1)}, "v = V*S/(K*(1 + I/Ki) + S)")
    ax = fit.plot().axes[0]
    assert legend_of(ax) == ["I = 0", "I = 5", "I = 20"]
    x, y = curves_of(ax)[2].get_data()
    assert y == approx(fit.predict({"S": x, "I": np.full(len(x), 20)}))


def test_a_pole_is_neither_crossed_nor_allowed_to_flatten_the_points():
    y = 2 / (X - 5.4) + noise(14, 0.1)
    ax = sw.fit({"x": X, "y": y}, "a/(x - b)", start={"b": 5.4}).plot().axes[0]
    curve = curves_of(ax)[0].get_ydata()
    assert not (curve[1:] * curve[:-1] < 0).any()
    assert np.ptp(ax.get_ylim()) < 2 * np.ptp(y)


def test_eight_groups_differ_in_colour_and_marker_and_nine_take_a_grid():
    (ax,) = lines_of("abcdefgh").plot().axes
    assert legend_of(ax) == list("abcdefgh")
    assert len({line.get_color() for line in curves_of(ax)}) == 8
    assert len({line.get_marker() for line in ax.lines} - {"None"}) == 8
    assert len(lines_of("abcdefghi").plot().axes) == 9


def test_wells_lie_as_on_their_plate_and_share_their_limits():
    wells = {ax.get_title(): ax for ax in lines_of(["B2", "A10", "A2", "B10"]).plot(layout="grid").axes}
    a2, a10, b2 = (wells[name].get_position() for name in ("A2", "A10", "B2"))
    assert (a2.x0, a2.y0) == (b2.x0, a10.y0)
    assert a2.x0 < a10.x0
    assert a2.y0 > b2.y0
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in wells.values()}) == 1


def test_two_fits_on_one_axes_share_a_zero_but_no_colour(dose):
    ax = Figure().subplots()
    dose.plot(ax, label="first")
    sw.fit({"dose (M)": DOSES / 100, "y": response()}, "dose_response").plot(ax, label="_second $x$")
    ax.figure.draw_without_rendering()
    first, second = curves_of(ax)
    assert first.get_color() != second.get_color()
    assert first.get_xdata()[0] == second.get_xdata()[0] < 1e-11
    assert legend_of(ax) == ["first", "_second $x$"]


def test_the_equation_is_typeset_and_a_title_is_not(dose):
    assert r"\dfrac" in dose.plot().axes[0].get_title()
    figure = dose.plot(title=r"$\nonsense$", x_label="c", size=(3.3, 2.5))
    figure.draw_without_rendering()
    assert (figure.axes[0].get_title(), figure.axes[1].get_xlabel()) == (r"$\nonsense$", "c")
    assert tuple(figure.get_size_inches()) == (3.3, 2.5)


def test_long_names_stay_inside_a_column_wide_figure():
    name = "Concentration of the fluorescent product in the supernatant after washing (µmol/L)"
    figure = sw.fit({"x": X, name: np.sin(X / 2) + noise(14, 0.05)}, "poly5").plot(size=(3.3, 2.9))
    figure.draw_without_rendering()
    for text in (figure.axes[0].title, figure.axes[0].yaxis.label):
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())


def test_the_workbook_follows_the_options(dose, tmp_path):
    dose.save(tmp_path / "fit.xlsx", y_scale="log", title="Mine", size=(5, 4))
    with zipfile.ZipFile(tmp_path / "fit.xlsx") as book:
        chart = book.read("xl/charts/chart1.xml").decode()
    assert chart.count("logBase") == 2
    assert "Mine" in chart


@pytest.mark.parametrize(
    "option",
    [{"x_scale": "ln"}, {"size": (3, 0)}, {"size": "big"}, {"color": "bleu"}, {"title": 3}, {"layout": "grid"}],
)
def test_a_bad_option_is_refused_by_name(dose, option):
    with pytest.raises(sw.InputError, match=f"^{next(iter(option))}"):
        dose.plot(**option)


def test_a_logarithmic_axis_owns_up_to_the_points_it_loses():
    assert (
        "1 point " in sw.fit({"x": X, "y": X - 1.5 + noise(14, 0.01)}).plot(y_scale="log").axes[0].texts[0].get_text()
    )
    with pytest.raises(sw.InputError, match="y_scale"):
        sw.fit({"x": X, "y": noise(14) - 9}).plot(y_scale="log")


def test_the_numbers_of_a_pair_share_their_notation_and_last_digit():
    assert plus_minus(1.152e7, 2.81e6) == "1.152e7 ± 2.81e6"
    assert plus_minus(-0.0240866, 4.95e-5) == "-0.0240866 ± 0.0000495"
    assert interval(8.8e-8, 2.4587e-5, 5e-7) == "8.8e-8 to 2.4587e-5"
