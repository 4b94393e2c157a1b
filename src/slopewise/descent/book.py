"""A descent and a classifier as spreadsheets."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from slopewise.inference import equation
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.report.book import Book, Sheet, SheetColumn, book_of, with_table
from slopewise.results.fit_book import LIVE, faithful, input_fields, rows_sheet, sample_remark

if TYPE_CHECKING:
    from slopewise.classification.result import Classifier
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


def classifier_book(classifier: Classifier) -> Book:
    """A classifier keeps no rows, so there is one to type over."""
    layout, design = classifier.layout, classifier.scorer.basis.design
    terms = [e.ONE, *design.bases]
    first = [
        next(i for i, level in enumerate(layout.codings[c.name].levels) if level is not None) if c.kind == "text" else 0
        for c in layout.x
    ]
    fields, parameters = input_fields(layout, np.array(first, dtype=float)[:, None]), []
    for label, values in classifier.params.items():
        names = {name: f"{label}: {name}" for name in design.names}
        parameters += [(names[name], value, classifier.stderr[label][name]) for name, value in values.items()]
        score = e.add(*(e.mul(e.param(names[name]), terms[row]) for name, row in zip(names, design.rows, strict=True)))
        fields.append(SheetColumn(f"log-odds of {label}", formula=score))
    scores = [e.ZERO, *map(e.data, range(len(layout.x), len(fields)))]
    # Taking the largest score from each keeps the exponentials from overflowing.
    fields.append(SheetColumn("largest log-odds", formula=Node("max", *scores)))
    odds = [Node("exp", e.sub(score, e.data(len(fields) - 1))) for score in scores]
    fields.append(SheetColumn("sum of odds", formula=e.add(*odds)))
    total = e.data(len(fields) - 1)
    fields += [
        SheetColumn(f"p({label})", formula=e.div(o, total)) for label, o in zip(classifier.classes, odds, strict=True)
    ]
    book = book_of(classifier.chart())
    remarks = [f"The log-odds of each class against {classifier.classes[0]}", LIVE]
    header = ("coefficient", "value", "standard error")
    return Book([Sheet("Predict", fields), *book.sheets], book.plots, parameters, header, remarks)
