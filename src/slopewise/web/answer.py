"""Answer a request of the page: open the table, run the view, and describe or export its result."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from slopewise.columns import listed
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.report.document import Chart, Document, Panel
from slopewise.report.scales import ZeroBreak, placed, zero_break
from slopewise.results.result import strict
from slopewise.web import views
from slopewise.web.choices import Choices
from slopewise.web.descent import descend
from slopewise.web.recipe import recipe
from slopewise.web.uploads import Upload
from slopewise.web.views import Page, Shown

VIEWS: dict[str, Callable[[Table, Choices, Page], Shown]] = {
    "fit": views.fit,
    "compare": views.compare,
    "descend": descend,
}


def shown(view: str, upload: Upload, choices: Choices, page: Page) -> Shown:
    def run(table: Table) -> Shown:
        page["columns"] = [{"name": column.name, "kind": column.kind} for column in table.columns]
        chosen = choices.with_columns(table)
        page["x"], page["y"] = chosen.x, chosen.y
        return VIEWS[view](table, chosen, page)

    try:
        return run(upload.table(choices.read_as))
    except InputError:
        if not choices.exclude:
            raise
    return run(upload.table(choices.read_as, choices.exclude))  # the fault may be a cell of a row that is left out


def described(view: str, upload: Upload, choices: Choices, page: Page) -> Page:
    result, models, options, asked, more, chart = shown(view, upload, choices, page)
    taking = {"recipe": recipe(view, upload, models, options | choices.read_as, asked), "formats": [*result.writers()]}
    return strict(page | _report(result.report(), (chart or result.chart)()) | taking | more())


def exported(view: str, upload: Upload, choices: Choices, extension: str) -> bytes:
    result = shown(view, upload, choices, {}).result
    if extension not in result.writers():
        raise InputError(f"This result has no such format. Choose from {listed(result.writers(), quote=False)}.")
    with TemporaryDirectory(prefix="slopewise-") as folder:
        result.save(path := Path(folder, f"result{extension}"))
        return path.read_bytes()


def _panel(panel: Panel, zero: ZeroBreak | None) -> Page:
    marks = [marks._asdict() for marks in placed(panel, zero).marks]
    at_break = zero and {"place": zero.place, "cut": zero.cut, "least": zero.least, "most": zero.most}
    return panel._asdict() | {"marks": marks, "zero": at_break}


def _report(document: Document, chart: Chart) -> Page:
    zero = zero_break(chart.panels)
    panels = [_panel(panel, zero if panel.log_x else None) for panel in chart.panels]
    return {
        "title": document.title,
        "sections": {key: [part._asdict() for part in parts] for key, parts in document.sections.items()},
        "chart": {"arrangement": chart.arrangement, "panels": panels},
    }
