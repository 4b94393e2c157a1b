"""pandas objects whose labels and positions disagree."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopewise as sw

FRAME = pd.DataFrame({"x": np.arange(1.0, 9), "s": np.arange(1.0, 9) / 10, "g": list("abababab")})
FRAME["y"] = 3 * FRAME.x + [0.1, -0.1, -0.1, 0.1] * 2
F, BACK = FRAME, FRAME[::-1]
MISPAIRED = {
    "y": lambda: sw.fit(x=F.x, y=BACK.y),
    "weights": lambda: sw.fit(x=F.x, y=F.y, weights=BACK.s),
    "sigma beside a frame": lambda: sw.fit(F, x="x", y="y", sigma=BACK.s),
    "sigma_x": lambda: sw.fit(F, x="x", y="y", sigma="s", sigma_x=BACK.s),
    "a frame as x": lambda: sw.fit(model="linear", x=BACK[["x", "s"]], y=F.y),
    "a dict as x": lambda: sw.fit(model="linear", x={"a": F.x, "b": BACK.s}, y=F.y.to_numpy()),
    "a dict": lambda: sw.fit({"x": F.x, "y": BACK.y}),
    "beside a dict": lambda: sw.fit({"x": F.x}, y=BACK.y),
    "beside a file": lambda: sw.fit(sw.example(), x=(s := pd.Series(range(19))), y=s[::-1]),
    "shifted": lambda: sw.fit(x=F.x[1:], y=F.y[:-1]),
    "by": lambda: sw.fit_each(F, x="x", y="y", by=BACK.g),
    "by and arrays": lambda: sw.fit_each(x=F.x, y=F.y, by=BACK.g),
    "sigma of groups": lambda: sw.fit_each(F, x="x", y="y", by="g", sigma=BACK.s),
    "several y": lambda: sw.fit_each(x=BACK.x, y=F[["y", "s"]]),
    "sigma of several y": lambda: sw.fit_each(F, x="x", y=["y", "s"], sigma=BACK.s),
    "a matrix of y": lambda: sw.fit_each(x=F.x, y=F[["y", "s"]].to_numpy(), weights=BACK.s),
    "compare": lambda: sw.compare(F, x="x", y=BACK.y),
    "descend": lambda: sw.descend(x=F.x, y=BACK.y),
    "classify": lambda: sw.classify(x=F[["x"]], y=BACK.g),
    "predict": lambda: sw.fit(F, "y = a*x + b*s^2").predict({"x": F.x, "s": BACK.s}),
}


@pytest.mark.parametrize("case", MISPAIRED)
def test_indexes_that_disagree_are_refused(case):
    with pytest.raises(sw.InputError, match=r"index of .* differs.*reindex"):
        MISPAIRED[case]()


def test_the_advice_pairs_by_label_or_by_position():
    assert sw.fit(x=F.x, y=BACK.y.reindex(F.index)).params["slope"] == approx(3)
    assert sw.fit(x=F.x, y=BACK.y.to_numpy()).params["slope"] == approx(-3)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([0, 0, 1, 1, 2, 2, 3, 3],) * 2,
        (range(8), list("abcdefgh")),
        (pd.date_range("2024-03-01", periods=8), pd.MultiIndex.from_product([range(2), range(4)])),
    ],
)
def test_equal_or_unrelated_indexes_pair_by_position(first, second):
    assert sw.fit(x=F.x.set_axis(first), y=F.y.set_axis(second)).params["slope"] == approx(3)


def test_the_sigma_of_new_readings_is_not_paired_against_its_labels():
    with pytest.raises(sw.InputError, match="index"):
        sw.fit(x=F.x, y=F.y, sigma=F.s).band(F.x, "prediction", sigma=BACK.s)
