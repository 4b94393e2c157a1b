import pytest

import slopewise as sw
from benchmarks import nist

PROBLEMS = nist.problems("linear")
pytestmark = pytest.mark.skipif(not PROBLEMS, reason="NIST's problems are not in ../shared/nist")
NAMED = {"Norris": "line", "Pontius": "poly2", "NoInt1": "origin", "Filip": "poly10", "Wampler5": "poly5"}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_digit_that_float64_allows(name):
    problem = PROBLEMS[name]
    fit = sw.fit(nist.table("linear", name), problem["formula"], errors="textbook")
    assert nist.worst_digits(fit.params, problem) >= problem["float64_digits"] - 0.5
    if float(problem["rss"]):
        assert nist.worst_digits(fit.stderr, problem, "stderr") >= 10
        assert nist.digits(fit.rss, float(problem["rss"])) >= 10


@pytest.mark.parametrize("name", NAMED)
def test_a_named_model_has_the_digits_of_its_formula(name):
    table = nist.table("linear", name)
    named, typed = (sw.fit(table, model, x="x", y="y") for model in (NAMED[name], PROBLEMS[name]["formula"]))
    assert sorted(named.params.values()) == pytest.approx(sorted(typed.params.values()), rel=1e-14)
