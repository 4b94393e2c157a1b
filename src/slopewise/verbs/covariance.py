"""A covariance matrix, as columns that go with the rows through skipping and exclusion."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.data.frames import is_pandas
from slopewise.noise.correlated import split_covariance
from slopewise.verbs.read import read


def covariance_as_columns(matrix: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each row's sigma and place in the matrix, as options; and the further fields of the noise model."""
    if matrix is None:
        return {}, {}
    files = (Path(matrix).absolute(),) if isinstance(matrix, str | os.PathLike) else ()
    if files:
        matrix = _numbers_in(matrix)
    sigma, correlation = split_covariance(matrix)
    if is_pandas(matrix):  # with its index, which must be that of the data
        sigma = matrix.iloc[:, 0] * 0 + sigma
    return {"sigma": sigma, "covariance": np.arange(len(sigma))}, {"correlation": correlation, "sources": files}


def _numbers_in(path: str | os.PathLike[str]) -> Array:
    import polars as pl

    return read(path).select(pl.selectors.numeric()).to_numpy()
