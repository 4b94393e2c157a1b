"""Split a typed model into its equations."""

import re

from slopewise.errors import InputError
from slopewise.models.parser import MAX_LENGTH, NAME

_PIECE = re.compile(r"`(?:[^`]|``)+`|[<>=!]=|.", re.DOTALL)
_NAMED = re.compile(rf"`((?:[^`]|``)+)`|(?<![\w.])({NAME.pattern})")


def statements(text: str) -> list[str]:
    """`;` always ends one. A new line does so only between two equations, so a long formula may run over lines."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
    found: list[list[str]] = [[]]
    line: list[str] = []
    for piece in [*_PIECE.findall(text), ";"]:
        if piece != ";":
            line.append(piece)
        if piece in (";", "\n"):
            if "=" in line and "=" in found[-1]:
                found.append([])
            found[-1] += line
            line = []
        if piece == ";":
            found.append([])
    return [statement for pieces in found if (statement := "".join(pieces).strip())] or [text]


def names_in(text: str) -> list[str]:
    """Every name that may be a column's, in statements of any kind."""
    return list(dict.fromkeys(plain or quoted.replace("``", "`") for quoted, plain in _NAMED.findall(text)))
