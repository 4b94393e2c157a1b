"""Split lines of text into cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from slopewise.errors import InputError
from slopewise.files.find import cells as c
from slopewise.files.find.cells import Row, row_of, shape_of
from slopewise.files.find.words import COMMENT
from slopewise.files.formats.reader import MAX_COLUMNS

SEPARATORS = "\t;|, "
"""In order of preference. A space stands for any run of spaces and tabs."""
JUDGED_LINES = 40
HEADER_BONUS = 1.25
SPACE_HANDICAP = 0.9  # spaces split at tabs too, but lose the empty cells
_JUDGED_CHARACTERS = 2000
_PADDING = " \t\r\n\0\x1a\x0c\u00a0\u200b\u202f\u3000\ufeff"
# A unit stays with its name, and a time with its date.
_TOKEN = re.compile(
    r'"[^"]*"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:\d\d\S*(?: [AP]M\b)?'
    r"|[^ \t]+(?: / [^ \t]+)?(?:(?<=[^ \t)\]]) (?:\([^()]*\)|\[[^\[\]]*\])(?![^ \t]))?"
)
_WIDE_TOKEN = re.compile(r"[^ \t]+(?: [^ \t]+)*")
_BANNER = re.compile(r"\s*([-=*>+_~])\1\1+ ?[^\W\d_]")
_UNSPLIT = re.compile(r'\d"?[\t;|,]|[\t;|,]"? ?[-+]?\d|^(?:[\W\deE]*\d +[-+]?\d|.*\d  +[-+]?\d|.*\d +[-+]?\d*\.\d)')
_QUOTED_NAMES = re.compile(r'"[^"]*"(?:[ \t]+"[^"]*")+')
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)
_NUMBERLIKE = c.VALUES + c.QUANTITY + c.CENSORED


class Dialect(NamedTuple):
    separator: str
    width: int = 0
    """For text aligned with spaces: the cells on a full line."""
    extents: tuple[tuple[int, int], ...] = ()
    """And the characters that each column takes, if they line up."""

    def rows(self, text: str, first: int, name: str, missing: Collection[str] = ()) -> Iterator[Row]:
        """The rows that are not blank. `first` is the number of the first line."""
        lines = text.split("\n")
        at = 0
        while at < len(lines):
            cells, used = self._record(lines, at, first, name)
            if len(cells) > MAX_COLUMNS:
                raise InputError(
                    f"{name}, line {first + at}: there are {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}. "
                    "Save each series down a column."
                )
            if any(cells):
                yield row_of(first + at, list(cells), missing)
            at += used

    def split(self, line: str) -> list[str]:
        if self.separator == " ":
            return [token.strip('"') for token in self._tokens(line.rstrip(_PADDING.replace("\t", ",;")))]
        cells = self._quoted([line]) if '"' in line else line.split(self.separator)
        return [cell.strip(_PADDING) for cell in cells]

    def _quoted(self, lines: Sequence[str]) -> list[str]:
        try:
            return next(csv.reader(lines, delimiter=self.separator, skipinitialspace=True))
        except csv.Error:  # a cell past the module's size limit, which is no number in any case
            return "".join(lines).split(self.separator)

    def _record(self, lines: list[str], at: int, first: int, name: str) -> tuple[list[str], int]:
        """The cells that start on line `at`, and how many lines they take."""
        line = lines[at]
        if '"' not in line or self.separator == " " or not self._ends_open(line):
            return self.split(line), 1
        plain = [cell.strip(_PADDING) for cell in line.split(self.separator)]
        if plain.count('"') == line.count('"') and shape_of(plain[-1]) in c.VALUES:
            return plain, 1  # ditto marks
        for end in range(at + 1, len(lines)):
            inside = lines[end].partition('"')[0]
            if self.separator in inside and any(shape_of(cell) in c.VALUES for cell in self.split(inside)):
                break  # a row of measurements: the quote was a ditto mark or a slip, and must not swallow it
            if '"' in lines[end] and not self._ends_open('"' + lines[end]):
                cells = self._quoted([part.rstrip("\r") + "\n" for part in lines[at : end + 1]])
                return [cell.strip(_PADDING) for cell in cells], end + 1 - at
        cells = self.split(line)
        if at + 2 >= len(lines) and shape_of(cells[-1]) in c.VALUES:
            raise InputError(f"{name}, line {first + at}: the file ends inside quotes. It is truncated: copy it again.")
        return cells, 1

    def _ends_open(self, line: str) -> bool:
        return self._quoted([line.rstrip("\r") + "\n"])[-1].endswith("\n")

    def _tokens(self, line: str) -> list[str]:
        marker = COMMENT.match(line.lstrip())
        if marker and shape_of(line.split()[0]) != c.MISSING:
            tokens = [token.rstrip(",") for token in self._tokens(re.sub(r"^[#/%!;\s]+", "", line))]
            tokens = tokens[1:] if len(tokens) == self.width + 1 and tokens[0].endswith(":") else tokens
            if tokens and self.width in (0, len(tokens)):
                return ["#" + tokens[0], *tokens[1:]]
            return line.split() if len(line.split()) == self.width > 2 and line.split()[0] == "#" else [line.strip()]
        if _BANNER.match(line):
            return [line.strip()]
        line = line.partition(" # ")[0]
        if line.count("\t") + 1 == self.width > len(line.split()):
            return [cell.strip() for cell in line.split("\t")]
        found = list(_TOKEN.finditer(line))
        if self.width and len(found) != self.width:
            wide = list(_WIDE_TOKEN.finditer(line))
            if len(found) == self.width + 1 and found[0][0].endswith(":") and _are_words(found):
                found = found[1:]  # "Columns: x y"
            elif len(found) > self.width == len(wide):
                found = wide
            elif _QUOTED_NAMES.fullmatch(line):
                pass
            elif placed := self._placed(found) or (len(wide) > 1 and self._placed(wide)):
                return placed
            elif not any(shape_of(match[0]) in c.VALUES for match in found):
                return [line.strip()]
        tokens = [match[0] for match in found]
        # Prose that happens to hold a number is not a row of the table.
        if self.width and len(tokens) > self.width and all(shape_of(token) == c.WORD for token in tokens[:2]):
            return [line.strip()] if sum(shape_of(token) in c.VALUES for token in tokens) < 2 else tokens
        return tokens

    def _placed(self, found: Sequence[re.Match[str]]) -> list[str]:
        """The cells of a line with gaps, if each token lies under one column and no other."""
        cells = [""] * len(self.extents)
        for match in found:
            under = [i for i, (start, end) in enumerate(self.extents) if match.start() < end and start < match.end()]
            if len(under) != 1 or cells[under[0]]:
                return []
            start, end = self.extents[under[0]]
            if shape_of(match[0]) in c.VALUES and match.start() != start and match.end() != end:
                return []
            cells[under[0]] = match[0]
        return cells


def _are_words(found: Sequence[re.Match[str]]) -> bool:
    return all(shape_of(match[0]) == c.WORD for match in found)


def with_row_names(rows: list[Row], text: str, separator: str) -> list[Row]:
    """R writes no name above its row names, which leaves the header one cell short."""
    if len(rows) < 3 or len(rows[0].cells) < 2 or set(rows[0].shape) != {c.WORD}:
        return rows
    header, body = rows[0], rows[1:]
    if any(len(row.cells) != len(header.cells) + 1 or row.shape[-1] == c.BLANK for row in body):
        return rows
    quoted = text.partition("\n")[2].startswith('"') and text.count('"') < 2 * sum(len(row.cells) for row in body)
    worded = separator != "," and all(row.at(0) == c.WORD for row in body)
    if not (quoted or worded) or len({row.text(0) for row in body}) < len(body):
        return rows
    return [row_of(header.number, ["", *header.cells]), *body]


def sniff(text: str, decimal: str | None) -> Dialect:
    """The separator that splits the most lines cleanly into values."""
    lines = [line for line in text.split("\n") if line.strip(_PADDING)]
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0].rstrip("\r"))) and hint[1] in SEPARATORS.strip(" "):
        return Dialect(hint[1])
    step = max(len(lines) // JUDGED_LINES, 1)
    judged = [line[:_JUDGED_CHARACTERS] for line in lines[: JUDGED_LINES // 2] + lines[JUDGED_LINES // 2 :: step]]
    possible = [s for s in SEPARATORS if s == " " or (s in text and not (s == decimal and '"' not in text))]
    scores = {separator: _score(Dialect(separator), judged) for separator in possible}
    best = max(possible, key=scores.__getitem__)
    if not scores[best]:
        return Dialect(possible[0] if possible[0] in "\t;" else "," if decimal != "," else ";")
    return _aligned(lines) if best == " " else Dialect(best)


def _score(dialect: Dialect, lines: Sequence[str]) -> float:
    """The lines that yield values, less for each cell that still holds some, and more under a header that fits."""
    by_width: dict[int, float] = {}
    headed, previous = set(), 0
    for line in lines:
        cells = dialect.split(line)
        others = [cell for cell in cells if shape_of(cell) not in _NUMBERLIKE]
        values = len(cells) - len(others)
        if len(cells) > 1 and values:
            if previous == len(cells):
                headed.add(previous)
            unsplit = sum(bool(_UNSPLIT.search(cell)) for cell in others)
            by_width[len(cells)] = by_width.get(len(cells), 0) + values / (values + unsplit)
        previous = 0 if values else len(cells)
    scores = [score * (HEADER_BONUS if width in headed else 1) for width, score in by_width.items()]
    # Prose splits at spaces into any number of cells, so there only lines of one width count.
    return SPACE_HANDICAP * max(scores, default=0) if dialect.separator == " " else sum(scores)


def _aligned(lines: Sequence[str]) -> Dialect:
    lines = [line.rstrip(_PADDING + ",;").partition(" # ")[0] for line in lines if not COMMENT.match(line)]
    split = [found for line in lines if (found := list(_TOKEN.finditer(line)))]
    numeric = [
        found for found in split if 2 * sum(shape_of(match[0]) in _NUMBERLIKE for match in found[:9]) >= len(found[:9])
    ]
    widths = Counter(map(len, numeric or split))
    # Lines with gaps may be the majority, so the widest common line sets the width.
    width = max((n for n, uses in widths.items() if 4 * uses > max(widths.values())), default=0)
    full = [found for found in numeric or split if len(found) == width]
    # Labels may hold single spaces, where wider gaps give every line, the header too, as many cells.
    wide = [list(_WIDE_TOKEN.finditer(line)) for line in lines]
    size, uses = Counter(map(len, wide)).most_common(1)[0] if wide else (0, 0)
    rows = [found for found in wide if len(found) == size]
    merged = (match[0] for found in rows for match in found if " " in match[0])
    fits = uses > sum(len(found) == width for found in split)
    measured = [found for found in numeric if shape_of(found[0][0]) in c.VALUES] or full
    fits = fits and all(len(_WIDE_TOKEN.findall(found[0].string)) == size for found in measured)
    if size > 1 and fits and all(shape_of(text) == c.WORD for text in merged):
        width, full = size, rows[1:]
    extents = tuple(
        (min(m.start() for m in column), max(m.end() for m in column)) for column in zip(*full, strict=True)
    )
    lined_up = all(left[1] < right[0] for left, right in pairwise(extents))
    # Numbers of equal length line up even when nobody aligned them, and a gap then leaves no trace.
    padded = any("  " in found[0].string for found in full) and not any("\t" in found[0].string for found in full)
    return Dialect(" ", width, extents if lined_up and padded else ())
