"""Which of the rows above the measurements names the columns, and what the names are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slopewise.files import cells as c
from slopewise.files.cells import Row
from slopewise.files.roles import COMMENT, Pattern
from slopewise.table import Column, matches, split_unit

_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:m|s|g|l|L|V|A|N|J|W|K|M|Hz|Pa|bar|mol|eV|Ω|[oO]hms?|cal)"
    r"|[mµμnp][FTHCS]|°\s?[CF]?|deg ?[CF]?|%"
    r"|(?i:sec|min|h|hrs?|rad|rpm|pp[mb]|db|psi|atm|a\.?u\.?|cps|lbs?|ft|in"
    r"|(?:second|minute|hour|day|volt|amp|count|gram|newton|joule|degree|(?:centi|milli)?met(?:er|re))s?)"
    r"|C|1|-)(?:\^?-?\d|[²³]|⁻[¹²³])?"
)
_UNIT = re.compile(rf"\(.*\)|\[.*\]|{_SYMBOL}(?:[/·* ]{_SYMBOL}){{0,4}}")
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
    return 2 * len(named) > len(places) or named == places[1:]


def find_header(above: Sequence[Row], pattern: Pattern, wanted: Sequence[str]) -> tuple[Header | None, list[Row]]:
    """The header among the rows `above` the first sound row, and the damaged measurements between the two."""
    possible = [i for i, row in enumerate(above) if covers(row, pattern)]
    if not possible:
        start = len(above)
        while start and not pattern.has_word(above[start - 1]) and pattern.filled(above[start - 1]) > 1:
            start -= 1
        return None, list(above[start:])
    at = max(reversed(possible), key=lambda i: named_in(above[i], pattern, wanted))
    if not named_in(above[at], pattern, wanted):
        while at - 1 in possible and _belongs_under(above[at], above[at - 1], pattern):
            at -= 1
    names, below = above[at], above[at + 1 :]
    damaged = [row for row in below if not pattern.is_comment(row) and not _is_units(row, pattern)]
    damaged = [row for row in damaged if pattern.has_value(row) or not pattern.has_word(row)]
    units = next((row for row in below if row not in damaged and _is_units(row, pattern)), None)
    groups = above[at - 1] if at and above[at - 1].number == names.number - 1 else None
    return Header(names, units, groups), damaged


def _belongs_under(row: Row, upper: Row, pattern: Pattern) -> bool:
    """Whether `row` is the units, or a damaged first measurement, of a header `upper`."""
    if pattern.has_value(upper) or any(upper.at(place) == c.BLANK for place in pattern.values):
        return False
    if upper.text(pattern.span.start).endswith((":", "=")):
        return False
    damaged = pattern.has_value(row) or not pattern.has_word(row)
    return _is_units(row, pattern) or (damaged and row.number == upper.number + 1)


def _is_units(row: Row, pattern: Pattern) -> bool:
    texts = [text for place, text in _texts(row, pattern.span).items() if text and place in pattern.values]
    units = [text for text in texts if _UNIT.fullmatch(text)]
    return 2 * len(units) > len(texts) and any(c.shape_of(text) not in (c.NUMBER, c.MISSING) for text in units)


def _texts(row: Row | None, span: range) -> dict[int, str]:
    texts = {place: " ".join(row.text(place).split()) if row else "" for place in span}
    if marker := COMMENT.match(first := texts[span.start]):
        is_name = first.startswith(("# of", "%")) and not first.startswith("% ")
        texts[span.start] = first if is_name else first[marker.end() :] or first
    return {place: unicodedata.normalize("NFC", text).translate(_BRACKETS) for place, text in texts.items()}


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
        names[place] = f"{name} ({unit_below})" if name and not unit and unit_below.strip("-") else name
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
