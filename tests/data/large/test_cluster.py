import datetime as dt
import json
import logging
import os
import socket
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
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
    ours, memory = (sw.fit(data, model, errors="textbook") for data in (spread, frame))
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
    fit = sw.fit(
        dd.from_pandas(nist.table("linear", "Filip").to_pandas(), npartitions=12), problem["formula"], errors="textbook"
    )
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


@pytest.mark.parametrize("convert", [True, False])
def test_columns_of_objects_have_the_kinds_that_they_have_in_memory(client, rng, convert):
    frame = pd.DataFrame(
        {
            "price": [Decimal(int(cents)) / 100 for cents in rng.integers(100, 999, 60)],
            "mass": pd.Series([None] * 20 + rng.random(40).tolist(), dtype=object),
            "day": [dt.date(2024, 3, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 50, 60)],
            "sent": [f"{day:02}/03/2024" for day in sorted(rng.integers(1, 16, 60))],
            "level": ["-", *(f"{value:.2f}" for value in rng.random(59))],
            "soil": rng.choice(["sand", "clay"], 60),
            "batch": pd.Categorical(rng.choice(["1", "2"], 60)),
            "y": rng.random(60),
        }
    )
    with dask.config.set({"dataframe.convert-string": convert}):
        ours = sw.fit(dd.from_pandas(frame, npartitions=3), "linear")
    assert list(ours.params) == ["intercept", "price", "mass", "day", "sent", "level", "soil[sand]", "batch[2]"]
    assert ours.params == approx(sw.fit(frame, "linear").params)


def test_missing_values_and_dates_in_dask_arrays(client):
    days = da.from_array(np.arange("2024-03-01", "2024-03-07", dtype="M8[D]"), chunks=2)
    fit = sw.fit(x=days, y=da.from_array(np.array([1, 3, -999, 7, 9, 11]), chunks=3), missing=[-999])
    assert fit.params == approx({"slope": 2, "intercept": 1})


def test_dask_series_in_another_order_are_refused(client, line):
    frame = pd.DataFrame(line)
    lazy, backwards = (dd.from_pandas(each, npartitions=2, sort=False) for each in (frame, frame[::-1]))
    for y in (lazy.y, frame.y):
        assert sw.fit(x=lazy.x, y=y).params["slope"] == approx(2.99761905)
    for y in (backwards.y, frame.y[::-1]):
        with pytest.raises(sw.InputError, match="index"):
            sw.fit(x=lazy.x, y=y)


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["123456789012345678", "123456789012345679"]])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_labels_of_a_large_file_stay_as_written(client, streamed, labels, on_cluster):
    """The second label first appears far beyond the sample."""
    rows = (f"{label},{i},{slope * i}\n" for slope, label in enumerate(labels, 1) for i in range(9000))
    streamed.write_text("lot,x,y\n" + "".join(rows))
    fits = sw.fit_each(streamed, by="lot", scheduler=client if on_cluster else None)
    assert fits.keys() == labels
    assert fits.table["slope"].to_list() == approx([1, 2])
    assert fits[labels[1]].params["slope"] == approx(2)
