"""The command and the Python that give the result on the page."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from slopewise.verbs.spec import flag_of
from slopewise.web.uploads import Upload

_ONE_LINE = 88


def recipe(
    verb: str, upload: Upload, models: str | Sequence[str], options: Mapping[str, Any], asked: Mapping[str, Any]
) -> dict[str, str]:
    """`options` are the verb's keywords, and `asked` those of `Fit.asked`."""
    path = f"./{upload.name}" if upload.name.startswith("-") else upload.name
    file = "-" if upload.is_example else path
    # A leading space keeps a formula that starts with a minus from being read as an option.
    named = [f" {m}" if m.startswith("-") else m for m in ([models] if isinstance(models, str) else models)]
    renamed = {f"new_{k}" if k in ("sigma", "weight") else k: v for k, v in asked.items()}
    flags = [word for name, value in {**options, **renamed}.items() for word in _flags(name, value)]
    command = shlex.join(["slopewise", verb, file, *named, *flags])
    data = "sw.example()" if upload.is_example else repr(upload.name)
    lines = [_call(f"result = sw.{verb}", [data, *([repr(models)] if models else [])], options)]
    lines += [_call("result = result.asked", [], asked)] if asked else []
    return {
        "command": f"slopewise example | {command}" if upload.is_example else command,
        "python": "\n".join(["import slopewise as sw", "", *lines, "print(result)"]),
    }


def _call(start: str, arguments: Sequence[str], keywords: Mapping[str, Any]) -> str:
    words = [*arguments, *(f"{name}={value!r}" for name, value in keywords.items())]
    line = f"{start}({', '.join(words)})"
    return line if len(line) <= _ONE_LINE else "\n".join([f"{start}(", *(f"    {word}," for word in words), ")"])


def _flags(name: str, value: Any) -> Iterator[str]:
    flag = flag_of(name)
    if value is True:
        yield flag
        return
    values = [f"{k}={_word(v)}" for k, v in value.items()] if isinstance(value, dict) else value
    for each in values if isinstance(values, list) else [values]:
        yield from (flag, _word(each))


def _word(value: Any) -> str:
    if isinstance(value, tuple | list):
        return (":" if isinstance(value, tuple) else ",").join(map(_word, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)
