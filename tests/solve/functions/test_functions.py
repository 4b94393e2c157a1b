"""Python functions as models: how they are called, and those that read their rows as a whole."""

import pickle
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import curve_fit

import slopewise as sw

T = np.linspace(0, 10, 21)


def decay(x, a, k):
    return a * np.exp(-k * x)


def integrated(t, a, k):
    return odeint(lambda y, _: -k * y, a, t)[:, 0]


def from_first(x, a, k):
    return a * np.exp(-k * (x - x[0]))


def stepped(t, a, k):
    return solve_ivp(lambda _, y: -k * y, (t[0], t[-1]), [a], t_eval=t, rtol=1e-6).y[0]


def running(x, gain):
    return gain * np.cumsum(x)


@pytest.fixture
def falling(rng):
    return {"x": T, "y": decay(T, 5, 0.3) + rng.normal(0, 0.05, len(T))}


@pytest.fixture
def rain(rng):
    x = rng.integers(0, 5, 30).astype(float)
    return x, running(x, 0.4) + rng.normal(0, 0.05, 30)


def through_origin(x, y):
    return x @ y / (x @ x)


@pytest.mark.parametrize("function", [integrated, from_first, stepped])
def test_a_whole_row_function_answers_as_its_formula_does(falling, function):
    fit, formula = sw.fit(falling, function), sw.fit(falling, decay)
    assert fit.params == approx(formula.params, rel=1e-4)
    assert fit.stderr == approx(formula.stderr, rel=1e-2)
    for x in (3, 3.3, [7.7, 0.1, 7.7, 12]):
        assert fit.predict(x) == approx(formula.predict(x), rel=1e-3)
        assert np.ravel(fit.band(x)) == approx(np.ravel(formula.band(x)), rel=1e-3)
    assert tuple(fit.invert(2)) == approx(tuple(formula.invert(2)), rel=2e-3)
    line = next(marks for marks in fit.chart().panels[0].marks if marks.label == "fit")
    assert line.y == approx(formula.predict(line.x), rel=1e-3)
    with pytest.raises(sw.InputError, match="no value at -1"):
        fit.predict(-1)


@pytest.mark.parametrize("function", [integrated, from_first])
@pytest.mark.parametrize(
    "options", [{"exclude": [0, 5]}, {"x_range": (2, 9)}, {"loss": "huber"}, {"weights": "1/y"}, {"fixed": {"a": 5}}]
)
def test_a_whole_row_function_takes_the_options_of_fit(falling, function, options):
    fit, formula = sw.fit(falling, function, **options), sw.fit(falling, decay, **options)
    assert fit.params == approx(formula.params, rel=1e-4)
    assert fit.predict(3.3) == approx(formula.predict(3.3), rel=1e-4)
    assert fit.residuals == approx(formula.residuals, abs=1e-3)
    assert fit.report().title
    assert fit.chart().panels


def test_profile_intervals_of_an_integrator(falling):
    ours, theirs = (sw.fit(falling, f, exclude=[0]).intervals(method="profile") for f in (integrated, decay))
    assert ours["k"] == approx(theirs["k"], rel=1e-4)


@pytest.mark.parametrize("how", ["blank", "exclude", "weight"])
def test_a_running_sum_gets_the_x_of_rows_that_are_not_fitted(rain, how, tmp_path):
    x, y = rain
    out = np.isin(np.arange(30), [0, 3, 4, 11])
    options = {"blank": {}, "exclude": {"exclude": np.flatnonzero(out)}, "weight": {"weights": 1.0 * ~out}}[how]
    fit = sw.fit(model=running, x=x, y=np.where(out, np.nan if how == "blank" else 99, y), **options)
    gain = through_origin(np.cumsum(x)[~out], y[~out])
    assert fit.params["gain"] == approx(gain)
    assert fit.predict(x) == approx(running(x, gain))
    assert fit.residuals == approx((y - running(x, gain))[~out], abs=1e-6)
    for name in ("fit.png", "fit.xlsx", "fit.json"):
        fit.save(tmp_path / name)


@pytest.mark.parametrize("function", [running, lambda x, gain: gain * (x - x.mean()), lambda x, gain: gain * x * T])
def test_a_function_with_no_curve_between_its_rows_refuses_new_x(function):
    fit = sw.fit(model=function, x=T, y=function(T, 0.4) + 0.01 * np.sin(9 * T))
    assert fit.predict(3) == approx(function(T, fit.params["gain"])[6])
    for ask in (lambda: fit.predict(3.3), lambda: fit.band(11), lambda: fit.asked(predict=3.3), lambda: fit.invert(1)):
        with pytest.raises(sw.InputError, match="x of the data"):
            ask()
    line = next(marks for marks in fit.chart().panels[0].marks if marks.label == "fit")
    assert line.y == approx(function(T, fit.params["gain"]))


def test_what_a_whole_row_function_cannot_do_is_refused_by_name(rain):
    x, y = rain
    with pytest.raises(sw.InputError, match="same x"):
        sw.fit(model=running, x=x, y=y).predict(2)
    with pytest.raises(sw.InputError, match="sigma_x"):
        sw.fit(model=running, x=x, y=y, sigma=0.1, sigma_x=0.1)
    with pytest.raises(sw.InputError, match="sgd"):
        sw.descend(model=running, x=x, y=y, method="sgd")


def test_the_other_verbs_give_a_running_sum_every_x(rain, tmp_path):
    x, y = rain
    y[[2, 9]] = np.nan
    kept = ~np.isnan(y)
    gain = through_origin(np.cumsum(x)[kept], y[kept])
    ranked, descent = sw.compare(models=[running, "line"], x=x, y=y), sw.descend(model=running, x=x, y=y)
    assert ranked.best.params["gain"] == approx(gain)
    assert descent.params["gain"] == approx(gain, rel=1e-4)
    for result in (ranked, descent):
        result.save(tmp_path / "figure.png")
    assert pickle.loads(pickle.dumps(ranked.best)).predict(x) == approx(running(x, gain))


@pytest.mark.parametrize("shared", [(), "gain"])
def test_each_group_gets_its_own_x(rng, shared, tmp_path):
    xs = [rng.uniform(0, 4, n) for n in (20, 17)]
    ys = [running(x, 0.4) + rng.normal(0, 0.05, len(x)) for x in xs]
    ys[0][3] = ys[1][0] = np.nan
    data = {"g": np.repeat(["a", "b"], [20, 17]), "x": np.concatenate(xs), "y": np.concatenate(ys)}
    fits = sw.fit_each(data, running, by="g", shared=shared)
    sums, kept = np.concatenate([np.cumsum(x) for x in xs]), ~np.isnan(data["y"])
    for label, x in zip("ab", xs, strict=True):
        rows = kept & (True if shared else data["g"] == label)
        gain = through_origin(sums[rows], data["y"][rows])
        assert fits[label].params["gain"] == approx(gain)
        assert fits[label].predict(x) == approx(running(x, gain))
    fits.save(tmp_path / "figure.png")


@pytest.mark.parametrize("solver", ["solve_ivp", "odeint"])
def test_an_epidemic_is_found_with_no_start_in_hundreds_of_calls(rng, solver):
    t, calls = np.arange(0.0, 100, 2), []

    def infected(t, beta, gamma):
        def change(_, y):
            return [-beta * y[0] * y[1] / 1000, beta * y[0] * y[1] / 1000 - gamma * y[1]]

        calls.append((beta, gamma))
        if solver == "odeint":
            return odeint(change, [999, 1], t, tfirst=True)[:, 1]
        return solve_ivp(change, (t[0], t[-1]), [999, 1], t_eval=t, rtol=1e-6).y[1]

    y = infected(t, 0.35, 0.1) + rng.normal(0, 5, len(t))
    fit = sw.fit(model=infected, x=t, y=y)
    tried = [pair for pair in calls if isinstance(pair[0], float)]
    assert len(tried) < 600
    assert np.isfinite(tried).all()
    best, cov = curve_fit(infected, t, y, [0.35, 0.1])
    assert list(fit.params.values()) == approx(best, rel=1e-4)
    assert list(fit.stderr.values()) == approx(np.sqrt(cov.diagonal()), rel=1e-2)
    assert sw.fit(model=infected, x=t, y=y).params == fit.params


def test_a_slow_search_that_finds_nothing_says_so():
    def wave(t, a, w):
        return odeint(lambda y, _: [y[1], -w * w * y[0]], [a, 0], t)[:, 0] + np.sin(1e3 * a * w) * t

    with pytest.raises(sw.FitError, match="start values"):
        sw.fit(model=wave, x=T, y=T**2)


def test_a_slow_fit_reports_each_call_as_progress(falling, monkeypatch):
    done = []
    monkeypatch.setattr("slopewise.solve.functions.solver.progress", lambda label, total: nullcontext(done.append))
    sw.fit(falling, from_first)
    assert not done
    sw.fit(falling, integrated)
    assert 20 < sum(done) < 500


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: [][1], lambda: np.zeros(3), lambda: None])
def test_a_trial_that_fails_is_passed_over(falling, fault):
    def touchy(x, a, k):
        return decay(x, a, k) if 0 < k < 2 else fault()

    assert sw.fit(falling, touchy).params == approx(sw.fit(falling, decay).params)


def test_a_function_that_always_fails_says_why(falling, rng):
    with pytest.raises(sw.InputError, match="KeyError: 'rate'"):
        sw.fit(falling, lambda x, a: a * {}["rate"])
    with pytest.raises(sw.InputError, match=r"shape \(3,\)"):
        sw.fit(falling, lambda x, a: a * x[:3])
    with pytest.raises(sw.InputError, match="different values each time"):
        sw.fit(falling, lambda x, a: a * x + rng.normal(size=len(x)))


def test_a_trace_is_checked_against_real_calls(falling):
    def guarded(x, a, k):
        try:
            return a * np.exp(-float(k) * x)
        except TypeError:
            return a - k * x

    expected = sw.fit(falling, decay).params
    assert sw.fit(falling, guarded).params == approx(expected)
    assert sw.fit_each(falling | {"g": ["a"] * len(T)}, guarded, by="g")["a"].params == approx(expected)


def test_a_function_may_reuse_its_output(falling):
    out = np.empty(len(T))

    def in_place(x, a, k):
        return np.multiply(a, np.exp(-k * x), out=out)

    assert sw.fit(falling, in_place).params == approx(sw.fit(falling, decay).params)


@pytest.mark.parametrize("form", [tuple, list, np.array])
@pytest.mark.parametrize("plane", [lambda x, a, b: a * x[0] + b * x[1], lambda x, a, b: np.array([a, b]) @ x])
def test_several_x_as_curve_fit_takes_them(rng, form, plane):
    u, v = rng.random((2, 12))
    y = 2 * u - 3 * v + rng.normal(0, 0.01, 12)
    fit = sw.fit(model=plane, x=form([u, v]), y=y)
    best = np.linalg.lstsq(np.c_[u, v], y)[0]
    assert list(fit.params.values()) == approx(best)
    for count in (2, 5):
        assert fit.predict(form([u[:count], v[:count]])) == approx((np.c_[u, v] @ best)[:count])
    assert fit.predict((1, 2)) == approx(best @ [1, 2])


class Decay:
    def __call__(self, x, a, k):
        return decay(x, a, k)


@pytest.mark.parametrize(
    ("function", "start", "names"),
    [
        (lambda x, *p: decay(x, *p), [1, 1], ["p0", "p1"]),
        (lambda x, a, *p: decay(x, a, p[0]), np.ones(2), ["a", "p0"]),
        (lambda x, *, a, k: decay(x, a, k), None, ["a", "k"]),
        (lambda x, *, a=1.0, k=1.0: decay(x, a, k), None, ["a", "k"]),
        (lambda x, a, k, *, c=0.0: decay(x, a, k) + c, None, ["a", "k"]),
        (lambda x, a, *, k=1.0: decay(x, a, k), {"k": 1}, ["a", "k"]),
        (lambda x, a, k, c=0.0: decay(x, a, k) + c, (1, 1), ["a", "k"]),
        (lambda x, a, shape=decay, k=1: shape(x, a, k), None, ["a", "k"]),
        (partial(lambda x, a, c, k: decay(x, a, k) + c, c=0.0), None, ["a", "k"]),
        (partial(lambda c, x, a, k: decay(x, a, k) + c, 0.0), None, ["a", "k"]),
        (np.vectorize(decay), None, ["a", "k"]),
        (Decay(), [1, 1], ["a", "k"]),
    ],
)
def test_signatures(falling, function, start, names):
    best = curve_fit(decay, T, falling["y"])[0]
    assert sw.fit(falling, function, start=start).params == approx(dict(zip(names, best, strict=True)), rel=1e-5)


def test_starts_that_do_not_match_the_signature(falling):
    with pytest.raises(sw.InputError, match="start as a list"):
        sw.fit(falling, lambda x, *p: decay(x, *p))
    with pytest.raises(sw.InputError, match="start lists 3 values"):
        sw.fit(falling, decay, start=[1, 1, 1])
