"""A fit of several responses as a spreadsheet: a sheet for each, whose predictions are formulas where they can be."""

import numpy as np

from slopewise.inference import prediction
from slopewise.inference.parameters import table as parameter_table
from slopewise.models.operators import without_cell_form
from slopewise.report.book import Book, book_of
from slopewise.report.document import Chart
from slopewise.responses import JointSolution
from slopewise.results.fit_book import HEADER, LIVE, faithful, rows_sheet
from slopewise.results.fit_chart import is_transformed, response_label
from slopewise.results.joint_report import model_text
from slopewise.solution import Limits, Solution

_NUMBERS = "No spreadsheet formula can give this model's predictions, so they are numbers and not formulas."


def book(solution: JointSolution, limits: Limits, chart: Chart) -> Book:
    table = [(*row[:5], row.unit or None) for row in parameter_table(solution, limits.ends)]
    parts = list(solution.parts.values()) if solution.data.has_values else []
    is_live, sheets = all(map(_can_be_live, parts)), []
    for count, part in enumerate(parts, 1):
        named = response_label(part), is_transformed(part)
        for name, rows in (("Data", part.data.sample), ("Left out", part.data.summary.left_out)):
            if rows is not None:
                right = part.model.expr if is_live else prediction.drawn(part, rows.x, rows.n)
                sheets.append(rows_sheet(f"{name} {count}", part.layout, rows, right, *named)[0])
    drawn = book_of(chart)
    remarks = [model_text(solution), *([LIVE if is_live else _NUMBERS] if parts else [])]
    remarks.append("The charts show the fit as it was made, and do not follow the cells.")
    return Book([*sheets, *drawn.sheets], drawn.plots, table, HEADER, remarks)


def _can_be_live(part: Solution) -> bool:
    model, rows = part.model, part.data.sample
    if not model.has_formula or model.curve.is_integrated or without_cell_form(model.expr):
        return False
    return faithful(model.curve, np.array([*part.params.values()]), rows, prediction.drawn(part, rows.x, rows.n))
