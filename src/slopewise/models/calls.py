"""One call of a model function: its output checked and copied, and its work counted.

Work is counted in Python calls and lines, never in seconds, so that the same input gives the same answer anywhere.
"""

from __future__ import annotations

import math
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.models.signature import Function

_SOLVERS = frozenset(["solve_ivp", "odeint", "solve_bvp", "integrate", "quad", "quad_vec", "fsolve", "root"])
_SETTING_UP = frozenset(["_find_and_load", "_compile_for_args"])  # an import, and Numba's compiler: never cut short
_REMEMBERED_CELLS = 1 << 20  # of a slow function's inputs
_one_at_a_time = threading.RLock()  # warning filters belong to the process, and odeint is not re-entrant
_observer: ContextVar[Callable[[float], None] | None] = ContextVar("observer", default=None)


class CallError(Exception):
    """The function gave no values. The message says why, and what to do."""


class UnfinishedError(CallError):
    """The call reached its limit of work."""


class _TooLong(BaseException):
    """No `except Exception` in the function can swallow it."""


def call(function: Function, x: Array, values: Sequence[Any]) -> Array:
    """One value for each column of x, which has a row for each input."""
    if not all(map(math.isfinite, values)):
        raise CallError("The model function was not called: a parameter is not finite. Give start values.")
    n = x.shape[1]
    try:
        # Both ways are copies: the function may change its input, or use one array for all its outputs.
        output = _floats(function(np.array(x[0] if len(x) == 1 else x), values))
    except Exception as error:
        raise CallError(f"The model function failed: {type(error).__name__}: {error}. {_remedy(error)}") from error
    if output.shape not in ((), (n,)):
        raise CallError(f"The model function gave shape {output.shape} for {n} rows. Return one value a row.")
    return output if output.ndim else np.full(n, output)


def _floats(output: Any) -> Array:
    if output is None:
        raise TypeError("it returned None")
    if isinstance(output, np.ma.MaskedArray):
        output = np.ma.filled(output.astype(float), np.nan)
    values = np.asarray(output)
    if values.dtype.kind == "c":
        if values.imag.any():
            raise TypeError("it returned complex numbers; return their real part or their size")
        return values.real.copy()
    return values.astype(float)


def _remedy(error: Exception) -> str:
    if any(words in str(error) for words in ("scalar", "ambiguous")):
        return "It gets x as an array, so use np.exp and np.where, not math.exp and if."
    return "Correct it, or give start values at which it works."


class Meter:
    """Counts the work of one call, and ends the call at a limit. A stiff trial can keep an integrator for hours."""

    def __init__(self, limit: float, by_line: bool = False) -> None:
        self.limit, self.by_line = limit, by_line
        self.calls = self.lines = 0
        self._paused = False
        self.solves = False
        """Whether one of SciPy's iterative solvers ran. Like `lines`, it is only looked for `by_line`."""

    def call(self, function: Function, x: Array, values: Sequence[Any]) -> Array:
        if observer := _observer.get():
            observer(1)
        with _one_at_a_time, warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
            warnings.simplefilter("always")
            tracer = sys.gettrace()
            sys.settrace(self._on_call)
            try:
                output = call(function, x, values)
            except _TooLong:
                raise UnfinishedError("The model function did not finish. Give start values or bounds.") from None
            finally:
                sys.settrace(tracer)
        for warning in caught:
            if warning.category.__name__ == "ODEintWarning":  # its output is then partly unset memory
                raise CallError(f"The model function failed: {warning.message} Give start values at which it works.")
        return output

    def _on_call(self, frame: FrameType, _event: str, _arg: Any) -> Any:
        if self._paused:
            return None
        if frame.f_code.co_name in _SETTING_UP:
            self._paused = True
            return self._resume
        self.calls += 1
        if self.calls > self.limit:
            raise _TooLong
        if not self.by_line:
            return None
        if frame.f_code.co_name in _SOLVERS and frame.f_globals.get("__name__", "").startswith("scipy."):
            self.solves = True
        return None if self.solves else self._on_line

    def _resume(self, _frame: FrameType, event: str, _arg: Any) -> Any:
        self._paused = event != "return"
        return self._resume

    def _on_line(self, _frame: FrameType, _event: str, _arg: Any) -> Any:
        self.lines += 1
        return self._on_line


class Memory:
    """Spares a slow function the calls that it has already had."""

    def __init__(self) -> None:
        self.calls = self.work = 0
        self._outputs: dict[tuple[bytes, bytes], Array] = {}

    def call(self, function: Function, x: Array, values: Sequence[Any], limit: float) -> Array:
        """NaN if the call fails."""
        key = (x.tobytes(), np.array([*values, limit]).tobytes())
        if (output := self._outputs.get(key)) is None:
            meter = Meter(limit)
            try:
                output = meter.call(function, x, values)
            except CallError:
                output = np.full(x.shape[1], np.nan)
            self.calls += 1
            self.work += meter.calls
            if len(self._outputs) * x.size > _REMEMBERED_CELLS:
                self._outputs.clear()
            self._outputs[key] = output
        return output.copy()


@contextmanager
def observed(advance: Callable[[float], None]) -> Iterator[None]:
    """Tell `advance` of each metered call in this thread."""
    token = _observer.set(advance)
    try:
        yield
    finally:
        _observer.reset(token)
