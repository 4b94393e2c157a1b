"""A classifier as a spreadsheet."""

import numpy as np

from slopewise.classification.model import LogisticModel
from slopewise.columns import Column
from slopewise.data.layout import Layout
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.report.book import Book, Sheet, SheetColumn, book_of
from slopewise.report.document import Chart
from slopewise.results.fit_book import LIVE, input_fields


def classifier_book(model: LogisticModel, chart: Chart) -> Book:
    """A classifier keeps no rows, so there is one to type over."""
    layout, design = model.layout, model.predictor.basis.design
    terms = [e.ONE, *design.bases]
    first_row = np.array([_first_value(layout, column) for column in layout.x], dtype=float)
    fields = input_fields(layout, first_row[:, None])

    def added(title: str, formula: Node) -> Node:
        """A new column, as later formulas refer to it."""
        fields.append(SheetColumn(title, formula=formula))
        return e.data(len(fields) - 1)

    parameters, log_odds = [], [e.ZERO]
    for label, values in model.params.items():
        parameters += [(f"{label}: {name}", value, model.stderr[label][name]) for name, value in values.items()]
        parts = [e.mul(e.param(f"{label}: {name}"), terms[row]) for name, row in zip(values, design.rows, strict=True)]
        log_odds.append(added(f"log-odds of {label}", e.add(*parts)))
    # Taking the largest from each keeps the exponentials from overflowing.
    largest = added("largest log-odds", Node("max", *log_odds))
    odds = [Node("exp", e.sub(each, largest)) for each in log_odds]
    total = added("sum of odds", e.add(*odds))
    for label, own in zip(model.labels, odds, strict=True):
        added(f"p({label})", e.div(own, total))
    book = book_of(chart)
    remarks = [f"The log-odds of each class against {model.labels[0]}", LIVE]
    header = ("coefficient", "value", "standard error")
    return Book([Sheet("Predict", fields), *book.sheets], book.plots, parameters, header, remarks)


def _first_value(layout: Layout, column: Column) -> int:
    """Zero, or the code of the first label that a fitted row has."""
    if column.kind != "text":
        return 0
    return next(code for code, level in enumerate(layout.codings[column.name].levels) if level is not None)
