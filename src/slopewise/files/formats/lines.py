"""A text file as blocks of whole lines, in UTF-8."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple, cast

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.files.formats.source import Source
from slopewise.files.options import OPEN_END

BLOCK_BYTES = 8 << 20  # smaller blocks leave Polars' threads idle; larger ones only cost memory
MAX_LINE_BYTES = 1 << 20
ENCODING_SAMPLE = 128 << 10
_QUOTE_REACH = 64 << 10  # how far back an open quote moves the end of a block
# The one or two signs in a header cannot tell code pages apart: given the choice, chardet reads °C as Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_LF, _CR = b"\n\r"


class LineBlock(NamedTuple):
    data: bytes
    end: int
    """Where the next block starts in the file."""


def encoding_of(source: Source) -> str:
    sample = source.start(ENCODING_SAMPLE)
    # Nothing to detect, and loading chardet takes longer than a fit. Loggers pad the end with zeros.
    if sample.isascii() and b"\0" not in sample.rstrip(b"\0"):
        return "utf-8"
    import chardet

    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{source.name} is a binary file, not text, a workbook or Parquet. Export the data as CSV or xlsx, "
            "or name its encoding with --encoding."
        )
    return codecs.lookup(encoding).name


def is_ended(source: Source) -> bool:
    """Whether the last line has its line end. Gzip keeps a check of its own."""
    with source.open(unzip=False) as stream:
        stream.seek(max(source.size - 4, 0))
        return source.zipped or stream.read().rstrip(b"\0\x1a").endswith((b"\n", b"\r"))


def is_wide(encoding: str) -> bool:
    """Whether a line cannot be cut at a byte."""
    return encoding.startswith(("utf-16", "utf-32"))


def blocks(source: Source, encoding: str, size: int, start: int = 0, stop: int = OPEN_END) -> Iterator[LineBlock]:
    """Lines end in LF or CR LF. `start` and `stop` are the ends of earlier blocks."""
    with source.open() as stream:
        stream.seek(start)
        if is_wide(encoding):
            stream, encoding = cast(IO[bytes], codecs.EncodedFile(stream, "utf-8", encoding, "replace")), "utf-8"
        rest, at = b"", start
        while more := _read(stream, size, stop - at - len(rest), source):
            end = _last_line_end(more)
            first = more.find(b"\n" if b"\n" in more else b"\r")
            if len(rest) + (first if first >= 0 else len(more)) > MAX_LINE_BYTES or len(more) - end > MAX_LINE_BYTES:
                raise InputError(
                    f"{source.name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
                    "Check that it is a table, with one row on each line."
                )
            if not end:
                rest += more
                continue
            data = b"".join((rest, memoryview(more)[:end])) if rest else more[:end]
            keep = outside_quotes(data)
            data, rest = data[:keep], data[keep:] + more[end:]
            yield LineBlock(_plain(data, encoding, at == 0), at := at + keep)
        if rest:
            yield LineBlock(_plain(rest + b"\n" * (not rest.endswith(b"\n")), encoding, at == 0), at + len(rest))


def _read(stream: IO[bytes], size: int, most: int, source: Source) -> bytes:
    if isinstance(stream, io.BufferedReader):  # reading to a line's end saves copying the block
        at = stream.tell()
        stream.seek(at + size - 1)
        size += max(len(stream.readline(_QUOTE_REACH)) - 1, 0)
        stream.seek(at)
    try:
        return stream.read(min(size, most))
    except UnicodeError as error:
        raise InputError(f"{source.name} cannot be decoded: {error}. Check --encoding.") from None


def _last_line_end(data: bytes) -> int:
    # A CR at the very end may be half of a CR LF.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -2) + 1


def outside_quotes(data: bytes) -> int:
    """Where to end a block so that a cell with a line break in it stays whole."""
    if b'"' in data and count(data, ord('"')) % 2:
        end, odd = len(data), True
        while end > max(len(data) - _QUOTE_REACH, 0):
            start = data.rfind(b"\n", 0, end - 1) + 1
            odd ^= data.count(b'"', start, end) % 2 == 1
            if start and not odd:
                return start
            end = start
    return len(data)


def _plain(data: bytes, encoding: str, is_first: bool) -> bytes:
    if not encoding.startswith("utf-8") and not data.isascii():
        data = data.decode(encoding, "replace").encode()
    if is_first:
        data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        codes = np.frombuffer(data, np.uint8)
        if codes[-1] == _CR or ((codes[:-1] == _CR) & (codes[1:] != _LF)).any():
            data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def count(data: bytes, code: int = _LF) -> int:
    """Five times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == code))


def line_starts(data: bytes) -> Array:
    """Where each line starts, and last where the data ends."""
    return np.concatenate(([0], np.flatnonzero(np.frombuffer(data, np.uint8) == _LF) + 1))


def after_lines(data: bytes, lines: int) -> int:
    """Where line `lines` + 1 starts, looking no further than it must."""
    size = 1 << 16
    while len(starts := line_starts(data[:size])) <= lines and size < len(data):
        size *= 8
    return int(starts[lines]) if lines < len(starts) else len(data)


def between(every: Iterable[LineBlock], skip: int, take: int | None = None) -> Iterator[bytes]:
    """The `take` lines that follow the first `skip`."""
    for data, _ in every:
        if skip:
            cut = after_lines(data, skip)
            skip, data = skip - count(data[:cut]), data[cut:]
        if take is not None:
            data = data[: after_lines(data, take)]
            take -= count(data)
        if data:
            yield data
        if take == 0:
            return
