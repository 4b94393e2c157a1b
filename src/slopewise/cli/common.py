"""The options that the verbs share, and how a result leaves the program.

An option has the name of the verb's own keyword, and reaches the verb only if it was given.
"""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, TextIO

import click

from slopewise.columns import listed, typed_end
from slopewise.errors import InputError
from slopewise.report import json_text
from slopewise.report.output import check_target
from slopewise.report.style import Style
from slopewise.results.result import DRAWN, Result
from slopewise.verbs.spec import OPTIONS, READING, Option, Spec, flag_of

Decorator = Callable[[Any], Any]


def option(
    flag: str, metavar: str, text: str, convert: Callable[[str, Any], Any] | None = None, **how: Any
) -> Decorator:
    """`convert` takes the flag and what was typed for it."""
    if convert:
        how["callback"] = lambda context, parameter, typed: convert(flag, typed) if typed else None
    return click.option(flag, metavar=metavar, help=text, **how)


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


def pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    """`--start k=1 --start a=2`, or `--start k=1,a=2`."""
    items = [item.rpartition("=") for text in texts for item in (text.split(",") if text.count("=") > 1 else [text])]
    if not all(name.strip() for name, _, _ in items):
        raise InputError(f"Write {flag} as name=value, such as {flag} k={'0:1' if flag == '--bounds' else '0.5'}.")
    return {name.strip(): value.strip() for name, _, value in items}


def span(flag: str, text: str) -> tuple[Any, Any]:
    """`LO:HI`, with None for an end left empty."""
    if text.count(":") != 1:
        raise InputError(f"Write the range in {flag} as LO:HI, such as 0:10, or 0: for no upper end.")
    low, high = map(typed_end, text.split(":"))
    return low, high


def _ranges(flag: str, texts: Sequence[str]) -> dict[str, tuple[Any, Any]]:
    return {name: span(flag, text) for name, text in pairs(flag, texts).items()}


_SYNTAX: dict[str, dict[str, Any]] = {
    "text": {},
    "file": {},
    "texts": {"multiple": True},
    "rows": {"multiple": True, "type": int},
    "range": {"convert": span},
    "by name": {"convert": pairs, "multiple": True},
    "ranges by name": {"convert": _ranges, "multiple": True},
}


def _from_table(table: Mapping[str, Option]) -> Decorator:
    return together(
        *(option(flag_of(name), row.metavar, row.help, **_SYNTAX[row.syntax]) for name, row in table.items())
    )


def options_of(verb: Callable[..., Any], but: Sequence[str] = ()) -> Decorator:
    """Those of a spec's options that the verb takes, `but` for any to which it gives a meaning of its own."""
    taken = inspect.signature(verb).parameters.keys() - set(but)
    return _from_table({name: row for name, row in OPTIONS.items() if name in taken})


file = click.argument("file")
model = click.argument("model", default=Spec().model)
reading = _from_table(READING)


def delivery(json_help: str, output_help: str) -> Decorator:
    return together(
        click.option("--json", "as_json", is_flag=True, help=json_help),
        click.option("-o", "--output", "outputs", metavar="PATH", type=Path, multiple=True, help=output_help),
    )


def _inches(text: str) -> Any:
    try:
        sides = tuple(map(float, re.split("[x×,]", text.lower())))
    except ValueError:
        raise InputError("Write --size as a width and a height in inches, such as 3.3x2.8.") from None
    return sides[0] if len(sides) == 1 else sides


def _figure_option(name: str, metavar: str, text: str, convert: Callable[[str], Any] = str) -> Decorator:
    """It goes to `deliver` by way of the context, and not to the command."""

    def keep(context: click.Context, _: click.Parameter, typed: str | None) -> None:
        if typed is not None:
            context.meta.setdefault(_FIGURE, {})[name] = convert(typed)

    return click.option(flag_of(name), metavar=metavar, help=text, expose_value=False, callback=keep)


_FIGURE = "slopewise.figure"
_figure = together(
    _figure_option("x_scale", "SCALE", "Of the figure: auto, linear or log."),
    _figure_option("y_scale", "SCALE", "The same for y."),
    _figure_option("x_label", "TEXT", "The label of the x axis."),
    _figure_option("y_label", "TEXT", "The label of the y axis."),
    _figure_option("title", "TEXT", "The figure's title, in place of the equation."),
    _figure_option("size", "WxH", "The figure's size in inches, such as 3.3x2.8.", _inches),
    _figure_option("points", "HOW", "Draw all, or the mean of replicates with its standard error."),
    _figure_option("layout", "HOW", "Of several curves: auto, overlay or grid."),
    _figure_option("color", "COLOR", "The colour of a single curve and its points."),
    _figure_option("label", "TEXT", "Its name in the legend."),
)

in_and_out = together(
    reading,
    option("--scheduler", "ADDRESS", "Run on this Dask scheduler, or on a new one with local."),
    delivery("Print the result as JSON instead of a report.", "Save the result. The extension picks the format."),
    _figure,
)


@contextmanager
def reader_may_leave(stream: TextIO) -> Iterator[None]:
    """A reader that stops early, as `head` does, must not cost the files that are still to be saved."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        discard(stream)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream that cannot be written nowhere, or Python would fail on it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say_saved(path: Path) -> None:
    with reader_may_leave(sys.stderr):
        print(f"Saved {path}", file=sys.stderr)


def _figure_options(result: Result, outputs: Sequence[Path]) -> dict[str, Any]:
    """Those that were typed, once they are known to suit the result."""
    options: dict[str, Any] = click.get_current_context().meta.get(_FIGURE, {})
    if not options:
        return options
    try:
        style = Style.of(**options)
        if not any(path.suffix.lower() in DRAWN for path in outputs):
            raise InputError(f"{next(iter(options))} needs a figure. Add -o with one of {listed(DRAWN, quote=False)}.")
        result.chart(style)
    except InputError as error:
        name, _, rest = str(error).partition(" ")
        raise InputError(f"{flag_of(name) if name in options else name} {rest}") from None
    return options


def deliver(result: Result, as_json: bool, outputs: Sequence[Path]) -> None:
    """Print the result and save it. Nothing is printed or written unless every path can be used."""
    for path in outputs:
        check_target(path, result.writers(), result.inputs)
    figure = _figure_options(result, outputs)
    with reader_may_leave(sys.stdout):
        print(json_text.as_json(result.to_dict()) if as_json else result)
    for path in outputs:
        result.save(path, **(figure if path.suffix.lower() in DRAWN else {}))
        say_saved(path)
