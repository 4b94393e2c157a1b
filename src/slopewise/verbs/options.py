"""Check the options that the verbs share."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.columns import listed
from slopewise.data.layout import Layout
from slopewise.errors import InputError
from slopewise.models.categories import for_each_level


def rows_to_exclude(exclude: Any) -> tuple[int, ...]:
    if exclude is None or (isinstance(exclude, tuple) and not exclude):
        return ()
    try:
        rows = list(exclude) if isinstance(exclude, Iterable) else [exclude]
        if any(type(row).__name__ == "bool" for row in rows):
            raise TypeError
        return tuple(sorted(set(map(operator.index, rows))))
    except TypeError:
        raise InputError(
            "exclude takes whole row numbers, such as [3, 7]. They are a file's line numbers, and "
            "otherwise positions from 0. With a mask, filter the table instead; sw.read(path) loads a file."
        ) from None


def check_errors(errors: Any) -> None:
    if not isinstance(errors, str) or errors not in ("auto", "textbook"):
        raise InputError(
            f"errors is {errors!r}. Choose 'auto', which corrects them where the residuals demand, or 'textbook'."
        )


def window(x_range: Any, layout: Layout) -> tuple[float, float]:
    if len(layout.x) != 1 and not layout.first_x_is_the_number:
        raise InputError("x_range needs exactly one x column. Use exclude, or filter the rows first.")
    layout = layout._replace(x=layout.x[:1])
    try:
        low, high = x_range
    except (TypeError, ValueError):
        raise InputError("x_range takes a pair (low, high); either may be None.") from None
    low = -math.inf if low is None else float(layout.inputs(low)[0][0][0])
    high = math.inf if high is None else float(layout.inputs(high)[0][0][0])
    if not low <= high:
        raise InputError(f"x_range runs from {low:g} down to {high:g}. Give the low end first.")
    return low, high


def values_by_name(option: str, values: Any, params: Sequence[str]) -> dict[str, float]:
    """A `{name: value}` option, checked against the model's parameters."""
    return {name: _number(option, name, value) for name, value in _by_name(option, values, params).items()}


def constraints(
    params: Sequence[str], start: Any = None, fixed: Any = None, bounds: Any = None
) -> tuple[dict[str, float], dict[str, float], dict[str, tuple[float, float]]]:
    if start is None and fixed is None and bounds is None:
        return {}, {}, {}
    starts = values_by_name("start", _named_starts(start, params), params)
    held = values_by_name("fixed", fixed, params)
    box = {name: _limits(name, pair) for name, pair in _by_name("bounds", bounds, params).items()}
    for name, (low, high) in box.items():
        for option, values in (("start", starts), ("fixed", held)):
            if not low <= values.get(name, low) <= high:
                raise InputError(
                    f"{option} puts {name} at {values[name]:g}, outside its bounds {low:g} to {high:g}. Change one."
                )
    if both := [name for name in held if starts.get(name, held[name]) != held[name]]:
        raise InputError(f"start and fixed give {listed(both)} different values. Leave one out.")
    if len(held) == len(params):
        raise InputError("fixed holds every parameter, so there is nothing to fit. Leave at least one free.")
    return {k: v for k, v in starts.items() if k not in held}, held, {k: v for k, v in box.items() if k not in held}


def names_listed(option: str, names: Any) -> list[str]:
    """One name or several, each once."""
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    found = list(names) if isinstance(names, Iterable) else [names]
    if not all(isinstance(name, str) for name in found):
        raise InputError(f"{option} is {names!r}. Give a name, or a list of names.")
    return list(dict.fromkeys(found))


def names_given(*choices: Any) -> list[str]:
    """The parameters that a start, fixed values or bounds name."""
    return [name for choice in choices if isinstance(choice, Mapping) for name in choice]


def count_of(start: Any) -> int | None:
    """How many starts there are, if they come as a list."""
    return len(start) if isinstance(start, list | tuple) or (isinstance(start, np.ndarray) and start.ndim) else None


def _named_starts(start: Any, params: Sequence[str]) -> Any:
    if (count := count_of(start)) is None:
        return start
    if count != len(params):
        raise InputError(
            f"start lists {count} value{'s' * (count != 1)}, and the parameters are {listed(params)}. "
            "Give one for each, in that order, or a dict by name."
        )
    return dict(zip(params, start, strict=True))


def _by_name(option: str, values: Any, params: Sequence[str]) -> Mapping[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise InputError(f"{option} takes a dict by parameter name. The parameters are {listed(params)}.")
    values = for_each_level(values, params)
    if unknown := [name for name in values if name not in params]:
        raise InputError(f"{option} names {listed(unknown)}, but the parameters are {listed(params)}. Use those names.")
    return values


def _number(option: str, name: str, value: Any, infinite: bool = False) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if math.isnan(number) or (math.isinf(number) and not infinite):
        raise InputError(f"{option} gives {name} the value {value!r}. Give a finite number.")
    return number


def _limits(name: str, pair: Any) -> tuple[float, float]:
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise InputError(f"bounds for {name} must be a pair (low, high); either may be None.")
    low, high = pair
    low = -math.inf if low is None else _number("bounds", name, low, infinite=True)
    high = math.inf if high is None else _number("bounds", name, high, infinite=True)
    if not low < high:
        raise InputError(
            f"bounds for {name} run from {low:g} to {high:g}. Put the low end below the high, or use fixed."
        )
    return low, high
