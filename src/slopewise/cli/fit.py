"""`slopewise fit`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import slopewise as sw
from slopewise.cli import common as c
from slopewise.columns import typed_x

_RUN = re.compile(r".*[^.]\.\.[^.].*")
_QUESTIONS = ("predict", "invert", "derive", "profile")


def _names(flag: str, texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


@click.command
@c.file
@c.model
@c.options_of(sw.fit)
@c.option("--by", "COL", "Fit each group that this column names.", multiple=True)
@c.option("--shared", "k", "A parameter that all the curves share.", _names, multiple=True)
@c.option("--predict", "X", "Predict y here. Separate several inputs by commas.", multiple=True)
@c.option("--invert", "Y", "Read the x of this reading off the curve.", type=float, multiple=True)
@c.option("--derive", "EXPR", "A function of the parameters, such as log(2)/k.", multiple=True)
@click.option("--profile", is_flag=True, help="Give profile intervals even on many rows.")
@c.option("--new-sigma", "S", "The sigma of the reading in --predict or --invert.", type=float)
@c.option("--new-weight", "W", "The weight of that reading.", type=float)
@c.in_and_out
def fit(file: str, model: str, as_json: bool, outputs: Sequence[Path], **options: Any) -> None:
    """Fit a line, a named curve or a formula.

    FILE is a table: text, a workbook, Parquet, a quoted glob, or - for standard input.

    MODEL is a formula such as "a*exp(-x/tau)", or one of line, origin, poly2 to poly20, log, linear, exp, power,
    decay, gauss, lorentz, sine, damped_sine, sigmoid, dose_response and michaelis_menten.

    Several -y, or a run such as -y A1..H12, fit a curve to each column.
    """
    asked = {name: value for name in _QUESTIONS if (value := options.pop(name))}
    new_reading = c.given({"sigma": options.pop("new_sigma"), "weight": options.pop("new_weight")})
    if new_reading and not ("predict" in asked or "invert" in asked):
        raise sw.InputError("--new-sigma and --new-weight describe a reading. Give them with --predict or --invert.")
    if options["by"] or options["shared"] or len(options["y"]) > 1 or any(map(_RUN.fullmatch, options["y"])):
        if asked:
            raise sw.InputError(
                f"--{next(iter(asked))} cannot be combined with --by or several -y. Fit that curve alone."
            )
        fits = sw.fit_each(file, model, **c.given(options))
        c.deliver(fits, as_json, outputs)
        if len(fits.by_curve.failures) == len(fits):
            raise sw.FitError("No curve could be fitted. See each one's status.")
        return
    result = sw.fit(file, model, **c.given(options))
    several = len(result.solution.layout.x) > 1
    at = [typed_x(x, several) for x in asked.get("predict", ())]
    c.deliver(result.asked(**{**asked, "predict": at, **new_reading}), as_json, outputs)
