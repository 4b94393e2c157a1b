"""All that the user said of a fit, and the one table of its options that the command and the page read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from slopewise.columns import listed
from slopewise.models.statements import names_in
from slopewise.models.sums import name_of
from slopewise.noise.base import Noise
from slopewise.noise.kinds import DEFAULTS, PER_ROW, kind_of
from slopewise.noise.normal import Normal
from slopewise.penalty import Penalty
from slopewise.verbs.options import check_errors, rows_to_exclude
from slopewise.verbs.penalties import penalty_of, refuse_elsewhere

ModelLike = str | Callable[..., Any]


class Spec(NamedTuple):
    """The fields are the arguments of `fit`. What can be checked without the data has been."""

    data: Any = None
    model: ModelLike = "line"
    x: Any = None
    y: Any = None
    sigma: Any = None
    sigma_x: Any = None
    weights: Any = None
    loss: str = "squares"
    noise: str = "normal"
    trials: Any = None
    systematic: Any = None
    covariance: Any = None
    errors: str = "auto"
    ridge: Any = None
    lasso: Any = None
    start: Any = None
    fixed: Any = None
    bounds: Any = None
    exclude: tuple[int, ...] = ()
    x_range: Any = None
    reading: Mapping[str, Any] = {}
    verb: str = "fit"

    @classmethod
    def of(cls, verb: str, arguments: Mapping[str, Any]) -> Spec:
        """From a verb's own arguments, of which those that are no field are passed over."""
        spec = cls(**{name: arguments[name] for name in cls._fields if name in arguments}, verb=verb)
        refuse_elsewhere(spec.reading)
        if unknown := set(spec.reading) - {"scheduler", *READING}:
            raise TypeError(f"unexpected keyword argument {listed(sorted(unknown))}")
        check_errors(spec.errors)
        spec.penalty  # noqa: B018
        spec.noise_kind  # noqa: B018  (it refuses options that do not go together)
        return spec._replace(exclude=rows_to_exclude(spec.exclude))

    @property
    def noise_kind(self) -> type[Noise]:
        given = {
            name: value for name in (*DEFAULTS, *PER_ROW, "covariance") if (value := getattr(self, name)) is not None
        }
        options = {
            name: value for name, value in given.items() if not isinstance(value, str) or value != DEFAULTS.get(name)
        }
        return kind_of(options) if options else Normal

    @property
    def penalty(self) -> Penalty | None:
        return None if self.ridge is self.lasso is None else penalty_of(self._asdict())

    @property
    def per_row(self) -> dict[str, Any]:
        """Those of the noise's options that were given."""
        return {name: value for name in PER_ROW if (value := getattr(self, name)) is not None}

    @property
    def mentioned(self) -> list[str]:
        """The names in the model's formula, some of which may be columns."""
        typed = isinstance(self.model, str) and name_of(self.model) is None
        return names_in(str(self.model)) if typed else []


class Option(NamedTuple):
    syntax: Literal["text", "texts", "file", "rows", "range", "by name", "ranges by name"]
    """How it is typed, where only text can be."""
    metavar: str
    help: str


OPTIONS = {
    "x": Option("texts", "COL", "The x column, by name or position. Repeat for several."),
    "y": Option("texts", "COL", "The y column, by name or position."),
    "sigma": Option("text", "S", "The known uncertainty of y: a column, number or expression."),
    "weights": Option("text", "W", "Relative weights: a column, number or expression."),
    "sigma_x": Option("text", "S", "The known uncertainty of x. Needs --sigma."),
    "loss": Option("text", "huber", "Discount rows far from the curve."),
    "noise": Option("text", "KIND", "poisson for counts, binomial for successes, or serial for correlated rows."),
    "trials": Option("text", "N", "For --noise binomial: a column, number or expression. 1 by default."),
    "systematic": Option("text", "S", "An error common to all rows, such as 0.02*y. Needs --sigma."),
    "covariance": Option("file", "FILE", "The covariance matrix of the rows."),
    "errors": Option("text", "textbook", "Never correct the errors for uneven, serial or overdispersed scatter."),
    "ridge": Option("text", "ALPHA", "Shrink the coefficients of standardised columns. auto cross-validates."),
    "lasso": Option("text", "ALPHA", "Shrink them and drop the weakest columns. auto cross-validates."),
    "start": Option("by name", "k=V", "A parameter's start value."),
    "fixed": Option("by name", "k=V", "Hold a parameter at a value."),
    "bounds": Option("ranges by name", "k=LO:HI", "Keep a parameter in a range."),
    "exclude": Option("rows", "ROW", "Leave out this line of the file."),
    "x_range": Option("range", "LO:HI", "Keep this window of x. Either end may be empty."),
}
READING = {
    "sheet": Option("text", "NAME", "The workbook's sheet."),
    "cells": Option("text", "B5:C14", "Where the table is."),
    "decimal": Option("text", "MARK", "The decimal mark: . or ,"),
    "encoding": Option("text", "NAME", "The text's encoding, such as cp1252."),
    "dates": Option("text", "ORDER", "The order of day, month and year: dmy, mdy or ymd."),
    "missing": Option("texts", "TEXT", "Count cells with this text as missing."),
}


def flag_of(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
