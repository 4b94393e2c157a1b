"""Read the plain values of a saved file, trusting none of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError

T = TypeVar("T")


class DamagedError(Exception):
    """A saved value is not what it should be."""


@contextmanager
def undamaged(name: str = "The saved result") -> Iterator[None]:
    """Turn whatever goes wrong while rebuilding a result into one clear error."""
    try:
        yield
    except InputError:
        raise
    except (DamagedError, LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError) as error:
        cause = (
            f"{error} is missing"
            if isinstance(error, KeyError)
            else str(error)
            if isinstance(error, DamagedError)
            else "its parts do not fit together"
        )
        raise InputError(f"{name} is damaged: {cause}. Fit the data and save it again.") from None


def require(condition: object, cause: str) -> None:
    if not condition:
        raise DamagedError(cause)


def typed(value: Any, kind: type[T]) -> T:
    require(type(value) is kind, f"{repr(value)[:40]} stands where a value of type {kind.__name__} belongs")
    return value


def texts(value: Any) -> tuple[str, ...]:
    return tuple(typed(item, str) for item in typed(value, list))


def count(value: Any) -> int:
    require(typed(value, int) >= 0, f"{value} stands where a count belongs")
    return value


def number(value: Any) -> float:
    """None stands for NaN."""
    return float(numbers([value], (1,))[0])


def named_numbers(value: Any) -> dict[str, float]:
    return {typed(name, str): number(item) for name, item in typed(value, dict).items()}


def numbers(value: Any, shape: Sequence[int]) -> Array:
    """An array of this shape, in which -1 is any length."""
    cells = np.array(typed(value, list), dtype=object)
    require(set(map(type, cells.flat)) <= {float, int, type(None)}, "something else stands among numbers")
    if not cells.size and shape[0] == 0:
        return np.empty([max(length, 0) for length in shape])
    fits = cells.ndim == len(shape) and all(want in (-1, got) for want, got in zip(shape, cells.shape, strict=True))
    require(fits, "a list of numbers has the wrong length")
    return cells.astype(float)
