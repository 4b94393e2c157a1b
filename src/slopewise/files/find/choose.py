"""Pick the one table that is meant, or ask."""

from collections.abc import Sequence
from dataclasses import replace

from slopewise.columns import listed
from slopewise.errors import InputError
from slopewise.files.find import cells as c
from slopewise.files.find.cells import Row
from slopewise.files.find.header import hits, names_of
from slopewise.files.find.kinds import shape_of_column
from slopewise.files.find.locate import FEW_ROWS, Found
from slopewise.files.options import Options, option

MUCH_LARGER = 3


def choose(tables: Sequence[Found], options: Options, name: str) -> Found:
    if not tables:
        where = f"cells {options.area} of {name}" if options.area else name
        raise InputError(
            f"There are no rows of numbers in {where}. Check that it holds the data, not only a header, "
            "and that each value has a cell of its own."
        )
    tables = _joined(_with_inherited_names(tables), options.wanted)
    ranks = [_rank(table, options.wanted) for table in tables]
    best = [table for table, rank in zip(tables, ranks, strict=True) if rank == max(ranks)]
    best = [table for table in best if not any(_is_settings_of(table, other) for other in best)]
    if len(best) > 1:
        offers = [_offer(table, best) for table in best]
        raise InputError(f"{name} holds {len(best)} tables. Choose one: {listed(offers, quote=False)}.")
    return best[0]


def runs_along_rows(table: Found, wanted: Sequence[str]) -> bool:
    """Whether each row is a series, with its name in the first cell."""
    first = table.pattern.span.start
    series = _labelled_rows(table)
    if table.open_ended or len(series) < 2 or any(row.at(first) in c.VALUES + c.BLANK for row in series):
        return False
    down, across = hits((row.text(first).rstrip(":") for row in series), wanted), hits(table.names.values(), wanted)
    if down != across:
        return down > across and len(table.pattern.values) > 1
    unheaded = table.header is None or len(series) > len(table.body)
    return unheaded and len(table.pattern.values) > len(series) == len({row.text(first) for row in series})


def _labelled_rows(table: Found) -> list[Row]:
    """The body, and the header too if it holds a label and then values, such as dates."""
    if table.header is None or (names := table.header.names).at(table.pattern.span.start) != c.WORD:
        return table.body
    values = sum(names.at(place) in c.VALUES for place in table.pattern.values)
    return [names, *table.body] if 2 * values > len(table.pattern.values) else table.body


def _rank(table: Found, wanted: Sequence[str]) -> tuple[int, bool, bool, bool]:
    """Tables of equal rank are rivals. Size does not count beyond what a fit needs: the shorter run may be meant."""
    if runs_along_rows(table, wanted):
        labels = [row.text(table.pattern.span.start).rstrip(":") for row in _labelled_rows(table)]
        long = len(table.pattern.values) >= FEW_ROWS
        return hits(labels, wanted), long, True, long
    wide, long = len(table.pattern.values) > 1, len(table.body) >= FEW_ROWS
    return _hits(table, wanted), wide and long, wide and (long or not _is_labelled(table)), long


def _is_settings_of(table: Found, other: Found) -> bool:
    if not _is_labelled(table):
        return False
    if _is_labelled(other):
        pairs = 2 * sum(table.pattern.filled(row) <= 2 for row in table.body) >= len(table.body)
        return _size(table) * MUCH_LARGER < _size(other) or (
            pairs and not runs_along_rows(table, ()) and runs_along_rows(other, ())
        )
    return _size(table) < _size(other) * (1 if runs_along_rows(table, ()) else MUCH_LARGER)


def _hits(table: Found, wanted: Sequence[str]) -> int:
    positions = {name for name in wanted if name.isdecimal() and int(name) - 1 in table.pattern.values}
    return len(positions) + hits(table.names.values(), [name for name in wanted if name not in positions])


def _size(table: Found) -> int:
    return len(table.body) * len(table.pattern.values)


def _is_labelled(table: Found) -> bool:
    """Settings and statistics have a label on each row and no header."""
    return table.header is None and all(row.at(table.pattern.span.start) == c.WORD for row in table.body)


def _offer(table: Found, rivals: Sequence[Found]) -> str:
    sheets = [rival.grid.sheet for rival in rivals]
    words = [option("sheet", table.grid.sheet)] * (len(set(sheets)) > 1)
    words += [option("cells", table.area)] * (sheets.count(table.grid.sheet) > 1)
    names = [name for name in table.names.values() if name]
    return " ".join(words) + f" ({listed(names, 3)})" * bool(names)


def _with_inherited_names(tables: Sequence[Found]) -> list[Found]:
    """A second run under a title of its own answers to the names above the first, unless it has words for values."""
    result: list[Found] = []
    for table in tables:
        if table.header is None and all(shape_of_column(table.body, p) != c.WORD for p in table.pattern.values):
            alike = [
                t for t in result if t.grid is table.grid and t.pattern.values == table.pattern.values and t.header
            ]
            table = replace(table, names=names_of(alike[-1].header, table.pattern.span)) if alike else table
        result.append(table)
    return result


def _joined(tables: Sequence[Found], wanted: Sequence[str]) -> list[Found]:
    """Tables that stand side by side as one, where no name is used twice."""
    result: list[Found] = []
    for table in tables:
        if result and _continues(result[-1], table, wanted):
            result[-1] = _join(result[-1], table)
        else:
            result.append(table)
    return result


def _continues(left: Found, right: Found, wanted: Sequence[str]) -> bool:
    if (
        left.grid is not right.grid
        or left.area.top != right.area.top
        or (left.header is None) != (right.header is None)
    ):
        return False
    if set(filter(None, left.names.values())) & set(right.names.values()):
        return False
    if _hits(left, wanted) and _hits(right, wanted):
        return True
    if _is_labelled(right) or (_is_labelled(left) and len(left.pattern.span) > 1):
        return False
    runs = len(left.pattern.values) > 1 and len(right.pattern.values) > 1
    spaced_out = len(left.pattern.span) == 1 or len(right.pattern.span) == 1
    shorter, longer = sorted((len(left.body), len(right.body)))
    return (
        (runs and left.header is not None) or (shorter == longer and not runs) or (spaced_out and 2 * shorter > longer)
    )


def _join(left: Found, right: Found) -> Found:
    span = range(left.pattern.span.start, right.pattern.span.stop)
    own = [{row.number for row in table.body if not table.pattern.is_aside(row)} for table in (left, right)]
    body = []
    for row in left.grid.rows:
        if row.number in own[0] or row.number in own[1]:
            # The footer of the shorter table stands beside measurements of the longer.
            for table, numbers in zip((left, right), own, strict=True):
                row = row if row.number in numbers else row.erased(table.pattern.span)
            body.append(row)
    repeats = frozenset([tuple(left.header.names.text(place).casefold() for place in span)] if left.header else [])
    pattern = replace(left.pattern, span=span, values=left.pattern.values | right.pattern.values, repeats=repeats)
    names = dict.fromkeys(span, "") | left.names | right.names
    return replace(left, pattern=pattern, names=names, body=body, open_ended=left.open_ended or right.open_ended)
