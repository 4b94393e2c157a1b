"""What every result can do, and the formats that it can take. A heavy renderer is imported when it is first used."""

from __future__ import annotations

import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import name_rows
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.errors import FitWarning, InputError
from slopewise.notes import Note
from slopewise.report.book import Book, book_of
from slopewise.report.document import Chart, Document, Section, Text
from slopewise.report.json_text import MAX_SAVED_BYTES, as_json
from slopewise.report.output import check_target, write_atomically
from slopewise.report.style import PLAIN, Style
from slopewise.report.text import as_text

FORMAT = 2
"""Of saved results."""
Writer = Callable[[Path], object]


def paragraph(note: Note, section: Section = "summary") -> Text:
    return Text(note.message, "warning" if note.is_warning else "note", section)


def warn_of(notes: Iterable[Note]) -> None:
    """Called by a verb, so that each warning points at the line that called the verb."""
    for note in notes:
        warnings.warn(note.message, FitWarning, stacklevel=3)


class Result(ABC):
    @property
    @abstractmethod
    def notes(self) -> tuple[Note, ...]: ...

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Path]:
        """The files that were read, which saving must not overwrite."""

    @abstractmethod
    def report(self) -> Document: ...

    @abstractmethod
    def chart(self, style: Style = PLAIN) -> Chart: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Plain values that are strict JSON: None stands for NaN and infinity."""

    def saved(self) -> dict[str, Any]:
        """What `save` writes as JSON: `to_dict()`, and whatever more it takes to open the result whole."""
        return self.to_dict()

    def book(self, style: Style = PLAIN) -> Book:
        """What a workbook holds besides the report."""
        return book_of(self.chart())

    def plot(self, ax: Any = None) -> Any:
        """Draw the result and return the Matplotlib figure. Given `ax`, draw the main panel there."""
        from slopewise.report.figure import as_figure, draw

        if ax is None:
            return as_figure(self.chart(), shown=True)
        if not hasattr(ax, "set_xlabel"):
            raise InputError(f"ax is a {type(ax).__name__}. Give one Matplotlib Axes, as plt.subplots() returns.")
        draw(ax, self.chart().panels[0])
        return ax.figure

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result in the format that the extension names."""
        writers = self.writers()
        target = check_target(path, writers, self.inputs)
        write_atomically(target, writers[target.suffix.lower()])

    def writers(self) -> dict[str, Writer]:
        """By extension, a function that writes this result to a path."""
        return dict.fromkeys(EXPORTS, lambda path: path.write_bytes(EXPORTS[path.suffix](self)))

    def _repr_html_(self) -> str:
        from slopewise.report.html import as_fragment

        return as_fragment(self.report(), self.chart())

    def __repr__(self) -> str:
        return as_text(self.report())


def _figure(kind: str, result: Result) -> bytes:
    from slopewise.report.figure import as_image

    return as_image(result.chart(), kind)


def _html(result: Result) -> bytes:
    from slopewise.report.html import as_page

    return as_page(result.report(), result.chart()).encode()


def _latex(result: Result) -> bytes:
    from slopewise.report.latex import as_latex

    return as_latex(result.report()).encode()


def _workbook(result: Result) -> bytes:
    from slopewise.report.workbook import as_workbook

    return as_workbook(result.report(), result.book())


def _json(result: Result) -> bytes:
    text = as_json(result.saved()) + "\n"
    if len(text) > MAX_SAVED_BYTES:
        raise InputError(
            f"As JSON this result would take more than {MAX_SAVED_BYTES >> 20} MB, which could not be loaded again. "
            "Use fewer coefficients, or another format."
        )
    return text.encode()


EXPORTS: dict[str, Callable[[Result], bytes]] = {
    **{f".{kind}": partial(_figure, kind) for kind in ("png", "svg", "pdf")},
    ".html": _html,
    ".tex": _latex,
    ".xlsx": _workbook,
    ".json": _json,
    ".txt": lambda result: f"{result}\n".encode(),
}


def strict(value: Any) -> Any:
    """`value` as strict JSON."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Note):
        return value._asdict()
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def data_lines(data: Rows) -> list[Text]:
    """What was read, and which rows were used."""
    summary, layout, read = data.summary, data.layout, data.provenance.description
    lines = [read] if read else []
    counts = [f"{summary.n:,} used"]
    if summary.skipped:
        counts.append(f"{summary.skipped:,} skipped")
    if summary.left_out is not None:
        rows = name_rows(summary.left_out.rows, summary.left_out.places, summary.excluded)
        counts.append(f"{summary.excluded:,} left out as asked ({rows})")
    if weightless := summary.total - summary.n - summary.skipped - summary.excluded:
        counts.append(f"{weightless:,} of weight 0")
    lines.append(f"Rows: {', '.join(counts)}.")
    return [Text(" ".join(line if line.endswith(".") else line + "." for line in lines + time_lines(layout)), "detail")]


def time_lines(layout: Layout) -> list[str]:
    """How dates and durations were turned into numbers."""
    return [
        f"{column.name} counts as {layout.unit(column) if column.kind == 'date' else 'seconds'}."
        for column in dict.fromkeys(layout.columns)
        if column.kind in ("date", "duration")
    ]
