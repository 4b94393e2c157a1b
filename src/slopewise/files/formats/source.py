"""Where a file's bytes come from."""

import glob
import gzip
import io
import os
import sys
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from slopewise.errors import InputError

PIPE_IN_MEMORY = 32 << 20
_GZIP = b"\x1f\x8b"


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    content: Path | bytes = field(repr=False)

    @contextmanager
    def open(self, *, unzip: bool = True) -> Iterator[IO[bytes]]:
        """A stream of its own for each caller, so that threads never share a position."""
        try:
            with ExitStack() as stack:
                stream: IO[bytes] = stack.enter_context(
                    io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")
                )
                zipped = stream.read(len(_GZIP)) == _GZIP
                stream.seek(0)
                yield cast(IO[bytes], stack.enter_context(gzip.open(stream))) if zipped and unzip else stream
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{self.name} is a truncated or damaged gzip file. Copy or export it again.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror or error}.") from None

    def start(self, size: int, *, unzip: bool = True) -> bytes:
        with self.open(unzip=unzip) as stream:
            return stream.read(size)

    @property
    def zipped(self) -> bool:
        return self.start(len(_GZIP), unzip=False) == _GZIP

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def stamp(self) -> tuple[int, ...]:
        """What changes when the file does."""
        if isinstance(self.content, bytes) or not self.content.exists():
            return ()
        status = self.content.stat()
        return status.st_size, status.st_mtime_ns, status.st_ino


def sources_at(path: str | os.PathLike[str]) -> tuple[list[Source], tuple[Path, ...]]:
    """The sources that a path, a glob or "-" stands for, and the files among them."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"The path is of type {type(path).__name__}. Give a file's name, or - for standard input.")
    text = os.path.expanduser(os.fsdecode(path))
    if text == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Pipe the data in, or give a file's name.")
        return [_kept("standard input", sys.stdin.buffer)], ()
    if os.path.isdir(text):
        raise InputError(f"{text!r} is a folder. Give a file, or a pattern such as {os.path.join(text, '*.csv')!r}.")
    if os.path.exists(text) and not os.path.isfile(text):
        return [_piped(text)], ()
    found = [text] if os.path.isfile(text) else sorted(filter(os.path.isfile, glob.glob(text, recursive=True)))
    if not found:
        raise InputError(f"There is no file {text!r}. Check the name and the folder.")
    files = tuple(map(Path, found))
    unique = len({file.name for file in files}) == len(files)
    common = os.path.commonpath([os.path.abspath(file) for file in files])  # reports must not show the local folders
    return [Source(f.name if unique else os.path.relpath(f, common), f.absolute()) for f in files], files


def _piped(path: str) -> Source:
    if not Path(path).is_fifo():
        raise InputError(f"{path!r} is a device. Give a file, or - for standard input.")
    with open(path, "rb") as stream:
        return _kept(path, stream)


def _kept(name: str, stream: IO[bytes]) -> Source:
    """A pipe can be read only once, and a fit may need several passes."""
    content = stream.read(PIPE_IN_MEMORY)
    if len(content) < PIPE_IN_MEMORY or (b"\n" not in content and b"\r" not in content):
        return Source(name, content)
    import shutil
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="slopewise-", delete=False) as copy:
        source = Source(name, Path(copy.name))
        weakref.finalize(source, os.unlink, copy.name)
        copy.write(content)
        shutil.copyfileobj(stream, copy)
    return source
