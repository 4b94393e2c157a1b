"""Write a file atomically, and never over an input."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from slopewise.columns import listed
from slopewise.errors import InputError

_STDIN = Path("/dev/stdin")  # a file that the shell redirected is an input too


def check_target(path: str | os.PathLike[str], formats: Collection[str], inputs: Iterable[Path]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"save takes a path, not a {type(path).__name__}. Give a file's name, such as fit.html.")
    target = Path(path).expanduser()
    if target.is_file() and any(source.exists() and target.samefile(source) for source in (*inputs, _STDIN)):
        raise InputError(f"{str(path)!r} is the input, and would be overwritten. Choose another name.")
    if target.suffix.lower() not in formats:
        raise InputError(
            f"Cannot save this result as {str(path)!r}. End the name with one of {listed(formats, quote=False)}."
        )
    if not target.parent.is_dir():
        raise InputError(f"The folder {str(target.parent)!r} does not exist. Create it, or choose another.")
    return target


def write_atomically(target: Path, write: Callable[[Path], object]) -> None:
    """`write` gets a path with the same suffix. The target is replaced only once that file is whole."""
    real = target.resolve()
    draft = real.with_name(f".slopewise-{os.urandom(6).hex()}{target.suffix.lower()}")
    try:
        write(draft)
        if real.exists():
            draft.chmod(real.stat().st_mode)
        os.replace(draft, real)
    except OSError as error:
        raise InputError(f"Cannot write {str(target)!r}: {error.strerror or error}. Choose another place.") from error
    finally:
        draft.unlink(missing_ok=True)
