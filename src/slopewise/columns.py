"""How columns are named and found, whether they come from a file, a frame or arrays."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from slopewise.errors import InputError

Kind = Literal["number", "text", "date", "duration"]
Array: TypeAlias = np.ndarray[Any, Any]
Columns: TypeAlias = Sequence[Array] | Array
"""Columns of equal length: a list of them, or the rows of one matrix."""

STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
"""The names under which pandas and Dask store an index that has none."""
_UNIT = re.compile(r"(.*?\S)\s*(?:\(((?:[^()]|\([^()]*\))+)\)|\[([^\[\]]+)\]|\s/\s+(\S.*))")
_FUNCTION = re.compile(r"(?:ln|log\w*|exp|sqrt|sin|cos|tan|[fg])\(")
_LONGEST_WITH_UNIT = 200  # past this a header is prose, and the pattern's backtracking would show
_PREFIXES = tuple("pnumcdkMG")
_LISTED = 12


class Column(NamedTuple):
    name: str
    kind: Kind = "number"
    position: int | None = None
    """Its place in a file, from 1, counting empty columns."""

    @property
    def bare(self) -> str:
        return split_unit(self.name)[0]

    @property
    def unit(self) -> str:
        return split_unit(self.name)[1]


@lru_cache(maxsize=4096)
def split_unit(header: str) -> tuple[str, str]:
    """Split `mass (g)`, `mass [g]` or `t / s` into name and unit. `ln(p)` is a name with no unit."""
    header = header.strip()
    match = _UNIT.fullmatch(header) if len(header) <= _LONGEST_WITH_UNIT else None
    if match is None or (_FUNCTION.match(header) and "(" not in match[1]):
        return header, ""
    return match[1], (match[2] or match[3] or match[4]).strip()


def scaled_alike(a: str, b: str) -> bool:
    """Whether two units differ, but only by a prefix or in that the first is a percentage."""
    a, b = (unit.replace("µ", "u").replace("μ", "u") for unit in (a, b))
    stems = [{unit, unit[1:] if unit.startswith(_PREFIXES) else unit} - {""} for unit in (a, b)]
    return a != b and ((a == "%" and bool(b)) or not stems[0].isdisjoint(stems[1]))


def kind_of_type(dtype: Any) -> Kind:
    """Of a Polars type. What text holds is for its `Field` to say."""
    import polars as pl

    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.Duration, pl.Time):
        return "duration"
    return "number" if dtype.is_numeric() or dtype == pl.Boolean else "text"


def matches(columns: Sequence[Column], name: str, *, ignore_case: bool = True) -> list[Column]:
    """The columns that answer to `name`: exactly, else by bare name, else ignoring case and outer spaces."""
    found = [c for c in columns if c.name == name] or [c for c in columns if name.strip() in (c.name.strip(), c.bare)]
    if found or not ignore_case:
        return found
    folded = name.strip().casefold()
    return [c for c in columns if folded in (c.name.strip().casefold(), c.bare.casefold())]


def find(columns: Sequence[Column], name: str) -> Column:
    """The one column that answers to `name`. In a file, a number that names no column is a position."""
    found = matches(columns, name) or [c for c in columns if c.position and str(c.position) == name.strip()]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{name!r} could mean {listed(c.name for c in found)}. Give the column's full name.")
    hint = f" Did you mean {close!r}?" if (close := closest(name, columns)) else ""
    raise InputError(f"There is no column {name!r}.{hint} The columns are {listed(c.name for c in columns)}.")


def closest(name: str, columns: Sequence[Column]) -> str | None:
    """The bare name that `name` may be a misspelling of."""
    by_fold = {c.bare.casefold(): c.bare for c in columns}
    close = difflib.get_close_matches(name.casefold(), by_fold, cutoff=0.65)
    close.sort(key=lambda each: sorted(each) != sorted(name.casefold()))  # swapped letters are the likeliest slip
    return by_fold[close[0]] if close else None


def matrix_names(k: int) -> list[str]:
    return [f"x{i}" for i in range(1, k + 1)]


def free_name(name: str, taken: Sequence[str]) -> str:
    return free_name(name + "_", taken) if name in taken else name


def number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip()


def typed_end(text: str) -> float | str | None:
    """One end of a range. Left empty, it is open."""
    return number_or_text(text) if text.strip() else None


def typed_x(text: str, several: bool) -> float | str | list[float | str]:
    """Where to predict. The values of several inputs have commas between them."""
    return [*map(number_or_text, text.split(","))] if several else number_or_text(text)


def listed(items: Iterable[object], most: int = _LISTED, *, quote: bool = True) -> str:
    """`'a', 'b' and 'c'`, cut short when there are many."""
    every = list(items)
    words = [repr(item) if quote and isinstance(item, str) else str(item) for item in every[:most]]
    if len(every) > most:
        words.append(f"{len(every) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "none"
