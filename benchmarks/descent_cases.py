"""Batch descent, stochastic descent and logistic regression, each on a million rows of twenty columns."""

import numpy as np

import slopewise as sw
from benchmarks.harness import Case, Peer

ROWS, COLUMNS = 1_000_000, 20
RATE, STEPS, EPOCHS = 0.005, 1000, 5


def scores():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROWS, COLUMNS))
    return rng, x, x @ rng.normal(0, 0.5, COLUMNS) + 0.3


def measurements():
    rng, x, score = scores()
    return x, score + rng.standard_normal(ROWS)


def labels():
    rng, x, score = scores()
    return x, (score + rng.logistic(size=ROWS) > 0).astype(int)


def our_batch(data):
    return sw.descend(x=data[0], y=data[1], model="linear", rate=RATE, steps=STEPS).path[STEPS]


def numpy_loop(data):
    x, y = data
    intercept, slopes = 0.0, np.zeros(COLUMNS)
    for _ in range(STEPS):
        error = y - intercept - x @ slopes
        intercept += RATE * error.mean()
        slopes += RATE * (error @ x) / len(y)
    return np.r_[intercept, slopes]


def our_sgd(data):
    return data, sw.descend(x=data[0], y=data[1], model="linear", method="sgd", steps=EPOCHS).path[-1]


def sklearn_sgd(data):
    from sklearn.linear_model import SGDRegressor

    model = SGDRegressor(penalty=None, max_iter=EPOCHS, tol=None, random_state=0).fit(*data)
    return data, np.r_[model.intercept_, model.coef_]


def cost(answer):
    (x, y), theta = answer
    return np.mean((y - theta[0] - x @ theta[1:]) ** 2) / 2


def our_logistic(data):
    return np.array(list(sw.classify(x=data[0], y=data[1]).params[1].values()))


def sklearn_logistic(solver):
    def run(data):
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=1e12, solver=solver, tol=1e-6, max_iter=1000).fit(*data)
        return np.r_[model.intercept_, model.coef_[0]]

    return run


def glum_logistic(data):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0).fit(*data)
    return np.r_[model.intercept_, model.coef_]


def within(tolerance):
    return lambda ours, theirs: bool(np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max())


LOGISTIC_PEERS = [
    Peer("scikit-learn lbfgs", sklearn_logistic("lbfgs"), 50),
    Peer("scikit-learn newton-cholesky", sklearn_logistic("newton-cholesky"), 4),
    Peer("glum", glum_logistic, 4),
]
CASES = [
    Case(
        "Batch descent, 1,000,000 x 20, 1,000 steps",
        measurements,
        our_batch,
        [Peer("NumPy loop", numpy_loop, 200)],
        within(1e-10),
    ),
    Case(
        "SGD, 1,000,000 x 20, 5 epochs, cost no worse",
        measurements,
        our_sgd,
        [Peer("SGDRegressor", sklearn_sgd, 5)],
        lambda ours, theirs: bool(cost(ours) <= cost(theirs)),
    ),
    Case("Logistic, 1,000,000 x 20", labels, our_logistic, LOGISTIC_PEERS, within(1e-3)),
]
