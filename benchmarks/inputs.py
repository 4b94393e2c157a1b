"""Seeded inputs for the timings."""

import atexit
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers import decay


def linear(n, k=None):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, k) if k else n)
    return x, (x @ np.linspace(1, 2, k) if k else 2 * x + 1) + rng.normal(size=n)


def one_decay(n):
    x = np.linspace(0, 5, n)
    return x, decay(x, 3, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.05, n)


def decays(count, n=50):
    """One row a curve."""
    rng, x = np.random.default_rng(0), np.linspace(0, 5, n)
    a, k, c = rng.uniform([1, 0.5, 0], [5, 2, 1], (count, 3)).T[:, :, None]
    return x, decay(x, a, k, c) + rng.normal(0, 0.05, (count, n))


def long_frame(x, y):
    return pl.DataFrame(
        {"g": np.arange(len(y)).repeat(y.shape[1]), "x": np.broadcast_to(x, y.shape).ravel(), "y": y.ravel()}
    )


def lines(count, n=20):
    return long_frame(*(column.reshape(count, n) for column in linear(count * n)))


def scratch(name):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder, name)


def csv_of(make, n):
    """Written a million rows at a time, so that making it takes little memory."""
    path, frame = scratch("rows.csv"), pl.DataFrame(dict(zip("xy", make(min(n, 10**6)), strict=True)))
    with path.open("wb") as file:
        for first in range(0, n, len(frame)):
            frame.write_csv(file, include_header=not first, float_precision=6)
    return path
