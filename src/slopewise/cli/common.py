"""The options that the verbs share, and how a result leaves the program."""

import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from slopewise.errors import InputError
from slopewise.report import json_text
from slopewise.report.output import check_target
from slopewise.results.result import Result
from slopewise.table import number_or_text as number_or_text

File = Annotated[
    str,
    typer.Argument(metavar="FILE", help="A table: text, a workbook, Parquet, a quoted glob, or - for standard input."),
]
ModelName = Annotated[
    str, typer.Argument(metavar="[MODEL]", help="A name (line, origin, poly2, linear, exp, decay, ...) or a formula.")
]
X = Annotated[
    list[str] | None, Option("-x", metavar="COL", help="The x column, by name or position. Repeat for several.")
]
Y = Annotated[list[str] | None, Option("-y", metavar="COL", help="The y column, by name or position.")]
Sigma = Annotated[str | None, Option(metavar="S", help="The known uncertainty of y: a column, number or expression.")]
Weights = Annotated[str | None, Option(metavar="W", help="Relative weights: a column, number or expression.")]
Start = Annotated[list[str] | None, Option(metavar="k=V", help="A parameter's start value.")]
Exclude = Annotated[list[int] | None, Option(metavar="ROW", help="Leave out this line of the file.")]
XRange = Annotated[str | None, Option(metavar="LO:HI", help="Keep this window of x. Either end may be empty.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")]
Cells = Annotated[str | None, Option(metavar="B5:C14", help="Where the table is.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text's encoding, such as cp1252.")]
Dates = Annotated[str | None, Option(metavar="ORDER", help="dmy if the day comes first, mdy if the month does.")]
Missing = Annotated[list[str] | None, Option(metavar="TEXT", help="Count cells with this text as missing.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler, or on a new one with local.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON instead of a report.")]
Outputs = Annotated[
    list[Path] | None, Option("-o", "--output", metavar="PATH", help="Save the result. The extension picks the format.")
]

_READING = ("sheet", "cells", "decimal", "encoding", "dates", "missing", "scheduler")


def reading(context: typer.Context) -> dict[str, Any]:
    """The options for reading the file, of those that the command has and was given."""
    return {name: context.params[name] for name in _READING if context.params.get(name)}


def reads_file(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a file, in place of its `**` parameter. `reading` collects them."""
    *own, _ = inspect.signature(command).parameters.values()
    kinds = (Sheet, Cells, Decimal, Encoding, Dates, Missing, Scheduler)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in zip(_READING, kinds, strict=True)
    ]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command


def pairs(option: str, texts: Sequence[str] | None) -> dict[str, Any] | None:
    """`--start k=1 --start a=2`, or `--start k=1,a=2`."""
    if not texts:
        return None
    items = [item.rpartition("=") for text in texts for item in (text.split(",") if text.count("=") > 1 else [text])]
    if not all(name.strip() for name, _, _ in items):
        raise InputError(
            f"Write --{option} as name=value, such as --{option} k={'0:1' if option == 'bounds' else '0.5'}."
        )
    return {name.strip(): value.strip() for name, _, value in items}


def span(option: str, text: str) -> tuple[Any, Any]:
    """`LO:HI`, with None for an end left empty."""
    if text.count(":") != 1:
        raise InputError(f"Write the range in --{option} as LO:HI, such as 0:10, or 0: for no upper end.")
    low, high = (number_or_text(end) if end.strip() else None for end in text.split(":"))
    return low, high


def deliver(result: Result, as_json: bool, outputs: Sequence[Path] | None) -> None:
    """Print the result and save it. Nothing is printed or written unless every path can be used."""
    for path in outputs or ():
        check_target(path, result.writers(), result.inputs)
    print(json_text.as_json(result.to_dict()) if as_json else result)
    for path in outputs or ():
        result.save(path)
        print(f"Saved {path}", file=sys.stderr)
