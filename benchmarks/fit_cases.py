"""The workloads that have a target."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import slopewise as sw
from benchmarks import inputs, peers, spectra
from benchmarks.harness import Case, Peer

START = (2, 1, 0)


def answer(fit, name=None):
    """A parameter, by default the last. The standard errors are part of the work."""
    assert fit.stderr
    return fit.params[name] if name else list(fit.params.values())[-1]


def close(ours, theirs):
    return np.allclose(np.sort(np.ravel(ours)), np.sort(np.ravel(theirs)), rtol=1e-3, atol=1e-9)


def on_arrays(name, make, ours, *others):
    """A case whose input is (x, y). Each of `others` is a peer's name, function and target."""
    rivals = [Peer(label, lambda xy, run=run: run(*xy), target) for label, run, target in others]
    return Case(name, make, lambda xy: ours(*xy), rivals, close)


def line(x, y):
    return answer(sw.fit(x=x, y=y), "slope")


def linear(x, y):
    return answer(sw.fit(model="linear", x=x, y=y))


def rate(x, y, **options):
    return answer(sw.fit(model="decay", x=x, y=y, **options), "k")


def slope_printed_by(*command):
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
    return float(re.search(r"^ *(?:slope|mass \(g\)|d\[\[1\]\]) +([\d.]+)", output, re.MULTILINE)[1])


def _wide(n, k, scikit_learn, intelex, bare):
    return on_arrays(
        f"Linear, {n:,} x {k:,}",
        lambda: inputs.linear(n, k),
        linear,
        ("scikit-learn", peers.scikit_learn, scikit_learn),
        ("scikit-learn-intelex", peers.intelex, intelex),
        ("bare normal equations", peers.normal_equations, bare),
    )


def _decays():
    x, y = inputs.decays(10_000)
    return x, y, inputs.long_frame(x, y)


CASES = [
    on_arrays(
        "Line, 10,000,000 rows",
        lambda: inputs.linear(10**7),
        line,
        ("linregress", peers.linregress, 10),
        ("scikit-learn-intelex", peers.intelex, 8),
    ),
    _wide(10**6, 10, 15, 2, 2),
    _wide(10**6, 100, 20, 2, 1.3),
    _wide(50_000, 1000, 3.5, 1.3, None),
    on_arrays(
        "Degree 5, 1,000,000 rows",
        lambda: (lambda x, y: (x, y + x**5))(*inputs.linear(10**6)),
        lambda x, y: answer(sw.fit(model="poly5", x=x, y=y)),
        ("Polynomial.fit", lambda x, y: np.polynomial.Polynomial.fit(x, y, 5).convert().coef[-1], 5),
    ),
    Case(
        "Cross-validated lasso, 200,000 x 50",
        lambda: inputs.linear(200_000, 50),
        lambda xy: answer(sw.fit(model="linear", x=xy[0], y=xy[1], lasso="auto")),
        [Peer("LassoCV", lambda xy: peers.lasso_cv(*xy), 10)],
        lambda ours, theirs: np.isclose(ours, theirs, rtol=1e-2),  # the folds and the grids differ
    ),
    on_arrays("Line, 20 rows", lambda: inputs.linear(20), line, ("linregress", peers.linregress, 1)),
    on_arrays(
        "Decay, 1,000,000 rows, only peers get a start",
        lambda: inputs.one_decay(10**6),
        rate,
        ("curve_fit", lambda x, y: peers.curve_fit(x, y, START), 2.5),
        ("JAXopt", lambda x, y: peers.jaxopt(x, y, START), 2),
    ),
    on_arrays(
        "Decay, 50 rows, start given",
        lambda: inputs.one_decay(50),
        lambda x, y: rate(x, y, start=dict(zip("akc", START, strict=True))),
        ("lmfit", lambda x, y: peers.lmfit(x, y, START), 2),
        ("curve_fit", lambda x, y: peers.curve_fit(x, y, START), None),
    ),
    on_arrays(
        "10,000 decays of 50 rows, only peers get a start",
        _decays,
        lambda x, y, frame: sw.fit_each(frame, "decay", by="g").table["k"],
        ("curve_fit loop", lambda x, y, frame: [peers.curve_fit(x, each, START) for each in y], 16),
        ("JAXopt vmap", lambda x, y, frame: peers.jaxopt(x, y, START), 2),
    ),
    Case(
        "Five overlapping peaks on a line, 1,000 rows, no start",
        spectra.overlapping,
        lambda xy: answer(sw.fit(model="5*gauss + line", x=xy[0], y=xy[1]), "slope"),
        [Peer("lmfit, with starts", lambda xy: spectra.by_lmfit(*xy), 1)],
        lambda ours, theirs: abs(ours / theirs - 1) < 1e-4,
    ),
    Case(
        "100,000 lines of 20 rows",
        lambda: inputs.lines(100_000),
        lambda frame: sw.fit_each(frame, by="g").table["slope"],
        [Peer("polars-ols", peers.polars_ols, 100), Peer("Polars group_by, slope only", peers.polars_slopes, 1)],
        close,
    ),
    Case(
        "CSV of 10,000,000 rows to a line",
        lambda: inputs.csv_of(inputs.linear, 10**7),
        lambda path: answer(sw.fit(path), "slope"),
        [Peer("pandas and polyfit", peers.pandas_polyfit, 4), Peer("DuckDB regr_slope", peers.duckdb, 1.3)],
        close,
    ),
    Case(
        "Whole command, 19-row CSV",
        sw.example,
        lambda path: slope_printed_by(Path(sys.executable).with_name("slopewise"), "fit", path),
        [
            Peer(
                "statsmodels script", lambda p: slope_printed_by(sys.executable, "-c", peers.STATSMODELS_SCRIPT, p), 3
            ),
            Peer("Rscript", lambda path: slope_printed_by("Rscript", "-e", peers.R_SCRIPT, path)),
        ],
        close,
    ),
]
