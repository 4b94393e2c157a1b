import pytest

from slopewise.solve.line_search import line_search


@pytest.mark.parametrize("low", [1e-4, 0.3, 0.95, 37])
def test_a_narrow_window_is_found_on_either_side_of_the_whole_step(low):
    def judge(share):
        return "too short" if share < low else "too long" if share > 1.1 * low else "good", share

    trial = line_search(judge, 30)
    assert trial.judgement == "good"
    assert low <= trial.share == trial.point <= 1.1 * low


def test_backtracking_that_fails_says_so():
    assert line_search(lambda share: ("too long", None), 3, cut=0.25) == (1 / 16, "too long", None)
