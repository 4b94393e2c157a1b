"""A classifier as a spreadsheet."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.report.book import Book, Sheet, SheetColumn, book_of
from slopewise.results.fit_book import LIVE, input_fields

if TYPE_CHECKING:
    from slopewise.classification.result import Classifier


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
