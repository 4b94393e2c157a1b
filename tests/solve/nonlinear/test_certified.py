import numpy as np
import pytest

import slopewise as sw
from benchmarks import nist

PROBLEMS = nist.problems("nonlinear")
pytestmark = pytest.mark.skipif(not PROBLEMS, reason="NIST's problems are not in ../shared/nist")


def test_digits_from_the_given_starts():
    digits = {}
    for name, problem in PROBLEMS.items():
        for i, start in enumerate(problem["starts"]):
            fit = sw.fit(nist.table("nonlinear", name), problem["formula"], start=start, errors="textbook")
            digits[name, i] = min(nist.worst_digits(fit.params, problem), 11)
            assert name == "Lanczos1" or nist.worst_digits(fit.stderr, problem, "stderr") >= 6, name
    assert {run: count for run, count in digits.items() if count < 9} == {}
    assert np.mean(list(digits.values())) >= 10.3


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_certified_minimum_with_no_start(name):
    fit = sw.fit(nist.table("nonlinear", name), PROBLEMS[name]["formula"])
    assert fit.rss == pytest.approx(float(PROBLEMS[name]["rss"]), rel=1e-7, abs=1e-24)
