"""A fitted classifier. It holds plain values only, so that a saved one is as whole as a fresh one."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slopewise.classification import chart as classifier_chart
from slopewise.classification import report as classifier_report
from slopewise.classification.likelihood import likeliest, log_probabilities, scores_of
from slopewise.classification.solver import Classified
from slopewise.classification.validation import cross_validated
from slopewise.columns import Array
from slopewise.data.block import spread_over
from slopewise.data.layout import Layout
from slopewise.inference.distributions import two_sided_p
from slopewise.inference.findings import data_notes
from slopewise.models.design import Basis
from slopewise.notes import Note
from slopewise.report.book import Book
from slopewise.report.document import Chart, Document
from slopewise.results.result import Result, data_lines, frozen

_DRAWN_ROWS = 500


class Scorer(NamedTuple):
    """The scores in the centred basis, which keeps their digits when a column lies far from zero."""

    basis: Basis
    coefficients: Array


class Drawn(NamedTuple):
    """A fair sample of the rows, for the figure."""

    places: Array
    """One or two coordinates of each: the x columns if they are few, else the first scores."""
    classes: Array
    """Empty if the rows are not kept. `places` then holds only the ends of their range."""


@dataclass(frozen=True, repr=False, eq=False)
class Classifier(Result):
    """The log-odds of each class against the first, linear in x. Print it for the report."""

    layout: Layout
    labels: tuple[Any, ...]
    scorer: Scorer
    values: Array
    """The coefficients, one row for each class but the first."""
    errors: Array
    log_likelihood: float
    confusion: Array
    """`confusion[i, j]` counts the fitted rows of `classes[i]` that are predicted as `classes[j]`."""
    ridge: float
    """As given or, where the classes are separated, as chosen. 0 for plain maximum likelihood."""
    method: str
    recorded_notes: tuple[Note, ...]
    details: tuple[str, ...]
    """What was read, and how the answer was reached."""
    drawn: Drawn
    validate: Callable[[], float | None]
    files: Sequence[Path] = ()

    @classmethod
    def of(cls, found: Classified, method: str) -> Classifier:
        logit, data, _ = found.likelihood
        layout, confusion = data.layout, frozen(found.confusion())
        levels, (values, errors) = layout.codings[layout.y.name].levels, map(frozen, found.estimates())
        scorer = Scorer(logit.basis, logit.coefficients(found.peak.theta))
        rows = data.sample.take(spread_over(data.sample.n, _DRAWN_ROWS))
        places = np.array(rows.x) if classifier_chart.shows_x(layout) else scores_of(*scorer, rows.x, rows.n)[:2]
        return cls(
            layout,
            tuple(levels[int(code)] for code in logit.codes),
            scorer,
            values,
            errors,
            found.log_likelihood,
            confusion,
            found.ridge,
            method,
            (*classifier_report.warnings(found), *data_notes(data)),
            (*classifier_report.route(found, method), *(line.text for line in data_lines(data))),
            Drawn(places, np.searchsorted(logit.codes, rows.y)),
            partial(cross_validated, found) if not data.is_sampled else partial(unchanged, None),
            data.provenance.paths,
        )

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Classifier:
        """The inverse of `to_dict`. A damaged value is an InputError."""
        from slopewise.classification.saved import restored

        return restored(saved)

    def without_rows(self) -> Classifier:
        """The same model, with no rows to draw or to cross-validate on."""
        places = self.drawn.places
        ends = np.column_stack([places.min(axis=1), places.max(axis=1)])
        return replace(self, drawn=Drawn(ends, np.zeros(0, np.intp)), validate=partial(unchanged, None))

    @property
    def classes(self) -> list[Any]:
        """Sorted. The first is the reference, whose score is zero."""
        return list(self.labels)

    @property
    def names(self) -> tuple[str, ...]:
        return self.scorer.basis.design.names

    @property
    def params(self) -> dict[Any, dict[str, float]]:
        """By class and then by name. The reference class has none."""
        return self._by_class(self.values)

    @property
    def stderr(self) -> dict[Any, dict[str, float]]:
        """Infinite for an undetermined coefficient."""
        return self._by_class(self.errors)

    @property
    def p_values(self) -> dict[Any, dict[str, float]]:
        """Wald's, for each coefficient being zero. NaN under a ridge, which biases the test."""
        tested = np.isfinite(self.errors) & (not self.ridge)
        z = np.where(tested, self.values, math.nan) / self.errors
        return self._by_class(np.array([[two_sided_p(value, math.inf) for value in row] for row in z]))

    @property
    def n(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """On the fitted rows, which flatters the model."""
        return int(self.confusion.trace()) / self.n

    @cached_property
    def cross_validated_accuracy(self) -> float | None:
        """On rows held out of the fit, a fifth at a time. None where that is not quick."""
        return self.validate()

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.recorded_notes

    @property
    def warnings(self) -> tuple[Note, ...]:
        """The notes that make part of the answer meaningless."""
        return tuple(note for note in self.notes if note.is_warning)

    def predict(self, data: Any) -> Any:
        """The likeliest label for one row or many, in any form that `Fit.predict` takes. None where x is missing."""
        columns, n, one = self.layout.inputs(data)
        scores = scores_of(*self.scorer, columns, n)
        index, known = likeliest(scores), np.isfinite(scores.sum(axis=0))
        if one:
            return self.labels[index[0]] if known[0] else None
        if known.all():
            return np.array(self.labels)[index]
        return np.array([*self.labels, None], dtype=object)[np.where(known, index, -1)]

    def predict_proba(self, data: Any) -> Array:
        """For each row, the probability of each of `classes`. NaN where x is missing."""
        columns, n, one = self.layout.inputs(data)
        with np.errstate(all="ignore"):
            p = np.exp(log_probabilities(scores_of(*self.scorer, columns, n))).T
        return p[0] if one else p

    def to_dict(self) -> dict[str, Any]:
        from slopewise.classification.saved import described

        return described(self)

    def report(self) -> Document:
        return classifier_report.document(self)

    def chart(self) -> Chart:
        return classifier_chart.chart(self)

    def book(self) -> Book:
        from slopewise.classification.book import classifier_book

        return classifier_book(self)

    @property
    def inputs(self) -> Sequence[Path]:
        return self.files

    def _by_class(self, rows: Array) -> dict[Any, dict[str, float]]:
        named = (dict(zip(self.names, row, strict=True)) for row in rows.tolist())
        return dict(zip(self.labels[1:], named, strict=True))


def unchanged(accuracy: float | None) -> float | None:
    """A `Classifier.validate` for an accuracy that is already known. Unlike a lambda, it can be pickled."""
    return accuracy
