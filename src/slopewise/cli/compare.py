"""`slopewise compare`."""

from typing import Annotated

import typer

import slopewise as sw
from slopewise.cli import common as c

Models = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[MODEL]...", help="Names or formulas. By default, the trendline families and monotonic curves."
    ),
]


def compare(
    context: typer.Context,
    file: c.File,
    models: Models = None,
    x: c.X = None,
    y: c.Y = None,
    sigma: c.Sigma = None,
    weights: c.Weights = None,
    exclude: c.Exclude = None,
    x_range: c.XRange = None,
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
    """Fit several models and rank them."""
    window = c.span("x-range", x_range) if x_range is not None else None
    choices = {"x": x or None, "y": y or None, "sigma": sigma, "weights": weights, "exclude": exclude or ()}
    c.deliver(sw.compare(file, models or None, x_range=window, **choices, **c.reading(context)), as_json, outputs)
