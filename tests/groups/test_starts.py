"""Curves that are fitted side by side reach the minimum that each reaches alone."""

import pytest

from benchmarks import hunt


@pytest.mark.parametrize("seed", [981799701, 981800008], ids=["a wave far from zero", "a ratio with poles"])
def test_a_pattern_among_many_minima_is_searched_further(seed):
    assert hunt.SILENT not in [outcome.verdict for outcome in hunt.grouped(seed)]
