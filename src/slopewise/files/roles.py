"""What a row is to a table: a measurement, a summary of measurements, a comment or a repeated heading."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from slopewise.files import cells as c
from slopewise.files.cells import Row, tidy, to_number
from slopewise.files.fields import shape_of_column

COMMENT = re.compile(r"(?:#+|//|%+|!|;)\s*")
_SUMMARY = re.compile(
    r"(?:(?:grand|overall|sub|column)[- ]?)?(?:totals?|totale?|totaal|sum|summe|somme|suma|gesamt|average|avg|mean"
    r"|median|mittel(?:wert)?|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|итого|среднее|合计|合計|平均|[σ∑]"
    r"|st(?:d|andard)?[. _]*(?:dev|deviation|err|error)|standardabweichung|variance)"
    r"(?: (?:value|of .*))?\.?(?: ?\(.*\))? ?[:=]?"
)
# These also label ordinary rows: N is nitrogen and Std a standard.
_MAYBE_SUMMARY = re.compile(
    r"(?:min|max|minimum|maximum|range|count|n|s\.?d|s\.?e\.?m?|std|rsd|cv|var|slope|gradient|intercept|r\^?[2²]?"
    r"|points|rows|checksum|end\b.*)\.?(?: ?[(%].*)?|.*[:=]"
)
_LEADING_FILL = 0.8
_ROUNDING = 2e-3  # a mean shown to three or four digits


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

    def key(self, row: Row) -> tuple[str, ...]:
        return tuple(row.text(place).casefold() for place in self.span)

    def filled(self, row: Row) -> int:
        return len(row.shape[self.span.start : self.span.stop].replace(c.BLANK, ""))

    def has_value(self, row: Row) -> bool:
        return any(row.at(place) in shapes for place, shapes in self.values.items())

    def has_word(self, row: Row) -> bool:
        return any(row.at(place) == c.WORD for place in self.values)

    def is_data(self, row: Row) -> bool:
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
                if _is_summary_word(text):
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
    return Pattern(span, {place: shapes for place, shapes in values.items() if 2 * fill[place] >= most}, lead)


def subtotals_in(rows: Sequence[Row], pattern: Pattern) -> frozenset[str]:
    """A label such as "average" may be a category. It marks a summary only if the arithmetic agrees every time."""
    verdicts: dict[str, bool] = {}
    group: list[Row] = []
    closed = False
    for row in rows:
        if label := pattern.label(row):
            # The deviation and the count that follow a mean go with it.
            closed = closed or (
                bool(_SUMMARY.fullmatch(label)) and verdicts.get(label, True) and _sums_up(row, group, pattern)
            )
            verdicts[label] = verdicts.get(label, True) and closed
        elif pattern.is_data(row):
            if closed:
                group, closed = [], False
            group.append(row)
    return frozenset(label for label, agrees in verdicts.items() if agrees)


def _sums_up(row: Row, group: Sequence[Row], pattern: Pattern) -> bool:
    checks = []
    for place in pattern.values:
        if row.at(place) == c.NUMBER:
            above = [_roughly(other, place) for other in group if other.at(place) == c.NUMBER]
            totals = (sum(above), sum(above) / len(above)) if len(above) > 1 else ()
            checks.append(any(math.isclose(_roughly(row, place), total, rel_tol=_ROUNDING) for total in totals))
    return bool(checks) and all(checks)


def _roughly(row: Row, place: int) -> float:
    text = tidy(row.text(place))
    marks = ".," if text.rfind(".") > text.rfind(",") else ",."
    return to_number(text, marks[0]) or to_number(text, marks[1]) or 0.0


def body_length(rows: Sequence[Row], pattern: Pattern) -> int:
    """How many of a table's last rows come before its footer.

    A row that may be a damaged measurement stays in the body, where reading it raises an error.
    """
    labels = [pattern.label(row) for row in rows]
    uses = Counter(labels)
    end = len(rows)
    while end:
        row, label = rows[end - 1], labels[end - 1]
        labelled = label and (uses[label] == 1 or label in pattern.subtotals)
        if pattern.is_data(row) and not labelled and not _labelled_after(row, rows[: end - 1], pattern):
            break
        end -= 1
    several = len(set(labels[end:]) - {""}) > 1
    while end < len(rows) and (end == 0 or rows[end].number == rows[end - 1].number + 1):
        row, label = rows[end], labels[end]
        if pattern.is_data(row):
            keep = bool(label) and not several and not _SUMMARY.fullmatch(label)
        elif pattern.has_word(row):
            keep = pattern.has_value(row) and not label and not pattern.is_aside(row)
        else:
            keep = pattern.filled(row) > 1
        if not keep:
            break
        end += 1
    return end


def without_inner_footers(rows: Sequence[Row], pattern: Pattern) -> list[Row]:
    """The mean under a short run stands beside measurements of a longer one. Erase it, and keep the row."""
    kept: list[Row] = []
    ended = set(pattern.values)
    for row in reversed(rows):
        for place in sorted(ended) if kept else ():
            if row.at(place) == c.WORD and _is_summary_word(row.text(place).lower()):
                row = row.erased(range(place, next(p for p in count(place) if p not in ended)))
        ended = {place for place in ended if row.at(place) not in pattern.values[place]}
        kept.append(row)
    return kept[::-1]


def _is_summary_word(text: str) -> bool:
    return bool(_SUMMARY.fullmatch(text) or _MAYBE_SUMMARY.fullmatch(text))


def _labelled_after(row: Row, above: Sequence[Row], pattern: Pattern) -> bool:
    """A summary whose label stands to its right, where it could also be a note beside the table."""
    texts = (row.text(place).lower().lstrip("<-← ") for place in range(pattern.lead, pattern.span.stop))
    return any(map(_SUMMARY.fullmatch, texts)) and _sums_up(row, above, pattern)
