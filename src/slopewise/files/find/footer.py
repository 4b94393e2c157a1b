"""Tell the rows that sum up a table from its measurements, by their labels and by doing the arithmetic."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from slopewise.files.find import cells as c
from slopewise.files.find.cells import Row
from slopewise.files.find.roles import Pattern
from slopewise.files.find.words import FIT_RESULT, SUMMARY, may_be_summary

Statistic = Callable[[list[float]], float]

_ROUNDING = 2e-3  # a mean shown to three or four digits
_CLOSE = 0.05  # of the scatter: without a label, a row must match better than a middling measurement would
_LEAST_SUMMED = 3
_MOST_STATISTICS = 6
_SERIAL = re.compile(r"\d+|\b[^\W\d_](?![^\W\d_])")  # a number or a lone letter
_DECIMALS = re.compile(r"[.,](\d+)$")


def _scatter(values: list[float]) -> float:
    with np.errstate(all="ignore"):
        return float(np.std(values, ddof=1))


_TOTALS: tuple[Statistic, ...] = (sum, lambda values: sum(values) / len(values))
_SPREADS: tuple[Statistic, ...] = (
    _scatter,
    lambda values: _scatter(values) / math.sqrt(len(values)),
    lambda values: _scatter(values) * math.sqrt(1 - 1 / len(values)),
)
_BY_LABEL: dict[str, tuple[Statistic, ...]] = {
    "min.*": (min,),
    "max.*": (max,),
    "n|count|points|rows": (len,),
    "(?:mean|av|total).*": _TOTALS,
    ".*": _SPREADS,
}


def _agrees(
    row: Row, group: Sequence[Row], pattern: Pattern, statistics: Sequence[Statistic] = _TOTALS, *, strict: bool = False
) -> bool:
    """Whether each number in the row is one of these statistics of its column, to the digits shown."""
    places = [place for place in pattern.values if row.at(place) == c.NUMBER]
    for place in places:
        above = [other.roughly(place) for other in group if other.at(place) == c.NUMBER and pattern.is_data(other)]
        if len(above) < (_LEAST_SUMMED if strict else 2):
            return False
        value, decimals = row.roughly(place), _DECIMALS.search(row.text(place))
        slack = max(_ROUNDING * abs(value), 0.51 * 10.0 ** -len(decimals[1]) if decimals else 0)
        slack = min(slack, _CLOSE * _scatter(above)) if strict else slack
        if not any(abs(value - statistic(above)) <= slack for statistic in statistics):
            return False
    return bool(places)


def subtotals_in(rows: Sequence[Row], pattern: Pattern) -> frozenset[str]:
    """A label such as "average" may be a category. It marks a summary only if the arithmetic agrees every time."""
    verdicts: dict[str, bool] = {}
    labels = [pattern.label(row) for row in rows]
    group: list[Row] = []
    closed = False
    for row, label in zip(rows, labels, strict=True):
        if label:
            if not closed and verdicts.get(label, True) and SUMMARY.fullmatch(label):
                summed = group or [other for other, its in zip(rows, labels, strict=True) if not its]
                closed = _agrees(row, summed, pattern)
            # The deviation and the count that follow a mean go with it.
            verdicts[label] = verdicts.get(label, True) and closed
        elif pattern.is_data(row):
            if closed:
                group, closed = [], False
            group.append(row)
    return frozenset(label for label, agrees in verdicts.items() if agrees)


def body_length(rows: Sequence[Row], pattern: Pattern) -> int:
    """How many of a table's last rows come before its footer.

    A row that may be a damaged measurement stays in the body, where reading it raises an error.
    """
    labels = [pattern.label(row) for row in rows]
    uses = Counter(labels)
    end = len(rows)
    while end:
        label = labels[end - 1]
        if pattern.is_data(rows[end - 1]) and not (label and (uses[label] == 1 or label in pattern.subtotals)):
            break
        end -= 1
    for start in range(max(end - _MOST_STATISTICS, 2), end):
        body = rows[:start]
        if (
            _stands_apart(rows[start], body, pattern)
            and _agrees(rows[start], body, pattern, strict=True)
            and all(_agrees(row, body, pattern, (*_TOTALS, *_SPREADS, min, max, len)) for row in rows[start + 1 : end])
        ):
            return start
    while end < len(rows) and (end == 0 or rows[end].number == rows[end - 1].number + 1):
        if not _may_be_measured(rows[end], labels[end], rows[:end], pattern):
            break
        end += 1
    return end


def _may_be_measured(row: Row, label: str, body: Sequence[Row], pattern: Pattern) -> bool:
    if pattern.is_data(row):
        named = SUMMARY.fullmatch(label) or FIT_RESULT.fullmatch(label) or label.endswith((":", "="))
        statistics = next(each for words, each in _BY_LABEL.items() if re.fullmatch(words, label, re.DOTALL))
        return not named and not _agrees(row, body, pattern, statistics)
    if not label and _named_like(row, body, pattern):
        return True
    if pattern.has_word(row):
        sound = pattern.has_value(row) and not label and not pattern.is_aside(row)
        return sound and not (_numbers_in(row, pattern) > 1 and _agrees(row, body, pattern, strict=True))
    if len(pattern.values) > 1 and row.at(pattern.span.start) == c.WORD and pattern.filled(row) == 2:
        return row.at(pattern.lead) not in c.VALUES  # a name and a value of another kind: "Exported, 2024-03-21"
    # "4 6" is a measurement with the wrong separator, and "2 samples lost" a remark.
    return pattern.filled(row) > 1 or not any(map(str.isalpha, row.text(pattern.lead) or "a"))


def _named_like(row: Row, body: Sequence[Row], pattern: Pattern) -> bool:
    """Whether it starts with a name like those above, as S9 after S8: a sample whose reading failed."""

    def stem(named: Row) -> str:
        return _SERIAL.sub("0", named.text(pattern.span.start))

    first = pattern.span.start
    return first < pattern.lead and row.at(first) == c.WORD and stem(row) in map(stem, body)


def _numbers_in(row: Row, pattern: Pattern) -> int:
    return sum(row.at(place) == c.NUMBER for place in pattern.values)


def _stands_apart(row: Row, body: Sequence[Row], pattern: Pattern) -> bool:
    """By a blank line, by lacking the label that all others have, or by a summary word to its right."""
    first = pattern.span.start
    if row.at(first) == c.BLANK and all(other.at(first) != c.BLANK for other in body):
        return True
    if row.number > body[-1].number + 1 and body[-1].number - body[0].number < len(body):
        return _numbers_in(row, pattern) > 1
    words = (place for place in range(pattern.lead, pattern.span.stop) if row.at(place) == c.WORD)
    return any(SUMMARY.fullmatch(row.text(place).lower().lstrip("<-← ")) for place in words)


def ends_like_a_total(body: Sequence[Row], pattern: Pattern) -> bool:
    """Whether the last row, with nothing to mark it, is the sum or mean of the others. That can be chance."""
    return _numbers_in(body[-1], pattern) > 1 and _agrees(body[-1], body[:-1], pattern, strict=True)


def without_inner_footers(rows: Sequence[Row], pattern: Pattern) -> list[Row]:
    """The mean under a short run stands beside measurements of a longer one. Erase it, and keep the row."""
    kept: list[Row] = []
    ended = set(pattern.values)
    for row in reversed(rows):
        for place in sorted(ended) if kept else ():
            if row.at(place) == c.WORD and may_be_summary(row.text(place).lower().rstrip(":= ")):
                row = row.erased(range(place, next(p for p in count(place) if p not in ended)))
        ended = {place for place in ended if row.at(place) not in pattern.values[place]}
        kept.append(row)
    return kept[::-1]
