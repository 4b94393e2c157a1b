"""A document and its chart as HTML: a page that stands alone, or the same thing inside a notebook."""

import base64
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from slopewise.report.document import Chart, Document, Grid
from slopewise.report.text import printable


def as_page(document: Document, chart: Chart) -> str:
    return _render("page.html", document, chart)


def as_fragment(document: Document, chart: Chart) -> str:
    return _render("report.html", document, chart)


def _render(template: str, document: Document, chart: Chart) -> str:
    from slopewise.report.figure import as_image

    parts = document.shown
    first_grid = next((i for i, part in enumerate(parts) if isinstance(part, Grid)), len(parts) - 1)
    # As an image, the figure can neither run anything nor clash with another's ids in a notebook.
    figure = base64.b64encode(as_image(chart, "svg")).decode() if chart.panels else ""
    labels = chart.panels[0] if chart.panels else None
    return (
        _templates()
        .get_template(template)
        .render(title=document.title, parts=parts, figure=figure, figure_after=first_grid, labels=labels)
    )


@cache
def _templates() -> Environment:
    def finalize(value: Any) -> Any:
        return printable(value) if type(value) is str else value

    environment = Environment(
        loader=PackageLoader("slopewise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["grid"] = lambda part: isinstance(part, Grid)
    return environment
