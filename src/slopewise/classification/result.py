"""A fitted classifier. It holds plain values only, so that a saved one is as whole as a fresh one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.classification import chart as classifier_chart
from slopewise.classification import report as classifier_report
from slopewise.classification.likelihood import likeliest, log_probabilities
from slopewise.classification.model import Drawn, LogisticModel, shows_x, unchanged
from slopewise.classification.score import accuracy
from slopewise.classification.solver import LogisticSolution
from slopewise.classification.validation import cross_validated
from slopewise.columns import Array
from slopewise.data.block import spread_over
from slopewise.data.opening import as_table
from slopewise.inference.findings import data_notes
from slopewise.inference.new_rows import naming_file
from slopewise.report.book import Book
from slopewise.report.document import Chart, Document
from slopewise.report.style import PLAIN, Style, styled
from slopewise.results.result import Result, data_lines, frozen

_DRAWN_ROWS = 500


@dataclass(frozen=True, repr=False, eq=False)
class Classifier(LogisticModel, Result):
    """The log-odds of each class against the first, linear in x. Print it for the report."""

    @classmethod
    def of(cls, found: LogisticSolution, method: str) -> Classifier:
        logit, data, _ = found.likelihood
        layout = data.layout
        levels = layout.codings[layout.y.name].levels
        values, errors = found.estimates()
        confusion = found.confusion()
        predictor = logit.predictor(found.maximum.theta)
        rows = data.sample.take(spread_over(data.sample.n, _DRAWN_ROWS))
        places = np.array(rows.x) if shows_x(layout) else predictor.log_odds(rows.x, rows.n)[:2]
        return cls(
            layout,
            tuple(levels[int(code)] for code in logit.codes),
            predictor,
            frozen(values),
            frozen(errors),
            found.log_likelihood,
            frozen(confusion),
            found.ridge,
            method,
            (*classifier_report.warnings(found), *data_notes(data)),
            (*classifier_report.convergence(found, method), *(line.text for line in data_lines(data))),
            Drawn(places, np.searchsorted(logit.codes, rows.y)),
            partial(cross_validated, found) if not data.is_sampled else partial(unchanged, None),
            data.provenance.paths,
        )

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Classifier:
        """The inverse of `to_dict`. A damaged value is an InputError."""
        from slopewise.classification.saved import restored

        return cls(**vars(restored(saved)))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the rows that are drawn, and no link to the others."""
        return vars(self) | {"validate": partial(unchanged, self.cross_validated_accuracy)}

    def without_rows(self) -> Classifier:
        """The same model, with no rows to draw or to cross-validate on."""
        places = self.drawn.places
        ends = np.column_stack([places.min(axis=1), places.max(axis=1)])
        return replace(self, drawn=Drawn(ends, np.zeros(0, np.intp)), validate=partial(unchanged, None))

    def predict(self, data: Any) -> Any:
        """The likeliest label for one row or many, in any form that `Fit.predict` takes. None where x is missing."""
        columns, n, one = self.layout.inputs(data)
        log_odds = self.predictor.log_odds(columns, n)
        index = likeliest(log_odds)
        known = np.isfinite(log_odds.sum(axis=0))
        if one:
            return self.labels[index[0]] if known[0] else None
        if known.all():
            return np.array(self.labels)[index]
        return np.array([*self.labels, None], dtype=object)[np.where(known, index, -1)]

    def predict_proba(self, data: Any) -> Array:
        """For each row, the probability of each of `classes`. NaN where x is missing."""
        columns, n, one = self.layout.inputs(data)
        with np.errstate(all="ignore"):
            p = np.exp(log_probabilities(self.predictor.log_odds(columns, n))).T
        return p[0] if one else p

    def score(self, data: Any, **reading: Any) -> float:
        """The share of other rows whose label is predicted. Rows that lack a value are skipped."""
        with naming_file(data):
            return accuracy(self, as_table(data, self.layout.names, **reading)).value

    def asked(self, *, score: Any) -> Classifier:
        """This classifier, with its accuracy on other rows in its report and exports."""
        with naming_file(score):
            table = as_table(score, self.layout.names)
            return replace(self, scored=accuracy(self, table), files=(*self.files, *table.paths))

    def to_dict(self) -> dict[str, Any]:
        from slopewise.classification.saved import described

        return described(self)

    def report(self) -> Document:
        return classifier_report.document(self)

    def chart(self, style: Style = PLAIN) -> Chart:
        return styled(classifier_chart.chart(self), style)

    def book(self, style: Style = PLAIN) -> Book:
        from slopewise.classification.book import classifier_book

        return classifier_book(self, self.chart(style))

    @property
    def inputs(self) -> Sequence[Path]:
        return self.files
