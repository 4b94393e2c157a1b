"""What a column holds, judged from all of its cells: values with some faults among them, or labels."""

from collections import Counter
from collections.abc import Sequence

from slopewise.files.find import cells as c
from slopewise.files.find.cells import Row, split_quantity, tidy
from slopewise.files.find.words import COMMENT, LABEL_NAME, may_be_summary

_MOST_LEVELS = 50
_ODD_SHARE = 0.2  # more faults than this, all different, are no faults


def shape_of_column(rows: Sequence[Row], place: int) -> str:
    """The shape of the column's values: WORD if it holds labels, BLANK if no cell says."""
    counts = Counter("".join([row.shape[place : place + 1] for row in rows]))
    best = max(c.VALUES + c.QUANTITY, key=counts.__getitem__)
    if best == c.QUANTITY and not counts[c.NUMBER] and 2 * usual_unit(rows, place)[1] <= counts[best]:
        return c.WORD
    if counts[best] and counts[best] + counts[c.CENSORED] >= counts[c.WORD] + counts[c.GARBLED] // 2:
        mixed = best in c.NUMBER + c.QUANTITY and (counts[c.WORD] or counts[c.GARBLED] or counts[c.QUANTITY])
        return c.WORD if mixed and _has_levels(rows, place, best) else best
    if counts[c.WORD] or counts[c.GARBLED]:
        return c.WORD
    if counts[c.CENSORED]:  # "<=50K" and ">50K" are classes
        return c.WORD if len(set(_texts(rows, place, c.CENSORED))) > 1 else c.NUMBER
    return c.BLANK


def shape_of_field(rows: Sequence[Row], place: int, name: str) -> str:
    """The same for a table's own rows, where a few odd cells among whole numbers may show them to be names."""
    shape = shape_of_column(rows, place)
    if shape not in c.NUMBER + c.QUANTITY or not (odd := _odd_texts(rows, place, shape)):
        return shape
    if any(row.roughly(place) % 1 for row in rows if row.at(place) == c.NUMBER):
        return shape
    various = len(set(odd)) >= max(3, _ODD_SHARE * len(rows))
    return c.WORD if various or LABEL_NAME.fullmatch(name.lower()) else shape


def usual_unit(rows: Sequence[Row], place: int) -> tuple[str, int]:
    """The unit that stands beside most numbers, and how many."""
    return Counter(split_quantity(tidy(text))[1] for text in _texts(rows, place, c.QUANTITY)).most_common(1)[0]


def _texts(rows: Sequence[Row], place: int, shapes: str) -> list[str]:
    return [row.text(place) for row in rows if row.at(place) in shapes]


def _odd_texts(rows: Sequence[Row], place: int, shape: str) -> list[str]:
    """The cells that are no values like the others, and say nothing of a fault, a comment or a summary."""
    odd = _texts(rows, place, c.WORD + c.GARBLED + c.QUANTITY)
    if shape == c.QUANTITY:
        unit = usual_unit(rows, place)[0]
        odd = [text for text in odd if split_quantity(tidy(text))[1] != unit]
    return [t for t in odd if not (may_be_summary(t.lower()) or COMMENT.match(t) or t.lower().startswith("err"))]


def _has_levels(rows: Sequence[Row], place: int, shape: str) -> bool:
    """Whether a few cells recur, and a word about as often as the numbers, as in 1, 1, 2, 2, control, control."""
    levels = Counter(_texts(rows, place, c.NUMBER + c.QUANTITY + c.WORD + c.GARBLED))
    usual = levels.total() / len(levels)
    if usual < 2 or len(levels) > _MOST_LEVELS:
        return False
    return any(levels[text] >= max(2, usual / 2) for text in _odd_texts(rows, place, shape))
