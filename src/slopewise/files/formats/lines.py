"""A text file as blocks of whole lines, in UTF-8."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.files.formats.source import Source
from slopewise.files.options import OPEN_END

BLOCK_BYTES = 8 << 20  # smaller blocks leave Polars' threads idle; larger ones only cost memory
MAX_LINE_BYTES = 1 << 20
ENCODING_SAMPLE = 128 << 10
UTF8 = ("ascii", "utf-8", "utf-8-sig")
"""The encodings whose bytes Polars takes as they are."""
_SEARCH_BYTES = 64 << 10  # how far the end of a block may move, to reach the end of a line or to leave quotes
# The one or two signs in a header cannot tell code pages apart: given the choice, chardet reads °C as Chinese.
_ENCODINGS = [*UTF8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_END_PADDING = b"\0\x1a"  # loggers fill their last sector with zeros, and DOS programs end with Ctrl-Z
_LF, _CR = b"\n\r"


class LineBlock(NamedTuple):
    data: bytes
    end: int
    """Where the next block starts in the file."""


def encoding_of(source: Source) -> str:
    import chardet

    sample = source.start(ENCODING_SAMPLE)
    length = len(sample.rstrip(_END_PADDING)) or 1
    encoding = chardet.detect(sample, max_bytes=length, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{source.name} is a binary file, not text, a workbook or Parquet. Export the data as CSV or xlsx, "
            "or name its encoding with --encoding."
        )
    return codecs.lookup(encoding).name


def decoded(data: bytes) -> str:
    """The text of some lines of a block."""
    return data.decode("utf-8-sig", "replace")


def is_ended(source: Source) -> bool:
    """Whether the last line has its line end. Gzip keeps a check of its own."""
    with source.open(unzip=False) as stream:
        stream.seek(max(source.size - 4, 0))
        return source.zipped or stream.read().rstrip(_END_PADDING).endswith((b"\n", b"\r"))


def blocks(source: Source, encoding: str, size: int, start: int = 0, stop: int = OPEN_END) -> Iterator[LineBlock]:
    """Lines end in LF or CR LF. In UTF-8, `start` and `stop` may be the ends of earlier blocks."""
    rest, at = b"", start
    for more in _as_stored(source, size, start, stop) if encoding in UTF8 else _recoded(source, encoding, size):
        end = _last_line_end(more)
        first_end = more.find(b"\n" if b"\n" in more else b"\r")
        first_length = len(rest) + (first_end if first_end >= 0 else len(more))
        if max(first_length, len(more) - end) > MAX_LINE_BYTES:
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
        at += keep
        yield LineBlock(_without_lone_cr(data), at)
    if rest:
        yield LineBlock(_without_lone_cr(rest.removesuffix(b"\n") + b"\n"), at + len(rest))


def _as_stored(source: Source, size: int, start: int, stop: int) -> Iterator[bytes]:
    with source.open() as stream:
        stream.seek(start)
        while more := stream.read(min(_to_line_end(stream, size), stop - stream.tell())):
            yield more


def _to_line_end(stream: IO[bytes], size: int) -> int:
    """A size that ends with a line, where seeking is cheap: that saves copying the block."""
    if isinstance(stream, io.BufferedReader):
        at = stream.tell()
        stream.seek(at + size - 1)
        size += max(len(stream.readline(_SEARCH_BYTES)) - 1, 0)
        stream.seek(at)
    return size


def _recoded(source: Source, encoding: str, size: int) -> Iterator[bytes]:
    try:
        with source.open() as stream, io.TextIOWrapper(stream, encoding, errors="replace", newline="") as text:
            while more := text.read(size):
                yield more.encode()
    except UnicodeError as error:
        raise InputError(f"{source.name} cannot be decoded: {error}. Check --encoding.") from None


def _last_line_end(data: bytes) -> int:
    # A CR at the very end may be half of a CR LF.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -2) + 1


def outside_quotes(data: bytes) -> int:
    """Where to end a block so that a cell with a line break in it stays whole."""
    if b'"' in data and count(data, ord('"')) % 2:
        end, odd = len(data), True
        while end > max(len(data) - _SEARCH_BYTES, 0):
            start = data.rfind(b"\n", 0, end - 1) + 1
            odd ^= data.count(b'"', start, end) % 2 == 1
            if start and not odd:
                return start
            end = start
    return len(data)


def _without_lone_cr(data: bytes) -> bytes:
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
