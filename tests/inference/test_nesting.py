import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

import slopewise as sw

X = np.linspace(0.5, 10, 30)


def test_neighbours_in_the_table_get_the_f_test(rng):
    y = 1 + X + 0.02 * X**2 + rng.normal(0, 0.3, 30)
    result = sw.compare(models=["line", "poly2"], x=X, y=y, errors="textbook")
    small, large = (sm.OLS(y, np.vander(X, k)).fit() for k in (2, 3))
    (test,) = result.tests.values()
    assert (test.statistic, test.p_value) == approx(large.compare_f_test(small)[:2])
    assert str(test) in " ".join(str(result).split())
    assert result.to_dict()["tests"][0]["dof"] == [1, 27]


@pytest.mark.parametrize(
    ("models", "nested"),
    [
        (("exp", "decay"), True),
        (("origin", "power"), True),
        (("michaelis_menten", "dose_response"), True),
        (("b*exp(-x/tau)", "a*exp(-k*x) + m*x + c"), True),
        (("line", "decay"), False),
        (("log", "poly3"), False),
        (("line", "log"), False),
    ],
)
def test_nesting_is_found_however_the_models_are_written(rng, models, nested):
    result = sw.compare(models=models, x=X, y=1 + 8 * X / (3 + X) + rng.normal(0, 0.1, 30))
    if nested:
        assert result.test(*models).dof[0] >= 1
    else:
        with pytest.raises(sw.InputError, match="not nested"):
            result.test(*models)


@pytest.mark.parametrize("options", [{}, {"weights": "1/y"}, {"loss": "huber"}], ids=str)
def test_one_more_term_is_tested_as_its_own_p_value_is(rng, options):
    x = np.geomspace(1, 100, 40)
    result = sw.compare(models=["line", "poly2"], x=x, y=(5 + 2 * x) * (1 + 0.05 * rng.normal(size=40)), **options)
    assert result.test("line", "poly2").p_value == approx(result.fits["poly2"].p_values["c2"], rel=1e-4)
