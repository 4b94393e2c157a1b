import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import slopewise as sw
from slopewise.sklearn import LinearRegressor, LogisticClassifier


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")  # the checks' small data sets are often separated
@pytest.mark.parametrize(
    "estimator",
    [LinearRegressor(), LinearRegressor(ridge=1.0), LinearRegressor(lasso="auto"), LogisticClassifier()],
    ids=repr,
)
def test_the_estimators_pass_scikit_learns_checks(estimator):
    statuses = [check["status"] for check in check_estimator(estimator, on_skip=None)]
    assert statuses.count("passed") > 40


def test_the_regressor_equals_scikit_learns():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    ours, theirs = LinearRegressor().fit(x, y), LinearRegression().fit(x, y)
    assert (ours.intercept_, ours.coef_) == (approx(theirs.intercept_), approx(theirs.coef_))
    assert cross_val_score(ours, x, y) == approx(cross_val_score(theirs, x, y))


def test_the_classifier_equals_statsmodels():
    x, y = (part[50:] for part in load_iris(return_X_y=True))
    ours, theirs = LogisticClassifier().fit(x, y), sm.Logit(y == 2, sm.add_constant(x)).fit(disp=False, tol=1e-12)
    assert (ours.intercept_, ours.coef_) == (approx(theirs.params[:1]), approx(theirs.params[None, 1:]))
    assert ours.predict(x).tolist() == np.where(theirs.predict() > 0.5, 2, 1).tolist()


@pytest.mark.parametrize("rows", [300, 150_000])
@pytest.mark.parametrize("estimator", [LinearRegressor(), LinearRegressor("huber"), LogisticClassifier()], ids=repr)
def test_an_estimator_holds_no_rows(rng, estimator, rows):
    x = rng.normal(size=(rows, 2))
    y = x @ [1, 2] + rng.normal(size=rows)
    y = y > 0 if isinstance(estimator, LogisticClassifier) else y
    shipped = pickle.dumps(estimator.fit(x, y))
    assert len(shipped) < 20_000
    assert not any(value.tobytes() in shipped for value in np.sort(x[:300, 0])[1:-1])
    assert pickle.loads(shipped).predict(x[:5]) == approx(estimator.predict(x[:5]))


def test_results_without_rows_keep_their_errors_and_reports(rng, tmp_path):
    x, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    ours, whole = LinearRegressor().fit(x, y).result_, sw.fit(model="linear", x=x, y=y)
    assert (ours.stderr, ours.band([1, 2])) == (approx(whole.stderr), approx(whole.band([1, 2])))
    assert "60 used" in str(ours)
    for columns in (1, 2):
        classifier = LogisticClassifier().fit(x[:, :columns], y > 0).result_
        for name in ("model.json", "model.xlsx", "model.svg"):
            classifier.save(tmp_path / name)
        assert sw.load(tmp_path / "model.json").stderr == classifier.stderr


def test_the_ridge_can_be_tuned_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), LogisticClassifier())
    search = GridSearchCV(pipeline, {"logisticclassifier__ridge": [0.1, 1000]}).fit(*load_iris(return_X_y=True))
    assert search.best_params_ == {"logisticclassifier__ridge": 0.1}
    assert search.best_score_ > 0.95
