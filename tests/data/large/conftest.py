import numpy as np
import polars as pl
import pytest

from slopewise.data import groups, tables
from slopewise.files.formats import lines, text


@pytest.fixture
def frame(rng):
    """Sorted, with gaps, and more rows than a sample holds."""
    x = np.sort(rng.uniform(0, 10, 12_000))
    y = 3 * np.exp(-0.7 * x) + 1 + rng.normal(0, 0.05, len(x))
    y[::1000] = np.nan
    return pl.DataFrame({"x": x, "y": y, "g": rng.choice(list("abcde"), len(x))})


@pytest.fixture
def streamed(frame, tmp_path, monkeypatch):
    """The frame as a file that counts as too large for memory."""
    monkeypatch.setattr(tables, "LOAD_BYTES", 1000)
    monkeypatch.setattr(groups, "_BUCKET_BYTES", 100_000)
    monkeypatch.setattr(text, "WHOLE_BYTES", 10_000)
    monkeypatch.setattr(text, "PART_BYTES", 100_000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100_000)
    frame.write_csv(tmp_path / "large.csv")
    return tmp_path / "large.csv"
