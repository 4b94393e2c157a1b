"""The other tools, called as their users would. Each returns the last fitted parameter or all of them."""

from functools import cache

import numpy as np


def linregress(x, y):
    from scipy import stats

    return stats.linregress(x, y).slope


def scikit_learn(x, y):
    from sklearn.linear_model import LinearRegression

    return LinearRegression().fit(x.reshape(len(x), -1), y).coef_[-1]


def lasso_cv(x, y):
    from sklearn.linear_model import LassoCV

    return LassoCV().fit(x, y).coef_[-1]


def intelex(x, y):
    from sklearnex.linear_model import LinearRegression

    return LinearRegression().fit(x.reshape(len(x), -1), y).coef_[-1]


def normal_equations(x, y):
    return np.linalg.solve(x.T @ x, x.T @ y)[-1]


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def curve_fit(x, y, start):
    from scipy import optimize

    return optimize.curve_fit(decay, x, y, start)[0][1]


def lmfit(x, y, start):
    return _lmfit_model().fit(y, x=x, **dict(zip("akc", start, strict=True))).params["k"].value


@cache
def _lmfit_model():
    from lmfit import Model

    return Model(decay)


def jaxopt(x, y, start):
    """Of one curve, or of each row of `y`."""
    return np.asarray(_jaxopt(y.ndim)(np.array(start, float), x, y))[..., 1]


@cache
def _jaxopt(dimensions):
    import jax
    from jaxopt import LevenbergMarquardt

    jax.config.update("jax_enable_x64", True)
    solver = LevenbergMarquardt(
        lambda p, x, y: p[0] * jax.numpy.exp(-p[1] * x) + p[2] - y, tol=1e-6, materialize_jac=True
    )

    def solve(start, x, y):
        return solver.run(start, x, y).params

    return jax.jit(solve if dimensions == 1 else jax.vmap(solve, (None, None, 0)))


def polars_slopes(frame):
    import polars as pl

    return frame.group_by("g").agg(slope=pl.cov("x", "y") / pl.var("x"))["slope"]


def polars_ols(frame):
    import polars as pl
    import polars_ols as ols

    fit = ols.compute_least_squares(pl.col("y"), pl.col("x"), add_intercept=True, mode="coefficients")
    return frame.group_by("g").agg(fit.alias("b"))["b"].explode().struct.field("x")


def pandas_polyfit(path):
    import pandas as pd

    frame = pd.read_csv(path)
    return np.polyfit(frame.x, frame.y, 1)[0]


def duckdb(path):
    import duckdb

    return duckdb.execute("select regr_slope(y, x) from read_csv(?)", [str(path)]).fetchone()[0]


STATSMODELS_SCRIPT = """
import sys, pandas, statsmodels.api as sm
frame = pandas.read_csv(sys.argv[1])
print(sm.OLS(frame.iloc[:, 1], sm.add_constant(frame.iloc[:, 0])).fit().summary())
"""
R_SCRIPT = "d <- read.csv(commandArgs(TRUE)[1]); print(summary(lm(d[[2]] ~ d[[1]])))"
