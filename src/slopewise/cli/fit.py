"""`slopewise fit`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import slopewise as sw
from slopewise.cli import common as c
from slopewise.columns import typed_x
from slopewise.verbs.spec import flag_of

_RUN = re.compile(r".*[^.]\.\.[^.].*")
_OF_ONE = (
    "predict",
    "invert",
    "profile",
    "test",
    "replicates",
    "unknowns",
    "limits",
    "score",
    "new_sigma",
    "new_weight",
    "blank_sigma",
)
_OF_MANY = ("differ", "contrast", "contrast_kind", "reference")
_NEEDS = {
    "new_sigma": ("predict", "invert", "unknowns", "limits"),
    "new_weight": ("predict", "invert", "unknowns", "limits"),
    "blank_sigma": ("limits",),
    "replicates": ("invert",),
    "contrast_kind": ("contrast",),
    "reference": ("contrast",),
}
_KEYWORDS = {"new_sigma": "sigma", "new_weight": "weight", "contrast_kind": "kind"}


def _names(flag: str, texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


@click.command
@c.file
@c.model
@c.options_of(sw.fit)
@c.option("--by", "COL", "Fit each group that this column names. With --unknowns: their labels.", multiple=True)
@c.option("--shared", "k", "A parameter that all the curves share.", _names, multiple=True)
@c.option("--predict", "X", "Predict y here. Separate several inputs by commas.", multiple=True)
@c.option("--invert", "Y", "Read the x of this reading off the curve.", type=float, multiple=True)
@c.option("--replicates", "N", "That reading is the mean of so many.", type=int)
@c.option("--unknowns", "FILE", "Read the x of each reading in this table.")
@click.option("--limits", is_flag=True, default=None, help="Give the limits of detection and quantitation.")
@c.option("--blank-sigma", "S", "The standard deviation of a blank, for those limits.", type=float)
@c.option("--new-sigma", "S", "The sigma of every new reading.", type=float)
@c.option("--new-weight", "W", "Its weight.", type=float)
@c.option("--derive", "EXPR", "A function of the parameters, such as log(2)/k.", multiple=True)
@click.option("--profile", is_flag=True, default=None, help="Give profile intervals even on many rows.")
@c.option("--test", "k=V", "Do the data reject these values?", c.pairs, multiple=True)
@c.option("--score", "FILE", "R² on the rows of another table.")
@c.option(
    "--differ", "k", "Does this parameter differ between the curves? With all: would one curve do?", multiple=True
)
@c.option("--contrast", "k", "This parameter in each curve, over that in the first.", _names, multiple=True)
@c.option("--contrast-kind", "difference", "Subtract in place of dividing.")
@c.option("--reference", "CURVE", "Set each curve against this one.")
@c.in_and_out
def fit(file: str, model: str, as_json: bool, outputs: Sequence[Path], **options: Any) -> None:
    """Fit a line, a named curve or a formula.

    FILE is a table: text, a workbook, Parquet, a quoted glob, or - for standard input.

    MODEL is a formula such as "a*exp(-x/tau)" or "dA/dt = -k*A", several joined by ";", a sum such as
    "3*voigt + line", or one of constant, line, origin, poly2 to poly20, log, linear, exp, power, decay, decay2, gauss,
    lorentz, voigt, sine, damped_sine, sigmoid, gompertz, dose_response, michaelis_menten, segmented and step.

    Several -y, or a run such as -y A1..H12, fit a curve to each column.
    """
    asked = c.given({name: options.pop(name) for name in (*_OF_ONE, *_OF_MANY, "derive")})
    labels = options.pop("by") if "unknowns" in asked else ()
    options = c.given(options)
    y = options.get("y", ())
    many = "by" in options or "shared" in options or len(y) > 1 or any(map(_RUN.fullmatch, y))
    _check(asked, many)
    asked = {_KEYWORDS.get(name, name): value for name, value in asked.items()}
    if many:
        fits = sw.fit_each(file, model, **options)
        if len(fits.by_curve.failures) == len(fits):
            c.deliver(fits, as_json, outputs)
            raise sw.FitError("No curve could be fitted. See each one's status.")
        asked["differ"] = [_names("--differ", [text]) for text in asked.get("differ", ())]
        c.deliver(fits.asked(**asked), as_json, outputs)
        return
    result = sw.fit(file, model, **options)
    asked["predict"] = [typed_x(x, len(result.layout.x) > 1) for x in asked.get("predict", ())]
    c.deliver(result.asked(**asked, **c.given({"by": labels})), as_json, outputs)


def _check(asked: Mapping[str, Any], many: bool) -> None:
    for name in asked:
        if many and name in _OF_ONE:
            raise sw.InputError(f"{flag_of(name)} cannot be combined with --by or several -y. Fit that curve alone.")
        if not many and name in _OF_MANY:
            raise sw.InputError(f"{flag_of(name)} compares several curves. Give --by, or several -y.")
        if name in _NEEDS and asked.keys().isdisjoint(_NEEDS[name]):
            raise sw.InputError(f"{flag_of(name)} goes with {' or '.join(map(flag_of, _NEEDS[name]))}. Give that too.")
