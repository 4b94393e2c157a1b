"""Slopewise's linear fit and classifier as scikit-learn estimators, for pipelines and cross-validation."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.classification.verb import classify
from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.results.restore import fit_from
from slopewise.verbs.fit import fit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError('This needs scikit-learn. Install Slopewise with its extra: pip install ".[sklearn]".') from error

__all__ = ["LinearRegressor", "LogisticClassifier"]


class LinearRegressor(RegressorMixin, BaseEstimator):
    """Least squares with an intercept. `loss="huber"` discounts rows that lie far from the fit.

    `ridge` or `lasso` penalises the coefficients of standardised columns, as in `slopewise.fit`.

    After `fit`: `coef_`, `intercept_`, and `result_`, the `Fit` with its standard errors, bands and report.
    It holds none of the rows, so neither does a pickle.
    """

    def __init__(
        self, loss: str = "squares", ridge: float | str | None = None, lasso: float | str | None = None
    ) -> None:
        self.loss, self.ridge, self.lasso = loss, ridge, lasso

    def fit(self, X: Any, y: Any) -> LinearRegressor:
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        fitted = fit(x=X, y=y, model="linear", loss=self.loss, ridge=self.ridge, lasso=self.lasso)
        self.result_ = fit_from(fitted.to_dict())
        self.intercept_, *slopes = self.result_.params.values()
        self.coef_ = np.array(slopes)
        return self

    def predict(self, X: Any) -> Array:
        X = _new_rows(self, X)
        return self.result_.predict(X)


class LogisticClassifier(ClassifierMixin, BaseEstimator):
    """Logistic regression or softmax, with the options of `slopewise.classify`.

    After `fit`: `classes_`; `coef_` and `intercept_`, with one row for two classes and otherwise one for each, the
    first all zero; and `result_`, the `Classifier`, whose classes are positions in `classes_`. It holds no rows.
    """

    def __init__(self, ridge: float | None = None, method: str = "newton") -> None:
        self.ridge, self.method = ridge, method

    def fit(self, X: Any, y: Any) -> LogisticClassifier:
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class, so there is nothing to tell apart. Give rows of two or more.")
        self.result_ = classify(x=X, y=codes, ridge=self.ridge, method=self.method).without_rows()
        values = self.result_.values
        values = values if len(values) == 1 else np.vstack([np.zeros(values.shape[1]), values])
        self.intercept_, self.coef_ = values[:, 0].copy(), values[:, 1:].copy()
        return self

    def predict(self, X: Any) -> Array:
        X = _new_rows(self, X)
        return self.classes_[self.result_.predict(X)]

    def predict_proba(self, X: Any) -> Array:
        X = _new_rows(self, X)
        return self.result_.predict_proba(X)


def _new_rows(estimator: BaseEstimator, X: Any) -> Array:
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False)
