"""Several responses that share parameters."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx
from scipy.optimize import minimize

import slopewise as sw
from slopewise.cli.fit import fit as fit_command
from slopewise.cli.predict import predict as predict_command
from slopewise.models.statements import statements

MODEL = "A = a0*exp(-k*t); B = a0*(1 - exp(-k*t))"
APART = "A = a0*exp(-k*t); B = b0*(1 - exp(-j*t))"


def curves(t, a0=5.0, k=0.4):
    return a0 * np.exp(-k * t), a0 * (1 - np.exp(-k * t))


def reaction(n=20, seed=0, sizes=(0.05, 0.3)):
    rng, t = np.random.default_rng(seed), np.linspace(0, 10, n)
    a, b = (mean + rng.normal(0, size, n) for mean, size in zip(curves(t), sizes, strict=True))
    b[3] = np.nan
    return {"t": t, "A": a, "B": b}


def loss(data, *means):
    misses = [data[name] - mean for name, mean in zip("AB", means, strict=True)]
    return sum(np.isfinite(r).sum() * np.log(np.nansum(r**2)) for r in misses)


def least(cost, start):
    return minimize(cost, start, method="Nelder-Mead", options={"xatol": 1e-10, "fatol": 1e-12})


def messages(fit, code):
    return [note.message for note in fit.notes if note.code == code]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A = a*t; B = b*t;", ["A = a*t", "B = b*t"]),
        ("A = a*t\n  + c\n\nB =\n b*t", ["A = a*t\n  + c", "B =\n b*t"]),
        ("y = a*t\n + if(t <= b, 1, 0)", ["y = a*t\n + if(t <= b, 1, 0)"]),
        ("`a;b` = k*t", ["`a;b` = k*t"]),
    ],
)
def test_a_new_line_parts_only_whole_equations(text, expected):
    assert statements(text) == expected


def test_the_sum_of_n_ln_rss_is_least_and_a_blank_loses_one_reading():
    data = reaction()
    fit, reference = sw.fit(data, MODEL), least(lambda p: loss(data, *curves(data["t"], *p)), [5, 0.4])
    assert list(fit.params.values()) == approx(reference.x, rel=1e-6)
    assert fit.deviance == approx(reference.fun)
    assert {name: each.n for name, each in fit.responses.items()} == {"A": 20, "B": 19}
    assert fit.predict(2.0) == approx(dict(zip("AB", curves(2.0, *reference.x), strict=True)))
    assert fit.residuals["A"] == approx(data["A"] - fit.predict(data["t"])["A"])
    assert "row 3 of B" in messages(fit, "rows_skipped")[0]


@pytest.mark.parametrize("options", [{}, {"weights": "1/(1 + t)"}, {"weights": "1/(1 + y^2)"}, {"sigma": 0.2}])
def test_responses_that_share_nothing_get_their_separate_fits(options):
    data = reaction(7)
    joint = sw.fit(data, APART, **options)
    for name, equation in zip("AB", statements(APART), strict=True):
        alone = sw.fit(data, equation, **options)
        for parameter, ends in alone.intervals().items():
            assert joint.stderr[parameter] == approx(alone.stderr[parameter], rel=1e-5)
            assert joint.intervals()[parameter] == approx(ends, rel=1e-4)
        for kind in "confidence", "prediction":
            assert joint.band(3.0, kind)[name] == approx(alone.band(3.0, kind), rel=1e-5)
        assert joint.responses[name].r_squared == approx(alone.r_squared)
        assert joint.responses[name].scatter == approx(alone.scatter, rel=1e-5)
    assert tuple(joint.invert(2.5, response="B")) == approx(tuple(alone.invert(2.5)), rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"sigma": 0.2}, {"weights": "1/(1 + y^2)"}])
def test_each_equation_may_have_its_own_left_side(options):
    data, equations = reaction(9), ["A = a0*exp(-k*t)", "log(B + 2) = c + d*sqrt(t)"]
    joint, alone = sw.fit(data, "; ".join(equations), **options), sw.fit(data, equations[1], **options)
    assert joint.intervals()["d"] == approx(alone.intervals()["d"], rel=1e-5)
    assert joint.band(3.0, "prediction")["B"] == approx(alone.band(3.0, "prediction"), rel=1e-5)
    assert joint.equation.endswith(alone.equation)


def test_neither_a_unit_nor_the_order_of_rows_matters():
    data, order = reaction(), np.random.default_rng(1).permutation(20)
    fit = sw.fit(data, MODEL)
    changed = {name: column[order] for name, column in (data | {"B": data["B"] * 1e9}).items()}
    other = sw.fit(changed, "B = 1e9*a0*(1 - exp(-k*t))\nA = a0*exp(-k*t)")
    assert other.params == approx(fit.params, rel=1e-7)
    assert other.stderr == approx(fit.stderr, rel=1e-6)
    assert other.intervals()["k"] == approx(fit.intervals()["k"], rel=1e-5)


def test_responses_that_disagree_reach_the_lower_minimum_and_say_so():
    rng, t = np.random.default_rng(0), np.linspace(0, 10, 20)
    data = {"t": t, "A": 100 + 1.0 * t + rng.normal(0, 0.3, 20), "B": 3.0 * t + rng.normal(0, 0.01, 20)}
    fit = sw.fit(data, "A = a + b*t; B = b*t")
    minima = [least(lambda p: loss(data, p[0] + p[1] * t, p[1] * t), [100, b]).fun for b in (1, 3)]
    assert abs(minima[0] - minima[1]) > 10
    assert fit.deviance == approx(min(minima))
    assert messages(fit, "responses_disagree")


def test_a_badly_fitted_response_may_take_the_lead_from_a_precise_one():
    rng, t = np.random.default_rng(0), np.linspace(0, 10, 15)
    for sizes in (0.002, 0.02), (0.02, 0.002):
        means = curves(t, 5, 0.2)[0], curves(t, 4, 0.9)[1]
        data = {"t": t, "A": rng.normal(means[0], sizes[0]), "B": rng.normal(means[1], sizes[1])}
        minima = [least(lambda p, d=data: loss(d, *curves(t, *p)), start).fun for start in ([5, 0.2], [4, 0.9])]
        assert sw.fit(data, MODEL).deviance == approx(min(minima))


@pytest.mark.parametrize("sizes", [(0, 0.3), (0, 0)])
def test_a_response_may_be_exact(sizes):
    fit = sw.fit(reaction(sizes=sizes), MODEL)
    assert fit.params == approx({"a0": 5, "k": 0.4}, rel=1e-9)
    assert max(fit.stderr.values()) < 1e-6
    assert "responses_disagree" not in [note.code for note in fit.notes]


def test_one_equation_need_have_no_value_on_the_rows_of_another():
    data = reaction() | {"u": np.r_[1.0, np.nan, np.arange(2.0, 20)]}
    data["B"][0] = np.nan
    fit = sw.fit(data, "A = a0*exp(-k*t); B = c*log(t) + d*u")
    assert [each.n for each in fit.responses.values()] == [20, 17]
    assert fit.predict([2.0, 3.0]) == fit.predict({"t": 2.0, "u": 3.0})
    assert "predicted B" in str(fit.asked(predict=[2.0, 3.0]))


@pytest.mark.parametrize("sigma", [{"A": 0.05, "B": "sB"}, {"A": np.full(20, 0.05), "B": 0.3}, "A = 0.05; B = sB"])
def test_sigma_by_response(sigma):
    data = reaction() | {"sB": np.r_[np.full(3, 0.3), np.nan, np.full(16, 0.3)]}

    def chi_square(p):
        a, b = curves(data["t"], *p)
        return np.sum(((data["A"] - a) / 0.05) ** 2) + np.nansum(((data["B"] - b) / 0.3) ** 2)

    fit = sw.fit(data, MODEL, sigma=sigma)
    assert (fit.n, fit.deviance) == (39, approx(least(chi_square, [5, 0.4]).fun))


def test_counts_are_fitted_by_their_likelihood():
    rng, t = np.random.default_rng(0), np.linspace(0.5, 10, 20)
    data = {"t": t} | dict(zip("AB", rng.poisson(curves(t, 80)), strict=True))

    def cost(p):
        return sum((mean - data[name] * np.log(mean)).sum() for name, mean in zip("AB", curves(t, *p), strict=True))

    fit = sw.fit(data, MODEL, noise="poisson")
    assert list(fit.params.values()) == approx(least(cost, [80, 0.4]).x, rel=1e-5)
    assert fit.band(9.0, "prediction")["A"][0] >= 0
    assert "Deviance" in str(fit)


def test_outliers_and_drift_are_found_within_their_response():
    data = reaction(200)
    data["A"][50] += 0.6
    data["B"] += 0.5 * np.convolve(np.random.default_rng(2).normal(size=214), np.ones(15) / 15**0.5, "valid")
    fit = sw.fit(data, APART)
    assert [message[:9] for message in messages(fit, "outlier")] == ["A: Row 50"]
    assert [message[:2] for message in messages(fit, "serial_correlation")] == ["B:"]
    assert fit.errors == "serial"
    assert fit.stderr["j"] == approx(sw.fit(data, statements(APART)[1]).stderr["j"], rel=1e-3)
    assert fit.stderr["k"] == approx(fit.alternatives["textbook"]["k_stderr"])


def test_it_is_saved_pickled_and_exported_whole(tmp_path):
    data = dict(zip(("t (s)", "A (mM)", "B (V)"), reaction().values(), strict=True))
    fit = sw.fit(data, "A = a0*exp(-k*t); B = g*a0*(1 - exp(-k*t))", exclude=[5])
    assert fit.units == {"a0": "mM", "k": "1/s", "g": "V/mM"}
    for extension in ".json", ".tex", ".xlsx", ".html":
        fit.save(tmp_path / f"fit{extension}")
    (tmp_path / "bare.json").write_text(json.dumps(fit.to_dict()))
    for twin in sw.load(tmp_path / "fit.json"), sw.load(tmp_path / "bare.json"), pickle.loads(pickle.dumps(fit)):
        assert twin.band(1.0, "prediction")["B (V)"] == approx(fit.band(1.0, "prediction")["B"])
        assert twin.stderr == approx(fit.stderr)
        assert [panel.y_label for panel in twin.chart().panels] == ["A (mM)", "B (V)"]
    assert str(sw.load(tmp_path / "fit.json")) == str(fit)
    assert (tmp_path / "fit.tex").read_text().count(r"\exp") == 2
    assert "response&gt;" not in (tmp_path / "fit.html").read_text()


def test_the_command_predicts_each_response(tmp_path):
    table, saved = str(tmp_path / "reaction.csv"), str(tmp_path / "fit.json")
    pl.DataFrame(reaction()).fill_nan(None).write_csv(table)
    assert "predicted B" in CliRunner().invoke(fit_command, [table, MODEL, "--predict", "2", "-o", saved]).output
    header = CliRunner().invoke(predict_command, [saved, table]).output.splitlines()[0]
    assert {"t", "A_value", "B_value", "B_low"} <= set(header.split(","))


def test_models_of_the_same_responses_are_compared_by_likelihood():
    data = reaction()
    ranked = sw.compare(data, [MODEL, APART, "A = a0*exp(-k*t)"])
    aicc = {entry.model: entry.aicc for entry in ranked.entries}
    charges = [2 * k + 2 * k * (k + 1) / (39 - k - 1) for k in (4, 6)]
    gain = ranked.fits[MODEL].deviance - ranked.fits[APART].deviance
    assert aicc[MODEL] - aicc[APART] == approx(gain + charges[0] - charges[1])
    assert list(ranked.not_applied) == ["A = a0*exp(-k*t)"]
    assert "Models of A and B" in str(ranked)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: sw.fit(d, MODEL, loss="huber"), "huber.*several responses"),
        (lambda d: sw.fit(d, MODEL, noise="serial"), "serial.*several responses"),
        (lambda d: sw.fit(d, MODEL, sigma=0.1, sigma_x=0.1), "sigma_x.*several responses"),
        (lambda d: sw.fit(d, MODEL, sigma={"A": 0.1}), "no value for 'B'"),
        (lambda d: sw.fit(d, MODEL, sigma={"A": 0.1, "C": 0.1}), "names 'C'"),
        (lambda d: sw.fit(d, "A = a*t; B = b*A"), "'A' is a response"),
        (lambda d: sw.fit(d, "A = a*t; A = b*t"), "two equations"),
        (lambda d: sw.fit(d, "A = a*t; log(B - 1) = b*t"), r"^ln\(B - 1\) has no value in row 0"),
        (lambda d: sw.fit(d, "A = decay; B = b*t"), "'decay' is a named model"),
        (lambda d: sw.fit(d, "A = a*t; b*t"), "names no response"),
        (lambda d: sw.fit(d, "A = a*t; B = b*log(t)"), r"^ln\(t\) has no value in row 0"),
        (lambda d: sw.fit(d | {"B": np.where(d["t"] > 9, d["B"], np.nan)}, MODEL), "pass through all 2"),
        (lambda d: sw.fit(d | {"B": d["B"] * np.nan}, MODEL), "'B' has no rows"),
        (lambda d: sw.fit_each(d | {"g": ["u", "v"] * 10}, MODEL, by="g"), "fit_each.*several responses"),
        (lambda d: sw.descend(d, MODEL), "descend.*several responses"),
        (lambda d: sw.fit(d, MODEL).invert(2.0), "response="),
        (lambda d: sw.fit(d, MODEL).asked(limits=True), "limits.*several responses"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(call, words):
    with pytest.raises(sw.InputError, match=words):
        call(reaction())
