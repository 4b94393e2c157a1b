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

from slopewise.columns import Array, listed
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
        return book_of(self.chart(style))

    def plot(
        self,
        ax: Any = None,
        *,
        x_scale: str = "auto",
        y_scale: str = "auto",
        x_label: str | None = None,
        y_label: str | None = None,
        title: str | None = None,
        size: float | tuple[float, float] | None = None,
        points: str = "all",
        color: Any = None,
        label: str | None = None,
        layout: str = "auto",
    ) -> Any:
        """Draw the result and return the Matplotlib figure. Given `ax`, draw the main panel there.

        A scale is `auto`, `linear` or `log`, and `size` is in inches. `points="mean"` draws replicates as their mean
        and its standard error. The `layout` of several groups is `auto`, `overlay` or `grid`.
        """
        style = _style_among(locals())
        from slopewise.report.axes import draw_on
        from slopewise.report.figure import as_figure, note_hidden

        if ax is None:
            return as_figure(self.chart(style), shown=True)
        chart = self.chart(_suited_to(ax, style))
        if chart.arrangement == "grid" and len(chart.panels) > 1:
            raise InputError(
                "These curves take a grid, which one ax cannot hold. Leave ax out, or give layout='overlay'."
            )
        draw_on(ax, chart, style)
        note_hidden(ax, chart)
        return ax.figure

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        x_scale: str = "auto",
        y_scale: str = "auto",
        x_label: str | None = None,
        y_label: str | None = None,
        title: str | None = None,
        size: float | tuple[float, float] | None = None,
        points: str = "all",
        color: Any = None,
        label: str | None = None,
        layout: str = "auto",
    ) -> None:
        """Write the result in the format that the extension names. The options are those of `plot`."""
        style = _style_among(locals())
        writers = self.writers()
        target = check_target(path, writers, self.inputs)
        extension = target.suffix.lower()
        if not style.given:
            write_atomically(target, writers[extension])
        elif extension in DRAWN:
            write_atomically(target, lambda path: path.write_bytes(DRAWN[extension](self, style)))
        else:
            raise InputError(f"{style.given[0]} applies only to {listed(DRAWN, quote=False)} files. Leave it out.")

    def writers(self) -> dict[str, Writer]:
        """By extension, a function that writes this result to a path."""
        return dict.fromkeys(EXPORTS, lambda path: path.write_bytes(EXPORTS[path.suffix](self)))

    def _repr_html_(self) -> str:
        from slopewise.report.html import as_fragment

        return as_fragment(self.report(), self.chart())

    def __repr__(self) -> str:
        return as_text(self.report())


def _style_among(arguments: Mapping[str, Any]) -> Style:
    return Style.of(**{name: arguments[name] for name in Style._fields})


def _suited_to(ax: Any, style: Style) -> Style:
    """Axes that are in use keep their scales, unless others are asked for."""
    if not hasattr(ax, "set_xlabel"):
        raise InputError(f"ax is a {type(ax).__name__}. Give one Matplotlib Axes, as plt.subplots() returns.")
    if style.size:
        raise InputError("size cannot be given with ax, whose figure has a size already. Leave one out.")
    scales = {"x_scale": ax.get_xscale(), "y_scale": ax.get_yscale()}
    kept = {
        name: scale for name, scale in scales.items() if name not in style.given and (ax.has_data() or scale == "log")
    }
    return style._replace(**kept)


def _figure(kind: str, result: Result, style: Style = PLAIN) -> bytes:
    from slopewise.report.figure import as_image

    return as_image(result.chart(style), kind)


def _html(result: Result, style: Style = PLAIN) -> bytes:
    from slopewise.report.html import as_page

    return as_page(result.report(), result.chart(style)).encode()


def _latex(result: Result) -> bytes:
    from slopewise.report.latex import as_latex

    return as_latex(result.report()).encode()


def _workbook(result: Result, style: Style = PLAIN) -> bytes:
    from slopewise.report.workbook import as_workbook

    return as_workbook(result.report(), result.book(style))


def _json(result: Result) -> bytes:
    text = as_json(result.saved()) + "\n"
    if len(text) > MAX_SAVED_BYTES:
        raise InputError(
            f"As JSON this result would take more than {MAX_SAVED_BYTES >> 20} MB, which could not be loaded again. "
            "Use fewer coefficients, or another format."
        )
    return text.encode()


DRAWN: dict[str, Callable[..., bytes]] = {
    **{f".{kind}": partial(_figure, kind) for kind in ("png", "svg", "pdf")},
    ".html": _html,
    ".xlsx": _workbook,
}
"""The formats that hold a figure, and so take a style."""
EXPORTS: dict[str, Callable[[Result], bytes]] = {
    **DRAWN,
    ".tex": _latex,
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
        each = max(len(layout.responses), 1)
        numbers = list(dict.fromkeys(summary.left_out.rows))
        rows = name_rows(numbers, summary.left_out.places, summary.excluded // each)
        counts.append(f"{summary.excluded:,} left out as asked ({rows})")
    if weightless := summary.total - summary.n - summary.skipped - summary.excluded:
        counts.append(f"{weightless:,} of weight 0")
    lines.append(f"{'Readings' if layout.responses else 'Rows'}: {', '.join(counts)}.")
    return [Text(" ".join(line if line.endswith(".") else line + "." for line in lines + time_lines(layout)), "detail")]


def time_lines(layout: Layout) -> list[str]:
    """How dates and durations were turned into numbers."""
    return [
        f"{column.name} counts as {layout.unit(column) if column.kind == 'date' else 'seconds'}."
        for column in dict.fromkeys(layout.columns)
        if column.kind in ("date", "duration")
    ]
