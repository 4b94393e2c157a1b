"""Which arguments of a Python function are parameters, and how they are handed to it."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Any

import numpy as np

from slopewise.errors import InputError

_UNNAMED = "A model function must take x and then each parameter, as in f(x, a, b)."


@dataclass(frozen=True, eq=False)
class Function:
    """A callable, as a function of x and a list of parameter values."""

    target: Callable[..., Any]
    params: tuple[str, ...]
    positional: int
    """How many of the parameters go by position. The rest go by name."""
    defaults: Mapping[str, float]
    by_columns: bool = False
    """Whether several x came as one array each, so that new values will too."""

    @property
    def name(self) -> str:
        target = self.target
        while isinstance(target, partial):
            target = target.func
        return getattr(target, "__name__", type(target).__name__).replace("<lambda>", "f")

    def __call__(self, x: Any, values: Sequence[Any]) -> Any:
        if self.positional == len(values):
            return self.target(x, *values)
        named = zip(self.params[self.positional :], values[self.positional :], strict=True)
        return self.target(x, *values[: self.positional], **dict(named))


def function_of(target: Callable[..., Any], named: Collection[str] = (), count: int | None = None) -> Function:
    """`named` holds the names given a start, a fixed value or a bound. `count` is the length of a list of starts.

    An argument keeps its default if that is no number, if it is keyword-only, or if a list of starts ends before it.
    Naming it makes it a parameter all the same.
    """
    try:
        first, *rest = inspect.signature(
            target.pyfunc if isinstance(target, np.vectorize) else target
        ).parameters.values()
    except (TypeError, ValueError):
        raise InputError(_UNNAMED) from None
    if first.kind not in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD):
        raise InputError(_UNNAMED)
    ordered = [p for p in rest if p.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)]
    keywords = [p for p in rest if p.kind is Parameter.KEYWORD_ONLY]
    defaults = {p.name: float(p.default) for p in rest if _is_number(p.default)}
    required = {p.name for p in (*ordered, *keywords) if p.default is Parameter.empty}
    chosen = required | set(named) | {p.name for p in ordered[:count] if p.name in defaults}
    by_name = [p.name for p in keywords if p.name in chosen]

    if starred := next((p.name for p in rest if p.kind is Parameter.VAR_POSITIONAL), None):
        leading = [p.name for p in ordered]
        leading += _numbered(starred, named, None if count is None else count - len(leading) - len(by_name))
        return Function(target, (*leading, *by_name), len(leading), defaults)

    params = [p.name for p in ordered if p.name in chosen] + by_name
    if required.isdisjoint(params) and not ordered:  # f(x, *, a=1, b=2) has nothing else to fit
        preset = target.keywords if isinstance(target, partial) else {}
        params = [p.name for p in keywords if p.name in chosen or (p.name in defaults and p.name not in preset)]
    if not params:
        raise InputError(_UNNAMED)
    positional = next((i for i, p in enumerate(ordered) if p.name not in chosen), len(ordered))
    return Function(target, tuple(params), positional, defaults)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _numbered(stem: str, named: Collection[str], count: int | None) -> list[str]:
    """p0, p1, ... for `*p`."""
    if count is None:
        count = next(i for i in range(len(named) + 1) if f"{stem}{i}" not in named)
        if not count:
            raise InputError(
                f"The model function takes *{stem}, which does not say how many parameters there are. "
                "Give start as a list with one value for each."
            )
    return [f"{stem}{i}" for i in range(count)]
