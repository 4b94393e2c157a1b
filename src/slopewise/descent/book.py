"""A descent as a spreadsheet."""

from typing import Any

from slopewise.descent.trajectory import Trajectory
from slopewise.inference import equation
from slopewise.report.book import Book, book_of, with_table
from slopewise.report.document import Chart
from slopewise.results.fit_book import LIVE, faithful, rows_sheet, sample_remark


def descent_book(descent: Trajectory, path: Any, chart: Chart) -> Book:
    """The path and, if plain parameters can carry them, the predictions of its last step."""
    book = with_table(book_of(chart), path)
    problem, layout = descent.problem, descent.end.layout
    model, block = problem.model, problem.data.sample_and_extremes
    if not faithful(model.curve, descent.path[-1], block, descent.drawn(-1, block.x, block.n)):
        return book
    left = equation.notation_for(layout).write(equation.left_side(problem))
    sheet, _ = rows_sheet("Data", layout, block, model.expr, left, model.left is not None)
    remarks = [equation.written(problem, model.expr), LIVE, *sample_remark(block.n, problem.data.summary.n)]
    return book._replace(sheets=[sheet, *book.sheets], parameters=list(descent.params.items()), remarks=remarks)
