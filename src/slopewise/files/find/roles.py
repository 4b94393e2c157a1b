"""What a row is to a table: a measurement, a summary of measurements, a comment or a repeated heading."""

from collections.abc import Sequence
from dataclasses import dataclass

from slopewise.files.find import cells as c
from slopewise.files.find.cells import Row
from slopewise.files.find.kinds import shape_of_column
from slopewise.files.find.words import COMMENT, may_be_summary

_LEADING_FILL = 0.8


@dataclass(frozen=True)
class Pattern:
    """What the rows of measurements of one table have in common."""

    span: range
    values: dict[int, str]
    """For each column of values, the shapes that its cells take."""
    lead: int
    """The first well-filled column of values. A word there makes a row a heading or a label."""
    repeats: frozenset[tuple[str, ...]] = frozenset()
    subtotals: frozenset[str] = frozenset()
    """Labels in a text column whose rows were seen to sum up the rows above."""
    colons: bool = False
    """Whether labels end in a colon as a rule, so that one marks no summary."""
    hashes: bool = False
    """Whether labels start with # as a rule, so that one marks no comment."""

    def key(self, row: Row) -> tuple[str, ...]:
        return tuple(row.text(place).casefold() for place in self.span)

    def filled(self, row: Row) -> int:
        return len(row.shape[self.span.start : self.span.stop].replace(c.BLANK, ""))

    def has_value(self, row: Row) -> bool:
        return any(row.at(place) in shapes for place, shapes in self.values.items())

    def has_word(self, row: Row) -> bool:
        return any(row.at(place) == c.WORD for place in self.values)

    def is_data(self, row: Row) -> bool:
        if not self.hashes and _is_hashed(row, self.span.start):
            return False
        lead = row.at(self.lead)
        return lead in self.values[self.lead] or (lead != c.WORD and self.has_value(row))

    def is_comment(self, row: Row) -> bool:
        first = self.span.start
        return row.at(first) == c.WORD and bool(COMMENT.match(row.text(first))) and not self.is_data(row)

    def is_blank(self, row: Row) -> bool:
        """Empty, or a rule drawn with dashes."""
        if row.at(self.lead) in c.VALUES:
            return False
        return all(not text or (len(text) > 2 and not text.strip("-=_:+ ")) for text in self.key(row))

    def label(self, row: Row) -> str:
        """The summary word, if any, that stands before the row's first value."""
        for place in range(self.lead, -1, -1):
            if row.at(place) == c.WORD:
                text = row.text(place).lower()
                if may_be_summary(text) or (text.endswith((":", "=")) and not self.colons):
                    return text
            if place < self.span.start and row.at(place) != c.BLANK:
                break
        return ""

    def is_aside(self, row: Row) -> bool:
        """Whether a row among the measurements is safely none of them."""
        if self.subtotals and self.label(row) in self.subtotals:
            return True
        if self.is_data(row):
            return False
        return self.key(row) in self.repeats or self.is_comment(row) or self.is_summary(row)

    def is_summary(self, row: Row) -> bool:
        return row.at(self.lead) == c.WORD and bool(self.label(row))


def pattern_of(rows: Sequence[Row], span: range) -> Pattern | None:
    shapes = {place: shape_of_column(rows, place) for place in span}
    values = {p: s + c.NUMBER * (s == c.QUANTITY) for p, s in shapes.items() if s not in (c.WORD, c.BLANK)}
    if not values:
        return None
    fill = {place: sum(row.at(place) != c.BLANK for row in rows) for place in values}
    most = max(fill.values())
    lead = next(place for place in values if fill[place] >= _LEADING_FILL * most)
    return Pattern(
        span,
        {place: shapes for place, shapes in values.items() if 2 * fill[place] >= most},
        lead,
        colons=2 * sum(row.text(span.start).endswith((":", "=")) for row in rows) > len(rows),
        hashes=2 * sum(_is_hashed(row, span.start) for row in rows) > len(rows),
    )


def _is_hashed(row: Row, place: int) -> bool:
    """Whether the cell starts as a comment does. `#3` is the name of a sample."""
    return row.at(place) == c.WORD and (text := row.text(place))[0] == "#" and not text[1:2].isdigit()
