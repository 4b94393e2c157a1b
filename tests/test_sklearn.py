import numpy as np
import pytest
from pytest import approx
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from slopewise.sklearn import LinearRegressor, LogisticClassifier


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")  # the checks' small data sets are often separated
@pytest.mark.parametrize("estimator", [LinearRegressor(), LogisticClassifier()], ids=repr)
def test_the_estimators_pass_scikit_learns_checks(estimator):
    statuses = [check["status"] for check in check_estimator(estimator, on_skip=None)]
    assert statuses.count("passed") > 40


def test_the_regressor_equals_scikit_learns():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    ours, theirs = LinearRegressor().fit(x, y), LinearRegression().fit(x, y)
    assert (ours.intercept_, ours.coef_) == (approx(theirs.intercept_), approx(theirs.coef_))
    assert cross_val_score(ours, x, y) == approx(cross_val_score(theirs, x, y))


def test_the_classifier_equals_scikit_learns():
    x, y = (part[50:] for part in load_iris(return_X_y=True))
    ours, theirs = LogisticClassifier().fit(x, y), LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-12).fit(x, y)
    assert (ours.intercept_, ours.coef_) == (approx(theirs.intercept_), approx(theirs.coef_))
    assert ours.predict(x).tolist() == theirs.predict(x).tolist()


def test_the_ridge_can_be_tuned_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), LogisticClassifier())
    search = GridSearchCV(pipeline, {"logisticclassifier__ridge": [0.1, 1000]}).fit(*load_iris(return_X_y=True))
    assert search.best_params_ == {"logisticclassifier__ridge": 0.1}
    assert search.best_score_ > 0.95
