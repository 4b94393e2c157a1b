"""Memory, streams and clusters give one answer, for descent and for classification."""

import logging

import numpy as np
import polars as pl
import pytest
from pytest import approx

import slopewise as sw
from slopewise.algebra import compiled
from slopewise.data.opening import from_columns
from slopewise.data.tables import Table
from slopewise.descent import epoch


class Stream(Table):
    """Columns that can only be read in order, in pieces of uneven length."""

    streams_as = "a stream"

    def __init__(self, columns, rng, count=30):
        whole = from_columns(columns)
        super().__init__(whole.piece, whole.columns)
        self.cuts = np.sort(rng.integers(1, len(whole.piece.rows), count))

    def load(self, names, most_bytes=0):
        return None

    def pieces(self, names):
        whole = next(super().pieces(names))
        return (whole.take(rows) for rows in np.split(np.arange(len(whole.rows)), self.cuts) if len(rows))


@pytest.fixture
def rows(rng):
    """Sorted and curved, with gaps."""
    x = np.sort(rng.uniform(0, 5, 6000))
    y = 3 * np.exp(-x) + 1 + rng.normal(0, 0.1, len(x))
    y[::500] = np.nan
    return {
        "x": x,
        "y": y,
        "kind": np.array(["high", "low", "mid"])[np.digitize(x + rng.logistic(size=len(x)), [1, 3])],
    }


def flat(by_class):
    return [value for row in by_class.values() for value in row.values()]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", ["poly2", "decay"])
def test_a_stream_takes_the_same_path_however_it_is_split(rows, model, seed):
    start = {"a": 1, "k": 1, "c": 0} if model == "decay" else None
    options = {"model": model, "rate": 0.005, "steps": 5, "start": start}
    stream, path = Stream(rows, np.random.default_rng(seed), 8), sw.descend(rows, **options).path
    assert sw.descend(stream, **options).path == approx(path, rel=1e-10)
    assert sw.descend(stream, **options, method="sgd", batch_size=10_000).path == approx(path, rel=1e-10)


@pytest.mark.parametrize(("model", "size"), [("line", 1), ("line", 50), ("decay", 50)])
def test_sgd_converges_on_a_sorted_stream(rows, rng, model, size):
    descent, fit = sw.descend(Stream(rows, rng), model, method="sgd", batch_size=size), sw.fit(rows, model)
    assert descent.status == "converged"
    assert all(abs(descent.params[k] - value) < 0.1 * fit.stderr[k] for k, value in fit.params.items())


@pytest.mark.parametrize(("method", "tolerance"), [("newton", 1e-6), ("batch", 1e-3), ("sgd", 0.1)])
def test_a_sorted_stream_is_classified_as_in_memory(rows, rng, method, tolerance):
    streamed, held = sw.classify(Stream(rows, rng), y="kind", method=method), sw.classify(rows, y="kind")
    assert (streamed.n, streamed.classes, streamed.notes) == (5988, held.classes, held.notes)
    assert (np.abs(streamed.values - held.values) < tolerance * held.errors).all()
    assert flat(streamed.stderr) == approx(flat(held.stderr), rel=1e-5)


def test_a_file_too_large_to_load_streams(rows, tmp_path, monkeypatch):
    pl.DataFrame(rows).write_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr("slopewise.data.tables.LOAD_BYTES", 1000)
    descent = sw.descend(tmp_path / "rows.parquet")
    assert descent.problem.data.in_fixed_order
    assert descent.params == approx(sw.descend(rows).params)
    assert sw.classify(tmp_path / "rows.parquet", y="kind").values == approx(sw.classify(rows, y="kind").values)


def test_a_cluster_runs_the_reductions_and_refuses_sgd_by_name(rows):
    distributed, dd = pytest.importorskip("distributed"), pytest.importorskip("dask.dataframe")
    options = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "silence_logs": logging.CRITICAL,
    }
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster, distributed.Client(cluster):
        frame = dd.from_pandas(pl.DataFrame(rows).to_pandas(), npartitions=2)
        for model, start in ("line", None), ("decay", {"a": 1, "k": 1, "c": 0}):
            paths = [sw.descend(data, model, rate=0.01, steps=2, start=start).path for data in (frame, rows)]
            assert paths[0] == approx(paths[1], rel=1e-10)
        assert sw.classify(frame, y="kind").values == approx(sw.classify(rows, y="kind").values)
        for verb, y in (sw.descend, "y"), (sw.classify, "kind"):
            with pytest.raises(sw.InputError, match="'sgd' cannot run on a cluster"):
                verb(frame, x="x", y=y, method="sgd")


@pytest.fixture
def matrix(rng, monkeypatch):
    """Too many values to be copied, and shuffled in runs."""
    monkeypatch.setattr(epoch, "_SINGLY", 1000)
    x = rng.normal(size=(25_001, 11)) + np.arange(11)
    return {"x": x, "y": x.sum(axis=1) + rng.normal(size=len(x)), "model": "linear", "method": "sgd"}


@pytest.mark.parametrize("size", [1, 7])
def test_the_compiled_pass_equals_numpy_in_any_layout(matrix, size, monkeypatch):
    options = matrix | {"rate": 1e-3, "steps": 1, "batch_size": size}
    monkeypatch.setattr(compiled, "_WORTH_LOADING", np.inf)
    plain = sw.descend(**options).path
    monkeypatch.setattr(compiled, "_WORTH_LOADING", -1)
    monkeypatch.setattr("slopewise.solve.linear.moments._NARROW", 0)
    for x in matrix["x"], np.asfortranarray(matrix["x"]):
        assert sw.descend(**options | {"x": x}).path == approx(plain, rel=1e-9)


@pytest.mark.parametrize("change", ["none", "correlate", "blank"])
def test_sgd_converges_on_many_rows(matrix, change):
    x = matrix["x"]
    x += x[:, :1] * (change == "correlate")
    x[::1000, 3] = np.nan if change == "blank" else x[::1000, 3]
    descent = sw.descend(**matrix, batch_size=20)
    assert descent.status == "converged"
    assert all(abs(descent.params[k] - v) < 0.1 * descent.exact.stderr[k] for k, v in descent.exact.params.items())


def test_a_function_of_all_its_rows_gets_the_right_stable_rate():
    rng, n = np.random.default_rng(0), 40_000
    x = rng.random(n)

    def running_total(x, a, b):
        return a * np.cumsum(x) / 1000 + b

    descent = sw.descend(x=x, y=running_total(x, 2, 1) + rng.normal(0, 0.1, n), model=running_total)
    design = np.c_[np.cumsum(x) / 1000, np.ones(n)]
    assert descent.max_stable_rate == approx(2 * n / np.linalg.norm(design, 2) ** 2, rel=1e-6)
