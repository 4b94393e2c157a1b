"""When to load the compiled kernels.

Importing Numba takes about half a second, far longer than most fits. So it is loaded only once the process has spent
a good part of that in NumPy loops that a kernel would have shortened: a single fit never pays for it.
"""

from typing import Any, TypeAlias

import numpy as np

from slopewise.table import Array

Kernels: TypeAlias = Any
_WORTH_LOADING = 0.25  # seconds
_spent = 0.0


def could_have_saved(seconds: float) -> None:
    global _spent
    _spent += seconds


def if_worth_loading() -> Kernels | None:
    return load() if _spent > _WORTH_LOADING else None


def load() -> Kernels:
    from slopewise.solvers import kernels

    could_have_saved(_WORTH_LOADING)
    return kernels


def contiguous(array: Array) -> Array:
    """The one array type that the kernels take, since each further type would be compiled afresh."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
