"""`slopewise compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import slopewise as sw
from slopewise.cli import common as c


@click.command
@c.file
@click.argument("models", nargs=-1, metavar="[MODEL]...")
@c.options_of(sw.compare)
@c.in_and_out
def compare(file: str, as_json: bool, outputs: Sequence[Path], **options: Any) -> None:
    """Fit several models and rank them.

    Each MODEL is a name or a formula. By default, the trendline families and the monotonic curves compete.
    --start, --fixed and --bounds apply to every model that has a parameter of that name.
    """
    c.deliver(sw.compare(file, **c.given(options)), as_json, outputs)
