"""`slopewise fit`."""

import re
from typing import Annotated, Any

import typer
from typer import Option

import slopewise as sw
from slopewise.cli import common as c

_RUN = re.compile(r".*[^.]\.\.[^.].*")


def fit(
    context: typer.Context,
    file: c.File,
    model: c.ModelName = "line",
    x: c.X = None,
    y: c.Y = None,
    sigma: c.Sigma = None,
    sigma_x: Annotated[str | None, Option(metavar="S", help="The known uncertainty of x. Needs --sigma.")] = None,
    weights: c.Weights = None,
    loss: Annotated[
        str, Option(metavar="huber", help="Discount rows far from the curve.", show_default=False)
    ] = "squares",
    start: c.Start = None,
    fixed: Annotated[list[str] | None, Option(metavar="k=V", help="Hold a parameter at a value.")] = None,
    bounds: Annotated[list[str] | None, Option(metavar="k=LO:HI", help="Keep a parameter in a range.")] = None,
    by: Annotated[list[str] | None, Option(metavar="COL", help="Fit each group that this column names.")] = None,
    shared: Annotated[list[str] | None, Option(metavar="k", help="A parameter that all the curves share.")] = None,
    exclude: c.Exclude = None,
    x_range: c.XRange = None,
    predict: Annotated[
        list[str] | None, Option(metavar="X", help="Predict y here. Separate several inputs by commas.")
    ] = None,
    invert: Annotated[list[float] | None, Option(metavar="Y", help="Read the x of this reading off the curve.")] = None,
    derive: Annotated[
        list[str] | None, Option(metavar="EXPR", help="A function of the parameters, such as log(2)/k.")
    ] = None,
    profile: Annotated[bool, Option("--profile", help="Always give profile intervals.")] = False,
    new_sigma: Annotated[
        float | None, Option(metavar="S", help="The sigma of the reading in --predict or --invert.")
    ] = None,
    new_weight: Annotated[float | None, Option(metavar="W", help="The weight of that reading.")] = None,
    sheet: c.Sheet = None,
    cells: c.Cells = None,
    decimal: c.Decimal = None,
    encoding: c.Encoding = None,
    dates: c.Dates = None,
    missing: c.Missing = None,
    scheduler: c.Scheduler = None,
    as_json: c.AsJson = False,
    outputs: c.Outputs = None,
) -> None:
    """Fit a line, a named curve or a formula to a table. Several -y, or -y A1..H12, fit a curve to each column."""
    options: dict[str, Any] = {
        "x": x or None,
        "y": y or None,
        "sigma": sigma,
        "sigma_x": sigma_x,
        "weights": weights,
        "loss": loss,
        "start": c.pairs("start", start),
        "fixed": c.pairs("fixed", fixed),
        "bounds": {name: c.span("bounds", text) for name, text in (c.pairs("bounds", bounds) or {}).items()} or None,
        "exclude": exclude or (),
        "x_range": c.span("x-range", x_range) if x_range is not None else None,
        **c.reading(context),
    }
    if (new_sigma is not None or new_weight is not None) and not (predict or invert):
        raise sw.InputError("--new-sigma and --new-weight describe a reading. Give them with --predict or --invert.")
    if by or shared or len(y or ()) > 1 or any(_RUN.fullmatch(name) for name in y or ()):
        if asked := [f"--{name}" for name in ("predict", "invert", "derive", "profile") if context.params[name]]:
            raise sw.InputError(f"{asked[0]} cannot be combined with --by or several -y. Fit that curve alone.")
        names = [name.strip() for text in shared or () for name in text.split(",")]
        fits = sw.fit_each(file, model, by=by or None, shared=names, **options)
        c.deliver(fits, as_json, outputs)
        if len(fits.tally.failures) == len(fits):
            raise sw.FitError("No curve could be fitted. See each one's status.")
        return
    result = sw.fit(file, model, **options)
    several = len(result.layout.x) > 1
    result = result.asked(
        predict=[
            list(map(c.number_or_text, at.split(","))) if several else c.number_or_text(at) for at in predict or ()
        ],
        invert=invert or (),
        derive=derive or (),
        profile=profile or None,
        sigma=new_sigma,
        weight=new_weight,
    )
    c.deliver(result, as_json, outputs)
