"""The tables that the page may read: those uploaded, and the one named at the start. No request can name a path."""

from __future__ import annotations

import gzip
import io
import secrets
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from slopewise.data.tables import LOAD_BYTES, Files, Piece
from slopewise.errors import InputError
from slopewise.files import FileTable, open_bytes, open_table
from slopewise.web import limits

_KEPT_PIECES = 3


class _Remembered(Files):
    """Reads its columns once, so that a change of model or of rows does not parse the file again."""

    def __init__(self, file: FileTable) -> None:
        super().__init__(file)
        self._pieces: dict[tuple[str, ...], Piece] = {}
        if len(self.columns) > limits.COLUMNS:
            raise InputError(f"The table has more than {limits.COLUMNS} columns, the page's limit. Choose its cells.")

    def load(self, names: Sequence[str], most_bytes: int | None = None) -> Piece:
        piece = self._pieces.get(key := tuple(names))
        if piece is None and self.file.estimated_rows <= 2 * limits.ROWS:
            piece = super().load(names)
        if piece is None or len(piece.rows) > limits.ROWS:
            raise InputError(
                f"The table is too large for the page, whose limit is {limits.ROWS:,} rows and {LOAD_BYTES >> 20} MB "
                f"of the columns used. {limits.ELSEWHERE}"
            )
        self._pieces = dict([*self._pieces.items(), (key, piece)][-_KEPT_PIECES:])
        return piece


class Upload:
    def __init__(self, name: str, opener: Callable[..., FileTable], size: int = 0, is_example: bool = False) -> None:
        self.name, self.size, self.is_example, self._open = name, size, is_example, opener
        self.key = secrets.token_urlsafe(16)
        self._last: tuple[Mapping[str, Any], Files] | None = None

    @classmethod
    def of(cls, content: bytes, name: str, is_example: bool = False) -> Upload:
        name = name.replace("\\", "/").rpartition("/")[2] or "data"
        content = _unpacked(content)
        return cls(name, partial(open_bytes, content, name), len(content), is_example)

    @classmethod
    def named(cls, path: str) -> Upload:
        from slopewise.files.formats.source import sources_at

        sources, paths = sources_at(path)
        if paths:
            return cls(path, partial(open_table, path))
        with sources[0].open(unzip=False) as stream:  # a pipe, which cannot be read twice
            return cls.of(stream.read(limits.UPLOAD_BYTES + 1), "piped.csv")

    def table(self, reading: Mapping[str, Any], exclude: Collection[int] = ()) -> Files:
        """`exclude` are rows whose cells need not be readable. Such a table is opened afresh."""
        if exclude:
            return _Remembered(self._open(exclude=exclude, **reading))
        if self._last is None or self._last[0] != reading or self._last[1].changed():
            self._last = reading, _Remembered(self._open(**reading))
        return self._last[1]

    def forget(self) -> None:
        self._last = None


class Uploads:
    """The latest uploads, in memory only."""

    def __init__(self, first: Upload | None = None) -> None:
        self.first = first
        self._kept: list[Upload] = []

    def add(self, upload: Upload) -> Upload:
        kept = [*self._kept, upload][-limits.KEPT_UPLOADS :]
        while len(kept) > 1 and sum(each.size for each in kept) > limits.KEPT_BYTES:
            kept.pop(0)
        self._kept = kept
        return upload

    def use(self, key: str) -> Upload:
        """The upload with this key. Only its columns stay parsed."""
        every = [*self._kept, *filter(None, [self.first])]
        found = next((each for each in every if each.key == key), None)
        if found is None:
            raise InputError(
                "This data is no longer open: the page was restarted, or keeps newer files. Open it again."
            )
        for other in every:
            if other is not found:
                other.forget()
        return found


def _unpacked(content: bytes) -> bytes:
    """The limit on size holds after unpacking too."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.UPLOAD_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise InputError("This is a truncated or damaged gzip file. Copy or export it again.") from None
        if content.startswith(b"\x1f\x8b"):
            raise InputError("This file is compressed twice. Unpack it.")
    if len(content) > limits.UPLOAD_BYTES:
        raise InputError(limits.too_large())
    return content
