"""The formats that every result can take. Each renderer is imported when it is first used."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from slopewise.errors import InputError

if TYPE_CHECKING:
    from slopewise.report.book import Book
    from slopewise.report.document import Chart, Document


class Exportable(Protocol):
    def report(self) -> Document: ...
    def chart(self) -> Chart: ...
    def book(self) -> Book: ...
    def saved(self) -> dict[str, Any]: ...


def _figure(kind: str, result: Exportable) -> bytes:
    from slopewise.report.figure import as_image

    return as_image(result.chart(), kind)


def _html(result: Exportable) -> bytes:
    from slopewise.report.html import as_page

    return as_page(result.report(), result.chart()).encode()


def _latex(result: Exportable) -> bytes:
    from slopewise.report.latex import as_latex

    return as_latex(result.report()).encode()


def _workbook(result: Exportable) -> bytes:
    from slopewise.report.workbook import as_workbook

    return as_workbook(result.report(), result.book())


def _json(result: Exportable) -> bytes:
    from slopewise.report.json_text import MAX_SAVED_BYTES, as_json

    text = as_json(result.saved()) + "\n"
    if len(text) > MAX_SAVED_BYTES:
        raise InputError(
            f"As JSON this result would take more than {MAX_SAVED_BYTES >> 20} MB, which could not be loaded again. "
            "Use fewer coefficients, or another format."
        )
    return text.encode()


EXPORTS: dict[str, Callable[[Exportable], bytes]] = {
    **{f".{kind}": partial(_figure, kind) for kind in ("png", "svg", "pdf")},
    ".html": _html,
    ".tex": _latex,
    ".xlsx": _workbook,
    ".json": _json,
    ".txt": lambda result: f"{result}\n".encode(),
}
