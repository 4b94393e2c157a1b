"""`slopewise descend`."""

from typing import Annotated, Any

import typer
from typer import Option

import slopewise as sw
from slopewise.cli import common as c

_INTERRUPTED = 130  # what shells report for Ctrl-C

Method = Annotated[str, Option(metavar="M", help="batch, sgd, momentum, adam, step or adaptive.")]
Rate = Annotated[
    list[str] | None,
    Option(metavar="R", help="The rate in the data's units; for step and adaptive also k=STRIDE. By default, chosen."),
]


@c.reads_file
def descend(
    context: typer.Context,
    file: c.File,
    model: c.ModelName = "line",
    x: c.X = None,
    y: c.Y = None,
    method: Method = "batch",
    rate: Rate = None,
    start: c.Start = None,
    steps: Annotated[int | None, Option(metavar="N", help="Take at most this many steps.")] = None,
    batch_size: Annotated[int, Option(metavar="N", help="The rows in each update of sgd.")] = 1,
    seed: Annotated[int, Option(metavar="N", help="For the shuffle of sgd and the coin of step and adaptive.")] = 0,
    contours: Annotated[str | None, Option(metavar="a,b", help="Draw the cost contours over these parameters.")] = None,
    as_json: c.AsJson = False,
    outputs: c.Outputs = None,
    **_: Any,
) -> None:
    """Fit by gradient descent, step by step. -o path.csv saves every step, and -o descent.gif animates them."""
    from slopewise.results.descent import Interrupted

    options = {"method": method, "rate": _rate(rate), "steps": steps, "batch_size": batch_size, "seed": seed}
    try:
        result = sw.descend(
            file, model, x=x or None, y=y or None, start=c.pairs("start", start), **options, **c.reading(context)
        )
        code = int(result.status == "diverged")
    except Interrupted as stop:
        result, code = stop.descent, _INTERRUPTED
    c.deliver(result if contours is None else result.over(*map(str.strip, contours.split(","))), as_json, outputs)
    raise typer.Exit(code)


def _rate(texts: list[str] | None) -> Any:
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return c.number_or_text(texts[0])
    return c.pairs("rate", texts)
