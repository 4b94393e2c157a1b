"""Recognise other libraries' frames and series, none of which we import for the purpose.

Narwhals knows them. It takes longer to load than a small fit takes to run, so it is not asked about plain types.
"""

import os
from collections.abc import Mapping
from types import ModuleType, NoneType
from typing import Any

import numpy as np

from slopewise.columns import listed
from slopewise.errors import InputError

_PLAIN = (np.ndarray, np.generic, list, tuple, range, dict, str, int, float, NoneType, os.PathLike)


def _narwhals() -> ModuleType:
    from narwhals import dependencies

    return dependencies


def is_pandas_series(values: Any) -> bool:
    return not isinstance(values, _PLAIN) and _narwhals().is_pandas_like_series(values)


def is_pandas(data: Any) -> bool:
    """A frame or a series."""
    return not isinstance(data, _PLAIN) and (is_pandas_series(data) or _narwhals().is_pandas_like_dataframe(data))


def is_polars_series(values: Any) -> bool:
    return not isinstance(values, _PLAIN) and _narwhals().is_polars_series(values)


def has_pandas_type(values: Any) -> bool:
    """Whether it holds one of the types that pandas adds to NumPy's, such as categories or nullable integers."""
    return not isinstance(values, _PLAIN) and _narwhals().is_pandas_like_dtype(getattr(values, "dtype", None))


def is_arrow_array(values: Any) -> bool:
    if isinstance(values, _PLAIN):
        return False
    return _narwhals().is_pyarrow_chunked_array(values) or hasattr(values, "__arrow_c_array__")


def is_dask(values: Any) -> bool:
    """A Dask frame, series or array, of which Narwhals knows only the first."""
    return type(values).__module__.startswith("dask")


def is_frame(data: Any) -> bool:
    if isinstance(data, _PLAIN):
        return False
    known = _narwhals()
    if known.is_pandas_like_dataframe(data) or known.is_dask_dataframe(data) or known.is_polars_lazyframe(data):
        return True
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")  # Polars, and any table in Arrow's format


def has_named_columns(data: Any) -> bool:
    return isinstance(data, Mapping) or is_frame(data)


def columns_of(data: Any) -> Mapping[Any, Any]:
    """Each column by its name, in its own library's type."""
    if isinstance(data, Mapping):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if not is_frame(data):
        raise InputError(
            f"The data must be a path, a data frame or a dict of columns, not a {type(data).__name__}. "
            "Give arrays by name: fit(x=..., y=...)."
        )
    if is_pandas(data) or is_dask(data):
        if len(set(map(str, data.columns))) < len(data.columns):
            raise InputError(f"Some of the columns {listed(data.columns)} share a name. Rename them.")
        return dict(data.items())
    import polars as pl

    return (data.collect() if isinstance(data, pl.LazyFrame) else pl.DataFrame(data)).to_dict()
