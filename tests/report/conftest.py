import numpy as np
import pytest

import slopewise as sw

HOSTILE = ["=1+1", "<img onerror>", r"$\bad{$", "<r>&x</r>", "Sheet1!$A$1", '[a]_%#"^~']


@pytest.fixture(scope="session")
def hostile():
    """Fits whose headers and labels would be code in some format, with those names."""
    x = np.arange(12.0)
    y = 2 * x + np.sin(x)
    pairs = [sw.fit({a: x, b: y}) for a, b in zip(HOSTILE[::2], HOSTILE[1::2], strict=True)]
    return [*pairs, sw.fit({HOSTILE[2]: HOSTILE * 2, HOSTILE[0]: x**2, "y": y}, "linear", y="y")], HOSTILE


@pytest.fixture(scope="session", params=["fit", "compare", "descend", "classify", "fit_each"])
def result(request):
    """One result of each kind."""
    x = np.arange(12.0)
    if request.param == "classify":
        return sw.classify({"dose": x * 2, "outcome": list("aabababbcbcc")}, y="outcome")
    if request.param == "fit_each":
        return sw.fit_each({"run": list("ab") * 6, "x": x, "y": x + np.sin(x)}, by="run")
    return getattr(sw, request.param)(sw.example(), ["line", "origin"] if request.param == "compare" else "line")
