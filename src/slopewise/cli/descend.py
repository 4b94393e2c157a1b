"""`slopewise descend`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import slopewise as sw
from slopewise.cli import common as c
from slopewise.columns import number_or_text
from slopewise.descent.result import Interrupted

_INTERRUPTED = 130  # what shells report for Ctrl-C


def _rate(flag: str, texts: Sequence[str]) -> Any:
    return number_or_text(texts[0]) if len(texts) == 1 and "=" not in texts[0] else c.pairs(flag, texts)


@click.command
@c.file
@c.model
@c.options_of(sw.descend)
@c.option("--method", "M", "batch (the default), sgd, momentum, adam, step or adaptive.")
@c.option("--rate", "R", "The rate in the data's units, or k=STRIDE for step and adaptive.", _rate, multiple=True)
@c.option("--steps", "N", "Take at most this many steps.", type=int)
@c.option("--batch-size", "N", "The rows in each update of sgd: 1 by default.", type=int)
@c.option("--seed", "N", "For the shuffle of sgd and the coin of step and adaptive.", type=int)
@c.option("--contours", "a,b", "Draw the cost contours over these parameters.")
@c.in_and_out
def descend(file: str, contours: str | None, as_json: bool, outputs: Sequence[Path], **options: Any) -> None:
    """Fit by gradient descent, step by step.

    With no --rate it picks one. -o path.csv saves every step, and -o descent.gif animates them.
    """
    try:
        result = sw.descend(file, **c.given(options))
        code = int(result.status == "diverged")
    except Interrupted as stop:
        result, code = stop.descent, _INTERRUPTED
    c.deliver(result if contours is None else result.over(*map(str.strip, contours.split(","))), as_json, outputs)
    sys.exit(code)
