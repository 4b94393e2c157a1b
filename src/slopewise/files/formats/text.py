"""Read a text file: its first and last lines one by one, and all between them with Polars."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from slopewise.errors import InputError
from slopewise.files.find.cells import Row
from slopewise.files.find.fields import Field
from slopewise.files.find.locate import FEW_ROWS, CellGrid, Found, locate
from slopewise.files.formats import lines
from slopewise.files.formats.dialect import sniff, with_row_names
from slopewise.files.formats.found import CellReader, FoundTable
from slopewise.files.formats.reader import PART_BYTES, Chunk, Part, numbered, polars_has_threads, with_threads
from slopewise.files.formats.source import Source
from slopewise.files.options import OPEN_END, Options, option

if TYPE_CHECKING:
    from slopewise.files.formats.bulk import Parsed

WHOLE_BYTES = 128 << 10
"""A file up to this size is laid out from all of its lines."""
SAMPLES = ((8 << 10, 100), (128 << 10, 2000), (1 << 20, 20_000))
"""The bytes and lines sampled from a larger file. The next is tried if one shows no table going on."""
MOST_SAMPLED = 2 << 20
FOOTER_LINES = 200
BLOCKS_AHEAD = 2
WORTH_A_PROCESS = 50_000  # rows that take Python as long to parse as a new interpreter takes to start
GZIP_RATIO = 4  # digits pack to about 40%; guessing high only makes a file stream that could have been loaded
_LINE_BY_LINE_BYTES = 1 << 20
_GLANCE_BYTES = 32 << 10
_MARKUP = re.compile(
    r'\s*(?:(<(?:\?xml|!doctype|html|table)\b)|(?:\[\s*)?\{\s*"[^"\n]*"\s*:(?!.*\}\s*\n\s*[^\s{}\]]))', re.I
)


class TextReader(CellReader):
    def __init__(self, source: Source, options: Options) -> None:
        if options.sheet is not None:
            raise InputError(f"{source.name} is text, which has no sheets. Leave out --sheet.")
        self.source, self.missing = source, options.missing
        self.encoding = options.encoding or lines.encoding_of(source)
        area = options.area
        self.bottom = area.bottom if area else OPEN_END
        skipped = max(area.top - 2, 0) if area else 0  # the names may stand just above the area
        for least in SAMPLES:
            sample, whole = self._sample(skipped, *least)
            text = lines.decoded(sample)
            if not area and (markup := _MARKUP.match(text)):
                kind = "HTML or XML" if markup[1] else "JSON"
                raise InputError(f"{source.name} is {kind}, not a table. Save the data as CSV or xlsx.")
            self.dialect = sniff(text, options.decimal)
            rows = with_row_names(self._rows(sample, skipped + 1), text, self.dialect.separator)
            tables = locate(CellGrid(rows, whole), options)
            if whole or len(sample) >= MOST_SAMPLED or _settled(tables):
                break
        if whole and not area and not text.strip():
            raise InputError(f"{source.name} is empty. Check the export, or the name of the file.")
        self.layout = FoundTable(tables, options, source.name, self.dialect.separator)
        self.columns, self.sampled = self.layout.columns, skipped + lines.count(sample)
        if self.encoding not in lines.UTF8:
            self.layout.remarks.append(f"encoding {self.encoding}")
        if not whole and not self.layout.open_ended:
            self.layout.left_out.append(f"all after line {self.sampled}")
        if whole and not self.layout.turned:
            self._check_end(self.layout.head, self.sampled)
        self.estimated_rows = len(self.layout.head)
        if self.layout.open_ended:
            size = source.size * (GZIP_RATIO if source.zipped else 1)
            half = sample[len(sample) // 2 :]  # past any preamble
            self.estimated_rows = min(size * max(lines.count(half), 1) // len(half), self.bottom - skipped)

    def _lines(self, size: int, skip: int) -> Iterator[bytes]:
        take = None if self.bottom == OPEN_END else self.bottom - skip
        return lines.between(lines.blocks(self.source, self.encoding, size), skip, take)

    def _sample(self, skip: int, least_bytes: int, least_lines: int) -> tuple[bytes, bool]:
        """The first lines, and whether they are all."""
        pieces: list[bytes] = []
        size = count = enough = 0
        for data in self._lines(least_bytes, skip):
            pieces.append(data)
            size, count = size + len(data), count + lines.count(data)
            if not enough and ((size >= least_bytes and count >= least_lines) or size >= MOST_SAMPLED):
                enough = len(pieces)
            # Reading on leaves room for a footer, which must not be split between the sample and the rest.
            if enough and size > WHOLE_BYTES + sum(map(len, pieces[:enough])):
                return b"".join(pieces[:enough]), False
        return b"".join(pieces), True

    def _check_end(self, rows: Sequence[Row], last_line: int) -> None:
        """A last line with no line end and fewer cells than any other was cut off, perhaps inside a number."""
        if len(rows) < 3 or rows[-1].number != last_line or last_line in self.layout.exclude or self.bottom != OPEN_END:
            return
        cells = len(rows[-1].cells)
        if all(len(row.cells) > cells for row in rows[:-1]) and not lines.is_ended(self.source):
            raise InputError(
                f"{self.source.name}, line {last_line}: the file stops in the middle of a row. It is truncated: "
                f"copy it again, or leave that row out with {option('exclude', last_line)}."
            )

    def _rows(self, data: bytes, first: int) -> list[Row]:
        return list(self.dialect.rows(lines.decoded(data), first, self.source.name, self.missing))

    def _settle_dates(self, names: Sequence[str]) -> None:
        if self.layout.open_ended:
            # The last line of each small block, passing over any whose quotes open on an earlier one.
            ends = (data[data.rfind(b"\n", 0, -1) + 1 :] for data in self._lines(_GLANCE_BYTES, self.sampled))
            self.layout.settle_dates(
                names, (row for end in ends if end.count(b'"') % 2 == 0 for row in self._rows(end, 0))
            )

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        self._settle_dates(names)
        fields = self.layout.select(names)
        yield self.layout.read(self.layout.head, fields)
        if self.layout.open_ended:
            rest = partial(self._rest, fields)
            for item in with_threads(rest) if self.estimated_rows > WORTH_A_PROCESS else rest():
                if isinstance(item, FoundTable):
                    self.layout = item
                else:
                    yield item

    def _rest(self, fields: Sequence[Field]) -> Iterator[Chunk | FoundTable]:
        """The rows after the sample, and then the account of them, which another process may have kept."""
        yield from self._stream(self._lines(lines.BLOCK_BYTES, self.sampled), self.sampled + 1, fields, True)
        yield self.layout

    def parts(self, names: Sequence[str]) -> list[Part]:
        cuttable = self.layout.open_ended and self.bottom == OPEN_END and self.encoding in lines.UTF8
        if not cuttable or self.source.zipped or isinstance(self.source.content, bytes):
            return [partial(self.chunks, names)]
        self._settle_dates(names)
        stops = [*(start for start, _ in self._cuts[1:]), OPEN_END]
        return [partial(self._part, names, *cut, stop) for cut, stop in zip(self._cuts, stops, strict=True)]

    @cached_property
    def _cuts(self) -> list[tuple[int, int]]:
        """The offset and line number at which each part starts. Counting lines is ten times as fast as parsing them."""
        cuts, line, size = [(0, 1)], 1, self.source.size
        for data, end in lines.blocks(self.source, self.encoding, lines.BLOCK_BYTES):
            line += lines.count(data)
            if end - cuts[-1][0] >= PART_BYTES and size - end > WHOLE_BYTES and line > self.sampled:
                cuts.append((end, line))
        return cuts

    def _part(self, names: Sequence[str], start: int, line: int, stop: int) -> Iterator[Chunk]:
        fields, skip = self.layout.select(names), 0 if start else self.sampled
        if not start:
            yield self.layout.read(self.layout.head, fields)
        blocks = lines.blocks(self.source, self.encoding, lines.BLOCK_BYTES, start, stop)
        yield from self._stream(lines.between(blocks, skip), line + skip, fields, stop == OPEN_END)

    def _stream(self, blocks: Iterable[bytes], line: int, fields: Sequence[Field], to_end: bool) -> Iterator[Chunk]:
        tail: list[bytes] = []
        for data, parsed in self._parsed(_holding_back(blocks, tail) if to_end else blocks, fields):
            if parsed is None:
                yield from self._line_by_line(data, line, fields)
            else:
                yield self._mended(data, line, parsed, fields)
            line += lines.count(data) if parsed is None else parsed.frame.height
        if tail:
            rows = self.layout.without_footer(self._rows(tail[0], line))
            self._check_end(rows, line + lines.count(tail[0]) - 1)
            yield self.layout.read(rows, fields)

    def _parsed(self, blocks: Iterable[bytes], fields: Sequence[Field]) -> Iterator[tuple[bytes, Parsed | None]]:
        if not polars_has_threads() or self.layout.pattern.subtotals:
            yield from ((data, None) for data in blocks)
            return
        from concurrent.futures import Future, ThreadPoolExecutor

        from slopewise.files.formats.bulk import parse

        # Polars parses the next blocks while this one is read from disk or used.
        with ThreadPoolExecutor(BLOCKS_AHEAD) as pool:
            ahead: deque[tuple[bytes, Future[Parsed | None]]] = deque()
            for data in blocks:
                ahead.append((data, pool.submit(parse, data, self.layout, self.dialect.separator, fields)))
                if len(ahead) > BLOCKS_AHEAD:
                    yield ahead[0][0], ahead.popleft()[1].result()
            yield from ((data, future.result()) for data, future in ahead)

    def _line_by_line(self, data: bytes, line: int, fields: Sequence[Field]) -> Iterator[Chunk]:
        # Python's rows take thirty times the room of their text.
        for piece, _ in lines.blocks(Source(self.source.name, b"\n" + data), "utf-8", _LINE_BY_LINE_BYTES, 1):
            yield self.layout.read(self._rows(piece, line), fields)
            line += lines.count(piece)

    def _mended(self, data: bytes, line: int, parsed: Parsed, fields: Sequence[Field]) -> Chunk:
        """Polars' rows, with the doubtful ones read again."""
        import polars as pl

        frame, doubtful = parsed
        if not len(doubtful):
            return Chunk(frame, range(line, line + frame.height))
        starts = lines.line_starts(data)
        again = []
        for batch in np.array_split(doubtful, len(doubtful) * len(data) // frame.height // _LINE_BY_LINE_BYTES + 1):
            rows = (
                row for i in batch.tolist() for row in self._rows(data[starts[i] : starts[i + 1]] + b"\n", line + i)
            )
            again.append(self.layout.read(rows, fields))
        sound = np.delete(np.arange(frame.height), doubtful)
        numbers = np.concatenate([sound + line, *(np.asarray(chunk.rows, np.int64) for chunk in again)])
        order = np.argsort(numbers, kind="stable")
        return Chunk(pl.concat([frame[sound], *(chunk.frame for chunk in again)])[order], numbered(numbers[order]))


def _settled(tables: Sequence[Found]) -> bool:
    """Whether a sample shows a table that goes on, and not only the start of a long preamble."""
    return any(
        table.open_ended
        and len(table.pattern.values) > 1
        and len(table.body) > FEW_ROWS
        and sum(map(table.pattern.is_data, table.body[-2 * FEW_ROWS :])) > FEW_ROWS
        for table in tables
    )


def _holding_back(blocks: Iterable[bytes], tail: list[bytes]) -> Iterator[bytes]:
    """The blocks without their last lines, which may be a footer and are put in `tail`."""
    held = b""
    for data in blocks:
        if len(data) < WHOLE_BYTES:
            held += data
            continue
        if held:
            yield held
        held = data
    cut = len(held)
    for _ in range(FOOTER_LINES):
        cut = held.rfind(b"\n", 0, max(cut - 1, 0)) + 1
    if cut := cut and lines.outside_quotes(held[:cut]):
        yield held[:cut]
    tail.append(held[cut:])
