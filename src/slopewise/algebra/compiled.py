"""When to load the compiled kernels.

Importing Numba takes about half a second, far longer than most fits. So it is loaded only once the process has spent
a good part of that in NumPy loops that a kernel would have shortened: a single fit never pays for it.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from slopewise.columns import Array

Kernels: TypeAlias = Any
_WORTH_LOADING = 0.25  # seconds
_spent = 0.0
_wanted = False


def could_have_saved(seconds: float) -> None:
    global _spent
    _spent += seconds


def reconsider() -> None:
    """Called before a fit, and not during one, which would get the wait and the memory when it is nearly done."""
    global _wanted
    _wanted = _wanted or _spent > _WORTH_LOADING


def if_worth_loading() -> Kernels | None:
    return load() if _wanted else None


@cache
def load() -> Kernels | None:
    """None where Numba cannot be used, so that NumPy's twins carry on. Loading does not put the kernels to use."""
    try:
        import numba

        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return None
        from slopewise.algebra import kernels
    except Exception:  # a broken install raises ImportError, OSError or whatever else its libraries do
        return None
    return kernels


def contiguous(array: Array) -> Array:
    """The one array type that the kernels take, since each further type would be compiled afresh."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
