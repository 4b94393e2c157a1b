"""A descent as a spreadsheet."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slopewise.inference import equation
from slopewise.report.book import Book, book_of, with_table
from slopewise.results.fit_book import LIVE, faithful, rows_sheet, sample_remark

if TYPE_CHECKING:
    from slopewise.descent.result import Descent


def descent_book(descent: Descent) -> Book:
    """The path and, if plain parameters can carry them, the predictions of its last step."""
    problem, book = descent.problem, with_table(book_of(descent.chart()), descent.table)
    block, model, notation = problem.data.sample_and_extremes, problem.model, equation.notation_for(descent.layout)
    exact = descent.objective.values(block.x, descent.run.thetas[-1], block.n)
    if not faithful(model.curve, descent.path[-1], block, exact):
        return book
    left = notation.write(equation.left_side(problem))
    sheet, _ = rows_sheet("Data", descent.layout, block, model.expr, left, model.left)
    remarks = [equation.written(problem, model.expr), LIVE, *sample_remark(block.n, problem.data.summary.n)]
    return book._replace(sheets=[sheet, *book.sheets], parameters=list(descent.params.items()), remarks=remarks)
