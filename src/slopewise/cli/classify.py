"""`slopewise classify`."""

from typing import Annotated, Any

import typer
from typer import Option

import slopewise as sw
from slopewise.cli import common as c


@c.reads_file
def classify(
    context: typer.Context,
    file: c.File,
    x: c.X = None,
    y: Annotated[str | None, Option("-y", metavar="COL", help="The column of labels, by name or position.")] = None,
    ridge: Annotated[float | None, Option(metavar="R", help="Shrink the coefficients of standardised columns.")] = None,
    method: Annotated[str, Option(metavar="M", help="newton, batch, sgd, momentum or adam.")] = "newton",
    as_json: c.AsJson = False,
    outputs: c.Outputs = None,
    **_: Any,
) -> None:
    """Tell classes apart by logistic regression. Every other column is an x, unless some are chosen."""
    c.deliver(sw.classify(file, x=x or None, y=y, ridge=ridge, method=method, **c.reading(context)), as_json, outputs)
