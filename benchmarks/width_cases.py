"""Every verb through each interface, on inputs that have no target."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import slopewise as sw
from benchmarks import inputs, planted
from benchmarks.harness import Case

N = 10**6


def changed(change, k=10):
    """The 1,000,000 x k problem, changed into keyword arguments of `fit`."""
    return lambda: {"model": "linear" if k else "line", **change(*inputs.linear(N, k))}


def as_frame(x, y):
    return pl.DataFrame(x).with_columns(y=y)


def saved(frame, name):
    path = inputs.scratch(name)
    frame.write_parquet(path) if name.endswith("parquet") else frame.write_excel(path)
    return path


def with_gaps(y):
    return np.where(np.arange(len(y)) % 997, y, np.nan)


def decay(n, **options):
    return lambda: {"model": "decay", **dict(zip("xy", inputs.one_decay(n), strict=True)), **options}


def plant(family):
    problem = planted.plant(family, 0)
    return {"data": problem.columns, "model": problem.formula}


def ragged(frame):
    return frame.sample(fraction=0.8, shuffle=True, seed=0)


def plate():
    rng, t = np.random.default_rng(0), np.linspace(0, 24, 97)
    top, rate, middle = rng.uniform([0.4, 0.4, 5], [1.3, 1.2, 16], (96, 3)).T
    growth = top / (1 + np.exp(rate * (middle - t[:, None]))) * (np.arange(96) % 12 < 11)
    return {"model": "sigmoid", "x": t, "y": growth + rng.normal(0.1, 0.005, growth.shape)}


def classes(n, k, count):
    x, y = inputs.linear(n, k)
    return {"x": x, "y": np.digitize(y, np.quantile(y, np.arange(1, count) / count))}


def calling(verb, then=lambda result: result.stderr):
    return lambda options: then(verb(**options))


def command(*args):
    program = Path(sys.executable).with_name("slopewise")
    return lambda folder: subprocess.run(
        [program, args[0], sw.example(), *args[1:]], cwd=folder, capture_output=True, check=True
    )


fit, each, report = calling(sw.fit), calling(sw.fit_each, lambda fits: fits.table), calling(sw.fit, str)
MILLION = {
    "column order": changed(lambda x, y: {"x": np.asfortranarray(x), "y": y}),
    "float32": changed(lambda x, y: {"x": x.astype("f4"), "y": y.astype("f4")}),
    "pandas": changed(lambda x, y: {"data": as_frame(x, y).to_pandas()}),
    "Polars": changed(lambda x, y: {"data": as_frame(x, y)}),
    "Parquet": changed(lambda x, y: {"data": saved(as_frame(x, y), "rows.parquet")}),
    "weights": changed(lambda x, y: {"x": x, "y": y, "weights": 1 + y**2}),
    "missing values": changed(lambda x, y: {"x": x, "y": with_gaps(y)}),
    "offsets": changed(lambda x, y: {"x": x + 1e6, "y": y}),
    "exact data": changed(lambda x, y: {"x": x, "y": x @ np.arange(10.0)}),
    "a text column": changed(
        lambda x, y: {"data": as_frame(x, y).with_columns(kind=np.array(list("abcde"))[np.arange(N) % 5])}
    ),
    "Huber loss": changed(lambda x, y: {"x": x, "y": y, "loss": "huber"}),
}
CASES = [
    *(Case(f"Linear, 1,000,000 x 10, {name}", make, fit) for name, make in MILLION.items()),
    Case("Line and its report, 1,000,000 rows", changed(lambda x, y: {"x": x, "y": y}, None), report),
    Case("Line and its report, 19-row CSV", lambda: {"data": sw.example()}, report),
    Case("Line, 20 rows of pandas", lambda: {"data": as_frame(*inputs.linear(20, 1)).to_pandas()}, fit),
    Case("Line, 1,000 rows of xlsx", lambda: {"data": saved(as_frame(*inputs.linear(1000, 1)), "rows.xlsx")}, fit),
    Case("Line, CSV of 80,000,000 rows", lambda: {"data": inputs.csv_of(inputs.linear, 8 * 10**7)}, fit),
    Case(
        "Decay, CSV of 10,000,000 rows", lambda: {"data": inputs.csv_of(inputs.one_decay, 10**7), "model": "decay"}, fit
    ),
    Case("Decay, 50 rows, no start", decay(50), fit),
    Case("Decay, 50 rows, Huber loss", decay(50, loss="huber"), fit),
    Case("Decay, 50 rows, errors in x", decay(50, sigma=0.05, sigma_x=0.01), fit),
    Case("Decay, 50 rows, profile intervals", decay(50), calling(sw.fit, lambda f: f.intervals(method="profile"))),
    *(Case(f"Formula, {name}", lambda name=name: plant(name), fit) for name in ("damped cosine", "three Gaussians")),
    Case("Compare 11 models, 19 rows", lambda: {"data": sw.example()}, calling(sw.compare, str)),
    Case("Plate of 96 sigmoids, 8 of them blank", plate, each),
    Case(
        "10,000 decays, ragged and shuffled",
        lambda: {"data": ragged(inputs.long_frame(*inputs.decays(10_000))), "model": "decay", "by": "g"},
        each,
    ),
    Case(
        "10,000 decays with a shared rate",
        lambda: {"data": inputs.long_frame(*inputs.decays(10_000)), "model": "decay", "by": "g", "shared": "k"},
        each,
    ),
    Case("100,000 lines, ragged and shuffled", lambda: {"data": ragged(inputs.lines(100_000)), "by": "g"}, each),
    Case("Descent, 19 rows", lambda: {"data": sw.example()}, calling(sw.descend, str)),
    Case("Descent on a decay, 50 rows", decay(50), calling(sw.descend, str)),
    Case("Classify, 150 x 4, 3 classes, with report", lambda: classes(150, 4, 3), calling(sw.classify, str)),
    Case("Classify, 200,000 x 20, 5 classes", lambda: classes(200_000, 20, 5), calling(sw.classify)),
    *(
        Case(f"The command: {' '.join(args)}", lambda: inputs.scratch("out").parent, command(*args))
        for args in (("fit", "power"), ("fit", "-o", "fit.png"), ("fit", "-o", "fit.xlsx"), ("compare",), ("descend",))
    ),
]
