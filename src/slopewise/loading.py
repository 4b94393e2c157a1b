"""Open a saved result."""

import json
import os
from pathlib import Path
from typing import Any

from slopewise.classification.result import Classifier
from slopewise.errors import InputError
from slopewise.report.json_text import MAX_SAVED_BYTES
from slopewise.results.fit import Fit
from slopewise.results.result import FORMAT


def load(path: str | os.PathLike[str]) -> Fit | Classifier:
    """The fit or classifier that `save`, `-o` or `--json` wrote as JSON. Of a comparison, its best fit.

    Nothing in the file is run as code.

    Raises:
        InputError: The file is missing, damaged, too large or from a newer version, or its model was a Python function.
    """
    from slopewise.results.restore import fit_from
    from slopewise.results.saved.schema import undamaged

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a saved JSON file, not a {type(path).__name__}.")
    file, name = Path(path).expanduser(), repr(os.fspath(path))
    saved = _parsed(file, name)
    with undamaged(name):
        kind = saved.get("kind", "fit")
        if kind == "classifier":
            return Classifier.from_dict(saved)
        if kind not in ("fit", "comparison"):
            raise InputError(
                f"{name} holds a result of the kind {str(kind)[:40]!r}, which cannot be loaded. "
                "Save a single fit or a classifier."
            )
        return fit_from(saved["best"] if kind == "comparison" else saved, (file.absolute(),))


def _parsed(file: Path, name: str) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            oversized = os.fstat(stream.fileno()).st_size > MAX_SAVED_BYTES
            content = b"" if oversized else stream.read(MAX_SAVED_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the name and the folder.") from None
    if oversized or len(content) > MAX_SAVED_BYTES:
        raise InputError(f"{name} is larger than {MAX_SAVED_BYTES >> 20} MB, the limit for a saved result. Check it.")
    try:
        saved = json.loads(content)
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"{name} is damaged or is no saved result: it is not valid JSON{where}. Save one with -o fit.json."
        ) from None
    version = saved.get("format") if isinstance(saved, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f'{name} is damaged or is no saved result: it has no "format". Save one with -o fit.json.')
    if version > FORMAT:
        raise InputError(
            f"{name} has format {version}, from a newer Slopewise; this one reads up to {FORMAT}. Upgrade Slopewise."
        )
    return saved
