"""Find the tables in a grid of cells, whether it came from text or from a sheet.

The longest run of values down a column seeds a table. The table spreads sideways as far as an empty column, and up and
down as far as a heading or a footer. The next longest run outside it seeds the next. Settings add nothing to a run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise, zip_longest

from slopewise.files.find import cells as c
from slopewise.files.find.cells import Row
from slopewise.files.find.footer import body_length, subtotals_in, without_inner_footers
from slopewise.files.find.header import Header, covers, find_header, named_in, names_of, numbers_as_names
from slopewise.files.find.roles import Pattern, pattern_of
from slopewise.files.options import OPEN_END, Area, Options

MOST_SEEDS = 60  # the runs after these are shorter still, and are the odd numbers of a preamble
FEW_ROWS = 3
SETTING_VALUES = 2  # as in `Range, 0, 100`
_SEEDING = c.VALUES + c.QUANTITY + c.CENSORED


@dataclass(frozen=True)
class CellGrid:
    """The first rows of a file or sheet, without the blank ones."""

    rows: list[Row] = field(repr=False)
    whole: bool
    sheet: str = ""


@dataclass(frozen=True)
class Found:
    grid: CellGrid
    pattern: Pattern
    header: Header | None
    names: dict[int, str]
    body: list[Row]
    open_ended: bool
    """Whether it may go on past the grid."""

    @property
    def area(self) -> Area:
        top = self.header.names.number if self.header else self.body[0].number
        span = self.pattern.span
        return Area(top, OPEN_END if self.open_ended else self.body[-1].number, span.start, span.stop - 1)


def locate(grid: CellGrid, options: Options) -> list[Found]:
    if options.area:
        return _within(grid, options.area, options.wanted)
    found: list[Found] = []
    tried = 0
    for place, run in _seeds(grid.rows):
        for area in (table.area for table in found):
            if area.left <= place <= area.right:
                run = [row for row in run if not area.top <= row.number <= area.bottom]
        if run:
            found += _grow(grid, place, run, [table.area for table in found], options.wanted)
            if (tried := tried + 1) == MOST_SEEDS:
                break
    return sorted(found, key=lambda table: (table.area.top, table.area.left)) or _of_text(grid)


def _runs(rows: Sequence[Row]) -> Iterator[tuple[int, list[Row]]]:
    """The stretches of values down each column. Only a word ends one."""
    for place, shapes in enumerate(zip_longest(*(row.shape for row in rows), fillvalue=c.BLANK)):
        start = 0
        for stretch in "".join(shapes).split(c.WORD):
            if run := [rows[i] for i, shape in enumerate(stretch, start) if shape in _SEEDING]:
                yield place, run
            start += len(stretch) + 1


def _seeds(rows: Sequence[Row]) -> list[tuple[int, list[Row]]]:
    """The runs, longest first. Pairs of a name and a value do not count above or beside a wider table."""
    runs = [(place, run, [row.number for row in run if _is_pair(row, place)]) for place, run in _runs(rows)]
    ends = (
        lower.number
        for place, run, pairs in (runs if any(pairs for _, _, pairs in runs) else ())
        for upper, lower in pairwise(run)
        if lower.number - upper.number <= 2 and not (pairs and (_is_pair(upper, place) or _is_pair(lower, place)))
    )
    end = max(ends, default=0)
    runs.sort(key=lambda seed: (sum(number <= end for number in seed[2]) - len(seed[1]), -len(seed[1])))
    return [(place, run) for place, run, _ in runs]


def _is_pair(row: Row, place: int) -> bool:
    """Whether the cell and a name to its left stand alone."""
    return place > 0 and row.shape[max(place - 2, 0) : place + 2].strip() == c.WORD + row.at(place)


def _grow(grid: CellGrid, place: int, run: list[Row], taken: list[Area], wanted: Sequence[str]) -> list[Found]:
    top, bottom = run[0].number, run[-1].number
    level = [row for row in grid.rows if top <= row.number <= bottom]
    heading = [row for row in grid.rows if row.number < top and row.at(place) != c.BLANK][-1:]
    beside = [area for area in taken if area.top <= bottom and top <= area.bottom]

    def occupied(column: int) -> bool:
        free = not any(area.left <= column <= area.right for area in beside)
        return free and any(row.at(column) != c.BLANK for row in (*heading, *level))

    left, right = place, place + 1
    while left and occupied(left - 1):
        left -= 1
    while occupied(right):
        right += 1
    span = range(left, right)
    pattern = pattern_of(_series_among(level, heading, span) or _without_lists(level, left), span)
    if pattern is None:
        return []
    in_line = [area for area in taken if area.left < right and left <= area.right]
    first = max((area.bottom for area in in_line if area.bottom < top), default=0)
    last = min((area.top for area in in_line if area.top > top), default=OPEN_END)
    rows = [row for row in grid.rows if first < row.number < last and not pattern.is_blank(row)]
    sections = list(_sections(rows, pattern, wanted))
    return [
        table
        for above, body in sections
        if body[0].number <= bottom and top <= body[-1].number
        if (table := _table(grid, pattern, above, body, wanted, last == OPEN_END and body is sections[-1][1]))
    ]


def _series_among(rows: list[Row], heading: list[Row], span: range) -> list[Row]:
    """The series along rows, if these are such series and settings. The settings must not say how wide the table is."""
    if any(row.at(span.start) not in c.WORD + c.GARBLED + c.BLANK for row in rows):
        return []
    counts = [sum(map(row.shape[span.start : span.stop].count, c.VALUES + c.QUANTITY + c.MISSING)) for row in rows]
    series = [row for row, count in zip(rows, counts, strict=True) if count > SETTING_VALUES]
    headed = min(counts) > 1 and any(row.at(span.start + 2) == c.WORD for row in heading)
    return series if 1 < len(series) < max(counts) and not headed else []


def _without_lists(rows: list[Row], first: int) -> list[Row]:
    """A list of settings beyond a blank line must not make labels of a first column of values, however long it is."""
    if sum(row.at(first) in c.VALUES for row in rows) < FEW_ROWS:
        return rows
    kept = []
    for _, group in groupby(enumerate(rows), lambda pair: pair[1].number - pair[0]):
        block = [row for _, row in group]
        if len(block) < 2 or len({row.text(first) for row in block if row.at(first) == c.WORD}) < len(block):
            kept += block
    return kept


def _sections(rows: list[Row], pattern: Pattern, wanted: Sequence[str]) -> Iterator[tuple[list[Row], list[Row]]]:
    """For each table stacked in these rows: what stands above its first measurement, and all from there to the next."""
    above: list[Row] = []
    body: list[Row] = []
    between: list[Row] = []
    for is_data, group in groupby(rows, pattern.is_data):
        if not is_data:
            between = list(group)
            continue
        following = list(group)
        if not body:
            above = between
        elif _ends_settings(between, body, following[0], pattern) or _divides(between, above, body, pattern, wanted):
            kept = max(body_length([body[-1], *between], pattern) - 1, 0)
            yield above, body + between[:kept]
            above, body = between[kept:], []
        else:
            body += between
        body += following
        between = []
    if body:
        yield above, body + between


def _ends_settings(between: list[Row], body: list[Row], following: Row, pattern: Pattern) -> bool:
    """Whether a header stands between rows that each start with a word and rows that start with a value."""
    first = pattern.span.start
    headed = any(covers(row, pattern) and pattern.has_word(row) for row in between)
    return headed and following.at(first) in c.VALUES and all(row.at(first) == c.WORD for row in body)


def _divides(between: list[Row], above: list[Row], body: list[Row], pattern: Pattern, wanted: Sequence[str]) -> bool:
    """Whether the rows between two stretches of measurements start a new table.

    In doubt they do not: a stray row inside a table is an error, while a false division could lose half of the table.
    """
    seen = set(map(pattern.key, above))
    new = [row for row in between if pattern.key(row) not in seen and not pattern.is_summary(row)]
    titles = [row for row in new if c.WORD in row.shape[pattern.span.start : pattern.span.stop]]
    if titles and any(pattern.key(row) in seen and covers(row, pattern) for row in between):
        return True
    headings = [row for row in new if pattern.has_word(row) and not pattern.has_value(row)]
    if any(covers(row, pattern) for row in headings):
        pairs = sum(pattern.filled(row) <= 2 < len(pattern.span) for row in body) if len(pattern.values) > 1 else 0
        unheaded = not any(covers(row, pattern) for row in above)
        settings = pairs == len(body) or (unheaded and (len(body) < FEW_ROWS or 2 * pairs >= len(body)))
        named = any(named_in(row, pattern, wanted) > 1 for row in headings)
        if settings or named or len(set(map(pattern.key, headings))) > 1:
            return True
    spaced = between[-1].number - body[-1].number > len(between)
    return spaced and any(not pattern.is_comment(row) for row in headings)


def _table(
    grid: CellGrid, pattern: Pattern, above: list[Row], rows: list[Row], wanted: Sequence[str], is_last: bool
) -> Found | None:
    header, damaged = find_header(above, rows[0].number, pattern, wanted)
    if header is None and len(rows) > 1 and numbers_as_names(rows[0], rows[1:], pattern, wanted):
        header, damaged, above, rows = Header(rows[0]), [], [*above, rows[0]], rows[1:]
    open_ended = is_last and not grid.whole
    if header is None and _counts_the_rest(rows, pattern, open_ended):
        rows = rows[1:]
    if header is None and not open_ended and all(row.at(pattern.span.start) == c.WORD for row in rows):
        damaged, rows = [], _without_settings(rows, pattern)
        if len(pattern.values) > len(rows) > 1:  # series along rows, of which one may be called "mean"
            totals = subtotals_in(rows, pattern) - {name.lower() for name in wanted}
            rows = [row for row in rows if pattern.label(row) not in totals]
            return Found(grid, pattern, None, names_of(None, pattern.span), rows, False)
    repeats = frozenset(pattern.key(row) for row in above if row not in damaged)
    pattern = replace(pattern, repeats=repeats, subtotals=subtotals_in(rows, pattern))
    body = damaged + without_inner_footers(rows if open_ended else rows[: body_length(rows, pattern)], pattern)
    return Found(grid, pattern, header, names_of(header, pattern.span), body, open_ended) if body else None


def _counts_the_rest(rows: list[Row], pattern: Pattern, open_ended: bool) -> bool:
    """Whether the first row holds nothing but the number of measurements that follow."""
    text = rows[0].text(pattern.span.start)
    if len(pattern.values) < 2 or pattern.filled(rows[0]) > 1 or not text.isdecimal():
        return False
    count = sum(map(pattern.is_data, rows[1:]))
    return 0 < count <= float(text) if open_ended else 0 < count == float(text)


def _without_settings(rows: list[Row], pattern: Pattern) -> list[Row]:
    """Among labelled rows with no header, those at either end that hold only a value or two are settings."""
    if series := _series_among(rows, [], pattern.span):
        return rows[rows.index(series[0]) : rows.index(series[-1]) + 1]
    counts = [sum(row.at(place) in c.VALUES for place in pattern.values) for row in rows]
    full = [i for i, count in enumerate(counts) if count > SETTING_VALUES or 2 * count >= len(pattern.values)]
    return rows[full[0] : full[-1] + 1] if full else rows


def _of_text(grid: CellGrid) -> list[Found]:
    """A table with no values at all, if the file is nothing else."""
    widths = {len(row.cells) for row in grid.rows}
    if len(grid.rows) <= FEW_ROWS or len(widths) > 1 or min(widths) < 2 or set(grid.rows[0].shape) != {c.WORD}:
        return []
    span, header = range(min(widths)), Header(grid.rows[0])
    pattern = Pattern(span, dict.fromkeys(span, c.WORD + c.GARBLED + c.MISSING), 0, hashes=True)
    return [Found(grid, pattern, header, names_of(header, span), grid.rows[1:], not grid.whole)]


def _within(grid: CellGrid, area: Area, wanted: Sequence[str]) -> list[Found]:
    """The one table of an area that the caller chose. Its names may stand just above it."""
    inside = [row for row in grid.rows if area.top <= row.number <= area.bottom]
    span = range(area.left, min(area.right + 1, max((len(row.cells) for row in inside), default=0)))
    runs = [run for place, run in _runs(inside) if place in span]
    longest = max(runs, key=len, default=[])
    pattern = pattern_of(
        [row for row in inside if longest and longest[0].number <= row.number <= longest[-1].number], span
    )
    if pattern is None:
        return []
    rows = [row for row in inside if not pattern.is_blank(row)]
    start = next(i for i, row in enumerate([*rows, None]) if row is None or pattern.is_data(row))
    over = [row for row in grid.rows if row.number == area.top - 1 and not pattern.has_value(row)]
    table = _table(grid, pattern, rows[:start] or over, rows[start:], wanted, True) if rows[start:] else None
    return [table] if table else []
