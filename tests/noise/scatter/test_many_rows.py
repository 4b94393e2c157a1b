import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import slopewise as sw
from benchmarks.scatter import autoregressive

N = 300_000


def influence_on_slope(x):
    return (x - x.mean()) / np.sum((x - x.mean()) ** 2)


@pytest.mark.parametrize("n", [5000, N])
def test_the_far_rows_of_a_skewed_x_rule_the_error(rng, n):
    ratios = []
    for _ in range(5):
        x = rng.lognormal(0, 1.5, n)
        sigma = 0.05 * (2 * x + 1)
        fit = sw.fit(x=x, y=2 * x + 1 + rng.normal(0, sigma))
        ratios.append(fit.stderr["slope"] / np.linalg.norm(influence_on_slope(x) * sigma))
    assert np.median(ratios) == pytest.approx(1, abs=0.3)
    assert min(ratios) > 0.4


@pytest.mark.parametrize("rho", [0.5, 0.99])
@pytest.mark.parametrize("holder", ["memory", "stream", "dask"])
def test_sorted_rows_are_judged_for_drift(rng, rho, holder, tmp_path, monkeypatch):
    x = np.linspace(1, 100, N)
    table = {"x": x, "y": 2 * x + autoregressive(rng, N, rho)}
    if holder == "stream":
        monkeypatch.setattr("slopewise.data.tables.LOAD_BYTES", 1000)
        pl.DataFrame(table).write_parquet(tmp_path / "rows.parquet")
        table = tmp_path / "rows.parquet"
    if holder == "dask":
        table = pytest.importorskip("dask.dataframe").from_dict(table, npartitions=7)
    fit, influence = sw.fit(table, x="x", y="y"), influence_on_slope(x)
    variance = 2 * influence @ lfilter([1], [1, -rho], influence) - influence @ influence
    assert fit.errors == "serial"
    assert fit.stderr["slope"] == pytest.approx(np.sqrt(variance), rel=0.3)


def test_the_report_says_that_unsorted_rows_were_not(rng):
    x = rng.random(N)
    assert "Serial scatter was not judged" in " ".join(str(sw.fit(x=x, y=x + rng.normal(size=N))).split())
