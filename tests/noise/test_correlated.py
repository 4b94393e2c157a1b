"""Generalised least squares, against dense algebra."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

import slopewise as sw

ROWS = 50
MODELS = {
    "a + b*x": lambda x, a, b: (a + b * x, np.c_[np.ones(len(x)), x]),
    "a*exp(b*x)": lambda x, a, b: (a * np.exp(b * x), np.c_[np.exp(b * x), a * x * np.exp(b * x)]),
}
TRUTH = 10.0, -0.2


def gls(model, x, y, covariance):
    """Gauss-Newton. `covariance` is a function of the fitted values."""
    theta = np.array(TRUTH)
    for _ in range(25):
        mean, jacobian = MODELS[model](x, *theta)
        weighted = np.linalg.solve(covariance(mean), jacobian)
        cov = np.linalg.inv(jacobian.T @ weighted)
        theta = theta + cov @ weighted.T @ (y - mean)
    return theta, cov, (y - mean) @ np.linalg.solve(covariance(mean), y - mean)


def exponential(x, length):
    return np.exp(-np.abs(x[:, None] - x) / length)


def reml_length(x, sizes, jacobian, residuals):
    def deviance(log_length):
        matrix = exponential(x, np.exp(log_length)) * np.outer(sizes, sizes)
        inverse = np.linalg.inv(matrix)
        gram, score = jacobian.T @ inverse @ jacobian, jacobian.T @ inverse @ residuals
        left = residuals @ inverse @ residuals - score @ np.linalg.solve(gram, score)
        return np.linalg.slogdet(matrix)[1] + np.linalg.slogdet(gram)[1] + (len(x) - 2) * np.log(left)

    return np.exp(optimize.minimize_scalar(deviance, bounds=(-4, 2), options={"xatol": 1e-8}).x)


def readings(model, rng):
    """Unsorted, with uneven gaps and uneven scatter."""
    x, sizes = rng.uniform(0, 10, ROWS), rng.uniform(0.1, 0.2, ROWS)
    matrix = exponential(x, 0.4) * np.outer(sizes, sizes)
    y = MODELS[model](x, *TRUTH)[0] + np.linalg.cholesky(matrix) @ rng.normal(size=ROWS)
    return x, y, sizes, matrix


def assert_agrees(fit, theta, cov, deviance):
    assert list(fit.params.values()) == approx(theta, rel=1e-6)
    assert fit.cov == approx(cov, rel=1e-4)
    assert fit.deviance == approx(deviance, rel=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_serial_noise_is_estimated_by_reml(model, rng):
    x, y, sizes, _ = readings(model, rng)
    fit = sw.fit(model=model, x=x, y=y, weights=sizes**-2, noise="serial")
    mean, jacobian = MODELS[model](x, *fit.params.values())
    length = reml_length(x, sizes, jacobian, y - mean)
    matrix = exponential(x, length) * np.outer(sizes, sizes)
    theta, cov, rss = gls(model, x, y, lambda _: matrix)
    assert_agrees(fit, theta, cov * rss / (ROWS - 2), rss)
    assert fit.rho == approx(np.exp(-np.median(np.diff(np.sort(x))) / length), rel=1e-5)
    assert fit.log_likelihood == approx(stats.multivariate_normal(mean, matrix * rss / ROWS).logpdf(y), rel=1e-5)


def test_serial_noise_does_not_depend_on_units(rng):
    x, y, *_ = readings("a + b*x", rng)
    fit = sw.fit(x=x, y=y, noise="serial")
    scaled = sw.fit(x=1e6 * x + 1e9, y=1e-9 * y, noise="serial")
    dated = sw.fit({"time": pd.Timestamp("2020-01-01") + pd.to_timedelta(x, "D"), "y": y}, noise="serial")
    assert [scaled.rho, dated.rho] == approx([fit.rho] * 2, rel=1e-4)
    assert scaled.stderr["slope"] * 1e15 == approx(fit.stderr["slope"], rel=1e-4)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("systematic", "common"), [(0.3, lambda mean: 0.3 + 0 * mean), ("0.02*y", lambda mean: 0.02 * mean)]
)
def test_a_systematic_error_is_common_to_all_rows(model, systematic, common, rng):
    x, y, sizes, _ = readings(model, rng)
    fit = sw.fit({"x": x, "y": y}, model, sigma=sizes, systematic=systematic, exclude=[0])
    oracle = gls(model, x[1:], y[1:], lambda mean: np.diag(sizes[1:] ** 2) + np.outer(common(mean), common(mean)))
    assert_agrees(fit, *oracle)


@pytest.mark.parametrize("model", MODELS)
def test_a_covariance_loses_the_rows_that_are_left_out(model, rng):
    x, y, _, matrix = readings(model, rng)
    y[3] = np.nan
    fit = sw.fit(model=model, x=x, y=y, covariance=matrix, exclude=[7])
    kept = np.delete(np.arange(ROWS), [3, 7])
    x, y, matrix = x[kept], y[kept], matrix[np.ix_(kept, kept)]
    assert_agrees(fit, *gls(model, x, y, lambda _: matrix))
    assert fit.log_likelihood == approx(stats.multivariate_normal(fit.predict(x), matrix).logpdf(y))


def test_a_covariance_is_carried_through_a_left_side(rng):
    x, y, _, matrix = readings("a*exp(b*x)", rng)
    fit = sw.fit({"x": x, "y": y}, "log(y) = a + b*x", covariance=matrix)
    assert_agrees(fit, *gls("a + b*x", x, np.log(y), lambda _: matrix / np.outer(y, y)))


@pytest.mark.parametrize(("name", "delimiter"), [("cov.csv", ","), ("cov.txt", " ")])
def test_the_command_reads_a_covariance_file(name, delimiter, command, rng, tmp_path):
    x, y, _, matrix = readings("a + b*x", rng)
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "rows.csv", index=False)
    np.savetxt(tmp_path / name, matrix, delimiter=delimiter)
    code, out, errors = command("fit", tmp_path / "rows.csv", "--covariance", tmp_path / name, "--json")
    assert code == 0, errors
    assert json.loads(out)["deviance"] == approx(gls("a + b*x", x, y, lambda _: matrix)[2])


@pytest.mark.parametrize("kind", ["serial", "systematic", "covariance"])
def test_correlated_fits_are_compared_saved_and_pickled(kind, rng, tmp_path):
    x, y, sizes, matrix = readings("a*exp(b*x)", rng)
    options = {
        "serial": {"noise": "serial"},
        "systematic": {"sigma": sizes, "systematic": "0.02*y"},
        "covariance": {"covariance": matrix},
    }[kind]
    ranked = sw.compare({"x": x, "y": y}, list(MODELS), **options)
    fit = ranked.best
    assert fit.stderr == approx(sw.fit({"x": x, "y": y}, "a*exp(b*x)", **options).stderr)
    gain = 2 * (fit.log_likelihood - ranked.entries[1].fit.log_likelihood)
    assert ranked.entries[1].aicc - ranked.entries[0].aicc == approx(gain)
    fit.save(tmp_path / "fit.json")
    for copy in sw.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert (copy.rho, copy.log_likelihood) == approx((fit.rho, fit.log_likelihood))
        assert copy.intervals(0.9)["b"] == approx(fit.intervals(0.9)["b"])
        assert str(copy) == str(fit)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"noise": "serial", "x": [1, 2, 2, 3]}, "rows 1 and 2"),
        ({"covariance": np.ones((4, 4))}, "not positive definite.*row 1"),
        ({"covariance": np.eye(4) + np.eye(4, k=2) / 2}, "row 0, column 2"),
        ({"covariance": np.eye(3)}, "covariance"),
        ({"covariance": np.eye(4), "sigma": 1}, "covariance cannot be combined with sigma"),
        ({"systematic": 1}, "systematic needs sigma"),
        ({"noise": "serial", "loss": "huber"}, "serial.*huber"),
        ({"noise": "serial", "sigma_x": 1}, "sigma_x"),
        ({"noise": "poisson", "weights": 2}, "poisson.*weights"),
        ({"trials": 10}, "trials goes with"),
    ],
)
def test_bad_input_is_refused_by_name(options, said):
    with pytest.raises(sw.InputError, match=said):
        sw.fit(**{"x": [1, 2, 3, 4], "y": [1, 3, 4, 6]} | options)
