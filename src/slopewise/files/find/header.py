"""Which of the rows above the measurements names the columns, and what the names are."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from slopewise.columns import Column, matches, split_unit
from slopewise.files.find import cells as c
from slopewise.files.find.cells import Row
from slopewise.files.find.roles import Pattern
from slopewise.files.find.words import COMMENT, UNIT

_FAR = 10  # times the range of a column: a first measurement may well be an outlier
_BRACKETS = str.maketrans("（）［］", "()[]")


class Header(NamedTuple):
    names: Row
    units: Row | None = None
    groups: Row | None = None


def hits(names: Iterable[str], wanted: Sequence[str]) -> int:
    """How many of the names that the caller mentioned are among `names`."""
    columns = [Column(name) for name in names if name] if wanted else []
    return sum(bool(matches(columns, name)) for name in set(wanted))


def named_in(row: Row, pattern: Pattern, wanted: Sequence[str]) -> int:
    # A small number is a position, and would match any cell that happens to hold it.
    names = [name for name in wanted if not (name.isdecimal() and int(name) <= pattern.span.stop)]
    return hits(_texts(row, pattern.span).values(), names) if names else 0


def covers(row: Row, pattern: Pattern) -> bool:
    """Whether the row could name the columns. A title fills too few cells, and `ERR, ERR` repeats itself."""
    places = list(pattern.values)
    named = [place for place in places if row.at(place) != c.BLANK]
    texts = _texts(row, pattern.span)
    if pattern.is_comment(row) and all(c.shape_of(texts[place]) in c.VALUES for place in named):
        return False
    if all(row.at(place) == c.MISSING for place in named) or (len(named) > 1 and len({texts[p] for p in named}) == 1):
        return False
    if any(row.at(place) == c.GARBLED for place in named) and not any(map(str.isalpha, "".join(texts.values()))):
        return False
    return 2 * len(named) > len(places) or named == places[1:]


def numbers_as_names(row: Row, below: Sequence[Row], pattern: Pattern, wanted: Sequence[str]) -> bool:
    """Whether a first row such as `Sample, 340, 405` is no measurement: the caller says so, or it is unlike them."""
    if named_in(row, pattern, [name for name in wanted if c.shape_of(name) == c.NUMBER]):
        return True
    first, below = pattern.span.start, [other for other in below if pattern.is_data(other)]
    places = [place for place in pattern.values if place != first]
    corner = row.at(first) == c.BLANK and all(other.at(first) != c.BLANK for other in below)
    # With fewer rows than columns, a labelled row of numbers is a series.
    if len(places) < 2 or len(below) < (2 if corner else max(len(places), 3)):
        return False
    if not (corner or row.at(first) == c.WORD) or any(row.at(place) != c.NUMBER for place in places):
        return False
    names = [row.roughly(place) for place in places]
    steps = {later - earlier for earlier, later in pairwise(names)}
    if min(steps) <= 0 or (not corner and any(name % 1 for name in names)):
        return False
    if corner and steps == {1} and (names[0] in (0, 1) or _is_year(names[0])):
        return True
    columns = ([other.roughly(place) for other in below if other.at(place) == c.NUMBER] for place in places)
    return all(_is_unlike(name, column, corner) for name, column in zip(names, columns, strict=True))


def _is_year(number: float) -> bool:
    return 1800 <= number <= 2200


def _is_unlike(number: float, column: Sequence[float], corner: bool) -> bool:
    if not column:
        return True
    low, high = min(column), max(column)
    whole_among_fractions = number % 1 == 0 and 2 * sum(value % 1 != 0 for value in column) > len(column)
    far = max(low - number, number - high) > (high - low) * (1 if corner or _is_year(number) else _FAR)
    return (far or whole_among_fractions) if corner else far and (whole_among_fractions or _is_year(number))


def find_header(
    above: Sequence[Row], start: int, pattern: Pattern, wanted: Sequence[str]
) -> tuple[Header | None, list[Row]]:
    """The header among the rows `above` the first sound one, number `start`, and the damaged measurements between."""
    possible = [i for i, row in enumerate(above) if covers(row, pattern)]
    if not possible:
        at = len(above)
        while at and not pattern.has_word(above[at - 1]) and pattern.filled(above[at - 1]) > 1:
            at -= 1
        return None, list(above[at:])
    at = max(reversed(possible), key=lambda i: named_in(above[i], pattern, wanted))
    if not named_in(above[at], pattern, wanted):
        adjoins = start - above[at].number == len(above) - at
        while at - 1 in possible and _belongs_under(above[at], above[at - 1], pattern, adjoins):
            at -= 1
        if (len(above) > 1 or not adjoins) and pattern.filled(above[at]) == 2 and pattern.has_value(above[at]):
            return None, []  # the last of the settings
    names, below = above[at], above[at + 1 :]
    damaged = [row for row in below if not pattern.is_comment(row) and not _is_units(row, pattern)]
    damaged = [row for row in damaged if pattern.has_value(row) or not pattern.has_word(row)]
    units = next((row for row in below if row not in damaged and _is_units(row, pattern)), None)
    groups = above[at - 1] if at and above[at - 1].number == names.number - 1 else None
    return Header(names, units, groups), damaged


def _belongs_under(row: Row, upper: Row, pattern: Pattern, adjoins: bool) -> bool:
    """Whether `row` is the units of a header `upper`, or else a damaged measurement, which `adjoins` the others."""
    if pattern.has_value(upper) or any(upper.at(place) == c.BLANK for place in pattern.values):
        return False
    if upper.text(pattern.span.start).endswith((":", "=")):
        return False
    damaged = (adjoins and pattern.has_value(row)) or not pattern.has_word(row)
    return _is_units(row, pattern) or (damaged and row.number == upper.number + 1)


def _is_units(row: Row, pattern: Pattern) -> bool:
    texts = [text for place, text in _texts(row, pattern.span).items() if text and place in pattern.values]
    units = [text for text in texts if UNIT.fullmatch(text)]
    return 2 * len(units) > len(texts) and any(c.shape_of(text) not in (c.NUMBER, c.MISSING) for text in units)


def _texts(row: Row | None, span: range) -> dict[int, str]:
    texts = {place: " ".join(row.text(place).split()) if row else "" for place in span}
    if marker := COMMENT.match(first := texts[span.start]):
        is_name = first.startswith(("# of", "%")) and not first.startswith("% ")
        texts[span.start] = first if is_name else first[marker.end() :] or first
    return {place: _plain(text) for place, text in texts.items()}


def _plain(name: str) -> str:
    name = name[1:-1] if len(name) > 2 and name[0] == name[-1] == "'" else name.removesuffix(":").rstrip() or name
    return unicodedata.normalize("NFC", name).translate(_BRACKETS)


def names_of(header: Header | None, span: range) -> dict[int, str]:
    """Each column's name with its unit; empty where it has none."""
    if header is None:
        return dict.fromkeys(span, "")
    names, units, groups = (_texts(row, span) for row in header)
    uses, group = Counter(names.values()), ""
    for place, name in names.items():
        group = groups[place] or group
        bare, unit = split_unit(name)
        unit_below = units[place][1:-1] if units[place].startswith(("(", "[")) else units[place]
        if name and uses[name] > 1 and sum(map(bool, groups.values())) > 1:
            name = f"{bare} {group}".strip() + f" ({unit})" * bool(unit)
        names[place] = (
            f"{name} ({unit_below})" if name and not unit and unit_below.strip("-") not in ("", name) else name
        )
    return names


def distinct(names: dict[int, str], left: int) -> dict[int, str]:
    """Every name filled in and unique. No twin keeps the plain name, which would pick it in silence."""
    names = {place: name or f"column {place - left + 1}" for place, name in names.items()}
    while len(uses := Counter(names.values())) < len(names):
        for place, name in names.items():
            if uses[name] > 1:
                bare, unit = split_unit(name)
                names[place] = f"{bare} #{place - left + 1}" + f" ({unit})" * bool(unit)
    return names
