"""The options that the verbs share, and how a result leaves the program.

An option has the name of the verb's own keyword, and reaches the verb only if it was given.
"""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, TextIO

import click

from slopewise.columns import typed_end
from slopewise.errors import InputError
from slopewise.report import json_text
from slopewise.report.output import check_target
from slopewise.results.result import Result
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


def options_of(verb: Callable[..., Any]) -> Decorator:
    """Those of a spec's options that the verb takes."""
    return _from_table({name: row for name, row in OPTIONS.items() if name in inspect.signature(verb).parameters})


file = click.argument("file")
model = click.argument("model", default=Spec().model)
reading = _from_table(READING)


def delivery(json_help: str, output_help: str) -> Decorator:
    return together(
        click.option("--json", "as_json", is_flag=True, help=json_help),
        click.option("-o", "--output", "outputs", metavar="PATH", type=Path, multiple=True, help=output_help),
    )


in_and_out = together(
    reading,
    option("--scheduler", "ADDRESS", "Run on this Dask scheduler, or on a new one with local."),
    delivery("Print the result as JSON instead of a report.", "Save the result. The extension picks the format."),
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


def deliver(result: Result, as_json: bool, outputs: Sequence[Path]) -> None:
    """Print the result and save it. Nothing is printed or written unless every path can be used."""
    for path in outputs:
        check_target(path, result.writers(), result.inputs)
    with reader_may_leave(sys.stdout):
        print(json_text.as_json(result.to_dict()) if as_json else result)
    for path in outputs:
        result.save(path)
        say_saved(path)
