"""`slopewise classify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import slopewise as sw
from slopewise.cli import common as c


@click.command
@c.file
@c.options_of(sw.classify, but=["ridge"])
@c.option("--ridge", "R", "Shrink the coefficients of standardised columns.", type=float)
@c.option("--method", "M", "newton (the default), batch, sgd, momentum or adam.")
@c.option("--score", "FILE", "Give the accuracy on the rows of this table.")
@c.in_and_out
def classify(file: str, score: str | None, as_json: bool, outputs: Sequence[Path], **options: Any) -> None:
    """Tell classes apart by logistic regression.

    -y is the column of labels. Every other column is an x, unless some are chosen.
    """
    result = sw.classify(file, **c.given(options))
    c.deliver(result if score is None else result.asked(score=score), as_json, outputs)
