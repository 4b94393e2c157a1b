import json
import logging
import os
import socket

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import slopewise as sw
from benchmarks import nist


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "silence_logs": logging.CRITICAL,
    }
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def spread(client, frame):
    """The frame in partitions, of which the first and two others are empty."""
    parts = [frame.clear(), *frame.iter_slices(4000), frame.clear(), frame.clear()]
    return dd.from_map(lambda part: part, [part.to_pandas() for part in parts])


@pytest.mark.parametrize("model", ["line", "linear", "poly9", "decay"])
def test_a_cluster_agrees_with_memory(frame, spread, model):
    ours, memory = sw.fit(spread, model), sw.fit(frame, model)
    assert ours.params == approx(memory.params, rel=1e-9)
    assert ours.stderr == approx(memory.stderr, rel=1e-7)
    assert f"{memory.n:,} used" in str(ours)


def test_dask_arrays(client, rng):
    x, y = rng.random((9000, 3)), rng.random(9000)
    fit = sw.fit(model="linear", x=da.from_array(x, chunks=2000), y=da.from_array(y, chunks=3100))
    assert fit.params == approx(sw.fit(model="linear", x=x, y=y).params)
    assert sw.fit(da.from_array(np.c_[x, y], chunks=2000), "linear").params == approx(fit.params)


@pytest.mark.skipif(not nist.problems("linear"), reason="NIST's problems are not in ../shared/nist")
def test_filip_keeps_its_digits_over_partitions(client):
    problem = nist.problems("linear")["Filip"]
    fit = sw.fit(dd.from_pandas(nist.table("linear", "Filip").to_pandas(), npartitions=12), problem["formula"])
    assert nist.worst_digits(fit.params, problem) >= problem["float64_digits"] - 0.5
    assert nist.worst_digits(fit.stderr, problem, "stderr") >= 10


def test_groups_are_fitted_on_the_workers(frame, spread):
    fits, memory = (sw.fit_each(data, "decay", by="g") for data in (spread, frame))
    assert_frame_equal(fits.table, memory.table)
    assert fits["b"].params == approx(memory["b"].params)


def test_the_command_sends_a_path_to_the_scheduler(client, frame, streamed, command):
    code, output, _ = command("fit", streamed, "decay", "--scheduler", client.scheduler.address, "--json")
    assert (code, json.loads(output)["rss"]) == (0, approx(sw.fit(frame, "decay").rss))


def test_killing_a_worker_changes_nothing(frame, spread, tmp_path):
    def die_once(part):
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return part
        os._exit(1)

    fit = sw.fit(spread.map_partitions(die_once, meta=spread._meta), "decay")
    assert (tmp_path / "died").exists()
    assert fit.params == approx(sw.fit(frame, "decay").params, rel=1e-9)


def test_an_unreachable_scheduler_is_a_clear_error(command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        code, _, error = command("fit", sw.example(), "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert code == 2
    assert "Cannot reach" in error
